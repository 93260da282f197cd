-- The room holds each task's state, lets one task at a time act in a workspace, and works around each call.
local fiber = require("hh.async.fiber")
local heard = require("spec.support.heard")
local hh = require("hh")
local sandboxes = require("spec.support.sandboxes")
local tables = require("hh.util.tables")
local wait = require("spec.support.wait")

describe("a task's state", function()
  local room, configured, released
  local harness = {}
  package.loaded["spec.agent.states"] = harness

  local function hold(word)
    wait("the spec's word", function()
      return released[word]
    end)
  end

  -- The state frames that someone who comes now gets, by task, and those that follow, in `later`.
  local function newcomer()
    local states, later = {}, nil
    assert(room.room:join({ name = sandboxes.unique() }, function(frame)
      if frame._ai == "state" and later then
        table.insert(later, frame.state)
      elseif frame._ai == "state" then
        states[frame.task] = frame
      end
    end))
    later = {}
    return states, later
  end

  local function await_state(id, state)
    wait(("task %d to be %s"):format(id, state), function()
      return tables.at(room:tasks(), id, "state") == state, room:command("/tasks")
    end)
  end

  before_each(function()
    released = {}
    function harness.run(work)
      hold(work.text)
    end
    configured = sandboxes.configure(
      "harness/given.lua",
      [[local given = require("spec.agent.states")
      return { asks = true, run = function(work) return "ok", given.run(work) or "ran" end }]]
    )
    local agent = { provider = "rehearsal", harness = "given", drive = true }
    room = hh.room({ owner = "alice", sandbox = { backend = "local" }, agents = { oracle = agent, sage = agent } })
  end)

  after_each(function()
    local _ <close> = configured
    room:close()
  end)

  it("reaches a screen that comes late, with its plan, its steps and the output so far", function()
    function harness.run(work)
      hold("think")
      work.report:plan({ { text = "Build" } })
      work.report:tool("shell", "$ false", nil, { call = "a" })
      work.report:tool("shell", "$ make", nil, { call = "b" })
      work.report:result("", { call = "a", code = 1, failed = true })
      work.report:output("b", "cc a.c\n")
      hold("run")
      work.report:result("", { call = "b", code = 0 })
    end
    assert(room:command("/ai oracle !build it"))
    await_state(1, "thinking")
    local early, later = newcomer()
    assert.same(
      { "thinking", "oracle", "alice", "build it" },
      { early[1].state, early[1].name, early[1].from, early[1].text }
    )
    released.think = true
    repeat
    until room:wait("step").kind == "output"
    local late = newcomer()[1]
    assert.same({ "running", "[ ] Build" }, { late.state, late.plan })
    assert.same({
      { call = "a", text = "$ false", state = "failed", code = 1 },
      { call = "b", text = "$ make", state = "running", output = "cc a.c\n" },
    }, late.steps)
    released.run = true
    await_state(1, "done")
    assert.same({ { "running", "thinking", "done" }, "ok" }, { later, newcomer()[1].status })
    assert.same({ "a", "b", "a", "b" }, tables.pluck(room.chat, "call"))
  end)

  it("shows a task that is queued, and one that waits for a yes, and each can be stopped", function()
    local bob = assert(room:join("bob"))
    room:on("ask", function() end)
    assert(
      room:command("/ai oracle !first") and room:command("/ai oracle !second") and bob:command("/ai oracle !third")
    )
    await_state(3, "asking")
    local states = newcomer()
    assert.same({ "queued", 1, "asking" }, { states[2].state, states[2].behind, states[3].state })
    assert.matches("!second · queued\n3  bob to oracle: !third · waiting for a yes$", bob:command("/tasks"))
    assert(bob:command("/ai cancel oracle 3") and room:command("/ai cancel oracle 2"))
    await_state(1, "thinking")
    assert.same({ "cancelled", "cancelled" }, tables.pluck(room:tasks(), "status"))
  end)

  it("fits in a frame, however many steps there are", function()
    function harness.run(work)
      for count = 1, 4000 do
        work.report:tool("shell", count .. ('"'):rep(300))
        work.report:result("", {})
      end
      hold("end")
    end
    assert(room:command("/ai oracle !go"))
    heard(room, '4000"')
    local late = newcomer()[1]
    assert.same({ 4000, true }, { late.earlier + #late.steps, #hh.json.encode(late) < 1024 * 1024 })
  end)

  it("is done once its agent has gone", function()
    assert(room:command("/ai oracle !first"))
    await_state(1, "thinking")
    assert(room:command("/kick oracle"))
    await_state(1, "done")
    assert.equal("cancelled", newcomer()[1].status)
  end)

  it("waits for the workspace while another agent's task acts, and says so", function()
    function harness.run(work)
      assert(work.permit({ kind = "execute", command = "touch" }))
      work.exec({ "touch", work.text })
      hold(work.text)
    end
    local first = fiber.spawn(room.task, room, "oracle", "first")
    await_state(1, "thinking")
    assert(room:command("/ai sage !stopped"))
    await_state(2, "waiting")
    heard(room, "Waiting for the workspace: oracle's task 1 is at work there.")
    assert(room:command("/ai cancel sage"))
    assert.equal("ok", room:ask("sage", "a question needs no workspace").status)
    local second = fiber.spawn(room.task, room, "sage", "second")
    await_state(4, "waiting")
    assert.equal(1, newcomer()[4].behind)
    released.first, released.second = true, true
    assert.same({ { "first" }, { "second" } }, { first:join().files, second:join().files })
    sandboxes.lacks(room, "stopped")
  end)

  it("only advises if its agent lost drive while it waited for the workspace", function()
    assert(room:command("/ai oracle !first"))
    await_state(1, "thinking")
    local second = fiber.spawn(room.task, room, "sage", "second")
    await_state(2, "waiting")
    assert(room:revoke("sage"))
    released.first, released.third = true, true
    assert.same({ "advised", "ok" }, { second:join().status, room:task("oracle", "third").status })
  end)

  it("has the room's steps run around each call, in order, and around one that was stopped", function()
    local order, step = {}, {}
    for _, method in ipairs({ "before", "before_call", "after_call", "after" }) do
      step[method] = function(_, _, call)
        fiber.sleep(0.01)
        table.insert(order, method .. (call and " " .. call.id or ""))
      end
    end
    room.house.agents:around(step)
    function harness.run(work)
      for _, id in ipairs({ "a", "b" }) do
        work.report:tool("shell", "$ true", nil, { call = id })
        assert(work.permit({ id = id, kind = "execute", command = "true" }))
        table.insert(order, "run " .. id)
        hold(id)
        work.report:result("", { call = id })
      end
    end
    released.a = true
    assert(room:command("/ai oracle !go"))
    wait("the second call", function()
      return tables.find(order, "run b")
    end)
    assert(room:command("/ai cancel oracle"))
    local wanted = "before, before_call a, run a, after_call a, before_call b, run b, after_call b, after"
    assert.equal(wanted, table.concat(order, ", "))
  end)
end)
