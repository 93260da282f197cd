-- Waiting for a task's end, for a script or a plugin.
local fiber = require("hh.async.fiber")
local tables = require("hh.util.tables")

---@class hh.TaskResult
---@field status hh.TaskStatus
---@field text string the answer, or the cause and the cure
---@field events hh.StepEvent[]
---@field task? integer its id, unless it was never queued
---@field tokens integer
---@field cost? number in dollars, if the model has a price
---@field seconds number
---@field files string[] the paths that it changed, relative to the workspace
---@field diff string those changes as a patch
---@field try? true it ran in a fork
---@field check? { code: integer, output: string } what `sandbox.check` said there

local await = {}

await.FAILED = { status = "failed", events = {}, tokens = 0, seconds = 0, files = {}, diff = "" }

---@param call hh.VerbCall
---@param task hh.Task which has just been given
---@param seconds? number after which it is cancelled. A try's start once it has its fork
---@return hh.TaskResult
function await.result(call, task, seconds)
  local events, steps, id, agent = task.room.events, {}, task.id, task.agent
  local _ <close> = events:on("step", function(step)
    steps[#steps + 1] = step.task == id and step or nil
  end)
  local ending = fiber.current():start(events.wait, events, "done", function(done)
    return done.task == id
  end)
  while task.bridge.site and not (task.sandbox or task.result) do
    task.bridge.agents.changed:wait()
  end
  local done, cause = fiber.timeout(seconds, ending.join, ending)
  if not done then
    local _, refusal = call.room:command(("/ai cancel %s %d"):format(agent, id), call)
    done = refusal and { text = ("It %s. %s"):format(cause, refusal) } or tables.merge((ending:join()))
    done.text = done.status == "cancelled" and ("It %s. It was cancelled."):format(cause) or done.text
  end
  local diff = tables.at(done, "files", 1) and call.room:as(call).changes:diff(id) or nil
  local result = tables.pick(done, { "status", "text", "tokens", "cost", "seconds", "files", "try", "check" })
  return tables.merge(await.FAILED, result, { task = id, events = steps, diff = diff })
end

return await
