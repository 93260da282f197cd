-- What every backend must do. It runs against each of hh's own, or against one of yours:
--
--   HH_BACKEND=path/to/mine.lua [HH_IMAGE=…] tools/test spec/e2e/conformance_spec.lua
--
-- HH_BACKEND may also be the name of a built-in one. A backend is held to what it declares.
local Model = require("spec.support.model")
local engines = require("spec.support.engines")
local fiber = require("hh.async.fiber")
local forks = require("spec.support.forks")
local fs = require("hh.util.fs")
local hh = require("hh")
local modules = require("hh.modules")
local paths = require("hh.util.paths")
local sandboxes = require("spec.support.sandboxes")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local uv = require("luv")
local wait = require("spec.support.wait")

local sh = sandboxes.sh

-- Whether some process in the sandbox has a word that matches this pattern.
local function runs(room, pattern)
  return sh(room, "cat /proc/[0-9]*/cmdline 2>/dev/null; true"):find("%z" .. pattern .. "%z") ~= nil
end

local function can_sudo(room, member)
  return room.sandbox:exec({ "sudo", "-n", "true" }, { member = member }).code == 0
end

local function basics(it_has)
  it("announces itself, and gives a shell in the workspace", function()
    local room = it_has.room
    assert.equal(it_has.name, room.status.engine)
    assert.equal(it_has.backend.isolation, room.status.isolation)
    assert(room:type("echo $((6 * 7)) >typed; stty size; echo fin$?\n"))
    assert(room:expect(("%d %d%%s+fin0"):format(room.status.rows, room.status.cols)))
    assert.equal("42\n", room.sandbox:read("typed"))
  end)

  it("runs a command with its exact words, input, output and exit code", function()
    local bytes = (assert(uv.random(4096, 0)) .. "\16\17\r\n\4"):rep(256)
    local word = "two words; $(id) 'a\" \\"
    local result = it_has.room.sandbox:exec(
      { "sh", "-c", 'cat; printf %s "$1" >&2; exit 7', "-", word },
      { stdin = bytes }
    )
    assert.same({ 7, word, true }, { result.code, result.stderr, result.stdout == bytes })
  end)

  it("takes the room file's files, set-up and variables", function()
    assert.equal("from the host\nset up with value", sh(it_has.room, "cat given/file.txt made"))
  end)

  it("moves files in and out", function()
    local folder <close> = fs.scratch()
    assert(fs.write(folder.path .. "/in/a b.txt", "Zoë"))
    assert(it_has.room.sandbox:push(folder.path .. "/in", "moved"))
    assert(it_has.room.sandbox:pull("moved", folder.path .. "/out"))
    assert.equal("Zoë", fs.read(folder.path .. "/out/a b.txt"))
  end)

  it("runs Goose for a granted agent only", function()
    local room = it_has.room
    assert.equal("advised", room:task("oracle", "write it").status)
    assert(room:grant("oracle"))
    it_has.model:script({ { shell = "echo by goose >goose.txt" }, "Written." })
    local result = room:task("oracle", "write it")
    assert.same({ "ok", "Written." }, { result.status, result.text })
    assert.equal("by goose\n", room.sandbox:read("goose.txt"))
    assert.equal("tool", it_has.model.requests[2].body.messages[4].role)
  end)

  if it_has.backend.warning then
    it("repeats its warning at the launch, at a grant and at a task", function()
      for _, lead in ipairs({ "\n", "oracle now has drive. ", "oracle is starting a task. " }) do
        sandboxes.has(sandboxes.told(it_has.room), lead .. it_has.backend.warning)
      end
    end)
  end

  it("leaves no process of a task after a revoke", function()
    local room, seconds = it_has.room, tostring(math.random(100000, 999999))
    assert(room:grant("oracle"))
    it_has.model:script({
      { shell = ("(setsid sleep %s.1 >/dev/null 2>&1 &); sleep %s.2"):format(seconds, seconds) },
    })
    local working <close> = fiber.spawn(room.task, room, "oracle", "linger")
    wait("the task's processes", function()
      return runs(room, seconds .. "%.1") and runs(room, seconds .. "%.2")
    end, 60)
    assert(room:revoke("oracle"))
    assert.is_false(runs(room, seconds .. "%.%d"))
    assert.equal("cancelled", working:join().status)
  end)
end

