-- Sessions, tunnels and their requests in any order, some of them cut short, from a client that keeps no rule.
local Hosted = require("spec.support.hosted")
local engines = require("spec.support.engines")
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local random = require("spec.support.random")
local ssh = require("spec.support.ssh")
local tables = require("hh.util.tables")
local wait = require("spec.support.wait")

-- RFC 4254's messages.
local OPEN, OPENED, NOT_OPENED, ADJUST, DATA, STDERR, EOF, CLOSE, REQUEST = 90, 91, 92, 93, 94, 95, 96, 97, 98
local SIZES = { 0, 1, 24, 80, 70000, 0x7fffffff, 0xffffffff }
local COMMANDS =
  { "cat", "touch /tmp/ran-$(id -un); cat", "yes", "frames", "", "git-upload-pack '/no\27[2J'", "exit 3" }
local ECHO = [[
import socketserver
class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        while data := self.request.recv(65536): self.request.sendall(data)
server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Echo)
print(server.server_address[1], flush=True)
server.serve_forever()]]

local function request(name, format, ...)
  return REQUEST, (">s4B" .. format):pack(name, math.random(0, 1), ...)
end

local function size()
  return random.pick(SIZES)
end

-- Each gives a message's kind, and what follows its channel's number.
local MESSAGES = {
  function()
    return request("exec", "s4", random.pick(COMMANDS))
  end,
  function()
    return request("subsystem", "s4", random.pick({ "sftp", "sftp", "", random.bytes(9) }))
  end,
  function()
    return request(random.pick({ "shell", "signal", "break", "exit-status", "x11-req", random.bytes(5) }), "s4", "INT")
  end,
  function()
    return request(
      "pty-req",
      "s4I4I4I8s4",
      random.pick({ "xterm", "dumb", "", random.bytes(99) }),
      size(),
      size(),
      0,
      ""
    )
  end,
  function()
    return request("window-change", "I4I4I8", size(), size(), 0)
  end,
  function()
    return request("env", "s4s4", random.pick({ "GIT_PROTOCOL", "LANG", "" }), random.bytes(random.pick({ 9, 2000 })))
  end,
  function() -- no Enter, so that no shell or chat acts on it
    local sftp = (">s4s4"):pack("\1\0\0\0\3", string.char(random.pick({ 3, 9, 10, 14 })) .. random.bytes(20, 0, 5))
    return DATA, (">s4"):pack(random.pick({ "", sftp, random.bytes(math.random(300), 128) }))
  end,
  function()
    return random.pick({ ADJUST, STDERR }), (">I4s4"):pack(random.pick({ 0, 1, 5000 }), "x")
  end,
  function()
    return random.pick({ EOF, CLOSE }), ""
  end,
}

