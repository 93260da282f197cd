-- Chooses and runs an agent's harness: its own, or `simple` once that has proved unusable in this sandbox.
local modules = require("hh.modules")
local tables = require("hh.util.tables")

local HARNESS_STATUSES = { "ok", "advised", "failed", "max_turns", "unusable" }

---@class hh.Runner
---@field unusable? string why the agent's own harness cannot work in this sandbox
---@field private profile hh.Profile
local Runner = {}
Runner.__index = Runner

---@param profile hh.Profile
---@return hh.Runner
function Runner.new(profile)
  return setmetatable({ profile = profile }, Runner)
end

---@return string of the harness in use
function Runner:name()
  return self.unusable and "simple" or self.profile.harness
end

---@return hh.Harness?
function Runner:harness()
  return (modules.find("harness", self:name()))
end

---@return hh.Harness? the agent's own, if it keeps a process between tasks
function Runner:keeping()
  local harness = not self.unusable and self:harness()
  return harness and harness.open and harness or nil
end

---The sandbox has gone, so the agent's own harness gets another try.
function Runner:retry()
  self.unusable = nil
end

---A harness may be the user's own, so its answer is checked.
---@param name string
---@param work hh.Work
---@param harness? hh.Harness by default, the one that has that name now
---@return string status
---@return string text
local function run_harness(name, work, harness)
  local problem
  if not harness then
    harness, problem = modules.find("harness", name)
  end
  if not harness then
    return "failed", problem --[[@as string]]
  end
  if work.lease.judged and not harness.asks then
    return "failed", ("Calls must be judged here, and the %s harness does not ask before a call."):format(name)
  end
  local status, words = harness.run(work)
  if not tables.find(HARNESS_STATUSES, status) or type(words) ~= "string" then
    local rule = "The %s harness must return a status (%s) and a text. Mend its run function."
    return "failed", rule:format(name, table.concat(HARNESS_STATUSES, ", "))
  end
  return status, words
end

---Gives up on the agent's harness until the next sandbox.
---@param why string
---@param report hh.Report
---@return string? problem if the agent has nothing to fall back to
function Runner:fall_back(why, report)
  if self.profile.tools == "approved" then
    return why .. " This agent has only approved tools, so it does not fall back to the shell."
  end
  self.unusable = why
  report:note(why .. " Falling back to the simple harness, which types into the shared shell.")
end

---@param work hh.Work
---@param harness? hh.Harness the one that opened the work's conversation
---@return string status
---@return string text
function Runner:act(work, harness)
  if not self.unusable then
    local status, words = run_harness(self.profile.harness, work, harness)
    if status ~= "unusable" then
      return status, words
    end
    local problem = self:fall_back(words, work.report)
    if problem then
      return "failed", problem
    end
  end
  return run_harness("simple", work)
end

return Runner
