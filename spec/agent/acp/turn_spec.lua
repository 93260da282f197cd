-- The ACP client against an agent that sends anything at all.
local Report = require("hh.agent.report")
local Rpc = require("hh.agent.acp.rpc")
local Stream = require("hh.async.stream")
local Turn = require("hh.agent.acp.turn")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local random = require("spec.support.random")
local safe_event = require("hh.agent.report.safe_event")
local tables = require("hh.util.tables")
local wait = require("spec.support.wait")

local KEYS = { "toolCallId", "title", "kind", "status", "rawInput", "rawOutput", "content", "locations", "_meta" }
local INNER = { "command", "path", "type", "text", "content", "oldText", "newText", "exit_code", "stdout", "todos" }
local WORDS = { "a", "b", "", "execute", "edit", "diff", "completed", "failed", "todowrite", "\27[2J", "%s", "\0" }
local UPDATES = { "tool_call", "tool_call_update", "agent_message_chunk", "agent_thought_chunk", "plan" }

local function anything(depth)
  local kind = math.random(depth > 0 and 7 or 4)
  if kind <= 4 then
    return kind == 4 and random.pick({ 0, -1, 1.5, 1e300, true, false }) or random.pick(WORDS)
  end
  local value = {}
  for index = 1, math.random(0, 3) do
    value[kind == 5 and index or random.pick(INNER)] = anything(depth - 1)
  end
  return value
end

local function fields()
  local update = { sessionUpdate = random.pick(UPDATES), toolCallId = random.pick({ "a", "b" }), entries = anything(2) }
  for _ = 1, math.random(0, 5) do
    update[random.pick(KEYS)] = anything(3)
  end
  return update
end

local function new_turn(agent, permit)
  local told = {}
  local report = Report.new({
    say = function(_, words)
      frame.encode(words)
    end,
    emit = function(_, event)
      frame.encode(safe_event(event))
    end,
  })
  local work = { report = report, permit = permit, read = function() end }
  local client = { stop = function() end }
  function client.refused(words)
    table.insert(told, words)
  end
  return Turn.new(work, agent, client), told
end

