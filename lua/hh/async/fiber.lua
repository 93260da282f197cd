-- Straight-line code over luv. Fibers are coroutines in a tree: a fiber that ends, for any reason,
-- first runs its `<close>` variables, then cancels its children and waits for them.
local sys = require("hh.core.sys")
local tables = require("hh.util.tables")
local uv = require("luv")
local watchdog = require("hh.core.watchdog")

local fiber = {}

---Raised at every wait of a cancelled fiber, so a pcall cannot swallow a cancellation for long.
fiber.CANCELLED = setmetatable({}, {
  __tostring = function()
    return "cancelled"
  end,
})

---@class hh.Fiber
---@field done boolean
---@field cancelled boolean
---@field on_error? fun(trace: string) gets the uncaught errors of this fiber and those below it
---@field package parent? hh.Fiber
---@field package children table<hh.Fiber, true>
---@field package watchers table<function, true>
---@field package thread thread
---@field package shields integer
---@field package interrupt? function
---@field package parked? hh.Fiber[] the list in which it waits
---@field package awaited? boolean its error goes to whoever joins it
---@field package results table
local Fiber = {}
Fiber.__index = Fiber

local current ---@type hh.Fiber?
local root ---@type hh.Fiber?
local ready, first, last = {}, 1, 0
local last_error, last_trace

---@param owner hh.Fiber?
---@param trace string
local function report(owner, trace)
  while owner and not owner.on_error do
    owner = owner.parent
  end
  if not (owner and pcall(owner.on_error, trace)) then
    io.stderr:write("hh: ", trace, "\n")
  end
end

---@param next_fiber hh.Fiber
local function resume(next_fiber)
  current = next_fiber
  local ok, problem = watchdog.resume(next_fiber.thread)
  if not ok then
    report(next_fiber, tostring(problem))
  end
end

---From an event callback the queued fibers run at once; from a fiber, when that one waits.
local function run_ready()
  if current then
    return
  end
  while first <= last do
    local next_fiber = ready[first]
    ready[first], first = nil, first + 1
    resume(next_fiber)
  end
  current, first, last = nil, 1, 0
end

---@param next_fiber hh.Fiber
local function schedule(next_fiber)
  last = last + 1
  ready[last] = next_fiber
  run_ready()
end

---An xpcall handler that leaves the error as it is and keeps its first traceback, so that an error
---passed on from a child still shows where it began.
---@param problem any
---@return any
local function remember(problem)
  if problem ~= fiber.CANCELLED and problem ~= last_error then
    last_error, last_trace = problem, debug.traceback(tostring(problem), 2)
  end
  return problem
end

---Like pcall, but a cancellation passes through.
---@param fn function
---@param ... any
---@return boolean ok
---@return any ... the results, or the error and its traceback
function fiber.try(fn, ...)
  local results = table.pack(xpcall(fn, remember, ...))
  if results[1] then
    return table.unpack(results, 1, results.n)
  elseif results[2] == fiber.CANCELLED then
    error(fiber.CANCELLED)
  end
  last_error = nil
  return false, results[2], last_trace
end

---Calls a function that must not wait, and reports its error in place of raising it.
---@param fn function
---@param ... any
function fiber.guard(fn, ...)
  local ok, problem = xpcall(fn, remember, ...)
  if not ok and problem ~= fiber.CANCELLED then
    last_error = nil
    report(current or root, last_trace)
  end
end

---@return hh.Fiber
function fiber.current()
  if not current or current.thread ~= coroutine.running() then
    error("this call waits, so it must run in a fiber", 3)
  end
  return current
end

---The general way to wait. `arm` gets a function that wakes the fiber with results, and may return a
---function that undoes the arming; that one runs however the wait ends.
---@param arm fun(wake: fun(...)): function?
---@return any ...
function fiber.wait(arm)
  local self = fiber.current()
  if self.cancelled and self.shields == 0 then
    error(fiber.CANCELLED)
  end
  local results, parked
  local function wake(...)
    if not results then
      results = table.pack(...)
      if parked then
        schedule(self)
      end
    end
  end
  local undo = arm(wake)
  if not results then
    parked, self.interrupt = true, wake
    coroutine.yield()
    self.interrupt = nil
  end
  if undo then
    undo()
  end
  if self.cancelled and self.shields == 0 then
    error(fiber.CANCELLED)
  end
  return table.unpack(results, 1, results.n)
end

