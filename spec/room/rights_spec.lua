local Stage = require("spec.support.stage")
local fiber = require("hh.async.fiber")
local heard = require("spec.support.heard")
local hh = require("hh")
local random = require("spec.support.random")
local sys = require("hh.core.sys")
local wait = require("spec.support.wait")

local KEYS = { "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5" }

describe("rights", function()
  it("are given and taken by the owner, and dropped by their holder", function()
    local room <close> = hh.room({ owner = "alice" })
    local bob, carol = assert(room:join("bob")), assert(room:join("carol"))
    assert(room:grant("bob"))
    assert.same({ "alice", "bob" }, carol.acl.drivers)
    assert.matches("only the owner", select(2, bob:grant("carol")))
    assert.matches("only the owner", select(2, carol:revoke("bob")))
    assert.matches("is the owner", select(2, bob:revoke("alice")))
    assert(bob:revoke("bob"))
    assert.same({ "alice" }, carol.acl.drivers)
  end)

  it("run out, unless a later grant has no end", function()
    local room <close> = hh.room({ owner = "alice" })
    assert(room:join("bob") and room:join("carol"))
    assert(room:grant("carol", "0.02s") and room:grant("carol") and room:grant("bob", "0.05s"))
    heard(room, "bob's drive has run out.")
    assert.same({ "alice", "carol" }, room.acl.drivers)
  end)

  it("refuse a time that is not one", function()
    local room <close> = hh.room({ owner = "alice" })
    assert(room:join("bob"))
    for _, term in ipairs({ "10", "-1m", "soon", "1.2.3s", "once" }) do
      assert.matches("10m", select(2, room:grant("bob", term)))
    end
    assert.same({ "alice" }, room.acl.drivers)
  end)

  it("last for one task with `once`, which a question does not use up", function()
    local oracle = { provider = "rehearsal", harness = "simple" }
    local room <close> = hh.room({ owner = "alice", sandbox = { backend = "local" }, agents = { oracle = oracle } })
    assert(room:grant("oracle", "once"))
    assert.equal("ok", room:ask("oracle", "well?").status)
    assert.equal("ok", room:task("oracle", "echo one").status)
    assert.same({ "alice" }, room.acl.drivers)
    assert.equal("advised", room:task("oracle", "echo two").status)
  end)

  it("are put to the task hook once for each task", function()
    local calls, oracle = 0, { provider = "rehearsal", harness = "simple", drive = true }
    local function task()
      calls = calls + 1
      return true
    end
    local room <close> =
      hh.room({ policy = { task = task }, sandbox = { backend = "local" }, agents = { oracle = oracle } })
    assert.same({ "ok", 1 }, { room:task("oracle", "echo one").status, calls })
  end)

  it("outlast leaving only for a member with a key", function()
    local room <close> = hh.room({ owner = "alice", members = { carol = { keys = KEYS } } })
    local bob, carol = assert(room:join("bob")), assert(room:join("carol", { auth = "key" }))
    assert(room:grant("bob") and room:grant("carol"))
    bob:close()
    carol:close()
    assert.same({ "alice", "carol" }, assert(room:join("bob")).acl.drivers)
  end)

  it("from the room file stay revoked, each by itself, when their holder comes back", function()
    local room <close> = hh.room({ owner = "alice", members = { bob = { drive = true, sudo = true } } })
    local bob = assert(room:join("bob"))
    assert(room:command("/unsudo bob"))
    bob:close()
    assert(room:join("bob"))
    assert.same({ { "alice", "bob" }, { "alice" } }, { room.acl.drivers, room.acl.sudoers })
  end)

  it("all end with /panic, even for a listed member who is away", function()
    local room <close> = hh.room({ owner = "alice", members = { carol = { drive = true } } })
    assert(room:join("bob") and room:grant("bob") and room:command("/sudo bob"))
    assert(room:command("/panic") and room:join("carol"))
    assert.same({ { "alice" }, { "alice" } }, { room.acl.drivers, room.acl.sudoers })
  end)
end)

