-- A task that makes many files, with its diff and its undo: the slowest echo meanwhile, and hh's CPU time.
local Stage = require("tools.benchmark.stage")
local Viewer = require("tools.benchmark.viewer")
local fiber = require("hh.async.fiber")
local hh = require("hh")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local report = require("tools.benchmark.report")
local sandboxes = require("spec.support.sandboxes")

local MANY, FEW, ROUNDS, KEY_SECONDS, IDLE_KEYS = 30000, 3000, 3, 0.005, 100
local PROJECT = [[git init -q; printf 'log\n*.pyc\n' >.gitignore; git add -A
  git -c user.name=a -c user.email=a@b commit -qm first]]

-- In a process of its own, since reading 30,000 names would hold up the one that times the keys.
local function run(stage, step, number)
  local argv = { paths.program, "run", paths.shipped("tools/benchmark/many_files.lua"), stage.socket, step, number }
  return assert(process.output(argv))
end

local function make(stage, count)
  return run(stage, "make", tostring(count))
end

local function undo(stage, task)
  run(stage, "undo", task)
end

-- Calls `measure` in a new room, whose agent and history have started.
local function in_room(measure)
  local stage <close> = Stage.hh("podman", { agents = { oracle = { provider = "rehearsal", drive = true } } })
  do
    local owner <close> = assert(hh.connect(stage.socket))
    sandboxes.sh(owner, PROJECT)
    assert(owner:task("oracle", "true").status == "ok")
  end
  local figures = measure(stage)
  local owner <close> = assert(hh.connect(stage.socket))
  assert(owner.sandbox:stop({ discard = true }))
  return figures
end

local function echoes(stage)
  local function echo()
    fiber.sleep(KEY_SECONDS)
    return Viewer.race(stage.viewers, "Z", "Z")[1]
  end
  local function worst_during(work, ...)
    stage:clear()
    local job, worst = fiber.spawn(work, stage, ...), 0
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
    return in_room(function(stage)
      local before = report.cpu_seconds(stage.pid)
      undo(stage, make(stage, count))
      return { cpu = report.cpu_seconds(stage.pid) - before }
    end)
  end)
  report.compare("hh's CPU time, with its diff and undo", report.seconds, many.cpu, few.cpu, { most = 10 })
end

return { files = files }
