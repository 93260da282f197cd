-- The verbs of `room.sandbox` that start a sandbox, stop it, or put another in its place.
local Desktop = require("hh.sandbox.desktop")
local paths = require("hh.util.paths")
local tables = require("hh.util.tables")
local words = require("hh.lifecycle.words")

---@param house hh.House
return function(house)
  local lifecycle = house.lifecycle
  local verb = house.room.verbs:group("sandbox", lifecycle)

  verb("start", {
    summary = "Launches a sandbox, and waits until it is ready.",
    args = {
      "request: { backend: string, image?: string, network?: hh.Network, install?: any, gui?: any }"
        .. " -- `install` first installs the engine, and `gui` adds a desktop",
    },
    returns = "ok?: boolean",
    run = function(_, request)
      local wanted = { backend = request.backend, image = request.image, network = request.network }
      if request.gui then
        wanted.desktop, wanted.packages = true, Desktop.PACKAGES
      end
      local ready, problem = house.broker:prepare_engine(wanted, request.install)
      if ready then
        ready, problem = lifecycle:launch(wanted)
      end
      return ready and true, problem
    end,
  })
  verb("stop", {
    command = "sbx stop",
    summary = "Stop the sandbox, end its tasks, and set it aside. With `discard`, delete it.",
    privileged = true,
    direct = true,
    args = { "given?: hh.StopOptions" },
    options = { "discard", "confirm" },
    flags = { discard = "discard" },
    returns = {
      "stopped?: boolean -- false if there was none. It is fetched first; in a script's room without `persist`, it is deleted",
      "problem?: string -- for which it was left in place",
    },
    check = function(call, given)
      given.confirm = call.client.screen
        and function(question)
          return call.room:ask(question, { client = call.client })
        end
      return true
    end,
    run = function(_, given)
      return lifecycle:stop(given or {})
    end,
    reply = function(call, stopped, problem)
      if not stopped then
        return not problem and "No sandbox is running.", problem
      end
      call.room:notice("info", call.by .. " stopped the sandbox.")
    end,
  })
  verb("restore", {
    summary = "Brings back a sandbox that was set aside. The current one is set aside in its place.",
    args = { "name?: string -- the latest by default" },
    returns = "which?: string -- its name and date",
  })
  verb("set_aside", {
    returns = "sandboxes: { name: string, backend: string, date: string }[] -- those that are set aside, newest first",
    run = function()
      return tables.map(lifecycle:set_aside_list(), function(kept)
        return { name = kept.name, backend = kept.backend, date = words.date(kept.used) }
      end)
    end,
  })
  verb("load", {
    summary = "Replaces the running sandbox, if any, with a snapshot. It asks nothing unless told to.",
    args = {
      "source: string -- a label, or the path of a tar",
      "given?: { backend?: string, network?: hh.Network, by?: string, ask?: boolean }",
    },
    returns = "ok?: boolean",
    run = function(call, source, given)
      given = tables.merge({ by = call.by }, given)
      given.ask = given.ask and house.broker.context.ask or nil
      return lifecycle:load(call.folder and source:find("[/.]") and paths.resolve(source, call.folder) or source, given)
    end,
  })
end
