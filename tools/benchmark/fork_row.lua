-- Forks of a sandbox that has much installed, beside `podman commit` and `run`.
local Stage = require("tools.benchmark.stage")
local Viewer = require("tools.benchmark.viewer")
local fiber = require("hh.async.fiber")
local hh = require("hh")
local process = require("hh.async.process")
local report = require("tools.benchmark.report")
local sandboxes = require("spec.support.sandboxes")
local text = require("hh.util.text")

-- 240 MB in 30,000 files, which git ignores.
local INSTALL = [[echo deps >.gitignore; mkdir -p deps; cd deps; for part in $(seq 300); do
  mkdir -p $part && head -c 800000 /dev/urandom | split -b 8000 - $part/; done; sync]]
local KEYS, KEY_SECONDS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ", 0.04

local function podman(...)
  return text.trim(assert(process.output({ "podman", ... }, { timeout = 600 })))
end

local function commit_and_run(name)
  local image = "localhost/" .. sandboxes.unique()
  local seconds, id = report.time(function()
    podman("commit", "--quiet", name, image)
    local flags =
      { "--runtime=runc", "run", "--detach", "--network=none", "--ulimit=nofile=1024", "--ulimit=nproc=1024" }
    table.insert(flags, image)
    return podman(table.unpack(flags))
  end)
  podman("rm", "--force", "--time=0", id)
  podman("rmi", "--no-prune", image)
  return seconds
end

-- The seconds until a try's fork is ready for its agent, with its workspace recorded.
local function fork(room)
  local id
  local seconds = report.time(function()
    id = assert(room.tries:start(room.name, { "oracle" }, 1, "true"))[1]
    while not room.house.forks:get(id).sandbox do
      assert(room.house.tries:of(id):open_tasks()[1], "the try has ended")
      room.house.forks.changed:wait()
    end
  end)
  room:wait("done")
  return seconds
end

local function disk(room)
  local bytes = 0
  for _, one in ipairs(room.house.forks.all) do
    bytes = bytes + assert(room.house.broker:current().backend.size(one.kept.listed))
  end
  -- The room's own tag has a share of the image too, which is the forks' doing.
  return bytes + require("backends.container.forks").share(room.house.broker:current().backend.engine, room.status.name)
end

local function sample()
  local room <close> = hh.room({
    sandbox = { backend = "podman", image = "hh-base", setup = { INSTALL }, forks = 8 },
    agents = { oracle = { provider = "rehearsal", drive = true } },
  })
  room:task("oracle", "true")
  local figures, later = { peer = commit_and_run(room.status.name), first = fork(room) }, {}
  figures.one = disk(room)
  for number = 2, 8 do
    sandboxes.sh(room, ("echo %d >>a; echo %d >b%d; rm deps/%d/aa"):format(number, number, number, number))
    fiber.sleep(1.5) -- past the engine's audit of the last task
    table.insert(later, (fork(room)))
  end
  figures.later, figures.eight = report.median(later), disk(room)
  return figures
end

-- The echo of each key, in as many lines as fit before `is_over`.
local function echoes(stage, is_over)
  local times = {}
  repeat
    stage:clear()
    for key in KEYS:gmatch(".") do
      fiber.sleep(KEY_SECONDS)
      table.insert(times, Viewer.race(stage.viewers, key, key)[1])
    end
  until is_over()
  return times
end

local function echo()
  local stage <close> = Stage.hh("podman", { agents = { oracle = { provider = "rehearsal", drive = true } } })
  stage:seat(1)
  local owner <close> = assert(hh.connect(stage.socket))
  sandboxes.sh(owner, INSTALL)
  local lines = 0
  local idle = echoes(stage, function()
    lines = lines + 1
    return lines == 4
  end)
  local is_done
  local trying <close> = fiber.spawn(function()
    local result = owner:try("oracle", "true")
    is_done = true
    assert(owner:drop(result))
    assert(result.status == "ok", result.text)
  end)
  local busy = echoes(stage, function()
    return is_done
  end)
  trying:join()
  assert(owner.sandbox:stop({ discard = true }))
  return math.max(table.unpack(busy)), report.median(idle)
end

local function forks()
  report.heading("Forks, with 30,000 installed files, in Podman", "peer")
  local median = report.alternate(3, { true }, sample)
  report.compare("the first, over podman commit and run", report.seconds, median.first, median.peer, { most = 1.2 })
  report.compare("a later one, after a few edits", report.seconds, median.later, median.peer, { most = 0.15 })
  report.compare("disk for eight, over one", report.bytes, median.eight, median.one, { most = 1.2 })
end

local function forking()
  report.heading("Echo during a first fork, in Podman", "idle")
  local busy, idle = echo()
  report.compare("the worst", report.seconds, busy, idle, { most = 50 })
end

return { fork = forks, forking = forking }
