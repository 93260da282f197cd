-- How the screen shows an agent's work, and the questions that it raises.
local Stage = require("spec.support.stage")
local markdown = require("hh.ui.chat.markdown")
local random = require("spec.support.random")
local tables = require("hh.util.tables")
local term = require("hh.core.term")
local wait = require("spec.support.wait")

local PATCH = [[
diff --git a/app.py b/app.py
--- a/app.py
+++ b/app.py
@@ -1,2 +1,2 @@
 keep
--- gone
+new]] .. "\u{202e}\u{a0}\r\n"

-- The style of the first cell of some words on a screen.
local function style_of(viewer, words)
  local row = 0
  for line in viewer.screen:text():gmatch("[^\n]*") do
    row = row + 1
    local at = line:find(words, 1, true)
    if at then
      return (select(2, viewer.screen:cell(row, term.width(line:sub(1, at - 1)) + 1)))
    end
  end
end

describe("Markdown", function()
  local function rendered(source, width)
    local rows = tables.map(markdown.rows(source, width or 200), function(row)
      return table.concat(tables.map(row, function(piece)
        return piece[2] and ("<%s:%s>"):format(piece[2], piece[1]) or piece[1]
      end))
    end)
    return table.concat(rows, "\n")
  end

  it("marks code, emphasis, headings and lists", function()
    assert.equal("a <strong:b ><code:c*> <emphasis:d>, (<emphasis:e>)", rendered("a **b `c*`** *d*, (_e_)"))
    assert.equal(
      "<strong:Title>\n• one two\n  three\n10. four\n    five",
      rendered("## Title\n- one two three\n10. four five", 11)
    )
    assert.equal("<border:▏ ><code:# *a*  b>\n<border:▏ ><code:```>", rendered("````sh\n# *a*  b\n```\n````"))
  end)

  it("leaves text that only looks like it", function()
    for _, line in ipairs({
      "rm *.py and src/**/*.lua or *.c*",
      "2 * 3 * 4 = a*b*c",
      "__init__ and snake_case_name and _private",
      "half a **bold, one ` tick",
      "#!/bin/sh [a](http://b) <b>c</b>",
    }) do
      assert.equal(line, rendered(line))
    end
  end)

  random.it("never loses a letter, nor passes the edge", function()
    local parts = { "*", "**", "_", "`", "\n", " ", "  ", "- ", "# ", "word", "日本", "é", "\t", "1. " }
    for _ = 1, 300 do
      local source, width, shown = "", math.random(4, 30), ""
      for _ = 1, math.random(30) do
        source = source .. random.pick(parts)
      end
      source = source:gsub("```+", "%0\n") -- a fence's own line names a language, which is not shown
      for _, row in ipairs(markdown.rows(source, width)) do
        local line = table.concat(tables.map(row, function(piece)
          return piece[1]
        end))
        assert(term.width(line) <= width, source)
        shown = shown .. line:gsub("•", ""):gsub("▏", "")
      end
      assert.equal(source:gsub("[%s*_`#-]", ""), (shown:gsub("[%s*_`#-]", "")))
    end
  end)
end)

