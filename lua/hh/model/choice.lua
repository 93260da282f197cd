-- The model that the user chose when `hh DIR` first asked. It serves agents that name none.
local frame = require("hh.core.frame")
local paths = require("hh.util.paths")
local stored = require("hh.util.stored")

local VERSION = 1

local choice = {}

---@return string
function choice.path()
  return paths.state("model.json")
end

---@return hh.ProfileOptions? empty if they chose none, or have not been asked
---@return string? problem
function choice.read()
  local chosen, problem = stored.read(choice.path(), VERSION, "profile")
  if not chosen or next(chosen) and (type(chosen.provider) ~= "string" or type(chosen.model) ~= "string") then
    local words = "%s cannot be read: %s. Delete it, and hh asks for a model again."
    return nil, words:format(choice.path(), problem or "it names no provider and model")
  end
  return { provider = chosen.provider, model = chosen.model }
end

---@param chosen? { provider: string, model: string }
---@return any ok
---@return string? problem
function choice.write(chosen)
  local profile = chosen and { provider = chosen.provider, model = chosen.model } or frame.object()
  return stored.write(choice.path(), VERSION, "profile", profile)
end

return choice
