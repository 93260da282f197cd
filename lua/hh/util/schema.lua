-- Checks a table against a description of it. Each problem names its dotted path.
local tables = require("hh.util.tables")
local text = require("hh.util.text")

---@alias hh.Complaint fun(path: string, problem: string)
---@alias hh.Rule fun(value: any, path: string, report: hh.Complaint)

local schema = {}

---@param value any
---@return string
local function shown(value)
  if type(value) == "string" then
    return ("%q"):format(text.brief(value, 60))
  elseif type(value) == "table" or type(value) == "function" then
    return "a " .. type(value)
  end
  return tostring(value)
end

---@param path string
---@param key any
---@return string
local function child(path, key)
  if type(key) ~= "string" then
    return ("%s[%s]"):format(path, tostring(key))
  end
  return path == "" and key or path .. "." .. key
end

---@param map table
---@return any[]
local function sorted_keys(map)
  local keys = {}
  for key in pairs(map) do
    keys[#keys + 1] = key
  end
  table.sort(keys, function(a, b)
    return tostring(a) < tostring(b)
  end)
  return keys
end

---@param wanted string such as "a port number"
---@param accept fun(value: any): any, string? and perhaps a whole problem of its own
---@return hh.Rule
function schema.rule(wanted, accept)
  return function(value, path, report)
    local ok, problem = accept(value)
    if not ok then
      report(path, problem or ("must be %s, not %s"):format(wanted, shown(value)))
    end
  end
end

---@param wanted string
---@param ... type
---@return hh.Rule
function schema.type(wanted, ...)
  local types = { ... }
  return schema.rule(wanted, function(value)
    return tables.find(types, type(value))
  end)
end

---@param wanted string
---@param accept string|fun(value: string): any, string? a pattern, or a test
---@return hh.Rule
function schema.text(wanted, accept)
  return schema.rule(wanted, function(value)
    if type(value) ~= "string" or value:find("\0", 1, true) then
      return false
    elseif type(accept) == "string" then
      return value:find(accept)
    end
    return accept(value)
  end)
end

schema.string = schema.text("a string", "")
schema.boolean = schema.type("true or false", "boolean")
schema.version = schema.rule("the number 1", function(value)
  if type(value) ~= "number" then
    return false
  end
  return value == 1, "must be 1, the only version that this hh reads. A later one needs a newer hh."
end)
schema.package = schema.text("a package name", "^%w[%w.+:=~-]*$")
schema.callable = schema.type("a function", "function")

---@param least number
---@param most number
---@return hh.Rule
function schema.number(least, most)
  local whole = math.type(least) == "integer"
  local wanted = ("a %s from %s to %s"):format(whole and "whole number" or "number", least, most)
  return schema.rule(wanted, function(value)
    if type(value) ~= "number" or (whole and not math.tointeger(value)) then
      return false
    end
    return value >= least and value <= most
  end)
end

---@param choices string[]|fun(): string[]
---@return hh.Rule
function schema.choice(choices)
  return function(value, path, report)
    local known = type(choices) == "function" and choices() or choices --[[@as string[] ]]
    if not tables.find(known, value) then
      local hint = text.suggest(tostring(value), known)
      local problem = ("must be one of %s, not %s"):format(table.concat(known, ", "), shown(value))
      report(path, hint == "" and problem or problem .. "." .. hint)
    end
  end
end

---@param by_type table<type, hh.Rule>
---@param otherwise hh.Rule
---@return hh.Rule
function schema.either(by_type, otherwise)
  return function(value, path, report)
    return (by_type[type(value)] or otherwise)(value, path, report)
  end
end

---@param wanted string
---@param each fun(key: any, value: any, path: string, report: hh.Complaint)
---@return hh.Rule
local function container(wanted, each)
  return function(value, path, report)
    if type(value) ~= "table" then
      return report(path, ("must be %s, not %s"):format(wanted, shown(value)))
    end
    for _, key in ipairs(sorted_keys(value)) do
      each(key, value[key], child(path, key), report)
    end
  end
end

---@param item hh.Rule
---@return hh.Rule
function schema.list(item)
  local items = container("a list", function(key, value, path, report)
    if math.type(key) ~= "integer" then
      return report(path, "is in a list, which takes no keys")
    end
    item(value, path, report)
  end)
  return function(list, path, report)
    items(list, path, report)
    if type(list) ~= "table" then
      return
    end
    -- Whatever followed a nil would be dropped in silence.
    for index in pairs(list) do
      if math.type(index) == "integer" and index > 1 and list[index - 1] == nil then
        report(child(path, index - 1), "is nil, and a list may have no gap")
      end
    end
  end
end

---@param key_rule hh.Rule
---@param value_rule hh.Rule
---@return hh.Rule
function schema.map(key_rule, value_rule)
  return container("a table", function(key, value, path, report)
    key_rule(key, path, function(_, problem)
      report(path, "has a bad key: " .. problem:gsub("^must", "it must"))
    end)
    value_rule(value, path, report)
  end)
end

---@param fields table<string, hh.Rule> all optional
---@return hh.Rule
function schema.record(fields)
  return container("a table", function(key, value, path, report)
    if not fields[key] then
      local nearest = text.nearest(tostring(key), tables.keys(fields))
      return report(path, ("is not a known key; the nearest is %q"):format(nearest))
    end
    fields[key](value, path, report)
  end)
end

---@param rule hh.Rule
---@param value any
---@param where string|fun(path: string): string the file; or a function that gives it with the line
---@return string? problems one a line
function schema.check(rule, value, where)
  local problems = {}
  rule(value, "", function(path, problem)
    local place = type(where) == "function" and where(path) or where
    problems[#problems + 1] = ("%s: %s %s"):format(place, path == "" and "it" or path, problem)
  end)
  return problems[1] and table.concat(problems, "\n")
end

return schema
