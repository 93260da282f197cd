-- The proxy as HTTP: what passes through it, and its bounds.
local Internet = require("spec.support.internet")
local Proxy = require("spec.support.proxy")
local Site = require("spec.support.site")
local Stream = require("hh.async.stream")
local fiber = require("hh.async.fiber")
local http = require("hh.http")
local loop = require("spec.support.loop")
local uv = require("luv")
local wait = require("spec.support.wait")

describe("the egress proxy", function()
  local site, world, proxy

  before_each(function()
    site = Site.open({ ["*"] = "hello" })
    world = Internet.open({ ["a.example"] = { "8.8.4.4" } }, site)
    proxy = Proxy.open({ "a.example", site.address })
  end)

  after_each(function()
    proxy:close()
    world:close()
    site:close()
  end)

  local function raw(bytes)
    return function(_, stream)
      stream:send(bytes)
    end
  end

  it("serves curl, plainly and through a tunnel", function()
    assert.equal("hello", proxy:curl({ "http://a.example/" }).stdout)
    assert.equal("hello", proxy:curl({ "--proxytunnel", site.url }).stdout)
  end)

  it("names the site by the URL, and keeps its own headers to itself", function()
    proxy:request("GET http://A.example./p?q", {
      { "Host", "other.example" },
      { "Proxy-Authorization", "x" },
      { "Connection", "X-Hop" },
      { "X-Hop", "1" },
      { "Cookie", "a" },
      { "Cookie", "b" },
    })
    assert.equal("/p?q", site.requests[1].target)
    assert.same({ { "Host", "a.example" }, { "Cookie", "a" }, { "Cookie", "b" } }, site.requests[1].fields)
  end)

  it("carries large uploads, counted and chunked", function()
    local _ <close> = loop.watch()
    local body = ("0123456789"):rep(300000)
    for index, header in ipairs({ "Expect: 100-continue", "Transfer-Encoding: chunked" }) do
      assert.equal("hello", proxy:curl({ "-H", header, "--data-binary", "@-", site.url }, { stdin = body }).stdout)
      assert.is_true(site.requests[index].body == body)
    end
  end)

  it("carries every kind of response, to old clients too", function()
    site.pages["/chunks"] = raw("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n1\r\nc\r\n0\r\n\r\n")
    site.pages["/close"] = raw("HTTP/1.1 103 Early\r\n\r\nHTTP/1.0 200 OK\r\n\r\ndef")
    for _, version in ipairs({ "--http1.1", "--http1.0" }) do
      local run = proxy:curl({ version, site.url .. "/chunks", site.url .. "/close", site.url })
      assert.same({ 0, "abcdefhello" }, { run.code, run.stdout })
    end
    site.pages["/head"] = raw("HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n")
    assert.matches("Content%-Length: 99", proxy:curl({ "-I", site.url .. "/head" }).stdout)
  end)

  it("does not pass off a broken download as whole", function()
    site.pages["/cut"] = raw("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n")
    assert.equal(18, proxy:curl({ site.url .. "/cut" }).code)
  end)

  it("answers pipelined requests in order, over one connection to the site", function()
    site.pages["*"] = function(request)
      return request.target
    end
    local stream <close> = proxy:connect()
    for i = 1, 20 do
      stream:send(http.head(("GET http://a.example/%d HTTP/1.1"):format(i)))
    end
    for i = 1, 20 do
      assert.equal("/" .. i, (http.read_body(stream, http.read_response(stream), 99)))
    end
    assert.same({ 1, { "a.example" } }, { site.connections, world.resolved })
  end)

  it("connects again when the site has dropped a kept connection", function()
    site.pages["/"] = raw("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi")
    assert.equal("hihihi", proxy:curl({ site.url, site.url, site.url }).stdout)
  end)

  it("asks again when the site drops a kept connection just as a request arrives", function()
    site.pages["/"] = function()
      return #site.requests ~= 2 and "hi" or nil
    end
    assert.equal("hihi", proxy:curl({ site.url, site.url }).stdout)
    assert.same({ 3, 2 }, { #site.requests, site.connections })
  end)

  it("does not take what a site said to an idle connection for the next answer", function()
    site.pages["/first"] = function(_, stream)
      stream:send("HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\nHTTP/1.1 408 Timeout\r\nContent-Length: 0\r\n\r\n")
      fiber.forever()
    end
    local stream <close> = proxy:connect()
    assert.equal(200, (Proxy.send(stream, "GET http://a.example/first")))
    assert.equal("hello", (select(2, Proxy.send(stream, "GET http://a.example/"))))
  end)

  it("does not ask again for a client that has gone", function()
    site.pages["/slow"] = function(_, stream)
      stream:read()
    end
    local stream = proxy:connect()
    Proxy.send(stream, "GET http://a.example/")
    stream:send(http.head("GET http://a.example/slow HTTP/1.1"))
    wait("the request", function()
      return site.requests[2]
    end)
    stream:close()
    wait("the connection to end", function()
      return proxy.egress.connections == 0
    end)
    assert.equal(1, site.connections)
  end)

  describe("when a site falls silent", function()
    local usual = Stream.SILENCE_SECONDS

    before_each(function()
      site.pages["/mute"] = fiber.forever
      site.pages["/stalled"] = function(_, stream)
        stream:send("HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nab")
        fiber.forever()
      end
    end)

    after_each(function()
      Stream.SILENCE_SECONDS = usual
    end)

    it("gives up on its answer, and does not ask twice", function()
      local stream <close> = proxy:connect()
      assert.equal(200, (Proxy.send(stream, "GET http://a.example/")))
      Stream.SILENCE_SECONDS = 0.2
      local status, body = Proxy.send(stream, "GET http://a.example/mute")
      assert.same({ 502, 1 }, { status, site.connections })
      assert.matches("no answer for 0.2 s", body)
    end)

    it("does not count the time that an upload takes", function()
      Stream.SILENCE_SECONDS = 2
      local stream <close> = proxy:connect()
      stream:send(http.head("PUT http://a.example/ HTTP/1.1", { ["content-length"] = 50 }))
      for _ = 1, 50 do
        stream:send("x")
        fiber.sleep(0.05)
      end
      assert.equal(200, http.read_response(stream).status)
    end)

    it("frees the connections of clients that have gone: plain, pipelined and tunnelled", function()
      local get = http.head("GET http://a.example/stalled HTTP/1.1")
      local tunnel = http.head("CONNECT a.example:443 HTTP/1.1") .. http.head("GET /stalled HTTP/1.1")
      for index, bytes in ipairs({ get, get .. get, tunnel }) do
        Stream.SILENCE_SECONDS = usual
        local stream <close> = proxy:connect()
        stream:send(bytes)
        assert.equal(200, http.read_response(stream).status)
        wait("the request", function()
          return site.requests[index]
        end)
        Stream.SILENCE_SECONDS = 0.2
        stream:shutdown()
        wait("the connection to end", function()
          return proxy.egress.connections == 0
        end)
      end
    end)
  end)

  describe("for a name with many addresses", function()
    before_each(function()
      world.names["a.example"] = { "2600::1", "2600::2", "2600::3", "2600::4", "2600::5", "8.8.4.4", "8.8.8.8" }
    end)

    it("gets through by IPv4 while IPv6 is silent, and gives up the attempt that lost", function()
      local pending = 0
      function world.on_connect(address)
        if address:find(":") then
          pending = pending + 1
          local _ <close> = fiber.defer(function()
            pending = pending - 1
          end)
          fiber.forever()
        end
      end
      assert.equal("hello", proxy:curl({ "http://a.example/" }).stdout)
      assert.same({ "[2600::1]:80", "8.8.4.4:80", 0 }, { world.connected[1], world.connected[2], pending })
    end)

    it("tries four, of each family in turn, and then says why none served", function()
      function world.on_connect(address)
        return address .. " refused"
      end
      local status, body = proxy:request("GET http://a.example/")
      assert.equal(502, status)
      assert.matches("reached: 2600::1 refused; 8.8.4.4 refused; 2600::2 refused; 8.8.8.8 refused.", body, 1, true)
      assert.same({ "[2600::1]:80", "8.8.4.4:80", "[2600::2]:80", "8.8.8.8:80" }, world.connected)
    end)

    it("sends nothing to an address that the owner denies meanwhile", function()
      function world.on_connect(address)
        if address ~= "8.8.4.4" then
          return "refused"
        end
        proxy:command("/egress deny 8.8.4.4")
      end
      local status, body = proxy:request("GET http://a.example/")
      assert.same({ 403, {} }, { status, site.requests })
      assert.matches("8.8.4.4, an address that the owner denied", body, 1, true)
    end)
  end)

  it("refuses what is malformed or ambiguous before it reaches a site", function()
    for _, line in ipairs({
      "GET /",
      "GET http://x@a.example/",
      "GET http://a.example\\@b.example/",
      "GET https://a.example/",
      "GET ftp://a.example/",
      "GET http://a..example/",
      "GET http://0x7f.1/",
      "CONNECT a.example",
      "CONNECT a.example:443/x",
    }) do
      assert.equal(400, proxy:status(line), line)
    end
    assert.equal(
      400,
      (proxy:request("POST " .. site.url, { ["content-length"] = 1, ["transfer-encoding"] = "chunked" }))
    )
    assert.equal(431, (proxy:request("GET " .. site.url, { cookie = ("x"):rep(65536) })))
    assert.same({ 0, {} }, { site.connections, world.resolved })
  end)

  it("says so when an allowed site cannot be reached", function()
    proxy:command("/egress allow gone.example")
    local status, body = proxy:request("GET http://gone.example/")
    assert.equal(502, status)
    assert.matches("is allowed, but could not be reached: cannot resolve", body)
    site.pages["/"] = raw("nonsense\r\n")
    assert.equal(502, proxy:status("GET " .. site.url))
  end)

  it("holds a site back while the client does not read", function()
    local TOTAL, sent, source = 200 << 20, 0, nil
    site.pages["/"] = function(_, stream)
      source = stream
      stream:send(http.head("HTTP/1.1 200 OK", { ["content-length"] = TOTAL }))
      while sent < TOTAL and stream:write(("x"):rep(1 << 20)) do
        sent = sent + (1 << 20)
      end
    end
    local stream <close> = proxy:connect()
    stream:send(http.head("GET " .. site.url .. " HTTP/1.1"))
    local still, before = 0, nil
    wait("the site to stall", function()
      still, before = source and sent == before and still + 1 or 0, sent
      return still > 10
    end)
    assert.is_true(sent < TOTAL // 2)
    local got = 0
    for piece in http.body(stream, http.read_response(stream)) do
      got = got + #piece
    end
    assert.equal(TOTAL, got)
  end)

  it("lets go of a site whose client has gone", function()
    local ended
    site.pages["/"] = function(_, stream)
      ended = not stream:read()
    end
    local stream = proxy:connect()
    stream:send(http.head("GET " .. site.url .. " HTTP/1.1"))
    wait("the request", function()
      return site.requests[1]
    end)
    stream:close()
    wait("the site's connection to end", function()
      return ended and not next(proxy.egress.passages)
    end)
  end)

  it("takes 256 connections, and then says that it is full", function()
    local streams = {}
    local _ <close> = fiber.defer(function()
      for _, stream in ipairs(streams) do
        stream:close()
      end
    end)
    for i = 1, 257 do
      streams[i] = proxy:connect()
    end
    assert.equal(503, http.read_response(streams[257]).status)
    assert.equal(200, (Proxy.send(streams[256], "GET " .. site.url, { connection = "close" })))
    assert.same({}, { streams[256]:read() })
    assert.equal(200, proxy:status("GET " .. site.url))
  end)

  describe("on a host that must use a proxy itself", function()
    local outer

    before_each(function()
      outer = Site.open({ ["*"] = "from the outer proxy" })
      outer.pages["a.example:443"] = raw("HTTP/1.1 200 OK\r\n\r\ntunnelled")
      outer.pages["a.example:80"] = { 407, "" }
      uv.os_setenv("http_proxy", "http://me:p%40ss@" .. outer.address)
      uv.os_setenv("HTTPS_PROXY", outer.address)
    end)

    after_each(function()
      outer:close()
    end)

    it("sends listed names through it, unresolved", function()
      assert.equal("from the outer proxy", proxy:curl({ "http://a.example/x" }).stdout)
      assert.same({ "http://a.example/x", "Basic bWU6cEBzcw==" }, {
        outer.requests[1].target,
        outer.requests[1].headers["proxy-authorization"],
      })
      local stream <close> = proxy:connect()
      assert.equal(200, (Proxy.send(stream, "CONNECT a.example:443")))
      assert.equal("tunnelled", (stream:all(99)))
      assert.matches("own proxy gave no tunnel: 407", (select(2, proxy:request("CONNECT a.example:80"))))
      assert.same({}, world.resolved)
    end)

    it("names it when it is down, or wants credentials", function()
      outer.pages["http://a.example/locked"] = { 407, "" }
      local status, body = proxy:request("GET http://a.example/locked")
      assert.equal(502, status)
      assert.matches("the host's own proxy wants other credentials.*http_proxy", body)
      outer:close()
      assert.matches("the host's own proxy: cannot connect", (select(2, proxy:request("GET http://a.example/"))))
    end)

    it("reads a port in no_proxy", function()
      uv.os_setenv("no_proxy", "a.example:8080")
      assert.equal("from the outer proxy", proxy:curl({ "http://a.example/x" }).stdout)
      uv.os_setenv("no_proxy", "a.example:80")
      assert.equal("hello", proxy:curl({ "http://a.example/x" }).stdout)
    end)

    it("does not take the end of an IPv6 address in no_proxy for a port", function()
      proxy:command("/egress allow *")
      uv.os_setenv("no_proxy", "2600::1")
      assert.equal("hello", (select(2, proxy:request("GET http://[2600::1]/x"))))
    end)

    it("keeps from it unlisted names, addresses, localhost and what no_proxy names", function()
      assert.equal(403, proxy:status("GET http://b.example/"))
      assert.equal("hello", proxy:curl({ site.url }).stdout)
      proxy:command("/egress allow *")
      world.names.localhost = { "::1" }
      assert.same({ 403, 403 }, { proxy:status("GET http://localhost/"), proxy:status("GET http://10.0.0.1/") })
      uv.os_setenv("no_proxy", "other.org, .example")
      assert.equal("hello", proxy:curl({ "http://a.example/" }).stdout)
      assert.equal(0, outer.connections)
    end)
  end)
end)
