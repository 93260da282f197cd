-- Who decides where the sandbox may connect: the list, the address, the owner and the policy.
local Internet = require("spec.support.internet")
local Proxy = require("spec.support.proxy")
local Site = require("spec.support.site")
local fiber = require("hh.async.fiber")
local http = require("hh.http")
local tables = require("hh.util.tables")
local wait = require("spec.support.wait")

describe("egress", function()
  local site, world, proxy

  before_each(function()
    site = Site.open({ ["*"] = "hello" })
    world = Internet.open({ ["a.example"] = { "8.8.4.4" }, ["b.example"] = { "2606:4700::1" } }, site)
    proxy = Proxy.open({ "a.example" })
  end)

  after_each(function()
    proxy:close()
    world:close()
    site:close()
  end)

  local function warnings()
    return tables.map(proxy:seen("_chat", "notice"), function(notice)
      return notice.level == "warn" and notice.text or nil
    end)
  end

  local function tunnel(target)
    local stream = proxy:connect()
    assert.equal(200, (Proxy.send(stream, "CONNECT " .. target)))
    return stream
  end

  local function later(line)
    return fiber.spawn(proxy.status, proxy, line)
  end

  it("connects to the address that it resolved, once", function()
    assert.equal(200, proxy:status("CONNECT a.example:443"))
    assert.same({ { "a.example" }, { "8.8.4.4:443" } }, { world.resolved, world.connected })
  end)

  it("refuses an unlisted host without looking it up, and says why and what would allow it", function()
    local status, body, response = proxy:request("CONNECT b.example:22")
    local sentence = "The sandbox may not reach b.example:22: it is not on the allowlist. "
      .. "The owner can allow it: /egress allow b.example:22"
    assert.same({ 403, "hh: " .. sentence .. "\n", "hh: " .. sentence }, { status, body, response.reason })
    assert.same({ { sentence }, {} }, { warnings(), world.resolved })
    assert.is_true(proxy:command(sentence:match("/egress.*")).ok)
    assert.equal(200, proxy:status("CONNECT b.example:22"))
  end)

  it("keeps its lines in chat few", function()
    for _ = 1, 20 do
      proxy:status("GET http://b.example/")
    end
    assert.equal(1, #warnings())
    assert.matches("refused b.example:80 (20 times): it is not", proxy:command("/egress", proxy.bob).text, 1, true)
    for i = 1, 50 do
      proxy:status(("GET http://host%d.example/"):format(i))
    end
    assert.same({ 6, "More connections are being refused. /egress shows them." }, { #warnings(), warnings()[6] })
  end)

  it("refuses every address that is not public, by name or outright, even under *", function()
    proxy:command("/egress allow * *:81")
    for _, address in ipairs({
      "127.0.0.2",
      "10.1.2.3",
      "169.254.1.1",
      "0.0.0.0",
      "::1",
      "fd00::1",
      "fe80::1",
      "::ffff:a00:1",
    }) do
      world.names["a.example"] = { address }
      assert.matches("resolves to .* address", (select(2, proxy:request("GET http://a.example/"))))
      assert.equal(403, proxy:status(("CONNECT %s:81"):format(address:find(":") and "[" .. address .. "]" or address)))
    end
    assert.same({}, world.connected)
    assert.equal(200, proxy:status("GET http://b.example/"))
  end)

  it("uses only the public addresses of a name that has both kinds", function()
    world.names["a.example"] = { "10.0.0.1", "8.8.4.4" }
    assert.equal(200, proxy:status("GET http://a.example/"))
    assert.same({ "8.8.4.4:80" }, world.connected)
  end)

  it("allows the very address and port that the owner listed, by name too", function()
    world.names["a.example"] = { "127.0.0.1" }
    local named = "a.example:" .. site.port
    proxy:command("/egress allow 127.0.0.1:1 " .. named)
    assert.matches("/egress allow " .. site.address, (select(2, proxy:request("CONNECT " .. named))))
    proxy:command("/egress allow " .. site.address)
    assert.same({ 200, 200 }, { proxy:status("CONNECT " .. named), proxy:status("GET " .. site.url) })
  end)

  it("checks each request on a kept connection", function()
    local stream <close> = proxy:connect()
    local other <close> = proxy:connect()
    assert.equal(200, (Proxy.send(stream, "GET http://a.example/")))
    assert.equal(200, (Proxy.send(other, "GET http://a.example/")))
    assert.equal(403, (Proxy.send(stream, "GET http://b.example/", { host = "a.example" })))
    proxy:command("/egress deny 8.8.4.4")
    assert.equal(403, (Proxy.send(other, "GET http://a.example/")))
    assert.equal(2, #site.requests)
  end)

  it('allows nothing under "none", whatever the list and the policy say', function()
    proxy.room.policy:use({
      egress = function()
        return true
      end,
    })
    proxy.egress:reset({ mode = "none" })
    assert.matches('network = "none"', (select(2, proxy:request("GET http://a.example/"))))
    assert.matches("not in use", proxy:command("/egress allow b.example").text)
  end)

  it("is changed by the owner alone, and by no part of a bad command", function()
    for _, line in ipairs({ "/egress allow b.example", "/egress deny a.example", "/egress ask" }) do
      assert.matches("only the owner", proxy:command(line, proxy.bob).text)
    end
    for _, line in ipairs({
      "/egress allow b.example b..example",
      "/egress allow",
      "/egress alow x",
      "/egress ask x",
    }) do
      assert.is_false(proxy:command(line).ok, line)
    end
    assert.same({ 200, 403 }, { proxy:status("GET http://a.example/"), proxy:status("GET http://b.example/") })
  end)

  it("ends tunnels and downloads on a denial, and leaves the others", function()
    site.pages["/endless"] = function(_, stream)
      stream:send(http.head("HTTP/1.1 200 OK", { ["content-length"] = 99 }))
      stream:read()
    end
    proxy:command("/egress allow b.example")
    local denied <close> = tunnel("a.example:443")
    local kept <close> = tunnel("b.example:443")
    local download <close> = proxy:connect()
    download:send(http.head("GET http://a.example/endless HTTP/1.1"))
    assert.equal(200, http.read_response(download).status)
    proxy:command("/egress deny a.example")
    assert.is_nil((denied:read()))
    assert.is_nil((download:read()))
    assert.equal(200, (Proxy.send(kept, "GET /")))
    proxy:command("/egress deny 2606:4700::1")
    assert.is_nil((kept:read()))
  end)

  describe("with /egress ask", function()
    before_each(function()
      proxy:command("/egress ask")
    end)

    it("asks once for all who wait, and lists the host on a yes", function()
      local first, second = later("GET http://b.example/"), later("GET http://b.example/")
      assert.equal(200, proxy:status("GET http://a.example/"))
      assert.equal("Let the sandbox reach b.example:80?", proxy:answer(1, true))
      assert.same({ 200, 200, 1 }, { first:join(), second:join(), #proxy:seen("_room", "ask") })
      assert.matches("Allowed: a.example, b.example:80", proxy:command("/egress").text)
    end)

    it("names the moderator whose yes listed a host", function()
      proxy.room.policy:use({
        answer = function()
          return true
        end,
      })
      local request = later("GET http://b.example/")
      proxy:answer(1, true, proxy.bob)
      assert.equal(200, request:join())
      assert.equal("bob let the sandbox reach b.example:80.", table.remove(proxy:seen("_chat", "notice")).text)
    end)

    it("refuses on a no, and does not ask again for each retry", function()
      local request = later("GET http://10.0.0.1/")
      assert.matches("a private address", proxy:answer(1, false))
      assert.same(
        { 403, 403, 1 },
        { request:join(), proxy:status("GET http://10.0.0.1/"), #proxy:seen("_room", "ask") }
      )
    end)

    for verb, status in pairs({ allow = 200, deny = 403 }) do
      it(("takes /egress %s for the answer, and withdraws the question"):format(verb), function()
        local request = later("GET http://b.example/")
        wait("the question", function()
          return proxy:seen("_room", "ask")[1]
        end)
        proxy:command(("/egress %s c.example b.example"):format(verb))
        assert.same({ status, 1 }, { fiber.timeout(30, request.join, request), #proxy:seen("_room", "settled") })
      end)
    end

    it("puts at most 8 questions at a time", function()
      local _ <close> = fiber.spawn(fiber.map, { 1, 2, 3, 4, 5, 6, 7, 8 }, function(i)
        proxy:status(("GET http://host%d.example/"):format(i))
      end)
      wait("the questions", function()
        return proxy:seen("_room", "ask")[8]
      end)
      assert.matches("8 hosts already", (select(2, proxy:request("GET http://b.example/"))))
    end)
  end)

  describe("under a policy", function()
    local function use(hook)
      proxy.room.policy:use({ egress = hook })
      proxy.room.events:emit("policy", {})
    end

    it("follows the hook both ways, but never to a private address", function()
      use(function(request)
        return not request.listed and request.port == 80, "not\r\ntoday"
      end)
      assert.matches("not\r\ntoday", (select(2, proxy:request("GET http://a.example/"))))
      assert.same({ 200, 403 }, { proxy:status("GET http://b.example/"), proxy:status("GET " .. site.url) })
      assert.equal(403, proxy:status("GET http://10.0.0.1/"))
    end)

    it("refuses when the hook fails, and ends what it no longer allows", function()
      local stream <close> = tunnel("a.example:443")
      use(error)
      assert.is_nil((stream:read()))
      assert.matches("egress hook failed", (select(2, proxy:request("GET http://a.example/"))))
    end)

    it('puts "ask" to the owner once', function()
      use(function()
        return "ask"
      end)
      local request = later("GET http://b.example/")
      proxy:answer(1, true)
      assert.same(
        { 200, 200, 1 },
        { request:join(), proxy:status("GET http://b.example/"), #proxy:seen("_room", "ask") }
      )
      assert.matches("asked the owner: yes, said alice", proxy:command("/why").text)
    end)
  end)
end)
