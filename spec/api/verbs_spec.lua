-- A verb is declared once, and is a Lua call, a remote call and a command.
local Project = require("spec.support.project")
local heard = require("spec.support.heard")
local hh = require("hh")
local sys = require("hh.core.sys")
local tables = require("hh.util.tables")
local wait = require("spec.support.wait")

local DICE = [[
return function(plugin)
  package.loaded.dice = plugin
  plugin:verb("dice.roll", {
    command = "roll",
    summary = "Roll a die.",
    args = { "sides: integer", 'style?: "loud"|"quiet"', "why?: text", "by: string" },
    run = function(_, sides, style, why, by)
      return { sides = sides, style = style, why = why, by = by }
    end,
    reply = function(call, rolled)
      call.room:notice("info", ("%s rolled a d%d."):format(rolled.by, rolled.sides))
      return rolled.why or "No reason."
    end,
  })
  plugin:verb("dice.echo", { args = { "value: any" }, run = function(_, value) return value, nil, 3 end })
  plugin:verb("dice.crash", { command = "crash", run = function() error("a secret") end })
  plugin:verb("dice.hang", { anyone = true, run = function()
    package.loaded.hanging = (package.loaded.hanging or 0) + 1
    local _ <close> = require("hh").defer(function() package.loaded.hanging = package.loaded.hanging - 1 end)
    require("hh").sleep(600)
  end })
end]]

local project, room

local function open(file)
  local plugins = { project:write("dice.lua", DICE) }
  room = hh.room(tables.merge({ owner = "alice", listen = "127.0.0.1:0", plugins = plugins }, file))
  return package.loaded.dice
end

local GUESTS = {
  ["in the process"] = function()
    return assert(room:join("bob"))
  end,
  ["at the control socket"] = function()
    return hh.connect(room.room.name, { name = "bob" })
  end,
  ["over ssh"] = function()
    return hh.connect(room.door.invite, { name = "bob", password = room.door.password })
  end,
}

