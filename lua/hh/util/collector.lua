-- The pace of Lua's collector. Nearly all garbage is chunks of output, which die young.
local uv = require("luv")

local SLICE_NANOSECONDS = 1e6
local CREDIT_KIB = 64 * 1024 -- that one turn of the loop may allocate before Lua's own steps begin again
local OPENING_KIB = 10 * 1024 -- about what a room allocates until its sandbox is starting

local collector = {}

local holders = { bulk = 0, large = 0 }
local stop_slicing ---@type fun()?

---Collects in slices, between the turns of the loop. Lua's own step is as long as the last allocation was large, and a
---large table grows by megabytes at once.
---@return fun() stop
local function start_slicing()
  local each_turn, awake = assert(uv.new_prepare()), assert(uv.new_idle())
  local kept = collectgarbage("count")
  each_turn:start(function()
    if awake:is_active() or collectgarbage("count") > kept * (holders.bulk > 0 and 3 or 1.6) then
      local deadline, has_ended = uv.hrtime() + SLICE_NANOSECONDS, false
      while not has_ended and uv.hrtime() < deadline do
        has_ended = collectgarbage("step", 0)
      end
      if has_ended then
        kept = collectgarbage("count")
        awake:stop()
      else
        awake:start(function() end)
      end
    end
    collectgarbage("restart") -- which drops the last turn's credit
    collectgarbage("step", -CREDIT_KIB)
  end)
  each_turn:unref()
  awake:unref()
  return function()
    each_turn:close()
    awake:close()
  end
end

---Sets the pace that those who hold one need. With none, it is the usual one.
function collector.save_memory()
  if holders.large > 0 then
    collectgarbage("incremental", 160, 100, 10)
    stop_slicing = stop_slicing or start_slicing()
    return
  elseif stop_slicing then
    stop_slicing()
    stop_slicing = nil
  end
  -- The heap may grow by `young` percent between looks at what is young, and by `all` between looks at all of it.
  local young, all = holders.bulk > 0 and 60 or 20, holders.bulk > 0 and 200 or 28
  collectgarbage("generational", young, all)
  ---@diagnostic disable-next-line: param-type-mismatch
  collectgarbage("setpause", 100 + all) -- after a full look that freed little, Lua goes by this alone
end

---Has a room open without a collection, since most of what that makes is kept.
function collector.put_off()
  collectgarbage("step", -OPENING_KIB)
end

---@param kind "bulk"|"large"
---@return table
local function hold(kind)
  holders[kind] = holders[kind] + 1
  if holders[kind] == 1 then
    collector.save_memory()
  end
  return setmetatable({}, {
    __close = function()
      holders[kind] = holders[kind] - 1
      if holders[kind] == 0 then
        collector.save_memory()
      end
    end,
  })
end

---Takes larger steps until the result is closed. At the usual pace the chunks in a download's queues
---grow old, and going over the whole heap again and again takes most of hh's time.
---@return table
function collector.for_bulk()
  return hold("bulk")
end

---Works in small steps until the result is closed. The usual collector goes over the whole heap in one go, which with
---a large workspace's history in it would hold up every keystroke.
---@return table
function collector.for_large_heap()
  return hold("large")
end

---Going back to the usual pace takes one whole round at once, which is short only if the garbage has gone. So the
---last to hold the pace for a large heap calls this first.
---@param share fun() is called between the steps
function collector.clear_garbage(share)
  for _ = 1, 2 do -- the round under way has already marked some of it
    while holders.large == 1 and not collectgarbage("step", 0) do
      share()
    end
  end
end

return collector
