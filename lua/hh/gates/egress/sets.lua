-- Named sets of hosts, from hosts.toml, and which of them a project's files call for.
local fs = require("hh.util.fs")
local modules = require("hh.modules")
local schema = require("hh.util.schema")
local tables = require("hh.util.tables")
local targets = require("hh.gates.egress.targets")
local text = require("hh.util.text")
local toml = require("hh.core.toml")
local uv = require("luv")

local MOST_FOLDERS = 200 -- of a project, that are looked into

---@class hh.HostSet
---@field hosts string[]
---@field files? string[]
---@field packages? string[]

local sets = {}

local SETS = schema.map(
  schema.text("a name of small letters, digits and hyphens", "^%l[%l%d-]*$"),
  schema.record({
    hosts = schema.list(schema.text("a host", function(written)
      local entry, problem = targets.entry(written)
      return entry, problem and "is not valid: " .. problem
    end)),
    files = schema.list(schema.string),
    packages = schema.list(schema.package),
  })
)

---@param path? string the user's hosts.toml by default, else hh's
---@return table<string, hh.HostSet>? sets by name
---@return string? problem
function sets.load(path)
  path = path or modules.config_file("hosts.toml")
  local source, problem = fs.read_text(path)
  if not source then
    return nil, problem
  end
  local file, lines, line = toml.parse(source)
  if not file then
    return nil, ("%s:%d: %s"):format(path, line, lines)
  end
  local version = file.version
  file.version = nil
  problem = schema.check(schema.record({ version = schema.version }), { version = version }, path)
    or schema.check(SETS, file, path)
  for name, set in pairs(not problem and file or {}) do
    problem = not tables.at(set, "hosts", 1) and ("%s: [%s] needs hosts"):format(path, name) or problem
  end
  return not problem and file or nil, problem
end

---@param host string
---@return string? name of the package manager's set whose index this is
function sets.starting_with(host)
  local known = sets.load() or {}
  return tables.first(tables.keys(known), function(name)
    return known[name].files and known[name].hosts[1] == host
  end)
end

---@param top string
---@return string[] paths of what it holds, and then of what its visible folders hold
local function shallow_files(top)
  local names = fs.list(top, "^[^.].*")
  local folders = tables.filter(names, function(name)
    return (uv.fs_lstat(top .. "/" .. name) or {}).type == "directory"
  end)
  for _, folder in ipairs(tables.head(folders, MOST_FOLDERS)) do
    for _, name in ipairs(fs.list(top .. "/" .. folder)) do
      names[#names + 1] = folder .. "/" .. name
    end
  end
  return names
end

---@param known table<string, hh.HostSet>
---@param folder string a project's. Only the names of its files are read
---@return table<string, string> by set: a file that calls for it
function sets.called_for(known, folder)
  local files, found = shallow_files(folder), {}
  for name, set in pairs(known) do
    local patterns = tables.map(set.files or {}, function(glob)
      return "/" .. glob:gsub("%p", "%%%0"):gsub("%%%*", "[^/]*") .. "$"
    end)
    found[name] = tables.first(files, function(file)
      return text.fits("/" .. file, patterns)
    end)
  end
  return found
end

return sets
