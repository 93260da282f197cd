-- The overview: a tile for each terminal, with its last lines. It is an overlay.
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local words = require("hh.ui.draw.words")

local LEAST_ROWS, LEAST_COLS = 4, 26 -- of a tile, with its title
local SHAPE = 5 -- columns for each row, in the tile that reads best

---@class hh.ui.Overview
---@field title string
---@field lines table<string, string[]> by terminal
---@field private tabs hh.ui.Tabs
---@field private selected integer
---@field private across integer tiles in a row, as last drawn
---@field tiles { area: hh.ui.Area, name: string }[] as last drawn
local Overview = {}
Overview.__index = Overview

---@param tabs hh.ui.Tabs
---@return hh.ui.Overview
function Overview.new(tabs)
  local self =
    setmetatable({ title = "overview", tabs = tabs, lines = {}, selected = 1, across = 1, tiles = {} }, Overview)
  self:next_hand()
  return self
end

---Selects the terminal of whoever has waited longest.
---@private
function Overview:next_hand()
  for index, terminal in ipairs(self.tabs.list) do
    if terminal.owner and terminal.owner == self.tabs.hands[1] then
      self.selected = index
    end
  end
end

---@param count integer
---@param area hh.ui.Area
---@return integer across
---@return integer down
local function grid(count, area)
  local most_across, most_down = math.max(area.cols // LEAST_COLS, 1), math.max(area.rows // LEAST_ROWS, 1)
  local best, across, down = 0, most_across, most_down
  for columns = 1, most_across do
    local rows = (count + columns - 1) // columns
    local size = math.min(area.cols // columns, area.rows // rows * SHAPE)
    if rows <= most_down and size > best then
      best, across, down = size, columns, rows
    end
  end
  return across, down
end

---@private
---@param session hh.ui.Session
---@param index integer
---@param area hh.ui.Area
function Overview:draw_tile(session, index, area)
  local canvas, theme, terminal = session.canvas, session.theme, self.tabs.list[index]
  local label = self.tabs:label(session, terminal, index == self.selected and theme.tab_current or theme.title, 1)
  canvas:put(area.row, area.col, ("─"):rep(area.cols - 1), theme.border)
  words.put(canvas, area.row, area.col + 1, label, area.cols - 2)
  local lines = self.lines[terminal.name] or { "(not shown to you)" }
  local skipped = math.max(#lines - area.rows + 1, 0)
  for at = skipped + 1, #lines do
    canvas:put(area.row + at - skipped, area.col + 1, words.cut(lines[at], area.cols - 2), theme.text)
  end
  table.insert(self.tiles, { area = area, name = terminal.name })
end

---@param session hh.ui.Session
---@param area hh.ui.Area
---@return string position
function Overview:draw(session, area)
  local count = #self.tabs.list
  local across, down = grid(count, area)
  local rows, cols = area.rows // down, area.cols // across
  self.across, self.selected, self.tiles = across, math.min(self.selected, count), {}
  local before = (self.selected - 1) // (across * down) * across * down
  local shown = math.min(across * down, count - before)
  for at = 0, shown - 1 do
    local row, col = area.row + at // across * rows, area.col + at % across * cols
    self:draw_tile(session, before + at + 1, { row = row, col = col, rows = rows, cols = cols })
  end
  local hands = self.tabs.hands[1] and text.count(#self.tabs.hands, "hand") .. " up · " or ""
  return hands
    .. (shown < count and ("%d–%d of %d"):format(before + 1, before + shown, count) or text.count(count, "terminal"))
end

---@param step integer tiles
function Overview:scroll(step)
  self.selected = math.max(math.min(self.selected + step, #self.tabs.list), 1)
end

---@param name string a key's
---@return boolean whether the key closes the overview and goes to the chat
function Overview:yields(name)
  return name == "f2"
end

---@param key string
---@return boolean done
---@return string? command
function Overview:press(key)
  local page = #self.tiles
  local steps =
    { left = -1, right = 1, tab = 1, up = -self.across, down = self.across, pageup = -page, pagedown = page }
  self:scroll(steps[key] or 0)
  if key == "h" then
    self:next_hand()
  elseif key == "enter" then
    return true, "/term " .. self.tabs.list[self.selected].name
  end
  return tables.find({ "escape", "q", "ctrl-c", "f9" }, key) ~= nil
end

---@return { [1]: string, [2]: string }[]
function Overview:hints()
  return { { "Enter", "step in" }, { "Esc", "close" }, { "←↑↓→", "choose" }, { "h", "first hand" } }
end

return Overview
