-- Notices that the helper has stopped answering, and that it has begun again. An idle link costs nothing:
-- only a frame that goes unanswered is followed by a beat.
local Condition = require("hh.async.condition")
local fiber = require("hh.async.fiber")
local uv = require("luv")

local PATIENCE_MS = 1000

---@class hh.Silence
---@field private since? integer when the oldest unanswered frame was sent, by the loop's clock
---@field private arm? fun() starts the watch's timer, unless it runs
---@field private ended hh.Condition
local Silence = {}
Silence.__index = Silence

---@return hh.Silence
function Silence.new()
  return setmetatable({ ended = Condition.new() }, Silence)
end

function Silence:sent()
  self.since = self.since or uv.now()
  if self.arm then
    self.arm()
  end
end

function Silence:heard()
  self.since = nil
  self.ended:notify()
end

---Waits until the helper says something.
function Silence:await_end()
  while self.since do
    self.ended:wait()
  end
end

---Runs until it is cancelled.
---@param beat fun()
---@param on_silence fun() a beat has gone unanswered too. It may wait
function Silence:watch(beat, on_silence)
  local timer = assert(uv.new_timer())
  local _ <close> = fiber.defer(function()
    timer:close()
  end)
  while true do
    fiber.wait(function(wake)
      function self.arm()
        self.arm = nil
        timer:start(PATIENCE_MS, 0, wake)
      end
      if self.since then
        self.arm()
      end
      return function()
        self.arm = nil
      end
    end)
    local unanswered = self.since
    if unanswered then
      beat()
    end
    while unanswered and self.since == unanswered do
      fiber.timeout(PATIENCE_MS / 1000, self.ended.wait, self.ended)
      if self.since == unanswered then
        on_silence()
      end
    end
  end
end

return Silence