---Waits in a list until `unpark`. Unlike `wait` it allocates nothing, and every keystroke passes here thrice.
---@param list hh.Fiber[]
function fiber.park(list)
  local self = fiber.current()
  if not self.cancelled or self.shields > 0 then
    list[#list + 1], self.parked = self, list
    coroutine.yield()
  end
  if self.cancelled and self.shields == 0 then
    error(fiber.CANCELLED)
  end
end

---Wakes those who are in the list now, oldest first.
---@param list hh.Fiber[]
function fiber.unpark(list)
  for index = 1, #list do
    local waiter = list[index]
    last = last + 1
    ready[last], list[index], waiter.parked = waiter, nil, nil
  end
  run_ready()
end

local Deferred = {
  __close = function(self)
    fiber.shield(self[1])
  end,
}

local Shield = {
  __close = function(self)
    self[1].shields = self[1].shields - 1
  end,
}

---Runs `fn` to its end even if the fiber is cancelled meanwhile.
---@param fn function
---@param ... any
---@return any ...
function fiber.shield(fn, ...)
  local self = fiber.current()
  self.shields = self.shields + 1
  local _ <close> = setmetatable({ self }, Shield)
  return fn(...)
end

---Clean-up that may wait: `local _ <close> = fiber.defer(function() … end)`.
---@param fn function
---@return table
function fiber.defer(fn)
  return setmetatable({ fn }, Deferred)
end

---Waits until the fiber has ended, however it ends.
function Fiber:ended()
  if not self.done then
    fiber.wait(function(wake)
      self.watchers[wake] = true
      return function()
        self.watchers[wake] = nil
      end
    end)
  end
end

---@param self hh.Fiber
---@param results table what xpcall returned
local function finish(self, results)
  self.results, self.shields, self.cancelled = results, 1, true
  if not results[1] and results[2] ~= fiber.CANCELLED and not self.awaited then
    last_error = nil
    report(self, last_trace)
  end
  while next(self.children) do
    for child in pairs(self.children) do
      child:cancel()
    end
    next(self.children):ended()
  end
  self.done = true
  if self.parent then
    self.parent.children[self] = nil
  end
  for wake in pairs(self.watchers) do
    wake()
  end
end

---@param parent hh.Fiber?
---@param fn function
---@param arguments table
---@return hh.Fiber
local function create(parent, fn, arguments)
  local self = setmetatable({ children = {}, watchers = {}, shields = 0, done = false }, Fiber)
  -- The child of a fiber that has ended runs up to its first wait, so it closes what it was handed.
  self.cancelled = parent ~= nil and parent.results ~= nil
  self.parent = parent and parent.done and root or parent
  if self.parent then
    self.parent.children[self] = true
  end
  self.thread = coroutine.create(function()
    finish(self, table.pack(xpcall(fn, remember, table.unpack(arguments, 1, arguments.n))))
  end)
  debug.sethook(self.thread) -- it would inherit a hook that watches its creator
  return self
end

---Starts a child of this fiber. It works from event callbacks too.
---@param fn function
---@param ... any
---@return hh.Fiber
function Fiber:spawn(fn, ...)
  local child = create(self, fn, table.pack(...))
  schedule(child)
  return child
end

---Like `spawn`, but the child runs up to its first wait before this returns, which keeps order.
---@param fn function
---@param ... any
---@return hh.Fiber
function Fiber:start(fn, ...)
  if not current then
    return self:spawn(fn, ...)
  end
  local outer, child = current, create(self, fn, table.pack(...))
  resume(child)
  current = outer
  return child
end

---Starts a child of the running fiber.
---@param fn function
---@param ... any
---@return hh.Fiber
function fiber.spawn(fn, ...)
  return fiber.current():spawn(fn, ...)
end

---Asks the fiber to end, and returns at once.
function Fiber:cancel()
  self.cancelled = true
  if self.interrupt and self.shields == 0 then
    self.interrupt()
  elseif self.parked and self.shields == 0 then
    table.remove(self.parked, tables.find(self.parked, self))
    self.parked = nil
    schedule(self)
  end
end

---Cancels the fiber and waits until it has cleaned up.
function Fiber:close()
  self:cancel()
  local inside = current
  while inside and inside ~= self do
    inside = inside.parent
  end
  if not inside then -- a fiber cannot wait for its own ancestor
    fiber.shield(self.ended, self)
  end
end
Fiber.__close = Fiber.close

---Waits for the fiber's results, raising its error if it had one.
---@return any ... or nil, "cancelled", "ECANCELED"
function Fiber:join()
  self.awaited = true
  self:ended()
  if self.results[1] then
    return table.unpack(self.results, 2, self.results.n)
  elseif self.results[2] == fiber.CANCELLED then
    return nil, "cancelled", "ECANCELED"
  end
  error(self.results[2], 0)
end

---Waits until cancelled.
function fiber.forever()
  fiber.wait(function() end)
end

---A fiber that only holds children, for an object with work of its own.
---@param parent? hh.Fiber the running fiber by default
---@return hh.Fiber
function fiber.scope(parent)
  return (parent or fiber.current()):spawn(fiber.forever)
end

---Calls `fn` when this fiber ends, or sooner if the result is closed.
---@param fn fun() may wait
---@return hh.Fiber
function Fiber:at_end(fn)
  return self:start(function()
    local _ <close> = fiber.defer(fn)
    fiber.forever()
  end)
end

---The fiber that the program runs in.
---@return hh.Fiber
function fiber.root()
  return assert(root)
end

---Seconds on a clock that never goes back.
---@return number
function fiber.now()
  return uv.hrtime() / 1e9
end

---@param seconds number
function fiber.sleep(seconds)
  fiber.wait(function(wake)
    local timer = assert(uv.new_timer())
    uv.update_time()
    timer:start(math.ceil(math.min(math.max(seconds, 0), 1e9) * 1000), 0, wake)
    return function()
      timer:close()
    end
  end)
end

---For a long loop that may never have to wait. Call the result in each round: once the loop has run
---for a millisecond, it lets the event loop take a turn.
---@return fun()
function fiber.sharing()
  local since = fiber.now()
  return function()
    if fiber.now() - since > 0.001 then
      fiber.wait(function(wake)
        local idle = assert(uv.new_idle())
        idle:start(wake)
        return function()
          idle:close()
        end
      end)
      since = fiber.now()
    end
  end
end

---Runs the functions side by side and returns the results of the first to end. The rest are cancelled.
---@param ... function
---@return any ...
function fiber.race(...)
  local scope <close> = fiber.scope()
  local runners = { ... }
  local results = fiber.wait(function(wake)
    for _, fn in ipairs(runners) do
      scope:spawn(function()
        wake(table.pack(xpcall(fn, remember)))
      end)
    end
  end)
  if not results[1] then
    error(results[2], 0)
  end
  return table.unpack(results, 2, results.n)
end

---Runs `fn` in a child fiber, and cancels it after `seconds`.
---@param seconds number? nil for no limit
---@param fn function
---@param ... any
---@return any ... its results, or nil, a message and "ETIMEDOUT"
function fiber.timeout(seconds, fn, ...)
  if not seconds then
    return fn(...)
  end
  local arguments = table.pack(...)
  return fiber.race(function()
    return fn(table.unpack(arguments, 1, arguments.n))
  end, function()
    fiber.sleep(seconds)
    return nil, ("timed out after %g s"):format(seconds), "ETIMEDOUT"
  end)
end

---Calls `fn` on each item, at most `limit` at a time. One error cancels the rest and is raised.
---@generic T, U
---@param items T[]
---@param fn fun(item: T, index: integer): U
---@param limit? integer
---@return U[] results in the items' order
function fiber.map(items, fn, limit)
  local results, taken, busy = {}, 0, math.min(#items, math.max(limit or #items, 1))
  local workers = {}
  for i = 1, busy do
    workers[i] = function()
      while taken < #items do
        taken = taken + 1
        local index = taken
        results[index] = fn(items[index], index)
      end
      busy = busy - 1
      if busy > 0 then
        fiber.forever() -- the last worker to finish ends the race
      end
    end
  end
  if busy > 0 then
    fiber.race(table.unpack(workers))
  end
  return results
end

---Runs `fn` as the root fiber, with the event loop under it.
---@param fn fun(...): integer?
---@param ... any
---@return integer status
function fiber.main(fn, ...)
  sys.on_error(function(trace)
    report(root, trace)
  end)
  local main = create(nil, fn, table.pack(...))
  root = main
  main.watchers[uv.stop] = true
  schedule(main)
  uv.run()
  local stuck = not main.done
  if stuck then
    report(main, "every fiber is waiting for something that can no longer happen")
    main:cancel()
    uv.run()
  end
  -- luv crashes if a handle is still closing when the Lua state is freed.
  uv.walk(function(handle)
    if not handle:is_closing() then
      handle:close()
    end
  end)
  uv.run("nowait")
  if stuck or not main.results[1] then
    return 1
  end
  return main.results[2] or 0
end

return fiber
