-- A plugin for the soaked room: `/vitals` answers with what the host process holds.
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local fs = require("hh.util.fs")
local uv = require("luv")

-- `places` gets how many wait at each line outside hh.async, which shows where a leak is.
local function count_fibers(parent, places)
  local place = debug.traceback(parent.thread):gsub("[^\n]*/async/[^\n]*", ""):match("[%w_]+/[%w_]+%.lua:%d+")
    or "a scope"
  places[place] = (places[place] or 0) + 1
  local count = 1
  for child in pairs(parent.children) do
    count = count + count_fibers(child, places)
  end
  return count
end

-- Lua's table of strings doubles by 128 KiB at 16,384 of them, and the room has about so many. This gets that over with.
local function widen_string_table()
  local strings = {}
  for number = 1, 16384 do
    strings[number] = "string " .. number
  end
  return strings
end

return function(plugin)
  widen_string_table()
  plugin:command({
    name = "vitals",
    summary = "Memory, descriptors, handles and fibers.",
    run = function()
      collectgarbage()
      collectgarbage() -- what the first one finalised
      local handles, places = 0, {}
      uv.walk(function()
        handles = handles + 1
      end)
      return frame.encode({
        heap = collectgarbage("count") // 1,
        rss = uv.resident_set_memory() // 1024,
        descriptors = #fs.list("/proc/self/fd"),
        handles = handles,
        fibers = count_fibers(fiber.root(), places),
        places = places,
      })
    end,
  })
end
