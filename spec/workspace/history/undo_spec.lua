-- /diff and /undo around real tasks.
local Fixture = require("spec.support.agents")
local Model = require("spec.support.model")
local Viewer = require("spec.support.viewer")
local fiber = require("hh.async.fiber")
local has_detached = require("hh.workspace.history.detached")
local hh = require("hh")
local sandboxes = require("spec.support.sandboxes")
local service = require("hh.workspace.git.service")
local wait = require("spec.support.wait")

local has, sh, refusal, told = sandboxes.has, sandboxes.sh, sandboxes.refusal, sandboxes.told

describe("Goose's task in Podman", function()
  local fixture, room
  local function run(script, options)
    fixture.model:script({ { shell = script }, "Done." })
    return room:task("oracle", "do it", options)
  end

  setup(function()
    fixture = Fixture.open({ oracle = { drive = true }, typist = { harness = "simple", drive = true } })
    room = fixture.room
  end)
  before_each(function()
    sh(room, "find . -mindepth 1 -delete", { user = "root" })
  end)
  teardown(function()
    fixture:close()
  end)

  it("ends with what changed, which a script can read and undo, and undo again", function()
    assert.equal("No task has changed a file in this sandbox.", refusal(room, "/undo"))
    sh(room, "seq 3 >app; echo old >gone")
    local result = run("sed -i s/2/two/ app; rm gone; seq 4 >new")
    assert.equal("3 files, +5 −2 · /diff · /undo", room.chat[#room.chat].text)
    assert.same({ "ok", { "app", "gone", "new" } }, { result.status, result.files })
    assert.is_true(result.tokens > 0 and math.type(result.seconds) ~= nil)
    has(result.diff, "--- a/app\n+++ b/app\n@@ -1,3 +1,3 @@\n 1\n-2\n+two\n 3\n")
    assert.same({ {}, "" }, { run("cat app").files, room:ask("oracle", "why?").diff })
    has(room:command("/diff"), ("oracle's task %d: 3 files, +5 −2\ndiff --git"):format(result.task))

    sh(room, "echo mine >>new")
    local undone = assert(room:undo(result))
    assert.same(
      { { "app", "gone" }, { { path = "new", reason = "it was changed since" } } },
      { undone.files, undone.left }
    )
    has(undone.text, "Put back: app, gone.\nLeft alone: new (it was changed since).\n/undo ")
    has(told(room), ("undid part of oracle's task %d (2 files)"):format(result.task))
    assert.equal("1 2 3 old 1 2 3 4 mine", sh(room, "echo $(cat app gone new)"))
    run("true")
    has(fixture.model.requests[1].raw, "Put back: app, gone.")

    sh(room, "seq 4 >new")
    has(room:command("/undo"), "Deleted: new.\nCheckpoints do not cover ignored files")
    for _, again in ipairs({ "/undo %d yes", "/undo %d ." }) do
      has(refusal(room, again:format(result.task)), "undone already")
    end
    has(room:command("/undo"), "Changed again: app, new.\nDeleted: gone.")
    has(room:command("/redo"), "Nothing was changed.")
    assert.equal("1 two 3", sh(room, "test ! -e gone; echo $(cat app)"))
  end)

  it("shows and drops parts, undoes once for two presses, and names what is not covered", function()
    sh(room, "seq 30 >a; echo '*.log' >.gitignore")
    local id = run([[sed -i 's/^2$/two/; s/^29$/late/' a; printf 'x\r\n\033\n' >'b c']]).task
    has(room:command(("/diff %d 'b c'"):format(id)), "1 file, +2 −0")
    has(room.changes:diff(id, { "b c" }), "+x\r\n+\27\n")
    has(refusal(room, ("/undo %d nothing"):format(id)), "did not change nothing")
    has(room:command(("/undo hunk %d a 1"):format(id)), "Put back: a.")
    has(room:command(("/undo %d 'b c'"):format(id)), "Deleted: b c.")
    has(room:command("/diff"), "1 file, +1 −1")
    fiber.map({ 1, 2 }, function()
      return room:command(("/undo %d ."):format(id)) or true
    end)
    assert.equal(sh(room, "seq 30"), sh(room, "cat a"))
    has(room:command("/diff all a"), "All changes: 1 file, +30 −0")
    run("echo 1 >out.log")
    assert.equal("Changed, and not covered: out.log (ignored).", room.chat[#room.chat].text)
  end)

  it("lacks what a person wrote while the model thought, and keeps from a script what is uncertain", function()
    sh(room, "seq 20 >a")
    local replies =
      { { shell = "sed -i s/^2$/agent/ a" }, { shell = "touch started; until [ -e go ]; do sleep 0.05; done" } }
    fixture.model:script(function()
      if #replies == 1 then
        -- Goose asks its model again without waiting for hh, to which a write before its checkpoint is uncertain.
        wait("the checkpoint after the first call", function()
          return select(2, next(room.house.checkpoints.watched)).record.calls == 0
        end, 60)
        sh(room, "sed -i s/^10$/person/ a")
      end
      return table.remove(replies, 1) or "Done."
    end)
    local running = fiber.spawn(room.task, room, "oracle", "do it")
    wait("the second call", function()
      return room.sandbox:read("started")
    end, 60)
    sh(room, "touch go")
    local result = running:join()
    assert.not_matches("person", result.diff)
    assert.same({ "started" }, room.changes:of(result).uncertain)
    has(room:undo(result).text, "Put back: a.\nLeft alone: started (someone else may have changed it too).")
    assert.same({ "started" }, room:undo(result, "yes").files)
    assert.equal("2\nperson", sh(room, "sed -n '2p;10p' a"))
  end)

  it("is uncertain while a person pushes into the workspace, and not while one only fetches", function()
    sh(room, "git init -q")
    local _ <close> = assert(room:join("carol"))
    assert(room:grant("carol"))
    for server, uncertain in pairs({ ["upload-pack"] = {}, ["receive-pack"] = { "receive-pack" } }) do
      local serving <close> =
        assert(service.start(room.house.broker:current(), "carol", { server = server, path = "" }))
      assert.same(uncertain, room.changes:of(run("touch " .. server)).uncertain)
      assert.is_true(serving:is_running())
      serving.stdin:write("0000")
      serving:wait()
    end
  end)

  it("is not uncertain for a job of hh's own in a person's account", function()
    local argv = { "sh", "-c", "sleep 600 & wait" }
    local _ <close> = assert(room.house.broker:current():spawn(argv, { member = "dora", plain = true }))
    sh(room, "echo 1 >shared")
    assert.same({}, room.changes:of(run("echo 2 >shared")).uncertain)
  end)

  it("may be seen by anyone, and undone by drivers alone", function()
    run("echo hi >file")
    local bob <close> = assert(room:join("bob"))
    has(bob:command("/diff"), "+hi")
    has(refusal(bob, "/undo"), "for drivers")
    has(refusal(bob, "/diff last"), "Usage: /diff [TASK|all] [PATH…]")
    has(refusal(bob, "/diff 999"), "Task 999 changed no file")
    assert(room:grant("bob"))
    assert.same({ "file" }, bob:undo().files)
    has(refusal(room, "/undo"), "undone already")
  end)

  it("is undone at once at a screen, unless a person typed meanwhile", function()
    local screen <close> = Viewer.join(room.house, { owner = true }, { rows = 40, cols = 100 }):see("F1")
    sh(room, "echo 1 >shared")
    run("echo 2 >shared")
    screen:type("/diff\r"):see("1 file, +1 −1 ─"):see("+2"):press("escape"):lose("+2")
    screen:type("/undo\r"):see("Put back: shared.")

    local running = fiber.spawn(run, "echo agent >>shared; touch ours; until [ -e notes ]; do sleep 0.05; done")
    wait("the task's command", function()
      return room.sandbox:read("ours")
    end, 60)
    assert(room:type("echo person >>shared; echo mine >notes\n"))
    assert.same({ "ours", "shared" }, running:join().files)
    screen:type("/undo\r"):see("Someone else may have written"):see("-person"):press("escape"):lose("-person")
    assert.equal("1\nagent\nperson", sh(room, "cat shared"))
    screen:type("/undo\r"):see("-person"):type("y"):see("Deleted: ours.")
    assert.equal("1\nmine", sh(room, "cat shared notes"))
  end)

  it("is uncertain while a person's shell has a job in the background, or has let go of one", function()
    local count = 0
    local function type_and_wait(line, jobs)
      count = count + 1
      assert(room:type(("%s\necho typed-$((%d))\n"):format(line, count)))
      wait("the prompt", function()
        local screen = room.house.terminals.main.screen
        return screen:text():find("typed%-" .. count) and screen:modes().jobs == jobs and not screen:modes().busy
      end, 60)
    end
    local job = "until [ -e ours ]; do sleep 0.05; done; echo person >>shared"
    for index, line in ipairs({ "(%s) &", "wait; (%s) & disown", "setsid -f sh -c '%s'" }) do
      sh(room, "rm -f ours alone; echo 1 >shared")
      type_and_wait(line:format(job), index == 1)
      local result = run("touch ours; until grep -q person shared; do sleep 0.05; done")
      assert.same({ "ours", "shared" }, room.changes:of(result).uncertain)
    end
    wait("the last job's end", function()
      return not has_detached(room.house.broker:current())
    end, 60)
    assert.same({}, room.changes:of(run("touch alone")).uncertain)
  end)

  it("has its files when it is cut short, and a warning if it removed a repository", function()
    sh(room, "git init -q")
    local running = fiber.spawn(run, "rm -rf .git; echo 1 >half; sleep 988")
    wait("the task's command", function()
      return room.sandbox:read("half")
    end, 60)
    assert(room:command("/ai cancel oracle"))
    local result = running:join()
    assert.same({ "cancelled", { "half" } }, { result.status, result.files })
    has(told(room), ("oracle's task %d removed: .git. /undo"):format(result.task))
    has(room:undo(result).text, "Deleted: half.\nPut back in git: .git.")
    result = run("sleep 988", { timeout = 1 })
    assert.equal("cancelled", result.status)
    has(result.text, "timed out after 1 s")
  end)

  it("is the same with the simple harness, whose commands run after it has typed them", function()
    fixture.model:script({ "```sh\necho 1 >a\nsleep 0.3; echo 2 >b\n```" })
    assert.same({ "a", "b" }, room:task("typist", "do it").files)
    fixture.model:script({ "```sh\nread -r line; echo $line >late\n```" })
    assert.same({}, room:task("typist", "do it").files)
    local hearing = fiber.spawn(room.wait, room, "message", nil, 20)
    assert(room:type("now\n"))
    assert.equal("1 file, +1 −0 · /diff · /undo", hearing:join().text)
    assert.same({ "late" }, room:undo(nil, "yes").files)
  end)
end)

describe("a task on the local backend", function()
  local model, room
  local function run(script)
    model:script({ ("```sh\n%s\n```"):format(script) })
    return room:task("oracle", "do it")
  end

  setup(function()
    model = Model.start()
    local oracle = { host = model.host, model = "m", harness = "simple", drive = true }
    room = hh.room({ name = sandboxes.unique(), sandbox = { backend = "local" }, agents = { oracle = oracle } })
  end)
  teardown(function()
    room:close()
    model:close()
  end)

  it("has its diff and its undo, until the sandbox goes", function()
    local result = run("umask 77; echo hello >greeting")
    has(result.diff, "+hello\n")
    assert.same({ "greeting" }, room:undo(result.task).files)
    assert.equal("", sh(room, "ls -A"))
    assert(room:command("/sbx stop") and room:command("/sbx local"))
    has(select(2, room:undo(result)), "changed no file in this sandbox")
  end)

  it("runs with no checkpoint only after a yes", function()
    sh(room, "head -c 2000000 /dev/zero | tr '\\0' x >.gitignore")
    local answers = { "stop", false, true }
    local _ <close> = room:on("ask", function()
      local answer = table.remove(answers, 1)
      if answer ~= "stop" then
        return answer
      end
      room:command("/ai cancel")
    end)
    assert.equal("cancelled", run("echo stopped >file").status)
    has(refusal(room, "/undo"), "No task has changed a file")
    has(run("echo refused >file").text, "could not have been undone (the workspace's ignore files are too large)")
    assert.same({}, model.requests)
    has(refusal(room, "/undo"), "No task has changed a file")
    assert.same({ "ok", "ok" }, { run("echo anyway >file").status, run("echo again >file").status })
    assert.matches(
      "so oracle's task %d+ cannot be undone: the workspace's ignore files are too large%.\n.*%$ echo anyway",
      told(room)
    )
    assert.matches("^Task %d+ has no checkpoints", refusal(room, "/undo"))
  end)
end)
