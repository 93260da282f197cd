-- `room:tasks()` and `/tasks`.
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local LISTED, TEXT_BYTES = 20, 60
local STATES = { asking = "waiting for a yes", waiting = "waiting for the workspace" }
local STATUSES = { ok = "done", advised = "advice only", max_turns = "turn limit" }

---@param task hh.TaskSummary
---@return string
local function line_of(task)
  local facts = { task.status and (STATUSES[task.status] or task.status) or STATES[task.state] or task.state }
  if (task.files or 0) > 0 then
    local lines = task.added and (", +%d −%d"):format(task.added, task.removed) or ""
    table.insert(facts, text.count(task.files, "file") .. lines .. (task.undone and ", undone" or ""))
  end
  if (task.tokens or 0) > 0 then
    table.insert(facts, text.count(task.tokens, "token"))
  end
  if task.cost then
    table.insert(facts, text.dollars(task.cost))
  end
  local words = (task.kind == "task" and "!" or "") .. text.brief(task.text, TEXT_BYTES)
  local agent = task.name .. (task.fork and " in try " .. task.fork or "")
  return ("%d  %s to %s: %s · %s"):format(task.task, task.from, agent, words, table.concat(facts, " · "))
end

---@param house hh.House
return function(house)
  house.room.verbs:add("tasks", {
    command = "tasks",
    summary = "List the latest tasks, with their numbers, results and changes. With `all`, all that the room remembers.",
    direct = true,
    args = { "given?: { all?: boolean } -- for the command alone" },
    flags = { all = "all" },
    returns = "tasks: hh.TaskSummary[] -- oldest first",
    run = function(call)
      local list = house.agents.list
      for _, task in ipairs(list:shown_to(call.member)) do -- no `done` told what these changed
        local changes = task.state == "cut off" and not task.files and house.handle.changes:of(task.task)
        if changes then
          list:change(task.task, { files = #changes.files, undone = changes.undone })
        end
      end
      return list:shown_to(call.member)
    end,
    reply = function(call, tasks)
      local first = tables.at(call.values.given, "all") and 1 or math.max(#tasks - LISTED + 1, 1)
      local lines = tables.map(table.move(tasks, first, #tasks, 1, {}), line_of)
      if first > 1 then
        table.insert(lines, 1, ("/tasks all also lists %s."):format(text.count(first - 1, "earlier one")))
      end
      return lines[1] and table.concat(lines, "\n") or "No tasks yet. /ai !TASK gives one."
    end,
  })
end
