-- An agent's prose arrives in pieces. Whoever keeps chat joins them here, so that a slow answer reads
-- as one message, and does not push all else out of a bounded list.
local tables = require("hh.util.tables")

local JOINED_BYTES = 4096 -- after this much, prose starts a new entry
local CALL_REACH = 1000 -- entries that may stand between a call and its output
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

---@param entries table[]
---@param output table
---@return integer? index of the call whose output that is
function transcript.call_of(entries, output)
  for index = output.style == "output" and output.call and #entries or 0, math.max(#entries - CALL_REACH, 1), -1 do
    local entry = entries[index]
    if entry.style == "tool" and entry.call == output.call and entry.task == output.task then
      return index
    end
  end
end

---@param output table
---@return table output without the line that names its call for those who read in order
function transcript.under_call(output)
  local rest = output.text:match("^  ↳ [^\n]*\n(.*)")
  return rest and tables.merge(output, { text = rest }) or output
end

return transcript
