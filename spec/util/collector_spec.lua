local bounds = require("spec.support.bounds")
local chores = require("hh.async.chores")
local collector = require("hh.util.collector")
local fiber = require("hh.async.fiber")

describe("the collector, at its pace for a large heap,", function()
  local waits = {
    sleeps = function()
      fiber.sleep(0)
    end,
    ["shared turns"] = function(clock, share)
      clock:skip(1)
      share()
    end,
    chores = chores.await_turn,
  }

  for name, wait in pairs(waits) do
    it("keeps up with the garbage of " .. name, function()
      local clock <close> = bounds.clock()
      local _ <close> = collector.for_large_heap()
      collectgarbage()
      collectgarbage() -- what the first one finalised
      local start, most, share = collectgarbage("count"), 0, fiber.sharing()
      for round = 1, start * 50 // 1 do
        wait(clock, share)
        if round % 100 == 0 then
          chores.await_turn() -- sleeps of no length need not let the loop turn, which frees their timers
        end
        most = math.max(most, collectgarbage("count"))
      end
      assert.is_true(most < 3 * start, ("%.0f KiB grew to %.0f"):format(start, most))
    end)
  end

  it("keeps up with a script that never waits", function()
    local _ <close> = collector.for_large_heap()
    chores.await_turn()
    chores.await_turn()
    local start, most = collectgarbage("count"), 0
    for round = 1, 5000 do
      assert(("x"):rep(100 * 1024 + round))
      most = math.max(most, collectgarbage("count"))
    end
    assert.is_true(most < 3 * (start + 64 * 1024), ("%.0f KiB grew to %.0f"):format(start, most))
  end)
end)
