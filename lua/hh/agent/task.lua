-- One task or question, from the moment it is given to its one `done`. `Task:run` is its whole life.
local Allowance = require("hh.agent.allowance")
local Announcer = require("hh.agent.announcer")
local Around = require("hh.agent.around")
local Member = require("hh.room.member")
local Meter = require("hh.agent.meter")
local Report = require("hh.agent.report")
local Workspace = require("hh.workspace")
local fiber = require("hh.async.fiber")
local harnesses = require("hh.agent.harnesses")
local model = require("hh.model")
local outside = require("hh.agent.outside")
local tables = require("hh.util.tables")

---@class hh.Task
---@field id integer
---@field kind "task"|"question"
---@field text string as it was typed
---@field from hh.Member who gave it
---@field own_words? string all of `text` that they wrote, if others wrote part; only these can attach a file
---@field room hh.Room
---@field bridge hh.Bridge
---@field agent string
---@field member hh.Member the agent
---@field fiber hh.Fiber ends once its `done` is out
---@field scope hh.Fiber ends the moment that it stops. Its requests at the gate, and its questions, run under this.
---@field meter hh.Meter
---@field announcer hh.Announcer
---@field around hh.Around
---@field model { calls: integer, problem?: string, no_tools?: boolean } what the gate saw of the latest model call
---@field result? { status: hh.TaskStatus, text: string, reason?: string } once it has stopped
---@field outcome table more fields for its `done`, which an `after` step may set
---@field profile hh.Profile from its turn on, unless an outside program carries it out
---@field report hh.Report the same
---@field allowance hh.Allowance once its agent has it, with the same exception
---@field sandbox hh.Sandbox once it may act
---@field workspace hh.Workspace the same
---@field conversation hh.Conversation the same
---@field givers hh.Member[] the same: `from`, and those who have steered it
---@field is_plan? boolean it is to change nothing in the room's sandbox
---@field has_entered? boolean its turn at its bridge's site has come
---@field acting? boolean its agent has it, and the gate is open
---@field steer? fun(words: string): string? gives a problem if the words were not taken
---@field hold? hh.Hold judges the model's calls at the gate
---@field yeses? table<string, hh.Decision> people's, by the id of the call
---@field trusted? hh.Member who said yes for the rest of the task
---@field tickets? hh.ToolCall[] calls to the gate's tools that have had a yes, and have not reached it yet
---@field private agents hh.Agents
---@field private worker? hh.Fiber the part of `run` that a stop cuts short
---@field private began? number when its turn came
---@field private decided? { refusal?: string, basis?: string } the `task` hook's answer; without a basis it is final
---@field package grant? hh.Grant the one under which it acts
---@field private lock? hh.WorkspaceLock that it holds, or waits for
local Task = {}
Task.__index = Task

---@param bridge hh.Bridge
---@param from hh.Member
---@param words string
---@param kind "task"|"question"
---@return hh.Task task which begins when the caller next waits
function Task.start(bridge, from, words, kind)
  local agents = bridge.agents
  local self = setmetatable({
    id = agents.list:add({ name = bridge.name, from = from.name, kind = kind, text = words }),
    kind = kind,
    text = words,
    from = from,
    room = bridge.room,
    agents = agents,
    bridge = bridge,
    agent = bridge.name,
    member = bridge.client.member,
    model = { calls = 0 },
    outcome = {},
  }, Task)
  self.meter, self.around = Meter.new(self), Around.new(self)
  if bridge.site then
    bridge.site:add(self)
  end
  self.announcer = Announcer.new(self, bridge.site and bridge.site.marks)
  agents.open = tables.join(agents.open, { self })
  self.fiber = self.room.scope:spawn(self.run, self)
  self.scope = fiber.scope(self.fiber)
  return self
end

---@package
function Task:run()
  local _ <close> = fiber.defer(function()
    self:announce_done() -- even after an error, or if the room closes
  end)
  self:until_stopped(function()
    self:authorize() -- before it queues, so that waiting for the owner holds up nobody else's task
    self:await_turn()
    local problem = self:begin_report() or self:enter_site()
    if problem then
      return "failed", problem
    end
    local refusal, failure = self:join_conversation()
    if failure then
      return "failed", failure
    elseif not self.conversation then
      self:leave_workspace()
      return self:carry_out(harnesses.advise, refusal)
    end
    self.around:before(self.bridge.steps) -- the first checkpoint
    self.agents.gate:open(self.conversation, self.scope, self)
    self.acting = true
    return self:carry_out(harnesses.act)
  end)
  local killed = self:kill()
  self:end_report(killed)
  self.around:after() -- the last checkpoint
end

---Runs `work` until it returns a status and a text, or until someone stops the task.
---@private
---@param work fun(): hh.TaskStatus, string
function Task:until_stopped(work)
  if not self.result then
    self.scope:start(function()
      local ok, status, words = self.fiber
        :start(function()
          self.worker = fiber.current()
          return fiber.try(work)
        end)
        :join()
      self:stop(ok and status or "failed", ok and words or ("The agent has a bug: %s"):format(status))
    end)
  end
  while not self.result do
    self.agents.changed:wait()
  end
