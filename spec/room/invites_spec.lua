-- Invited names, at both doors. spec/e2e/homes_spec.lua has what they mean for a home.
local Hosted = require("spec.support.hosted")
local Socket = require("spec.support.websocket")
local belongings = require("hh.lifecycle.words").belongings
local frame = require("hh.core.frame")
local fs = require("hh.util.fs")
local sandboxes = require("spec.support.sandboxes")
local ssh = require("spec.support.ssh")
local tables = require("hh.util.tables")
local uv = require("luv")
local wait = require("spec.support.wait")

local KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIKPhxPAoBgGitJPz/ZRgBo5wXfO4u9ptBIs2zB0Pxx8v"

local function invite(hosted, words)
  local reply, result = hosted:run("/invite " .. words)
  return { name = words:match("%S+"), password = result.password, token = result.url:match("#(.*)") }, reply
end

local function join(hosted, login)
  local guest = ssh.frames(hosted.door, login)
  guest:expect({ _room = "welcome" })
  return guest
end

local function refusal(hosted, login)
  local result = ssh.run(hosted.door, login, { "frames" })
  assert.not_equal(0, result.code)
  return result.stderr
end

local function page(hosted, token, name)
  return Socket.join(hosted.web.port, { token = token, name = name, page = true })
end

local function gone(hosted, name)
  wait(name .. " to leave", function()
    return not hosted.room.members[name]
  end)
end

