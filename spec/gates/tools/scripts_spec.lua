-- /scripts, on the local backend.
local Viewer = require("spec.support.viewer")
local fs = require("hh.util.fs")
local hh = require("hh")
local paths = require("hh.util.paths")
local sandboxes = require("spec.support.sandboxes")
local wait = require("spec.support.wait")

local function source(word)
  return "#!/bin/sh\n# Greets.\necho " .. word .. "\n"
end

describe("approved scripts", function()
  local room, bob

  local function open(policy)
    room = hh.room({ sandbox = { backend = "local" }, policy = policy })
    bob = assert(room:join("bob"))
  end

  local function propose(bytes, seat)
    assert(room.sandbox:write("greet.sh", bytes))
    return (seat or bob):command("/scripts propose greet.sh")
  end

  local function greeting()
    return room.sandbox:exec({ "sh", "-c", "greet" }).stdout
  end

  before_each(function()
    open()
  end)

  after_each(function()
    room:close()
  end)

  it("are proposed by anyone, and approved by the owner alone, after reading", function()
    assert(propose(source("hello")))
    assert.matches("greet: proposed by bob", bob:command("/scripts"))
    assert.matches("only the owner", sandboxes.refusal(bob, "/scripts approve greet"))
    assert.matches("only the owner", sandboxes.refusal(bob, "/scripts show greet"))
    assert.matches("Read it first", sandboxes.refusal(room, "/scripts approve greet"))
    assert.equal("", greeting())
    assert.matches(source("hello"), room:command("/scripts show greet"), 1, true)
    assert(room:command("/scripts approve greet"))
    assert.equal("hello\n", greeting())
    assert.matches("only the owner", sandboxes.refusal(bob, "/scripts withdraw greet"))
    assert(room:command("/scripts withdraw greet"))
    assert.equal("", greeting())
  end)

  it("pin the bytes that the owner saw", function()
    assert(propose(source("seen")))
    local approval = room:command("/scripts show greet"):match("/scripts approve.*")
    assert(propose(source("swapped")))
    assert.matches("not what you read", sandboxes.refusal(room, approval))
    assert.matches("Read it first", sandboxes.refusal(room, "/scripts approve greet"))
    assert(propose(source("seen")))
    assert(room.sandbox:write("greet.sh", source("edited")))
    assert(room:command(approval))
    assert(propose(source("waiting")))
    assert.equal("seen\n", greeting())
    assert(room:command("/scripts reject greet"))
    assert.not_matches("proposed", room:command("/scripts"))
  end)

  it("are read, approved and withdrawn in the interface, where guests see no proposal's text", function()
    assert(propose(source("on-screen")))
    local owner <close> = Viewer.join(room.house, { owner = true })
    local guest <close> = Viewer.join(room.house, { name = "carol" })
    guest:type("/scripts\r")
    guest:see("#!/bin/sh")
    assert.is_falsy(guest:has("on-screen"))
    owner:type("/scripts\r")
    owner:see("echo on-screen")
    owner:type("a")
    wait("the script", function()
      return greeting() == "on-screen\n"
    end)
    owner:type("/scripts\r")
    owner:see("withdraw")
    owner:type("w")
    owner:see("withdrew the script find-text")
  end)

  it("follow the policy's script hook", function()
    room:close()
    open({
      script = function(request)
        return not request.source:find("curl"), request.name .. " uses curl"
      end,
    })
    assert(propose(source("curl")))
    assert.matches(
      "greet uses curl",
      sandboxes.refusal(room, room:command("/scripts show greet"):match("/scripts approve.*"))
    )
    assert(propose(source("fine")))
    assert(bob:command(room:command("/scripts show greet"):match("/scripts approve.*")))
  end)

  it("work as saved with a BOM and CRLF", function()
    assert(propose("\u{FEFF}" .. source("hello"):gsub("\n", "\r\n")))
    assert(room:command(room:command("/scripts show greet"):match("/scripts approve.*")))
    assert.equal("hello\n", greeting())
  end)

  it("refuse what is no script, or could deceive its reader", function()
    for bytes, reason in pairs({
      ["echo hello\n"] = "#! line",
      [source("a\27[2K")] = "control characters",
      [source("a\rb")] = "control characters",
      [source("\u{202E}a")] = "control characters",
      [source(("x"):rep(65536))] = "larger than",
    }) do
      assert.matches(reason, (select(2, propose(bytes))))
    end
    assert(propose(source("hello")))
    for words, reason in pairs({
      ["greet.sh ../x"] = "name is",
      ["greet.sh fetch"] = "built%-in",
      ["missing.sh"] = "missing.sh",
      ["../lock"] = "within the workspace",
      ["/etc/hostname"] = "within the workspace",
      ["greet.sh"] = "bob has proposed",
    }) do
      assert.matches(reason, sandboxes.refusal(room, "/scripts propose " .. words))
    end
  end)

  it("keep one member from filling the list", function()
    assert(propose(source("hello")))
    for i = 2, 8 do
      assert(bob:command("/scripts propose greet.sh greet" .. i))
    end
    assert.matches("too many", sandboxes.refusal(bob, "/scripts propose greet.sh more"))
    assert(room:command("/scripts propose greet.sh more"))
  end)

  it("come from the user's config folder too", function()
    room:close()
    fs.write(paths.config("scripts/greet.sh"), source("mine"))
    fs.write(paths.config("scripts/notes.txt"), "not a script")
    open()
    fs.remove(paths.config("scripts"))
    assert.equal("mine\n", greeting())
    assert.matches("notes.txt is left out", room.chat[1].text)
  end)
end)
