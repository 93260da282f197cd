-- A task that meets its conversation at a bad moment. spec/e2e/conversation_spec.lua has the real agents.
local Model = require("spec.support.model")
local bounds = require("spec.support.bounds")
local fiber = require("hh.async.fiber")
local hh = require("hh")
local sandboxes = require("spec.support.sandboxes")
local tables = require("hh.util.tables")
local wait = require("spec.support.wait")

describe("a kept conversation", function()
  local room, configured
  local harness = {}
  package.loaded["spec.agent.harness"] = harness

  before_each(function()
    harness.opened, harness.runs, harness.open, harness.run, harness.stale = 0, 0, os.time, nil, nil
    configured = sandboxes.configure(
      "harness/kept.lua",
      [[local given = require("spec.agent.harness")
      return {
        open = function(place)
          given.opened, given.profile = given.opened + 1, place.profile
          return given.open()
        end,
        stale = function() return given.stale end,
        session_files = { "sessions" },
        run = function(work)
          given.runs = given.runs + 1
          return "ok", given.run and given.run(work) or "ran"
        end,
      }]]
    )
    local oracle = { provider = "rehearsal", harness = "kept" }
    room = hh.room({ sandbox = { backend = "local" }, agents = { oracle = oracle } })
  end)

  after_each(function()
    local _ <close> = configured
    room:close()
  end)

  it("is given up by a revoke while it starts, and the task that waited for it only advises", function()
    harness.open = fiber.forever
    assert(room:grant("oracle"))
    local running = fiber.spawn(room.task, room, "oracle", "go")
    room:wait("step")
    assert(room:revoke("oracle"))
    assert.same({ "advised", 0 }, { running:join().status, harness.runs })
  end)

  it("does not act for a guest who lost drive while it started", function()
    local bob, release = assert(room:join("bob")), nil
    local asked <close> = sandboxes.answering(room, false)
    function harness.open()
      return wait("the spec's word", function()
        return release
      end)
    end
    assert(room:grant("oracle") and room:grant("bob"))
    local running = fiber.spawn(bob.task, bob, "oracle", "go")
    room:wait("step")
    assert(room:revoke("bob"))
    release = true
    assert.same({ "advised", 0, 1 }, { running:join().status, harness.runs, #asked })
  end)

  it("starts again once its model has been pulled, and not when the server has a bad moment", function()
    local clock <close> = bounds.clock()
    local model <close> = Model.start()
    local function sizes()
      assert.equal("ran", room:task("local", "go").text)
      return { harness.opened, harness.profile.context, harness.profile.vision }
    end
    model.ollama = {}
    assert(room.house.agents:start("local", { host = model.host, model = "m", harness = "kept" }))
    assert(room:grant("local"))
    assert.same({ 1, 32768, false }, sizes())
    model.ollama = { m = { trained = 8192, capabilities = { "vision" } } }
    clock:skip(61)
    assert.same({ 2, 8192, true }, sizes())
    model:close()
    clock:skip(3601)
    assert.same({ 2, 8192, true }, sizes())
    assert.is_true(require("hh.model").sees(room.house.agents.bridges["local"].profile))
  end)

  it("keeps its files through a change of harness, and loses them with /ai reset", function()
    local bridge = room.house.agents.bridges.oracle
    local function home_after_task()
      assert.equal("ok", room:task("oracle", "true").status)
      return sandboxes.sh(room, "echo $(ls ~)", { member = "oracle" })
    end
    assert(room:grant("oracle"))
    assert.equal("", home_after_task())
    sandboxes.sh(room, "cd; mkdir sessions; touch own sessions/1; chmod 500 sessions", { member = "oracle" })
    bridge:use(tables.merge(bridge.profile, { harness = "simple" }))
    assert.equal("own sessions", home_after_task())
    assert(room:command("/ai reset"))
    assert.equal("own", home_after_task())
  end)

  it("fails a task with its harness's words if it cannot start, and tries again at the next", function()
    function harness.open()
      return nil, "failed", "No luck."
    end
    assert(room:grant("oracle"))
    assert.equal("No luck.", room:task("oracle", "go").text)
    harness.open = os.time
    assert.equal("ran", room:task("oracle", "go").text)
  end)

  it("is begun once for each task when its harness always calls it stale", function()
    harness.stale = "it is old"
    assert(room:grant("oracle"))
    assert.equal("ok", room:task("oracle", "one").status)
    local before = harness.opened
    assert.equal("ok", room:task("oracle", "two").status)
    assert.equal(before + 1, harness.opened)
  end)

  it("outlasts a harness's error, which ends that task alone", function()
    assert(room:grant("oracle"))
    function harness.run()
      error("oops")
    end
    assert.matches("The agent has a bug: .*oops", room:task("oracle", "one").text)
    harness.run = nil
    assert.same({ "ran", 1 }, { room:task("oracle", "two").text, harness.opened })
  end)

  it("has its gate shut the moment that a task stops, while the harness still winds up", function()
    local statuses = {}
    function harness.run(work)
      local function ask()
        table.insert(statuses, hh.http({ url = work.lease.gate .. "/v1/models" }).status)
      end
      local _ <close> = fiber.defer(ask)
      ask()
      fiber.forever()
    end
    assert(room:grant("oracle") and room:command("/ai !go"))
    wait("the first request", function()
      return statuses[1]
    end)
    assert(room:command("/ai cancel"))
    assert.same({ 200, 403 }, statuses)
  end)
end)
