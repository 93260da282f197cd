-- Whom the room calls, what a terminal is sent for that, and how long a question waits for an owner who is away.
local Hosted = require("spec.support.hosted")
local Viewer = require("spec.support.viewer")
local attention = require("hh.room.attention")
local away = require("hh.cli.host.away")
local bounds = require("spec.support.bounds")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local wait = require("spec.support.wait")

describe("attention", function()
  local hosted, room, clock, viewers

  -- A frame client, and the calls that it gets.
  local function join(name)
    local calls = {}
    local client = assert(room:join({ name = name, owner = name == "alice" }, function(given)
      calls[#calls + 1] = given._room == "attention" and given.title or nil
    end))
    return calls, client
  end
  local function sit(name, term)
    local viewer = Viewer.join(hosted.house, { name = name, owner = name == "alice" }, { term = term or "xterm" })
    local show = viewer.terminal.on_output
    viewer.sent = ""
    function viewer.stream.transport.send(bytes)
      viewer.sent = viewer.sent .. bytes
      show(bytes)
    end
    table.insert(viewers, viewer)
    return viewer:see("F1")
  end
  local function titled(viewer, title)
    wait(title, function()
      local last = viewer.sent:match(".*\27%]2;(.-)\7")
      return last == title .. room.name .. " · hh", last
    end)
  end
  local function rung(viewer)
    return wait("the bell", function()
      return viewer.sent:match(".*\27%](.-)\7\7")
    end)
  end
  local function asking(words, options)
    local count = #room.questions.open
    local asked = fiber.spawn(room.ask, room, words, options)
    wait("the question", function()
      return room.questions.open[count + 1]
    end)
    return asked
  end

  before_each(function()
    viewers, clock = {}, bounds.clock()
    hosted = Hosted.open({
      agents = { oracle = { provider = "rehearsal", replies = { "It is for @carol and @bob." } } },
      policy = {
        answer = function(request)
          return request.actor.name == "carol"
        end,
      },
    })
    room = hosted.room
  end)

  after_each(function()
    local _ <close> = clock
    for _, viewer in ipairs(viewers) do
      viewer:close()
    end
    hosted:close()
  end)

  it("goes for a question to those who may answer, and for a mention to that person", function()
    local alice, carol = join("alice"), join("carol")
    local bob, client = join("bob")
    local _ <close> = asking("Well?")
    local _ <close> = asking("Did you mean that?", { client = client })
    client:send({ _chat = "say", text = "@Carol, and @bob: mail alice@example.org" })
    assert.same({ "A question waits" }, alice)
    assert.same({ "A question waits", "bob mentioned you" }, carol)
    assert.same({}, bob)
    assert.same({ "A question waits" }, (join("alice")))
  end)

  it("knows a name from a longer one, and from an address", function()
    for _, words in ipairs({ "@zoë", "(@ZOË)", "ask @zoë.", "@zoë's turn", "@al @zoë—now" }) do
      assert.is_true(attention.mentions(words, "zoë"), words)
    end
    for _, words in ipairs({ "zoë", "@zoëy", "@zoë.smith", "me@zoë", "é@zoë", "@", "@\xff" }) do
      assert.is_false(attention.mentions(words, "zoë"), words)
    end
  end)

  it("goes at a task's end to its giver, once, and to those whom its answer names", function()
    assert(hosted.house:start())
    local alice, carol = join("alice"), join("carol")
    local bob, client = join("bob")
    client:send({ _chat = "say", text = "/ai oracle whose is it?" })
    room.events:wait("done")
    assert.same({ {}, { "oracle's task 1 is done" }, { "oracle mentioned you" } }, { alice, bob, carol })
  end)

  it("sets a terminal's title until a key, rings, and gives the title back", function()
    local bob, carol = sit("bob"), sit("carol")
    room:say("alice", "@bob lunch?")
    titled(bob, "● alice mentioned you · ")
    assert.equal(("9;hh %s: alice mentioned you. @bob lunch?"):format(room.name), rung(bob))
    titled(bob:type("x"), "")
    titled(carol:see("lunch?"), "")
    assert.not_matches("\7\7", carol.sent)
    bob:close()
    assert.matches("^\27%[22;2t.*\27%[23;2t", bob.sent)
  end)

  it("keeps what others wrote as text, in the form that the terminal knows", function()
    local foot, console = sit("alice", "foot"), sit("carol", "linux")
    local _ <close> = asking("a\7\27]0;b\27\\\u{9c}\nc;<img>" .. ("d"):rep(300))
    local title, body = rung(foot):match("^777;notify;([^;]*);([^;]*)$")
    assert.equal(("hh %s: A question waits"):format(room.name), title)
    assert.matches("^a.* c,‹img>d+…$", body)
    assert.same({ body, true }, { text.visible(body), #body < 210 })
    wait("a bare bell", function()
      return console.sent:find("\7")
    end)
    assert.not_matches("\27%][279]", console.sent)
  end)

  it("rings for a question only once the typing has stopped, and keeps the title until it is closed", function()
    local alice = sit("alice"):type("hello"):see("hello")
    clock:skip(-3600) -- so the quiet lasts until the spec ends it
    room:say("bob", "@alice you are looking")
    titled(alice:see("you are looking"), "")
    local asked <close> = asking("Well?")
    titled(alice, "● A question waits · ")
    assert.not_matches("\7\7", alice.sent)
    clock:skip(3610)
    local _ <close> = asking("And?")
    assert.matches("And%?$", rung(alice))
    alice:type("!"):see("hello!"):press("f7")
    assert.is_true((asked:join()))
    titled(alice:see("And?"), "● A question waits · ")
    titled(alice:press("f8"), "")
  end)

  it("holds an agent's question for an owner who is away, and `hh ls` shows it", function()
    away(room)
    local asked <close> = asking("Let oracle run this?\nmake \27[2Jtest", { patient = true, timeout = 900 })
    local hasty <close> = asking("Let bob drive?")
    clock:ring(60)
    assert.is_false((hasty:join()))
    local function ls(...)
      return assert(process.output({ paths.program, "ls", ... }))
    end
    assert.matches(("at `hh attach %s`:\n  Let oracle run this? make test\n"):format(room.name), ls(), 1, true)
    local row = tables.first(frame.decode(ls("--json")), function(one)
      return one.room == room.name
    end)
    assert.same({ "Let oracle run this? make test" }, row.waiting)

    sit("alice"):type("x"):see("x"):close() -- she sees it, and leaves
    clock:ring(900)
    local alice = sit("alice"):see("Let oracle run this?")
    assert.truthy(room.questions.open[1])
    alice:type("x")
    clock:ring(900)
    assert.same({ false, "the owner did not answer in time" }, { asked:join() })
  end)

  it("has a task wait a day for an owner who stays away", function()
    away(room)
    assert(hosted.house:start())
    hosted:run("/grant oracle")
    local bob, client = join("bob")
    client:send({ _chat = "say", text = "/ai oracle !tidy up" })
    local done <close> = fiber.spawn(room.events.wait, room.events, "done")
    clock:ring(24 * 3600)
    assert.equal("advised", done:join().status)
    assert.same({ "oracle's task 1 is done" }, bob)
  end)
end)
