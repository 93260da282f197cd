-- A released hh, built from git history. The specs beside this file drive it and today's only as a
-- user can: through the command line and the documented API.
local fs = require("hh.util.fs")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local release = { FIRST = "9ba47bc", LAST = "66c2b31" }

-- Gives { root, program, read, script }. It waits, so it cannot be called inside `require`.
function release.build(commit)
  local root = text.trim(assert(process.output({ paths.shipped("spec/release/build.sh"), commit })))
  local function read(file)
    return assert(fs.read(root .. "/" .. file))
  end
  return { root = root, program = root .. "/build/hh", read = read, script = release.script }
end

-- Runs a script, in which `hh` is at hand, with any hh. It must succeed. Gives stdout and stderr.
function release.script(program, project, source, arguments, env)
  local script = project:write("script.lua", 'local hh = require("hh") ' .. source)
  local result = project:run(tables.join({ program, "run", script }, arguments or {}), env)
  assert(result.code == 0, result.stdout .. result.stderr)
  return result.stdout, result.stderr
end

return release
