-- The terminal that opens a room, `hh attach` and `hh stop`, as real processes on real ptys.
local Hosted = require("spec.support.hosted")
local Opened = require("spec.support.opened")
local Viewer = require("spec.support.viewer")
local engines = require("spec.support.engines")
local fs = require("hh.util.fs")
local heard = require("spec.support.heard")
local hh = require("hh")
local output = require("hh.cli.host.output")
local paths = require("hh.util.paths")
local uv = require("luv")
local wait = require("spec.support.wait")

local LOCAL = 'sandbox = { backend = "local" }'
local exited = Opened.exited

describe("the terminal that opened a room", function()
  it("drives, follows a resize, and asks before it closes a sandbox", function()
    local opened <close> = Opened.new(LOCAL)
    local alice = opened:host()
    alice:see("no isolation"):press("f2"):see("DRIVING"):resize(30, 160)
    alice:see("1 here"):type("stty size\r"):see("28 99")
    alice:press("f2"):type("\4"):see("Close the room?"):type("y")
    exited(alice, 0)
    assert.is_false(opened:is_open())
  end)

  for _, name in ipairs({ "sigterm", "sigint" }) do
    it("closes the room on " .. name, function()
      local opened <close> = Opened.new()
      local alice = opened:host()
      Opened.signal_at(alice, name)
      exited(alice:see("The room has closed."), 0)
      assert.is_false(opened:is_open())
    end)
  end

  for _, name in ipairs({ "sighup", "sigquit" }) do
    it("leaves the room open on " .. name, function()
      local opened <close> = Opened.new()
      local alice = opened:host()
      Opened.signal_at(alice, name)
      exited(alice, 0)
      opened:attach():see("alice is back.")
    end)
  end

  it("shows a start-up error, with status 1", function()
    for fields, cause in pairs({
      ["sandbx = {}"] = 'the nearest is "sandbox"',
      ['policy = "bad.lua"'] = "bad.lua:1:",
    }) do
      local opened <close> = Opened.new(fields, { ["config/hh/bad.lua"] = "return { join = }" })
      local alice = opened:terminal({ "host" })
      exited(alice, 1)
      assert.matches(cause, alice.running.output, 1, true)
    end
    local opened <close> = Opened.new()
    opened:host()
    exited(opened:terminal({ "host" }):see("is open already"), 1)
  end)

  it("says so when the room's process is killed", function()
    local opened <close> = Opened.new()
    local alice = opened:host()
    opened:signal("sigkill")
    exited(alice:see("the room's process ended with status 137"), 137)
  end)

  it("keeps a plugin's output off the screen, in a private log with a bound", function()
    local opened <close> = Opened.new([[commands = {
      noisy = function() print("by print") io.write("by write\n") os.execute("echo by a child >&2") return "Done." end,
      flood = function() for i = 1, 3000 do print(i, ("x"):rep(1000)) end end,
    }]])
    local alice = opened:host():type("/noisy\r"):see("Done.")
    assert.matches("by print\nby write\nby a child\n", opened:log())
    assert.not_matches("by ", alice.running.output)
    alice:type("/flood\r")
    wait("the log to keep only its end", function()
      return opened:log():find("\n3000\t") and #opened:log() <= 2 << 20
    end)
    assert.equal(fs.PRIVATE_FILE, uv.fs_stat(output.log_path(opened.name)).mode & 511)
  end)
end)

