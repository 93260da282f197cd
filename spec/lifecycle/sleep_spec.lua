-- A room belongs to its project and sleeps, and only a discard, `hh rm` or a yes deletes work. On the local backend.
local Owner = require("spec.support.owner")
local Repos = require("spec.support.repos")
local fs = require("hh.util.fs")
local hh = require("hh")
local paths = require("hh.util.paths")
local sandboxes = require("spec.support.sandboxes")
local wait = require("spec.support.wait")

local sh, has, lacks = sandboxes.sh, sandboxes.has, sandboxes.lacks
local LOCAL = 'sandbox = { backend = "local" }'

local PLAIN = [[
local plain = require("hh.util.tables").merge((require("backends.local")))
plain.sleep = nil
return plain]]

-- The local backend, with snapshots that are copies of the workspace.
local SAVING = [[
local fs, host, process = require("hh.util.fs"), require("backends.local"), require("hh.async.process")
local store, tables = require("hh.util.paths").data("saved"), require("hh.util.tables")
local function copy(from, to)
  fs.remove(to)
  return process.output({ "cp", "-aT", from, fs.mkdir(to) })
end
return tables.merge(host, {
  start = function(spec, context)
    local instance = host.start(spec, context)
    return (not spec.snapshot or copy(store .. "/" .. spec.snapshot.label, instance.workspace)) and instance
  end,
  save = function(instance, snapshot) return copy(instance.workspace, store .. "/" .. snapshot.label) end,
  forget = function(label) fs.remove(store .. "/" .. label) return true end,
  snapshots = function()
    return tables.map(fs.list(store), function(label) return { label = label, format = 1 } end)
  end,
})]]

local function says(room, words)
  wait(("the room to say %q"):format(words), function()
    return room.said():find(words, 1, true), room.said()
  end)
end

local function run(room, line)
  return assert(room.seat:command(line))
end

