-- Real Vite, Express and Django, as they are, through previews in Chromium. They run under the local backend, where the
-- browser could reach them directly, so each example also checks that it never tried.
local Browser = require("spec.support.browser")
local Hosted = require("spec.support.hosted")
local Socket = require("spec.support.websocket")
local free_port = require("spec.support.free_port")
local fs = require("hh.util.fs")
local npm = require("spec.support.npm")
local paths = require("hh.util.paths")
local tables = require("hh.util.tables")

local FRONT = [[<!doctype html><body><a href="http://localhost:API/leave">Leave</a><script type="module">
const login = { method: "POST", headers: { "content-type": "application/json" }, body: '{"name":"bob"}' };
const json = (...call) => fetch(...call).then((answer) => answer.json());
window.calls = {
  plain: () => json(new URL("/login", "http://localhost:API"), login),
  request: () => json(new Request(`//${location.hostname}:API/login`, { ...login, credentials: "include" })),
  cookies: () => json("http://127.0.0.1:API/cookies", { credentials: "include" }),
  old: () => new Promise((done) => {
    const request = Object.assign(new XMLHttpRequest(), { onloadend: () => done(request.responseText) });
    request.open("GET", "http://localhost:" + API + "/welcome?a=1");
    request.send();
  }),
};
document.body.append("Ready");
</script>]]

