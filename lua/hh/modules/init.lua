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

-- A part is shared by the modules of its kind, and cannot be chosen itself. So is every file in a subfolder.
local PARTS = { ["backends.container"] = true }

local modules = { users_allowed = false, KINDS = tables.keys(BUILT_IN) }

---The last good version of each user's file, by path. It is `outdated` if it may hold a module that has changed since.
---@type table<string, { kind: hh.ModuleKind, source: string?, module: any, outdated?: boolean }>
local loaded = {}
local originals = {} ---@type table<string, any> by module name: hh's own, for the copy that builds on it

---@param kind string?
---@return boolean whether `require` gives the user's copies of its files, also to hh's own files
function modules.has_parts(kind)
  return kind == "backends" or kind == "harness"
end

---@param kind hh.ModuleKind
---@param path string a user's file
---@return string name by which hh's own is required
---@return boolean is_part
local function name_of(kind, path)
  local stem = (paths.resolve(path):match(".*/" .. kind .. "/(.+)") or path:match("[^/]*$")):gsub("%.lua$", "")
  local name = BUILT_IN[kind] .. "." .. stem:gsub("/init$", ""):gsub("/", ".")
  return name, modules.has_parts(kind) and (PARTS[name] or stem:find("/") ~= nil)
end

---Has every file of a kind run again when it is next needed. What is running keeps the versions that it has.
---@param kind hh.ModuleKind
local function forget(kind)
  if not modules.has_parts(kind) then
    return
  end
  for _, cache in ipairs({ package.loaded, originals }) do
    for name in pairs(cache) do
      cache[name] = name:match("^(%a+)%.") ~= kind and cache[name] or nil
    end
  end
  for _, entry in pairs(loaded) do
    entry.outdated = entry.outdated or entry.kind == kind
  end
end

---Runs a user's file. Where it requires its own name, it gets hh's version, and so can build on it.
---@param kind hh.ModuleKind
---@param path string
---@return any module
---@return string? problem
local function run(kind, path)
  local name, is_part = name_of(kind, path)
  local own = package.searchpath(name, paths.shipped("lua/?.lua;") .. paths.shipped("lua/?/init.lua"))
  local function require_in_copy(wanted)
    if wanted ~= name or not own then
      return require(wanted)
    end
    originals[name] = originals[name] or dofile(own)
    return originals[name]
  end
  local source, names = fs.read(path), modules.has_parts(kind) and { require = require_in_copy } or nil
  local module, problem = usercode.load(path, not is_part and "table" or nil, false, names)
  if problem or own and not module then
    return nil, problem or path .. " returns nothing"
  end
  for _, field in ipairs(not is_part and REQUIRED[kind] or {}) do
    if not module[field] then
      return nil, ("%s: its table has no `%s`, which all in %s/ need"):format(path, field, kind)
    end
  end
  loaded[path] = { kind = kind, source = source, module = module or true } -- as `require` has it
  return loaded[path].module
end

---@param kind hh.ModuleKind
---@param path string
---@return any module its last good version
---@return string? problem if there is none
local function users_module(kind, path)
  local entry = loaded[path]
  if not entry then
    return run(kind, path)
  end
  -- An edit is for `modules.load` to accept or refuse.
  return entry.outdated and entry.source == fs.read(path) and run(kind, path) or entry.module
end

---For `package.searchers`.
---@param name string
---@return function? loader
local function search_copies(name)
  local kind, stem = name:match("^(%a+)%."), name:gsub("%.", "/")
  local path = modules.has_parts(kind)
    and (modules.users_file(stem .. ".lua") or modules.users_file(stem .. "/init.lua"))
  return path
      and function()
        local module, problem = users_module(kind, path)
        return module or error(problem, 0)
      end
    or nil
end

---Lets the user's config folder take part. `--builtin` leaves this call out.
function modules.allow_users()
  if not modules.users_allowed then
    modules.users_allowed = true
    table.insert(package.searchers, 2, search_copies)
    package.path = package.path .. ";" .. paths.config("?.lua") -- last, so that no other module of hh's is replaced
  end
end

---A file in the user's config folder, if it is there and may be used.
---@param relative string
---@return string? path
function modules.users_file(relative)
  local path = paths.config(relative)
  return modules.users_allowed and fs.exists(path) and path or nil
end

---The user's copy of a file in config/, else hh's.
---@param name string
---@return string path
function modules.config_file(name)
  return modules.users_file(name) or paths.shipped("config/" .. name)
end

---@param kind hh.ModuleKind
---@param folder string?
---@return table<string, string> files by name, without parts
local function files_in(kind, folder)
  local files = {}
  for _, name in ipairs(folder and fs.list(folder, "^([^.#].*)%.lua$") or {}) do
    files[name] = not PARTS[kind .. "." .. name] and ("%s/%s.lua"):format(folder, name) or nil
  end
  return files
end

---@param kind hh.ModuleKind
---@return string
function modules.own_folder(kind)
  return paths.shipped("lua/" .. BUILT_IN[kind]:gsub("%.", "/"))
end

---@param kind hh.ModuleKind
---@return table<string, string> files by name
function modules.own_files(kind)
  return files_in(kind, modules.own_folder(kind))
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
function modules.names(kind)
  return tables.keys(modules.files(kind))
end

---Which kind a module that lies anywhere has the fields for.
---@param module table
---@return hh.ModuleKind?
function modules.kind_of(module)
  return tables.first(modules.KINDS, function(kind)
    return REQUIRED[kind] and type(module[REQUIRED[kind][1]]) == "function"
  end)
end

---One of hh's own modules. For a backend or a harness, the user's copy takes its place.
---@param kind hh.ModuleKind
---@param name string
---@return any
function modules.built_in(kind, name)
  return (require(BUILT_IN[kind] .. "." .. name))
end

---@param kind hh.ModuleKind
---@param name string
---@return any module
---@return string? problem
function modules.find(kind, name)
  local names, path = modules.names(kind), modules.users_files(kind)[name]
  local module, problem
  if not tables.find(names, name) then
    local plural = kind == "harness" and "harnesses" or kind
    local hint = text.suggest(name, names)
    return nil, ("%q is not among the %s (%s).%s"):format(name, plural, table.concat(names, ", "), hint)
  elseif path then
    module, problem = users_module(kind, path)
  else
    local ok, result = pcall(modules.built_in, kind, name) -- it may require a user's part
    module, problem = ok and result, result
  end
  if not module then
    return nil, ("%s. Mend it, or start hh with --builtin."):format(problem)
  end
  return module
end

---Takes up a user's file. If it fails, or hh's own modules fail with it, its last good version stays in use.
---@param kind hh.ModuleKind
---@param path string
---@param again? boolean run it even if it has not changed
---@return string? problem
function modules.load(kind, path, again)
  local before, _, problem = loaded[path], nil, nil
  if again or not before or before.source ~= fs.read(path) then
    forget(kind)
    _, problem = run(kind, path)
  end
  for name, file in pairs(select(2, name_of(kind, path)) and modules.own_files(kind) or {}) do
    if not problem and not modules.users_files(kind)[name] then
      local ok, cause = pcall(modules.built_in, kind, name)
      problem = not ok and ("%s: with it, %s fails: %s"):format(path, file, cause) or nil
    end
  end
  if problem then
    loaded[path] = before
    forget(kind)
  end
  return problem
end

---Stops using each user's file that has been deleted.
function modules.unload_deleted()
  for path, entry in pairs(loaded) do
    if not fs.exists(path) then
      loaded[path] = nil
      forget(entry.kind)
    end
  end
end

return modules
