local Commands = require("hh.room.commands")
local Project = require("spec.support.project")
local control = require("hh.doors.control")
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local heard = require("spec.support.heard")
local hh = require("hh")
local net = require("hh.async.net")
local paths = require("hh.util.paths")
local sandboxes = require("spec.support.sandboxes")
local tables = require("hh.util.tables")
local uv = require("luv")

local HEADLESS = { "--headless", "--json", "--listen", "127.0.0.1:0" }

local function line(stream)
  return (assert(fiber.timeout(30, stream.line, stream, 1 << 20)))
end

-- A hosted room, which a SIGTERM must end cleanly.
local function host(project, fields, ...)
  local name = sandboxes.unique()
  project:write("room.lua", ('return { name = %q, owner = "alice", %s }'):format(name, fields or ""))
  local process = project:start(tables.join({ "room.lua", ... }, HEADLESS))
  local details = assert(hh.json.decode(line(process.stdout)))
  assert.equal(name, details.room)
  details.process = process
  return setmetatable(details, {
    __close = function()
      local _ <close> = process
      process:kill()
      assert.equal(0, fiber.timeout(30, process.wait, process))
    end,
  })
end

describe("hh host --headless --json", function()
  it("prints its details, and on SIGTERM says goodbye and leaves only the sandbox that was used", function()
    local project <close> = Project.new()
    local room <close> = host(project, 'sandbox = { backend = "local" }')
    local keys = { "fingerprint", "invite", "password", "port", "process", "room", "socket" }
    assert.same(keys, tables.keys(room))
    assert.equal(fs.PRIVATE_FILE, uv.fs_stat(room.socket).mode & 511)
    local seat <close> = hh.connect(room.room)
    heard(seat, "is ready")
    assert(seat:type("echo in-$PWD-\n"))
    local workspace = assert(seat:expect("in%-(/.*/workspace)%-"))
    assert.is_true(fs.exists(workspace))
    room.process:kill()
    assert.same({ nil, "The room has closed." }, { seat:wait("message") })
    room.process:wait()
    assert.same({ false, true }, { fs.exists(room.socket), fs.exists(workspace) })
    project:hh({ "rm", "--yes", room.room })
    assert.is_false(fs.exists(workspace))
    assert.is_nil(tables.find(control.rooms(), room.room))
  end)

  it("goes on after a hang-up, and keeps what a plugin writes out of its JSON", function()
    local project <close> = Project.new({
      ["noisy.lua"] = 'print("by print") io.write("by write\\n") os.execute("echo by a child") return function() end',
    })
    local room <close> = host(project, 'plugins = { "noisy.lua" }')
    for _, expected in ipairs({ "by print", "by write", "by a child" }) do
      assert.equal(expected, line(room.process.stderr))
    end
    room.process:kill("sighup")
    local seat <close> = hh.connect(room.room)
    assert(seat:command("/who"))
    assert.equal(0, project:hh({ "stop", room.room }).code)
    assert.equal("", room.process.stdout:all(1000))
  end)

  it("exits with 1 under --require-sandbox when the sandbox fails", function()
    local project <close> = Project.new({
      ["room.lua"] = 'return { sandbox = { backend = "local", setup = { "false" } } }',
      ["bare.lua"] = "return {}",
    })
    for file, cause in pairs({ ["room.lua"] = "Cannot start the sandbox", ["bare.lua"] = "names a sandbox.backend" }) do
      local result = project:hh(tables.join({ file, "--require-sandbox" }, HEADLESS))
      assert.equal(1, result.code)
      assert.matches(cause, result.stderr)
    end
  end)

  it("shows the state of its sandbox in hh ls --json", function()
    local project <close> = Project.new()
    local room <close> = host(project, 'sandbox = { backend = "local" }')
    local function listed()
      return tables.filter(hh.json.decode(project:hh({ "ls", "--json" }).stdout), function(row)
        return row.room == room.room
      end)[1]
    end
    local seat <close> = hh.connect(room.room)
    heard(seat, "is ready")
    assert.equal("ready", listed().status)
    assert(seat:command("/sbx stop"))
    assert.equal("stopped", listed().status)
    assert.is_nil(seat:command("/sbx local an-image"))
    assert.equal("error", listed().status)
    assert.matches("takes no image", listed().problem)
  end)

  it("runs as the example unit says, which systemd accepts", function()
    local unit = assert(fs.read(paths.shipped("config/examples/hh@.service")))
    local name = sandboxes.unique()
    local project <close> = Project.new({
      ["room.lua"] = ('return { name = %q, listen = "127.0.0.1:0", sandbox = { backend = "local" } }'):format(name),
    })
    assert(fs.write(project.scratch.path .. "/hh@study.service", unit, tonumber("644", 8)))
    local verified = project:run(
      { "systemd-analyze", "--user", "verify", project.scratch.path .. "/hh@study.service" },
      { XDG_RUNTIME_DIR = project.scratch.path }
    )
    assert.same({ 0, "" }, { verified.code, verified.stderr })
    local service <close> = project:start(Commands.split(unit:match("\nExecStart=/usr/bin/env hh ([^\n]+)")))
    assert.equal(("Room %s is open."):format(name), line(service.stdout))
    service:kill()
    assert.equal(0, service:wait())
  end)

  it("refuses a name that is open already, and a broken policy", function()
    local project <close> = Project.new({ ["bad.lua"] = "return { join = }" })
    local _ <close> = host(project)
    assert.matches("is open already", project:hh(tables.join({ "room.lua" }, HEADLESS)).stderr)
    project:write("other.lua", 'return { policy = "bad.lua" }')
    local result = project:hh(tables.join({ "other.lua" }, HEADLESS))
    assert.same({ 1, "" }, { result.code, result.stdout })
    assert.matches("bad.lua:1:", result.stderr)
  end)

  it("logs a failed reload, since no owner may be there to see it", function()
    local project <close> = Project.new({ ["policy.lua"] = "return {}" })
    local room <close> = host(project, 'policy = "policy.lua"')
    project:write("policy.lua", "return { = }")
    assert.matches("policy.lua:1:", line(room.process.stderr))
  end)

  it("outlives a command that loops, and a handler that calls itself", function()
    local project <close> = Project.new()
    local room <close> = host(
      project,
      [[commands = { spin = function() while true do pcall(function() while true do end end) end end },
        on = { message = function(_, room) room:say("echo", "again") end }]]
    )
    local seat <close> = hh.connect(room.socket)
    assert.matches("room.lua:1: it ran for more than 2 s", select(2, seat:command("/spin")))
    assert(seat:say("hello") and seat:command("/who"))
    heard(seat, "set each other off without end")
  end)

  it("uses the config folder's policy and plugins, unless --builtin, and never the current folder's", function()
    local plugin = 'return function(p) p:command({ name = %q, run = function() return "here" end }) end'
    local project <close> = Project.new({
      ["config/hh/policy.lua"] = 'return { join = function() return false, "mine" end }',
      ["config/hh/plugins/mine.lua"] = plugin:format("mine"),
      ["plugins/stray.lua"] = plugin:format("stray"),
      ["policy.lua"] = "error()",
    })
    do
      local room <close> = host(project)
      local seat <close> = hh.connect(room.room)
      assert.equal("here", seat:command("/mine"))
      assert.matches("There is no command /stray", select(2, seat:command("/stray")))
      assert.matches("mine", select(2, pcall(hh.connect, room.room, { name = "bob" })))
    end
    local room <close> = host(project, "", "--builtin")
    local bob <close> = hh.connect(room.room, { name = "bob" })
    assert.matches("There is no command /mine", select(2, bob:command("/mine")))
  end)
end)

