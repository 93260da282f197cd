-- The pace of Lua's collector. Nearly all garbage is chunks of output, which die young.
local collector = {}

local holders = { bulk = 0, large = 0 }

---Sets the pace that those who hold one need. With none, it is the usual one.
function collector.save_memory()
  -- The heap may grow by `young` percent between looks at what is young, and by `all` between looks at all of it.
  local young, all = holders.bulk > 0 and 60 or 20, holders.bulk > 0 and 200 or 40
  if holders.large > 0 then
    -- A step is as long as the last allocation was large, and a large table grows by megabytes at once. So each byte
    -- buys the least work that Lua allows.
    collectgarbage("incremental", 120 + all, 1, 10)
  else
    collectgarbage("generational", young, all)
    ---@diagnostic disable-next-line: param-type-mismatch
    collectgarbage("setpause", 100 + all) -- after a full look that freed little, Lua goes by this alone
  end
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

---Call this for each short-lived handle. At the pace for a large heap a finalizer waits for 800 bytes to be allocated,
---which is more than a timer brings, so with timers alone the garbage would grow for ever.
function collector.note_handle()
  if holders.large > 0 then
    collectgarbage("step", 2) -- as if it took so many KiB
  end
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
