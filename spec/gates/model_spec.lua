-- Which bodies the model gate lets through. spec/e2e/providers_spec.lua meets it from a sandbox.
local inspection = require("hh.gates.model.inspection")

describe("a request to the model gate", function()
  for _, fields in ipairs({
    [["messages":[{"role":"user","content":"\"model\": \"other\" \\"}], "stream" : true]],
    [["tools":[{"type":"function","function":{"parameters":{"model":"x","url":"y"}}},{"name":"shell"}] ]],
    [["messages":[{"content":[{"type":"image_url","image_url":{"url":"data:image/png;base64,AA"}}]}] ]],
    [["messages":[{"content":[{"type":"tool_use","input":{"url":"https://example.org"}}]}] ]],
  }) do
    it("may have " .. fields, function()
      assert.is_nil(inspection.of(('{"model":"m",%s}'):format(fields), "m").objection)
    end)
  end

  for body, objection in pairs({
    [""] = "only the model m",
    ["[]"] = "only the model m",
    ["{}"] = "only the model m",
    ['{"model":"M"}'] = "only the model m",
    ['{"model":["m"]}'] = "only the model m",
    ['{"model":"m"}{"model":"other"}'] = "only the model m",
    ['{"model":"m","a":' .. ("["):rep(5000) .. ("]"):rep(5000) .. "}"] = "only the model m",
    ['{"model":"other","model":"m"}'] = "twice",
    ['{"mod\\u0065l":"other","model":"m"}'] = "twice",
    ['{"a":{"b":"}"},"model":"other","model":"m"}'] = "twice",
    ['{"model":"m","MODEL":"other"}'] = 'field "MODEL"',
    ['{"model":"m","models":["other"]}'] = 'field "models"',
    ['{"model":"m","background":true}'] = 'field "background"',
    ['{"model":"m","mcp_servers":[]}'] = 'field "mcp_servers"',
    ['{"model":"m","tools":[{"type":"web_search"}]}'] = "provider's own tools",
    ['{"model":"m","messages":[{"content":[{"image_url":{"url":"https://example.org"}}]}]}'] = "inline",
    ['{"model":"m","messages":[{"content":[{"source":{"url":"https://example.org"}}]}]}'] = "inline",
    ['{"model":"m","input":[{"content":[{"file_url":"https://example.org"}]}]}'] = "inline",
  }) do
    it("may not be " .. body:sub(1, 70), function()
      assert.matches(objection, inspection.of(body, "m").objection, 1, true)
    end)
  end

  it("is judged alike when it is large", function()
    local words = ('"messages":["%s"]'):format(("word "):rep(80000))
    local tools = '"tools":[{"function":{"name":"t","parameters":{"properties":{"n":{"type":"integer"},"s":{}}}}}]'
    local body = ('{"model":"m",%s,%s}'):format(words, tools)
    assert.same({ tokens = math.ceil(#body / 4), tools = { t = { n = true } } }, inspection.of(body, "m"))
    assert.matches("only the model other", inspection.of(body, "other").objection)
    assert.matches("twice", inspection.of(('{"model":"other",%s,"model":"m"}'):format(words), "m").objection)
    local many = ('{"model":"m","tools":[{"function":{"name":"%s"}}]}'):format(("t"):rep(300000))
    assert.matches("so many tools", inspection.of(many, "m").objection)
  end)

  it("counts an image as one, whatever its size", function()
    local image = ("QUJD"):rep(20000)
    for _, part in ipairs({ '{"url":"data:image/png;base64,%s"}', '{"type":"base64","data":"%s"}' }) do
      assert.near(1500, inspection.of(('{"model":"m","messages":[%s]}'):format(part:format(image)), "m").tokens, 30)
    end
  end)
end)
