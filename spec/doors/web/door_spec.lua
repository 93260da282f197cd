-- The browser door, with no browser: its checks, links, seats, limits and files.
local Assets = require("hh.doors.web.assets")
local Hosted = require("spec.support.hosted")
local Socket = require("spec.support.websocket")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local fs = require("hh.util.fs")
local hh = require("hh")
local net = require("hh.async.net")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local sys = require("hh.core.sys")
local tables = require("hh.util.tables")
local term = require("hh.core.term")
local wait = require("spec.support.wait")

local function open(file, limits)
  local hosted = Hosted.open(tables.merge({ web = "127.0.0.1:0" }, file), limits)
  function hosted.token(words)
    return select(2, hosted:run("/invite web " .. (words or ""))).url:match("#(.*)")
  end
  function hosted.join(name, hello, headers)
    return Socket.join(hosted.web.port, tables.merge({ name = name, token = hosted.token() }, hello), headers)
  end
  function hosted.status(line, headers, body)
    return Socket.request(hosted.web.port, line, headers, body).status
  end
  return hosted
end

describe("the browser door", function()
  it("is shut until a link is asked for, and only the owner may ask", function()
    local hosted <close> = Hosted.open()
    assert.is_nil(hosted.web.port)
    local bob = assert(hosted.room:join({ name = "bob", auth = "password" }, function() end))
    assert.matches("only the owner", select(2, hosted.room:command("/invite web", bob)))
    assert.is_nil(hosted.web.port)
    assert.matches("^http://127%.0%.0%.1:%d+/#" .. ("%x"):rep(32) .. "\n", (hosted:run("/invite web")))
    assert.equal("127.0.0.1", hosted.web.address)
    assert.matches("Usage", hosted:refusal("/invite web wide"))
  end)

  it("opens with --web, gives its link in the JSON line, and logs no token", function()
    local folder <close> = fs.scratch()
    assert(fs.write(folder.path .. "/room.lua", "return {}"))
    local argv = { paths.program, "--verbose", "host", folder.path .. "/room.lua", "--headless", "--json" }
    local host <close> = assert(process.spawn(tables.join(argv, { "--listen", "0", "--web", "127.0.0.1:0" })))
    local port, token = frame.decode(host.stdout:line(4096)).web:match("^http://127.0.0.1:(%d+)/#(%x+)$")
    local bob <close> = assert(Socket.join(tonumber(port), { name = "bob", token = token, page = true }))
    host:kill()
    assert.is_true(bob:expect({ _room = "bye" }).closing)
    local log = host.stderr:all(1 << 20)
    assert.matches("bob", log)
    assert.is_nil(log:find(token) or log:find(bob.ticket))
  end)

  it("names the cure for a bad address or a port that is taken", function()
    local taken <close> = assert(net.listen("127.0.0.1", 0, print))
    assert.error_matches(function()
      hh.room({ web = "127.0.0.1:" .. taken.port })
    end, "cannot listen on .*name another address or port")
    assert.error_matches(function()
      hh.room({ web = { url = "room.example.org" } })
    end, "web.url must be an address such as")
  end)

  it("says that it fetches the page's packages, unless it has them, and why it cannot", function()
    local hosted <close>, told = Hosted.open(), {}
    hosted.room.events:on("aside", function(aside)
      table.insert(told, aside.text)
    end)
    local cache <close> = fs.scratch()
    local usual = process.output
    function process.output(argv)
      return usual(
        argv,
        { env = { XDG_CACHE_HOME = cache.path, npm_config_offline = "true", npm_config_cache = cache.path } }
      )
    end
    local _, reply = hosted:try("/invite web")
    process.output = usual
    assert.matches("^There is no link: .*npm could not fetch.*registry setting%.$", reply)
    assert(Assets.load(function() end))
    hosted:run("/invite bob")
    assert.same({ "Fetching @xterm/xterm with npm, for the browser's page. This happens once." }, told)
  end)

  it("asks before it opens to the network, and a no keeps it here", function()
    local hosted <close> = open()
    local asked
    local owner
    owner = hosted.room:join({ owner = true }, function(got)
      if got._room == "ask" then
        asked = got.text
        hosted.room.scope:spawn(owner.send, owner, { _room = "answer", id = got.id, yes = false })
      end
    end)
    assert.matches("stays on this machine: the owner said no", hosted:refusal("/invite web lan"))
    assert.matches("plain HTTP, so anyone on the way can read", asked)
    assert.equal("127.0.0.1", hosted.web.address)
  end)

  it("serves the page under a strict policy, with no cookie, and no other file", function()
    local hosted <close> = open()
    local page = Socket.request(hosted.web.port, "GET /")
    assert.equal(fs.read(paths.shipped("web/index.html")), page.body)
    assert.matches(
      "^default%-src 'none'; script%-src 'self';.*frame%-ancestors 'none'",
      page.headers["content-security-policy"]
    )
    assert.is_nil(page.headers["set-cookie"])
    assert.equal(304, hosted.status("GET /", { ["if-none-match"] = page.headers.etag }))
    assert.equal(200, hosted.status("HEAD /npm/@xterm/xterm/lib/xterm.mjs"))
    for _, path in ipairs({ "/../web/main.js", "/%2e%2e/web/main.js", "//main.js", "/packages", "/npm/x/y.js", "x" }) do
      assert.equal(404, hosted.status("GET " .. path), path)
    end
    assert.equal(405, hosted.status("POST /", nil, "x"))
    assert.equal(400, hosted.status("GET /frames"))
  end)

  it("refuses another name for itself, and another origin", function()
    local hosted <close> = open()
    local here = "127.0.0.1:" .. hosted.web.port
    for _, host in ipairs({ "evil.example", "127.0.0.1.evil.example", "localhost.evil.example:80", "" }) do
      assert.equal(403, hosted.status("GET /", { host = host }), host)
    end
    for _, origin in ipairs({ "http://evil.example", "null", "http://127.0.0.1:1", "https://" .. here, "" }) do
      assert.equal(403, hosted.status("GET /frames", tables.merge(Socket.HANDSHAKE, { origin = origin })), origin)
    end
    assert(hosted.join("bob", nil, { origin = "http://" .. here })):close()
    assert(hosted.join("kim", nil, { host = "localhost:9000", origin = "http://localhost:9000" })):close()
  end)

  it("takes a proxy's word for a guest's address only where the room file has a url", function()
    local forwarded = { ["x-forwarded-for"] = "10.0.0.1, 192.0.2.7" }
    local plain <close> = open()
    local proxied <close> = open({ web = { listen = "0", url = "https://room.example.org:443" } })
    local _ <close> = assert(plain.join("bob", nil, forwarded))
    local _ <close> = assert(proxied.join("bob", nil, tables.merge(forwarded, { origin = "https://room.example.org" })))
    assert.same({ "127.0.0.1", "192.0.2.7" }, { plain.room.members.bob.address, proxied.room.members.bob.address })
    assert.matches("^https://room.example.org:443/#", (proxied:run("/invite web")))
  end)
end)

