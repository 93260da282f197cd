-- Strict HTTP/1.1 over streams, for the gates that a sandbox talks to and for the browser door.
local bodies = require("hh.http.bodies")
local heads = require("hh.http.heads")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local REASONS = {
  [200] = "OK",
  [202] = "Accepted",
  [304] = "Not Modified",
  [400] = "Bad Request",
  [401] = "Unauthorized",
  [403] = "Forbidden",
  [404] = "Not Found",
  [405] = "Method Not Allowed",
  [408] = "Request Timeout",
  [411] = "Length Required",
  [412] = "Precondition Failed",
  [413] = "Content Too Large",
  [429] = "Too Many Requests",
  [431] = "Request Header Fields Too Large",
  [500] = "Internal Server Error",
  [501] = "Not Implemented",
  [502] = "Bad Gateway",
  [503] = "Service Unavailable",
  [504] = "Gateway Timeout",
}

local http = {
  read_request = heads.read_request,
  read_response = heads.read_response,
  head = heads.head,
  options = heads.options,
  body = bodies.body,
  chunk = bodies.chunk,
}

---@param status integer
---@param reason? string the usual one by default
---@return string
function http.status_line(status, reason)
  return ("HTTP/1.1 %d %s"):format(status, reason or REASONS[status] or "")
end

---Reads a whole body. A client that waits for "100 Continue" gets that first.
---@param stream hh.Stream
---@param head hh.HttpHead
---@param limit integer bytes
---@return string? body
---@return string? problem
---@return integer? status what to answer
function http.read_body(stream, head, limit)
  local parts, size, next_piece = {}, 0, http.body(stream, head)
  local announced = math.tointeger(head.framing) or 0
  if announced <= limit and http.options(head, "expect")["100-continue"] then
    stream:send(http.head(http.status_line(100, "Continue")))
  end
  while math.max(size, announced) <= limit do
    local piece, problem = next_piece()
    if not piece then
      return not problem and table.concat(parts) or nil, problem, problem and 400
    end
    parts[#parts + 1], size = piece, size + #piece
  end
  return nil, ("the body is larger than %s"):format(text.size(limit)), 413
end

---@param status_line string
---@param headers? table<string, string> by lower-case name; it is plain text by default
---@param body string
---@param head_only? boolean for a HEAD request
---@return string bytes
function http.response(status_line, headers, body, head_only)
  local all = tables.merge({ ["content-type"] = "text/plain; charset=utf-8" }, headers, { ["content-length"] = #body })
  return http.head(status_line, all) .. (head_only and "" or body)
end

---Writes a whole response, and waits until it is sent, so that the caller may close the stream.
---@param stream hh.Stream
---@param status integer
---@param body string
---@param headers? table<string, string> by lower-case name
---@return boolean? ok
---@return string? problem
function http.respond(stream, status, body, headers)
  stream:send(http.response(http.status_line(status), headers, body))
  return stream:drain()
end

---Undoes percent-encoding.
---@param encoded string
---@return string
function http.unescape(encoded)
  return (encoded:gsub("%%(%x%x)", function(hex)
    return string.char(tonumber(hex, 16))
  end))
end

return http
