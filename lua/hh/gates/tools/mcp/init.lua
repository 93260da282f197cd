-- The room file's `mcp`: its checks, and each server's tools as hh's own. All that a server sends is untrusted, so
-- only the fields that are read here go on to an agent.
--
-- hh is each server's client, since one that an agent reached itself would need its secret in the sandbox, and its
-- calls would go unjudged. A harness's yes leaves a ticket for exactly that call, so nobody is asked twice.
local apis = require("hh.gates.apis.settings")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local protocol = require("hh.gates.tools.mcp.protocol")
local schema = require("hh.util.schema")
local sys = require("hh.core.sys")
local tables = require("hh.util.tables")
local targets = require("hh.gates.egress.targets")
local text = require("hh.util.text")

local at = tables.typed

local START_SECONDS, CALL_SECONDS = 60, 300
local MOST_TOOLS, DESCRIPTION_BYTES, SCHEMA_BYTES = 128, 8 * 1024, 64 * 1024
local NAME_BYTES = 55 -- providers take 64, and an agent may put mcp__hh__ in front
local HEADER_MARK, HEADER_TYPES = "x-mcp-header", { "string", "integer", "boolean" }

---@class hh.McpOptions
---@field url? string reached from the host
---@field headers? table<string, string> for a `url`; `${NAME}` is the host's variable
---@field command? string[] runs in the sandbox, as the agent
---@field env? table<string, string> for a `command`
---@field timeout? number seconds for each call

local mcp = {}

local fields = schema.record({
  url = schema.text("an http or https address", function(value)
    local parsed = targets.url(value)
    return parsed and not parsed.userinfo, parsed and "may have no user; put credentials in headers"
  end),
  headers = apis.HEADERS,
  command = schema.list(schema.text("a word", "^[^%z]*$")),
  env = schema.map(schema.text("a variable's name", "^[%a_][%w_]*$"), schema.text("text", "^[^%z]*$")),
  timeout = schema.number(0.1, 540),
})

---@type hh.Rule
local function one_server(server, path, report)
  fields(server, path, report)
  if type(server) ~= "table" then
    return
  elseif (server.url == nil) == (tables.at(server, "command", 1) == nil) then
    report(path, 'needs either a url or a command, such as { "db-server", "--stdio" }')
  elseif server.url and server.env or server.command and server.headers then
    report(path, "takes headers only with a url, and env only with a command")
  end
end

mcp.RULE = schema.map(
  schema.text("up to 20 lower-case letters, digits or hyphens", function(name)
    return #name <= 20 and name:find("^%l[%l%d-]*$")
  end),
  one_server
)

---Takes out of a schema its marks on the arguments that HTTP headers must repeat.
---@param node any
---@param path any[] of its value in the arguments
---@param found table<string, any[]> such paths, by header
---@return boolean is_valid
local function take_header_marks(node, path, found)
  local name = at(node, "string", HEADER_MARK)
  if name then
    local header = "mcp-param-" .. name:lower()
    if found[header] or not (name:find("^[%w!#$%%&'*+.^_`|~-]+$") and tables.find(HEADER_TYPES, node.type)) then
      return false
    end
    found[header], node[HEADER_MARK] = path, nil
  end
  for key, property in pairs(at(node, "table", "properties") or {}) do
    if not take_header_marks(property, tables.join(path, { key }), found) then
      return false
    end
  end
  return true
end

---@param marks table<string, any[]>
---@param arguments table
---@return table<string, string>
local function headers_for(marks, arguments)
  local headers = {}
  for header, path in pairs(marks) do
    local value = tables.at(arguments, table.unpack(path))
    if type(value) == "string" or type(value) == "boolean" or math.type(value) == "integer" then
      headers[header] = protocol.header_value(value)
    end
  end
  return headers
end

---@param block any of a result's content
---@return hh.ToolPart
local function part_of(block)
  local kind, resource = at(block, "string", "type"), at(block, "table", "resource")
  local holder = resource or block
  local words, data = at(holder, "string", "text"), at(holder, "string", resource and "blob" or "data")
  local bytes = data
    and (kind == "image" or (at(holder, "string", "mimeType") or ""):find("^image/"))
    and sys.unbase64(data)
  if words or bytes then
    return words or { image = bytes }
  elseif kind == "resource_link" then
    return ("%s: %s"):format(at(block, "string", "name") or "a link", at(block, "string", "uri") or "")
  end
  return ("[%s, which hh does not pass on]"):format(
    text.brief(at(holder, "string", "mimeType") or kind or "content", 80)
  )
end

---@param result table of `tools/call`
---@return hh.ToolPart[]?
---@return hh.ToolPart[]? problem
function mcp.output(result)
  local parts = tables.map(at(result, "table", "content") or {}, part_of)
  if not parts[1] and result.structuredContent ~= nil then
    parts[1] = select(2, pcall(frame.encode, result.structuredContent))
  end
  if result.isError == true then
    return nil, parts
  end
  return parts
end

---@param server string its name in the room file
---@param described any one of its tools
---@param client hh.McpClient
---@return hh.Tool? tool none if the description is not valid
function mcp.tool(server, described, client)
  local own, input, marks = at(described, "string", "name"), at(described, "table", "inputSchema"), {}
  local is_valid = own and input and input.type == "object" and take_header_marks(input, {}, marks)
  local encodable, encoded = pcall(frame.encode, { { { { input } } } }) -- as deep as it is in the gate's list
  if not (is_valid and encodable) or #encoded > SCHEMA_BYTES or encoded:find('"' .. HEADER_MARK .. '":"', 1, true) then
    return nil
  end
  local name = server .. "_" .. own:gsub("[^%w-]+", "_"):gsub("^_", "")
  return {
    name = #name <= NAME_BYTES and name or name:sub(1, NAME_BYTES - 7) .. "-" .. text.digest(own, 6),
    server = server,
    description = text.shorten(at(described, "string", "description") or own, DESCRIPTION_BYTES),
    schema = input,
    is_outside = client.options.url ~= nil,
    call = function(_, arguments, exact)
      local seconds = client.options.timeout or CALL_SECONDS
      local result, problem = fiber.timeout(seconds, client.call, client, own, exact, headers_for(marks, arguments))
      if not result then
        return nil, ("The server %s failed: %s."):format(server, problem)
      end
      return mcp.output(result)
    end,
  }
end

---@param server string
---@param client hh.McpClient
---@return hh.Tool[]?
---@return string? problem why there are none, or why some are left out
function mcp.tools(server, client)
  local listed, problem = fiber.timeout(START_SECONDS, client.list, client)
  if not listed then
    return nil, problem
  end
  local tools, taken, left_out = {}, {}, {}
  for _, described in ipairs(listed) do
    local tool = #tools < MOST_TOOLS and mcp.tool(server, described, client)
    if tool and not taken[tool.name] then
      tools[#tools + 1], taken[tool.name] = tool, true
    else
      table.insert(left_out, at(described, "string", "name") or "one without a name")
    end
  end
  local words = "hh takes %d tools at most, each with a valid schema and a name of its own, so it leaves out %s"
  return tools, left_out[1] and words:format(MOST_TOOLS, text.list(left_out))
end

return mcp