local function isolation(it_has)
  it("shows nothing of the host's files or environment", function()
    local secret <close> = fs.scratch()
    assert.equal(1, it_has.room.sandbox:exec({ "test", "-e", secret.path }, { user = "root" }).code)
    local everything = sh(it_has.room, "cat /proc/[0-9]*/environ 2>/dev/null; env", { user = "root" })
    assert.is_nil(everything:find("host-secret", 1, true))
  end)

  if it_has.backend.networks[1] ~= "open" then
    it("has no network interface up but its loopback", function()
      local up = [[
        for name in $(sed -n 's/:.*//p' /proc/net/dev); do
          [ $name != lo ] && [ $(($(cat /sys/class/net/$name/flags || echo 1) & 1)) = 0 ] || echo $name
        done]]
      assert.equal("lo", sh(it_has.room, up))
    end)
  end
end

local function accounts(it_has)
  it("gives each member a distinct account, whatever their name", function()
    local room, seen = it_has.room, { ["0"] = true, [sh(it_has.room, "id -u")] = true }
    for _, name in ipairs({ "bob", "root", "Zoë", "daemon", "room", "9", "李" }) do
      local _ <close> = assert(room:join(name))
      local uid, login = sh(room, "id -u; id -un; touch ~/mine shared", { member = name }):match("(%d+)\n(.*)")
      assert.is_nil(seen[uid] or seen[login], name)
      assert.matches("^%l[%l%d-]*$", login)
      seen[uid], seen[login] = true, true
    end
  end)

  it("lets people and agents do to each other's workspace files what their owners can", function()
    local room = it_has.room
    local turn = "chmod 700 dir/f && touch -d 2001-01-01 dir/f && cp -p dir/f dir/g && echo $USER >>dir/log"
    sh(room, "umask 022 && mkdir dir && touch dir/f dir/log")
    assert(room:grant("oracle"))
    it_has.model:script({ { shell = turn }, "Done." })
    assert.equal("ok", room:task("oracle", "take a turn").status)
    assert.equal("oracle\nalice\n700", sh(room, turn .. " && cat dir/log && stat -c %a dir/g", { member = "alice" }))
    assert.equal(1, room.sandbox:exec({ "chmod", "777", "/home/alice" }).code)
  end)

  it("points the shared shell's sudo to /root, where only sudoers can type", function()
    local room = it_has.room
    local bob <close> = assert(room:join("bob"))
    assert(room:grant("bob"))
    assert(bob:type("clear; sudo id\n"))
    assert(room:expect("Type /root"))
    sandboxes.refusal(bob, "/root")
    assert(room:command("/root"))
    bob:type("touch /by-bob\n")
    assert(room:type("echo uid$(id -u)\n"))
    assert(room:expect("uid0"))
    assert(room:type("exit\n"))
    assert(room:expect("Type /root"))
    sh(room, "test ! -e /by-bob")
  end)

  it("follows /sudo and /unsudo, and never lets the shared shell's account sudo", function()
    local room = it_has.room
    local _ <close> = assert(room:join("bob"))
    assert.same({ true, false, false }, { can_sudo(room, "alice"), can_sudo(room, "bob"), can_sudo(room) })
    assert(room:command("/sudo bob"))
    assert.same({ true, false }, { can_sudo(room, "bob"), can_sudo(room) })
    assert(room:command("/unsudo bob"))
    assert.is_false(can_sudo(room, "bob"))
  end)
end

