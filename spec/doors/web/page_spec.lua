-- The page in a real Chromium, beside an ssh guest, in one room with a Podman sandbox and Goose.
-- The examples follow on from one another.
local Browser = require("spec.support.browser")
local Hosted = require("spec.support.hosted")
local Line = require("spec.support.line")
local Model = require("spec.support.model")
local engines = require("spec.support.engines")
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local holds_by = require("spec.support.holds")
local http = require("hh.http")
local net = require("hh.async.net")
local paths = require("hh.util.paths")
local pauses = require("hh.sandbox.pauses")
local process = require("hh.async.process")
local ssh = require("spec.support.ssh")
local wait = require("spec.support.wait")

local ROWS = ".stage > .screen .xterm-rows"

local browser
setup(function()
  browser = Browser.start()
end)
teardown(function()
  browser:close()
end)

describe("the page", function()
  local model, hosted, link, line, bob, alice, carol
  local function sh(script)
    return assert(process.output({ "podman", "exec", "-w", "/workspace", hosted.room.status.name, "sh", "-c", script }))
  end
  local holds = holds_by(sh)
  local function into_shell(page)
    page:run("await page.locator('.stage > .screen').click()")
  end

  setup(function()
    engines.podman():close()
    model = Model.start()
    hosted = Hosted.open({
      web = "127.0.0.1:0",
      sandbox = { backend = "podman", image = "hh-base" },
      agents = { oracle = { host = "http://" .. model.host, model = "m" } },
    })
    -- bob comes by way of a line that can be cut.
    line = Line.open(hosted.web.port, hosted.room.scope)
    link = hosted.web:link("guest")
    carol = ssh.frames(hosted.door, { name = "carol", password = hosted.door.password })
    bob = browser:join(line:link(link), "bob")
    alice = browser:open(hosted.web:link("owner"), Browser.PHONE)
    alice:click("Enter")
  end)
  teardown(function()
    local _ <close> = model
    local _ <close> = hosted
    local _ <close> = carol
    local _ <close> = alice
    bob:close()
  end)

  it("says why a wrong token, a missing one or a taken name gets nowhere", function()
    local page <close> = browser:open(link .. "0")
    page:fill("Your name", "eve")
    page:click("Join")
    page:see("This link does not work", "[role=alert]")
    page:run("await page.goto('about:blank'); await page.goto(a)", link)
    page:fill("Your name", "bob")
    page:click("Join")
    page:see("the name bob is taken", "[role=alert]")
    page:run("await page.evaluate('sessionStorage.clear()'); await page.reload()")
    page:see("missing the part after the #", "[role=alert]")
    assert.is_nil(hosted.room.members.eve)
  end)

  it("cannot be reached by another site's script, even with the token", function()
    local site <close> = assert(net.listen("127.0.0.1", 0, function(stream)
      http.read_request(stream)
      http.respond(stream, 200, "<p>", { ["content-type"] = "text/html" })
    end))
    local page <close> = browser:open(("http://127.0.0.1:%d/"):format(site.port))
    local script = [[new Promise((done) => {
      const socket = new WebSocket("ws://127.0.0.1:%d/frames");
      socket.onopen = socket.onerror = (event) => done(event.type);
    })]]
    assert.equal("error", page:evaluate(script:format(hosted.web.port)))
  end)

  it("chats with an ssh guest, completes commands, and takes markup for text", function()
    bob:say("hello from a browser")
    carol:expect({ from = "bob", text = "^hello from a browser$" })
    local markup = "<img src=x onerror=alert(1)><script>alert(1)</script> javascript:alert(1)"
    carol:say(markup)
    bob:see(markup, "[role=log]")
    bob:see("carol: " .. markup, "[aria-live=polite]")
    model:script({
      "**bold** " .. markup .. " [here](javascript:alert(1)) ![x](https://evil.example/x.png)\n```\n<b>\n```",
    })
    bob:say("/ai oracle why?")
    bob:see("Done", ".task .state")
    bob:see("bold", ".task strong")
    bob:see("<b>", ".task pre")
    assert.equal(0, bob:count("[role=log] :is(img, script, b, a:not([href^=http]))"))
    assert.equal("https://evil.example/x.png", bob:evaluate("document.querySelector('.task a').textContent"))
    bob:fill("Message", "/wh")
    bob:see("List the members", "[role=option]")
    bob:press("Tab", "Enter")
    bob:see("carol: watcher", ".reply")
    assert.same({ "", "" }, bob:evaluate("[location.hash, document.cookie]"))
  end)

  it("draws a model's Markdown, and keeps the stars, bars and underscores that are no markup", function()
    model:script({
      table.concat({
        "## Plan",
        "Look at *.py and *.js, __init__.py and C:\\Users, in *that* order.",
        "| Command | Does |\n|---|---|\n| `a \\| b` | pipes \\| twice |",
        "3. first\n   - inner\n4. second",
        "> quoted <https://a.example/x>",
        "[docs](https://a.example/docs) ~~old~~\nnext line",
        "```sh\nls *.py\n",
      }, "\n\n"),
    })
    bob:say("/ai oracle how?")
    bob:see("ls *.py", ".task pre")
    local function texts(selector)
      local last = "[...document.querySelectorAll('.task .prose')].at(-1)"
      return bob:evaluate(("[...%s.querySelectorAll(%q)].map((one) => one.textContent)"):format(last, selector))
    end
    assert.same({
      "Plan",
      "Look at *.py and *.js, __init__.py and C:\\Users, in that order.",
      "docs (https://a.example/docs) old\nnext line",
    }, texts(":scope > p"))
    assert.same({ "that" }, texts("em, strong"))
    assert.same({ "a | b", "pipes | twice" }, texts("td"))
    assert.same({ "inner" }, texts("ol[start='3'] > li > ul > li"))
    assert.same({ "https://a.example/x", "https://a.example/docs" }, texts("a"))
    assert.same({ "quoted https://a.example/x" }, texts("blockquote"))
  end)

  it("drops a watcher's keys, and gets the keyboard in one click, from the owner's phone", function()
    bob:see("/workspace", ROWS)
    into_shell(bob)
    bob:type("touch watched\n")
    bob:click("Ask for the keyboard")
    bob:see("Waiting for alice")
    alice:see("Let bob drive?", ".question")
    alice:click("Yes")
    bob:see("You can type")
    into_shell(bob)
    bob:type("ls -A; echo $((6 * 7))\n")
    bob:see("42", ROWS)
    assert.equal("", sh("ls -A"))
  end)

  it("edits in vim, with composed input and a paste", function()
    bob:type("vim -u NONE -N notes\n")
    bob:see('"notes" [New]', ROWS)
    bob:type("i")
    bob:run(
      [[
      const keys = await page.context().newCDPSession(page);
      for (const [half, whole] of Object.entries({ ni: "你好", "´": "é" })) {
        await keys.send("Input.imeSetComposition", { text: half, selectionStart: 1, selectionEnd: 1 });
        await keys.send("Input.insertText", { text: whole });
        await page.locator(a).filter({ hasText: whole }).waitFor();
      }
      await page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
      await page.evaluate("navigator.clipboard.writeText(' pasted')");]],
      ROWS
    )
    bob:press("Control+Shift+V")
    bob:see("pasted", ROWS)
    carol:send({ _sbx = "peek" })
    assert.matches("^你好é pasted\n~", carol:expect({ _sbx = "screen" }).text)
    bob:press("Escape")
    bob:type(":wq\n")
    holds("notes", "你好é pasted\n")
  end)

  it("searches the scrollback, copies a selection, and asks before a program's copy", function()
    bob:type("seq -f 'row%gx' 500; printf '\\e]52;c;aGk=\\a'\n")
    bob:click("Put on my clipboard")
    wait("the clipboard", function()
      return bob:evaluate("navigator.clipboard.readText()") == "hi"
    end)
    bob:press("Control+Shift+F")
    bob:fill("Search the scrollback", "row17x")
    bob:see("1 of 1", "output")
    bob:see("row17x", ".history .xterm-rows")
    bob:run("await page.locator('.history textarea').focus()")
    bob:press("Control+c", "Escape")
    assert.same({ "row17x", 0 }, { bob:evaluate("navigator.clipboard.readText()"), bob:count(".history") })
    bob:press("F2")
    assert.equal("Message", bob:evaluate("document.activeElement.ariaLabel"))
  end)

  it("shows a task as a card, whose call the owner approves, with its live output, diff and undo", function()
    hosted:run("/grant oracle ask")
    model:script({
      { shell = "echo '<i>new' >notes; echo live$((6 * 7)); until [ -e /tmp/go ]; do sleep 0.1; done" },
      "Done.",
    })
    bob:say("/ai oracle !rewrite the notes")
    alice:see("echo '<i>new' >notes", ".question")
    assert.equal(0, bob:count(".question"))
    alice:see("Waiting for you to answer", ".task .state")
    bob:see("Waiting for alice to answer", ".task .state")
    bob:run("await page.reload()")
    bob:see("Waiting for alice to answer", ".task .state")
    alice:click("Yes")
    bob:see("live42", "[data-state=running] .tail")
    bob:see("Working…", ".task .state")
    sh("touch /tmp/go")
    bob:click("Diff")
    bob:see("+<i>new", ".review .added")
    bob:see("-你好é pasted", ".review .removed")
    bob:click("Close")
    bob:click("Undo")
    bob:see("Redo", ".task")
    holds("notes", "你好é pasted\n")

    model:script({ { hang = true } })
    bob:say("/ai oracle !think for ever")
    bob:click("Stop")
    bob:see("Cancelled", "[data-state=failed]")
  end)

  it("has a tab for each terminal, and is the same driver in the same one after a reload", function()
    local member = hosted.room.members.bob
    bob:click("New terminal")
    bob:fill("Name", "second")
    bob:click("Open")
    bob:see("second", "[aria-selected=true]")
    bob:fill("Message", "half a thought")
    bob:run("await page.reload()")
    bob:see("second", "[aria-selected=true]")
    bob:see("Redo", ".task")
    assert.equal("half a thought", bob:run("return page.getByLabel('Message', { exact: true }).inputValue()"))
    bob:click("main", "tab")
    bob:see("row500x", ROWS)
    assert.is_true(hosted.room.members.bob == member and member:has("drive"))
  end)

  it("says so while its connection is down, and comes back with what it missed", function()
    line.down = true
    line:cut()
    bob:see("Reconnecting", ".banner")
    carol:say("while you were out")
    line.down = false
    bob:see("while you were out", "[role=log]")
    assert.equal(1, bob:count(".said:text-is('hello from a browser')"))
    into_shell(bob)
    bob:type("echo back >back\n")
    holds("back", "back\n")
  end)

  it("takes a dropped file, asks before replacing one, and downloads it", function()
    bob:evaluate([[{
      const dataTransfer = new DataTransfer();
      dataTransfer.items.add(new File(["dropped"], "back"));
      dispatchEvent(new DragEvent("drop", { dataTransfer }));
    }]])
    bob:click("Replace")
    holds("back", "dropped")
    bob:click("Files")
    bob:fill("Download a file, by its path in the workspace", "back")
    local saved = bob:run([[
      const [download] = await Promise.all([page.waitForEvent("download"), page.keyboard.press("Enter")]);
      return [download.suggestedFilename(), await download.path()];]])
    assert.same({ "back", "dropped" }, { saved[1], (fs.read(saved[2])) })
  end)

  it("fits a phone, which has the keys that its keyboard lacks", function()
    alice:click("Terminal")
    into_shell(alice)
    alice:type("cat -v >keys\n")
    wait("cat", function()
      return sh("ls keys 2>&1 || true") == "keys\n"
    end)
    for _, key in ipairs({ "Esc", "Tab", "Up", "Ctrl" }) do
      alice:click(key)
    end
    alice:type("a\n")
    alice:click("Ctrl")
    alice:type("d")
    holds("keys", "^[\t^[[A^A\n")
    assert.equal(390, alice:evaluate("document.documentElement.scrollWidth"))
  end)

  it("keeps 1,000 entries of chat, and shows 1,000 lines of a diff at once", function()
    for index = 1, 1001 do
      hosted.room:notice("info", "notice " .. index)
    end
    bob:see("notice 1001", "[role=log]")
    assert.equal(1000, bob:count("[role=log] > *"))
    local patch = [["@@ -0,0 +1,1007 @@\n" + "+x\n".repeat(1006) + "+x"]]
    local button = ("import('/chat/diff.js').then((own) => own.diff(%s).querySelector('button').textContent)"):format(
      patch
    )
    assert.equal("Show 8 more lines", bob:evaluate(button))
  end)

  it("lets 10,000 keys wait, for 30 s, and keeps 100 notices of its own", function()
    local found = bob:evaluate([[(async () => {
      const [{ Outbox }, asides] = [await import("/outbox.js"), await import("/asides.js")];
      const outbox = new Outbox(() => {});
      const taken = Array.from({ length: 10_001 }, () => outbox.add({ b64: "eA==" }, { after: 0 })).filter(Boolean);
      const droppedAfter = (ms) => {
        for (const entry of outbox.entries) entry.since = Date.now() - ms;
        return outbox.resume(true, [], () => true);
      };
      for (let n = 1; n <= 101; n++) asides.keepAside({ level: "info", text: `${n}` }, 0);
      const kept = asides.withAsides([]);
      return [taken.length, droppedAfter(20_000), droppedAfter(30_000), kept.length, kept[0].text];
    })()]])
    assert.same({ 10000, false, true, 100, "2" }, found)
  end)

  it("holds up nobody while it is frozen", function()
    local freeze = [[
      page.control ??= await page.context().newCDPSession(page);
      await page.control.send("Debugger.enable");
      await page.control.send(a);]]
    bob:run(freeze, "Debugger.pause")
    alice:type("seq 2000000; echo $((7 * 7))over\n")
    alice:see("49over", ROWS)
    bob:run(freeze, "Debugger.disable")
    bob:see("49over", ROWS)
  end)

  it("keeps up while it is hidden, when its timers do not run", function()
    bob:evaluate([[{
      Object.defineProperty(document, "hidden", { value: true, configurable: true });
      [window.usual, window.setTimeout] = [setTimeout, () => 0];
    }]])
    alice:type("echo $((8 * 8))hidden\n")
    bob:see("64hidden", ROWS)
    bob:evaluate("{ delete document.hidden; window.setTimeout = usual; }")
  end)

  it("says that the sandbox is paused, for as long as it is", function()
    assert(pauses.pause(hosted.house.broker:current()))
    local _ <close> = fiber.defer(function()
      hosted:try("/sbx resume")
    end)
    bob:see("The sandbox is paused. alice can resume it", ".banner")
    alice:see("from your terminal, with /sbx resume", ".banner")
    assert.same({ 0, 1 }, { bob:count(".seat:visible"), bob:count(".sandbox[data-state=paused]") })
    hosted:run("/sbx resume")
    bob:run("await page.locator('.banner:empty').waitFor({ state: 'attached' })")
    assert.same({ 1, 0 }, { bob:count(".seat:visible"), bob:count(".sandbox[data-state=paused]") })
  end)

  it("says that a kick has ended it", function()
    alice:click("Chat")
    alice:say("/kick bob")
    bob:see("alice removed you from the room", ".banner")
  end)
end)

