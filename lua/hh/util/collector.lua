-- The pace of Lua's collector. Nearly all garbage is chunks of output, which die young.
local collector = {}

local bulk_jobs = 0

-- The heap may grow by `young` percent between looks at what is young, and by `all` between looks at all of it.
local function pace(young, all)
  collectgarbage("generational", young, all)
  ---@diagnostic disable-next-line: param-type-mismatch
  collectgarbage("setpause", 100 + all) -- after a full look that freed little, Lua goes by this alone
end

---The usual pace.
function collector.save_memory()
  pace(20, 40)
end

local function end_bulk()
  bulk_jobs = bulk_jobs - 1
  if bulk_jobs == 0 then
    collector.save_memory()
  end
end

---Takes larger steps until the result is closed. At the usual pace the chunks in a download's queues
---grow old, and going over the whole heap again and again takes most of hh's time.
---@return table
function collector.for_bulk()
  bulk_jobs = bulk_jobs + 1
  if bulk_jobs == 1 then
    pace(60, 200)
  end
  return setmetatable({}, { __close = end_bulk })
end

return collector
