-- /ai steer and /ai reset: adding to an agent's running task, and starting its conversation afresh.
local tables = require("hh.util.tables")
local text = require("hh.util.text")

---@param call hh.Call
---@return boolean? ok
---@return string? problem
local function steer(call)
  local agents = call.room.agents
  local first, rest = call.text:match("^@?(%S*)%s*(.*)$")
  local named = tables.find(agents:names(), first)
  local agent, problem = agents:choose(named and first or nil)
  local words = text.trim(named and rest or call.text)
  if not agent or words == "" then
    return nil, problem or call.usage
  end
  return agents:steer(call.member, agent, words)
end

---@param call hh.Call
---@return boolean? ok
---@return string? problem
local function reset(call)
  local room = call.room
  local agent, problem = room.agents:choose(call.args[1])
  if not agent or call.args[2] then
    return nil, call.args[2] and call.usage or problem
  elseif not call.member:has("drive") then
    return nil, "Only a driver may make an agent forget its conversation. /drive asks for that."
  elseif room.agents:jobs({ agent = agent })[1] then
    return nil, ("%s is at work. Wait for it, or /ai cancel."):format(agent)
  end
  local done, cause = room.agents:query(agent, "reset")
  if not done then
    return nil, cause
  end
  room:notice("info", ("%s gave %s a new conversation."):format(call.member.name, agent))
  return true
end

---@param plugin hh.Plugin
return function(plugin)
  ---@type hh.Complete
  local function agents(_, args)
    return args[1] and {} or plugin.room.agents:names()
  end
  plugin:command({
    name = "ai steer",
    usage = "[NAME] TEXT",
    summary = "Add to the task that an agent is running.",
    complete = agents,
    run = steer,
  })
  plugin:command({
    name = "ai reset",
    usage = "[NAME]",
    summary = "Have an agent forget its earlier tasks, and start a new conversation.",
    complete = agents,
    run = reset,
  })
end
