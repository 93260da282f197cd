-- Carries out one of a bridge's jobs. With drive and a lease, the harness acts in the sandbox. Without them, and
-- for a question, the model only advises.
local Clock = require("hh.agent.clock")
local failures = require("hh.model.failures")
local fiber = require("hh.async.fiber")
local model = require("hh.model")
local new_work = require("hh.agent.work")

local QUESTION_BYTES = 400 -- of an answer's end, where choices may follow the question

---Answers in chat alone.
---@param bridge hh.Bridge
---@param frame table
---@param report hh.Report
---@return string status
---@return string text
local function advise(bridge, frame, report)
  local is_task = frame._ai == "task"
  local problem = model.chat(bridge.profile, bridge.memory:advice(bridge.name, frame), report)
  if problem or report:answer() == "" then
    return "failed", problem or failures.EMPTY_REPLY
  end
  return is_task and "advised" or "ok", report:answer()
end

---@param bridge hh.Bridge
---@param job hh.BridgeJob
---@param lease hh.LeaseFrame
---@param report hh.Report
---@param kept? hh.Kept
---@return hh.Work
local function work_for(bridge, job, lease, report, kept)
  if kept and bridge.keeper.lost then
    report:note(("The last conversation is gone (%s), so I go on from a summary of it."):format(bridge.keeper.lost))
  end
  bridge.keeper.lost = nil
  local prompt = bridge.memory:prompt(job.frame.text, kept and kept.used)
  if kept then
    kept.used = true
  end
  return new_work(bridge, job, {
    profile = bridge.profile,
    sandbox = bridge.status,
    lease = lease,
    prompt = prompt,
    conversation = kept and kept.state,
    report = report,
  })
end

---What a task needs before it acts: drive, the harness's conversation if it keeps one, and a lease.
---@param bridge hh.Bridge
---@param id integer a task's
---@param report hh.Report
---@param is_retry? boolean
---@return { lease?: hh.LeaseFrame, kept?: hh.Kept, refusal?: string, problem?: string }
local function prepare(bridge, id, report, is_retry)
  while bridge.granted and bridge.status.state == "starting" do
    bridge.changed:wait()
  end
  if not bridge.granted then
    return { refusal = ("I do not have drive (/grant %s)"):format(bridge.name) }
  end
  local harness, kept, status, words = bridge.runner:keeping(), nil, nil, nil
  if harness then
    kept, status, words = bridge.keeper:take(harness, bridge.profile, bridge.status)
  end
  if status == "refused" or not bridge.granted then
    return { refusal = words or "it does not have drive" }
  elseif status == "failed" then
    return { problem = words }
  elseif status == "unusable" then
    local problem = bridge.runner:fall_back(tostring(words), report)
    if problem then
      return { problem = problem }
    end
  end
  local used = kept and kept.harness or bridge.runner:harness()
  local request = { _lease = "request", task = id, profile = bridge.profile, tag = kept and kept.tag }
  request.asks = used and used.asks
  local answer = bridge:call(request, function(frame)
    return frame.task == id and (frame._lease == "granted" or frame._lease == "refused")
  end)
  if answer.kind == "stale" and not is_retry then -- it ended while the task was on its way
    return prepare(bridge, id, report, true)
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

---@param bridge hh.Bridge
---@param job hh.BridgeJob
---@param report hh.Report
---@return string status
---@return string text
return function(bridge, job, report)
  local frame, keeper = job.frame, assert(bridge.keeper)
  local _ <close> = fiber.defer(function()
    job.returned = true
    keeper:rest()
    if bridge.runner.unusable then
      keeper:drop("it could not be used")
    end
  end)
  bridge:retry_model()
  local declines = frame._ai == "task" and model.provider(bridge.profile).declines
  local excuse = declines and declines(bridge.profile, frame.text)
  if excuse then
    return "failed", excuse
  end
  local ready = frame._ai == "task" and prepare(bridge, frame.task, report) or {}
  local lease, kept = ready.lease, ready.kept
  job.acted = lease ~= nil
  if ready.problem then
    return "failed", ready.problem
  elseif ready.refusal then
    report:note(("Advice only: %s."):format(ready.refusal))
  end
  job.clock = Clock.start(bridge.profile.timeout)
  local status, words = job.clock:limit(function()
    if lease then
      return bridge.runner:act(work_for(bridge, job, lease, report, kept), kept and kept.harness)
    end
    return advise(bridge, frame, report)
  end)
  if not status then
    status, words = "failed", ("It %s. Give it a smaller task, or raise the agent's timeout."):format(words)
  end
  if lease and (status == "max_turns" or status == "ok" and ends_on_question(report:answer())) then
    report:note(("To answer: /ai %s !%s"):format(bridge.name, status == "ok" and "YOUR ANSWER" or "go on"))
  end
  return status, words
end
