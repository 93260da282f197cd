-- Compiling hh's Lua is most of a room's start, so the build and the install keep compiled copies beside the helper.
-- A copy is named by the digest of its file's path and text. So a file that was edited or moved has none, and Lua
-- reads it as usual.
local fs = require("hh.util.fs")
local paths = require("hh.util.paths")
local sys = require("hh.core.sys")
local text = require("hh.util.text")

local compiled = {}

---@param path string
---@param source string
---@return string name of its copy
function compiled.name(path, source)
  return text.digest(path .. sys.sha256(source), 16)
end

---Has `require` take the copies.
function compiled.use()
  local folder = paths.built("compiled")
  table.insert(package.searchers, 2, function(module)
    local path = package.searchpath(module, package.path)
    local source = path and fs.read(path)
    return source and loadfile(folder .. "/" .. compiled.name(path --[[@as string]], source), "b"), path
  end)
end

return compiled
