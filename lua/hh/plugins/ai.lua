-- /ai: asking agents, and starting and stopping them.
local tables = require("hh.util.tables")
local text = require("hh.util.text")

---@param call hh.Call
---@return boolean? ok
---@return string? problem
local function address(call)
  local first, rest = call.text:match("^@?(%S*)%s*(.*)$")
  local named = tables.find(call.room.agents:names(), first) or rest:find("^!") and first:sub(1, 1) ~= "!"
  local agent, problem = call.room.agents:choose(named and first or nil)
  local bang, words = (named and rest or call.text):match("^(!?)(.*)$")
  words = text.trim(words)
  if words == "" then
    return nil, call.usage
  elseif not agent then
    return nil, problem
  end
  call.result.task, problem = call.room.agents:submit(call.member, agent, words, bang == "!")
  return call.result.task and true, problem
end

---Reads `/ai start`'s words, which come in any order. One that names both a harness and a profile, as `claude` does,
---is the profile unless another word is.
---@param call hh.Call
---@param choices { profiles: string[], harnesses: string[] }
---@return { name?: string, source?: string, harness?: string, allow?: boolean }?
local function start_words(call, choices)
  local words, either, index = {}, {}, 1
  while call.args[index] do
    local word = call.args[index]
    local key = word == "as" and "name"
      or word == "allow" and "allow"
      or (word == "plain" or tables.find(choices.harnesses, word)) and "harness"
      or "source"
    index = index + (key == "name" and 2 or 1)
    if key == "harness" and (tables.find(choices.profiles, word) or call.room.config.agents[word]) then
      table.insert(either, word)
    elseif words[key] or not call.args[index - 1] then
      return nil
    else
      words[key] = call.args[index - 1]
    end
  end
  words.source = words.source or table.remove(either, 1)
  words.harness = words.harness or table.remove(either, 1)
  return not either[1] and words or nil
end

---What a word stands for: an agent in the room file, a profile, a provider, or else a model.
---@param room hh.RoomHandle
---@param choices { profiles: string[], providers: string[] }
---@param source? string
---@return hh.AgentOptions options
---@return string name
local function options_for(room, choices, source)
  local absent = tables.filter(tables.keys(room.config.agents), function(name)
    return not room.members[name]
  end)
  source = source or absent[1]
  local key = tables.find(choices.profiles, source) and "profile"
    or tables.find(choices.providers, source) and "provider"
  if room.config.agents[source] then
    return room.config.agents[source], tostring(source)
  elseif key and source then
    return { [key] = source }, room.agents:is_name(source) and source or "oracle"
  end
  local name = source and room.members.oracle and source:match("([%w.-]+)[^/]*$")
  return { model = source }, name and name:sub(1, 28) or "oracle"
end

---@param call hh.Call
---@return string|boolean|nil
---@return string? problem
local function start(call)
  local room = call.room
  local choices, unreadable = room.agents:choices()
  local words = choices and start_words(call, choices)
  if not (choices and words) then
    return nil, unreadable or call.usage
  end
  local options, name = options_for(room, choices, words.source)
  name = words.name or name
  if tables.find(room.commands:subcommands("ai"), name) or room.members[name] then
    return nil, ("The name %s is taken. Add `as NAME` to give this agent another."):format(name)
  end
  local ok, problem = room.agents:start(name, tables.merge(options, { harness = words.harness }))
  if not ok then
    return nil, ("Cannot start %s: %s"):format(name, problem)
  end
  call.result.name = name
  if words.allow then
    return room:command("/grant " .. name, call)
  end
  return true
end

---@param call hh.Call
---@return string
local function list(call)
  local room = call.room
  local lines = tables.map(room.agents:names(), function(name)
    local jobs = room.agents:jobs({ agent = name })
    local doing = jobs[1] and ("working on %q, %d queued"):format(text.brief(jobs[1].text, 40), #jobs - 1) or "idle"
    local tier = room.rights:has(name, "drive") and "has drive" or "advises only"
    return room.members[name]
      and ("%s: %s; %s; %s"):format(name, room.agents:query(name, "profile") or "no answer", tier, doing)
  end)
  return lines[1] and table.concat(lines, "\n") or select(2, room.agents:choose())
end

---A command about one agent.
---@param run fun(call: hh.Call, agent: string): any, string?
---@return fun(call: hh.Call): any, string?
local function for_agent(run)
  return function(call)
    local agent, problem = call.room.agents:choose(call.args[1])
    if call.args[2] then
      return nil, call.usage .. ". To ask a question that starts with this word, name the agent first."
    elseif not agent then
      return nil, problem
    end
    return run(call, agent)
  end
end

---@param plugin hh.Plugin
return function(plugin)
  local room = plugin.room
  ---@type hh.Complete
  local function agents(_, args)
    return args[1] and {} or room.agents:names()
  end

  plugin:command({
    name = "ai",
    usage = "[NAME] QUESTION | [NAME] !TASK",
    summary = "Ask an agent, or give it a task. With drive it acts in the sandbox; without, it advises.",
    complete = agents,
    run = address,
  })

  plugin:command({
    name = "ai start",
    usage = "[PROFILE|MODEL] [HARNESS] [allow] [as NAME]",
    summary = "Start an agent. `allow` grants it drive.",
    privileged = true,
    complete = function()
      local choices = room.agents:choices() or { profiles = {}, harnesses = {} }
      return tables.join(choices.profiles, choices.harnesses, { "rehearsal", "allow" })
    end,
    run = start,
  })

  plugin:command({
    name = "ai stop",
    usage = "[NAME]",
    summary = "End an agent's tasks and send it away.",
    complete = agents,
    browser = true,
    privileged = true,
    run = for_agent(function(call, agent)
      local member = room.members[agent]
      room.agents:cancel({ agent = agent }, call.member.name .. " stopped the agent")
      member:remove(call.member.name .. " stopped this agent.")
    end),
  })

  plugin:command({
    name = "ai cancel",
    usage = "[NAME [TASK]]",
    summary = "Cancel an agent's running and queued tasks, or one by its number. Guests cancel only their own.",
    complete = agents,
    run = function(call)
      local id = tonumber((call.args[2] or ""):match("^%d+$"))
      if id then
        table.remove(call.args, 2)
      end
      return for_agent(function(_, agent)
        local filter = { agent = agent, from = not call.member.owner and call.member or nil, id = id }
        local count = room.agents:cancel(filter, call.member.name .. " cancelled it")
        return ("Cancelled %s."):format(text.count(count, "task"))
      end)(call)
    end,
  })

  plugin:command({ name = "ai list", summary = "List the agents, their models and their work.", run = list })

  plugin:command({
    name = "ai log",
    usage = "[NAME]",
    summary = "Show an agent's last task in full.",
    complete = agents,
    run = for_agent(function(_, agent)
      return room.agents:query(agent, "log")
    end),
  })

  plugin:command({
    name = "ai models",
    usage = "[NAME]",
    summary = "List the profiles, and the models on an agent's server.",
    complete = agents,
    run = function(call)
      local choices, problem = room.agents:choices()
      local agent, missing = room.agents:choose(call.args[1] or room.agents:names()[1])
      if not choices or call.args[1] and not agent then
        return nil, problem or missing
      end
      local models, cause = room.agents:query(agent, "models")
      return ("Profiles: %s\nModels: %s"):format(table.concat(choices.profiles, ", "), models or cause)
    end,
  })
end
