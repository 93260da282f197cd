-- Carries MCP to a `url` server, from the host: a POST for each message. The room file's headers are added here,
-- and their secrets are taken out of what comes back.
local apis = require("hh.gates.apis.settings")
local curl = require("hh.http.curl")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local masking = require("hh.util.masking")
local protocol = require("hh.gates.tools.mcp.protocol")
local tables = require("hh.util.tables")
local turns = require("hh.async.turns")

local NOTIFY_SECONDS = 5
local RESUME_SECONDS = 0.5 -- at least, before a stream that the server closed is taken up again
---@class hh.McpHttp: hh.McpTransport
---@field private options hh.McpOptions
---@field private secrets string[]
---@field package session? string the server's id for it, under a revision with a handshake
---@field private life hh.Fiber
local Http = {}
Http.__index = Http

---@param options hh.McpOptions
---@param _ hh.Conversation
---@param scope hh.Fiber the session ends with it
---@return hh.McpHttp
function Http.open(options, _, scope)
  local self = setmetatable({ options = options, secrets = apis.masked(options) }, Http)
  self.life = fiber.scope(scope)
  self.life:at_end(function()
    if self.session then
      fiber.timeout(NOTIFY_SECONDS, self.tell, self, "DELETE")
    end
  end)
  return self
end

---@private
---@param value any from the server
---@return any
function Http:masked(value)
  if type(value) == "string" then
    return masking.whole(value, self.secrets)
  elseif type(value) == "table" and self.secrets[1] then
    local copy = setmetatable({}, getmetatable(value))
    for key, inner in pairs(value) do
      copy[self:masked(key)] = self:masked(inner)
    end
    return copy
  end
  return value
end

---@private
---@param method string
---@param message? table
---@param more? table<string, string> headers
---@return hh.Response?
---@return string? problem
function Http:send(method, message, more)
  local own, unset = apis.headers(self.options)
  if not own then
    return nil, unset
  end
  local headers = tables.merge(more, own, {
    accept = "application/json, text/event-stream",
    ["content-type"] = message and "application/json",
    ["mcp-protocol-version"] = self.version,
    ["mcp-session-id"] = self.session,
  })
  return curl.request(self.options.url, headers, message and frame.encode(message), method)
end

---Sends what needs no answer.
---@package
---@param method string
---@param message? table
function Http:tell(method, message)
  local response = self:send(method, message)
  return response and response.body:close()
end

---@param message table
function Http:notify(message)
  fiber.timeout(NOTIFY_SECONDS, self.tell, self, "POST", message)
end

---@private
---@param json string
---@param id integer
---@return table? reply to that request, if it is among these messages
function Http:receive(json, id)
  for _, message in ipairs(protocol.messages(json)) do
    local reply = protocol.reply_to(message)
    if reply then
      self:notify(reply)
    elseif message.method == nil and (message.id == id or message.error and type(message.id) ~= "number") then
      return self:masked(message)
    end
  end
end

---Reads server-sent events up to the reply.
---@private
---@param body hh.Stream
---@param id integer
---@param place { id?: string, retry?: string } where the stream has got to
---@return table? reply
---@return string? problem
function Http:read_events(body, id, place)
  local data, size, in_turn = {}, 0, turns()
  local function take(line)
    local field, value = line:match("^(%l+): ?(.*)$")
    if field == "data" then
      data[#data + 1], size = value, size + #line
    elseif field == "id" or field == "retry" then
      place[field] = value
    elseif line == "" then
      local json = table.concat(data, "\n")
      data, size = {}, 0
      return self:receive(json, id)
    end
  end
  while true do
    local line, _, code = body:line(protocol.MESSAGE_BYTES)
    if not line or size > protocol.MESSAGE_BYTES then
      return nil, (line or code == "E2BIG") and protocol.TOO_LARGE or nil
    end
    local reply = in_turn(take, line)
    if reply then
      return reply
    end
  end
end

---@private
---@param response hh.Response
---@param id integer
---@param place { id?: string, retry?: string }
---@return table? reply
---@return string? problem with neither, a stream ended early
function Http:read(response, id, place)
  local body <close> = response.body
  if response.status == 200 and response.type:find("^text/event%-stream") then
    return self:read_events(body, id, place)
  end
  local json, _, code = body:all(protocol.MESSAGE_BYTES)
  local reply = json and self:receive(json, id)
  if reply or code == "E2BIG" then
    return reply, not reply and protocol.TOO_LARGE or nil
  end
  local cure = (response.status == 401 or response.status == 403) and "; check its headers" or ""
  return nil, ("it answered %d, and not in MCP%s"):format(response.status, cure)
end

---@param request table
---@param headers? table<string, string>
---@return table? reply
---@return string? problem
---@return boolean? unread the server has forgotten the session, and so did nothing
function Http:exchange(request, headers)
  local response, problem = self:send("POST", request, headers)
  if response and self.session and (response.status == 404 or response.status == 400) then
    self.lost, self.session = "it has forgotten the session", nil
    response.body:close()
    return nil, self.lost, true
  elseif response and request.method == "initialize" then
    self.session = (response.headers["mcp-session-id"] or ""):match("^%g+$")
  end
  local place = {}
  while response do
    local reply, fault = self:read(response, request.id, place)
    if reply or fault or not place.id or self.version == protocol.STATELESS then
      return reply, not reply and (fault or "it hung up before it answered") or nil
    end
    fiber.sleep(math.max(RESUME_SECONDS, (tonumber((place.retry or ""):match("^%d%d?%d?%d?%d?$")) or 0) / 1000))
    response, problem = self:send("GET", nil, { ["last-event-id"] = place.id })
  end
  return nil, problem
end

function Http:close()
  self.life:cancel()
end

return Http
