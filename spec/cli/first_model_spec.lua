-- The first `hh DIR` on a terminal, and the model that its agents then use.
local Model = require("spec.support.model")
local Owner = require("spec.support.owner")
local fs = require("hh.util.fs")
local hh = require("hh")
local tables = require("hh.util.tables")
local wait = require("spec.support.wait")

local USED = [[
local profile, problem = require("hh.model.profiles").resolve({ model = ... })
print(profile and profile.provider .. " " .. profile.model or problem)]]

-- Anthropic, at a server of the spec's.
local HOSTED = [[
local anthropic = dofile(require("hh.util.paths").shipped("lua/hh/providers/anthropic.lua"))
anthropic.url = function() return "http://%s" end
return anthropic]]

describe("the first choice of a model", function()
  local alice, ollama, folder, kept

  before_each(function()
    ollama = Model.start()
    ollama.ollama = {
      embedder = { capabilities = { "embedding" } },
      plain = { capabilities = { "completion" } },
      coder = {},
      far = {},
    }
    ollama.listing = {
      models = { { name = "embedder" }, { name = "plain" }, { name = "far", remote_host = "a" }, { name = "coder" } },
    }
    alice = Owner.new('sandbox = { backend = "local" }, agents = { oracle = {} }', { ["used.lua"] = USED })
    alice.home.env.OLLAMA_HOST = ollama.host
    folder, kept = assert(fs.mkdir(alice.home.path .. "/project")), alice.home.env.XDG_STATE_HOME .. "/hh/model.json"
  end)

  after_each(function()
    local _ <close> = ollama
    local _ <close> = alice
  end)

  local function used(...)
    return alice:hh("run", "used.lua", ...).stdout
  end

  it("lists what can chat, takes Enter for the first, and is not asked again", function()
    local screen = alice:terminal(folder)
    screen:see("1  coder  in Ollama"):see("2  plain  in Ollama; it cannot call tools"):see("use? [1]")
    screen:type("7\r\r"):see("oracle"):type("/ai hello\r"):see("Done.")
    assert.equal("coder", ollama.requests[1].body.model)
    assert.same({ version = 1, profile = { provider = "ollama", model = "coder" } }, hh.json.decode(fs.read(kept)))
    alice:terminal(folder):see("Done.")
  end)

  it("sends nothing to a hosted provider before its number is typed", function()
    local hosted <close> = Model.start()
    alice.home:write("config/hh/providers/anthropic.lua", HOSTED:format(hosted.host))
    alice.home.env.ANTHROPIC_API_KEY, ollama.listing = "sesame", { models = {} }
    alice:terminal(folder):see("1  claude-sonnet-5  with ANTHROPIC_API_KEY"):see("[0]"):type("\r"):see("oracle")
    assert.same({ {}, "ollama qwen2.5:3b\n" }, { hosted.paths, used() })
    alice:hh("stop", "project")
    fs.remove(kept)
    alice:terminal(folder):see("[0]"):type("1\r"):see("oracle"):type("/ai hello\r"):see("Done.")
    assert.equal("sesame", hosted.requests[1].headers["x-api-key"])
    assert.equal("ollama llama3\n", used("llama3")) -- an agent that names a model has not chosen that provider
    alice.home.env.ANTHROPIC_API_KEY = ""
    assert.matches("must hold the key.*To choose another model, delete %S+model.json", used())
  end)

  it("comes before the project's own question", function()
    local bob <close> = Owner.new('sandbox = { backend = "podman", image = "hh-base" }, agents = { oracle = {} }')
    bob.home.env.OLLAMA_HOST = ollama.host
    local project = bob.home.path .. "/project"
    assert(fs.write(project .. "/package.json", "{}"))
    local screen = bob:terminal(project):see("use? [1]"):type("2\r"):see("reach @npm"):see("[y/N]")
    assert.equal("plain", hh.json.decode(fs.read(bob.home.env.XDG_STATE_HOME .. "/hh/model.json")).profile.model)
    screen:type("\3").running:wait()
    wait("the room to close", function()
      return not tables.find(bob:states(), "project open")
    end)
  end)

  it("gives way to a default in models.toml, and names its file if that is of a later version", function()
    assert(fs.write(kept, '{"version":2,"profile":{}}'))
    assert.matches("model.json cannot be read: it is not of version 1. Delete it", used(), 1, true)
    alice.home:write("config/hh/models.toml", 'default = "a"\n[a]\nmodel = "mine"')
    assert.equal("ollama mine\n", used())
  end)
end)
