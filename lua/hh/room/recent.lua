-- The newest of a room's chat, within a bound on its entries and one on its bytes.
local transcript = require("hh.room.transcript")

local ENTRIES, BYTES = 500, 1024 * 1024

---@class hh.Recent
---@field entries table[] messages and notices, oldest first
---@field private bytes integer
local Recent = {}
Recent.__index = Recent

---@return hh.Recent
function Recent.new()
  return setmetatable({ entries = {}, bytes = 0 }, Recent)
end

---@param frame table
function Recent:add(frame)
  transcript.add(self.entries, frame)
  self.bytes = self.bytes + #frame.text
  while #self.entries > ENTRIES or self.bytes > BYTES do
    self.bytes = self.bytes - #table.remove(self.entries, 1).text
  end
end

return Recent