describe("an agent's work", function()
  local stage, room, alice, oracle
  local function event(kind, fields)
    room:broadcast(tables.merge({ _ai = "event", name = "oracle", task = 1, kind = kind }, fields))
  end

  before_each(function()
    stage = Stage.new():start()
    room, alice = stage.room, stage:join("alice", { rows = 12, cols = 56 }):press("f4"):lose("shell")
    oracle = room:join({ name = "oracle", kind = "agent" }, function() end)
  end)
  after_each(function()
    oracle:close()
    stage:close()
  end)

  it("is rendered as it streams in, and a person's words are not", function()
    room:say("oracle", "It is **ve", { task = 1 })
    alice:see("It is **ve")
    room:say("oracle", "ry** easy:\n```py\n" .. ("x = 1\n"):rep(700), { task = 1, continues = true })
    room:say("oracle", "# *still* code\n```\n- so *it* is", { task = 1, continues = true })
    alice:type("**mine**\r"):see("**mine**"):see("▏ # *still* code"):see("• so it is")
    assert.equal(term.style({ italic = true }), style_of(alice, "it is"))
    assert.equal(term.style({ fg = 12 }), style_of(alice, "x = 1"))
  end)

  it("has a command's last lines under it while that runs, and its latest plan", function()
    event("plan", { text = "[>] Build\n[ ] Test" })
    room:say("oracle", "$ make", { task = 1, style = "tool" })
    alice:type("slow\r"):see("slow")
    event("output", { call = "a", text = "1\n2\n3\n4\nfi" })
    event("output", { call = "a", text = "ve" .. ("!"):rep(50) })
    alice:shows([[
─ chat ──────────── alice owner · oracle agent working ─|
                                                        |
 oracle │ ▸ Build                                       |
        │ ○ Test                                        |
        │ $ make                                        |
        │   2                                           |
        │   3                                           |
        │   4                                           |
        │   five!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!!… |
  alice │ slow                                          |
 › Say something, or / for a command                    |
 study  podman · container · no network         F1 help |
]])
    event("result", { call = "b" })
    event("plan", { text = "[x] Build\n[>] Test" })
    alice:see("✓ Build"):lose("▸ Build"):see("five!")
    event("result", { call = "a" })
    alice:lose("five!")
    event("output", { call = "b", text = "cut short" })
    alice:see("cut short")
    room:broadcast({ _ai = "done", name = "oracle", task = 1 })
    alice:lose("cut short"):see("▸ Test")
  end)

  it("can be stopped with Esc by the one who gave the task", function()
    local said = {}
    room.commands:add({
      name = "ai",
      summary = "",
      run = function(call)
        table.insert(said, call.text)
      end,
    })
    local bob = stage:join("bob")
    event("start", { from = "alice" })
    bob:press("escape")
    alice:press("escape"):see("Stop oracle?  y stop it  n let it go on"):type("n"):lose("Stop oracle?")
    alice:press("escape"):see("Stop oracle?"):type("y"):see("/ai cancel oracle")
    wait("the command", function()
      return said[1]
    end)
    assert.same({ "cancel oracle 1" }, said)
    alice:press("escape"):see("Stop oracle?")
    room:broadcast({ _ai = "done", name = "oracle", task = 1 })
    alice:lose("Stop oracle?")
    assert.is_false(bob:type("hi\r"):see("bob │ hi"):has("Stop oracle?"))
  end)

  it("opens as a coloured diff that scrolls", function()
    local long = PATCH .. "diff --git a/b b/b\n@@ -0,0 +1,21 @@\n" .. ("+b\n"):rep(20) .. "+" .. ("last"):rep(14)
    room:broadcast({ _room = "pick", title = "task 1", items = { { diff = long } } })
    alice:see("+new<U+202E><U+00A0><U+000D>"):see("1–10 of 32")
    assert.same(
      tables.map({ { fg = 244 }, {}, { fg = 1 }, { fg = 2 }, { fg = 6 } }, term.style),
      tables.map({ "--- a/app.py", "keep", "--- gone", "+new", "@@" }, function(words)
        return style_of(alice, words)
      end)
    )
    alice:type("\27[F"):see("↪last"):press("pageup"):see("13–22 of 32"):press("escape"):see("Say something")
  end)

  describe("asks", function()
    local answers
    before_each(function()
      answers = {}
      room.routes._room.answer = function(_, frame)
        table.insert(answers, frame)
      end
    end)

    it("with a diff and a third answer", function()
      local choices = { { key = "t", label = "yes, for the rest of this task" } }
      alice:resize(16, 40)
      room:broadcast({ _room = "ask", id = 7, text = "Let oracle edit app.py?", diff = PATCH, choices = choices })
      alice:see("y yes  n no\n t yes, for the rest of this task"):see("+new<U+202E>")
      assert.equal(term.style({ fg = 2 }), style_of(alice, "+new"))
      alice:type("t"):lose("app.py")
      assert.same({ { _room = "answer", id = 7, yes = true, choice = "t" } }, answers)
    end)

    it("at any length, and says so whenever a part is out of view", function()
      room:broadcast({ _room = "ask", id = 7, text = "Run?\n" .. ("true\n"):rep(20) .. "rm\u{200b} -rf ." })
      alice:see("↓ 16 more · PgDn scrolls"):see("y yes")
      alice
        :type("\27[6~")
        :see("↓ 10 more, ↑ 6 more")
        :press("down")
        :see("↓ 9 more")
        :type("\27[<65;5;8M")
        :see("↓ 6 more")
      alice:type("\27[6~"):see("rm<U+200B> -rf ."):see("↑ 16 more · PgUp scrolls")
      alice:resize(4, 20)
      alice:see("↓ 5 more")
      alice:type("y")
      wait("the answer", function()
        return answers[1]
      end)
      assert.same({ _room = "answer", id = 7, yes = true }, answers[1])
    end)
  end)
end)