end

---Shuts the gate at once, and lets `run` go on to the kill. The first call decides the result. It never waits.
---@param status hh.TaskStatus
---@param words string the answer, or the cause and the cure
---@param reason? string
function Task:stop(status, words, reason)
  if not self.result then
    self.result = { status = status, text = words, reason = reason }
    if self.worker then
      self.worker:cancel()
    end
    self.scope:cancel()
    self.agents.changed:notify()
  end
end

---Stops it from outside.
---@param reason string
---@param failed? boolean nobody asked for that
function Task:interrupt(reason, failed)
  if self.bridge.site then
    self.bridge.site:interrupt(self)
  end
  self:stop(failed and "failed" or "cancelled", ("Stopped: %s."):format(reason), reason)
end

---@private
---@return boolean
function Task:is_grant_taken()
  local grant = self.room.acl:grant_of(self.agent, "drive")
  return grant ~= nil
    and grant.once == true
    and tables.first(self.agents.open, function(other)
        return other.grant == grant and other.bridge ~= self.bridge
      end)
      ~= nil
end

---The policy is asked once, and again only if its yes may be out of date: the asker's rights, or the policy itself,
---have changed. A refusal, or a person's approval, stands.
---@private
---@return string? refusal why it may not act in the sandbox
function Task:authorize()
  local from, decided, site = self.from, self.decided, self.bridge.site
  local basis = ("%s %s %p"):format(from:has("drive"), from:has("sudo"), self.room.policy.hooks)
  if self.kind == "question" then
    return nil
  elseif not self.member:has("drive") then
    return ("I do not have drive (/grant %s)"):format(self.agent)
  elseif from.watch_only then
    return Member.WATCH_ONLY:format(from.name)
  elseif self:is_grant_taken() then
    return "my grant is for one task, and another has it"
  elseif decided and (decided.basis or basis) == basis then
    return decided.refusal
  end
  local question = ("Let %s give %s this task%s?\n%s"):format(
    from.name,
    self.agent,
    site and ", in a fork" or "",
    self.text
  )
  local allowed, reason, decision = self.room:decide(
    site and site.hook or "task",
    from,
    { agent = self.agent, text = self.text },
    function(options)
      return self:ask(question, options)
    end
  )
  local refusal = not allowed and tostring(reason)
    or self.bridge.memory:share_with(from, self.agent, function(words)
      return self:ask(words)
    end)
  self.decided = { refusal = refusal, basis = not (refusal or decision.answer) and basis or nil }
  return self:authorize() -- the agent may have lost drive while a person was asked
end

---@private
function Task:await_turn()
  table.insert(self.bridge.queue, self)
  if self.bridge.queue[2] then
    self.room.events:emit("task waits", self)
  end
  while self.bridge.queue[1] ~= self do
    self.announcer:enter("queued", self.bridge.queue[1].id)
    self.agents.changed:wait()
  end
  self.began = fiber.now()
  self.announcer:enter("starting")
end

---Gets its fork, if it is to have one. Advice is no use there, so a refusal ends it.
---@private
---@return string? problem
function Task:enter_site()
  local site = self.bridge.site
  local refusal = site and self:authorize()
  if refusal or not site then
    return refusal and ("Refused: %s."):format(refusal)
  end
  while self.room.status.state == "starting" do
    self.agents.changed:wait()
  end
  self.has_entered, self.began = true, nil
  local problem = site:enter(self)
  self.began = fiber.now()
  return problem
end

---One task at a time acts in a workspace, or a diff would hold another's edits.
---@private
---@param workspace hh.Workspace
---@return boolean waited
function Task:await_workspace(workspace)
  if self.lock ~= workspace.lock then
    self:leave_workspace()
  end
  self.lock = workspace.lock
  local waited = workspace.lock:take(self, function(ahead)
    if self.announcer.stage ~= "waiting" then
      local holder = ahead.agent and ("%s's task %d"):format(ahead.agent, ahead.id) or "hh"
      self.announcer:say(("Waiting for the workspace: %s is at work there."):format(holder), "note")
      self.room.events:emit("task waits", self)
    end
    self.announcer:enter("waiting", ahead.id)
  end)
  self.announcer:enter("starting")
  return waited
end

---@private
function Task:leave_workspace()
  if self.lock then
    self.lock:release(self)
    self.lock = nil
  end
end

---Shows that the task has begun, and chooses its model. An outside program does both for itself.
---@private
---@return string? problem if that model will not take it
function Task:begin_report()
  local bridge = self.bridge
  if not bridge.profile then
    return nil
  end
  self.report = Report.new(self.announcer)
  bridge.reports = { task = self.kind == "question" and bridge.reports.task or nil, [self.kind] = self.report }
  if bridge.profile.replaces and model.answers(bridge.profile.replaces) then
    bridge:use(bridge.profile.replaces)
  end
  self.profile = bridge.profile
  local declines = self.kind == "task" and model.provider(self.profile).declines
  return declines and declines(self.profile, self.text) or nil
