-- What the gate does around each model call, as real Goose meets it: tokens, budgets, busy servers, full
-- contexts, routes, and tool calls written as text.
local Agents = require("spec.support.agents")
local Fixture = require("spec.support.agents")
local Model = require("spec.support.model")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local tables = require("hh.util.tables")
local wait = require("spec.support.wait")

describe("in Podman,", function()
  local fixture, room, model, compatible

  setup(function()
    local policy = {
      model = function(request, default)
        if request.agent == "brief" and request.tokens.task > 0 then
          return false, ("%s gave %s %d tokens"):format(request.actor.name, request.model, request.tokens.task)
        end
        return default(request)
      end,
    }
    compatible = Model.start()
    compatible.chat_only = true
    local agents = {
      oracle = {},
      brief = {},
      thrifty = { budget = 200 },
      open = { provider = "openai" },
      high = { provider = "openai", model = "gpt-5-high", host = "http://" .. compatible.host },
      claude = { provider = "anthropic" },
    }
    for _, options in pairs(agents) do
      options.drive = true
    end
    fixture = Agents.open(agents, { owner = "alice", policy = policy })
    room, model = fixture.room, fixture.model
    assert.equal("ok", room:task("oracle", "warm up").status) -- what lasts as long as the sandbox starts now
  end)
  teardown(function()
    fixture:close()
    compatible:close()
  end)

  describe("tokens", function()
    it("are counted for each call of a task, and of a question", function()
      model:script({ { shell = "true" }, "Done.", "Paris." })
      local result = room:task("oracle", "do it")
      assert.same({ "ok", 240 }, { result.status, result.tokens })
      assert.is_true(result.seconds > 0)
      local counts = tables.map(Fixture.events(result, "usage"), function(event)
        return { event.input, event.output }
      end)
      assert.same({ { 100, 20 }, { 100, 20 } }, counts)
      assert.equal(120, room:ask("oracle", "The capital of France?").tokens)
    end)

    it("are counted for a cancelled task, and estimated for the call that was cut off", function()
      model:script({ { shell = "true" }, { text = "A start ", cut = true, stall = true } })
      local mark, running = fixture:mark(), fiber.spawn(room.task, room, "open", "do it")
      wait("the reply's start", function()
        return fixture:chat(mark):find("A start")
      end, 60)
      assert(room:command("/ai cancel open"))
      local result = running:join()
      assert.equal("cancelled", result.status)
      assert.equal(120 + math.ceil(#model.requests[2].raw / 4) + 2, result.tokens)
      assert.matches("~%d+ tokens", fixture:chat(mark))
    end)

    it("end a task at the agent's budget, and then its questions too", function()
      model:script(function()
        return { shell = "echo " .. #model.requests }
      end)
      for _, address in ipairs({ room.task, room.ask }) do
        local result = address(room, "thrifty", "go on for ever")
        assert.equal("failed", result.status)
        assert.matches("thrifty has used 240 tokens, and its budget is 200", result.text)
        assert.equal(2, #model.requests)
      end
    end)

    it("are put to the model hook before each call", function()
      model:script({ { shell = "true" } })
      assert.matches("not called: alice gave m 120 tokens", room:task("brief", "do it").text)
      assert.equal(1, #model.requests)
    end)
  end)

  describe("a busy server", function()
    it("is waited for, as long as it asks or else a second, and chat says so", function()
      local times = {}
      local replies = { { status = 529, body = "overloaded" }, { status = 429, body = "slow", after = "0.3" }, "Done." }
      model:script(function()
        table.insert(times, fiber.now())
        return replies[#times]
      end)
      local mark = fixture:mark()
      local result = room:task("open", "do it")
      assert.same({ "ok", 120, 3 }, { result.status, result.tokens, #times })
      assert.is_true(times[2] - times[1] >= 0.99 and times[3] - times[2] >= 0.29)
      assert.matches("Waiting 1[.%d]* s to try again.*Waiting 0.3 s", fixture:chat(mark))
    end)

    it("ends the task when it stays busy, asks for too long, or has no credit left", function()
      for _, case in ipairs({
        { { after = "0.01" }, 8, "after 8 tries" },
        { { after = os.date("!%a, %d %b %Y %H:%M:%S GMT", os.time() + 3650) }, 1, "a wait of 36%d%d s" },
        { { code = "insufficient_quota" }, 1, "no more" },
      }) do
        model:script(function()
          return tables.merge({ status = 429, body = "no more" }, case[1])
        end)
        local result = room:task("open", "do it")
        assert.same({ "failed", 0, case[2] }, { result.status, result.tokens, #model.requests })
        assert.matches(case[3], result.text)
      end
    end)
  end)

  it("a full context that is reported inside a stream makes Goose shorten its history", function()
    local full = { error = { message = "the request exceeds the available context size", code = 400 } }
    local opening = { choices = { { index = 0, delta = { role = "assistant" } } } }
    local raw = ("data: %s\n\ndata: %s\n\n"):format(frame.encode(opening), frame.encode(full))
    model:script({ { shell = "echo long-$((6*7))" }, { raw = raw }, "The summary.", "Finished." })
    local result = room:task("open", "do it")
    assert.same({ "ok", 4 }, { result.status, #model.requests })
    assert.matches("Finished.", result.text)
    assert.matches("The summary.", model.requests[4].raw)
    assert.not_matches("long%-42", model.requests[4].raw)
  end)

  for _, agent in ipairs({ "oracle", "open" }) do
    it("a call written as text runs for " .. agent .. ", and its markup stays out of chat", function()
      local markup =
        { "Looking. <func", "tion=shell>\n<parameter=command>\necho ran-$((6*7))\n</para", "meter>\n</function>" }
      model:script({ { text = markup }, "Done." })
      local mark = fixture:mark()
      assert.equal("ok", room:task(agent, "do it").status)
      assert.matches("ran%-42", model.requests[2].raw)
      assert.matches("Looking.", fixture:chat(mark))
      assert.not_matches("<", fixture:chat(mark))
    end)
  end

  it("half a call written as text fails the task", function()
    model:script(function()
      return "Looking. <function=shell><parameter=command>rm -r"
    end)
    local result = room:task("open", "do it")
    assert.same({ "failed", 0 }, { result.status, #Fixture.events(result, "tool") })
    assert.matches("wrote a tool call as text", result.text)
  end)

  it("gpt-5-high is gpt-5 with a high effort, on the chat route where the server has no other", function()
    compatible:script({})
    assert.equal("Done.", room:task("high", "do it").text)
    local last = compatible.requests[#compatible.requests]
    assert.same({ "/v1/chat/completions", "gpt-5", "high" }, { last.path, last.body.model, last.body.reasoning_effort })
  end)

  it("anthropic-beta reaches the server, and no other header of the sandbox's", function()
    local curl = "curl -s --noproxy '*' -H 'anthropic-beta: a-b' -H 'x-other: 1' -d '{\"model\":\"m\"}' "
    model:script({ { shell = curl .. '"$ANTHROPIC_HOST/v1/messages" >/dev/null' } })
    assert.equal("ok", room:task("claude", "do it").status)
    assert.equal("a-b", model.requests[2].headers["anthropic-beta"])
    assert.is_nil(model.requests[2].headers["x-other"])
  end)
end)
