-- `plugin.store`: a table of plain data that is kept in a file, one for each room and plugin.
local frame = require("hh.core.frame")
local fs = require("hh.util.fs")
local paths = require("hh.util.paths")
local stored = require("hh.util.stored")
local text = require("hh.util.text")

local VERSION = 1
local MOST_BYTES = 4 * 1024 * 1024

---@class hh.PluginStore
---@field private path string
---@field private values? table once a plugin has asked for them
---@field private saved? string as last read or written
local Store = {}
Store.__index = Store

---@param room string its name
---@param plugin string its name, or its file
---@return hh.PluginStore
function Store.new(room, plugin)
  local stem = plugin:match("([^/]*)%.lua$") or plugin
  local file = ("%s-%s.json"):format(stem:gsub("[^%w_-]", "-"):sub(1, 40), text.digest(plugin, 4))
  -- A script's room has a new name at each run, unless it is given one.
  local folder = room:find("^run%-%x+$") and "run" or room
  return setmetatable({ path = paths.data("plugins", folder, file) }, Store)
end

---Raises if the file cannot be read, so that nothing is saved over it.
---@return table
function Store:open()
  if self.values then
    return self.values
  end
  local values, problem = stored.read(self.path, VERSION, "values")
  if not values then
    error(("plugin.store cannot read %s: %s. Mend the file, or delete it."):format(self.path, problem), 3)
  end
  self.values, self.saved = values, frame.encode(values)
  return self.values
end

---What JSON would lose in silence.
---@param value any
---@param where string
---@param depth integer
---@return string? problem
local function unfit(value, where, depth)
  if type(value) ~= "table" or depth > 100 then
    return nil -- the encoder names these
  end
  local items, has_names = 0, false
  for key, item in pairs(value) do
    if type(key) == "string" then
      has_names = true
    else
      items = items + 1
    end
    local problem = unfit(item, where .. "." .. tostring(key), depth + 1)
    if problem then
      return problem
    end
  end
  if items ~= #value or items > 0 and has_names then
    return where .. " must be a list with no gaps, or have only strings as keys"
  end
end

---Writes the file, if anything has changed.
---@return string? problem
function Store:save()
  if not self.values then
    return nil
  end
  local encoded, json = pcall(frame.encode, self.values)
  local problem = not encoded and json or unfit(self.values, "store", 0)
  if not problem and #json > MOST_BYTES then
    problem = ("it is larger than %s"):format(text.size(MOST_BYTES))
  elseif not problem and json ~= self.saved then
    local written, cause = fs.write(self.path, ('{"version":%d,"values":%s}\n'):format(VERSION, json))
    if written then
      self.saved = json
    end
    problem = cause
  end
  return problem and ("plugin.store was not saved: %s. Its last saved state is intact."):format(problem)
end

return Store
