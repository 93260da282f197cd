-- Keeps a link moving where the way into the sandbox holds back the end of a burst until more comes, or
-- cuts a connection that is idle. Beats come quickly after traffic, and ever more slowly without it.
local fiber = require("hh.async.fiber")
local uv = require("luv")

local QUICKEST_MS = 20

---@class hh.Heartbeat
---@field private hurry? fun() brings the next beat forward
local Heartbeat = {}
Heartbeat.__index = Heartbeat

---@return hh.Heartbeat
function Heartbeat.new()
  return setmetatable({}, Heartbeat)
end

---Call this for any traffic but beats.
function Heartbeat:note_traffic()
  if self.hurry then
    self.hurry()
  end
end

---Beats until it is cancelled.
---@param slowest number seconds
---@param beat fun(seconds: number) gets the time since the last, not counting any in which hh stood still
function Heartbeat:run(slowest, beat)
  local timer, pause = assert(uv.new_timer()), QUICKEST_MS
  local _ <close> = fiber.defer(function()
    timer:close()
  end)
  while true do
    fiber.wait(function(wake)
      timer:start(pause, 0, wake)
      function self.hurry()
        if pause > QUICKEST_MS then -- or steady traffic would put the beat off for ever
          pause = QUICKEST_MS
          timer:start(pause, 0, wake)
        end
      end
      return function()
        self.hurry = nil
      end
    end)
    local waited = pause / 1000
    pause = math.min(pause * 2, math.ceil(slowest * 1000))
    beat(waited)
  end
end

return Heartbeat
