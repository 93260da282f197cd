-- The chat pane: what was said, wrapped beside a column of names. Only what is in view is wrapped,
-- and that once for all viewers of a width.
local attention = require("hh.room.attention")
local Tries = require("hh.ui.chat.tries")
local markdown = require("hh.ui.chat.markdown")
local tables = require("hh.util.tables")
local term = require("hh.core.term")
local throttle = require("hh.core.throttle")
local transcript = require("hh.room.transcript")
local words = require("hh.ui.draw.words")

local ENTRIES, BYTES = 10000, 4 * 1024 * 1024
local SPARE = 256 -- entries that go together at the limit, since the rest must all move down
local MOST_ROWS = 100000
local OPEN_OUTPUTS, FOLD_REACH = 3, 200 -- a task's latest outputs stay unfolded; entries searched for the one before
local LEAST_GUTTER, MOST_GUTTER = 3, 12
local MARKS = { info = "·", warn = "!", error = "✗", command = "›" }
local OWN_LOOKS = { tool = true, output = true, note = true, done = true, failed = true }
local STEPS = { ["[ ] "] = { "○ ", "text" }, ["[>] "] = { "▸ ", "strong" }, ["[x] "] = { "✓ ", "muted" } }

---A message or notice frame, or a line of the viewer's own.
---@class hh.ui.Entry
---@field text string
---@field from? string
---@field level? hh.Level|"command"|"reply"
---@field style? string
---@field task? integer
---@field continues? boolean
---@field call? string
---@field ts? number
---@field tries? hh.TryFacts[] to compare, in place of the text
---@field live? boolean it changes, so its lines are cut and not wrapped

---@class hh.ui.Wrapped
---@field [integer] hh.ui.Pieces
---@field fence? string

---@class hh.ui.Chat
---@field entries hh.ui.Entry[]
---@field offset integer rows scrolled back
---@field height integer at the last draw, like `width`
---@field unfolded? boolean old output is shown too
---@field private folds table<hh.ui.Entry, hh.ui.Entry> the line that stands for an old output
---@field private day string of the latest entry
---@field private width integer of the text
---@field private gutter integer
---@field private bytes integer
---@field private wrapped table<hh.ui.Entry, hh.ui.Wrapped> those in view
---@field private shared table<hh.ui.Entry, hh.ui.Wrapped> those in any view of this width
---@field private fences table<hh.ui.Entry, string?> for prose that starts inside a block of code
local Chat = {}
Chat.__index = Chat

local WEAK = { __mode = "kv" }
local by_width = setmetatable({}, WEAK)

---@return hh.ui.Chat
function Chat.new()
  local self = { entries = {}, offset = 0, height = 1, bytes = 0 }
  self.gutter, self.fences = LEAST_GUTTER, setmetatable({}, { __mode = "k" })
  self.folds, self.day = setmetatable({}, { __mode = "k" }), os.date("%F")
  setmetatable(self, Chat):set_width(80)
  return self
end

---@package
---@param width integer
function Chat:set_width(width)
  local shared = by_width[width] or setmetatable({}, WEAK)
  self.width, self.wrapped, self.shared, by_width[width] = width, {}, shared, shared
end

---@param entry hh.ui.Entry
---@param width integer
---@param fence string?
---@return hh.ui.Pieces[]
local function wrap(entry, width, fence)
  local text = entry.tries and Tries.comparison(entry.tries, width) or entry.text:gsub("\n$", ""):gsub("\t", "    ")
  local rows = {}
  if entry.task and entry.from and not entry.style then
    return markdown.rows(text, width, fence)
  end
  for line in text:gmatch("[^\n]*") do
    local step = entry.style == "plan" and STEPS[line:sub(1, 4)]
    if step then
      words.wrap_pieces({ { step[1] .. line:sub(5), step[2] } }, width, rows, 2)
    elseif entry.live then -- so that the chat does not jump as long lines pass
      table.insert(rows, { { words.cut(line, width) } })
    else
      words.wrap_pieces({ { line } }, width, rows)
    end
  end
  return rows
end

---@private
---@param entry hh.ui.Entry
---@return hh.ui.Entry entry or the line that it is folded to
function Chat:shown(entry)
  return not self.unfolded and self.folds[entry] or entry
end

---@private
---@param entry hh.ui.Entry
---@return hh.ui.Wrapped
function Chat:rows(entry)
  entry = self:shown(entry)
  local rows, fence = self.wrapped[entry] or self.shared[entry], self.fences[entry]
  if not rows or rows.fence ~= fence then
    rows = wrap(entry, self.width, fence) --[[@as hh.ui.Wrapped]]
    rows.fence, self.shared[entry] = fence, rows
  end
  return rows
