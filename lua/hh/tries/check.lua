-- `sandbox.check`: the room's own test of a try.
local Record = require("hh.workspace.history.record")
local fiber = require("hh.async.fiber")
local sorted = require("hh.workspace.history.sorted")
local sys = require("hh.core.sys")
local text = require("hh.util.text")
local throttle = require("hh.core.throttle")

local OUTPUT_BYTES = 2000

---@class hh.Check
---@field code integer -1 if it did not end by itself
---@field output string the end of it

local check = { SECONDS = 1800 }

---Runs it as the shared shell's account, in the workspace.
---@param sandbox hh.Sandbox
---@param line string
---@return hh.Check
function check.run(sandbox, line)
  local output = ""
  local function keep(chunk)
    output = (output .. chunk):sub(-OUTPUT_BYTES)
  end
  local options = { timeout = check.SECONDS, on_stdout = keep, on_stderr = keep }
  local result, problem = sandbox:exec({ "sh", "-c", line }, options)
  keep(result and "" or ("\n(the check: %s)"):format(problem))
  return { code = result and result.code or -1, output = throttle.clean(output) }
end

---A patch will not do for this: it reads the same whatever is in a binary, large or private file.
---@param history hh.History a try's, just after a checkpoint
---@param line string?
---@return string what differs whenever the check would have to run again
function check.stamp(history, line)
  local stamp, share = sys.sha256(line or ""), fiber.sharing()
  for _, path in ipairs(sorted(history.origin)) do
    local found = history.tree:get(path) or {}
    if not (found.gap or Record.repository_of(path)) then
      stamp = sys.sha256(string.pack("<s4s4I4s4", stamp, path, found.mode or 0, found.content or ""))
    end
    share()
  end
  return text.hex(stamp)
end

return check
