-- A task's time limit. It stands still while the task waits for a person.
local Condition = require("hh.async.condition")
local fiber = require("hh.async.fiber")

---@class hh.Clock
---@field private deadline number
---@field private stops integer under way
---@field private stopped_at number
---@field private resumed hh.Condition
local Clock = {}
Clock.__index = Clock

---@param seconds number
---@return hh.Clock
function Clock.start(seconds)
  return setmetatable({ deadline = fiber.now() + seconds, stops = 0, resumed = Condition.new() }, Clock)
end

---@return table closable that lets the clock run again
function Clock:stop()
  if self.stops == 0 then
    self.stopped_at = fiber.now()
  end
  self.stops = self.stops + 1
  return fiber.defer(function()
    self.stops = self.stops - 1
    if self.stops == 0 then
      self.deadline = self.deadline + fiber.now() - self.stopped_at
      self.resumed:notify()
    end
  end)
end

---@param seconds number
function Clock:extend(seconds)
  self.deadline = self.deadline + seconds
end

---Waits until the time is up.
function Clock:await_end()
  while self.stops > 0 or fiber.now() < self.deadline do
    if self.stops > 0 then
      self.resumed:wait()
    end
    fiber.sleep(self.deadline - fiber.now())
  end
end

return Clock
