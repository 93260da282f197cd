-- The one key that allows a refused host, and which ports a look-up opens.
local Internet = require("spec.support.internet")
local Proxy = require("spec.support.proxy")
local Site = require("spec.support.site")
local sandboxes = require("spec.support.sandboxes")
local sets = require("hh.gates.egress.sets")
local tables = require("hh.util.tables")
local wait = require("spec.support.wait")

describe("after a refusal", function()
  local site, world, proxy, screen, asked, settled

  before_each(function()
    site = Site.open({ ["*"] = "hello" })
    world = Internet.open({ ["b.example"] = { "8.8.4.4" } }, site)
    proxy, asked, settled = Proxy.open({ "a.example", "*.example.net:5432" }), {}, {}
    screen = proxy.room:join({ owner = true }, function(frame)
      table.insert(frame._room == "ask" and asked or frame._room == "settled" and settled or {}, frame)
    end)
    screen.screen = true
  end)

  after_each(function()
    proxy:close()
    world:close()
    site:close()
  end)

  local function answer(yes)
    local before = #settled
    screen:send({ _room = "answer", id = asked[#asked].id, yes = yes })
    wait("the answer", function()
      return settled[before + 1]
    end)
  end

  it("the owner's screen is asked once, and no frame client is", function()
    assert.same({ 403, 403 }, { proxy:status("CONNECT b.example:443"), proxy:status("GET http://b.example/") })
    assert.equal(1, #asked)
    assert.equal("The sandbox was refused b.example. Allow it from now on?", asked[1].text)
    answer(true)
    assert.equal(200, proxy:status("GET http://b.example/"))
    assert.same({}, tables.join(proxy:seen("_room", "ask"), proxy:seen("_room", "settled")))
  end)

  it("a package index is offered with its whole set, unless that would lift a denial", function()
    local known = assert(sets.load())
    local pypi, npm = known.pypi.hosts, known.npm.hosts
    proxy:status(("CONNECT %s:443"):format(pypi[1]))
    sandboxes.has(asked[1].text, ("Allow @pypi (%s) from now on?"):format(table.concat(pypi, ", ")))
    answer(true)
    assert.is_true(proxy.egress.list:exactly(pypi[2], 443))
    proxy:command("/egress deny @pypi " .. npm[2])
    assert.is_false(proxy.egress.list:exactly(pypi[2], 443))
    proxy:status(("CONNECT %s:443"):format(npm[1]))
    sandboxes.has(asked[2].text, "Allow it from now on?")
    assert.same({}, world.resolved)
  end)

  it("a set can be the user's own, and a mistake in one is named", function()
    sandboxes.has(proxy:command("/egress allow @pipy").text, 'no set "pipy"; it has @composer, ')
    for source, words in pairs({
      ['[work]\nhosts = ["https://b.example"]'] = "work.hosts[1] is not valid",
      ['[work]\nhosts = ["@work"]'] = "is not an entry",
      ["[work]\nfiles = []"] = "[work] needs hosts",
      ["version = 2"] = "version",
      ["[work"] = "hosts.toml:1: ",
    }) do
      local _ <close> = sandboxes.configure("hosts.toml", source)
      local result = proxy:command("/egress allow @work")
      assert.is_false(result.ok)
      sandboxes.has(result.text, words)
    end
    local _ <close> = sandboxes.configure("hosts.toml", '[work]\nhosts = ["b.example"]')
    proxy:command("/egress allow @work")
    assert.equal(200, proxy:status("GET http://b.example/"))
  end)

  it("a no stands, and the command takes the question away", function()
    proxy:status("CONNECT b.example:22")
    answer(false)
    assert.equal(403, proxy:status("CONNECT b.example:22"))
    assert.equal(1, #asked)
    proxy:status("CONNECT b.example:443")
    proxy:command("/egress allow b.example")
    wait("the question to go", function()
      return settled[2] and settled[2].id == asked[2].id
    end)
  end)

  it("nothing is offered that is private, denied, or refused by the policy anyway", function()
    proxy:command("/egress deny c.example")
    proxy.room.policy:use({
      egress = function(request)
        return request.listed and request.host ~= "d.example"
      end,
    })
    for _, target in ipairs({ site.address, "c.example:443", "d.example:443" }) do
      assert.equal(403, proxy:status("CONNECT " .. target))
    end
    assert.same({}, asked)
  end)

  it("three offers are open at most", function()
    for index = 1, 5 do
      proxy:status(("CONNECT host%d.example:443"):format(index))
    end
    assert.equal(3, #asked)
  end)

  it("a look-up has the ports that might pass, and resolves nothing", function()
    local egress = proxy.egress
    assert.same({ 22, 80, 443 }, egress:judge_name("a.example"))
    assert.same({ 5432 }, egress:judge_name("db.example.net"))
    assert.same({}, egress:judge_name("b.example"))
    proxy:command("/egress ask")
    assert.same({ 22, 80, 443 }, egress:judge_name("b.example"))
    proxy:command("/egress deny b.example")
    assert.same({}, egress:judge_name("b.example"))
    for port = 1001, 1020 do
      proxy:command("/egress allow many.example:" .. port)
    end
    assert.equal(16, #egress:judge_name("many.example"))
    assert.same({}, world.resolved)
  end)
end)
