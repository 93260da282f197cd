-- Previews, in real Chromium and through real ssh. The apps are a real Vite dev server, and one that repeats
-- what it is sent. The sandbox is the local backend's, where this machine's Node.js runs.
local Browser = require("spec.support.browser")
local Hosted = require("spec.support.hosted")
local Socket = require("spec.support.websocket")
local Stream = require("hh.async.stream")
local WebDoor = require("hh.doors.web")
local fiber = require("hh.async.fiber")
local free_port = require("spec.support.free_port")
local fs = require("hh.util.fs")
local http = require("hh.http")
local net = require("hh.async.net")
local npm = require("spec.support.npm")
local process = require("hh.async.process")
local random = require("spec.support.random")
local ssh = require("spec.support.ssh")
local tables = require("hh.util.tables")
local wait = require("spec.support.wait")

local MAIN = 'document.body.textContent = "%s"; import.meta.hot.accept();'

local function repeater()
  return assert(net.listen("127.0.0.1", 0, function(stream)
    local request = assert(http.read_request(stream))
    if request.target == "/echo" then
      stream:send(http.head(http.status_line(101, "Switching"), { connection = "upgrade", upgrade = "websocket" }))
      return stream:pipe(stream) and stream:drain()
    end
    local body = http.head(request.target, request.fields) .. assert(http.read_body(stream, request, 1 << 20))
    local cookies = { { "Set-Cookie", "theme=dark" }, { "Set-Cookie", "hh-preview-1=x" } }
    stream:send(
      http.head("HTTP/1.0 200 OK", tables.merge(cookies, { location = "http://" .. request.headers.host .. "/next" }))
    )
    stream:write(body)
    stream:drain()
  end))
end

-- The port that a link leads to, and the headers of a browser that has opened it.
local function enter(url)
  local port, pass = url:match(":(%d+)/.hh%-preview#(%x+)$")
  local answer = Socket.request(tonumber(port), "POST /.hh-preview", {}, pass)
  return tonumber(port), { cookie = assert(answer.headers["set-cookie"], answer.body):match("^[^;]+") }
end

local function echo_through(port, headers)
  local stream = wait("the port", function()
    return net.connect("127.0.0.1", port)
  end)
  stream:send(http.head("GET /echo HTTP/1.1", tables.merge(Socket.HANDSHAKE, { host = "127.0.0.1:" .. port }, headers)))
  local response = fiber.timeout(20, http.read_response, stream)
  return stream, response and response.status
end

local function ends(stream)
  return select(3, fiber.timeout(20, stream.await_end, stream)) == nil
end

