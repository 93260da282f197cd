-- One task in an ACP conversation: shows the agent's updates in the report, and puts each tool call to the room.
local Bounded = require("hh.agent.report.bounded")
local Mutex = require("hh.async.mutex")
local calls = require("hh.agent.acp.calls")
local edits = require("hh.agent.report.edits")
local endings = require("hh.agent.endings")
local fiber = require("hh.async.fiber")
local summarize = require("hh.agent.report.summarize")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local at = tables.typed

local CALLS_AT_ONCE, OUTPUT_BYTES = 256, 64 * 1024
local REFUSED = "The call `%s` was refused: %s. Do not try it again, or to reach the same end in another way."
local FAULTY = "The call `%s` did not run: %s."
local WITHHELD = "refused_by_hh" -- the name under which the agent gets a call that was refused at the gate
local SAME_ID = "another call has the same id"
local UNASKED = "%s ran a call without a yes (%s), so hh ended its conversation. Check what the call did."
local TOO_MANY = "%s had more than %d calls open at once, so hh ended its conversation."

---@class hh.AcpTurn
---@field problem? string the agent's own word that it has given up
---@field at_limit? boolean
---@field breach? string why the conversation must end
---@field private message? any the id of the latest message
---@field private work hh.Work
---@field private agent hh.AcpAgent
---@field private client { refused: fun(words: string), stop: fun() }
---@field private scope hh.Fiber for its questions
---@field private open table<string, hh.AcpCall> by the agent's id
---@field private withheld table<string, true> ids of the calls that were refused at the gate
---@field private unclaimed hh.AcpCall[] let through by the gate, and not yet told of by the agent
---@field private asking hh.Mutex
local Turn = {}
Turn.__index = Turn

---@param work hh.Work
---@param agent hh.AcpAgent
---@param client { refused: fun(words: string), stop: fun() }
---@return hh.AcpTurn
function Turn.new(work, agent, client)
  local self = { work = work, agent = agent, client = client, open = {}, withheld = {}, unclaimed = {} }
  self.scope, self.asking = fiber.scope(), Mutex.new()
  return setmetatable(self, Turn)
end

---Withdraws the open questions too, since the protocol wants those answered as cancelled.
---@private
---@param why string
function Turn:abort(why)
  if not self.breach then
    self.breach = why
    self.client.stop()
    self.scope:cancel()
  end
end

---@private
---@param call hh.AcpCall
---@param fields table
function Turn:absorb(call, fields)
  calls.absorb(call, fields)
  if self.agent.describe then
    self.agent.describe(call, fields)
  end
  calls.name(call)
end

---@private
---@param id string
---@return hh.AcpCall?
function Turn:begin(id)
  if tables.size(self.open) >= CALLS_AT_ONCE then
    return self:abort(TOO_MANY:format(self.agent.title, CALLS_AT_ONCE))
  end
  self.open[id], self.withheld[id] = { id = id, output = "" }, nil
  return self.open[id]
end

---@private
---@param fields table that name a call
---@return hh.AcpCall? what is known of it now
function Turn:call_of(fields)
  local id = at(fields, "string", "toolCallId")
  local is_refused = tostring(fields.name or fields.title):find(WITHHELD, 1, true)
  if not id then
    return nil
  elseif not self.open[id] and self.unclaimed[1] and fields.kind ~= "think" and not is_refused then
    -- An agent that gives calls ids of its own still keeps their order.
    self.open[id], self.open[self.unclaimed[1].id] = self.unclaimed[1], nil
  end
  local call = self.open[id] or self:begin(id)
  if call then
    self.unclaimed = tables.without(self.unclaimed, call)
    self:absorb(call, fields)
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

---Shows a call that has begun to run, and stops the task if it had no yes. The gate judges hh's own tools itself.
---@private
---@param call hh.AcpCall
function Turn:saw_running(call)
  self:show(call)
  if not (call.allowed or call.served or call.is_thought or self.agent.never_asks and self.agent.never_asks(call)) then
    self:abort(UNASKED:format(self.agent.title, text.brief(summarize(call), 200)))
  end
end

