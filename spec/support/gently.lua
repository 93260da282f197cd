-- `process.run` kills its command at a time-out, or when its fiber is cancelled, and an hh that is killed leaves
-- its containers running. This one asks the command to stop, and gives it time to clean up.
local fiber = require("hh.async.fiber")
local process = require("hh.async.process")

local CLEAN_UP_SECONDS = 60

local gently = {}

-- As process.run, but it raises where that gives a problem.
function gently.run(argv, options)
  local running <close> = assert(process.spawn(argv, options))
  local function stop()
    running:kill("sigterm")
    fiber.shield(fiber.timeout, CLEAN_UP_SECONDS, running.wait, running)
  end
  local result, problem = process.collect(setmetatable({}, { __index = running, __close = stop }), options or {})
  return result or error(("%s: %s"):format(table.concat(argv, " "), problem), 2)
end

return gently
