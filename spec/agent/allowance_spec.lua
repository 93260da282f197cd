-- A task's limits, what it costs, and replies that are too much for it, under real Goose.
local Model = require("spec.support.model")
local bounds = require("spec.support.bounds")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local hh = require("hh")
local tables = require("hh.util.tables")
local wait = require("spec.support.wait")

describe("a task", function()
  local model, room

  setup(function()
    model = Model.start()
    local common = { provider = "openai", host = "http://" .. model.host, model = "m", drive = true }
    local agents = {
      oracle = tables.merge(common, { max_turns = 2 }),
      hasty = tables.merge(common, { timeout = 0.2, drive = false }),
      dear = tables.merge(common, { price = { input = 1000, output = 5000 }, budget = 300 }),
    }
    room = hh.room({ sandbox = { backend = "local" }, agents = agents })
  end)

  teardown(function()
    room:close()
    model:close()
  end)

  -- The owner at a screen, who gives these answers in turn.
  local function owner(...)
    local answers, asked, screen = { ... }, {}, nil
    screen = room.house.room:join({ owner = true }, function(question)
      if question._room == "ask" then
        table.insert(asked, question.text)
        if answers[#asked] ~= nil then
          fiber.spawn(screen.send, screen, { _room = "answer", id = question.id, yes = answers[#asked] })
        end
      end
    end)
    screen.screen = true
    return asked, fiber.defer(function()
      screen:close()
    end)
  end

  local function for_ever()
    return { shell = "true" }
  end

  it("goes on past its turns after a yes, and stops at a no", function()
    local asked, _ <close> = owner(true, false)
    model:script(for_ever)
    local result = room:task("oracle", "loop")
    assert.same({ "max_turns", 4, 2 }, { result.status, #model.requests, #asked })
    assert.matches("^oracle has reached its limit of 2 turns on task %d+%. Let it go on", asked[1])
  end)

  it("waits nine minutes for that answer", function()
    local clock <close> = bounds.clock()
    local asked, _ <close> = owner()
    model:script(for_ever)
    local running = fiber.spawn(room.task, room, "oracle", "loop")
    wait("the question", function()
      return asked[1]
    end, 120)
    clock:ring(540)
    assert.equal("max_turns", running:join().status)
  end)

  it("stops there at once with nobody at a screen", function()
    model:script(for_ever)
    assert.same({ "max_turns", 2 }, { room:task("oracle", "loop").status, #model.requests })
  end)

  it("shows its cost and its failed calls, and so does its agent's budget", function()
    model:script({ { shell = "false" }, { shell = "true" }, "Done." })
    assert.near(0.6, room:task("dear", "work").cost, 1e-9)
    assert.matches("^✓ done · 2 steps, 1 failed · [%d.]+ s · 360 tokens · %$0.60$", room.chat[#room.chat].text)
    assert.matches("360 tokens · $0.60", assert(room:command("/tasks")), 1, true)
    assert.matches("used 360 tokens ($0.60), and its budget is 300", room:task("dear", "more").text, 1, true)
  end)

  it("fails with the cause, and runs nothing, if a reply's calls are too deep or too many", function()
    local function reply(count, arguments)
      local lines = {}
      for index = 1, count do
        local call = { index = index - 1, id = "c" .. index, ["function"] = { name = "shell", arguments = arguments } }
        lines[index] = ("data: %s\n\n"):format(frame.encode({ choices = { { delta = { tool_calls = { call } } } } }))
      end
      return { raw = table.concat(lines) .. "data: [DONE]\n\n" }
    end
    for cause, scripted in pairs({
      ["more than 64 deep"] = reply(1, '{"command":"touch ran","a":' .. ("["):rep(110) .. ("]"):rep(110) .. "}"),
      ["more than 256 tool calls"] = reply(300, '{"command":"touch ran"}'),
    }) do
      model:script({ scripted })
      local result = room:task("oracle", "work")
      assert.same({ "failed", {}, 1 }, { result.status, result.files, #model.requests })
      assert.matches(cause, result.text)
    end
    assert.equal("ok", room:task("oracle", "try again").status)
  end)

  -- Last, since the request that it cuts off may reach the model afterwards.
  it("goes on past its time after a yes, and stops at a no", function()
    local asked, _ <close> = owner(true, false)
    model:script({ { hang = true } })
    assert.matches("timed out after 0.4 s", room:ask("hasty", "why?").text)
    assert.equal(2, #asked)
    assert.matches("limit of 0.2 s", asked[1])
  end)
end)
