-- Unix signals as something that a fiber waits for.
local fiber = require("hh.async.fiber")
local uv = require("luv")

local signals = {}

signals.STOP = { "sigint", "sigterm", "sighup" }
signals.END = { "sigint", "sigterm" } -- for what outlives its terminal

---Calls `handler` for each of these signals until the result is closed.
---@param names string[]
---@param handler fun(name: string) must not wait
---@return table
function signals.on(names, handler)
  local handles = {}
  for i, name in ipairs(names) do
    handles[i] = assert(uv.new_signal())
    handles[i]:start(name, handler)
    handles[i]:unref()
  end
  return fiber.defer(function()
    for _, handle in ipairs(handles) do
      handle:close()
    end
  end)
end

---Runs a command's work, and cancels it on one of these signals. Further ones do not cut its clean-up short.
---@param names string[]
---@param fn fun(...): integer?, string? an exit status, or nil and a message
---@param ... any
---@return integer? status after a signal, 128 plus its number
---@return string? problem
function signals.until_stopped(names, fn, ...)
  local work, stopped = fiber.spawn(fn, ...), nil
  local _ <close> = signals.on(names, function(name)
    stopped = 128 + uv.constants[name:upper()]
    work:cancel()
  end)
  local status, problem, code = work:join()
  return stopped or status, code ~= "ECANCELED" and problem or nil
end

return signals
