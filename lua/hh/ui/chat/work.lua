-- Agents' tasks while they are open, as one viewer sees them: whose each is, its plan, its commands' live
-- output, and what it waits for. A task in a try is known here, and shown by `hh.ui.Tries`.
local tables = require("hh.util.tables")

local TAIL_LINES, TAIL_BYTES, MOST_TAILS = 4, 4096, 4
local STATES = {
  queued = "is queued",
  asking = "waits for a yes",
  waiting = "waits for the workspace",
  starting = "is starting",
  thinking = "is thinking",
}

---@class hh.ui.Task
---@field id integer
---@field agent string
---@field from? string who gave it
---@field state? hh.TaskState
---@field fork? integer its try
---@field words? string its state, for a person
---@field plan? hh.ui.Entry
---@field tails { call: any, bytes: string, shown: string }[] each running command's latest output, and its last lines
---@field live hh.ui.Entry[] what it has in the chat only while it is open

---@class hh.ui.Work
---@field tasks hh.ui.Task[] oldest first
---@field private chat hh.ui.Chat
local Work = {}
Work.__index = Work

---@param chat hh.ui.Chat
---@return hh.ui.Work
function Work.new(chat)
  return setmetatable({ chat = chat, tasks = {} }, Work)
end

---@private
---@param id integer?
---@return hh.ui.Task?
function Work:get(id)
  return tables.lookup(self.tasks, "id", id)
end

---@private
---@param frame table an `_ai` frame
---@return hh.ui.Task
function Work:task_of(frame)
  local task = self:get(frame.task)
  if not task then
    task = { id = frame.task, agent = frame.name, tails = {}, live = {} }
    table.insert(self.tasks, task)
  end
  task.from, task.fork = frame.from or task.from, frame.fork or task.fork
  return task
end

---@param name string
---@return hh.ui.Task? latest that this member gave
function Work:given_by(name)
  return table.remove(tables.filter(self.tasks, function(task)
    return task.from == name
  end))
end

---@param fork integer
---@return hh.ui.Task? oldest that is open in that try
function Work:in_try(fork)
  return tables.lookup(self.tasks, "fork", fork)
end

---@return table<string, true> agents that have begun a task
function Work:agents()
  local agents = {}
  for _, task in ipairs(self.tasks) do
    agents[task.agent] = task.state ~= "queued" or agents[task.agent]
  end
  return agents
end

---Takes a task's live lines out of the chat.
---@param id integer?
function Work:hide_live(id)
  local live = tables.at(self:get(id), "live") or {}
  while live[1] do
    self.chat:remove(table.remove(live))
  end
end

---Puts each running command's output under its call, and the task's state under its last message.
---@param id integer?
function Work:show_live(id)
  local task = self:get(id)
  self:hide_live(id)
  if not task or task.fork then
    return
  end
  for _, tail in ipairs(task.tails) do
    local entry = { task = id, call = tail.call, style = "output", text = tail.shown, live = true }
    task.live[#task.live + 1] = tail.shown ~= "" and entry or nil
  end
  task.live[#task.live + 1] = task.words and { task = id, style = "note", text = task.words, live = true }
  for _, entry in ipairs(task.live) do
    self.chat:add_under(entry)
  end
end

---@param task hh.ui.Task
---@param call any
---@param output? string more of it; none once the call has ended
local function set_tail(task, call, output)
  local tail = tables.lookup(task.tails, "call", call)
  if not output then
    task.tails = tables.without(task.tails, tail)
  elseif tail or #task.tails < MOST_TAILS then
    task.tails[#task.tails + 1] = not tail and { call = call, bytes = "" } or nil
    tail = tail or task.tails[#task.tails]
    tail.bytes = (tail.bytes .. output):sub(-TAIL_BYTES):gsub("^[\x80-\xbf]+", "")
    local lines = {}
    for line in tail.bytes:gmatch("[^\n]+") do
      tables.keep(lines, "  " .. line, TAIL_LINES)
    end
    tail.shown = table.concat(lines, "\n")
  end
end

---@private
---@param task hh.ui.Task
---@param plan string
function Work:set_plan(task, plan)
  self.chat:remove(task.plan)
  task.plan = { from = task.agent, task = task.id, style = "plan", text = plan }
  if plan:find("%S") and not task.fork then
    self.chat:add(task.plan)
  end
end

---@param event table an `_ai` event
function Work:on_event(event)
  local task = self:task_of(event)
  if event.kind == "result" or event.kind == "output" and event.text then
    set_tail(task, event.call, event.kind == "output" and event.text or nil)
  elseif event.kind == "plan" and event.text then
    self:set_plan(task, event.text)
  else
    return
  end
  self:show_live(task.id)
end

---@param frame table a `state`. To a screen that comes late, it also brings the plan and the output so far.
function Work:on_state(frame)
  if frame.state == "done" or frame.state == "cut off" then
    return self:finish(frame.task)
  end
  local task, words = self:task_of(frame), STATES[frame.state]
  local behind = frame.behind and (", behind task %d"):format(frame.behind) or ""
  task.state = frame.state
  task.words = words and ("⋯ %s's %s %d %s%s"):format(task.agent, frame.kind or "task", task.id, words, behind)
  for _, step in ipairs(frame.steps or {}) do
    set_tail(task, step.call, step.output)
  end
  if frame.plan then
    self:set_plan(task, frame.plan)
  end
  self:show_live(task.id)
end

---Its last plan stays in the chat.
---@param id integer
function Work:finish(id)
  self:hide_live(id)
  self.tasks = tables.without(self.tasks, self:get(id))
end

return Work
