-- A command that sets a sandbox up. It is done when it exits, though a job that it has left may still hold its output.
local fiber = require("hh.async.fiber")
local process = require("hh.async.process")

local KEPT_BYTES, LAST_WORDS_SECONDS = 2000, 1

---@param sandbox hh.Sandbox
---@param argv string[]
---@param options hh.ExecOptions
---@return boolean? ok
---@return string? problem with the end of its output
return function(sandbox, argv, options)
  local running, problem = sandbox:spawn(argv, options)
  if not running then
    return nil, problem
  end
  local said = ""
  local function keep(chunk)
    said = (said .. chunk):sub(-KEPT_BYTES)
  end
  -- Read for as long as the sandbox lives, or such a job would die of a broken pipe.
  local reading = sandbox.scope:spawn(process.collect, running, { on_stdout = keep, on_stderr = keep })
  local _ <close> = fiber.defer(function()
    return running:is_running() and reading:cancel()
  end)
  local code, cause = fiber.timeout(options.timeout, running.wait, running)
  if code == 0 then
    return true
  elseif code then
    fiber.timeout(LAST_WORDS_SECONDS, reading.ended, reading)
  end
  return nil, select(2, process.succeeded(code and { code = code, stdout = "", stderr = said } or nil, cause))
end
