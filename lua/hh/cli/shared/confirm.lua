-- A question with a yes or a no, on the terminal that hh was started from.
local text = require("hh.util.text")
local uv = require("luv")

local confirm = {}

---@return boolean whether there is someone to ask
function confirm.is_possible()
  return uv.guess_handle(0) == "tty"
end

---@param question string
---@return boolean yes anything else is a no
function confirm.ask(question)
  io.stdout:write(question, " [y/N] "):flush()
  local answer = text.trim(io.read("l") or ""):lower()
  return answer == "y" or answer == "yes"
end

return confirm