describe("a link", function()
  it("passes the same names and policy as ssh", function()
    local hosted <close> = open({
      members = { kim = { keys = { "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5" } } },
      policy = {
        join = function(request)
          return request.actor.name ~= "eve", "no " .. request.actor.auth .. " for eve"
        end,
      },
    })
    local bob <close> = assert(hosted.join("bob", { owner = true, kind = "agent" }))
    assert.equal("alice: owner, sudo\nbob: watcher", bob:say("/who").text)
    for name, words in pairs({ alice = "taken", bob = "taken", kim = "needs its key", eve = "no link for eve" }) do
      assert.matches(words, select(2, hosted.join(name)))
    end
    bob:send('{\n  "_chat": "say",\n  "text": "over three lines"\n}')
    bob:expect({ from = "bob", text = "over three lines" })
  end)

  it("counts as a password to a join hook that knows nothing of links", function()
    local hosted <close> = open({
      policy = {
        join = function(request)
          return request.auth ~= "password", "bring a key"
        end,
      },
    })
    for _, token in ipairs({ hosted.token(), hosted.token("watch") }) do
      local guest <close>, refusal = Socket.join(hosted.web.port, { name = "bob", token = token })
      assert.is_nil(guest)
      assert.matches("bring a key", refusal)
    end
  end)

  it("gets nobody in once it is wrong or revoked, or its holder kicked", function()
    local hosted <close> = open()
    local port, old = hosted.web.port, hosted.token()
    local bob <close> = assert(hosted.join("bob", { page = true }))
    hosted:run("/invite web revoke")
    assert.matches("does not work", select(2, Socket.join(port, { name = "eve", token = old })))
    assert.is_true(bob:say("still here").ok)
    assert.matches("No link or password works from 127.0.0.1", (hosted:run("/kick bob")))
    bob:expect({ _room = "bye", text = "removed you" })
    assert.matches("barred", select(2, hosted.join("bob", { ticket = bob.ticket })))
    hosted:run("/unkick bob")
    assert(hosted.join("bob")):close()
    for _, token in ipairs({ "", hosted.house.admission.password, { 1 } }) do
      assert.matches("does not work", select(2, Socket.join(port, { name = "eve", token = token })))
    end
  end)

  it("works at an address that has guessed too much, and a wrong one locks out no password", function()
    local hosted <close> = open(nil, { failures = 1 })
    local function log_in(password)
      return hosted.house.admission:judge({ name = "carol", address = "127.0.0.1", password = password })
    end
    assert.matches("does not work", select(2, hosted.join("eve", { token = "wrong" })))
    assert(log_in(hosted.door.password))
    assert.is_nil(log_in("guess"))
    assert.matches("Too many wrong passwords.*browser link", select(2, log_in(hosted.door.password)))
    assert(hosted.join("bob")):close()
  end)

  it("for watching gives no right, whatever the policy and the room file say", function()
    local function yes()
      return true
    end
    local hosted <close> = open({ members = { bob = { drive = true } }, policy = { terminal = yes, drive = yes } })
    local bob <close> = assert(hosted.join("bob", { token = hosted.token("watch") }))
    for _, line in ipairs({ "/grant bob", "/sudo bob", "/grant bob own" }) do
      assert.matches("only for watching", hosted:refusal(line))
    end
    hosted:run("/grant * own")
    assert.matches("only for watching", bob:say("/drive").text)
    bob:send({ _sbx = "input", b64 = "eA==" })
    bob:expect({ text = "typing was dropped: you came by a link that is only for watching" })
    assert.matches("bob: watcher$", bob:say("/who").text)
  end)

  it("for watching gets only advice from an agent with drive, whatever the policy says", function()
    local room <close> = hh.room({
      web = "127.0.0.1:0",
      policy = paths.shipped("config/examples/open-tasks.lua"),
      sandbox = { backend = "local" },
      agents = { oracle = { provider = "rehearsal", harness = "simple", drive = true } },
    })
    local port, token = assert(room:command("/invite web watch")):match(":(%d+)/#(%S+)")
    local bob <close> = assert(Socket.join(tonumber(port), { name = "bob", token = token }))
    bob:say("/ai oracle !echo hi")
    assert.equal("advised", bob:expect({ _ai = "done" }).status)
    assert.matches("only for watching", bob:say("/ai steer faster").text)
  end)

  it("of the owner's works once, and reaches neither the host nor a secret", function()
    local hosted <close> = open({ commands = { mine = { privileged = true, run = error } } })
    local token, room = hosted.token("me"), hosted.room
    local alice <close> = assert(Socket.join(hosted.web.port, { token = token, page = true }))
    assert.equal("alice", alice.name)
    assert.matches("does not work", select(2, Socket.join(hosted.web.port, { token = token })))
    local bob <close> = assert(hosted.join("bob"))
    assert.is_true(alice:say("/grant bob").ok and alice:say("/invite").ok and alice:say("/panic").ok)
    for _, line in ipairs({ "/sbx local", "/sbx pull x", "/password", "/reload", "/invite lan", "/invite web", "/mine" }) do
      assert.matches("works only in a terminal", alice:say(line).text)
    end
    for id, options in ipairs({ { secret = true }, { host = true } }) do
      local asking <close> = fiber.spawn(room.ask, room, "Classified?", options)
      alice:expect({ text = "Answer it in a terminal" })
      local again <close> = assert(Socket.join(hosted.web.port, { ticket = alice.ticket, page = true }))
      again:send({ _room = "answer", id = id, yes = true, text = "x" })
      again:expect({ text = "A browser cannot answer" })
      assert.is_nil(table.concat(again.seen):find("Classified"))
      hosted.owner:send({ _room = "answer", id = id, yes = false })
      assert.is_false((asking:join()))
    end
    bob:send({ _chat = "say", text = "/drive", id = 1 })
    alice:send({ _room = "answer", id = alice:expect({ _room = "ask" }).id, yes = true })
    assert.is_true(bob:expect({ id = 1 }).ok)
    local seen = table.concat(alice.seen)
    assert.is_nil(seen:find("Classified") or seen:find(hosted.house.admission.password, 1, true))
    hosted:run("/invite web revoke")
    alice:expect({ _room = "bye", text = "revoked" })
    assert.is_nil((Socket.join(hosted.web.port, { ticket = alice.ticket })))
  end)

  it("of the owner's still lets in the browser whose first connection was cut, and no other", function()
    local hosted <close> = open()
    local hello = { token = hosted.token("me"), page = true, ticket = ("a"):rep(32) }
    assert(Socket.join(hosted.web.port, hello)):close()
    for _, ticket in ipairs({ ("b"):rep(32), "" }) do
      assert.matches("does not work", select(2, Socket.join(hosted.web.port, tables.merge(hello, { ticket = ticket }))))
    end
    local alice <close> = assert(Socket.join(hosted.web.port, hello))
    assert.equal("alice", alice.name)
    hosted:run("/invite web revoke")
    assert.matches("does not work", select(2, Socket.join(hosted.web.port, hello)))
  end)

  it("of the owner's runs out", function()
    local hosted <close> = open(nil, { token_seconds = 0 })
    assert.matches("does not work", select(2, Socket.join(hosted.web.port, { token = hosted.token("me") })))
  end)
end)

