-- The tab bar, which stands in the shell pane's title once there is a second terminal: who is where,
-- where there is new output, and whose hand is up.
local tables = require("hh.util.tables")
local words = require("hh.ui.draw.words")

local NAMES_SHOWN = 2 -- on one tab; more are counted
local NAME_COLUMNS = 14

---@class hh.ui.Tabs
---@field list hh.TerminalFacts[]
---@field hands string[]
---@field view { term: string, may_type?: boolean, following?: string, overview?: boolean, fresh: string[] }
---@field private placed { row: integer, first: integer, last: integer, name?: string }[] as last drawn
local Tabs = {}
Tabs.__index = Tabs

---@return hh.ui.Tabs
function Tabs.new()
  return setmetatable({ list = {}, hands = {}, view = { term = "main", fresh = {} }, placed = {} }, Tabs)
end

---@return boolean
function Tabs:shown()
  return self.list[2] ~= nil
end

---@param row integer
---@param col integer
---@return { name?: string }? the tab that is there; the one that counts the rest has no name
function Tabs:at(row, col)
  return tables.first(self.placed, function(tab)
    return self:shown() and tab.row == row and col >= tab.first and col <= tab.last
  end)
end

---A terminal's name and marks.
---@param session hh.ui.Session
---@param terminal hh.TerminalFacts
---@param style integer of the name
---@param names integer how many of its viewers may be named
---@return hh.ui.Spans
function Tabs:label(session, terminal, style, names)
  local theme = session.theme
  local spans = { { (" %s "):format(words.cut(terminal.name, NAME_COLUMNS)), style } }
  local place = terminal.owner and not terminal.command and tables.find(self.hands, terminal.owner)
  if place then
    table.insert(spans, { ("hand %d "):format(place), theme.hand })
  elseif terminal.code then
    table.insert(spans, { "ended ", terminal.code == 0 and theme.muted or theme.error })
  elseif tables.find(self.view.fresh, terminal.name) then
    table.insert(spans, { "• ", theme.warn })
  end
  local others = tables.filter(terminal.viewers, function(name)
    return name ~= session.name and name ~= terminal.owner
  end)
  if #others > names then
    table.insert(spans, { ("(%d) "):format(#others), theme.muted })
  elseif others[1] then
    table.insert(spans, { ("(%s) "):format(words.cut(table.concat(others, " "), NAME_COLUMNS)), theme.muted })
  end
  return spans
end

---Where not all fit, the tabs that stay are the one in view, one's own, raised hands, and shared ones.
---@private
---@param me string
---@param is_learner boolean one who has no use for the tabs of other learners
---@return hh.TerminalFacts[]
function Tabs:by_need(me, is_learner)
  local ranks = { {}, {}, {}, {}, {} }
  for _, terminal in ipairs(self.list) do
    local rank = terminal.name == self.view.term and 1
      or (terminal.owner == me or terminal.name == "main") and 2
      or tables.find(self.hands, terminal.owner) and 3
      or (not terminal.owner or terminal.command) and 4
      or 5
    table.insert(ranks[rank], terminal)
  end
  return is_learner and tables.join(ranks[1], ranks[2], ranks[4]) or tables.join(table.unpack(ranks))
end

---@private
---@param session hh.ui.Session
---@param width integer
---@param names integer
---@return table<hh.TerminalFacts, hh.ui.Spans> labels of those that fit
---@return integer count of the rest
function Tabs:fit(session, width, names)
  local theme, labels, rest = session.theme, {}, #self.list
  local member = session.client.member
  for index, terminal in ipairs(self:by_need(session.name, member:has("own") and not member:has("drive"))) do
    local current = session.driving and theme.tab_driving or theme.tab_current
    local label = self:label(session, terminal, terminal.name == self.view.term and current or theme.text, names)
    width = width - words.width(label) - 1
    if index > 1 and width < (rest > 1 and #" +100 " or 0) then
      break
    end
    labels[terminal], rest = label, rest - 1
  end
  return labels, rest
end

---@param session hh.ui.Session
---@param row integer
---@param col integer
---@param width integer
function Tabs:draw(session, row, col, width)
  local labels, rest = self:fit(session, width, NAMES_SHOWN)
  local shorter, fewer = self:fit(session, width, 0)
  if fewer < rest then
    labels, rest = shorter, fewer
  end
  local stop = col + width
  self.placed = {}
  local function place(spans, name)
    local after = words.put(session.canvas, row, col, spans, stop - col)
    table.insert(self.placed, { row = row, first = col, last = after - 1, name = name })
    col = after + 1
  end
  for _, terminal in ipairs(self.list) do
    if labels[terminal] then
      place(labels[terminal], terminal.name)
    end
  end
  if rest > 0 then
    place({ { (" +%d "):format(rest), session.theme.muted } })
  end
end

return Tabs
