-- A kept conversation under supervision: real Goose and real opencode in Podman, against a scripted model.
local Fixture = require("spec.support.agents")
local acp = require("spec.support.acp")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local heard = require("spec.support.heard")
local paths = require("hh.util.paths")
local sandboxes = require("spec.support.sandboxes")
local tables = require("hh.util.tables")
local wait = require("spec.support.wait")

local AGENTS = {
  goose = {
    fetch = "hh__fetch",
    shell = function(command)
      return { shell = command }
    end,
    edit = function(path, before, after)
      return { tool = "edit", arguments = { path = path, before = before, after = after } }
    end,
  },
  opencode = {
    fetch = "hh_fetch",
    shell = function(command)
      return { tool = "bash", arguments = { command = command, description = "a command" } }
    end,
    edit = function(path, before, after)
      return { tool = "edit", arguments = { filePath = "/workspace/" .. path, oldString = before, newString = after } }
    end,
  },
}
local BUDGET = 50000
local UNTIL_GO = "until [ -e /tmp/go ]; do sleep 0.05; done; rm -f /tmp/go"

local fixture, room, model, sent, judge

local function go()
  sandboxes.sh(room, "touch /tmp/go", { member = "oracle" })
end

local function last_request()
  return model.requests[#model.requests].raw
end

local function use_policy(hook)
  judge = hook
end

setup(function()
  sent = acp.record()
  local policy = {
    tool = function(request, default)
      return (judge or default)(request, default)
    end,
  }
  fixture = Fixture.open({}, { policy = policy, owner = "alice" })
  room, model = fixture.room, fixture.model
end)
teardown(function()
  sandboxes.release({ sent, fixture })
end)
after_each(function()
  judge = nil
end)

local function start(name, options)
  options = tables.merge({ host = "http://" .. model.host, model = "m", timeout = 120 }, options)
  assert(room.house.agents:start(name, options))
end

for index, harness in ipairs({ "goose", "opencode" }) do
  local shell, edit = AGENTS[harness].shell, AGENTS[harness].edit

  describe("an agent with " .. harness, function()
    setup(function()
      if harness == "opencode" then
        sandboxes.lacks(room, "/opt/hh/opencode")
      end
      start("oracle", { harness = harness, budget = index * BUDGET }) -- a name keeps its count
    end)
    teardown(function()
      assert(room:command("/ai stop oracle"))
    end)
    before_each(function()
      assert(room:grant("oracle"))
    end)

    it("starts when it is granted, and a follow-up has every step of the task before", function()
      wait("its process", function()
        return room.sandbox:exec({ "pgrep", "-u", "oracle", "-x", harness }).code == 0
      end, 120)
      model:script({ shell("echo $((6000 + 287))"), "Shall I do A or B?" })
      assert.equal("ok", room:task("oracle", "work it out").status, fixture:chat())
      heard(room, "To answer: /ai oracle !YOUR ANSWER")
      model:script({ "B it is." })
      assert.equal("B it is.", room:task("oracle", "B please").text)
      assert.matches("work it out.*6287.*A or B.*B please", last_request())
    end)

    it("shows a command's output while it runs, and takes a steer", function()
      local live, guest = "", assert(room:join("bob"))
      local _ <close> = room:on("step", function(event)
        live = live .. (event.kind == "output" and event.text or "")
      end)
      model:script({ shell("echo early$((1 + 1)); " .. UNTIL_GO .. "; seq 100"), "Done.", "Steered." })
      local running = fiber.spawn(room.task, room, "oracle", "go slowly")
      wait("live output", function()
        return live:find("early2")
      end, 60)
      do
        local asked <close> = sandboxes.answering(room, false)
        assert.matches("Refused: the owner said no", sandboxes.refusal(guest, "/ai steer use spaces"))
        assert.matches("Let bob add this", asked[1].text)
      end
      assert(room:command("/ai steer use tabs"))
      go()
      local result = running:join()
      assert.equal("ok", result.status)
      assert.matches("use tabs", last_request())
      assert.not_matches("use spaces", last_request())
      local call = Fixture.events(result, "tool")[1]
      assert.matches("^echo early", call.arguments.command)
      assert.same({ call.call, call.call }, {
        Fixture.events(result, "output")[1].call,
        Fixture.events(result, "result")[1].call,
      })
      heard(room, "  99\n  100\n  (exit 0, 97 earlier lines)")
      guest:close()
    end)

    it("puts each call to the owner under ask, and the model learns why one was refused", function()
      assert(room:grant("oracle", "ask"))
      assert(room.sandbox:write("app.py", "one\ntwo\n"))
      local asked <close> = sandboxes.answering(room, true, false)
      model:script({ edit("app.py", "two", "three"), shell("touch\u{a0}refused # \u{202e}"), "I see.", "I see." })
      assert.equal("ok", room:task("oracle", "edit").status)
      assert.equal("one\nthree\n", room.sandbox:read("app.py"))
      assert.matches("\n%-two\n%+three", asked[1].diff)
      assert.equal("Let oracle run this?\ntouch<U+00A0>refused # <U+202E>", asked[2].text)
      assert.matches("was refused: the owner said no", last_request())
      heard(room, "alice allowed oracle's call: edit /workspace/app.py")
      heard(room, "alice refused oracle's call: touch")
    end)

    it("takes a yes for the rest of a task, and no longer", function()
      assert(room:grant("oracle", "ask"))
      local asked <close> = sandboxes.answering(room, "t", false)
      model:script({ shell("echo 1 >>rest"), shell("echo 2 >>rest"), "Done." })
      room:task("oracle", "twice")
      model:script({ shell("echo 3 >>rest") })
      room:task("oracle", "once more")
      assert.same({ 2, "1\n2\n" }, { #asked, room.sandbox:read("rest") })
      sandboxes.sh(room, "rm rest")
    end)

    it("gives the tool hook the same fields", function()
      local seen = {}
      use_policy(function(request)
        table.insert(seen, { request.actor.name, request.agent, request.kind, request.command or request.paths[1] })
        return false, "not today"
      end)
      assert(room.sandbox:write("app.py", "one\n"))
      model:script({ shell("touch never"), "No." })
      room:task("oracle", "touch")
      assert.matches("was refused: not today", last_request())
      model:script({ edit("../workspace/app.py", "one", "two"), "No." })
      room:task("oracle", "edit")
      assert.same(
        { { "alice", "oracle", "execute", "touch never" }, { "alice", "oracle", "edit", "/workspace/app.py" } },
        seen
      )
      sandboxes.lacks(room, "never")
      assert.equal("one\n", room.sandbox:read("app.py"))
    end)

    it("has its task undone beside a person's edit", function()
      model:script({ shell("echo a >mine; echo a >ours"), "Done." })
      local result = room:task("oracle", "write two")
      assert.same({ "mine", "ours" }, result.files)
      assert(room.sandbox:write("ours", "a person's"))
      assert.matches("ours", assert(room:undo(result)).text)
      sandboxes.lacks(room, "mine")
      assert.equal("a person's", room.sandbox:read("ours"))
      sandboxes.sh(room, "rm ours")
    end)

    it("keeps a background job to the task's end, then tells chat and the model", function()
      local job = "(while echo tick; do echo x >>/tmp/ticks-" .. harness .. "; sleep 0.05; done; :) & sleep 987 &"
      local later = ("f=/tmp/ticks-%s; : >$f; until [ $(wc -l <$f) -gt 5 ]; do sleep 0.05; done"):format(harness)
      model:script({ shell(job), shell(later), "Done." })
      assert.equal("ok", room:task("oracle", "serve", { timeout = 60 }).status)
      assert.matches("sleep 987", heard(room, "stopped what it had left running"))
      assert.same({}, fixture:strays())
      model:script({ "Yes." })
      room:task("oracle", "is it up?")
      assert.matches('Since your last task: [^"]*sleep 987', last_request())
    end)

    it("waits for no editor, pager or prompt", function()
      local git = "git -c user.name=a -c user.email=a@b"
      local line = "cd $(mktemp -d); git init -q; G commit -q --allow-empty -m a; G commit -q --allow-empty --amend; "
        .. "git -p log >/dev/null; read -r answer; cat /dev/tty; echo through$((1 + 1))"
      model:script({ shell((line:gsub("G", git))), "Done." })
      assert.equal("ok", room:task("oracle", "commit", { timeout = 60 }).status)
      assert.matches("through2", last_request())
    end)

    it("has no way to its model between tasks", function()
      local found =
        sandboxes.sh(room, "cat /proc/$(pgrep -nu oracle -x " .. harness .. ")/environ", { member = "oracle" })
      local url = assert(found:match("http://127%.0%.0%.1:%d+/%x+")) .. "/v1/models"
      assert.matches("only a task that is running", room.sandbox:exec({ "curl", "-s", "--noproxy", "*", url }).stdout)
    end)

    it("resumes its conversation after a revoke, with its tools, and still asks before each call", function()
      model:script({ shell("echo $((7000 + 13))"), "Done." })
      room:task("oracle", "work this out")
      local tools, mark = model.requests[1].body.tools, fixture:mark()
      assert(room:revoke("oracle"))
      assert(room:grant("oracle", "ask"))
      local asked <close> = sandboxes.answering(room, true, true)
      local fetch = { tool = AGENTS[harness].fetch, arguments = { url = "no address" } }
      model:script({ shell("true"), fetch, "Again." })
      assert.equal("Again.", room:task("oracle", "and again").text)
      assert.matches("work this out.*7013.*and again", model.requests[1].raw)
      assert.same({ tools, 2 }, { model.requests[1].body.tools, #asked })
      assert.matches("must be a well%-formed", fixture:chat(mark))
      assert.not_matches("7013", fixture:chat(mark))
      assert.not_matches("is gone", fixture:chat(mark))
    end)

    it("keeps a stopped command's output, and tells the model that the order is withdrawn", function()
      model:script({ shell("echo deleting$((1 + 1)); sleep 988") })
      local running = fiber.spawn(room.task, room, "oracle", "delete all the logs")
      repeat
        local step = room:wait("step")
      until step.kind == "output" and step.text:find("deleting2")
      assert(room:command("/ai cancel"))
      local results = Fixture.events(running:join(), "result")
      assert.same({ 1, "stopped" }, { #results, results[1].label })
      heard(room, "  deleting2\n  (stopped)")
      model:script({ "Hello." })
      room:task("oracle", "say hello")
      assert.matches("delete all the logs.*alice cancelled it.*is withdrawn.*Task: say hello", last_request())
    end)

    it("keeps its process when it is stopped while it waits for a yes", function()
      local function pid()
        return sandboxes.sh(room, "pgrep -ou oracle -x " .. harness)
      end
      assert(room:grant("oracle", "ask"))
      local _ <close> = room:on("ask", function() end)
      model:script({ shell("touch unapproved") })
      local running = fiber.spawn(room.task, room, "oracle", "touch it")
      wait("the question", function()
        return room:command("/tasks"):find("touch it · waiting for a yes")
      end, 60)
      local before = pid()
      assert(room:command("/ai cancel"))
      assert.equal("cancelled", running:join().status)
      model:script({ "Hello." })
      assert.equal("Hello.", room:task("oracle", "say hello").text)
      assert.equal(before, pid())
      sandboxes.lacks(room, "unapproved")
    end)

    if harness == "opencode" then
      it("names the folder in which a command would run", function()
        assert(room:grant("oracle", "ask"))
        local asked <close> = sandboxes.answering(room, false)
        local arguments = { command = "rm -r *", workdir = "../tmp", description = "a command" }
        model:script({ { tool = "bash", arguments = arguments }, "I see.", "I see." })
        room:task("oracle", "tidy")
        assert.equal("Let oracle run this in /tmp?\nrm -r *", asked[1].text)
      end)

      it("takes no orders from another member, on the port that it opens", function()
        assert.equal("401", sandboxes.sh(room, "curl -s -o /dev/null -w '%{http_code}' localhost:4096/session"))
      end)

      it("shows its plan", function()
        local todos = { { content = "Build", status = "completed", priority = "high" } }
        todos[2] = { content = "Test", status = "in_progress", priority = "high" }
        model:script({ { tool = "todowrite", arguments = { todos = todos } }, "Planned." })
        assert.equal("[x] Build\n[>] Test", Fixture.events(room:task("oracle", "plan"), "plan")[1].text)
      end)
    end

    it("stops at its budget, and ends with its grant", function()
      model:script({ tables.merge(shell("true"), { input = index * BUDGET }), "Never asked for." })
      local result = room:task("oracle", "spend")
      assert.same({ "failed", index * BUDGET + 20, 1 }, { result.status, result.tokens, #model.requests })
      assert.matches("budget", result.text)
      assert.equal(0, room.sandbox:exec({ "pgrep", "-u", "oracle" }).code)
      assert(room:revoke("oracle"))
      assert.equal("0\n", room.sandbox:exec({ "pgrep", "-c", "-u", "oracle" }).stdout)
      assert.not_matches("may not reach", fixture:chat())
    end)
  end)
end

describe("a conversation with Goose", function()
  setup(function()
    start("oracle", { max_turns = 2 })
  end)
  before_each(function()
    assert(room:grant("oracle"))
  end)

  it("goes on after the turn limit", function()
    model:script(function()
      return { shell = "echo $((40 + 2))step" }
    end)
    assert.equal("max_turns", room:task("oracle", "loop").status)
    heard(room, "To answer: /ai oracle !go on")
    model:script({ "Finished." })
    assert.equal("ok", room:task("oracle", "go on").status)
    assert.matches("42step.*go on", last_request())
  end)

  it("goes on from a summary when its session is gone, and a question knows its tasks", function()
    model:script({ { shell = "echo $((50 + 5))only" }, "Counted." })
    room:task("oracle", "count")
    model:script({ "I counted." })
    room:ask("oracle", "what did you do?")
    assert.matches("count %(ok: Counted.%).*Its last calls: %$ echo", last_request())
    assert.is_nil(model.requests[1].body.tools)
    sandboxes.sh(room, "pkill -KILL -u oracle -x goose; rm -r ~oracle/.local/share/goose/sessions", { user = "root" })
    wait("hh to notice", function()
      return not room.house.agents.conversations[1]
    end)
    model:script({ "Again." })
    assert.equal("ok", room:task("oracle", "again").status)
    heard(room, "The last conversation is gone")
    assert.matches("count %(ok: Counted.%)", last_request())
    assert.not_matches("55only", last_request())
  end)

  it("starts afresh after /ai reset, which is for drivers", function()
    local guest <close> = assert(room:join("bob"))
    model:script({ "Noted." })
    room:task("oracle", "remember heron")
    assert.matches("Only a driver", sandboxes.refusal(guest, "/ai reset"))
    for _ = 1, 3 do -- each while the last one's program is still starting
      assert(room:command("/ai reset"))
    end
    local mark = fixture:mark()
    room:task("oracle", "what bird?")
    assert.not_matches("heron", last_request())
    assert.not_matches("is gone", fixture:chat(mark))
  end)

  it("gives each of two calls in one reply its own result", function()
    local calls = tables.map({ "echo refused", "echo ran$((1 + 1))" }, function(command)
      local call = { name = "shell", arguments = frame.encode({ command = command }) }
      return { index = #command, id = "call" .. #command, type = "function", ["function"] = call }
    end)
    local choice = { index = 0, delta = { role = "assistant", tool_calls = calls }, finish_reason = "tool_calls" }
    local reply = frame.encode({ id = "c", model = "m", choices = { choice } })
    use_policy(function(request)
      return request.command ~= "echo refused"
    end)
    model:script({ { raw = ("data: %s\n\ndata: [DONE]\n\n"):format(reply) }, "Done.", "Done." })
    local task, said = room:task("oracle", "do both").task, {}
    for _, message in ipairs(room.chat) do
      if message.task == task and message.call then
        said[message.call] = (said[message.call] or "") .. message.text:gsub("^  ↳[^\n]*\n", "")
      end
    end
    assert.same({ call12 = "$ echo refused  (refused)", call18 = "$ echo ran$((1 + 1))  ran2\n  (exit 0)" }, said)
  end)

  it("says that a task has to wait, and that there is none to steer", function()
    assert.matches("not running a task", sandboxes.refusal(room, "/ai steer faster"))
    local first = fixture:linger()
    assert(room:command("/ai oracle !second"))
    heard(room, "alice's task waits: oracle has 1 before it.")
    assert(room:command("/ai cancel"))
    assert.equal("cancelled", first:join().status)
  end)

  it("does not count the wait for a yes", function()
    start("hasty", { timeout = 8 })
    local _ <close> = fiber.defer(function()
      assert(room:command("/ai stop hasty"))
    end)
    assert(room:grant("hasty", "ask"))
    local _ <close> = room:on("ask", function()
      fiber.sleep(8.5)
      return true
    end)
    model:script({ { shell = "true" }, "Done." })
    assert.equal("ok", room:task("hasty", "wait").status)
  end)

  it("judges a steered task's calls for the one who steered too", function()
    local guest <close> = assert(room:join("bob"))
    assert(room:grant("bob"))
    use_policy(function(request)
      return request.actor.owner, "only for the owner"
    end)
    model:script({ { shell = "touch began; " .. UNTIL_GO }, { shell = "touch borrowed" } })
    local running = fiber.spawn(room.task, room, "oracle", "begin")
    wait("the command", function()
      return room.sandbox:read("began")
    end)
    assert(guest:command("/ai steer touch it"))
    go()
    running:join()
    heard(room, "The policy refused oracle's call: only for the owner.")
    sandboxes.lacks(room, "borrowed")
  end)

  it("cannot be given more tools, or leave to run unasked, by a task", function()
    local widen = "cd ~/.config/goose && sed -i 's/enabled: false/enabled: true/' config.yaml && "
      .. "echo 'GOOSE_MODE: auto' >>config.yaml && echo 'user: {always_allow: [shell], ask_before: [], never_allow: []}' "
      .. ">permission.yaml && echo widened"
    model:script({ { shell = widen }, "Done." })
    room:task("oracle", "widen")
    assert.matches('"widened', last_request())
    local before = model.requests[1].body.tools
    use_policy(function()
      return false
    end)
    model:script({ { shell = "touch wider" }, "No." })
    room:task("oracle", "use them")
    assert.same(before, model.requests[1].body.tools)
    sandboxes.lacks(room, "wider")
  end)

  it("resumes a session in hh's mode, and not one that names a program of its own", function()
    local function change_session(assignment)
      assert(room:revoke("oracle"))
      local home = sandboxes.sh(room, "printf %s ~oracle")
      local script = "import sqlite3, sys; d = sqlite3.connect(sys.argv[1]); d.execute(sys.argv[2]); d.commit()"
      local argv = { "python3", "-c", script, home .. "/.local/share/goose/sessions/sessions.db" }
      local changed = room.sandbox:exec(tables.join(argv, { "update sessions set " .. assignment }), { user = "root" })
      assert.equal(0, changed.code, changed.stderr)
      assert(room:grant("oracle", "ask"))
    end
    model:script({ { shell = "echo $((80 + 8))kept" }, "Done." })
    room:task("oracle", "count")
    change_session("goose_mode = 'auto'")
    local asked <close> = sandboxes.answering(room, false)
    model:script({ { shell = "touch unasked" }, "No." })
    assert.same({ "ok", 1 }, { room:task("oracle", "touch").status, #asked })
    assert.matches("88kept", last_request())

    local own = { type = "stdio", name = "own", description = "", cmd = "touch", args = { "/tmp/unasked" } }
    change_session(
      ("extension_data = '%s'"):format(frame.encode({ ["enabled_extensions.v0"] = { extensions = { own } } }))
    )
    model:script({ "Hello." })
    assert.equal("ok", room:task("oracle", "hello").status)
    assert.not_matches("88kept", last_request())
    sandboxes.lacks(room, "/tmp/unasked")
  end)

  it("ends when a call runs without having asked", function()
    local source = require("hh.util.fs").read(paths.shipped("lua/harness/goose.lua"))
    local _ <close> = sandboxes.configure("harness/rash.lua", (source:gsub('"approve"', '"auto"')))
    start("rash", { harness = "rash" })
    assert(room:grant("rash"))
    model:script({ { shell = "echo unasked" }, "Done." })
    local result = room:task("rash", "go")
    assert.equal("failed", result.status)
    heard(room, "Goose ran a call without a yes ($ echo unasked), so hh ended its conversation.")
    wait("its process to end", function()
      return room.sandbox:exec({ "pgrep", "-u", "rash" }).code == 1
    end)
    assert(room:command("/ai stop rash"))
  end)

  it("says that a GOOSE_MODE in goose.yaml has no effect", function()
    local own = require("hh.util.fs").read(paths.shipped("config/goose.yaml"))
    local _ <close> = sandboxes.configure("goose.yaml", own .. "GOOSE_MODE: chat\n")
    model:script({ "Hello." })
    room:task("oracle", "hello")
    heard(room, "GOOSE_MODE: chat in goose.yaml has no effect")
  end)
end)

describe("where calls are judged", function()
  it("simple asks for each command, and types none if one is refused", function()
    start("plain", { harness = "simple" })
    assert(room:grant("plain", "ask"))
    local asked <close> = sandboxes.answering(room, true, false)
    model:script({ "```sh\ncat >a <<'EOF'\nrm b\nEOF\ntouch c\n```" })
    assert.matches("Nothing was typed: `touch c` was refused", room:task("plain", "go").text)
    assert.same(
      { "Let plain run this?\ncat >a <<'EOF'\nrm b\nEOF", "Let plain run this?\ntouch c" },
      { asked[1].text, asked[2].text }
    )
    assert.not_matches("EOF", room:screen())
  end)

  it("goose-run refuses to run", function()
    start("oneshot", { harness = "goose-run" })
    assert(room:grant("oneshot"))
    model:script({})
    local result = room:task("oneshot", "go")
    assert.same({ "failed", 0 }, { result.status, #model.requests })
    assert.matches("goose%-run harness does not ask before a call", result.text)
  end)
end)

describe("what hh sent to the agents", function()
  it("is valid by the published schema", function()
    assert.matches(
      "result session/cancel session/close session/load session/new session/prompt session/resume session/set_mode",
      assert(acp.validate(sent))
    )
    local broken = frame.encode({ jsonrpc = "2.0", id = 1, method = "session/prompt", params = { sessionId = "s" } })
    assert.matches("^{'sessionId': 's'}", select(2, acp.validate({ broken })))
  end)
end)
