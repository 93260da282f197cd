local Stage = require("spec.support.stage")
local Viewer = require("spec.support.viewer")
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local modules = require("hh.modules")
local tables = require("hh.util.tables")
local term = require("hh.core.term")
local uv = require("luv")
local wait = require("spec.support.wait")

local function said(stage)
  return tables.map(stage.room.history, function(frame)
    return frame.from and frame.text
  end)
end

describe("the input line", function()
  for name, case in pairs({
    ["moves and deletes by character"] = { "ae\u{301}日c\27[D\27[D\127\4X\5!", "aXc!" },
    ["moves and cuts by word"] = { "one two three\23\27b\27d2\1\25 ", "two one 2 " },
    ["cuts to either end"] = { "abcd\2\11\2\21x", "xc" },
    ["recalls history and keeps the draft"] = { "first\rdraft\27[A\27[A\27[B!", "draft!" },
    ["completes a command and a name"] = { "x\3/gra\tal\t\1 ", " /grant alice " },
    ["completes a mention"] = { "hi @A\t", "hi @alice " },
    ["takes a paste as text, not as keys"] = { "\27[200~a\r\n/panic\r\3\27OQ\tb\r\27[201~", "a\n/panic\n\tb" },
  }) do
    it(name, function()
      local stage <close> = Stage.new()
      stage:join("alice"):type(case[1] .. "\rend\r"):see("│ end")
      local messages = said(stage)
      assert.equal(case[2], messages[#messages - 1])
    end)
  end

  it("echoes no secret command's words, in any case or under a subcommand", function()
    local stage <close> = Stage.new()
    stage.room.commands:add({
      name = "vault set",
      secret = true,
      run = function()
        return "Stored."
      end,
    })
    local alice = stage:join("alice"):type("/PASSWORD hunter1\r/vault set hunter2\r"):see("Stored.")
    assert.is_false(alice:has("hunter"))
    alice:see("│ /password"):see("│ /vault set")
  end)

  it("lists what Tab cannot choose between", function()
    local stage <close> = Stage.new()
    stage:join("alice"):type("/wh\t"):see("/who /why")
  end)

  it("refuses a paste that is too large, and keeps the line", function()
    local stage <close> = Stage.new()
    local alice = stage:join("alice")
    alice:type("kept\27[200~" .. ("x"):rep(70000) .. "\27[201~"):see("holds 64 KiB at most"):see("› kept\n")
  end)
end)

describe("driving", function()
  it("sends the shell every key but the way out", function()
    local stage <close> = Stage.new():start()
    local alice = stage:join("alice"):type("/drive\r"):see("DRIVING")
    local keys = "a\3\16\4\t\r\27[A\27OP\27[5~\27[18~\27b\xff\27"
    alice:type(keys)
    stage:reads(keys)
    alice:type("\29hi"):see("› hi")
    stage:reads("")
  end)

  it("mirrors the program's modes, and gives it pastes and the mouse as it asks", function()
    local stage <close> = Stage.new():start()
    local alice, bob = stage:join("alice"):press("f2"):see("DRIVING"), stage:join("bob")
    alice:type("\27[200~a\27OQ\27[201~\27[<0;5;3M")
    stage:reads("a\27OQ")
    stage:print("\27[?1;1002;1006;2004hready")
    alice:see("ready"):type("\27[200~a\27[201~\27[<0;5;3M\27[<0;5;22M")
    stage:reads("\27[200~a\27[201~\27[<0;5;2M")
    assert.same({ true, 1002 }, { alice.screen:modes().application_cursor, alice.screen:modes().mouse })
    assert.is_false(bob:see("ready").screen:modes().application_cursor)
  end)

  it("ends at a revoke, and the keys in flight reach neither shell nor chat", function()
    local stage <close> = Stage.new():start()
    local bob = stage:join("bob")
    stage.room.acl:give("bob", "drive")
    bob:press("f2"):see("DRIVING"):type("pass")
    stage:reads("pass")
    stage.room.acl:take("bob", "drive")
    bob:type("word\r"):lose("DRIVING")
    stage:reads("")
    assert.same({}, said(stage))
  end)

  describe("sends a line's further letters straight to the shell, until", function()
    for change, make in pairs({
      ["a revoke"] = function(stage)
        stage.room.acl:take("bob", "drive")
      end,
      ["a new policy"] = function(stage)
        stage.room.policy.hooks = tables.merge(stage.room.policy.hooks, {
          terminal = function(request)
            return request.action == "view"
          end,
        })
      end,
      ["another takes the keyboard"] = function(stage)
        local alice = stage.room:join({ name = "alice", owner = true }, function() end)
        assert.is_nil(stage.house.terminals:take(alice, stage.house.terminals.main))
      end,
      ["they turn to the chat"] = function(_, bob)
        bob:press("f2"):lose("DRIVING")
      end,
    }) do
      it(change, function()
        local stage <close> = Stage.new():start()
        local bob = stage:join("bob")
        stage.room.acl:give("bob", "drive")
        bob:press("f2"):see("DRIVING")
        wait("a letter to reach the shell with no turn of the loop", function()
          stage.typed = ""
          bob:type("a")
          return stage.typed == "a"
        end)
        make(stage, bob)
        bob:type("b")
        fiber.sleep(0.02)
        assert.equal("a", stage.typed)
      end)
    end
  end)
end)

describe("a question", function()
  local function ask(stage, options)
    return fiber.spawn(stage.room.ask, stage.room, "Really?", options)
  end

  it("takes one key from an owner who is not typing", function()
    local stage <close> = Stage.new():start()
    local alice, bob = stage:join("alice"), stage:join("bob")
    bob:press("f2"):see("You have asked alice")
    alice:see("Let bob drive?  y yes  n no"):type("y"):lose("Let bob")
    bob:see("DRIVING")
  end)

  it("is not answered by the next keys of an owner who is typing or driving", function()
    local stage <close> = Stage.new():start()
    local alice = stage:join("alice"):type("hello\r"):see("│ hello")
    local asking = ask(stage)
    alice:see("Really?  F7 yes  F8 no"):type("y"):see("› y"):press("f2"):see("DRIVING"):type("y")
    stage:reads("y")
    assert.is_false(asking.done)
    alice:press("f7")
    assert.is_true((asking:join()))
  end)

  it("does not move the words of a watcher who chatted on into the shell", function()
    local stage <close> = Stage.new():start()
    local alice, bob = stage:join("alice"), stage:join("bob")
    bob:press("f2"):see("You have asked"):type("please"):see("› please")
    alice:press("f7")
    bob:see("F2 takes the keyboard"):type("!"):see("› please!")
  end)

  it("masks a secret, and keeps it from the history", function()
    local stage <close> = Stage.new()
    local alice, asking = stage:join("alice"), ask(stage, { secret = true })
    alice:see("Really?"):type("hunter"):type("\27[200~2\27[201~"):see("› •••••••"):type("\r")
    assert.equal("hunter2", (asking:join()))
    alice:press("up"):type("x"):see("› x")
  end)

  it("keeps a half-typed secret masked when it runs out", function()
    local stage <close> = Stage.new()
    local alice, asking = stage:join("alice"), ask(stage, { secret = true })
    alice:see("Really?"):type("hun"):see("•••")
    asking:close()
    alice:type("ter2\r"):see("no longer open")
    assert.same({}, said(stage))
  end)
end)

describe("leaving", function()
  local function restored(viewer)
    viewer.running:ended()
    assert.same(term.screen(1, 2):modes(), viewer.screen:modes())
  end

  it("restores the terminal after /quit, a removal and a cancellation", function()
    local stage <close> = Stage.new():start()
    local alice, bob, carol = stage:join("alice"), stage:join("bob"), stage:join("carol")
    stage:print("\27[?1;1003;1004h\27=\27[?25l\27[5 qready")
    alice:press("f2"):see("DRIVING"):see("ready").running:cancel()
    bob:type("/quit\r")
    stage.room.members.carol:remove("You were removed.")
    tables.map({ alice, bob, carol }, restored)
    assert.equal("You were removed.", carol.screen:text():match("[^\n]+"))
    assert.same({ "alice" }, tables.keys(stage.room.members))
  end)

  it("asks the host first while a sandbox runs, and can discard it", function()
    local stage <close> = Stage.new():start()
    stage:runs({})
    local stops = 0
    stage.room.commands:add({
      name = "sbx stop",
      run = function()
        stops = stops + 1
        return stops > 1, "The sandbox was not stopped."
      end,
    })
    local alice = stage:join("alice", { hosts = true })
    alice:type("\4"):see("y close  n stay  d discard the sandbox"):type("n"):lose("Close the room?")
    alice:type("/quit\r"):see("Close the room?"):type("d"):see("The sandbox was not stopped.")
    alice:type("\4"):see("Close the room?"):type("d")
    restored(alice)
  end)

  it("promises only what will happen to the sandbox", function()
    local stage <close> = Stage.new():start()
    local alice = stage:join("alice", { hosts = true })
    for fate, sandbox in pairs({
      ["is set aside"] = {},
      ["are fetched"] = { cloned = true },
      ["sleeps until"] = { sleeps = true },
    }) do
      stage:runs(sandbox)
      alice:type("\4"):see(fate):see("n stay"):type("n"):lose("Close the room?")
    end
  end)

  it("returns the reason for a refusal, and leaves the terminal alone", function()
    local stage <close> = Stage.new()
    stage:join("bob")
    local second = Viewer.join(stage.house, { name = "bob" })
    assert.same({ nil, "the name bob is taken; pick another" }, { second.running:join() })
    assert.equal(0, second.bytes)
  end)
end)

describe("a user's theme and keys", function()
  local function with_config(files)
    local folder, old, path = fs.scratch(), os.getenv("XDG_CONFIG_HOME"), package.path
    local allowed = modules.users_allowed
    uv.os_setenv("XDG_CONFIG_HOME", folder.path)
    for kind, source in pairs(files) do
      assert(fs.write(assert(fs.mkdir(folder.path .. "/hh/" .. kind)) .. "/default.lua", source))
    end
    modules.users_allowed = false
    modules.allow_users()
    return fiber.defer(function()
      local _ <close> = folder
      modules.users_allowed, package.path = allowed, path
      package.loaded["themes.default"], package.loaded["keys.default"] = nil, nil
      return old and uv.os_setenv("XDG_CONFIG_HOME", old) or uv.os_unsetenv("XDG_CONFIG_HOME")
    end)
  end

  it("lie over hh's own", function()
    local _ <close> = with_config({
      themes = "return { border = { fg = 99 } }",
      keys = 'return { always = { f2 = false, ["ctrl-g"] = "drive" }, chat = { f4 = "/who" } }',
    })
    local stage <close> = Stage.new():start()
    local alice = stage:join("alice"):see("Ctrl-G drive"):press("f4"):see("alice: owner")
    assert.same({ "─", term.style({ fg = 99 }) }, { alice.screen:cell(1, 1) })
    alice:type("\7"):see("DRIVING"):press("f2")
    stage:reads(Viewer.KEYS.f2)
  end)

  it("are reported when broken, and the screen still works", function()
    local _ <close> = with_config({ themes = 'return { border = { fg = "red" } }', keys = "return {" })
    local stage <close> = Stage.new()
    stage:join("alice"):see("themes/default.lua"):see("#rrggbb"):see("keys/default.lua")
  end)
end)
