-- An overlay that lists items and shows the chosen one's text. A command opens it by sending its
-- caller this frame:
--
--   call.client:deliver({ _room = "pick", title = "Scripts", items = {
--     { label = "lint", detail = "proposed by bob", body = source,
--       actions = { { key = "a", label = "approve", command = "/scripts approve lint 3f2a" } } },
--   } })
--
-- `detail`, `body`, `diff` (a unified one, shown in colour under the body) and `actions` are optional.
-- An action's key closes the overlay and runs its command as the viewer; the command may send a new
-- frame. The body is shown whole, with whatever would be invisible spelled out. A single item without
-- a label is just a page to read, which typing closes.
local diff = require("hh.ui.draw.diff")
local tables = require("hh.util.tables")
local term = require("hh.core.term")
local words = require("hh.ui.draw.words")

local PAGE_KEYS = { "up", "down", "pageup", "pagedown", "home", "end", "escape", "ctrl-c", "f1" }

---@class hh.ui.Item
---@field id? any
---@field label? string
---@field detail? string
---@field body? string
---@field diff? string
---@field actions? { key: string, label: string, command?: string, draft?: string }[]

---@class hh.ui.Picker
---@field title string
---@field protected heading? string over labels that are a table's rows, and take the whole width
---@field protected items hh.ui.Item[]
---@field protected chosen integer
---@field protected top integer rows of the body scrolled past
---@field protected height integer
---@field protected body? { width: integer, rows: hh.ui.Pieces[] }
local Picker = {}
Picker.__index = Picker

---@param frame { title?: string, items?: hh.ui.Item[] }
---@return hh.ui.Picker
function Picker.new(frame)
  local items = frame.items and frame.items[1] and frame.items or { { body = "There is nothing here." } }
  return setmetatable({ title = frame.title or "", items = items, chosen = 1, top = 0, height = 1 }, Picker)
end

---@param title string
---@param body string
---@return hh.ui.Picker
function Picker.page(title, body)
  return Picker.new({ title = title, items = { { body = body } } })
end

---@param key string
---@return boolean whether the key closes the overlay and then does what it usually does
function Picker:yields(key)
  local item = self.items[1]
  return not (item.label or item.actions or tables.find(PAGE_KEYS, key))
end

---@param rows integer forward, or back if negative
function Picker:scroll(rows)
  self.top = math.max(self.top + rows, 0)
end

---@param key string a key's name, or the text typed
---@return boolean done
---@return string? command
function Picker:press(key)
  local action = tables.lookup(self.items[self.chosen].actions or {}, "key", key)
  local step = ({ up = -1, k = -1, down = 1, j = 1 })[key]
  if action then
    return true, action.command
  elseif step and self.items[2] then
    self.chosen, self.top, self.body = (self.chosen + step - 1) % #self.items + 1, 0, nil
  else
    local page, all = self.height, self.body and #self.body.rows or 0
    self:scroll(step or ({ pageup = -page, pagedown = page, [" "] = page, home = -self.top, ["end"] = all })[key] or 0)
  end
  return tables.find({ "escape", "q", "ctrl-c", "f1" }, key) ~= nil
end

---@return { [1]: string, [2]: string }[] keys and what they do
function Picker:hints()
  local actions = tables.map(self.items[self.chosen].actions or {}, function(action)
    return { action.key, action.label }
  end)
  local choose = self.items[2] and { { "↑↓", "choose" } } or {}
  return tables.join({ { "Esc", "close" } }, actions, choose, { { "PgUp PgDn", "scroll" } })
end

---@private
---@param session hh.ui.Session
---@param area hh.ui.Area
function Picker:draw_list(session, area)
  local canvas, theme, width = session.canvas, session.theme, 0
  for _, item in ipairs(self.items) do
    width = math.max(width, math.min(term.width(item.label or ""), self.heading and area.cols - 2 or area.cols // 2))
  end
  local skipped = math.max(self.chosen - area.rows, 0)
  for index = skipped + 1, skipped + area.rows do
    local item, row = self.items[index], area.row + index - skipped - 1
    local style = index == self.chosen and theme.selected or nil
    canvas:fill(row, area.col, 1, area.cols, style)
    canvas:put(row, area.col + 1, words.cut(item.label or "", width), style or theme.text)
    canvas:put(
      row,
      area.col + width + 3,
      words.cut(item.detail or "", math.max(area.cols - width - 4, 1)),
      style or theme.muted
    )
  end
end

---@param item hh.ui.Item
---@param width integer
---@return hh.ui.Pieces[]
local function rows_of(item, width)
  local rows = tables.map(item.body and words.wrap(words.visible(item.body), width) or {}, function(row)
    return { { row } }
  end)
  return tables.join(rows, item.diff and diff.rows(item.diff, width) or {})
end

---@param session hh.ui.Session
---@param area hh.ui.Area
---@return string position which rows of the body are in view, if not all
function Picker:draw(session, area)
  local canvas, row = session.canvas, area.row
  if self.heading then
    canvas:put(row, area.col + 1, words.cut(self.heading, area.cols - 2), session.theme.muted)
    row = row + 1
  end
  if self.items[1].label then
    local rows = math.min(#self.items, math.max(area.rows // 3, 1))
    self:draw_list(session, { row = row, col = area.col, rows = rows, cols = area.cols })
    canvas:put(row + rows, area.col, ("─"):rep(area.cols), session.theme.border)
    row = row + rows + 1
  end
  if not self.body or self.body.width ~= area.cols then
    self.body = { width = area.cols, rows = rows_of(self.items[self.chosen], area.cols - 2) }
  end
  local rows = self.body.rows
  self.height = math.max(area.row + area.rows - row, 1)
  self.top = math.max(math.min(self.top, #rows - self.height), 0)
  local last = math.min(self.top + self.height, #rows)
  for index = self.top + 1, last do
    words.put(canvas, row + index - self.top - 1, area.col + 1, words.styled(rows[index], session.theme), area.cols - 1)
  end
  return #rows > self.height and ("%d–%d of %d"):format(self.top + 1, last, #rows) or ""
end

return Picker
