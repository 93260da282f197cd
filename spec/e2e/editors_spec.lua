local Hosted = require("spec.support.hosted")
local engines = require("spec.support.engines")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local free_port = require("spec.support.free_port")
local fs = require("hh.util.fs")
local keys = require("hh.doors.ssh.keys")
local net = require("hh.async.net")
local process = require("hh.async.process")
local ssh = require("spec.support.ssh")
local tables = require("hh.util.tables")
local uv = require("luv")
local wait = require("spec.support.wait")

-- Answers each connection with what it was sent, in capitals.
local SERVER = [[
import socketserver
class Shout(socketserver.StreamRequestHandler):
    def handle(self):
        for line in self.rfile: self.wfile.write(line.upper())
server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Shout)
print(server.server_address[1], flush=True)
server.serve_forever()
]]

local function finish(running, stdin)
  return assert(process.collect(running, { stdin = stdin, timeout = 60 }))
end

local function line_of(stream)
  return (fiber.timeout(20, stream.line, stream, 4096))
end

local function dial(port)
  return wait("ssh to listen", function()
    return (net.connect("127.0.0.1", port))
  end)
end

-- A connection through `ssh -D`, or nothing if the room refused it. ssh says yes before it has asked the room.
local function through_socks(near, host, port)
  local stream = dial(near)
  stream:send("\5\1\0")
  stream:exactly(2)
  stream:send("\5\1\0\3" .. ("s1>I2"):pack(host, port))
  stream:exactly(10)
  return stream
end

local function shout(stream)
  stream:send("hello\n")
  return line_of(stream)
end

