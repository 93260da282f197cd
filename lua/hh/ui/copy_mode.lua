-- Copy mode: an overlay on a still of a terminal or of the chat, in which to search, select and copy.
-- It is the viewer's alone, and what goes on behind it does not move it.
local Still = require("hh.ui.still")
local term = require("hh.core.term")

local QUERY_BYTES = 256
-- stylua: ignore
local ALIASES = {
  h = "left", j = "down", k = "up", l = "right", ["0"] = "home", ["^"] = "home", ["$"] = "end",
  ["ctrl-b"] = "pageup", ["ctrl-f"] = "pagedown", ["shift-pageup"] = "pageup", ["shift-pagedown"] = "pagedown",
  ["ctrl-home"] = "g", ["ctrl-end"] = "G", ["ctrl-left"] = "b", ["ctrl-right"] = "w",
  ["?"] = "/", ["ctrl-r"] = "/", ["ctrl-s"] = "/", [" "] = "v", enter = "y", ["ctrl-c"] = "q",
}

---@class hh.ui.CopyMode
---@field title string
---@field private session hh.ui.Session
---@field private name string of what it shows
---@field private still hh.ui.Still
---@field private resumes? hh.Terminal the one that the viewer was driving
---@field private at integer the cursor's place
---@field private col integer the column that it keeps to, going up and down
---@field private mark? integer the other end of the selection
---@field private by_lines? boolean
---@field private pressed? integer where the mouse's button went down
---@field private query string
---@field private origin? integer where the cursor was, while a query is being typed
---@field private missing? boolean the query matches nothing
---@field private top integer rows out of view above
---@field private across integer
---@field private area hh.ui.Area as last drawn
local CopyMode = {}
CopyMode.__index = CopyMode

---@param session hh.ui.Session
---@param name string
---@param screen hh.core.Screen a copy, which it takes over
---@param back integer how many rows the viewer had scrolled back
---@return hh.ui.CopyMode
function CopyMode.open(session, name, screen, back)
  local still, rows, cols = Still.new(screen), session.canvas:size()
  local self = setmetatable({ session = session, name = name, still = still, query = "", col = 1 }, CopyMode)
  self.area, self.title = { row = 2, col = 1, rows = math.max(rows - 2, 1), cols = cols }, name
  self.at, self.top, self.across = still:place(still.kept + screen:cursor() - back, 1), still.kept - back, 0
  self.resumes = session.driving and session.pane.shell or nil
  session.picker, session.driving = self, false
  return self
end

---@private
---@return true
function CopyMode:close()
  self.still.screen:close()
  self.session.driving = self.resumes == self.session.pane.shell and self.session:may_drive()
  return true
end

---@private
---@param at integer
function CopyMode:go(at)
  self.at, self.col = at, select(2, self.still:locate(at))
end

---@private
---@param rows integer down, or up if negative
function CopyMode:move_rows(rows)
  self.at = self.still:place(self.still:locate(self.at) + rows, self.col)
end

---@param rows integer forward, or back if negative
function CopyMode:scroll(rows)
  self.top = self.top + rows
  self:move_rows(rows)
end

---@private
---@param from integer
---@param step 1|-1
function CopyMode:seek(from, step)
  local found = self.query ~= "" and self.still:find(self.query, from, step) or nil
  self.missing = self.query ~= "" and not found
  self:go(found or self.origin or self.at)
  local row = self.still:locate(self.at)
  if row <= self.top or row > self.top + self.area.rows then
    self.top = row - self.area.rows // 2
  end
end

function CopyMode:search()
  self.origin, self.query, self.missing = self.at, "", nil
end

---@private
---@param query string
function CopyMode:retype(query)
  self.query = #query <= QUERY_BYTES and query or self.query
  self:seek(select(2, self.still:line(self.origin or self.at)), -1)
end

---@param pasted string its first line joins the query
function CopyMode:paste(pasted)
  if not self.origin then
    self:search()
  end
  self:retype(self.query .. pasted:match("[^\n]*"))
end

---@private
---@param key string
function CopyMode:edit_query(key)
  if utf8.len(key) == 1 then
    self:retype(self.query .. key)
  elseif key == "backspace" or key == "ctrl-h" then
    self:retype((self.query:gsub(utf8.charpattern .. "$", "")))
  elseif key == "up" or key == "down" or ALIASES[key] == "/" then
    self:seek(self.at, key == "down" and 1 or -1)
  elseif key == "ctrl-u" or key == "escape" or key == "ctrl-c" then
    self:retype("")
  end
  if key == "enter" or key == "escape" or key == "ctrl-c" then
    self.origin = nil
  end
end

---@private
---@return integer first
---@return integer last byte of the selection, or else of the cursor's line
function CopyMode:selection()
  local still, mark = self.still, self.mark or self.at
  local first, last = math.min(mark, self.at), math.max(mark, self.at)
  if self.by_lines or not self.mark then
    return still:line(first), select(2, still:line(last)) - 1
  end
  return first, math.max(still:beside(last, 1) - 1, last)
end

