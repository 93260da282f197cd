-- hh.http, through the real curl.
local Site = require("spec.support.site")
local curl = require("hh.http.curl")
local fs = require("hh.util.fs")
local hh = require("hh")
local uv = require("luv")
local wait = require("spec.support.wait")

local function children()
  return fs.read(("/proc/self/task/%d/children"):format(uv.os_getpid()))
end

describe("hh.http", function()
  local site
  before_each(function()
    site = Site.open({
      ["/"] = { 200, "hello", { { "X-Twice", "a" }, { "X-Twice", "b" } } },
      ["/moved"] = { 302, "", { location = "/" } },
      ["/heavy"] = { 200, "", { big = ("x"):rep(40000), bigger = ("x"):rep(40000) } },
      ["/slow"] = function(_, stream)
        stream:read()
      end,
    })
  end)
  after_each(function()
    site:close()
  end)

  it("gives the status, the headers and the body, whatever the status", function()
    local answer = assert(hh.http(site.url))
    assert.same({ 200, "a, b", "hello" }, { answer.status, answer.headers["x-twice"], answer.body })
    assert.equal(404, hh.http(site.url .. "/none").status)
    assert.equal("/", hh.http(site.url .. "/moved").headers.location)
  end)

  it("sends any method, headers and bytes as they are", function()
    local headers, body = { ["X-Odd"] = '@"a\\" é #', empty = "", count = 3 }, "@\0\r\n\xff"
    assert(hh.http({ url = site.url .. '/?q=[1]{a}"', method = "put", headers = headers, body = body }))
    local got = site.requests[1]
    assert.same({ "PUT", '/?q=[1]{a}"', body }, { got.method, got.target, got.body })
    assert.same({ headers["X-Odd"], "", "3" }, { got.headers["x-odd"], got.headers.empty, got.headers.count })
    assert.equal("", hh.http({ url = site.url, method = "HEAD" }).body)
  end)

  it("posts JSON, under the caller's content type if there is one", function()
    assert(hh.http({ url = site.url, json = { a = hh.json.null } }))
    assert(hh.http({ url = site.url, json = false, headers = { ["Content-Type"] = "x/y" } }))
    local first, second = table.unpack(site.requests)
    assert.same(
      { "POST", "application/json", '{"a":null}' },
      { first.method, first.headers["content-type"], first.body }
    )
    assert.same({ "x/y", "false" }, { second.headers["content-type"], second.body })
  end)

  it("refuses what would add to the head, and sends nothing", function()
    for call, cause in pairs({
      [{ headers = { a = "b\r\nEvil: 1" } }] = "header",
      [{ headers = { ["a: b\nEvil"] = "1" } }] = "header",
      [{ headers = { "Evil: 1" } }] = "header",
      [{ headers = { a = ("x"):rep(70000) } }] = "headers are larger than",
      [{ method = "GET / HTTP/1.1\r\nEvil:" }] = "the method must be",
      [{ url = site.url .. "/\nheader = Evil:1" }] = "no space or control character",
      [{ url = "file:///dev/null" }] = "must start with http",
    }) do
      call.url = call.url or site.url
      local answer, problem = hh.http(call)
      assert.is_nil(answer)
      assert.matches(cause, problem)
    end
    assert.equal(0, site.connections)
  end)

  it("bounds the answer's size", function()
    assert.equal("hello", hh.http({ url = site.url, limit = 5 }).body)
    assert.equal("E2BIG", select(3, hh.http({ url = site.url, limit = 4 })))
    assert.matches("head is larger than 64 KiB", select(2, hh.http(site.url .. "/heavy")))
  end)

  it("times out, and names the site without the rest of the address", function()
    local url = ("http://me:secret@%s/slow?secret"):format(site.address)
    assert.same({ nil, site.url .. ": timed out after 0.1 s", "ETIMEDOUT" }, { hh.http({ url = url, timeout = 0.1 }) })
  end)

  it("keeps the address, the headers and the body out of every argv", function()
    local _ <close> =
      hh.spawn(hh.http, { url = site.url .. "/slow?secret", headers = { a = "secret" }, body = "secret" })
    wait("the request", function()
      return site.requests[1]
    end)
    local argvs = ""
    for pid in children():gmatch("%d+") do
      argvs = argvs .. (fs.read(("/proc/%s/cmdline"):format(pid)) or "")
    end
    assert.matches("curl", argvs)
    assert.not_matches("secret", argvs)
  end)

  it("uses a curl that was started ahead, which is replaced, and ends with its keeper", function()
    local function await_spare(last)
      return wait("one new curl", function()
        return children():find("^%d+ $") and children() ~= last and children()
      end)
    end
    local function await_none()
      wait("no curl", function()
        return children() == ""
      end)
    end
    await_none()
    local keeper = hh.spawn(curl.keep_spare)
    local first = await_spare()
    assert.equal("hello", hh.http(site.url).body)
    uv.kill(tonumber(await_spare(first)), "sigkill")
    await_none()
    assert.equal("hello", hh.http(site.url).body)
    keeper:close()
    keeper = hh.spawn(curl.keep_spare)
    await_spare()
    keeper:close()
    await_none()
  end)

  it("raises for a mistake in the call", function()
    assert.error_matches(function()
      hh.http({ url = site.url, body = {} })
    end, "body must be a string, not a table")
  end)
end)
