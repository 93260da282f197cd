-- What a driver can put into words for an agent: files, images and several lines, in a terminal and in the page.
local Browser = require("spec.support.browser")
local Hosted = require("spec.support.hosted")
local Model = require("spec.support.model")
local Viewer = require("spec.support.viewer")
local fs = require("hh.util.fs")
local mcp = require("spec.support.mcp")
local sandboxes = require("spec.support.sandboxes")
local sys = require("hh.core.sys")
local tables = require("hh.util.tables")
local wait = require("spec.support.wait")

local has, PNG = sandboxes.has, sys.base64(mcp.PNG)

local HARNESS = [[
return {
  asks = true,
  open = function() return {} end,
  commands = function() return { { name = "compact", description = "Shortens the conversation" } } end,
  run = function(work)
    work.permit({ tool = "look", kind = "read", paths = { work.text:match("^look at (.*)") } })
    return "ok", work.chat("", work.prompt)
  end,
}]]

describe("words for an agent", function()
  local held, hosted, model, room, alice = {}, nil, nil, nil, nil

  local function told()
    return table.concat(tables.pluck(room.history, "text"), "\n")
  end

  -- What the model is sent because of `act`.
  local function sent(act)
    model:script()
    act()
    wait("the model's answer", function()
      return model.requests[1] and not hosted.house.agents.open[1], told()
    end)
    return model.requests[1].raw
  end

  local function say(line, viewer)
    return sent(function()
      (viewer or alice):type("\27[200~" .. line .. "\27[201~\r")
    end)
  end

  lazy_setup(function()
    model = Model.start()
    local agent = { host = "http://" .. model.host, model = "m", harness = "echo", drive = true }
    held = { model, sandboxes.configure("harness/echo.lua", HARNESS) }
    hosted = Hosted.open({
      web = "127.0.0.1:0",
      sandbox = { backend = "local", setup = { "mkdir src; echo in-main >src/main.c; echo spaced >'src/two words'" } },
      agents = { oracle = tables.merge(agent, { vision = true }), blind = tables.merge(agent, { vision = false }) },
    })
    room = hosted.house.room
    alice = Viewer.join(hosted.house, { name = room.config.owner, owner = true }, { rows = 40, cols = 200 }):see("F1")
    held = tables.join(held, { hosted, alice })
    local sandbox = hosted.house.handle.sandbox
    assert(
      sandbox:write("dot.png", mcp.PNG)
        and sandbox:write("a.out", "\0")
        and sandbox:write("big", ("x"):rep(256 * 1024 + 1))
    )
  end)

  lazy_teardown(function()
    sandboxes.release(held)
  end)

  it("attach the files that a driver names, and say what is left out", function()
    local raw = say(
      '/ai oracle !fix (@src/main.c) and @"src/two words" in @src, as @blind and me@big say. @override @no.c @a.out @big'
    )
    for _, part in ipairs({ '<file path=\\"src/main.c\\">\\nin-main\\n</file>', "spaced", "main.c\\ntwo words" }) do
      has(raw, part)
    end
    has(told(), "Attached: src/main.c (8 bytes), src/two words (7 bytes), src (17 bytes).")
    assert.matches("no.c is not attached: %S+ can read no such file", told())
    has(told(), "a.out is not attached: it is neither text nor an image.")
    has(told(), "big is not attached: a task takes 256 KiB of text.")
    assert.not_matches("override is not", told())
    local many = (" @x"):rep(28):gsub("x", sandboxes.unique)
    say("/ai oracle see @dot.png @./dot.png @.//dot.png @././dot.png @./././dot.png" .. many)
    has(told(), "Only the first 32 words that start with @")
    has(told(), "./././dot.png is not attached: a task takes 4 images.")
  end)

  it("attach nothing for a watcher, nor what an agent's plan names", function()
    local carol <close> = Viewer.join(hosted.house, { name = "carol" }, { cols = 200 }):see("F1")
    carol:type("/ai oracle see @sr\t|"):see("see @sr|"):type("\21")
    assert.not_matches("in%-main", say("/ai oracle what is in @src/main.c", carol))
    has(told(), "src/main.c is not attached: only a driver may attach files.")
    model:script({ "Read @src/main.c" })
    alice:type("/ai plan oracle think\r"):see("/ai go oracle")
    local raw = say("/ai go oracle")
    has(raw, "Read @src/main.c")
    assert.not_matches("in%-main", raw)
  end)

  it("bring an image to a model that can see, and otherwise say so", function()
    has(say("/ai oracle what is @dot.png?"), PNG)
    assert.is_nil(say("/ai blind what is @dot.png?"):find(PNG, 1, true))
    has(told(), "m is not known to see images, so it does not get dot.png.")
    say("/ai blind !look at own.png")
    has(told(), "so it does not get own.png.")
    say("/ai oracle !use @dot.png")
    has(told(), "dot.png is not attached: an image can go only with")
  end)

  it("complete, and take several lines, in a terminal", function()
    alice:type("/ai oracle !/\t"):see("› /ai oracle !/compact"):type("\21")
    alice:type("/ai oracle !fix @sr\t\t"):see('@"src/two words" @src/main.c'):type("m\t\27\rthen tést\27\rit")
    alice:press("up"):type("+"):press("up"):press("down"):press("down"):type("!")
    local function lines(first)
      return function()
        local screen = alice.screen:text()
        return screen:find(first .. "/ai oracle !fix @src/main%.c[^\n]*\n[^\n]* th%+en tést[^\n]*\n[^\n]* it!"), screen
      end
    end
    wait("three lines of input", lines("› "))
    has(
      sent(function()
        alice:type("\r")
      end),
      "@src/main.c \\nth+en tést\\nit!"
    )
    wait("three lines of chat", lines("│ "))
  end)

  it("take an image that the owner drops on a terminal, and tell a guest what to do", function()
    local folder <close> = fs.scratch()
    assert(fs.write(folder.path .. "/my shot.png", mcp.PNG))
    local drop = ("/ai oracle what is\27[200~%s/my\\ shot.png \27[201~"):format(folder.path)
    has(
      sent(function()
        alice:type(drop):see("what is @~/image-"):type("\r")
      end),
      PNG
    )
    local dave <close> = Viewer.join(hosted.house, { name = "dave" }, { cols = 200 }):see("F1")
    dave:type(drop):see("is not attached: a terminal")
  end)

  it("do the same in the page", function()
    local browser <close> = Browser.start()
    local page <close> = browser:join(hosted.web:link("guest"), "bob")
    local function give(event)
      page:run(
        [[await page.getByLabel("Message", { exact: true }).evaluate((field, [event, png]) => {
          const data = new DataTransfer();
          data.items.add(new File([Uint8Array.from(atob(png), (c) => c.charCodeAt(0))], "a.png", { type: "image/png" }));
          const init = { clipboardData: data, dataTransfer: data, bubbles: true, cancelable: true };
          field.dispatchEvent(event === "paste" ? new ClipboardEvent(event, init) : new DragEvent(event, init));
          field.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter" })); // too soon, so it sends nothing
        }, [a, b])]],
        event,
        PNG
      )
    end
    local function await_field(pattern)
      wait(pattern, function()
        local value = page:evaluate('document.querySelector(".composer textarea").value')
        return value:find(pattern), value
      end)
    end
    give("paste")
    page:see("Only a driver may give an agent an image")
    hosted:try("/grant bob")
    page:see("bob now has drive")
    page:fill("Message", "/ai oracle !")
    page:see("Shortens the conversation", "#completions")
    page:fill("Message", "/ai oracle is @sr")
    page:click("@src/", "option")
    page:click("@src/main.c", "option")
    page:press("Shift+Enter")
    page:type("like")
    give("paste")
    await_field("like @~/image%S+ $")
    give("drop")
    await_field("like @~/image%S+ @~/image%S+ $")
    local raw = sent(function()
      page:press("Enter")
    end)
    has(raw, "in-main")
    assert.equal(2, select(2, raw:gsub("data:image/png", "")))
    page:see("Attached: src/main.c")
    has(page:run("return page.locator('.said').filter({ hasText: 'like @' }).innerText()"), "main.c \nlike")
  end)
end)
