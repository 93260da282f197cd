-- Fills FOLDER with compiled copies of hh's Lua, as lua/hh/modules/compiled.lua finds them:
-- `hh run tools/package/compile.lua FOLDER [ROOT]`. ROOT is where lua/ will be, if not where it is now.
local compiled = require("hh.modules.compiled")
local fs = require("hh.util.fs")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local uv = require("luv")

local folder, root = arg[1], arg[2] or paths.root
local wanted = {}

---@param file string
---@param path string from which it will be required
local function compile(file, path)
  local source = assert(fs.read(file))
  local name = compiled.name(path, source)
  wanted[name] = true
  -- A file with a mistake gets no copy, and says so when it is required.
  local chunk = not fs.exists(folder .. "/" .. name) and load(source, "@" .. path)
  if chunk then
    assert(fs.write(folder .. "/" .. name, string.dump(chunk), tonumber("644", 8)))
  end
end

assert(fs.mkdir(folder))
assert(uv.fs_chmod(folder, tonumber("755", 8)))
for file in assert(process.output({ "find", "lua", "-name", "[!.]*.lua" }, { cwd = paths.root })):gmatch("[^\n]+") do
  compile(paths.shipped(file), root .. "/" .. file)
end
local argparse = assert(package.searchpath("argparse", package.path))
compile(argparse, argparse)
for _, name in ipairs(fs.list(folder, "^%x+$")) do
  if not wanted[name] then
    fs.remove(folder .. "/" .. name)
  end
end
