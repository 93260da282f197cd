-- Has a room keep its journal: the part of the stream that is its chat, its tasks and its decisions.
local offer_grants = require("hh.room.journal.grants")
local tables = require("hh.util.tables")

local EVENTS = { "join", "leave", "message", "notice", "grant", "revoke", "decision", "task", "step", "done" }
local REPEATED = { "text", "output" } -- steps whose words are also in a message, or in their call's result

---A model's prose comes in pieces, and a secret may lie across two. So what may be the start of one is held back.
---@param journal hh.Journal
---@param secrets hh.Secrets
---@return fun(entry: table)
local function writer(journal, secrets)
  local held = {} ---@type table<integer, table> by task
  return function(entry)
    local earlier, is_prose = held[entry.task], entry.event == "message" and entry.task and not entry.style
    if earlier and (entry.event == "message" or entry.event == "done") then
      held[entry.task] = nil
      if is_prose and entry.continues then
        entry = tables.merge(entry, { text = earlier.text .. entry.text })
      else
        journal:add(earlier)
      end
    end
    if is_prose then
      local masked, rest = secrets:mask_piece(entry.text)
      held[entry.task] = rest ~= "" and tables.merge(entry, { text = rest, continues = true }) or nil
      entry = tables.merge(entry, { text = masked })
    end
    journal:add(entry)
  end
end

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
  offer_grants(room)
  local write = writer(room.journal, stream.secrets)
  stream:read(function(entry)
    if tables.find(EVENTS, entry.event) and not (entry.event == "step" and tables.find(REPEATED, entry.kind)) then
      write(entry)
    end
  end)
end