describe("/invite NAME", function()
  it("gives a password and a link for one person, whose rights outlast their connections", function()
    local hosted <close> = Hosted.open({ web = "127.0.0.1:0" })
    local bob, reply = invite(hosted, "bob")
    assert.matches(("ssh -p %d bob@127.0.0.1\nPassword: %s\n"):format(hosted.door.port, bob.password), reply, 1, true)
    assert.same(bob, (invite(hosted, "bob")))
    local first = join(hosted, bob)
    local member = hosted.room.members.bob
    hosted:run("/grant bob")
    assert.matches("invite's password", first:say("/files").text)
    local browser = assert(page(hosted, bob.token, "mallory"))
    assert.same({ true, 2, nil }, { member.proven, member:connections(), hosted.room.members.mallory })
    first:close()
    browser:send({ _room = "leave" })
    gone(hosted, "bob")
    browser:close()
    local back <close> = join(hosted, bob)
    assert.matches("bob: driver", back:say("/who").text)
  end)

  it("keeps places for at most 16 of a name's browsers that are away", function()
    local hosted <close> = Hosted.open({ web = "127.0.0.1:0" })
    local bob = invite(hosted, "bob")
    for _ = 1, 20 do
      assert(page(hosted, bob.token)):close()
      wait("the connection's end", function()
        return hosted.room.members.bob:connections() == 0
      end)
    end
    local _ <close> = assert(page(hosted, bob.token))
    assert.equal(17, tables.size(hosted.web.seats.seats))
  end)

  it("keeps the name from everyone else, and is good for no other", function()
    local hosted <close> = Hosted.open({ web = "127.0.0.1:0" })
    local bob = invite(hosted, "bob")
    invite(hosted, "eve")
    assert.matches("bob needs the password or link of its own invite", refusal(hosted, "bob"))
    assert.matches("looks too much like bob", refusal(hosted, "b0b"))
    assert.matches("its own invite", select(2, page(hosted, hosted.web:link("guest"):match("#(.*)"), "bob")))
    for _, name in ipairs({ "eve", "joe", "alice" }) do
      assert.matches("Permission denied", refusal(hosted, tables.merge(bob, { name = name })))
    end
  end)

  it("is the owner's, at a terminal, and refuses a name that is not free to give", function()
    local hosted <close> =
      Hosted.open({ web = "127.0.0.1:0", members = { kim = { keys = { KEY } } }, agents = { oracle = {} } })
    local joe <close> = join(hosted, "joe")
    assert.matches("only the owner", joe:say("/invite ann").text)
    assert.matches("only the owner", joe:say("/uninvite ann").text)
    local browser <close> = assert(page(hosted, hosted.web:link("owner"):match("#(.*)")))
    assert.matches("only in a terminal", browser:say("/invite ann").text)
    for words, cause in pairs({
      alice = "the owner's name",
      kim = "lists keys",
      oracle = "is taken",
      j0e = "looks too much like joe",
      ["a/b"] = "a name is 1 to 32",
      ["ann again"] = "Usage",
    }) do
      assert.matches(cause, hosted:refusal("/invite " .. words))
    end
    for number = 1, 256 do
      assert(hosted.house.handle.guests:invite("guest" .. number + 1000 .. "x"))
    end
    assert.matches("256 names are invited", hosted:refusal("/invite ann"))
  end)

  it("hands a present guest's place to whoever uses their invite", function()
    local hosted <close> = Hosted.open({ web = "127.0.0.1:0" })
    local before <close> = join(hosted, "bob")
    local holder = hosted.room.members.bob.holder
    hosted:run("/grant bob")
    local bob, reply = invite(hosted, "bob")
    assert.matches("takes over the home and the rights of the bob who is here", reply)
    assert.is_false(hosted.room.members.bob.proven)
    local after <close> = join(hosted, bob)
    before:expect({ _room = "bye", text = "Your invite has been used" })
    assert.matches("bob: driver", after:say("/who").text)
    assert.equal(holder, hosted.room.members.bob.holder)
  end)

  it("can be renewed, barred and revoked, each of which ends what the old one opened", function()
    local hosted <close> = Hosted.open({ web = "127.0.0.1:0" })
    local old = invite(hosted, "bob")
    local first <close> = join(hosted, old)
    local holder = hosted.room.members.bob.holder
    local bob = invite(hosted, "bob renew")
    first:expect({ _room = "bye", text = "has been replaced" })
    assert.matches("Permission denied", refusal(hosted, old))
    assert.matches("does not work", select(2, page(hosted, old.token)))

    local _ <close> = join(hosted, bob)
    assert.equal(holder, hosted.room.members.bob.holder)
    assert.matches("bob's invite is barred", (hosted:run("/kick bob")))
    assert.matches("barred", refusal(hosted, bob))
    assert.matches("barred", select(2, page(hosted, bob.token)))
    local _ <close> = join(hosted, "joe") -- from the same address
    hosted:run("/unkick bob")
    hosted:run("/kick joe")

    hosted:run("/invite web revoke")
    assert.matches("does not work", select(2, page(hosted, bob.token)))
    local last <close> = join(hosted, bob)
    hosted:run("/unkick joe")
    hosted:run("/grant bob")
    assert.matches("ann has no invite. These have: bob", hosted:refusal("/uninvite ann"))
    hosted:run("/uninvite bob")
    last:expect({ _room = "bye", text = "has been revoked" })
    assert.matches("Permission denied", refusal(hosted, bob))
    local stranger <close> = join(hosted, "bob")
    assert.matches("bob: watcher", stranger:say("/who").text)
    assert.not_equal(holder, hosted.room.members.bob.holder)
  end)

  it("outlasts the opening, in a private file with a version, and stays out of the record", function()
    local folder <close> = fs.scratch()
    local file = { name = sandboxes.unique(), sandbox = { backend = "local", persist = true }, record = folder.path }
    local bob, path
    do
      local hosted <close> = Hosted.open(tables.merge(file, { web = "127.0.0.1:0" }))
      bob, path = invite(hosted, "bob"), hosted.house.lifecycle.record:path("invites.json")
      assert.matches("invites", belongings(hosted.house.lifecycle.record)) -- `hh rm` asks with these words
    end
    assert.same({ 1, fs.PRIVATE_FILE }, { frame.decode(assert(fs.read(path))).version, uv.fs_stat(path).mode & 511 })
    do
      local hosted <close> = Hosted.open(file)
      local browser <close> = assert(page(hosted, bob.token)) -- its door has opened by itself
      local guest <close> = join(hosted, bob)
      guest:say(("I have %s and %s"):format(bob.password, bob.token))
      browser:expect({ _chat = "message" })
    end
    local log = table.concat(tables.map(fs.list(folder.path, ".*jsonl$"), function(name)
      return (fs.read(folder.path .. "/" .. name))
    end))
    assert.matches("I have", log)
    assert.is_nil(log:find(bob.password, 1, true) or log:find(bob.token, 1, true))

    for bytes, cause in pairs({
      ['{"version":2,"invites":{}}'] = "not of version 1",
      ['{"version":1,"invites":{"bob":{"holder":"","password":""}}}'] = "damaged",
    }) do
      fs.write(path, bytes)
      assert.matches("invites.json: .*" .. cause, select(2, pcall(Hosted.open, file)))
    end
  end)
end)

describe("a terminal that was given to a guest with a ticket", function()
  it("comes back with them, unless it was revoked while they were away", function()
    local hosted <close> = Hosted.open({ web = "127.0.0.1:0" }, { away_seconds = 0 })
    local hello = { token = hosted.web:link("guest"):match("#(.*)"), name = "ann", page = true }
    local function visit(command)
      local browser = assert(Socket.join(hosted.web.port, hello))
      hello.ticket = browser.ticket
      if command then
        hosted:run(command)
      end
      local has_own = hosted.room.acl:has("ann", "own")
      browser:close()
      gone(hosted, "ann")
      return has_own
    end
    assert.same({ true, true }, { visit("/grant ann own"), visit() })
    hosted:run("/revoke ann")
    assert.is_false(visit())
  end)
end)
