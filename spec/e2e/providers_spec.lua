-- Each provider under advice, the simple harness and real Goose, and the gate as the sandbox meets it.
local Model = require("spec.support.model")
local engines = require("spec.support.engines")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local hh = require("hh")
local process = require("hh.async.process")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local uv = require("luv")
local wait = require("spec.support.wait")

local KEY = "sk-" .. text.token(12)
local PROVIDERS = { "ollama", "openai", "anthropic" }
-- Goose chooses its route and its fields by the model's name.
local KNOWN_MODELS = { ["gpt-4o-mini"] = "openai", ["gpt-5.4-mini"] = "openai", ["claude-sonnet-5"] = "anthropic" }
local CHAT = "/v1/chat/completions"

describe("in Podman,", function()
  local model, room
  setup(function()
    engines.podman():close()
    uv.os_setenv("SPEC_KEY", KEY)
    model = Model.start()
    model.ollama = true
    local agents = {}
    for _, provider in ipairs(PROVIDERS) do
      for _, harness in ipairs({ "goose", "simple" }) do
        agents[provider .. "-" .. harness] = {
          provider = provider,
          host = "http://" .. model.host,
          model = "m",
          key_env = "SPEC_KEY",
          harness = harness,
          drive = true,
        }
      end
    end
    for name, provider in pairs(KNOWN_MODELS) do
      agents[name] = tables.merge(agents[provider .. "-goose"], { model = name })
    end
    room = hh.room({ sandbox = { backend = "podman", image = "hh-base" }, agents = agents })
  end)
  teardown(function()
    uv.os_unsetenv("SPEC_KEY")
    room:close()
    model:close()
  end)

  local function assert_keyed(count)
    assert.equal(count, #model.requests)
    for _, request in ipairs(model.requests) do
      assert.equal(KEY, request.headers["x-api-key"] or request.headers.authorization:match("^Bearer (.*)"))
      assert.not_matches(KEY, request.raw, 1, true)
    end
    assert.not_matches(KEY, frame.encode(room.chat), 1, true)
  end

  for _, provider in ipairs(PROVIDERS) do
    describe(provider, function()
      it("answers a question", function()
        model:script({ { text = { "Par", "is." } } })
        local result = room:ask(provider .. "-goose", "The capital of France?")
        assert.same({ "ok", "Paris." }, { result.status, result.text })
        assert.matches("120 tokens", room.chat[#room.chat].text)
        assert_keyed(1)
      end)

      it("drives the simple harness", function()
        model:script({ ("```sh\necho %s-$((6*7))\n```"):format(provider) })
        assert.equal("ok", room:task(provider .. "-simple", "say it").status)
        assert(room:expect(provider .. "%-42"))
        assert_keyed(1)
      end)

      it("drives Goose, which never has the key", function()
        model:script({
          { shell = "cat /proc/$PPID/environ /proc/$PPID/cmdline ~/.config/goose/* >seen" },
          "Saved.",
        })
        local result = room:task(provider .. "-goose", "save your settings")
        assert.same({ "ok", "Saved." }, { result.status, result.text })
        assert_keyed(2)
        assert.equal(provider == "ollama" and 0.25 or nil, tables.at(model.requests[1].body, "options", "temperature"))
        local seen = assert(room.sandbox:read("seen"))
        assert.matches("GOOSE_PROVIDER=" .. provider, seen)
        assert.not_matches(KEY, seen, 1, true)
        room.sandbox:exec({ "rm", "seen" })
      end)

      it("fails Goose's task on a bad key or a cut stream", function()
        for cause, reply in pairs({
          ["Check SPEC_KEY"] = { status = 401, body = "bad key " .. KEY },
          ["was cut"] = { text = "Half", cut = true },
        }) do
          model:script(function()
            return reply
          end)
          local result = room:task(provider .. "-goose", "try")
          assert.equal("failed", result.status)
          assert.matches(cause, result.text)
          assert_keyed(#model.requests)
        end
      end)
    end)
  end

  for name in pairs(KNOWN_MODELS) do
    it("the request that Goose makes for " .. name .. " reaches its server", function()
      model:script(function()
        return { status = 400, body = "it arrived" }
      end)
      assert.matches("it arrived", room:task(name, "try").text)
    end)
  end

  it("a tool call that a model writes as prose is no success", function()
    local call = '{"name": "shell", "arguments": {"command": "ls"}}'
    for reply, status in pairs({
      ["{tool_call}[" .. call .. "]</tools>"] = "failed",
      ["```json\n" .. call .. "\n```"] = "failed",
      ["A call looks like " .. call] = "ok",
    }) do
      model:script({ reply })
      assert.equal(status, room:task("ollama-goose", "list files").status)
    end
  end)

  it("the key is in no file that the tasks left, nor in the container's settings", function()
    local function holders(words)
      local argv = { "grep", "-rlsF", "--", words, "/home", "/root", "/workspace", "/tmp", "/etc", "/run" }
      return room.sandbox:exec(argv, { user = "root" }).stdout
    end
    assert.not_equal("", holders("GOOSE_PROVIDER"))
    assert.equal("", holders(KEY))
    assert.not_matches(KEY, assert(process.output({ "podman", "inspect", room.status.name })), 1, true)
  end)

  describe("the gate", function()
    local gate, running

    local function request(url, body, method)
      local argv = { "curl", "-s", "--noproxy", "*", "-o", "/dev/null", "-w", "%{http_code}", "--path-as-is", url }
      argv = tables.join(argv, body and { "--data-binary", "@-" } or {}, method and { "-X", method } or {})
      return tonumber(room.sandbox:exec(argv, { stdin = body }).stdout)
    end

    local function assert_refused(url, body, method)
      model:script()
      assert.equal(403, request(url, body, method), url .. " " .. (body or ""))
      assert.same({}, model.paths)
    end

    setup(function()
      model:script({ { shell = 'echo "$OLLAMA_HOST" >gate; until [ -e over ]; do sleep 0.1; done' } })
      running = fiber.spawn(room.task, room, "ollama-goose", "wait")
      gate = wait("the gate's address", function()
        return (room.sandbox:read("gate") or ""):match("(%S+)\n")
      end, 60)
    end)

    it("serves inference and listing to the token's holder", function()
      model:script()
      assert.equal(200, request(gate .. CHAT, '{"model":"m","stream":true,"messages":[]}'))
      assert.equal(200, request(gate .. "/api/tags"))
      assert.equal(200, request(gate .. "/v1/models?limit=1"))
      assert.same({ "POST /api/chat", "GET /api/tags", "GET /v1/models" }, model.paths)
      assert_keyed(1)
    end)

    it("refuses a missing or wrong token", function()
      local origin = gate:match("^http://[^/]*")
      assert_refused(origin .. CHAT, '{"model":"m"}')
      assert_refused(origin .. "/" .. text.token(24) .. CHAT, '{"model":"m"}')
      assert_refused(gate:sub(1, -2) .. "/api/tags")
    end)

    it("refuses to pull, delete, create or do anything else", function()
      for _, route in ipairs({ "pull", "push", "create", "copy", "generate", "show", "tags" }) do
        assert_refused(gate .. "/api/" .. route, '{"model":"m"}')
      end
      assert_refused(gate .. "/api/delete", '{"model":"m"}', "DELETE")
      assert_refused(gate .. CHAT .. "/../../../api/pull", '{"model":"m"}')
      assert_refused(gate .. CHAT)
    end)

    it("refuses another model, however it is named", function()
      assert_refused(gate .. CHAT, '{"model":"other"}')
      assert_refused(gate .. CHAT, '{"model":"other","model":"m"}')
      assert_refused(gate .. CHAT, '{"model":"m","Model":"other"}')
    end)

    it("refuses the token once its task has ended", function()
      model:script()
      assert(room.sandbox:write("over", ""))
      assert.equal("ok", running:join().status)
      assert_refused(gate .. CHAT, '{"model":"m"}')
      assert_refused(gate .. "/api/tags")
    end)
  end)
end)
