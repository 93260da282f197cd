-- Where `sandbox.options` have sent sandboxes: another store, host or cluster. `hh ls` and `hh clean` read no
-- room file, so each such place is noted at launch.
local frame = require("hh.core.frame")
local fs = require("hh.util.fs")
local paths = require("hh.util.paths")
local stored = require("hh.util.stored")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local VERSION = 1

local places = {}

---@class hh.BackendPlace
---@field options? table for the backend's `configure`; none for its usual place
---@field file? string the note

---@param options table<string, string|string[]>?
---@return string the same for the same place
function places.key(options)
  local sorted = tables.map(tables.keys(options or {}), function(key)
    return { key, assert(options)[key] }
  end)
  return text.digest(frame.encode(sorted), 8)
end

---@param kind string a backend's name
---@param options table<string, string|string[]>
---@return string
local function file_of(kind, options)
  return paths.state("places", kind, places.key(options) .. ".json")
end

---@param kind string a backend's name
---@param options table<string, string|string[]>
function places.note(kind, options)
  stored.write(file_of(kind, options), VERSION, "options", options)
end

---@param kind string
---@param options table<string, string|string[]>
---@return boolean
function places.has(kind, options)
  return fs.exists(file_of(kind, options))
end

---@param kind string
---@return hh.BackendPlace[] the usual one first
function places.of(kind)
  local noted = tables.map(fs.list(paths.state("places", kind), "^%x+%.json$"), function(name)
    local file = paths.state("places", kind, name)
    local options = stored.read(file, VERSION, "options")
    return options and { options = options, file = file }
  end)
  return tables.join({ {} }, noted)
end

return places
