-- Where a screen's keys go when another terminal takes the place of the one that it drives.
local Stage = require("spec.support.stage")
local bounds = require("spec.support.bounds")

describe("a driver whose view is moved", function()
  local stage, terminals, alice, typed, unhurried
  local function open(options)
    local terminal = terminals:open(options)
    terminal.exit_code = 0 -- it takes keys with no program
    function terminal.type(_, bytes)
      typed[options.name] = (typed[options.name] or "") .. bytes
    end
    return terminal
  end
  local function view()
    return stage.house.views:of((next(stage.room.members.alice.clients)))
  end
  local function all_typed()
    alice:type("ping\r"):see("│ ping")
    return typed
  end

  before_each(function()
    unhurried = bounds.lowered("hh.ui.session", "STRAY_SECONDS", 1, -1) -- as if they paused before each key
    stage, typed = Stage.new():start(), {}
    terminals, alice = stage.house.terminals, stage:join("alice")
  end)
  after_each(function()
    local _ <close> = unhurried
    stage:close()
  end)

  it("is not handed their own shell when the terminal closes, however long they had paused", function()
    open({ name = "alice", owner = "alice" })
    local shared = open({ name = "shared" })
    stage.house.views:watch(view(), shared)
    alice:press("f2"):see("DRIVING")
    terminals:close(shared)
    alice:see("This terminal is your own")
    assert.is_nil(all_typed().alice)
  end)

  it("loses the keyboard when a command of their own moves them later", function()
    alice:press("f2"):see("DRIVING")
    stage.house.views:watch(view(), open({ name = "slow" }))
    alice:lose("DRIVING")
    assert.same({}, all_typed())
  end)

  it("does not go on typing into a root shell that covers main", function()
    alice:press("f2"):see("DRIVING")
    open({ name = "root", account = "root" })
    alice:lose("DRIVING")
    assert.same({}, all_typed())
  end)

  it("has the rest of a paste dropped", function()
    alice:press("f2"):see("DRIVING"):type("\27[200~begun")
    stage:reads("begun")
    stage.house.views:lead(stage.room.members.alice, open({ name = "other" }), "hh")
    alice:type("rest\r\27[201~")
    assert.same({}, all_typed())
  end)

  it("keeps the keyboard when their own key moves them", function()
    open({ name = "other" })
    alice:press("f2"):see("DRIVING"):see("other"):type("\27[17~here"):press("f2")
    assert.same({ other = "here" }, all_typed())
  end)
end)
