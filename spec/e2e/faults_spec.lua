-- Things die in mid-task. Each time: a clear message, a room that works, and no stray process.
local Fixture = require("spec.support.agents")
local Model = require("spec.support.model")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local fs = require("hh.util.fs")
local hh = require("hh")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local sandboxes = require("spec.support.sandboxes")
local ssh = require("spec.support.ssh")
local uv = require("luv")
local wait = require("spec.support.wait")

describe("in mid-task", function()
  local fixture, room
  before_each(function()
    fixture = Fixture.open({ oracle = { drive = true } }, { listen = "127.0.0.1:0" })
    room = fixture.room
  end)
  after_each(function()
    fixture:close()
  end)

  local function told(pattern)
    wait(pattern, function()
      return fixture:chat():find(pattern), fixture:chat()
    end)
  end

  local function works_on()
    wait("the task's processes to go", function()
      return not fixture:strays()[1], fixture:strays()[1]
    end)
    fixture.model:script({ { shell = "ls" }, "Fine." })
    assert.equal("ok", room:task("oracle", "again").status)
    assert(room:type("echo $((6 * 7))\n"))
    assert(room:expect("42"))
  end

  it("the container is killed", function()
    local running = fixture:linger()
    fixture:podman("kill")
    assert.equal("failed", running:join().status)
    told("The sandbox died.*/sbx podman")
    assert.equal("error", room.status.state)
    assert(room:command("/sbx podman"))
    assert.equal("", room.sandbox:read("started"))
    works_on()
  end)

  it("the helper is killed", function()
    local running = fixture:linger()
    room.sandbox:exec({ "sh", "-c", "kill -KILL $PPID" }, { user = "root" })
    assert.matches("link to the sandbox broke", running:join().text)
    told("is back")
    works_on()
  end)

  it("the task's supervisor is killed", function()
    local running = fixture:linger()
    room.sandbox:exec({ "pkill", "-KILL", "-f", "^/opt/hh/helper run" }, { user = "root" })
    assert.equal("failed", running:join().status)
    works_on()
  end)

  it("the model server dies", function()
    fixture.model:script({ { shell = "(setsid sleep 987 >/dev/null 2>&1 &)" }, { hang = true } })
    local running = fiber.spawn(room.task, room, "oracle", "go")
    wait("the second request", function()
      return fixture.model.requests[2]
    end)
    fixture.model:close()
    local result = running:join()
    assert.equal("failed", result.status)
    assert.matches(fixture.model.host, result.text, 1, true)
    assert.same({}, fixture:strays())
    assert.equal(0, room.sandbox:exec({ "true" }).code)
  end)

  it("the guest who gave the task is killed", function()
    local guest <close> = ssh.spawn(room.door, "bob", { "frames" })
    told("bob joined")
    assert(room:grant("bob"))
    fixture.model:script({ { shell = "touch started; while [ ! -e go ]; do sleep 0.1; done" }, "Finished." })
    guest.stdin:send(frame.encode({ _chat = "say", text = "/ai !go" }) .. "\n")
    wait("the task's command", function()
      return room.sandbox:read("started")
    end)
    guest:kill("sigkill")
    told("bob left")
    room.sandbox:write("go", "")
    told("Finished")
    assert.same({ "oracle" }, { table.unpack(room.acl.drivers, 2) })
    works_on()
  end)

  it("root has replaced the helper, so the engine's word pauses the sandbox", function()
    local running = fixture:linger()
    local lie = [[
      rm /opt/hh/helper; printf '#!/bin/sh\n' >/opt/hh/helper; chmod +x /opt/hh/helper
      setsid -f setpriv --reuid oracle sleep 989 >/dev/null 2>&1]]
    assert.equal(0, room.sandbox:exec({ "sh", "-c", lie }, { user = "root" }).code)
    assert(room:revoke("oracle"))
    assert.equal("cancelled", running:join().status)
    told("may still be running, so the sandbox is paused")
    assert.equal("paused", frame.decode(fixture:podman("inspect"))[1].State.Status)
    local name = room.status.name
    assert(room:command("/sbx stop"))
    assert.equal(1, process.run({ "podman", "container", "exists", name }).code)
  end)
end)

describe("hh killed in mid-task", function()
  it("ends the task, keeps the files, and takes the sandbox over when the room reopens", function()
    local model <close> = Model.start({ { shell = Fixture.LINGER } })
    local folder <close> = fs.scratch()
    local name, file = sandboxes.unique(), folder.path .. "/room.lua"
    local source = [[return { name = %q, sandbox = { backend = "podman", image = "hh-base" },
      agents = { oracle = { host = %q, model = "m", drive = true } } }]]
    fs.write(file, source:format(name, model.host))
    local _ <close> = fiber.defer(function()
      process.run({ "podman", "rm", "--force", "--time", "0", "hh-" .. name })
    end)
    local function running()
      return process.output({ "podman", "top", "hh-" .. name, "args" }) or ""
    end

    local host <close> = process.spawn({ paths.program, file, "--headless", "--json", "--listen", "127.0.0.1:0" })
    local seat <close> = hh.connect(frame.decode(host.stdout:line(4096)).socket)
    assert(seat:command("/ai oracle !linger"))
    wait("the task's command", function()
      return running():find("\nsleep 988")
    end, 120)
    uv.kill(host.pid, "sigkill")
    wait("all but the container's first process to end", function()
      return running():match("^COMMAND%s+/opt/hh/helper init%s*$"), running()
    end)

    local room <close> = hh.room(file)
    assert.equal("", room.sandbox:read("started"))
    assert.equal("ok", room:task("oracle", "again").status)
  end)
end)
