-- Runs spec files side by side, each in a process of its own, and ends with `N passed, N failed`.
--
--   hh run spec/support/parallel.lua JOBS TIMES FILE…
--
-- TIMES is a file with a line for each spec file: its seconds, and its name. The slowest start first, so
-- that none is left to run by itself at the end. With HH_RETIME set, this run's times are written there.
-- Examples tagged #alone would disturb others. They run afterwards, one file at a time.
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local paths = require("hh.util.paths")
local tables = require("hh.util.tables")

package.path = paths.shipped("?.lua;") .. package.path
local gently = require("spec.support.gently")

local jobs, times_file = math.tointeger(tonumber(arg[1])), arg[2]
local files = { select(3, ...) }
local passed, failed, failing = 0, 0, {}

local times = {}
for seconds, file in (fs.read(times_file) or ""):gmatch("(%d+) +([^\n]+)") do
  times[file] = tonumber(seconds)
end

local function count(file, tags)
  local argv = { paths.program, "run", paths.shipped("spec/support/run.lua"), tags, file }
  local result = gently.run(argv, { limit = math.maxinteger })
  local report, good, bad = result.stdout:match("^(.-)%f[%d](%d+) passed, (%d+) failed\n$")
  good, bad = tonumber(good) or 0, tonumber(bad) or 0
  -- A crash gives no count, and a sanitizer reports a leak after it.
  if not report or result.code ~= 0 and bad == 0 then
    local fault = "%s\nFAILED: %s ended with exit code %d%s\n"
    report, bad = fault:format(report or result.stdout, file, result.code, report and "" or ", before its count"), 1
  end
  io.write(report, result.stderr):flush()
  passed, failed = passed + good, failed + bad
  if bad > 0 then
    table.insert(failing, file)
  end
end

-- A file with no time is new, and may be the slowest of all.
table.sort(files, function(a, b)
  local first, second = times[a] or math.huge, times[b] or math.huge
  return first > second or first == second and a < b
end)

fiber.map(files, function(file)
  local started = fiber.now()
  count(file, "--exclude-tags=alone")
  times[file] = math.ceil(fiber.now() - started)
end, jobs)

for _, file in ipairs(files) do
  if (fs.read(file) or ""):find("#alone", 1, true) then
    count(file, "--tags=alone")
  end
end

if os.getenv("HH_RETIME") then
  local lines = tables.map(tables.filter(tables.keys(times), fs.exists), function(file)
    return ("%4d %s\n"):format(times[file], file)
  end)
  assert(fs.write(times_file, table.concat(lines), tonumber("644", 8)))
end

if failing[1] then
  print("\nThe failures are in: " .. table.concat(failing, " "))
end
print(("%d passed, %d failed"):format(passed, failed))
return failed == 0
