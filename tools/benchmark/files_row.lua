-- A task that makes many files, with its diff and its undo: the slowest echo meanwhile, and hh's CPU time.
local Stage = require("tools.benchmark.stage")
local Viewer = require("tools.benchmark.viewer")
local fiber = require("hh.async.fiber")
local hh = require("hh")
local report = require("tools.benchmark.report")
local sandboxes = require("spec.support.sandboxes")

local MANY, FEW, ROUNDS, KEY_SECONDS, IDLE_KEYS = 30000, 3000, 3, 0.005, 100
local PROJECT = [[git init -q; printf 'log\n*.pyc\n' >.gitignore; git add -A
  git -c user.name=a -c user.email=a@b commit -qm first]]
-- Half of them are in one folder, and the rest in folders of 100. No two have the same line.
local MAKE = [[mkdir -p made/flat && cd made && seq %d | split -l 1 -a 4 - flat/ &&
  for n in $(seq %d); do mkdir $n && seq -f "$n %%g" 100 | split -l 1 - $n/; done]]

local function make(owner, count)
  local result = owner:task("oracle", MAKE:format(count // 2, count // 200))
  assert(result.status == "ok", result.text)
  local counts = assert(owner.changes:of(result.task)).counts
  assert(counts == ("%d files, +%d −0"):format(count, count), counts)
  local patch = assert(owner.changes:diff(result.task))
  local shown = select(2, patch:gsub("\nnew file mode ", ""))
  assert(shown + tonumber(patch:match("Not shown: (%d+) more files\n$") or 0) == count, "the diff lacks files")
  return result.task
end

local function undo(owner, task)
  assert(owner:undo(task, "yes")) -- with a typist at work, every file is uncertain
  assert(sandboxes.sh(owner, "test ! -e made && git status --porcelain") == "", "the undo left files")
end

-- Calls `measure` in a new room, whose agent and history have started.
local function in_room(measure)
  local stage <close> = Stage.hh("podman", { agents = { oracle = { provider = "rehearsal", drive = true } } })
  local owner <close> = assert(hh.connect(stage.socket))
  sandboxes.sh(owner, PROJECT)
  assert(owner:task("oracle", "true").status == "ok")
  local figures = measure(stage, owner)
  assert(owner.sandbox:stop({ discard = true }))
  return figures
end

local function echoes(stage, owner)
  local function echo()
    fiber.sleep(KEY_SECONDS)
    return Viewer.race(stage.viewers, "Z", "Z")[1]
  end
  local function worst_during(work, ...)
    stage:clear()
    local job, worst = fiber.spawn(work, owner, ...), 0
    repeat
      worst = math.max(worst, echo())
    until job.done
    return worst, job:join()
  end
  stage:seat(1)
  local idle = {}
  for index = 1, IDLE_KEYS do
    idle[index] = echo()
  end
  local making, task = worst_during(make, MANY)
  return { idle = report.median(idle), task = making, undo = (worst_during(undo, task)) }
end

local function files()
  report.heading("The worst echo, with 30,000 files, in Podman", "idle")
  local worst = report.alternate(ROUNDS, { echoes }, in_room)
  report.compare("while a task makes them", report.seconds, worst.task, worst.idle, { most = 50 })
  report.compare("during its undo", report.seconds, worst.undo, worst.idle, { most = 50 })

  report.heading("A task that makes 30,000 files", "3,000")
  local many, few = report.alternate(ROUNDS, { MANY, FEW }, function(count)
    return in_room(function(stage, owner)
      local before = report.cpu_seconds(stage.pid)
      undo(owner, make(owner, count))
      return { cpu = report.cpu_seconds(stage.pid) - before }
    end)
  end)
  report.compare("hh's CPU time, with its diff and undo", report.seconds, many.cpu, few.cpu, { most = 10 })
end

return { files = files }
