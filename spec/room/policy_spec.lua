local Project = require("spec.support.project")
local heard = require("spec.support.heard")
local hh = require("hh")

describe("a hook", function()
  for _, case in ipairs({
    { "raises", 'error("oops")', "policy.lua:2: oops" },
    { "raises a table", "error({})", "hook failed: table" },
    { "loops", "while true do end", "policy.lua:2: it ran for more than 0.5 s" },
    { "loops inside pcall", "while true do pcall(function() while true do end end) end", "endless loop" },
    { "loops in a coroutine", "coroutine.wrap(function() while true do end end)()", "endless loop" },
    { "recurses", "local function f() return 1 + f() end return f()", "hook failed" },
    { "returns nothing", "", 'it returned nil, not true, false or "ask"' },
    { "returns a word", 'return "yes"', 'it returned "yes"' },
    { "returns a number", "return 1", "it returned number" },
    { "waits", 'require("hh").sleep(1) return true', "this call waits" },
    { "yields", "coroutine.yield(true)", "it yielded" },
    { "exits", "os.exit(0)", "os.exit is for scripts" },
    { "changes its request", "request.actor.owner = true return true", "read-only" },
  }) do
    it(("that %s refuses that request, and the room goes on"):format(case[1]), function()
      local project <close> = Project.new()
      local source = ("return { drive = function(request)\n%s\nend }"):format(case[2])
      local room <close> = hh.room({ owner = "alice", policy = project:write("policy.lua", source) })
      local bob = assert(room:join("bob"))
      assert.matches(case[3], select(2, bob:command("/drive")), 1, true)
      heard(room, case[3])
      assert.same({ "alice" }, room.acl.drivers)
      assert(bob:say("still here"))
    end)
  end

  it("sees the actor, the room and the request, and may leave it to the default", function()
    local seen
    local function command(request, default)
      seen = { request.actor.name, request.actor.driver, request.room.owner, request.sandbox.state }
      seen[5], seen[6], seen[7] = request.name, table.concat(request.args, "|"), request.text
      return default(request)
    end
    local room <close> = hh.room({ owner = "alice", policy = { command = command } })
    assert.matches("only the owner", select(2, assert(room:join("bob")):command('/sbx local "a b"')))
    assert.same({ "bob", false, "alice", "stopped", "sbx", "local|a b", 'local "a b"' }, seen)
  end)

  it("sees the members as they were at each request, and cannot change them", function()
    local seen = {}
    local function command(request, default)
      table.insert(seen, request.room.members)
      return default(request)
    end
    local room <close> = hh.room({ owner = "alice", policy = { command = command } })
    assert(room:command("/who"))
    assert(assert(room:join("bob")):command("/who"))
    assert.same({ "alice", "alice bob" }, { table.concat(seen[1], " "), table.concat(seen[2], " ") })
    assert.error_matches(function()
      table.remove(seen[2])
    end, "read%-only")
  end)

  it("can keep a guest out, with its reason", function()
    local function join(request)
      return request.address == "192.0.2.1", "come from the office"
    end
    local room <close> = hh.room({ policy = { join = join } })
    assert.same({ nil, "come from the office" }, { room:join("bob") })
    assert(room:join("bob", { address = "192.0.2.1" }))
  end)

  it("cannot keep the owner from /why, /reload, /revoke or /panic", function()
    local room <close> = hh.room({ policy = { command = error, grant = error } })
    assert(room:join("bob"))
    assert.matches("hook failed", select(2, room:command("/who")))
    for _, line in ipairs({ "/why", "/reload", "/revoke bob", "/unsudo bob", "/panic" }) do
      assert(room:command(line))
    end
  end)

  it("can be tried by a script, with no effect", function()
    local room <close> = hh.room({ owner = "alice" })
    assert(room:join("bob"))
    assert.equal("ask", room:decide("task", { actor = "bob", agent = "oracle", text = "x" }))
    assert.is_true(room:decide("task", { actor = "alice", agent = "oracle", text = "x" }))
    local refusal = { room:decide("egress", { host = "example.org", port = 443, listed = false }) }
    assert.same({ false, "it is not on the allowlist" }, refusal)
    assert.error_matches(function()
      room:decide("task", { actor = "carol" })
    end, "nobody here is called carol")
  end)
end)

describe("/why", function()
  it("shows each decision with its hook's file and line, and guests only their own", function()
    local project <close> = Project.new()
    local policy = project:write("policy.lua", '\nreturn { drive = function() return false, "not today" end }')
    local room <close> = hh.room({ owner = "alice", policy = policy })
    local bob, carol = assert(room:join("bob")), assert(room:join("carol"))
    bob:command("/drive")
    assert.matches("drive: bob → no, not today %(.*policy.lua:2%)", room:command("/why"))
    assert.matches("not today", bob:command("/why"))
    assert.not_matches("bob", carol:command("/why"))
  end)
end)
