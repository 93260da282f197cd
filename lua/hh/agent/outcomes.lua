-- How a task went, for harnesses that run an agent's program. Such programs exit 0 on most failures,
-- so what the gate saw comes first.
local failures = require("hh.model.failures")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local STDERR_BYTES = 16 * 1024

-- Exit codes for: no CA certificates; not executable; missing, or lacking a library; built for another CPU.
local CANNOT_RUN = { 1, 126, 127, 132 }

local outcomes = {}

---@param stream hh.Stream
---@return string its last bytes, once it has ended
function outcomes.tail(stream)
  local kept = ""
  for chunk in stream.read, stream do
    kept = (kept .. chunk):sub(-STDERR_BYTES)
  end
  return kept
end

---For a program that ended before its work did.
---@param title string
---@param code integer? nil if it had to be killed
---@param stderr string
---@param never_began? boolean
---@return "unusable"|"failed" status
---@return string text
function outcomes.of_exit(title, code, stderr, never_began)
  local cause = stderr:find("%S") and text.brief(text.last_line(stderr), 300) or "it gave no reason"
  if never_began and tables.find(CANNOT_RUN, code) then
    return "unusable", ("%s cannot run in this sandbox (%s)."):format(title, cause)
  end
  local how = not code and "had to be ended"
    or code > 128 and ("was killed by signal %d"):format(code - 128)
    or ("ended early, with exit code %d"):format(code)
  return "failed", ("%s %s: %s. /ai log has its output; give it the task again."):format(title, how, cause)
end

---Small models get the markup around a call wrong, and their server then passes it on as prose.
---@param answer string
---@return boolean
local function is_tool_call(answer)
  local bare = answer:gsub("^```json%s*", "")
  return bare:find("^[<{%[]") ~= nil and bare:find('{%s*"name"%s*:%s*"[%w_]+"%s*,%s*"arguments"%s*:') ~= nil
end

---@param work hh.Work
---@param title string
---@param seen { at_limit?: boolean, problem?: string } what the program said of itself
---@return string status
---@return string text
function outcomes.of_task(work, title, seen)
  local gate, answer = work.model, work.report:answer()
  if gate.no_tools then
    return "unusable", ("The model %s has no tool support, which %s needs."):format(work.profile.model, title)
  elseif gate.problem then
    return "failed", gate.problem
  elseif seen.at_limit then
    local limit = text.count(work.profile.max_turns, "turn")
    return "max_turns", ("It stopped at its limit of %s. Give it a follow-up, or raise max_turns."):format(limit)
  elseif seen.problem then
    return "failed", seen.problem
  elseif is_tool_call(answer) then
    return "failed", failures.TEXT_CALL
  end
  return "ok", answer
end

return outcomes
