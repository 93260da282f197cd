-- The example plugins that reach outside the room: to a webhook on loopback, and to a bare repository.
local Hosted = require("spec.support.hosted")
local Repos = require("spec.support.repos")
local Site = require("spec.support.site")
local bounds = require("spec.support.bounds")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local hh = require("hh")
local paths = require("hh.util.paths")
local sandboxes = require("spec.support.sandboxes")
local uv = require("luv")
local wait = require("spec.support.wait")

describe("the example", function()
  it("webhook posts a question that waits, as text, and its outcome, but no secret", function()
    local clock <close> = bounds.clock()
    local site <close> = Site.open({ ["/hook"] = "" })
    uv.os_setenv("HH_WEBHOOK", site.url .. "/hook")
    local hosted <close> = Hosted.open({ name = "study", plugins = { paths.shipped("config/examples/webhook.lua") } })
    uv.os_unsetenv("HH_WEBHOOK")
    local room = hosted.room
    local function ask(words, options)
      local asking = fiber.spawn(room.ask, room, words, options)
      wait(words, function()
        return (room.questions.open[#room.questions.open] or { frame = {} }).frame.text == words
      end)
      return asking
    end
    local function posted(count)
      wait("a post", function()
        return site.requests[count]
      end)
      return frame.decode(site.requests[count].body)
    end
    local quick = ask("Answered at once?")
    hosted.owner:send({ _room = "answer", id = 1, yes = true })
    quick:join()
    local _ <close> = ask("The key?", { secret = true })
    local _ <close> = ask("Run this?\n`<!channel> @here`")
    clock:ring(20)
    local words = "Question 3 waits in study: `Run this? '‹!channel> ＠here'`"
    assert.same({ room = "study", event = "ask", id = 3, text = words }, posted(1))
    site.pages["/hook"] = { 500, "" }
    hosted.owner:send({ _room = "answer", id = 3, yes = false })
    assert.equal("Question 3 in study is closed: alice said no.", posted(2).text)
    wait("the warning", function()
      return hosted.notices[#hosted.notices] == "The webhook missed question 3: status 500"
    end)
    assert.equal(2, #site.requests)
  end)

  it("pull-request pushes a branch under the room's name, and prints where to open the request", function()
    local repo <close> = Repos.new()
    repo:sh("git init -q --bare ../remote.git; git push -q ../remote.git main")
    local function use_remote(url)
      repo:sh(("git config remote.origin.url '%s'; git config remote.origin.pushurl ../remote.git"):format(url))
    end
    local name = sandboxes.unique()
    local room <close> = hh.room({
      name = name,
      plugins = { paths.shipped("config/examples/pull-request.lua") },
      sandbox = { backend = "local", repo = repo.path },
    })
    local before = repo:sh("git rev-parse main")
    sandboxes.sh(room, "echo more >>a && git commit -qam more && git branch 'fix#1'")
    local pushed = ("hh-%s/main"):format(name)
    assert.matches("owner", select(2, room:join("bob"):command("/pr")))
    for url, form in pairs({
      ["git@git.example.org:team/app.git"] = "https://git.example.org/team/app/compare/%s?expand=1",
      ["https://al:secret@git.example.org/team/app"] = "https://git.example.org/team/app/compare/%s?expand=1",
      ["ssh://git@gitlab.example.org:22/app.git"] = "https://gitlab.example.org/app/-/merge_requests/new"
        .. "?merge_request%%5Bsource_branch%%5D=%s",
    }) do
      use_remote(url)
      assert.equal(("Pushed %s to origin.\nOpen a pull request: " .. form):format(pushed, pushed), room:command("/pr"))
    end
    assert.equal(sandboxes.sh(room, "git rev-parse HEAD"), repo:sh("git -C ../remote.git rev-parse " .. pushed))
    assert.equal(before, repo:sh("git -C ../remote.git rev-parse main"))
    assert.matches("/fix%231", room:command("/pr fix#1"), 1, true)
    assert.same({ nil, "Name one of the room's branches: fix#1, main." }, { room:command("/pr --all") })
    sandboxes.sh(room, "git commit -q --amend -m other")
    assert.matches("was not pushed: .*rejected", select(2, room:command("/pr")))
  end)
end)
