-- What real servers do, as their makers' docs and their users' reports give it: sizes, dialects, errors and prices.
local Model = require("spec.support.model")
local Usage = require("hh.model.usage")
local bounds = require("spec.support.bounds")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local model = require("hh.model")
local profiles = require("hh.model.profiles")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local KEY = "sk-proj-" .. text.token(12)

local function stream(...)
  local lines = tables.map({ ... }, function(delta)
    return "data: " .. frame.encode({ choices = { { delta = delta } } })
  end)
  return { raw = table.concat(lines, "\n\n") .. "\n\ndata: [DONE]\n\n" }
end

local function allow()
  return true
end

local function call(id, arguments)
  return { id = id, type = "function", ["function"] = { name = "shell", arguments = arguments or "{}" } }
end

describe("a real server's", function()
  local server, usage
  before_each(function()
    server = Model.start()
  end)
  after_each(function()
    server:close()
  end)

  -- Each has a path of its own, since hh keeps what a server says of itself.
  local function profile(provider, changes)
    local host = ("http://%s/%s"):format(server.host, text.token(4))
    local resolved = assert(profiles.resolve(tables.merge({ provider = provider, host = host, model = "m" }, changes)))
    return tables.merge(resolved, { key = KEY, key_env = "MY_KEY" })
  end

  local function sizes(used)
    local described = model.described(used)
    return { described.context, described.max_tokens, described.vision }
  end

  -- Gives the failure, and what the caller got.
  local function send(used, request, ...)
    local got, meter = {}, { allow = allow, note = function() end }
    function meter.track(_, counted)
      usage = counted
    end
    local function take(line)
      table.insert(got, line)
    end
    server:script({ ... })
    local body = type(request) == "string" and request or frame.encode(tables.merge({ model = used.model }, request))
    local route = model.provider(used).chat
    return model.call(used, { route = route, body = body }, meter, { line = take, whole = take }),
      table.concat(got, "\n")
  end

  describe("sizes", function()
    it("come from Anthropic's description of the model, and bound an answer", function()
      server.listing = { max_input_tokens = 1000000, max_tokens = 128000 }
      server.listing.capabilities = { image_input = { supported = true } }
      local used = profile("anthropic")
      assert.same({ 1000000, 128000, true }, sizes(used))
      local meter = { allow = allow, track = function() end }
      model.chat(used, { system = "", user = "Hi" }, meter, { text = function() end })
      assert.equal(128000, server.requests[1].body.max_tokens)
    end)

    it("come from a listing, and leave a prompt room beside the reply", function()
      local router = { id = "m", context_length = 200000, top_provider = { max_completion_tokens = 64000 } }
      router.architecture = { input_modalities = { "text", "image" } }
      for entry, expected in pairs({
        [router] = { 200000, 64000, true },
        [{ id = "m", context_length = 65536, top_provider = { max_completion_tokens = 65536 } }] = {
          65536,
          16384,
          false,
        },
        [{ id = "m", max_model_len = 16384 }] = { 16384, 4096, false },
        [{ id = "m", context_window = 131072, max_completion_tokens = 32768 }] = { 131072, 32768, false },
        [{ id = "m", max_context_length = 32768, capabilities = { vision = true } }] = { 32768, 8192, true },
        [{ id = "m", context_length = "big" }] = { nil, nil, false },
        [{ id = "m" }] = {},
      }) do
        server.listing = { data = { { id = "other", context_length = 5000 }, entry } }
        assert.same(expected, sizes(profile("openai")))
      end
      assert.same({ 272000, 128000, true }, sizes(profile("openai", { model = "gpt-5.4-mini" })))
      assert.same({ 200000, 100000, true }, sizes(profile("openai", { model = "o3" })))
      assert.same({ 200000, 100000 }, sizes(profile("openai", { model = "o3-mini" })))
    end)

    it("come from Ollama, up to what the model was trained for, and give way to the profile's", function()
      server.ollama = { m = {}, short = { trained = 8192 } }
      server.ollama.set = { parameters = "num_ctx  65536", capabilities = { "vision" } }
      assert.same({ 32768, 8192, false }, sizes(profile("ollama")))
      assert.same({ 8192, 2048, false }, sizes(profile("ollama", { model = "short" })))
      assert.same({ 65536, 16384, true }, sizes(profile("ollama", { model = "set" })))
      assert.same({ 4000, 7, true }, sizes(profile("ollama", { context = 4000, max_tokens = 7, vision = true })))
    end)
  end)

  it("compatible route, for Ollama, gets no prompt that it would cut", function()
    local short, long = { messages = { "Hi" } }, { messages = { ("word "):rep(3000) } }
    for _, provider in ipairs({ "ollama", "openai" }) do
      server.listing = { data = { { id = "m:latest", owned_by = "library" } } }
      assert.matches("would cut a prompt this long.*set `context`", send(profile(provider), long).text)
      assert.is_true(send(profile(provider, { context = 4500 }), long).full)
      assert.same({}, server.requests)
      assert.is_nil((send(profile(provider), short)))
      assert.is_nil((send(profile(provider, { context = 8192 }), long)))
      server.listing = { data = { { id = "m", owned_by = "vllm" } } }
      assert.is_nil((send(profile(provider), long)))
    end
  end)

  describe("own API, for Ollama,", function()
    before_each(function()
      server.ollama = true
    end)

    it("is asked for the context, and to cut nothing, in a request of any size", function()
      for _, words in ipairs({ "Look.", ("word "):rep(60000) }) do
        local image = { type = "image_url", image_url = { url = "data:image/png;base64,QUJD" } }
        local messages = {
          { role = "user", content = { { type = "text", text = words }, image } },
          { role = "assistant", content = frame.null, tool_calls = { call("c1", '{"b":1,"a":[]}') } },
          { role = "tool", tool_call_id = "c1", content = "ok" },
        }
        assert.is_nil((send(profile("ollama"), { stream = true, temperature = 0.5, messages = messages })))
        local made = { id = "c1", ["function"] = { name = "shell", arguments = { a = {}, b = 1 } } }
        assert.same({
          model = "m",
          stream = true,
          truncate = false,
          shift = false,
          options = { num_ctx = 32768, num_predict = 8192, temperature = 0.5 },
          messages = {
            { role = "user", content = words, images = { "QUJD" } },
            { role = "assistant", content = "", tool_calls = { made } },
            { role = "tool", content = "ok", tool_call_id = "c1", tool_name = "shell" },
          },
        }, server.requests[1].body)
        assert.matches('{"a":[],"b":1}', server.requests[1].raw, 1, true)
      end
    end)

    it("answers a request that is no stream as one completion", function()
      local own = { message = { content = "Hi." }, done = true, prompt_eval_count = 5, eval_count = 2 }
      local _, got = send(profile("ollama"), {}, { raw = frame.encode(own), type = "application/json" })
      assert.same({ role = "assistant", content = "Hi." }, frame.decode(got).choices[1].message)
      assert.same({ input = 5, output = 2, estimated = false }, usage:count())
    end)

    it("gives its errors, in a reply or in place of one", function()
      local broken = { raw = '{"message":{"content":"a"}}\n{"error":"it melted"}\n', type = "application/x-ndjson" }
      assert.matches("mid%-reply: it melted", send(profile("ollama"), {}, broken).text)
      local long = { status = 400, json = { error = "the input length exceeds the context length" } }
      assert.is_true(send(profile("ollama"), {}, long).full)
      local large = { status = 500, json = { error = "model requires more system memory" } }
      assert.matches("smaller `context`", send(profile("ollama"), {}, large).text)
    end)
  end)

  describe("needs, for OpenRouter,", function()
    local CLAUDE = "anthropic/claude-sonnet-5"
    before_each(function()
      server.listing = { data = { { id = CLAUDE, top_provider = { is_moderated = true } } } }
    end)

    it("are that reasoning goes back with its calls", function()
      local used = profile("openai", { model = CLAUDE })
      local function piece(fields)
        return { reasoning_details = { tables.merge({ type = "reasoning.text", index = 0 }, fields) } }
      end
      local sealed = { type = "reasoning.encrypted", data = "xyz", index = 1 }
      local thought =
        { piece({ text = "Let me ", signature = "" }), piece({ text = "look." }), piece({ signature = "s" }) }
      send(
        used,
        {},
        stream(thought[1], thought[2], thought[3], { reasoning_details = { sealed }, tool_calls = { call("c1") } })
      )
      local messages = {
        { role = "user", content = '"tool_calls":[{"id":"c1"}]' },
        { role = "assistant", tool_calls = { call("c0") } },
        { role = "assistant", tool_calls = { call("c1", '{"id":"c0"}'), call("c2") } },
      }
      send(used, { messages = messages })
      messages[3].reasoning_details =
        { { type = "reasoning.text", index = 0, text = "Let me look.", signature = "s" }, sealed }
      assert.same(messages, server.requests[1].body.messages)
    end)

    it("are that 4 MiB of it are kept, the newest", function()
      local _ <close> = bounds.lowered("hh.model.dialects.openrouter", "KEPT_BYTES", 4 << 20, 30)
      local used, messages = profile("openai", { model = CLAUDE }), {}
      for index, id in ipairs({ "c1", "c2" }) do
        send(used, {}, stream({ reasoning_details = { { data = "0123456789" } }, tool_calls = { call(id) } }))
        messages[index] = { role = "assistant", tool_calls = { call(id) } }
      end
      send(used, { messages = messages })
      messages[2].reasoning_details = { { data = "0123456789" } }
      assert.same(messages, server.requests[1].body.messages)
    end)

    it("are that Claude is asked to cache, unless the agent has asked", function()
      local function mark(name, request)
        send(profile("openai", { model = name }), request)
        return server.requests[1].body.cache_control
      end
      assert.same({ type = "ephemeral" }, mark(CLAUDE, {}))
      assert.is_nil(mark(CLAUDE, { messages = { { cache_control = { type = "ephemeral" } } } }))
      assert.is_nil(mark("google/gemini-3-pro", {}))
      server.listing = { data = { { id = CLAUDE } } }
      assert.is_nil(mark(CLAUDE, {}))
    end)
  end)

  describe("errors", function()
    local function routed(status, raw)
      local fault = { code = status, message = "Provider returned error", metadata = { raw = raw } }
      return { status = status, json = { error = fault } }
    end

    it("are waited for if they pass, with no Retry-After too", function()
      for _, status in ipairs({ 502, 503, 504 }) do
        server:script({ { status = status, body = "later" } })
        assert.same({}, select(2, model.open(profile("anthropic"), { route = "/v1/messages", body = "{}" })).busy)
      end
      local began = fiber.now()
      assert.is_nil((send(profile("openai"), {}, { status = 503, body = "later" }, "Hi")))
      assert.is_true(fiber.now() - began >= 0.99)
    end)

    it("have the agent shorten a prompt that is too long, at once", function()
      local gemini = "The input token count (1054016) exceeds the maximum number of tokens allowed (1048576)."
      local rate = "Request too large for m in organization o on tokens per min (TPM): Limit 30000, Requested 40571."
      for _, reply in ipairs({
        { status = 400, json = { { error = { code = 400, message = gemini, status = "INVALID_ARGUMENT" } } } },
        { status = 429, body = rate, code = "rate_limit_exceeded" },
        { raw = ("data: %s\n\n"):format(frame.encode({ error = { code = "rate_limit_exceeded", message = rate } })) },
        routed(400, '{"type":"error","error":{"message":"prompt is too long: 210000 tokens"}}'),
      }) do
        local failure = send(profile("openai"), {}, reply)
        assert.same({ true, 400, 1 }, { failure.full, failure.status, #server.requests })
        assert.matches("^The prompt exceeds the context length", failure.text)
      end
    end)

    it("keep their cause, and no part of the key", function()
      assert.matches("returned error: bad schema%.", send(profile("openai"), {}, routed(400, "bad schema")).text)
      local said = ("Key %s***%s has no access in your region"):format(KEY:sub(1, 10), KEY:sub(-4))
      local failure = send(profile("openai"), {}, { status = 403, body = said })
      assert.matches("403 for m: Key [key] has no access in your region. Check what MY_KEY", failure.text, 1, true)
    end)
  end)

  describe("reply", function()
    it("may make 256 calls", function()
      for count, is_refused in pairs({ [256] = false, [257] = true }) do
        local deltas = {}
        for index = 1, count do
          deltas[index] = { tool_calls = { call("c" .. index) } }
        end
        assert.equal(is_refused, send(profile("openai"), {}, stream(table.unpack(deltas))) ~= nil)
      end
    end)

    it("may nest a call's arguments 64 deep, however they are split, and brackets in text do not count", function()
      local function nested(depth)
        local pieces =
          { '{"a":"\\', '"' .. ("["):rep(99) .. "\\\\", '","b":' .. ("["):rep(depth - 1), ("]"):rep(depth - 1) .. "}" }
        return stream(table.unpack(tables.map(pieces, function(piece)
          return { tool_calls = { { ["function"] = { arguments = piece } } } }
        end)))
      end
      assert.is_nil((send(profile("openai"), {}, nested(64))))
      local failure, got = send(profile("openai"), {}, nested(65))
      assert.matches("more than 64 deep", failure.text)
      assert.not_matches("]]]", got, 1, true)
    end)

    it("costs less for what was cached", function()
      local counts = { input_tokens = 1000, cache_read_input_tokens = 10000, cache_creation_input_tokens = 2000 }
      counts.output_tokens, usage = 100, Usage.new(0)
      usage:see(require("hh.providers.anthropic").event({ usage = counts }))
      assert.near(0.015, usage:cost({ input = 3, output = 15, cached = 0.3, cache_write = 3.75 }), 1e-9)
      assert.near(0.0405, usage:cost({ input = 3, output = 15 }), 1e-9)
    end)
  end)
end)
