-- Runs a function on the JSON of a request. A large one gets a process of its own, so that nobody's keystroke
-- waits behind it. There is one at a time, since decoded JSON takes many times its size.
local Mutex = require("hh.async.mutex")
local frame = require("hh.core.frame")
local paths = require("hh.util.paths")
local process = require("hh.async.process")

local SMALL_BYTES = 256 * 1024 -- of JSON, which takes a few milliseconds to decode

local bulk = {}

local working = Mutex.new()

---@param job { module: string, name: string, settings: any } the function gets the body and the settings
---@param body string
---@param limit integer bytes that a process may give back
---@return string? result
---@return string? problem
---@return string? code
function bulk.run(job, body, limit)
  if #body <= SMALL_BYTES then
    return require(job.module)[job.name](body, job.settings)
  end
  local _ <close> = working:lock()
  local worker <close>, problem =
    process.spawn({ paths.program, "--builtin", "run", paths.shipped("lua/hh/model/worker.lua") })
  if not worker then
    return nil, problem
  end
  worker.stdin:send(frame.encode(job) .. "\n")
  worker.stdin:pour(body)
  worker.stdin:shutdown()
  local result, cause, code = worker.stdout:all(limit)
  if result and worker:wait() ~= 0 then -- what it wrote may be only a part
    return nil, "the process that read it ended early, perhaps for lack of memory; try again"
  end
  return result, cause, code
end

return bulk
