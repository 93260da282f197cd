-- Has a room keep its journal: the part of the stream that is its chat, its tasks and its decisions.
local tables = require("hh.util.tables")

local EVENTS = { "join", "leave", "message", "notice", "grant", "revoke", "decision", "task", "step", "done" }
local REPEATED = { "text", "output" } -- steps whose words are also in a message, or in their call's result

---@param room hh.Room
---@param stream hh.EntryStream
---@param folder string
---@return string? problem
return function(room, stream, folder)
  local opened, problem = room.journal:open(folder, function(value)
    return stream:fit(value)
  end)
  if not opened then
    local words = "cannot open the room's journal: %s. Mend that, or set `history = false` to go on without it."
    return words:format(problem)
  end
  stream:read(function(entry)
    if tables.find(EVENTS, entry.event) and not (entry.event == "step" and tables.find(REPEATED, entry.kind)) then
      room.journal:add(entry)
    end
  end)
end
