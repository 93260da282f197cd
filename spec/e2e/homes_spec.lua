-- Whose home is whose: after an absence, after another has had the name, and after a sleep. The examples follow on.
local Browser = require("spec.support.browser")
local Hosted = require("spec.support.hosted")
local Socket = require("spec.support.websocket")
local config = require("hh.config.room")
local engines = require("spec.support.engines")
local fiber = require("hh.async.fiber")
local free_port = require("spec.support.free_port")
local fs = require("hh.util.fs")
local process = require("hh.async.process")
local sandboxes = require("spec.support.sandboxes")
local ssh = require("spec.support.ssh")
local uv = require("luv")
local wait = require("spec.support.wait")

describe("a member's home", function()
  local engine, folder, file, hosted, browser
  local tickets, real_home = {}, os.getenv("HOME")

  local function open()
    hosted = Hosted.open(file, { away_seconds = 0 })
  end

  local function as(name, script)
    local sandbox = hosted.house.broker:current()
    return assert(process.succeeded(sandbox:exec({ "sh", "-ec", "cd; " .. script }, { member = name })))
  end

  local function await_shell(name)
    wait(name .. "'s shell", function()
      return hosted.house.terminals:own(name)
    end)
  end

  local function await_leave(name)
    wait(name .. " to leave", function()
      return not hosted.room.members[name]
    end)
  end

  -- One stay by the guests' link, in which a script runs as that member.
  local function visit(name, ticket, script)
    local hello = { name = name, token = hosted.web:link("guest"):match("#(.*)"), ticket = ticket, page = true }
    local page = assert(Socket.join(hosted.web.port, hello))
    await_shell(name)
    local output = as(name, script)
    page:close()
    await_leave(name)
    return page.ticket, output
  end

  local function write_dotfile(name, bytes)
    assert(fs.write(folder.path .. "/" .. name, bytes, tonumber("644", 8)))
  end

  setup(function()
    engine, folder, browser = engines.podman(), fs.scratch(), Browser.start()
    write_dotfile(".bashrc", "echo my-own-bashrc\n")
    write_dotfile("nvim/init.lua", "one\n")
    write_dotfile("nvim/.env", "KEY=1\n")
    write_dotfile(".gitconfig", "[alias]\nst = status\n")
    local dotfiles = { folder.path .. "/.bashrc", folder.path .. "/.gitconfig", folder.path .. "/nvim" }
    file = {
      name = sandboxes.unique(),
      web = "127.0.0.1:" .. free_port(),
      members = { alice = { dotfiles = dotfiles }, bob = { dotfiles = dotfiles, drive = true } },
      sandbox = { backend = "podman", image = "hh-base", network = "none", persist = true },
    }
    open()
  end)

  teardown(function()
    browser:close()
    hosted.house:close(true)
    engine:close()
    fs.remove(folder.path)
  end)

  it("comes back with a page's ticket after any absence, as does a terminal that was given by name", function()
    local page <close> = browser:join(hosted.web:link("guest"), "ann")
    hosted:run("/grant ann own")
    await_shell("ann")
    as("ann", "echo mine >work")
    page:run("await page.goto('about:blank')")
    await_leave("ann")
    hosted:run("/invite web revoke")
    local link = hosted.web:link("guest")
    page:run("await page.goto(a)", link)
    page:click("Join")
    await_shell("ann")
    assert.equal("mine\n", as("ann", "cat work"))
  end)

  it("is its ticket's alone, though another has had the name meanwhile", function()
    hosted:run("/grant * own")
    tickets.cat = visit("cat", nil, "echo first >work")
    tickets.other = visit("cat", nil, "test ! -e work; echo second >work")
    assert.same({ tickets.cat, "first\n" }, { visit("cat", tickets.cat, "cat work") })
    assert.same({ tickets.other, "second\n" }, { visit("cat", tickets.other, "cat work") })
    assert.equal("", select(2, visit("dan", tickets.cat, "ls")))
    assert.matches("does not work", select(2, Socket.join(hosted.web.port, { name = "cat", ticket = tickets.cat })))
  end)

  it("is handed back after two absences, from the mentor's browser, which can do all that it is told to", function()
    local mentor <close> = assert(Socket.join(hosted.web.port, { token = hosted.web:link("owner"):match("#(.*)") }))
    local function back(name)
      local guest = ssh.frames(hosted.door, name)
      await_shell(name)
      return guest
    end
    visit("eve", nil, "true")
    local eve <close> = back("eve")
    assert.matches("no file of theirs in any earlier one", mentor:say("/handback eve").text)
    as("eve", "echo solved >work")
    eve:close()
    await_leave("eve")
    visit("eve", nil, ": >.gitconfig.lock") -- as when their leaving ends a git
    local _ <close> = back("eve")
    wait("git to know them in this home too", function()
      return as("eve", "git config user.name || true") == "eve\n"
    end)
    assert.is_true(mentor:say("/handback eve").ok)
    assert.equal("1\nsolved\n", as("eve", "ls | wc -l; cat eve.*/work"))

    as("alice", "mkdir task; echo do >task/it")
    assert.is_true(mentor:say("/handout ~/task").ok)
    assert.equal("do\n", as("eve", "cat task/it"))
    assert.matches("^Collected from .*in a terminal", mentor:say("/collect task").text)
    assert.matches("Your own link to port 8000", mentor:say("/sbx share 8000").text)
    assert.is_true(mentor:say("/sbx unshare 8000").ok)
    mentor:send({ _room = "leave" })
    mentor:expect({ _room = "bye" })
  end)

  it("gets its dotfiles before its shell starts, but not for a guest who has only taken the name", function()
    local squatter <close> = ssh.frames(hosted.door, "bob")
    await_shell("bob")
    assert.equal("", as("bob", "ls; ! grep my-own .bashrc"))
    squatter:close()
    await_leave("bob")

    tickets.bob = select(2, hosted:run("/invite bob"))
    local page <close> = browser:open(tickets.bob.url)
    page:click("Join")
    page:see("my-own-bashrc", ".xterm-rows")
    assert.equal("init.lua\none\n", as("bob", "ls -A nvim; cat nvim/init.lua; echo edited >>nvim/init.lua"))
    assert.equal("one\n", as("alice", "cat nvim/init.lua"))
    wait("git to have their settings and their name", function()
      return as("bob", "git config alias.st; git config user.name || true") == "status\nbob\n"
    end)
    as("bob", "echo edited >>.bashrc; echo kept >work")
  end)

  it("outlasts a sleep, by an invite or a ticket; and a changed dotfile loses no edit", function()
    hosted:close()
    write_dotfile("nvim/init.lua", "two\n")
    open()
    local _ <close> = fiber.defer(function()
      hosted.house:close(true)
    end)
    local bob = { name = "bob", password = tickets.bob.password }
    local result = ssh.run(hosted.door, bob, { "cd; cat work .bashrc nvim/init.lua nvim/init.lua.*~" })
    assert.equal("kept\necho my-own-bashrc\nedited\ntwo\none\nedited\n", result.stdout)

    await_leave("bob")
    write_dotfile("nvim/init.lua", "three\n")
    assert.equal("two\n", ssh.run(hosted.door, bob, { "cat ~/nvim/init.lua" }).stdout) -- no copy for each command
    assert(os.rename(folder.path .. "/.bashrc", folder.path .. "/away"))
    for _ = 1, 2 do -- the first finds no .bashrc on the host
      await_leave("bob")
      local copied <close> = fiber.spawn(hosted.room.events.wait, hosted.room.events, "dotfiles", function(name)
        return name == "bob"
      end)
      local _ <close> = ssh.frames(hosted.door, bob)
      copied:join()
      os.rename(folder.path .. "/away", folder.path .. "/.bashrc")
    end
    assert.equal("echo my-own-bashrc\nedited\nthree\n", as("bob", "cat .bashrc nvim/init.lua"))

    hosted:run("/grant * own")
    assert.equal("first\n", select(2, visit("cat", tickets.cat, "cat work")))
  end)

  it("has a dotfile where the owner's home has it, and a room file cannot name one outside", function()
    local function listed(path)
      local room, problem = config.from_table({ members = { bob = { dotfiles = { path } } } }, folder.path, "room")
      return room and room.members.bob.dotfiles[1].to or problem
    end
    uv.os_setenv("HOME", folder.path)
    local _ <close> = fiber.defer(function()
      uv.os_setenv("HOME", real_home)
    end)
    assert.same({ "nvim/init.lua", "init.lua" }, { listed("~/nvim/init.lua"), listed("nvim/init.lua") })
    assert.matches("does not exist", listed("~/.nothing"))
    for _, path in ipairs({ "~", "~/", "~/nvim/..", ".." }) do
      assert.matches("must name a file or folder", listed(path))
    end
  end)
end)
