local Stage = require("spec.support.stage")
local loop = require("spec.support.loop")
local sys = require("hh.core.sys")
local wait = require("spec.support.wait")

local COPY_SHELL, TAKE_COPY = "\27[1;2R", "\27[15;2~"

local function copied(viewer, text)
  wait(("%q on the clipboard"):format(text:sub(1, 80)), function()
    return viewer.clipboard == text, ("%q"):format((viewer.clipboard or ""):sub(1, 200))
  end, 5)
  return viewer
end

local function osc52(text)
  return ("\27]52;c;%s\7"):format(sys.base64(text))
end

describe("copy mode", function()
  it("finds a line 10,000 back, holds still under new output, and returns the keyboard", function()
    local _ <close> = loop.watch()
    local stage <close> = Stage.new():start()
    local alice, bob = stage:join("alice"):press("f2"):see("DRIVING"), stage:join("bob")
    stage:print("Needle one\r\nneedle two\r\n" .. ("hay\r\n"):rep(10000) .. "end")
    alice:see("end"):type(COPY_SHELL .. "/needle"):see("needle two"):see("line 2 of 10003")
    stage:print(("more\r\n"):rep(20000) .. "later")
    bob:see("later")
    copied(alice:type("\rny"), "Needle one"):see("DRIVING")
    stage:reads("")
    assert.is_nil(bob.clipboard)
  end)

  local LONG = ("long "):rep(15) .. "across-the-edge 日本語 e\u{301}nd"
  for keys, wanted in pairs({
    ["/across-the\ry"] = LONG,
    ["/across\rvey"] = "across-the-edge",
    ["/日\rvly"] = "日本",
    ["/nd\rhv$y"] = "e\u{301}nd",
    ["gVjy"] = "first line\n" .. LONG,
    ["gwvj0y"] = "line\nl",
    ["G$bvey"] = "last",
    ["/First\rgNy"] = "first line",
    ["\27[200~st li\27[201~\rvy"] = "s",
    ["\27[<0;7;2M\27[<32;9;2M\27[<0;10;2my"] = "line",
  }) do
    it(("copies with %q"):format(keys), function()
      local stage <close> = Stage.new():start()
      local bob = stage:join("bob")
      stage:print("first line\r\n" .. LONG .. "\r\nthe last")
      copied(bob:see("the last"):type(COPY_SHELL):see("copy mode · main"):type(keys), wanted)
    end)
  end

  it("searches 10,000 lines of chat, with their joiners", function()
    local stage <close> = Stage.new()
    local alice = stage:join("alice"):type("می\u{200c}خواهم\r"):see("│ می\u{200c}خواهم")
    for index = 1, 9990 do
      stage.room:notice("info", "line " .. index)
    end
    alice:type("\18nowhere"):see("not found"):type("\21خواهم\ry")
    copied(alice, "alice: می\u{200c}خواهم")
  end)

  it("refuses a copy of more than 4 MiB", function()
    local stage <close> = Stage.new():start()
    local alice = stage:join("alice")
    stage.house.terminals.main:resize(10, 1000)
    stage:print(("x\27[998b\r\n"):rep(5000) .. "end")
    alice:see("end"):type(COPY_SHELL .. "Vgy"):see("4 MiB at most")
    assert.is_nil(alice.clipboard)
  end)
end)

describe("a program's copy", function()
  it("is offered to the driver alone, and reaches their clipboard at their key, as text", function()
    local stage <close> = Stage.new():start()
    local alice, bob = stage:join("alice"):press("f2"):see("DRIVING"), stage:join("bob")
    alice:type(TAKE_COPY)
    stage:reads(TAKE_COPY)
    stage:print(osc52("old") .. osc52("one\27[201~\ntwo\n"))
    alice:see("copied 2 lines"):see("one↵two↵")
    bob:type(TAKE_COPY .. "hi"):see("› hi")
    assert.same({ false }, { bob:has("copied"), alice.clipboard, bob.clipboard })
    copied(alice:type(TAKE_COPY), "one\ntwo\n")
  end)

  it("may be 380 KiB, but not 390", function()
    local stage <close> = Stage.new():start()
    local alice, large = stage:join("alice"):press("f2"):see("DRIVING"), ("x"):rep(380 << 10)
    stage:print(osc52(large))
    copied(alice:see("copied 1 line"):type(TAKE_COPY), large)
    stage:print(osc52(("x"):rep(390 << 10)))
    alice:see("more than 384 KiB")
  end)
end)

