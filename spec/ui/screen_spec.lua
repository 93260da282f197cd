-- What people see, as grids. Each row ends in "|" to show the window's edge.
local Stage = require("spec.support.stage")
local term = require("hh.core.term")
local words = require("hh.ui.draw.words")

local SMALL = { rows = 14, cols = 64 }

describe("the screen", function()
  it("says how to start a sandbox while there is none", function()
    local stage <close> = Stage.new()
    function stage.house.handle.guests.directions()
      return { command = "ssh -p 4173 NAME@127.0.0.1" }
    end
    stage:join("alice", SMALL):shows([[
─ shell ────────────────────────────────────────────────────────|
                                                                |
                     No sandbox is running.                     |
                   Start one with /sbx podman                   |
                                                                |
─ chat ─────────────────────────────────────────── alice owner ─|
                                                                |
                                                                |
                                                                |
                                                                |
     │ Guests join with: ssh -p 4173 NAME@127.0.0.1             |
     │ /invite shows the password and more.                     |
 › Say something, or / for a command                            |
 study  no sandbox        F1 help  F2 drive  F3 zoom  F12 panic |
]])
    stage:join("bob", SMALL):see("alice can start one with /sbx podman")
  end)

  it("says in the status line that the sandbox is paused, for as long as it is", function()
    local stage <close> = Stage.new():start()
    local alice, status = stage:join("alice", SMALL), stage.room.status
    status.paused = true
    stage.room:broadcast(status)
    alice:see("sandbox paused · /sbx resume")
    status.paused = nil
    stage.room:broadcast(status)
    alice:see("podman · container")
  end)

  it("puts the chat under the shell in a narrow window, wrapped at words", function()
    local stage <close> = Stage.new():start()
    local alice, bob = stage:join("alice", SMALL), stage:join("bob", SMALL)
    stage:print("$ ls\r\napp.py  日本語.txt\r\n$ ")
    bob:type("this is a long message, which has to be wrapped at the edge of a word\r"):see("of a word")
    alice:type("so it is\r"):shows([[
─ shell ────────────────────────────────────────────────────────|
$ ls                                                            |
app.py  日本語.txt                                              |
$                                                               |
                                                                |
                                                                |
                                                                |
─ chat ───────────────────────────────────── alice owner · bob ─|
                                                                |
   bob │ this is a long message, which has to be wrapped at the |
       │ edge of a word                                         |
 alice │ so it is                                               |
 › Say something, or / for a command                            |
 study  podman · container · no network       F1 help  F2 drive |
]])
  end)

  it("puts the roster and the chat beside the shell in a wide window, with an agent's work", function()
    local stage <close> = Stage.new():start()
    local room, alice = stage.room, stage:join("alice", { rows = 14, cols = 124 })
    local _ <close> = room:join({ name = "oracle", kind = "agent" }, function() end)
    room.acl:give("oracle", "drive")
    room.acl:give("oracle", "sudo")
    room:broadcast({ _ai = "event", name = "oracle", task = 1 })
    room:say("oracle", "I will run ", { task = 1 })
    room:say("oracle", "the tests.", { task = 1, continues = true })
    room:say("oracle", "$ pytest -q", { task = 1, style = "tool" })
    room:say("oracle", "  3 passed", { task = 1, style = "output" })
    stage:print("$ ")
    alice:press("f2"):shows([[
─ shell · you have the keyboard ────────────────────────────────────────────────┬─ 2 here ──────────────────────────────────|
$                                                                               │ alice   owner                             |
                                                                                │ oracle  agent driver sudo working         |
                                                                                ├─ chat ────────────────────────────────────|
                                                                                │                                           |
                                                                                │                                           |
                                                                                │                                           |
                                                                                │                                           |
                                                                                │                                           |
                                                                                │ oracle │ I will run the tests.            |
                                                                                │        │ $ pytest -q                      |
                                                                                │        │   3 passed                       |
                                                                                │ › F2 returns to the chat                  |
 DRIVING  podman · container · no network                                             F2 or Ctrl-] chat  F3 zoom  F12 panic |
]])
    assert.same({ "3", term.style({ fg = 244 }) }, { alice.screen:cell(12, 94) })
    room:broadcast({ _ai = "done", name = "oracle", task = 1 })
    alice:lose("working")
  end)

  it("zooms either pane", function()
    local stage <close> = Stage.new():start()
    local alice = stage:join("alice", { rows = 6, cols = 56 })
    alice:type("hello\r"):press("f3"):lose("hello")
    stage:print("1\r\n2\r\n3\r\n4")
    alice:shows([[
─ shell ────────────────────────────────────────────────|
1                                                       |
2                                                       |
3                                                       |
4                                                       |
 study  podman · container · no network         F1 help |
]])
    alice:press("f4"):shows([[
─ chat ─────────────────────────────────── alice owner ─|
                                                        |
                                                        |
 alice │ hello                                          |
 › Say something, or / for a command                    |
 study  podman · container · no network         F1 help |
]])
  end)

  it("gives the shell the driver's size, and has a smaller watcher follow the cursor", function()
    local stage <close> = Stage.new():start()
    stage:join("alice", { rows = 40, cols = 100 }):press("f2"):see("DRIVING")
    local bob = stage:join("bob", { rows = 10, cols = 52 })
    assert.same({ 23, 100 }, { stage.house.terminals.front.screen:size() })
    stage:print("\27[20;91Hfar away")
    bob:shows([[
─ shell · alice is driving ──────── part of 100×23 ─|
                                                    |
                                                    |
                                                    |
                                           far away |
─ chat ───────────────────────── alice owner · bob ─|
                                                    |
                                                    |
 › Say something, or / for a command                |
 study  podman · container · no network     F1 help |
]])
    stage:print("\27[Hhome")
    bob:see("\nhome")
    stage:print("\27[23Hbottom")
    bob:see("bottom")
    stage:print("\27[?25l\27[H\27[2Jtop - 12:00\27[6Hsixth\27[23H")
    bob:see("top - 12:00"):type("\27[<65;5;3M"):see("sixth")
  end)

  it("shows a smaller watcher the lines above the prompt once a full-screen program ends", function()
    local stage <close> = Stage.new():start()
    stage:join("alice", { rows = 40, cols = 100 }):press("f2"):see("DRIVING")
    local bob = stage:join("bob", { rows = 10, cols = 52 })
    stage:print("earlier\r\n$ vim\r\n\27[?1049h\27[23H:q")
    bob:see(":q")
    stage:print("\27[?1049l$ next")
    bob:see("earlier\n$ vim\n$ next")
  end)

  it("scrolls both panes by wheel, and keeps the place while more arrives", function()
    local stage <close> = Stage.new():start()
    local alice = stage:join("alice", { rows = 10, cols = 52 })
    local function more(from, to)
      for i = from, to do
        stage:print("\r\nline " .. i)
        stage.room:say("alice", "word " .. i)
      end
    end
    more(1, 10)
    alice:see("word 10"):type("\27[<64;5;3M\27[<64;5;8M"):see("word 7")
    more(11, 12)
    alice:shows([[
─ shell ─────────────────────────── ↑ 5 lines back ─|
line 4                                              |
line 5                                              |
line 6                                              |
line 7                                              |
─ chat ↑ 5 lines back ──────────────── alice owner ─|
 alice │ word 6                                     |
       │ word 7                                     |
 › Say something, or / for a command                |
 study  podman · container · no network     F1 help |
]])
    alice:press("escape"):see("line 12"):see("word 12")
  end)

  it("opens a picker, shows what is invisible, and runs an action's command", function()
    local stage <close> = Stage.new()
    local alice = stage:join("alice", { rows = 9, cols = 56 })
    stage.room.members.alice:deliver({
      _room = "pick",
      title = "scripts",
      items = {
        { label = "lint", detail = "approved" },
        {
          label = "deploy",
          detail = "from bob",
          body = "ok\u{202e}\27[8m\r\n\xff\u{3164}",
          actions = { { key = "w", label = "who", command = "/who" } },
        },
      },
    })
    alice:press("down"):shows([[
─ scripts ──────────────────────────────────────────────|
 lint    approved                                       |
 deploy  from bob                                       |
────────────────────────────────────────────────────────|
 ok<U+202E><U+001B>[8m<U+000D>                          |
 <FF><U+3164>                                           |
                                                        |
                                                        |
 study    Esc close  w who  ↑↓ choose  PgUp PgDn scroll |
]])
    alice:type("w"):lose("deploy"):press("f4"):see("alice: owner")
  end)

  it("lists keys and commands on F1", function()
    local stage <close> = Stage.new()
    local alice = stage:join("alice", { rows = 50, cols = 100 })
    alice:press("f1"):see("Start with these"):see("/grant NAME"):see("F2, Ctrl-]"):type("hi"):see("› hi")
  end)

  it("opens a reply that is taller than the chat as a page, which typing closes", function()
    local stage <close> = Stage.new()
    stage.room.commands:add({
      name = "tall",
      run = function()
        return "first" .. ("\nmore"):rep(8)
      end,
    })
    stage:join("alice", SMALL):type("/tall\r"):see("─ reply"):see(" first"):type("hi"):see("› hi")
  end)

  it("starts a new shell with the modes off, under the last one's words", function()
    local stage <close> = Stage.new():start()
    local alice, shell = stage:join("alice"), stage.house.terminals.front
    stage:print("last words\27[?1;1003;1049;2004h\27[?25l\27]0;unfinished")
    stage:exit()
    alice:see("last words\n[The shell exited; this is a new one.]")
    assert.same(term.screen(1, 2):modes(), shell.screen:modes())
  end)

  it("shows the chat as plain text, for copying a long line whole", function()
    local stage <close> = Stage.new()
    local alice, code = stage:join("alice", SMALL), ("x"):rep(100)
    stage.room:notice("info", code)
    alice:press("f5"):see("any key returns")
    assert.is_truthy(alice.last:find(code, 1, true))
    assert.equal(0, alice.screen:modes().mouse)
    alice:press("f5"):see("F1 help")
    assert.equal(1000, alice.screen:modes().mouse)
  end)

  it("uses no colour under NO_COLOR", function()
    local stage <close> = Stage.new():start()
    local alice = stage:join("alice", { env = { NO_COLOR = "1" } })
    stage:print("\27[31;44mred")
    alice:type("hi\r"):see("red"):see("│ hi")
    local colour_bits = (1 << 52) - 1
    for cell = 0, 24 * 80 - 1 do
      assert.equal(0, select(2, alice.screen:cell(cell // 80 + 1, cell % 80 + 1)) & colour_bits)
    end
  end)

  it("lets neither the shell nor the chat draw outside its pane", function()
    local stage <close> = Stage.new():start()
    local alice = stage:join("alice", { rows = 8, cols = 52 })
    stage:print("\27]0;title\7\27]52;c;aGk=\7\27[?1049l\27[99;99r\27#8\27[999;999H日\27[999A")
    stage.room:broadcast({ _chat = "message", from = "bob", text = "\27[H\27[2J\r\8hi\nalice │ forged" })
    alice:shows([[
─ shell ────────────────────────────────────────────|
EEEEEEEEEEEEEEEEEEEEEEEEEEEEEEEEEEEEEEEEEEEEEEEEEEEE|
EEEEEEEEEEEEEEEEEEEEEEEEEEEEEEEEEEEEEEEEEEEEEEEEEEEE|
日                                                  |
─ chat ─────────────────────────────── alice owner ─|
 bob │ alice │ forged                               |
 › Say something, or / for a command                |
 study  podman · container · no network     F1 help |
]])
    assert.is_true(alice.screen:modes().alternate)
  end)

  it("survives any window size and any keys", function()
    local stage <close> = Stage.new():start()
    local alice, keys =
      stage:join("alice"), { "\t", "/", "日", "e\u{301}", "\r", "\27\r", " ", "\27[<64;3;3M", "\23", "\25", "\127" }
    for _, name in ipairs({ "down", "escape", "f1", "f2", "f3", "f4", "f5", "f8", "left", "pageup", "up" }) do
      keys[#keys + 1] = alice.KEYS[name]
    end
    math.randomseed(1)
    for round = 1, 300 do
      alice:resize(math.random(1, 12), math.random(2) == 1 and math.random(1, 20) or math.random(120, 130))
      stage:print("日本語 text\r\n")
      if round % 20 == 0 then
        stage.room.scope:start(
          stage.room.ask,
          stage.room,
          ("Well? "):rep(round),
          { secret = round % 40 == 0, timeout = 0.02 }
        )
      end
      alice:type(require("spec.support.cells").random(keys, 5))
      require("hh.async.fiber").sleep(0.001)
    end
    alice:resize(24, 80)
    alice:see("─")
    assert.is_false(alice:has("failed"))
    assert.is_false(alice.running.done)
  end)
end)

describe("text that must be read exactly", function()
  it("spells out a mark that takes no column", function()
    assert.equal("e<U+0301>", words.visible("e\u{301}"))
  end)
end)
