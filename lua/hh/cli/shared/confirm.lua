-- Questions on the terminal that hh was started from.
local Stream = require("hh.async.stream")
local text = require("hh.util.text")
local uv = require("luv")

local LINE_BYTES = 4096 -- the most that a terminal's line holds

local confirm = {}

---@return boolean whether there is someone to ask
function confirm.is_possible()
  return uv.guess_handle(0) == "tty"
end

---It waits in the event loop, where Ctrl-C can end it.
---@param prompt string
---@return string? answer nil if the input has ended
function confirm.line(prompt)
  io.stdout:write(prompt):flush()
  local tty = uv.new_tty(0, true)
  local input <close> = tty and Stream.wrap(tty)
  local line = input and input:line(LINE_BYTES)
  return line and text.trim(line)
end

---@param question string
---@return boolean? yes any other answer is a no; nil if none came
function confirm.ask(question)
  local answer = confirm.line(question .. " [y/N] ")
  return answer and (answer:lower() == "y" or answer:lower() == "yes")
end

return confirm
