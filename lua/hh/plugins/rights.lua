-- /drive and /panic: asking for the keyboard, and taking everything back.
local hh = require("hh")

local PANIC_SECONDS = 1 -- for which /panic's reply, and nothing else, waits to hear from the sandbox

---@param work hh.Fiber
---@return true
local function finished(work)
  work:ended()
  return true
end

---Asks the owner, and withdraws the question if the member is granted drive or leaves meanwhile.
---@param room hh.RoomHandle
---@param member hh.Member
---@param options hh.AskOptions
---@return boolean yes
---@return string? reason for a no
---@return hh.Answered?
local function ask_to_drive(room, member, options)
  local possible, reason = room.rights:may_hold(member.name, "drive")
  if not possible then
    return false, reason -- a yes would be of no use
  end
  local function ended_by(event)
    return function()
      room:wait(event, function()
        return member:has("drive") or room.members[member.name] ~= member
      end)
      return member:has("drive"), "you left"
    end
  end
  return hh.race(function()
    return room:ask(("Let %s drive?"):format(member.name), options)
  end, ended_by("grant"), ended_by("leave"))
end

---@param plugin hh.Plugin
return function(plugin)
  local room, asking = plugin.room, setmetatable({}, { __mode = "k" })

  plugin:command({
    name = "drive",
    summary = "Take the keyboard. A watcher asks the owner for it.",
    run = function(call)
      local member = call.member
      if member:has("drive") then
        return true
      elseif asking[member] then
        return nil, "You have asked already, and the owner has not answered yet."
      end
      asking[member] = true
      local allowed, reason, decision = room:decide("drive", member, {}, function(options)
        return ask_to_drive(room, member, options)
      end)
      asking[member] = nil
      if member:has("drive") then -- by a /grant meanwhile, whose term stands
        return true
      elseif not allowed or room.members[member.name] ~= member then
        return nil, ("You cannot drive: %s."):format(reason or "you left")
      end
      allowed, reason = room.rights:give(member.name, "drive", { by = decision.by })
      if not allowed then
        return nil, ("You cannot drive: %s."):format(reason)
      end
      room:notice("info", member.name .. " may drive.")
      return true
    end,
  })

  plugin:command({
    name = "panic",
    summary = "Take every right from everyone, stop every task, and end the root shell.",
    browser = true,
    privileged = true,
    run = function(call)
      room.rights:take_all(call.member.name)
      room:notice("warn", call.member.name .. " took back all rights and stopped every task.")
      local cleanup = plugin:spawn(function()
        room.agents:cancel({}, call.member.name .. " stopped everything")
        local settled, problem = room.rights:settle()
        if not settled then
          call.member:notice("error", tostring(problem))
        end
      end)
      if room.sandbox:status().paused or not hh.timeout(PANIC_SECONDS, finished, cleanup) then
        return "The sandbox has yet to answer. What runs there ends as soon as it does; /sbx stop removes it."
      end
    end,
  })
end
