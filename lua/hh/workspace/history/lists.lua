-- tables.map and tables.filter, with turns for the event loop: a list of changes may have 500,000.
local fiber = require("hh.async.fiber")
local tables = require("hh.util.tables")

local lists = {}

---@generic T, U
---@param list T[]
---@param change fun(item: T): U?
---@return U[]
function lists.map(list, change)
  local share = fiber.sharing()
  return tables.map(list, function(item)
    share()
    return change(item)
  end)
end

---@generic T
---@param list T[]
---@param accept fun(item: T): any
---@return T[]
function lists.filter(list, accept)
  return lists.map(list, function(item)
    return accept(item) and item or nil
  end)
end

return lists
