-- A real desktop in Podman, in real Chromium. It is installed once, so this is one example in several steps.
local Browser = require("spec.support.browser")
local Hosted = require("spec.support.hosted")
local Line = require("spec.support.line")
local Socket = require("spec.support.websocket")
local WebDoor = require("hh.doors.web")
local engines = require("spec.support.engines")
local fiber = require("hh.async.fiber")
local has_detached = require("hh.workspace.history.detached")
local rfb = require("spec.support.rfb")
local sandboxes = require("spec.support.sandboxes")
local wait = require("spec.support.wait")

local PROGRAMS = "grep -hs . /proc/[0-9]*/comm | grep -E '^(Xtigervnc|jwm|xterm|socat|xclip|cat)$' | sort -u"
local SHOTS = os.getenv("HH_SCREENSHOTS")

describe("the desktop", function()
  local hosted, door, browser, room, cable, page

  local steps = {}

  local function step(name, run)
    table.insert(steps, { name = name, run = run })
  end

  local function sh(line, options)
    return sandboxes.sh(room, line, options)
  end

  local function has(file)
    return sh("cat " .. file .. " 2>/dev/null || true")
  end

  local function told(pattern)
    wait(pattern, function()
      local all = table.concat(hosted.notices, "\n")
      return all:find(pattern), all
    end, 60)
    hosted.notices = {}
  end

  local function await_none()
    wait("the desktop's processes to end", function()
      local left = sh(PROGRAMS)
      return left == "", left
    end)
  end

  local function shoot(name)
    return SHOTS and page:run("await page.screenshot({ path: a })", ("%s/%s.png"):format(SHOTS, name))
  end

  -- Waits until the page has drawn the first xterm, and clicks in it.
  local function click_xterm()
    page:run([[
      await page.waitForFunction(() => {
        const canvas = document.querySelector(".desktop canvas");
        return canvas?.width && String(canvas.getContext("2d").getImageData(700, 450, 1, 1).data) === "14,19,19,255";
      });
      const canvas = page.locator(".desktop canvas");
      const { width } = await canvas.boundingBox();
      await canvas.click({ position: { x: width / 4, y: width / 4 } });]])
  end

  step("is installed on demand, even after a try that was called off", function()
    engines.podman()
    hosted = Hosted.open()
    room, door = hosted.house.handle, assert(WebDoor.add(hosted.house, { listen = "127.0.0.1:0" }))
    assert.matches("No sandbox is running", hosted:refusal("/sbx desktop"))
    assert(hosted.room:command("/sbx podman hh-base"))
    local starting = fiber.spawn(hosted.refusal, hosted, "/sbx desktop")
    told("Installing the desktop, which")
    hosted:run("/sbx desktop stop")
    assert.matches("stopped before it was ready", starting:join())
    assert(hosted.room:command("/sbx desktop"))
    told("Installing the desktop, which.*The desktop is ready")
    assert.is_true(has_detached(hosted.house.broker:current()), "its programs may write during a task")
    browser = Browser.start()
    cable = Line.open(door.port, hosted.room.scope)
    page = browser:join(cable:link(door:link("guest")), "bob")
  end)

  step("loads noVNC only for its tab, and takes a driver's clicks and keys", function()
    local fetched = "performance.getEntriesByType('resource').some(({ name }) => name.includes('novnc'))"
    assert.is_false(page:evaluate(fetched))
    page:click("Desktop", "tab")
    click_xterm()
    assert.is_true(page:evaluate(fetched))
    shoot("desktop-watching")
    hosted:run("/grant bob")
    page:click("Clipboard")
    page:fill("Copy from here, or paste here", "naïve 日本")
    shoot("desktop-clipboard")
    page:click("Send to the desktop")
    page:run("await page.locator('dialog').waitFor({ state: 'detached' })")
    click_xterm()
    page:type("xclip -o -selection c >pasted; printf copied | xclip -selection c; whoami >typed\n")
    wait("the typing", function()
      return has("typed") == "room"
    end)
    shoot("desktop-driving")
    assert.equal("naïve 日本", has("pasted"))
    page:click("Clipboard")
    assert.equal("copied", page:run("return page.locator('dialog textarea').inputValue()"))
    page:press("Escape")
    click_xterm()
    page:press("F2")
    assert.equal("Message", page:evaluate("document.activeElement.ariaLabel"))
  end)

  step("stays on its tab through a drop and a reload", function()
    cable.down = true
    cable:cut()
    page:see("Reconnecting", ".banner")
    cable.down = false
    page:lose(".banner[data-phase=away]")
    assert.equal(1, page:count("[aria-selected=true]:has-text('Desktop')"))
    page:reload()
    assert.equal(1, page:count("[aria-selected=true]:has-text('Desktop')"))
    click_xterm()
    page:type("echo yes >returned\n")
    wait("the typing", function()
      return has("returned") == "yes"
    end)
  end)

  step("takes a phone's typing, and shows it a part at its actual size", function()
    local phone <close> = browser:open(door:link("owner"), Browser.PHONE)
    phone:click("Enter")
    phone:click("Terminal")
    phone:click("Desktop", "tab")
    phone:run("await page.locator('.desktop ~ .empty:empty').waitFor({ state: 'attached' })")
    phone:click("Type")
    phone:fill("Text", "echo Tap_é >tapped")
    phone:click("Enter")
    wait("the phone's typing", function()
      return has("tapped") == "Tap_é", has("tapped")
    end)
    local width = "document.querySelector('.desktop canvas').width"
    assert.equal(1280, phone:evaluate(width))
    phone:click("Actual size")
    assert.equal(390, phone:evaluate(width))
  end)

  step("pastes into its xterm, and copies what is selected there", function()
    page:click("Clipboard")
    page:fill("Copy from here, or paste here", "echo ça >from-box; clear; yes picked-word | head -n 40\n")
    page:click("Send to the desktop")
    page:run("await page.locator('dialog').waitFor({ state: 'detached' })")
    click_xterm()
    page:press("Shift+Insert")
    wait("the paste", function()
      page:press("Enter") -- the xterm has to ask for the text, so an early one comes before it
      return has("from-box") == "ça"
    end)
    wait("the selection", function()
      page:run([[
        const canvas = page.locator(".desktop canvas");
        const scale = (await canvas.boundingBox()).width / 1280;
        await page.waitForTimeout(400); // or the xterm counts these with the last clicks, and selects from there
        await canvas.click({ position: { x: 70 * scale, y: 200 * scale }, clickCount: 3 });]])
      local copied = hosted.house.desktop:clipboard(nil, 1024).stdout
      return copied == "picked-word\n", copied
    end)
  end)

  step("takes more different letters than its keyboard has keys", function()
    local dora <close> =
      Socket.join(door.port, { name = "dora", token = door:link("guest"):match("#(.*)"), page = true })
    hosted:run("/grant dora")
    local viewer <close> = assert(rfb.open(door.port, dora.ticket))
    viewer.put(rfb.HELLO)
    hosted.house.desktop.keymap:forget() -- so that each line has the whole of a keymap, however slow the xterm is
    for round = 0, 2 do
      local letters = {}
      for index = 1, 100 do
        letters[index] = utf8.char(0x4e00 + round * 100 + index)
      end
      local keys = {}
      for _, code in utf8.codes(("echo %s >letters\n"):format(table.concat(letters))) do
        local keysym = code == 10 and 0xff0d or code < 0x100 and code or 0x1000000 + code
        table.insert(keys, rfb.key(keysym, true) .. rfb.key(keysym, false))
      end
      viewer.put(table.concat(keys))
      wait("the letters", function()
        return has("letters") == table.concat(letters), has("letters")
      end)
    end
  end)

  step("drops the keys of a watcher who goes round the page", function()
    local carol <close> =
      Socket.join(door.port, { name = "carol", token = door:link("guest"):match("#(.*)"), page = true })
    local viewer <close> = assert(rfb.open(door.port, carol.ticket))
    local function type_line(line)
      local keys = line:gsub(".", function(letter)
        local keysym = letter == "\n" and 0xff0d or letter:byte()
        return rfb.key(keysym, true) .. rfb.key(keysym, false)
      end)
      viewer.put(keys)
    end
    viewer.put(rfb.HELLO)
    type_line("touch watched\n")
    viewer.put(rfb.UPDATE)
    local answered = ""
    while #answered < 12 + 2 + 4 + 26 + 16 do -- the handshake, and then the update that came after the keys
      answered = answered .. select(2, viewer:receive())
    end
    hosted:run("/grant carol")
    type_line("echo yes >driven\n")
    wait("the driver's typing", function()
      return has("driven") == "yes"
    end)
    sandboxes.lacks(room, "watched")
  end)

  step("is found by a shell that was open before it, and is closed to a learner", function()
    hosted.house.terminals.main:type("true last; echo $_ >shown; xterm -e true && echo ok >>shown\r")
    wait("a program on the desktop", function()
      return has("shown") == "last\nok", has("shown")
    end)
    local learner = assert(room.sandbox:exec({ "xclip", "-o" }, { member = "bob", confined = true }))
    assert.matches("Can't open display", learner.stderr)
    local other = room.sandbox:exec({ "socat", "-", "UNIX-CONNECT:/opt/hh/desktop/socket" }, { member = "bob" })
    assert.matches("Permission denied", other.stderr)
  end)

  step("tells the owner of a new listener, but not of hh's own, and stops looking once all is quiet", function()
    hosted.notices = {}
    hosted.house.terminals.main:type("socat TCP-LISTEN:5173 EXEC:true\r")
    wait("the hint", function()
      return hosted.notices[1]
    end)
    assert.same(
      { "Something in the sandbox listens on port 5173. /sbx share 5173 shows it to the room." },
      hosted.notices
    )
    hosted.house.terminals.main:type("\3")
    assert.matches("hh's own", hosted:refusal("/sbx share 3128"))
    local sandbox, last = hosted.house.broker:current(), fiber.now()
    function sandbox.administer(...)
      last = fiber.now()
      return getmetatable(sandbox).administer(...)
    end
    wait("the looks to end", function()
      return fiber.now() - last > 3
    end)
    sandbox.administer = nil
  end)

  step("says so when it is killed, leaves no process, and starts again", function()
    for program, name in pairs({ Xtigervnc = "X server", jwm = "window manager" }) do
      sh(("kill -9 $(grep -lsx %s /proc/[0-9]*/comm | cut -d/ -f3)"):format(program))
      told(("The desktop has ended: its %s ended with code 137. /sbx desktop starts it again"):format(name))
      page:see("The desktop is not running")
      shoot("desktop-ended")
      await_none()
      hosted:run("/sbx desktop")
      click_xterm()
    end
  end)

  step("comes back with the link, alone", function()
    hosted.notices = {}
    room.sandbox:exec({ "sh", "-c", "kill -9 $PPID" }, { user = "root" })
    told("The link to the sandbox broke.*The desktop is ready")
    assert.equal("1", sh("grep -hsx Xtigervnc /proc/[0-9]*/comm | wc -l"))
  end)

  step("comes back after a load, from the snapshot's own word", function()
    local label = sandboxes.unique()
    assert(room.sandbox:save(label))
    local _ <close> = fiber.defer(function()
      room.sandbox:stop({ discard = true })
      room.sandbox:forget(label)
    end)
    hosted:run("/sbx desktop stop")
    await_none()
    hosted.notices = {}
    assert(room.sandbox:load(label))
    told("The desktop is ready")
    page:click("Desktop", "tab")
    click_xterm()
  end)

  it("goes through its whole life", function()
    local _ <close> = fiber.defer(function()
      local _ <close> = hosted
      local _ <close> = browser
      local _ <close> = page
    end)
    for _, each in ipairs(steps) do
      local ok, problem, trace = fiber.try(each.run)
      assert(ok, ("it %s: %s"):format(each.name, trace or problem))
    end
  end)
end)
