-- Notices that the helper has stopped answering, and that it has begun again. An idle link costs nothing:
-- only a frame that goes unanswered is followed by a beat.
local Condition = require("hh.async.condition")
local fiber = require("hh.async.fiber")
local uv = require("luv")

local ANSWER_MS = 1000

---@class hh.Liveness
---@field private since? integer when the oldest unanswered frame was sent, by the loop's clock
---@field private start_timer? fun() is set while the watch's timer is stopped
---@field private answered hh.Condition
local Liveness = {}
Liveness.__index = Liveness

---@return hh.Liveness
function Liveness.new()
  return setmetatable({ answered = Condition.new() }, Liveness)
end

function Liveness:sent()
  self.since = self.since or uv.now()
  if self.start_timer then
    self.start_timer()
  end
end

function Liveness:heard()
  self.since = nil
  self.answered:notify()
end

---Waits until the helper says something.
function Liveness:await_answer()
  while self.since do
    self.answered:wait()
  end
end

---Runs until it is cancelled.
---@param beat fun()
---@param on_stall fun() a beat has gone unanswered too. It may wait
function Liveness:watch(beat, on_stall)
  local timer = assert(uv.new_timer())
  local _ <close> = fiber.defer(function()
    timer:close()
  end)
  while true do
    fiber.wait(function(wake)
      function self.start_timer()
        self.start_timer = nil
        timer:start(ANSWER_MS, 0, wake)
      end
      if self.since then
        self.start_timer()
      end
      return function()
        self.start_timer = nil
      end
    end)
    local unanswered = self.since
    if unanswered then
      beat()
    end
    while unanswered and self.since == unanswered do
      fiber.timeout(ANSWER_MS / 1000, self.answered.wait, self.answered)
      if self.since == unanswered then
        on_stall()
      end
    end
  end
end

return Liveness
