-- Runs spec files side by side, each in a process of its own, and ends with `N passed, N failed`.
--
--   hh run spec/support/parallel.lua JOBS TIMES FILE…
--
-- TIMES is a file with a line for each spec file: its seconds, and its name. The slowest start first, so
-- that none is left to run by itself at the end. With HH_RETIME set, this run's times are written there.
-- Examples tagged #alone would disturb others. They run afterwards, one file at a time.
--
-- Real browsers and engines share a few cores here, so a spec can lose a race. With HH_AGAIN set, a few files that
-- failed run once more, by themselves. The first failure is still printed, and the summary names the file, so that
-- the race gets mended. A crash, or a sanitizer's finding, is final.
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local paths = require("hh.util.paths")
local tables = require("hh.util.tables")

package.path = paths.shipped("?.lua;") .. package.path
local gently = require("spec.support.gently")
local uv = require("luv")

local MOST_AGAIN = 3 -- files; more than that is no bad luck

local jobs, times_file = math.tointeger(tonumber(arg[1])), arg[2]
local files = { select(3, ...) }
local runs = {}

local again, left_out = os.getenv("HH_AGAIN"), os.getenv("HH_LEFT_OUT")
uv.os_unsetenv("HH_AGAIN")
uv.os_unsetenv("HH_LEFT_OUT")

local times = {}
for seconds, file in (fs.read(times_file) or ""):gmatch("(%d+) +([^\n]+)") do
  times[file] = tonumber(seconds)
end

local function run(file, tags)
  local argv = { paths.program, "run", paths.shipped("spec/support/run.lua"), tags, file }
  local result = gently.run(argv, { limit = math.maxinteger })
  local report, good, bad = result.stdout:match("^(.-)%f[%d](%d+) passed, (%d+) failed\n$")
  good, bad = tonumber(good) or 0, tonumber(bad) or 0
  -- A crash gives no count, and a sanitizer reports a leak after it.
  local crashed = not report or result.code ~= 0 and bad == 0
  if crashed then
    local fault = "%s\nFAILED: %s ended with exit code %d%s\n"
    report, bad = fault:format(report or result.stdout, file, result.code, report and "" or ", before its count"), 1
  end
  io.write(report, result.stderr):flush()
  local output = report .. result.stderr
  local final = crashed or output:find("Sanitizer") or output:find("runtime error: ")
  return { file = file, tags = tags, passed = good, failed = bad, final = final }
end

local function failing()
  return tables.filter(runs, function(one)
    return one.failed > 0
  end)
end

local function name(heading, list)
  if list[1] then
    print(("\n%s: %s"):format(
      heading,
      table.concat(
        tables.map(list, function(one)
          return one.file
        end),
        " "
      )
    ))
  end
end

-- A file with no time is new, and may be the slowest of all.
table.sort(files, function(a, b)
  local first, second = times[a] or math.huge, times[b] or math.huge
  return first > second or first == second and a < b
end)

fiber.map(files, function(file)
  local started = fiber.now()
  local ran = run(file, "--exclude-tags=alone")
  table.insert(runs, ran)
  times[file] = math.ceil(fiber.now() - started)
end, jobs)

for _, file in ipairs(files) do
  if (fs.read(file) or ""):find("#alone", 1, true) then
    table.insert(runs, run(file, "--tags=alone"))
  end
end

local unsteady = {}
for _, first in ipairs(again and #failing() <= MOST_AGAIN and failing() or {}) do
  if not first.final then
    print(("\nRunning %s again, by itself."):format(first.file))
    local second = run(first.file, first.tags)
    first.passed, first.failed = second.passed, second.failed
    unsteady[#unsteady + 1] = second.failed == 0 and first or nil
  end
end

if os.getenv("HH_RETIME") then
  local lines = tables.map(tables.filter(tables.keys(times), fs.exists), function(file)
    return ("%4d %s\n"):format(times[file], file)
  end)
  assert(fs.write(times_file, table.concat(lines), tonumber("644", 8)))
end

local passed, failed = 0, 0
for _, one in ipairs(runs) do
  passed, failed = passed + one.passed, failed + one.failed
end
name("These failed, and passed when run again, so each has a race to mend", unsteady)
name("The failures are in", failing())
if left_out then
  print(left_out)
end
print(("%d passed, %d failed"):format(passed, failed))
return failed == 0
