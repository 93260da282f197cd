-- Shows one task as it happens: in chat, where prose is throttled and capped but no step is left out;
-- as `_ai` events; and in a log.
-- A harness calls its methods and knows nothing of frames.
local Bounded = require("hh.agent.report.bounded")
local Live = require("hh.agent.report.live")
local Thoughts = require("hh.model.thoughts")
local excerpt = require("hh.agent.report.excerpt")
local fiber = require("hh.async.fiber")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local throttle = require("hh.core.throttle")

local CHAT = { interval = 0.3, rate = 4096, burst = 4096, cap = 16 * 1024 }
local ANSWER_BYTES, LOG_BYTES, EVENT_BYTES = 16 * 1024, 256 * 1024, 4096
local MOST_EVENTS, MOST_STEPS = 10000, 5000
local LINE_BYTES, PLAN_LINES, CALL_BYTES, NAME_BYTES = 200, 20, 100, 60
local TRAIL, TAIL_BYTES = 12, 4096
local MARKS = { completed = "[x] ", in_progress = "[>] " }
local WORD_BYTES = 40
local OUTCOMES = {
  ok = "✓ done",
  advised = "✓ advice only",
  failed = "✗ failed",
  cancelled = "■ cancelled",
  max_turns = "■ turn limit",
}

---Where a report goes. A task's announcer is one.
---@class hh.ReportSink
---@field say fun(self, words: string, style?: string, continues?: boolean, call?: string)
---@field emit fun(self, event: table)
---@field stop fun(self, status: hh.TaskStatus, words: string)

---@type hh.ReportSink
local NOWHERE = { say = function() end, emit = function() end, stop = function() end }

---@class hh.Report
---@field steps integer tool calls so far
---@field package failed integer of those
---@field trail string[] the last of those, each in a line
---@field package open { call: string, line: string, tail: string, is_named: boolean }[] calls without a result
---@field package above? string the call whose line is the last in chat
---@field package sink hh.ReportSink
---@field package began number
---@field package chat hh.core.Throttle
---@field package live hh.Live
---@field package thoughts hh.Thoughts
---@field package prose hh.Bounded since the last tool call
---@field package logged hh.Bounded
---@field package word string prose held back until its word is whole
---@field package continues boolean chat has part of this prose already
---@field package dropped_before integer what the cap had cut when this prose began
---@field package is_thinking boolean
---@field package events integer
---@field package scope hh.Fiber
---@field package pump? hh.Fiber
local Report = {}
Report.__index = Report

---@param id any a harness's, for a call
---@return string as members get it
function Report.call_id(id)
  return text.brief(throttle.clean(tostring(id)), CALL_BYTES)
end

---@param sink hh.ReportSink
---@return hh.Report
function Report.new(sink)
  local self = setmetatable({
    sink = sink,
    began = fiber.now(),
    chat = throttle.new(CHAT),
    prose = Bounded.new(ANSWER_BYTES),
    logged = Bounded.new(LOG_BYTES),
    word = "",
    steps = 0,
    failed = 0,
    trail = {},
    open = {},
    events = 0,
    dropped_before = 0,
    scope = fiber.current(),
  }, Report)
  self.thoughts = Thoughts.new(function(kind, piece)
    if kind == "retract" then
      self.chat:flush()
      self.prose, self.word, self.continues = Bounded.new(ANSWER_BYTES), "", false
    elseif kind == "text" then
      self:add_prose(piece)
    else
      self:thinking(piece)
    end
  end)
  self.live = Live.new(function(call, output) -- it has a cap of its own
    sink:emit({ kind = "output", call = call, text = output })
  end)
  self:event({ kind = "start" })
  return self
end

---@package
---@param event table
---@param is_uncapped? boolean
function Report:event(event, is_uncapped)
  if not is_uncapped then
    self.events = self.events + 1
    if self.events > MOST_EVENTS then
      return
    end
  end
  event.text = event.text and text.shorten(event.text, EVENT_BYTES)
  self.sink:emit(event)
end

