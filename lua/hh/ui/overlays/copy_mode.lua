-- Copy mode: an overlay on a frozen copy of a terminal or of the chat, in which to search, select and copy.
-- It is the viewer's alone, and what goes on behind it does not move it.
local FrozenScreen = require("hh.ui.overlays.frozen_screen")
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
---@field private frozen hh.ui.FrozenScreen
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
  local frozen, rows, cols = FrozenScreen.new(screen), session.canvas:size()
  local self = setmetatable({ session = session, name = name, frozen = frozen, query = "", col = 1 }, CopyMode)
  self.area, self.title = { row = 2, col = 1, rows = math.max(rows - 2, 1), cols = cols }, name
  self.at, self.top, self.across = frozen:place(frozen.kept + screen:cursor() - back, 1), frozen.kept - back, 0
  self.resumes = session.driving and session.pane.shell or nil
  session.overlay, session.driving = self, false
  return self
end

---@private
---@return true
function CopyMode:close()
  self.frozen.screen:close()
  self.session.driving = self.resumes == self.session.pane.shell and self.session:may_drive()
  return true
end

---@private
---@param at integer
function CopyMode:go(at)
  self.at, self.col = at, select(2, self.frozen:locate(at))
end

---@private
---@param rows integer down, or up if negative
function CopyMode:move_rows(rows)
  self.at = self.frozen:place(self.frozen:locate(self.at) + rows, self.col)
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
  local found = self.query ~= "" and self.frozen:find(self.query, from, step) or nil
  self.missing = self.query ~= "" and not found
  self:go(found or self.origin or self.at)
  local row = self.frozen:locate(self.at)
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
  self:seek(select(2, self.frozen:line(self.origin or self.at)), -1)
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
  local frozen, mark = self.frozen, self.mark or self.at
  local first, last = math.min(mark, self.at), math.max(mark, self.at)
  if self.by_lines or not self.mark then
    return frozen:line(first), select(2, frozen:line(last)) - 1
  end
  return first, math.max(frozen:beside(last, 1) - 1, last)
end

---@private
---@param key string
---@return integer? place to which it moves the cursor
function CopyMode:motion(key)
  local frozen, at = self.frozen, self.at
  if key == "left" or key == "right" then
    return frozen:beside(at, key == "left" and -1 or 1)
  elseif key == "home" or key == "end" then
    local first, last = frozen:line(at)
    return key == "home" and first or math.max(frozen:beside(last, -1), first)
  elseif key == "g" or key == "G" then
    return frozen.starts[key == "g" and 1 or frozen.rows]
  elseif key == "w" then
    return frozen.text:match("^%S*%s+()%S", at)
  elseif key == "e" then
    local after = frozen.text:match("^%s*%S+()", frozen:beside(at, 1))
    return after and frozen:beside(after, -1)
  end
  return key == "b" and frozen:word_before(at) or nil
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
    local copied = self.frozen.text:sub(self:selection())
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
  self:go(self.frozen:place(self.top + row - self.area.row + 1, self.across + col))
  self.pressed, self.origin, self.by_lines = starts and self.at or self.pressed, nil, false
  self.mark = self.pressed ~= self.at and self.pressed or nil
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
  local frozen, area = self.frozen, self.area
  for row = math.max(frozen:locate(first), self.top + 1), math.min(frozen:locate(last), self.top + area.rows) do
    local from = math.max(first, frozen.starts[row], self.across > 0 and frozen:place(row, self.across + 1) or 1)
    local piece = frozen.text:sub(from, math.min(last, frozen.starts[row + 1] - 1)):gsub("\n", " ")
    local col = term.width(frozen.text:sub(frozen.starts[row], from - 1)) - self.across
    self.session.canvas:put(area.row + row - self.top - 1, area.col + col, piece, style)
  end
end

---@private
function CopyMode:draw_matches()
  local frozen, query, theme = self.frozen, self.query, self.session.theme
  local start = frozen.starts[self.top + 1]
  local shown = frozen:searched(query):sub(start, frozen.starts[math.min(self.top + self.area.rows, frozen.rows) + 1])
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
  local frozen = self.frozen
  local row, col = frozen:locate(self.at)
  self.area = area
  self.top = math.max(math.min(math.max(self.top, row - area.rows), row - 1, frozen.rows - area.rows), 0)
  self.across = math.min(math.max(col <= area.cols and 0 or self.across, col - area.cols), col - 1)
  session.canvas:blit(
    area.row,
    area.col,
    area.rows,
    area.cols,
    frozen.screen,
    self.top + 1 - frozen.kept,
    self.across + 1
  )
  if self.query ~= "" then
    self:draw_matches()
  end
  if self.mark then
    local first, last = self:selection()
    self:highlight(first, last, session.theme.selected)
  end
  self:highlight(self.at, math.max(frozen:beside(self.at, 1) - 1, self.at), session.theme.cursor)
  local query = (self.origin or self.query ~= "")
    and (" · search: %s%s"):format(self.query, self.origin and "▏" or "")
  self.title = ("copy mode · %s%s"):format(self.name, query or "")
  return self.missing and "not found" or ("line %d of %d"):format(row, frozen.rows)
end

return CopyMode
