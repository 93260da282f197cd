-- The page as people handle it: a teacher at a desk and on a phone, with 14 learners, in a real Chromium.
-- The examples follow on from one another.
local Browser = require("spec.support.browser")
local Hosted = require("spec.support.hosted")
local engines = require("spec.support.engines")
local holds_by = require("spec.support.holds")
local sandboxes = require("spec.support.sandboxes")
local tables = require("hh.util.tables")
local wait = require("spec.support.wait")

local ROWS, PAST = ".stage > .screen .xterm-rows", ".history .xterm-rows"
local CLIPBOARD = { permissions = { "clipboard-read", "clipboard-write" } }
local IN_SIGHT = [[
  await page.waitForFunction((element) => {
    const { x, y, width, height } = element.getBoundingClientRect();
    const isInside = (box) => {
      const { top, bottom, left, right } = box.getBoundingClientRect();
      return y > top - 2 && y + height < bottom + 2 && x > left - 2 && x + Math.min(width, 200) < right + 2;
    };
    for (let box = element; (box = box.parentElement); ) {
      if (getComputedStyle(box).overflow !== "visible" && !isInside(box)) return false;
    }
    return height > 0;
  }, await page.locator(a).filter({ hasText: b }).last().elementHandle());]]
local TOUCH = [[
  page.input ??= await page.context().newCDPSession(page);
  const touch = (type, y) => page.input.send("Input.dispatchTouchEvent", { type, touchPoints: y ? [{ x: 150, y }] : [] });
  await touch("touchStart", 300);
]]

