-- Runs the room's own work around one task, and around each of its calls.
local tables = require("hh.util.tables")

---Work that the room does around each task that acts. All of it may wait. Calls may overlap.
---@class hh.TaskStep
---@field before fun(self, task: hh.Task) the agent has not been told yet
---@field before_call? fun(self, task: hh.Task, call: hh.ToolCall) it has had its yes, and has not run
---@field after_call? fun(self, task: hh.Task, call: hh.ToolCall) its result has come, or its processes are gone
---@field after fun(self, task: hh.Task) the task's processes are gone, and its `done` is not yet out

---@class hh.Around
---@field private task hh.Task
---@field private steps hh.TaskStep[] those whose `before` has run
---@field private calls hh.ToolCall[] those that may be running
---@field private ending? hh.Fiber runs the latest `after_call`s, once the earlier ones are done
local Around = {}
Around.__index = Around

---@param task hh.Task
---@return hh.Around
function Around.new(task)
  return setmetatable({ task = task, steps = {}, calls = {} }, Around)
end

---@param steps hh.TaskStep[]
function Around:before(steps)
  for _, step in ipairs(steps) do
    step:before(self.task)
    table.insert(self.steps, step)
  end
end

---@private
function Around:await_ending()
  while self.ending do
    self.ending:ended()
  end
end

---@param call hh.ToolCall
function Around:before_call(call)
  self:await_ending()
  for _, step in ipairs(self.steps) do
    if step.before_call then
      step:before_call(self.task, call)
    end
  end
  table.insert(self.calls, call)
end

---Has each step do something, and waits for that. It belongs to the sandbox, so that stopping the task does not cut it.
---@private
---@param method "after_call"|"after"
---@param call? hh.ToolCall
function Around:each(method, call)
  local task = self.task
  for _, step in ipairs(self.steps) do
    if step[method] and not task.sandbox.scope.cancelled then
      local running <close> = task.sandbox.scope:spawn(step[method], step, task, call)
      running:ended()
    end
  end
end

---It never waits. A stopped task's calls end only with the kill, whatever its agent reports.
---@param id string?
function Around:call_ended(id)
  local call = not self.task.result and tables.lookup(self.calls, "id", id)
  if not call then
    return
  end
  self.calls = tables.without(self.calls, call)
  local earlier, ending = self.ending, nil
  ending = self.task.fiber:spawn(function()
    if earlier then
      earlier:ended()
    end
    self:each("after_call", call)
    self.ending = self.ending ~= ending and self.ending or nil
  end)
  self.ending = ending
end

function Around:after()
  self:await_ending()
  for _, call in ipairs(self.calls) do
    self:each("after_call", call)
  end
  self:each("after")
end

return Around
