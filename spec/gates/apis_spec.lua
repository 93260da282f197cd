-- `sandbox.apis`, as curl and git meet it.
local Site = require("spec.support.site")
local config = require("hh.config.room")
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local git_pages = require("spec.support.git_pages")
local hh = require("hh")
local http = require("hh.http")
local loop = require("spec.support.loop")
local net = require("hh.async.net")
local process = require("hh.async.process")
local sandboxes = require("spec.support.sandboxes")
local uv = require("luv")
local wait = require("spec.support.wait")

local has, TOKEN = sandboxes.has, "t0ken-that-stays-outside"

local TLS_SERVER = [[
import http.server, ssl
class Page(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200); self.end_headers(); self.wfile.write(b"%d" % len(self.headers["X-Key"]))
server, tls = http.server.HTTPServer(("127.0.0.1", 0), Page), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("cert", "key"); server.socket = tls.wrap_socket(server.socket, server_side=True)
print(server.server_port, flush=True); server.serve_forever()
]]

describe("an API", function()
  local folder, site, other, forge, secure, room, judged

  local function sh(script)
    return sandboxes.sh(room, script)
  end

  local function last()
    return site.requests[#site.requests]
  end

  setup(function()
    folder, site, other = fs.scratch(), Site.open({ ["*"] = "fine" }), Site.open({ ["*"] = "elsewhere" })
    forge = Site.open({ ["*"] = git_pages(folder.path) })
    local make = "git init -q --bare -b main app.git && openssl req -x509 -newkey ed25519 -nodes -keyout key -out cert"
      .. " -subj /CN=spec -addext subjectAltName=IP:127.0.0.1"
    assert(process.output({ "sh", "-c", make }, { cwd = folder.path }))
    secure = assert(process.spawn({ "python3", "-c", TLS_SERVER }, { cwd = folder.path }))
    uv.os_setenv("SPEC_API", TOKEN .. "\r\n")
    local bearer = { Authorization = "Bearer ${SPEC_API}" }
    room = hh.room({
      policy = {
        egress = function(request)
          judged = { request.api, request.method, request.path, request.listed }
          return request.method == "PATCH" and "ask" or request.path ~= "/admin", "that is for people"
        end,
      },
      sandbox = {
        backend = "local",
        apis = {
          tracker = { url = site.url .. "/v2/", headers = bearer },
          repo = { url = forge.url .. "/app.git", headers = bearer },
          secure = { url = "https://127.0.0.1:" .. secure.stdout:line(9), headers = { ["X-Key"] = "${SPEC_API}" } },
          unset = { url = site.url, headers = { Authorization = "${SPEC_UNSET}" } },
        },
      },
    })
  end)

  teardown(function()
    uv.os_unsetenv("SPEC_API")
    for _, open in ipairs({ room, secure, site, other, forge, folder }) do
      local _ <close> = open
    end
  end)

  it("gets the host's headers in place of the sandbox's, and the policy sees the request", function()
    local forged = "-H 'authorization: mine' -H 'Host: x' -H 'X-HTTP-Method-Override: DELETE' -H 'Accept: a/b'"
    assert.equal("fine", sh("curl -s " .. forged .. " -d a=1 $HH_API_TRACKER//iss%75es/a%2Fb?q=../1"))
    local headers = last().headers
    assert.same({ "/v2//iss%75es/a%2Fb?q=../1", "a=1" }, { last().target, last().body })
    assert.same({ "Bearer " .. TOKEN, site.address, "a/b" }, { headers.authorization, headers.host, headers.accept })
    assert.same({ "3" }, { headers["content-length"], headers["x-http-method-override"] })
    assert.same({ "tracker", "POST", "/issues/a/b", true }, judged)
    has(sh("curl -sI $HH_API_TRACKER"), "content-length: 4")
  end)

  it("is reached over TLS, with a certificate that the host trusts", function()
    has(sh("curl -s $HH_API_SECURE"), "could not be reached: SSL certificate problem")
    local before = os.getenv("CURL_CA_BUNDLE")
    uv.os_setenv("CURL_CA_BUNDLE", folder.path .. "/cert")
    local _ <close> = fiber.defer(function()
      return before and uv.os_setenv("CURL_CA_BUNDLE", before) or uv.os_unsetenv("CURL_CA_BUNDLE")
    end)
    assert.equal(tostring(#TOKEN), sh("curl -s $HH_API_SECURE"))
  end)

  it("keeps every request under its address", function()
    local before = #site.requests
    for _, rest in ipairs({
      "/..",
      "/a/../../x",
      "/%2e%2E/x",
      "/..%2fx",
      "/%252e%252e/",
      "/..;/x",
      "/..\\x",
      "@x",
      ".x/",
    }) do
      has(sh(("curl -s --path-as-is \"$HH_API_TRACKER\"'%s'"):format(rest)), "might lead out of the API tracker")
    end
    has(sh("curl -s -X TRACE $HH_API_TRACKER"), "An API takes GET")
    has(sh("curl -s ${HH_API_TRACKER%/*/*}/tracker"), "no such API")
    has(sh("curl -s $HH_API_TRACKER/%61dmin"), "that is for people")
    assert.equal(before, #site.requests)
  end)

  it("sends no credentials after a redirect that leads out", function()
    for name, location in pairs({ away = other.url .. "/x", beside = "/v2x", within = "/v2/new" }) do
      site.pages["/v2/" .. name] = { 302, "", { location = location, link = ("<%s/v2/p2>"):format(site.url) } }
    end
    assert.equal("elsewhere", sh("curl -sL $HH_API_TRACKER/away"))
    assert.is_nil(other.requests[1].headers.authorization)
    sh("curl -sL $HH_API_TRACKER/beside")
    assert.same({ "/v2x" }, { last().target, last().headers.authorization })
    sh("curl -sL $HH_API_TRACKER/within")
    assert.same({ "/v2/new", "Bearer " .. TOKEN }, { last().target, last().headers.authorization })
    sh('curl -si $HH_API_TRACKER/within | grep -F "link: <$HH_API_TRACKER/p2>"')
  end)

  it("masks a secret that the answer repeats, and keeps cookies back", function()
    local _ <close> = loop.watch()
    site.pages["/v2/echo"] = function(_, stream)
      local padding = ("x"):rep(70000)
      stream:send(http.head("HTTP/1.1 401 No", { ["x-got"] = TOKEN, ["set-cookie"] = "session=1" }))
      stream:send(padding .. (TOKEN .. " "):rep(20000) .. "t0k")
    end
    local answer = sh("curl -si $HH_API_TRACKER/echo")
    has(answer, "x-got: [secret]")
    assert.is_true(answer:match("xx(%[.*)") == ("[secret] "):rep(20000) .. "t0k")
    assert.is_nil(answer:find("session"))
  end)

  it("serves as a git remote, for a push that is too large for one piece", function()
    sh([[git clone -q $HH_API_REPO app && cd app && head -c 3000000 /dev/urandom >big && git add big &&
      git -c user.name=a -c user.email=a@example.org commit -qm pushed && git push -q origin HEAD:main &&
      git clone -q $HH_API_REPO ../again && cmp big ../again/big]])
    for _, request in ipairs(forge.requests) do
      assert.equal("Bearer " .. TOKEN, request.headers.authorization)
    end
  end)

  it("asks the owner about each request, if the policy says so", function()
    local asked = {}
    local _ <close> = room:on("ask", function(question)
      table.insert(asked, question.text)
      return #asked == 1
    end)
    assert.equal("fine", sh("curl -s -X PATCH $HH_API_TRACKER/7"))
    has(sh("curl -s -X PATCH $HH_API_TRACKER/7"), "the owner said no")
    assert.equal("Let the sandbox PATCH /7 on the API tracker?", asked[2])
  end)

  it("names a variable that is missing", function()
    has(sh("curl -s $HH_API_UNSET"), "SPEC_UNSET is not set")
    has(sandboxes.told(room), "sandbox.apis.unset cannot be used")
  end)

  it("refuses a 65th request, and ends those under way when the owner denies its host", function()
    site.pages["/v2/slow"] = function(_, stream)
      stream:await_end()
    end
    local port, path = sh("echo $HH_API_TRACKER"):match(":(%d+)(%S+)")
    local before, streams = #site.requests, {}
    for index = 1, 64 do
      streams[index] = assert(net.connect("127.0.0.1", tonumber(port)))
      streams[index]:send(http.head(("GET %s/slow HTTP/1.1"):format(path)))
    end
    wait("the requests", function()
      return #site.requests == before + 64
    end)
    has(sh("curl -s $HH_API_TRACKER"), "64 API requests open already")
    assert(room:command("/egress deny " .. site.address))
    for _, stream in ipairs(streams) do
      assert.equal("", stream:all(100))
      stream:close()
    end
    has(sh("curl -s $HH_API_TRACKER"), "the owner denied it")
  end)

  it("is checked with the room file", function()
    local url = "https://api.example.org"
    for cause, api in pairs({
      ["needs a url"] = {},
      ["put credentials in headers"] = { url = "https://me:pw@example.org" },
      ["no control characters"] = { url = url, headers = { A = "b\r\nC: d" } },
      ["write ${NAME}"] = { url = url, headers = { A = "${1" } },
      ["may not set Content-Length"] = { url = url, headers = { ["Content-Length"] = "1" } },
    }) do
      has(select(2, config.from_table({ sandbox = { apis = { x = api } } }, "/", "room")), cause)
    end
  end)
end)