describe("an app in a preview", function()
  local hosted, browser, front, api, django, running

  local function share(room)
    return tables.map({ front, api, django }, function(port)
      return select(2, room:run("/sbx share " .. port)).url
    end)
  end

  local function open(url)
    local page = browser:open(url)
    page:run("page.asked = []; page.on('request', (request) => page.asked.push(new URL(request.url()).port))")
    return setmetatable({ page = page }, {
      __close = function()
        local asked = page:run("page.faults = page.faults.filter((fault) => !/^http/.test(fault)); return page.asked")
        page:close()
        assert.is_nil(tables.find(asked, tostring(front)) or tables.find(asked, tostring(api)))
        assert.is_nil(tables.find(asked, tostring(django)))
      end,
    }),
      page
  end

  local function logs_in(url)
    local _ <close>, page = open(url)
    page:see("Ready")
    assert.equal("CSS1Compat", page:evaluate("document.compatMode"))
    assert.equal('{"query":{}}', page:evaluate("calls.plain().then(JSON.stringify)"))
    assert.equal('{"query":{"a":"1"}}', page:evaluate("calls.old()"))
    assert.equal("none", page:evaluate("calls.cookies()"))
    page:evaluate("calls.request()")
    assert.equal("user=bob", page:evaluate("calls.cookies()"))
    local own_cookies = page:evaluate("document.cookie")
    page:run("await Promise.all([page.waitForEvent('load'), page.getByText('Leave').click()])")
    page:see("Ready")
    assert.equal("none", page:evaluate("calls.cookies()"))
    return own_cookies
  end

  lazy_setup(function()
    hosted, browser = Hosted.open({ sandbox = { backend = "local" } }), Browser.start()
    front, api, django = free_port(), free_port(), free_port()
    local sandbox, node = hosted.house.handle.sandbox, assert(fs.which("node"))
    local apps = paths.shipped("spec/gates/previews/apps/")
    local modules = npm.install("vite@8.4.6", "express@5.3.0", "helmet@9.0.0", "cors@2.8.6")
    assert(sandbox:write("index.html", (FRONT:gsub("API", api))))
    running = {
      assert(sandbox:spawn({ node, modules .. "/vite/bin/vite.js", "--port", tostring(front) })),
      assert(sandbox:spawn({ node, apps .. "api.mjs", modules, tostring(api), tostring(front) })),
      assert(sandbox:spawn({ "/usr/bin/python3", apps .. "forms.py", "runserver", "--noreload", tostring(django) })),
    }
    for _, port in ipairs({ front, api, django }) do
      assert(sandbox:wait_port(port, 120))
    end
    share(hosted)
  end)

  lazy_teardown(function()
    browser:close()
    for _, program in ipairs(running) do
      program:close()
    end
    hosted:close()
  end)

  it("logs in at its API on another port, which keeps its cookies to itself and can clear them", function()
    assert.equal("", logs_in(share(hosted)[1]))
  end)

  it("does so where the previews share one address, as on a network", function()
    assert.equal("", logs_in((share(hosted)[1]:gsub("//[^:]+", "//127.0.0.1"))))
  end)

  it("gets only its own cookies there, also those that its scripts set and read", function()
    local _ <close>, page = open((share(hosted)[2]:gsub("//[^:]+", "//127.0.0.1")))
    page:see("Cannot GET")
    page:run(
      "await page.context().addCookies([{ name: 'admin', value: 'another-servers', url: 'http://127.0.0.1:1' }])"
    )
    page:run("await page.goto(new URL('/form', page.url()).href)")
    assert.same(
      { "theme=dark", "theme=dark" },
      page:evaluate([[(async () => {
      document.cookie = "theme=dark";
      return [document.cookie, await (await fetch("/cookies")).json()];
    })()]])
    )
  end)

  it("does so behind a proxy", function()
    local port = free_port()
    local web = { listen = "127.0.0.1:" .. port, previews = "http://{port}.preview.localhost:" .. port }
    local proxied <close> = Hosted.open({ web = web, sandbox = { backend = "local" } })
    assert.equal("", logs_in(share(proxied)[1]))
  end)

  it("posts a form under helmet", function()
    local url = share(hosted)[2]
    local _ <close>, page = open(url)
    page:see("Cannot GET")
    page:run("await page.goto(a)", url:match("^http://[^/]+") .. "/form")
    page:click("Post")
    page:see("Posted")
  end)

  it("gets its data back as it gave it, however that is sent, and a file as it is", function()
    local _ <close>, page = open(share(hosted)[2])
    page:see("Cannot GET")
    page:run("await page.goto(new URL('/link', page.url()).href)")
    local answers = page:evaluate([[(async () => {
      const json = async (...call) => (await fetch(...call)).json();
      const post = (body, headers) => json("/note", { method: "POST", body, headers });
      const [note, long] = [await json(`//${document.links[0].text}/note`), await json("/note?spaces=5000000")];
      const form = new FormData();
      form.append("note", note);
      form.append("file", new Blob([location.origin, " ".repeat(5e6)]));
      const typed = { "content-type": "application/json" };
      const posts = [post(note), post(new URLSearchParams({ note })), post(JSON.stringify({ note: long }), typed)];
      return [note.includes(location.origin), ...(await Promise.all([...posts, post(form)]))];
    })()]])
    assert.same({ true, { true, false }, { true, false }, { true, false }, { true, true } }, answers)
    page:click("127.0.0.1:" .. api, "link")
    page:see("Post", "button")
  end)

  it("builds addresses and cookie domains from the request, and gets them back", function()
    local _ <close>, page = open(share(hosted)[3])
    page:click("Save")
    page:see("Saved")
  end)

  it("sends no pass to a port of localhost, such as a forwarded one", function()
    local _ <close>, page = open(share(hosted)[1])
    page:see("Ready")
    assert.equal(0, #page:run("return page.context().cookies(['http://localhost:1', 'http://127.0.0.1:1'])"))
  end)

  it("is closed to other sites, and to a key that is wrong, another sandbox's or that of one who has gone", function()
    local links, previews = share(hosted), hosted.house.previews
    local port, alice = tonumber(links[2]:match(":(%d+)/")), hosted.room.members.alice
    local key = previews.passes:get(alice, previews.shares[api])
    local function status(given, headers)
      return Socket.request(port, "GET /welcome?hh-key=" .. given, headers).status
    end
    assert.same(
      { 200, 403, 403 },
      { status(key), status(("0"):rep(32)), status(previews.passes:get(alice, { try = 1 })) }
    )
    assert.equal(403, status(key, { origin = "http://127.0.0.1:1" }))
    assert.equal(403, Socket.request(port, "POST /.hh-preview", {}, key).status)
    local cookie = Socket.request(port, "POST /.hh-preview", {}, links[2]:match("#(.*)")).headers["set-cookie"]
    for site, expected in pairs({ ["same-origin"] = 200, ["same-site"] = 403, ["cross-site"] = 403 }) do
      local headers = { cookie = cookie:match("^[^;]+"), origin = "null", ["sec-fetch-site"] = site }
      assert.equal(expected, Socket.request(port, "POST /form", headers, "").status)
    end
    previews:revoke("alice")
    assert.equal(403, status(key))
  end)
end)
