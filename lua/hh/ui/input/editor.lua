-- The input line: its text, cursor and history, and the edits that keys can be bound to.
local tables = require("hh.util.tables")
local term = require("hh.core.term")

local LINE_BYTES = 64 * 1024
local HISTORY_LINES = 100

---@class hh.ui.Editor
---@field before string the text left of the cursor
---@field after string
---@field private history string[]
---@field private age integer how far back in the history the text is from
---@field private draft string
---@field private clipped string
local Editor = { LINE_BYTES = LINE_BYTES }
Editor.__index = Editor

---@return hh.ui.Editor
function Editor.new()
  return setmetatable({ before = "", after = "", history = {}, age = 0, draft = "", clipped = "" }, Editor)
end

---@return boolean
function Editor:empty()
  return self.before == "" and self.after == ""
end

---@param text string valid UTF-8
---@return boolean fitted
function Editor:insert(text)
  local fits = #self.before + #self.after + #text <= LINE_BYTES
  if fits then
    self.before = self.before .. text
  end
  return fits
end

---Empties the line into the history.
---@return string text
function Editor:take()
  local text = self.before .. self.after
  if text ~= "" and text ~= self.history[#self.history] then
    tables.keep(self.history, text, HISTORY_LINES)
  end
  self.before, self.after, self.age = "", "", 0
  return text
end

---@param step integer 1 for older, -1 for newer
function Editor:recall(step)
  local age = self.age + step
  if age >= 0 and age <= #self.history then
    self.draft = self.age == 0 and self.before .. self.after or self.draft
    self.before, self.after, self.age = self.history[#self.history + 1 - age] or self.draft, "", age
  end
end

---Removes bytes after the cursor, or before it if `count` is negative.
---@param count integer
---@return string removed
function Editor:remove(count)
  local removed
  if count < 0 then
    removed, self.before = self.before:sub(count), self.before:sub(1, count - 1)
  else
    removed, self.after = self.after:sub(1, count), self.after:sub(count + 1)
  end
  return removed
end

---@param count integer
function Editor:move(count)
  local passed = self:remove(count)
  if count < 0 then
    self.after = passed .. self.after
  else
    self.before = self.before .. passed
  end
end

---@param count integer
function Editor:cut(count)
  if count ~= 0 then
    self.clipped = self:remove(count)
  end
end

function Editor:yank()
  self:insert(self.clipped)
end

---Whether the character at this byte belongs to the one before it.
---@param text string
---@param at integer
---@return boolean
local function combines(text, at)
  local character = text:match("^[\xc2-\xf4][\x80-\xbf]*", at)
  return character ~= nil and term.width(character) == 0
end

-- Distances from the cursor, in bytes.
local reach = {}

function reach.previous(editor)
  local text, at = editor.before, #editor.before + 1
  repeat
    at = utf8.offset(text, -1, at) or 1
  until at == 1 or not combines(text, at)
  return at - #text - 1
end

function reach.next(editor)
  local text, at = editor.after, 1
  repeat
    at = utf8.offset(text, 2, at) or #text + 1
  until not combines(text, at)
  return at - 1
end

function reach.previous_word(editor)
  return -#editor.before:reverse():match("^%s*%S*")
end

function reach.next_word(editor)
  return #editor.after:match("^%s*%S*")
end

function reach.start(editor)
  return -#editor.before
end

function reach.finish(editor)
  return #editor.after
end

---@param verb fun(editor: hh.ui.Editor, count: integer)
---@param distance fun(editor: hh.ui.Editor): integer
---@return fun(editor: hh.ui.Editor)
local function edit(verb, distance)
  return function(editor)
    verb(editor, distance(editor))
  end
end

---Moves to the line above or below, and where there is none, through the history.
---@param step integer 1 for up, -1 for down
---@return fun(editor: hh.ui.Editor)
local function vertical(step)
  return function(editor)
    local back, above = editor.before:reverse():match("^([^\n]*)(\n?[^\n]*)")
    local rest, below = editor.after:match("^([^\n]*)(\n?[^\n]*)")
    local other = step == 1 and above or below
    if other == "" then
      return editor:recall(step)
    end
    local line = step == 1 and other:sub(2):reverse() or other:sub(2)
    local column = (utf8.offset(line, (utf8.len(back:reverse()) or 0) + 1) or #line + 1) - 1
    editor:move(step == 1 and column - #above - #back or #rest + 1 + column)
  end
end

---@type table<string, fun(editor: hh.ui.Editor)>
Editor.edits = {
  left = edit(Editor.move, reach.previous),
  right = edit(Editor.move, reach.next),
  word_left = edit(Editor.move, reach.previous_word),
  word_right = edit(Editor.move, reach.next_word),
  home = edit(Editor.move, reach.start),
  finish = edit(Editor.move, reach.finish),
  backspace = edit(Editor.remove, reach.previous),
  delete = edit(Editor.remove, reach.next),
  cut_word = edit(Editor.cut, reach.previous_word),
  cut_next_word = edit(Editor.cut, reach.next_word),
  cut_to_start = edit(Editor.cut, reach.start),
  cut_to_end = edit(Editor.cut, reach.finish),
  older = vertical(1),
  newer = vertical(-1),
  yank = Editor.yank,
  newline = function(editor)
    editor:insert("\n")
  end,
}

---The rows around the cursor.
---@param width integer
---@param most integer rows
---@return string[] rows
---@return integer row the cursor's
---@return integer col
function Editor:rows(width, most)
  local text, cursor = (self.before .. self.after):gsub("\t", " "), #self.before + 1
  local rows, row, col = {}, 0, 1
  for start, line in text:gmatch("()([^\n]*)") do
    local padded, at = line .. " ", 1 -- the cursor can stand after the last letter
    while at <= #padded and (row == 0 or #rows < most) do
      local piece = term.fit(padded, math.max(width, 2), at)
      rows[#rows + 1] = piece
      if row == 0 and start + at - 1 + #piece > cursor then
        row, col = #rows, term.width(padded:sub(at, cursor - start)) + 1
      end
      at = at + #piece
    end
  end
  local skipped = math.max(#rows - most, 0)
  return table.move(rows, skipped + 1, #rows, 1, {}), row - skipped, col
end

return Editor
