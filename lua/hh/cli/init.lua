-- `hh init`: copies the defaults that users edit, and tells their editor where hh's API is.
local config_folder = require("hh.modules.folder")
local frame = require("hh.core.frame")
local fs = require("hh.util.fs")
local paths = require("hh.util.paths")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local uv = require("luv")

local READABLE = tonumber("644", 8)

local EDITOR_SETTINGS = [[
{
  "runtime.version": "Lua 5.4",
  "workspace.library": [%s],
  "workspace.checkThirdParty": false
}
]]

---@param name string
---@return string
local function contents(name)
  if name == ".luarc.json" then
    return EDITOR_SETTINGS:format(frame.encode(paths.shipped("lua")))
  end
  local bytes = assert(fs.read(paths.shipped("config/" .. name)))
  if name == "room.lua" then
    -- The room names the two files beside it, so that the folder works wherever it is.
    bytes = bytes:gsub("%-%- (policy = )", "%1"):gsub("%-%- (models = )", "%1")
  end
  return bytes
end

---@param path string
---@param bytes string
---@return string? problem
local function write_new(path, bytes)
  if uv.fs_lstat(path) then
    return print("Kept  " .. path)
  end
  local written, problem = fs.write(path, bytes, READABLE)
  if not written then
    return ("cannot write %s: %s. Name another folder."):format(path, problem)
  end
  print("Wrote " .. path)
end

---@param name string as it is called in the config folder
---@param folder string
---@return integer? status
---@return string? problem
local function copy(name, folder)
  local originals = config_folder.originals()
  name = name:gsub("^lua/", "")
  if not originals[name] then
    local nearest = text.nearest(name, tables.keys(originals))
    return nil, ("hh has no file %s that a copy can replace; the nearest is %s."):format(text.brief(name, 200), nearest)
  end
  local problem = write_new(folder .. "/" .. name, assert(fs.read(originals[name])))
  return not problem and 0 or nil, problem
end

---@type hh.Subcommand
return {
  summary = "Write a room, a policy, model profiles and editor settings to edit. It overwrites nothing.",

  define = function(command)
    command:argument("folder", "Where; your config folder by default."):args("?")
    command:option("--copy", "Write only a copy of this file of hh's, such as backends/podman.lua."):argname("FILE")
  end,

  run = function(options)
    local folder = options.folder and options.folder:gsub("(.)/+$", "%1") or paths.config()
    if options.copy then
      return copy(options.copy, folder)
    end
    for _, name in ipairs({ "room.lua", "policy.lua", "models.toml", ".luarc.json" }) do
      local problem = write_new(folder .. "/" .. name, contents(name))
      if problem then
        return nil, problem
      end
    end
    if options.folder then
      print("There, `hh check room.lua` validates them, and `hh room.lua` opens the room.")
    else
      print("`hh check` validates them, and `hh` opens the room.")
    end
  end,
}
