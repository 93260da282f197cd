-- A task's meter: it asks the policy before each model call, and counts the tokens and their cost.
local fiber = require("hh.async.fiber")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

---@class hh.Meter: hh.Metering
---@field tokens integer of calls that have ended
---@field cost? number the same in dollars, if the model has a price
---@field estimated? boolean in part
---@field private task hh.Task
---@field private running table<hh.Usage, true>
local Meter = {}
Meter.__index = Meter

---@param task hh.Task
---@return hh.Meter
function Meter.new(task)
  return setmetatable({ task = task, tokens = 0, running = {} }, Meter)
end

---@private
---@param what "tokens"|"cost"
---@return number that the task's agent has used in this room, in earlier openings too
function Meter:spent(what)
  return self.task.room.journal:kept(what)[self.task.agent] or 0
end

---@param profile hh.Profile
---@return boolean allowed
---@return string? reason
function Meter:allow(profile)
  local task, under_way = self.task, 0
  if task.result then
    return false, "its task has ended"
  end
  for usage in pairs(self.running) do -- or calls side by side would all pass a budget
    local count = usage:count()
    under_way = under_way + count.input + count.output
  end
  local tokens = { task = self.tokens + under_way, room = self:spent("tokens") + under_way }
  local cost = profile.price and { task = self.cost or 0, room = self:spent("cost") }
  local fields = { agent = task.agent, model = profile.model, tokens = tokens, cost = cost, budget = profile.budget }
  local question = "Let %s call %s? It has used %d tokens on this task, and %d in this room."
    .. (cost and (" Those cost %s and %s."):format(text.dollars(cost.task), text.dollars(cost.room)) or "")
  local allowed, reason = task.room:decide("model", task.from, fields, function(options)
    return task:ask(question:format(task.agent, profile.model, tokens.task, tokens.room), options)
  end)
  return allowed, reason
end

---Adds a call to the sums, once.
---@private
---@param usage hh.Usage
function Meter:add(usage)
  local count, task = usage:count(), self.task
  local tokens = self.running[usage] and count.input + count.output or 0
  self.running[usage] = nil
  if tokens > 0 and task.profile.price then
    local cost = usage:cost(task.profile.price)
    self.cost = (self.cost or 0) + cost
    task.room.journal:keep("cost", task.agent, self:spent("cost") + cost)
  end
  if tokens > 0 then
    self.tokens = self.tokens + tokens
    task.room.journal:keep("tokens", task.agent, self:spent("tokens") + tokens)
    task.bridge.agents.list:change(task.id, { tokens = self.tokens, cost = self.cost })
    self.estimated = self.estimated or count.estimated
    task.announcer:emit(tables.merge(count, { kind = "usage" }))
  end
end

---@param usage hh.Usage
---@return table closable
function Meter:track(usage)
  self.running[usage] = not self.task.result or nil
  return fiber.defer(function()
    self:add(usage)
  end)
end

---@param words string
function Meter:note(words)
  self.task.announcer:say(words, "note")
  self.task.announcer:emit({ kind = "note", text = words })
end

---Counts the calls that the task's end is cutting off.
function Meter:close()
  for usage in pairs(tables.merge(self.running)) do
    self:add(usage)
  end
end

return Meter
