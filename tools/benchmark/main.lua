-- Runs the rows named on the command line, or all of them. tools/bench starts it.
--
-- Each row gets a process of its own. Some hold their room there, and a process takes the longer to start a program
-- the more memory it has, so what one row has loaded would slow the next.
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local paths = require("hh.util.paths")
local uv = require("luv")

package.path = paths.shipped("?.lua;") .. package.path
local gently = require("spec.support.gently")

-- Each file, and its rows.
local FILES = {
  { "terminal_rows", "echo", "beside", "flood", "crowd", "interrupt", "rest" },
  { "crowd_rows", "talk", "storm", "tabs" },
  { "web_row", "web" },
  { "model_row", "model" },
  { "gate_row", "gate" },
  { "sandbox_rows", "exec", "steward", "launch", "goose", "checkpoint", "download" },
  { "agents_row", "agents" },
  { "files_row", "files" },
  { "repo_row", "repo" },
  { "sleep_row", "sleep", "wake" },
  { "fork_row", "fork", "forking" },
  { "journal_row", "journal" },
  { "cluster_row", "cluster" },
}

local all, file_of = {}, {}
for _, entry in ipairs(FILES) do
  for _, name in ipairs({ table.unpack(entry, 2) }) do
    all[#all + 1], file_of[name] = name, entry[1]
  end
end

for _, name in ipairs(arg) do
  if not file_of[name] then
    io.stderr:write(("There is no row %q. The rows are: %s.\n"):format(name, table.concat(all, ", ")))
    return 2
  end
end

-- The user's own config, keys and rooms stay out of it.
local home <close> = fs.scratch()
uv.os_setenv("XDG_CONFIG_HOME", home.path .. "/config")
uv.os_setenv("XDG_STATE_HOME", home.path .. "/state")
uv.fs_symlink(paths.parent(paths.data()) .. "/containers", assert(fs.mkdir(home.path .. "/data")) .. "/containers")
uv.os_setenv("XDG_DATA_HOME", home.path .. "/data")

local cpus, started, counts = uv.cpu_info(), fiber.now(), { met = 0, MISSED = 0 }
print(("%d x %s, Linux %s, load %.2f"):format(#cpus, cpus[1].model, uv.os_uname().release, (uv.loadavg())))
for _, name in ipairs(arg[1] and arg or all) do
  local argv = { paths.program, "run", paths.shipped("tools/benchmark/row.lua"), file_of[name], name }
  local result = gently.run(argv, {})
  io.write(result.stdout, result.stderr):flush()
  if result.code ~= 0 then
    return result.code
  end
  for verdict, count in pairs(counts) do
    counts[verdict] = count + select(2, result.stdout:gsub(" " .. verdict .. "\n", ""))
  end
end
print(("\n%d targets met, %d missed, in %.0f s"):format(counts.met, counts.MISSED, fiber.now() - started))