describe("questions", function()
  it("go to the owner alone, whose answer decides", function()
    local room <close> = hh.room({ owner = "alice" })
    local bob, asked = assert(room:join("bob")), {}
    room:on("ask", function(question)
      table.insert(asked, question.text)
      return #asked > 1
    end)
    bob:on("ask", error)
    assert.matches("the owner said no", select(2, bob:command("/drive")))
    assert(bob:command("/drive"))
    assert.same({ "Let bob drive?", "Let bob drive?" }, asked)
    assert.same({ "alice", "bob" }, room.acl.drivers)
  end)

  it("take no answer from a guest, and no answer in time is a no", function()
    local room <close> = hh.room({ owner = "alice" })
    local bob = assert(room:join("bob"))
    room:on("ask", function(question)
      bob.send({ _room = "answer", id = question.id, yes = true })
    end)
    assert.same({ false, "the owner did not answer in time" }, { room.room:ask("Well?", { timeout = 0.05 }) })
    heard(bob, "Only the owner answers")
  end)

  it("give a secret to the asker and to no history", function()
    local room <close> = hh.room({ owner = "alice" })
    room:on("ask", function()
      return "hunter2"
    end)
    assert.equal("hunter2", (room.room:ask("Password?", { secret = true })))
    assert.same({}, room.room.history)
  end)

  local function asking_to_drive(room, guest)
    local question
    room:on("ask", function(asked)
      question = asked
    end)
    local request = fiber.spawn(guest.command, guest, "/drive")
    wait("the question", function()
      return question
    end)
    return question, request
  end

  local function answer_late(room, question)
    wait("the question to be withdrawn", function()
      return not room.room.questions.open[1]
    end)
    room.send({ _room = "answer", id = question.id, yes = true })
    heard(room, "no longer open")
  end

  it("do not pass a late yes to the next person of that name", function()
    local room <close> = hh.room({ owner = "alice" })
    local bob = assert(room:join("bob"))
    local question = asking_to_drive(room, bob)
    bob:close()
    assert(room:join("bob"))
    answer_late(room, question)
    assert.same({ "alice" }, room.acl.drivers)
  end)

  it("to drive are withdrawn by a /grant, whose term stands", function()
    local room <close> = hh.room({ owner = "alice" })
    local bob = assert(room:join("bob"))
    local question, request = asking_to_drive(room, bob)
    assert(room:command("/grant bob 10m"))
    assert(request:join())
    answer_late(room, question)
    assert.equal(600, room.room.acl.held.drive.bob.seconds)
  end)

  it("carry choices and a diff, and give back who answered and what they chose", function()
    local room <close> = hh.room({ owner = "alice" })
    local choices, asked = { { key = "a", label = "always" } }, nil
    room:on("ask", function(question)
      asked = question
      room.send({ _room = "answer", id = question.id, yes = true, choice = "z" })
      room.send({ _room = "answer", id = question.id, yes = true, choice = "a" })
    end)
    local results = { room.room:ask("Edit?", { choices = choices, diff = "-a\n+b\27[2J" }) }
    assert.same({ true, nil, { by = "alice", choice = "a", approvers = { "alice" } } }, results)
    assert.same(choices, asked.choices)
    assert.matches("^%-a\n%+b[^\27]*$", asked.diff)
    heard(room, 'no such "choice"')
  end)

  it("are limited to 64 at once", function()
    local room <close> = hh.room({ owner = "alice" })
    room:on("ask", function() end)
    for _ = 1, 64 do
      room.room.scope:start(room.room.ask, room.room, "Well?")
    end
    assert.matches("64 questions open", select(2, room.room:ask("One more?")))
  end)
end)

describe("any order of joins, leaves, grants and revokes", function()
  random.it("lets input through exactly when its sender has drive", function()
    for run = 1, 20 do
      local stage <close> = Stage.new():start()
      local room, passed = stage.room, 0
      room.config.members.kim = { keys = KEYS }
      local owner = assert(room:join({ owner = true }, function() end))
      -- The model: who may drive, and every connection that there ever was, closed ones too.
      local drives, connections, open = {}, {}, { bob = 0, carol = 0, kim = 0 }
      for step = 1, 400 do
        local name = ({ "bob", "carol", "kim" })[math.random(3)]
        local some = connections[math.random(math.max(1, #connections - 5), math.max(1, #connections))]
        local action = math.random(7)
        if action == 1 then
          local client = room:join({ name = name, auth = name == "kim" and "key" or "password" }, function() end)
          assert.equal(open[name] == 0 or name == "kim" and open[name] < 16, client ~= nil)
          connections[#connections + 1] = client and { client = client, name = name, open = true }
          open[name] = open[name] + (client and 1 or 0)
        elseif action == 2 and some and some.open then
          some.client:close()
          some.open, open[some.name] = false, open[some.name] - 1
          drives[some.name] = some.name == "kim" and drives.kim
        elseif action == 3 or action == 4 then
          owner:send({ _chat = "say", text = "/grant " .. name })
          drives[name] = drives[name] or open[name] > 0
        elseif action == 5 then
          owner:send({ _chat = "say", text = "/revoke " .. name })
          drives[name] = false
        elseif some then
          some.client:send({ _chat = "say", text = (action == 6 and "/grant " or "/sudo ") .. name })
        end
        for _, connection in ipairs(connections) do
          stage.typed = ""
          connection.client:send({ _sbx = "input", b64 = sys.base64("x") })
          local expected = connection.open and drives[connection.name] and "x" or ""
          if stage.typed ~= expected then
            error(("run %d, step %d: %s typed %q"):format(run, step, connection.name, stage.typed))
          end
          passed = passed + #expected
        end
      end
      assert.is_true(passed > 0)
    end
  end)
end)
