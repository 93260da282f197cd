local fiber = require("hh.async.fiber")
local loop = require("spec.support.loop")
local uv = require("luv")

describe("the check on the event loop", function()
  local real = loop.SECONDS

  -- Uses twice the CPU time that one turn may.
  local function work(each_round)
    local clock <close> = loop.clock()
    local enough = clock() + 2 * loop.SECONDS
    while clock() < enough do
      each_round()
    end
  end

  local function watched(fn, ...)
    local _ <close> = loop.watch()
    fn(...)
  end

  setup(function()
    loop.SECONDS = 0.2
  end)

  teardown(function()
    loop.SECONDS = real
  end)

  it("fails work that never lets the loop turn, in the spec's fiber or in another", function()
    local function in_another()
      fiber.spawn(work, os.clock):join()
      fiber.sleep(0)
    end
    for _, stalled in ipairs({ work, in_another }) do
      assert.error_matches(function()
        watched(stalled, os.clock)
      end, "one turn of the event loop took .* the limit is 0.2 s")
    end
  end)

  it("fails a short turn that is too large a share of the whole", function()
    assert.error_matches(function()
      local _ <close> = loop.watch(1 / 15)
      local clock <close> = loop.clock()
      local enough = clock() + loop.SECONDS / 10
      repeat
      until clock() > enough
    end, "one turn of the event loop took .* the limit is 0.00")
  end)

  it("passes long work in pieces", function()
    assert.is_true(pcall(watched, work, fiber.sharing()))
  end)

  it("does not count the time in which the thread does not run", function()
    assert.is_true(pcall(watched, uv.sleep, 400))
  end)
end)
