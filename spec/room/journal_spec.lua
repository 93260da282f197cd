-- What a hosted room remembers. spec/e2e/journal_spec.lua has real Goose, and a real SIGKILL.
local House = require("hh.house")
local Model = require("spec.support.model")
local config = require("hh.config.room")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local fs = require("hh.util.fs")
local hh = require("hh")
local loop = require("spec.support.loop")
local random = require("spec.support.random")
local sandboxes = require("spec.support.sandboxes")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local uv = require("luv")
local wait = require("spec.support.wait")

local has = sandboxes.has
local KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIA=="

describe("a room's journal", function()
  local name, model, house, room, record

  local function try_open(file)
    local agents = { oracle = { host = model.host, model = "m", budget = 1000 } }
    local members = { bob = { keys = { KEY } }, carol = { keys = { KEY } } }
    file = tables.merge({ name = name, owner = "alice", agents = agents, members = members }, file)
    return House.open(assert(config.from_table(file, "/", "the spec's room")), { hosted = true })
  end

  local function reopen(file)
    if house then
      house:close()
    end
    house = assert(try_open(file))
    room, record = house.room, house.lifecycle.record
    assert(house:start())
  end

  -- Joins, and gives the frames that come, with the `client`.
  local function join(who)
    local frames = {}
    frames.client = assert(room:join(who or { owner = true }, function(sent)
      table.insert(frames, sent)
    end))
    return frames
  end

  local function messages(frames)
    return tables.map(frames, function(sent)
      return sent._chat == "message" and not sent.style and sent.text or nil
    end)
  end

  local function ask(words, client)
    assert(room:command("/ai " .. words, client))
    return room.events:wait("done")
  end

  local function on_disk()
    return table.concat(tables.map(fs.list(record:path("journal")), function(file)
      return fs.read(record:path("journal", file))
    end))
  end

  before_each(function()
    name, model, house = sandboxes.unique(), Model.start(), nil
    reopen()
  end)

  after_each(function()
    house:close()
    record:delete()
    model:close()
  end)

  it("brings back the chat, the tasks and their numbers, and is the owner's alone", function()
    room:say("alice", "good night")
    model:script({ { text = { "It ", "is ", "late." }, pause = 0.2 } })
    ask("what time is it?")
    reopen()
    local frames = join()
    assert.same({ "good night", "/ai oracle what time is it?", "It is late." }, messages(frames))
    has(frames[#frames].text, "This room keeps its chat and tasks, on alice's machine.")
    assert.equal(2, ask("and now?").task)
    has(model.requests[2].raw, "good night")
    local listed = "1  alice to oracle: what time is it? · done · 120 tokens\n2  alice to oracle: and now? · done"
    has(room:command("/tasks"), listed)
    assert.same({ 1, 2 }, tables.pluck(house.handle:tasks(), "opening"))
    for _, file in ipairs(tables.join({ "" }, fs.list(record:path("journal")))) do
      assert.equal(0, uv.fs_stat(record:path("journal", file)).mode & tonumber("77", 8))
    end
  end)

  it("goes on counting an agent's tokens against its budget", function()
    model:script({ { text = "Costly.", input = 1000 } })
    assert.equal("ok", ask("one").status)
    reopen()
    has(ask("two").text, "budget")
  end)

  it("shows an earlier opening only to the owner, and to those with a key who were there", function()
    join({ name = "bob", auth = "key" })
    join({ name = "dave", auth = "password" })
    room:say("alice", "heron")
    ask("stork?")
    reopen()
    assert.equal("heron", messages(join({ name = "bob", auth = "key" }))[1])
    for guest, auth in pairs({ carol = "key", dave = "password" }) do
      local frames = join({ name = guest, auth = auth })
      model:script({})
      ask("what was said?", frames.client)
      local seen = frame.encode(tables.join(frames))
        .. room:command("/tasks all", frames.client)
        .. model.requests[1].raw
      has(seen, "what was said?")
      assert.same({}, { seen:find("heron"), (seen:find("stork")) })
    end
    reopen()
    assert.is_nil(tables.find(messages(join({ name = "carol", auth = "key" })), "heron"))
  end)

  it("lets a guest's task have an earlier opening's conversation only with the owner's yes", function()
    local oracle = { host = model.host, model = "m", harness = "simple", drive = true }
    local file = { sandbox = { backend = "local" }, agents = { oracle = oracle } }
    reopen(file)
    ask("!stork")
    reopen(file)
    local owner, dave = join(), join({ name = "dave", auth = "password" })
    assert(room:command("/grant dave"))
    local function knows(answer)
      model:script({})
      local _ <close> = room.events:on("ask", function(question)
        has(question.text, "which dave may not see")
        room.scope:spawn(owner.client.send, owner.client, { _room = "answer", id = question.id, yes = answer })
      end)
      ask("!what came before?", dave.client)
      return model.requests[1].raw:find("stork") ~= nil
    end
    assert.is_false(knows(false))
    has(frame.encode(tables.join(dave)), "tasks that dave may not see, and the owner said no. /ai reset")
    assert.is_true(knows(true))
    assert.is_true(knows(false)) -- the yes stands
    assert(house.handle.sandbox:stop({ discard = true }))
  end)

  it("lets a guest steer a task in an earlier opening's conversation only with the owner's yes", function()
    local _ <close> = sandboxes.configure(
      "harness/steered.lua",
      [[return {
        run = function(work)
          local added = work.text == "stork" and ""
          work.on_steer(function(words) added = words end)
          while not added do require("hh").sleep(0.01) end
          return "ok", "got " .. added
        end,
      }]]
    )
    local oracle = { provider = "rehearsal", harness = "steered", drive = true }
    local file = { sandbox = { backend = "local" }, agents = { oracle = oracle } }
    reopen(file)
    ask("!stork")
    reopen(file)
    local owner, dave, answers = join(), join({ name = "dave", auth = "password" }), { false, true }
    assert(room:command("/grant dave"))
    local _ <close> = room.events:on("ask", function(question)
      local answer = { _room = "answer", id = question.id, yes = table.remove(answers, 1) }
      room.scope:spawn(owner.client.send, owner.client, answer)
    end)
    assert(room:command("/ai !wait"))
    local task = house.agents.open[1]
    wait("the task's harness", function()
      return task.steer
    end)
    local _, refusal = room:command("/ai steer refused", dave.client)
    has(refusal, "Refused: the conversation has tasks that dave may not see, and the owner said no.")
    assert(room:command("/ai steer allowed", dave.client))
    task.fiber:ended()
    assert.same({ "got allowed", {} }, { task.result.text, answers })
    assert(house.handle.sandbox:stop({ discard = true }))
  end)

  it("holds no secret, even one that a model says in two pieces", function()
    local secret = ("s3cr3t"):rep(12)
    reopen({ sandbox = { env = { DEPLOY_TOKEN = secret } } })
    local link = house.admission.links:issue("guest", 60)
    room:say("alice", "come in by #" .. link)
    model:script({ { text = { "It is " .. secret:sub(1, 50), secret:sub(51) .. ", I think." }, pause = 0.4 } })
    ask(("x"):rep(180) .. secret)
    assert.same({}, { on_disk():find("s3cr3t"), (on_disk():find(link, 1, true)) })
    reopen()
    assert.equal("It is [secret], I think.", messages(join())[3])
  end)

  it("holds no part of a secret that hh cut in two, to fit a line or a step", function()
    local secret = "zq81zq82zq83zq84zq85zq86"
    reopen({ sandbox = { env = { DEPLOY_TOKEN = secret } } })
    room:say("alice", text.brief("brief " .. secret, 26))
    room:say("alice", text.shorten(secret .. " and " .. secret, 40))
    assert.is_nil(on_disk():find("zq8"))
    reopen()
    assert.same({ "brief [secret]…", "[secret]\n[… 13 bytes cut …]\n[secret]" }, messages(join()))
  end)

  it("holds no part of a secret that lies across the end of a comment's quote", function()
    reopen({ sandbox = { backend = "local", env = { DEPLOY_TOKEN = "zq81zq82zq83zq84zq85zq86" } } })
    assert(house.handle.changes:diff("all"))
    sandboxes.sh(house.handle, 'printf "%0180d%s\\n" 0 "$DEPLOY_TOKEN" >long')
    assert.matches("0%[secret%]$", assert(house.handle:comment("all", "long:1", "Why?")).quote)
    assert.is_nil(on_disk():find("zq8"))
    assert(house.handle.sandbox:stop({ discard = true }))
  end)

  it("gives a feature back what it kept, however many entries have come since", function()
    room.journal:keep("feature", "1", { line = 3 })
    room.journal:keep("feature", "2", { line = 4 })
    for count = 1, 6000 do
      room:say("alice", "line " .. count)
    end
    room.journal:keep("feature", "2", nil)
    assert.is_true(#fs.list(record:path("journal"), "jsonl$") > 2)
    fs.remove(record:path("journal", "00000001.jsonl")) -- an opening reads no old file
    local _ <close> = loop.watch()
    reopen()
    assert.same({ ["1"] = { line = 3 } }, room.journal:kept("feature"))
    local said = messages(join())
    assert.same({ 499, "line 6000" }, { #said, said[#said] })
  end)

  random.it("opens with every whole entry, wherever a write was cut, and without its summary too", function()
    for _ = 1, 10 do
      room:say("alice", "start")
      local path = record:path("journal", table.remove(fs.list(record:path("journal"), ".*jsonl$")))
      local before, from = messages(join()), #fs.read(path)
      for _ = 1, 5 do
        room:say("alice", "cut é")
      end
      local bytes = fs.read(path):sub(1, math.random(from, #fs.read(path)))
      house:close()
      assert(fs.write(path, bytes))
      if math.random(2) == 1 then
        assert(fs.write(record:path("journal", "state.json"), random.pick({ "", '{"version":1,"sta' })))
      end
      reopen()
      for line in bytes:sub(from + 1):gmatch("[^\n]+") do
        before[#before + 1] = line:find("}$") and "cut é" or nil
      end
      assert.same(before, messages(join()))
    end
  end)

  it("passes over a line or a summary that has changed, though it is still JSON", function()
    room.journal:keep("feature", "early", 1001)
    room:say("alice", "hello")
    reopen()
    room.journal:keep("feature", "late", 1001)
    room.journal:keep("feature", "sound", 3)
    house:close()
    for _, file in ipairs({ "state.json", "00000002.jsonl" }) do
      local path = record:path("journal", file)
      assert(fs.write(path, (fs.read(path):gsub(":1001", ":true"))))
    end
    reopen()
    assert.same({ early = 1001, sound = 3 }, room.journal:kept("feature"))
  end)

  it("is left alone if it is of another version, and the room says what to do", function()
    room:say("alice", "hello")
    house:close()
    assert(fs.write(record:path("journal", "00000002.jsonl"), '{"event":"file","version":2}\n'))
    local before = on_disk()
    assert.matches("00000002.jsonl is not of version 1.*history = false", select(2, try_open()))
    assert.equal(before, on_disk())
  end)

  it("keeps its room's record only if someone has said something", function()
    room:notice("info", "hh's own")
    house:close()
    assert.is_false(fs.exists(record:path()))
    reopen()
    room:say("alice", "hello")
    house:close()
    assert.is_true(fs.exists(record:path("room.json")))
  end)

  it("is not kept with history = false, or by a script", function()
    reopen({ history = false })
    room:say("alice", "hello")
    assert.not_matches("keeps its chat", frame.encode(tables.join(join())))
    assert.is_false(fs.exists(record:path("journal")))
    local script <close> = hh.room({ name = sandboxes.unique(), sandbox = { backend = "local", persist = true } })
    script:say("hello")
    assert.is_false(fs.exists(script.house.lifecycle.record:path("journal")))
    assert(script:command("/sbx stop discard"))
  end)

  describe("and its grants", function()
    -- Sits the owner at a screen, and gives a function that answers the offer there, if one comes.
    local function sit()
      local frames = join()
      frames.client.screen = true
      fiber.sleep(0)
      local question = tables.first(frames, function(sent)
        return sent._room == "ask"
      end)
      return question and question.text,
        function(yes)
          frames.client:send({ _room = "answer", id = question.id, yes = yes })
          wait("the answer", function()
            return tables.first(frames, function(sent)
              return sent._room == "settled"
            end)
          end)
        end
    end

    before_each(function()
      room:say("alice", "hello")
      for guest, auth in pairs({ bob = "key", carol = "key", dave = "password" }) do
        join({ name = guest, auth = auth })
      end
      for _, line in ipairs({ "/grant oracle ask", "/grant bob", "/grant carol 1h", "/grant dave" }) do
        assert(room:command(line))
      end
      reopen()
    end)

    it("are offered at the owner's screen, but for a guest's without a key and those for a time", function()
      local script = join()
      local question, answer = sit()
      assert.matches("%?\nbob drive\noracle drive, with a yes for each call$", question)
      assert.same({ "alice" }, room.acl:holders("drive"))
      answer(true)
      assert.same({ "alice", "bob", "oracle" }, room.acl:holders("drive"))
      assert.is_true(room.acl:grant_of("oracle", "drive").ask)
      assert.not_matches("rights again", frame.encode(tables.join(script)))
      assert(room:command("/revoke bob"))
      reopen()
      assert.matches("%?\noracle drive[^\n]*$", (sit()))
    end)

    it("are forgotten after a no", function()
      select(2, sit())(false)
      reopen()
      assert.same({ { "alice" } }, { room.acl:holders("drive"), (sit()) })
    end)

    it("do not come back by a yes that follows /panic", function()
      local _, answer = sit()
      assert(room:command("/panic"))
      answer(true)
      assert.same({ "alice" }, room.acl:holders("drive"))
    end)
  end)
end)
