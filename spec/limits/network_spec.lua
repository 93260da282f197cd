-- The bounds of the ways out of a sandbox, and of the browser's way in, that no spec of a feature reaches.
local Allowlist = require("hh.gates.egress.allowlist")
local Hosted = require("spec.support.hosted")
local Internet = require("spec.support.internet")
local Loopback = require("hh.gates.egress.loopback")
local Mirrors = require("hh.gates.egress.mirrors")
local Proxy = require("spec.support.proxy")
local Resolver = require("hh.gates.egress.resolver")
local Site = require("spec.support.site")
local Socket = require("spec.support.websocket")
local bounds = require("spec.support.bounds")
local dns = require("hh.gates.egress.dns")
local fed = require("spec.support.fed")
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local hh = require("hh")
local http = require("hh.http")
local keep_changes = require("hh.gates.egress.changes")
local net = require("hh.async.net")
local paths = require("hh.util.paths")
local sandboxes = require("spec.support.sandboxes")
local tables = require("hh.util.tables")
local targets = require("hh.gates.egress.targets")
local wait = require("spec.support.wait")

local has = sandboxes.has

describe("the proxy's bounds", function()
  local world, proxy, clock

  local function told(words)
    return wait(words, function()
      return hh.json.encode(proxy.frames):find(words, 1, true), hh.json.encode(proxy.frames)
    end)
  end

  -- A link that only counts its listeners.
  local function counting_link()
    local link = { listeners = 0 }
    function link.listen()
      link.listeners = link.listeners + 1
      return true, {
        close = function() end,
      }
    end
    return link
  end

  before_each(function()
    world, proxy, clock = Internet.open({ ["a.example"] = { "8.8.4.4" } }), Proxy.open({ "*.example" }), bounds.clock()
  end)

  after_each(function()
    local _ <close> = clock
    proxy:close()
    world:close()
  end)

  it("give a request's head 60 s", function()
    local silent <close> = proxy:connect()
    clock:ring(60)
    assert.equal("", silent:all(100))
  end)

  it("give a look-up 10 s, and a connection 10 s", function()
    world.on_connect = fiber.forever
    for _ = 1, 2 do
      local asking = fiber.spawn(proxy.request, proxy, "CONNECT a.example:443")
      clock:ring(10)
      local status, body = asking:join()
      assert.equal(502, status)
      has(body, "10 s")
      net.resolve = fiber.forever
    end
  end)

  it("list 10,000 entries, and keep as many changes of a room that sleeps", function()
    local changes, label = {}, sandboxes.unique()
    for index = 1, 10000 do
      changes[index] = { entry = ("host%d.example"):format(index), allowed = true }
    end
    assert(fs.write(paths.data("allowlists", label .. ".json"), hh.json.encode({ version = 1, changes = changes })))
    assert.is_nil(keep_changes(proxy.room, proxy.egress.list, paths.data("allowlists", label .. ".json")))
    has(select(2, proxy.egress.list:add(Allowlist.parse("more.example"), true)), "10000 entries")
    proxy:command("/egress deny other.example")
    told("lasts only until the room closes")
    fs.remove(paths.data("allowlists", label .. ".json"))
  end)

  it("keep an offer open for 60 s, and remember 1,000 noes", function()
    local _ <close> = bounds.lowered("hh.gates.egress.asking", "DECLINED_LIMIT", 1000, 1)
    local asked, settled = {}, 0
    local screen = proxy.room:join({ owner = true }, function(frame)
      asked[#asked + 1] = frame._room == "ask" and frame.id or nil
      settled = settled + (frame._room == "settled" and 1 or 0)
    end)
    screen.screen = true
    for count, host in ipairs({ "one", "two", "one" }) do
      proxy:status(("CONNECT %s.test:443"):format(host))
      if count < 3 then
        screen:send({ _room = "answer", id = asked[count], yes = false })
      else
        clock:ring(60)
      end
      wait("the question's end", function()
        return settled == count
      end)
    end
  end)

  it("offer 64 ports of the host's loopback", function()
    for port = 5001, 5065 do
      assert(proxy.egress.list:add(Allowlist.parse("127.0.0.2:" .. port), true))
    end
    local link = counting_link()
    Loopback.new(proxy.egress, link, proxy.room.scope):update()
    assert.equal(64, link.listeners)
    told("hh offers only 64 loopback ports")
  end)

  describe("for look-ups", function()
    local sandbox, hear, codes, senders

    local function look_up(name)
      hear((">I2I2I2xxxxxxs1s1xI2I2"):pack(1, 0x100, 1, name, "example", 1, 1), 1, function(answer)
        table.insert(codes, answer:byte(4) & 15)
      end)
    end

    before_each(function()
      sandbox, codes, senders = { link = counting_link() }, {}, 0
      function sandbox.link.bind(_, _, handler)
        hear = handler
        return true
      end
      -- Each look-up is from another program, which goes on running.
      function sandbox.spawn()
        senders = senders + 1
        return { stdout = fed(senders .. "\n"), wait = fiber.forever, close = function() end }
      end
      assert(Resolver.start(proxy.egress, sandbox, proxy.room.scope))
    end)

    it("have 256 under way", function()
      sandbox.link.listen = fiber.forever
      for _ = 1, 257 do
        look_up("a")
      end
      assert.same({ dns.FAILURE }, codes)
    end)

    it("watch 64 programs", function()
      for count = 1, 65 do
        look_up("a")
        wait("the answer", function()
          return codes[count] == dns.OK
        end)
      end
      assert.equal(64, senders)
    end)
  end)
end)

describe("an image's mirrors", function()
  it("are 64 at most, with 32 hosts that they redirect to", function()
    local lines = {}
    for index = 1, 65 do
      lines[index] = ("deb http://m%02d.example/debian stable main"):format(index)
    end
    local mirrors = Mirrors.new(tables.map(Mirrors.parse(table.concat(lines, "\n")), targets.url), fiber.current())
    assert.equal(64, #mirrors:all())
    for index = 1, 33 do
      local file = "http://%s.example/debian/pool/main/a.deb"
      mirrors:saw_redirect(targets.url(file:format("m01")), file:format("r" .. index))
    end
    assert.equal(64 + 32, #mirrors:all())
  end)
end)

describe("a request from the host", function()
  local site, clock, begun

  before_each(function()
    begun, clock = {}, bounds.clock()
    site = Site.open({
      ["*"] = function(_, stream)
        table.insert(begun, stream)
        stream:await_end()
      end,
    })
  end)

  after_each(function()
    local _ <close> = clock
    site:close()
  end)

  it("has 30 s, if it is hh.http's", function()
    local asking = fiber.spawn(hh.http, site.url)
    clock:ring(30)
    assert.equal("ETIMEDOUT", select(3, asking:join()))
  end)

  it("has 10 s once its client has closed its side, if it is an API's", function()
    local room <close> = hh.room({ sandbox = { backend = "local", apis = { slow = { url = site.url } } } })
    local port, path = sandboxes.sh(room, "echo $HH_API_SLOW"):match(":(%d+)(%S+)")
    local client <close> = assert(net.connect("127.0.0.1", tonumber(port)))
    client:send(http.head(("GET %s HTTP/1.1"):format(path)))
    client:shutdown()
    wait("the request", function()
      return begun[1]
    end)
    clock:ring(10)
    assert.equal("", client:all(100))
  end)
end)

describe("the browser door's bounds", function()
  local hosted

  local function token(kind)
    return hosted.web:link(kind):match("#(.*)")
  end

  before_each(function()
    hosted = Hosted.open({ web = "127.0.0.1:0", sandbox = { backend = "local" } })
  end)

  after_each(function()
    hosted:close()
  end)

  it("take a hello of 4 KiB", function()
    local hello = { name = "bob", token = token("guest"), filler = ("x"):rep(4096) }
    has(select(2, Socket.join(hosted.web.port, hello)), "First send")
  end)

  it("take 1,024 strangers, from whatever address", function()
    assert.equal(1024, hosted.web.limits.strangers)
    hosted.web.limits.strangers = 0
    local stranger <close> = assert(net.connect("127.0.0.1", hosted.web.port))
    assert.matches("^HTTP/1.1 503", stranger:line(100))
  end)

  it("keep the owner's place for 12 hours", function()
    local clock <close> = bounds.clock()
    local own = select(2, hosted:run("/invite web me")).url:match("#(.*)")
    local first = assert(Socket.join(hosted.web.port, { token = own, page = true }))
    first:close()
    clock:ring(12 * 3600)
    assert.is_nil((Socket.join(hosted.web.port, { ticket = first.ticket, page = true })))
  end)

  it("take 8 transfers from one member, and end one that stalls for 60 s", function()
    local clock <close> = bounds.clock()
    local bob <close> = assert(Socket.join(hosted.web.port, { name = "bob", token = token("guest"), page = true }))
    hosted:run("/grant bob")
    local held, answers = {}, {}
    local headers = { host = "localhost", authorization = "Bearer " .. bob.ticket, ["content-length"] = 2 }
    local scope <close> = fiber.scope()
    for index = 1, 9 do
      held[index] = assert(net.connect("127.0.0.1", hosted.web.port))
      held[index]:send(http.head(("PUT /files/%d HTTP/1.1"):format(index), headers) .. "x")
      scope:spawn(function()
        local stream <close> = held[index]
        local status = http.read_response(stream).status
        table.insert(answers, status)
      end)
    end
    wait("the refusal", function()
      return answers[1]
    end)
    wait("the others' ends", function()
      fiber.timeout(0.05, clock.ring, clock, 60)
      return answers[9]
    end)
    assert.equal("403" .. (" 400"):rep(8), table.concat(answers, " "))
  end)
end)