describe("the control socket", function()
  it("wants a hello first, and then survives any line", function()
    local room <close> = hh.room({ owner = "alice" })
    local rude <close> = assert(net.connect(room.house.doors.control.socket))
    rude:send('{"_chat":"say","text":"hi"}\n')
    assert.matches("The first frame must be", rude:all(10000))

    local stream <close> = assert(net.connect(room.house.doors.control.socket))
    stream:send('{"_room":"hello","name":"bob"}\r\n')
    for _, bad in ipairs({
      "{",
      "[]",
      "7",
      "\xff\0",
      ("["):rep(5000),
      ('"'):rep(2 << 20),
      '{"_chat":"say","text":null}',
    }) do
      stream:send(bad .. "\n")
    end
    stream:send('{"_chat":"say","text":"/who","id":"last","unknown":1}\n')
    local complaints = 0
    local frame
    repeat
      frame = hh.json.decode(line(stream))
      complaints = complaints + (frame.level == "error" and 1 or 0)
    until frame.id == "last"
    assert.same({ 7, "alice: owner, sudo\nbob: watcher" }, { complaints, frame.text })
  end)
end)

describe("hh.connect", function()
  it("joins as the owner locally, and as a guest over ssh", function()
    local project <close> = Project.new()
    local room <close> =
      host(project, 'sandbox = { backend = "local" }, agents = { oracle = { provider = "rehearsal" } }')
    local owner <close> = hh.connect(room.room)
    local bob <close> = hh.connect(room.invite, { name = "bob", password = room.password })
    assert.same({ "alice", "bob" }, { owner.name, bob.name })
    heard(bob, "is ready")
    assert.same({ nil, "bob does not have drive" }, { bob:type("x") })
    local granted = hh.spawn(bob.wait, bob, "grant")
    assert(owner:grant("bob"))
    assert.same({ target = "bob", right = "drive" }, granted:join())
    assert(bob:type("echo $((6*7))\n"))
    assert.equal("42", owner:expect("\n(42)"))
    assert.equal("advised", bob:task("oracle", "true").status)
    assert.error_matches(function()
      hh.connect(room.invite, { name = "eve", password = "wrong" })
    end, "cannot join the room")
  end)

  it("joins over ssh with a key", function()
    local project <close> = Project.new()
    assert.equal(0, project:run({ "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "key" }).code)
    local members = { bob = { keys = { project:read("key.pub") }, drive = true } }
    local room <close> = hh.room({ owner = "alice", listen = "127.0.0.1:0", members = members })
    local bob <close> = hh.connect(room.door.invite, { name = "bob", identity = project.path .. "/key" })
    assert.matches("bob: driver", bob:command("/who"))
  end)

  it("delivers what a guest typed just before leaving, and refuses keys after that", function()
    local project <close> = Project.new()
    local room <close> = host(project, 'sandbox = { backend = "local" }')
    local owner <close> = hh.connect(room.room)
    heard(owner, "is ready")
    for round = 1, 12 do
      local guest <close> = hh.connect(room.invite, { name = "guest" .. round, password = room.password })
      local granted = hh.spawn(guest.wait, guest, "grant")
      assert(owner:grant(guest.name))
      granted:join()
      assert(guest:type(("echo round-$((%d))-ran\n"):format(round)))
      guest:close()
      assert(owner:expect(("round%%-%d%%-ran"):format(round), 10))
      assert.same({ nil, guest.farewell }, { guest:type("x") })
    end
  end)

  it("names what is wrong with an invite, a key's file or a login", function()
    local project <close> = Project.new()
    assert.equal(0, project:run({ "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "key" }).code)
    local members = { bob = { keys = { project:read("key.pub") } } }
    local room <close> = hh.room({ owner = "alice", listen = "127.0.0.1:0", members = members })
    local invite = room.door.invite
    assert(uv.fs_chmod(project.path .. "/key", tonumber("644", 8)))
    for cause, attempt in pairs({
      ["not a whole invite"] = { invite:match("^(.*):%d+$") },
      ["from a newer hh"] = { "hh2" .. invite:sub(4) },
      ["/lost: No such file"] = { invite, { name = "bob", identity = project.path .. "/lost" } },
      ["/key: bad permissions"] = { invite, { name = "bob", identity = project.path .. "/key" } },
      ["no password was given.*HH_PASSWORD"] = { invite, { name = "eve" } },
    }) do
      assert.matches(cause, select(2, pcall(hh.connect, table.unpack(attempt))))
    end
  end)

  it("says when there is no such room", function()
    assert.error_matches(function()
      hh.connect("no-such-room")
    end, "no.* room")
  end)
end)
