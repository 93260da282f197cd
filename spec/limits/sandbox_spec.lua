-- The bounds of a sandbox, its files and its checkpoints that no spec of a feature reaches.
local Peer = require("hh.api.verbs.peer")
local History = require("hh.workspace.history")
local Preparation = require("backends.container.preparation")
local Repos = require("spec.support.repos")
local Site = require("spec.support.site")
local Stream = require("hh.async.stream")
local bounds = require("spec.support.bounds")
local check = require("hh.tries.check")
local describing = require("hh.workspace.history.describe")
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local heard = require("spec.support.heard")
local hh = require("hh")
local loop = require("spec.support.loop")
local net = require("hh.async.net")
local ownership = require("hh.sandbox.ownership")
local sandboxes = require("spec.support.sandboxes")
local tables = require("hh.util.tables")
local tar = require("hh.lifecycle.tar")
local wait = require("spec.support.wait")

local has, sh, refusal = sandboxes.has, sandboxes.sh, sandboxes.refusal

describe("a sandbox's bounds", function()
  local room

  setup(function()
    room = hh.room({ sandbox = { backend = "local" } })
  end)

  before_each(function()
    sh(room, "find . -mindepth 1 -delete")
  end)

  teardown(function()
    room:close()
  end)

  it("keep 16 MiB of a command's output, and read a file of 64 MiB", function()
    local _ <close> = loop.watch()
    local run = assert(room.sandbox:exec({ "head", "-c", tostring((16 << 20) + 1), "/dev/zero" }))
    assert.same({ 16 << 20, true }, { #run.stdout, run.truncated })
    sh(room, "truncate -s 64M large; echo >>large")
    has(select(2, room.sandbox:read("large")), "64 MiB")
  end)

  it("pull a million files, and leave nothing of more", function()
    local _ <close> = bounds.lowered("hh.workspace.files.archive", "MOST_ENTRIES", 1000000, 3)
    local folder <close> = fs.scratch()
    sh(room, "mkdir many; touch many/1 many/2 many/3 many/4")
    has(select(2, room.sandbox:pull("many", folder.path)), "more than 3 files")
    assert.same({}, fs.list(folder.path))
  end)

  it("look through 256 MiB of names in a folder to push", function()
    local _ <close> = bounds.lowered("hh.workspace.files.private", "LISTING_BYTES", 256 << 20, 10)
    local folder <close> = fs.scratch()
    assert(fs.write(folder.path .. "/a-long-name", ""))
    has(refusal(room, ("/sbx push %s --clean"):format(folder.path)), "too many files")
  end)

  it("carry 64 connections through one forward", function()
    local site <close> = Site.open({})
    local held = {}
    local _ <close> = fiber.defer(function()
      sandboxes.release(held)
    end)
    local port = assert(room:command("/sbx forward " .. site.port)):match("127.0.0.1:(%d+)")
    for index = 1, 65 do
      held[index] = assert(net.connect("127.0.0.1", tonumber(port)))
    end
    heard(room, "has 64 connections, and refused another")
    wait("the others", function()
      return site.connections == 64
    end)
    assert(room:command("/sbx unforward " .. site.port))
  end)

  it("close a forwarded connection that is silent for 600 s once its other end has closed", function()
    local usual, ended = Stream.SILENCE_SECONDS, false
    local _ <close> = fiber.defer(function()
      Stream.SILENCE_SECONDS = usual
    end)
    Stream.SILENCE_SECONDS = 0.1
    local mute <close> = assert(net.listen("127.0.0.1", 0, function(stream)
      ended = stream:all(10) == ""
      fiber.forever()
    end))
    local port = assert(room:command("/sbx forward " .. mute.port)):match("127.0.0.1:(%d+)")
    local near <close> = assert(net.connect("127.0.0.1", tonumber(port)))
    near:shutdown()
    assert.same({ "" }, { fiber.timeout(20, near.all, near, 10) })
    wait("the server to hear the end", function()
      return ended
    end)
    assert.equal(600, usual)
    assert(room:command("/sbx unforward " .. mute.port))
  end)

  it("take a call of 192 MiB from hh.connect", function()
    local usual = Peer.MESSAGE_BYTES
    local _ <close> = fiber.defer(function()
      Peer.MESSAGE_BYTES = usual
    end)
    Peer.MESSAGE_BYTES = 1024
    local seat <close> = hh.connect(room.room.name)
    assert.error_matches(function()
      seat.sandbox:write("file", ("x"):rep(1024))
    end, "the call was not read")
    assert.equal(192 << 20, usual)
  end)

  it("give a try's check 30 minutes, and keep the last 2,000 bytes of its output", function()
    local clock <close> = bounds.clock()
    local checking = fiber.spawn(check.run, room.house.broker:current(), "sleep 600")
    clock:ring(1800)
    assert.equal(-1, checking:join().code)
    assert.equal(
      ("x"):rep(1997) .. "end",
      check.run(room.house.broker:current(), "printf %03000dend 0 | tr 0 x").output
    )
  end)

  it("give a workspace's tar an hour and 32 GiB", function()
    local clock <close> = bounds.clock()
    local folder <close> = fs.scratch()
    local sandbox, path = room.house.broker:current(), folder.path .. "/kept.tar"
    local stuck = setmetatable({}, { __index = sandbox })
    function stuck.spawn()
      return sandbox:spawn({ "sleep", "600" })
    end
    local packing = fiber.spawn(tar.pack, stuck, path)
    clock:ring(3600)
    has(select(2, packing:join()), "3600 s")
    local usual = tar.LIMITS.bytes
    tar.LIMITS.bytes = 100
    local _, problem = tar.pack(sandbox, path)
    tar.LIMITS.bytes = usual
    has(problem, "the files come to more than 100 bytes")
    assert.same({ 32 << 30, {} }, { usual, fs.list(folder.path) })
  end)

  describe("for checkpoints", function()
    local checkpoints

    local function task(number, script)
      return require("spec.support.history")(checkpoints, number, script)
    end

    before_each(function()
      checkpoints = History.new(room.house.broker:current())
    end)

    after_each(function()
      checkpoints:close()
    end)

    it("keep 100 tasks, with 200,000 changes among them", function()
      local _ <close> = bounds.lowered("hh.workspace.history.store", "MOST_RECORDS", 100, 2)
      local _ <close> = bounds.lowered("hh.workspace.history.store", "MOST_CHANGES", 200000, 4)
      local function kept()
        return tables.map(checkpoints.records, function(record)
          return record.task
        end)
      end
      for number = 1, 3 do
        task(number, "touch " .. number)
      end
      assert.same({ 2, 3 }, kept())
      task(4, "touch a b c d")
      assert.same({ 4 }, kept())
    end)

    it("cover 1 GiB of the large files in a .git", function()
      local _ <close> = bounds.lowered("hh.workspace.history.tree.scan", "GIT_BYTES", 1 << 30, 3 << 20)
      sh(room, "mkdir .git; truncate -s 2M .git/a .git/b")
      assert(checkpoints:save())
      local one, other = checkpoints.tree:get(".git/a"), checkpoints.tree:get(".git/b")
      assert.same({ "large" }, tables.pluck({ one, other }, "gap"))
    end)

    it("list every folder once 100,000 names have changed", function()
      local _ <close> = bounds.lowered("hh.workspace.history.tree", "MOST_TOUCHES", 100000, 3)
      assert(checkpoints:save())
      sh(room, "touch $(seq 20)")
      assert.is_true(checkpoints:has_news())
      assert.equal(4, checkpoints.tree.touches)
      assert(checkpoints:save() and checkpoints.tree:get("20"))
    end)

    it("read 1,000,000 paths of git's index", function()
      local _ <close> = bounds.lowered("hh.workspace.history.tree", "MOST_TRACKED", 1000000, 1)
      sh(room, "git init -q; echo '*.o' >.gitignore; touch a.o b.o; git add -f a.o b.o")
      assert(checkpoints:save())
      assert.same({ [2] = "ignored" }, { checkpoints.tree:gap_at("a.o"), checkpoints.tree:gap_at("b.o") })
    end)

    it("take 500,000 names", function()
      local _ <close> = bounds.lowered("hh.workspace.history.tree.scan", "MOST_ENTRIES", 500000, 100)
      sh(room, "touch $(seq 101)")
      has(select(2, checkpoints:save()), "over 100 files")
    end)

    it("take 16 MiB of ignore rules in all", function()
      local _ <close> = loop.watch()
      sh(room, "for n in $(seq 17); do mkdir $n; head -c 1000000 /dev/zero | tr '\\0' '#' >$n/.gitignore; done")
      has(select(2, checkpoints:save()), "ignore files are too large")
    end)

    it("name a path over 3,000 bytes, and do not cover it", function()
      local folder = (("d"):rep(249) .. "/"):rep(12)
      local uncovered = task(1, ("mkdir -p %s; touch %sf"):format(folder, folder)):summarize().uncovered
      assert.same({ { path = folder .. "f", gap = "deep" } }, uncovered)
    end)

    it("give up on a workspace after 120 s", function()
      local clock <close> = bounds.clock()
      checkpoints.scan = fiber.forever
      local beginning = fiber.spawn(checkpoints.save, checkpoints)
      clock:ring(120)
      has(select(2, beginning:join()), "120 s")
    end)

    it("compare 64 MiB of a task's changes", function()
      local _ <close> = bounds.lowered("hh.workspace.history.diff", "COMPARED_BYTES", 64 << 20, 10)
      local patch = checkpoints:diff(task(1, "echo small >a; echo and too much >b")).patch
      assert.matches("%+small\n.*Not compared: the task changed too much", patch)
    end)

    it("list 256 KiB of paths", function()
      local long = {}
      for index = 1, 300 do
        long[index] = ("x"):rep(1021)
      end
      assert.equal(256, #describing.paths(long))
    end)
  end)
end)

describe("a launch", function()
  it("fails when a set-up command has run for 30 minutes", function()
    local clock <close> = bounds.clock()
    local opening = fiber.spawn(pcall, hh.room, { sandbox = { backend = "local", setup = { "sleep 987" } } })
    clock:ring(1800)
    assert.matches("sleep 987.*1800 s", select(2, opening:join()))
  end)

  it("waits 30 minutes for another that prepares its image", function()
    local clock <close> = bounds.clock()
    local key = sandboxes.unique()
    local _ <close> = Preparation.await(key, error)
    local second <close> = fiber.timeout(20, Preparation.await, key, function()
      clock:skip(1800)
    end)
    assert.same({ path = second.path }, second)
  end)
end)

describe("a helper", function()
  it("is started again three times in a minute, and then its sandbox counts as dead", function()
    local room <close> = hh.room({ sandbox = { backend = "local" } })
    local sandbox = room.house.broker:current()
    for count = 1, 4 do
      local link = sandbox.link
      room.sandbox:exec({ "sh", "-c", "kill -9 $PPID" })
      wait("what comes of it", function()
        return sandbox.link ~= link or room.status.state ~= "ready"
      end)
      assert.equal(count < 4, room.status.state == "ready")
    end
    heard(room, "its helper keeps failing")
  end)
end)

describe("a backend", function()
  it("is passed over by hh ls after 30 s", function()
    local clock <close> = bounds.clock()
    local _ <close> = sandboxes.configure(
      "backends/slow.lua",
      'return setmetatable({ instances = require("hh.async.fiber").forever }, { __index = require("backends.local") })'
    )
    local asking = fiber.spawn(ownership.survey, { "slow" })
    clock:ring(30)
    assert.equal("slow: timed out after 30 s", select(2, asking:join())[1])
  end)
end)

describe("a project", function()
  it("is not fetched with a branch's name of 1,000 bytes, or a pack over 16 GiB", function()
    local repo <close> = Repos.new()
    local room <close> = hh.room({ sandbox = { backend = "local", repo = repo.path } })
    local before, long = repo:sh("git for-each-ref"), (("b"):rep(199) .. "/"):rep(5):sub(1, -2) .. "b"
    sh(room, "git branch " .. long)
    has(refusal(room, "/sbx fetch"), "a branch's name is longer than")
    sh(room, "git branch -D " .. long .. "; head -c 9000 /dev/urandom >large")
    do
      local _ <close> = bounds.lowered("hh.workspace.git.outward.receive", "PACK_BYTES", 16 << 30, 1000)
      has(refusal(room, "/sbx fetch"), "exceeds maximum allowed size")
    end
    assert.equal(before, repo:sh("git for-each-ref"))
  end)

  it("does not go in if the list of its files is over 256 MiB", function()
    local _ <close> = bounds.lowered("hh.workspace.git.git", "OUTPUT_BYTES", 256 << 20, 1000)
    local repo <close> = Repos.new()
    repo:sh("touch $(seq 1000 2000)")
    assert.error_matches(function()
      hh.room({ sandbox = { backend = "local", repo = repo.path } })
    end, "answer is longer than")
  end)
end)
