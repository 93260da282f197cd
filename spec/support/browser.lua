-- Debian's Chromium or Firefox, driven by Playwright. A page finds things as a person does: by role, label and text.
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local fs = require("hh.util.fs")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local PLAYWRIGHT = {
  chromium = { "playwright-core@1.66.1", "278b23535e0c0047aba3e773dc6733320afcc029d045664ee56b6e0d272ec743" },
  -- Later ones open each page with a BiDi command that Firefox 153 lacks.
  firefox = { "playwright-core@1.64.0", "90c8b6b19da0a1b1e9a004cd6ff3e49e82668a0856e01efcc0e2d9c2b4466bb6" },
}

local Browser = { PHONE = { viewport = { width = 390, height = 800 }, isMobile = true, hasTouch = true } }
Browser.__index = Browser

local Page = {}
Page.__index = Page

-- `kind` is "chromium", the default, or "firefox".
function Browser.start(kind)
  kind = kind or "chromium"
  local library =
    text.trim(assert(process.output(tables.join({ paths.shipped("tools/fetch-npm.sh") }, PLAYWRIGHT[kind]))))
  local program = assert(fs.which(kind == "firefox" and "firefox-esr" or "chromium"))
  local argv = { "node", paths.shipped("spec/support/browser.mjs"), library, kind, program }
  return setmetatable({ driver = assert(process.spawn(argv)), count = 0 }, Browser)
end

function Browser:call(request)
  self.driver.stdin:write(frame.encode(request) .. "\n")
  local answer = frame.decode(self.driver.stdout:line(1 << 24) or error(self.driver.stderr:all(65536), 0))
  if answer.error then
    error(answer.error, 4)
  end
  return answer.value
end

-- `options` are those of a Playwright context.
function Browser:open(url, options)
  self.count = self.count + 1
  self:call({ id = self.count, values = { url, options } })
  return setmetatable({ browser = self, id = self.count }, Page)
end

-- Opens a link and gives a name.
function Browser:join(url, name, options)
  local page = self:open(url, options)
  page:fill("Your name", name)
  page:click("Join")
  page:see("main", "[role=tab]")
  return page
end

function Browser:close()
  self.driver.stdin:shutdown()
  fiber.timeout(20, self.driver.wait, self.driver)
  self.driver:close()
end
Browser.__close = Browser.close

-- Runs Playwright code, which gets `page` and two values, `a` and `b`.
function Page:run(code, ...)
  return (self.browser:call({ id = self.id, code = code, values = { ... } }))
end

-- The value of an expression in the page itself.
function Page:evaluate(expression)
  return self:run("return page.evaluate(a)", expression)
end

function Page:click(name, role)
  self:run("await page.getByRole(b, { name: a, exact: true }).last().click()", name, role or "button")
end

function Page:fill(label, words)
  self:run("await page.getByLabel(a, { exact: true }).fill(b)", label, words)
end

-- Waits for text, anywhere or in what a selector finds.
function Page:see(words, selector)
  self:run(
    "await page.locator(b).filter({ hasText: a }).first().waitFor({ state: 'attached' })",
    words,
    selector or "body"
  )
end

-- Waits until a selector finds nothing.
function Page:lose(selector)
  self:run("await page.locator(a).first().waitFor({ state: 'detached' })", selector)
end

function Page:reload()
  self:run("await page.reload(); await page.locator('.page').waitFor()")
end

function Page:count(selector)
  return self:run("return page.locator(a).count()", selector)
end

function Page:type(keys)
  self:run("await page.keyboard.type(a)", keys)
end

function Page:press(...)
  self:run("for (const key of a) await page.keyboard.press(key)", { ... })
end

function Page:say(words)
  self:fill("Message", words)
  self:press("Enter")
end

-- Fails if the page has raised, broken its content security policy, or asked another site for anything.
function Page:close()
  local faults = self:run("await page.context().close(); return page.faults")
  assert(not faults[1], table.concat(faults, "\n"))
end
Page.__close = Page.close

return Browser
