local Outbox = require("hh.doors.outbox")
local Stage = require("spec.support.stage")
local chores = require("hh.async.chores")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local fs = require("hh.util.fs")
local heard = require("spec.support.heard")
local hh = require("hh")
local loop = require("spec.support.loop")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local tables = require("hh.util.tables")
local wait = require("spec.support.wait")
local words = require("hh.ui.draw.words")

local function screens(stage, count)
  local viewers = {}
  for index = 1, count do
    viewers[index] = stage:join("guest" .. index)
  end
  return viewers
end

local function roster(count)
  local members = {}
  for index = 1, count do
    members[index] = { name = "guest" .. index, kind = "human" }
  end
  return { _room = "roster", members = members }
end

-- An outbox, and its writes: each as its frames' texts, or the sizes of its rosters.
local function outbox(scope)
  local writes, stream = {}, {}
  function stream.send(_, bytes)
    local write = {}
    for line in bytes:gmatch("[^\n]+") do
      local value = frame.decode(line)
      table.insert(write, value.text or #value.members)
    end
    table.insert(writes, table.concat(write, " "))
  end
  return Outbox.new(stream, scope, true), writes
end

describe("a crowd", function()
  it("has a message wrapped once for each width", function()
    local stage <close> = Stage.new():start()
    local viewers = tables.join(screens(stage, 4), { stage:join("gwide1", { cols = 100 }) })
    local wrap, wraps = words.wrap_pieces, 0
    local _ <close> = fiber.defer(function()
      words.wrap_pieces = wrap
    end)
    function words.wrap_pieces(pieces, ...)
      wraps = wraps + (pieces[1][1] == "good morning" and 1 or 0)
      return wrap(pieces, ...)
    end
    stage.room:say("guest1", "good morning")
    for _, viewer in ipairs(viewers) do
      viewer:see("good morning")
    end
    assert.equal(2, wraps)
  end)

  it("holds up no echo: that leaves out the chat, and the last screens take their turn", function()
    local stage <close> = Stage.new():start()
    local viewers = screens(stage, 33)
    local alice = stage:join("alice"):press("f2"):see("DRIVING"):type("x")
    stage:reads("x")
    stage.room:say("guest1", "first")
    for _, viewer in ipairs(tables.join(viewers, { alice })) do
      viewer:see("first")
    end
    stage.room:say("guest1", "second")
    stage:print("#")
    stage.house.terminals.events:wait("changed")
    assert.same({ true, false, false }, { alice:has("#"), alice:has("second"), viewers[33]:has("#") })
    alice:see("second")
    viewers[33]:see("#"):see("second")
  end)

  it("has each line wait for its turn, and loses none", function()
    local _ <close> = loop.watch()
    local stage <close> = Stage.new():start()
    local viewers, order = screens(stage, 17), {}
    local _ <close> = stage.room.events:on("message", function(message)
      table.insert(order, message.text)
    end)
    chores.add(function()
      table.insert(order, "earlier work")
    end)
    viewers[1]:type("line 1\rline 2\r")
    viewers[17]:see("line 2")
    assert.same({ "earlier work", "line 1", "line 2" }, order)
  end)

  it("is drawn for one chore at each turn of the loop", function()
    local order = {}
    chores.add(function()
      table.insert(order, "first")
      fiber.root():spawn(function()
        fiber.sleep(0)
        table.insert(order, "other work")
      end)
    end)
    chores.await_turn()
    chores.await_turn()
    assert.same({ "first", "other work" }, order)
  end)

  it("gets the last roster of a rush, and a lone one at once", function()
    local _ <close> = loop.watch()
    local scope <close> = fiber.scope()
    local box, writes = outbox(scope)
    for _, count in ipairs({ 15, 16, 17, 18, 19 }) do
      box:send(roster(count))
    end
    assert.same({ "15", "16" }, writes)
    wait("the rush to end", function()
      return writes[3]
    end)
    box:send(roster(20))
    assert.same({ "15", "16", "19", "20" }, writes)
  end)

  it("gets chat in batches, in order, and after the roster that names its sender", function()
    local scope <close> = fiber.scope()
    local box, writes = outbox(scope)
    box:send(roster(20))
    box:send(roster(21))
    for _, text in ipairs({ "a", "b" }) do
      box:send({ _chat = "message", text = text })
    end
    box:send({ _chat = "result", text = "c" })
    box:send({ _chat = "message", text = "d" })
    chores.await_turn()
    assert.same({ "20", "21", "a b", "c", "d" }, writes)
  end)

  it("has enough descriptors, whatever the shell's soft limit", function()
    local folder <close> = fs.scratch()
    assert(fs.write(folder.path .. "/limits.lua", 'print(io.open("/proc/self/limits"):read("a"))'))
    local argv = { "prlimit", "--nofile=256:1024", paths.program, "run", folder.path .. "/limits.lua" }
    assert.matches("Max open files +1024 +1024", assert(process.output(argv)))
  end)

  it("is announced in one line", function()
    local room <close> = hh.room({ owner = "alice" })
    for index = 1, 40 do
      assert(room:join("guest" .. index))
    end
    heard(room, "guest16 joined.")
    heard(room, "guest17, guest18, guest19, guest20, guest21, guest22, guest23, guest24 and 16 more joined.")
  end)

  it("is told who is where once, not at each arrival", function()
    local stage <close> = Stage.new():start()
    local lists = {}
    stage.house.views:raise("alice", true)
    for index = 1, 30 do
      stage.room:join({ name = "guest" .. index }, function(value)
        if value._sbx == "terminals" and index > 16 and value ~= lists[#lists] then
          table.insert(lists, value)
        end
      end)
    end
    wait("the whole list", function()
      return #lists[#lists].list[1].viewers == 30
    end)
    assert.equal(2, #lists)
  end)
end)
