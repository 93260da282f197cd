-- An agent. It is a member like any other, and learns of the sandbox, its grant and its work from
-- frames alone, so the same code runs in the room's process and as `hh agent`.
local Clock = require("hh.agent.clock")
local Condition = require("hh.async.condition")
local Events = require("hh.async.events")
local Keeper = require("hh.agent.keeper")
local Memory = require("hh.agent.memory")
local Meter = require("hh.agent.meter")
local Report = require("hh.agent.report")
local Runner = require("hh.agent.runner")
local failures = require("hh.agent.failures")
local fiber = require("hh.async.fiber")
local model = require("hh.agent.model")
local new_work = require("hh.agent.work")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local QUESTION_BYTES = 400 -- of an answer's end, where choices may follow the question
local LATER_LOG_BYTES = 32 * 1024

---@class hh.BridgeJob
---@field frame table
---@field worker? hh.Fiber
---@field outcome? [string, string] set when it is ended from outside
---@field model table
---@field returned? boolean its harness has
---@field acted? boolean
---@field clock? hh.Clock
---@field steer? fun(words: string)

---@class hh.Bridge
---@field private name string
---@field private profile hh.Profile
---@field send fun(frame: table)
---@field private granted boolean
---@field private status table
---@field private runner hh.Runner
---@field private jobs hh.BridgeJob[] the first may be running
---@field private memory hh.Memory
---@field private reports { task?: hh.Report, question?: hh.Report } the latest task's, and a later question's
---@field private frames hh.Events
---@field private changed hh.Condition
---@field scope hh.Fiber
---@field private keeper? hh.Keeper
---@field private warmed? boolean it has had its start since it last could not act
---@field private requests integer
local Bridge = {}
Bridge.__index = Bridge

---@param name string
---@param profile hh.Profile
---@return hh.Bridge
function Bridge.new(name, profile)
  return setmetatable({
    name = name,
    profile = profile,
    granted = false,
    status = {},
    runner = Runner.new(profile),
    jobs = {},
    memory = Memory.new(),
    reports = {},
    requests = 0,
    frames = Events.new(),
    changed = Condition.new(),
    scope = fiber.current(),
  }, Bridge)
end

---@private
---@return string
function Bridge:describe()
  local profile = self.profile
  local where = model.provider(profile).respond and "" or " at " .. model.address(profile)
  return ("%s%s, %s harness"):format(profile.model, where, self.runner:name())
end

---@private
---@param about "profile"|"log"|"models"
---@return string? words
---@return string? problem
function Bridge:tell(about)
  if about == "log" then
    local last, later = self.reports.task, self.reports.question
    if last and later then
      return ("%s\n\n[a later question]\n%s"):format(last:log(), text.shorten(later:log(), LATER_LOG_BYTES))
    end
    last = last or later
    return last and last:log() or self.name .. " has done nothing yet."
  elseif about ~= "models" then
    return self:describe()
  end
  local names, problem = model.list(self.profile)
  if not names then
    return nil, problem
  end
  return names[1] and table.concat(names, ", ") or "The server has no models."
end

---@private
---@param query table
---@return string? words
---@return string? problem
function Bridge:obey(query)
  local job = self:job_of(query.task)
  if query.about == "reset" then
    self.memory = Memory.new()
    self.keeper:drop("it was reset")
    self.keeper.lost, self.warmed = nil, nil
    self:warm_up()
  elseif query.about ~= "steer" then
    return self:tell(query.about)
  elseif not job or job.returned then
    return nil, "The task has ended meanwhile."
  elseif job.steer then
    job.steer(query.text)
  else
    return nil, ("%s's harness takes nothing more during a task. Give it a follow-up instead."):format(self.name)
  end
  return "Done."
end

---@private
---@param query table
function Bridge:answer_query(query)
  local words, problem = self:obey(query)
  self.send({ _ai = "reply", id = query.id, ok = words ~= nil, text = words or problem })
end

---@private
---@param id integer
---@return hh.BridgeJob?
function Bridge:job_of(id)
  return tables.first(self.jobs, function(job)
    return job.frame.task == id
  end)
end

---@private
---@param frame table the gate's word on a model call
function Bridge:saw_model_call(frame)
  local job = self:job_of(frame.task)
  if job then
    job.model.calls = job.model.calls + 1
    job.model.problem, job.model.no_tools = frame.text, frame.no_tools
  end
end

---@private
---@param frame table the start or the end of the room's wait for a person
function Bridge:saw_wait(frame)
  local job = self:job_of(frame.task)
  local clock = job and job.clock
  if clock and frame._lease == "waiting" then
    clock:stop()
  elseif clock then
    clock:resume()
  end
