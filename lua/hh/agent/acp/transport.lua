-- The wire of the Agent Client Protocol: one JSON object a line, over a process's stdin and stdout.
local frame = require("hh.core.frame")
local log = require("hh.util.log")
local turns = require("hh.async.turns")

local debug = log.new("acp")

local LINE_BYTES, BACKLOG_BYTES = 16 * 1024 * 1024, 16 * 1024 * 1024

---@class hh.AcpTransport
---@field private input hh.Stream
---@field private output hh.Stream
local Transport = {}
Transport.__index = Transport

---@param input hh.Stream the agent's stdout
---@param output hh.Stream its stdin
---@return hh.AcpTransport
function Transport.new(input, output)
  return setmetatable({ input = input, output = output }, Transport)
end

---@param message table
function Transport:send(message)
  message.jsonrpc = "2.0"
  local line = frame.encode(message)
  debug("> %s", line)
  self.output:send(line .. "\n")
end

---Hands over each message until there are no more. A line that is no JSON object is passed over.
---@param receive fun(message: table)
---@return string? problem if the agent broke a bound, and did not just end
function Transport:run(receive)
  local in_turn = turns()
  local function take(line)
    debug("< %s", line)
    local message = frame.decode(line)
    if type(message) == "table" then
      receive(message)
    end
  end
  while self.output:backlog() < BACKLOG_BYTES do
    local line, problem, code = self.input:line(LINE_BYTES)
    if not line then
      return code == "E2BIG" and problem or nil
    end
    in_turn(take, line)
  end
  return "it does not read its input"
end

return Transport
