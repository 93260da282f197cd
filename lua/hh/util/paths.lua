-- Where hh's own files are, and where the user's go (the XDG base directories).
local sys = require("hh.core.sys")
local uv = require("luv")

local paths = {
  root = "", -- holds lua/, config/ and tools/; set at boot
  script = nil, ---@type string? the folder of the script that `hh run` runs
  program = assert(uv.exepath()),
}

---@param variable string
---@param fallback string under the home folder
---@return fun(...: string): string
local function base(variable, fallback)
  return function(...)
    local folder = os.getenv(variable) or ""
    if folder:sub(1, 1) ~= "/" then
      folder = uv.os_homedir() .. "/" .. fallback
    end
    return table.concat({ folder, "hh", ... }, "/")
  end
end

paths.config = base("XDG_CONFIG_HOME", ".config")
paths.data = base("XDG_DATA_HOME", ".local/share")
paths.state = base("XDG_STATE_HOME", ".local/state")
paths.cache = base("XDG_CACHE_HOME", ".cache")

local machine ---@type string?

---Where open rooms have their locks and sockets. That is not XDG_RUNTIME_DIR, which a logout empties while a room
---goes on. Machines may share a home folder, so each has a folder of its own.
---@param ... string
---@return string
function paths.runtime(...)
  if not machine then
    local file <close> = io.open("/etc/machine-id")
    machine = ("%08x"):format(string.unpack(">I4", sys.sha256("hh run " .. (file and file:read("a") or ""))))
  end
  return paths.state("run", machine, ...)
end

---@param room string its name
---@return string path of the lock file that is held while that room is open
function paths.lock(room)
  return paths.runtime(room .. ".lock")
end

---A file that ships with hh, such as "config/policy.lua".
---@param relative string
---@return string
function paths.shipped(relative)
  return paths.root .. "/" .. relative
end

---@param source string a function's, as debug.getinfo gives it
---@return boolean whether that is hh's own Lua, and not a user's
function paths.is_own_source(source)
  local own = "@" .. paths.shipped("lua/")
  return source:sub(1, #own) == own
end

---Something that is built with the program, and lies beside it until it is installed.
---@param name string
---@return string
function paths.built(name)
  local folder = paths.parent(paths.program)
  return uv.fs_stat(folder .. "/" .. name) and folder .. "/" .. name or folder .. "/../libexec/hh/" .. name
end

---The static program that runs inside sandboxes.
---@return string
function paths.helper()
  return paths.built("hh-helper")
end

---@param path string
---@return string
function paths.parent(path)
  local top = path:sub(1, 1) == "/" and "/" or "."
  return path:match("^(.+)/[^/]+/*$") or top
end

---Makes a path absolute, expanding a leading `~`.
---@param path string
---@param from? string the folder that it is relative to; the current one by default
---@return string
function paths.resolve(path, from)
  if path == "~" or path:sub(1, 2) == "~/" then
    return uv.os_homedir() .. path:sub(2)
  elseif path:sub(1, 1) == "/" then
    return path
  end
  return (from or uv.cwd()) .. "/" .. path:gsub("^%./", "")
end

---@param path string absolute
---@return string[] its names, once each `.` and `..` has been applied; links are not followed
function paths.names(path)
  local names = {}
  for name in path:gmatch("[^/]+") do
    if name == ".." then
      table.remove(names)
    elseif name ~= "." then
      table.insert(names, name)
    end
  end
  return names
end

return paths
