-- `room.agents`: starting agents, and giving them jobs.
local model = require("hh.model")
local modules = require("hh.modules")
local names = require("hh.room.names")
local options = require("hh.util.options")
local profiles = require("hh.model.profiles")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

-- All that a room file's agent may have, so that one can be passed on whole.
local START_OPTIONS = tables.join(tables.keys(profiles.FIELDS), { "profile", "replies", "fallback", "drive", "sudo" })

---A question or a task that is not done yet.
---@class hh.OpenJob
---@field id integer
---@field agent string
---@field from string
---@field text string
---@field is_task boolean

---@class hh.JobFilter
---@field agent? string
---@field from? hh.Member
---@field id? integer

---@param room hh.Room
---@param all hh.Agents
---@return hh.AgentsHandle
return function(room, all)
  ---@class hh.AgentsHandle
  local agents = {}

  ---@return string[] those who are here
  function agents:names()
    return tables.keys(all.bridges)
  end

  ---The agent that a command means: the one named, or the only one.
  ---@param name? string
  ---@return string? agent
  ---@return string? problem
  function agents:choose(name)
    local here = tables.keys(all.bridges)
    local listed = table.concat(here, ", ")
    if not here[1] then
      return nil, "No agent is here. The owner starts one with /ai start."
    elseif name and not tables.find(here, name) then
      return nil, ("No agent is called %s.%s Here: %s."):format(text.brief(name, 40), text.suggest(name, here), listed)
    elseif not name and here[2] then
      return nil, ("Name the agent: %s."):format(listed)
    end
    return name or here[1]
  end

  ---What an agent can be started with.
  ---@return { profiles: string[], providers: string[], harnesses: string[] }?
  ---@return string? problem with models.toml
  function agents:choices()
    local known, problem = profiles.load(room.config.models)
    if not known then
      return nil, problem
    end
    return {
      profiles = tables.keys(known),
      providers = modules.names("providers"),
      harnesses = modules.names("harness"),
    }
  end

  ---@param name string
  ---@return boolean whether a member could be called that
  function agents:is_name(name)
    return names.check(name) == true
  end

  ---Returns once the agent has joined.
  ---@param name string
  ---@param given hh.AgentOptions
  ---@return boolean? ok
  ---@return string? problem
  function agents:start(name, given)
    options.check(given, START_OPTIONS, "start")
    return all:start(name, given)
  end

  ---@param from hh.Member
  ---@param agent string
  ---@param words string
  ---@param is_task boolean
  ---@return integer? id
  ---@return string? problem
  function agents:submit(from, agent, words, is_task)
    if not all.bridges[agent] then
      return nil, ("No agent is called %s."):format(agent)
    end
    return all.bridges[agent]:submit(from, words, is_task and "task" or "question")
  end

  ---Adds to the task that an agent is running, if the policy's `task` hook allows it.
  ---@param from hh.Member
  ---@param agent string
  ---@param words string
  ---@return boolean? ok
  ---@return string? problem
  function agents:steer(from, agent, words)
    if not all.bridges[agent] then
      return nil, ("No agent is called %s."):format(agent)
    end
    return all.bridges[agent]:steer(from, words)
  end

  ---@param filter? hh.JobFilter
  ---@return hh.OpenJob[] oldest first
  function agents:jobs(filter)
    return tables.map(all:tasks(filter), function(job)
      return { id = job.id, agent = job.agent, from = job.from.name, text = job.text, is_task = job.kind == "task" }
    end)
  end

  ---Cancels jobs, and waits until they are done.
  ---@param filter hh.JobFilter
  ---@param reason string
  ---@return integer count
  function agents:cancel(filter, reason)
    local chosen = all:tasks(filter)
    all:cancel(chosen, reason)
    return #chosen
  end

  ---Asks an agent about itself.
  ---@param agent? string for "models" alone it may be left out, which means the default profile's server
  ---@param about "profile"|"log"|"models"|"reset" the last has it forget its conversation
  ---@return string? answer
  ---@return string? problem
  function agents:query(agent, about)
    if not agent then
      local profile, problem = profiles.resolve({}, room.config.models)
      if not profile then
        return nil, problem
      end
      return model.listing(profile)
    elseif not all.bridges[agent] then
      return nil, ("No agent is called %s."):format(agent)
    end
    return all.bridges[agent]:query(about)
  end

  return agents
end
