-- How the screen shows tasks' states, their calls, and tries.
local Stage = require("spec.support.stage")
local tables = require("hh.util.tables")
local wait = require("spec.support.wait")

describe("the screen", function()
  local stage, room, alice, said
  local function state(task, name, fields)
    local frame = { _ai = "state", task = task, name = "oracle", from = "alice", kind = "task", state = name }
    room:broadcast(tables.merge(frame, fields))
  end
  local function say(style, words, call, fields)
    room:post(
      tables.merge({ _chat = "message", from = "oracle", task = 1, style = style, text = words, call = call }, fields)
    )
  end
  local function facts(id, fields)
    local try =
      { id = id, task = id, agent = "oracle", from = "alice", text = "fix it", state = "ended", status = "ok" }
    return tables.merge(try, { files = 2, added = 12, removed = 4, seconds = 31, tokens = 1500 }, fields)
  end
  local function ran(line)
    wait(line, function()
      return said[#said] == line, table.concat(said, "\n")
    end)
  end

  before_each(function()
    stage, said = Stage.new():start(), {}
    room, alice = stage.room, stage:join("alice", { rows = 14, cols = 72 }):press("f4"):lose("shell")
    for _, name in ipairs({ "ai", "drop" }) do
      room.commands:add({
        name = name,
        summary = "",
        run = function(call)
          table.insert(said, name .. " " .. call.text)
        end,
      })
    end
  end)
  after_each(function()
    stage:close()
  end)

  it("says what each open task waits for, and the owner can stop anyone's", function()
    state(1, "thinking", { from = "bob" })
    state(2, "queued", { from = "bob", behind = 1 })
    state(3, "waiting", { from = "bob", name = "sage", behind = 1 })
    state(4, "asking", { from = "bob" })
    alice:press("escape"):shows([[
─ chat ─────────────────────────────────────────────────── alice owner ─|
                                                                        |
                                                                        |
                                                                        |
                                                                        |
                                                                        |
                                                                        |
     │ ⋯ oracle's task 1 is thinking                                    |
     │ ⋯ oracle's task 2 is queued, behind task 1                       |
     │ ⋯ sage's task 3 waits for the workspace, behind task 1           |
     │ ⋯ oracle's task 4 waits for a yes                                |
 Stop oracle's task 4?  y stop it  n let it go on                       |
 ›                                                                      |
 study  podman · container · no network    F1 help  F2 drive  F4 unzoom |
]])
    alice:type("y")
    ran("ai cancel oracle 4")
    state(4, "done")
    state(1, "cut off")
    alice:lose("waits for a yes"):lose("is thinking"):see("is queued")
  end)

  it("puts each result under its own call, and a late screen's output and plan too", function()
    say("tool", "$ rm a", "a")
    say("tool", "$ rm b", "b")
    say("tool", "$ make", "c")
    say("output", "  ↳ $ rm b\n  (refused)", "b")
    say("output", "  ↳ $ rm a\n  gone\n  (exit 0)", "a")
    state(1, "running", { plan = "[>] Build", steps = { { call = "a" }, { call = "c", output = "cc x.c\n" } } })
    alice:shows([[
─ chat ─────────────────────────────────────────────────── alice owner ─|
                                                                        |
                                                                        |
                                                                        |
 oracle │ $ rm a                                                        |
        │   gone                                                        |
        │   (exit 0)                                                    |
        │ $ rm b                                                        |
        │   (refused)                                                   |
        │ $ make                                                        |
        │   cc x.c                                                      |
        │ ▸ Build                                                       |
 › Say something, or / for a command                                    |
 study  podman · container · no network    F1 help  F2 drive  F4 unzoom |
]])
  end)

  it("folds old output, keeps every step and how it ended, and unfolds", function()
    for step = 1, 4 do
      say("tool", "$ step " .. step, "c" .. step)
      say("output", ("  out %d\n  (exit %d)"):format(step, step), "c" .. step)
    end
    alice:shows([[
─ chat ─────────────────────────────────────────────────── alice owner ─|
 oracle │ $ step 1                                                      |
        │   ▸ exit 1 · Ctrl-O unfolds                                   |
        │ $ step 2                                                      |
        │   out 2                                                       |
        │   (exit 2)                                                    |
        │ $ step 3                                                      |
        │   out 3                                                       |
        │   (exit 3)                                                    |
        │ $ step 4                                                      |
        │   out 4                                                       |
        │   (exit 4)                                                    |
 › Say something, or / for a command                                    |
 study  podman · container · no network    F1 help  F2 drive  F4 unzoom |
]])
    alice:type("\15"):see("out 1"):type("\15"):lose("out 1")
  end)

  it("names the day of an earlier opening's chat", function()
    room:broadcast({ _chat = "message", from = "bob", text = "night", ts = os.time() - 24 * 3600 })
    room:say("bob", "morning")
    local screen = alice:see("morning").screen:text()
    assert.matches(
      "── Yesterday, [%d-]+ ──\n *bob │ night\n *│ ── Today, [%d-]+ ──\n *bob │ morning",
      screen
    )
  end)

  it("has one line for each try, a table that fits, and each try's steps a key away", function()
    room:broadcast({ _ai = "tries", list = { facts(1, { state = "running" }), facts(2, { state = "forking" }) } })
    state(1, "running", { fork = 1 })
    say("tool", "$ pytest", "a", { fork = 1 })
    say("output", "  3 passed", "a", { fork = 1 })
    assert.is_false(alice:see("◆ try 1 · oracle · $ pytest"):see("◆ try 2 · oracle · forking"):has("3 passed"))
    local list =
      { facts(1, { check = { code = 0, output = "fine" } }), facts(2, { check = { code = 1, output = "" } }) }
    state(1, "done", { fork = 1 })
    room:broadcast({ _ai = "tries", list = list })
    room:notice("info", "the plain table", { tries = list })
    alice:shows([[
─ chat ─────────────────────────────────────────────────── alice owner ─|
                                                                        |
                                                                        |
                                                                        |
                                                                        |
                                                                        |
     │ ◆ try 1 · oracle · done · check passes · 2 files, +12 −4         |
     │ ◆ try 2 · oracle · done · check fails · 2 files, +12 −4          |
   · │ try  agent   status  check   files  lines   time  tokens         |
     │ 1    oracle  done    passes  2      +12 −4  31 s  1500           |
     │ 2    oracle  done    fails   2      +12 −4  31 s  1500           |
     │ Ctrl-T opens them, to read, merge or drop.                       |
 › Say something, or / for a command                                    |
 study  podman · container · no network               F1 help  F2 drive |
]])
    alice:type("\20"):shows([[
─ tries ────────────────────────────────────────────────────────────────|
 try  agent   status  check   files  lines   time  tokens               |
 1    oracle  done    passes  2      +12 −4  31 s  1500                 |
 2    oracle  done    fails   2      +12 −4  31 s  1500                 |
────────────────────────────────────────────────────────────────────────|
 alice: fix it                                                          |
                                                                        |
 $ pytest                                                               |
   3 passed                                                             |
                                                                        |
 The check:                                                             |
 fine                                                                   |
                                                                        |
 study         Esc close  d diff  m merge  f follow up  t shell  x drop |
]])
    alice:type("jx"):see("› /drop 2"):type("\r")
    ran("drop 2")
    room:broadcast({ _ai = "tries", list = { list[1] } })
    alice:see("◆ try 2 · oracle · dropped")
    room:notice("info", "Merged.", { task = 2, undone = false })
    alice:see("◆ try 2 · oracle · merged"):resize(14, 48)
    alice:see("2 files, +12 −4 · 31 s · 1500 tokens")
  end)

  it("takes an offer by one key, but not by one that is deleting words, nor an old one", function()
    local actions = { { key = "d", label = "drop", command = "/drop 4 5" } }
    room:broadcast({ _chat = "notice", level = "info", text = "Old.", ts = os.time() - 601, actions = actions })
    assert.is_false(alice:see("Old."):has("Alt-D"))
    room:notice("info", "Two rivals are left.", { actions = actions })
    alice:see("Alt-D drop"):type("word\1\27d\27d\27dhi\r"):see("alice │ hi")
    assert.same({}, said)
    alice:type("\27d"):lose("Alt-D")
    ran("drop 4 5")
  end)

  it("marks an uncertain file, and one whose lines are left out", function()
    room:broadcast({
      _room = "pick",
      title = "task 1",
      task = 1,
      files = {
        { path = "a", status = "added", added = 1, removed = 0, uncertain = true },
        { path = "big", status = "deleted", added = 0, removed = 9, omitted = "Not shown: the diff is too long" },
      },
      items = { { diff = "diff --git a/a b/a\n@@ -0,0 +1 @@\n+x\n" } },
    })
    alice:see("task 1"):type("nd"):shows([[
─ task 1 ───────────────────────────────────────────────────────────────|
 A a  +1 −0  ? uncertain                                                |
 D big  +0 −9                                                           |
                                                                        |
 a  +1 −0  ? uncertain                                                  |
▌   @@ -0,0 +1 @@                                                       |
▌ 1 +x                                                                  |
                                                                        |
 big  +0 −9                                                             |
 Not shown: the diff is too long                                        |
                                                                        |
                                                                        |
 Drop this hunk? Someone else may have written in this file too.        |
 study                                                      y yes  n no |
]])
  end)
end)
