-- Checkpoints in a real sandbox, where an agent, the shared shell and root are different accounts.
local History = require("hh.workspace.history")
local engines = require("spec.support.engines")
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local hh = require("hh")
local process = require("hh.async.process")
local random = require("spec.support.random")
local sandboxes = require("spec.support.sandboxes")
local tables = require("hh.util.tables")
local uv = require("luv")
local wait = require("spec.support.wait")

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

  local function finish(span)
    count = count + 1
    return assert(checkpoints:finish(span, {
      task = count,
      agent = "oracle",
      is_own = function(uid)
        return uid == agent_uid or uid == 0
      end,
    }))
  end

  -- The record of a task that runs a script, or a function.
  local function run(work, user)
    local span = assert(checkpoints:begin())
    if type(work) == "function" then
      work()
    else
      as(user or "oracle", work)
    end
    return finish(span)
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

    local undone = assert(checkpoints:undo(record))
    assert.same({ files = record.files, left = {}, redone = false }, undone)
    assert.equal(before, state())
    assert.is_true(assert(checkpoints:undo(record)).redone)
    assert.equal(after, state())
    assert(checkpoints:undo(record))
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
    local applied = process.output({ "sh", "-ec", script }, { cwd = folder.path, stdin = checkpoints:diff(record) })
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

  it("leave alone and name what was changed since, and what someone else made meanwhile", function()
    person("mkdir lib; echo 1 >a; echo 1 >b; echo 1 >c; echo 1 >lib/d; echo 1 >theirs")
    local record = run(function()
      as("oracle", "echo 2 >a; echo 2 >b; rm c lib/d; mkdir new; echo 2 >new/e")
      person("echo mine >notes; sed -i s/1/mine/ theirs")
    end)
    assert.same({ { "notes", "theirs" }, true }, { record.others, record.crowded })
    person("echo mine >b; echo mine >c; rmdir lib; echo mine >new/f")
    assert.matches("^diff %-%-git a/a b/a\n.*%-2\n%+1\ndiff %-%-git a/new/e", checkpoints:preview(record))
    assert.same({
      files = { "a", "new/e" },
      left = {
        { path = "b", reason = "changed since" },
        { path = "c", reason = "changed since" },
        { path = "lib/d", reason = "its folder is gone or ignored" },
      },
      redone = false,
    }, checkpoints:undo(record))
    assert.equal("1\n" .. ("mine\n"):rep(5), person("cat a b c new/f notes theirs"))
  end)

  it("leave a moved file where it is, if its old place is taken", function()
    person("echo 1 >a; echo 2 >b")
    local record = run("mv b c; mv a b")
    person("echo mine >a")
    assert.equal(3, #checkpoints:undo(record).left)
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
    assert.same({ { path = "later.log", reason = "ignored now" } }, checkpoints:undo(record).left)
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

  it("cover the files of nested repositories, touch no .git, and run nothing of theirs", function()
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
    assert(checkpoints:undo(record))
    assert.same({ before, repositories }, { state(), person(stamps .. "; test ! -e /tmp/ran") })

    assert.same({}, run("mv inner/most moved").repositories)
    assert.same({ ".git", "inner/.git" }, run("rm -rf .git inner; git init -q").repositories)
  end)

  it("show in a diff nothing that members could not read, and lay nothing open by an undo", function()
    as("root", "mkdir -m 700 vault; echo hush >vault/open; echo hush >shut; chmod 600 shut")
    local record = run("ln -s /etc/shadow shadow; ln -s /root home; rm -f shut; mv vault old; mkdir vault")
    assert.is_nil(checkpoints:diff(record):find("hush"))
    assert.is_nil(checkpoints:diff(record):find("root:"))
    assert.matches("shut\ndeleted file mode 100644\nNot shown: not every member may read", checkpoints:diff(record))
    assert.is_nil(checkpoints:preview(record):find("hush"))
    assert(checkpoints:undo(record))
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
      assert(checkpoints:undo(record))
    end
    assert.is_nil(checkpoints.store.places[require("hh.core.sys").sha256("outside\n")])
    assert.equal("/outside/file:outside\n/outside/other:outside\n", as("root", "grep -r . /outside | sort"))
  end)

  it("tell two agents' new files apart, and keep an undo out of a running task's changes", function()
    local earlier = run("echo 0 >earlier")
    local first, second = assert(checkpoints:begin()), assert(checkpoints:begin())
    as("oracle", "echo 1 >ours")
    as("bob", "echo 2 >theirs")
    as("root", "echo 3 >>theirs")
    assert(checkpoints:undo(earlier))
    local record = finish(first)
    assert.same({ { "ours" }, { "theirs" }, true }, { record.files, record.others, record.crowded })
    assert.is_true(finish(second).crowded)
    assert.is_false(run("echo 4 >alone").crowded)
  end)

  it("forget the oldest tasks to stay within the store, and say when the workspace cannot fit", function()
    checkpoints = History.new(sandbox, 1024 * 1024)
    person("echo kept >small")
    local records = {}
    for number = 1, 12 do
      records[number] = run("head -c 150000 /dev/urandom >blob")
      assert.is_true(checkpoints.store.size <= 1024 * 1024)
    end
    assert.is_nil(checkpoints:find(2))
    assert.matches("made way for newer", select(2, checkpoints:undo(records[2])))
    local before = state()
    assert(checkpoints:undo(run("rm small blob")))
    assert.equal(before, state())

    person("mkdir heavy; for n in 1 2 3; do head -c 500000 /dev/urandom >heavy/$n; done")
    assert.matches("too large for the store of 1 MiB; name its big folders", select(2, checkpoints:begin()))
    person("echo heavy >.gitignore")
    assert.same({ "small" }, run("echo 2 >small").files)
  end)

  it("say why they fail when the host cannot keep them", function()
    person("echo 1 >file")
    local cache = os.getenv("XDG_CACHE_HOME")
    uv.os_setenv("XDG_CACHE_HOME", "/dev/null")
    local span, problem = checkpoints:begin()
    uv.os_setenv("XDG_CACHE_HOME", cache or "")
    assert.is_nil(span)
    assert.matches("^cannot write in /dev/null/hh %(ENOTDIR", problem)
    assert.same({ "file" }, run("echo 2 >file").files)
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
    assert.is_true(most < 600, most)

    local slow = assert(checkpoints:begin())
    as("oracle", "echo second >slow")
    for number = 13, 18 do
      rewrite("oracle", number)
      run("true")
    end
    assert(checkpoints:undo(finish(slow)))
    for number = 12, 1, -1 do
      assert(checkpoints:undo(records[number]))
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
      return fn(checkpoints, ...)
    end
    person("echo 1 >file; echo '*.o' >.gitignore")
    assert.equal(
      "git could not read the ignore files: exit code 137",
      select(2, with("PATH", folder.path, checkpoints.begin))
    )
    assert.matches("^cannot write in /dev/null", select(2, with("TMPDIR", "/dev/null", checkpoints.begin)))
    local record = run("echo 2 >file")
    assert.matches("\nNot compared: diff failed\n$", with("PATH", folder.path, checkpoints.diff, record))
    assert.matches("\nNot compared: the host has no room", with("TMPDIR", "/dev/null", checkpoints.diff, record))
    assert.matches("\n%-1\n%+2\n$", checkpoints:diff(record))
    record = run("echo 3 >file; echo new >new")
    assert.equal(
      "git could not read the ignore files: exit code 137",
      select(2, with("PATH", folder.path, checkpoints.undo, record))
    )
    assert.equal("3\nnew\n", person("cat file new"))
    assert.same({ "file", "new" }, checkpoints:undo(record).files)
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
    assert.equal("the helper ended", select(2, checkpoints:begin()))
    local record = run("mv old new; rm swap; mkdir swap; echo in >swap/in")
    local after = state()
    for _, wanted in ipairs({ before, after }) do
      kill_at("get", 20)
      assert.equal(
        "the helper ended, partway through the undo; /undo 1 carries on",
        select(2, checkpoints:undo(record))
      )
      assert.equal("40\n", person("md5sum old/* new/* 2>/dev/null | cut -c-32 | sort -u | wc -l"))
      assert.same({}, assert(checkpoints:undo(record)).left)
      assert.equal(wanted, state())
    end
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
    local undone = assert(checkpoints:undo(record))
    assert.is_true(undone.full)
    assert.equal("the sandbox's disk is full", undone.left[1].reason)
    assert.equal("edited\nmoved\nshort\n60000\n", as("root", inside .. "ls -A; tail -qn1 edited moved"))
    as("root", "rm /dev/shm/filler")
    assert.same({ files = { "edited" }, left = {}, redone = false }, checkpoints:undo(record))
    assert.equal(before, as("root", inside .. STATE))
    assert.same({ "edited", "moved", "there" }, checkpoints:undo(record).files)
  end)

  random.it("lose none of a person's edits, in any mix with an agent's", function()
    local PATHS = { "a", "b", "d/a", "d/b", "d/e/a", "x.log", "d", "d/e" }
    local serial, ended = 0, {}
    checkpoints.records = {}
    as("root", "find . -mindepth 1 -delete")
    -- A shell line that does something to a path, and may fail. Each write is a line that no other has.
    local function edit(who)
      serial = serial + 1
      local path, mark = random.pick(PATHS), who .. serial
      return random
        .pick({
          "mkdir -p $(dirname P); echo M >P",
          "mkdir -p $(dirname P); echo M >>P",
          "sed -i '$a M' P",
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
        sandbox:exec({ "sh", "-c", edit(who) }, { user = user })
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
      local record = run(function()
        edits("oracle", "agent")
        edits(nil, "beside")
        edits("oracle", "agent")
      end)
      ended[record] = serial
      edits(nil, "person")
      local chosen = math.random(2) == 1 and record or random.pick(tables.join(checkpoints.records, { record }))
      if checkpoints:find(chosen.task) and not chosen.undone then
        local before, own, beside = state(), marks("person"), marks("beside")
        local shown = checkpoints:preview(chosen)
        local undone = assert(checkpoints:undo(chosen))
        local own_now, beside_now = marks("person"), marks("beside")
        for mark in pairs(own) do
          -- An earlier edit goes only with a file that the task made of it, in a place that cannot be put back.
          local is_earlier = tonumber(mark:match("%d+")) <= ended[chosen]
          assert(own_now[mark] or is_earlier and (undone.left[1] or chosen.uncovered[1] or chosen.others[1]), mark)
        end
        for mark in pairs(beside) do
          assert(beside_now[mark] or shown:find("\n-" .. mark .. "\n", 1, true), mark)
        end
        if chosen.undone and math.random(2) == 1 then
          assert(checkpoints:undo(chosen))
          assert.equal(before, state())
        end
      end
    end
  end)
end)
