local Pacer = require("hh.terminal.pacer")
local Stage = require("spec.support.stage")
local Stream = require("hh.async.stream")
local fiber = require("hh.async.fiber")
local uv = require("luv")
local wait = require("spec.support.wait")

describe("pacing", function()
  it("paints an echo without waiting, the driver's first", function()
    local stage <close> = Stage.new():start()
    local bob, alice = stage:join("bob"), stage:join("alice")
    alice:press("f2"):see("DRIVING"):type("x")
    stage:reads("x")
    local order = {}
    for name, viewer in pairs({ alice = alice, bob = bob }) do
      local send = viewer.stream.transport.send
      viewer.stream.transport.send = function(bytes)
        order[#order + 1] = bytes:find("#") and name or nil
        send(bytes)
      end
    end
    stage:print("#")
    stage.house.terminals.events:wait("changed")
    assert.same({ "alice", "bob" }, order)
  end)

  it("passes over a viewer who is behind, and ends them on the right screen", function()
    local stage <close> = Stage.new():start()
    local alice, bob = stage:join("alice"), stage:join("bob")
    bob.stalled = true
    for round = 1, 40 do
      stage:print((("%d "):format(round):rep(700)) .. "\r\nend " .. round)
      alice:see("end " .. round)
    end
    assert.is_false(bob:has("end 40"))
    assert.is_true(bob.backlog < 20 * 1024)
    bob.stalled, bob.backlog = false, 0
    bob.stream:sent()
    bob:see("end 40")
  end)

  it("paints a browser less often in a flood, and ends it on the right screen", function()
    local scope <close> = fiber.scope()
    local pacer, typist, lines, seen = Pacer.new(scope), { browser = true }, 0, {}
    local stream = Stream.new({
      backlog = function()
        return 0
      end,
    })
    local function watch(client)
      seen[client] = {}
      return pacer:watch(client, stream, function()
        table.insert(seen[client], lines)
      end)
    end
    local plain = {}
    local _ <close> = watch(typist)
    local _ <close> = watch(plain)
    pacer:typed(typist)
    repeat
      lines = lines + 1
      pacer:changed(4096)
      fiber.sleep(0.001)
    until #seen[plain] == 24
    assert.is_true(#seen[typist] > 10 and #seen[typist] < 20, #seen[typist])
    wait("the last paint", function()
      return seen[typist][#seen[typist]] == lines
    end)
  end)

  it("leaves no timer running once the room is idle", function()
    local function timers()
      local count = 0
      uv.walk(function(handle)
        count = count + (handle:get_type() == "timer" and handle:is_active() and 1 or 0)
      end)
      return count
    end
    local before = timers()
    local stage <close> = Stage.new():start()
    local alice = stage:join("alice")
    stage:print("hello")
    alice:see("hello")
    wait("the timers to stop", function()
      return timers() == before
    end)
  end)
end)
