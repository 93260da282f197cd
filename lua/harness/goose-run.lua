-- Goose, started afresh for each task. It remembers only a summary of earlier tasks, and asks before no call.
--
--   podman exec -i hh-ROOM … goose run -i - --no-session -q --output-format stream-json --max-turns N
local fiber = require("hh.async.fiber")
local launch = require("harness.goose.launch")
local outcomes = require("hh.agent.outcomes")
local render = require("harness.goose.events")
local text = require("hh.util.text")

local LINE_BYTES = 16 * 1024 * 1024

---Shows Goose's events in the report, up to its last.
---@param stdout hh.Stream
---@param report hh.Report
---@return hh.GooseOutcome
local function follow(stdout, report)
  local seen = {}
  while not seen.complete do
    local line, _, code = stdout:line(LINE_BYTES)
    if line then
      render(line, report, seen)
    elseif code ~= "E2BIG" then -- an overlong line is passed over
      break
    end
  end
  return seen
end

---@type hh.Harness
return {
  needs = launch.NEEDS,

  run = function(work)
    local turns, remark = tostring(work.profile.max_turns), launch.remark()
    local arguments = { "run", "-i", "-", "--no-session", "-q", "--output-format", "stream-json", "--max-turns", turns }
    local goose, problem = work.spawn(launch.command(work, arguments), { env = launch.variables(work, "auto") })
    if not goose then
      return "failed", tostring(problem)
    elseif remark then
      work.report:note(remark)
    end
    goose.stdin:send(work.prompt)
    goose.stdin:shutdown()

    local errors = fiber.spawn(outcomes.tail, goose.stderr)
    local seen = follow(goose.stdout, work.report)
    if seen.complete then -- the engine is slow to tell of an exit, and the task's end stops Goose in any case
      goose.stderr:close()
    end
    local stderr = errors:join() or ""
    if stderr:find("%S") and seen.events then
      work.report:note("Goose's stderr: " .. text.trim(stderr))
    end
    if not (seen.complete or work.model.problem or seen.turn_limit or seen.problem) then
      return outcomes.of_exit("Goose", goose:wait(), stderr, work.model.calls == 0 and not seen.events)
    end
    return outcomes.of_task(work, "Goose", { at_limit = seen.turn_limit, problem = seen.problem })
  end,
}
