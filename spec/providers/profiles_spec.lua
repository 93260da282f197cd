local fs = require("hh.util.fs")
local profiles = require("hh.model.profiles")
local uv = require("luv")

describe("models.toml", function()
  local folder, path
  before_each(function()
    folder = fs.scratch()
    path = folder.path .. "/models.toml"
    uv.os_setenv("SPEC_KEY", "sesame\r\n")
  end)
  after_each(function()
    local _ <close> = folder
    uv.os_unsetenv("SPEC_KEY")
    uv.os_unsetenv("OPENAI_API_KEY")
  end)

  local function resolve(source, options)
    assert(fs.write(path, source))
    return profiles.resolve(options or {}, path)
  end

  local WORK = [[
default = "work"
[work]
provider = "openai"
host = "https://llm.example"
model = "big"
key_env = "SPEC_KEY"
harness = "plain"
max_turns = 3
]]

  it("is valid as shipped, and gives Ollama and Goose", function()
    local profile = assert(profiles.resolve({}))
    assert.same({ "ollama", "http://127.0.0.1:11434", "goose" }, { profile.provider, profile.url, profile.harness })
  end)

  it("gives a whole profile, the same with a BOM and CRLF", function()
    for _, source in ipairs({ WORK, "\xef\xbb\xbf" .. WORK:gsub("\n", "\r\n") }) do
      assert.same({
        provider = "openai",
        url = "https://llm.example/v1",
        model = "big",
        key = "sesame",
        key_env = "SPEC_KEY",
        harness = "simple",
        max_turns = 3,
        timeout = 3600,
        tools = "all",
      }, resolve(source))
    end
  end)

  it("gives way to the command", function()
    local profile = resolve(WORK, { harness = "goose", model = "small" })
    assert.same({ "goose", "small", "sesame" }, { profile.harness, profile.model, profile.key })
  end)

  it("keeps the default profile's key from another host or provider", function()
    for _, options in ipairs({ { provider = "ollama" }, { provider = "openai", host = "http://other" } }) do
      assert.is_nil(assert(resolve(WORK, options)).key)
    end
  end)

  it("sends a provider's usual key only to its usual host", function()
    uv.os_setenv("OPENAI_API_KEY", "usual")
    assert.equal("usual", resolve("", { provider = "openai" }).key)
    assert.equal("usual", resolve("", { provider = "openai", host = "https://api.openai.com/v1/" }).key)
    assert.is_nil(resolve("", { provider = "openai", host = "https://llm.example" }).key)
  end)

  it("names the variable of a key that is missing or malformed", function()
    for _, key in ipairs({ "", "two\nlines", ("k"):rep(70000) }) do
      uv.os_setenv("SPEC_KEY", key)
      assert.matches("the variable SPEC_KEY must hold the key", select(2, resolve(WORK)))
    end
  end)

  it("suggests the nearest profile", function()
    assert.matches("Did you mean work%?", select(2, resolve(WORK, { profile = "wrok" })))
  end)

  for source, expected in pairs({
    ['[a]\n\nmodle = "m"'] = ':3: a.modle is not a known key; the nearest is "model"',
    ['[a]\nprovider = "olama"'] = "Did you mean ollama?",
    ["[a]\nprice = { input = 3 }"] = ":2: a.price must be dollars for a million tokens",
    ["[a]\nprice = { input = 3, output = -1 }"] = ":2: a.price.output must be a number",
    ['[a]\nmax_turns = "3"'] = ":2: a.max_turns must be a whole number",
    ['[a]\nprovider = "openai"\nhost = "box"'] = ":3: a.host is wrong: the host",
    ["[a]\nmodel = qwen"] = ":2: ",
    ["[a]\n[a]"] = ":2: ",
    ["[a]\nmodel = 2024-01-01"] = ":2: hh takes no dates",
    ['\nmodel = "m"'] = ":2: model is outside any profile",
    ['default = "b"\n[a]'] = ":1: default must be one of a",
    ["version = 2"] = ":1: version must be 1",
    ['\n[qwen2.5]\nmodel = "m"'] = ':2: qwen2 has a dot in its heading, which needs quotes: ["qwen2.5"]',
    ['\n[[a]]\nmodel = "m"'] = ":2: a is a list",
    ['["a.b"]\nhots = "h"'] = ':2: a.b.hots is not a known key; the nearest is "host"',
    ["a = " .. ("["):rep(100) .. ("]"):rep(100)] = ":1: nested too deep",
  }) do
    it("gives file, line and cause for " .. source:gsub("\n", " "):sub(1, 40), function()
      for _, saved in ipairs({ source, "\xef\xbb\xbf" .. source:gsub("\n", "\r\n") }) do
        local _, problem = resolve(saved)
        assert.equal(path .. ":", problem:sub(1, #path + 1))
        assert.matches(expected, problem, 1, true)
      end
    end)
  end

  it("never repeats a key that was pasted into it", function()
    for _, line in ipairs({ 'key_env = "sk-sesame"', 'key_env = "gsk_sesame"', 'api_key = "sesame"' }) do
      local _, problem = resolve("[a]\n" .. line)
      assert.matches(":2: ", problem)
      assert.not_matches("sesame", problem)
    end
  end)
end)

describe('tools = "approved"', function()
  it("is refused with the simple harness alone, and the message does not insist on Goose", function()
    assert(profiles.resolve({ tools = "approved", harness = "opencode" }))
    local _, problem = profiles.resolve({ tools = "approved", harness = "simple" })
    assert.matches("cannot work with the simple harness", problem)
  end)
end)

describe("a profile in a frame", function()
  it("must be fit for a request", function()
    assert.is_nil(profiles.check_resolved(profiles.resolve({})))
    assert.is_nil(profiles.check_resolved(profiles.resolve({ provider = "rehearsal" })))
    for field, value in pairs({ provider = "none", url = "file:///x", model = 1, key = "a\r\nb: c" }) do
      local profile = profiles.resolve({})
      profile[field] = value
      assert.matches(field, profiles.check_resolved(profile))
    end
  end)
end)
