-- `room.agents`: starting agents, and giving them work.
local await = require("hh.agent.await")
local model = require("hh.model")
local modules = require("hh.modules")
local names = require("hh.room.names")
local profiles = require("hh.model.profiles")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local COMPLETED_TASKS = 20 -- the latest

---A question or a task that is not done yet.
---@class hh.OpenJob
---@field id integer
---@field agent string
---@field from string
---@field text string
---@field is_task boolean

local AGENT, WORDS, FROM = "agent: string", "words: text", "from: hh.Member"
local FILTER = "{ agent?: string, from?: hh.Member, id?: integer }"

---Gives an agent a task or a question, and waits for its end.
---@param house hh.House
---@param call hh.VerbCall
---@param agent string
---@param words string
---@param is_task boolean
---@param seconds? number after which it is cancelled
---@return hh.TaskResult?
---@return string? problem
local function give(house, call, agent, words, is_task, seconds)
  if not words:find("%S") then
    return nil, "There are no words to give " .. agent .. "."
  end
  local id, problem = call.room.agents:submit(call.member, agent, text.trim(words), is_task)
  return id and await.result(call, house.agents:tasks({ id = id })[1], seconds), problem
end

---@param house hh.House
return function(house)
  local room, agents = house.room, house.agents
  local verb = room.verbs:group("agents", agents)

  function room.verbs.complete_task(member)
    local tasks, meanings = agents.list:shown_to(member), {}
    for _, task in ipairs(table.move(tasks, math.max(#tasks - COMPLETED_TASKS + 1, 1), #tasks, 1, {})) do
      meanings[tostring(task.task)] = task.kind == "task" and task.name .. ": " .. text.brief(task.text, 60) or nil
    end
    return tables.keys(meanings), meanings
  end

  ---Calls a method of an agent's bridge.
  ---@param agent string
  ---@param method string
  ---@param ... any
  local function tell(agent, method, ...)
    local bridge = agents.bridges[agent]
    if not bridge then
      return nil, ("No agent is called %s."):format(text.brief(tostring(agent), 40))
    end
    return bridge[method](bridge, ...)
  end

  ---@param filter? table whose `from` may be a name
  local function matching(filter)
    local from = filter and filter.from
    return agents:tasks(tables.merge(filter, { from = room.members[from] }))
  end

  room.verbs:add("task", {
    summary = "Gives an agent a task, and waits for its end. After `timeout` seconds, waiting included, it is cancelled.",
    args = { AGENT, WORDS, "given?: { timeout?: number }" },
    returns = "result: hh.TaskResult",
    otherwise = await.FAILED,
    line = function(agent, words)
      return ("/ai %s !%s"):format(agent, words)
    end,
    run = function(call, agent, words, given)
      return give(house, call, agent, words, true, given.timeout)
    end,
  })
  verb("ask", {
    summary = "Asks an agent a question, which never touches the sandbox, and waits. On a seat it is also `room:ask`.",
    args = { AGENT, WORDS },
    returns = "result: hh.TaskResult",
    otherwise = await.FAILED,
    line = function(agent, words)
      return ("/ai %s %s"):format(agent, words:gsub("^[%s!]+", ""))
    end,
    run = function(call, agent, words)
      return give(house, call, agent, words:gsub("^[%s!]+", ""), false)
    end,
  })
  verb("submit", {
    summary = "Queues a task or a question, and returns at once.",
    args = { FROM, AGENT, WORDS, "is_task: boolean" },
    returns = "id?: integer",
    run = function(_, from, agent, words, is_task)
      return tell(agent, "submit", from, words, is_task and "task" or "question")
    end,
  })
  verb("steer", {
    summary = "Adds to the task that an agent is running, if the policy's `task` hook allows it.",
    args = { FROM, AGENT, WORDS },
    returns = "ok?: boolean",
    direct = true,
    line = function(_, agent, words)
      return ("/ai steer %s %s"):format(agent, words)
    end,
    run = function(_, from, agent, words)
      return tell(agent, "steer", from, words)
    end,
  })
  verb("names", {
    returns = "names: string[] -- of those who are here",
    anyone = true,
    run = function()
      return tables.keys(agents.bridges)
    end,
  })
  verb("choose", {
    summary = "The agent that a command means: the one named, or the only one.",
    args = { "name?: string" },
    returns = "agent?: string",
    anyone = true,
    run = function(_, name)
      local here = tables.keys(agents.bridges)
      local listed = table.concat(here, ", ")
      if not here[1] then
        return nil, "No agent is here. The owner starts one with /ai start."
      elseif name and not agents.bridges[name] then
        return nil,
          ("No agent is called %s.%s Here: %s."):format(text.brief(name, 40), text.suggest(name, here), listed)
      elseif not name and here[2] then
        return nil, ("Name the agent: %s."):format(listed)
      end
      return name or here[1]
    end,
  })
  verb("choices", {
    summary = "What an agent can be started with.",
    returns = "choices?: { profiles: string[], providers: string[], harnesses: string[] }",
    run = function()
      local known, problem = profiles.load(room.config.models)
      local providers, harnesses = modules.names("providers"), modules.names("harness")
      return known and { profiles = tables.keys(known), providers = providers, harnesses = harnesses }, problem
    end,
  })
  verb("is_name", {
    args = { "name: string" },
    returns = "is_name: boolean -- a member could be called that",
    run = function(_, name)
      return names.check(name) == true
    end,
  })
  verb("start", {
    summary = "Returns once the agent has joined.",
    args = { "name: string", "given: hh.AgentOptions -- a room file's agent can be passed on whole" },
    options = tables.join(tables.keys(profiles.FIELDS), { "profile", "replies", "fallback", "drive", "sudo" }),
    returns = "ok?: boolean",
  })
  verb("jobs", {
    args = { "filter?: " .. FILTER },
    returns = "open: hh.OpenJob[] -- oldest first",
    run = function(_, filter)
      return tables.map(matching(filter), function(task)
        return {
          id = task.id,
          agent = task.agent,
          from = task.from.name,
          text = task.text,
          is_task = task.kind == "task",
        }
      end)
    end,
  })
  verb("cancel", {
    summary = "Cancels tasks and questions, and waits until they are done.",
    args = { "filter: " .. FILTER, "reason: string" },
    returns = "count: integer",
    run = function(_, filter, reason)
      local chosen = matching(filter)
      agents:cancel(chosen, reason)
      return #chosen
    end,
  })
  verb("query", {
    summary = "Asks an agent about itself.",
    args = {
      'agent?: string -- for "models" alone it may be left out, which means the default profile\'s server',
      'about: "profile"|"log"|"models"|"reset" -- the last has it forget its conversation',
    },
    returns = "answer?: string",
    run = function(_, agent, about)
      if agent then
        return tell(agent, "query", about)
      end
      local profile, problem = profiles.resolve({}, room.config.models)
      if not profile then
        return nil, problem
      end
      return model.listing(profile)
    end,
  })
end
