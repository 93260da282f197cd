-- The table helpers that Lua leaves out.
local tables = {}

---@generic K
---@param map table<K, any>
---@return K[] sorted
function tables.keys(map)
  local keys = {}
  for key in pairs(map) do
    keys[#keys + 1] = key
  end
  table.sort(keys)
  return keys
end

---@generic V
---@param map table<any, V>
---@return V[] in the order of their keys
function tables.values(map)
  return tables.map(tables.keys(map), function(key)
    return map[key]
  end)
end

---@param map table
---@return integer count of its keys
function tables.size(map)
  local count = 0
  for _ in pairs(map) do
    count = count + 1
  end
  return count
end

---A new list of all the given lists' items.
---@generic T
---@param ... T[]
---@return T[]
function tables.join(...)
  local all = {}
  for _, list in ipairs({ ... }) do
    table.move(list, 1, #list, #all + 1, all)
  end
  return all
end

---A new table of all the given tables' fields; later ones win, and nils are passed over.
---@param ... table?
---@return table
function tables.merge(...)
  local all = {}
  for i = 1, select("#", ...) do
    for key, value in pairs(select(i, ...) or {}) do
      all[key] = value
    end
  end
  return all
end

---The items that `accept` likes, as a new list.
---@generic T
---@param list T[]
---@param accept fun(item: T): any
---@return T[]
function tables.filter(list, accept)
  local kept = {}
  for _, item in ipairs(list) do
    if accept(item) then
      table.insert(kept, item)
    end
  end
  return kept
end

---The first item that `accept` likes.
---@generic T
---@param list T[]
---@param accept fun(item: T): any
---@return T?
function tables.first(list, accept)
  for _, item in ipairs(list) do
    if accept(item) then
      return item
    end
  end
end

---The first item whose field has that value.
---@generic T
---@param list T[]
---@param key string|integer
---@param value any
---@return T?
function tables.lookup(list, key, value)
  return tables.first(list, function(item)
    return item[key] == value
  end)
end

---A new list of the first `most` items.
---@generic T
---@param list T[]
---@param most integer
---@return T[]
function tables.head(list, most)
  return table.move(list, 1, math.min(#list, most), 1, {})
end

---A new list of all the items but `unwanted`.
---@generic T
---@param list T[]
---@param unwanted T
---@return T[]
function tables.without(list, unwanted)
  return tables.filter(list, function(item)
    return item ~= unwanted
  end)
end

---A new list of the items that are not among `unwanted`.
---@generic T
---@param list T[]
---@param unwanted T[]
---@return T[]
function tables.except(list, unwanted)
  local is_unwanted = tables.set(unwanted)
  return tables.filter(list, function(item)
    return not is_unwanted[item]
  end)
end

---@generic T
---@param list T[]
---@return table<T, true>
function tables.set(list)
  local set = {}
  for _, item in ipairs(list) do
    set[item] = true
  end
  return set
end

---A new table of only these fields.
---@param map table
---@param keys string[]
---@return table
function tables.pick(map, keys)
  local picked = {}
  for _, key in ipairs(keys) do
    picked[key] = map[key]
  end
  return picked
end

---What `change` makes of each item, without the nils.
---@generic T, U
---@param list T[]
---@param change fun(item: T): U?
---@return U[]
function tables.map(list, change)
  local changed = {}
  for _, item in ipairs(list) do
    changed[#changed + 1] = change(item)
  end
  return changed
end

---One field of each item.
---@param list table[]
---@param key string|integer
---@return any[]
function tables.pluck(list, key)
  return tables.map(list, function(item)
    return item[key]
  end)
end

---@generic T
---@param list T[]
---@param wanted T
---@return integer? index
function tables.find(list, wanted)
  for index, item in ipairs(list) do
    if item == wanted then
      return index
    end
  end
end

---What lies under these keys in data from outside, or nil wherever a table is missing on the way.
---@param value any
---@param ... any
---@return any
function tables.at(value, ...)
  for _, key in ipairs({ ... }) do
    if type(value) ~= "table" then
      return nil
    end
    value = value[key]
  end
  return value
end

---The same, if it has the type that is wanted.
---@param value any
---@param wanted type
---@param ... any
---@return any
function tables.typed(value, wanted, ...)
  local found = tables.at(value, ...)
  return type(found) == wanted and found or nil
end

---Whether two values of plain data are equal throughout.
---@param a any
---@param b any
---@return boolean
function tables.same(a, b)
  if type(a) ~= "table" or type(b) ~= "table" then
    return a == b
  end
  for key, value in pairs(a) do
    if not tables.same(value, b[key]) then
      return false
    end
  end
  return tables.size(a) == tables.size(b)
end

---Appends to a list that keeps only its newest `limit` items.
---@generic T
---@param list T[]
---@param item T
---@param limit integer
function tables.keep(list, item, limit)
  list[#list + 1] = item
  if #list > limit then
    table.remove(list, 1)
  end
end

return tables
