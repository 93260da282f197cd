-- Finds the parts that users may replace or add to: theirs in the config folder, else hh's own.
local fs = require("hh.util.fs")
local paths = require("hh.util.paths")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local usercode = require("hh.util.usercode")

---@alias hh.ModuleKind "backends"|"harness"|"providers"|"plugins"|"themes"|"keys"

---Each kind's folder under the config folder has the kind's name; this is where hh keeps its own.
local BUILT_IN = {
  backends = "backends",
  harness = "harness",
  providers = "hh.providers",
  plugins = "hh.plugins",
  themes = "hh.ui.themes",
  keys = "hh.ui.keys",
}

-- What hh calls without looking first.
local REQUIRED = { backends = { "start", "exec", "stop", "networks" }, harness = { "run" }, providers = { "url" } }

-- These are shared by the other modules in their folder, and cannot be chosen themselves.
local BASES = { ["backends.container"] = true }

local modules = { users_allowed = false, KINDS = tables.keys(BUILT_IN) }

local loaded = {} ---@type table<string, table> the last good version of each user's module, by file

---Lets the user's config folder take part. `--builtin` leaves this call out.
function modules.allow_users()
  if not modules.users_allowed then
    modules.users_allowed = true
    -- Last, so that a user's backends/podman.lua can require hh's and build on it.
    package.path = package.path .. ";" .. paths.config("?.lua")
  end
end

---A file in the user's config folder, if it is there and may be used.
---@param relative string
---@return string? path
function modules.users_file(relative)
  local path = paths.config(relative)
  if modules.users_allowed and fs.exists(path) then
    return path
  end
end

---The user's copy of a file in config/, else hh's.
---@param name string
---@return string path
function modules.config_file(name)
  return modules.users_file(name) or paths.shipped("config/" .. name)
end

---@param kind hh.ModuleKind
---@param folder string?
---@return table<string, string>
local function files_in(kind, folder)
  local files = {}
  if not folder then
    return files
  end
  for _, name in ipairs(fs.list(folder, "^([^.#].*)%.lua$")) do
    if not BASES[kind .. "." .. name] then
      files[name] = ("%s/%s.lua"):format(folder, name)
    end
  end
  return files
end

---@param kind hh.ModuleKind
---@return table<string, string> files by name
function modules.own_files(kind)
  return files_in(kind, paths.shipped("lua/" .. BUILT_IN[kind]:gsub("%.", "/")))
end

---@param kind hh.ModuleKind
---@return table<string, string> files by name
function modules.users_files(kind)
  return files_in(kind, modules.users_file(kind))
end

---Each module's file by name, the user's in place of hh's.
---@param kind hh.ModuleKind
---@return table<string, string>
function modules.files(kind)
  return tables.merge(modules.own_files(kind), modules.users_files(kind))
end

---@param kind hh.ModuleKind
---@return string[]
function modules.built_in_names(kind)
  return tables.keys(modules.own_files(kind))
end

---Which kind a module that lies anywhere has the fields for.
---@param module table
---@return hh.ModuleKind?
function modules.kind_of(module)
  for _, kind in ipairs(modules.KINDS) do
    if REQUIRED[kind] and type(module[REQUIRED[kind][1]]) == "function" then
      return kind
    end
  end
end

---Runs a user's module afresh. If that fails, `find` goes on giving the last version that loaded.
---@param kind hh.ModuleKind
---@param path string
---@return table?
---@return string? problem
function modules.load(kind, path)
  local module, problem = usercode.load(path, "table")
  if not module then
    return nil, problem
  end
  for _, field in ipairs(REQUIRED[kind] or {}) do
    if not module[field] then
      return nil, ("%s: its table has no `%s`, which all in %s/ need"):format(path, field, kind)
    end
  end
  loaded[path] = module
  return module
end

---@param kind hh.ModuleKind
---@return string[]
function modules.names(kind)
  return tables.keys(modules.files(kind))
end

---@param kind hh.ModuleKind
---@param name string
---@return any module
---@return string? problem
function modules.find(kind, name)
  local names = modules.names(kind)
  if not tables.find(names, name) then
    local plural = kind == "harness" and "harnesses" or kind
    local hint = text.suggest(name, names)
    return nil, ("%q is not among the %s (%s).%s"):format(name, plural, table.concat(names, ", "), hint)
  end
  local path = modules.users_files(kind)[name]
  if not path then
    return modules.built_in(kind, name)
  end
  if loaded[path] then
    return loaded[path]
  end
  local module, problem = modules.load(kind, path)
  if not module then
    return nil, problem .. ". Mend it, or start hh with --builtin."
  end
  return module
end

---hh's own module, whatever the user's folder holds.
---@param kind hh.ModuleKind
---@param name string
---@return any
function modules.built_in(kind, name)
  return (require(BUILT_IN[kind] .. "." .. name))
end

---What the user's config folder holds.
---@return { path: string, replaces: boolean }[]
function modules.overrides()
  local found = {}
  for _, kind in ipairs(modules.KINDS) do
    local files = files_in(kind, paths.config(kind))
    for _, name in ipairs(tables.keys(files)) do
      found[#found + 1] = { path = files[name], replaces = modules.own_files(kind)[name] ~= nil }
    end
  end
  for _, file in ipairs(fs.list(paths.shipped("config"))) do
    if fs.read(paths.config(file)) then -- a file, and no folder
      table.insert(found, { path = paths.config(file), replaces = true })
    end
  end
  return found
end

return modules
