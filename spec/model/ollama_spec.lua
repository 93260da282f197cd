-- hh in front of a real Ollama and a real, small model. These specs hold hh to account, not the model:
-- how many tasks it solves is printed, and only "none at all" fails.
local Ollama = require("spec.support.ollama")
local fiber = require("hh.async.fiber")
local hh = require("hh")
local process = require("hh.async.process")
local tables = require("hh.util.tables")

-- The words for the agent, and a command that succeeds once they are done. No prompt may be tuned on these.
local TASKS = {
  { "Delete the file old.log", "test ! -e old.log && test -e names.txt" },
  { "Copy names.txt to backup.txt", "cmp names.txt backup.txt" },
  { "Sort the lines of names.txt into sorted.txt", 'test "$(xargs <sorted.txt)" = "ann bob cat"' },
  { "Rename run.sh to start.sh", "test -e start.sh && test ! -e run.sh" },
  { "Write the text 8080 into a new file called port.txt", "grep -qw 8080 port.txt" },
}
local FILES = "printf 'cat\\nann\\nbob\\n' >names.txt; echo x >old.log; echo 'echo hi' >run.sh; chmod a+w ./*"

describe("a real Ollama", function()
  local ollama, room

  local function agent(fields)
    local common =
      { host = ollama.host, model = Ollama.MODEL, drive = true, max_turns = 4, max_tokens = 300, timeout = 1200 }
    return tables.merge(common, fields)
  end

  local function succeeds(command)
    return process.succeeded(room.sandbox:exec({ "sh", "-c", command })) ~= nil
  end

  -- The shell runs lines in order, so this returns once what was typed before has run.
  local function settle(mark)
    assert(room:type(("echo settled-$((%d))\n"):format(mark)))
    if not room:expect("settled%-" .. mark, 15) then
      assert(room:type("\3"))
    end
  end

  setup(function()
    ollama = Ollama.start()
    ollama:import("SmolLM2-1.7B-Instruct")
    local agents = {
      adviser = agent({ drive = false }),
      compatible = agent({ provider = "openai", host = "http://" .. ollama.host, model = Ollama.NO_TOOLS }),
      messages = agent({ provider = "anthropic", host = "http://" .. ollama.host, model = Ollama.NO_TOOLS }),
      absent = agent({ model = "absent:1b" }),
      toolless = agent({ model = Ollama.NO_TOOLS }),
    }
    for number in ipairs(TASKS) do -- a new agent for each, so that none is told of earlier ones
      agents["simple" .. number], agents["goose" .. number] = agent({ harness = "simple" }), agent()
    end
    room = hh.room({ sandbox = { backend = "podman", image = "hh-base" }, agents = agents })
  end)

  teardown(function()
    local _ <close>, _ = ollama, room and room:close()
  end)

  it("is reached by the same spellings of its address as its own client takes", function()
    local provider, curl = require("hh.providers.ollama"), require("hh.http.curl")
    for _, form in ipairs({ ":%d", "localhost:%d/", "0.0.0.0:%d", "http://127.0.0.1:%d", " '127.0.0.1:%d' " }) do
      local host = form:format(ollama.port)
      assert.matches(Ollama.MODEL, assert(ollama:command({ "list" }, host)))
      local body <close> = assert(curl.request(provider.url(host) .. "/api/tags", {})).body
      assert.matches(Ollama.MODEL, body:all(1 << 20))
    end
  end)

  it("lists its models", function()
    assert.matches("smol:latest", assert(room:command("/ai models adviser")))
  end)

  it("names the command that pulls a missing model", function()
    for _, result in ipairs({ room:ask("absent", "hello?"), room:task("absent", "say hello") }) do
      assert.equal("failed", result.status)
      assert.matches("`ollama pull absent:1b`", result.text, 1, true)
    end
  end)

  for _, name in ipairs({ "adviser", "compatible", "messages" }) do
    it("answers a question, as " .. name, function()
      local result = room:ask(name, "What is the capital of France?")
      assert.equal("ok", result.status, result.text)
      assert.matches("paris", result.text:lower())
    end)
  end

  it("advises without drive, and changes nothing", function()
    local result = room:task("adviser", "Create the empty file advice.txt")
    print("advice: " .. result.text)
    assert.equal("advised", result.status, result.text)
    assert.is_false(succeeds("test -e advice.txt"))
  end)

  it("falls back to the simple harness for a model without tools", function()
    local result = room:task("toolless", "Print the current date")
    assert.matches("has no tool support", hh.json.encode(result.events))
    assert.not_equal("failed", result.status, result.text)
    assert.matches("date", result.text)
  end)

  for _, harness in ipairs({ "simple", "goose" }) do
    describe("with #" .. harness, function()
      local solved = 0
      for number, entry in ipairs(TASKS) do
        it("runs to its end: " .. entry[1], function()
          assert(succeeds("rm -rf ./*; " .. FILES))
          assert.is_false(succeeds(entry[2]))
          local began, name = fiber.now(), harness .. number
          local result = room:task(name, entry[1])
          local seconds = fiber.now() - began
          settle(number + #harness * 10)
          local is_solved = succeeds(entry[2])
          solved = solved + (is_solved and 1 or 0)
          local verdict = is_solved and "SOLVED" or "NOT SOLVED"
          print(("\n== %s, %s: %s; status %s; %.0f s"):format(harness, entry[1], verdict, result.status, seconds))
          print((room:command("/ai log " .. name)))
          local is_models_fault = result.text:find("tool call as text")
            or result.text:find("length limit")
            or result.text:find("empty")
          assert(result.status ~= "failed" or is_models_fault, result.text)
        end)
      end

      it("solves one of them at least", function()
        assert.is_true(solved > 0)
      end)
    end)
  end
end)