describe("a driver's own editor", function()
  local engine, folder, hosted, door, sandbox, kim, host, config, judge

  local function inside(script)
    return assert(process.succeeded(sandbox:exec({ "sh", "-ec", script }, { user = "root" })))
  end

  -- ssh as its user runs it, with the block that /files gave.
  local function start(...)
    return assert(process.spawn({ "ssh", "-F", config, ... }))
  end

  local function driver(name)
    local guest = ssh.frames(door, name)
    guest:expect({ _room = "welcome" })
    hosted:run("/grant " .. name)
    return guest, { name = name, password = guest:say("/files").token }
  end

  local function with(login, ...)
    return tables.merge(login, { options = { "-o", "ClearAllForwardings=no", ... } })
  end

  local function serve()
    local app = assert(sandbox:spawn({ "python3", "-c", SERVER }))
    return app, assert(math.tointeger(line_of(app.stdout)))
  end

  local function recorded()
    local entries = {}
    for line in
      assert(fs.read(folder.path .. "/record/" .. fs.list(folder.path .. "/record", ".*jsonl$")[1])):gmatch("[^\n]+")
    do
      local entry = frame.decode(line)
      entries[#entries + 1] = entry.action == "exec" and entry.by .. " " .. (entry.command or entry.port or "") or nil
    end
    return entries
  end

  setup(function()
    engine, folder = engines.podman(), fs.scratch()
    local identity, public = ssh.keygen(folder.path)
    kim = { name = "kim", identity = identity }
    hosted = Hosted.open({
      members = { kim = { keys = { public }, drive = true } },
      sandbox = { backend = "podman", image = "hh-base", network = "allowlist" },
      record = folder.path .. "/record",
      policy = {
        terminal = function(request, default)
          return (judge and request.action == "exec" and judge or default)(request)
        end,
      },
    }, { commands_each = 20, tunnels_each = 4 })
    door, sandbox = hosted.door, hosted.house.broker:current()

    local screen <close> = ssh.frames(door, kim)
    local reply = screen:say("/files")
    assert.matches("update.code.visualstudio.com.*zed.dev.*alice allows them", reply.text)
    assert.matches(reply.config, reply.text, 1, true)
    host, config = reply.config:match("^Host (%S+)"), folder.path .. "/config"
    fs.write(folder.path .. "/known", ("[127.0.0.1]:%d ssh-ed25519 %s\n"):format(door.port, keys.host().public_key))
    local own = "\n  IdentityFile %s\n  IdentityAgent none\n  UserKnownHostsFile %s/known\n"
    fs.write(config, reply.config .. own:format(identity, folder.path))
  end)

  before_each(function()
    judge = nil
  end)

  teardown(function()
    hosted:close()
    engine:close()
    fs.remove(folder.path)
  end)

  it("runs a command as their account, with its input, both outputs and its status; and the room knows", function()
    wait("kim's screen to leave", function()
      return not hosted.room.members.kim
    end)
    hosted.notices = {}
    local command = "id -un; pwd; cat; tty >&2; exit 7"
    assert.same(
      { code = 7, stdout = "kim\n/workspace\nin", stderr = "not a tty\n" },
      finish(start(host, command), "in")
    )
    assert.equal(137, finish(start(host, "kill -9 $$")).code)
    assert.equal(4, finish(start(host, "exec >&- 2>&-; sleep 0.2; exit 4")).code)
    assert.same({ "kim " .. command, "kim kill -9 $$" }, { table.unpack(recorded(), 1, 2) })
    local busy <close> = start(host, "echo here; cat")
    assert.equal("here", line_of(busy.stdout))
    local screen <close> = ssh.frames(door, kim)
    assert.is_true(screen:say("/who").ok)
    assert.same({ "kim is working in the sandbox over ssh, outside the terminals.", "kim joined." }, hosted.notices)
  end)

  it("carries megabytes on each of the three streams at once", function()
    local bytes = uv.random(1 << 20, 0):rep(3)
    local result =
      assert(process.collect(start(host, "tee /dev/stderr"), { stdin = bytes, limit = 4 << 20, timeout = 60 }))
    assert.same({ 0, true, true }, { result.code, result.stdout == bytes, result.stderr == bytes })
  end)

  it("gives a command a pty that follows the window, and ends with it though a job keeps the pty", function()
    local script = "trap '' HUP; sleep 600 & stty size; echo $TERM; until [ \"$(stty size)\" = '20 70' ]; do sleep 0.05; done; "
      .. "echo resized; read word; exit $word"
    local guest <close> = ssh.on_pty({ "ssh", "-F", config, "-t", host, script }, { rows = 30, cols = 100 })
    guest:see("30 100\r\nxterm-256color")
    guest:resize(20, 70)
    guest:see("resized")
    guest:type("5\r")
    assert.equal(5, (guest:wait()))
  end)

  it("gives a shell without a pty", function()
    local result = finish(start("-T", host), "echo $SHELL $HOME\nexit 3\n")
    assert.same({ code = 3, stdout = "/usr/bin/bash /home/kim\n", stderr = "" }, result)
  end)

  it("serves rsync, both ways", function()
    local tree = folder.path .. "/tree"
    fs.write(tree .. "/deep/é 'x'.bin", uv.random(500000, 0))
    fs.write(tree .. "/gone", "soon")
    local function rsync(...)
      assert.equal("", assert(process.output({ "rsync", "-a", "--delete", "-e", "ssh -F " .. config, ... })))
    end
    rsync(tree, host .. ":")
    fs.remove(tree .. "/gone")
    rsync(tree, host .. ":")
    rsync(host .. ":/workspace/tree/", folder.path .. "/back")
    assert.equal("", process.output({ "diff", "-r", tree, folder.path .. "/back" }))
    assert.equal("kim\ndeep\n", inside("stat -c %U tree; ls tree"))

    assert(process.output({ "chmod", "-R", "u=rwX,go=rX", tree }))
    rsync(tree .. "/", host .. ":")
    local edit =
      sandbox:exec({ "sh", "-ec", 'touch new deep/new; for file in deep/*.bin; do echo more >>"$file"; done' }) -- as the shared shell
    assert.same({ 0, "" }, { edit.code, edit.stderr })
  end)

  for _, method in ipairs({ "ssh", "sshx" }) do
    it("serves Emacs's TRAMP, by its method " .. method, function()
      assert(sandbox:write(method .. ".txt", "theirs\n"))
      fs.write(folder.path .. "/bin/ssh", ('#!/bin/sh\nexec %s -F %s "$@"\n'):format(fs.which("ssh"), config), 493)
      local program = [[
        (progn (find-file "/%s:%s:/workspace/%s.txt") (goto-char (point-max)) (insert "mine\n") (save-buffer)
          (princ (shell-command-to-string "id -un")))]]
      local env = { PATH = folder.path .. "/bin:" .. os.getenv("PATH"), HOME = folder.path, TMPDIR = folder.path }
      local argv = { "emacs", "-Q", "--batch", "--eval", program:format(method, host, method) }
      local result = finish(assert(process.spawn(argv, { env = env })))
      assert.same({ 0, "kim\n" }, { result.code, result.stdout }, result.stderr)
      assert.equal("theirs\nmine\n", sandbox:read(method .. ".txt"))
    end)
  end

  it("follows VS Code: a script for bash on stdin, then -D to the server that it leaves running", function()
    assert(sandbox:write("server.py", SERVER))
    local near = free_port()
    local first <close> = start("-T", "-D", "127.0.0.1:" .. near, host, "bash")
    first.stdin:send("nohup python3 server.py >~/port 2>&1 </dev/null &\nuntil grep . ~/port; do sleep 0.05; done\n")
    local port = assert(math.tointeger(line_of(first.stdout)))
    for _, name in ipairs({ "127.0.0.1", "localhost" }) do
      local stream <close> = through_socks(near, name, port)
      assert.equal("HELLO", shout(stream))
    end
    assert.same({ "kim bash", "kim " .. port }, table.move(recorded(), #recorded() - 1, #recorded(), 1, {}))
    assert.equal(0, finish(first).code)
    local again <close> = start("-W", "localhost:" .. port, host)
    assert.equal("BACK\n", finish(again, "back\n").stdout)
  end)

  it("follows Zed: one master, with commands, an upload and a terminal side by side", function()
    local path = "ControlPath=" .. folder.path .. "/master"
    local _ <close> = start("-N", "-o", "ControlMaster=yes", "-o", "ControlPersist=no", "-o", path, host)
    wait("the master", function()
      return fs.exists(folder.path .. "/master")
    end)
    -- With a proxy that fails, only the master can carry these.
    local shared = { "-F", config, "-o", "ControlMaster=no", "-o", path, "-o", "ProxyCommand=false" }
    local function session(...)
      return assert(process.spawn(tables.join({ "ssh" }, shared, { ... })))
    end
    assert.equal("Linux\n", finish(session("-T", host, "uname -s")).stdout)
    local proxy <close> = session("-T", host, "cd; cat")
    assert(process.output(tables.join({ "scp" }, shared, { config, host .. ":/home/kim/server" })))
    assert.matches("^/dev/pts/.*server", finish(session("-tt", host, "cd; tty; exec $SHELL -l -c ls")).stdout)
    for number = 1, 65 do -- more than a connection has places for
      assert.same({ code = number, stdout = "", stderr = "" }, finish(session(host, "exit " .. number)))
    end

    local others = {}
    for number = 1, 15 do
      others[number] = session(host, "echo here; cat")
      assert.equal("here", line_of(others[number].stdout))
    end
    assert.matches("Session open refused", finish(session(host, "true")).stderr)
    for number, other in ipairs(others) do
      assert.equal(tostring(number), finish(other, tostring(number)).stdout)
    end
    assert.equal("still here", finish(proxy, "still here").stdout)
  end)

  it("leads a tunnel to none of hh's own ports, and nowhere but the loopback", function()
    local _ <close>, port = serve()
    assert.equal("HI\n", ssh.run(door, with(kim, "-W", "[::1]:" .. port), {}, "hi\n").stdout)
    for _, far in ipairs({
      "localhost:" .. sandbox.ports.gate,
      "127.0.0.1:" .. sandbox.ports.proxy,
      "localhost:53",
      "127.0.0.2:" .. port,
    }) do
      assert.matches("open failed", ssh.run(door, with(kim, "-W", far)).stderr)
    end
  end)

  it("is judged by the terminal hook, which may refuse or ask, and cannot give it to a learner", function()
    local _ <close>, port = serve()
    local seen = {}
    function judge(request)
      seen[#seen + 1] = tables.merge(request.terminal)
      return request.terminal.command == "echo asked" and "ask", "not today"
    end
    assert.same({ code = 1, stdout = "", stderr = "You may not run that: not today.\n" }, finish(start(host, "id")))
    assert.equal("", finish(start("-W", "localhost:" .. port, host), "hi\n").stdout)
    assert.same({ { name = "ssh", owner = "kim", command = "id" }, { name = "ssh", owner = "kim", port = port } }, seen)

    local asked <close> = start(host, "echo asked")
    local question = fiber.timeout(20, hosted.room.events.wait, hosted.room.events, "ask")
    assert.equal("Let kim run echo asked over ssh?", question.text)
    hosted.owner:send({ _room = "answer", id = question.id, yes = true })
    assert.equal("asked\n", finish(asked).stdout)

    function judge()
      return true
    end
    local _ <close>, lee = driver("lee")
    hosted:run("/revoke lee")
    hosted:run("/grant lee own")
    assert.matches("Only drivers can run commands", ssh.run(door, lee, { "id" }).stderr)
    assert.matches("open failed", ssh.run(door, with(lee, "-W", "localhost:" .. port)).stderr)
  end)

  it("ends with a revoke: commands, tunnels, and what was left in the background", function()
    local _ <close>, port = serve()
    local _ <close>, eve = driver("eve")
    local near = free_port()
    assert.equal(0, ssh.run(door, eve, { "env -i setsid sleep 600 >/dev/null 2>&1 &" }).code)
    local editor <close> = ssh.spawn(door, with(eve, "-L", near .. ":localhost:" .. port), { "echo here; cat" })
    assert.equal("here", line_of(editor.stdout))
    local tunnel <close> = dial(near)
    assert.equal("HELLO", shout(tunnel))
    assert.matches("sleep", inside("pgrep -lu eve"))
    hosted:run("/revoke eve")
    assert.equal("0\n", inside("pgrep -cu eve || true"))
    assert.equal("", fiber.timeout(20, tunnel.all, tunnel, 100))
    assert.same({ code = 1, stdout = "", stderr = "You no longer drive, so it has been ended.\n" }, finish(editor))
  end)

  it("bounds a member's commands, tunnels and connections by a token, and ends them when they leave", function()
    local _ <close>, port = serve()
    local screen <close>, joe = driver("joe")
    local near, running, limits = free_port(), {}, door.limits
    for number = 1, 16 do
      local login = number == 1 and with(joe, "-L", near .. ":localhost:" .. port) or joe
      running[number] = ssh.spawn(door, login, { "echo here; cat" })
      assert.equal("here", line_of(running[number].stdout))
      if number == 2 then
        limits.commands_each = 2
        assert.matches("limit is 2 for you, and 128 in all", ssh.run(door, joe, { "true" }).stderr)
        limits.commands_each = 20
      end
    end
    assert.matches("16 connections with your token", ssh.run(door, joe, { "true" }).stderr)
    local tunnels = {}
    for number = 1, 5 do
      tunnels[number] = dial(near)
      assert.equal(number <= 4 and "HELLO" or nil, shout(tunnels[number]))
    end
    screen:close()
    for _, command in ipairs(running) do
      assert.equal(1, fiber.timeout(20, command.wait, command))
      command:close()
    end
    for _, tunnel in ipairs(tunnels) do
      tunnel:close()
    end
  end)
end)

describe("a command over ssh, in a sandbox without accounts", function()
  it("leaves nothing after a revoke, and no tunnel leads to the room's own doors", function()
    local hosted <close> = Hosted.open({ sandbox = { backend = "local" } })
    local door = hosted.door
    local bob <close> = ssh.frames(door, "bob")
    bob:expect({ _room = "welcome" })
    hosted:run("/grant bob")
    local login = { name = "bob", password = bob:say("/files").token }
    local pid = assert(ssh.run(door, login, { "setsid sleep 60 >/dev/null 2>&1 & echo $!" }).stdout:match("%d+"))
    local function is_alive()
      return (fs.read("/proc/" .. pid .. "/environ") or "") ~= ""
    end
    wait("the job", is_alive)
    assert.matches(
      "open failed",
      ssh.run(door, tables.merge(login, { options = { "-W", "localhost:" .. door.port } })).stderr
    )
    hosted:run("/revoke bob")
    wait("the job to end", function()
      return not is_alive()
    end)
  end)
end)
