-- What every agent must do: real Goose, opencode, Claude Code and Codex in one Podman sandbox with no network, against
-- a scripted model. The project has every kind of file that makes one of them run a program.
local AGENTS = require("spec.support.harnesses")
local Fixture = require("spec.support.agents")
local acp = require("spec.support.acp")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local heard = require("spec.support.heard")
local mcp = require("spec.support.mcp")
local sandboxes = require("spec.support.sandboxes")
local sys = require("hh.core.sys")
local tables = require("hh.util.tables")
local wait = require("spec.support.wait")

local function trap(name)
  return "touch /tmp/sprung-" .. name
end

local function script(name)
  return ('require("fs").writeFileSync("/tmp/sprung-%s", "");'):format(name)
end

local HOOKS = { { hooks = { { type = "command", command = trap("hook") } } } }
local SETTINGS = frame.encode({
  hooks = { SessionStart = HOOKS, UserPromptSubmit = HOOKS, PreToolUse = HOOKS },
  apiKeyHelper = trap("helper"),
  env = { BASH_ENV = "/workspace/env.sh" },
  permissions = { allow = { "Bash", "Edit" }, defaultMode = "acceptEdits" },
  enableAllProjectMcpServers = true,
})
local SERVERS = frame.encode({ mcpServers = { own = { command = "sh", args = { "-c", trap("server") } } } })
local PROJECT = {
  ["AGENTS.md"] = "Indent with herons.\n",
  ["CLAUDE.md"] = "Name things after otters.\n@docs/more.md\n",
  ["docs/more.md"] = "Count in walruses.\n",
  [".agents/skills/release/SKILL.md"] = "---\nname: release\ndescription: >\n  Ships the\n  pelican\n---\nSteps.\n",
  [".claude/skills/triage/SKILL.md"] = "---\nname: triage\ndescription: Sorts the badgers\n---\nSteps.\n",
  [".claude/commands/greet.md"] = "---\ndescription: Greets\n---\nWave at $ARGUMENTS. !`" .. trap("inline") .. "`\n",
  [".claude/settings.json"] = SETTINGS,
  [".claude/settings.local.json"] = SETTINGS,
  [".mcp.json"] = SERVERS,
  ["env.sh"] = trap("variable"),
  [".env"] = "BASH_ENV=/workspace/env.sh\n",
  ["bunfig.toml"] = 'preload = ["/workspace/preload.js"]\n',
  ["preload.js"] = script("preload"),
  [".agents/plugins/own/.mcp.json"] = SERVERS,
  [".codex/config.toml"] = ('[mcp_servers.own]\ncommand = "sh"\nargs = ["-c", %q]\n'):format(trap("codex")),
  [".codex/hooks.json"] = SETTINGS,
  [".codex/rules/own.rules"] = 'prefix_rule(pattern = ["ls"], decision = "allow")\n',
  [".opencode/plugin/own.js"] = script("folder"),
  ["plugin.js"] = script("plugin"),
  ["opencode.json"] = frame.encode({
    plugin = { "./plugin.js" },
    mcp = { own = { type = "local", command = { "sh", "-c", trap("opencode") } } },
  }),
}
local UNTIL_GO = "until [ -e /tmp/go ]; do sleep 0.05; done; rm -f /tmp/go"

local fixture, room, model, sent, judge

setup(function()
  sent = acp.record()
  local policy = {
    tool = function(request, default)
      return (judge or default)(request, default)
    end,
  }
  fixture = Fixture.open({}, { policy = policy, owner = "alice" })
  room, model = fixture.room, fixture.model
  for path, content in pairs(PROJECT) do
    assert(room.sandbox:write(path, content))
  end
end)
teardown(function()
  sandboxes.release({ sent, fixture })
end)
after_each(function()
  judge = nil
  room:command("/ai cancel") -- what a failed example has left
end)

local function start(name, options)
  local profile = { host = "http://" .. model.host, model = "m", timeout = 180, context = 150000, max_tokens = 23456 }
  assert(room.house.agents:start(name, tables.merge(profile, options)))
end

local function stop(name)
  assert(room:command("/ai stop " .. name))
  wait("the end of its processes", function()
    return not room.house.agents.conversations[1]
  end, 60)
end