describe("a project's room", function()
  it("is named after its folder, sleeps with all that it holds, and wakes", function()
    local repo <close> = Repos.new()
    local alice <close> = Owner.new(LOCAL)
    local room = alice:open(repo.path)
    assert.equal("my-app", room.door.room)
    sh(room, "echo secret >.env; echo home >~/note; echo half >>a; git stash -q")
    run(room, "/egress allow example.org")
    run(room, "/ai start rehearsal as sage")
    run(room, "/ai start rehearsal as brief")
    run(room, "/kick brief")
    has(
      alice:stop(room),
      ("asleep, with its workspace, homes and installed packages. `hh %s` wakes it"):format(repo.path)
    )

    local row = alice:ls()[1]
    assert.same({ "my-app", "asleep", repo.path }, { row.room, row.state, row.project })
    assert.is_true(os.time() - row.used < 600)
    assert.matches("my%-app +asleep +[%d.]+ KiB +[%d-]+ [%d:]+ +/.*/my app +local ", alice:hh("ls").stdout)

    repo:sh("mkdir sub; touch sub/file; git add sub")
    room = alice:open(repo.path .. "/sub")
    assert.equal("secret\nhome\n1", sh(room, "cat .env ~/note; git stash list | wc -l"))
    has(run(room, "/egress"), "example.org")
    has(run(room, "/who"), "sage")
    assert.not_matches("brief", run(room, "/who"))
  end)

  it("gets the project's new commits on waking, and by /sbx sync", function()
    local repo <close> = Repos.new()
    local alice <close> = Owner.new(LOCAL)
    local room = alice:open(repo.path)
    sh(room, "echo secret >.env")
    alice:stop(room)
    repo:sh("echo overnight >b; commit second")
    room = alice:open(repo.path)
    assert.equal("overnight", sh(room, "cat b"))
    sh(room, "echo mine >c; git commit -qam mine")
    repo:sh("echo lunch >b; commit third")
    has(run(room, "/sbx sync"), "host/main")
    assert.equal("overnight\nmine\nlunch", sh(room, "cat b c; git show host/main:b"))
  end)

  for what, fields in pairs({ ["folder name"] = "", ["`name`"] = 'name = "dev", ' }) do
    it("shares nothing with another project of the same " .. what .. ", even after a crash", function()
      local a <close>, b = Repos.new(), Repos.new()
      local _ <close> = b
      local alice <close> = Owner.new(fields .. LOCAL)
      local room = alice:open(a.path)
      sh(room, "echo A >.env; echo A >a; git commit -qam A")
      Owner.signal(room, "sigkill")

      room = alice:open(b.path)
      assert.equal(fields == "" and "my-app-2" or "dev", room.door.room)
      lacks(room, ".env")
      has(sandboxes.refusal(room.seat, "/sbx restore"), "set aside no sandbox")
      sh(room, "echo B >.env")
      alice:stop(room)
      assert.equal("first", b:sh("git log --all --format=%s"))
      assert.equal("A", sh(alice:open(a.path), "cat .env"))
    end)
  end

  it("does not take over what another project's script left under its name", function()
    local a <close>, b = Repos.new(), Repos.new()
    local _ <close> = b
    local alice <close> = Owner.new('name = "dev", ' .. LOCAL)
    local script = [[
      local room = require("hh").room({ name = "dev", sandbox = { backend = "local", repo = %q } })
      room.sandbox:exec({ "touch", ".env" })
      require("luv").kill(require("luv").os_getpid(), "sigkill")]]
    alice.home:write("script.lua", script:format(a.path))
    alice:hh("run", "script.lua")
    local room = alice:open(b.path)
    lacks(room, ".env")
    alice:stop(room)
    assert.same({ "dev left behind", "dev asleep" }, alice:states())
  end)

  it("follows a project that was moved, and leaves a new one at the old path its own room", function()
    local repo <close> = Repos.new()
    local alice <close> = Owner.new(LOCAL)
    local room = alice:open(repo.path)
    sh(room, "echo mine >.env; echo work >a; git commit -qam work")
    Owner.signal(room, "sigkill")
    repo:sh('cd ..; mv "my app" moved; repository "my app"; echo other >x; commit other')

    room = alice:open(repo.path)
    lacks(room, ".env")
    alice:stop(room)
    room = alice:open(repo.root .. "/moved")
    assert.same({ "my-app", "mine" }, { room.door.room, sh(room, "cat .env") })
    says(room, "Its room has followed it")
    has(alice:stop(room), "hh-my-app/main has 1 new commit")
  end)

  it("asks about a project that was copied elsewhere and deleted, and never guesses", function()
    local repo <close> = Repos.new()
    local alice <close> = Owner.new(LOCAL)
    local room = alice:open(repo.path)
    sh(room, "echo mine >.env")
    alice:stop(room)
    repo:sh('cd ..; cp -a "my app" copy; rm -rf "my app"')
    room = alice:open(repo.root .. "/copy")
    says(room, "which has gone. If this is that project")
    alice:stop(room)

    local screen = alice:terminal(repo.root .. "/copy"):see("Is this that project?"):type("y\r"):see("is ready")
    screen:press("f2"):type("echo $(cat .env)-$((6 * 7))\r"):see("mine-42")
    alice:terminal(repo.root .. "/copy"):see("mine-42") -- a room that is open is shown
    has(alice:hh(repo.root .. "/copy", "--headless").stderr, "`hh attach my-app` shows it")
  end)

  it("keeps its sandbox when the project is no longer a repository, whatever the close asks for", function()
    local repo <close> = Repos.new()
    local alice <close> = Owner.new(LOCAL)
    local room = alice:open(repo.path)
    sh(room, "echo work >a; git commit -qam work")
    repo:sh("rm -rf .git")
    room.seat.send({ _room = "close", discard = "fetched" })
    room.host:wait()
    says(room, "Nothing was fetched")
    assert.equal("work", sh(alice:open(repo.path), "git log -1 --format=%s"))
  end)

  it("offers a fresh sandbox when the room file has changed, until the owner has answered", function()
    local repo <close> = Repos.new()
    local alice <close> = Owner.new(LOCAL)
    local room = alice:open(repo.path)
    sh(room, "echo old >.env")
    alice:stop(room)
    alice:configure('sandbox = { backend = "local", setup = { "echo new >.env" } }')
    local screen = alice:terminal(repo.path):see("since this sandbox was made: sandbox.setup"):see("start a fresh one?")
    screen:press("f8"):lose("start a fresh one?"):type("/quit\r"):see("sandbox sleeps"):type("y"):see("status 0.")
    room = alice:open(repo.path)
    assert.equal("old", sh(room, "cat .env"))
    alice:stop(room)
    assert.not_matches("has changed", room.said())

    alice:configure('sandbox = { backend = "local", setup = { "echo newer >.env" } }')
    screen = alice:terminal(repo.path):see("start a fresh one?"):press("f7"):see("is set aside")
    screen:see("Cloning")
    wait("the new sandbox", function()
      return alice:ls()[1].status == "ready"
    end)
    screen:press("f2"):type("echo $(cat .env)-$((6 * 7))\r"):see("newer-42")
  end)

  it("is found after a logout has emptied XDG_RUNTIME_DIR", function()
    local repo <close> = Repos.new()
    local alice <close> = Owner.new(LOCAL)
    alice.home.env.XDG_RUNTIME_DIR = fs.mkdir(repo.root .. "/run")
    local room = alice:open(repo.path)
    fs.remove(repo.root .. "/run")
    assert.same({ "open", "ready" }, { alice:ls()[1].state, alice:ls()[1].status })
    has(alice:stop(room), "Room my-app has closed")
  end)
end)

