-- Counts what is under way, such as connections, so that it can be held to a limit.
local counts = {}

local ZERO_BY_DEFAULT = {
  __index = function()
    return 0
  end,
}

---@return table<any, integer> in which a count of zero takes no room
function counts.new()
  return setmetatable({}, ZERO_BY_DEFAULT)
end

---Adds one under each key, until the result is closed.
---@param held table from `counts.new`, or an object that has these fields
---@param ... any
---@return hh.Closable
function counts.hold(held, ...)
  local keys = { ... }
  for _, key in ipairs(keys) do
    held[key] = held[key] + 1
  end
  local function close()
    for _, key in ipairs(keys) do
      held[key] = (held[key] > 1 or getmetatable(held) ~= ZERO_BY_DEFAULT) and held[key] - 1 or nil
    end
    keys = {}
  end
  return setmetatable({ close = close }, { __close = close })
end

return counts
