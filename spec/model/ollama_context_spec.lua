-- A stock Ollama cuts no prompt of hh's. The model is a tiny one, which reads quickly and can do nothing else.
local Ollama = require("spec.support.ollama")
local hh = require("hh")
local model = require("hh.model")
local profiles = require("hh.model.profiles")
local tables = require("hh.util.tables")

local LONG = ("1234567890"):rep(450) -- a token for each digit, and Ollama's own default is 4,096

describe("a real Ollama's own API", function()
  local ollama, room, roomy

  setup(function()
    ollama = Ollama.start()
    ollama:import("SmolLM2-135M-Instruct")
    roomy = { host = ollama.host, model = Ollama.MODEL, max_tokens = 2 }
  end)

  before_each(function() -- a prompt has the earlier chat in it too
    room = hh.room({ agents = { roomy = roomy, cramped = tables.merge(roomy, { context = 2048 }) } })
  end)

  after_each(function()
    room:close()
  end)

  teardown(function()
    ollama:close()
  end)

  it("refuses a prompt that does not fit", function()
    assert.matches("^The prompt exceeds the context length of smol", room:ask("cramped", LONG).text)
  end)

  it("takes tools, and earlier calls with their results", function()
    local call = { id = "c1", type = "function", ["function"] = { name = "shell", arguments = '{"command":"ls"}' } }
    local parameters = { type = "object", properties = { command = { type = "string" } }, required = {} }
    local function open(name)
      local body = hh.json.encode({
        model = name,
        tools = { { type = "function", ["function"] = { name = "shell", parameters = parameters } } },
        messages = {
          { role = "assistant", tool_calls = { call } },
          { role = "tool", tool_call_id = "c1", content = "a" },
        },
      })
      local profile = assert(profiles.resolve(tables.merge(roomy, { model = name })))
      return model.open(profile, { route = "/v1/chat/completions", body = body })
    end
    local response, failure = open(Ollama.MODEL)
    local reply <close> = assert(response, failure and failure.text).body
    assert.is_true(hh.json.decode(reply:all(1 << 20)).usage.prompt_tokens > 50)
    assert.is_true(select(2, open(Ollama.NO_TOOLS)).no_tools)
  end)

  it("reads the whole of a long prompt", function()
    local result = room:ask("roomy", LONG)
    print(("read %d tokens"):format(result.tokens))
    assert.is_true(result.tokens > #LONG, result.text)
    assert.not_matches("~", room.chat[#room.chat].text) -- which would be hh's estimate
  end)
end)
