-- Tries, as one viewer sees them. Each has one line in the chat, and keeps its steps for when they are wanted.
local tables = require("hh.util.tables")
local term = require("hh.core.term")
local text = require("hh.util.text")
local transcript = require("hh.room.transcript")
local try_words = require("hh.tries.words")

local MOST_TRIES, TRY_BYTES = 64, 256 * 1024
local STATES = { waiting = "waits its turn", forking = "forking", checking = "checking" }
local STATUSES = { ok = "done", advised = "advice only", max_turns = "turn limit" }
local HEAD = { "try", "agent", "status", "check", "files", "lines", "time", "tokens" }

---@class hh.ui.Try
---@field id integer
---@field agent? string
---@field facts? hh.TryFacts unless it has been dropped
---@field merged? boolean
---@field steps hh.ui.Entry[]
---@field bytes integer
---@field step? string its latest call
---@field line? hh.ui.Entry

---@class hh.ui.Tries
---@field all hh.ui.Try[] oldest first
---@field version integer goes up at each change
---@field private chat hh.ui.Chat
---@field private work hh.ui.Work
---@field private forks table<integer, integer> the try of each task
local Tries = {}
Tries.__index = Tries

---@param chat hh.ui.Chat
---@param work hh.ui.Work
---@return hh.ui.Tries
function Tries.new(chat, work)
  return setmetatable({ chat = chat, work = work, all = {}, forks = {}, version = 0 }, Tries)
end

---@param facts hh.TryFacts
---@return string[] a cell under each of HEAD
function Tries.cells(facts)
  return {
    tostring(facts.id),
    facts.agent,
    facts.state == "ended" and (STATUSES[facts.status] or facts.status) or facts.state,
    try_words.check(facts.check),
    tostring(facts.files),
    ("+%d −%d"):format(facts.added, facts.removed),
    ("%.0f s"):format(facts.seconds),
    tostring(facts.tokens),
  }
end

---@param list hh.TryFacts[]
---@return string[] lines a head, and then each try, in columns
function Tries.columns(list)
  return text.columns(tables.join({ HEAD }, tables.map(list, Tries.cells)))
end

---@param list hh.TryFacts[]
---@param width integer
---@return string comparison a table, or where that would not fit, two lines for each try
function Tries.comparison(list, width)
  local lines = Tries.columns(list)
  local too_wide = tables.first(lines, function(line)
    return term.width(line) > width
  end)
  return table.concat(not too_wide and lines or tables.map(list, function(facts)
    local id, agent, status, check, _, counts, time = table.unpack(Tries.cells(facts))
    local head = ("try %s · %s · %s%s"):format(id, agent, status, facts.check and " · check " .. check or "")
    local files, tokens = text.count(facts.files, "file"), text.count(facts.tokens, "token")
    return ("%s\n  %s, %s · %s · %s"):format(head, files, counts, time, tokens)
  end), "\n")
end

---@param id integer
---@return hh.ui.Try?
function Tries:get(id)
  return tables.lookup(self.all, "id", id)
end

---@return boolean whether the room has any
function Tries:any()
  return tables.pluck(self.all, "facts")[1] ~= nil
end

---@param task integer|"all"
---@return integer|"all" key its try's number, or else its own
function Tries:key_of(task)
  return self.forks[task] or task
end

---@param task integer|"all"
---@return hh.TryFacts? of its try, if that can still be merged
function Tries:unmerged(task)
  local facts = tables.at(self:get(self:key_of(task) --[[@as integer]]), "facts")
  return facts and facts.state ~= "merged" and facts or nil
end

---@private
---@param id integer
---@return hh.ui.Try
function Tries:add(id)
  local try = self:get(id)
  if not try then
    try = { id = id, steps = {}, bytes = 0 }
    tables.keep(self.all, try, MOST_TRIES)
  end
  return try
end

---@private
---@param try hh.ui.Try
---@return string
---@return string style
function Tries:describe(try)
  local facts, open = try.facts, self.work:in_try(try.id)
  if open and open.state == "asking" then
    return "waits for a yes", "note"
  elseif not facts then
    return open and "starting" or try.merged and "merged" or "dropped", "note"
  elseif facts.state ~= "ended" and facts.state ~= "merged" then
    return STATES[facts.state] or open and open.state == "running" and try.step or "thinking", "tool"
  end
  local _, _, status, check, _, counts = table.unpack(Tries.cells(facts))
  local parts = { status, facts.check and "check " .. check }
  table.insert(parts, facts.files > 0 and ("%s, %s"):format(text.count(facts.files, "file"), counts) or "no changes")
  local is_good = facts.state == "merged" or facts.status == "ok" and (not facts.check or facts.check.code == 0)
  return table.concat(parts, " · "), is_good and "done" or "failed"
end

---@private
---@param try hh.ui.Try
function Tries:show(try)
  local words, style = self:describe(try)
  local said, old = ("◆ try %d · %s · %s"):format(try.id, try.agent or "", words), try.line
  self.version = self.version + 1
  if not (old and old.text == said and old.style == style) then
    try.line = { text = said, style = style, live = true }
    self.chat:replace(old, try.line)
  end
end

---Takes a frame of a task, if that is in a try.
---@param frame table
---@return boolean taken
function Tries:take(frame)
  local id = frame.fork or self.forks[frame.task]
  if not id then
    return false
  end
  local try = self:add(id)
  self.forks[frame.task or id], try.agent = id, try.agent or frame.name or frame._chat and frame.from
  if frame._chat then
    transcript.add(try.steps, frame)
    try.bytes, try.step = try.bytes + #frame.text, frame.style == "tool" and frame.text or try.step
    while try.bytes > TRY_BYTES do
      try.bytes = try.bytes - #table.remove(try.steps, 1).text
    end
  end
  self:show(try)
  return true
end

---@param task integer whose changes have come into the workspace
function Tries:note_merge(task)
  local try = self:get(task)
  if try then
    try.merged = true
    self:show(try)
  end
end

---@param list hh.TryFacts[] all that the room has
function Tries:set(list)
  for _, try in ipairs(self.all) do
    try.facts = nil
  end
  for _, facts in ipairs(list) do
    local try = self:add(facts.id)
    try.facts, try.agent, self.forks[facts.task or facts.id] = facts, facts.agent, facts.id
  end
  for _, try in ipairs(self.all) do
    self:show(try)
  end
end

return Tries
