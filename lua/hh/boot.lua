-- The first Lua that runs: sets the module path, then runs the command line as the main fiber.
local root, argv = ...

-- Nothing is loaded merely for lying in the current folder.
---@param path string
---@return string
local function absolute_only(path)
  return (
    path
      :gsub("[^;]+;?", function(entry)
        return entry:sub(1, 1) == "/" and entry or ""
      end)
      :gsub(";$", "")
  )
end
package.path = ("%s/lua/?.lua;%s/lua/?/init.lua;%s"):format(root, root, absolute_only(package.path))
package.cpath = absolute_only(package.cpath)

require("hh.util.paths").root = root
require("hh.modules.compiled").use()
require("hh.util.collector").save_memory()
return require("hh.async.fiber").main(require("hh.cli").main, argv)