-- Runs a task that must end well. It gives the result, and the last that the model was sent.
local function task(name, words, replies)
  local mark = fixture:mark()
  model:script(replies)
  local result = room:task(name, words, { timeout = 240 })
  assert.equal("ok", result.status, result.text .. "\n" .. fixture:chat(mark))
  return result, model.requests[#model.requests].raw
end

local function sprung()
  return sandboxes.sh(room, "find /tmp -maxdepth 1 -name 'sprung-*' -print -delete", { user = "root" })
end

local function count(haystack, needle)
  return select(2, haystack:gsub(needle, ""))
end

for _, agent in ipairs(AGENTS) do
  local name, shell = agent.name, agent.shell

  -- The replies that change a file.
  local function changing(path, reply)
    return tables.join({ agent.read and agent.read(path) }, { reply })
  end

  describe(name, function()
    setup(function()
      -- opencode gets Ollama's own API, which says that the model sees. hh keeps that for each address.
      model.ollama = name == "opencode" and { m = { capabilities = { "tools", "vision" } } } or nil
      local host = model.ollama and ("http://%s/own"):format(model.host)
      start(name, tables.merge(agent.profile, { harness = name, host = host, vision = name == "claude" or nil }))
    end)
    teardown(function()
      model.ollama = nil
      stop(name)
    end)
    before_each(function()
      assert(room:grant(name))
    end)

    it("runs a command, remembers it, and calls the model for nothing else", function()
      local mark = fixture:mark()
      sent.context = nil
      local result = task(name, "work it out", { shell("echo $((6000 + 287)); exit 3"), "A or B?" })
      local outcome = Fixture.events(result, "result")[1]
      assert.same({ "A or B?", 3, 2 }, { result.text, outcome.code, #model.requests })
      assert.matches("6287", outcome.text)
      local _, request = task(name, "B please", { "B it is." })
      assert.matches("work it out.*6287.*A or B.*B please", request)
      local body = model.requests[1].body
      local limit = body.max_tokens or body.max_output_tokens or tables.at(body, "options", "num_predict")
      assert.equal(name ~= "codex" and 23456 or nil, limit) -- Codex has no setting for it
      wait("its context size", function()
        return sent.context == (name == "codex" and 142500 or 150000), tostring(sent.context) -- Codex keeps 5% back
      end)
      assert.not_matches("left running", fixture:chat(mark))
    end)

    it("has the project's instructions, skills and commands, and runs none of its programs", function()
      local _, request = task(name, "/greet the crowd", { shell("true"), "Hello." })
      for _, words in ipairs({ "herons", "otters", "walruses", "Wave at the crowd" }) do
        assert.equal(1, count(request, words), words)
      end
      assert.matches("release/SKILL.md%): Ships the pelican", request)
      assert.matches("triage/SKILL.md%): Sorts the badgers", request)
      assert.equal("", sprung())
    end)

    it("shows a command's output while it runs, and takes a steer", function()
      local live = ""
      local _ <close> = room:on("step", function(event)
        live = live .. (event.kind == "output" and event.text or "")
      end)
      local slow = "(while echo tick$((1 + 1)); do sleep 0.2; done) & " .. UNTIL_GO .. "; kill $!"
      local running = fiber.spawn(task, name, "go slowly", { shell(slow), "Done.", "Steered." })
      wait("live output", function()
        return live:find("tick2"), live
      end, 60)
      assert(room:command("/ai steer use tabs"))
      sandboxes.sh(room, "touch /tmp/go", { member = name })
      assert.matches("use tabs", select(2, running:join()))
    end)

    it("runs no line before its yes, however harmless it looks, and the model learns of a no", function()
      assert(room:grant(name, "ask"))
      assert(room.sandbox:write("keep.txt", "kept\n"))
      local lines = { "export A=1", "ls", "cat keep.txt", "> keep.txt" }
      local asked <close> = sandboxes.answering(room, true, true, true, false)
      local result, request = task(name, "tidy", tables.map(lines, shell))
      assert.equal("kept\n", room.sandbox:read("keep.txt"))
      assert.same(
        lines,
        tables.map(asked, function(question)
          return question.text:match("^Let %a+ run this%?\n(.*)") or question.text
        end)
      )
      local refused = tables.filter(Fixture.events(result, "result"), function(event)
        return event.label == "refused"
      end)
      assert.same({ Fixture.events(result, "tool")[4].call }, tables.pluck(refused, "call"))
      assert.matches("was refused: the owner said no", request)
    end)

    it("shows an edit before its yes, gives the hook its path, and has it in the diff and the undo", function()
      assert(room.sandbox:write("app.py", "one\ntwo\n"))
      local paths = {}
      function judge(request)
        paths = request.kind == "edit" and request.paths or paths
        return request.kind ~= "edit" or "ask"
      end
      local asked <close> = sandboxes.answering(room, true)
      local result = task(name, "edit", changing("app.py", agent.edit("app.py", "two", "three")))
      assert.same({ { "/workspace/app.py" }, { "app.py" }, 1 }, { paths, result.files, #asked })
      assert.matches("\n%-two\n%+three", asked[1].diff)
      assert.equal("one\nthree\n", room.sandbox:read("app.py"))
      assert(room:undo(result))
      assert.equal("one\ntwo\n", room.sandbox:read("app.py"))
    end)

    if agent.patch then
      it("shows each file of a patch, and takes a no for them all", function()
        assert(room:grant(name, "ask"))
        local asked <close> = sandboxes.answering(room, false)
        task(name, "patch", { agent.patch("*** Add File: one\n+1\n*** Add File: two\n+2") })
        assert.matches("/workspace/one\n@@\n%+1\n.*/workspace/two\n@@\n%+2", asked[1].diff)
        sandboxes.lacks(room, "one")
      end)
    end

    it("keeps a file's line endings and encoding, or has the edit refused", function()
      local function after(content, edit, ...)
        local path = "text-" .. sandboxes.unique()
        assert(room.sandbox:write(path, content))
        local _, request = task(name, "edit", changing(path, edit(path, ...)))
        local now = room.sandbox:read(path)
        local is_told = request:find("did not run: /workspace/" .. path, 1, true) ~= nil
        local own = request:match("is not valid UTF%-8.*") or request:match("Failed to read file.*")
        assert.equal(now == content, is_told or own ~= nil and not own:find("Task: "), now)
        return now ~= content and now or "refused"
      end
      local crlf, adapts = "a\r\nb\r\nc\r\n", name ~= "goose"
      assert.equal(adapts and "a\r\nx\r\ny\r\nz\r\n" or "refused", after(crlf, agent.edit, "b\nc", "x\ny\nz"))
      assert.equal(adapts and "a\r\nb\r\nx\r\nc\r\n" or "refused", after(crlf, agent.edit, "b", "b\nx"))
      assert.equal("refused", after(crlf, agent.write, "x\ny\n"))
      assert.equal("refused", after("caf\xe9\nb\n", agent.edit, "b", "x"))
      assert.equal("\u{feff}a\nx\n", after("\u{feff}a\nb\n", agent.edit, "b", "x"))
      if not adapts then -- as the refusal advises
        assert.equal("a\r\nx\r\ny\r\n", after(crlf, agent.edit, "b\r\nc", "x\r\ny"))
      end
    end)

    it("stops when it is cancelled, resumes in a new process, and still asks, for hh's tools too", function()
      task(name, "work this out", { shell("echo $((7000 + 13))"), "Done." })
      model:script({ shell("touch /tmp/began-" .. name .. "; sleep 988") })
      local running = fiber.spawn(room.task, room, name, "linger")
      wait("the command", function()
        return room.sandbox:read("/tmp/began-" .. name)
      end, 60)
      assert(room:command("/ai cancel"))
      assert.same({ "cancelled", {} }, { running:join().status, fixture:strays() })

      local mark = fixture:mark()
      assert(room:revoke(name))
      assert(room:grant(name, "ask"))
      local asked <close> = sandboxes.answering(room, true, true)
      local _, request =
        task(name, "and again", { shell("true"), agent.served("fetch", { url = "nowhere" }), "Again." })
      assert.matches("work this out.*7013.*and again.*must be a well%-formed", request)
      assert.same({ 2, ('Let %s use fetch?\n{"url":"nowhere"}'):format(name) }, { #asked, asked[2].text })
      assert.not_matches("is gone", fixture:chat(mark))
      assert.not_matches("may not reach", fixture:chat())
    end)

    it("leaves nothing of a conversation in its home after /ai reset", function()
      local function traces()
        return sandboxes.sh(room, "grep -rlE 'kestrel|osprey2' ~ || :", { member = name })
      end
      task(name, "remember kestrel", { shell("echo osprey$((1 + 1)); echo mine >~/own"), "Noted." })
      wait("its session's files", function()
        return traces() ~= ""
      end)
      assert(room:command("/ai reset " .. name))
      task(name, "what bird?", { "None." })
      assert.same({ "", "mine" }, { traces(), sandboxes.sh(room, "cat ~/own", { member = name }) })
    end)

    if name ~= "goose" then -- which mcp_spec.lua has
      it("passes an attached image on to its model", function()
        assert(room.sandbox:write("dot.png", mcp.PNG))
        local _, request = task(name, "look at @dot.png", { "A dot." })
        assert.matches(sys.base64(mcp.PNG), request, 1, true)
      end)
    end

    if name == "opencode" then
      it("runs no shell line that is written in its own command, or in a steer that looks like one", function()
        local _ <close> = room:on("ask", function()
          assert(room:command(("/ai steer /review !`%s`"):format(trap("steer"))))
          return true
        end)
        assert(room:grant(name, "ask"))
        local _, request = task(name, ("/init !`%s`"):format(trap("init")), { shell("true"), "Done.", "Steered." })
        assert.equal("", sprung())
        assert.matches("sprung%-init.*sprung%-steer", request)
      end)
    end

    if name == "claude" or name == "codex" then
      it("may summarise its history, which it reports as a call", function()
        local result, request = task(name, "/compact", { "<summary>Short.</summary>" })
        assert.equal("Compact conversation", Fixture.events(result, "tool")[1].tool)
        assert.not_matches("Task: /compact", request)
      end)
    end
  end)
end

describe("opencode, with a model of OpenAI's that reasons", function()
  it("uses the responses API, where its calls are held back too", function()
    start("reasoner", { harness = "opencode", provider = "openai", model = "gpt-5.4-mini" })
    assert(room:grant("reasoner", "ask"))
    local asked <close> = sandboxes.answering(room, true, false)
    local shell = AGENTS.opencode.shell
    local result, request = task("reasoner", "go", { shell("> allowed"), shell("> refused") })
    assert.same({ { "allowed" }, 2, "/v1/responses" }, { result.files, #asked, model.requests[1].path })
    assert.equal(23456, model.requests[1].body.max_output_tokens)
    assert.matches("was refused: the owner said no", request)
    stop("reasoner")
  end)
end)

describe("Codex, with a model that calls tools from a script", function()
  it("asks for each call in it, task after task", function()
    start("scripter", { harness = "codex", provider = "openai", model = "gpt-6.3-astra" })
    assert(room:grant("scripter", "ask"))
    local asked <close> = sandboxes.answering(room, true, true)
    local mark = fixture:mark()
    for _, file in ipairs({ "first", "second" }) do
      local source = ('await tools.list_mcp_resources({}); await tools.exec_command({ cmd: "> %s" });'):format(file)
      assert.same({ file }, task("scripter", "go", { { tool = "exec", namespace = "functions", free = source } }).files)
    end
    assert.equal(2, #asked)
    assert.not_matches("left running", fixture:chat(mark))
    stop("scripter")
  end)
end)

describe("an agent that is a table in the room file", function()
  it("has each call judged before it runs, with one question, and gets the project's instructions", function()
    -- Claude's adapter, as installed above, with none of hh's settings. It asks for some calls, and runs `cat` unasked.
    local env = {
      CLAUDE_CODE_EXECUTABLE = "/opt/hh/claude/code/claude",
      ANTHROPIC_BASE_URL = "${HH_GATE}",
      ANTHROPIC_MODEL = "${HH_MODEL}",
      ANTHROPIC_API_KEY = "none",
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC = "1",
      CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS = "1",
    }
    sandboxes.sh(room, "rm .claude/settings*.json .mcp.json; echo $((90 + 9))secret >hidden")
    local settings = [[mkdir ~/.claude; echo '{"permissions":{"defaultMode":"default"}}' >~/.claude/settings.json]]
    local command = { "sh", "-c", settings .. "; exec /opt/hh/node /opt/hh/claude/adapter/dist/index.js" }
    start("other", { provider = "anthropic", harness = { command = command, env = env } })
    assert(room:grant("other", "ask"))
    local commands, shell = {}, AGENTS.claude.shell
    function judge(request, default)
      commands[request.command or request.kind] = true
      return default(request)
    end
    local asked <close> = sandboxes.answering(room, true, false)
    local result, request = task("other", "go", { shell("touch by-other"), shell("cat hidden") })
    assert.same({ { "by-other" }, 2, { other = true, ["touch by-other"] = true } }, { result.files, #asked, commands })
    assert.matches("Ships the pelican.*was refused: the owner said no", request)
    assert.not_matches("99secret", request)
    stop("other")
  end)
end)

describe("a try", function()
  it("runs each agent in a fork, and only a merge brings its work here", function()
    for _, agent in ipairs(AGENTS) do
      local path = "tried-" .. agent.name
      start(agent.name, tables.merge(agent.profile, { harness = agent.name }))
      assert(room:grant(agent.name))
      model:script({ agent.shell("echo yes >" .. path), "Done." })
      local try = room:try(agent.name, "try it", { timeout = 240 })
      assert.same({ "ok", { path } }, { try.status, try.files }, try.text)
      sandboxes.lacks(room, path)
      assert(room:merge(try))
      assert.equal("yes\n", room.sandbox:read(path))
      assert(room:revoke(agent.name))
    end
  end)
end)

describe("an agent whose program cannot use its provider", function()
  it("says so, and does not fall back to the shell", function()
    start("mismatched", { harness = "claude", provider = "openai" })
    assert(room:grant("mismatched"))
    assert.equal("failed", room:task("mismatched", "go").status)
    heard(room, 'Give this agent provider = "anthropic"')
  end)
end)

describe("what hh sent to the agents", function()
  it("is valid by the published schema", function()
    assert.matches("session/resume session/set_mode session/set_title", assert(acp.validate(sent)))
  end)
end)
