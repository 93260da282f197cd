-- Compiling hh's Lua is most of a room's start, so the build and the install keep compiled copies beside the helper.
-- A copy is named by the digest of its file's path and text. So a file that was edited or moved has none, and Lua
-- reads it as usual.
local paths = require("hh.util.paths")
local sys = require("hh.core.sys")

local compiled = {}

---@param path string
---@param source string
---@return string name of its copy
function compiled.name(path, source)
  return ("%016x%016x"):format(string.unpack(">i8i8", sys.sha256(path .. sys.sha256(source))))
end

---Has `require` take the copies.
function compiled.use()
  local folder = paths.built("compiled")
  table.insert(package.searchers, 2, function(module)
    local path = package.searchpath(module, package.path)
    local file <close> = path and io.open(path)
    local source = file and file:read("a")
    return source and loadfile(folder .. "/" .. compiled.name(path --[[@as string]], source), "b"), path
  end)
end

return compiled