describe("a sandbox", function()
  it("is removed if nobody used it, and kept after a key, a command or a copy", function()
    local repo <close> = Repos.new()
    repo:sh("echo dirty >>a")
    local alice <close> =
      Owner.new('sandbox = { backend = "local", setup = { "touch .env" }, start = { web = "sleep 600" } }')
    alice:stop(alice:open(repo.path))
    assert.same({}, alice:states())
    assert.same({}, fs.list(alice.home.env.XDG_DATA_HOME .. "/hh/rooms"))
    for _, use in ipairs({
      function(room)
        assert(room.seat:type("echo $((6 * 7)) | tee ~/note\r") and room.seat:expect("42"))
      end,
      function(room)
        sh(room, "true")
      end,
      function(room)
        run(room, ("/sbx push '%s/b' copy"):format(repo.path))
      end,
    }) do
      local room = alice:open(repo.path)
      use(room)
      alice:stop(room)
      assert.same({ "my-app asleep" }, alice:states())
      assert.equal(0, alice:hh("rm", "--yes", repo.path).code)
    end
  end)

  it("is set aside by --fresh and /sbx stop, and comes back whole in exchange for the current one", function()
    local repo <close> = Repos.new()
    local alice <close> = Owner.new(LOCAL)
    local room = alice:open(repo.path)
    sh(room, "echo first >~/note")
    local first = sh(room, "pwd"):match("([^/]+)/workspace$")
    alice:stop(room)
    room = alice:open(repo.path, "--fresh")
    sh(room, "! test -e ~/note && echo second >~/note")
    run(room, "/sbx stop")
    assert.equal(2, select(2, run(room, "/sbx restore list"):gsub("last used", "")))
    has(sandboxes.refusal(room.seat, "/sbx restore nonesuch"), "/sbx restore list names them")
    run(room, "/sbx restore")
    assert.equal("second", sh(room, "cat ~/note"))
    run(room, "/sbx restore hh-" .. first)
    assert.equal("first", sh(room, "cat ~/note"))
    run(room, "/sbx stop discard")
    assert.same({ "my-app open", "my-app set aside" }, alice:states())
    has(alice:hh("clean", "local", "--yes").stdout, "whose room is open")
    run(room, "/sbx restore")
    assert.equal("second", sh(room, "cat ~/note"))
  end)

  it("of a room file's room is set aside at each close, however many untouched ones follow", function()
    local alice <close> = Owner.new(LOCAL)
    local file = alice:configure('name = "class", ' .. LOCAL, "class.lua")
    local room = alice:open(file)
    sh(room, "mkdir ~/collected; echo essay >~/collected/bob")
    has(alice:stop(room), "set aside as hh-class, with its workspace, homes and installed packages")
    for _ = 1, 6 do
      alice:stop(alice:open(file))
    end
    alice.home:write("script.lua", 'require("hh").room("class.lua").sandbox:exec({ "sh", "-c", "rm -rf ~/*" })')
    assert.equal(0, alice:hh("run", "script.lua").code)
    assert.same({ "class set aside" }, alice:states())
    room = alice:open(file)
    says(room, "/sbx restore brings it back")
    run(room, "/sbx restore")
    assert.equal("essay", sh(room, "cat ~/collected/bob"))
  end)

  it("is deleted from a screen only after a question", function()
    local repo <close> = Repos.new()
    local alice <close> = Owner.new(LOCAL)
    local screen = alice:terminal(repo.path):see("is ready"):press("f2"):type("echo $((6 * 7))\r"):see("42")
    screen:press("f2"):type("/quit\r"):see("discard the sandbox"):type("d"):see("knows of no copy of its workspace")
    screen:press("f8"):see("was not stopped"):type("/quit\r"):see("Close the room?"):type("d")
    screen:see("Delete the sandbox?"):press("f7"):see("status 0.")
    assert.same({}, alice:states())
  end)

  it("that something else removed is said to be gone, and a new one starts", function()
    for fields, news in pairs({ [""] = "Not brought back: .env", ["history = false, "] = "other than hh removed it" }) do
      local repo <close> = Repos.new()
      local alice <close> = Owner.new(fields .. LOCAL)
      local room = alice:open(repo.path)
      sh(room, "touch .env")
      alice:stop(room)
      fs.remove(alice:ls()[1].sandbox)
      room = alice:open(repo.path)
      says(room, news)
      assert.equal("one", sh(room, "cat a"))
    end
  end)

  it("that was removed while its room was open is not said to be asleep", function()
    local repo <close> = Repos.new()
    local alice <close> = Owner.new(LOCAL)
    local room = alice:open(repo.path)
    local folder = alice:ls()[1].sandbox
    assert.matches("hh%-helper$", sh(room, "readlink /proc/$PPID/exe"))
    room.sandbox:exec({ "sh", "-c", 'rm -rf "$1"; kill -9 $PPID', "-", folder })
    says(room, "The sandbox died")
    local stopped = alice:hh("stop")
    assert.equal("", stopped.stderr)
    has(stopped.stdout, "Nothing was fetched, since the sandbox was not running.")
    has(stopped.stdout, "is gone: local no longer lists it")
    assert.not_matches("asleep", stopped.stdout)
  end)

  it("that was still being set up when hh died is not taken for work", function()
    local repo <close> = Repos.new()
    local step = ("echo start >>.env; touch %s/began; test -e %s/go || sleep 600"):format(repo.root, repo.root)
    local alice <close> = Owner.new(('sandbox = { backend = "local", setup = { %q } }'):format(step))
    local room = alice:start(repo.path)
    wait("the set-up", function()
      return fs.exists(repo.root .. "/began")
    end)
    Owner.signal(room, "sigkill")
    repo:sh("touch ../go")
    assert.equal("start", sh(alice:open(repo.path), "cat .env"))
    assert.same({ "my-app open" }, alice:states())
  end)

  it("on a backend that can neither stop nor save one keeps its workspace, or else goes on running", function()
    local repo <close> = Repos.new()
    local alice <close> = Owner.new('sandbox = { backend = "plain" }', { ["config/hh/backends/plain.lua"] = PLAIN })
    local room = alice:open(repo.path)
    sh(room, "rm b; mkdir -p 'a b/empty'; ln -s /etc/passwd link; echo x >-run; chmod +x ./-run; echo S >.env")
    local listing = "find . -name .git -prune -o -printf '%p %y %l\\n' | sort; test -x ./-run"
    local before = sh(room, listing)
    has(alice:stop(room), "asleep, with its workspace.")
    assert.same({}, fs.list(alice.home.env.XDG_STATE_HOME .. "/hh/local"))
    room = alice:open(repo.path)
    assert.equal(before, sh(room, listing))

    local rooms = alice.home.env.XDG_DATA_HOME .. "/hh/rooms/"
    local record = rooms .. fs.list(rooms, "^my%-app.*")[1]
    local tar = record .. "/" .. fs.list(record, ".*%.tar$")[1]
    fs.remove(tar)
    fs.mkdir(tar .. "/in the way")
    has(sandboxes.refusal(room.seat, "/sbx stop"), "could not be kept")
    sh(room, "echo later >.env")
    assert.equal(1, select(2, alice:stop(room)))
    assert.equal("later", sh(alice:open(repo.path), "cat .env"))
  end)

  it("that was being filled from its copy when hh died does not replace that copy", function()
    local repo <close> = Repos.new()
    local step = ("cd %s; if test -e hold; then touch began; sleep 600; fi"):format(repo.root)
    local fields = ('sandbox = { backend = "plain", setup = { %q } }'):format(step)
    local alice <close> = Owner.new(fields, { ["config/hh/backends/plain.lua"] = PLAIN })
    local room = alice:open(repo.path)
    sh(room, "echo mine >.env")
    alice:stop(room)
    repo:sh("touch ../hold")
    room = alice:start(repo.path)
    wait("the set-up", function()
      return fs.exists(repo.root .. "/began")
    end)
    Owner.signal(room, "sigkill")
    repo:sh("rm ../hold")
    assert.equal("mine", sh(alice:open(repo.path), "cat .env"))
  end)

  it("that did not wake is kept by a close that asks to delete it once fetched", function()
    local repo <close> = Repos.new()
    local alice <close> = Owner.new(LOCAL)
    local room = alice:open(repo.path)
    sh(room, "git init -q ~/side; git -C ~/side commit -q --allow-empty -m side")
    alice:stop(room)
    local broken = alice.home:write(
      "config/hh/backends/local.lua",
      [[local host = dofile(require("hh.util.paths").shipped("lua/backends/local.lua"))
        function host.start() return nil, "it is out of order" end
        return host]]
    )
    room = alice:start(repo.path)
    says(room, "is kept. /sbx local tries again")
    room.seat.send({ _room = "close", discard = "fetched" })
    room.host:wait()
    fs.remove(broken)
    assert.equal("side", sh(alice:open(repo.path), "git -C ~/side log --format=%s"))
  end)

  it("survives SIGTERM during a save, which ends first", function()
    local slow = [[
      local fs, hh, folder = require("hh.util.fs"), require("hh"), require("hh.util.paths").config()
      return require("hh.util.tables").merge(require("backends.local"), { save = function(_, snapshot)
        while not fs.exists(folder .. "/go") do hh.sleep(0.01) end
        return fs.write(("%s/%s.snap"):format(folder, snapshot.label), "")
      end })]]
    local alice <close> = Owner.new('sandbox = { backend = "slow" }', { ["config/hh/backends/slow.lua"] = slow })
    local room = alice:open()
    local _ <close> = hh.spawn(room.seat.command, room.seat, "/sbx save monday")
    says(room, "Saving monday")
    room.host:kill("sigterm")
    run(room, "/who")
    alice.home:write("config/hh/go", "")
    room.host:wait()
    assert.equal("", alice.home:read("config/hh/monday.snap"))
  end)

  it("of a script's room is not kept", function()
    local room <close> = hh.room({ sandbox = { backend = "local" } })
    sh(room, "touch note")
    room:close()
    assert.same({ {}, {} }, { fs.list(paths.data("rooms")), fs.list(paths.state("local")) })
  end)
end)

