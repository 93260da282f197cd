local Link = require("hh.sandbox.link")
local loop = require("spec.support.loop")
local transport = require("hh.sandbox.link.transport")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local fs = require("hh.util.fs")
local net = require("hh.async.net")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local text = require("hh.util.text")
local tables = require("hh.util.tables")
local uv = require("luv")
local wait = require("spec.support.wait")
local wire = require("hh.sandbox.link.wire")

local function launch(argv, extra)
  local fields = extra or {}
  fields.argv, fields.cwd, fields.env = argv, "/", { "PATH=/usr/bin:/bin", "WORD=a b" }
  return fields
end

local function alive(pid)
  return (fs.read("/proc/" .. pid .. "/stat") or ""):find("%) [RSDT]") ~= nil
end

describe("the link", function()
  local link
  before_each(function()
    link = assert(Link.open({ paths.helper(), "link" }, fiber.current()))
  end)
  after_each(function()
    link:close()
  end)

  it("runs a command with its input, environment, two outputs and exit code", function()
    local _ <close> = loop.watch()
    local input = ("0123456789"):rep(300000)
    local running = assert(link:spawn(launch({ "sh", "-c", 'cat; echo "$WORD" >&2; exit 4' })))
    local result = process.collect(running, { stdin = input })
    assert.same({ 4, true, "a b\n" }, { result.code, result.stdout == input, result.stderr })
  end)

  it("names its limit to the command that is one too many, and takes the next once there is room", function()
    local running = {}
    local problem
    repeat
      running[#running + 1], problem = link:spawn(launch({ "sleep", "600" }))
    until problem or #running > 512
    assert.matches("cannot run sleep in the sandbox: .* limit of about 500 commands", problem)
    for _, each in ipairs(running) do
      each:close()
    end
    assert.equal(0, process.collect(assert(link:spawn(launch({ "true" }))), {}).code)
  end)

  it("goes on while a child is stopped before its exec", function()
    local folder <close> = fs.scratch()
    assert(process.output({ "ln", "-s", ("./"):rep(2000), folder.path .. "/l" }))
    local earlier <close> = assert(link:spawn(launch({ "cat" })))
    local slow = launch({ "nope" }) -- the search of this PATH takes seconds
    slow.cwd, slow.env = folder.path, { "PATH=" .. (("l/"):rep(30) .. ":"):rep(10000) }
    local helper = text.trim(process.collect(assert(link:spawn(launch({ "sh", "-c", "echo $PPID" }))), {}).stdout)
    local _ <close> = fiber.spawn(link.spawn, link, slow)
    local child = wait("the child", function()
      for pid in fs.read(("/proc/%s/task/%s/children"):format(helper, helper)):gmatch("%d+") do
        if uv.fs_readlink("/proc/" .. pid .. "/cwd") == folder.path then
          return pid
        end
      end
    end)
    assert(uv.kill(tonumber(child), "sigstop"))
    assert.equal("hi", process.collect(earlier, { stdin = "hi", timeout = 10 }).stdout)
    assert.equal(uv.fs_realpath(paths.helper()), uv.fs_readlink("/proc/" .. child .. "/exe"))
  end)

  it("says why a command cannot start", function()
    assert.matches("nope.*No such file", select(2, link:spawn(launch({ "nope" }))))
    assert.matches("NUL", select(2, link:spawn(launch({ "echo", "a\0b" }))))
  end)

  it("gives a terminal that follows a resize", function()
    local running <close> =
      assert(link:spawn(launch({ "sh", "-c", "stty size; read x; stty size" }, { rows = 5, cols = 9 })))
    assert.equal("5 9", running.stream:line(80))
    running:resize(7, 11)
    running.stream:write("\r")
    assert.matches("7 11", running.stream:all(80))
  end)

  it("keeps many bulk transfers out of the way of a keystroke", function()
    local big, sinks = ("x"):rep(1 << 20), {}
    local echo <close> = assert(link:spawn(launch({ "cat" })))
    for i = 1, 80 do
      sinks[i] = assert(link:spawn(launch({ "wc", "-c" })))
    end
    for _, sink in ipairs(sinks) do
      sink.stdin:send(big)
    end
    echo.stdin:send("k")
    assert.equal("k", echo.stdout:read())
    assert.is_true(sinks[80].stdin:backlog() > 0)
    for _, sink in ipairs(sinks) do
      assert.equal(#big .. "\n", process.collect(sink, {}).stdout)
    end
  end)

  it("carries connections in both directions, to their last byte", function()
    local big = ("x"):rep(2000000)
    local port = assert(link:listen(0, function(stream)
      stream:write(stream:line(10) .. big)
    end))
    local inward <close> = assert(link:connect(port))
    inward:write("hi\n")
    assert.is_true(inward:all(1 << 22) == "hi" .. big)
    local outward <close> = assert(net.connect("127.0.0.1", port))
    outward:write("hello\n")
    assert.is_true(outward:all(1 << 22) == "hello" .. big)
  end)

  it("stops an endless reply when the program that asked for it has gone", function()
    local problem
    local port = assert(link:listen(0, function(stream)
      repeat
        problem = select(2, stream:write(("x"):rep(65536)))
      until problem
    end))
    local client = assert(net.connect("127.0.0.1", port))
    client:read()
    client:close()
    assert.equal(
      "Broken pipe",
      wait("the writer to fail", function()
        return problem
      end)
    )
  end)

  it("reaches a server that listens only on ::1", function()
    local server <close> = assert(net.listen("::1", 0, function(stream)
      stream:write("six")
    end))
    local stream <close> = assert(link:connect(server.port))
    assert.equal("six", stream:all(10))
  end)

  it("listens on another address, until it is told to stop", function()
    local port, listener = assert(link:listen(0, function(stream)
      stream:pipe(stream)
    end, "\127\64\0\9"))
    local made <close> = assert(net.connect("127.64.0.9", port))
    made:write("one\n")
    assert.equal("one", made:line(10))
    listener:close()
    made:write("two\n")
    assert.equal("two", made:line(10))
    assert.equal("ECONNREFUSED", select(3, net.connect("127.64.0.9", port)))
  end)

  it("answers datagrams, and finds the process that sent one", function()
    local found, follower
    local here = fiber.current()
    local port = assert(link:bind(0, function(datagram, from, reply)
      here:spawn(function()
        follower = assert(link:spawn(launch({ paths.helper(), "sender", tostring(from) })))
        found = follower.stdout:line(20)
        reply(datagram:upper())
      end)
    end))
    local script = "exec 3<>/dev/udp/127.0.0.1/$0; echo ping >&3; echo $$ $(head -c 4 <&3)"
    local said = assert(process.output({ "bash", "-c", script, tostring(port) }))
    assert.equal(found .. " PING\n", said)
    assert.equal(0, follower:wait())
    follower:close()
  end)

  it("reads 1 KiB of a datagram", function()
    local size
    local port = assert(link:bind(0, function(datagram)
      size = #datagram
    end))
    assert(process.output({ "bash", "-c", "head -c 2000 /dev/zero >/dev/udp/127.0.0.1/$0", tostring(port) }))
    assert.equal(
      1024,
      wait("the datagram", function()
        return size
      end)
    )
  end)

  it("takes 320 connections for one listener, and the next once there is room", function()
    local served, near = 0, {}
    local port = assert(link:listen(0, function(stream)
      served = served + 1
      stream:await_end()
    end))
    for index = 1, 321 do
      near[index] = assert(net.connect("127.0.0.1", port))
    end
    for count = 320, 321 do
      wait("the connections", function()
        return served >= count
      end)
      assert(link:spawn(launch({ "true" }))):wait() -- by now the helper has taken all that it will
      assert.equal(count, served)
      table.remove(near, 1):close()
    end
    for _, stream in ipairs(near) do
      stream:close()
    end
  end)

  it("says when nothing listens on a port", function()
    local server = assert(net.listen("127.0.0.1", 0, print))
    server:close()
    assert.matches("refused", select(2, link:connect(server.port)))
  end)

  it("is not held up by a channel that nobody reads", function()
    local _ <close> = assert(link:spawn(launch({ "yes" })))
    for _ = 1, 20 do
      assert.equal("ok\n", process.collect(link:spawn(launch({ "echo", "ok" })), {}).stdout)
    end
  end)

  it("kills a process when its channel closes, and all of them when it does", function()
    local pids, running = {}, {}
    for i = 1, 2 do
      running[i] = assert(link:spawn(launch({ "sh", "-c", "echo $$; exec sleep 100" })))
      pids[i] = running[i].stdout:line(20)
    end
    running[1]:close()
    wait("the first to end", function()
      return not alive(pids[1])
    end)
    assert.is_true(alive(pids[2]))
    link:close()
    wait("the second to end", function()
      return not alive(pids[2])
    end)
    assert.matches("link to the sandbox ended", select(2, running[2]:wait()))
  end)
end)

describe("a helper that misbehaves", function()
  local hello = frame.pack(wire.HELLO, 0, string.pack("<I4", wire.VERSION))
  local function number(kind, id, value)
    return frame.pack(kind, id, string.pack("<I4", value))
  end

  for name, case in pairs({
    garbage = { ("\255"):rep(100), "oversized" },
    ["an unknown frame"] = { frame.pack(99, 1, "x"), "malformed" },
    ["a channel in our range"] = { number(wire.ACCEPTED, 4, 2), "no right" },
    ["a flood"] = { number(wire.OPENED, 2, 1) .. frame.pack(wire.DATA, 2, ("x"):rep(65536)):rep(6), "credit" },
  }) do
    it("loses its link for sending " .. name, function()
      local folder <close> = fs.scratch()
      fs.write(folder.path .. "/1", hello)
      fs.write(folder.path .. "/2", case[1])
      local script = 'cat "$1/1"; head -c 1 >/dev/null; cat "$1/2"; cat >/dev/null'
      local link = assert(Link.open({ "sh", "-c", script, "sh", folder.path }, fiber.current()))
      link:connect(1)
      assert.matches(case[2], link:ended())
      link:close()
    end)
  end
end)

describe("the supervisor", function()
  local SCRIPT = "(setsid sh -c 'echo $$; exec sleep 100' &); sleep 100"

  local function supervise(tag, script)
    local running = assert(process.spawn({ paths.helper(), "run", tag, "sh", "-c", script }))
    running.stdin:send(wire.preamble(launch({}), ""))
    return running, running.stdout:line(100)
  end

  it("ends what a command left running when that command exits", function()
    local running <close>, pid = supervise("t", "setsid sleep 100 & echo $!; exit 5")
    assert.equal(5, running:wait())
    assert.is_false(alive(pid))
  end)

  for name, stop in pairs({
    ["its input ends"] = function(running)
      running.stdin:close()
    end,
    ["it is reaped by its tag"] = function(_, tag)
      assert(process.output({ paths.helper(), "reap", tag }))
    end,
  }) do
    it("ends an orphan in another session when " .. name, function()
      local tag = text.token(6)
      local running <close>, pid = supervise(tag, SCRIPT)
      assert.is_true(alive(pid))
      stop(running, tag)
      assert.equal(143, running:wait())
      assert.is_false(alive(pid))
    end)
  end
end)

describe("a link through an awkward engine", function()
  local function open(script, heartbeat, ...)
    return Link.open({ "sh", "-c", script, paths.helper(), ... }, fiber.current(), heartbeat)
  end

  it("passes over what is printed before the helper starts, up to a bound", function()
    local link = assert(open([[printf 'Starting /\b-\033[2K\001'; exec "$0" link]]))
    assert.equal("hi\n", process.collect(assert(link:spawn(launch({ "echo", "hi" }))), {}).stdout)
    link:close()
    assert.equal("the helper sent no greeting", select(2, open("yes")))
    assert.equal("exec failed", select(2, open("echo exec failed")))
  end)

  it("goes past the engine on pipes of its own, and ends with the engine though its monitor keeps them", function()
    local folder <close> = fs.scratch()
    local script = 'exec </dev/null >/dev/null 2>&1; sleep 60 & echo $! >"$0"; "$@"'
    local argv =
      tables.join({ "sh", "-c", script, folder.path .. "/monitor" }, transport.on_pipes({ paths.helper(), "link" }))
    local link = assert(Link.open(argv, fiber.current(), nil, nil, true))
    local listing = process.collect(assert(link:spawn(launch({ "sh", "-c", "ls /proc/$$/fd; echo $PPID" }))), {}).stdout
    assert.equal("0\n1\n2\n", listing:match("^(.*\n)%d+\n$"))
    uv.kill(tonumber(listing:match("(%d+)\n$")), "sigterm")
    assert.equal("the helper ended", fiber.timeout(30, link.ended, link))
    assert(uv.kill(tonumber(fs.read(folder.path .. "/monitor")), "sigterm"))
    link:close()
  end)

  it("gets the end of each burst with a heartbeat, which it would not without", function()
    local function burst(heartbeat, seconds)
      local link = assert(open('"$0" link | "$1"', heartbeat, paths.shipped("spec/support/multipass/relay")))
      local _ <close> = fiber.defer(function()
        link:close()
      end)
      local running <close> =
        assert(link:spawn(launch({ "sh", "-c", "dd if=/dev/zero bs=20000 count=1 status=none; cat" })))
      local size = 0
      fiber.timeout(seconds, function()
        while size < 20000 do
          size = size + #running.stdout:read()
        end
      end)
      return size
    end
    assert.equal(20000, burst(3600, 20))
    assert.is_true(burst(nil, 0.3) < 20000)
  end)

  it("ends once its beats have gone unanswered for the time given", function()
    local link = assert(Link.open({ paths.helper(), "link" }, fiber.current(), 0.02, 1))
    uv.kill(link.helper.pid, "sigstop")
    assert.equal("it carried nothing for 1 s", fiber.timeout(30, link.ended, link))
    uv.kill(link.helper.pid, "sigcont")
    link:close()
  end)

  it("beats while idle only if it was asked to", function()
    local folder <close> = fs.scratch()
    local script = 'tee "$1" | "$0" link'
    local quiet, beating =
      assert(open(script, nil, folder.path .. "/a")), assert(open(script, 0.03, folder.path .. "/b"))
    wait("five beats", function()
      return #(fs.read(folder.path .. "/b") or "") >= 5 * #frame.pack(wire.BEAT, 0, "zero")
    end)
    assert.same({ "" }, { fs.read(folder.path .. "/a"), beating.problem })
    quiet:close()
    beating:close()
  end)
end)
