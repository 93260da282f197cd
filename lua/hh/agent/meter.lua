-- A job's meter: it asks the policy before each model call, and counts the tokens. It lives in the
-- room, beside the gate. A bridge that calls the model itself, for advice, reaches it by frames.
local Usage = require("hh.model.usage")
local fiber = require("hh.async.fiber")
local tables = require("hh.util.tables")

---What a model call needs of a meter.
---@class hh.Metering
---@field allow fun(self, profile: hh.Profile): boolean, string? may wait for the owner
---@field track fun(self, usage: hh.Usage): table counts it when the result is closed
---@field note fun(self, words: string) tells the room

---@class hh.Meter: hh.Metering
---@field tokens integer of calls that have ended
---@field estimated? boolean in part
---@field private room hh.Room
---@field private job hh.Job
---@field private spent table<string, integer> by agent, since the room opened
---@field private running table<hh.Usage, true>
---@field private questions integer open ones about this job
---@field private closed? boolean
local Meter = {}
Meter.__index = Meter

---@param room hh.Room
---@param job hh.Job
---@param spent table<string, integer> shared by all the room's meters
---@return hh.Meter
function Meter.new(room, job, spent)
  spent[job.agent] = spent[job.agent] or 0
  return setmetatable({ room = room, job = job, spent = spent, tokens = 0, running = {}, questions = 0 }, Meter)
end

---@private
---@param event table
function Meter:announce(event)
  event._ai, event.name, event.task = "event", self.job.agent, self.job.id
  self.room:broadcast(event)
  self.room.events:emit("step", event)
end

---Has the job's bridge stop the task's clock, while the room may be waiting for a person.
---@return table that starts it again when it is closed
function Meter:waiting()
  local job = self.job
  job.client:deliver({ _lease = "waiting", task = job.id })
  return fiber.defer(function()
    job.client:deliver({ _lease = "waited", task = job.id })
  end)
end

---@return table? frame that tells members that the task waits for an answer, while it does
function Meter:asking_frame()
  return self.questions > 0 and { _ai = "asking", name = self.job.agent, task = self.job.id, open = true } or nil
end

---Puts a question on which the task waits. Everyone learns that it does, though few see the question.
---@param question string
---@param options? hh.AskOptions
---@return boolean|string answer as `Room:ask` gives it
---@return string? reason
---@return hh.Answered?
function Meter:ask(question, options)
  self.questions = self.questions + 1
  local _ <close> = fiber.defer(function()
    self.questions = self.questions - 1
    if self.questions == 0 then
      self.room:broadcast({ _ai = "asking", name = self.job.agent, task = self.job.id, open = false })
    end
  end)
  if self.questions == 1 then
    self.room:broadcast(assert(self:asking_frame()))
  end
  return self.room:ask(question, options)
end

---@param profile { model: any, budget: any }
---@return boolean allowed
---@return string? reason
function Meter:allow(profile)
  if self.closed then
    return false, "its task has ended"
  end
  local job, under_way = self.job, 0
  for usage in pairs(self.running) do -- or calls side by side would all pass a budget
    local count = usage:count()
    under_way = under_way + count.input + count.output
  end
  local tokens = { task = self.tokens + under_way, room = self.spent[job.agent] + under_way }
  local fields = { agent = job.agent, model = tostring(profile.model), tokens = tokens }
  fields.budget = Usage.valid(profile.budget)
  local question = "Let %s call %s? It has used %d tokens on this task, and %d in this room."
  local allowed, reason = self.room:decide("model", job.from, fields, function(options)
    local _ <close> = self:waiting()
    return self:ask(question:format(job.agent, fields.model, tokens.task, tokens.room), options)
  end)
  return allowed, reason
end

---@param count hh.Count
function Meter:add(count)
  local tokens, agent = count.input + count.output, self.job.agent
  if tokens > 0 then
    self.tokens, self.spent[agent] = self.tokens + tokens, self.spent[agent] + tokens
    self.estimated = self.estimated or count.estimated
    self:announce({ kind = "usage", input = count.input, output = count.output, estimated = count.estimated })
  end
end

---@private
---@param usage hh.Usage
function Meter:settle(usage)
  if self.running[usage] then
    self.running[usage] = nil
    self:add(usage:count())
  end
end

---@param usage hh.Usage
---@return table closable
function Meter:track(usage)
  if not self.closed then
    self.running[usage] = true
  end
  return fiber.defer(function()
    self:settle(usage)
  end)
end

---@param words string
function Meter:note(words)
  self.room:say(self.job.agent, words, { style = "note", task = self.job.id })
  self:announce({ kind = "note", text = words })
end

---Counts the calls that are being cut off, and allows no more.
function Meter:close()
  self.closed = true
  for usage in pairs(tables.merge(self.running)) do
    self:settle(usage)
  end
end

---Takes the frames that `Meter.remote` sends.
---@param routes table<string, hh.Route> the `_lease` family's
---@param job_of fun(client: hh.Client, id: any): hh.Job?
function Meter.serve(routes, job_of)
  function routes.call(client, frame)
    local job = job_of(client, frame.task)
    if not job then
      client:deliver({ _lease = "called", id = frame.id, yes = false, text = "its task has ended" })
      return
    end
    job.scope:start(function()
      local yes, reason = job.meter:allow({ model = frame.model, budget = frame.budget })
      client:deliver({ _lease = "called", id = frame.id, yes = yes, text = reason })
    end)
  end
  function routes.used(client, frame)
    local job = job_of(client, frame.task)
    local input, output = Usage.valid(frame.input) or 0, Usage.valid(frame.output) or 0
    if job then
      job.meter:add({ input = input, output = output, estimated = frame.estimated == true })
    end
  end
  function routes.tally(client, frame)
    local job = job_of(client, frame.task)
    local meter = job and job.meter
    if meter then
      meter:close()
    end
    local tokens, estimated = meter and meter.tokens, meter and meter.estimated
    client:deliver({ _lease = "tallied", id = frame.id, tokens = tokens, estimated = estimated })
  end
end

---@class hh.RemoteMeter: hh.Metering
---@field tally fun() closes the meter, and gives the report its sum

---A bridge's end of a job's meter.
---@param id integer the job's
---@param report hh.Report
---@param send fun(frame: table)
---@param request fun(frame: table): table sends a frame, and waits for its answer
---@return hh.RemoteMeter
function Meter.remote(id, report, send, request)
  local remote = {}
  function remote.allow(_, profile)
    local answer = request({ _lease = "call", task = id, model = profile.model, budget = profile.budget })
    return answer.yes, answer.text
  end
  function remote.track(_, usage)
    return fiber.defer(function()
      local count = usage:count()
      send({ _lease = "used", task = id, input = count.input, output = count.output, estimated = count.estimated })
    end)
  end
  function remote.note(_, words)
    report:note(words)
  end
  function remote.tally()
    local answer = request({ _lease = "tally", task = id })
    report.tokens, report.estimated = Usage.valid(answer.tokens) or report.tokens, answer.estimated
  end
  return remote
end

return Meter