describe("the page", function()
  local browser, hosted, desk, phone
  local function in_sight(page, selector, words)
    page:run(IN_SIGHT, selector, words or "")
  end
  local function sh(script)
    return sandboxes.sh(hosted.house.handle, script)
  end
  local holds = holds_by(sh)
  local function into_shell(page)
    page:run("await page.locator('.stage > .screen').click()")
  end
  local function copied(page, words)
    wait("the clipboard", function()
      local found = page:evaluate("navigator.clipboard.readText()")
      return found:find(words, 1, true), found
    end)
  end

  setup(function()
    engines.podman():close()
    browser = Browser.start()
    hosted = Hosted.open({
      web = "127.0.0.1:0",
      sandbox = { backend = "podman", image = "hh-base" },
      agents = { oracle = { provider = "rehearsal", drive = true } },
      policy = {
        drive = function(request, default)
          return request.actor.name ~= "ann" and default(request), "not before the break"
        end,
        terminal = function(request, default)
          local is_barred = request.action == "open" and not request.terminal.owner
            or request.action == "type" and request.terminal.name == "desktop"
          if is_barred and not request.actor.owner then
            return false, "that is the teacher's"
          end
          return default(request)
        end,
      },
    })
    desk = browser:open(hosted.web:link("owner"), CLIPBOARD)
    desk:click("Enter")
    desk:see("/workspace", ROWS)
    phone = browser:join(hosted.web:link("guest"), "bob", tables.merge(Browser.PHONE, CLIPBOARD))
    phone:click("Terminal")
  end)
  teardown(function()
    sandboxes.release({ browser, hosted, desk, phone })
  end)

  it("shows a watcher's phone a refusal and a long question's buttons, and no Stop or Drop", function()
    phone:click("Ask for the keyboard")
    desk:click("No")
    in_sight(phone, ".news", "You cannot drive")
    phone:click("Dismiss")
    hosted.room:notice("info", "An offer", { actions = { { key = "d", label = "drop", command = "/drop 9" } } })
    desk:say("/ai oracle !sleep 987")
    phone:see("sleep 987", ".task .tool")
    desk:see("Drop", ".actions")
    assert.equal(0, phone:count(":is(.task, .actions) button"))
    desk:click("Stop")
    phone:see("Watching", ".seat")
    for _, page in ipairs({ desk, phone }) do
      hosted.room:broadcast({ _room = "ask", id = 900, text = "Run this?" .. ("\nline"):rep(150) })
      page:see("150 lines to read", ".question")
      in_sight(page, ".question button", "No")
    end
    hosted.room:broadcast({ _room = "settled", id = 900 })
  end)

  it("takes a double click, a double tap or a held Enter for one press", function()
    -- The second click comes only once the button has become its opposite.
    desk:click("Members: 3")
    desk:run([[
      await page.getByRole("button", { name: "Grant bob" }).click();
      await page.getByRole("button", { name: "Revoke bob" }).waitFor();
      await page.mouse.down({ clickCount: 2 });
      await page.mouse.up({ clickCount: 2 });
      await page.getByRole("button", { name: "Revoke bob" }).focus();
      const keys = await page.context().newCDPSession(page);
      await keys.send("Input.dispatchKeyEvent", { type: "keyDown", key: "Enter", text: "\r", autoRepeat: true });]])
    desk:press("Escape")
    desk:say("/who")
    desk:see("bob: driver", ".reply")
    phone:run([[
      const input = await page.context().newCDPSession(page);
      const { x, y } = await page.getByRole("button", { name: "Switch between light and dark" }).boundingBox();
      const now = Date.now() / 1000;
      for (const [step, type] of ["touchStart", "touchEnd", "touchStart", "touchEnd"].entries()) {
        const touchPoints = step % 2 ? [] : [{ x: x + 9, y: y + 9 }];
        await input.send("Input.dispatchTouchEvent", { type, touchPoints, timestamp: now + step / 20 });
      }]])
    phone:click("Terminal") -- by which time both taps have been heard
    assert.equal("dark", phone:evaluate("localStorage.theme"))
  end)

  it("does not let a double click on Replace answer for the next file", function()
    sh("echo old | tee first >second")
    desk:evaluate([[{
      const dataTransfer = new DataTransfer();
      for (const name of ["first", "second"]) dataTransfer.items.add(new File(["new"], name));
      dispatchEvent(new DragEvent("drop", { dataTransfer }));
    }]])
    desk:click("Replace")
    desk:see("Replace second?", "dialog")
    desk:run("await page.mouse.down({ clickCount: 2 }); await page.mouse.up({ clickCount: 2 })")
    desk:click("Keep it")
    holds("first second", "newold")
  end)

  it("shows a failed upload on a phone's Terminal side, and offers a driver nothing that the policy refuses", function()
    phone:evaluate([[{
      const dataTransfer = new DataTransfer();
      dataTransfer.items.add(new File(["x"], "x".repeat(300)));
      dispatchEvent(new DragEvent("drop", { dataTransfer }));
    }]])
    in_sight(phone, ".news[data-level=error]", "xxx")
    phone:click("Dismiss")
    hosted.room:broadcast({ _sbx = "desktop", state = "ready" })
    phone:click("Desktop", "tab")
    phone:see("Watching · that is the teacher's", ".seat")
    assert.same({ 1, 0 }, { desk:count("[title='New terminal']"), phone:count("[title='New terminal']") })
    hosted.room:broadcast({ _sbx = "desktop", state = "stopped" })
  end)

  it("copies and finds a wrapped line as one, on the screen and in the scrollback", function()
    local _, cols = hosted.house.terminals.main.screen:size()
    local line = ("a"):rep(cols - 3) .. "needle" .. ("b"):rep(cols - 5) .. "   end"
    into_shell(desk)
    desk:type(("clear; echo '%s'\n"):format(line))
    desk:see("end", ROWS .. ' > div:nth-child(3):not(:has-text("\'"))')
    desk:run("await page.locator('.stage > .screen').click({ position: { x: 20, y: 8 }, clickCount: 3 })")
    desk:press("Control+c")
    copied(desk, line)
    desk:type("seq 200; echo $((6 * 7))over\n")
    desk:see("42over", ROWS)
    desk:press("Control+Shift+F")
    desk:fill("Search the scrollback", "aneedleb")
    desk:see("of", "output")
    desk:see("dlebbb", PAST)
    desk:click("Back to live")
  end)

  it("keeps the prompt of a tall terminal in sight on a phone, which can swipe back and copy", function()
    desk:run("await page.setViewportSize({ width: 1280, height: 1800 })")
    wait("a tall terminal", function()
      return hosted.house.terminals.main.rows > 80
    end)
    into_shell(desk)
    desk:type("seq -f 'row%gx' 300; printf 'z%.0s' {1..200}; echo\n")
    phone:see("zzz", ROWS)
    in_sight(phone, ROWS .. " > div", "/workspace")
    phone:run(TOUCH .. "await page.locator('.selectable').waitFor(); await touch('touchEnd')")
    phone:click("Copy")
    copied(phone, "row300x\n" .. ("z"):rep(200) .. "\n")
    phone:evaluate("document.querySelector('.stage > .screen').scrollTop = 0")
    phone:run(TOUCH .. "for (let y = 330; y < 600; y += 30) await touch('touchMove', y); await touch('touchEnd')")
    phone:see("row250x", PAST)
    phone:click("Back to live")
    desk:run("await page.setViewportSize({ width: 1280, height: 720 })")
  end)

  it("sends a word that is being composed before Tab, and Ctrl with the next letter", function()
    local function compose(word)
      local composition = { text = word, selectionStart = #word, selectionEnd = #word }
      phone:run("await page.input.send('Input.imeSetComposition', a)", composition)
    end
    into_shell(phone)
    phone:type("cat -v >keys\n")
    holds("keys && echo there", "there")
    compose("gi")
    phone:click("Tab")
    compose("t")
    phone:click("Ctrl")
    compose("a")
    phone:see("^A", ROWS)
    phone:type("\n")
    phone:click("Ctrl")
    compose("d")
    holds("keys", "gi\tt^A")
  end)

  it("shows the prompt on a phone that lies on its side with its keyboard up", function()
    phone:run("await page.setViewportSize(a)", { width = 800, height = 130 })
    phone:type("clear; echo $((7 * 7))low\n")
    in_sight(phone, ROWS .. " > div", "49low")
    in_sight(phone, ".keybar")
    phone:run("await page.setViewportSize(a)", Browser.PHONE.viewport)
  end)

  it("asks before Ctrl+W closes a shell's tab", function()
    into_shell(desk)
    local asked = desk:run([[
      await page.keyboard.down("Control");
      const [dialog] = await Promise.all([page.waitForEvent("dialog"), page.close({ runBeforeUnload: true })]);
      await dialog.dismiss();
      await page.keyboard.up("Control");
      return dialog.type();]])
    assert.equal("beforeunload", asked)
  end)

  it("puts the focus in a new terminal, and in a learner's own as she arrives", function()
    desk:click("New terminal")
    desk:fill("Name", "busy")
    desk:press("Enter")
    desk:see("busy", "[aria-selected=true]")
    desk:see("", ".stage > .screen textarea:focus")
    desk:type("echo here >new; while sleep 0.05; do echo $RANDOM; done\n")
    holds("new", "here")
    hosted:run("/grant * own")
    local ann <close> = browser:join(hosted.web:link("guest"), "ann")
    ann:see("ann", "[aria-selected=true]")
    ann:see("ann@", ROWS)
    ann:see("", ".stage > .screen textarea:focus")
    ann:type("echo $((8 * 8))mine\n")
    ann:see("64mine", ROWS)
    ann:click("main", "tab")
    ann:see("Watching · not before the break", ".seat")
    assert.equal(0, ann:count("button:text('Ask for the keyboard')"))
    ann:click("Members: 4")
    ann:click("Leave the room")
  end)

  it("keeps the hands and the chosen tab in sight in a class, and shows each one's place in line", function()
    local learners = {}
    for index = 1, 14 do
      learners[index] = assert(hosted.room:join({ name = "learner" .. index }, function() end))
      desk:see("learner" .. index, "[role=tab]")
    end
    for _, index in ipairs({ 14, 13 }) do
      assert(hosted.room:command("/hand", learners[index]))
    end
    phone:click("bob", "tab")
    phone:click("Raise hand")
    in_sight(phone, ".seat .words", "3rd in line")
    in_sight(phone, ".hands > button", "3")
    in_sight(desk, ".hands > button", "3learner14")
    desk:click("Hands up: 3")
    desk:see("learner13hand up, 2nd in line", "#hands li:nth-child(2)")
    desk:click("Go to learner14")
    in_sight(desk, "[aria-selected=true]", "learner14")
  end)

  it("loses neither a click nor the scrolling in an overview of busy terminals", function()
    desk:click("Overview")
    desk:run([[
      const busy = page.locator(".tile[data-key=busy]");
      const changed = async () => {
        const before = await busy.textContent();
        await page.waitForFunction(([tile, was]) => tile.textContent !== was, [await busy.elementHandle(), before]);
      };
      await page.locator(".tile[data-key=main]").focus();
      await page.locator(".tile[data-key=learner12]").hover();
      const top = await page.locator(".overview").evaluate((box) => box.scrollTop);
      await changed();
      page.scrolled = [top, await page.locator(".overview").evaluate((box) => box.scrollTop)];
      await busy.hover();
      await page.mouse.down();
      await changed();
      await page.mouse.up();]])
    local scrolled = desk:run("return page.scrolled")
    assert.is_true(scrolled[1] > 300 and scrolled[2] == scrolled[1])
    desk:see("busy", "[aria-selected=true]")
    hosted:run("/term close busy")
  end)

  it("tells tasks, questions and steers apart, keeps a refused command, and completes agents and tasks", function()
    desk:say("/ai oracle !head -c 5000 /dev/zero >zeros")
    desk:click("Diff")
    desk:see("not shown", ".review summary")
    assert.equal(0, desk:count(".review summary :is(ins, del)"))
    desk:click("Close")
    hosted.room:say("bob", "/ai oracle why?")
    hosted.room:say("bob", "/ai steer oracle slower")
    desk:see("slower", ".said")
    assert.same(
      { "Task @oracle sleep 987", "Task @oracle head -c 5000 /dev/zero >zeros", "@oracle why?", "Steer @oracle slower" },
      desk:run("return page.locator('.said:has(.to)').allTextContents()")
    )
    desk:say("/ai orcale !a long request")
    desk:see("orcale", ".notice.error")
    assert.equal("/ai orcale !a long request", desk:evaluate("document.activeElement.value"))
    desk:fill("Message", "/ai ")
    desk:see("oracle", "[role=option]")
    desk:fill("Message", "/diff ")
    desk:see("2oracle: head -c", "[role=option]")
  end)
end)
