-- `sandbox.check`: the room's own test of a try.
local frame = require("hh.core.frame")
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

---@param diff { patch: string, files: table[] } all of a try's changes
---@param line string?
---@return string what differs whenever the check would have to run again
function check.stamp(diff, line)
  local files = {}
  for index, file in ipairs(diff.files) do
    files[index] = { file.path, file.status, file.added, file.removed }
  end
  return text.hex(sys.sha256(table.concat({ line or "", frame.encode(files), diff.patch }, "\0")))
end

return check
