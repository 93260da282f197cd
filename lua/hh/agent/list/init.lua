-- The room's list of tasks: the state of each, for every screen, and in the journal for later openings.
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local throttle = require("hh.core.throttle")

local MOST_TASKS, TEXT_BYTES = 500, 200
local OF_DONE = { "status", "tokens", "cost", "seconds", "added", "removed" }

---@alias hh.TaskState "queued"|"asking"|"waiting"|"starting"|"thinking"|"running"|"done"|"cut off"

---@class hh.TaskSummary
---@field task integer
---@field name string the agent
---@field from string
---@field kind "task"|"question"
---@field text string its start
---@field state hh.TaskState
---@field opening integer the room's, in which it was given
---@field time integer when, in seconds since 1970
---@field behind? integer the task that it waits for
---@field status? hh.TaskStatus once it is done, like the fields below
---@field tokens? integer
---@field cost? number dollars
---@field seconds? number
---@field files? integer how many it changed
---@field added? integer lines
---@field removed? integer lines
---@field undone? boolean
---@field try? true
---@field fork? integer the number of its try

---@class hh.TaskList
---@field private room hh.Room
---@field private count integer of tasks so far, in all openings
---@field package summaries table<integer, hh.TaskSummary> each is replaced, and never changed
---@field private told table<integer, string> what members last heard of each open one
local List = {}
List.__index = List

---@param room hh.Room
---@return hh.TaskList
function List.new(room)
  local self = setmetatable({ room = room, count = 0, summaries = {}, told = {} }, List)
  room.events:on("notice", function(notice)
    if notice.undone ~= nil and self.summaries[notice.task] then
      self:change(notice.task, { undone = notice.undone })
    end
  end)
  return self
end

---Takes in the tasks of earlier openings.
---@return hh.TaskSummary[] those that were open when hh last ended
function List:restore()
  for _, summary in pairs(self.room.journal:kept("tasks")) do
    self.summaries[summary.task], self.count = summary, math.max(self.count, summary.task)
  end
  return tables.map(tables.values(self.summaries), function(task)
    return task.state ~= "done" and task.state ~= "cut off" and self:change(task.task, { state = "cut off" }) or nil
  end)
end

---@param id integer which something that outlasts the journal has, so that no new task gets it
function List:skip_to(id)
  self.count = math.max(self.count, id)
end

---Changes what is known of a task, for later openings too.
---@param id integer
---@param fields table
---@return hh.TaskSummary
function List:change(id, fields)
  local summary = tables.merge(self.summaries[id], fields)
  summary.behind = nil
  self.summaries[id] = summary
  self.room.journal:keep("tasks", tostring(id), summary)
  return summary
end

---@param about { name: string, from: string, kind: "task"|"question", text: string }
---@return integer id of the new task
function List:add(about)
  self.count = self.count + 1
  local id, journal = self.count, self.room.journal
  local words = text.brief(throttle.clean(journal.mask(about.text)), TEXT_BYTES) -- a cut secret could not be masked
  self:change(
    id,
    tables.merge(about, { task = id, text = words, state = "queued", opening = journal.opening, time = os.time() })
  )
  for _, old in ipairs(tables.head(tables.keys(self.summaries), tables.size(self.summaries) - MOST_TASKS)) do
    if not self.told[old] then
      self.summaries[old] = nil
      journal:keep("tasks", tostring(old), nil)
    end
  end
  return id
end

---@param id integer
---@return hh.TaskSummary?
function List:get(id)
  return self.summaries[id]
end

---@param member hh.Member
---@return hh.TaskSummary[] oldest first
function List:shown_to(member)
  return tables.map(tables.values(self.summaries), function(summary)
    return self.room.journal:shows(member, summary.opening) and tables.merge(summary) or nil
  end)
end

---@private
---@param id integer
---@param more? table
---@return table
function List:frame(id, more)
  return tables.merge(self.summaries[id], more, { _ai = "state" })
end

---Tells everyone of an open task's state, if that has changed.
---@param id integer
---@param state hh.TaskState
---@param behind? integer
function List:update(id, state, behind)
  local news = ("%s %s"):format(state, behind)
  if self.summaries[id].state ~= "done" and self.told[id] ~= news then
    self.told[id], self.summaries[id] = news, tables.merge(self.summaries[id], { state = state })
    self.summaries[id].behind = behind
    self.room:broadcast(self:frame(id))
  end
end

---@param done table a task's `done` frame
function List:finish(done)
  self.told[done.task] = nil
  self:change(done.task, tables.merge(tables.pick(done, OF_DONE), { state = "done", files = #done.files }))
  self.room:broadcast(self:frame(done.task))
end

---Tells a new connection of each task that is open, or is in the chat that it got.
---@param client hh.Client
---@param open hh.Task[]
function List:repeat_to(client, open)
  local wanted = {}
  for _, said in ipairs(self.room.history) do
    if self.summaries[said.task] then
      wanted[said.task] = {}
    end
  end
  for _, task in ipairs(open) do
    wanted[task.id] = task.announcer.progress:fields()
  end
  for _, id in ipairs(tables.keys(wanted)) do
    if self.room.journal:shows(client.member, self.summaries[id].opening) then
      client:deliver(self:frame(id, wanted[id]))
    end
  end
end

return List