describe("a program", function()
  it("is told the colours of its driver", function()
    local stage <close> = Stage.new():start()
    stage:join("alice"):type("\27]10;rgb:11/22/33\7\27]11;rgb:ffff/eeee/dddd\27\\"):press("f2"):see("DRIVING")
    stage:join("bob"):type("\27]10;rgb:00/00/00\7\27]11;rgb:00/00/00\7hi"):see("› hi")
    stage:print("\27]11;?\7")
    stage:reads("\27]11;rgb:ffff/eeee/dddd\7")
  end)

  it("tells Shift-Enter from Enter once it asks, as the chat line does", function()
    local stage <close> = Stage.new():start()
    local alice = stage:join("alice"):type("a\27[13;2ub"):see("› a\n   b"):type("\27[93;5u"):see("DRIVING")
    alice:type("\27[13;2u\27[99;5u")
    stage:reads("\r\3")
    stage:print("\27[>1uready")
    alice:see("ready"):type("\27[27;2;13~\r")
    stage:reads("\27[13;2u\r")
  end)

  it("can be sent Ctrl-] and the function keys", function()
    local stage <close> = Stage.new():start()
    local alice = stage:join("alice"):type("\22"):see("Next key"):type("\29x\29"):lose("DRIVING")
    stage:reads("\29x")
    alice:type("\7"):see("F-keys"):press("f2"):press("f12"):type("\29"):lose("DRIVING")
    stage:reads("\27OQ\27[24~")
    alice:press("f2"):see("DRIVING"):press("f2"):lose("DRIVING")
  end)
end)

describe("a client of frames", function()
  it("sends extended keys and colours, and takes only the copy that it was offered", function()
    local stage <close> = Stage.new():start()
    local last = {}
    local client = assert(stage.room:join({ name = "alice", owner = true }, function(frame)
      last[frame._sbx or frame._chat or ""] = frame
    end))
    stage.house.terminals.main:await_program()
    client:send({ _sbx = "input", b64 = sys.base64("\27[13;2u"), key = true })
    client:send({ _sbx = "input", b64 = sys.base64("\27[13;2u") })
    stage:reads("\r\27[13;2u")
    client:send({ _sbx = "colours", fg = "red", bg = "#000000" })
    assert.matches("#rrggbb", last.notice.text)
    stage:print(osc52("text"))
    local offer = wait("an offer", function()
      return last.offer
    end)
    assert.same({ _sbx = "offer", id = offer.id, term = "main", bytes = 4, lines = 1, preview = "text" }, offer)
    client:send({ _sbx = "copy", id = offer.id + 1 })
    assert.matches("no longer on offer", last.notice.text)
    assert.is_nil(last.copy)
    client:send({ _sbx = "copy", id = offer.id })
    assert.equal("text", last.copy.text)
  end)
end)

describe("the panes", function()
  local function is_sized(stage, rows, cols)
    local shell = stage.house.terminals.main
    wait(("a shell of %dx%d"):format(cols, rows), function()
      return shell.rows == rows and shell.cols == cols, shell.cols .. "x" .. shell.rows
    end, 5)
  end

  it("have a divider that keys and the mouse move, within bounds", function()
    local stage <close> = Stage.new():start()
    local alice = stage:join("alice"):type("\27-\27-\27=")
    is_sized(stage, 14, 80)
    alice:type("\27[<0;9;16M\27[<0;9;24m")
    is_sized(stage, 19, 80)
    alice:resize(50, 160)
    alice:see("┬"):type("\27=")
    is_sized(stage, 48, 95)
    alice:type("\27[<0;96;9M\27[<0;1;9m")
    is_sized(stage, 48, 24)
  end)

  it("let a watcher pan a wider shell", function()
    local stage <close> = Stage.new():start()
    stage:join("alice", { rows = 24, cols = 100 }):press("f2"):see("DRIVING")
    local bob = stage:join("bob")
    stage:print("left" .. (" "):rep(90) .. "right\r\n")
    bob:see("left"):see("Shift-Right pans"):type(("\27[1;2C"):rep(3)):see("right"):lose("left")
    bob:press("escape"):see("left")
  end)

  it("lend an agent the columns of an idle shell, until that prints", function()
    local stage <close> = Stage.new():start()
    local alice, line = stage:join("alice", { rows = 50, cols = 160 }), ("word "):rep(16) .. "end"
    stage.room:broadcast({ _ai = "event", name = "oracle", task = 1, kind = "start" })
    alice:type(line .. "\r"):see("│ " .. line)
    is_sized(stage, 48, 99)
    stage:print("$ ")
    alice:lose(line)
  end)

  it("name everyone with drive at 80 columns", function()
    local stage <close> = Stage.new():start()
    local alice = stage:join("alice")
    for _, name in ipairs({ "bernadette", "christopher", "dominique", "evangeline", "frederick" }) do
      stage:join(name)
      if name ~= "bernadette" then
        stage.room.acl:give(name, "drive")
      end
    end
    alice:see("drive: alice christopher dominique evangeline frederick · 1 more")
  end)
end)