describe("a room that its owner has left", function()
  it("tells guests, keeps what was for the owner, and is offered by a bare hh", function()
    local opened <close> = Opened.new('commands = { boom = function() error("kept for alice") end }')
    opened.project.env.XDG_STATE_HOME = opened.project.path -- so that no other room is on offer
    local alice = opened:terminal({}):see("F1 help")
    local socket = opened.project.path .. "/hh" .. paths.runtime(opened.name .. ".sock"):sub(#paths.state() + 1)
    local bob <close> = hh.connect(socket, { name = "bob" })
    exited(alice:type("/detach\r"):see("`hh attach " .. opened.name .. "` returns"), 0)
    heard(bob, "alice is away.")
    assert.matches("/boom failed with an error, which the owner can see", select(2, bob:command("/boom")))
    bob.send({ _room = "close" })
    heard(bob, "Only the owner closes the room.")

    exited(opened:terminal({}):see("Open already: " .. opened.name):type("n\r"):see("is open already. Use"), 1)
    alice = opened:terminal({}):see("Enter attaches"):type("\r"):see("F1 help"):see("kept for alice")
    heard(bob, "alice is back.")
    local stopped = opened.project:hh({ "stop" })
    assert.same({ 0, ("Room %s has closed.\n"):format(opened.name) }, { stopped.code, stopped.stdout })
    exited(alice:see("The room has closed."), 0)
  end)

  it("still has the task, the guest and the files after its terminal is killed", function()
    engines.podman():close()
    local opened <close> = Opened.new([[
      sandbox = { backend = "podman", image = "hh-base" },
      members = { bob = { drive = true } },
      agents = { oracle = { provider = "rehearsal", drive = true } }]])
    local alice = opened:host({ HH_PASSWORD = "a spec's password" }):see("is ready", 300)
    local owner <close> = hh.connect(opened.name)
    local door = { invite = owner:command("/invite"):match("hh1:%S+"), password = "a spec's password" }
    owner:close()
    local bob <close> = Viewer.ssh(door, "bob", { rows = 50, cols = 160 }):see("F1 help")
    alice:type("/ai !echo early >first; until [ -e go ]; do sleep 0.1; done; echo late >second\r")
    bob:press("f2"):see("DRIVING"):type("until cat first; do sleep 0.1; done 2>&-\r"):see("\nearly", 60)
    bob:type("echo half-a-"):see("half-a-")

    alice:close()
    bob:see("alice is away."):type("line >third; cat third\r"):see("\nhalf-a-line")
    alice = opened:attach():see("bob"):see("half-a-line")
    local again <close> = hh.connect(opened.name)
    local done = hh.spawn(again.wait, again, "done")
    bob:see("alice is back."):type("touch go\r")
    assert.equal("ok", done:join().status)
    alice:press("f2"):see("DRIVING"):type("clear; cat first second third | xargs\r"):see("early late half-a-line")
  end)
end)

describe("hh attach", function()
  it("is the owner's screen, and leaves the room open", function()
    local hosted <close> = Hosted.open({ sandbox = { backend = "local" } })
    local opened <close> = Opened.new()
    local alice = opened:terminal({ "attach", hosted.room.name })
    alice:see("alice owner"):press("f2"):see("DRIVING"):resize(30, 160)
    alice:see("1 here"):type("seq 300000; stty size\r"):see("28 99"):press("f2"):type("/quit\r")
    exited(alice, 0)
    assert.equal("ready", hosted.room.status.state)
  end)

  it("restores the terminal on a signal, and when the room closes", function()
    local opened <close> = Opened.new()
    opened:host()
    local first, second = opened:attach(), opened:attach()
    Opened.signal_at(first, "sigterm")
    exited(first, 143)
    opened:signal("sigterm")
    exited(second:see("The room has closed."), 0)
  end)

  it("names a room that is not open", function()
    local opened <close> = Opened.new()
    exited(opened:terminal({ "attach", opened.name }):see("hh: "), 1)
  end)
end)

describe("hh stop", function()
  it("names a room that is not open, and leaves a script's room alone", function()
    local opened <close> = Opened.new()
    assert.equal(1, opened:stop().code)
    local room <close> = hh.room({ name = opened.name })
    local result = opened:stop()
    assert.equal(1, result.code)
    assert.matches("a script holds it", result.stderr)
    assert(room:command("/who"))
  end)
end)
