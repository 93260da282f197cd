-- Which bodies the model gate lets through. spec/e2e/providers_spec.lua meets it from a sandbox.
local inspection = require("hh.gates.model.inspection")
local loop = require("spec.support.loop")

describe("a request to the model gate", function()
  for _, fields in ipairs({
    [["messages":[{"role":"user","content":"\"model\": \"other\" \\"}], "stream" : true]],
    [["tools":[{"type":"function","function":{"parameters":{"model":"x","url":"y"}}},{"name":"shell"}] ]],
    [["messages":[{"role":"user","content":[{"type":"image_url","image_url":{"url":"data:image/png;base64,AA"}}]}] ]],
    [["messages":[{"role":"assistant","content":[{"type":"tool_use","input":{"url":"https://example.org"}}]}] ]],
    [["messages":[{"role":"user","content":[{"type":"document","source":{"type":"base64","data":"AA=="}}]}] ]],
    [["input":[{"type":"additional_tools","tools":[{"type":"namespace","tools":[{"type":"custom"}]}]}] ]],
    [["input":[{"type":"function_call_output","output":[{"type":"input_text","text":"a"}]}],"prompt":null]],
    [["tools":[{"type":"tool_search","execution":"client"}],"tool_choice":"auto","input":"Hi"]],
  }) do
    it("may have " .. fields, function()
      assert.is_nil(inspection.of(('{"model":"m",%s}'):format(fields), "m").objection)
    end)
  end

  for body, objection in pairs({
    [""] = "cannot be read",
    ["[]"] = "only the model m",
    ["{}"] = "only the model m",
    ['{"model":"M"}'] = "only the model m",
    ['{"model":["m"]}'] = "only the model m",
    ['{"model":"m"}{"model":"other"}'] = "cannot be read",
    ['{"model":"m","a":' .. ("["):rep(5000) .. ("]"):rep(5000) .. "}"] = "cannot be read",
    ['{"model":"other","model":"m"}'] = "twice",
    ['{"mod\\u0065l":"other","model":"m"}'] = "twice",
    ['{"a":{"b":"}"},"model":"other","model":"m"}'] = "twice",
    ['{"model":"m","MODEL":"other"}'] = 'field "MODEL"',
    ['{"model":"m","models":["other"]}'] = 'field "models"',
    ['{"model":"m","background":true}'] = 'field "background"',
    ['{"model":"m","mcp_servers":[]}'] = 'field "mcp_servers"',
    ['{"model":"m","tools":[{"type":"web_search"}]}'] = 'a tool of the type "web_search"',
    ['{"model":"m","preset":"mine"}'] = 'field "preset"',
    ['{"model":"m","tools":[{"type":"web_search","type":"function"}]}'] = "twice",
    ['{"model":"m","tools":[{"Type":"web_search"}]}'] = 'field "Type"',
    ['{"model":"m","tools":{"type":"web_search"}}'] = '"web_search"',
    ['{"model":"m","tools":[{"type":"namespace","tools":[{"type":"mcp"}]}]}'] = '"mcp"',
    ['{"model":"m","tools":[{"type":"tool_search"}]}'] = "that the provider runs",
    ['{"model":"m","tool_choice":{"type":"web_search"}}'] = "a tool choice",
    ['{"model":"m","input":[{"type":"additional_tools","tools":[{"type":"web_search"}]}]}'] = '"web_search"',
    ['{"model":"m","input":[{"type":"item_reference","id":"a"}]}'] = '"item_reference"',
    ['{"model":"m","input":[{"id":"a"}]}'] = "a stored item",
  }) do
    it("may not be " .. body:sub(1, 70), function()
      assert.matches(objection, inspection.of(body, "m").objection, 1, true)
    end)
  end

  for part, objection in pairs({
    ['{"image_url":{"url":"URL"}}'] = "content of the type",
    ['{"type":"text","text":"a","image_url":"URL"}'] = 'field "image_url"',
    ['{"type":"image_url","image_url":{"url":"URL"}}'] = "not inline",
    ['{"type":"input_image","image_url":"URL"}'] = "not inline",
    ['{"type":"image","source":{"type":"url","url":"URL"}}'] = 'a source of the type "url"',
    ['{"type":"file","file":{"file_data":"URL"}}'] = "not inline",
    ['{"type":"file","file":{"file_id":"a"}}'] = 'field "file_id"',
    ['{"type":"input_file","file_url":"URL"}'] = 'field "file_url"',
    ['{"type":"tool_result","content":[{"type":"video_url"}]}'] = '"video_url"',
  }) do
    it("may not hold " .. part, function()
      for _, place in ipairs({
        '"messages":[{"role":"user","content":[%s]}]',
        '"input":[{"type":"function_call_output","output":[%s]}]',
        '"system":[%s]',
      }) do
        local body = ('{"model":"m",%s}'):format(place:format((part:gsub("URL", "https://example.org/a"))))
        assert.matches(objection, inspection.of(body, "m").objection, 1, true)
      end
    end)
  end

  it("is judged alike when it is large", function()
    local _ <close> = loop.watch()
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
    for _, part in ipairs({
      '{"type":"image_url","image_url":{"url":"data:image/png;base64,%s"}}',
      '{"type":"image","source":{"type":"base64","data":"%s"}}',
    }) do
      assert.near(
        1500,
        inspection.of(('{"model":"m","messages":[{"role":"user","content":[%s]}]}'):format(part:format(image)), "m").tokens,
        40
      )
    end
  end)
end)
