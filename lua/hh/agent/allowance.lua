-- A task's limits on its model calls and its time. At either, a person at a screen is asked whether it may go on,
-- and a yes gives it as much again.
local Clock = require("hh.agent.clock")
local Mutex = require("hh.async.mutex")
local fiber = require("hh.async.fiber")
local text = require("hh.util.text")

local ANSWER_SECONDS = 540 -- an agent gives up on a request that the gate holds for 600

---@class hh.Allowance
---@field clock hh.Clock
---@field private task hh.Task
---@field private turns integer model calls that are left
---@field private asking hh.Mutex
local Allowance = {}
Allowance.__index = Allowance

---@param task hh.Task which has a profile
---@return hh.Allowance
function Allowance.start(task)
  local self = setmetatable({ task = task, turns = task.profile.max_turns, asking = Mutex.new() }, Allowance)
  self.clock = Clock.start(task.profile.timeout)
  task.scope:spawn(self.watch_clock, self)
  return self
end

---@private
---@param limit string
---@return boolean yes
function Allowance:may_go_on(limit)
  local task, options = self.task, { screens = true, timeout = ANSWER_SECONDS }
  local question = ("%s has reached its limit of %s on task %d. Let it go on for as long again?"):format(
    task.agent,
    limit,
    task.id
  )
  for _, member in pairs(task.room.members) do
    if member:has_screen() and task.room:may_answer(member, question, options) then
      return fiber.timeout(ANSWER_SECONDS, task.ask, task, question, options) == true
    end
  end
  return false
end

---@package
function Allowance:watch_clock()
  local seconds, total = self.task.profile.timeout, 0
  repeat
    self.clock:await_end()
    self.clock:extend(seconds)
    total = total + seconds
    local _ <close> = self.asking:lock()
  until not self:may_go_on(("%g s"):format(seconds))
  self.task:stop(
    "failed",
    ("It timed out after %g s. Give it a smaller task, or raise the agent's timeout."):format(total)
  )
end

---@package
function Allowance:count_turn()
  local task = self.task
  local _ <close> = self.asking:lock()
  local limit = text.count(task.profile.max_turns, "turn")
  if self.turns == 0 and self:may_go_on(limit) then
    self.turns = self.turns + task.profile.max_turns
  elseif self.turns == 0 then
    task:stop(
      "max_turns",
      ("It stopped at its limit of %s, max_turns. To answer: /ai %s !go on"):format(limit, task.agent)
    )
  end
  self.turns = self.turns - 1
end

---Counts a model call. It waits while a person is asked about either limit, and a no stops the task.
function Allowance:take_turn()
  self.task.scope:spawn(self.count_turn, self):join() -- the question outlasts an agent that hangs up and tries again
end

---A call that failed is no turn.
function Allowance:refund_turn()
  self.turns = self.turns + 1
end

return Allowance
