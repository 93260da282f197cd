-- A tab's frames across its connections, with no browser.
local Hosted = require("spec.support.hosted")
local Socket = require("spec.support.websocket")
local tables = require("hh.util.tables")
local wait = require("spec.support.wait")

local function open()
  local hosted, ticket = Hosted.open({ web = "127.0.0.1:0" }), nil
  local token = hosted.web:link("guest"):match("#(.*)")
  function hosted.connect(tab, attempt)
    local hello = { name = "bob", token = token, page = true, ticket = ticket, tab = tab, attempt = attempt }
    local socket, refusal = Socket.join(hosted.web.port, hello)
    if socket then
      ticket, socket.placed = socket.ticket, socket:expect({ _room = "placed" })
    end
    return socket, refusal
  end
  function hosted.drop(socket)
    socket:close()
    wait("the connection's end", function()
      return hosted.room.members.bob:connections() == 0
    end)
  end
  return hosted
end

describe("a tab at the browser door", function()
  it("has a numbered frame count once, and is sent again what it has not acknowledged", function()
    local hosted <close> = open()
    local first <close> = hosted.connect("t", 1)
    assert.equal(0, first.placed.heard)
    first:send({ _chat = "say", text = "one", id = 1, n = 1 })
    first:send({ _room = "heard", to = first:expect({ id = 1 }).n })
    first:send({ _chat = "say", text = "two", id = 2, n = 2 })
    first:expect({ _room = "heard", to = 2 })
    local second <close> = hosted.connect("t", 2)
    assert.is_true(first:expect({ _room = "bye" }).taken)
    assert.same({ _room = "placed", place = first.placed.place, heard = 2 }, second.placed)
    assert.equal(2, second:expect({ _chat = "result" }).id)
    second:send({ _chat = "say", text = "two", id = 2, n = 2 })
    second:send({ _chat = "say", text = "three", id = 3, n = 3 })
    assert.equal(3, second:expect({ _chat = "result" }).id)
    local said = tables.map(hosted.room.history, function(frame)
      return frame.from and frame.text
    end)
    assert.same({ "one", "two", "three" }, said)
  end)

  it("is not displaced by a hello that was held up", function()
    local hosted <close> = open()
    local newer <close> = hosted.connect("t", 2)
    assert.matches("taken its place", select(2, hosted.connect("t", 1)))
    assert.is_true(newer:say("still here").ok)
  end)

  it("has no keys reach another terminal of the same name", function()
    local hosted <close> = open()
    local bob <close> = hosted.connect("t", 1)
    bob:send({ _sbx = "input", term = "main", id = hosted.house.terminals.main.id + 1, b64 = "eA==" })
    bob:expect({ text = "the terminal that it was for has closed" })
  end)

  it("is kept the newest 256 frames, within 4 MiB", function()
    local hosted <close> = open()
    local function first_kept(count, filler)
      hosted.drop(hosted.connect("t" .. count, 1))
      for index = 1, count do
        hosted.room.members.bob:notice("info", index .. filler)
      end
      local again = hosted.connect("t" .. count, 2)
      local first = again:expect({ _chat = "notice" }).text:match("^%d+")
      hosted.drop(again)
      return tonumber(first)
    end
    assert.equal(45, first_kept(300, ""))
    assert.equal(3, first_kept(6, ("x"):rep(1000000)))
  end)

  it("is one of four that a member may have away, and none outlasts a kick", function()
    local hosted <close> = open()
    local function place_of(tab, attempt)
      local socket = hosted.connect("t" .. tab, attempt)
      hosted.drop(socket)
      return socket.placed.place
    end
    local places = {}
    for tab = 1, 6 do
      places[tab] = place_of(tab, 1)
    end
    assert.equal(places[2], place_of(2, 2))
    assert.not_equal(places[1], place_of(1, 2))
    local member = hosted.room.members.bob
    hosted.house.views:raise("bob", true)
    hosted:run("/kick bob")
    assert.same({ {}, {} }, { member.away, hosted.house.views.hands })
    assert.matches("barred", select(2, hosted.connect("t6", 3)))
  end)
end)