describe("a preview", function()
  local hosted, door, app

  lazy_setup(function()
    hosted, app = Hosted.open({ sandbox = { backend = "local" } }), repeater()
    door = assert(WebDoor.add(hosted.house, { listen = "127.0.0.1:0" }))
  end)

  lazy_teardown(function()
    app:close()
    hosted:close()
  end)

  before_each(function()
    hosted:run("/sbx share " .. app.port)
  end)

  after_each(function()
    hosted:try("/sbx unshare " .. app.port)
  end)

  local function tunnel(name, near, far, words)
    local options =
      { "-o", "ClearAllForwardings=no", "-L", ("127.0.0.1:%d:%s"):format(near, far), table.unpack(words or {}) }
    return { name = name, password = hosted.door.password, options = options }
  end

  it("shows Vite with hot reload, on an origin that cannot act in the room, until a kick", function()
    local sandbox, port = hosted.house.handle.sandbox, free_port()
    assert(sandbox:write("index.html", '<body><script type="module" src="/main.js"></script>'))
    assert(sandbox:write("main.js", MAIN:format("first")))
    local vite = npm.install("vite@8.4.6") .. "/vite/bin/vite.js"
    local _ <close> = assert(sandbox:spawn({ assert(fs.which("node")), vite, "--port", tostring(port) }))
    assert(sandbox:wait_port(port))
    local browser <close> = Browser.start()
    local page <close> = browser:join(door:link("guest"), "bob")
    local _, result = hosted:run("/sbx share " .. port)
    page:click("Port " .. port, "tab")
    page:see("Open the preview")
    if os.getenv("HH_SCREENSHOTS") then
      page:run("await page.screenshot({ path: a })", os.getenv("HH_SCREENSHOTS") .. "/preview.png")
    end
    page:run([[
      const opened = page.context().waitForEvent("page");
      await page.getByRole("link", { name: "Open the preview" }).click();
      page.app = await opened;
      await page.app.getByText("first").waitFor();
      await page.app.evaluate("window.unreloaded = true");]])
    wait("the hot reload", function()
      assert(sandbox:write("main.js", MAIN:format("second")))
      return page:run("return page.app.getByText('second').waitFor({ timeout: 2000 }).then(() => true, () => false)")
    end)
    local seen = page:run("return page.app.evaluate('[window.unreloaded, document.cookie, location.hash, !opener]')")
    assert.same({ true, "", "", true }, { table.unpack(seen) })
    local knock = [[new Promise((tell) => {
      const socket = new WebSocket("ws://127.0.0.1:%d/frames");
      [socket.onopen, socket.onerror] = [() => tell("open"), () => tell("refused")];
    })]]
    assert.equal("refused", page:run("return page.app.evaluate(a)", knock:format(door.port)))

    local stranger <close> = browser:open(result.url:match("^http://[^/]+"))
    stranger:see("for the room's members")
    hosted:run("/kick bob")
    hosted:run("/unkick bob")
    assert.equal(403, page:run("return page.app.evaluate('fetch(`/main.js`).then((answer) => answer.status)')"))
    hosted:run("/sbx unshare " .. port)
  end)

  it("addresses the app as localhost, and keeps hh's cookies from it", function()
    local port, headers = enter(select(2, hosted:run("/sbx share " .. app.port)).url)
    local origin = "http://127.0.0.1:" .. port
    local own = hosted.house.previews:cookie_prefix({ port = app.port }, "127.0.0.1")
    headers.cookie = ("%sa=1; %s; hh-preview-9=other; foreign=3; %sb=2"):format(own, headers.cookie, own)
    headers.origin = origin
    local answer = Socket.request(port, "POST /form?x=1", headers, "the body")
    local expected = "/form?x=1\r\nHost: localhost:%d\r\norigin: http://localhost:%d\r\nCookie: a=1; b=2\r\n"
    assert.equal(expected:format(app.port, app.port) .. "Content-Length: 8\r\n\r\nthe body", answer.body)
    assert.same({ own .. "theme=dark", origin .. "/next" }, { answer.headers["set-cookie"], answer.headers.location })
    for cause, changes in pairs({
      ["own pages"] = { origin = "http://127.0.0.1:" .. door.port },
      ["service worker"] = { ["service-worker"] = "script" },
      ["room's members"] = { cookie = ("hh-preview-%s=%s"):format(hosted.house.previews.mark, ("0"):rep(32)) },
    }) do
      assert.matches(cause, Socket.request(port, "GET /", tables.merge(headers, changes)).body)
    end
    assert.matches("does not work", Socket.request(port, "POST /.hh-preview", {}, "wrong").body)
    hosted:run("/invite web revoke") -- a browser of the owner's may have had this pass
    assert.equal(403, Socket.request(port, "GET /", headers).status)
  end)

  it("gives an ssh guest a link of their own, whose connections a kick ends", function()
    local carol <close> = ssh.frames(hosted.door, "carol")
    carol:expect({
      _chat = "notice",
      text = "Your own link to port.*own machine.*alice can .* /invite web lan.*ssh %-L",
    })
    local url = carol:say("/sbx share " .. app.port).url
    assert.not_equal(select(2, hosted:run("/sbx share " .. app.port)).url, url)
    assert.is_false(carol:say("/sbx share 8000").ok)
    assert.is_false(carol:say("/sbx unshare " .. app.port).ok)
    local port, headers = enter(url)
    local stream <close>, status = echo_through(port, headers)
    assert.equal(101, status)
    hosted:run("/kick carol")
    hosted:run("/unkick carol")
    assert(ends(stream))
    assert.equal(403, Socket.request(port, "GET /", headers).status)
  end)

  it("carries ssh -L beside a session, many times over and in bulk, until the port is unshared", function()
    local near = free_port()
    local dave <close> = ssh.frames(hosted.door, tunnel("dave", near, "localhost:" .. app.port))
    dave:expect({ _room = "welcome" })
    for _ = 1, 80 do -- more than a connection has places for
      assert.matches("^/path", Socket.request(near, "GET /path").body)
    end
    local bulk <close>, bytes = echo_through(near), random.bytes(4096):rep(2048)
    local _ <close> = fiber.spawn(function()
      bulk:pour(bytes)
      bulk:shutdown()
    end)
    assert(bytes == fiber.timeout(60, bulk.all, bulk, #bytes), "the bytes changed on the way")
    local stream <close> = echo_through(near)
    hosted:run("/sbx unshare " .. app.port)
    assert(ends(stream))
    local _ <close>, status = echo_through(near)
    assert.is_nil(status)
    assert.is_true(dave:say("still here").ok)
  end)

  it("takes ssh -N as a member, with 32 tunnels at once, and leads to nothing else", function()
    local near, other = free_port(), repeater()
    for _, far in ipairs({ "localhost:" .. other.port, "127.0.0.2:" .. app.port }) do
      local login = { name = "erin", password = hosted.door.password, options = { "-W", far } }
      assert.matches("open failed", ssh.run(hosted.door, login).stderr)
    end
    other:close()
    local erin <close> = ssh.spawn(hosted.door, tunnel("erin", near, "localhost:" .. app.port, { "-N" }))
    local streams = {}
    for count = 1, 33 do
      local stream, status = echo_through(near)
      streams[count] = stream
      assert.equal(count <= 32 and 101 or nil, status)
    end
    hosted:run("/kick erin")
    hosted:run("/unkick erin")
    assert.matches("alice removed you", process.collect(erin, { timeout = 20 }).stderr)
    tables.map(streams, Stream.close)
  end)

  it("says what is wrong: no app, no port, and each limit", function()
    local previews, idle = hosted.house.previews, free_port()
    local port, headers = enter(select(2, hosted:run("/sbx share " .. idle)).url)
    assert.matches("Nothing answers on port " .. idle, Socket.request(port, "GET /", headers).body)
    assert.matches("from 1 to 65535", hosted:refusal("/sbx share 70000"))
    assert.matches("that /sbx share lists", hosted:refusal("/sbx unshare 1"))
    local usual = previews.limits
    previews.limits = tables.merge(usual, { ports = 2, streams_each = 0 })
    assert.matches("2 ports are shared already", hosted:refusal("/sbx share " .. free_port()))
    assert.matches("Too many connections", Socket.request(port, "GET /", headers).body)
    previews.limits = tables.merge(usual, { streams = 0, request_seconds = 0.2 })
    assert.matches("Too many connections", Socket.request(port, "GET /", headers).body)
    local silent <close> = assert(net.connect("127.0.0.1", port))
    assert.equal("", fiber.timeout(5, silent.all, silent, 100))
    previews.limits.streams = usual.streams
    local mute = "import socket, time; held = socket.create_server(('127.0.0.1', %d)); time.sleep(99)"
    local _ <close> = assert(hosted.house.handle.sandbox:spawn({ "python3", "-c", mute:format(idle) }))
    assert(hosted.house.handle.sandbox:wait_port(idle, 10))
    local upgrading <close>, status = echo_through(port, headers)
    assert.equal(502, status)
    assert.matches("timed out", upgrading:all(4096))
    previews.limits.visitors = 0
    assert.equal(503, Socket.request(port, "GET /", headers).status)
    previews.limits = usual
    hosted:run("/sbx unshare " .. idle)
  end)

  it("tells a guest who came through a proxy why it cannot be opened, if it has no name there", function()
    local web = { listen = "127.0.0.1:0", url = "http://room.localhost" } -- which a browser takes to loopback
    local proxied <close> = Hosted.open({ web = web, sandbox = { backend = "local" } })
    local cause =
      "own machine can open this link, since previews have no address at its proxy. %s can change that with web.previews"
    assert.matches(cause:format("You"), (proxied:run("/sbx share " .. app.port)))
    local browser <close> = Browser.start()
    local page <close> = browser:join(proxied.web:link("guest"):gsub("/#", ":" .. proxied.web.port .. "/#"), "bob")
    page:see(cause:format("alice"), "[role=log]")
    page:click("Port " .. app.port, "tab")
    page:see("is out of reach from here", ".empty")
    page:see(cause:format("alice"), ".empty")
  end)

  it("has a name of its own behind a proxy, at the browser door", function()
    local web =
      { listen = "127.0.0.1:0", url = "https://room.example.org", previews = "https://{port}.preview.example.org" }
    local proxied <close> = Hosted.open({ web = web, sandbox = { backend = "local" } })
    local port, host = proxied.web.port, app.port .. ".preview.example.org"
    local origin, pass = select(2, proxied:run("/sbx share " .. app.port)).url:match("^(.*)/.hh%-preview#(.*)")
    assert.equal("https://" .. host, origin)
    local cookie =
      Socket.request(port, "POST /.hh-preview", { host = host, origin = origin }, pass).headers["set-cookie"]
    assert.matches("HttpOnly.*Secure", cookie)
    assert.equal(403, Socket.request(port, "GET /frames", { host = host }).status)
    local answer = Socket.request(port, "GET /frames", { host = host, cookie = cookie:match("^[^;]+") })
    assert.same({ "/frames", origin .. "/next" }, { answer.body:match("%S+"), answer.headers.location })
  end)
end)