end

---@private
---@param frame table a cancel, or the end of a lease
function Bridge:stop_job(frame)
  local job = self:job_of(frame.task)
  if not job then
    return
  end
  local words = ("Stopped: %s."):format(frame.text)
  if job.returned then
    return -- it has its own outcome, which may be what ended the lease
  elseif job.worker then
    job.outcome = job.outcome or { frame.failed and "failed" or "cancelled", words }
    job.worker:cancel()
  else
    table.remove(self.jobs, tables.find(self.jobs, job))
    self.scope:spawn(self.send, { _ai = "done", task = frame.task, status = "cancelled", text = words })
  end
end

---Starts the agent's program as soon as it may act, so that its first task need not wait for that.
---@private
function Bridge:warm_up()
  local may_act = self.keeper ~= nil and self.granted and self.status.state == "ready"
  local harness = may_act and not self.warmed and self.runner:keeping()
  self.warmed = may_act
  if harness then
    self.keeper:begin(harness, self.profile, self.status)
  end
end

---Takes a frame from the room. It never waits or sends.
---@param frame table
function Bridge:receive(frame)
  if frame._perm == "acl" then
    self.granted = tables.find(frame.drivers, self.name) ~= nil
  elseif frame._sbx == "status" then
    self.status = frame
    if frame.state ~= "ready" then
      self.runner:forgive()
    end
  elseif frame._chat == "message" and not frame.style then
    self.memory:hear(frame)
  elseif frame._ai == "task" or frame._ai == "question" then
    table.insert(self.jobs, { frame = frame, model = { calls = 0 } })
  elseif frame._ai == "cancel" or frame._lease == "ended" then
    self:stop_job(frame)
  elseif frame._lease == "closed" and self.keeper then
    self.keeper:drop(frame.text, frame.tag)
  elseif frame._lease == "swept" or frame._lease == "undone" then
    self.memory:tell(frame.text)
  elseif frame._lease == "model" then
    self:saw_model_call(frame)
  elseif frame._lease == "waiting" or frame._lease == "waited" then
    self:saw_wait(frame)
  elseif frame._ai == "query" then
    self.scope:spawn(self.answer_query, self, frame)
  end
  if frame._perm == "acl" or frame._sbx == "status" then
    self:warm_up()
  end
  self.frames:emit("frame", frame)
  self.changed:notify()
end

---Sends a frame, and waits for the one that answers it.
---@param request table
---@param is_answer fun(frame: table): any
---@return table
function Bridge:call(request, is_answer)
  local _ <close> = fiber.spawn(self.send, request)
  return self.frames:wait("frame", is_answer)
end

---Sends a `_lease` frame that the room answers under the same id.
---@param request table
---@return table
function Bridge:request(request)
  self.requests = self.requests + 1
  request.id = self.requests
  return self:call(request, function(frame)
    return frame._lease and frame.id == request.id
  end)
end

---Answers in chat alone.
---@private
---@param frame table
---@param report hh.Report
---@return string status
---@return string text
function Bridge:advise(frame, report)
  local is_task = frame._ai == "task"
  local problem = model.chat(self.profile, self.memory:advice(self.name, frame), report)
  if problem or report:answer() == "" then
    return "failed", problem or failures.EMPTY_REPLY
  end
  return is_task and "advised" or "ok", report:answer()
end

---@private
---@param job hh.BridgeJob
---@param lease hh.LeaseFrame
---@param report hh.Report
---@param kept? hh.Kept
---@return hh.Work
function Bridge:work_for(job, lease, report, kept)
  if kept and self.keeper.lost then
    report:note(("The last conversation is gone (%s), so I go on from a summary of it."):format(self.keeper.lost))
  end
  self.keeper.lost = nil
  local prompt = self.memory:prompt(job.frame.text, kept and kept.used)
  if kept then
    kept.used = true
  end
  return new_work(self, job, {
    profile = self.profile,
    sandbox = self.status,
    lease = lease,
    prompt = prompt,
    conversation = kept and kept.state,
    report = report,
  })
end

