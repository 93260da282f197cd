-- /sbx, /sbx restore and /root: starting a sandbox, and saying what it is.
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local NETWORKS = { "allowlist", "none", "open" }
local OPEN_NETWORK = "This sandbox has an open network: it can reach the internet, your LAN, and services "
  .. "on this machine's other addresses. The allowlist does not apply."

---Reads the words of a launch, whose keywords come in any order.
---@param call hh.Call
---@return table?
---@return string? problem
local function read_request(call)
  local backends, request = call.room.sandbox:backends(), {}
  for _, word in ipairs(call.args) do
    local key = not request.backend and tables.find(backends, word) and "backend"
      or tables.find(NETWORKS, word) and "network"
      or word == "install" and "install"
      or word == "gui" and "gui"
      or "image"
    if request[key] then
      return nil, ("%q and %q cannot both be the %s. %s"):format(request[key], text.brief(word, 80), key, call.usage)
    end
    request[key] = word
  end
  if not request.backend then
    local word = text.brief(call.args[1] or "", 40)
    local hint = text.suggest(word, tables.join(backends, call.room.commands:subcommands("sbx")), "/sbx ")
    return nil, ("Name a backend: %s.%s"):format(table.concat(backends, ", "), hint)
  end
  return request
end

---@param call hh.Call
---@return string? reply
---@return string? problem
local function restore(call)
  if call.args[2] then
    return nil, call.usage
  elseif call.args[1] == "list" then
    local rows = tables.map(call.room.sandbox:set_aside(), function(kept)
      return ("%-32s %-10s last used %s"):format(kept.name, kept.backend, kept.date)
    end)
    return rows[1] and table.concat(rows, "\n") or "This room has set no sandbox aside."
  end
  local restored, problem = call.room.sandbox:restore(call.args[1])
  if not restored then
    return nil, problem
  end
  call.room:notice("info", ("%s restored the sandbox %s."):format(call.member.name, restored))
end

---@param room hh.RoomHandle
---@return string
local function describe(room)
  local status = room.sandbox:status()
  if status.state ~= "ready" and status.state ~= "starting" then
    return ("No sandbox is running. The owner starts one with /sbx and one of: %s."):format(
      table.concat(room.sandbox:backends(), ", ")
    )
  end
  return ("%s %s is %s; isolation: %s; network: %s."):format(
    status.backend,
    status.name ~= "" and status.name or "sandbox",
    status.paused and "paused" or status.state,
    status.isolation,
    status.network
  )
end

---Says what this sandbox does not protect against.
---@param room hh.RoomHandle
---@param sandbox hh.SandboxFacts
local function warn_about(room, sandbox)
  if sandbox.warning or sandbox.network == "open" then
    room:notice("warn", sandbox.warning or OPEN_NETWORK)
  end
  local ignored = tables.map(tables.keys(room.config.sandbox.limits or {}), function(key)
    return not tables.find(sandbox.limits, key) and "sandbox.limits." .. key or nil
  end)
  if ignored[1] then
    local keys = table.concat(ignored, " or ")
    room:tell_owner("warn", ("The %s backend does not enforce %s."):format(sandbox.backend, keys))
  end
  if sandbox.ignored then
    room:tell_owner("warn", ("%s does not enforce every limit here: %s"):format(sandbox.backend, sandbox.ignored))
  end
end

---@param plugin hh.Plugin
return function(plugin)
  local room = plugin.room
  local launching = {
    usage = "BACKEND [IMAGE] [allowlist|none|open] [gui] [install]",
    privileged = function(args)
      return args[1] ~= nil
    end,
    complete = function()
      return tables.join(room.sandbox:backends(), NETWORKS, { "hh-base", "gui", "install" })
    end,
    run = function(call)
      if not call.args[1] then
        return describe(room)
      end
      local request, problem = read_request(call)
      if not request then
        return nil, problem
      end
      return room.sandbox:start(request)
    end,
  }
  plugin:command(
    tables.merge(launching, { name = "sbx", summary = "Start a sandbox. Alone, it describes the one that runs." })
  )
  plugin:command(tables.merge(launching, { name = "sbx launch", summary = "The same as /sbx BACKEND." }))

  plugin:command({
    name = "sbx restore",
    usage = "[NAME|list]",
    summary = "Bring back a sandbox that was set aside, the latest by default. The current one is set aside in turn.",
    privileged = true,
    complete = function()
      return tables.join({ "list" }, tables.pluck(room.sandbox:set_aside(), "name"))
    end,
    run = restore,
  })

  plugin:command({
    name = "root",
    summary = "Open a fresh root shell in the terminal pane, for sudoers alone. `exit` closes it.",
    run = function(call)
      local sandbox = room.sandbox:facts()
      if not (call.member:has("sudo") and call.member:has("drive")) then
        return nil,
          ("That needs drive and sudo. The owner gives them with /grant %s and /sudo %s."):format(
            call.member.name,
            call.member.name
          )
      elseif not sandbox then
        return nil, describe(room)
      elseif not sandbox.accounts then
        return nil, ("The %s backend has no accounts, so hh opens no root shell there."):format(sandbox.backend)
      elseif room.terminals:get("root") then
        return "A root shell is open already."
      end
      room:notice("warn", call.member.name .. " opened a root shell. Only sudoers can type until it exits.")
      return room.terminals:open("root", {
        user = "root",
        by = call.member.name,
        on_close = function(problem)
          room:notice(problem and "error" or "info", problem or "The root shell closed.")
        end,
      })
    end,
  })

  plugin:on("sandbox", function(status)
    if status.state == "starting" then
      room:notice("info", ("Starting a %s sandbox…"):format(status.backend))
    elseif status.state == "ready" then
      room:notice("info", describe(room))
      warn_about(room, assert(room.sandbox:facts()))
    end
  end)

  plugin:on("grant", function(grant)
    local sandbox = room.sandbox:facts()
    if sandbox and sandbox.warning then
      room:notice("warn", ("%s now has %s. %s"):format(grant.target, grant.right, sandbox.warning))
    end
  end)
end
