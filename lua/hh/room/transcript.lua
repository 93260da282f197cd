-- An agent's prose arrives in pieces. Whoever keeps chat joins them here, so that a slow answer reads
-- as one message, and does not push all else out of a bounded list.
local tables = require("hh.util.tables")

local JOINED_BYTES = 4096 -- after this much, prose starts a new entry
local REACH = 4 -- and also once this many entries have followed it, since it may be out of view

local transcript = {}

-- The last join. Each viewer in turn adds the same piece to the same entry, so they can share one result.
local last = {}

---@param entries table[]
---@param piece table
---@return integer? index of the entry that it carries on
local function beginning(entries, piece)
  for index = #entries, math.max(#entries - REACH + 1, 1), -1 do
    local entry = entries[index]
    if entry.from == piece.from then
      return entry.task == piece.task and entry.style == piece.style and #entry.text < JOINED_BYTES and index or nil
    end
  end
end

---Frames are shared between members, so none is changed: a longer copy takes an entry's place.
---@param entries table[] oldest first
---@param frame table a message or a notice
---@param limit? integer of entries; the oldest go
---@return table entry
---@return table? replaced
function transcript.add(entries, frame, limit)
  local index = frame.continues and beginning(entries, frame)
  if not index then
    tables.keep(entries, frame, limit or math.maxinteger)
    return frame
  end
  local replaced = entries[index]
  if last.piece ~= frame or last.replaced ~= replaced then
    last =
      { piece = frame, replaced = replaced, joined = tables.merge(replaced, { text = replaced.text .. frame.text }) }
  end
  entries[index] = last.joined
  return last.joined, replaced
end

return transcript
