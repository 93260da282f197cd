-- A plugin: `/best TASK` has every agent with drive try it three times, and merges the smallest try that passes the
-- room's `sandbox.check`. Put it in ~/.config/hh/plugins/.
local hh = require("hh")

local TIMES = 3

---@param try hh.TaskResult
---@return integer lines that it adds or removes
local function size(try)
  return select(2, try.diff:gsub("\n[+-]", "")) - 2 * #try.files
end

---@param call hh.Call
---@return string? reply
---@return string? problem
local function best(call)
  local room, task, agents = call.room:as(call), call.text:gsub("^!", ""), {} -- with the caller's rights, and no more
  for _, agent in ipairs(room.agents:names()) do
    for _ = 1, call.room.rights:has(agent, "drive") and TIMES or 0 do
      table.insert(agents, agent)
    end
  end
  if task == "" then
    return nil, call.usage
  elseif not (agents[1] and room.config.sandbox.check) then
    return nil, "/best needs an agent with drive, and a sandbox.check in the room file."
  end

  local tries, winner = hh.parallel(agents, function(agent)
    return room:try(agent, task)
  end), nil
  for _, try in ipairs(tries) do
    local passes = try.status == "ok" and try.files[1] and try.check and try.check.code == 0
    winner = passes and (not winner or size(try) < size(winner)) and try or winner
  end
  if not winner then
    return nil, tries[1].check and "No try passes the check. /try compares them." or tries[1].text
  end

  local merge, problem = room:merge(winner)
  if not (merge and merge.merged) then
    return nil, problem or "The best try conflicts with the workspace."
  end
  local rivals = {}
  for _, try in ipairs(tries) do
    rivals[#rivals + 1] = try ~= winner and try.task or nil
  end
  return ("Try %d is the smallest that passes. /drop %s deletes the others."):format(
    winner.task,
    table.concat(rivals, " ")
  )
end

---@param plugin hh.Plugin
return function(plugin)
  plugin:command({
    name = "best",
    usage = "TASK",
    summary = "Try a task several times, and merge the best.",
    run = best,
  })
end
