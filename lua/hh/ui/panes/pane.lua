-- One viewer's window on one terminal. It follows the cursor when the shell is larger, and can
-- look back into the scrollback. `draw` runs for every viewer at every echo, so it allocates nothing.
local term = require("hh.core.term")

local WHEEL_UP, MODIFIERS, MOTION = 64, 4 | 8 | 16, 32

---@class hh.ui.Pane
---@field area? hh.ui.Area nil while hidden
---@field anchor? integer while scrolled back, how many lines had scrolled off above the first row
---@field panned? integer columns out of view on the left, while the viewer chooses that
---@field shell hh.Terminal
---@field private down integer rows of the shell that are out of view above
---@field private across integer
---@field private page? integer the screen's, at the last slide
local Pane = {}
Pane.__index = Pane

---@param shell hh.Terminal
---@return hh.ui.Pane
function Pane.new(shell)
  return setmetatable({ shell = shell, down = 0, across = 0 }, Pane)
end

---@return integer lines how far back the view is
function Pane:distance()
  local kept, scrolled = self.shell.screen:scrollback()
  local lines = self.anchor and math.min(scrolled - self.anchor, kept) + self.down or 0
  return math.max(lines, 0)
end

---@param lines integer back, or forward if negative
function Pane:scroll(lines)
  local screen = self.shell.screen
  local kept, scrolled = screen:scrollback()
  local distance = math.min(self:distance() + lines, (screen:modes().alternate and 0 or kept) + self.down)
  self.anchor = distance > 0 and scrolled + self.down - distance or nil
  self.down = self.down - math.min(distance, 0)
end

---@param cols integer to the right, or to the left if negative
function Pane:pan(cols)
  local hidden = self.area and self.shell.cols - self.area.cols or 0
  self.panned = hidden > 0 and math.max(math.min((self.panned or self.across) + cols, hidden), 0) or nil
end

---The least shift from `offset` that brings `at` into a window of `size`.
---@param offset integer
---@param at integer
---@param size integer
---@return integer
local function follow(offset, at, size)
  return math.min(math.max(offset, at - size), at - 1)
end

---Shifts the window so that it has the cursor, on a shell that is larger than it.
---@private
---@param canvas hh.core.Screen
---@param area hh.ui.Area
function Pane:slide(canvas, area)
  local shell, down, across = self.shell, self.down, self.across
  local row, col, visible = shell.screen:cursor()
  local page = shell.screen:page()
  if self.page ~= page then
    down, across = 0, 0
  end
  if visible then -- a hidden cursor is parked anywhere
    down, across = follow(down, row, area.rows), follow(col <= area.cols and 0 or across, col, area.cols)
  end
  down = math.max(math.min(down, shell.rows - area.rows), 0)
  across = math.max(math.min(self.panned or across, shell.cols - area.cols), 0)
  if across ~= self.across then
    canvas:fill(area.row, area.col, area.rows, area.cols)
  end
  self.down, self.across, self.page = down, across, page
end

---@param canvas hh.core.Screen
---@param marker? integer the style in which to draw the cursor, for one who has their own elsewhere
---@return integer? row of the cursor on the canvas, if it is in view
---@return integer? col
function Pane:draw(canvas, marker)
  local area, shell = self.area, self.shell
  if not area then
    return
  elseif shell.rows > area.rows or shell.cols > area.cols or self.down ~= 0 or self.across ~= 0 then
    self:slide(canvas, area)
  end
  local screen, across = shell.screen, self.across
  local row, col, visible = screen:cursor()
  local top = self.anchor and self.down - self:distance() or self.down
  canvas:blit(area.row, area.col, area.rows, area.cols, screen, top + 1, across + 1)
  if not visible or row - top > area.rows or col <= across or col - across > area.cols then
    return
  end
  local under = marker and screen:cell(row, col)
  row, col = area.row + row - top - 1, area.col + col - across - 1
  if under and term.width(under) <= area.col + area.cols - col then
    canvas:put(row, col, under, marker)
  end
  return row, col
end

---A mouse report as the program in the shell wants it, if it wants one.
---@param button integer
---@param row integer on the canvas
---@param col integer
---@param released boolean
---@return string? bytes
function Pane:report(button, row, col, released)
  local modes, area = self.shell.screen:modes(), assert(self.area)
  row = math.max(math.min(row - area.row + 1 + self.down, self.shell.rows), 1)
  col = math.max(math.min(col - area.col + 1 + self.across, self.shell.cols), 1)
  if modes.mouse == 0 or modes.mouse == 1000 and button & MOTION ~= 0 then
    -- In a pager, the wheel stands for the arrow keys.
    local arrow = ({ [WHEEL_UP] = "A", [WHEEL_UP + 1] = "B" })[button & ~MODIFIERS]
    if modes.alternate and arrow then
      return ((modes.application_cursor and "\27O" or "\27[") .. arrow):rep(3)
    end
  elseif modes.sgr_mouse then
    return ("\27[<%d;%d;%d%s"):format(button, col, row, released and "m" or "M")
  elseif math.max(button, row, col) < 224 then
    return "\27[M" .. string.char(32 + (released and 3 or button), 32 + col, 32 + row)
  end
end

return Pane
