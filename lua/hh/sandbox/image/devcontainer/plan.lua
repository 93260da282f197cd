-- Merges the descriptions of a dev container, as containers.dev says: the image's, its features' and the project's.
local frame = require("hh.core.frame")
local keys = require("hh.sandbox.image.devcontainer.keys")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

---@class hh.DevCommand
---@field argv string[]
---@field shown string

---@class hh.DevStep
---@field key string
---@field commands hh.DevCommand[] which run side by side

---@class hh.DevPlan
---@field ignored string[] what is asked for in vain
---@field private unset string[]
---@field private all table[] the descriptions, in order
local Plan = {}
Plan.__index = Plan

---@param build hh.Build of a devcontainer.json
---@param instance hh.Instance
---@return hh.DevPlan
function Plan.new(build, instance)
  local label = frame.decode((instance.labels or {})["devcontainer.metadata"] or "[]")
  label = type(label) ~= "table" and {} or label[1] == nil and { label } or label
  local found, ignored = {}, tables.join(build.ignored)
  for _, entry in ipairs(label) do
    if type(entry) == "table" then
      local whose = type(entry.id) == "string" and text.brief(entry.id, 100) or "the image"
      for _, key in ipairs(keys.ignored(entry)) do
        table.insert(ignored, ("%s of %s"):format(key, whose))
      end
      table.insert(found, keys.without_host(entry, build.project:match("[^/]*$"), ignored))
    end
  end
  return setmetatable(
    { all = tables.join(found, { build.devcontainer }), ignored = ignored, unset = build.unset or {} },
    Plan
  )
end

---@param key string
---@return string? value the last that is given
function Plan:last(key)
  local value
  for _, entry in ipairs(self.all) do
    value = type(entry[key]) == "string" and entry[key] ~= "" and entry[key] or value
  end
  return value
end

---@return integer bytes the most that a description's `hostRequirements` asks for
function Plan:memory()
  local most = 0
  for _, entry in ipairs(self.all) do
    local number, unit = (tables.typed(entry, "string", "hostRequirements", "memory") or ""):match(
      "^(%d%d?%d?%d?%d?%d?)([kmgt])b$"
    )
    most = math.max(most, number and tonumber(number) << 10 * ("kmgt"):find(unit) or 0)
  end
  return most
end

---@param value any
---@param env table<string, string|false>
---@return string
local function expand(value, env)
  return (
    tostring(value):gsub("%${containerEnv:([^:}]*):?([^}]*)}", function(name, default)
      return env[name] or default
    end)
  )
end

---@param key "containerEnv"|"remoteEnv"
---@param env table<string, string|false> what its values may refer to
---@return table<string, string|false> false for one that is to be unset
function Plan:variables(key, env)
  local set = {}
  for _, entry in ipairs(self.all) do
    for name, value in pairs(type(entry[key]) == "table" and entry[key] or {}) do
      value = expand(value, env)
      if tostring(name):find("^[^=%z]+$") and value:find(name == "PATH" and "^%Z+$" or "^%Z*$") then
        set[name] = value
      end
    end
  end
  for _, name in ipairs(key == "remoteEnv" and self.unset or {}) do
    set[name] = name == "PATH" and env.PATH
  end
  return set
end

---@param command any a shell line, a list of words, or an object of those
---@param env table<string, string|false>
---@return hh.DevCommand[]
local function commands_in(command, env)
  if type(command) == "string" and command:find("%S") then
    return { { argv = { "/bin/sh", "-c", expand(command, env) }, shown = text.brief(command, 100) } }
  elseif type(command) ~= "table" then
    return {}
  elseif command[1] ~= nil then
    local argv = tables.map(command, function(word)
      return expand(word, env)
    end)
    return { { argv = argv, shown = text.brief(table.concat(argv, " "), 100) } }
  end
  local found = {}
  for _, name in ipairs(tables.keys(command)) do
    found = tables.join(found, commands_in(command[name], env))
  end
  return found
end

---@param names string[] keys of commands, in order
---@param env table<string, string|false> what they may refer to
---@return hh.DevStep[]
function Plan:steps(names, env)
  local steps = {}
  for _, key in ipairs(names) do
    for _, entry in ipairs(self.all) do
      local commands = commands_in(entry[key], env)
      steps[#steps + 1] = commands[1] and { key = key, commands = commands } or nil
    end
  end
  return steps
end

return Plan
