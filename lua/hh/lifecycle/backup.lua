-- Copies a sandbox now and then while it is in use, if its backend keeps none that has stopped. A cluster may take a
-- pod away at any time, and checkpoints hold only the workspace.
local Workspace = require("hh.workspace")
local fiber = require("hh.async.fiber")
local storage = require("hh.lifecycle.storage")

local DELAY_SECONDS = 300
local REST = 20 -- times as long as the last copy took, if that is longer

---Runs until it is cancelled.
---@param record hh.Record
---@param sandbox hh.Sandbox the room's current one
---@param terminals hh.Terminals
return function(record, sandbox, terminals)
  local room, took, has_failed = sandbox.room, 0, false
  local function await_use()
    fiber.race(function()
      terminals.events:wait("typed")
    end, function()
      room.events:wait("spawn")
    end, function()
      room.events:wait("done")
    end)
  end
  local use = fiber.spawn(await_use)
  while true do
    use:join()
    fiber.sleep(math.max(DELAY_SECONDS, took * REST))
    use = fiber.spawn(await_use)
    local _ <close> = sandbox.saving:lock()
    local began = fiber.now()
    Workspace.of(sandbox):save_history() -- or an older checkpoint would be laid over this copy
    local copied, problem = storage.copy(record, assert(record:current()), sandbox)
    if not (copied or has_failed) then
      room:tell_owner("warn", ("The sandbox's backup failed: %s. hh tries again after its next use."):format(problem))
    end
    took, has_failed = fiber.now() - began, not copied
  end
end
