-- hh as an MCP server: `/mcp` at the gate, which is streamable HTTP without sessions, in any revision.
local frame = require("hh.core.frame")
local http = require("hh.http")
local protocol = require("hh.gates.tools.mcp.protocol")
local tables = require("hh.util.tables")

local at = tables.typed

local NOT_A_REQUEST, HEADER_MISMATCH, UNSUPPORTED_VERSION = -32600, -32020, -32022
local VERSIONS = tables.join({ protocol.STATELESS }, protocol.WITH_HANDSHAKE)
local CAPABILITIES = { tools = frame.object() }
local UNCACHED = { ttlMs = 0, cacheScope = "private" }

---@class hh.McpRequest
---@field toolbox hh.Toolbox
---@field task? hh.Task
---@field params table
---@field body string
---@field is_stateless boolean

---@type table<string, fun(request: hh.McpRequest): table?> nothing means that the revision lacks the method
local METHODS = {
  initialize = function(request)
    local known = protocol.WITH_HANDSHAKE
    local version = known[tables.find(known, request.params.protocolVersion) or 1]
    local result = { protocolVersion = version, capabilities = CAPABILITIES, serverInfo = protocol.IDENTITY }
    return not request.is_stateless and result or nil
  end,
  ping = function(request)
    return not request.is_stateless and frame.object() or nil
  end,
  ["server/discover"] = function(request)
    local result = { supportedVersions = VERSIONS, capabilities = CAPABILITIES }
    return request.is_stateless and tables.merge(result, UNCACHED) or nil
  end,
  ["tools/list"] = function(request)
    request.toolbox:connect()
    local tools = tables.map(request.toolbox:list(), function(tool)
      return { name = tool.name, description = tool.description, inputSchema = tool.schema }
    end)
    return tables.merge({ tools = tools }, request.is_stateless and UNCACHED or nil)
  end,
  ["tools/call"] = function(request)
    local exact = at(frame.decode(request.body, true), "table", "params", "arguments") or {}
    local arguments = at(request.params, "table", "arguments") or {}
    local content, is_error = request.toolbox:call(request.task, request.params.name, arguments, exact)
    return { content = content, isError = is_error }
  end,
}

---@param headers table<string, string>
---@param message table a request that names its version
---@param version any
---@return table? error
local function objection(headers, message, version)
  local name = at(message, "string", "params", "name")
  if version ~= protocol.STATELESS then
    local data = { supported = VERSIONS, requested = tostring(version) }
    return { code = UNSUPPORTED_VERSION, message = "hh does not speak that revision", data = data }
  elseif
    headers["mcp-protocol-version"] ~= version
    or headers["mcp-method"] ~= message.method
    or message.method == "tools/call" and headers["mcp-name"] ~= protocol.header_value(name or "")
  then
    return { code = HEADER_MISMATCH, message = "MCP-Protocol-Version, Mcp-Method and Mcp-Name must match the body" }
  end
end

---Answers one request. The caller cancels it when the task ends.
---@param toolbox hh.Toolbox
---@param task? hh.Task without one, the tools are only listed
---@param head hh.HttpRequest
---@param body string
---@param stream hh.Stream
return function(toolbox, task, head, body, stream)
  if head.method ~= "POST" then
    return http.respond(stream, 405, "", { allow = "POST" })
  end
  local message = frame.decode(body)
  local id, params = tables.at(message, "id"), at(message, "table", "params") or {}
  local version = tables.at(params, "_meta", protocol.META .. "protocolVersion")
  local status, reply = 400, { jsonrpc = "2.0" }
  if not at(message, "string", "method") or id ~= nil and type(id) ~= "string" and not math.tointeger(id) then
    reply.error = { code = NOT_A_REQUEST, message = "this is not a JSON-RPC request" }
  elseif id == nil then
    return http.respond(stream, 202, "")
  else
    reply.id, reply.error = id, version and objection(head.headers, message, version) or nil
  end
  if not reply.error then
    local method = METHODS[message.method]
    local request = { toolbox = toolbox, task = task, params = params, body = body, is_stateless = not not version }
    reply.result = method and method(request)
    reply.error = not reply.result and { code = protocol.NO_SUCH_METHOD, message = "no such method" } or nil
    status = version and reply.error and 404 or 200
  end
  if version and reply.result then
    reply.result.resultType, reply.result._meta = "complete", { [protocol.META .. "serverInfo"] = protocol.IDENTITY }
  end
  return http.respond(stream, status, frame.encode(reply), { ["content-type"] = "application/json" })
end