describe("a page's seat", function()
  it("keeps its name and rights for a while, and then no longer", function()
    local hosted <close> = open()
    local first = assert(hosted.join("bob", { page = true }))
    local member = hosted.room.members.bob
    hosted:run("/grant bob")
    first:close()
    wait("the connection's end", function()
      return member:connections() == 0
    end)
    assert.matches("is taken", select(2, hosted.join("bob")))
    local second = assert(Socket.join(hosted.web.port, { ticket = first.ticket, name = "other", page = true }))
    assert.matches("bob: driver", second:say("/who").text)
    hosted.web.limits.away_seconds = 0.05
    second:close()
    wait("bob to leave", function()
      return not hosted.room.members.bob
    end)
    local third <close> = assert(hosted.join("bob", { ticket = first.ticket, page = true }))
    assert.matches("bob: watcher", third:say("/who").text)
    third:send({ _room = "leave" })
    third:expect({ _room = "bye" })
    assert.is_nil(hosted.room.members.bob)
  end)
end)

describe("the browser door's limits", function()
  it("end a connection that is silent, deaf or too wordy", function()
    local hosted <close> = open(nil, { request_seconds = 0.2 })
    local idle <close> = assert(net.connect("127.0.0.1", hosted.web.port))
    local mute <close> = Socket.open(hosted.web.port)
    mute:expect({ _room = "bye", text = "First send" })
    assert.same({}, { fiber.timeout(20, idle.read, idle) })
    hosted.web.limits.request_seconds = 20
    assert.equal(431, hosted.status("GET /", { filler = ("x"):rep(70000) }))
    local bob <close> = assert(hosted.join("bob"))
    bob.stream:send(Socket.pack(Socket.TEXT, ("x"):rep(1024 * 1024 + 1)):sub(1, 100))
    local first, payload
    repeat
      first, payload = bob:receive()
    until first ~= Socket.TEXT
    assert.same({ Socket.CLOSE, 1009 }, { first, ((">I2"):unpack(payload)) })
    hosted.web.limits.ping_seconds = 0.2
    local _ <close> = assert(hosted.join("deaf"))
    wait("the one who answers no ping to go", function()
      return not hosted.room.members.deaf
    end)
  end)

  it("end a connection that does not take the files that it asked for", function()
    local hosted <close> = open(nil, { request_seconds = 0.2 })
    local deaf <close> = assert(net.connect("127.0.0.1", hosted.web.port))
    local request = ("GET /style/chat.css HTTP/1.1\r\nhost: 127.0.0.1:%d\r\n\r\n"):format(hosted.web.port)
    local _, problem = fiber.timeout(30, function()
      while deaf:write(request:rep(100)) do
        fiber.sleep(0.01)
      end
    end)
    assert.is_nil(problem)
    assert.matches("^HTTP/1.1 200", deaf:read())
  end)

  it("turn away a crowd of strangers, and do not count members", function()
    local hosted <close> = open(nil, { strangers_each = 2, waiting_each = 1 })
    local _ <close> = assert(hosted.join("bob"))
    local _ <close> = Socket.open(hosted.web.port)
    local second <close> = Socket.open(hosted.web.port)
    assert.is_true(second:expect({ _room = "bye", text = "Too many others" }).retry)
    assert.is_nil((second.stream:all(4096) or ""):find("welcome"))
    local _ <close> = assert(net.connect("127.0.0.1", hosted.web.port))
    local third <close> = assert(net.connect("127.0.0.1", hosted.web.port))
    assert.matches("^HTTP/1.1 503", third:line(100))
  end)
end)

