-- A seat's questions and tasks for agents.
local fiber = require("hh.async.fiber")
local tables = require("hh.util.tables")

---@class hh.TaskResult
---@field status hh.TaskStatus
---@field text string the answer, or the cause and the cure
---@field events hh.StepEvent[]
---@field task? integer its id, unless it was never queued
---@field tokens integer
---@field seconds number
---@field files string[] the paths that it changed, relative to the workspace
---@field diff string those changes as a patch

local jobs = {}

---@param fields table
---@return hh.TaskResult
local function result_of(fields)
  return tables.merge({ status = "failed", events = {}, tokens = 0, seconds = 0, files = {}, diff = "" }, fields)
end

---Gives an agent a job, and waits for its end.
---@param seat hh.Seat
---@param agent string
---@param words string
---@param seconds? number after which it is cancelled
---@return hh.TaskResult
function jobs.run(seat, agent, words, seconds)
  local named = tables.first(seat.members, function(member)
    return member.name == agent and member.kind == "agent"
  end)
  if not named then
    return result_of({ text = ("No agent is called %s."):format(agent) })
  end
  local queued, problem = seat:call(("/ai %s %s"):format(agent, words))
  if not (queued and queued.task) then
    return result_of({ text = problem or "The room gave the task no id." })
  end
  local record = seat:record_of(queued.task)
  local function is_done()
    return record.done
  end
  local done, cause, code = fiber.timeout(seconds, seat.await, seat, is_done)
  if code == "ETIMEDOUT" then
    local _, refusal = seat:call(("/ai cancel %s %d"):format(agent, record.id))
    local stopped = {
      status = refusal and "failed" or "cancelled",
      text = ("It %s. %s"):format(cause, refusal or "It was cancelled."),
    }
    done = record.done and record.done.status ~= "cancelled" and record.done or tables.merge(record.done, stopped)
  end
  done = done or { text = cause }
  local ending = tables.first(record.events, function(event)
    return event.kind == "end"
  end) or {}
  local shown = done.files and done.files[1] and seat:call("/diff " .. record.id) or {}
  return result_of({
    task = record.id,
    status = done.status,
    text = done.text,
    events = record.events,
    tokens = done.tokens or ending.tokens,
    seconds = done.seconds or ending.seconds,
    files = done.files,
    diff = shown.diff,
  })
end

return jobs