---@package
---@param words string
---@param style? "tool"|"output"|"note"|"done"|"failed"
---@param call? string
function Report:say(words, style, call)
  local is_prose = style == nil
  local continues = is_prose and self.continues
  if not words:find(continues and "." or "%S") then -- in mid-prose, a blank may be a line break or an indent
    return
  end
  self.sink:say(words, style, continues, call)
  self.continues, self.above = is_prose, style == "tool" and call or nil
  if is_prose then
    self:event({ kind = "text", text = words })
  end
end

---Lets prose into chat at the throttle's pace, until none is waiting.
---@package
function Report:pace()
  local pause = CHAT.interval ---@type number?
  while pause do
    fiber.sleep(pause)
    local chunk, wait = self.chat:pull(fiber.now())
    self:say(chunk or "")
    pause = chunk and CHAT.interval or wait
  end
  self.pump = nil
end

---The last word, with the space before it, unless it is long: not every script has spaces.
---@param prose string
---@return string
local function unfinished_word(prose)
  local word = prose:sub(-WORD_BYTES):match("%s+%S*$")
  if word then
    return word
  end
  return #prose < WORD_BYTES and prose or ""
end

---@package
---@param piece string
function Report:add_prose(piece)
  if self.prose.size == 0 then
    piece = piece:gsub("^%s+", "")
    self.dropped_before = self.chat:dropped()
  end
  self.is_thinking = false
  self.prose:append(piece)
  self.logged:append(piece)
  local pending = self.word .. piece
  self.word = unfinished_word(pending)
  self.chat:push(pending:sub(1, #pending - #self.word))
  self.pump = self.pump or self.scope:spawn(self.pace, self)
end

---Ends the current prose, so that what follows stands in order.
---@package
function Report:flush()
  self.thoughts:flush()
  self.chat:push((self.word:gsub("%s+$", "")))
  self:say(self.chat:flush())
  self.word, self.continues = "", false
end

---A line that counts against the cap.
---@package
---@param words string
---@param style "output"|"note"
function Report:line(words, style)
  self:flush()
  self.chat:push(throttle.clean(words))
  self:say(self.chat:flush(), style)
end

---The model's words, as they stream.
---@param delta string
function Report:text(delta)
  self.thoughts:feed(delta)
end

---Thinking stays out of chat; the log has it.
---@param delta string
function Report:thinking(delta)
  if delta ~= "" and not self.is_thinking then
    self.is_thinking = true
    self.logged:append("\n[thinking] ")
    self:event({ kind = "thinking" })
  end
  self.logged:append(delta)
end

---@param name string
---@param summary string such as "$ make" or "write app.py"
---@param detail? string more, for the log
---@param more? { call?: string, arguments?: table } an id that its output and its result share
function Report:tool(name, summary, detail, more)
  if self.steps >= MOST_STEPS then -- the task ends, so that no call runs unseen
    return self.sink:stop("failed", ("It stopped at the limit of %d steps. Give it a follow-up."):format(MOST_STEPS))
  end
  self.steps = self.steps + 1
  local call = Report.call_id(more and more.call or self.steps)
  local first, rest = text.trim(throttle.clean(summary)):match("^([^\n]*)(\n?)")
  local line = text.brief(first, 2 * LINE_BYTES) .. (rest ~= "" and " …" or "")
  self:flush()
  self:say(line, "tool", call)
  table.insert(self.open, { call = call, line = line, tail = "", is_named = more ~= nil and more.call ~= nil })
  self.prose, self.is_thinking = Bounded.new(ANSWER_BYTES), false
  self.logged:append(("\n%s\n%s"):format(summary, detail and detail .. "\n" or ""))
  tables.keep(self.trail, text.brief(summary, LINE_BYTES), TRAIL)
  self:event({ kind = "tool", tool = name, text = summary, call = call, arguments = more and more.arguments }, true)
end

---What a command has printed since the last time. It is shown while the command runs.
---@param call string
---@param piece string
function Report:output(call, piece)
  call = Report.call_id(call)
  local open = tables.lookup(self.open, "call", call)
  if open then
    open.tail = (open.tail .. piece):sub(-TAIL_BYTES):gsub("^[\x80-\xbf]+", "")
  end
  self.live:add(call, piece)
end

---The agent's plan, in place of the last one.
---@param entries { text: string, status?: string }[] a status is "pending", "in_progress" or "completed"
function Report:plan(entries)
  local lines = tables.map(tables.head(entries, PLAN_LINES), function(entry)
    return (MARKS[entry.status] or "[ ] ") .. text.brief(entry.text, LINE_BYTES)
  end)
  self:flush()
  self.logged:append(("\n[plan]\n%s\n"):format(table.concat(lines, "\n")))
  self:event({ kind = "plan", text = table.concat(lines, "\n") })
end

---@param output string
---@param outcome { code?: integer, failed?: boolean, label?: string, call?: string, from_start?: boolean }
function Report:result(output, outcome)
  local call = Report.call_id(outcome.call or self.steps)
  local open = tables.lookup(self.open, "call", call)
  local label = outcome.label or outcome.code and "exit " .. outcome.code or outcome.failed and "failed" or nil
  self.open = tables.without(self.open, open)
  if open and outcome.failed and label ~= "stopped" then
    self.failed = self.failed + 1
  end
  self.live:drop(call)
  self:flush()
  local named = open and self.above ~= call and text.brief(open.line, NAME_BYTES) or nil
  local shown = excerpt(output, label, outcome.from_start, named)
  if open then
    self:say(shown, "output", call)
  else
    self:line(shown, "output")
  end
  self.logged:append(named and ("↳ %s\n"):format(named) or "")
  self.logged:append(("%s\n[%s]\n"):format(output:gsub("\n$", ""), label or "ok"))
  local event = { kind = "result", call = call, text = output, code = outcome.code, label = outcome.label }
  self:event(tables.merge(event, { failed = outcome.failed == true }), open ~= nil)
end

---Something that hh or the harness has to say, not the model.
---@param words string
function Report:note(words)
  self:line(text.shorten(words, EVENT_BYTES), "note")
  self.logged:append(("\n[%s]\n"):format(words))
  self:event({ kind = "note", text = words })
end

---@return string the model's prose since its last tool call
function Report:answer()
  self.thoughts:flush()
  return self.prose:contents()
end

---A report that shows nothing, for a reply that the harness wants to read before the room does.
---@return hh.Report
function Report:aside()
  local quiet = Report.new(NOWHERE)
  function quiet.thinking(_, delta)
    self:thinking(delta)
  end
  return quiet
end

---@return string
function Report:log()
  return self.logged:contents()
end

---Closes the task in chat. The cap applies to none of this.
---@param status string
---@param words string the answer, or the cause and the cure
---@param meter { tokens: integer, cost?: number, estimated?: boolean }
function Report:finish(status, words, meter)
  for _, open in ipairs(self.open) do
    if open.is_named then -- a harness that gives no ids may give no results either
      self:result(open.tail, { call = open.call, label = "stopped", failed = true })
    end
  end
  self.live:drop()
  self:flush()
  local dropped, is_answer = self.chat:dropped(), status == "ok" or status == "advised"
  if dropped > 0 then
    self:say(("[%s of output cut from chat; /ai log has more]"):format(text.size(dropped)), "note")
  end
  if not is_answer then
    self:say(text.shorten(words, EVENT_BYTES), "note")
    self.logged:append(("\n[%s]"):format(words))
  elseif self.prose.size > 0 and dropped > self.dropped_before then
    self:say(text.shorten(self:answer(), ANSWER_BYTES // 2))
  end
  local seconds = math.floor((fiber.now() - self.began) * 10) / 10
  local facts = { OUTCOMES[status] }
  if self.steps > 0 then
    table.insert(
      facts,
      text.count(self.steps, "step") .. (self.failed > 0 and (", %d failed"):format(self.failed) or "")
    )
  end
  table.insert(facts, ("%.1f s"):format(seconds))
  local tokens = meter.tokens > 0 and meter.tokens or nil
  if tokens then
    table.insert(facts, (meter.estimated and "~" or "") .. text.count(tokens, "token"))
  end
  if meter.cost then
    table.insert(facts, (meter.estimated and "~" or "") .. text.dollars(meter.cost))
  end
  self:say(table.concat(facts, " · "), is_answer and "done" or "failed")
  self:event({ kind = "end", status = status, steps = self.steps, seconds = seconds, tokens = tokens }, true)
end

return Report