-- These come last, since they stop the shared sandbox.
local function lifecycle(it_has)
  local function instances(name)
    return tables.map(it_has.backend.instances and assert(it_has.backend.instances()) or {}, function(instance)
      return instance.room == name and instance or nil
    end)
  end

  it("runs two rooms side by side, and leaves nothing of either", function()
    local name = "Zoë_" .. sandboxes.unique()
    local other <close> = hh.room({ name = name, sandbox = { backend = it_has.name, image = it_has.image } })
    sh(it_has.room, "touch first")
    sh(other, "test ! -e first")
    assert.equal(it_has.backend.instances and 1 or 0, #instances(name))
    other:close()
    assert.same({}, instances(name))
    sh(it_has.room, "test -e first")
  end)

  if it_has.backend.save and it_has.backend.accounts then
    it("loads a snapshot after a stop, with its files and their owners but not its sudo rights", function()
      local room, label = it_has.room, sandboxes.unique()
      local _ <close> = assert(room:join("bob"))
      assert(room:command("/sudo bob"))
      sh(room, "echo kept >~/note", { member = "bob" })
      assert(room:command("/sbx save " .. label))
      local _ <close> = fiber.defer(function()
        room:command("/sbx stop")
        assert(room:command("/sbx forget " .. label))
        assert.is_nil(room:command("/sbx snaps"):find(label, 1, true))
      end)
      sh(room, "touch later")
      assert(room:command("/sbx stop"))
      assert(room:command("/unsudo bob"))
      assert.matches(label:gsub("%-", "%%-") .. " +" .. it_has.name, room:command("/sbx snaps"))
      assert(room:command("/sbx load " .. label))
      assert.equal("kept", sh(room, "test ! -e later && cat ~/note", { member = "bob" }))
      assert.same({ true, false }, { can_sudo(room, "alice"), can_sudo(room, "bob") })
    end)
  end

  it("keeps a persist room's workspace from one opening to the next, until a discard", function()
    local file = { name = sandboxes.unique(), sandbox = { backend = it_has.name, persist = true } }
    file.sandbox.image, file.sandbox.options =
      it_has.room.room.config.sandbox.image, it_has.room.room.config.sandbox.options
    do
      local room <close> = hh.room(file)
      sh(room, "echo kept >note")
    end
    local room <close> = hh.room(file)
    assert.equal("kept", sh(room, "cat note"))
    assert(room:command("/sbx stop discard"))
    assert.same({}, instances(file.name))
  end)

  it("leaves nothing when a launch is stopped", function()
    local room = it_has.room
    for _, delay in ipairs({ 0, 0.15, 0.5 }) do
      assert(room:command("/sbx stop"))
      local launching <close> = fiber.spawn(room.command, room, "/sbx " .. it_has.name)
      room:wait("sandbox")
      fiber.timeout(delay, launching.ended, launching)
      assert(room:command("/sbx stop"))
      assert.equal("stopped", room.status.state)
      assert.same({}, instances(room.room.name))
    end
  end)

  it("tries no new shell while the sandbox is being removed", function()
    local room, notes = it_has.room, {}
    assert(room.status.state == "ready" or room:command("/sbx " .. it_has.name))
    local shell = room.house.terminals
    local _ <close> = shell.events:on("changed", function()
      notes[#notes + 1] = shell.front.screen:text():match("\n%[.-%]")
    end)
    assert(room:command("/sbx stop"))
    assert.same({}, notes)
  end)
end

-- `target`: name or file; image; open, which gives a list of things to close afterwards.
local function conformance(target)
  local name = target.name or target.file:match("([%w_-]+)%.lua$")
  describe("the " .. name .. " backend", function()
    local backend = target.file and dofile(target.file) or assert(modules.find("backends", name))
    local it_has, held = { name = name, image = target.image, backend = backend }, {}

    lazy_setup(function()
      held = target.open and target.open() or {}
      if target.file then
        table.insert(held, sandboxes.configure("backends/" .. name .. ".lua", assert(fs.read(target.file))))
      end
      uv.os_setenv("HH_SPEC_KEY", "host-secret")
      local folder = fs.scratch()
      it_has.model = Model.start()
      held = tables.join(held, { folder, it_has.model })
      assert(fs.write(folder.path .. "/file.txt", "from the host\n"))
      it_has.room = hh.room({
        owner = "alice",
        sandbox = {
          backend = name,
          image = target.image,
          files = { ["given/file.txt"] = folder.path .. "/file.txt" },
          setup = { "test -e given/file.txt", { "sh", "-c", 'echo "set up with $SETTING" >made' } },
          env = { SETTING = "value" },
        },
        agents = { oracle = { host = it_has.model.host, model = "m" } },
      })
      table.insert(held, it_has.room)
    end)

    lazy_teardown(function()
      uv.os_unsetenv("HH_SPEC_KEY")
      sandboxes.release(held)
    end)

    basics(it_has)
    if backend.isolation ~= "none" then
      isolation(it_has)
    end
    if backend.accounts then
      accounts(it_has)
    end
    forks(it_has, it, assert)
    lifecycle(it_has)
  end)
end

local chosen = os.getenv("HH_BACKEND")
if chosen then
  return conformance({ [chosen:find("%.lua$") and "file" or "name"] = chosen, image = os.getenv("HH_IMAGE") })
end

conformance({ name = "local" })
conformance({ file = paths.shipped("config/examples/bubblewrap.lua") })
conformance({
  name = "podman",
  image = "hh-base",
  open = function()
    return { engines.podman() }
  end,
})
conformance({
  name = "docker",
  image = "hh-base",
  open = function()
    return { engines.docker():use() }
  end,
})
conformance({
  name = "multipass",
  open = function()
    return { engines.multipass(), sandboxes.without_toolchain() } -- the stand-in's VMs have no network
  end,
})

describe("rootless Podman", function()
  it("conforms", function()
    local engine <close> = engines.rootless()
    local argv = {
      engine.hh,
      "run",
      engine.root .. "/spec/support/run.lua",
      engine.root .. "/spec/e2e/conformance_spec.lua",
    }
    local result = engine:run(argv, { env = { HH_BACKEND = "podman", HH_IMAGE = "hh-base" }, timeout = 900 })
    assert(text.last_line(result.stdout):find("^[1-9]%d* passed, 0 failed"), result.stdout .. result.stderr)
  end)
end)
