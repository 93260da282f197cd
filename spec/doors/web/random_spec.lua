-- The browser door under random histories and damaged bytes.
local Hosted = require("spec.support.hosted")
local Socket = require("spec.support.websocket")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local http = require("hh.http")
local net = require("hh.async.net")
local random = require("spec.support.random")
local sys = require("hh.core.sys")
local tables = require("hh.util.tables")
local wait = require("spec.support.wait")

local pick = random.pick

local function token(hosted, kind)
  return hosted.web:link(kind):match("#(.*)")
end

local function damaged(bytes)
  for _ = 1, math.random(3) do
    local at = math.random(#bytes + 1)
    local filler = pick({ "", random.bytes(1), random.bytes(9), "\r\n", "%", "/..", "\255\255\255\255", bytes:sub(at) })
    bytes = bytes:sub(1, at - 1) .. filler .. bytes:sub(at + math.random(0, 3))
  end
  return bytes
end

describe("the browser door", function()
  random.it("lets input through exactly when its sender has drive, whatever came before", function()
    local hosted <close> = Hosted.open({ web = "127.0.0.1:0" })
    local room, port, typed, passed = hosted.room, hosted.web.port, 0, 0
    local main = hosted.house.terminals.main
    function main.running()
      return true
    end
    function main.is_full()
      return false
    end
    function main.type()
      typed = typed + 1
    end
    -- The model: who is here, by name; and each ticket and socket that there ever was, with whose it is.
    local here, tickets, sockets = {}, {}, {}
    local _ <close> = fiber.defer(function()
      tables.map(sockets, Socket.close)
    end)
    local function enter(person, hello)
      local socket = Socket.join(port, tables.merge(hello, { page = true }))
      if socket then
        socket.person, person.open = person, person.open + 1
        table.insert(sockets, socket)
        table.insert(tickets, { person = person, ticket = socket.ticket })
      end
      return socket ~= nil
    end
    local function is_live(socket)
      return socket and here[socket.person.name] == socket.person and not socket.stream.closed
    end
    for step = 1, 500 do
      local name, action = pick({ "bob", "carol", "kim" }), math.random(10)
      local some = sockets[math.random(math.max(1, #sockets - 5), math.max(1, #sockets))]
      local old = tickets[math.random(math.max(1, #tickets - 8), math.max(1, #tickets))]
      if action <= 2 then
        local person = { name = name, watches = math.random(3) == 1, open = 0 }
        local joined = enter(person, { name = name, token = token(hosted, person.watches and "watch" or "guest") })
        assert.equal(not here[name], joined)
        here[name] = here[name] or person
      elseif action == 3 and old and old.person.open < 8 then
        assert.equal(here[old.person.name] == old.person, enter(old.person, { name = name, ticket = old.ticket }))
      elseif action == 4 and is_live(some) then
        some:close()
        some.person.open = some.person.open - 1
        wait("the room to notice", function()
          return room.members[some.name]:connections() == some.person.open
        end)
      elseif action == 5 or action == 6 then
        hosted:try("/grant " .. name)
        if here[name] then
          here[name].drives = not here[name].watches
        end
      elseif action == 7 and here[name] then
        hosted:run("/revoke " .. name)
        here[name].drives = false
      elseif action == 8 and here[name] then
        hosted:run("/kick " .. name)
        hosted:run("/unkick " .. name)
        here[name] = nil
      elseif action == 9 and is_live(some) and math.random(2) == 1 then
        some:send({ _room = "leave" })
        some:expect({ _room = "bye" })
        here[some.name] = nil
      elseif is_live(some) then
        some:say("/grant " .. name)
        hosted:run("/invite web revoke")
      end
      for _, socket in ipairs(sockets) do
        if not socket.stream.closed then
          typed = 0
          socket:send({ _sbx = "input", b64 = sys.base64("x") })
          socket:send({ _room = "ping" })
          local answered = pcall(socket.expect, socket, { _room = "pong" })
          local expected = is_live(socket) and socket.person.drives and 1 or 0
          assert.same({ is_live(socket), expected }, { answered, typed }, "step " .. step)
          passed = passed + typed
          if not answered then
            socket:close()
          end
        end
      end
    end
    assert.is_true(passed > 0)
  end)

  random.it("raises nothing and serves on, whatever damage a request or a WebSocket has", function()
    local hosted <close> = Hosted.open({ web = { listen = "0", url = "https://r.example" } })
    local port, errors, statuses = hosted.web.port, {}, {}
    hosted.room.events:on("error", function(failure)
      table.insert(errors, failure.text)
    end)
    local bob <close> = assert(Socket.join(port, { name = "bob", token = token(hosted, "guest"), page = true }))
    local headers = { host = "localhost", origin = "https://r.example", ["x-forwarded-for"] = "192.0.2.1, ::1" }
    local as_bob = tables.merge(headers, { authorization = "Bearer " .. bob.ticket, ["content-length"] = 2 })
    local handshake = http.head("GET /frames HTTP/1.1", tables.merge(headers, Socket.HANDSHAKE))
    local requests = {
      http.head("GET /chat/text.js?x HTTP/1.1", headers):rep(2),
      http.head("PUT /files/a%20b HTTP/1.1", as_bob) .. "hi",
      handshake,
    }
    local values = { 1, -1.5, "", "/", "/ai x", "\u{10ffff}", true, {}, { a = {} }, ("x"):rep(2000) }
    for round = 1, 1500 do
      local hello = { _room = "hello", name = "g" .. round, token = token(hosted, "guest") }
      hello[pick({ "name", "token", "ticket", "other", "other", "other" })] = pick(values)
      local asked = pick({ { _room = "complete" }, { _sbx = "history" }, { _room = "leave" }, { _chat = "say" } })
      local said = frame.encode(tables.merge(asked, { text = pick(values), term = pick(values) }))
      local greeting = Socket.pack(Socket.TEXT, frame.encode(hello))
      local rest = Socket.pack(0x01, said:sub(1, 9)) .. Socket.pack(Socket.PING, "p") .. Socket.pack(0x80, said:sub(10))
      local stream <close> = assert(net.connect("127.0.0.1", port))
      stream:write(pick({
        damaged(pick(requests)),
        handshake .. damaged(greeting .. rest),
        handshake .. greeting .. rest .. damaged(rest),
      }))
      stream:shutdown()
      local answer, _, late = fiber.timeout(20, stream.all, stream, 1 << 24)
      assert(not late, "the door neither answered nor hung up")
      statuses[(answer or ""):match("^HTTP/1.1 (%d+)") or "none"] = true
    end
    assert.same({}, errors)
    assert.is_true(statuses["101"] and statuses["200"] and statuses["400"] and statuses["403"] and statuses["404"])
    assert.equal("alice: owner, sudo\nbob: watcher", bob:say("/who").text)
  end)
end)
