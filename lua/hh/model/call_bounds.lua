-- Watches the tool calls in one reply as it streams. An agent passes each call on to hh inside JSON of its own, so
-- one that hh could not read, or more than it keeps open, must never reach the agent whole.
local MOST_CALLS, MOST_DEPTH = 256, 64

---@class hh.CallBounds
---@field private begun table<any, true> by id
---@field private count integer of those
---@field private depth integer in the latest call's arguments
---@field private quoted boolean inside a string there
---@field private escaped? integer the place, in the next piece, of a character after a backslash
local CallBounds = {}
CallBounds.__index = CallBounds

---@return hh.CallBounds
function CallBounds.new()
  return setmetatable({ begun = {}, count = 0, depth = 0, quoted = false }, CallBounds)
end

---@private
---@param piece string of JSON
---@return boolean too_deep
function CallBounds:descend(piece)
  for place, mark in piece:gmatch('()([\\"{}%[%]])') do
    if place == self.escaped then
      self.escaped = nil
    elseif mark == "\\" then
      self.escaped = place + 1
    elseif mark == '"' then
      self.quoted = not self.quoted
    elseif not self.quoted then
      self.depth = self.depth + (mark:find("[{%[]") and 1 or -1)
    end
    if self.depth > MOST_DEPTH then
      return true
    end
  end
  self.escaped = self.escaped == #piece + 1 and 1 or nil
  return false
end

---@param event hh.ModelEvent
---@return string? excess what the model has done too much of
function CallBounds:see(event)
  for _, id in ipairs(type(event.new_calls) == "table" and event.new_calls or {}) do
    if not self.begun[id] then
      self.begun[id], self.count, self.depth, self.quoted = true, self.count + 1, 0, false
    end
  end
  if self.count > MOST_CALLS then
    return ("made more than %d tool calls at once"):format(MOST_CALLS)
  elseif type(event.call) == "string" and self:descend(event.call) then
    return ("nested a tool call's arguments more than %d deep"):format(MOST_DEPTH)
  end
end

return CallBounds
