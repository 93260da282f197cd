-- One task in an ACP conversation: shows the agent's updates in the report, and puts each tool call to the room.
local Condition = require("hh.async.condition")
local Mutex = require("hh.async.mutex")
local calls = require("hh.agent.acp.calls")
local edits = require("hh.agent.report.edits")
local fiber = require("hh.async.fiber")
local summarize = require("hh.agent.report.summarize")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local at = tables.typed

local CALLS_AT_ONCE, ARGUMENT_SECONDS = 256, 10
local REFUSED = "The call `%s` was refused: %s. Do not try it again, or to reach the same end in another way."

---@class hh.AcpTurn
---@field problem? string the agent's own word that it has given up
---@field at_limit? boolean
---@field breach? string a call that ran without a yes
---@field private work hh.Work
---@field private agent hh.AcpAgent
---@field private client { tell: fun(words: string), stop: fun() }
---@field private scope hh.Fiber
---@field private open table<string, hh.AcpCall> by id
---@field private count integer of those
---@field private rounds integer replies of the model's that called tools
---@field private asking hh.Mutex
---@field private updated hh.Condition
local Turn = {}
Turn.__index = Turn

---@param work hh.Work
---@param agent hh.AcpAgent
---@param client { tell: fun(words: string), stop: fun() }
---@return hh.AcpTurn
function Turn.new(work, agent, client)
  local self = { work = work, agent = agent, client = client, open = {}, count = 0, rounds = 0 }
  self.scope, self.asking, self.updated = fiber.current(), Mutex.new(), Condition.new()
  return setmetatable(self, Turn)
end

---@private
---@param fields table that name a call
---@return hh.AcpCall? what is known of it now
function Turn:call_of(fields)
  local id = at(fields, "string", "toolCallId")
  if id and not self.open[id] and self.count < CALLS_AT_ONCE then
    if self.count == 0 then
      self.rounds = self.rounds + 1
    end
    self.open[id], self.count = { id = id, output = "" }, self.count + 1
  end
  local call = self.open[id]
  if call then
    calls.absorb(call, fields)
    if self.agent.describe then
      self.agent.describe(call, fields)
    end
    call.tool = call.tool or text.brief(call.title or "tool", 80)
  end
  if self.rounds > self.work.profile.max_turns and not self.at_limit then
    self.at_limit = true
    self.client.stop()
  end
  return call
end

---@private
---@param call hh.AcpCall
function Turn:show(call)
  if not call.shown then
    call.shown = true
    local summary, detail = summarize(call)
    self.work.report:tool(call.tool, summary, detail, { call = call.id, arguments = call.arguments })
  end
end

---Shows a call that has begun to run, and stops the task if it had no yes.
---@private
---@param call hh.AcpCall
function Turn:saw_running(call)
  self:show(call)
  local is_harmless = self.agent.never_asks and self.agent.never_asks(call)
  if not (call.allowed or is_harmless or self.breach) then
    self.breach = text.brief(summarize(call), 200)
    self.client.stop()
  end
end

---@private
---@param call hh.AcpCall
---@param update table its last
function Turn:finish(call, update)
  self.open[call.id], self.count = nil, self.count - 1
  local outcome = self.agent.outcome and self.agent.outcome(update) or {}
  local failed = update.status == "failed" or (outcome.code or 0) ~= 0
  if not failed or outcome.code then
    self:saw_running(call)
  elseif self.at_limit and not call.shown then
    return
  end
  self:show(call)
  local output = outcome.output or calls.text(update)
  local shown = tables.merge(outcome, { call = call.id, failed = failed })
  if call.allowed == false then
    output, shown.label = "", "refused"
  elseif call.after and not failed then
    output, shown.from_start = edits.lines(call.before or "", call.after), true
  end
  self.work.report:result(output, shown)
end

---@private
---@param update table
function Turn:tool_update(update)
  local reused = update.sessionUpdate == "tool_call" and self.open[update.toolCallId]
  local call = self:call_of(update)
  if not call then
    return
  elseif reused then
    call.ambiguous = true -- the model chooses the ids, and a yes for one must not pass for the other's
  end
  call.begun = call.begun or update.status == "in_progress"
  self.updated:notify()
  local plan = self.agent.plan and update.status == "completed" and self.agent.plan(call)
  if plan then
    self.work.report:plan(calls.plan(plan))
  end
  if update.status == "completed" or update.status == "failed" then
    return self:finish(call, update)
  end
  local piece = self.agent.live and self.agent.live(update) or call.command and calls.new_output(call, update) or ""
  if piece ~= "" then
    self:saw_running(call)
    self.work.report:output(call.id, piece)
  end
end

---@param update table of a `session/update`
function Turn:update(update)
  local kind, report = update.sessionUpdate, self.work.report
  local words = at(update, "string", "content", "text")
  if kind == "agent_message_chunk" and words then
    local own = self.agent.own_words and self.agent.own_words(words)
    if own == "limit" then
      self.at_limit = true
    elseif own then
      self.problem = ("%s says: %s"):format(self.agent.title, text.brief(words, 500))
    else
      self.problem = nil
      report:text(words)
    end
  elseif kind == "agent_thought_chunk" and words then
    report:thinking(words)
  elseif kind == "tool_call" or kind == "tool_call_update" then
    self:tool_update(update)
  elseif kind == "plan" then
    report:plan(calls.plan(update.entries))
  end
end

---@private
---@param call hh.AcpCall
---@return boolean known whether its arguments have come, without which it cannot be judged
function Turn:await_arguments(call)
  fiber.timeout(ARGUMENT_SECONDS, function()
    while self.agent.asks_early and not call.begun do
      self.updated:wait()
    end
  end)
  return call.begun or not self.agent.asks_early
end

---@private
---@param call hh.AcpCall
---@return boolean? yes nil if the task has ended
function Turn:judge(call)
  local known = self:await_arguments(call)
  local _ <close> = self.asking:lock() -- so that a yes for the rest of the task covers those that wait
  self:show(call)
  ---@type boolean?, string?
  local yes, reason = false, known and "another call has the same id" or "its arguments never came"
  if known and not call.ambiguous then
    yes, reason = self.work.permit(call)
  end
  call.allowed = yes
  if yes == false then
    self.client.tell(REFUSED:format(text.brief(summarize(call), 200), reason))
  end
  return yes
end

---@param fields table the `toolCall` of a request for permission
---@return boolean? yes nil if the task has ended meanwhile
function Turn:permit(fields)
  local call = self:call_of(fields)
  if not call or self.at_limit or self.breach then
    return nil
  end
  return (self.scope:spawn(self.judge, self, call):join())
end

return Turn