describe("behind nginx, set up as the manual says", function()
  it("the page joins over TLS, and the room sees the guest's own address", function()
    local folder <close> = fs.scratch()
    local spare = assert(net.listen("127.0.0.1", 0, print))
    local port = spare.port
    local hosted <close> = Hosted.open({ web = { listen = "0", url = "https://localhost:" .. port } })
    local request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout room.key -out room.pem"
    assert(process.output({ "sh", "-c", request }, { cwd = folder.path }))
    local server = fs.read(paths.shipped("docs/web.md"))
      :match("```nginx\n(.-)```")
      :gsub("listen 443", "listen 127.0.0.1:" .. port)
      :gsub(":4174", ":" .. hosted.web.port)
      :gsub("/etc/ssl/", "")
    local scratch = ("%s_temp_path .;"):rep(5):format("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    -- nginx connects from another address, which tells its own from the one that it passes on.
    local whole =
      "daemon off; master_process off; pid pid; events {} http { access_log off; proxy_bind 127.0.0.2; %s %s }"
    assert(fs.write(folder.path .. "/nginx.conf", whole:format(scratch, server)))
    spare:close()
    local nginx <close> =
      assert(process.spawn({ "/usr/sbin/nginx", "-e", "stderr", "-p", folder.path, "-c", "nginx.conf" }))
    wait("nginx", function()
      local stream <close> = net.connect("127.0.0.1", port)
      return stream, not stream and fiber.timeout(0.01, nginx.stderr.peek, nginx.stderr)
    end)
    local page <close> = browser:join(hosted.web:link("guest"), "bob", { ignoreHTTPSErrors = true })
    page:see("No sandbox is running")
    page:say("/who")
    page:see("bob: watcher")
    assert.equal("127.0.0.1", hosted.room.members.bob.address)
  end)
end)
