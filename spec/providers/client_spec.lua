-- Each provider's requests and streams, and the words for each failure, through the real curl.
local Model = require("spec.support.model")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local fs = require("hh.util.fs")
local model = require("hh.model")
local net = require("hh.async.net")
local profiles = require("hh.model.profiles")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local uv = require("luv")
local wait = require("spec.support.wait")

local KEY = "sk-" .. text.token(12)

local function stream(...)
  return { raw = "data: " .. table.concat(tables.map({ ... }, frame.encode), "\r\n\r\ndata: ") .. "\r\n\r\n" }
end

describe("a model", function()
  local server
  before_each(function()
    server = Model.start()
  end)
  after_each(function()
    server:close()
  end)

  local function profile(provider, changes)
    local resolved = profiles.resolve({ provider = provider, host = "http://" .. server.host, model = "m" })
    return tables.merge(resolved, { key = KEY, key_env = "MY_KEY" }, changes)
  end

  local function chat(used, reply)
    local got, sink = {}, {}
    for _, kind in ipairs({ "text", "thinking", "note" }) do
      sink[kind] = function(_, delta)
        got[kind] = (got[kind] or "") .. delta
      end
    end
    server:script({ reply })
    local meter = { note = function() end }
    function meter.allow()
      return true
    end
    function meter.track(_, usage)
      return fiber.defer(function()
        got.tokens = (usage.input or 0) + (usage.output or 0) -- as the server reported them
      end)
    end
    got.problem = model.chat(used, { system = "Be brief.", user = "Hi" }, meter, sink)
    return got
  end

  it("gets OpenAI's request, from ollama and openai", function()
    for _, provider in ipairs({ "ollama", "openai" }) do
      chat(profile(provider))
      local request = server.requests[1]
      assert.same({ "/v1/chat/completions", "Bearer " .. KEY }, { request.path, request.headers.authorization })
      assert.same({
        model = "m",
        stream = true,
        temperature = provider == "ollama" and 0.25 or nil,
        stream_options = { include_usage = true },
        messages = { { role = "system", content = "Be brief." }, { role = "user", content = "Hi" } },
      }, request.body)
    end
  end)

  it("gets Anthropic's request, from anthropic", function()
    chat(profile("anthropic"))
    local request = server.requests[1]
    assert.same(
      { "/v1/messages", KEY, "2023-06-01" },
      { request.path, request.headers["x-api-key"], request.headers["anthropic-version"] }
    )
    local messages = { { role = "user", content = "Hi" } }
    assert.same(
      { model = "m", stream = true, max_tokens = 8192, system = "Be brief.", messages = messages },
      request.body
    )
  end)

  for _, provider in ipairs({ "ollama", "openai", "anthropic" }) do
    describe("behind " .. provider, function()
      it("streams its reply, counts tokens and lists models", function()
        assert.same({ text = "Hé\nllo", tokens = 120 }, chat(profile(provider), { text = { "Hé\n", "llo" } }))
        assert.same({ "m", "other" }, model.list(profile(provider)))
        assert.equal("GET /v1/models", server.paths[#server.paths])
      end)

      it("fails when its stream stops early", function()
        assert.matches(
          "was cut: it stopped before its end",
          chat(profile(provider), { text = "Hel", cut = true }).problem
        )
      end)

      it("names the variable of a bad key, and no part of the key", function()
        local problem = chat(profile(provider), { status = 401, body = "Bad key " .. KEY:sub(1, 9) .. "***" }).problem
        assert.equal(profile(provider).url .. " answered 401 for m: the key was refused. Check MY_KEY.", problem)
      end)

      it("keeps the key out of any other error", function()
        assert.matches("no %[key%]", chat(profile(provider), { status = 400, body = "no " .. KEY }).problem)
        local failure = stream({ type = "error", error = { message = "Overloaded " .. KEY } })
        assert.matches("failed in mid%-reply: Overloaded %[key%]", chat(profile(provider), failure).problem)
      end)
    end)
  end

  it("has its key in no process's argv while it answers", function()
    local asking <close> = fiber.spawn(chat, profile("openai"), { hang = true })
    wait("the request", function()
      return server.requests[1]
    end)
    local own = uv.os_getpid()
    local argvs = ""
    for pid in fs.read(("/proc/%d/task/%d/children"):format(own, own)):gmatch("%d+") do
      argvs = argvs .. (fs.read(("/proc/%s/cmdline"):format(pid)) or "")
    end
    assert.matches("curl", argvs)
    assert.not_matches(KEY, argvs, 1, true)
    asking:cancel()
  end)

  it("is reached on loopback past a proxy", function()
    local proxy <close> = Model.start()
    local before = { http_proxy = os.getenv("http_proxy") or "", no_proxy = os.getenv("no_proxy") or "" }
    finally(function()
      uv.os_setenv("http_proxy", before.http_proxy)
      uv.os_setenv("no_proxy", before.no_proxy)
    end)
    uv.os_setenv("http_proxy", "http://" .. proxy.host)
    uv.os_setenv("no_proxy", "none.example")
    assert.equal("Hi", chat(profile("ollama"), "Hi").text)
    assert.same({}, proxy.paths)
  end)

  it("may think in any provider's field", function()
    local function delta(fields, finish)
      return { choices = { { delta = fields, finish_reason = finish } } }
    end
    local reply =
      stream(delta({ reasoning = "a" }), delta({ reasoning_content = "b" }), delta({ content = "c" }, "stop"))
    assert.same({ thinking = "ab", text = "c", tokens = 0 }, chat(profile("openai"), reply))
    reply = stream(
      { type = "ping" },
      { delta = { type = "thinking_delta", thinking = "a" } },
      { type = "message_stop" }
    )
    assert.same({ thinking = "a", tokens = 0 }, chat(profile("anthropic"), reply))
  end)

  it("says when a length limit ended its reply", function()
    local reply = stream({ choices = { { finish_reason = "length" } } })
    assert.matches("length limit", chat(profile("openai"), reply).note)
    reply = stream({ type = "message_delta", delta = { stop_reason = "max_tokens" } }, { type = "message_stop" })
    assert.matches("length limit", chat(profile("anthropic"), reply).note)
  end)

  it("may end in each way of the responses API", function()
    local used = profile("openai")
    assert.is_nil(chat(used, stream({ type = "response.completed" })).problem)
    assert.is_nil(chat(used, stream({ type = "response.incomplete" })).problem)
    local failed = { type = "response.failed", response = { error = { message = "melted" } } }
    assert.matches("mid%-reply: melted", chat(used, stream(failed)).problem)
    assert.matches("mid%-reply: melted", chat(used, stream({ type = "error", message = "melted" })).problem)
  end)

  it("may send fields of the wrong type", function()
    local reply = stream(
      7,
      { choices = 7 },
      { choices = { { delta = { content = {} } } }, usage = { prompt_tokens = "x" } }
    )
    reply.raw = ": keep-alive\n\n" .. reply.raw .. "data: {\n\ndata:[DONE]\n\n"
    assert.same({ tokens = 0 }, chat(profile("openai"), reply))
  end)

  it("that is not pulled gets the command, and a wrong path does not", function()
    assert.matches("`ollama pull m`", chat(profile("ollama"), { status = 404, body = "model 'm' not found" }).problem)
    assert.matches("Check the host", chat(profile("ollama"), { status = 404, body = "404 page not found" }).problem)
  end)

  it("whose server wants a key says how to give one", function()
    local keyless = profile("openai")
    keyless.key = nil
    assert.matches("key_env", chat(keyless, { status = 401, body = "Unauthorized" }).problem)
    assert.is_nil(server.requests[1].headers.authorization)
  end)

  it("whose server is down says so, with the cure", function()
    local dead = assert(net.listen("127.0.0.1", 0, error))
    dead:close()
    local used = profile("ollama", { url = "http://127.0.0.1:" .. dead.port })
    for _, problem in ipairs({ chat(used).problem, (select(2, model.list(used))) }) do
      assert.matches("^Cannot reach the model server at http://127.0.0.1:%d+: .*`ollama serve`", problem)
    end
  end)

  it("whose host is some other web server says so", function()
    local problem = chat(profile("openai"), { raw = "<html>", type = "text/html" }).problem
    assert.matches("answered with text/html, not a model's stream", problem)
  end)

  it("is known to lack tools by each server's words", function()
    for said, lacks in pairs({
      ["registry.ollama.ai/library/m:latest does not support tools"] = true,
      ["No endpoints found that support tool use."] = true,
      ['"auto" tool choice requires --enable-auto-tool-choice'] = true,
      ["Tools are not supported"] = true,
      ["Function tools with reasoning_effort are not supported for m in /v1/chat/completions."] = false,
      ["This model does not support tool_choice"] = false,
      ["invalid tool call arguments"] = false,
    }) do
      server:script({ { status = 400, body = said } })
      local _, failure = model.open(profile("ollama"), { route = "/v1/chat/completions", body = '{"model":"m"}' })
      assert.equal(lacks, failure.no_tools == true, said)
    end
  end)
end)
