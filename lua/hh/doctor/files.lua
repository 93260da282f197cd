-- Tells what kind of file a user wrote, and validates it with the code that a room would use.
local House = require("hh.house")
local Plugin = require("hh.room.plugin")
local Policy = require("hh.room.policy")
local Store = require("hh.room.store")
local config = require("hh.config.room")
local fs = require("hh.util.fs")
local modules = require("hh.modules")
local paths = require("hh.util.paths")
local profiles = require("hh.model.profiles")
local provision = require("hh.sandbox.image.provision")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local usercode = require("hh.util.usercode")

local check = {}

---Each gives a few words on what it found, or nil and the problems.
---@type table<string, fun(path: string): string?, string?>
local kinds = {}

---@param label string
---@param names string[]
---@return string
local function listed(label, names)
  if #names == 0 then
    return ""
  end
  return ("; %s: %s"):format(label, table.concat(names, ", "))
end

function kinds.models(path)
  local known, problem = profiles.load(path)
  return known and "model profiles" .. listed("names", tables.keys(known)), problem
end

function kinds.tools(path)
  local packages, problem = provision.toolchain(path)
  return packages and "a toolchain" .. listed("packages", packages), problem
end

function kinds.policy(path)
  local hooks, problem = Policy.load(path)
  return hooks and "a policy" .. listed("hooks", tables.keys(hooks)), problem
end

for _, kind in ipairs(modules.KINDS) do
  kinds[kind] = function(path)
    local module, problem = modules.load(kind, path)
    return module and ("a module for %s/"):format(kind), problem
  end
end

function kinds.script(path)
  local chunk, problem = loadfile(path, "t")
  return chunk and "a script, of which only the syntax was checked", problem
end

---Installs it in a room that never opens, and starts none of its fibers.
function kinds.plugin(path)
  local install, problem = usercode.load(path, "function")
  if not install then
    return nil, problem
  end
  local house = House.assemble(assert(config.from_table({ name = "check" }, "/", path)))
  local room <close> = house.room
  local plugin = Plugin.new(room, house.handle, { name = path, file = path, store = Store.new(room.name, path) })
  rawset(plugin, "spawn", function()
    return room.scope:spawn(os.clock)
  end)
  local ok, cause = usercode.call(install, plugin)
  if not ok then
    return nil, cause
  end
  local names = tables.map(room.commands:list(), function(command)
    return "/" .. command.name
  end)
  return "a plugin" .. listed("commands", names)
end

---@param room hh.RoomConfig
---@param path string its file
---@param problems string[] gets those found
---@return string[] a few words on each agent
local function check_agents(room, path, problems)
  local known, problem = profiles.load(room.models)
  if not known then
    table.insert(problems, problem)
    return {}
  end
  local agents = {}
  for _, name in ipairs(tables.keys(room.agents)) do
    local profile, fault = profiles.resolve(room.agents[name], room.models)
    if profile then
      table.insert(agents, ("%s (%s %s)"):format(name, profile.provider, profile.model))
    else
      table.insert(problems, ("%s: agents.%s: %s"):format(path, name, fault))
    end
  end
  return agents
end

function kinds.room(path)
  local room, problem = config.load(path)
  if not room then
    return nil, problem
  end
  local problems = {}
  ---@param kind string
  ---@param file string
  local function include(kind, file)
    local found, fault = kinds[kind](file)
    if not found then
      table.insert(problems, fault)
    end
  end
  if type(room.policy) == "string" then
    include("policy", room.policy --[[@as string]])
  end
  for _, plugin in ipairs(room.plugins) do
    include("plugin", plugin)
  end
  local agents = check_agents(room, path, problems)
  if problems[1] then
    return nil, table.concat(problems, "\n")
  end
  return "a room"
    .. (room.name and " named " .. room.name or "")
    .. listed("backend", { room.sandbox.backend })
    .. listed("members", tables.keys(room.members))
    .. listed("agents", agents)
end

---@param source string
---@return boolean
local function is_script(source)
  if source:find("^#![^\n]*hh run") then
    return true
  elseif source:find("hh[\"')]*%.room%s*[({\"']") or source:find("hh[\"')]*%.connect%s*[(\"']") then
    return true
  end
  local requires_hh = source:find("require%s*%(?[\"']hh[\"']") ~= nil
  return requires_hh and not ("\n" .. source):find("\nreturn")
end

---@param value table
---@return boolean
local function holds_only_functions(value)
  for _, field in pairs(value) do
    if type(field) ~= "function" then
      return false
    end
  end
  return next(value) ~= nil
end

---@param path string
---@param source string
---@return string kind
local function kind_of(path, source)
  local folder = paths.parent(paths.resolve(path)):match("[^/]*$")
  if path:lower():find("%.toml$") then
    return "models"
  elseif path:lower():find("%.json$") then
    return "tools"
  elseif is_script(source) then
    return "script" -- which must not be run
  elseif folder == "plugins" then
    return "plugin"
  elseif path:find("policy%.lua$") then
    return "policy"
  end
  local value = usercode.load(path)
  if type(value) == "function" then
    return "plugin"
  elseif type(value) ~= "table" then
    return "room"
  elseif tables.find(modules.KINDS, folder) then
    return folder
  end
  local module_kind = modules.kind_of(value)
  if module_kind then
    return module_kind
  end
  return holds_only_functions(value) and "policy" or "room"
end

---@param path string
---@return string? found a few words on what it holds
---@return string? problems one a line
function check.file(path)
  local source, problem = fs.read(path)
  if not source then
    return nil, problem
  elseif source:find("^\xff\xfe") or source:find("^\xfe\xff") then
    return nil, path .. " is in UTF-16. Save it as UTF-8."
  end
  return kinds[kind_of(path, text.without_bom(source))](path)
end

---@return string[] all that a bare `hh` would read
function check.users_files()
  local files = { modules.config_file("room.lua") }
  for _, name in ipairs({ "policy.lua", "models.toml", "sandbox-tools.json" }) do
    files[#files + 1] = modules.users_file(name)
  end
  for _, kind in ipairs(modules.KINDS) do
    local found = modules.users_files(kind)
    for _, name in ipairs(tables.keys(found)) do
      table.insert(files, found[name])
    end
  end
  return files
end

return check
