-- Brings a bound within a spec's reach. Each call names the bound's real value, and fails if hh has another.
local fiber = require("hh.async.fiber")
local wait = require("spec.support.wait")

local bounds = {}

-- Until the result is closed, `:ring(seconds)` ends at once the sleeps and time-outs of just that length, once
-- there is one, and `:skip(seconds)` puts hh's clock forward.
function bounds.clock()
  local sleep, now, sleepers, skipped = fiber.sleep, fiber.now, {}, 0
  function fiber.now()
    return now() + skipped
  end
  function fiber.sleep(seconds)
    if seconds < 0.9 then
      return sleep(seconds)
    end
    fiber.race(function()
      sleep(seconds)
    end, function()
      fiber.wait(function(wake)
        sleepers[wake] = math.ceil(seconds)
        return function()
          sleepers[wake] = nil
        end
      end)
    end)
  end
  local clock = {}
  function clock.ring(_, seconds)
    wait(("a time-out of %d s"):format(seconds), function()
      local found
      for wake, length in pairs(sleepers) do
        found = length == seconds and (wake() or true) or found
      end
      return found
    end)
    sleep(0) -- those who were woken go first
  end
  function clock.skip(_, seconds)
    skipped = skipped + seconds
  end
  return setmetatable(clock, {
    __close = function()
      fiber.sleep, fiber.now = sleep, now
    end,
  })
end

-- The function of this file that holds the constant, and its place there.
local function holder(value, file, name, seen)
  if seen[value] then
    return nil
  end
  seen[value] = true
  local inner = {}
  if type(value) == "table" then
    inner = value
  elseif type(value) == "function" and debug.getinfo(value, "S").source == "@" .. file then
    for index = 1, debug.getinfo(value, "u").nups do
      local key, held = debug.getupvalue(value, index)
      if key == name then
        return value, index
      end
      inner[index] = key ~= "_ENV" and held or nil
    end
  end
  for _, held in next, inner do
    local found, index = holder(held, file, name, seen)
    if found then
      return found, index
    end
  end
end

-- Lowers a constant at the top of a module's file, until the result is closed.
function bounds.lowered(module, name, real, lower)
  local fn, index = holder(require(module), package.searchpath(module, package.path), name, {})
  assert(fn, ("%s has no %s"):format(module, name))
  require("luassert").equal(real, (select(2, debug.getupvalue(fn, index))))
  debug.setupvalue(fn, index, lower)
  return setmetatable({}, {
    __close = function()
      debug.setupvalue(fn, index, real)
    end,
  })
end

return bounds