describe("a project's snapshots", function()
  local files = { ["config/hh/backends/saving.lua"] = SAVING }

  it("do not pass to another project at its path, and follow it when it is opened elsewhere", function()
    local repo <close> = Repos.new()
    local alice <close> = Owner.new('sandbox = { backend = "saving" }', files)
    local function save(folder, word)
      local room = alice:open(folder)
      assert.not_matches("monday", run(room, "/sbx snaps"))
      sh(room, ("echo %s >.env"):format(word))
      run(room, "/sbx save monday")
      alice:stop(room)
    end
    save(repo.path, "A")
    repo:sh('cd ..; mv "my app" moved; repository "my app"; echo other >x; commit other')
    save(repo.path, "B")
    for _, case in ipairs({ { repo.root .. "/moved", "A" }, { repo.path, "B" } }) do
      local room = alice:open(case[1])
      assert(room.sandbox:load("monday"))
      assert.equal(case[2], sh(room, "cat .env"))
      alice:stop(room)
    end
  end)

  it("do not replace another's from before hh noted whose each is", function()
    local a <close>, b = Repos.new(), Repos.new(true)
    local _ <close> = b
    b:sh("repository .; echo other >x; commit other")
    local alice <close> = Owner.new('name = "dev", sandbox = { backend = "saving", persist = "work" }', files)
    local room = alice:open(a.path)
    sh(room, "echo A >.env")
    alice:stop(room)
    assert.equal(0, alice:hh("rm", "--yes", a.path).code)
    fs.remove(alice.home.env.XDG_DATA_HOME .. "/hh/labels")

    room = alice:open(b.path)
    sh(room, "! test -e .env && echo B >.env")
    alice:stop(room)
    room = alice:open(a.path)
    assert.equal("A", sh(room, "cat .env"))
    alice:stop(room)
    assert.equal(0, alice:hh("rm", "--yes", b.path).code)
    assert.equal("B", sh(alice:open(b.path), "cat .env"))
  end)
end)

