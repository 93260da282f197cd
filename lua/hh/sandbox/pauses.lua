-- A paused sandbox has every process frozen. hh pauses one when it cannot end an agent's processes, and
-- someone may do so with the engine.
local tables = require("hh.util.tables")

local pauses = {}

---@param sandbox hh.Sandbox
---@param paused boolean
local function note(sandbox, paused)
  if paused ~= (sandbox.paused == true) then
    sandbox.paused = paused or nil
    sandbox.resumed:notify()
    if not sandbox.fork then
      local status = tables.merge(sandbox.room.status)
      status.paused = sandbox.paused
      sandbox.room:set_status(status)
    end
  end
end

---@param sandbox hh.Sandbox
---@return boolean whether the engine says that it is paused, by whomever
function pauses.found(sandbox)
  return sandbox.backend.paused ~= nil and sandbox.backend.paused(sandbox.instance.name) == true
end

---Freezes every process, if the backend can.
---@param sandbox hh.Sandbox
---@return boolean paused
function pauses.pause(sandbox)
  local backend, name = sandbox.backend, sandbox.instance.name
  note(sandbox, (sandbox.paused or backend.pause and backend.pause(name) or pauses.found(sandbox)) == true)
  return sandbox.paused == true
end

---Lets a paused sandbox run again, with today's sudo rules.
---@param sandbox hh.Sandbox
---@return boolean? ok
---@return string? problem
function pauses.resume(sandbox)
  if pauses.found(sandbox) then
    local done, problem = sandbox.backend.resume(sandbox.instance.name)
    if not done then
      return nil, ("cannot resume the sandbox: %s"):format(problem)
    end
  elseif not sandbox.paused then
    return nil, "the sandbox is not paused"
  elseif not sandbox.backend.paused then
    return nil, ("the %s backend cannot resume a sandbox"):format(sandbox.kind)
  end
  note(sandbox, false)
  return sandbox.accounts:sync()
end

---Notices a pause from outside, once something goes unanswered, and its end. It runs until it is cancelled.
---@param sandbox hh.Sandbox
function pauses.watch(sandbox)
  local link, room = sandbox.link, sandbox.room
  link:watch_stalls(function()
    do
      local _ <close> = sandbox.saving:lock() -- an engine pauses what it saves
      if not sandbox.paused and pauses.found(sandbox) then
        note(sandbox, true)
        if not sandbox.fork then
          room:notice("warn", "Something outside hh has paused the sandbox. /sbx resume lets it run again.")
        end
      end
    end
    link.liveness:await_answer()
    if sandbox.paused and sandbox.backend.paused and not pauses.found(sandbox) then
      note(sandbox, false)
      room:notice("info", "The sandbox runs again.")
      sandbox.accounts:sync()
    end
  end)
end

return pauses
