-- hh as the client of one of the room file's MCP servers, for one conversation. It finds the revision that the
-- server speaks, and connects afresh when the server has died or hung.
local Http = require("hh.gates.tools.mcp.http")
local Mutex = require("hh.async.mutex")
local Stdio = require("hh.gates.tools.mcp.stdio")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local protocol = require("hh.gates.tools.mcp.protocol")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local at = tables.typed

local PROBE_SECONDS = 5 -- an older server may give no answer at all to a method that it lacks
local MOST_PAGES, MOST_ROUNDS = 32, 8
local STILL_SPOKEN = "2024-11-05" -- by many a command server, and the same where tools are concerned

---@class hh.McpTransport
---@field version? string the revision in use
---@field lost? string why it is of no more use
---@field exchange fun(self, request: table, headers?: table<string, string>): table?, string?, boolean?
---@field notify fun(self, message: table)
---@field close fun(self)

---@class hh.McpClient
---@field options hh.McpOptions
---@field connections integer how many it has made
---@field private conversation hh.Conversation
---@field private scope hh.Fiber
---@field private transport? hh.McpTransport
---@field private is_ready? boolean its handshake is over
---@field private may_be_hung? boolean a request was given up
---@field private sent integer
---@field private connecting hh.Mutex
local Client = {}
Client.__index = Client

---@param options hh.McpOptions
---@param conversation hh.Conversation
---@param scope hh.Fiber
---@return hh.McpClient
function Client.new(options, conversation, scope)
  local self = { options = options, conversation = conversation, scope = scope, sent = 0, connections = 0 }
  self.connecting = Mutex.new()
  return setmetatable(self, Client)
end

---@private
---@param method string
---@param params table
---@param headers? table<string, string> for the stateless revision
---@return table? result
---@return string? problem
---@return boolean? unread it is safe to send again
function Client:send(method, params, headers)
  local transport, is_over = assert(self.transport), false
  local is_stateless = transport.version == protocol.STATELESS
  self.sent = self.sent + 1
  local request = { jsonrpc = "2.0", id = self.sent, method = method, params = tables.merge(params) }
  if is_stateless then
    request.params._meta = {
      [protocol.META .. "protocolVersion"] = protocol.STATELESS,
      [protocol.META .. "clientInfo"] = protocol.IDENTITY,
      [protocol.META .. "clientCapabilities"] = frame.object(),
    }
    local name = params.name and protocol.header_value(params.name)
    headers = tables.merge(headers, { ["mcp-method"] = method, ["mcp-name"] = name })
  end
  request.params = next(request.params) and request.params or nil
  local _ <close> = fiber.defer(function()
    if not is_over and method == "tools/call" then
      self.may_be_hung = true
      if not (is_stateless and self.options.url) then -- there, hanging up says it
        local cancelled = { jsonrpc = "2.0", method = "notifications/cancelled", params = { requestId = request.id } }
        self.scope:spawn(transport.notify, transport, cancelled)
      end
    end
  end)
  local reply, problem, unread = transport:exchange(request, is_stateless and headers or nil)
  is_over = true
  if not reply or at(reply, "table", "result") then
    return reply and reply.result, problem, unread
  end
  return nil, "it says: " .. text.brief(at(reply, "string", "error", "message") or "nothing that is MCP", 1000)
end

---@private
---@return boolean is_stateless
function Client:discover()
  self.transport.version = protocol.STATELESS
  local versions = at(self:send("server/discover", {}), "table", "supportedVersions")
  return tables.find(versions or {}, protocol.STATELESS) ~= nil
end

---@private
---@return string? problem
function Client:initialize()
  local transport = assert(self.transport)
  transport.version = nil
  local hello = { protocolVersion = protocol.WITH_HANDSHAKE[1], capabilities = frame.object() }
  local result, problem = self:send("initialize", tables.merge(hello, { clientInfo = protocol.IDENTITY }))
  local version = at(result, "string", "protocolVersion")
  if not (tables.find(protocol.WITH_HANDSHAKE, version) or version == STILL_SPOKEN) then
    return problem or ("it speaks revision %s of MCP, and hh does not"):format(text.brief(version or "?", 40))
  end
  transport.version = version
  transport:notify({ jsonrpc = "2.0", method = "notifications/initialized" })
end

---@private
function Client:open()
  if self.transport then
    self.transport:close()
  end
  self.transport = (self.options.url and Http or Stdio).open(self.options, self.conversation, self.scope)
end

---@private
---@return boolean whether it has no need of a new connection
function Client:is_usable()
  local transport = self.transport
  if not (transport and self.is_ready) then
    return false
  elseif self.may_be_hung and not transport.lost then
    local method = transport.version == protocol.STATELESS and "server/discover" or "ping"
    self.may_be_hung = not fiber.timeout(PROBE_SECONDS, self.send, self, method, {})
  end
  return not (self.may_be_hung or transport.lost)
end

---@private
---@return string? problem
function Client:connect()
  local _ <close> = self.connecting:lock()
  if self:is_usable() then
    return nil
  end
  self.is_ready, self.may_be_hung, self.connections = false, false, self.connections + 1
  self:open()
  local is_stateless = fiber.timeout(PROBE_SECONDS, self.discover, self)
  local problem = not is_stateless and self:initialize() or nil
  if problem and self.transport.lost then -- some older servers end at a request before the handshake
    self:open()
    problem = self:initialize()
  elseif problem and is_stateless == nil and self:discover() then -- it was only slow to start
    problem = nil
  end
  self.is_ready = not problem
  return problem
end

---@private
---@param method string
---@param params table
---@param headers? table<string, string>
---@return table? result
---@return string? problem
function Client:request(method, params, headers)
  local result, problem, unread
  for _ = 1, 2 do
    problem = self:connect()
    if problem then
      return nil, problem
    end
    result, problem, unread = self:send(method, params, headers)
    if not unread then
      break
    end
  end
  return result, problem
end

---@return any[]? tools as the server describes them
---@return string? problem
function Client:list()
  local all, cursor = {}, nil
  for _ = 1, MOST_PAGES do
    local page, problem = self:request("tools/list", { cursor = cursor })
    if not page then
      return nil, problem
    end
    all, cursor = tables.join(all, at(page, "table", "tools") or {}), at(page, "string", "nextCursor")
    if not cursor then
      return all
    end
  end
  return nil, ("its list of tools has more than %d pages"):format(MOST_PAGES)
end

---@param name string
---@param arguments table
---@param headers table<string, string> those that repeat arguments
---@return table? result
---@return string? problem
function Client:call(name, arguments, headers)
  local params = { name = name, arguments = next(arguments) and arguments or frame.object() }
  for _ = 1, MOST_ROUNDS do
    local result, problem = self:request("tools/call", params, headers)
    if not result or result.resultType ~= "input_required" then
      return result, problem
    elseif next(at(result, "table", "inputRequests") or {}) then
      return nil, "it wants an answer from a person or a model, which hh does not pass on"
    end
    params.requestState = at(result, "string", "requestState")
  end
  return nil, ("it put the call off %d times"):format(MOST_ROUNDS)
end

function Client:close()
  return self.transport and self.transport:close()
end

return Client
