-- What hh refuses in a dev container's description, be that the project's file, a feature's or an image's.
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local WORKSPACE = "/workspace"
local MOST_NESTING = 16

-- These reach the host or the engine, or need a part of it that hh keeps to itself.
local IGNORED = {
  "appPort",
  "capAdd",
  "entrypoint",
  "forwardPorts",
  "initializeCommand",
  "mounts",
  "privileged",
  "runArgs",
  "secrets",
  "securityOpt",
  "workspaceFolder",
  "workspaceMount",
}

local keys = {}

---@param value any
---@return boolean
local function asks(value)
  return value and (type(value) ~= "table" or next(value) ~= nil) or false
end

---@param config table
---@return string[] those of its keys that hh does not honour
function keys.ignored(config)
  local found = tables.filter(IGNORED, function(key)
    return asks(config[key])
  end)
  found[#found + 1] = config.overrideCommand == false and "overrideCommand" or nil
  for _, key in ipairs({ "cacheFrom", "options" }) do
    if asks(tables.at(config, "build", key)) then
      table.insert(found, "build." .. key)
    end
  end
  return found
end

---A copy in which each variable of the host's is what it would be if it were not set.
---@generic T
---@param value T
---@param name string the project's
---@param ignored string[] gets those variables
---@return T
function keys.without_host(value, name, ignored)
  if type(value) == "table" then
    local copy = setmetatable({}, getmetatable(value))
    for key, item in pairs(value) do
      copy[key] = keys.without_host(item, name, ignored)
    end
    return copy
  elseif type(value) ~= "string" then
    return value
  end
  local known = {
    localWorkspaceFolder = WORKSPACE,
    localWorkspaceFolderBasename = name,
    containerWorkspaceFolder = WORKSPACE,
    containerWorkspaceFolderBasename = WORKSPACE:sub(2),
    devcontainerId = name,
  }
  local function replace(inside)
    local kind, variable, default = inside:match("^(%a+):([^:]*):?(.*)$")
    if kind ~= "localEnv" and kind ~= "env" then
      return known[inside]
    end
    local shown = ("${%s:%s}"):format(kind, text.brief(variable, 60))
    if not tables.find(ignored, shown) then
      table.insert(ignored, shown)
    end
    return default
  end
  for _ = 1, MOST_NESTING do -- what is left around one variable may spell another
    local before = value
    value = value:gsub("%${([^${}]*)}", replace)
    if value == before then
      return value
    end
  end
  return ""
end

return keys
