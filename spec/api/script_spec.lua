local Project = require("spec.support.project")
local hh = require("hh")
local wait = require("spec.support.wait")

describe("a script's sandbox", function()
  it("runs commands with stdin, variables, a time-out and streaming", function()
    local room <close> = hh.room({ sandbox = { backend = "local", env = { ROOM = "a" } } })
    local options = { stdin = "in ", env = { CALL = "b" } }
    local result = room.sandbox:exec({ "sh", "-c", "cat; echo $ROOM$CALL; echo oh >&2; exit 3" }, options)
    assert.same({ 3, "in ab\n", "oh\n" }, { result.code, result.stdout, result.stderr })
    assert.equal("ETIMEDOUT", select(3, room.sandbox:exec({ "sleep", "600" }, { timeout = 0.05 })))
    local first
    local _ <close> = hh.spawn(room.sandbox.exec, room.sandbox, { "sh", "-c", "echo early; sleep 600" }, {
      on_stdout = function(chunk)
        first = chunk
      end,
    })
    assert.equal(
      "early\n",
      wait("output before the end", function()
        return first
      end)
    )
  end)

  it("starts with the room's files and set-up, and moves files both ways", function()
    local project <close> = Project.new({
      ["data/ä b.txt"] = "one",
      ["room.lua"] = [[return { sandbox = { backend = "local", files = { seed = "data" },
        setup = { "cp seed/* copy", { "mv", "copy", "the copy" } } } }]],
    })
    local room <close> = hh.room(project.path .. "/room.lua")
    assert.equal("one", room.sandbox:read("the copy"))
    assert(room.sandbox:write("new/bytes", "\0\xff"))
    assert(room.sandbox:pull("new/bytes", project.path .. "/out"))
    assert.equal("\0\xff", project:read("out"))
    assert(room.sandbox:push(project.path .. "/out", "back"))
    assert.equal("\0\xff", room.sandbox:read("back"))
    assert.matches("No such file", select(2, room.sandbox:read("missing")))
    assert.matches("exists", select(2, room.sandbox:pull("the copy", project.path .. "/out")))
    assert(room.sandbox:pull("the copy", project.path .. "/out", { force = true }))
    assert.equal("one", project:read("out"))
  end)

  it("says when none is running", function()
    local room <close> = hh.room()
    for _, name in ipairs({ "exec", "read", "write", "push", "pull", "save" }) do
      assert.matches("no sandbox is running", select(2, room.sandbox[name](room.sandbox, "x")))
    end
  end)

  it("shows the screen when an expectation fails", function()
    local room <close> = hh.room({ sandbox = { backend = "local" } })
    assert(room:type("echo $((6*7))\n") and room:expect("42"))
    assert.matches("timed out.*42", select(2, room:expect("never shown", 0.05)))
    assert.matches("42", room.sandbox:screen())
  end)

  it("keeps the room from opening if a set-up command fails", function()
    assert.error_matches(function()
      hh.room({ sandbox = { backend = "local", setup = { "echo no luck >&2; false" } } })
    end, "sandbox.setup%[1%].*no luck")
  end)
end)

describe("a script's events", function()
  it("are those that a plugin gets, with the same fields", function()
    local FIELDS = {
      join = "name",
      leave = "name",
      grant = "target",
      revoke = "target",
      message = "text",
      sandbox = "state",
    }
    local seen, on = { plugin = {}, script = {} }, {}
    local function note(who, name)
      return function(event)
        table.insert(seen[who], name .. " " .. event[FIELDS[name]])
      end
    end
    for name in pairs(FIELDS) do
      on[name] = note("plugin", name)
    end
    local room <close> = hh.room({ owner = "alice", on = on })
    for name in pairs(FIELDS) do
      room:on(name, note("script", name))
    end
    local bob = assert(room:join("bob"))
    assert(room:grant("bob") and bob:say("hi"))
    bob:close()
    assert(room:command("/sbx local"))
    local expected = {
      "join bob",
      "grant bob",
      "message hi",
      "revoke bob",
      "leave bob",
      "sandbox starting",
      "sandbox ready",
    }
    wait("the last event", function()
      return seen.script[#expected]
    end)
    assert.same({ plugin = expected, script = expected }, seen)
  end)

  it("must exist", function()
    local room <close> = hh.room()
    local _, problem = pcall(function()
      room:on("mesage", print)
    end)
    assert.matches('script_spec.lua:%d+: there is no event "mesage"; the nearest is "message"', problem)
  end)
end)

describe("hh.parallel", function()
  it("keeps to its limit and to the items' order", function()
    local running, most = 0, 0
    local results = hh.parallel({ 5, 4, 3, 2, 1 }, function(item)
      running = running + 1
      most = math.max(most, running)
      hh.sleep(item / 1000)
      running = running - 1
      return item * 2
    end, 2)
    assert.same({ { 10, 8, 6, 4, 2 }, 2 }, { results, most })
  end)

  it("raises one task's error, once the others have closed their rooms", function()
    local opened
    local ok, problem = pcall(hh.parallel, { "open", "fail" }, function(item)
      if item == "open" then
        opened = hh.room()
        hh.sleep(600)
      end
      wait("the other room", function()
        return opened
      end)
      error("oops", 0)
    end)
    assert.same({ false, "oops" }, { ok, problem })
    assert.matches("closed", select(2, opened:say("x")))
  end)

  it("runs tasks in several rooms", function()
    local oracle = { provider = "rehearsal", harness = "simple", drive = true }
    local results = hh.parallel({ "a", "b", "c" }, function(word)
      local room <close> = hh.room({ sandbox = { backend = "local" }, agents = { oracle = oracle } })
      assert.equal("ok", room:task("oracle", ("echo %s >>out; echo fin$((1))"):format(word)).status)
      assert(room:expect("fin1"))
      return room.sandbox:read("out")
    end, 2)
    assert.same({ "a\n", "b\n", "c\n" }, results)
  end)
end)
