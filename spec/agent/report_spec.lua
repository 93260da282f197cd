local Report = require("hh.agent.report")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local random = require("spec.support.random")
local render = require("harness.goose.events")
local tables = require("hh.util.tables")
local wait = require("spec.support.wait")

-- Runs `work` with a report, and gives what chat showed and every message and event.
local function reported(work)
  local frames, report = {}, nil
  fiber
    .spawn(function()
      report = Report.new({
        say = function(_, words, style, continues)
          table.insert(frames, { _chat = "say", text = words, style = style, continues = continues })
        end,
        stop = function(_, status, words)
          frames.stopped = status .. ": " .. words
        end,
        emit = function(_, event)
          table.insert(frames, event)
        end,
      })
      work(report, frames)
      report:finish("ok", report:answer(), { tokens = 7 })
    end)
    :join()
  local chat = tables.map(frames, function(sent)
    return sent._chat and sent.text
  end)
  return chat, frames, report
end

describe("a report", function()
  it("shows prose, tools, their output and a closing line, in order", function()
    local chat, frames = reported(function(report)
      report:text("Let me ")
      report:text("look.")
      report:tool("shell", "$ seq 9\necho more")
      report:result("1\n2\n3\n4\n5\n6", { code = 2, failed = true })
      report:text("\27[31mSix\27[0m lines.")
    end)
    assert.matches("^✓ done · 1 step, 1 failed · [%d.]+ s · 7 tokens$", table.remove(chat))
    assert.same(
      { "Let me look.", "$ seq 9 …", "  3\n  4\n  5\n  6\n  (exit 2, 2 earlier lines)" },
      { table.unpack(chat, 1, 3) }
    )
    local kinds = tables.map(frames, function(sent)
      return sent.kind
    end)
    assert.same({ "start", "text", "tool", "result", "text", "end" }, kinds)
  end)

  it("streams prose before the task ends, in whole words", function()
    local chat, frames = reported(function(report, frames)
      report:text("one two thr")
      wait("the first words", function()
        return frames[2]
      end)
      report:text("ee")
    end)
    assert.same({ "one two", " three" }, { chat[1], chat[2] })
    assert.is_true(frames[4].continues)
  end)

  it("keeps a line break that streams alone", function()
    local indent = (" "):rep(44)
    local chat = reported(function(report, frames)
      for index, piece in ipairs({ "if x:\n", indent }) do
        report:text(piece)
        wait("a piece", function()
          return frames[2 * index]
        end)
      end
      report:text("pass")
    end)
    assert.equal("if x:\n" .. indent .. "pass", table.concat(chat, "", 1, #chat - 1))
  end)

  it("folds thinking away, however it is sent or split", function()
    for _, reply in ipairs({
      "<think>a < b</think>\n\nIt is <b>4</b>.",
      "<thinking>a < b</thinking>It is <b>4</b>.",
      "a < b</think>It is <b>4</b>.",
    }) do
      for size = 1, 9 do
        local chat, _, report = reported(function(report)
          report:thinking("hm")
          for start = 1, #reply, size do
            report:text(reply:sub(start, start + size - 1))
          end
        end)
        assert.same({ "It is <b>4</b>.", 2 }, { chat[1], #chat })
        assert.matches("hm.*a < b", report:log())
      end
    end
  end)

  it("caps prose, says how much it cut, and still gives every step and the final answer", function()
    local chat, frames, report = reported(function(report)
      for i = 1, 3000 do
        report:text(("y"):rep(100) .. " ")
        report:tool("shell", "$ step " .. i)
        report:result(("x"):rep(150), { code = 0 })
      end
      report:text("The answer is 42.")
    end)
    local all = table.concat(chat, "\n")
    assert.is_true(select(2, all:gsub("y", "")) < 20000)
    assert.equal(3000, select(2, all:gsub("%$ step %d+\n  x+\n  %(exit 0%)", "")))
    assert.matches("^%[[%d.]+ KiB of output cut", chat[#chat - 2])
    assert.equal("The answer is 42.", chat[#chat - 1])
    assert.same({ "The answer is 42.", 3000 }, { report:answer(), frames[#frames].steps })
    assert.matches("^y+ \n%$ step 1\n.*KiB cut.*step 3000\n.*is 42%.$", report:log())
    assert.is_true(#report:log() < 270000)
  end)

  it("stops a task at its limit of steps, so that none is hidden", function()
    reported(function(report, frames)
      for i = 1, 5001 do
        assert.is_nil(frames.stopped)
        report:tool("shell", "$ step " .. i)
        report:result("", {})
      end
      assert.matches("^failed: It stopped at the limit of 5000 steps", frames.stopped)
    end)
  end)

  it("names a result's call if another line has come between them, and keeps a stopped call's output", function()
    local chat = reported(function(report)
      for _, command in ipairs({ "curl x", "rm y", "make" }) do
        report:tool("shell", "$ " .. command, nil, { call = command })
      end
      report:result("", { call = "curl x", label = "refused", failed = true })
      report:result("", { call = "rm y", code = 0 })
      report:output("make", "cc a.c\n")
    end)
    local results = { "  ↳ $ curl x\n  (refused)", "  ↳ $ rm y\n  (exit 0)", "  ↳ $ make\n  cc a.c\n  (stopped)" }
    assert.same(results, { table.unpack(chat, 4, 6) })
  end)
end)

describe("Goose's events", function()
  local SAMPLES = {
    { type = "complete", total_tokens = 5 },
    { type = "error", error = "bad" },
    {
      type = "message",
      message = {
        role = "assistant",
        metadata = { inference = { a = 1 } },
        content = { { type = "text", text = "hi" } },
      },
    },
    {
      type = "message",
      message = {
        content = { { type = "thinking", thinking = "hm" }, { type = "systemNotification", msg = "n" } },
      },
    },
    {
      type = "message",
      message = {
        content = {
          { type = "toolRequest", toolCall = { value = { name = "write", arguments = { path = "a.py" } } } },
        },
      },
    },
    {
      type = "message",
      message = {
        content = {
          {
            type = "toolResponse",
            toolResult = {
              value = { content = { { text = "t" } }, structuredContent = { exit_code = 1, stdout = "o" } },
            },
          },
        },
      },
    },
  }

  local function mutate(value)
    if math.random(8) == 1 then
      return ({ false, 1.5, -1, 1e300, "", "\27]0;x\7\0", {}, { {} }, ("é"):rep(9000) })[math.random(10)]
    elseif type(value) ~= "table" then
      return value
    end
    local copy = {}
    for _, key in ipairs(tables.keys(value)) do
      copy[key] = mutate(value[key])
    end
    return copy
  end

  it("does not take a model's words for Goose's own failure", function()
    local seen, message =
      {}, tables.merge(SAMPLES[3].message, { content = { { type = "text", text = "Network error: x" } } })
    reported(function(report)
      render(frame.encode({ type = "message", message = message }), report, seen)
      assert.is_nil(seen.problem)
      render(frame.encode({ type = "message", message = tables.merge(message, { metadata = {} }) }), report, seen)
    end)
    assert.matches("Network error", seen.problem)
  end)

  random.it("survive any damage, and give only bounded, valid frames", function()
    local _, frames = reported(function(report)
      for _ = 1, 3000 do
        local line = frame.encode(mutate(SAMPLES[math.random(#SAMPLES)]))
        render(math.random(20) == 1 and line:sub(1, math.random(#line)) or line, report, {})
      end
    end)
    assert.is_true(#frames > 500)
    for _, sent in ipairs(frames) do
      assert.is_true(#(sent.text or "") < 32 * 1024 and utf8.len(sent.text or "") ~= nil)
    end
  end)
end)
