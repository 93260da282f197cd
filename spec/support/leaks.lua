-- Fails any spec that leaves a handle, a child process or a fiber behind, or lets an error escape.
local Bridge = require("hh.agent.bridge")
local busted = require("busted")
local fiber = require("hh.async.fiber")
local uv = require("luv")

local script = fiber.current()
local errors, before = {}, {}

-- An agent in a room that several specs share keeps its program from one to the next. While there is one,
-- new handles are only noted, and must be gone when the run ends.
local agents, noted, new_bridge, close_bridge = 0, {}, Bridge.new, Bridge.close
function Bridge.new(...)
  agents = agents + 1
  return new_bridge(...)
end
function Bridge.close(...)
  agents = agents - 1
  close_bridge(...)
end

local function alive()
  local all = {}
  uv.walk(function(handle)
    if not handle:is_closing() then
      all[handle] = tostring(handle)
    end
  end)
  for child in pairs(script.children) do
    all[child] = debug.traceback(child.thread, "a fiber")
  end
  return all
end

local function is_timer(description)
  return description:find("^uv_timer_t") ~= nil
end

local function leaked()
  local found, now, spent = {}, alive(), 0
  for thing, description in pairs(before) do
    spent = spent + (is_timer(description) and not now[thing] and 1 or 0)
  end
  for thing, description in pairs(now) do
    if not before[thing] and is_timer(description) and spent > 0 then
      spent = spent - 1 -- a fiber that several specs share, such as a socket's pings, makes one for each sleep
    elseif not before[thing] and agents > 0 and type(thing) == "userdata" then
      noted[thing] = true
    elseif not before[thing] or agents == 0 and noted[thing] then
      table.insert(found, description)
    end
  end
  return found
end

script.on_error = function(trace)
  errors[#errors + 1] = trace
end
fiber.root().on_error = script.on_error

-- A spec that waits for ever ends the run, with the place where it waits.
local watchdog = assert(uv.new_timer())
watchdog:unref()
local STUCK_SECONDS = tonumber(os.getenv("HH_SPEC_SECONDS")) or 900

busted.before_each(function()
  watchdog:start(STUCK_SECONDS * 1000, 0, function()
    print(debug.traceback(script.thread, ("FAILED: a spec ran for %d s"):format(STUCK_SECONDS)))
    script:cancel()
  end)
  before = alive()
end)

local function check()
  local deadline = fiber.now() + 5
  while leaked()[1] and fiber.now() < deadline do
    fiber.sleep(0.005)
  end
  local found, escaped = leaked(), errors
  errors, noted = {}, agents > 0 and noted or {}
  assert(not escaped[1], "an error escaped:\n" .. table.concat(escaped, "\n"))
  assert(not found[1], "the spec leaked:\n" .. table.concat(found, "\n"))
end

busted.after_each(check)
busted.teardown(function()
  before = alive()
  check()
end)
