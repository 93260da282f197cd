-- The calls in a model's reply, as the gate holds them back.
local Held = require("hh.gates.model.held")
local frame = require("hh.core.frame")
local tables = require("hh.util.tables")

local function chat(...)
  return { choices = { { delta = { tool_calls = { ... } } } } }
end

local function part(index, id, name, arguments)
  return { index = index, id = id, ["function"] = { name = name, arguments = arguments } }
end

local function block(id, input)
  return { type = "tool_use", id = id, name = "run", input = input or frame.object() }
end

local function item(id, arguments)
  return { type = "function_call", id = "f" .. id, call_id = id, name = "run", arguments = arguments }
end

local YES, NO = '{"go":true}', '{"go":false}'
local STREAMS = {
  ["chat completions"] = {
    chat(part(0, "a", "run", '{"go"')),
    chat(part(1, "b", "run", NO), part(0, nil, nil, ":true}")),
  },
  ["chat completions that number all calls alike"] = { chat(part(0, "a", "run", YES)), chat(part(0, "b", "run", NO)) },
  messages = {
    { index = 1, content_block = block("a") },
    { index = 1, delta = { partial_json = YES } },
    { index = 2, content_block = block("b", { go = false }) },
  },
  responses = {
    { output_index = 1, item = item("a", "") },
    { output_index = 1, item = item("a", YES) },
    { output_index = 2, item = item("b", NO) },
    { response = { output = { item("a", YES), item("b", NO) } } },
  },
}
local WHOLE = {
  { choices = { { message = { tool_calls = { part(nil, "a", "run", YES), part(nil, "b", "run", NO) } } } } },
  { content = { { type = "text", text = "So." }, block("a", { go = true }), block("b", { go = false }) } },
  { output = { item("a", YES), item("b", NO) } },
}
local BOTH = {
  { id = "a", name = "run", arguments = { go = true } },
  { id = "b", name = "run", arguments = { go = false } },
}

-- The name that goes with each id in what the agent gets.
local function names(value, found)
  for _, inner in pairs(value) do
    if type(inner) == "table" then
      names(inner, found)
    end
  end
  local id, name = value.call_id or value.id, (value["function"] or value).name
  if id then
    found[id] = found[id] and found[id] ~= name and "two names" or name
  end
  return found
end

describe("the gate's hold on calls", function()
  local judged
  local function judge(call)
    table.insert(judged, call)
    return tables.at(call, "arguments", "go")
  end
  local function through(events)
    local held = Held.new()
    judged = {}
    assert.is_false(held:keep('data: {"choices":[{"delta":{"content":"\\"tool_use\\"","tool_calls":null}}]}'))
    for _, event in ipairs(events) do
      assert.is_true(held:keep("data: " .. frame.encode(event)))
    end
    return names(frame.decode("[" .. held:release(judge):gsub("data: ", ""):gsub("\n", ",") .. "]"), {})
  end

  for format, events in pairs(STREAMS) do
    it("lets prose by, and passes on only the allowed call under its name, in " .. format, function()
      assert.same({ a = "run", b = "refused_by_hh" }, through(events))
      assert.same(BOTH, judged)
    end)
  end

  it("does the same in a reply that is no stream", function()
    for _, reply in ipairs(WHOLE) do
      judged = {}
      local passed = Held.new():release_whole(frame.encode(reply), judge)
      assert.same({ a = "run", b = "refused_by_hh" }, names(frame.decode(passed), {}))
      assert.same(BOTH, judged)
    end
  end)

  it("lets no call by that is nested too deep to read", function()
    local deep = '{"type":"tool_use","id":"a","name":"run","input":' .. ("["):rep(110) .. ("]"):rep(110) .. "}"
    local held = Held.new()
    assert.is_true(held:keep('data: {"index":1,"content_block":' .. deep .. "}"))
    assert.same({ "", "" }, { held:release(judge), Held.new():release_whole('{"content":[' .. deep .. "]}", judge) })
  end)

  it("marks a repeated id, and gives no arguments where more follows the object", function()
    through({ chat(part(0, "a", "run", YES), part(1, "a", "run", YES .. NO)) })
    assert.same({ id = "a", name = "run", is_twin = true }, judged[2])
  end)
end)