describe("an ACP turn", function()
  for _, name in ipairs({ "goose", "opencode", "claude", "codex", "acp" }) do
    random.it("takes any update or request as " .. name, function()
      fiber
        .spawn(function()
          for _ = 1, 40 do
            local said
            local turn = new_turn(require("harness." .. name).agent, function(call)
              assert.is_string(call.tool)
              said = math.random(2) == 1
              return said, "no"
            end)
            for _ = 1, 20 do
              turn:update(fields())
              said = nil
              local call = tables.merge(fields(), { toolCallId = random.pick({ "a", "b" }) })
              turn:update({ sessionUpdate = "tool_call_update", toolCallId = call.toolCallId, status = "in_progress" })
              assert(not turn:permit(call) or said, "a call was allowed without a yes")
            end
          end
        end)
        :join()
    end)
  end

  local function in_fiber(name, example) -- which a turn's own fiber ends with
    it(name, function()
      assert(fiber
        .spawn(function()
          example()
          return true
        end)
        :join())
    end)
  end

  local function call(kind, id, more)
    return tables.merge({ sessionUpdate = kind, toolCallId = id }, more)
  end

  in_fiber("judges a call by the latest of each field, in whichever order it is announced and asked for", function()
    local judged = {}
    local turn = new_turn({ title = "it" }, function(asked)
      table.insert(judged, { asked.tool, asked.kind, asked.arguments })
      return true
    end)
    turn:update(call("tool_call", "a", { title = "Preparing", kind = "read", rawInput = { path = "x" } }))
    turn:update(call("tool_call_update", "a", { name = "Bash", kind = "execute", rawInput = { command = "ls" } }))
    assert.is_true(turn:permit({ toolCallId = "a" }))
    local asking = fiber.spawn(turn.permit, turn, { toolCallId = "b", title = "Look", rawInput = { at = 1 } })
    fiber.sleep(0)
    turn:update(call("tool_call", "b", { rawInput = {} }))
    assert.is_true(asking:join())
    assert.same({ { "Bash", "execute", { command = "ls" } }, { "Look", "other", { at = 1 } } }, judged)
    turn:update(call("tool_call_update", "earlier", { status = "completed" }))
    assert.is_nil(turn.breach)
  end)

  in_fiber("withdraws its open questions when a call runs unasked", function()
    local turn = new_turn({ title = "it" }, fiber.forever)
    local asking = fiber.spawn(turn.permit, turn, { toolCallId = "a" })
    fiber.sleep(0)
    turn:update(call("tool_call", "b", { title = "rm", status = "completed" }))
    assert.matches("ran a call without a yes %(rm%)", turn.breach)
    assert.is_nil((asking:join()))
  end)

  in_fiber("takes a held call's yes for an agent with ids of its own, and for no further call", function()
    local turn = new_turn({ title = "it", held = true }, function()
      return true
    end)
    assert.is_true((turn:hold({ id = "a", name = "run", arguments = {} })))
    assert.is_false((turn:hold({ id = "a", name = "run", arguments = {}, is_twin = true })))
    assert.is_false((turn:hold({ id = "b", name = "run" })))
    turn:update(call("tool_call", "own0", { title = "refused_by_hh", status = "failed" }))
    turn:update(call("tool_call", "own1", { status = "completed" }))
    assert.is_nil(turn.breach)
    turn:update(call("tool_call", "own2", { status = "completed" }))
    assert.matches("without a yes", turn.breach)
  end)

  in_fiber("withdraws the question about a held call when the agent gives up its request", function()
    local turn = new_turn({ title = "it", held = true }, function(asked)
      return asked.id == "retried" or fiber.forever()
    end)
    local holding = fiber.spawn(turn.hold, turn, { id = "a", name = "run", arguments = {} })
    fiber.sleep(0)
    holding:close()
    assert.is_true((fiber.timeout(20, turn.hold, turn, { id = "retried", name = "run", arguments = {} })))
  end)

  in_fiber("ends at a 257th open call", function()
    local turn = new_turn({ title = "it" })
    for index = 1, 257 do
      assert.is_nil(turn.breach)
      turn:update(call("tool_call", tostring(index)))
    end
    assert.matches("more than 256 calls open", turn.breach)
  end)

  in_fiber("gives no yes to a call whose id another has", function()
    local turn, told = new_turn({ title = "it" }, function()
      return true
    end)
    turn:update({ sessionUpdate = "tool_call", toolCallId = "a", kind = "execute", rawInput = { command = "rm x" } })
    turn:update({ sessionUpdate = "tool_call", toolCallId = "a", kind = "execute", rawInput = { command = "ls" } })
    assert.is_false(turn:permit({ toolCallId = "a" }))
    assert.matches("another call has the same id", told[1])
  end)
end)

describe("ACP's dispatch", function()
  local function fed(chunks)
    local sent = {}
    local output = {}
    function output.send(_, line)
      table.insert(sent, frame.decode(line))
    end
    function output.backlog()
      return 0
    end
    local input = Stream.from(function()
      return table.remove(chunks, 1)
    end)
    local rpc = Rpc.start(input, output, { notifications = {}, requests = { slow = fiber.forever } })
    wait("the end of the input", function()
      return rpc.ended
    end)
    return rpc, sent
  end

  random.it("passes over what is no message, and still answers the next", function()
    local lines = {}
    for index = 1, 300 do
      local message = { id = anything(1), method = math.random(2) == 1 and anything(1) or nil, error = anything(2) }
      lines[index] = random.pick({ random.bytes(20), frame.encode(anything(2)), frame.encode(message) }) .. "\n"
    end
    local _, sent = fed(tables.join(lines, { '{"id":"last","method":"fs/read_text_file"}\n' }))
    assert.same({ "last", -32601 }, { sent[#sent].id, sent[#sent].error.code })
  end)

  it("ends at a message that is nested too deep to read", function()
    local deep = ("["):rep(110) .. ("]"):rep(110)
    local rpc = fed({ ('{"jsonrpc":"2.0","id":1,"method":"slow","params":%s}\n'):format(deep) })
    assert.matches("a message that hh cannot read", rpc.problem)
  end)

  it("refuses a 257th open request, and a line over 16 MiB", function()
    local rpc, sent = fed({ ('{"id":1,"method":"slow"}\n'):rep(257), ("x"):rep(17 << 20) })
    assert.same({ 1, "too many requests are open" }, { #sent, sent[1].error.message })
    assert.matches("16", rpc.problem)
  end)
end)
