-- An agent that is an outside program, on the control socket.
local control = require("hh.doors.control")
local fiber = require("hh.async.fiber")
local frames = require("hh.doors.frames")
local hh = require("hh")
local sandboxes = require("spec.support.sandboxes")
local sys = require("hh.core.sys")
local tables = require("hh.util.tables")
local wait = require("spec.support.wait")

describe("an outside program", function()
  local name, room, stream, read

  local function send(frame)
    frames.send(stream, frame)
  end

  -- The next frame that has this value in that field.
  local function expect(field, value)
    return assert(fiber.timeout(30, function()
      for frame in read do
        if frame[field] == value then
          return frame
        end
      end
    end))
  end

  local function connect(hello)
    stream = assert(control.connect(name, tables.merge({ kind = "agent" }, hello)))
    read = frames.reader(stream)
  end

  before_each(function()
    name = sandboxes.unique()
    room = hh.room({ name = name, sandbox = { backend = "local" } })
    connect({ name = "far" })
    expect("_room", "welcome")
  end)

  after_each(function()
    stream:close()
    room:close()
  end)

  it("answers a question, with events of its own", function()
    local asking = fiber.spawn(room.ask, room, "far", "why?")
    local question = expect("_ai", "question")
    assert.equal("why?", question.text)
    send({ _ai = "event", task = question.task, kind = "text", text = "\27[2JBecause.", secret = 1 })
    send({ _ai = "done", task = question.task, status = "ok", text = "Because." })
    local result = asking:join()
    assert.same({ "ok", "Because." }, { result.status, result.text })
    assert.same(
      { { _ai = "event", name = "far", task = question.task, kind = "text", text = "Because." } },
      result.events
    )
  end)

  it("gets one task at a time, and is told why one may not act", function()
    local bob = assert(room:join("bob"))
    local _ <close> = sandboxes.answering(room, false)
    assert(room:command("/ai far !first"))
    local first = expect("_ai", "task")
    assert.equal("I do not have drive (/grant far)", first.refusal)
    assert(room:grant("far") and bob:command("/ai far !second"))
    send({ _room = "ping" })
    for frame in read do
      assert.not_equal("task", frame._ai)
      if frame._room == "pong" then
        break
      end
    end
    send({ _ai = "done", task = first.task, status = "advised" })
    assert.matches("the owner said no", expect("_ai", "task").refusal)
  end)

  it("may not act where calls must be judged", function()
    assert(room:grant("far", "ask") and room:command("/ai far !go"))
    assert.matches("cannot ask before a call", expect("_ai", "task").refusal)
  end)

  it("has its task checkpointed and steered, and can ask the owner", function()
    local _ <close> = sandboxes.answering(room, true)
    assert(room:grant("far"))
    local running = fiber.spawn(room.task, room, "far", "make it")
    local task = expect("_ai", "task")
    assert.is_nil(task.refusal)
    local steering = fiber.spawn(room.command, room, "/ai steer faster")
    local query = expect("about", "steer")
    send({ _ai = "reply", id = query.id, ok = false, text = "Too late." })
    assert.same({ "faster", "Too late." }, { query.text, select(2, steering:join()) })
    send({ _ai = "confirm", task = task.task, text = "sure?" })
    assert.is_true(expect("_ai", "confirmed").yes)
    send({ _sbx = "input", b64 = sys.base64("touch made\r") })
    wait("the file", function()
      return room.sandbox:read("made")
    end)
    send({ _ai = "done", task = task.task, status = "ok" })
    running:join()
    wait("the checkpoint", function()
      return (room:command("/diff") or ""):find("made")
    end)
  end)

  it("gets exactly one done when it is revoked and says nothing, or leaves", function()
    local done = {}
    room:on("done", function(frame)
      table.insert(done, frame.text)
    end)
    assert(room:grant("far") and room:command("/ai far !one") and room:command("/ai far !two"))
    local first = expect("_ai", "task")
    assert(room:revoke("far"))
    assert.same({ _ai = "cancel", task = first.task, text = "its drive was revoked" }, expect("_ai", "cancel"))
    assert.equal("two", expect("_ai", "task").text)
    send({ _ai = "done", task = first.task, status = "ok", text = "late" })
    stream:close()
    wait("the second done", function()
      return done[2]
    end)
    assert.same({ "Stopped: its drive was revoked.", "far left the room." }, done)
  end)

  it("is refused a profile that `hh agent` would not send", function()
    local good = { provider = "openai", url = "http://127.0.0.1:1", model = "m", harness = "simple" }
    good.max_turns, good.timeout = 1, 1
    for said, profile in pairs({
      ['has no "provider"'] = 7,
      ["starts with http"] = tables.merge(good, { url = "ftp://127.0.0.1" }),
      ["header's value"] = tables.merge(good, { key = "a\nb" }),
      ["nonesuch"] = tables.merge(good, { harness = "nonesuch" }),
    }) do
      stream:close()
      connect({ name = "other", profile = profile })
      assert.matches(said, expect("_room", "bye").text, 1, true)
    end
  end)
end)
