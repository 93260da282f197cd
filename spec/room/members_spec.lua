local heard = require("spec.support.heard")
local hh = require("hh")
local tables = require("hh.util.tables")

local KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5 bob"

local function refusal(room, name, options)
  local seat, reason = room:join(name, options)
  assert.is_nil(seat, name)
  return reason
end

local function texts(seat)
  return tables.map(seat.chat, function(line)
    return line.from and line.text
  end)
end

describe("members", function()
  it("are announced as they come and go", function()
    local room <close> = hh.room({ owner = "alice", greeting = "Mind the step." })
    local bob = assert(room:join("bob"))
    assert.same({ { name = "alice", kind = "human" }, { name = "bob", kind = "human" } }, room.members)
    heard(room, "bob joined.")
    heard(bob, "Mind the step.")
    bob:close()
    heard(room, "bob left.")
    assert.equal(1, #room.members)
  end)

  it("may have names in any script", function()
    local room <close> = hh.room({ owner = "alice" })
    for _, name in ipairs({
      "Zoë",
      "李雷",
      "Дмитрий",
      "नमस्ते",
      "j.doe-2_x",
      ("n"):rep(32),
    }) do
      assert.equal(name, assert(room:join(name)).name)
    end
  end)

  it("may not have names that are empty, long, invisible or not text", function()
    local room <close> = hh.room({ owner = "alice" })
    for _, name in ipairs({
      "",
      ("n"):rep(33),
      "a b",
      "-x",
      "a\27[m",
      "a\u{200b}",
      "\u{3164}",
      "a/b",
      "\xff",
      7,
    }) do
      assert.matches("a name is 1 to 32", refusal(room, name))
    end
  end)

  it("may not take a name, or one that looks like it", function()
    local room <close> = hh.room({ owner = "alice", members = { marnie = {} } })
    assert(room:join("bob"))
    for _, name in ipairs({ "alice", "bob", "hh" }) do
      assert.matches("is taken", refusal(room, name))
    end
    for _, name in ipairs({
      "Alice",
      "аlice",
      "a1ice",
      "aIice",
      "ａlice",
      "alicé",
      "a.lice",
      "b0b",
      "mamie",
    }) do
      assert.matches("looks too much like", refusal(room, name))
    end
  end)

  it("need their key for a name that has one, and may then connect 16 times", function()
    local room <close> = hh.room({ owner = "alice", members = { bob = { keys = { KEY } } } })
    assert.matches("needs its key", refusal(room, "bob"))
    for _ = 1, 16 do
      assert(room:join("bob", { auth = "key" }))
    end
    assert.equal(2, #room.members)
    assert.matches("already has 16 connections", refusal(room, "bob", { auth = "key" }))
  end)

  it("are turned away from a full room until a place is free", function()
    local room <close> = hh.room({ owner = "alice", capacity = 2 })
    local bob = assert(room:join("bob"))
    assert.matches("the room is full %(2 members%)", refusal(room, "carol"))
    bob:close()
    assert(room:join("carol"))
  end)

  it("are told when the room closes", function()
    local room = hh.room({ owner = "alice" })
    local bob = assert(room:join("bob"))
    room:close()
    assert.matches("closed", select(2, bob:say("anyone?")))
  end)
end)

describe("chat", function()
  it("gives a newcomer the last 500 lines", function()
    local room <close> = hh.room({ owner = "alice" })
    for i = 1, 600 do
      assert(room:say("line " .. i))
    end
    local seen = texts(assert(room:join("bob")))
    assert.same({ 500, "line 101", "line 600" }, { #seen, seen[1], seen[500] })
  end)

  it("keeps streamed prose as whole messages, though two agents stream at once", function()
    local room <close> = hh.room({ owner = "alice" })
    local agents = {}
    for index, name in ipairs({ "oracle", "sage" }) do
      agents[index] = room.room:join({ name = name, kind = "agent" }, function() end)
    end
    assert(room:say("count"))
    local function stream(piece, continues)
      for _, agent in ipairs(agents) do
        agent:send({ _chat = "say", text = piece, task = 1, continues = continues })
      end
    end
    stream("zero")
    for _ = 1, 600 do
      stream(" one", true)
      stream("\n", true)
    end
    local whole = "zero" .. (" one\n"):rep(600)
    assert.same({ "count", whole, whole }, texts(room))
    assert.same({ "count", whole, whole }, texts(assert(room:join("bob"))))
  end)

  it("gives a newcomer at most 1 MiB", function()
    local room <close> = hh.room({ owner = "alice" })
    for _ = 1, 40 do
      assert(room:say(("x"):rep(32 * 1024)))
    end
    assert.equal(32, #texts(assert(room:join("bob"))))
  end)

  it("refuses a message over 32 KiB, and says so", function()
    local room <close> = hh.room({ owner = "alice" })
    assert.matches("That is 32769 bytes, and the limit is 32768 bytes", select(2, room:say(("x"):rep(32 * 1024 + 1))))
    assert.same({}, texts(room))
  end)

  it("slows a guest down after 60 messages, and nobody else", function()
    local room <close> = hh.room({ owner = "alice" })
    local bob, carol = assert(room:join("bob")), assert(room:join("carol"))
    local sent, problem = 0, nil
    while not problem and sent < 1000 do
      sent, problem = sent + 1, select(2, bob:say("spam"))
    end
    assert.matches("Slow down", problem)
    assert.is_true(sent > 60)
    assert.equal(sent - 1, #texts(room))
    assert(carol:say("hello"))
  end)

  it("carries no terminal escapes", function()
    local room <close> = hh.room({ owner = "alice" })
    assert(room:say("a\27]0;title\7b\27[2J\xffc"))
    assert.is_nil(texts(room)[1]:find("[%c\xff]"))
  end)

  it("never takes what is said for a command", function()
    local room <close> = hh.room({ owner = "alice" })
    local bob = assert(room:join("bob"))
    assert(room:say("/grant bob"))
    assert(room:say("\27[m/grant bob"))
    assert.equal("/grant bob", texts(bob)[1])
    assert.same({ "alice" }, room.acl.drivers)
  end)
end)

describe("frames from a member", function()
  it("are stamped with the sender, whatever they claim", function()
    local room <close> = hh.room({ owner = "alice" })
    assert(room:join("bob")).send({ _chat = "say", text = "hi", from = "alice", style = "tool", ts = 1 })
    local message = room.chat[#room.chat]
    assert.same({ "bob", "hi" }, { message.from, message.text, message.style })
    assert.is_true(message.ts > 1)
  end)

  it("are refused if forged or malformed, and change nothing", function()
    local room <close> = hh.room({ owner = "alice" })
    local bob = assert(room:join("bob"))
    local before = #room.chat
    for _, frame in ipairs({
      { _perm = "acl", owner = "bob", drivers = { "bob" }, sudoers = { "bob" } },
      { _sbx = "status", state = "ready" },
      { _sbx = "data", b64 = "aGk=" },
      { _chat = "message", from = "alice", text = "forged" },
      { _chat = "notice", level = "info", text = "forged" },
      { _room = "roster", members = {} },
      { _room = "answer", id = 1, yes = true },
      { _ai = "done", name = "oracle", task = 1, status = "ok" },
      {},
      { _chat = 7 },
      { _chat = "say" },
      { _chat = "say", text = {} },
      { _chat = "say", text = "x", id = {} },
      { _sbx = "input", b64 = "*" },
      { _sbx = "resize", rows = 1e9, cols = "wide" },
    }) do
      local count = #bob.chat
      bob.send(frame)
      assert.equal("error", (bob.chat[count + 1] or {}).level, hh.json.encode(frame))
    end
    assert.same(
      { before, { "alice" }, "stopped", 2 },
      { #room.chat, room.acl.drivers, room.status.state, #room.members }
    )
  end)
end)
