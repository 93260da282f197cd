-- The page beside ttyd, in one Chromium. Both draw with xterm.js's DOM renderer, and the page itself
-- times each sample: from the key's event until the text is in the terminal's elements.
local Browser = require("spec.support.browser")
local Stage = require("tools.benchmark.stage")
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local hh = require("hh")
local log = require("tools.benchmark.log")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local report = require("tools.benchmark.report")
local tables = require("hh.util.tables")

local KEYS, KEY_SECONDS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ", 0.04
local ECHO_LINES = 12 -- a key waits up to 17 ms for the browser's next frame, so a median needs many
local AS_LARGE_AS_THE_PANE = { viewport = { width = 830, height = 620 } }

-- Presses a key, and gives the seconds until the terminal has a line that matches.
local TIME_KEY = [[
  await page.evaluate((pattern) => {
    const [rows, wanted] = [document.querySelector(".xterm-rows"), new RegExp(pattern)];
    let start;
    addEventListener("keydown", () => (start = performance.now()), { capture: true, once: true });
    window.sample = new Promise((done) => {
      const observer = new MutationObserver(() => {
        if (!start || ![...rows.children].some((row) => wanted.test(row.textContent))) return;
        done((performance.now() - start) / 1000);
        observer.disconnect();
      });
      observer.observe(rows, { childList: true, subtree: true, characterData: true });
    });
  }, b);
  await page.keyboard.press(a);
  await new Promise((done) => setTimeout(done, 40)); // asking at once would compete with the echo
  return page.evaluate("window.sample");]]

-- In a new context, so with nothing cached: from the navigation until the form shows, and from Enter to the prompt.
local TIME_LOAD = [[
  const fresh = await (await page.context().browser().newContext()).newPage();
  await fresh.addInitScript(() => {
    let form, enter;
    addEventListener("keydown", () => (enter = performance.now()), { capture: true });
    window.sample = new Promise((done) => new MutationObserver(() => {
      form ??= document.querySelector("#name") ? performance.now() : undefined;
      if (document.querySelector(".xterm-rows")?.textContent.includes("ready@")) done(form + performance.now() - enter);
    }).observe(document, { childList: true, subtree: true }));
  });
  await fresh.goto(a);
  await fresh.getByLabel("Your name").fill(b);
  await fresh.keyboard.press("Enter");
  const seconds = (await fresh.evaluate("window.sample")) / 1000;
  await fresh.context().close();
  return seconds;]]

local function clear(page)
  page:press("Control+u")
  page:type("printf '\\33[H\\33[2J'")
  page:run(TIME_KEY, "Enter", "^" .. Stage.PROMPT .. "\\s*$")
end

-- The sides take turns at every key, and each sample is of one key.
local function echo(page)
  if not page.line or #page.line == #KEYS then
    clear(page)
    page.line = ""
  end
  page.line = KEYS:sub(1, #page.line + 1)
  fiber.sleep(KEY_SECONDS)
  return { seconds = page:run(TIME_KEY, page.line:sub(-1), page.line) }
end

local function flood(page)
  clear(page)
  page:type("cat log")
  local seconds = page:run(TIME_KEY, "Enter", "^" .. Stage.PROMPT .. "\\s*$")
  page:see(log.tail(1), ".xterm-rows")
  return { seconds = seconds }
end

local function take_seat(page)
  page:run("await page.locator('.xterm-screen').click()")
  page:type(Stage.SHELL)
  page:see(Stage.PROMPT, ".xterm-rows")
end

local function web()
  local stage <close> = Stage.hh("local")
  local owner <close> = hh.connect(stage.socket)
  local link = assert(owner:command("/invite web")):match("%S+")
  local folder <close> = fs.scratch()
  assert(fs.write(folder.path .. "/log", log.text))
  local where = { paths.cache("ttyd/bin/ttyd"), "--writable", "-i", "127.0.0.1", "-p", "0", "-w", folder.path }
  local how = { "-t", "rendererType=dom", "-t", "fontSize=14", "env", "PS1=sh:", "sh" }
  local ttyd <close> = assert(process.spawn(tables.join(where, how)))
  local port
  repeat
    port = assert(ttyd.stderr:line(4096), "ttyd did not start"):match("Listening on port: (%d+)")
  until port
  local browser <close> = Browser.start()
  local ours, theirs = browser:join(link, "bob"), browser:open("http://127.0.0.1:" .. port, AS_LARGE_AS_THE_PANE)
  assert(owner:grant("bob"))
  owner:close() -- it would be a second viewer, which ttyd does not have
  ours:see("You can type")
  theirs:see("sh:", ".xterm-rows")
  take_seat(ours)
  take_seat(theirs)

  report.heading("In Chromium", "ttyd")
  local here, there = report.alternate(ECHO_LINES * #KEYS, { ours, theirs }, echo)
  report.compare("echo", report.seconds, here.seconds, there.seconds, { most = 1 })
  local loads = {}
  for index = 1, 5 do
    loads[index] = ours:run(TIME_LOAD, link, "guest" .. index)
  end
  local seconds = report.median(loads)
  report.alone("from a link to a live terminal, uncached", report.seconds(seconds), "<= 1 s", seconds <= 1)
  here, there = report.alternate(3, { ours, theirs }, flood)
  report.compare("a 20 MB log", report.seconds, here.seconds, there.seconds, { times = 5 })
end

return { web = web }
