-- Keeps a durable history up to date with people's edits, once they pause. It does nothing while nothing changes.
local fiber = require("hh.async.fiber")

local PAUSE_SECONDS, LONGEST_SECONDS = 2, 30

---Runs until it is cancelled.
---@param history hh.History
---@param complain fun(problem: string) hears of the second failure in a row; one alone may be a restart of the link
return function(history, complain)
  local sandbox, failures = assert(history.sandbox), 0
  while true do
    sandbox:await_running()
    local saved, problem = history:save()
    failures = saved and 0 or failures + 1
    if failures == 2 then
      complain(problem --[[@as string]])
    end
    if not saved then
      fiber.sleep(math.min(PAUSE_SECONDS * 4 ^ (failures - 1), 20 * LONGEST_SECONDS))
    else
      fiber.timeout(next(history.tree.unwatched) and LONGEST_SECONDS or nil, function()
        while not history.stirred do
          history.bell:wait()
        end
      end)
      local deadline = fiber.now() + LONGEST_SECONDS
      history:has_news()
      repeat
        fiber.sleep(PAUSE_SECONDS)
      until not history:has_news() or fiber.now() > deadline
    end
  end
end
