-- Tells the owner when something in the sandbox starts to listen. It looks only after a terminal has
-- printed a line or a task has taken a step, so an idle room does nothing.
local Condition = require("hh.async.condition")
local fiber = require("hh.async.fiber")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local uv = require("luv")

local PAUSE_SECONDS = 2 -- between looks
local AFTER_SECONDS = 8 -- for which they go on, since a server may start slowly and silently
local MOST_TOLD = 20 -- for one sandbox
local FIRST_EPHEMERAL = 32768 -- from here on the kernel chose the port, as it does for tests and debuggers

local LISTENER = ": (%x+):(%x%x%x%x) 0+:0000 0A %S+ %S+ %x+ +(%d+) " -- its address, port and uid
-- The addresses that the link reaches, as /proc/net/tcp spells them: any, 127.0.0.1 and ::1.
local REACHED = { "^0+$", "^0100007F$", "^0+01000000$" }

---@class hh.PortWatch
---@field sandbox hh.Sandbox
---@field told table<integer, true> by port
---@field agents table<string, true> the names of those that it has had, since a program outlives its agent for a moment
---@field active_at number when something last happened
---@field timer uv.uv_timer_t

---@param sandbox hh.Sandbox
---@return { port: integer, uid: integer }[]
local function listening(sandbox)
  local result, found = sandbox:administer({ "grep", "-hs", " 0A ", "/proc/net/tcp", "/proc/net/tcp6" }), {}
  for address, port, uid in (result and result.stdout or ""):gmatch(LISTENER) do
    if text.fits(address, REACHED) then
      table.insert(found, { port = tonumber(port, 16), uid = tonumber(uid) })
    end
  end
  return found
end

---An agent's program may listen for its own ends, as opencode does. The servers that it starts for the room have
---another account.
---@param watch hh.PortWatch
---@param uid integer
---@return boolean
local function is_an_agents(watch, uid)
  for _, name in ipairs(tables.keys(watch.agents)) do
    local account = watch.sandbox.accounts:get(name, true)
    if account and account.uid == uid then
      return true
    end
  end
  return false
end

---@param room hh.Room
---@param broker hh.Broker
---@param terminals hh.Terminals
---@param previews hh.Previews
return function(room, broker, terminals, previews)
  local current ---@type hh.PortWatch?
  local due = Condition.new()

  ---@param watch hh.PortWatch
  local function look(watch)
    for _, listener in ipairs(listening(watch.sandbox)) do
      local port = listener.port
      local is_news = not (watch.told[port] or previews.shares[port] or previews:is_own(port))
      local may_tell = port < FIRST_EPHEMERAL and tables.size(watch.told) < MOST_TOLD
      if is_news and may_tell and not is_an_agents(watch, listener.uid) then
        watch.told[port] = true
        local words = "Something in the sandbox listens on port %d. /sbx share %d shows it to the room."
        room.members[room.owner]:notice("info", words:format(port, port))
      end
    end
  end

  ---Runs for as long as the sandbox does. Its timer is stopped while nothing happens.
  ---@param sandbox hh.Sandbox
  local function follow(sandbox)
    local watch = { sandbox = sandbox, told = {}, agents = {}, active_at = 0, timer = assert(uv.new_timer()) }
    current = watch
    local function note(member)
      watch.agents[member.name] = member.kind == "agent" or nil
    end
    for _, member in pairs(room.members) do
      note(member)
    end
    local _ <close> = room.events:on("join", note)
    local _ <close> = fiber.defer(function()
      current = current ~= watch and current or nil
      watch.timer:close()
    end)
    while true do
      due:wait()
      look(watch)
      if fiber.now() > watch.active_at + AFTER_SECONDS then
        watch.timer:stop()
      end
    end
  end

  local function note_activity()
    if current and next(room.members[room.owner].clients) then
      current.active_at = fiber.now()
      if not current.timer:is_active() then
        current.timer:start(PAUSE_SECONDS * 1000, PAUSE_SECONDS * 1000, function()
          due:notify()
        end)
      end
    end
  end

  broker.events:on("launched", function(sandbox)
    -- Without accounts the loopback may be the host's, whose listeners are no news.
    if sandbox.backend.accounts then
      sandbox.scope:spawn(follow, sandbox)
    end
  end)
  terminals.events:on("output", function(_, output)
    if output:find("\n", 1, true) then
      note_activity()
    end
  end)
  room.events:on("step", note_activity)
end
