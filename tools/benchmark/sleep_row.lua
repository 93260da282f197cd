-- Closing and waking a project's room, beside what the engine alone takes.
local Owner = require("spec.support.owner")
local Repos = require("spec.support.repos")
local Viewer = require("tools.benchmark.viewer")
local fiber = require("hh.async.fiber")
local hh = require("hh")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local report = require("tools.benchmark.report")
local sandboxes = require("spec.support.sandboxes")

local PODMAN = 'sandbox = { backend = "podman", image = "hh-base" }'
local F2 = "\27OQ"
-- 200 MB that git tracks, in 2,000 files, and 500 MB that it ignores, in 20,000.
local TRACKED =
  "mkdir src; head -c 200000000 /dev/urandom | split -b 100000 -a 3 - src/; echo deps >>.gitignore; commit large"
local IGNORED = "mkdir deps && head -c 500000000 /dev/urandom | split -b 25000 -a 4 - deps/ && sync"

local function sleep()
  report.heading("A room with a 700 MB workspace, in Podman", "peer")
  local repo <close> = Repos.new()
  repo:sh(TRACKED)
  local alice <close> = Owner.new(PODMAN)
  local first = alice:open(repo.path)
  sandboxes.sh(first, IGNORED)
  alice:stop(first)
  local function edited()
    local seconds, room = report.time(alice.open, alice, repo.path)
    sandboxes.sh(room, "echo edit >>a")
    return seconds, room
  end
  local function ours()
    local wake, room = edited()
    return { wake = wake, close = report.time(alice.stop, alice, room) }
  end
  local function theirs()
    local _, room = edited()
    local fetch = report.time(function()
      assert(room.sandbox:fetch())
    end)
    local name = room.seat.status.name
    Owner.signal(room, "sigkill")
    local stop = report.time(function()
      assert(process.output({ "podman", "stop", name }))
    end)
    alice:stop(alice:open(repo.path)) -- so that the next waking follows a clean close
    local launch, bare = report.time(alice.open, alice)
    alice:stop(bare)
    return { close = fetch + stop, launch = launch }
  end
  local mine, peer = report.alternate(7, { ours, theirs }, function(side)
    hh.sleep(0.3)
    return side()
  end)
  report.compare("hh stop, over podman stop and a fetch", report.seconds, mine.close, peer.close, { most = 2 })
  report.compare("waking, over a launch with no project", report.seconds, mine.wake, peer.launch, { most = 2 })
end

local function wake()
  report.heading("A room that was asleep, in Podman", "start, exec")
  local repo <close> = Repos.new()
  local alice <close> = Owner.new(PODMAN)
  local first = alice:open(repo.path)
  local name = first.seat.status.name
  sandboxes.sh(first, "echo kept-$((6 * 7)) >/tmp/mark")
  alice:stop(first)
  local function podman(...)
    return assert(process.output({ "podman", ... }))
  end
  local function ours()
    local scope <close> = fiber.scope()
    local seconds, viewer = report.time(function()
      local viewer = Viewer.spawn(scope, { paths.program, repo.path }, alice.home.env)
      viewer:see(":/workspace$")
      return viewer
    end)
    viewer:type(F2)
    viewer:see("DRIVING")
    viewer:type("cat /tmp/mark\r")
    viewer:see("kept-42")
    assert(process.succeeded(alice:hh("stop", first.door.room)))
    return seconds
  end
  local function theirs()
    local seconds, said = report.time(function()
      podman("start", name)
      return podman("exec", name, "cat", "/tmp/mark")
    end)
    assert(said == "kept-42\n", said)
    podman("stop", "--time=0", name)
    return seconds
  end
  local mine, peer = report.alternate(15, { ours, theirs }, function(side)
    hh.sleep(0.5) -- so that no run pays for the clean-up after the one before
    return { seconds = side() }
  end)
  report.compare("hh DIR to a prompt", report.seconds, mine.seconds, peer.seconds, { most = 1.5 })
end

return { sleep = sleep, wake = wake }
