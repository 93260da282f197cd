-- npm packages that specs run, installed once into hh's cache.
local fs = require("hh.util.fs")
local paths = require("hh.util.paths")
local process = require("hh.async.process")

local npm = {}

-- Gives the node_modules folder that holds these, each NAME@VERSION.
function npm.install(...)
  local folder = paths.cache("spec", table.concat({ ... }, "+"))
  if not fs.exists(folder .. "/done") then
    assert(process.output({ "npm", "install", "--prefix", folder, "--ignore-scripts", "--no-audit", ... }))
    assert(fs.write(folder .. "/done", ""))
  end
  return folder .. "/node_modules"
end

return npm
