-- The page's title and notifications, in a real Chromium.
local Browser = require("spec.support.browser")
local Hosted = require("spec.support.hosted")
local fiber = require("hh.async.fiber")

-- A headless browser shows no notification, and its one window always has the focus.
local STAND_INS = [[await page.addInitScript(() => {
  document.hasFocus = () => !window.away;
  window.shown = new Set();
  window.Notification = class {
    static permission = "default";
    static requestPermission = async () => (Notification.permission = "granted");
    constructor(title, { body }) { shown.add((this.words = `${title} / ${body}`)); }
    close() { shown.delete(this.words); }
  };
}); await page.reload();]]

describe("the page", function()
  it("calls a member who is elsewhere, until they look or the question is closed", function()
    local hosted <close> = Hosted.open({ web = "127.0.0.1:0" })
    local browser <close> = Browser.start()
    local room = hosted.room
    local page <close> = browser:open(hosted.web:link("owner"))
    page:click("Enter")
    page:see("main", "[role=tab]")
    page:run(STAND_INS)
    local function shows(title, notifications)
      page:run("await page.waitForFunction((title) => document.title === title, a)", title .. room.name .. " · hh")
      assert.equal(notifications, page:evaluate("[...shown].join()"))
    end
    page:click("Notify me when I am needed")
    room:say("bob", "@alice while you look")
    page:see("while you look")
    shows("", "")

    page:evaluate("window.away = true")
    room:say("bob", "for nobody")
    room:say("bob", "@alice <b>lunch</b>?")
    shows("● bob mentioned you · ", room.name .. ": bob mentioned you / @alice <b>lunch</b>?")
    local seen = fiber.spawn(room.events.wait, room.events, "seen")
    page:press("Shift")
    shows("", "")
    assert.equal("alice", seen:join().name)

    local asking <close> = fiber.spawn(room.ask, room, "Well?")
    shows("(1) ● A question waits · ", room.name .. ": A question waits / Well?")
    asking:close()
    shows("", "")
  end)
end)
