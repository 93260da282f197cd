-- What is particular to Multipass, against the stand-in in spec/support/multipass/.
local engines = require("spec.support.engines")
local fs = require("hh.util.fs")
local hh = require("hh")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local sandboxes = require("spec.support.sandboxes")
local wait = require("spec.support.wait")

local sh, refusal, told, has = sandboxes.sh, sandboxes.refusal, sandboxes.told, sandboxes.has

describe("Multipass", function()
  local held, engine

  local function machines()
    return fs.list(engine.state .. "/vms")
  end

  before_each(function()
    engine = engines.multipass()
    held = { engine, sandboxes.without_toolchain(), sandboxes.without_goose() }
  end)

  after_each(function()
    sandboxes.release(held)
  end)

  it("refuses what it cannot enforce, a wrong image, and a VM that hh did not make", function()
    local room <close> = hh.room({ name = "mine" })
    has(refusal(room, "/sbx multipass allowlist"), "cannot enforce")
    has(refusal(room, "/sbx multipass 3.1"), "Unable to find an image")
    assert.same({}, machines())
    engine:output({ "multipass", "launch", "--name", "hh-mine" })
    has(refusal(room, "/sbx multipass"), "that hh did not make")
    room:close()
    assert(process.output({ paths.program, "clean", "--yes", "multipass" }))
    assert.same({ "hh-mine" }, machines())
  end)

  it("keeps one clone for a label, and the earlier one when a save fails", function()
    local room <close> = hh.room({ sandbox = { backend = "multipass", limits = { cpus = 1.5, files = 300 } } })
    has(told(room), "does not enforce sandbox.limits.files.")
    has(refusal(room, "/sbx save work --local"), "no portable snapshots")
    for _, version in ipairs({ "first", "second" }) do
      sh(room, "echo " .. version .. " >note")
      assert(room:command("/sbx save work"))
    end
    sh(room, "echo third >note")
    assert(fs.write(engine.state .. "/fail-clone", "No space left on device"))
    has(refusal(room, "/sbx save work"), "No space left")
    fs.remove(engine.state .. "/fail-clone")
    assert.same({ "third", 2 }, { sh(room, "cat note"), #machines() })
    assert(room.sandbox:load("work"))
    assert.equal("second", sh(room, "cat note"))
    assert(room:command("/sbx forget work"))
    room:close()
    assert.same({}, machines())
  end)

  it("reconnects through the spinner of an exec that has to start the VM", function()
    local room <close> = hh.room({ name = "spun", sandbox = { backend = "multipass" } })
    sh(room, "echo kept >note")
    engine:output({ "multipass", "stop", "hh-spun" })
    wait("the link", function()
      return told(room):find("is back"), told(room)
    end)
    assert.equal("kept", sh(room, "cat note"))
  end)

  it("gets the end of a burst from a command, and from an agent's program, which leaves nothing running", function()
    local burst = "dd if=/dev/zero bs=20000 count=1 status=none; echo"
    local harness = [[return { run = function(work)
      local running <close> = assert(work.spawn({ "sh", "-c", "setsid -f sleep 986 >/dev/null 2>&1; %s; cat" }))
      local size = #running.stdout:line(30000)
      running:close()
      local left
      repeat left = work.exec({ "pgrep", "-x", "sleep", "-U", tostring(work.lease.uid) }) until left.code == 1
      return "ok", ("%%d %%d"):format(size, work.exec({ "sh", "-c", "exit 7" }).code)
    end }]]
    local _ <close> = sandboxes.configure("harness/bursts.lua", harness:format(burst))
    local oracle = { provider = "rehearsal", harness = "bursts", drive = true, timeout = 30 }
    local room <close> = hh.room({ sandbox = { backend = "multipass" }, agents = { oracle = oracle } })
    for _ = 1, 5 do
      assert.equal(20001, #assert(room.sandbox:exec({ "sh", "-c", burst }, { timeout = 20 })).stdout)
    end
    local result = room:task("oracle", "go")
    assert.same({ "ok", "20000 7" }, { result.status, result.text })
  end)

  it("takes over the VM of a room that was killed", function()
    sandboxes.crash("crashed", 'backend = "multipass"')
    local room <close> = hh.room({ name = "crashed", sandbox = { backend = "multipass" } })
    assert.equal("kept", sh(room, "cat note"))
  end)

  it("stops the VM of a room that sleeps, even after a crash, and copies nothing", function()
    local file = { name = "thesis", sandbox = { backend = "multipass", persist = true } }
    hh.room(file):close()
    sandboxes.crash("thesis", 'backend = "multipass", persist = true')
    hh.room(file):close()
    assert.same({ { "hh-thesis" }, "Stopped\n" }, { machines(), fs.read(engine.state .. "/vms/hh-thesis") })
    local room <close> = hh.room(file)
    assert.equal("kept", sh(room, "cat note"))
    assert(room:command("/sbx stop discard"))
  end)
end)
