-- Checkpoints in a real sandbox, where an agent, the shared shell and root are different accounts.
local History = require("hh.workspace.history")
local bounds = require("spec.support.bounds")
local engines = require("spec.support.engines")
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local hh = require("hh")
local process = require("hh.async.process")
local random = require("spec.support.random")
local sandboxes = require("spec.support.sandboxes")
local tables = require("hh.util.tables")
local undoing = require("hh.workspace.history.edits.undo")
local uv = require("luv")
local wait = require("spec.support.wait")
local words = require("hh.workspace.history.describe")

local STATE = [[
find . -mindepth 1 ! -type f -printf '%p %y %m %u %l\n' | sort
find . -type f -printf '%p %m %u\n' | sort
find . -type f -exec md5sum {} + | sort]]

describe("checkpoints", function()
  local engine, room, sandbox, checkpoints, agent_uid, count

  local function as(user, script)
    return assert(process.succeeded(sandbox:exec({ "sh", "-ec", script }, { user = user })))
  end
  local function person(script)
    return as(nil, script)
  end
  local function state()
    return as("root", STATE)
  end

  local function begin()
    count = count + 1
    return checkpoints:begin({
      task = count,
      agent = "oracle",
      uid = agent_uid,
      is_own = function(uid)
        return uid == agent_uid or uid == 0
      end,
    })
  end

  -- One call, which runs a script or a function.
  local function call(record, work, user)
    record.crowded = nil
    checkpoints:call(record, 1)
    if type(work) == "function" then
      work(record)
    else
      as(user or "oracle", work)
    end
    checkpoints:call(record, -1)
  end

  -- The record of a task of one call, with its summary's fields.
  local function run(work, user)
    local record = begin()
    call(record, work, user)
    checkpoints:finish(record)
    assert(not record.failed, record.failed)
    for _, field in ipairs({ "files", "uncovered", "others", "repositories", "uncertain" }) do
      record[field] = record:summarize()[field]
    end
    return record
  end

  local function undo(record, options)
    local undone, problem = undoing.run(checkpoints, record, options or { toggle = true })
    return undone and {
      files = words.files(undone.steps),
      left = undone.left,
      redone = undone.redone,
      full = undone.full,
    },
      problem
  end
  local function patch_of(record)
    return assert(checkpoints:diff(record)).patch
  end
  local function preview(record)
    return assert(undoing.preview(checkpoints, record, { sure = true })).patch
  end

  setup(function()
    engine = engines.podman()
    room = hh.room({
      name = sandboxes.unique(),
      members = { oracle = {}, bob = {} },
      sandbox = { backend = "podman", image = "hh-base", network = "none" },
    })
    sandbox = room.house.broker:current()
    agent_uid = sandbox.accounts:get("oracle").uid
  end)
  before_each(function()
    as("root", "find /workspace -mindepth 1 -delete")
    checkpoints, count = History.new(sandbox), 0
  end)
  after_each(function()
    checkpoints:close()
  end)
  teardown(function()
    room:close()
    engine:close()
  end)

  it("put back contents, modes, owners, links, folders and odd names, and take that back too", function()
    person(
      [[
      mkdir -p src/deep empty swap; printf 'a\nb\nc\n' >src/app.py; echo x >src/deep/x; echo s >swap/in; echo f >flat
      ln -s src/app.py link; ln -s nowhere dangling; echo key >private; chmod 600 private; head -c 99 /dev/urandom >bin
      for name in ' -rf' "$(printf 'new\nline')" "$(printf 'bad\377')" ':(top)*' '"q"' .GIT git~1; do echo odd >"./$name"; done]]
    )
    as("oracle", "echo '#!/bin/sh' >run; chmod 750 run; mkdir -m 755 own; echo o >own/file")
    local before = state()
    local record = run([[
      printf 'a\nB\nc\nd\n' >src/app.py; rm -rf src/deep empty swap private flat own/file ./*-rf new* bad* :* \"* .GIT git~1
      echo now-a-file >swap; mkdir -p flat made/below; echo 1 >flat/one; echo 2 >made/below/two
      ln -sf /etc/passwd link; rm dangling; echo text >dangling; chmod 600 run; chmod 700 own; mv bin moved]])
    local after = state()
    assert.same({ {}, {} }, { record.uncovered, record.others })

    local undone = assert(undo(record))
    assert.same({ files = record.files, left = {}, redone = false }, undone)
    assert.equal(before, state())
    assert.is_true(assert(undo(record)).redone)
    assert.equal(after, state())
    assert(undo(record))
    assert.equal(before, state())
  end)

  it("count lines, and give a patch that git applies", function()
    local start = [[printf 'a\nb\nc\n' >'my app.py'; printf 'one\ntwo' >gone; echo x >"$(printf 't\tab')"; : >empty]]
    person(start)
    local record =
      run([[printf 'a\nB\nc\n--- d\n' >'my app.py'; rm gone t*; echo é >é.txt; ln -s empty link; echo 1 >empty]])
    assert.same({ "empty", "gone", "link", "my app.py", "t\tab", "é.txt" }, record.files)
    assert.same({ 5, 4 }, { record.added, record.removed })
    local folder <close> = fs.scratch()
    local script = start .. "; git apply; md5sum *"
    local applied = process.output({ "sh", "-ec", script }, { cwd = folder.path, stdin = patch_of(record) })
    assert.equal(person("LC_ALL=C; md5sum *"), applied)
  end)

  it("see a change that keeps a file's size and time, however soon it comes", function()
    person("echo 0 >file")
    for number = 1, 9 do
      assert.same({ "file" }, run(("cp -p file /tmp/was; echo %d 1<>file"):format(number)).files)
    end
    as("oracle", "echo a >own; touch -d 2020-01-01 own")
    assert.same({ "own" }, run("echo b >own; touch -d 2020-01-01 own").files)
    assert.same({}, run("touch own").files)
    assert.equal(10, checkpoints:find().task)
  end)

  it("keep later lines, leave a conflict alone and name it, and try that again", function()
    person("mkdir lib; seq 9 >a; echo 1 >b; echo 1 >c; echo 1 >lib/d")
    local record = run("sed -i s/2/two/ a; echo 2 >b; rm c lib/d; mkdir new; echo 2 >new/e")
    local follow_up = run("sed -i s/5/five/ a")
    person("sed -i s/8/mine/ a; echo mine >b; echo mine >c; rmdir lib; echo mine >new/f")
    assert.matches("^diff %-%-git a/a b/a\n.*%-two\n%+2\n.*diff %-%-git a/new/e", preview(record))
    assert.same({
      files = { "a", "new/e" },
      left = {
        { path = "b", reason = "the same lines were changed since" },
        { path = "c", reason = "the same lines were changed since" },
        { path = "lib/d", reason = "its folder is gone or ignored" },
      },
      redone = false,
    }, undo(record))
    assert.equal("1 2 3 4 five 6 7 mine 9 mine mine mine\n", person("echo $(cat a b c new/f)"))
    person("echo 2 >b; rm c; mkdir lib")
    assert.same({ files = { "b", "c", "lib/d" }, left = {}, redone = false }, undo(record))
    assert(undo(follow_up) and undo(record, { redo = true }))
    assert.equal("1 two 3 4 5 6 7 mine 9 2 2\n", person("echo $(cat a b new/e)"))
    assert.same({}, undo(record, { redo = true }).files)
  end)

  it("give a task only what changes during its calls, even in one file", function()
    person("seq 20 >a")
    local record = begin()
    call(record, "sed -i s/^2$/agent/ a; echo 1 >new")
    person("sed -i s/^10$/person/ a; echo mine >notes; sed -i s/1/person/ new")
    call(record, "sed -i s/^18$/agent/ a; echo 2 >>new")
    as("oracle", "echo late >from-a-job")
    checkpoints:finish(record)
    assert.same({ { "a", "from-a-job", "new" }, {} }, { record:summarize().files, record:summarize().uncertain })
    assert.not_matches("\n[+-]person", patch_of(record))
    assert.same({ "new" }, tables.pluck(undo(record).left, "path"))
    assert.equal("2\nperson\n18\nperson\n2\nmine\n", person("sed -n '2p;10p;18p' a; cat new notes"))
  end)

  it("mark what someone else may have written during a call, and take it back only with a yes", function()
    person("seq 9 >a; echo 1 >b")
    local record = begin()
    call(record, "echo 2 >b")
    call(record, function()
      as("oracle", "sed -i s/2/agent/ a; echo agent >made")
      person("sed -i s/8/person/ a; sed -i '$a person' made; echo mine >notes")
    end)
    checkpoints:finish(record)
    assert.same({ { "a", "made" }, { "notes" } }, { record:summarize().uncertain, record:summarize().others })
    assert.matches("\n%+agent\n", patch_of(record))
    local undone = undo(record)
    assert.same({ { "b" }, { path = "a", reason = undoing.UNCERTAIN } }, { undone.files, undone.left[1] })
    assert.same({}, undo(record).files)
    assert.same({ "a" }, undo(record, { sure = true, paths = { "a" } }).files)
    assert.equal("8\nagent\nperson\nmine\n", person("sed -n 8p a; cat made notes"))
  end)

  it("drop one hunk or one folder, once, and bring them back", function()
    person("seq 30 >a; printf end >>a")
    local record = run("sed -i '2d; 15s/$/\\nmore/; s/end/END/' a; mkdir -p d/e; echo 1 >d/e/f; echo 1 >g")
    local after = state()
    person("sed -i s/^8$/mine/ a")
    for _, line in ipairs({ 1, 28 }) do
      assert.same({ "a" }, undo(record, { paths = { "a" }, hunk = line }).files)
      assert.same({}, undo(record, { paths = { "a" }, hunk = line }).files)
    end
    assert.same({ "g" }, undo(record, { paths = { "g" }, hunk = 0 }).files)
    assert.same({ "d/e/f" }, undo(record, { paths = { "d/e/" } }).files)
    assert.matches("^diff[^@]*@@ %-13,6 %+13,7 @@\n[^@]*%+more\n[^@]*$", patch_of(record))
    assert.equal("a\n2\nmine\nmore\nend", person("ls; sed -n '2p;8p;16p;$p' a"))
    assert(undo(record, { redo = true }))
    person("sed s/mine/8/ a >/tmp/a; rm a")
    as("oracle", "cp /tmp/a a")
    assert.equal(after, state())
  end)

  it("cover what git tracks, whatever the ignore rules say", function()
    for version = 2, 4 do
      person([[
        find . -mindepth 1 -delete; git init -q; printf 'build/\n*.log\n' >.gitignore; mkdir -p build/deep
        for f in build/deep/kept build/junk a.log b.log; do echo 1 >$f; done]])
      run("true")
      person("git add -f build/deep/kept a.log; git update-index --index-version " .. version)
      local record = run("for f in build/deep/kept build/junk a.log b.log; do echo 2 >$f; done")
      assert.same({ "a.log", "build/deep/kept" }, record.files)
      assert.same({ "b.log", "build/junk" }, tables.pluck(record.uncovered, "path"))
      assert(undo(record))
      assert.equal("1\n1\n2\n", person("cat a.log build/deep/kept b.log"))
    end
  end)

  it("bring back commits that a task destroyed, and move no branch that has moved on", function()
    local commit = "git add -A; git -c user.name=a -c user.email=a@b commit -qm "
    local log = "git log --format=%s; git status --short; git fsck --no-dangling 2>&1"
    person(
      "git init -q --shared; head -c 3000000 /dev/urandom >big; "
        .. commit
        .. "one; git gc -q; echo 2 >f; "
        .. commit
        .. "two"
    )
    for _, damage in ipairs({
      "rm -rf .git",
      "rm -rf .git; git init -q",
      "git reset -q --hard HEAD~; git reflog expire --expire=now --all; git gc -q --prune=now",
      "git checkout -qb mine; echo 3 >f; " .. commit .. "three",
    }) do
      local record = run(damage)
      person("touch big; git status >/dev/null 2>&1 || true")
      assert.same({}, undo(record).left, damage)
      assert.equal("two\none\n", person(log), damage)
    end
    local record = run("git reset -q --hard HEAD~")
    person("echo 4 >g; " .. commit .. "four")
    local undone = undo(record)
    assert.matches("no branch moves; it would be at %x+$", undone.left[#undone.left].reason)
    assert.equal("four\none\n?? f\n", person(log))
  end)

  it("miss nothing that the watches cannot report", function()
    person("mkdir -p a/b c; echo 1 >a/b/f; echo 1 >c/f; echo 1 >one")
    assert.same({ "a/b/f", "old/b/f" }, run("mv a old; mkdir -p a/b; echo 2 >a/b/f").files)
    assert.same({ "a/b/f", "old/b/f" }, run("echo 3 >a/b/f; echo 3 >old/b/f").files)
    assert.same({ "c/two", "one" }, run("rm -f one; echo 1 >one; chmod 664 one; ln one c/two; echo 2 >c/two").files)
    assert.same({ "c/two", "one" }, run("echo 3 >c/two").files)
    assert.same({ "c/f", "fresh/f" }, run("mkdir fresh; ln c/f fresh/f; echo 5 >fresh/f").files)
    assert.same({ "a/b/f", "c/two" }, run("ln -f a/b/f c/two; echo 6 >c/two").files)
    person("rm -r fresh c/two")
    local flood = "for n in $(seq $(cat /proc/sys/fs/inotify/max_queued_events)); do : >x; : >y; done; rm x y"
    assert.same({ "c/f" }, run(flood .. "; echo 2 >c/f").files)

    checkpoints:close()
    checkpoints = History.new(sandbox)
    local _ <close> = bounds.lowered("hh.workspace.history.tree", "MOST_WATCHES", 20000, 1)
    assert.same({ "a/b/f", "z" }, run("echo 4 >a/b/f; echo 4 >z").files)
    assert.is_true(tables.size(checkpoints.tree.unwatched) > 1)
  end)

  it("leave a moved file where it is, if its old place is taken", function()
    person("echo 1 >a; echo 2 >b")
    local record = run("mv b c; mv a b")
    person("echo mine >a")
    assert.equal(3, #undo(record).left)
    assert.equal("mine\n1\n2\n", person("cat a b c"))
  end)

  it("never delete an ignored file, or one that was there before and not covered", function()
    person([[
      git init -q; printf '\357\273\277.env\r\nbuild/\n/data/*\n!/data/keep\n' >.gitignore; echo scratch >>.git/info/exclude
      mkdir build data; echo secret >.env; echo o >build/o; echo k >data/keep; echo d >data/drop; echo s >scratch
      truncate -s 11M big; mkfifo pipe; echo far >/tmp/far; echo e >build/e]])
    fiber.sleep(0.02) -- a tick of the clock that stamps files
    local record = run([[
      rm .gitignore; echo more >>.env; echo 2 >>data/keep; echo 2 >>scratch; echo small >big; mv data/drop dropped
      mv build/e escaped; echo new >later.log; rm pipe]])
    assert.same({ ".gitignore", "data/keep", "later.log" }, record.files)
    assert.same({
      { path = ".env", gap = "ignored" },
      { path = "big", gap = "large" },
      { path = "data/drop", gap = "ignored" },
      { path = "dropped", gap = "older" },
      { path = "escaped", gap = "older" },
      { path = "pipe", gap = "special" },
      { path = "scratch", gap = "ignored" },
    }, record.uncovered)
    person("echo '*.log' >>.git/info/exclude")
    assert.same({ { path = "later.log", reason = "ignored now" } }, undo(record).left)
    assert.equal(
      "secret\nmore\no\nk\nsmall\nd\ne\nnew\n",
      person("cat .env build/o data/keep big dropped escaped *.log")
    )
  end)

  it("follow changed ignore rules from the next task on, so that a task cannot hide behind one", function()
    person("mkdir src; echo 1 >src/a; echo 1 >b; echo b >.gitignore")
    assert.same({ ".gitignore", "src/a" }, run("echo src >.gitignore; echo 2 >src/a; echo 2 >b").files)
    assert.same({ "b" }, run("echo 3 >src/a; echo 3 >b").files)
  end)

  it("cover the files of nested repositories, leave a .git as it is, and run nothing of theirs", function()
    person([[
      for repo in . inner inner/most; do (
        git init -q $repo; cd $repo; echo 1 >file; echo '* filter=x diff=x text eol=crlf' >.gitattributes
        for key in core.fsmonitor filter.x.clean filter.x.smudge diff.x.textconv diff.external; do
          git config $key 'touch /tmp/ran'
        done
      ) done]])
    local stamps = "find . -path '*/.git*' ! -name .gitattributes -printf '%p %C@\n'"
    local before, repositories = state(), person(stamps)
    local record = run("for file in file inner/file inner/most/file; do echo 2 >$file; done")
    assert.same({ { "file", "inner/file", "inner/most/file" }, {} }, { record.files, record.repositories })
    assert(undo(record))
    assert.same({ before, repositories }, { state(), person(stamps .. "; test ! -e /tmp/ran") })

    assert.same({}, run("mv inner/most moved").repositories)
    assert.same({ ".git", "inner/.git" }, run("rm -rf .git inner").repositories)
  end)

  it("show in a diff nothing that members could not read, and lay nothing open by an undo", function()
    as("root", "mkdir -m 700 vault; echo hush >vault/open; echo hush >shut; chmod 600 shut")
    local record = run("ln -s /etc/shadow shadow; ln -s /root home; rm -f shut; mv vault old; mkdir vault")
    assert.is_nil(patch_of(record):find("hush"))
    assert.is_nil(patch_of(record):find("root:"))
    assert.matches("shut\ndeleted file mode 100644\nNot shown: not every member may read", patch_of(record))
    assert.is_nil(preview(record):find("hush"))
    assert(undo(record))
    assert.equal("hush\nhush\n", as("root", "cat shut vault/open"))
    assert.equal("", person("cat shut vault/open 2>/dev/null || true"))
  end)

  it("follow no link out of the workspace, even one that comes and goes", function()
    as("root", "rm -rf /outside; mkdir /outside; echo outside >/outside/file; echo outside >/outside/other")
    person("mkdir dir; echo inside >dir/file; ln -s /outside link")
    local record = run("rm dir/file; echo new >dir/other")
    local swap = [[
import ctypes
exchange = ctypes.CDLL(None).renameat2
print(end="x", flush=True)
while True: exchange(-100, b"dir", -100, b"link", 2)]]
    local swapping <close> = assert(sandbox:spawn({ "python3", "-c", swap }))
    assert.equal("x", swapping.stdout:read())
    for _ = 1, 60 do
      assert(undo(record))
    end
    assert.is_nil(checkpoints.store.places[require("hh.core.sys").sha256("outside\n")])
    assert.equal("/outside/file:outside\n/outside/other:outside\n", as("root", "grep -r . /outside | sort"))
  end)

  it("keep an undo out of a running task's changes", function()
    local earlier = run("echo 0 >earlier")
    local record = run(function()
      as("oracle", "echo 1 >ours")
      assert(undo(earlier))
    end)
    assert.same({ { "ours" }, {} }, { record.files, record.uncertain })
  end)

  it("forget the oldest tasks to stay within the store, and say when the workspace cannot fit", function()
    checkpoints = History.new(sandbox, 1024 * 1024)
    person("echo kept >small")
    local records = {}
    for number = 1, 12 do
      records[number] = run("head -c 150000 /dev/urandom >blob")
      assert.is_true(checkpoints.store.size <= 1024 * 1024)
    end
    assert.matches("made way for newer", select(2, undo(records[2])))
    local before = state()
    assert(undo(run("rm small blob")))
    assert.equal(before, state())

    person("mkdir heavy; for n in 1 2 3; do head -c 500000 /dev/urandom >heavy/$n; done")
    assert.matches("too large for the store of 1 MiB; name its big folders", begin().failed)
    person("echo heavy >.gitignore")
    assert.same({ "small" }, run("echo 2 >small").files)
  end)

  it("say why they fail when the host cannot keep them", function()
    person("echo 1 >file")
    local cache = os.getenv("XDG_CACHE_HOME")
    uv.os_setenv("XDG_CACHE_HOME", "/dev/null")
    local problem = begin().failed
    uv.os_setenv("XDG_CACHE_HOME", cache or "")
    assert.matches("^cannot write in /dev/null/hh %(ENOTDIR", problem)
    assert.same({ "file" }, run("echo 2 >file").files)
  end)

  it("forget the large contents of files that have shrunk", function()
    assert(checkpoints:save())
    for number = 1, 8 do
      person("head -c 5000000 /dev/urandom >log" .. number)
      assert(checkpoints:save())
      person(": >log" .. number)
      assert(checkpoints:save())
      assert.is_true(checkpoints.store.size < 17 << 20, checkpoints.store.size)
    end
  end)

  it("forget tiny contents that nothing needs, and none that a task or a running one does", function()
    person("echo 0 >ours; echo first >slow")
    local records, most = {}, 0
    local function rewrite(user, number)
      as(user, ("for n in $(seq 200); do echo %d-$n >tiny$n; done"):format(number))
    end
    for number = 1, 12 do
      rewrite(nil, number)
      records[number] = run(("echo %d >ours"):format(number))
      most = math.max(most, checkpoints.store.count)
    end
    assert.is_true(most < 1200, most)

    assert(undo(run(function()
      as("oracle", "echo second >slow")
      for number = 13, 18 do
        rewrite("oracle", number)
        assert(checkpoints:save())
      end
    end)))
    for number = 12, 1, -1 do
      assert(undo(records[number]))
    end
    assert.equal("0\nfirst\n12-7\n", person("cat ours slow tiny7"))
  end)

  it("say when the host's git or diff is killed, or has nowhere to work, and go on afterwards", function()
    local folder <close> = fs.scratch()
    for _, program in ipairs({ "git", "diff" }) do
      fs.write(folder.path .. "/" .. program, "#!/bin/sh\nprintf 'diff -aru a/1 b/1\\n-\\n+\\n@@ -1'; kill -9 $$", 448)
    end
    local function with(name, value, fn, ...)
      local was = os.getenv(name)
      local _ <close> = fiber.defer(function()
        return was and uv.os_setenv(name, was) or uv.os_unsetenv(name)
      end)
      uv.os_setenv(name, value)
      return fn(...)
    end
    local broken = "git could not read the ignore files: exit code 137"
    person("seq 9 >file; echo '*.o' >.gitignore")
    assert.equal(broken, with("PATH", folder.path, begin).failed)
    assert.matches("^cannot write in /dev/null", with("TMPDIR", "/dev/null", begin).failed)
    local record = run("sed -i s/2/two/ file")
    assert.matches("\nNot compared: diff failed\n$", with("PATH", folder.path, patch_of, record))
    assert.matches("\nNot compared: cannot write in", with("TMPDIR", "/dev/null", patch_of, record))
    assert.matches("\n%-2\n%+two\n", patch_of(record))
    person("echo mine >>file")
    assert.matches("^it could not be merged", with("PATH", folder.path, undo, record).left[1].reason)
    record = run("echo 3 >file; echo new >new")
    assert.equal(broken, select(2, with("PATH", folder.path, undo, record)))
    assert.equal("3\nnew\n", person("cat file new"))
    assert.same({ "file", "new" }, undo(record).files)
  end)

  it("lose no file when the helper is killed, and carry on from there", function()
    local helper
    checkpoints = History.new(setmetatable({
      spawn = function(_, argv, options)
        helper =
          assert(sandbox:spawn(tables.join({ "sh", "-c", 'echo $$ >>/tmp/pids; exec "$@"', "sh" }, argv), options))
        return helper
      end,
    }, { __index = sandbox }))
    -- Kills the helper once the store has been called so often.
    local function kill_at(method, calls)
      checkpoints.store[method] = function(store, ...)
        calls = calls - 1
        if calls == 0 then
          store[method] = nil
          as("root", "kill -9 $(tail -n1 /tmp/pids)")
          helper:wait()
        end
        return getmetatable(store)[method](store, ...)
      end
    end
    person("mkdir old; for n in $(seq 40); do head -c 99999 /dev/urandom >old/$n; done; echo file >swap")
    local before = state()
    kill_at("put", 3)
    assert.equal("the helper ended", begin().failed)
    local record = run("mv old new; rm swap; mkdir swap; echo in >swap/in")
    local after = state()
    for _, wanted in ipairs({ before, after }) do
      kill_at("parts", 20)
      assert.equal("the helper ended, partway through. hh finishes it as soon as it can", select(2, undo(record)))
      assert.equal("40\n", person("md5sum old/* new/* 2>/dev/null | cut -c-32 | sort -u | wc -l"))
      assert(checkpoints:save())
      assert.equal(wanted, state())
    end
    checkpoints:close()
    wait("every helper's end", function()
      return as("root", "for pid in $(cat /tmp/pids); do test ! -e /proc/$pid || echo $pid; done") == ""
    end)
  end)

  it("lose no file on a full disk, and carry on once it has room", function()
    checkpoints = History.new(setmetatable({ workspace = "/dev/shm/small" }, { __index = sandbox }))
    local inside, fill = "cd /dev/shm/small; ", "; cat /dev/zero >>../filler || true"
    local _ <close> = fiber.defer(function()
      as("root", "rm -rf /dev/shm/small /dev/shm/filler")
    end)
    as("root", "mkdir /dev/shm/small; " .. inside .. "seq 50000 >edited; seq 60000 >moved")
    local before = as("root", inside .. STATE)
    local record = run(inside .. "echo short >edited; mv moved there" .. fill, "root")
    local undone = assert(undo(record))
    assert.is_true(undone.full)
    assert.equal("the sandbox's disk is full", undone.left[1].reason)
    assert.equal("edited\nmoved\nshort\n60000\n", as("root", inside .. "ls -A; tail -qn1 edited moved"))
    as("root", "rm /dev/shm/filler")
    assert.same({ files = { "edited" }, left = {}, redone = false }, undo(record))
    assert.equal(before, as("root", inside .. STATE))
    assert.same({ "edited", "moved", "there" }, undo(record).files)
  end)

  random.it("show no line of a person's unless it is marked, and lose none, in any mix with an agent's", function()
    local PATHS = { "a", "a", "b", "d/a", "d/b", "d/e/a", "x.log", "d", "d/e" }
    local serial, ended, is_partly_undone, is_moving = 0, {}, {}, false
    checkpoints:close()
    checkpoints = History.new(sandbox)
    as("root", "find . -mindepth 1 -delete")
    person("seq 30 >a; seq 30 >b")
    -- A shell line that does something to a path, and may fail. Each write is a line that no other has.
    local function edit(who)
      serial = serial + 1
      local path, mark = random.pick(PATHS), who .. serial
      return random
        .pick({
          "mkdir -p $(dirname P); echo M >P",
          "mkdir -p $(dirname P); echo M >>P",
          "sed -i '$a M' P",
          ("sed -i '%da M' P"):format(math.random(30)),
          ("sed -i '%da M' P"):format(math.random(30)),
          "rm -rf P",
          "mv -T P " .. random.pick(PATHS),
          "chmod u+x P",
          "echo '*.log' >>.gitignore",
          "rm .gitignore",
        })
        :gsub("[PM]", { P = path, M = mark }) .. "; true"
    end
    local function edits(user, who)
      for _ = 1, math.random(0, 3) do
        local line = edit(who)
        is_moving = is_moving or who == "agent" and line:find("^mv") ~= nil
        sandbox:exec({ "sh", "-c", line }, { user = user })
      end
    end
    local function marks(who)
      local found = {}
      for mark in as("root", "grep -rh . . || true"):gmatch(who .. "%d+") do
        found[mark] = true
      end
      return found
    end
    for _ = 1, 12 do
      edits(nil, "person")
      local record = begin()
      is_moving = false
      for _ = 1, 2 do
        call(record, function()
          edits("oracle", "agent")
          if math.random(4) == 1 then
            record.crowded = true -- as the room notes when a person types or runs something
            edits(nil, "beside")
          end
        end)
        edits(nil, "person")
      end
      checkpoints:finish(record)
      ended[record] = is_moving and serial or 0
      -- A person's line is added by a task only where that moved the file.
      for _, change in ipairs(record:changes()) do
        local old = change.before and change.before.content and checkpoints.store:get(change.before.content) or ""
        local new = change.after and change.after.content and checkpoints.store:get(change.after.content) or ""
        for mark in new:gmatch("[pb]%l+%d+\n") do
          assert(change.uncertain or is_moving or old:find(mark, 1, true), mark)
        end
      end
      local chosen = math.random(2) == 1 and record or random.pick(tables.join(checkpoints.records, { record }))
      if checkpoints:find(chosen.task) and not chosen:summarize().undone then
        local before, had = marks("%l+"), marks("[pb]%l+")
        local undone = assert(undo(chosen, {}))
        local has = marks("[pb]%l+")
        for mark in pairs(had) do
          -- An earlier line goes only with a copy that the task made by a move, whose old place cannot be put back.
          local is_earlier = tonumber(mark:match("%d+")) <= ended[chosen]
          assert(
            has[mark]
              or is_earlier and (undone.left[1] or chosen:summarize().uncovered[1] or chosen:summarize().others[1]),
            mark
          )
        end
        if not is_partly_undone[chosen] and math.random(2) == 1 then
          assert(undo(chosen, { redo = true }))
          local again = marks("%l+")
          assert.same(again, tables.merge(again, before))
        else
          is_partly_undone[chosen] = true
        end
      end
    end
  end)
end)
