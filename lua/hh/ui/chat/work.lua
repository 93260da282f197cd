-- Agents' tasks while they run, as one viewer sees them: whose each is, its plan, and its commands' live output.
local tables = require("hh.util.tables")

local TAIL_LINES, TAIL_BYTES, MOST_TAILS = 4, 4096, 4

---@class hh.ui.Task
---@field id integer
---@field agent string
---@field from? string who gave it
---@field plan? hh.ui.Entry
---@field tails { call: any, bytes: string, entry?: hh.ui.Entry }[]

---@class hh.ui.Work
---@field private chat hh.ui.Chat
---@field private tasks hh.ui.Task[] oldest first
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
  return tables.first(self.tasks, function(task)
    return task.id == id
  end)
end

---@param name string
---@return hh.ui.Task? latest that this member gave
function Work:given_by(name)
  return table.remove(tables.filter(self.tasks, function(task)
    return task.from == name
  end))
end

---@param bytes string
---@return string
local function last_lines(bytes)
  local lines = {}
  for line in bytes:gmatch("[^\n]+") do
    tables.keep(lines, "  " .. line, TAIL_LINES)
  end
  return table.concat(lines, "\n")
end

---Puts a task's live output under its last message.
---@param id integer?
function Work:follow(id)
  local task = self:get(id)
  for _, tail in ipairs(task and task.tails or {}) do
    self.chat:remove(tail.entry)
    tail.entry = { task = id, style = "output", text = last_lines(tail.bytes), live = true }
    if tail.entry.text ~= "" then
      self.chat:add_under(tail.entry)
    end
  end
end

---@private
---@param task hh.ui.Task
---@param call any
---@return { call: any, bytes: string } tail
---@return integer index that it had
function Work:take_tail(task, call)
  for index, tail in ipairs(task.tails) do
    if tail.call == call then
      self.chat:remove(tail.entry)
      return table.remove(task.tails, index), index
    end
  end
  return { call = call, bytes = "" }, #task.tails + 1
end

---@param event table an `_ai` event
function Work:on_event(event)
  local task = self:get(event.task)
  if not task then
    task = { id = event.task, agent = event.name, tails = {} }
    table.insert(self.tasks, task)
  end
  if event.kind == "start" then
    task.from = event.from
  elseif event.kind == "result" then
    self:take_tail(task, event.call)
  elseif event.kind == "output" and event.text then
    local tail, index = self:take_tail(task, event.call)
    tail.bytes = (tail.bytes .. event.text):sub(-TAIL_BYTES):gsub("^[\x80-\xbf]+", "")
    if index <= MOST_TAILS then
      table.insert(task.tails, index, tail)
    end
    self:follow(task.id)
  elseif event.kind == "plan" and event.text then
    self.chat:remove(task.plan)
    task.plan = { from = task.agent, task = task.id, style = "plan", text = event.text }
    if event.text:find("%S") then
      self.chat:add(task.plan)
    end
    self:follow(task.id)
  end
end

---Its last plan stays in the chat.
---@param id integer
function Work:finish(id)
  local task = self:get(id)
  for _, tail in ipairs(task and task.tails or {}) do
    self.chat:remove(tail.entry)
  end
  self.tasks = tables.without(self.tasks, task)
end

return Work
