-- Runs the rows named on the command line, or all of them. tools/bench starts it.
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local paths = require("hh.util.paths")
local tables = require("hh.util.tables")
local uv = require("luv")

package.path = paths.shipped("?.lua;") .. package.path
local report = require("tools.benchmark.report")

local ORDER = {
  "echo",
  "beside",
  "flood",
  "crowd",
  "talk",
  "storm",
  "tabs",
  "interrupt",
  "rest",
  "web",
  "model",
  "gate",
  "exec",
  "steward",
  "launch",
  "goose",
  "agents",
  "checkpoint",
  "files",
  "repo",
  "sleep",
  "wake",
  "fork",
  "forking",
  "journal",
  "download",
  "cluster",
}
local rows = tables.merge(
  require("tools.benchmark.terminal_rows"),
  require("tools.benchmark.crowd_rows"),
  require("tools.benchmark.web_row"),
  require("tools.benchmark.agents_row"),
  require("tools.benchmark.cluster_row"),
  require("tools.benchmark.model_row"),
  require("tools.benchmark.files_row"),
  require("tools.benchmark.repo_row"),
  require("tools.benchmark.sleep_row"),
  require("tools.benchmark.fork_row"),
  require("tools.benchmark.journal_row"),
  require("tools.benchmark.gate_row"),
  (require("tools.benchmark.sandbox_rows"))
)

for _, name in ipairs(arg) do
  if not rows[name] then
    io.stderr:write(("There is no row %q. The rows are: %s.\n"):format(name, table.concat(ORDER, ", ")))
    return 2
  end
end

-- The user's own config, keys and rooms stay out of it.
local home <close> = fs.scratch()
uv.os_setenv("XDG_CONFIG_HOME", home.path .. "/config")
uv.os_setenv("XDG_STATE_HOME", home.path .. "/state")
uv.fs_symlink(paths.parent(paths.data()) .. "/containers", assert(fs.mkdir(home.path .. "/data")) .. "/containers")
uv.os_setenv("XDG_DATA_HOME", home.path .. "/data")

report.begin()
for _, name in ipairs(arg[1] and arg or ORDER) do
  fiber.spawn(rows[name]):join()
end
report.finish()