---@private
---@param key string
---@return integer? place to which it moves the cursor
function CopyMode:motion(key)
  local still, at = self.still, self.at
  if key == "left" or key == "right" then
    return still:beside(at, key == "left" and -1 or 1)
  elseif key == "home" or key == "end" then
    local first, last = still:line(at)
    return key == "home" and first or math.max(still:beside(last, -1), first)
  elseif key == "g" or key == "G" then
    return still.starts[key == "g" and 1 or still.rows]
  elseif key == "w" then
    return still.text:match("^%S*%s+()%S", at)
  elseif key == "e" then
    local after = still.text:match("^%s*%S+()", still:beside(at, 1))
    return after and still:beside(after, -1)
  end
  return key == "b" and still:word_before(at) or nil
end

---@param key string a key's name, or the letter typed
---@return boolean? done
function CopyMode:press(key)
  if self.origin then
    return self:edit_query(key)
  end
  key = ALIASES[key] or key
  local page = self.area.rows
  local rows = ({ pageup = -page, pagedown = page, ["ctrl-u"] = -(page // 2), ["ctrl-d"] = page // 2 })[key]
  if rows then
    self:scroll(rows)
  elseif key == "up" or key == "down" then
    self:move_rows(key == "up" and -1 or 1)
  elseif key == "/" then
    self:search()
  elseif key == "n" or key == "N" then
    self:seek(self.at, key == "n" and -1 or 1)
  elseif key == "v" or key == "V" then
    local ends = self.mark and self.by_lines == (key == "V")
    self.mark, self.by_lines = not ends and (self.mark or self.at) or nil, key == "V"
  elseif key == "y" then
    local copied = self.still.text:sub(self:selection())
    if copied ~= "" then -- which would empty the clipboard
      self.session.clipboard:write(copied)
    end
    return self:close()
  elseif key == "escape" and self.mark then
    self.mark = nil
  elseif key == "escape" or key == "q" then
    return self:close()
  else
    self:go(self:motion(key) or self.at)
  end
end

---A click moves the cursor, and a drag selects.
---@param starts boolean the button has just gone down
---@param row integer
---@param col integer
function CopyMode:drag(starts, row, col)
  self:go(self.still:place(self.top + row - self.area.row + 1, self.across + col))
  self.pressed, self.origin, self.by_lines = starts and self.at or self.pressed, nil, false
  self.mark = self.pressed ~= self.at and self.pressed or nil
end

---@return false no key both closes it and goes on to the chat
function CopyMode.yields()
  return false
end

---@return { [1]: string, [2]: string }[]
function CopyMode:hints()
  if self.origin then
    return { { "Enter", "go there" }, { "↑↓", "older, newer" }, { "Esc", "cancel" } }
  end
  local search = self.query == "" and { "/", "search" } or { "n N", "older, newer" }
  return { { "q", "close" }, search, { "v V", "select" }, { "y", self.mark and "copy" or "copy line" } }
end

---Draws a stretch of the text again, in another style.
---@private
---@param first integer
---@param last integer
---@param style integer
function CopyMode:highlight(first, last, style)
  local still, area = self.still, self.area
  for row = math.max(still:locate(first), self.top + 1), math.min(still:locate(last), self.top + area.rows) do
    local from = math.max(first, still.starts[row], self.across > 0 and still:place(row, self.across + 1) or 1)
    local piece = still.text:sub(from, math.min(last, still.starts[row + 1] - 1)):gsub("\n", " ")
    local col = term.width(still.text:sub(still.starts[row], from - 1)) - self.across
    self.session.canvas:put(area.row + row - self.top - 1, area.col + col, piece, style)
  end
end

---@private
function CopyMode:draw_matches()
  local still, query, theme = self.still, self.query, self.session.theme
  local start = still.starts[self.top + 1]
  local shown = still:searched(query):sub(start, still.starts[math.min(self.top + self.area.rows, still.rows) + 1])
  local first, last = shown:find(query, 1, true)
  while first do
    local is_current = start + first - 1 == self.at and not self.mark
    self:highlight(start + first - 1, start + last - 1, is_current and theme.selected or theme.match)
    first, last = shown:find(query, last + 1, true)
  end
end

---@param session hh.ui.Session
---@param area hh.ui.Area
---@return string position
function CopyMode:draw(session, area)
  local still = self.still
  local row, col = still:locate(self.at)
  self.area = area
  self.top = math.max(math.min(math.max(self.top, row - area.rows), row - 1, still.rows - area.rows), 0)
  self.across = math.min(math.max(col <= area.cols and 0 or self.across, col - area.cols), col - 1)
  session.canvas:blit(
    area.row,
    area.col,
    area.rows,
    area.cols,
    still.screen,
    self.top + 1 - still.kept,
    self.across + 1
  )
  if self.query ~= "" then
    self:draw_matches()
  end
  if self.mark then
    local first, last = self:selection()
    self:highlight(first, last, session.theme.selected)
  end
  self:highlight(self.at, math.max(still:beside(self.at, 1) - 1, self.at), session.theme.cursor)
  local query = (self.origin or self.query ~= "")
    and (" · search: %s%s"):format(self.query, self.origin and "▏" or "")
  self.title = ("copy mode · %s%s"):format(self.name, query or "")
  return self.missing and "not found" or ("line %d of %d"):format(row, still.rows)
end

return CopyMode
