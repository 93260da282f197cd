-- The bounds of the room, its screens and its record that no spec of a feature reaches.
local Authors = require("hh.workspace.git.authors")
local Chat = require("hh.ui.chat")
local Commands = require("hh.room.commands")
local Project = require("spec.support.project")
local Stage = require("spec.support.stage")
local Typed = require("hh.terminal.typed")
local bounds = require("spec.support.bounds")
local control = require("hh.doors.control")
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local heard = require("spec.support.heard")
local hh = require("hh")
local net = require("hh.async.net")
local sys = require("hh.core.sys")
local tables = require("hh.util.tables")
local wait = require("spec.support.wait")

describe("a room's bounds", function()
  local stage, client, frames

  local function received(family, kind)
    return tables.filter(frames, function(frame)
      return frame[family] == kind
    end)
  end

  local function complains(words)
    wait(words, function()
      return hh.json.encode(frames):find(words, 1, true), hh.json.encode(frames)
    end)
  end

  before_each(function()
    stage, frames = Stage.new():start(), {}
    client = assert(stage.room:join({ owner = true }, function(frame)
      table.insert(frames, frame)
    end))
  end)

  after_each(function()
    stage:close()
  end)

  it("refuse a command over 512 KiB", function()
    client:send({ _chat = "say", text = "/help " .. ("x"):rep(512 << 10) })
    complains("the limit is 524288 bytes")
  end)

  it("give a command 64 words", function()
    assert.equal(64, #Commands.split(("word "):rep(65)))
  end)

  it("run 1,000 of a plugin's handlers at once", function()
    local started = 0
    assert(not stage.house.loader:install("slow", function(plugin)
      plugin:on("panic", function()
        started = started + 1
        fiber.forever()
      end)
    end))
    stage.room.scope:spawn(function()
      for _ = 1, 1001 do
        stage.room.events:emit("panic", { by = "alice" })
      end
    end)
    complains("too many of a plugin's event handlers")
    assert.equal(1000, started)
  end)

  it("take 60 s of silence for a no", function()
    local clock <close> = bounds.clock()
    local asking = fiber.spawn(stage.room.ask, stage.room, "Well?")
    clock:ring(60)
    assert.same({ false, "the owner did not answer in time" }, { asking:join() })
  end)

  it("keep a shell within 500 rows and 1000 columns", function()
    for _, size in ipairs({ { 500, 1000 }, { 501, 80 }, { 24, 1001 } }) do
      client:send({ _sbx = "resize", rows = size[1], cols = size[2] })
    end
    complains("from 1 to 500")
    assert.same({ rows = 500, cols = 1000 }, client.size)
  end)

  it("use 250 rows and 640 columns of a larger window", function()
    local bob = stage:join("bob", { rows = 300, cols = 700 })
    local first, last = bob.screen:text():match("^[^\n]*"), select(2, bob.screen:text():match(".*F1"):gsub("\n", ""))
    assert.same({ 640, 249 }, { utf8.len(first), last })
  end)

  it("take 256 bytes of a search", function()
    local bob = stage:join("bob", { cols = 400 }):type("\19"):see("search:")
    bob:type(("x"):rep(255) .. "yz"):see("search: " .. ("x"):rep(255) .. "y▏")
  end)

  it("offer the last of a program's copies that come at once", function()
    client:send({ _sbx = "input", b64 = sys.base64("a") })
    stage:reads("a")
    for _, word in ipairs({ "one", "two", "three" }) do
      stage:print("\27]52;c;" .. sys.base64(word) .. "\7")
    end
    assert.equal(
      "three",
      wait("an offer", function()
        return received("_sbx", "offer")[1]
      end).preview
    )
  end)

  it("drop typing once 1 MiB of it is unread", function()
    local unread = 1 << 20
    function stage.output.backlog()
      return unread
    end
    client:send({ _sbx = "input", b64 = sys.base64("a") })
    stage:reads("a")
    unread = unread + 1
    client:send({ _sbx = "input", b64 = sys.base64("b") })
    complains("not reading its input")
    assert.equal("", stage.typed)
  end)

  it("let typing go on after 1 s, if its typist cannot be named to git", function()
    local clock <close> = bounds.clock()
    local authors = Authors.new(stage.room, stage.house.terminals)
    authors.sandbox = { scope = stage.room.scope, typist_file = tostring, administer = fiber.forever }
    client:send({ _sbx = "input", b64 = sys.base64("a") })
    assert.equal("", stage.typed)
    clock:ring(1)
    stage:reads("a")
  end)

  it("keep 1,000 periods of agents' typing", function()
    local typed = Typed.new(stage.room, stage.house.terminals, stage.house.broker)
    for index = 1, 1001 do
      typed:note({ kind = "agent", name = "agent" .. index }, "a")
    end
    assert.same({ 1000, "agent2" }, { #typed.turns, typed.turns[1].agent })
  end)

  it("complete 1 KiB of text, with 100 items", function()
    assert(not stage.house.loader:install("many", function(plugin)
      for index = 1, 101 do
        plugin:command({ name = "many" .. index, run = print })
      end
    end))
    client:send({ _room = "complete", text = "/many" })
    client:send({ _room = "complete", text = ("x"):rep(1025) })
    complains("at most 1024 bytes")
    assert.equal(100, #received("_room", "completions")[1].items)
  end)
end)

describe("a viewer's chat", function()
  local function filled(count, words)
    local chat = Chat.new()
    for _ = 1, count do
      chat:add({ from = "bob", text = words })
    end
    return chat
  end

  it("keeps 10,000 entries or 4 MiB, and then drops a fortieth", function()
    assert.same({ 10000, 9744 }, { #filled(10000, "x").entries, #filled(10001, "x").entries })
    local large = ("x"):rep(32 << 10)
    assert.same({ 128, 124 }, { #filled(128, large).entries, #filled(129, large).entries })
  end)

  it("has 100,000 rows in copy mode", function()
    assert.equal(100000, (filled(11, ("x\n"):rep(10000)):screen(20):scrollback()))
  end)
end)

describe("a room file", function()
  it("may ask for 100,000 lines of scrollback and 1000 members, and no more", function()
    hh.room({ scrollback = 100000, capacity = 1000 }):close()
    assert.error_matches(function()
      hh.room({ scrollback = 100001 })
    end, "scrollback.*100000")
    assert.error_matches(function()
      hh.room({ capacity = 1001 })
    end, "capacity.*1000")
  end)
end)

describe("the control socket", function()
  it("takes a hello of 64 KiB, within 30 s", function()
    local room <close> = hh.room({})
    local clock <close> = bounds.clock()
    local silent <close> = assert(net.connect(control.socket(room.room.name)))
    clock:ring(30)
    assert.matches("The first frame must be", silent:line(1000))
    local wordy <close> = assert(net.connect(control.socket(room.room.name)))
    wordy:send(('{"_room":"hello","name":"bob","more":"%s"}\n'):format(("x"):rep(64 << 10)))
    assert.matches("The first frame must be", wordy:line(1000))
  end)
end)

describe("the record", function()
  it("cuts a text at 64 KiB, and stops the casts at 1 GiB", function()
    local _ <close> = bounds.lowered("hh.record", "CAST_LIMIT", 1 << 30, 1)
    local folder <close> = fs.scratch()
    local room <close> = hh.room({ record = folder.path, sandbox = { backend = "local" } })
    room.room:notice("info", ("x"):rep((64 << 10) + 7))
    assert(room:type("true\n"))
    heard(room, "the casts have reached their limit")
    assert.matches("x[7 more bytes]", fs.read(folder.path .. "/" .. fs.list(folder.path, ".*%.jsonl$")[1]), 1, true)
  end)
end)

describe("a script", function()
  it("gets 1,000 warnings about its options, and no more", function()
    local project <close> = Project.new({
      ["slips.lua"] = 'for index = 1, 1001 do require("hh.util.options").check({ [index] = 1 }, { "a" }, "it") end',
    })
    assert.equal(1000, select(2, project:hh({ "run", "slips.lua" }).stderr:gsub("has no option", "")))
  end)
end)
