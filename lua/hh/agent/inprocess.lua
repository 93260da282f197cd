-- Runs a bridge inside the room's own process.
local Bridge = require("hh.agent.bridge")
local fallback = require("hh.agent.fallback")
local model = require("hh.model")
local profiles = require("hh.model.profiles")

local inprocess = {}

---@param room hh.Room
---@param name string
---@param options hh.AgentOptions
---@return hh.Profile?
---@return string? problem
local function profile_for(room, name, options)
  local profile, problem = profiles.resolve(options, room.config.models)
  if not (profile and options.fallback) or fallback.answers(profile) then
    return profile, problem
  end
  local words = "No model server answers at %s, so %s uses %s until one does."
  room:notice("info", words:format(model.address(profile), name, options.fallback))
  return fallback.profile(profile, options.fallback, room.config.models)
end

---The models of the server that a bare `/ai start` would use.
---@param room hh.Room
---@return string? names
---@return string? problem
function inprocess.default_models(room)
  local profile, problem = profiles.resolve({}, room.config.models)
  if not profile then
    return nil, problem
  end
  local names, cause = model.list(profile)
  return names and table.concat(names, ", "), cause
end

---Returns once the agent has joined. It stays until it is sent away.
---@param room hh.Room
---@param name string
---@param options hh.AgentOptions
---@return boolean? ok
---@return string? problem
function inprocess.start(room, name, options)
  local profile, problem = profile_for(room, name, options)
  if not profile then
    return nil, problem
  end
  local bridge, running = Bridge.new(name, profile), nil
  local client, reason = room:join({ name = name, kind = "agent" }, function(frame)
    if frame._room == "bye" and running then
      running:cancel()
    else
      bridge:receive(frame)
    end
  end)
  if not client then
    return nil, reason
  end
  room.events:emit("agent", name, options)
  running = room.scope:start(function()
    local _ <close> = client
    bridge:run(function(frame)
      client:send(frame)
    end)
  end)
  return true
end

return inprocess
