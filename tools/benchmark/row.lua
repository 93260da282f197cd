-- Runs one row. Its arguments are the row's file and its name.
local paths = require("hh.util.paths")

package.path = paths.shipped("?.lua;") .. package.path
require("tools.benchmark." .. arg[1])[arg[2]]()
