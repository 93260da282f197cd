-- Who may act in a workspace: one at a time, in the order in which they asked, so that a change has one author.
local Condition = require("hh.async.condition")
local tables = require("hh.util.tables")

---@class hh.WorkspaceLock
---@field private queue table[] the first holds it
---@field private changed hh.Condition
local Lock = {}
Lock.__index = Lock

---@return hh.WorkspaceLock
function Lock.new()
  return setmetatable({ queue = {}, changed = Condition.new() }, Lock)
end

---@return any
function Lock:holder()
  return self.queue[1]
end

---Waits until `holder` has it. Call `release` however this ends, or the holder stays in the queue.
---@param holder table such as a task
---@param on_wait? fun(ahead: any) gets each holder that it waits for
---@return boolean waited
function Lock:take(holder, on_wait)
  if not tables.find(self.queue, holder) then
    table.insert(self.queue, holder)
  end
  local ahead
  while self.queue[1] ~= holder do
    if ahead ~= self.queue[1] and on_wait then
      on_wait(self.queue[1])
    end
    ahead = self.queue[1]
    self.changed:wait()
  end
  return ahead ~= nil
end

---@param holder table
function Lock:release(holder)
  self.queue = tables.without(self.queue, holder)
  self.changed:notify()
end

return Lock
