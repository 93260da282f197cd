-- JSON-RPC with an agent's program, one object a line over its stdin and stdout. It matches answers to our
-- requests, and hands the program's to a handler.
local Condition = require("hh.async.condition")
local counts = require("hh.async.counts")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local log = require("hh.util.log")
local tables = require("hh.util.tables")
local turns = require("hh.async.turns")

local debug = log.new("acp")

local NO_SUCH_METHOD, BUSY = -32601, -32603
local REQUESTS_AT_ONCE = 256
local LINE_BYTES, BACKLOG_BYTES = 16 * 1024 * 1024, 16 * 1024 * 1024

---@class hh.AcpHandlers
---@field notifications table<string, fun(params: table)> these must not wait
---@field requests table<string, fun(params: table): table> each runs in a fiber of its own

---A request that has been sent.
---@class hh.AcpPending
---@field done? boolean
---@field result? table
---@field error? string the peer's words

---@class hh.AcpRpc
---@field ended? boolean
---@field problem? string why, if the peer broke a rule
---@field private output hh.Stream
---@field private handlers hh.AcpHandlers
---@field private pending table<integer, hh.AcpPending>
---@field private sent integer
---@field private serving integer
---@field private changed hh.Condition
local Rpc = {}
Rpc.__index = Rpc

---Reads under the running fiber.
---@param input hh.Stream the program's stdout
---@param output hh.Stream its stdin
---@param handlers hh.AcpHandlers
---@return hh.AcpRpc
function Rpc.start(input, output, handlers)
  local self = setmetatable({ output = output, handlers = handlers, pending = {}, sent = 0, serving = 0 }, Rpc)
  self.changed = Condition.new()
  fiber.spawn(self.read, self, input)
  return self
end

---@package
---@param input hh.Stream
function Rpc:read(input)
  local _ <close> = fiber.defer(function()
    self.ended = true
    self.changed:notify()
  end)
  local in_turn = turns()
  while not self.problem do
    local line, problem, code = input:line(LINE_BYTES)
    if not line then
      self.problem = code == "E2BIG" and problem or nil
      return
    end
    in_turn(self.receive, self, line)
    if self.output:backlog() >= BACKLOG_BYTES then
      self.problem = "it does not read its input"
    end
  end
end

---@private
---@param message table
function Rpc:write(message)
  message.jsonrpc = "2.0"
  local line = frame.encode(message)
  debug("> %s", line)
  self.output:send(line .. "\n")
end

---@private
---@param line string one that is no message is passed over
function Rpc:receive(line)
  debug("< %s", line)
  local message, problem = frame.decode(line)
  if type(message) ~= "table" then
    if line:find('^{.*"jsonrpc"') then -- the agent may be waiting for an answer to it
      self.problem = ("it sent a message that hh cannot read (%s)"):format(problem)
    end
    return
  end
  local id, params = message.id, type(message.params) == "table" and message.params or {}
  if message.method == nil then
    self:take_answer(message)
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
function Rpc:take_answer(message)
  local pending = self.pending[message.id]
  if not pending then
    return
  end
  self.pending[message.id], pending.done = nil, true
  if message.error == nil then
    pending.result = type(message.result) == "table" and message.result or {}
  else
    local fault = type(message.error) == "table" and message.error or {}
    local details = tables.typed(fault, "string", "data") or tables.typed(fault, "string", "data", "details")
    pending.error = tostring(fault.message or "an error") .. (details and ": " .. details or "")
  end
  self.changed:notify()
end

---@private
---@param id string|integer
---@param handler? fun(params: table): table
---@param params table
function Rpc:serve(id, handler, params)
  if not handler then
    return self:write({ id = id, error = { code = NO_SUCH_METHOD, message = "hh does not offer that" } })
  elseif self.serving >= REQUESTS_AT_ONCE then
    return self:write({ id = id, error = { code = BUSY, message = "too many requests are open" } })
  end
  fiber.current():start(function()
    local _ <close> = counts.hold(self, "serving")
    self:write({ id = id, result = handler(params) })
  end)
end

---@param method string
---@param params table
function Rpc:notify(method, params)
  self:write({ method = method, params = params })
end

---Sends a request, and does not wait.
---@param method string
---@param params table
---@return hh.AcpPending
function Rpc:send(method, params)
  self.sent = self.sent + 1
  self.pending[self.sent] = {}
  self:write({ id = self.sent, method = method, params = params })
  return self.pending[self.sent]
end

---@param pending hh.AcpPending
---@return table? result
---@return string? error with neither, the peer has gone
function Rpc:await(pending)
  while not (pending.done or self.ended) do
    self.changed:wait()
  end
  return pending.result, pending.error
end

---@param method string
---@param params table
---@return table? result
---@return string? error
function Rpc:call(method, params)
  return self:await(self:send(method, params))
end

return Rpc
