-- Mangled MCP, from a server and from an agent. Nothing raises, and only what hh has checked goes on.
local Client = require("hh.gates.tools.mcp.client")
local Toolbox = require("hh.gates.tools.toolbox")
local curl = require("hh.http.curl")
local fed = require("spec.support.fed")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local mcp = require("hh.gates.tools.mcp")
local protocol = require("hh.gates.tools.mcp.protocol")
local random = require("spec.support.random")
local serve = require("hh.gates.tools.mcp.endpoint")
local tables = require("hh.util.tables")
local uv = require("luv")

local TOOL = [[{"name":"a.b","description":"c","inputSchema":{"type":"object",
  "properties":{"d":{"type":"string","x-mcp-header":"D"},"e":{"properties":{"f":{"type":"integer"}}}}}}]]
local RESULT = [[{"isError":false,"structuredContent":{"a":1},"content":[{"type":"text","text":"a"},
  {"type":"image","data":"AAAA","mimeType":"image/png"},{"type":"resource_link","uri":"a:b","name":"c"},
  {"type":"resource","resource":{"blob":"AAAA","mimeType":"image/png"}}]}]]
local REQUEST = [[{"id":1,"method":"tools/call","params":{"name":"a","arguments":{"b":null},
  "_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28"}}}]]
local ODD =
  [=[[null,true,false,0,1.5,1e300,"",{},[],[null,[]],"ping","tools/list","initialize","a\r\nb","__\u0000é"]]=]
local HEADERS = { ["mcp-protocol-version"] = "2026-07-28", ["mcp-method"] = "tools/call", ["mcp-name"] = "a" }

local function mangled(json)
  local function walk(value)
    if math.random(8) == 1 then
      return random.pick(assert(frame.decode(ODD, true)))
    end
    for _, key in ipairs(type(value) == "table" and tables.keys(value) or {}) do
      value[key] = walk(value[key])
    end
    return value
  end
  json = frame.encode(walk(frame.decode(json, true)))
  return math.random(10) == 1 and json:sub(1, math.random(#json)) .. random.bytes(2) or json
end

-- What a server sends for a request: the reply among messages that are no reply to it, as events or as a batch.
local function among_noise(reply)
  local messages = {}
  for index = 1, math.random(0, 4) do
    messages[index] = random.pick({
      { id = reply.id, method = "ping" },
      { id = reply.id + 1, result = { wrong = true } },
      { id = tostring(reply.id), result = { wrong = true } },
      { method = "notifications/progress", params = frame.decode(mangled(RESULT), true) },
      7,
    })
  end
  table.insert(messages, math.random(#messages + 1), reply)
  if math.random(2) == 1 then
    return frame.encode(messages), "application/json"
  end
  local events = tables.map(messages, function(message)
    local other = random.pick({ "", ": a comment\n", "event: message\n", "\n", random.bytes(9, 128) .. "\n" })
    return ("%sdata:%s\n\n"):format(other, frame.encode(message):gsub("^{", random.pick({ " {", "{\ndata: " })))
  end)
  return table.concat(events):gsub("\n", random.pick({ "\n", "\r\n" })), "text/event-stream"
end

describe("mangled MCP", function()
  random.it("leaves a call its own reply or a reason, with no secret, however the bytes come", function()
    local SECRET, request = "sesame-1234", curl.request
    local _ <close> = fiber.defer(function()
      curl.request = request
      uv.os_unsetenv("HH_SPEC_SECRET")
    end)
    uv.os_setenv("HH_SPEC_SECRET", SECRET)
    for round = 1, 200 do
      local is_damaged, is_stateless = math.random(2) == 1, math.random(2) == 1
      local results = {
        ["server/discover"] = { supportedVersions = { is_stateless and protocol.STATELESS or nil } },
        initialize = { protocolVersion = random.pick(protocol.WITH_HANDSHAKE) },
        ["tools/call"] = { round = round, structuredContent = { [SECRET] = { "a " .. SECRET } } },
      }
      function curl.request(_, _, body)
        local sent = body and frame.decode(body) or {}
        local reply = { id = sent.method and sent.id or 0, result = results[sent.method] }
        local bytes, kind = among_noise(reply)
        if is_damaged and math.random(2) == 1 then
          reply.error = math.random(2) == 1 and { message = "\27[2J" .. SECRET } or nil
          bytes, kind = mangled(frame.encode(reply)), "application/json"
        end
        return { status = 200, type = kind, headers = {}, body = fed(bytes, math.random(60)) }
      end
      local scope <close> = fiber.scope()
      local options = { url = "http://mcp.invalid/", headers = { authorization = "${HH_SPEC_SECRET}" } }
      local result, problem = Client.new(options, nil, scope):call("a", {}, {})
      assert.not_matches(SECRET, frame.encode({ result or problem }), 1, true)
      assert(result and not result.wrong or not problem:find("%c"))
      assert(is_damaged or result.round == round)
    end
  end)

  random.it("from a server gives only valid tools, headers and results", function()
    local valid = 0
    for _ = 1, 2000 do
      local client = { options = {} }
      function client.call(_, _, _, headers)
        assert.not_matches("%c", headers["mcp-param-d"] or "")
        return protocol.messages(mangled(RESULT))[1] or {}
      end
      local message = protocol.messages(mangled(REQUEST))[1]
      frame.encode({ message and protocol.reply_to(message) })
      local tool = mcp.tool("db", protocol.messages(mangled(TOOL))[1], client)
      if tool then
        valid = valid + 1
        assert.matches("^db_[%w_-]*$", tool.name)
        assert.same({ "string", "object" }, { type(tool.description), tool.schema.type })
        local output, problem = tool.call(nil, { d = random.bytes(4) }, {})
        for _, part in ipairs(output or problem) do
          assert.is_string(tables.at(part, "image") or part)
        end
      end
    end
    assert.is_true(valid > 200)
  end)

  random.it("from an agent is always answered", function()
    local tools = { room = { config = {} }, version = os.clock }
    function tools.list()
      return {}
    end
    for _ = 1, 2000 do
      local stream = fed("")
      serve(Toolbox.new(tools, {}), nil, { method = "POST", headers = HEADERS }, mangled(REQUEST), stream)
      assert.matches("^HTTP/1.1 [24]0%d ", stream.written)
    end
  end)
end)
