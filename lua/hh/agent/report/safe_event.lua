-- Keeps the known fields of a task's event, in a form that is safe on a screen. They may come from the sandbox.
local frame = require("hh.core.frame")
local text = require("hh.util.text")
local throttle = require("hh.core.throttle")

local ARGUMENT_BYTES = 16 * 1024 -- more would go to every member, for each file that an agent writes
local FIELDS = {
  string = { "text", "tool", "call", "status", "label" },
  number = { "code", "steps", "seconds", "tokens", "input", "output" },
  boolean = { "failed", "estimated" },
}

---@param value any
---@return any copy
local function cleaned(value)
  if type(value) ~= "table" then
    return type(value) == "string" and throttle.clean(value) or value
  end
  local copy = setmetatable({}, getmetatable(value))
  for key, item in pairs(value) do
    copy[cleaned(key)] = cleaned(item)
  end
  return copy
end

---@param given table
---@return table
return function(given)
  local event = { kind = text.brief(tostring(given.kind), 20) }
  for wanted, names in pairs(FIELDS) do
    for _, name in ipairs(names) do
      local value = given[name]
      if type(value) == wanted and value ~= math.huge and value ~= -math.huge then
        event[name] = cleaned(value)
      end
    end
  end
  local encodable, arguments = pcall(frame.encode, given.arguments)
  if type(given.arguments) == "table" and encodable and #arguments <= ARGUMENT_BYTES then
    event.arguments = cleaned(given.arguments)
  end
  return event
end