---@private
---@param id string
---@param update table the call's last
function Turn:finish(id, update)
  local call = self.open[id]
  self.open[id] = nil
  local outcome = self.agent.outcome and self.agent.outcome(update) or {}
  local failed = update.status == "failed" or (outcome.code or 0) ~= 0
  if not failed or outcome.code then
    self:saw_running(call)
  end
  if call.allowed == false then
    return -- its result was shown with the no
  end
  self:show(call)
  local output = outcome.output or calls.text(update)
  output = output == "" and call.printed and call.printed:contents() or output
  local shown = tables.merge(outcome, { call = call.id, failed = failed })
  if call.after and not failed then
    output, shown.from_start = edits.lines(call.before or "", call.after), true
  end
  self.work.report:result(output, shown)
end

---@private
---@param update table
function Turn:tool_update(update)
  local id, is_new = update.toolCallId, update.sessionUpdate == "tool_call"
  if self.withheld[id] or not (is_new or self.open[id]) then -- the second is late news, perhaps of an earlier task's
    return
  end
  -- A request for permission may come before its call. But the model chooses the ids, and if two calls are
  -- announced with one, a yes for one must not pass for the other's.
  local is_twin = is_new and self.open[id] and self.open[id].announced
  local call = self:call_of(update)
  if not call then
    return
  end
  call.announced, call.ambiguous = call.announced or is_new, call.ambiguous or is_twin
  local plan = self.agent.plan and update.status == "completed" and self.agent.plan(call)
  if plan then
    self.work.report:plan(calls.plan(plan))
  end
  local is_last = update.status == "completed" or update.status == "failed"
  local piece = self.agent.live and self.agent.live(update)
    or not is_last and call.command and call.allowed and calls.new_output(call, update)
    or ""
  if piece ~= "" then
    call.printed = call.printed or Bounded.new(OUTPUT_BYTES)
    call.printed:append(piece)
  end
  if is_last then
    self:finish(id, update)
  elseif piece ~= "" and (call.allowed or not self.agent.prints_errors) then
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
      local is_next = self.agent.numbers_messages and update.messageId ~= self.message
      self.problem, self.message = nil, update.messageId
      report:text(is_next and "\n\n" .. words or words)
    end
  elseif kind == "agent_thought_chunk" and words then
    report:thinking(words)
  elseif kind == "tool_call" or kind == "tool_call_update" then
    self:tool_update(update)
  elseif kind == "plan" then
    report:plan(calls.plan(update.entries))
  elseif kind == "notice" and at(update, "string", "title") then
    report:note(("%s says: %s"):format(self.agent.title, text.brief(update.title, 500)))
  end
end

---@private
---@param call hh.AcpCall
---@param fault? string why it cannot be judged
---@return boolean? yes nil if the task has ended
function Turn:judge(call, fault)
  local _ <close> = self.asking:lock() -- so that a yes for the rest of the task covers those that wait
  self:show(call)
  fault = fault or endings.objection(call, self.work.read) or call.ambiguous and SAME_ID or nil
  call.again = call.held and call.allowed
  ---@type boolean?, string?
  local yes, reason = false, fault
  if not reason then
    yes, reason = self.work.permit(call)
  end
  if yes and call.ambiguous then -- the other came while a person was asked
    yes, reason, fault = false, SAME_ID, SAME_ID
  end
  call.allowed = yes
  if yes == false then
    self.work.report:result(fault or "", { call = call.id, failed = true, label = "refused" })
    self.client.refused((fault and FAULTY or REFUSED):format(text.brief(summarize(call), 200), reason))
  end
  return yes
end

---@param fields table the `toolCall` of a request for permission
---@return boolean? yes nil if the task has ended meanwhile
function Turn:permit(fields)
  local call = not self.breach and self:call_of(fields)
  if not call then
    return nil
  end
  return (self.scope:spawn(self.judge, self, call):join())
end

---Judges a call that the model gate holds back. The agent has not seen it yet.
---@param made hh.ModelsCall
---@return boolean? yes
---@return string? name for the call otherwise
function Turn:hold(made)
  local id = made.is_twin and text.token(8) or made.id
  local call = not self.breach and self:begin(id)
  if not call then
    return nil
  end
  call.held, call.name = true, made.name
  self:absorb(call, { rawInput = made.arguments })
  local fault = made.is_twin and SAME_ID or not made.arguments and "its arguments are not a JSON object" or nil
  local yes
  local _ <close> = fiber.defer(function()
    if yes then
      table.insert(self.unclaimed, call)
    elseif self.open[id] == call then
      self.open[id], self.withheld[id] = nil, true
    end
  end)
  local judging <close> = self.scope:spawn(self.judge, self, call, fault) -- if the agent hangs up, the question goes
  yes = judging:join()
  return yes, WITHHELD
end

return Turn
