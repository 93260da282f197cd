-- Work that can wait, such as drawing for a crowd. One chore runs at each turn of the event loop, oldest
-- first, so a keystroke that arrives meanwhile waits for one at most.
local fiber = require("hh.async.fiber")
local uv = require("luv")

local chores = {}

local queue, first, last = {}, 1, 0
local idle ---@type uv.uv_idle_t?

local function run_next()
  local chore = queue[first]
  queue[first], first = nil, first + 1
  if idle and first > last then
    idle:close()
    idle, first, last = nil, 1, 0
  end
  fiber.guard(chore)
end

---@param chore fun() must not wait
function chores.add(chore)
  last = last + 1
  queue[last] = chore
  if not idle then
    idle = assert(uv.new_idle())
    idle:start(run_next)
  end
end

---Waits until the chores that are queued have run. What the fiber does next is a chore.
function chores.await_turn()
  fiber.wait(chores.add)
end

return chores
