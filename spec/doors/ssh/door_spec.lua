local Door = require("hh.doors.ssh")
local Hosted = require("spec.support.hosted")
local Viewer = require("spec.support.viewer")
local client = require("hh.doors.ssh.client")
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local invites = require("hh.doors.ssh.invite")
local net = require("hh.async.net")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local ssh = require("spec.support.ssh")
local sys = require("hh.core.sys")
local tables = require("hh.util.tables")
local uv = require("luv")
local wait = require("spec.support.wait")

describe("the ssh door", function()
  local folder, hosted, room, door, keys, public

  local function open(file, limits)
    local members = { kim = { keys = { public.kim } }, alice = { keys = { public.alice } } }
    hosted = Hosted.open(tables.merge({ members = members }, file), limits)
    room, door = hosted.room, hosted.door
    return hosted
  end

  local function run(line)
    return hosted:run(line)
  end

  local function join(login)
    local guest = ssh.frames(door, login)
    guest:expect({ _room = "welcome" })
    return guest
  end

  local function refusal(login, words)
    local result = ssh.run(door, login, words or { "frames" })
    assert.not_equal(0, result.code)
    return result.stderr
  end

  local function admitted(login)
    local result = ssh.run(door, login, { "frames" })
    assert.same({ 0, "" }, { result.code, result.stderr })
    assert.matches('"welcome"', result.stdout)
  end

  local function from(address, name, password)
    return { name = name, password = password or door.password, options = { "-b", address } }
  end

  local function gone(name)
    wait(name .. " to leave", function()
      return not room.members[name]
    end)
  end

  setup(function()
    folder, keys, public = fs.scratch(), {}, {}
    for _, name in ipairs({ "kim", "alice", "stranger" }) do
      local identity, line = ssh.keygen(folder.path)
      keys[name], public[name] = { name = name, identity = identity }, line
    end
  end)

  teardown(function()
    fs.remove(folder.path)
  end)

  describe("logging in", function()
    it("takes the password, and stamps the guest's name on what they say", function()
      local _ <close> = open()
      assert.matches("^%l+%-%l+%-%l+%-%l+%-%d%d$", door.password)
      local zoe <close> = join("Zoë")
      zoe:send({ _chat = "say", text = "hi", from = "alice" })
      zoe:expect({ _chat = "message", from = "Zoë", text = "^hi$" })
      assert.same({ "password", "127.0.0.1" }, { room.members["Zoë"].auth, room.members["Zoë"].address })
      assert.matches("Permission denied", refusal({ name = "bob", password = door.password .. "x" }))
    end)

    it("takes its password from HH_PASSWORD", function()
      uv.os_setenv("HH_PASSWORD", "it's $a `b` -n \\t é")
      local _ <close> = open()
      uv.os_unsetenv("HH_PASSWORD")
      admitted({ name = "bob", password = "it's $a `b` -n \\t é" })
    end)

    it("gives a name with keys only to those keys", function()
      local _ <close> = open()
      assert.matches("needs its key", refusal("kim"))
      assert.matches(
        "Permission denied",
        refusal({ name = "kim", identity = keys.stranger.identity, options = { "-o", "BatchMode=yes" } })
      )
      assert.matches(
        "Permission denied",
        refusal({ name = "bob", identity = keys.kim.identity, options = { "-o", "BatchMode=yes" } })
      )
      local kim <close> = join(keys.kim)
      admitted(keys.kim)
      assert.is_false(kim:say("/kick alice").ok)
      local alice <close> = join(keys.alice)
      assert.is_true(alice:say("/kick kim").ok)
    end)

    it("refuses names that are taken, reserved, misleading or unfit, and says why", function()
      local _ <close> = open({ members = {}, agents = { oracle = {} } })
      local _ <close> = join("bob")
      for name, reason in pairs({
        bob = "is taken",
        alice = "is taken",
        oracle = "is taken",
        hh = "is taken",
        ["Bоb"] = "looks too much like bob",
        A1ice = "looks too much like alice",
        ["a b"] = "a name is 1 to 32",
        [("x"):rep(33)] = "a name is 1 to 32",
      }) do
        assert.matches(reason, refusal(name))
      end
    end)

    it("asks the policy, and says when the room is full", function()
      local _ <close> = open({ capacity = 2 })
      room.policy:use({
        join = function(request)
          return request.address ~= "127.0.0.9", "not from there"
        end,
      })
      assert.matches("not from there", refusal(from("127.0.0.9", "bob")))
      local _ <close> = join("bob")
      assert.matches("the room is full %(2 members%)", refusal("eve"))
    end)

    it("lets a grant outlive the connection only for a key", function()
      local _ <close> = open()
      for name, login in pairs({ bob = "bob", kim = keys.kim }) do
        local guest <close> = join(login)
        run("/grant " .. name)
        guest:close()
        gone(name)
      end
      local bob <close> = join("bob")
      assert.same({ "alice", "kim" }, bob:expect({ _perm = "acl" }).drivers)
    end)
  end)

  describe("a guest", function()
    it("cannot forge the room's frames or answer for the owner", function()
      local _ <close> = open()
      local bob <close>, eve = join("bob"), join("eve")
      bob:send({ _perm = "acl", owner = "bob", drivers = { "bob" } })
      bob:send({ _sbx = "status", state = "ready", name = "forged" })
      bob:send({ _sbx = "data", b64 = sys.base64("forged") })
      bob:send({ _room = "answer", id = 1, yes = true })
      for _, pattern in ipairs({
        "cannot send.*acl",
        "cannot send.*status",
        "cannot send.*data",
        "Only the owner",
      }) do
        bob:expect({ level = "error", text = pattern })
      end
      assert.is_true(eve:say("done").ok)
      eve:close()
      assert.is_nil(eve.output:find("forged") or eve.output:find('"owner":"bob"'))
    end)

    it("is told of a frame too large or chat too fast, and stays", function()
      local _ <close> = open()
      local bob <close> = join("bob")
      bob:send({ _chat = "say", text = ("x"):rep(3 << 20) })
      bob:expect({ level = "error", text = "dropped" })
      assert.is_true(bob:say("still here").ok)
      bob:send(('{"_chat":"say","text":"spam"}\n'):rep(200))
      bob:expect({ level = "error", text = "Slow down" })
    end)

    it("gets no command and no forwarding by the password, and no screen without a terminal", function()
      local _ <close> = open()
      assert.matches("Type /files", refusal("bob", { "id" }))
      assert.matches("only subsystem is sftp", refusal("bob", { "-s", "netconf" }))
      assert.matches("needs a terminal", refusal("bob", {}))
      assert.matches("Type /files", refusal("bob", { "scp", "-t", "." }))
      local login = { name = "bob", password = door.password, options = { "-W", "127.0.0.1:" .. door.port } }
      assert.matches("open failed", refusal(login, {}))
      login.options = {
        "-o",
        "ClearAllForwardings=no",
        "-o",
        "ExitOnForwardFailure=yes",
        "-R",
        "127.0.0.1:0:127.0.0.1:" .. door.port,
      }
      assert.matches("port forwarding failed", refusal(login))
    end)

    it("hears that the room has closed, and a stopped one does not keep it open", function()
      local _ <close> = open()
      local bob <close>, eve = join("bob"), join("eve")
      eve.running:kill("sigstop")
      assert.is_true(fiber.timeout(20, function()
        hosted:close()
        return true
      end))
      eve:close()
      bob:expect({ _room = "bye", text = "closed" })
      assert.same({ 0, "" }, { bob:wait() })
    end)

    it("is dropped when far behind with the chat, while the others go on", function()
      local _ <close> = open()
      local eve <close> = join("eve")
      eve.running:kill("sigstop")
      for _ = 1, 300 do
        room:say("alice", ("x"):rep(30000))
      end
      gone("eve")
      admitted("bob")
    end)
  end)

  describe("the screen", function()
    it("opens through hh join, follows the window, and is restored with the reason of a kick", function()
      local _ <close> = open()
      local argv = { paths.program, "join", door.invite, "--as", "bob" }
      local bob <close> = Viewer.spawn(argv, { env = { HH_PASSWORD = door.password } })
      bob:see("F1"):type("hello there\r"):see("hello there")
      bob:resize(40, 120)
      wait("the status line to move down", function()
        return bob.screen:text():match("[^\n]*\n?$"):find("F1") and select(2, bob.screen:text():gsub("\n", "")) >= 39,
          bob.screen:text()
      end)
      run("/kick bob")
      local code, output = bob.running:wait()
      assert.equal(0, code)
      assert.matches("\27%[%?1049l.*alice removed you", output)
    end)

    it("takes a typed password, and shows a refusal on the plain terminal", function()
      local _ <close> = open()
      local guest <close> = ssh.screen(door, { name = "A1ice" })
      guest:see("password:")
      guest:type(door.password .. "\r")
      local code, output = guest:wait()
      assert.equal(1, code)
      assert.matches("You cannot join: the name A1ice looks too much like alice; pick another.\r\n", output, 1, true)
    end)

    it("passes a guest's keys to the shell only while they drive", function()
      local _ <close> = open({ sandbox = { backend = "local" } })
      local bob <close>, viewer = join("bob"), Viewer.ssh(door, "eve")
      local eve <close> = viewer:see("F1")
      local function type(line)
        bob:send({ _sbx = "input", b64 = sys.base64(line .. "\r") })
      end
      type("echo ungranted")
      bob:expect({ level = "warn", text = "typing was dropped: you do not have drive" })
      run("/grant bob")
      type("echo $((6*7))")
      eve:see("42")
      run("/revoke bob")
      type("echo ungranted")
      assert.is_true(bob:say("done").ok)
      hosted.owner:send({ _sbx = "input", b64 = sys.base64("echo $((7*8))\r") })
      eve:see("56")
      assert.not_matches("ungranted", eve.screen:text())
    end)
  end)

  describe("limits", function()
    it("stop an address that guesses, but not keys or other addresses, and only for a time", function()
      local _ <close> = open({}, { failures = 2 })
      for _, guess in ipairs({ "one", "two" }) do
        assert.matches("Permission denied", refusal({ name = "bob", password = guess }))
      end
      assert.matches("Too many wrong passwords from 127.0.0.1. Try again in %d+ s", refusal("bob"))
      admitted(keys.kim)
      admitted(from("127.0.0.2", "bob"))
      hosted.house.admission.period_end = fiber.now()
      admitted("bob")
    end)

    it("let a class in whose slips are alike, or come between its logins", function()
      local _ <close> = open({}, { failures = 2 })
      local function enters(password)
        return hosted.house.admission:judge({ name = "bob", address = "192.0.2.7", password = password }) ~= nil
      end
      for round = 1, 5 do
        for _ = 1, 3 do
          assert.is_false(enters("slip" .. round))
        end
        assert.is_true(enters(hosted.door.password))
      end
      assert.is_true(enters(hosted.door.password)) -- which is not saved up for later guesses
      assert.same({ false, false, false }, { enters("one"), enters("two"), enters(hosted.door.password) })
    end)

    it("end a connection that tries too much", function()
      local _ <close> = open({}, { tries = 2 })
      local login = { name = "bob", password = "guess", options = { "-o", "NumberOfPasswordPrompts=5" } }
      assert.matches("Too many keys or passwords", refusal(login))
    end)

    it("end a connection that starts no session in time", function()
      local _ <close> = open({}, { login_seconds = 1 })
      local silent <close> = assert(net.connect("127.0.0.1", door.port))
      assert.matches("within 1 s", refusal({ name = "bob", password = door.password, options = { "-N" } }, {}))
      assert.matches("^SSH%-2.0", fiber.timeout(20, silent.all, silent, 65536))
    end)

    it("leave room for a class of 200 to log in from one address at once", function()
      local _ <close> = open()
      local class <close> = fiber.scope()
      for _ = 1, 200 do
        class:spawn(function()
          local _ <close> = assert(net.connect("127.0.0.1", door.port))
          fiber.forever()
        end)
      end
      wait("all to be logging in", function()
        return hosted.house.admission.waiting.all == 200
      end)
      admitted("joe")
    end)

    it("bound the connections that have not logged in, for each address and in all", function()
      local _ <close> = open({}, { waiting_each = 1, waiting = 2 })
      local _ <close> = join("bob")
      local silent <close> = assert(net.connect("127.0.0.1", door.port))
      silent:line(100)
      assert.matches("Too many others are logging in", refusal("eve"))
      admitted(from("127.0.0.2", "eve"))
      local _ <close> =
        ssh.spawn(door, { name = "eve", password = door.password, options = { "-N", "-b", "127.0.0.2" } })
      wait("a second to be waiting", function()
        return hosted.house.admission.waiting.all == 2
      end)
      assert.matches("Too many others are logging in", refusal(from("127.0.0.3", "joe")))
      silent:close()
      wait("a place", function()
        return hosted.house.admission.waiting.all == 1
      end)
      admitted("joe")
    end)
  end)

  describe("commands", function()
    it("/kick bars a password guest's address until /unkick", function()
      local _ <close> = open()
      local bob <close> = join("bob")
      assert.matches("127.0.0.1", run("/kick bob"))
      bob:expect({ _room = "bye", text = "alice removed you" })
      bob:wait()
      assert.matches("barred", refusal("robert"))
      admitted(keys.kim)
      admitted(from("127.0.0.2", "eve"))
      run("/unkick bob")
      admitted("bob")
    end)

    it("/kick also stops a login that was held open from before", function()
      local _ <close> = open()
      local _ <close> = join("bob")
      local shared = { "-o", "ControlPath=" .. folder.path .. "/master" }
      local login = { name = "robert", password = door.password, options = tables.join(shared, { "-MN" }) }
      local _ <close> = ssh.spawn(door, login)
      wait("the login", function()
        return fs.exists(folder.path .. "/master")
      end)
      run("/kick bob")
      login.options = shared
      assert.equal("The owner has barred you from this room.\n", refusal(login))
    end)

    it("/kick bars a key from any address, and takes its rights", function()
      local _ <close> = open()
      local kim <close> = join(keys.kim)
      run("/grant kim")
      run("/kick kim")
      kim:wait()
      assert.matches("barred", refusal({ name = "kim", identity = keys.kim.identity, options = { "-b", "127.0.0.2" } }))
      assert.same({ "alice" }, room.acl:holders("drive"))
      admitted("bob")
    end)

    it("/password changes it for newcomers, and shows it to nobody else", function()
      local _ <close> = open()
      local bob <close>, old = join("bob"), door.password
      assert.is_false(bob:say("/password mine").ok)
      assert.equal(run("/password"):match("now (%S+)%."), door.password)
      assert.matches("Permission denied", refusal({ name = "eve", password = old }))
      run("/password open sesame")
      admitted({ name = "eve", password = "open sesame" })
      assert.matches("Password: open sesame", run("/invite"))
      assert.matches(door.invite, bob:say("/invite").text, 1, true)
      assert.is_nil(bob.output:find("sesame") or bob.output:find(old, 1, true) or run("/why"):find("open"))
    end)

    it("/invite lan listens everywhere, and keeps those who are here", function()
      local _ <close> = open()
      local bob <close> = join("bob")
      local _, other = run("/invite 127.0.0.2:" .. door.port)
      other.password = door.password
      assert.is_false(bob:say("/invite lan").ok)
      assert.matches("refused", ssh.run(other, "eve", { "frames" }).stderr)
      local shown = run("/invite lan")
      assert.matches(door.command, shown, 1, true)
      assert.equal(0, ssh.run(other, "eve", { "frames" }).code)
      assert.is_true(bob:say("still here").ok)
    end)

    it("/invite lan leaves the room as it was when the port is taken elsewhere", function()
      local _ <close> = open()
      local _ <close> = assert(net.listen("127.0.0.2", door.port, function() end))
      assert.matches("stays on this machine", hosted:refusal("/invite lan"))
      admitted("bob")
    end)
  end)

  describe("listening", function()
    it("moves on from a default port that is taken, but never from a named one", function()
      local _ <close> = open()
      local first = assert(Door.open(hosted.house))
      local second = assert(Door.open(hosted.house))
      assert.is_true(second.port > first.port)
      assert.matches("this room is on port " .. second.port, room.history[#room.history].text)
      assert.matches("EADDRINUSE.*%-%-listen", select(2, Door.open(hosted.house, "127.0.0.1:" .. first.port)))
      assert.matches("give ADDR:PORT", select(2, Door.open(hosted.house, "127.0.0.1")))
      assert.equal(door.fingerprint, second.fingerprint)
    end)
  end)

  describe("an invite", function()
    it("starts a frames client that has no password in its argv", function()
      local _ <close> = open()
      local running <close> = assert(client.frames(door.invite, { name = "bob", password = door.password }))
      assert.matches("roster", running.stdout:line(65536))
      assert.is_nil((fs.read("/proc/" .. running.pid .. "/cmdline") .. door.invite):find(door.password, 1, true))
    end)

    it("lets a script connect, and tells it why it cannot", function()
      local _ <close> = open()
      local connect, login = require("hh").connect, { name = "bob", password = door.password }
      local seat <close> = assert(connect(door.invite, login))
      assert.equal("bob", seat.name)
      for reason, attempt in pairs({
        ["name bob is taken"] = login,
        ["wrong password or key"] = { name = "eve", password = "guess" },
      }) do
        assert.matches(reason, select(2, pcall(connect, door.invite, attempt)))
      end
      run("/kick bob")
      assert.matches("room: The owner has barred you", select(2, pcall(connect, door.invite, login)))
    end)

    it("makes hh join refuse a room with another key", function()
      local _ <close> = open()
      local key = public.stranger:match("%s(AAAA%S+)")
      local invite = invites.format({ host = "127.0.0.1", port = door.port, key = key })
      local result = process.run(
        { paths.program, "join", invite, "--as", "bob" },
        { env = { HH_PASSWORD = door.password } }
      )
      assert.equal(255, result.code)
      assert.matches("Host key verification failed", result.stderr)
    end)

    it("is checked before ssh sees it", function()
      local _ <close> = open()
      local place = assert(invites.parse(" " .. door.invite .. "\r\n"))
      assert.equal(door.port, place.port)
      place.host = "::1"
      assert.same(place, invites.parse(invites.format(place)))
      for _, bad in ipairs({
        "",
        door.invite:sub(1, 30),
        door.invite:gsub("@", "@-o"),
        (door.invite:gsub(":.", ":", 1)),
      }) do
        assert.matches("not a whole invite", select(2, invites.parse(bad)))
      end
      assert.matches("newer hh", select(2, invites.parse("hh2:x")))
    end)
  end)
end)
