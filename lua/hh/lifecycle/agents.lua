-- The agents that were started in a room that sleeps, and not sent away. They come back when it wakes, without rights.
local frame = require("hh.core.frame")
local tables = require("hh.util.tables")

---@param room hh.Room
---@param record hh.Record
---@return table<string, hh.AgentOptions> all that the room opens with; the room file's win
return function(room, record)
  if not record.sleeps then
    return room.config.agents
  end
  room.events:on("agent", function(name, options)
    if not room.config.agents[name] and pcall(frame.encode, options) then -- no file can hold a function
      record.agents[name] = tables.merge(options)
      record:save()
    end
  end)
  room.events:on("leave", function(member)
    if record.agents[member.name] and not room.closing then
      record.agents[member.name] = nil
      record:save()
    end
  end)
  return tables.merge(record.agents, room.config.agents)
end
