-- The specs of the examples in a folder, today's or a release's, as a user would run them. Only the
-- model's replies are scripted.
local Model = require("spec.support.model")
local Project = require("spec.support.project")
local busted = require("busted")
local heard = require("spec.support.heard")
local hh = require("hh")
local tables = require("hh.util.tables")
local uv = require("luv")

local assert, it = busted.assert, busted.it

-- A model that runs one command for each task, and then says that it is done.
local function model_that_runs(command)
  return Model.start(function(request)
    local messages = (request.body or request).messages
    for _, message in ipairs(messages) do
      if message.role == "tool" then
        return "Done."
      end
    end
    return { shell = command }
  end)
end

return function(folder)
  local function example(name)
    return ("%s/%s.lua"):format(folder, name)
  end

  it("classroom passes the keyboard on when a turn is passed, left or runs out", function()
    local function classroom(turn)
      uv.os_setenv("TURN", turn)
      local file = dofile(example("classroom"))
      uv.os_unsetenv("TURN")
      return hh.room(tables.merge(file, { owner = "teacher", sandbox = {} }))
    end
    do
      local room <close> = classroom("1h")
      local ann, ben, cat, dan = room:join("ann"), room:join("ben"), room:join("cat"), room:join("dan")
      assert.matches("we take turns", select(2, ann:command("/drive")))
      assert(ann:command("/turn") and ben:command("/turn") and cat:command("/turn"))
      assert.equal("You are number 3 in the queue.", dan:command("/turn"))
      assert.same({ "teacher", "ann" }, room.acl.drivers)
      ben:close()
      assert(ann:command("/pass"))
      assert.same({ "teacher", "cat" }, room.acl.drivers)
      cat:close()
      assert.same({ "teacher", "dan" }, room.acl.drivers)
    end
    local room <close> = classroom("0.1s")
    assert(room:join("ann"):command("/turn") and room:join("ben"):command("/turn"))
    heard(room, "ben's drive has run out")
    assert.same({ "teacher" }, room.acl.drivers)
  end)

  it("open-tasks lets a watcher task a granted agent, which the default does not", function()
    for policy, status in pairs({ [example("open-tasks")] = "ok", [{}] = "advised" }) do
      local oracle = { provider = "rehearsal", harness = "simple", drive = true }
      local room <close> = hh.room({ policy = policy, sandbox = { backend = "local" }, agents = { oracle = oracle } })
      assert.equal(status, assert(room:join("bob")):task("oracle", "echo hi").status)
    end
  end)

  it("guard-rails refuses a push and rm -rf, and asks about .github/", function()
    local room <close> = hh.room({ policy = example("guard-rails") })
    for command, verdict in pairs({
      ["git push"] = false,
      ["make && git -C repo --no-pager push origin"] = false,
      ["sh -c '/usr/bin/git push'"] = false,
      ["git commit -m 'push harder'"] = true,
      ["git stash push"] = true,
      ["rm -rf tests .git"] = false,
      ["sudo rm -r --force x"] = false,
      ["rm -f my-report; ls -r"] = true,
      ["sed -i s/a/b/ .github/workflows/ci.yml"] = "ask",
    }) do
      local request = { agent = "a", tool = "shell", kind = "execute", command = command, paths = {} }
      assert.equal(verdict, (room:decide("tool", request)), command)
    end
    for path, verdict in pairs({ ["/workspace/.github/ci.yml"] = "ask", ["/workspace/app.py"] = true }) do
      assert.equal(verdict, (room:decide("tool", { agent = "a", tool = "edit", kind = "edit", paths = { path } })))
    end
  end)

  it("poll counts each member's last vote", function()
    local room <close> = hh.room({ owner = "alice", plugins = { example("poll") } })
    local bob = assert(room:join("bob"))
    assert(bob:command("/poll Lunch?") and bob:command("/vote yes") and bob:command("/vote no"))
    assert(room:command("/vote yes"))
    heard(bob, "Lunch? Yes: 1, no: 1.")
    assert.same({ nil, "No poll is open." }, { bob:command("/vote yes") })
  end)

  it("mend gives a patch that mends the test, and none if the agent fails", function()
    local project <close> = Project.new({
      ["src/sum.py"] = "def add(a, b):\n    return a - b\n",
      ["src/test.py"] = "from sum import add\nassert add(2, 2) == 4\n",
    })
    local function mend(command)
      local model <close> = model_that_runs(command)
      return project:run({ example("mend"), "src", "python3 -B test.py", "fix.patch" }, { OLLAMA_HOST = model.host })
    end
    local result = mend("true")
    assert.matches("The test still fails", result.stderr)
    assert.same({ 1 }, { result.code, project:read("fix.patch") })

    result = mend("sed -i 's/a - b/a + b/' /workspace/project/sum.py")
    assert.equal(0, result.code, result.stderr)
    assert.matches("a %- b", project:read("src/sum.py"))
    assert.equal(0, project:run({ "git", "-C", "src", "apply", "../fix.patch" }).code)
    assert.matches("a %+ b", project:read("src/sum.py"))
  end)
end
