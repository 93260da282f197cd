-- An upload loses nothing: not a file that was made meanwhile, a mode or a link. And it leaves nothing behind.
local Browser = require("spec.support.browser")
local Hosted = require("spec.support.hosted")
local Socket = require("spec.support.websocket")
local http = require("hh.http")
local net = require("hh.async.net")
local tables = require("hh.util.tables")
local wait = require("spec.support.wait")

describe("an upload", function()
  local hosted, bob, as_bob

  local function sh(script)
    local result = assert(hosted.house.handle.sandbox:exec({ "sh", "-c", script }))
    assert(result.code == 0, result.stderr)
    return result.stdout
  end

  local function request(line, headers, body)
    return Socket.request(hosted.web.port, line, tables.merge(as_bob, headers), body)
  end

  -- Sends the first half of eight bytes, and waits until the sandbox holds them.
  local function begin(name, headers)
    local stream = assert(net.connect("127.0.0.1", hosted.web.port))
    headers = tables.merge(as_bob, headers, { host = "localhost", ["content-length"] = 8 })
    stream:write(http.head(("PUT /files/%s HTTP/1.1"):format(name), headers) .. "half")
    wait("the first half", function()
      return sh('find /proc/[0-9]*/fd -lname "$(pwd -P)/.hh-upload-* (deleted)" 2>/dev/null; true') ~= ""
    end)
    return stream
  end

  lazy_setup(function()
    hosted = Hosted.open({ web = "127.0.0.1:0", sandbox = { backend = "local" } })
    local hello = { token = hosted.web:link("guest"):match("#(.*)"), name = "bob", page = true }
    bob = assert(Socket.join(hosted.web.port, hello))
    as_bob = { authorization = "Bearer " .. bob.ticket }
  end)

  lazy_teardown(function()
    bob:close()
    hosted:close()
  end)

  before_each(function()
    sh("find . -mindepth 1 -delete")
    hosted:try("/grant bob")
  end)

  it("replaces no file that was made or changed while it was under way", function()
    for _, theirs in ipairs({ "made", "changed" }) do
      local tag = request("GET /files/notes?upload=8").body:match("%S*")
      local stream <close> = begin("notes", tag == "" and { ["if-none-match"] = "*" } or { ["if-match"] = tag })
      sh(("printf %s >notes"):format(theirs))
      stream:write("more")
      assert.equal(412, http.read_response(stream).status)
      assert.equal("notes\n" .. theirs, sh("ls -A; cat notes"))
    end
  end)

  it("keeps the mode of what it replaces, and its links", function()
    sh("touch run key twin; chmod 775 run; chmod 600 key; mkdir in; touch in/real; ln -s in/real link; ln twin other")
    for _, name in ipairs({ "run", "key", "link", "twin" }) do
      assert.equal(200, request("PUT /files/" .. name, {}, name).status)
    end
    assert.equal("775\n600\nin/real\n", sh("stat -c %a run key; readlink link"))
    assert.equal("runkeylinktwin", sh("cat run key in/real other"))
  end)

  it("leaves nothing behind at a revoke", function()
    local stream <close> = begin("notes")
    hosted:run("/revoke bob")
    assert.equal(403, http.read_response(stream).status)
    assert.equal("", sh("ls -A"))
  end)

  it("is refused before it is sent, if it cannot be saved", function()
    sh("mkdir folder")
    assert.matches("that is a folder", request("GET /files/folder?upload=1").body)
    assert.matches("no such folder", request("GET /files/none%2Ffile?upload=1").body)
    assert.equal(413, request("GET /files/large?upload=9999999999").status)
  end)

  it("asks in the page before it sends, shows its progress, and can be cancelled", function()
    local browser <close> = Browser.start()
    local page <close> = browser:join(hosted.web:link("guest"), "carol")
    hosted:run("/grant carol")
    sh("printf old >big")
    page:run([[
      page.sent = 0;
      page.on("request", (request) => (page.sent += request.method() === "PUT"));
      const network = await page.context().newCDPSession(page);
      await network.send("Network.enable");
      await network.send("Network.emulateNetworkConditions",
        { offline: false, latency: 0, downloadThroughput: -1, uploadThroughput: 100_000 });
      await page.getByRole("button", { name: "Files" }).click();
      await page.locator("dialog input[type=file]").setInputFiles(
        { name: "big", mimeType: "text/plain", buffer: Buffer.alloc(12_000_000) });]])
    page:see("Replace big?")
    assert.equal(0, page:run("return page.sent"))
    page:run([[
      await page.getByRole("button", { name: "Replace" }).focus();
      await page.keyboard.press("Enter");
      await page.waitForFunction(() => document.querySelector(".toast progress")?.value > 0);]])
    page:click("Cancel")
    page:run("await page.locator('.toast progress').waitFor({ state: 'detached' })")
    wait("the upload's end", function() -- the sandbox may only now be starting on it
      local found = sh("ls -A; cat big")
      return found == "big\nold", found
    end)
    hosted:run("/kick carol")
  end)
end)
