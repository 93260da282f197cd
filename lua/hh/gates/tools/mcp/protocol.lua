-- What both of hh's sides of the Model Context Protocol (MCP) know: it is a server to agents, and a client of the
-- room file's servers.
local frame = require("hh.core.frame")
local sys = require("hh.core.sys")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local protocol = {}

-- From this revision on there is no handshake, and each request names its own version.
protocol.STATELESS = "2026-07-28"
protocol.WITH_HANDSHAKE = { "2025-11-25", "2025-06-18", "2025-03-26" }

protocol.META = "io.modelcontextprotocol/"
protocol.IDENTITY = { name = "hh", version = sys.version }
protocol.NO_SUCH_METHOD = -32601
protocol.MESSAGE_BYTES = 8 * 1024 * 1024 -- from a server
protocol.TOO_LARGE = ("it sent a message of more than %s"):format(text.size(protocol.MESSAGE_BYTES))

---@param value string|integer|boolean
---@return string as a header carries it
function protocol.header_value(value)
  value = tostring(value)
  local is_plain = value:find("^[%g ]*$") and not (value:find("^ ") or value:find(" $") or value:find("^=%?base64%?"))
  return is_plain and value or ("=?base64?%s?="):format(sys.base64(value))
end

---@param json string
---@return table[] messages one, or a batch as 2025-03-26 allows; none if it is anything else
function protocol.messages(json)
  local value = frame.decode(json, true)
  return tables.filter(type(value) == "table" and (value[1] and value or { value }) or {}, function(message)
    return type(message) == "table"
  end)
end

---hh declares no capability, so of a server's requests it takes only a ping.
---@param message table from a server
---@return table? reply if it is a request
function protocol.reply_to(message)
  if message.method == nil or type(message.id) ~= "string" and math.type(message.id) ~= "integer" then
    return nil
  elseif message.method == "ping" then
    return { jsonrpc = "2.0", id = message.id, result = frame.object() }
  end
  return { jsonrpc = "2.0", id = message.id, error = { code = protocol.NO_SUCH_METHOD, message = "no such method" } }
end

return protocol
