-- JSON-RPC in both directions: matches answers to our requests, and hands the peer's to a handler.
local Condition = require("hh.async.condition")
local fiber = require("hh.async.fiber")

local NO_SUCH_METHOD, BUSY = -32601, -32603
local REQUESTS_AT_ONCE = 256

---@class hh.AcpHandlers
---@field notifications table<string, fun(params: table)> these must not wait
---@field requests table<string, fun(params: table): table> each runs in a fiber of its own

---A request that has been sent.
---@class hh.AcpPending
---@field done? boolean
---@field result? table
---@field error? string the peer's words

---@class hh.AcpDispatch
---@field ended? boolean
---@field problem? string why, if the peer broke a rule
---@field private transport hh.AcpTransport
---@field private handlers hh.AcpHandlers
---@field private pending table<integer, hh.AcpPending>
---@field private sent integer
---@field private serving integer
---@field private changed hh.Condition
local Dispatch = {}
Dispatch.__index = Dispatch

---Reads under the running fiber.
---@param transport hh.AcpTransport
---@param handlers hh.AcpHandlers
---@return hh.AcpDispatch
function Dispatch.start(transport, handlers)
  local fields = { transport = transport, handlers = handlers, pending = {}, sent = 0, serving = 0 }
  fields.changed = Condition.new()
  local self = setmetatable(fields, Dispatch)
  fiber.spawn(self.read, self)
  return self
end

---@package
function Dispatch:read()
  local _ <close> = fiber.defer(function()
    self.ended = true
    self.changed:notify()
  end)
  self.problem = self.transport:run(function(message)
    self:receive(message)
  end)
end

---@private
---@param message table
function Dispatch:receive(message)
  local id, params = message.id, type(message.params) == "table" and message.params or {}
  if message.method == nil then
    self:settle(message)
  elseif id == nil then
    local handler = self.handlers.notifications[message.method]
    if handler then
      handler(params)
    end
  elseif type(id) == "string" or math.type(id) == "integer" then
    self:serve(id, self.handlers.requests[message.method], params)
  end
end

---@private
---@param message table an answer
function Dispatch:settle(message)
  local pending = self.pending[message.id]
  if not pending then
    return
  end
  self.pending[message.id], pending.done = nil, true
  if message.error == nil then
    pending.result = type(message.result) == "table" and message.result or {}
  else
    local fault = type(message.error) == "table" and message.error or {}
    pending.error = tostring(fault.message or "an error") .. (type(fault.data) == "string" and ": " .. fault.data or "")
  end
  self.changed:notify()
end

---@private
---@param id string|integer
---@param handler? fun(params: table): table
---@param params table
function Dispatch:serve(id, handler, params)
  if not handler then
    return self.transport:send({ id = id, error = { code = NO_SUCH_METHOD, message = "hh does not offer that" } })
  elseif self.serving >= REQUESTS_AT_ONCE then
    return self.transport:send({ id = id, error = { code = BUSY, message = "too many requests are open" } })
  end
  self.serving = self.serving + 1
  fiber.current():start(function()
    local _ <close> = fiber.defer(function()
      self.serving = self.serving - 1
    end)
    self.transport:send({ id = id, result = handler(params) })
  end)
end

---@param method string
---@param params table
function Dispatch:notify(method, params)
  self.transport:send({ method = method, params = params })
end

---Sends a request, and does not wait.
---@param method string
---@param params table
---@return hh.AcpPending
function Dispatch:send(method, params)
  self.sent = self.sent + 1
  self.pending[self.sent] = {}
  self.transport:send({ id = self.sent, method = method, params = params })
  return self.pending[self.sent]
end

---@param pending hh.AcpPending
---@return table? result
---@return string? error with neither, the peer has gone
function Dispatch:await(pending)
  while not (pending.done or self.ended) do
    self.changed:wait()
  end
  return pending.result, pending.error
end

---@param method string
---@param params table
---@return table? result
---@return string? error
function Dispatch:call(method, params)
  return self:await(self:send(method, params))
end

return Dispatch
