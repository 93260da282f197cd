-- A task's time limit. It stands still while the task waits for a person.
local Condition = require("hh.async.condition")
local fiber = require("hh.async.fiber")

---@class hh.Clock
---@field private seconds number
---@field private deadline number
---@field private stops integer under way
---@field private stopped_at number
---@field private resumed hh.Condition
local Clock = {}
Clock.__index = Clock

---@param seconds number
---@return hh.Clock
function Clock.start(seconds)
  local self = { seconds = seconds, deadline = fiber.now() + seconds, stops = 0, resumed = Condition.new() }
  return setmetatable(self, Clock)
end

---@return table that calls `resume` when it is closed
function Clock:stop()
  if self.stops == 0 then
    self.stopped_at = fiber.now()
  end
  self.stops = self.stops + 1
  return fiber.defer(function()
    self:resume()
  end)
end

---Ends one stop.
function Clock:resume()
  if self.stops == 1 then
    self.deadline = self.deadline + fiber.now() - self.stopped_at
    self.resumed:notify()
  end
  self.stops = math.max(self.stops - 1, 0)
end

---Runs `fn`, and cancels it when the time is up.
---@param fn function
---@return any ... its results, or nil and a message
function Clock:limit(fn)
  return fiber.race(fn, function()
    while self.stops > 0 or fiber.now() < self.deadline do
      if self.stops > 0 then
        self.resumed:wait()
      end
      fiber.sleep(self.deadline - fiber.now())
    end
    return nil, ("timed out after %g s"):format(self.seconds)
  end)
end

return Clock
