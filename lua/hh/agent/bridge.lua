-- An agent. It is a member like any other, and learns of the sandbox, its grant and its work from
-- frames alone, so the same code runs in the room's process and as `hh agent`.
local Condition = require("hh.async.condition")
local Events = require("hh.async.events")
local Keeper = require("hh.agent.keeper")
local Memory = require("hh.agent.memory")
local Meter = require("hh.agent.meter")
local Report = require("hh.agent.report")
local Runner = require("hh.agent.runner")
local fallback = require("hh.agent.fallback")
local fiber = require("hh.async.fiber")
local model = require("hh.model")
local perform = require("hh.agent.perform")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local LATER_LOG_BYTES = 32 * 1024

---@class hh.BridgeJob
---@field frame table
---@field worker? hh.Fiber
---@field outcome? [string, string] set when it is ended from outside
---@field model table
---@field returned? boolean its harness has returned
---@field acted? boolean it had a lease
---@field clock? hh.Clock
---@field steer? fun(words: string)

---@class hh.Bridge
---@field name string
---@field profile hh.Profile
---@field send fun(frame: table)
---@field granted boolean
---@field status table
---@field runner hh.Runner
---@field private jobs hh.BridgeJob[] the first may be running
---@field memory hh.Memory
---@field private reports { task?: hh.Report, question?: hh.Report } the latest task's, and a later question's
---@field private frames hh.Events
---@field changed hh.Condition
---@field scope hh.Fiber
---@field keeper? hh.Keeper
---@field private warmed? boolean `warm_up` has run since the agent became able to act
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
---@return string the last task's, and a later question's
function Bridge:log()
  local last, later = self.reports.task, self.reports.question
  if last and later then
    return ("%s\n\n[a later question]\n%s"):format(last:log(), text.shorten(later:log(), LATER_LOG_BYTES))
  end
  last = last or later
  return last and last:log() or self.name .. " has done nothing yet."
end

---@private
---@return string? names
---@return string? problem
function Bridge:models()
  local names, problem = model.list(self.profile)
  if not names then
    return nil, problem
  end
  return names[1] and table.concat(names, ", ") or "The server has no models."
end

---@private
---@return string
function Bridge:reset()
  self.memory = Memory.new()
  self.keeper:drop("it was reset")
  self.keeper.lost, self.warmed = nil, nil
  self:warm_up()
  return "Done."
end

---@private
---@param query table
---@return string? words
---@return string? problem
function Bridge:steer(query)
  local job = self:job_of(query.task)
  if not job or job.returned then
    return nil, "The task has ended meanwhile."
  elseif not job.steer then
    return nil, ("%s's harness takes nothing more during a task. Give it a follow-up instead."):format(self.name)
  end
  job.steer(query.text)
  return "Done."
end

---@private
---@param query table
function Bridge:answer_query(query)
  local answers = { log = self.log, models = self.models, reset = self.reset, steer = self.steer }
  local answer = answers[query.about] or self.describe ---@type fun(self: hh.Bridge, query: table): string?, string?
  local words, problem = answer(self, query)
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
  if not job or job.returned then -- one that has returned has its own outcome, which may be what ended the lease
    return
  end
  local words = ("Stopped: %s."):format(frame.text)
  if job.worker then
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
      self.runner:retry()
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

---@private
---@param job hh.BridgeJob
function Bridge:handle(job)
  local report = Report.new(self.send, job.frame.task)
  report.meter = Meter.remote(job.frame.task, report, self.send, function(frame)
    return self:request(frame)
  end)
  self.reports = job.frame._ai == "task" and { task = report } or { task = self.reports.task, question = report }
  job.worker = fiber.spawn(perform, self, job, report)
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

---Goes back from a fallback to the agent's own model, if that answers now.
function Bridge:retry_model()
  local wanted = self.profile.replaces
  if wanted and fallback.answers(wanted) then
    self.profile, self.runner = wanted, Runner.new(wanted)
    self.keeper:drop("a model answers now")
    self.send({ _chat = "say", style = "note", text = self:greeting() })
  end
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
