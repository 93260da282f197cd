-- Coming back changes nothing: a real Chromium on a bad line. The examples follow on from one another.
local Browser = require("spec.support.browser")
local Line = require("spec.support.line")
local Reviewed = require("spec.support.reviewed")
local WebDoor = require("hh.doors.web")
local fiber = require("hh.async.fiber")
local holds_by = require("spec.support.holds")
local random = require("spec.support.random")
local sandboxes = require("spec.support.sandboxes")
local tables = require("hh.util.tables")
local wait = require("spec.support.wait")

local ROWS = ".stage > .screen .xterm-rows"
local PHONE_WIDTH, DESK_WIDTH = 390, 1280

describe("a page that comes back", function()
  local browser, place, room, web, line, bob, owner, asked
  local function run(command)
    assert(room:command(command))
  end
  local holds = holds_by(function(script)
    return place:sh(script)
  end, 60)
  local function into_shell()
    bob:run("await page.locator('.stage > .screen').click()")
  end
  local function go_to(term)
    bob:run("await page.locator(`[data-key='term ${a}']`).click()", term)
    bob:see(term, "[role=tab][aria-selected=true]")
    into_shell()
  end
  -- A shared terminal that copies each line to a file of its name.
  local function open_recorder(name)
    run(("/term new %s echo ready-%s; exec cat >%s"):format(name, name, name))
    go_to(name)
    bob:see("ready-" .. name, ROWS)
  end
  local function go_offline()
    line.down = true
    line:cut()
    bob:see("Reconnecting", ".banner")
  end
  local function go_online()
    line.down = false
    bob:evaluate("dispatchEvent(new Event('online'))")
    bob:lose(".banner[data-phase=away]")
  end
  local function drop()
    go_offline()
    go_online()
  end
  local function reload()
    bob:reload()
  end
  local function said(pattern)
    return tables.map(room.history, function(frame)
      return frame.from == "bob" and frame.text:find(pattern) and frame.text or nil
    end)
  end
  -- All that the page has sent so far has then been dealt with, and the answers drawn.
  local marks = 0
  local function catch_up()
    marks = marks + 1
    bob:say("/mark" .. marks)
    bob:see(("no command /mark%d."):format(marks), ".notice")
  end
  local function typist_of(term)
    local typist = place.house.terminals:get(term).typist
    return typist and typist.member.name
  end

  lazy_setup(function()
    local policy = {
      answer = function(request)
        return request.question:find("^Riddle") ~= nil
      end,
    }
    browser, place = Browser.start(), Reviewed.open({ web = "127.0.0.1:0", policy = policy, greeting = "Be kind." })
    room, web = place.room, assert(WebDoor.add(place.house, {}))
    line = Line.open(web.port, room.scope)
    owner = assert(room:join({ owner = true }, function(frame)
      asked = frame._room == "ask" and frame or asked
    end))
    bob = browser:join(line:link(web:link("guest")), "bob")
  end)
  lazy_teardown(function()
    sandboxes.release({ browser, place, bob })
  end)

  it("has its hand, its place in line, its notices and its request for the keyboard", function()
    local carol <close> = assert(room:join({ name = "carol" }, function() end))
    bob:say("/hand")
    bob:see("number 1 in line", ".reply")
    assert(room:command("/hand", carol))
    bob:say("/nonsense")
    bob:see("no command /nonsense", ".error")
    bob:say("between")
    bob:see("between", ".said")
    room.members.bob:notice("warn", "For your eyes.")
    bob:see("For your eyes.", ".warn")
    bob:click("Ask for the keyboard")
    bob:see("Waiting for alice", ".seat")
    local function log()
      return bob:evaluate("[...document.querySelectorAll('.log :is(.notice, .said)')].map((one) => one.textContent)")
    end
    local before = log()
    for _, come_back in ipairs({ drop, reload }) do
      come_back()
      assert.same(before, log())
      assert.same({ "bob", "carol" }, place.house.views.hands)
      assert.equal(1, bob:count(".seat:has-text('Waiting for alice')"))
    end

    go_offline()
    room.members.bob:notice("warn", "While you were out.")
    owner:send({ _room = "answer", id = asked.id, yes = false })
    go_online()
    bob:see("said no", ".error")
    bob:see("Ask for the keyboard", ".seat")
    assert.same({ 1, 1 }, { bob:count(".warn:has-text('you were out')"), bob:count(".notice:has-text('Be kind')") })
    bob:say("/hand")
    bob:see("Your hand is down")
  end)

  it("is in vim in main, though it has a shell of its own, and loses no key", function()
    run("/grant bob")
    bob:say("/term mine")
    bob:see("bob", "[role=tab][aria-selected=true]")
    go_to("main")
    bob:type("vim -u NONE -N notes\n")
    bob:see('"notes" [New]', ROWS)
    bob:type("ione ")
    local stage = "document.querySelector('.stage').clientHeight"
    local height = bob:evaluate(stage)
    go_offline()
    assert.equal(height, bob:evaluate(stage))
    bob:type("two ")
    go_online()
    bob:type("three ")
    bob:see("one two three", ROWS)
    reload()
    bob:see("one two three", ROWS)
    bob:type("four")
    bob:press("Escape")
    bob:type(":wq\n")
    holds("notes", "one two three four")
    assert.is_nil(typist_of("bob"))
  end)

  it("types nowhere once its terminal has closed, until a click", function()
    local function close(name)
      run("/term close " .. name)
    end
    for name, lose_it in pairs({
      online = close,
      clicked = function(name)
        into_shell()
        close(name)
      end,
      offline = function(name)
        go_offline()
        bob:type("touch stray\n")
        close(name)
        go_online()
      end,
    }) do
      open_recorder(name)
      bob:type("first\n")
      holds(name, "first")
      lose_it(name)
      bob:see("This is now bob", ".seat")
      bob:run("await page.locator('.stage > .screen textarea').focus()")
      bob:type("touch stray\n")
      catch_up()
      assert.is_nil(typist_of("bob"))
    end
    into_shell()
    bob:type("echo own-$((1 + 1))\n")
    bob:see("own-2", ROWS)
  end)

  it("drops the keys that waited, and says so, if someone else has typed there meanwhile", function()
    open_recorder("pair")
    bob:type("bob\n")
    holds("pair", "bob")
    go_offline()
    bob:type("late\n")
    place.house.terminals:input(owner, "alice\r", place.house.terminals:get("pair"))
    go_online()
    bob:see("was dropped", ".warn")
    bob:type("again\n")
    holds("pair", "bob\nalice\nagain")
  end)

  it("says so if a reload has taken keys that the room never had, and only then", function()
    local function warnings()
      return bob:count(".warn:has-text('was dropped')")
    end
    local before = warnings()
    line:deaden("up")
    bob:type("lost\n")
    reload()
    assert.equal(before + 1, warnings())
    line:deaden("down")
    bob:type("had\n")
    holds("pair", "bob\nalice\nagain\nhad")
    reload()
    assert.equal(before + 1, warnings())
  end)

  it("opens the scrollback while offline, and types nothing behind it", function()
    go_offline()
    bob:press("Shift+PageUp")
    bob:type("a")
    go_online()
    bob:see("ready-pair", ".history .xterm-rows")
    bob:press("F2", "F2")
    assert.is_true(bob:evaluate("document.activeElement.closest('.history') !== null"))
    bob:type("b")
    bob:run("await page.setViewportSize({ width: a, height: 720 })", PHONE_WIDTH)
    bob:run("await page.locator('.keybar [aria-label=Tab]').dispatchEvent('click')")
    bob:run("await page.setViewportSize({ width: a, height: 720 })", DESK_WIDTH)
    bob:click("Back to live")
    into_shell()
    bob:type("seen\n")
    holds("pair", "bob\nalice\nagain\nhad\nseen")
  end)

  it("keeps the focus in a message that was begun while a new terminal was on its way", function()
    go_offline()
    bob:say("/term new slow")
    bob:type("be")
    go_online()
    bob:see("slow", "[role=tab][aria-selected=true]")
    wait("the command's answer", function()
      return not bob:evaluate("sessionStorage['place.outbox']"):find("slow")
    end)
    bob:evaluate("new Promise((done) => setTimeout(done))")
    bob:type("gun\n")
    bob:see("begun", ".said")
    run("/term close slow")
  end)

  it("shows a message on a dead line as unsent, finds that the line is dead, and sends it once", function()
    line.down = true
    line:deaden()
    bob:say("dead line")
    bob:see("dead line", ".unsent")
    bob:see("Reconnecting", ".banner")
    go_online()
    bob:see("dead line", ".said")
    bob:lose(".unsent li")
    line:deaden("down")
    bob:say("dead echo")
    reload()
    catch_up()
    assert.same({ "dead line", "dead echo" }, said("^dead"))
    assert.equal(0, bob:count(".unsent li"))
  end)

  it("keeps an open diff with its half-written comment, and learns of an undo that it missed", function()
    local task = place:edit()
    bob:click("Diff")
    bob:run("await page.locator('.added', { hasText: 'eighteen' }).click()")
    bob:type("Use dig")
    for _, come_back in ipairs({ drop, reload }) do
      come_back()
      assert.equal("Use dig", bob:evaluate("document.querySelector('.added + .draft textarea:focus').value"))
    end
    go_offline()
    run(("/undo %d yes q.sql"):format(task))
    go_online()
    bob:lose(".review .removed:has-text('-- note')")
    bob:click("Close")
    reload()
    assert.equal(0, bob:count("dialog"))
  end)

  it("stays where it was reading in the chat", function()
    for index = 1, 60 do
      room:notice("info", "filler " .. index)
    end
    bob:see("filler 60")
    bob:evaluate("document.querySelector('.scroller').scrollTop = 300")
    bob:run("await page.getByRole('button', { name: 'Latest' }).waitFor()")
    for _, come_back in ipairs({ drop, reload }) do
      come_back()
      assert.equal(300, bob:evaluate("document.querySelector('.scroller').scrollTop"))
    end
    bob:click("Latest")
  end)

  random.it("has every key, message, hand and answer arrive once and in its place, whenever it is cut", function()
    local round = sandboxes.unique():gsub("%W", ""):sub(-8)
    local terms = { "a" .. round, "b" .. round }
    local typed, messages, answers, hands = { [terms[1]] = {}, [terms[2]] = {} }, {}, {}, 0
    run("/grant bob")
    open_recorder(terms[1])
    open_recorder(terms[2])
    local term = terms[2]
    local function await_keys()
      for name, lines in pairs(typed) do
        holds(name, table.concat(lines, "\n"))
      end
    end
    local function replies() -- since this round's first terminal was opened
      return bob:count((".notice:has-text('terminal %s') ~ .reply:has-text('Your hand')"):format(terms[1]))
    end
    local acts = {}
    function acts.keys(word)
      into_shell()
      bob:type(word .. "\n")
      table.insert(typed[term], word)
    end
    function acts.message(word)
      bob:say(word)
      table.insert(messages, word)
    end
    function acts.hand()
      bob:say("/hand")
      hands = hands + 1
    end
    function acts.answer(word, yes)
      bob:lose(".question")
      local asking = fiber.spawn(room.ask, room, "Riddle " .. word, { timeout = 600 })
      -- By the keyboard, since an unsent message may push the card from under a click.
      bob:run("await page.locator('.question button:enabled', { hasText: a }).press('Enter')", yes and "Yes" or "No")
      table.insert(answers, { asking = asking, yes = yes })
    end
    function acts.switch()
      term = term == terms[1] and terms[2] or terms[1]
      go_to(term)
    end
    -- A reload forgets the keys that have not arrived, but nothing else.
    function acts.reload(word, lost)
      await_keys()
      line:deaden(lost and "up" or "down")
      acts.message(word)
      reload()
    end

    local deck = { "reload", "reload" }
    for _ = 1, 4 do
      deck = tables.join(deck, { "keys", "keys", "keys", "message", "hand", "answer", "switch" })
    end
    for step = 1, #deck do
      local act, coin = table.remove(deck, math.random(#deck)), math.random(2) == 1
      local way, before, dead = random.pick({ "up", "down", "both" }), math.random() * 0.15, math.random() * 0.2
      local fault = act ~= "reload"
        and math.random(3) > 1
        and fiber.spawn(function()
          fiber.sleep(before)
          line:deaden(way)
          fiber.sleep(dead)
          line:cut()
        end)
      acts[act](("%s-%d"):format(round, step), coin)
      if fault then
        fault:join()
      end
    end

    catch_up()
    await_keys()
    assert.same(messages, said("^" .. round))
    for _, answer in ipairs(answers) do
      local yes, _, answered = answer.asking:join()
      assert.same({ answer.yes, "bob" }, { yes, answered.by })
    end
    assert.same({ hands, {} }, { replies(), place.house.views.hands })
    assert.equal(0, bob:count(".unsent li, .question, .notice:has-text('no longer open')"))
    assert.equal(#messages, bob:count((".said:has-text('%s')"):format(round)))
    run("/term close " .. terms[1])
    run("/term close " .. terms[2])
  end)

  it("after the room has let it go, raises its hand again, and sends nothing twice or unasked", function()
    bob:say("/hand")
    wait("the hand", function()
      return place.house.views.hands[1]
    end)
    catch_up()
    line:deaden("down")
    bob:say("long arrived")
    wait("the message", function()
      return said("^long")[1]
    end)
    web.limits.away_seconds = 0
    go_offline()
    wait("bob to leave", function()
      return not room.members.bob
    end)
    assert.same({}, place.house.views.hands)
    web.limits.away_seconds = 120
    bob:say("long waiting")
    bob:say("long regretted")
    local _ <close> = room.events:on("join", function()
      line:deaden("down") -- the page misses the greeting that tells it of its new place
      room.scope:spawn(line.cut, line)
    end)
    go_online()
    reload() -- after which no field waits to have its text back
    bob:click("Take back")
    assert.equal("long regretted", bob:evaluate("document.querySelector('.composer textarea').value"))
    bob:click("Send again")
    catch_up()
    assert.same({ { "long arrived", "long waiting" }, { "bob" } }, { said("^long"), place.house.views.hands })
    assert.equal(0, bob:count(".unsent li"))
  end)

  it("shares its seat with a copy of its tab, and neither pushes the other out", function()
    bob:run([[
      const [copy] = await Promise.all([page.context().waitForEvent("page"), page.evaluate("void open('.')")]);
      await copy.locator(".page").waitFor();
      page.copy = copy;]])
    wait("both tabs", function()
      return room.members.bob:connections() == 2
    end)
    bob:lose(".banner[data-phase=away]")
    catch_up()
    bob:run(
      "await page.copy.getByLabel('Message', { exact: true }).fill('copy'); await page.copy.keyboard.press('Enter')"
    )
    bob:see("copy", ".said")
    assert.equal(2, room.members.bob:connections())
  end)

  it("has its name, though its very first connection was cut before the room's answer", function()
    local _ <close> = room.events:on("join", function()
      line:deaden("down")
      room.scope:spawn(line.cut, line)
    end)
    local dan <close> = browser:open(line:link(web:link("guest")))
    dan:fill("Your name", "dan")
    dan:click("Join")
    dan:see("does not answer")
    dan:click("Join")
    dan:see("main", "[role=tab]")
  end)
end)