describe("through the browser door, in a sandbox", function()
  local hosted, bob
  setup(function()
    hosted = open({ sandbox = { backend = "local" } }, { file_bytes = 1 << 20 })
    bob = assert(hosted.join("bob", { page = true }))
  end)
  teardown(function()
    bob:close()
    hosted:close()
  end)

  it("only a driver moves files, which arrive whole or not at all", function()
    local port, as_bob = hosted.web.port, { authorization = "Bearer " .. bob.ticket }
    local path, bytes = "/files/-a%20%24(b)%20%C3%A9.bin", ("\0\255\r\n"):rep(100000)
    assert.equal(401, hosted.status("PUT " .. path, { authorization = "Bearer " .. hosted.token() }, "x"))
    assert.same({ 403, 403 }, { hosted.status("PUT " .. path, as_bob, "x"), hosted.status("GET " .. path, as_bob) })
    hosted:run("/grant bob")
    assert.equal(200, hosted.status("PUT " .. path, as_bob, bytes))
    bob:expect({ text = "bob uploaded %-a %$%(b%) é.bin" })
    assert.equal(412, hosted.status("PUT " .. path, tables.merge(as_bob, { ["if-none-match"] = "*" }), bytes))
    assert.equal(413, hosted.status("PUT " .. path, tables.merge(as_bob, { ["content-length"] = (1 << 20) + 1 })))
    local cut <close> = assert(net.connect("127.0.0.1", port))
    cut:write(("PUT %s HTTP/1.1\r\nHost: localhost\r\nAuthorization: %s\r\n"):format(path, as_bob.authorization))
    cut:write("Content-Length: 10\r\n\r\nhalf")
    cut:shutdown()
    assert.matches("^HTTP/1.1 400.*It was not saved: it arrived cut short", cut:all(4096))
    assert.equal(bytes, Socket.request(port, "GET " .. path, as_bob).body)
    assert.matches("no such file", Socket.request(port, "GET /files/none", as_bob).body)
    assert.matches("is a folder", Socket.request(port, "GET /files/.", as_bob).body)
    assert.equal(400, hosted.status("GET /files/a%00b", as_bob))
    assert.equal(200, hosted.status("PUT /files/%2Eenv", as_bob, "KEY=1"))
    local modes = hosted.house.broker:current():exec({ "stat", "-c", "%a", "--", ".env", "-a $(b) é.bin" })
    assert.equal("660\n664\n", modes.stdout)
  end)

  it("`history` has every line of the scrollback once, and is not given twice at once", function()
    hosted:run("/grant bob")
    bob:send({ _sbx = "input", b64 = sys.base64("seq -f 'line %g' 333\r") })
    wait("the output", function()
      return hosted.house.terminals.main.screen:text():find("line 333")
    end)
    bob:send('{"_sbx":"history"}')
    bob:send('{"_sbx":"history"}')
    local history = bob:expect({ _sbx = "history" })
    local screen <close> = term.screen(history.rows, history.cols, 1000)
    screen:feed(sys.unbase64(history.b64))
    local lines = assert(process.output({ "seq", "-f", "line %g", "333" }))
    assert.truthy(screen:text(true):find(lines:sub(1, -2), 1, true))
    assert.truthy(bob:expect({ _sbx = "history" }).retry)
  end)
end)
