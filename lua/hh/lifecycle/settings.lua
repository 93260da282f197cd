-- The keys of a room file that shape a new sandbox, and that a sandbox which wakes cannot follow.
local frame = require("hh.core.frame")
local fs = require("hh.util.fs")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local KEYS = { "backend", "options", "image", "build", "packages", "setup", "files", "snapshot", "limits" }

local settings = {}

---@param value any
---@return string the same for equal values, whatever the order of their keys
local function canonical(value)
  if type(value) ~= "table" then
    return type(value) == "function" and "function" or frame.encode(value or false)
  end
  local items = {}
  for key, item in pairs(value) do
    table.insert(items, ("%s=%s"):format(key, canonical(item)))
  end
  table.sort(items)
  return "{" .. table.concat(items, ",") .. "}"
end

---@param config hh.SandboxOptions
---@return table<string, string> a digest of each, since set-up lines may hold secrets; and `network`, as it is
function settings.of(config)
  local digests = { network = config.network }
  for _, key in ipairs(KEYS) do
    local value = key == "build" and config.build and fs.read(config.build) or config[key]
    digests[key] = text.digest(canonical(value), 8)
  end
  return digests
end

---@param earlier table<string, string>?
---@param config hh.SandboxOptions
---@return string[] the keys that differ now
function settings.changed(earlier, config)
  local now = settings.of(config)
  return tables.filter(earlier and KEYS or {}, function(key)
    return earlier and earlier[key] ~= now[key]
  end)
end

return settings
