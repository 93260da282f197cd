local Internet = require("spec.support.internet")
local Mirrors = require("hh.gates.egress.mirrors")
local Proxy = require("spec.support.proxy")
local Site = require("spec.support.site")
local fs = require("hh.util.fs")
local uv = require("luv")

local SOURCES = [[
# deb http://commented.example/debian stable main
deb http://one.example/kali kali-rolling main contrib # deb http://trailing.example/
deb-src [ arch=amd64 signed-by=/k.gpg ] https://user:secret@TWO.example:8443/parrot/ lory main
deb file:/var/local/repo ./
deb cdrom:[Debian 12]/ bookworm main
Types: deb
# http://snapshot.example/archive
URIs: http://three.example/ubuntu
# between
 http://four.example
Suites: noble
Types: deb
uris: http://off.example/debian
Enabled: no

Types: deb deb-src
URIs: http://one.example/kali/ http://five.example/debian
Signed-By:
 -----BEGIN PGP PUBLIC KEY BLOCK-----
 .
 Comment: http://comment.example/
]]

describe("apt's source files", function()
  it("give their mirrors in both forms, without credentials", function()
    assert.same({
      "http://five.example/debian/",
      "http://four.example/",
      "http://one.example/kali/",
      "http://three.example/ubuntu/",
      "https://two.example:8443/parrot/",
    }, Mirrors.parse(SOURCES))
  end)

  it("give the same with a BOM and CRLF", function()
    assert.same(Mirrors.parse(SOURCES), Mirrors.parse("\u{FEFF}" .. SOURCES:gsub("\n", "\r\n")))
    assert.same({}, Mirrors.parse(""))
  end)
end)

describe("a package mirror", function()
  local MIRROR = "http://mirror.example/debian/"
  local site, world, proxy

  before_each(function()
    local function moved(location)
      return { 302, "", { location = location } }
    end
    site = Site.open({
      ["*"] = "fine",
      ["/debian/pool/a%2bb.deb"] = moved("http://near.example/pub/a+b.deb"),
      ["/debian/other.deb"] = moved("http://elsewhere.example/"),
      ["/debian/go/elsewhere.example/x"] = moved("http://elsewhere.example/x"),
      ["/debian/x"] = moved("http://elsewhere.example/x"),
      ["/debian/../x"] = moved("http://elsewhere.example/x"),
      ["/x"] = moved("http://elsewhere.example/x"),
    })
    local public = { "8.8.4.4" }
    world =
      Internet.open({ ["mirror.example"] = public, ["near.example"] = public, ["elsewhere.example"] = public }, site)
    proxy = Proxy.open({})
    proxy.egress:reset({ mode = "allowlist", mirrors = { MIRROR } })
  end)

  after_each(function()
    proxy:close()
    world:close()
    site:close()
  end)

  it("is allowed from the start, on its own port, and is shown in the list", function()
    assert.equal(200, proxy:status("GET " .. MIRROR .. "InRelease"))
    assert.equal(403, proxy:status("CONNECT mirror.example:443"))
    assert.matches("Package mirrors: mirror.example:80", proxy:command("/egress").text)
  end)

  it("can be denied", function()
    proxy:command("/egress deny mirror.example")
    assert.equal(403, proxy:status("GET " .. MIRROR))
  end)

  it("may redirect to the same file elsewhere", function()
    assert.equal(403, proxy:status("GET http://near.example/"))
    assert.equal("fine", proxy:curl({ "-L", MIRROR .. "pool/a%2bb.deb" }).stdout)
    assert.matches("redirected to: near.example:80", proxy:command("/egress").text)
    proxy.egress:reset({ mode = "allowlist", mirrors = { MIRROR } })
    assert.equal(403, proxy:status("GET http://near.example/"))
  end)

  it("widens nothing by any other redirect", function()
    for _, path in ipairs({
      "/debian/other.deb",
      "/debian/go/elsewhere.example/x",
      "/debian/x?to=/x",
      "/debian/../x",
      "/x",
    }) do
      assert.equal(302, proxy:status("GET http://mirror.example" .. path))
      assert.equal(403, proxy:status("GET http://elsewhere.example/x"), path)
    end
  end)

  it('serves provisioning under "none", and nobody afterwards', function()
    proxy.egress:reset({ mode = "none", mirrors = { MIRROR }, provisioning = true })
    assert.equal("fine", proxy:curl({ "-L", MIRROR .. "pool/a%2bb.deb" }).stdout)
    assert.equal(403, proxy:status("GET http://elsewhere.example/"))
    proxy.egress:reset({ mode = "none", mirrors = { MIRROR }, provisioning = false })
    assert.same({ 403, 403 }, { proxy:status("GET " .. MIRROR), proxy:status("GET http://near.example/") })
  end)

  it("behind TLS, where redirects cannot be seen, opens the public web to provisioning alone", function()
    local options = { mode = "none", mirrors = { "https://mirror.example/" }, provisioning = true }
    proxy.egress:reset(options)
    assert.equal(403, proxy:status("CONNECT near.example:443"))
    assert.equal(200, proxy:status("CONNECT mirror.example:443"))
    assert.same({ 200, 403 }, { proxy:status("CONNECT near.example:443"), proxy:status("CONNECT near.example:22") })
    options.provisioning = false
    proxy.egress:reset(options)
    assert.equal(403, proxy:status("CONNECT near.example:443"))
  end)

  it("may have a private address only if the host's own apt uses it", function()
    local etc <close> = fs.scratch()
    fs.write(etc.path .. "/apt.conf", ('Dir::Etc "%s"; Dir::Cache "%s";\n'):format(etc.path, etc.path))
    uv.os_setenv("APT_CONFIG", etc.path .. "/apt.conf")
    world.names["mirror.example"], world.names["near.example"] = { "127.0.0.1" }, { "127.0.0.1" }
    fs.write(etc.path .. "/sources.list", ("deb http://mirror.example:%d/debian stable main\n"):format(site.port))
    local ours, theirs = "http://mirror.example:" .. site.port, "http://near.example:" .. site.port
    proxy.egress:reset({ mode = "allowlist", mirrors = { ours, theirs }, provisioning = true })
    assert.same({ 200, 403 }, { proxy:status("GET " .. ours), proxy:status("GET " .. theirs) })
  end)
end)
