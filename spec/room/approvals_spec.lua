-- Questions that need a yes from several people, and the events that plugins get of every question.
local fiber = require("hh.async.fiber")
local heard = require("spec.support.heard")
local hh = require("hh")
local tables = require("hh.util.tables")
local wait = require("spec.support.wait")

describe("several approvals", function()
  local moderators, runs, events, asked

  local function open(hooks, file)
    moderators, runs, events, asked = { alice = true, bob = true, carol = true }, {}, {}, {}
    local policy = {
      answer = function(request)
        return moderators[request.actor.name] == true
      end,
      drive = function(request)
        table.insert(runs, request.approvers and table.concat(request.approvers, " ") or "first")
        return { approvals = 2 }
      end,
    }
    local function note(event)
      table.insert(events, event)
    end
    local own = { owner = "alice", policy = tables.merge(policy, hooks), on = { ask = note, answered = note } }
    local room = hh.room(tables.merge(own, file))
    local seats = { alice = room }
    for _, name in ipairs({ "alice", "bob", "carol", "dan" }) do
      seats[name] = seats[name] or assert(room:join(name, { auth = "key" }))
      seats[name]:on("ask", function(question)
        asked[name] = question
      end)
    end
    return room, seats
  end

  local function start(seat, line)
    asked = {}
    local running = fiber.spawn(seat.command, seat, line)
    wait("the question", function()
      return asked.alice and asked.bob and asked.carol
    end)
    return running
  end

  local function answer(seat, yes)
    seat.send({ _room = "answer", id = asked.alice.id, yes = yes })
  end

  it("takes two different people, and tells the hook and plugins who they were", function()
    local room <close>, seats = open()
    local request = start(seats.dan, "/drive")
    assert.equal(2, asked.bob.approvals)
    answer(seats.bob, true)
    heard(seats.dan, "bob said yes to dan's drive request; 1 more must")
    answer(seats.bob, true)
    heard(seats.bob, "said yes already")
    answer(seats.dan, true)
    heard(seats.dan, "Only the owner answers")
    assert.same({ "alice" }, room.acl.drivers)
    answer(room, true)
    assert(request:join())
    assert.same({ "alice", "dan" }, room.acl.drivers)
    assert.same({ "first", "bob alice" }, runs)
    local about = { id = asked.bob.id, text = "Let dan drive?", hook = "drive", asker = "dan" }
    assert.same({
      tables.merge(about, { approvals = 2 }),
      tables.merge(about, { yes = true, by = "alice", approvers = { "bob", "alice" } }),
    }, events)
    assert.matches("asked 2 people: yes, said bob and alice", room:command("/why"))
  end)

  it("is refused by one no, even after the owner's yes", function()
    local room <close>, seats = open()
    local request = start(seats.dan, "/drive")
    answer(room, true)
    answer(seats.carol, false)
    assert.matches("carol said no", select(2, request:join()))
    assert.same({ false, "carol" }, { events[2].yes, events[2].by })
  end)

  it("forgets the yes of someone who may no longer answer", function()
    local room <close>, seats = open()
    local request = start(seats.dan, "/drive")
    answer(seats.bob, true)
    heard(room, "bob said yes")
    moderators.bob = nil
    answer(seats.carol, true)
    heard(room, "carol said yes to dan's drive request; 1 more must")
    answer(room, true)
    assert(request:join())
    assert.equal("carol alice", runs[2])
  end)

  it("needs the owner among them for a question about the host", function()
    local room <close>, seats = open({
      command = function(request)
        return not request.privileged or { approvals = 2 }
      end,
    })
    local request = start(seats.dan, "/panic")
    answer(seats.bob, true)
    answer(seats.carol, true)
    heard(room, "carol said yes to dan's command request; alice must too")
    answer(room, true)
    assert(request:join())
  end)

  it("takes two people for each of an agent's calls, and offers no yes for the rest of the task", function()
    local room <close>, seats = open({
      tool = function()
        return { approvals = 2 }
      end,
    }, { sandbox = { backend = "local" }, agents = { oracle = { provider = "rehearsal", drive = true } } })
    local task = fiber.spawn(room.task, room, "oracle", "touch made")
    wait("the question", function()
      return asked.alice and asked.bob
    end, 60)
    assert.is_nil(asked.alice.choices)
    answer(room, true)
    heard(room, "1 more must")
    assert.is_nil((room.sandbox:read("made")))
    answer(seats.bob, true)
    assert.same({ "made" }, task:join().files)
    heard(room, "alice and bob allowed oracle's call")
  end)

  it("refuses if the hook wants more people on its second run", function()
    local room <close>, seats = open({
      drive = function(request)
        return { approvals = request.approved and 3 or 2 }
      end,
    })
    local request = start(seats.dan, "/drive")
    answer(room, true)
    answer(seats.bob, true)
    assert.matches("3 people must say yes", select(2, request:join()))
  end)

  it("refuses a number that is none, and one from a hook that cannot ask", function()
    local count
    local function hook()
      return { approvals = count }
    end
    local room <close> = open({ egress = hook, hold = hook })
    local request = { host = "example.org", port = 443 }
    for _, bad in ipairs({ 0, 1.5, "2", 17, true }) do
      count = bad
      assert.matches("a whole number from 1 to 16", select(2, room:decide("egress", request)))
    end
    count = 2
    assert.same({ approvals = 2 }, (room:decide("egress", request)))
    assert.matches("takes only true or false", select(2, room:grant("bob")))
  end)
end)
