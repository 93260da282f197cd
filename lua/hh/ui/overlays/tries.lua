-- The overlay of tries: their table, the chosen one's steps as they come, and a key for each thing to do with it.
local Picker = require("hh.ui.overlays.picker")
local Tries = require("hh.ui.chat.tries")
local tables = require("hh.util.tables")
local transcript = require("hh.room.transcript")

---@class hh.ui.TriesOverlay: hh.ui.Picker
---@field private session hh.ui.Session
---@field private version? integer of the tries, when the items were made
local Overlay = setmetatable({}, { __index = Picker })
Overlay.__index = Overlay

---@param session hh.ui.Session
---@param try hh.ui.Try
---@return string
local function steps_of(session, try)
  local facts, steps = assert(try.facts), {}
  for _, step in ipairs(try.steps) do
    local index = transcript.call_of(steps, step)
    table.insert(steps, (index or #steps) + 1, index and transcript.under_call(step) or step)
  end
  local open = session.work:in_try(try.id)
  local lines = tables.join({ ("%s: %s\n"):format(facts.from, facts.text) }, tables.pluck(steps, "text"))
  lines = tables.join(lines, tables.pluck(open and open.tails or {}, "shown"))
  local checked = facts.check and facts.check.output or ""
  return table.concat(lines, "\n") .. (checked ~= "" and "\n\nThe check:\n" .. checked or "")
end

---What changes or deletes something is only put on the input line, for Enter to send.
---@param session hh.ui.Session
---@param facts hh.TryFacts
---@return table[]
local function actions_for(session, facts)
  local id, open = facts.id, session.work:in_try(facts.id)
  local actions = { { key = "d", label = "diff", command = "/diff " .. id } }
  return tables.join(actions, facts.state ~= "merged" and {
    open and { key = "s", label = "stop", draft = ("/ai cancel %s %d"):format(open.agent, open.id) }
      or { key = "m", label = "merge", draft = "/merge " .. id },
    { key = "f", label = "follow up", draft = ("/try %d !"):format(id) },
    { key = "t", label = "shell", command = "/term in " .. id },
  } or {}, { { key = "x", label = "drop", draft = "/drop " .. id } })
end

---@param session hh.ui.Session
---@return hh.ui.TriesOverlay
function Overlay.open(session)
  local self = setmetatable(Picker.new({ title = "tries" }), Overlay) --[[@as hh.ui.TriesOverlay]]
  self.session = session
  self:refresh()
  return self
end

---@package
function Overlay:refresh()
  local session, chosen = self.session, self.items[self.chosen].id
  local listed = tables.filter(session.tries.all, function(try)
    return try.facts ~= nil
  end)
  local lines, items = Tries.columns(tables.pluck(listed, "facts")), {}
  self.version, self.chosen, self.body = session.tries.version, 1, nil
  for index, try in ipairs(listed) do
    items[index] = { id = try.id, label = lines[index + 1], actions = actions_for(session, try.facts) }
    items[index].body = steps_of(session, try)
    self.chosen = try.id == chosen and index or self.chosen
  end
  self.heading = listed[1] and lines[1]
  self.items = items[1] and items or { { body = "There are no tries. /try !TASK starts one." } }
end

---@param key string
---@return boolean done
---@return string? command
function Overlay:press(key)
  local action = tables.lookup(self.items[self.chosen].actions or {}, "key", key)
  if action and action.draft then
    self.session.editor:take() -- what stood there stays in its history
    self.session.editor:insert(action.draft)
  end
  return Picker.press(self, key)
end

---@param session hh.ui.Session
---@param area hh.ui.Area
---@return string position
function Overlay:draw(session, area)
  if self.version ~= session.tries.version then
    local at_end = self.body and self.top > 0 and self.top + self.height >= #self.body.rows
    self:refresh()
    self.top = at_end and math.maxinteger or self.top
  end
  return Picker.draw(self, session, area)
end

return Overlay
