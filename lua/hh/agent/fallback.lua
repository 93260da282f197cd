-- An agent's `fallback`: another provider, which stands in for as long as its own model server does not answer.
local fiber = require("hh.async.fiber")
local model = require("hh.model")
local profiles = require("hh.model.profiles")

local PROBE_SECONDS = 2

local fallback = {}

---@param profile hh.Profile
---@return boolean
function fallback.answers(profile)
  return fiber.timeout(PROBE_SECONDS, model.list, profile) ~= nil
end

---@param wanted hh.Profile
---@param provider string
---@param path? string of models.toml
---@return hh.Profile? profile with the same harness and limits
---@return string? problem
function fallback.profile(wanted, provider, path)
  local profile, problem = profiles.resolve({
    provider = provider,
    harness = wanted.harness,
    tools = wanted.tools,
    max_turns = wanted.max_turns,
    timeout = wanted.timeout,
    budget = wanted.budget,
  }, path)
  if profile then
    profile.replaces = wanted
  end
  return profile, problem
end

return fallback
