-- `hh run`: a script, with everything that it opened closed afterwards.
local fiber = require("hh.async.fiber")
local paths = require("hh.util.paths")
local signals = require("hh.async.signals")
local usercode = require("hh.util.usercode")
local uv = require("luv")
local watchdog = require("hh.core.watchdog")

local GRACE_SECONDS = 0.5 -- of CPU time between two waits, for a script that has been told to stop

---The event loop learns of a signal only when the script waits. This reaches one that does not.
---@param script hh.Fiber
local function stop_even_if_busy(script)
  watchdog.start(function()
    local seconds, signal = watchdog.held()
    if signal and not script.cancelled and usercode.in_hook() then
      script:cancel()
      error(fiber.CANCELLED)
    elseif script.cancelled and seconds >= GRACE_SECONDS then
      usercode.interrupt(fiber.CANCELLED)
    end
  end)
  for _, name in ipairs(signals.STOP) do
    watchdog.catch(uv.constants[name:upper()])
  end
end

---@param code any what the script returned, or gave to os.exit
---@return integer
local function status_of(code)
  if type(code) == "number" then
    return math.tointeger(code) or 0
  end
  return code == false and 1 or 0
end

---@type hh.Subcommand
return {
  summary = "Run a Lua script, close what it opened, and exit with its status.",

  define = function(command)
    command:argument("script", "The script.")
    command:argument("args", "Its arguments."):args("*")
  end,

  run = function(options)
    local chunk, problem = loadfile(options.script, "t")
    if not chunk then
      return nil, problem
    end
    _G.arg = table.move(options.args, 1, #options.args, 1, { [0] = options.script })
    paths.script = paths.parent(uv.fs_realpath(options.script) or options.script)
    package.path = ("%s;%s/?.lua"):format(package.path, paths.script)
    io.stdout:setvbuf("line")

    local status
    local stopped = signals.until_stopped(signals.STOP, function()
      local script = fiber.current()
      stop_even_if_busy(script)
      local function fail(trace)
        io.stderr:write("hh: ", usercode.traceback(trace), "\n")
        if not status or status == 0 then
          status = 1
        end
        script:cancel()
      end
      script.on_error = fail
      -- The real os.exit would leave containers behind.
      rawset(os, "exit", function(code)
        status = status or status_of(code)
        script:cancel()
        error(fiber.CANCELLED)
      end)
      local ok, result, trace = fiber.try(chunk, table.unpack(options.args))
      if not ok then
        fail(trace)
      end
      status = status or status_of(result)
    end)
    local _, signal = watchdog.held()
    return stopped or signal and 128 + signal or status or 0
  end,
}
