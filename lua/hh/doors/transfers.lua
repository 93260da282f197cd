-- What every door's file transfers share: they are for drivers, a few at a time, and end with the right.
local counts = require("hh.async.counts")
local fiber = require("hh.async.fiber")

local running = counts.new() -- by member

---@param broker hh.Broker
---@param member hh.Member
---@param limit integer transfers at once, for one member
---@param carry fun(sandbox: hh.Sandbox): boolean?, string?
---@return boolean? ok
---@return string? problem
return function(broker, member, limit, carry)
  if running[member] >= limit then
    return nil, ("You have %d transfers running. Wait for one to end."):format(limit)
  end
  local _ <close> = counts.hold(running, member)
  return fiber.race(function()
    member.room.events:wait("revoke", function()
      return not member:has("drive")
    end)
    return nil, "You no longer drive, so the transfer has ended."
  end, function()
    local sandbox = broker:current()
    if not member:has("drive") then
      return nil, "Only drivers can move files. Ask for drive in the room, with /drive."
    elseif not sandbox then
      return nil, "No sandbox is running."
    end
    return carry(sandbox)
  end)
end
