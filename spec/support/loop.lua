-- Fails a spec in which one turn of this process's event loop is long, as that would hold up every keystroke:
--
--   local _ <close> = loop.watch()
--
-- It counts the CPU time of the loop's thread, which other programs' load does not add to. The spec's own work counts
-- too, so prepare a large input first.
local fs = require("hh.util.fs")
local uv = require("luv")

local is_sanitized = assert(fs.read("/proc/self/maps")):find("asan", 1, true) ~= nil

-- hh's longest turns take a fifth of this on a crowded machine. ASan's allocator makes them several times as long.
local loop = { SECONDS = is_sanitized and 2 or 0.5 }

-- Calling the result gives the CPU seconds of this thread, until it is closed.
function loop.clock()
  local fd = assert(uv.fs_open("/proc/thread-self/schedstat", "r", 0))
  return setmetatable({}, {
    __call = function()
      return tonumber(assert(uv.fs_read(fd, 64, 0)):match("%d+")) / 1e9
    end,
    __close = function()
      uv.fs_close(fd)
    end,
  })
end

-- A fast machine may do a case within the limit although it takes no turns at all. With `share`, no turn may take more
-- than that part of the whole case either, which holds at any speed.
function loop.watch(share)
  local clock, each_turn = loop.clock(), assert(uv.new_prepare())
  local first = clock()
  local last, longest = first, 0
  local function note()
    local now = clock()
    last, longest = now, math.max(longest, now - last)
  end
  each_turn:start(note)
  each_turn:unref()
  return setmetatable({}, {
    __close = function(_, failure)
      local _ <close> = clock
      note()
      each_turn:close()
      local limit = math.min(loop.SECONDS, share and share * (last - first) or math.huge)
      if longest > limit and not failure then
        local words = "one turn of the event loop took %.2f s of CPU time, and the limit is %.2g s. See fiber.sharing."
        error(words:format(longest, limit), 0)
      end
    end,
  })
end

return loop
