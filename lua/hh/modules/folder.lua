-- What the user's config folder holds: the files that hh uses, and those that it never will.
local fs = require("hh.util.fs")
local modules = require("hh.modules")
local paths = require("hh.util.paths")
local public = require("hh.modules.public")
local tables = require("hh.util.tables")
local uv = require("luv")

local MOST_ENTRIES = 1000 -- a link may lead in a circle, or to a large tree
local VISIBLE = "^[^.#].*[^~]$" -- neither hidden nor an editor's backup

-- These lie in config/ too, but hh never reads a copy.
local FIXED = { examples = true, ["git-guard"] = true, ["kubernetes-role.yaml"] = true }

local folder = {}

---@param top string
---@return string[] files by their paths from there, shallow ones first
local function walk(top)
  local entries, files = fs.list(top, VISIBLE), {}
  for _, entry in ipairs(entries) do
    local is_folder = (uv.fs_stat(top .. "/" .. entry) or {}).type == "directory"
    files[#files + 1] = not is_folder and entry or nil
    for _, name in ipairs(is_folder and fs.list(top .. "/" .. entry, VISIBLE) or {}) do
      entries[#entries + 1] = #entries < MOST_ENTRIES and entry .. "/" .. name or nil
    end
  end
  return files
end

---@return table<string, string> each of hh's files that a copy replaces, by the copy's path in the config folder
function folder.originals()
  local originals = {}
  for _, name in ipairs(walk(paths.shipped("config"))) do
    originals[name] = not FIXED[name:match("[^/]+")] and paths.shipped("config/" .. name) or nil
  end
  for _, kind in ipairs(modules.KINDS) do
    for _, name in ipairs(walk(modules.own_folder(kind))) do
      originals[kind .. "/" .. name] = modules.own_folder(kind) .. "/" .. name
    end
  end
  return originals
end

---Adds the names by which a Lua file may reach others: the modules that it requires, and the end of each string.
---@param path string
---@param names table<string, true>
local function note_mentions(path, names)
  local source = path:find("%.lua$") and fs.read(path) or ""
  for _, required in ipairs(public.required_by(source)) do
    names[required.module:gsub("%.", "/") .. ".lua"] = true
  end
  for name in source:gmatch("([^\"'/\n]+)/?[\"']") do
    names[name] = true
  end
end

---@param name string a file's path in the config folder
---@param originals table<string, string>
---@return string
local function why_unused(name, originals)
  local ending = "/" .. name:match("[^/]+$")
  local places = tables.filter(tables.keys(originals), function(original)
    return ("/" .. original):sub(-#ending) == ending
  end)
  local cure = places[1] and "To replace hh's own, move it to " .. table.concat(places, " or ") or "Move or delete it"
  local words = "%s is not used: it replaces none of hh's files, and no file of yours names it. %s."
  return words:format(paths.config(name), cure)
end

---@class hh.UsersFile
---@field name string its path in the config folder
---@field path string
---@field replaces boolean one of hh's own
---@field automatic boolean hh reads it by itself, and not because another file names it
---@field kind? hh.ModuleKind if it is a module, or a part of a backend or a harness
---@field unused? string a warning, if nothing reads it

---@param room_file? string it may name files of the config folder, or lie there
---@return hh.UsersFile[] none under `--builtin`
function folder.survey(room_file)
  local names = modules.users_allowed and walk(paths.config()) or {}
  local originals, mentioned = names[1] and folder.originals() or {}, {}
  local files = tables.map(names, function(name)
    local top, rest = name:match("^([^/]+)/(.+)$")
    local is_direct, replaces = top ~= nil and not rest:find("/"), originals[name] ~= nil
    local is_module = name:find("%.lua$") and tables.find(modules.KINDS, top) and (is_direct or modules.has_parts(top))
    local automatic = replaces or is_direct and (is_module or top == "scripts")
    return {
      name = name,
      path = paths.config(name),
      replaces = replaces,
      automatic = automatic,
      kind = is_module and top or nil,
    }
  end)
  if room_file then
    mentioned[room_file:match("[^/]*$")] = true
    note_mentions(room_file, mentioned)
  end
  local unused = files
  repeat -- a file that is used may name more
    local before = #unused
    unused = tables.filter(unused, function(file)
      local name = file.name
      if file.automatic or mentioned[name] or mentioned[name:match("[^/]+$")] or mentioned[name:match("[^/]+")] then
        return note_mentions(file.path, mentioned)
      end
      return true
    end)
  until #unused == before
  for _, file in ipairs(unused) do
    file.unused, file.kind = why_unused(file.name, originals), nil
  end
  return files
end

return folder
