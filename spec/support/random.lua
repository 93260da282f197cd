-- Seeds and rounds for property specs. By default each runs one round, on a fixed seed. HH_SEED picks
-- another, and HH_FUZZ_SECONDS goes on for that long, with the next seed in each round.
local busted = require("busted")
local fiber = require("hh.async.fiber")

local random = {
  seed = tonumber(os.getenv("HH_SEED")) or 1,
  seconds = tonumber(os.getenv("HH_FUZZ_SECONDS")),
}

function random.pick(list)
  return list[math.random(#list)]
end

function random.bytes(count, low, high)
  return (("."):rep(count):gsub(".", function()
    return string.char(math.random(low or 0, high or 255))
  end))
end

-- A spec that is tagged "random", and whose body is one round.
function random.it(name, round)
  busted.it(name .. " #random", function()
    local seed, deadline = random.seed, fiber.now() + (random.seconds or 0)
    local has_passed = false
    local _ <close> = setmetatable({}, {
      __close = function()
        return has_passed or print("To repeat this failure, set HH_SEED=" .. seed)
      end,
    })
    repeat
      math.randomseed(seed)
      round()
      fiber.sleep(0)
      seed = seed + 1
    until fiber.now() >= deadline
    has_passed = true
    if random.seconds then
      print(("%d rounds: %s"):format(seed - random.seed, name))
    end
  end)
end

return random
