-- Goose, started afresh for each task. It remembers only a summary of earlier tasks, and asks before no call.
--
--   podman exec -i hh-ROOM … goose run -i - --no-session -q --output-format stream-json
local config = require("harness.goose.config")
local fiber = require("hh.async.fiber")
local harness = require("hh.harness")
local kept = require("harness.goose")
local render = require("harness.goose.events")
local text = require("hh.util.text")

local LINE_BYTES = 16 * 1024 * 1024
-- Goose cannot be told anything while it runs, so the name under which an edit is refused gives the reason.
local SPOILS = "refused_as_it_changes_line_endings_or_encoding_so_use_shell"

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
  needs = kept.needs,
  alias = kept.alias,
  session_files = kept.session_files,

  run = function(work)
    local remark, instructions = config.remark(), work.project():instructions(kept.agent.reads)
    local arguments = { "run", "-i", "-", "--no-session", "-q", "--output-format", "stream-json" }
    local argv, variables = kept.invocation(work, arguments, "auto", instructions)
    work.hold(function(made)
      local call = { name = made.name, arguments = made.arguments or {} }
      kept.agent.describe(call, {})
      return not harness.spoiling(call, work.read), SPOILS
    end)
    local goose, problem = work.spawn(argv, { env = variables })
    if not goose then
      return "failed", tostring(problem)
    elseif remark then
      work.report:note(remark)
    end
    goose.stdin:send(work.prompt)
    goose.stdin:shutdown()

    local errors = fiber.spawn(harness.tail, goose.stderr)
    local seen = follow(goose.stdout, work.report)
    if seen.complete then -- the engine is slow to tell of an exit, and the task's end stops Goose in any case
      goose.stderr:close()
    end
    local stderr = errors:join() or ""
    if stderr:find("%S") and seen.events then
      work.report:note("Goose's stderr: " .. text.trim(stderr))
    end
    if not (seen.complete or work.model.problem or seen.turn_limit or seen.problem) then
      return harness.exit_outcome("Goose", goose:wait(), stderr, work.model.calls == 0 and not seen.events)
    end
    return harness.task_outcome(work, "Goose", { at_limit = seen.turn_limit, problem = seen.problem })
  end,
}
