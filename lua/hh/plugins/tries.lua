-- /try and /drop, and /ai plan and /ai go: an agent's work in a fork of the sandbox.
local tables = require("hh.util.tables")
local text = require("hh.util.text")

---@param word string?
---@return integer?
local function number(word)
  return math.tointeger(tonumber((word or ""):match("^%d+$") or ""))
end

---`/try [AGENT…] [xCOUNT] !TEXT`
---@param call hh.Call
---@param head string[] the words before the `!`
---@param task string
---@return integer[]? ids
---@return string? problem
local function start(call, head, task)
  local room, agents, count = call.room, {}, nil
  for _, word in ipairs(head) do
    local times = not room.members[word] and number(word:match("^x(%d%d?%d?)$"))
    local agent, problem = room.agents:choose((word:gsub("^@", "")))
    if times and count or not (times or agent) then
      return nil, times and call.usage or problem
    end
    count, agents[#agents + 1] = times or count, not times and agent or nil
  end
  local only, problem = room.agents:choose(agents[1])
  if not only then
    return nil, problem
  end
  return room.tries:start(call.member, agents[1] and agents or { only }, count or 1, task)
end

---@param call hh.Call
---@return string|boolean|nil
---@return string? problem
local function try(call)
  local before, task = call.text:match("^([^!]*)!(.*)$")
  local tries, head = call.room.tries, text.matches(before or call.text, "%S+")
  task = task and text.trim(task)
  local id = not call.room.members[head[1]] and number(head[1])
  local ids, problem
  if not (head[1] or task) then
    return tries:table(call.member) or "There is no try. /try !TASK starts one."
  elseif task == "" then
    return nil, call.usage
  elseif id and (task and not head[2] or not task and head[2] == "update" and not head[3]) then
    call.result.task, problem = tries:follow_up(call.member, id, task)
    return call.result.task and true, problem
  elseif id and not head[2] then
    ids, problem = tries:move(call.member, id)
  elseif task and not id then
    ids, problem = start(call, head, task)
  end
  call.result.tasks = ids
  return ids and true, not ids and (problem or call.usage) or nil
end

---@param call hh.Call
---@return boolean? ok
---@return string? problem
local function drop(call)
  local ids, dropped, problems = tables.map(call.args, number), {}, {}
  if not ids[1] or #ids ~= #call.args then
    return nil, call.usage
  end
  for _, id in ipairs(ids) do
    local ok, problem = call.room.tries:drop(call.member, id)
    table.insert(ok and dropped or problems, ok and id or problem)
  end
  if dropped[1] then
    local which = (dropped[2] and "tries " or "try ") .. table.concat(dropped, ", ")
    call.room:notice("info", ("%s dropped %s."):format(call.member.name, which))
  end
  return not problems[1] or nil, problems[1] and table.concat(problems, "\n")
end

---@param call hh.Call
---@return boolean? ok
---@return string? problem
local function plan(call)
  local agents = call.room.agents
  local first, rest = call.text:match("^@?(%S*)%s*(.*)$")
  local named = tables.find(agents:names(), first)
  local agent, problem = agents:choose(named and first or nil)
  local words = text.trim((named and rest or call.text):gsub("^!", "") --[[@as string]])
  if not agent or words == "" then
    return nil, problem or call.usage
  end
  call.result.task, problem = agents:plan(call.member, agent, words)
  return call.result.task and true, problem
end

---@param call hh.Call
---@return boolean? ok
---@return string? problem
local function go(call)
  local agent, problem = call.room.agents:choose(call.args[1])
  if call.args[2] then
    return nil, call.usage .. ". To ask a question that starts with this word, name the agent first."
  elseif agent then
    call.result.task, problem = call.room.agents:go(call.member, agent)
  end
  return call.result.task and true, problem
end

---@param plugin hh.Plugin
return function(plugin)
  local function agents()
    return plugin.room.agents:names()
  end
  plugin:command({
    name = "try",
    usage = "[AGENT…] [xCOUNT] !TEXT | TASK [!TEXT|update]",
    summary = "Have agents try a task, each in a fork of the sandbox; or go on with a try. Alone, it compares them.",
    complete = agents,
    run = try,
  })
  plugin:command({
    name = "drop",
    usage = "TASK…",
    summary = "For drivers: delete tries, with their forks.",
    complete = function(member)
      return tables.map(tables.pluck(plugin.room.tries:list(member), "id"), tostring)
    end,
    run = drop,
  })
  plugin:command({
    name = "ai plan",
    usage = "[NAME] TEXT",
    summary = "Have an agent read and propose a plan. It changes nothing.",
    complete = agents,
    run = plan,
  })
  plugin:command({
    name = "ai go",
    usage = "[NAME]",
    summary = "Have an agent carry out its plan, with the comments of drivers.",
    complete = agents,
    run = go,
  })
end