describe("hh rm and hh clean", function()
  it("do not count on a fetch to a repository that has since been cloned again", function()
    local repo <close> = Repos.new()
    local alice <close> = Owner.new(LOCAL)
    local room = alice:open(repo.path)
    sh(room, "echo work >a; git commit -qam work")
    run(room, "/egress allow example.org")
    alice:stop(room)
    has(alice:hh("rm", "my-app").stdout, "were fetched to " .. repo.path)
    repo:sh('cd ..; git clone -q --no-local "my app" again; rm -rf "my app"; mv again "my app"')
    alice:stop(alice:open(repo.path, "--fresh"))
    local said = alice:hh("rm", "my-app").stdout
    has(said, "knows of no other copy of its workspace")
    has(said, "the room's journal of chat and tasks, /egress changes.")
  end)

  it("say what exists nowhere else, and delete nothing without a yes", function()
    local repo <close> = Repos.new()
    local alice <close> = Owner.new(LOCAL)
    local room = alice:open(repo.path)
    sh(room, "echo half >>a; git stash -q; git init -q ~/side; git -C ~/side commit -q --allow-empty -m side")
    alice:stop(room)
    room = alice:open(repo.path, "--fresh")
    sh(room, "touch .env")
    has(alice:hh("rm", "my-app", "--yes").stderr, "is open. `hh stop my-app` closes it")
    Owner.signal(room, "sigkill")

    has(alice:hh("clean", "local").stdout, "which may hold work")
    has(alice:hh("rm", "my-app").stderr, "Add --yes")
    has(alice:hh("rm", "my-ap").stderr, "there is no room")
    local screen = alice:terminal("rm", "my-app"):see("knows of no copy of its workspace, homes")
    screen
      :see("exist nowhere else: ignored files, homes and installed packages")
      :see("side")
      :type("\r")
      :see("status 1.")
    alice:terminal("clean", "local"):see("Delete it?"):type("n\r"):see("status 0.")
    assert.same({ "my-app asleep", "my-app set aside" }, alice:states())

    screen = alice:terminal("clean", "local"):see("Delete it?")
    room = alice:open(repo.path)
    screen:type("y\r"):see("whose room has opened meanwhile"):see("status 0.")
    alice:stop(room)

    repo:sh("cd ..; mv 'my app' moved")
    alice:terminal("clean", "local"):see("that is no longer at"):type("y\r"):see("Removed"):see("status 0.")
    assert.same({ "my-app asleep" }, alice:states())
    alice:terminal("rm", "my-app"):see("Delete the room my-app of /"):type("yes\r"):see("status 0.")
    assert.same({ {}, {} }, { alice:states(), fs.list(alice.home.env.XDG_STATE_HOME .. "/hh/local") })
  end)

  it("make the owner choose between rooms of one name", function()
    local a <close>, b = Repos.new(), Repos.new()
    local _ <close> = b
    local alice <close> = Owner.new('name = "dev", ' .. LOCAL)
    for _, repo in ipairs({ a, b }) do
      local room = alice:open(repo.path)
      sh(room, "true")
      alice:stop(room)
    end
    local id = alice:hh("rm", "dev", "--yes").stderr:match("hh rm (%S+) +# " .. a.root:gsub("%p", "%%%0"))
    assert.equal(0, alice:hh("rm", id, "--yes").code)
    assert.same({ 1, b.path }, { #alice:ls(), alice:ls()[1].project })
  end)

  it("are mentioned once ten sandboxes are set aside", function()
    local alice <close> = Owner.new(LOCAL)
    local room = alice:open()
    for _ = 1, 10 do
      sh(room, "true")
      run(room, "/sbx stop")
      run(room, "/sbx local")
    end
    alice:stop(room)
    assert.not_matches("free the space", room.said())
    says(alice:open(), "and 10 are set aside. `hh ls` lists them")
  end)
end)
