-- Merges between a workspace and a copy of it, each a folder in one real sandbox.
local History = require("hh.workspace.history")
local Workspace = require("hh.workspace")
local bounds = require("spec.support.bounds")
local diff = require("hh.workspace.history.diff")
local engines = require("spec.support.engines")
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local hh = require("hh")
local job = require("hh.workspace.history.edits.job")
local process = require("hh.async.process")
local sandboxes = require("spec.support.sandboxes")
local tables = require("hh.util.tables")
local undo = require("hh.workspace.history.edits.undo")

local STATE = "find . -name .git -prune -o -printf '%p %y %m %l\\n' -type f -exec md5sum {} + | sort"
local COMMIT = "git add -A; git -c user.name=a -c user.email=a@b commit -qm "
local OURS, THEIRS = "/dev/shm/ours", "/tmp/theirs"

describe("a merge", function()
  local engine, room, sandbox, folder, ours, theirs

  local function sh(cwd, script)
    return assert(process.succeeded(sandbox:exec({ "sh", "-ec", script }, { cwd = cwd })))
  end
  local function open(path)
    local history = History.new(setmetatable({ workspace = path }, { __index = sandbox }))
    history:keep_in(folder.path .. path)
    return setmetatable({ history = history }, Workspace)
  end
  local function reopen()
    ours.history:close()
    theirs.history:close()
    ours, theirs = open(OURS), open(THEIRS)
  end
  local function fork(script)
    sh(OURS, script)
    assert(ours.history:save())
    sh(OURS, "cp -a . " .. THEIRS)
    assert(theirs.history:start_from(ours.history))
  end
  local function merge(options)
    return ours:merge(theirs, tables.merge({ task = 7, agent = "oracle", branch = "try-7" }, options))
  end

  setup(function()
    engine = engines.podman()
    room = hh.room({ name = sandboxes.unique(), sandbox = { backend = "podman", image = "hh-base", network = "none" } })
    sandbox = room.house.broker:current()
  end)
  before_each(function()
    sh("/", ("rm -rf %s %s /dev/shm/filler; mkdir %s"):format(OURS, THEIRS, OURS))
    folder = fs.scratch()
    ours, theirs = open(OURS), open(THEIRS)
  end)
  after_each(function()
    ours.history:close()
    theirs.history:close()
    fs.remove(folder.path)
  end)
  teardown(function()
    room:close()
    engine:close()
  end)

  it("keeps both sides' edits, moves, modes, links and deletions, and has a diff and an undo", function()
    fork([[
      seq 20 >both; seq 100 120 >moved; seq 200 220 >ourmove; echo 1 >gone; echo 1 >run; ln -s both link; mkdir lib
      head -c 99999 /dev/urandom >bin; echo 1 >lib/old; echo '*.o' >.gitignore]])
    assert.is_true(theirs.history.store.size < 100)
    sh(
      THEIRS,
      [[
      sed -i s/^2$/try/ both; mv moved there; sed -i s/101/try/ there; sed -i s/201/try/ ourmove; rm gone; chmod +x run
      ln -sf run link; printf '\0try' >bin; echo new >lib/new; echo o >x.o]]
    )
    sh(OURS, "sed -i s/^19$/us/ both; sed -i s/119/us/ moved; mv ourmove here; echo 2 >run; rm -r lib")
    reopen()
    local before, plan = sh(OURS, STATE), assert(ours:plan_merge(theirs))
    assert.same({ "bin", "both", "gone", "here", "lib/new", "link", "moved", "run", "there" }, plan.paths)
    assert.same(
      { {}, { { path = "x.o", reason = "ignored" } }, before },
      { plan.conflicts, plan.left, sh(OURS, STATE) }
    )
    assert.is_true(assert(merge({ expect = plan.id })).merged)
    assert.equal(
      "both:try both:us here:try there:try there:us run 2 new\n",
      sh(
        OURS,
        "find run -perm -100 | grep -q run; cmp bin "
          .. THEIRS
          .. "/bin; echo $(grep -E 'try|us' both here there; readlink link; cat run lib/*)"
      )
    )
    assert.same({}, assert(merge()).paths)
    local record = ours.history:find(7)
    assert.equal(plan.patch, ours.history:diff(record).patch)
    assert.same({}, undo.run(ours.history, record, {}).left)
    assert.equal(before, sh(OURS, STATE))
  end)

  it("changes nothing on a conflict, unless it is to leave marks or take only some paths", function()
    fork("seq 9 >text; printf '\\0' >bin; echo 1 >gone; echo 1 >fine")
    sh(THEIRS, "sed -i s/2/try/ text; printf '\\0t' >bin; rm gone; echo 2 >fine; echo 2 >other")
    sh(OURS, "sed -i s/2/us/ text; printf '\\0u' >bin; echo 2 >gone")
    local before, result = sh(OURS, STATE), assert(merge())
    assert.same({
      { path = "bin", reason = "it is binary, and was changed in both" },
      { path = "gone", reason = "one side deleted it, and the other changed it" },
      { path = "text", reason = "the same lines were changed in both" },
    }, result.conflicts)
    assert.same({ false, before }, { result.merged, sh(OURS, STATE) })
    assert.same({ "fine" }, assert(merge({ paths = { "fine" } })).paths)
    assert.same({ "other", "text" }, assert(merge({ marks = true })).paths)
    assert.matches("^1\n<<<<<<< workspace\nus\n=======\ntry\n>>>>>>> try\n3\n", sh(OURS, "cat text"))
  end)

  it("reads 32 MiB in its search for a file that was moved and edited, and beyond that has a conflict", function()
    fork("seq 20 >old")
    sh(THEIRS, "mv old new; sed -i s/^2$/try/ new")
    sh(OURS, "sed -i s/^19$/us/ old")
    assert.same({}, assert(ours:plan_merge(theirs)).conflicts)
    local _ <close> = bounds.lowered("hh.workspace.history.edits.merge", "RENAME_BYTES", 32 << 20, 10)
    assert.same({ "old" }, tables.pluck(assert(ours:plan_merge(theirs)).conflicts, "path"))
  end)

  it("holds a yes to its diff, and has no conflict once the fork has caught up", function()
    fork("seq 9 >text")
    sh(THEIRS, "sed -i s/2/try/ text")
    local plan = assert(ours:plan_merge(theirs))
    sh(THEIRS, "echo more >more")
    assert.matches("no longer the one", select(2, merge({ expect = plan.id })))
    sh(OURS, "sed -i s/2/us/ text; echo ours >ours")
    assert.same({ "ours", "text" }, assert(theirs:catch_up(ours)).paths)
    sh(THEIRS, "sed -i '/^[<=>]/d' text")
    assert.same({ "more", "text" }, assert(merge()).paths)
    assert.equal("1\ntry\nus\n3\n", sh(OURS, "head -4 text"))
  end)

  it("brings the commits as a branch, and a sleeping fork still has its diff", function()
    fork("git init -qb main; echo 1 >a; " .. COMMIT .. "one; git gc -q; git branch try-7")
    sh(THEIRS, "echo 2 >a; " .. COMMIT .. "two; echo 3 >b")
    assert(theirs.history:save())
    theirs.history:close()
    local stored <close> = History.stored(theirs.history.folder)
    assert.same({ "a", "b" }, tables.pluck(stored:diff_all().files, "path"))
    reopen()
    assert.equal("try-7-2", assert(merge()).branch)
    assert.equal("two\none\none\n", sh(OURS, "git fsck 2>&1; git log --format=%s try-7-2; git log --format=%s"))
  end)

  it("is taken back whole on a full disk", function()
    fork("echo 1 >a; echo 1 >gone")
    sh(THEIRS, "echo 2 >a; rm gone; seq 100000 >big")
    sh(OURS, "cat /dev/zero >../filler || truncate -s -20K ../filler")
    local before = sh(OURS, STATE)
    assert.equal("big could not be written (the sandbox's disk is full); nothing was merged", select(2, merge()))
    assert.equal(before, sh(OURS, STATE))
    assert.is_nil(ours.history:find(7))
    sh(OURS, "rm ../filler")
    assert.same({ "a", "big", "gone" }, assert(merge()).paths)
  end)

  it("is taken back whole on a full disk, wherever its time runs out", function()
    fork("echo 1 >a; echo 1 >b")
    sh(THEIRS, "echo 2 >a; echo 2 >b; seq 100000 >big")
    sh(OURS, "cat /dev/zero >../filler || truncate -s -20K ../filler")
    local before, sharing, turns = sh(OURS, STATE), fiber.sharing, 0
    local clock <close> = bounds.clock()
    local _ <close> = fiber.defer(function()
      fiber.sharing = sharing
    end)
    repeat
      turns = turns + 1
      local left, has_begun = turns, false
      function fiber.sharing()
        local is_jobs = debug.getinfo(2, "S").source:find("/job%.lua$") or debug.getinfo(2, "S").source:find("/lists%.")
        return function()
          has_begun = has_begun or ours.history.job ~= nil
          left = left - (has_begun and is_jobs and 1 or 0)
          if left == 0 then
            left = -1
            clock:ring(120)
          end
        end
      end
      assert.is_nil((merge()))
      fiber.sharing = sharing
      assert(ours.history:save())
      assert.equal(before, sh(OURS, STATE), "at turn " .. turns)
      assert.same({}, (ours.history:find(7) or {}).edits or {}, "at turn " .. turns)
    until left > 0
    assert.is_true(turns > 10)
  end)

  it("is counted rightly in a long diff, when a part of it was undone and more came", function()
    local most = diff.MOST_FILES
    local _ <close> = fiber.defer(function()
      diff.MOST_FILES = most
    end)
    diff.MOST_FILES = 2
    fork("true")
    sh(THEIRS, "echo 1 >a; echo 1 >b; echo 1 >c")
    assert(merge())
    assert(undo.run(ours.history, ours.history:find(7), { paths = { "a", "c" } }))
    sh(THEIRS, "echo 1 >d")
    assert(merge())
    local shown = assert(ours.history:diff(ours.history:find(7)))
    assert.same({ 2, { "b", "d" } }, { shown.count, tables.pluck(shown.files, "path") })
  end)

  it("is finished at the next opening if hh died in it, and so is its undo", function()
    fork("echo 1 >a; echo 1 >b; echo 1 >gone")
    sh(THEIRS, "echo 2 >a; echo 2 >b; rm gone")
    local before, heard = sh(OURS, STATE), {}
    -- The first step is taken, and from then on nothing reaches the disk.
    local function dying(work, first_step)
      local finish = job.finish
      function job.finish(history)
        history.ledger:close()
        sh(OURS, first_step)
        return nil, "killed"
      end
      local _, problem = work()
      job.finish = finish
      assert.matches("^killed, partway", problem)
      reopen()
      ours.history.events:on("finished", function(result)
        table.insert(heard, { result.kind, result.task, result.left })
      end)
      assert(ours.history:save())
    end
    dying(merge, "echo 2 >a")
    assert.equal(sh(THEIRS, STATE), sh(OURS, STATE))
    dying(function()
      return undo.run(ours.history, ours.history:find(7), {})
    end, "echo 1 >a")
    assert.equal(before, sh(OURS, STATE))
    assert.same({ { "merge", 7, {} }, { "undo", 7, {} } }, heard)
    assert.is_true(ours.history:find(7):summarize().undone)
  end)
end)
