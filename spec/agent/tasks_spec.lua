local Model = require("spec.support.model")
local fiber = require("hh.async.fiber")
local hh = require("hh")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local sandboxes = require("spec.support.sandboxes")
local tables = require("hh.util.tables")
local uv = require("luv")
local wait = require("spec.support.wait")

local function has_member(room, name)
  return tables.map(room.members, function(member)
    return member.name == name or nil
  end)[1]
end

describe("the model hook's question", function()
  it("does not use up a job's time, which runs again after it", function()
    local model = Model.start()
    local _ <close> = fiber.defer(function()
      model:close()
    end)
    local policy = {
      model = function()
        return "ask"
      end,
    }
    local oracle = { host = model.host, model = "m", timeout = 2 }
    local room <close> = hh.room({ sandbox = { backend = "local" }, policy = policy, agents = { oracle = oracle } })
    local _ <close> = room:on("ask", function()
      fiber.sleep(2.2)
      return true
    end)
    model:script({ "Here.", { hang = true } })
    assert.equal("Here.", room:task("oracle", "hello").text)
    assert.matches("timed out after 2 s", room:task("oracle", "again", { timeout = 30 }).text)
  end)
end)

describe("agents in a room", function()
  local model, room
  before_each(function()
    model = Model.start(function()
      return "```sh\ntrue\n```"
    end)
    room = hh.room({
      sandbox = { backend = "local" },
      agents = { oracle = { host = model.host, model = "m", harness = "simple" } },
    })
  end)
  after_each(function()
    room:close()
    model:close()
  end)

  it("say where words go, send nothing unless addressed, and give a question the recent chat", function()
    assert.matches("m at http://" .. model.host, room.chat[1].text, 1, true)
    room:say("oracle, the build is red")
    assert.same({}, model.paths)
    model:script({ "/ai oracle !loop", "/grant oracle" })
    assert.equal("ok", room:ask("oracle", "why?").status)
    assert.equal("ok", room:ask("oracle", "and now?").status)
    assert.matches("the build is red.*why%?", model.requests[1].body.messages[2].content)
    assert.same({ 2, 1 }, { #model.requests, #room.acl.drivers })
  end)

  it("give a question an earlier answer as one message, however slowly it streamed", function()
    model:script({ { text = { "It ", "is ", "the ", "linker." }, pause = 0.4 } })
    room:ask("oracle", "why?")
    room:ask("oracle", "and now?")
    assert.matches("\noracle: It is the linker.\n", model.requests[2].body.messages[2].content, 1, true)
  end)

  it("let a watcher's task act only after the owner's yes", function()
    local bob, answer, asked = room:join("bob"), false, {}
    room:on("ask", function(question)
      table.insert(asked, question.text)
      return answer
    end)
    assert.equal("advised", bob:task("oracle", "no drive, so no question").status)
    room:grant("oracle")
    assert.equal("advised", bob:task("oracle", "first").status)
    answer = true
    assert.equal("ok", bob:task("oracle", "second").status)
    room:grant("bob")
    assert.equal("ok", bob:task("oracle", "third").status)
    assert.same({ "Let bob give oracle this task?\nfirst", "Let bob give oracle this task?\nsecond" }, asked)
  end)

  it("do not let a watcher's queued task ride on a later grant", function()
    local bob = room:join("bob")
    model:script({ { hang = true } })
    assert(room:command("/ai oracle hold the queue"))
    local queued = fiber.spawn(bob.task, bob, "oracle", "sneak")
    wait("the queue", function()
      return model.requests[1] and room:command("/ai list"):find("1 queued")
    end)
    room:grant("oracle")
    model:close()
    assert.matches("Advice only: the owner said no", hh.json.encode(queued:join().events))
  end)

  it("bound the queue, and give each task exactly one done", function()
    local bob, done = room:join("bob"), {}
    room:on("done", function(frame)
      done[frame.task] = (done[frame.task] or "") .. frame.status
    end)
    model:script({ { hang = true } })
    for _ = 1, 32 do
      assert(room:command("/ai what now?"))
    end
    wait("the first question", function()
      return model.requests[1]
    end)
    assert.matches("queue is full", select(2, room:command("/ai one more")))
    assert.equal("Cancelled 0 tasks.", bob:command("/ai cancel"))
    assert.equal("Cancelled 32 tasks.", room:command("/ai cancel"))
    assert.equal("ok", room:ask("oracle", "free again?").status)
    assert.equal(("cancelled"):rep(32), table.concat(done, "", 1, 32))
  end)

  it("end a kicked guest's tasks, and nobody else's", function()
    local bob = room:join("bob")
    model:script({ { hang = true }, { hang = true } })
    assert(bob:command("/ai running"))
    assert(bob:command("/ai queued"))
    assert(room:command("/ai mine"))
    wait("the first question", function()
      return model.requests[1]
    end)
    assert.matches("nothing bars a return", room:command("/kick bob"))
    assert.equal("Cancelled 1 task.", room:command("/ai cancel"))
  end)

  it("count tasks as a guest's own after a reconnection only if a key proves who it is", function()
    for auth, reply in pairs({ key = "Cancelled 1 task.", password = "Cancelled 0 tasks." }) do
      model:script({ { hang = true } })
      local before = assert(room:join("bob", { auth = auth }))
      assert(before:command("/ai wait"))
      before:close()
      local after <close> = assert(room:join("bob", { auth = auth }))
      assert.equal(reply, after:command("/ai cancel"))
      assert(room:command("/ai cancel"))
    end
  end)

  it("keep the last task's log when a question follows", function()
    model:script({ "First answer.", "Task's words.", "Second answer." })
    room:ask("oracle", "one?")
    assert.equal("First answer.", room:command("/ai log"))
    room:task("oracle", "work")
    room:ask("oracle", "two?")
    assert.matches("^[^F]*Task's words.\n\n%[a later question%]\nSecond answer.$", room:command("/ai log"))
  end)

  it("are started and stopped by the owner alone, with the command beating the file", function()
    local bob = room:join("bob")
    assert.matches("only the owner", select(2, bob:command("/ai start rehearsal")))
    assert.matches("only the owner", select(2, bob:command("/ai stop")))
    assert.matches("oracle is taken", select(2, room:command("/ai start oracle")))
    assert(room:command("/ai start allow goose oracle as twin"))
    assert(room:command("/ai start rehearsal plain"))
    assert.matches(
      "rehearsal: rehearsal, simple harness; advises only.*twin: m at %S+, goose harness; has drive",
      room:command("/ai list")
    )
    assert.matches("Models: m, other", room:command("/ai models twin"))
    assert.matches("Name the agent", select(2, room:command("/ai !ls")))
    assert.matches("Did you mean twin", select(2, room:command("/ai twni !ls")))
    assert(room:command("/ai stop twin"))
    assert.same({ nil, 1 }, { has_member(room, "twin"), #room.acl.drivers })
  end)

  it("take a word that names a profile and a harness for the profile, unless another word names that", function()
    local _ <close> = sandboxes.configure("models.toml", ('[claude]\nmodel = "own"\nhost = "%s"'):format(model.host))
    for words, expected in pairs({
      ["claude"] = "own at %S+, goose",
      ["simple claude"] = "own at %S+, simple",
      ["claude claude"] = "own at %S+, claude",
      ["claude oracle"] = "m at %S+, claude",
    }) do
      assert(room:command(("/ai start %s as twin"):format(words)))
      assert.matches("twin: " .. expected .. " harness", room:command("/ai list"))
      assert(room:command("/ai stop twin"))
    end
    assert.matches("PROFILE", select(2, room:command("/ai start claude oracle simple")))
  end)

  it("refuse a done from anyone but the task's own agent", function()
    local bob = room:join("bob")
    room:grant("bob")
    model:script({ { hang = true } })
    assert(room:command("/ai oracle wait"))
    local id = room:wait("step").task
    bob.send({ _ai = "done", task = id, status = "ok" })
    assert.matches("Only an agent", bob.chat[#bob.chat].text)
    assert.matches("working on", room:command("/ai list"))
  end)
end)

describe("the local shell", function()
  it("does not show hh's own environment, where keys are, to the room", function()
    uv.os_setenv("HH_SPEC_KEY", "secret")
    local room <close> = hh.room({ sandbox = { backend = "local" } })
    uv.os_unsetenv("HH_SPEC_KEY")
    room:type('echo "key=[$HH_SPEC_KEY] $((1 + 1))"\n')
    assert.equal("", room:expect("key=%[(%a*)%] 2"))
  end)
end)

describe("hh agent", function()
  it(
    "adds an agent with the profile of its own environment, rejoins a reopened room, and leaves when stopped",
    function()
      local model <close> = Model.start({ { shell = "echo hi >made" }, "Made." })
      local file = { name = sandboxes.unique(), sandbox = { backend = "podman", image = "hh-base" } }
      local room = hh.room(file)
      local agent <close> = assert(
        process.spawn(
          { paths.program, "agent", "--room", file.name, "--name", "far", "--model", "m", "--max-turns", "4" },
          { env = { OLLAMA_HOST = model.host } }
        )
      )
      local _ <close> = fiber.defer(function()
        room:close()
      end)
      local function joined()
        return has_member(room, "far")
      end
      wait("the agent", joined)
      room:grant("far")
      assert.equal("Made.", room:task("far", "make it").text)
      assert.equal("hi\n", room.sandbox:read("made"))

      room:close()
      room = hh.room({ name = file.name })
      wait("the agent to come back", joined)
      assert.equal("advised", room:task("far", "again").status)
      assert(room:command("/ai stop far"))
      assert.equal(0, agent:wait())
    end
  )
end)
