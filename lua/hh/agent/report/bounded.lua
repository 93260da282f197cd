-- Text that keeps its start and its end when it grows past a bound.
local text = require("hh.util.text")

local SLACK = 8 -- kept beyond each half, so that the final cut still falls between whole characters

---@class hh.Bounded
---@field size integer bytes held
---@field private pieces string[]
---@field private limit integer
---@field private cut integer bytes dropped from the middle
local Bounded = {}
Bounded.__index = Bounded

---@param limit integer bytes
---@return hh.Bounded
function Bounded.new(limit)
  return setmetatable({ pieces = {}, limit = limit, size = 0, cut = 0 }, Bounded)
end

---@param piece string
function Bounded:append(piece)
  if piece == "" then
    return
  end
  table.insert(self.pieces, piece)
  self.size = self.size + #piece
  if self.size > 2 * self.limit then
    local whole, half = table.concat(self.pieces), self.limit // 2 + SLACK
    self.pieces = { whole:sub(1, half), whole:sub(-half) }
    self.size = 2 * half
    self.cut = self.cut + #whole - self.size
  end
end

---@return string text trimmed, with a mark where it was cut
function Bounded:contents()
  return text.trim(text.shorten(table.concat(self.pieces), self.limit, self.cut))
end

return Bounded
