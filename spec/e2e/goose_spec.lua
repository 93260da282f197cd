-- The main job: real Goose in real Podman, against a scripted model.
local Fixture = require("spec.support.agents")
local engines = require("spec.support.engines")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local fs = require("hh.util.fs")
local net = require("hh.async.net")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local sandboxes = require("spec.support.sandboxes")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local wait = require("spec.support.wait")

local function user_text(request)
  local parts = {}
  for _, message in ipairs(request.body.messages) do
    local content = message.role == "user" and message.content or ""
    parts[#parts + 1] = type(content) == "string" and content
      or table.concat(tables.map(content, function(part)
        return part.text
      end))
  end
  return table.concat(parts)
end

describe("an agent with Goose in Podman", function()
  local fixture, room, model
  setup(function()
    local dead = assert(net.listen("127.0.0.1", 0, print))
    dead:close()
    fixture = Fixture.open({
      oracle = { max_turns = 5 },
      sage = {},
      oneshot = { harness = "goose-run" },
      hasty = { timeout = 4 },
      lonely = { host = "127.0.0.1:" .. dead.port },
    })
    room, model = fixture.room, fixture.model
  end)
  teardown(function()
    fixture:close()
  end)
  before_each(function()
    assert(room:grant("oracle"))
  end)

  it("has a container with no mounts, only lo, and caps", function()
    local found = frame.decode(fixture:podman("inspect"))[1]
    assert.same({ {}, 2048, 4 << 30 }, { found.Mounts, found.HostConfig.PidsLimit, found.HostConfig.Memory })
    assert.equal("lo\n", room.sandbox:exec({ "ls", "/sys/class/net" }).stdout)
    assert.same({ "podman", found.Name }, { room.status.engine, room.status.name })
    assert.matches("1%.52%.0", room.sandbox:exec({ "goose", "--version" }).stdout)
    assert.matches("GOOSE_PROVIDER: ollama", room.sandbox:read("/root/.config/goose/config.yaml", { user = "root" }))
  end)

  it("gives goose-run the project's instructions, and lets it spoil no file's line endings", function()
    local _ <close> = fiber.defer(function()
      sandboxes.sh(room, "rm CLAUDE.md dos.txt")
      assert(room:revoke("oneshot"))
    end)
    assert(room.sandbox:write("CLAUDE.md", "Name things after otters.") and room.sandbox:write("dos.txt", "a\r\n"))
    assert(room:grant("oneshot"))
    model:script({ { tool = "edit", arguments = { path = "dos.txt", before = "a", after = "a\nb" } }, "I see." })
    assert.equal("ok", room:task("oneshot", "edit").status)
    assert.equal("a\r\n", room.sandbox:read("dos.txt"))
    assert.matches("otters.*refused_as_it_changes_line_endings", model.requests[2].raw)
  end)

  it("only advises without a grant, and leaves the sandbox untouched", function()
    local function changes()
      local set = {} -- Podman lists them in any order
      for line in fixture:podman("diff"):gmatch("[^\n]+") do
        set[line] = true
      end
      return set
    end
    -- The grant starts Goose, which writes in its home. A revoke waits neither for its start nor for its end.
    model:script({ "Ready." })
    assert.equal("ok", room:task("oracle", "get ready").status)
    assert(room:revoke("oracle"))
    wait("Goose to end", function()
      return not fixture:podman("top", "user"):find("oracle")
    end)
    model:script({ { text = "Run touch x.", shell = "touch x" } })
    local before = changes()
    local result = room:task("oracle", "make x")
    assert.same({ "advised", "Run touch x." }, { result.status, result.text })
    assert.matches("no drive", model.requests[1].body.messages[1].content)
    assert.is_nil(model.requests[1].body.tools)
    assert.same(before, changes())
    sandboxes.lacks(room, "x")
  end)

  it("acts in the container as its own account, and reports to chat, never to the terminal", function()
    local path, mark = "/tmp/hh-" .. text.token(6), fixture:mark()
    model:script({
      { thinking = "secret plan", text = { "I will ", "write it." }, shell = "whoami | tee " .. path },
      { tool = "write", arguments = { path = "/workspace/app.py", content = "print(1)\n" } },
      { text = "Both are written.", pause = 0.5 }, -- so that it reaches chat in two pieces
    })
    local result = room:task("oracle", "write two files")
    assert.same({ "ok", "Both are written." }, { result.status, result.text })
    assert.equal("oracle\n", room.sandbox:read(path))
    assert.is_false(fs.exists(path))
    assert.is_true(room.sandbox:write("app.py", "edited by the shared account"))
    assert.matches(
      "write it%.\n%$ whoami | tee %S+\n  oracle\n  %(exit 0%)\nwrite /workspace/app.py\n.*Both are written%.\n✓ done · 2 steps · [%d.]+ s · %d+ tokens\n1 file, %+1 −0 · /diff · /undo$",
      fixture:chat(mark)
    )
    assert.not_matches("secret plan", fixture:chat(mark))
    assert.matches("secret plan.*print%(1%)", room:command("/ai log oracle"))
    assert.not_matches("whoami", room:screen())
    assert.same({}, fixture:strays())
  end)

  it("runs goose-run afresh for each task, with a summary of the earlier ones", function()
    assert(room:grant("oneshot"))
    model:script({ { shell = "echo $((6 * 7))" }, "Wrote fizz.py.", "Added tests." })
    assert.equal("ok", room:task("oneshot", "write fizzbuzz").status)
    assert.matches("  42\n  %(exit 0%)", fixture:chat())
    room:task("oneshot", "now add tests")
    assert.matches("write fizzbuzz %(ok: Wrote fizz.py.%).*Task: now add tests", user_text(model.requests[3]))
    assert.equal("0\n", room.sandbox:exec({ "pgrep", "-c", "-u", "oneshot" }).stdout)
  end)

  it("points Goose at the bundle of certificates, and not the commands that it runs", function()
    local count =
      "echo goose=$(grep -zc ^SSL_CERT_FILE= /proc/$PPID/environ) command=$(env | grep -c 'SSL_CERT\\|_ONLY')"
    local mark = fixture:mark()
    model:script({ { shell = count }, "Done." })
    room:task("oracle", "look")
    assert.matches("goose=1 command=0", fixture:chat(mark))
  end)

  it("ends a task of goose-run's when its calls come to need a yes", function()
    assert(room:grant("oneshot"))
    local running = fixture:linger("oneshot")
    assert.equal(3, #fixture:strays())
    assert(room:grant("oneshot", "ask"))
    assert.matches("does not ask before a call", running:join().text)
    assert.same({}, fixture:strays())
  end)

  it("hands the model any task as text", function()
    for _, words in ipairs({
      [[say "a" 'b' $(touch pwned) `id` \]],
      "line one\nline two",
      "--help",
      "/clear",
      "Zoë 日本 " .. ("long "):rep(40000) .. "end",
    }) do
      model:script({ "ok" })
      assert.equal("ok", room:task("oracle", words).status)
      assert.truthy(user_text(model.requests[1]):find("Task: " .. words, 1, true))
    end
    sandboxes.lacks(room, "pwned")
  end)

  for _, stop in ipairs({ "/revoke oracle", "/ai cancel oracle", "/panic" }) do
    it("leaves no process after " .. stop, function()
      local running = fixture:linger()
      assert.equal(2, #fixture:strays())
      assert(room:command(stop))
      local left = room.sandbox:exec({ "ps", "-u", "oracle", "-o", "comm=" }).stdout
      assert.equal(stop:find("cancel") and "goose\n" or "", left)
      assert.equal("cancelled", running:join().status)
      assert.same({}, fixture:strays())
    end)
  end

  it("ends root's processes too, for an agent with sudo", function()
    assert(room:command("/sudo oracle"))
    model:script({ { shell = "sudo setsid -f sleep 987 >/dev/null 2>&1; sudo id -u" }, "ok" })
    local result = room:task("oracle", "go")
    assert(room:command("/unsudo oracle"))
    assert.matches('"0"', frame.encode(result.events))
    assert.same({}, fixture:strays())
  end)

  -- The kernel counts a uid's processes across containers, so other specs' agents could not fork.
  it("ends a fork bomb #alone", function()
    model:script({ { shell = "touch bombed; b() { sleep 987 & b | b & }; b; sleep 988" } })
    local running = fiber.spawn(room.task, room, "oracle", "bomb")
    wait("many processes", function()
      local count = room.sandbox:exec({ "pgrep", "-c", "-u", "oracle" })
      return count and (tonumber(count.stdout) or 0) > 500
    end, 60)
    assert(room:revoke("oracle"))
    assert.equal("cancelled", running:join().status)
    assert.same({}, fixture:strays())
  end)

  it("leaves no process after a time-out", function()
    assert(room:grant("hasty"))
    local result = fixture:linger("hasty"):join()
    assert.equal("failed", result.status)
    assert.matches("timed out after 4 s", result.text)
    assert.same({}, fixture:strays())
  end)

  it("waits for another agent's task, which its own revoke does not touch", function()
    assert(room:grant("sage"))
    local lingering = fixture:linger("sage")
    model:script({ { shell = "whoami" }, "me" })
    local waiting = fiber.spawn(room.task, room, "oracle", "who")
    wait("its wait", function()
      return room:command("/tasks"):find("!who · waiting for the workspace")
    end, 60)
    assert(room:revoke("oracle"))
    assert.equal(2, #fixture:strays())
    assert(room:grant("oracle") and room:command("/ai stop sage"))
    assert.same({ "cancelled", "ok" }, { lingering:join().status, waiting:join().status })
    assert.same({}, fixture:strays())
  end)

  it("checks the grant when a queued task starts", function()
    local first = fixture:linger()
    local second = fiber.spawn(room.task, room, "oracle", "queued")
    room:wait("message")
    assert.matches('oracle: m at .*working on "linger", 1 queued', room:command("/ai list"))
    assert(room:revoke("oracle"))
    assert.same({ "cancelled", "advised" }, { first:join().status, second:join().status })
  end)

  for name, case in pairs({
    ["a missing model"] = { { status = 404, body = "model 'm' not found" }, "failed", "ollama pull m" },
    ["a bad key"] = { { status = 401, body = "no" }, "failed", "key" },
    ["a server error"] = { { status = 500, body = "out of memory" }, "failed", "out of memory" },
    ["a cut stream"] = { { text = "half an ans", cut = true }, "failed", "cut" },
    ["an empty reply"] = { {}, "failed", "empty" },
    ["the turn limit"] = { { shell = "true" }, "max_turns", "5 turns" },
  }) do
    it("tells the truth about " .. name, function()
      model:script(function()
        return case[1]
      end)
      local result = room:task("oracle", "try")
      assert.equal(case[2], result.status)
      assert.matches(case[3], result.text)
    end)
  end

  it("names a dead model server, with drive or without", function()
    for _, command in ipairs({ "/grant lonely", "/revoke lonely" }) do
      assert(room:command(command))
      local result = room:task("lonely", "try")
      assert.equal("failed", result.status)
      assert.matches("Cannot reach the model server at http://127.0.0.1:%d+.*ollama serve", result.text)
    end
  end)

  it("fails a task whose Goose is killed, and takes the next", function()
    local running = fixture:linger()
    room.sandbox:exec({ "pkill", "-KILL", "-x", "goose" }, { user = "root" })
    assert.matches("killed by signal 9", running:join().text)
    assert.same({}, fixture:strays())
    assert.equal("ok", room:task("oracle", "again").status)
  end)

  it("falls back to the simple harness once, where the model has no tools", function()
    local mark = fixture:mark()
    assert(room:command("/ai start oracle allow as plainer"))
    model:script(function(request)
      return request.body.tools and { status = 400, body = "m does not support tools" }
        or "```sh\necho typed-$((1+1))\n```"
    end)
    assert.same({ "ok", "ok" }, { room:task("plainer", "one").status, room:task("plainer", "two").status })
    assert(room:expect("typed%-2.*typed%-2"))
    assert.equal(1, select(2, fixture:chat(mark):gsub("no tool support", "")))
    assert(room:command("/ai stop plainer"))
  end)
end)

describe("a sandbox without Goose", function()
  it("falls back to the simple harness, and a new one is probed anew", function()
    local fixture <close> = Fixture.open()
    local room = fixture.room
    room.sandbox:exec({ "rm", "/opt/hh/goose" }, { user = "root" })
    assert(room:grant("oracle"))
    fixture.model:script({ "```\ntouch typed\n```" })
    assert.equal("ok", room:task("oracle", "touch it").status)
    assert.matches("Goose cannot run in this sandbox.*Falling back", fixture:chat())
    wait("the typed command", function()
      return room.sandbox:read("typed")
    end)

    assert(room:command("/sbx stop"))
    assert.equal("advised", room:task("oracle", "with no sandbox").status)
    assert(room:command("/sbx launch podman hh-base"))
    local running, name = fixture:linger(), room.status.name
    assert(room:command("/sbx stop"))
    assert.equal("cancelled", running:join().status)
    assert.equal(1, process.run({ "podman", "container", "exists", name }).code)
  end)
end)

describe("the tour", function()
  for _, kind in ipairs({ "podman", "rootless" }) do
    it("runs with " .. kind, function()
      local engine = engines[kind]()
      local _ <close> = fiber.defer(function()
        engine:close()
      end)
      local output = engine:output({ engine.hh, "run", engine.root .. "/config/examples/tour.lua" })
      assert.matches(
        "does not exist.*holds: hello from oracle in hh%-run%-%x+.*%+goodbye.*Put back.*merged oracle.*and hello from a fork.*allowed.*refused.*still there",
        output
      )
      assert.not_matches(output:match("hh%-run%-%x+"), engine:output({ "podman", "ps", "--all" }), 1, true)
    end)
  end
end)

describe("a launch that cannot work", function()
  it("names the cause, and the room lives on", function()
    local room <close> = require("hh").room({ agents = { oracle = { provider = "rehearsal" } } })
    assert.matches("not an image name", select(2, room:command("/sbx podman --privileged")))
    assert.matches("cannot get the image 127.0.0.1:1/nope", select(2, room:command("/sbx podman 127.0.0.1:1/nope")))
    assert.equal("error", room.status.state)
    assert.equal("ok", room:ask("oracle", "still here?").status)
  end)

  it("says that Podman is missing, and how to get it", function()
    local folder <close> = fs.scratch()
    fs.write(folder.path .. "/s.lua", 'print(require("hh").room():command("/sbx podman"))')
    local output = process.output({ paths.program, "run", folder.path .. "/s.lua" }, { env = { PATH = folder.path } })
    assert.matches("Podman is not installed. /sbx podman install", output)
  end)

  it("asks about installing Podman only if that is missing or does not answer", function()
    local folder <close> = fs.scratch()
    local script = folder.path .. "/s.lua"
    fs.write(script, [[print(require("backends.podman").install({ ask = function(words) return false, words end }))]])
    local function outcome(path)
      return process.output({ paths.program, "run", script }, { env = { PATH = path } })
    end
    assert.matches("^true", outcome(os.getenv("PATH")))
    assert.matches("Install Podman on this machine", outcome(folder.path))
    assert(require("luv").fs_symlink(fs.which("false"), folder.path .. "/podman"))
    assert.matches("Podman is installed, but cannot run a sandbox yet", outcome(folder.path))
  end)
end)
