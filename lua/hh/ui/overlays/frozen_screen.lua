-- A screen that no longer changes, with its scrollback, as one string to move through and search. A place
-- in it is a byte's position. Rows that wrapped are joined, so a search or a copy runs across them.
local term = require("hh.core.term")

---@class hh.ui.FrozenScreen
---@field screen hh.core.Screen
---@field text string it ends in a newline
---@field rows integer
---@field kept integer how many of them are scrollback
---@field starts integer[] the place of each row, and of the end
---@field private folded? string in lower case
local FrozenScreen = {}
FrozenScreen.__index = FrozenScreen

---@param screen hh.core.Screen which it takes over
---@return hh.ui.FrozenScreen
function FrozenScreen.new(screen)
  local kept, last, pieces, starts = screen:scrollback(), screen:size(), {}, { 1 }
  while last > screen:cursor() and screen:line(last) == "" do
    last = last - 1
  end
  for row = 1, kept + last do
    local line, wrapped = screen:line(row - kept)
    pieces[row] = wrapped and line ~= "" and row < kept + last and line or line .. "\n"
    starts[row + 1] = starts[row] + #pieces[row]
  end
  local self = { screen = screen, text = table.concat(pieces), rows = #pieces, kept = kept, starts = starts }
  return setmetatable(self, FrozenScreen)
end

---@param at integer
---@return integer row
---@return integer col
function FrozenScreen:locate(at)
  local low, high = 1, self.rows
  while low < high do
    local middle = (low + high + 1) // 2
    if self.starts[middle] <= at then
      low = middle
    else
      high = middle - 1
    end
  end
  return low, term.width(self.text:sub(self.starts[low], at - 1)) + 1
end

---The place of the next character or the one before, past any marks. The ends stop it.
---@param at integer
---@param step 1|-1
---@return integer
function FrozenScreen:beside(at, step)
  local text, to = self.text, at
  repeat
    to = utf8.offset(text, step == 1 and 2 or -1, to)
    if not to or to > #text then
      return at
    end
  until text:byte(to) < 128 or term.width(text:match(utf8.charpattern, to)) > 0
  return to
end

---@param row integer
---@param col integer
---@return integer at the nearest place
function FrozenScreen:place(row, col)
  row = math.max(math.min(row, self.rows), 1)
  local start, after = self.starts[row], self.starts[row + 1]
  local at = start + #term.fit(self.text:sub(start, after - 1):gsub("\n", ""), col - 1)
  return at < after and at or self:beside(after, -1)
end

---@param at integer
---@return integer first place of its line, with all the rows that this wrapped into
---@return integer last that of its newline
function FrozenScreen:line(at)
  local row = self:locate(at)
  while row > 1 and self.text:byte(self.starts[row] - 1) ~= 10 do
    row = row - 1
  end
  return self.starts[row], (assert(self.text:find("\n", at, true)))
end

---@param at integer
---@return integer start of the word before
function FrozenScreen:word_before(at)
  local from = self.starts[math.max(self:locate(at) - 1, 1)]
  return from + #self.text:sub(from, at - 1):reverse():match("^%s*%S*(.*)")
end

---@param query string
---@return string text in which to find it: a query without capitals ignores case
function FrozenScreen:searched(query)
  if query:find("%u") then
    return self.text
  end
  self.folded = self.folded or self.text:lower()
  return self.folded
end

---The nearest match after a place or before it, going round at the ends.
---@param query string
---@param at integer
---@param step 1|-1
---@return integer?
function FrozenScreen:find(query, at, step)
  local text = self:searched(query)
  if step == 1 then
    return text:find(query, at + 1, true) or text:find(query, 1, true)
  end
  local backwards, wanted = text:reverse(), query:reverse()
  local _, last = backwards:find(wanted, math.max(#text - at - #query + 3, 1), true)
  last = last or select(2, backwards:find(wanted, 1, true))
  return last and #text - last + 1
end

return FrozenScreen
