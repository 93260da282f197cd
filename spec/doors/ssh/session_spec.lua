local Connection = require("hh.doors.ssh.connection")
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local invites = require("hh.doors.ssh.invite")
local keys = require("hh.doors.ssh.keys")
local net = require("hh.async.net")
local process = require("hh.async.process")
local ssh = require("spec.support.ssh")
local uv = require("luv")
local wait = require("spec.support.wait")

local function door_at(listener)
  listener.password = "sesame"
  listener.invite = invites.format({ host = "127.0.0.1", port = listener.port, key = keys.host().public_key })
  return listener
end

local function by_password(attempt)
  return attempt.password == "sesame"
end

local function server(serve, authenticate)
  return door_at(net.listen_raw("127.0.0.1", 0, function(socket)
    local connection <close> = assert(Connection.new(socket, keys.host().private_key, authenticate or by_password))
    local scope <close> = fiber.scope()
    function connection.on_session(session)
      session.channel.paced = session.request.type ~= "subsystem"
      scope:spawn(serve, session, session.request)
    end
    connection:ended()
  end))
end

local function echo(session)
  session.stream:pipe(session.stream)
  session:finish(0)
end

local function with(...)
  return { name = "bob", password = "sesame", options = { ... } }
end

describe("an ssh session", function()
  it("gives the command, then delivers output, a last line and the status", function()
    local door <close> = server(function(session, request)
      session.stream:write(request.type .. " " .. request.command)
      session:finish(7, "that was all")
    end)
    assert.same({ code = 7, stdout = "exec a b", stderr = "that was all\n" }, ssh.run(door, "bob", { "a", "b" }))
  end)

  for name, words in pairs({ command = { "echo" }, subsystem = { "-s", "echo" } }) do
    it("carries megabytes both ways for a " .. name .. ", through changes of key", function()
      local door <close> = server(echo)
      local bytes = uv.random(1 << 20, 0):rep(8)
      local result = ssh.run(door, with("-o", "RekeyLimit=512K", "-C"), words, bytes)
      assert.same({ 0, "", #bytes }, { result.code, result.stderr, #result.stdout })
      assert.is_true(result.stdout == bytes)
    end)
  end

  it("follows the terminal's type and size", function()
    local door <close> = server(function(session)
      local function show()
        session.stream:send(("%s %s %dx%d;"):format(session.term, session.env.LANG, session.cols, session.rows))
      end
      session.events:on("resize", show)
      show()
      session.channel:ended()
    end)
    local bob <close> = ssh.screen(door, with("-o", "SetEnv=LANG=C"), { rows = 30, cols = 100 })
    bob:see("xterm-256color C 100x30;")
    bob:resize(5000, 90)
    bob:see("90x300;")
  end)

  it("takes a terminal of no size for 80x24", function()
    local door <close> = server(function(session)
      session:finish(0, session.cols .. "x" .. session.rows)
    end)
    assert.matches("^80x24\r\n", ssh.run(door, with("-tt")).stderr)
  end)

  for _, kind in ipairs({ "ed25519", "ecdsa", "rsa" }) do
    it("tells an offer of an " .. kind .. " key from its proof", function()
      local folder <close> = fs.scratch()
      local identity, public = ssh.keygen(folder.path, kind)
      local seen = {}
      local door <close> = server(echo, function(attempt)
        seen[#seen + 1] = attempt.offer and "offer" or attempt.key and "proof" or nil
        return (attempt.offer or attempt.key) == public:match("%s(AAAA%S+)")
      end)
      assert.equal("hi", ssh.run(door, { name = "bob", identity = identity }, { "echo" }, "hi").stdout)
      assert.same({ "offer", "proof" }, seen)
    end)
  end

  it("shows why a client is sent away, before the key exchange or after it", function()
    local early <close> = door_at(net.listen_raw("127.0.0.1", 0, function(socket)
      Connection.refuse(socket, "too early")
    end))
    assert.matches("too early", ssh.run(early, "bob").stderr)
    local late <close> = server(echo, function(_, session)
      session:tell("a word")
      session:reject("too late")
    end)
    assert.matches("a word.*too late", ssh.run(late, "bob").stderr)
  end)

  it("counts what a stopped client has not read, and serves others meanwhile", function()
    local streams = {}
    local door <close> = server(function(session)
      streams[#streams + 1] = session.stream
      echo(session)
    end)
    local bob <close> = ssh.spawn(door, "bob", { "echo" })
    local stream = wait("bob", function()
      return streams[1]
    end)
    bob:kill("sigstop")
    stream:send(("x"):rep(20000))
    assert.equal("hi", ssh.run(door, "eve", { "echo" }, "hi").stdout)
    assert.equal(20000, stream:backlog())
    bob:kill("sigcont")
    assert.is_true(fiber.timeout(20, stream.drain, stream))
    stream:send("x")
    assert.is_true(fiber.timeout(20, stream.drain, stream))
  end)

  it("lets a writer that drains stay just ahead of a slow link", function()
    local sent, carried, lead = 0, 0, 0
    local door <close> = server(function(session)
      while sent < 200000 and session.stream:drain(8000) do
        session.stream:send(("x"):rep(4000))
        sent = sent + 4000
        lead = math.max(lead, sent - carried)
      end
      session:finish(0)
    end)
    local link <close> = door_at(net.listen("127.0.0.1", 0, function(near)
      local far <close> = assert(net.connect("127.0.0.1", door.port))
      fiber.race(function()
        near:pipe(far)
      end, function()
        local chunk = far:some(2000)
        while chunk do
          fiber.sleep(0.001) -- the slowness
          carried = carried + #chunk
          near:write(chunk)
          chunk = far:some(2000)
        end
      end)
    end))
    assert.equal(200000, #ssh.run(link, "bob", { "flood" }).stdout)
    assert.is_true(lead <= 12000, lead)
  end)

  it("stops a client's input while nobody reads it, and loses none", function()
    local stream
    local door <close> = server(function(session)
      stream = session.stream
      session.channel:ended()
    end)
    local bob <close> = ssh.spawn(door, "bob", { "sink" })
    bob.stdin:send(("x"):rep(16 << 20))
    bob.stdin:shutdown()
    wait("the input to pause", function()
      return stream and stream.paused
    end)
    assert.equal(255, ssh.run(door, { name = "eve", password = "wrong" }).code)
    assert.is_true(bob.stdin:backlog() > 8 << 20)
    assert.equal(16 << 20, #fiber.timeout(20, stream.all, stream, 16 << 20))
  end)

  it("ends its stream when the client is killed", function()
    local stream
    local door <close> = server(function(session)
      stream = session.stream
      session.channel:ended()
    end)
    local bob <close> = ssh.spawn(door, "bob", { "sink" })
    wait("bob", function()
      return stream
    end)
    bob:kill("sigkill")
    assert.same({ nil, "the connection was lost" }, { fiber.timeout(20, stream.read, stream) })
    assert.is_nil((stream:write("x")))
  end)

  it("drops what does not speak SSH", function()
    local door <close> = server(echo)
    for _, junk in ipairs({ "GET / HTTP/1.1\r\n\r\n", ("x"):rep(100000), "SSH-2.0-x\r\n" .. ("\255"):rep(64) }) do
      local stream <close> = assert(net.connect("127.0.0.1", door.port))
      stream:send(junk)
      assert.not_equal("ETIMEDOUT", (select(3, fiber.timeout(20, stream.all, stream, 65536))))
    end
  end)
end)

describe("the host key", function()
  local path = require("hh.util.paths").state("ssh_host_ed25519_key")

  it("persists, privately, in a file that OpenSSH reads", function()
    local key = assert(keys.host())
    assert.same(key, keys.host())
    assert.equal(fs.PRIVATE_FILE, uv.fs_stat(path).mode & 511)
    assert.matches(keys.fingerprint(key.public_key), process.output({ "ssh-keygen", "-lf", path }), 1, true)
  end)

  it("may have CRLF line ends, and is never replaced when it is damaged", function()
    local key = assert(keys.host())
    local _ <close> = fiber.defer(function()
      fs.write(path, key.private_key)
    end)
    fs.write(path, (key.private_key:gsub("\n", "\r\n")))
    assert.same(key, keys.host())
    fs.write(path, "oops")
    assert.matches("Remove it", select(2, keys.host()))
    assert.equal("oops", fs.read(path))
  end)
end)