-- Logs in. Each of `channels` has what came on it; `fault` is the first rule of the protocol that the door broke.
local function connect(door, name, identity)
  local argv =
    { "/usr/bin/python3", paths.shipped("spec/doors/ssh/raw_client.py"), tostring(door.port), name, identity }
  local running, client = assert(process.spawn(argv)), { channels = {} }
  function client.send(kind, bytes)
    running.stdin:send((">s4"):pack(string.char(kind) .. bytes))
  end
  function client.open(kind, window, more)
    local channel = { window = window, output = "" }
    table.insert(client.channels, channel)
    client.send(OPEN, (">s4I4I4I4"):pack(kind, #client.channels, window, 32768) .. (more or ""))
    wait("the answer to an open", function()
      return channel.number ~= nil or client.is_gone, client.fault
    end)
    return channel
  end
  local function hear(kind, channel, rest)
    -- The answer to a request or to data may cross the close, which clients allow for.
    assert(not channel.is_closed or kind == ADJUST or kind > REQUEST, ("message %d after the close"):format(kind))
    if kind == OPENED or kind == NOT_OPENED then
      assert(channel.number == nil, "two answers to an open")
      channel.number = kind == OPENED and (">I4"):unpack(rest)
    elseif kind == DATA or kind == STDERR then
      local bytes = (">s4"):unpack(rest, kind == DATA and 1 or 5)
      channel.window, channel.output = channel.window - #bytes, channel.output .. bytes
      assert(channel.window >= 0, "more than the window")
    end
    channel.is_closed = channel.is_closed or kind == CLOSE
  end
  local reader = fiber.spawn(function()
    local head = running.stdout:exactly(4)
    while head do
      local payload = running.stdout:exactly((">I4"):unpack(head)) or ""
      if #payload > 4 and payload:byte() > OPEN then
        local ok, fault = pcall(hear, payload:byte(), client.channels[(">I4"):unpack(payload, 2)], payload:sub(6))
        client.fault = client.fault or not ok and fault or nil
      end
      head = running.stdout:exactly(4)
    end
    client.is_gone = true
  end)
  return setmetatable(client, {
    __close = function()
      reader:close()
      running:close()
    end,
  })
end

describe("the ssh door", function()
  local engine, folder, identity, hosted, sandbox, app, port

  local function inside(script)
    return assert(process.succeeded(sandbox:exec({ "sh", "-c", script }, { user = "root" })))
  end

  setup(function()
    engine, folder = engines.podman(), fs.scratch()
    local public
    identity, public = ssh.keygen(folder.path)
    hosted = Hosted.open({
      members = { driver = { keys = { public }, drive = true }, watcher = { keys = { public } } },
      sandbox = { backend = "podman", image = "hh-base", network = "none" },
    })
    sandbox = hosted.house.broker:current()
    app = assert(sandbox:spawn({ "python3", "-c", ECHO }))
    port = assert(math.tointeger(app.stdout:line(99)))
  end)
  teardown(function()
    app:close()
    hosted:close()
    engine:close()
    fs.remove(folder.path)
  end)

  local function tunnel(client, host)
    return client.open("direct-tcpip", 1 << 20, (">s4I4s4I4"):pack(host, port, "", 0))
  end

  local function misbehave(client, spared)
    local channel = random.pick(client.channels)
    if math.random(12) == 1 then
      tunnel(client, random.pick({ "localhost", "::1", "", "localhost\0x" }))
    elseif math.random(6) == 1 or channel == spared then
      client.open(math.random(9) == 1 and "unknown" or "session", random.pick({ 0, 10, 50000 }))
    elseif channel.number and not (channel.is_closed or channel.is_left) then
      local kind, rest = random.pick(MESSAGES)()
      channel.window = channel.window + (kind == ADJUST and (">I4"):unpack(rest) or 0)
      channel.is_left = kind == CLOSE
      client.send(
        kind,
        (">I4"):pack(channel.number) .. rest:sub(1, math.random(40) == 1 and math.random(0, #rest) or -1)
      )
    end
  end

  random.it("keeps the protocol, keeps channels apart, lets only a driver in, and leaves nothing behind", function()
    for _, name in ipairs({ "driver", "watcher" }) do
      do
        local client <close> = connect(hosted.door, name, identity)
        local steady, sent = client.open("session", 1 << 20), ""
        client.send(REQUEST, (">I4s4Bs4"):pack(steady.number, "exec", 0, name == "driver" and "cat" or "frames"))
        for _ = 1, 150 do
          misbehave(client, steady)
          if name == "driver" then
            local bytes = random.bytes(9)
            sent = sent .. bytes
            client.send(DATA, (">I4s4"):pack(steady.number, bytes))
          end
        end
        wait("the steady session's echo", function()
          return #steady.output >= #sent or client.is_gone, #steady.output
        end)
        if name == "driver" then
          assert.equal(client.is_gone and sent:sub(1, #steady.output) or sent, steady.output)
        else
          assert.is_falsy(tunnel(client, "localhost").number)
        end
        assert.is_nil(client.fault)
      end
      wait("all that it had to end", function()
        local left = inside("ps -o args= -u " .. name .. " 2>/dev/null; true")
        local running = hosted.door.work.running
        return left == "" and not (hosted.room.members[name] or next(running.commands) or next(running.tunnels)), left
      end)
    end
    assert.equal("", inside("ls /tmp/ran-watcher 2>/dev/null; true"))
    assert.is_nil(tables.first(hosted.notices, function(notice)
      return notice:find("traceback") or notice:find("%.lua:%d")
    end))
    hosted.notices = {}
  end)
end)