end

---@private
---@param entry hh.ui.Entry
---@return integer? index of the last entry of its task
function Chat:last_of(entry)
  for index = #self.entries, 1, -1 do
    local other = self.entries[index]
    if other.task == entry.task and other ~= entry and (entry.live or other.style == entry.style) then
      return index
    end
  end
end

---Adds an entry under its call, or else under the last one of its task.
---@param entry hh.ui.Entry
function Chat:add_under(entry)
  local above = transcript.call_of(self.entries, entry) or self:last_of(entry) or #self.entries
  table.insert(self.entries, above + 1, entry)
  self.bytes = self.bytes + #entry.text
  if self.offset > 0 then
    self.offset = self.offset + #self:rows(entry)
  end
end

---@private
---@param entry hh.ui.Entry?
---@return integer? index
function Chat:find(entry)
  for index = entry and #self.entries or 0, 1, -1 do
    if self.entries[index] == entry then
      return index
    end
  end
end

---@param old hh.ui.Entry? if it is not there, the new one goes to the end
---@param new hh.ui.Entry of as many rows
function Chat:replace(old, new)
  local index = self:find(old)
  if not (old and index) then
    return self:add(new)
  end
  self.entries[index], self.bytes = new, self.bytes + #new.text - #old.text
end

---@param entry hh.ui.Entry?
function Chat:remove(entry)
  local index = self:find(entry)
  if entry and index then
    table.remove(self.entries, index)
    self.bytes = self.bytes - #entry.text
    self.offset = self.offset > 0 and math.max(self.offset - #self:rows(entry), 1) or 0
  end
end

---Folds the output that a task's latest has made old. How its call ended stays in view.
---@param task integer
---@param key string that unfolds it
function Chat:fold(task, key)
  local seen = 0
  for index = #self.entries, math.max(#self.entries - FOLD_REACH, 1), -1 do
    local entry = self.entries[index]
    seen = seen + (entry.task == task and entry.style == "output" and not entry.live and 1 or 0)
    if seen > OPEN_OUTPUTS and entry.task == task and entry.style == "output" and not self.folds[entry] then
      local rows, ending = #self:rows(entry), entry.text:match("\n  %(([^\n]*)%)$")
      local line = ("  ▸ %s%s unfolds"):format(ending and ending .. " · " or "", key)
      self.folds[entry] = entry.text:find("\n") and tables.merge(entry, { text = line, live = true }) or entry
      self.offset = self.offset > 0 and math.max(self.offset - rows + #self:rows(entry), 1) or 0
    end
  end
end

---Names the day, when an entry is the first of another.
---@param ts number?
function Chat:date(ts)
  local time = ts and math.floor(ts)
  local day = time and os.date("%F", time) --[[@as string]]
  if day and day ~= self.day then
    local named = { [os.date("%F")] = "Today", [os.date("%F", os.time() - 24 * 3600)] = "Yesterday" }
    self.day = day
    self:add({ style = "note", text = ("── %s, %s ──"):format(named[day] or os.date("%A", time), day) })
  end
end

---@param entry hh.ui.Entry it is shared with other viewers, and never changed
function Chat:add(entry)
  local entries = self.entries
  if transcript.call_of(entries, entry) then
    self:add_under(transcript.under_call(entry))
    return #entries > ENTRIES and self:trim() or nil
  end
  local last = entries[#entries]
  self.bytes = self.bytes + #entry.text
  if last and last.level == "command" and last.text == entry.text then -- the room echoes some commands, as /ai
    self.bytes = self.bytes - #table.remove(entries).text
  end
  local added, replaced = transcript.add(entries, entry)
  if entry.continues then
    local earlier = not replaced and entries[self:last_of(entry)]
    self.fences[added] = earlier and markdown.fence_after(earlier.text, self.fences[earlier]) or self.fences[replaced]
  end
  if entry.from and #entry.from > self.gutter then
    self.gutter = math.max(self.gutter, math.min(term.width(entry.from), MOST_GUTTER))
  end
  if self.offset > 0 then -- someone who is reading back keeps their place
    self.offset = self.offset + #self:rows(added) - (replaced and #self:rows(replaced) or 0)
  end
  if #entries > ENTRIES or self.bytes > BYTES then
    self:trim()
  end
end

---Drops the oldest entries, until a few more fit.
---@private
function Chat:trim()
  local entries, gone = self.entries, 0
  local count = #entries
  while count - gone > 1 and (count - gone > ENTRIES - SPARE or self.bytes > BYTES - BYTES // ENTRIES * SPARE) do
    gone = gone + 1
    self.bytes = self.bytes - #entries[gone].text
  end
  table.move(entries, gone + 1, count + gone, 1)
end

---@return boolean whether the newest entry is taller than the pane
function Chat:overflows()
  return #self:rows(self.entries[#self.entries]) > self.height
end

---@param rows integer back, or forward if negative
function Chat:scroll(rows)
  self.offset = math.max(self.offset + rows, 0)
end

---The last `wanted` rows, newest first, each as its entry, text and number in the entry.
---A name too long for the gutter gets a row of its own, numbered 0.
---@private
---@param wanted integer
---@return { entry: hh.ui.Entry, text?: hh.ui.Pieces, number: integer, named: boolean }[]
function Chat:latest(wanted)
  local found, wrapped = {}, {}
  for index = #self.entries, 1, -1 do
    local entry, previous = self.entries[index], self.entries[index - 1]
    local rows = self:rows(entry)
    local is_run = previous
      and (previous.from == entry.from or previous.live and entry.task and previous.task == entry.task)
    local named = entry.from ~= nil and not is_run
    local first = named and term.width(entry.from) > self.gutter and 0 or 1
    wrapped[self:shown(entry)] = rows
    for number = #rows, math.max(first, #rows - wanted + #found + 1), -1 do
      found[#found + 1] = { entry = entry, text = rows[number], number = number, named = named and number == first }
    end
    if #found >= wanted then
      break
    end
  end
  self.wrapped = wrapped
  return found
end

---@param entry hh.ui.Entry
---@param session hh.ui.Session
---@return integer style
local function style_of(entry, session)
  local theme = session.theme
  if entry.level then
    return entry.tries and theme.text or entry.level == "command" and theme.muted or theme[entry.level] or theme.text
  elseif OWN_LOOKS[entry.style] then
    return theme[entry.style]
  end
  return attention.mentions(entry.text, session.name) and theme.mention or theme.text
end

---@param session hh.ui.Session
---@param area hh.ui.Area
function Chat:draw(session, area)
  local canvas, theme = session.canvas, session.theme
  local bar = area.col + self.gutter + 2
  local width = area.col + area.cols - bar - 3
  if width ~= self.width then
    self:set_width(width)
  end
  local rows = self:latest(self.offset + area.rows)
  self.height, self.offset = area.rows, math.max(math.min(self.offset, #rows - area.rows), 0)
  local count = math.min(#rows, area.rows)
  local entry, style
  for i = 1, count do
    local line, row = rows[self.offset + i], area.row + area.rows - i
    if line.entry ~= entry then
      entry, style = line.entry, style_of(line.entry, session)
    end
    if line.text then
      if line.number == 1 and MARKS[entry.level] then
        canvas:put(row, bar - 2, MARKS[entry.level], style)
      end
      canvas:put(row, bar, "│", theme.border)
      local col = bar + 2
      for _, piece in ipairs(line.text) do
        col = canvas:put(row, col, piece[1], theme[piece[2]] or style, bar + 2 + width - col)
      end
    end
    -- The top row names its speaker too, whose first row may be out of view.
    if line.named or i == count and entry.from then
      local name = words.cut(entry.from, line.text and self.gutter or area.cols - 1)
      local col = math.max(bar - 1 - term.width(name), area.col + 1)
      canvas:put(row, col, name, session.roster:style(entry.from, theme))
    end
  end
end

---All of it on a new screen, for copy mode. A message of several lines starts below its sender's name.
---@param cols integer
---@return hh.core.Screen
function Chat:screen(cols)
  local screen = term.screen(1, cols, MOST_ROWS)
  for index, entry in ipairs(self.entries) do
    local text = throttle.clean(entry.text):gsub("\n$", "")
    local name = entry.from and ("\27[1m%s:\27[m%s"):format(entry.from, text:find("\n") and "\n" or " ") or ""
    screen:feed((((index > 1 and "\n" or "") .. name .. text):gsub("\n", "\r\n")))
  end
  return screen
end

---The newest entries as plain lines, for selecting with the mouse.
---@param rows integer
---@param cols integer
---@return string[]
function Chat:plain(rows, cols)
  local lines = {}
  for index = #self.entries, 1, -1 do
    local entry = self.entries[index]
    local own = words.wrap((entry.from and entry.from .. ": " or "") .. entry.text, rows * cols)
    for number = #own, 1, -1 do
      rows = rows - math.max(term.width(own[number]) - 1, 0) // cols - 1
      if rows < 0 then
        return lines
      end
      table.insert(lines, 1, own[number])
    end
  end
  return lines
end

return Chat
