-- Tells what kind of file a user wrote, and validates it with the code that a room would use.
local House = require("hh.house")
local Plugin = require("hh.room.plugin")
local Policy = require("hh.room.policy")
local Store = require("hh.room.plugin.store")
local config = require("hh.config.room")
local config_folder = require("hh.modules.folder")
local fs = require("hh.util.fs")
local modules = require("hh.modules")
local paths = require("hh.util.paths")
local profiles = require("hh.model.profiles")
local provision = require("hh.sandbox.image.provision")
local public = require("hh.modules.public")
local sets = require("hh.gates.egress.sets")
local tables = require("hh.util.tables")
local usercode = require("hh.util.usercode")

local check = {}

---Each gives a few words on what it found, or nil and the problems. `also` validates a file that this one names.
---@type table<string, fun(path: string, also: fun(kind: string, path: string): string?, string?): string?, string?>
local kinds = {}

---@param label string
---@param names string[]
---@return string
local function listed(label, names)
  return names[1] and ("; %s: %s"):format(label, table.concat(names, ", ")) or ""
end

function kinds.models(path)
  local known, problem = profiles.load(path)
  return known and "model profiles" .. listed("names", tables.keys(known)), problem
end

function kinds.hosts(path)
  local known, problem = sets.load(path)
  return known and "sets of hosts" .. listed("names", tables.keys(known)), problem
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
    local problem = modules.load(kind, path)
    return not problem and ("a module for %s/"):format(kind) or nil, problem
  end
end

function kinds.script(path)
  local chunk, problem = loadfile(path, "t")
  return chunk and "a script, of which only the syntax was checked", problem
end

---Installs it in a room that never opens, and starts none of its fibers.
function kinds.plugins(path)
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
    return command.file and "/" .. command.name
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

function kinds.room(path, also)
  local room, problem = config.load(path)
  if not room then
    return nil, problem
  end
  local problems = {
    type(room.policy) == "string" and select(2, also("policy", room.policy --[[@as string]])) or nil,
  }
  for _, plugin in ipairs(room.plugins) do
    problems[#problems + 1] = select(2, also("plugins", plugin))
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
  local copied = tables.first(modules.KINDS, function(kind)
    local name = paths.resolve(path):match(".*/" .. kind .. "/(.+)")
    return name
      and (fs.exists(modules.own_folder(kind) .. "/" .. name) or paths.resolve(path) == paths.config(kind, name))
  end)
  if path:lower():find("%.toml$") then
    return path:find("hosts%.toml$") and "hosts" or "models"
  elseif path:lower():find("%.json$") then
    return "tools"
  elseif is_script(source) then
    return "script" -- which must not be run
  elseif folder == "plugins" then
    return "plugins"
  elseif copied then
    return copied
  elseif path:find("policy%.lua$") then
    return "policy"
  end
  local value = usercode.load(path)
  if type(value) == "function" then
    return "plugins"
  elseif type(value) ~= "table" then
    return "room"
  elseif tables.find(modules.KINDS, folder) then
    return folder
  end
  return modules.kind_of(value) or holds_only_functions(value) and "policy" or "room"
end

---@param kind string
---@param path string
---@param warnings string[] gets one for each private module that the file requires
local function note_private_modules(kind, path, warnings)
  local homes = { paths.config("?.lua"), paths.parent(path) .. "/?.lua" }
  for _, required in ipairs(public.required_by(path:find("%.lua$") and fs.read(path) or "")) do
    local module = required.module
    local is_users = not module:find("^hh%.") and package.searchpath(module, table.concat(homes, ";"))
    if not is_users and not public.allows(kind, module) then
      local words = "%s:%d: %s is not among the modules that hh offers to this file, so it may change or go. See %s."
      table.insert(warnings, words:format(path, required.line, module, "docs/modules.md"))
    end
  end
end

---@class hh.CheckedFile
---@field path string
---@field found? string a few words on what it holds
---@field problems? string one a line
---@field warnings string[]

---@param path string
---@return hh.CheckedFile
function check.file(path)
  local source, problem = fs.read_text(path)
  local checked = { path = path, problems = problem, warnings = {} }
  local function validate(kind, file)
    note_private_modules(kind, file, checked.warnings)
    return kinds[kind](file, validate)
  end
  if source then
    checked.found, checked.problems = validate(kind_of(path, source), path)
  end
  return checked
end

---@return hh.CheckedFile[] for all that a bare `hh` would read, and all else in the config folder
function check.config_folder()
  local room = modules.config_file("room.lua")
  local all, settings = { check.file(room) }, { "policy.lua", "models.toml", "hosts.toml", "sandbox-tools.json" }
  for _, path in ipairs(tables.map(settings, modules.users_file)) do
    table.insert(all, check.file(path))
  end
  for _, file in ipairs(config_folder.survey(room)) do
    local checked = file.kind and check.file(file.path) or { path = file.path, warnings = { file.unused } }
    if not (file.kind or file.automatic or file.unused) then
      note_private_modules("library", file.path, checked.warnings)
    end
    table.insert(all, checked)
  end
  return all
end

return check
