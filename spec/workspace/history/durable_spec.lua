-- A hosted room's history outlasts a sleep, a crash, and the sandbox itself.
local Owner = require("spec.support.owner")
local Repos = require("spec.support.repos")
local engines = require("spec.support.engines")
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local hh = require("hh")
local process = require("hh.async.process")
local sandboxes = require("spec.support.sandboxes")
local wait = require("spec.support.wait")

local sh, has = sandboxes.sh, sandboxes.has
local AGENT = 'agents = { oracle = { provider = "rehearsal", drive = true } }, '
local STATE = "git log --format=%s; git status --short; git stash list; cat a notes; git fsck --no-dangling 2>&1"

local function run(room, line)
  return assert(room.seat:command(line))
end

describe("a hosted room's history", function()
  local function ledgers(alice)
    local home = alice.home.env.XDG_DATA_HOME
    return assert(process.output({ "find", home, "-name", "ledger" }))
  end
  local function await_saved(alice, name)
    wait("a checkpoint with " .. name, function()
      return (fs.read(ledgers(alice):match("[^\n]*")) or ""):find(name, 1, true)
    end, 60)
  end

  it("has a task's diff and undo after a crash and a sleep, shows the whole change, and goes with a discard", function()
    local repo <close> = Repos.new()
    local alice <close> = Owner.new(AGENT .. 'sandbox = { backend = "local" }')
    local room = alice:open(repo.path)
    local first = room.seat:task("oracle", "seq 9 >made").task
    local _ <close> = fiber.spawn(pcall, room.seat.task, room.seat, "oracle", "echo half >half-done; sleep 600")
    await_saved(alice, "half-done")
    Owner.signal(room, "sigkill")

    room = alice:open(repo.path)
    has(run(room, "/diff"), ("task %d: 1 file, +1 −0\ndiff --git a/half-done"):format(first + 1))
    has(run(room, "/undo"), "Deleted: half-done.")
    sh(room, "echo mine >>a; git commit -qam mine")
    alice:stop(room)
    repo:sh("echo overnight >b; commit second")

    room = alice:open(repo.path)
    has(run(room, "/diff all"), "All changes: 2 files, +10 −0")
    sh(room, "git merge -q --no-edit host/main")
    has(run(room, "/diff all"), "All changes: 2 files, +10 −0")
    has(run(room, "/undo " .. first), "Deleted: made.")
    has(run(room, "/redo " .. first + 1), "Changed again: half-done.")
    assert(room.seat.sandbox:stop({ discard = true }))
    assert.equal("", ledgers(alice))
  end)

  it("gives a task none of the project's new work, and none of a person's without a mark", function()
    local repo <close> = Repos.new()
    local alice <close> = Owner.new(AGENT .. 'sandbox = { backend = "local" }')
    local room = alice:open(repo.path)
    local workspace = sh(room, "pwd")
    run(room, "/ai !echo half >half-done; sleep 600")
    await_saved(alice, "half-done")
    Owner.signal(room, "sigkill")
    repo:sh("echo overnight >overnight; git add overnight; git commit -qm second")
    assert(fs.write(workspace .. "/notes", "mine\n"))

    room = alice:open(repo.path)
    has(
      run(room, "/diff 1"),
      "task 1: 2 files, +2 −0\nUncertain, as someone else may have written meanwhile: notes.\n"
    )
    has(run(room, "/undo 1"), "Deleted: half-done.\nLeft alone: notes (")
    local bob <close> = hh.connect(room.door.socket, { name = "bob" })
    has(select(2, bob:command("/diff 1")), "Task 1 is from before you joined")
    assert.equal("No task has changed a file since you joined.", select(2, bob:command("/diff")))
    assert.equal("mine\novernight\nsecond", sh(room, "cat notes overnight; git log -1 --format=%s"))

    local task = fiber.spawn(room.seat.task, room.seat, "oracle", "touch began; until [ -e later ]; do sleep 0.1; done")
    await_saved(alice, "began")
    repo:sh("echo later >later; git add later; git commit -qm third")
    run(room, "/sbx sync")
    task:join()
    has(run(room, "/undo 2"), "Deleted: began.\nLeft alone: later (")
    assert.equal("third", sh(room, "git log -1 --format=%s"))
  end)

  it("brings back the workspace and the commits of a container that was removed", function()
    local _ <close> = engines.podman()
    local repo <close> = Repos.new()
    local alice <close> = Owner.new(AGENT .. 'sandbox = { backend = "podman", image = "hh-base", network = "none" }')
    local room = alice:open(repo.path)
    local task = room.seat:task("oracle", "echo agent >made").task
    sh(
      room,
      "echo mine >>a; git commit -qam mine; echo kept >>a; git stash -q; git rm -q b; echo x >notes; touch last-edit"
    )
    local state, name = sh(room, STATE), room.seat.status.name
    await_saved(alice, "last-edit")
    Owner.signal(room, "sigkill")
    assert(process.output({ "sh", "-c", 'podman pod rm -f -t0 $(podman inspect --format={{.Pod}} "$0")', name }))

    room = alice:start(repo.path) -- and hh dies again, with the new container made and still empty
    wait("the new container", function()
      return process.output({ "grep", "-rl", "--include=room.json", '"lost":true', alice.home.env.XDG_DATA_HOME })
    end, 120)
    Owner.signal(room, "sigkill")

    room = alice:open(repo.path)
    assert.equal(state, sh(room, STATE))
    has(room.said(), "was lost. This sandbox is new, with the workspace and its commits")
    has(run(room, "/undo " .. task), "Deleted: made.")
  end)
end)
