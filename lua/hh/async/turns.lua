-- Keeps a flood from one source from blocking the event loop. A read from a stream with bytes in hand does not
-- wait, so a loop over one would otherwise work through all of them at once.
local fiber = require("hh.async.fiber")

local TURN_SECONDS = 0.005

---Makes a function that calls `fn`, and lets the others run whenever such calls have used up a turn.
---@return fun(fn: function, ...: any): any
return function()
  local spent = 0
  return function(fn, ...)
    local started = fiber.now()
    local result = fn(...)
    spent = spent + fiber.now() - started
    if spent > TURN_SECONDS then
      spent = 0
      fiber.sleep(0.001)
    end
    return result
  end
end