---What a task needs before it acts: drive, the harness's conversation if it keeps one, and a lease.
---@private
---@param id integer a task's
---@param report hh.Report
---@param is_retry? boolean
---@return { lease?: hh.LeaseFrame, kept?: hh.Kept, refusal?: string, problem?: string }
function Bridge:prepare(id, report, is_retry)
  while self.granted and self.status.state == "starting" do
    self.changed:wait()
  end
  if not self.granted then
    return { refusal = ("I do not have drive (/grant %s)"):format(self.name) }
  end
  local harness, kept, status, words = self.runner:keeping(), nil, nil, nil
  if harness then
    kept, status, words = self.keeper:take(harness, self.profile, self.status)
  end
  if status == "refused" or not self.granted then
    return { refusal = words or "it does not have drive" }
  end
  local problem = status == "unusable" and self.runner:fall_back(tostring(words), report)
    or status == "failed" and words
  if problem then
    return { problem = problem }
  end
  local used = kept and kept.harness or self.runner:harness()
  local request = { _lease = "request", task = id, profile = self.profile, tag = kept and kept.tag }
  request.asks = used and used.asks
  local answer = self:call(request, function(frame)
    return frame.task == id and (frame._lease == "granted" or frame._lease == "refused")
  end)
  if answer.kind == "stale" and not is_retry then -- it ended while the task was on its way
    return self:prepare(id, report, true)
  elseif answer.kind == "failed" then
    return { problem = ("It cannot run: %s."):format(answer.text) }
  elseif answer._lease == "refused" then
    return { refusal = answer.text }
  end
  return { lease = answer, kept = kept }
end

---@param answer string
---@return boolean
local function ends_on_question(answer)
  local ending = answer:sub(-QUESTION_BYTES) .. "\n"
  return (ending:find("%w[%p]*%?[*_]*%s") or ending:find("？")) ~= nil
end

---The two tiers: with drive and a lease, act in the sandbox; without, advise.
---@private
---@param job hh.BridgeJob
---@param report hh.Report
---@return string status
---@return string text
function Bridge:perform(job, report)
  local frame, keeper = job.frame, assert(self.keeper)
  local _ <close> = fiber.defer(function()
    job.returned = true
    keeper:rest()
    if self.runner.unusable then
      keeper:drop("it could not be used")
    end
  end)
  local ready = frame._ai == "task" and self:prepare(frame.task, report) or {}
  local lease, kept = ready.lease, ready.kept
  job.acted = lease ~= nil
  if ready.problem then
    return "failed", ready.problem
  elseif ready.refusal then
    report:note(("Advice only: %s."):format(ready.refusal))
  end
  job.clock = Clock.start(self.profile.timeout)
  local status, words = job.clock:limit(function()
    if lease then
      return self.runner:act(self:work_for(job, lease, report, kept), kept and kept.harness)
    end
    return self:advise(frame, report)
  end)
  if not status then
    status, words = "failed", ("It %s. Give it a smaller task, or raise the agent's timeout."):format(words)
  end
  if lease and (status == "max_turns" or status == "ok" and ends_on_question(report:answer())) then
    report:note(("To answer: /ai %s !%s"):format(self.name, status == "ok" and "YOUR ANSWER" or "go on"))
  end
  return status, words
end

---@private
---@param job hh.BridgeJob
function Bridge:handle(job)
  local report = Report.new(self.send, job.frame.task)
  report.meter = Meter.remote(job.frame.task, report, self.send, function(frame)
    return self:request(frame)
  end)
  self.reports = job.frame._ai == "task" and { task = report } or { task = self.reports.task, question = report }
  job.worker = fiber.spawn(self.perform, self, job, report)
  local ok, status, words = fiber.try(job.worker.join, job.worker)
  if not ok then
    status, words = "failed", ("The agent has a bug: %s"):format(words)
  elseif job.outcome then
    status, words = table.unpack(job.outcome)
  end
  table.remove(self.jobs, 1)
  if job.acted then
    self.memory:keep({ text = job.frame.text, status = status, answer = words, steps = report.trail })
  end
  report.meter.tally()
  report:finish(status, words)
end

---@private
---@return string
function Bridge:greeting()
  local about = model.provider(self.profile).about
    or ("I use %s. When you address me, your words and the recent chat go there."):format(self:describe())
  return ("%s Ask with /ai %s QUESTION, or give me a task with /ai %s !TASK."):format(about, self.name, self.name)
end

---Works through the queue until cancelled.
---@param send fun(frame: table)
function Bridge:run(send)
  self.send, self.scope = send, fiber.current()
  self.keeper = Keeper.new(send, function(frame)
    return self:request(frame)
  end)
  local _ <close> = fiber.defer(function()
    self.jobs, self.granted, self.keeper, self.warmed = {}, false, nil, nil
    self.memory:forget_chat()
  end)
  self:warm_up()
  send({ _chat = "say", style = "note", text = self:greeting() })
  while true do
    while not self.jobs[1] do
      self.changed:wait()
    end
    self.scope:start(self.handle, self, self.jobs[1]):ended()
  end
end

return Bridge