end

---Gets the task a sandbox, and a conversation that is ready there, if it may act.
---@private
---@return string? refusal why it gets only advice
---@return string? failure
function Task:join_conversation()
  if self.kind == "question" then
    return nil
  end
  while (self.room.status.state == "starting" or self.agents.expecting) and self.member:has("drive") do
    self.agents.changed:wait()
  end
  local refusal, sandbox = self:authorize(), self.bridge:sandbox()
  local harness, problem = self.bridge:harness()
  if refusal or not sandbox or sandbox.paused then
    return refusal or sandbox and "the sandbox is paused" or "no sandbox is running"
  elseif not harness then
    return nil, problem
  end
  local conversation = self.bridge:conversation_in(sandbox, harness)
  conversation:await_ready()
  if conversation:close_if_misinformed() or not conversation.closed and self:await_workspace(Workspace.of(sandbox)) then
    return self:join_conversation() -- anything may have changed meanwhile
  end
  refusal = self:authorize() -- rights may have changed meanwhile, and nothing waits between this and `begin_task`
  local closed, unfit = conversation.closed, harnesses.cannot_ask(self, harness)
  if refusal or closed and closed.kind == "refused" or unfit and not self.profile then
    return refusal or closed and closed.reason or unfit
  elseif closed and closed.kind == "unusable" then
    problem = harnesses.fall_back(self, closed.reason)
    if not problem then
      return self:join_conversation()
    end
    return nil, problem
  elseif closed or unfit then
    return nil, closed and closed.text or ("It cannot run: %s."):format(unfit)
  end
  self.sandbox, self.workspace, self.conversation = sandbox, Workspace.of(sandbox), conversation
  self.givers, self.grant = { self.from }, self.room.acl:grant_of(self.agent, "drive")
  conversation:begin_task(self)
  local has_rival = sandbox.fork
    and tables.first(self.bridge.agents.open, function(other)
      return other ~= self and other.sandbox and other.sandbox.fork
    end)
  if sandbox.backend.warning and not has_rival then -- tries that run together share one warning
    self.room:notice("warn", ("%s is starting a task. %s"):format(self.agent, sandbox.backend.warning))
  end
end

---Has the agent do its part, within its limits.
---@private
---@param how fun(task: hh.Task, refusal: string?): hh.TaskStatus, string
---@param refusal? string
---@return hh.TaskStatus
---@return string text
function Task:carry_out(how, refusal)
  self.announcer:enter("thinking")
  if not self.profile then
    return outside.run(self, refusal)
  end
  self.allowance = Allowance.start(self)
  return how(self, refusal)
end

---Ends every process that the task started. The harness may still be winding up, and is not waited for.
---@private
---@return string[] commands that it had left running
function Task:kill()
  local acl, grant = self.room.acl, self.grant
  if grant and grant.once and acl:grant_of(self.agent, "drive") == grant then
    acl:take(self.agent, "drive", nil, true)
  end
  return self.conversation and self.conversation:end_task(not self.bridge.unusable) or {}
end

---@private
---@param killed string[]
function Task:end_report(killed)
  local result, memory = assert(self.result), self.bridge.memory
  if self.worker then
    self.worker:ended()
  end
  self.meter:close()
  if self.report then
    self.report:finish(result.status, result.text, self.meter)
  end
  if self.report and self.acting then
    memory:finish(result.status, result.text, self.report.trail)
  elseif self.report and self.kind == "question" and result.status == "ok" and self.from:has("drive") then
    memory:answered(self.text, result.text)
  end
  if killed[1] then
    local words = ("The task's end stopped what it had left running: %s"):format(table.concat(killed, "; "))
    self.announcer:say(words, "note")
    memory:tell(words)
  end
end

---@private
function Task:announce_done()
  self:interrupt("the room closed")
  local frame = self.announcer:done_frame(self.began and fiber.now() - self.began or 0)
  self.agents.open = tables.without(self.agents.open, self)
  self.bridge.queue = tables.without(self.bridge.queue, self)
  self:leave_workspace()
  if self.bridge.site then
    self.bridge.site:leave(self, frame)
  end
  self.announcer:done(frame)
  self.agents.changed:notify()
end

---Puts a question on which the task waits, and its clock with it.
---@param question string
---@param options? hh.AskOptions
---@return boolean|string answer as `Room:ask` gives it
---@return string? reason
---@return hh.Answered?
function Task:ask(question, options)
  local _ <close> = self.allowance and self.allowance.clock:stop()
  local _ <close> = self.announcer:asking()
  return self.room:ask(question, tables.merge({ patient = true }, options))
end

return Task
