-- Tells the room about one task: its words in chat, its steps, how it stands, and its end.
local Progress = require("hh.agent.list.progress")
local fiber = require("hh.async.fiber")
local safe_event = require("hh.agent.report.safe_event")
local tables = require("hh.util.tables")
local throttle = require("hh.core.throttle")

---@alias hh.TaskStage "queued"|"waiting"|"starting"|"thinking" a task's state, but for its questions and its calls

---@class hh.Announcer: hh.ReportSink
---@field progress hh.TaskProgress
---@field stage hh.TaskStage
---@field questions integer open ones, on which the task waits
---@field private behind? integer the task that it waits for
---@field private marks table fields for all its frames
---@field private task hh.Task
---@field private list hh.TaskList
local Announcer = {}
Announcer.__index = Announcer

---@param task hh.Task
---@param marks? table its site's
---@return hh.Announcer
function Announcer.new(task, marks)
  local self = { task = task, list = task.bridge.agents.list, marks = marks or {}, stage = "queued", questions = 0 }
  self.progress = Progress.new()
  if marks then
    self.list:change(task.id, marks)
  end
  return setmetatable(self, Announcer)
end

---Speaks in chat as the agent.
---@param words string
---@param style? string
---@param continues? boolean it goes on from the agent's last message
---@param call? string the one that it tells of
function Announcer:say(words, style, continues, call)
  local task = self.task
  local fields = { task = task.id, fork = self.marks.fork, style = style, continues = continues, call = call }
  task.room:say(task.agent, words, fields)
end

---Tells everyone of one step.
---@param given table its fields, of which only the known ones pass
function Announcer:emit(given)
  local task = self.task
  local event = tables.merge(safe_event(given), self.marks, { _ai = "event", name = task.agent, task = task.id })
  event.from = event.kind == "start" and task.from.name or nil
  task.room:broadcast(event)
  task.room.events:emit("step", event)
  self.progress:hear(event)
  if event.kind == "result" then
    task.around:call_ended(event.call)
  end
  if event.kind == "tool" or event.kind == "result" then
    self:show_state()
  end
end

---For a report that can show no more, so that nothing runs unseen.
---@param status hh.TaskStatus
---@param words string
function Announcer:stop(status, words)
  self.task:stop(status, words)
end

---Tells everyone how the task stands, if that has changed.
---@private
function Announcer:show_state()
  local state = self.questions > 0 and "asking" or self.progress:is_running() and "running" or self.stage
  if not self.task.result then
    self.list:update(self.task.id, state, self.behind)
  end
end

---@param stage hh.TaskStage
---@param behind? integer the task that it waits for
function Announcer:enter(stage, behind)
  self.stage, self.behind = stage, behind
  self:show_state()
end

---@return table frame that tells members whether the task waits for an answer
function Announcer:asking_frame()
  return { _ai = "asking", name = self.task.agent, task = self.task.id, open = self.questions > 0 }
end

---Everyone learns that the task waits for an answer, though few see the question.
---@return table closable for when it has been answered
function Announcer:asking()
  local function count(change)
    local was_asking = self.questions > 0
    self.questions = self.questions + change
    if was_asking ~= (self.questions > 0) then
      self.task.room:broadcast(self:asking_frame())
      self:show_state()
    end
  end
  count(1)
  return fiber.defer(function()
    count(-1)
  end)
end

---@param seconds number that the task took
---@return table frame its one `done`
function Announcer:done_frame(seconds)
  local task = self.task
  local result = assert(task.result)
  return tables.merge({ files = {} }, task.outcome, self.marks, {
    _ai = "done",
    name = task.agent,
    task = task.id,
    status = result.status,
    text = throttle.clean(result.text),
    tokens = task.meter.tokens,
    cost = task.meter.cost,
    seconds = math.floor(seconds * 1000) / 1000,
  })
end

---@param frame table as `done_frame` gave it, with what the task's site has added
function Announcer:done(frame)
  self.list:finish(frame)
  self.task.room:broadcast(frame)
  self.task.room.events:emit("done", frame)
end

return Announcer