describe("verbs", function()
  before_each(function()
    project = Project.new()
  end)

  after_each(function()
    room:close()
    project:__close()
  end)

  describe("that a plugin declares", function()
    it("are a command, with its usage, its errors and its completion", function()
      open()
      assert.equal("for luck", room:command("/roll 6 loud for luck"))
      heard(room, "alice rolled a d6.")
      assert.equal("/roll SIDES [loud|quiet] [WHY] — Roll a die.", room:command("/help roll"))
      assert.equal("Usage: /roll SIDES [loud|quiet] [WHY]", select(2, room:command("/roll")))
      assert.matches("SIDES must be a whole number", select(2, room:command("/roll six")))
      assert.matches("It also has: allow, ask, deny", select(2, room:command("/egress alow x")))
      local offered = room:exchange({ _room = "complete", text = "/roll 6 " }, "completions")
      assert.same({ "loud", "quiet" }, tables.pluck(offered.items, "word"))
    end)

    it("are a call for plugins and for the owner's scripts, here or elsewhere", function()
      local plugin = open()
      local remote <close> = hh.connect(room.room.name)
      local value = { "\0\255", 1, 1.0, math.huge, [false] = { deep = false }, big = ("x"):rep(3 << 20) }
      for _, view in ipairs({ plugin.room, room, remote }) do
        assert.equal(20, view.dice:roll(20).sides)
        local echoed = table.pack(view.dice:echo(value))
        assert.same({ value, [3] = 3, n = 3 }, echoed)
        assert.same({ "integer", "float" }, { math.type(echoed[1][2]), math.type(echoed[1][3]) })
        local _, problem = pcall(function()
          view.dice:roll("many")
        end)
        assert.matches("verbs_spec.lua:%d+: sides must be a whole number, not many", problem)
      end
    end)

    it("reach seats that are open, and go with their plugin", function()
      local plugin = open()
      local remote <close> = hh.connect(room.room.name)
      plugin:verb("status.clock", { run = os.time })
      plugin:verb("late", { run = os.time })
      wait("the new verb", function()
        return remote.late and room.late
      end)
      assert.same({ nil, nil, "stopped" }, { room.status.clock, remote.status.clock, remote.status.state })
      plugin:close()
      assert.error_matches(function()
        remote.dice:roll(6)
      end, "this room has no verb dice.roll")
      assert.matches("There is no command /roll", select(2, room:command("/roll 6")))
    end)

    it("are refused if they could not work, or would be less guarded than they look", function()
      local plugin, run = open(), os.time
      for problem, declaration in pairs({
        ["needs a lower%-case name"] = { "Roll", { run = run } },
        ["room.members is something else"] = { "members.all", { run = run } },
        ["room.rights is something else"] = { "rights", { run = run } },
        ["needs a function `run`"] = { "a", {} },
        ['the nearest is "privileged"'] = { "a", { run = run, command = "a", priviliged = true } },
        ["needs a `command` to be privileged"] = { "a", { run = run, anyone = true, privileged = true } },
        ["needs a `check`"] = { "a", { run = run, command = "a", hook = "grant" } },
        ["needs a `command` or a `line`"] = { "a", { run = run, hook = "grant", check = run } },
        ["either for `anyone` or judged"] = { "a", { run = run, command = "a", anyone = true } },
        ['declared as "name: type"'] = { "a", { run = run, args = { "sides" } } },
      }) do
        assert.error_matches(function()
          plugin:verb(table.unpack(declaration))
        end, problem)
      end
    end)
  end)

  it("give the owner's remote script what a plugin has", function()
    open({ sandbox = { backend = "local" } })
    local remote <close>, bob = hh.connect(room.room.name), assert(room:join("bob"))
    assert(remote.rights:give("bob", "drive"))
    assert.same({ "alice", "bob" }, bob.acl.drivers)
    assert.equal(room.door.password, remote.guests:password())
    assert.equal("bob", remote.terminals:open_own("bob"))
    assert(remote.network:allow({ "example.org" }))
    heard(bob, "alice let the sandbox reach example.org")
    local closed
    assert(remote.terminals:open("side", {
      on_close = function()
        closed = true
      end,
    }))
    collectgarbage()
    assert(remote:terminal("side"):type("exit\n"))
    wait("a callback that outlives its call", function()
      return closed
    end)
    assert(remote.sandbox:write("greet", "#!/bin/sh\necho hello\n"))
    assert(remote.tools:approve(assert(remote.tools:propose("greet", "greet"))))
    assert.same({ {}, "alice" }, { remote.tools:proposed(), remote.tools:approved().greet.by })
    room:close()
    assert.matches("closed", select(2, remote.rights:has("bob", "drive")))
  end)

  it("let a plugin or a remote script give a task, and wait for its result", function()
    local oracle = { provider = "rehearsal", harness = "simple", drive = true }
    local plugin = open({ sandbox = { backend = "local" }, agents = { oracle = oracle } })
    local remote <close> = hh.connect(room.room.name)
    for index, view in ipairs({ plugin.room, remote }) do
      local task = view:task("oracle", "echo hello >file" .. index)
      assert.same({ "ok", { "file" .. index }, "start" }, { task.status, task.files, task.events[1].kind })
      assert.matches("+hello", task.diff, 1, true)
      assert.same(task.files, view:undo(task).files)
      local refused = view:task("nobody", "x")
      assert.same({ "failed", "No agent is called nobody.", {} }, { refused.status, refused.text, refused.files })
      assert.equal("That task never ran.", select(2, view:undo(refused)))
    end
    local bob <close> = GUESTS["over ssh"]()
    room:on("ask", function()
      return false
    end)
    assert.equal("advised", bob:task("oracle", "touch bobs").status)
    assert.matches("No such file", select(2, room.sandbox:read("bobs")))
  end)

  it("let a plugin act as whoever typed its command", function()
    local plugin = open()
    plugin:command({
      name = "promote",
      run = function(call)
        return plugin.room:as(call):grant("bob")
      end,
    })
    assert.matches("only the owner", select(2, assert(room:join("bob")):command("/promote")))
    assert(room:command("/promote"))
  end)

  for way, join in pairs(GUESTS) do
    describe("called by a guest " .. way, function()
      local SAMPLES =
        { string = "carol", text = "10m", port = 80, integer = 1, task = 1, ["string[]"] = { "example.org" } }
      SAMPLES['task|"all"'] = 1

      it("are refused whenever their command would be, and all but those for anyone otherwise", function()
        local function command(request)
          return request.actor.owner, "not today"
        end
        open({ policy = { command = command } })
        local bob <close> = join()
        local invoke, counts = bob.invoke, { judged = 0, owners = 0 }
        for _, listed in ipairs(room.room.verbs:list()) do
          local verb, values = room.room.verbs:get(listed.name), {}
          for index, argument in ipairs(verb.arguments) do
            values[index] = argument.kind and not argument.optional and SAMPLES[argument.type] or nil
          end
          if not verb.anyone then
            local kind = (verb.command or verb.line) and "judged" or "owners"
            local result, problem = invoke(listed.name, table.unpack(values, 1, listed.count))
            assert.is_nil(result, listed.name)
            assert.matches(kind == "judged" and "was refused: not today" or "Only the owner's scripts", problem)
            counts[kind] = counts[kind] + 1
          end
        end
        assert(counts.judged > 15 and counts.owners > 25)
        assert.same({ "alice" }, bob.rights:holders("drive"))
      end)

      it("meet the default policy and the verb's own hook, and show the policy the command", function()
        local seen = {}
        local function command(request, default)
          table.insert(seen, { request.name, request.text, request.privileged })
          return default(request)
        end
        open({ policy = { command = command }, sandbox = { backend = "local" } })
        local bob <close> = join()
        assert.matches("only the owner, alice, may do that", select(2, bob.network:allow({ "a.org", "b c" })))
        assert.matches("may change rights", select(2, bob:grant("bob", "10m")))
        assert.matches("you do not have drive", select(2, bob.terminals:new("side", "sleep 60")))
        assert.matches("only the owner", select(2, bob.guests:set_password("secret")))
        assert.same({
          { "egress", 'allow a.org "b c"', true },
          { "grant", "bob 10m", false },
          { "term", "new side sleep 60", false },
          { "password", "", true },
        }, seen)
        assert(room:grant("bob"))
        assert.equal("side", bob.terminals:new("side", "sleep 60"))
        assert(bob.terminals:close("side"))
        heard(room, "bob closed the terminal side.")
      end)

      it("act in nobody else's name, and carry nothing that the policy was not shown", function()
        local function command()
          return true
        end
        open({ policy = { command = command }, sandbox = { backend = "local" } })
        local bob <close> = join()
        assert.equal("bob", bob.dice:roll(6).by)
        assert.matches("may give `by`", select(2, bob.dice:roll(6, nil, nil, "alice")))
        assert.matches("may give `member`", select(2, bob.previews:links("alice")))
        assert.matches("may give `member`", select(2, bob.terminals:open_own({ name = "alice" })))
        assert.matches("may give `given`", select(2, bob.sandbox:push("a", "b", { user = "root" })))
        local many = {}
        for index = 1, 70 do
          many[index] = index .. ".example.org"
        end
        for _, entries in ipairs({ many, { 'a" "b' }, { "a.org\27[2K" } }) do
          assert.matches("could not be typed", select(2, bob.network:allow(entries)))
        end
        assert.same({}, room.network:state().allowed)
        assert.equal("/crash failed with an error, which the owner can see.", select(2, bob.dice:crash()))
      end)

      it("are no way round a command that a plugin has replaced", function()
        local function closed()
          return nil, "Not in this room."
        end
        open({ commands = { egress = closed, invite = closed } })
        local bob <close> = join()
        assert.matches("has replaced /egress", select(2, bob.network:state()))
        assert.matches("has replaced /invite", select(2, bob.guests:directions()))
        assert.equal("allowlist", room.network:state().mode)
      end)
    end)
  end

  it("give the owner's browser only what it could type", function()
    open()
    local client <close> = assert(room.room:join({ owner = true, browser = true }, function() end))
    local invoke = room.room.verbs:caller({ client = client, by = "alice" })
    assert.matches("Only the owner's scripts", select(2, invoke("guests.password")))
    assert.matches("only in a terminal", select(2, invoke("guests.set_password", "new")))
    assert.equal(6, invoke("dice.roll", 6).sides)
  end)

  describe("over a guest's connection", function()
    local bob

    before_each(function()
      open()
      bob = GUESTS["over ssh"]()
    end)

    after_each(function()
      bob:close()
    end)

    local function hanging(count)
      wait(count .. " calls to run", function()
        return package.loaded.hanging == count
      end)
    end

    it("end when their caller is cancelled", function()
      local caller = hh.spawn(bob.dice.hang)
      hanging(1)
      caller:close()
      hanging(0)
    end)

    it("are 64 at once, of 600 KiB and 1,024 values, with no function", function()
      local many = {}
      for index = 1, 512 do
        many[index] = index
      end
      for value, problem in pairs({ [many] = "too many", [("x"):rep(600 << 10)] = "614400", [print] = "a function" }) do
        assert.error_matches(function()
          bob.rights:has(value, "drive")
        end, "the call was not read: .*" .. problem)
      end
      for _ = 1, 64 do
        hh.spawn(bob.dice.hang)
      end
      hanging(64)
      assert.matches("64 calls unanswered", select(2, bob.rights:holders("drive")))
      hanging(0)
    end)

    it("keep to the rate of commands", function()
      local results = hh.parallel({ ("."):rep(90):byte(1, -1) }, function()
        return select(2, bob.network:state()) or "ok"
      end, 8)
      assert.equal("ok", results[1])
      assert.matches("Slow down", table.concat(results))
    end)

    it("answer a malformed frame with an error, and go on", function()
      bob.send({ _room = "call", id = "one" })
      heard(bob, 'needs a fresh "id"')
      for id, bytes in ipairs({ "", "{", "{n}", "s\255\255\255\255", "n", "{}", "?" }) do
        local answer = bob:exchange({ _room = "call", id = -id, b64 = sys.base64(bytes) }, "return", nil, 10)
        assert.equal(-id, answer.id)
      end
      assert.same({ "alice" }, bob.rights:holders("drive"))
    end)
  end)
end)
