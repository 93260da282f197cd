-- `room.rights`: who holds drive, sudo and own. Whether the giver may give one is for the caller to ask.
local options = require("hh.util.options")
local shell = require("hh.sandbox.shell")

---@param room hh.Room
---@param leases hh.Leases
---@param broker hh.Broker
---@param shells hh.Shells
---@param typed hh.Typed
---@return hh.RightsHandle
return function(room, leases, broker, shells, typed)
  local ending_root ---@type hh.Fiber? the fiber that is ending root's shells, after /panic

  ---@class hh.RightsHandle
  local rights = {}

  ---@param name string of a member, or of a key holder who is away
  ---@param right hh.Right
  ---@return boolean
  function rights:has(name, right)
    return room.acl:has(name, right)
  end

  ---@param right hh.Right
  ---@return string[] names the owner's first
  function rights:holders(right)
    return room.acl:holders(right)
  end

  ---Whether the policy's `hold` hook would let `give` succeed now.
  ---@param name string
  ---@param right hh.Right
  ---@param by? string
  ---@return boolean allowed
  ---@return string? reason
  function rights:may_hold(name, right, by)
    return room.acl:may_hold(name, right, by)
  end

  ---@param name string
  ---@param right hh.Right
  ---@param given? hh.GrantOptions
  ---@return boolean given unless the policy's `hold` hook refuses
  ---@return string? reason
  function rights:give(name, right, given)
    options.check(given, { "by", "seconds", "once", "ask" }, "give")
    return room.acl:give(name, right, given)
  end

  ---@param name string
  ---@param right hh.Right
  ---@param by? string
  ---@return boolean had it
  function rights:take(name, right, by)
    return room.acl:take(name, right, by)
  end

  ---Gives `own` to every person, latecomers too.
  ---@param given hh.GrantOptions
  function rights:give_everyone(given)
    options.check(given, { "by", "seconds", "once" }, "give_everyone")
    room.acl:give_everyone(given)
  end

  ---Takes `own` from all who hold it, and gives it to no latecomer.
  ---@param by? string
  function rights:take_everyone(by)
    room.acl:take_everyone(by)
  end

  ---Takes every right from everyone but the owner, after a "panic" event, and ends the root shell with its jobs.
  ---@param by string
  function rights:take_all(by)
    room.events:emit("panic", { by = by })
    room.acl:take_everyone(by)
    for _, right in ipairs({ "drive", "sudo" }) do
      for _, name in ipairs(room.acl:holders(right)) do
        room.acl:take(name, right, by)
      end
    end
    local sandbox = broker:current()
    if sandbox and sandbox.backend.accounts then
      ending_root = sandbox.scope:spawn(function()
        if not shell.end_all(sandbox, "root") then
          room:notice("error", "The root shell's jobs may still be running. /sbx stop removes the sandbox.")
        end
      end)
    end
  end

  ---Waits until the sandbox agrees: a revoked agent's processes are gone, and the sudo rules are today's.
  ---@return boolean? ok
  ---@return string? problem
  function rights:settle()
    leases:settle()
    shells:settle()
    typed:settle()
    local sandbox = broker:current()
    if ending_root and sandbox and not sandbox.paused then
      ending_root:ended()
    end
    return broker:sync_accounts()
  end

  return rights
end
