-- Passes one plain HTTP request on, and its response back. Both are framed afresh, so that the two
-- ends cannot disagree on where a message stops.
local Stream = require("hh.async.stream")
local fiber = require("hh.async.fiber")
local http = require("hh.http")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local INTERIM_LIMIT = 16

local relay = {}

-- These are about one connection, or are written anew.
local HOP_BY_HOP = [[connection content-length host keep-alive proxy-authenticate proxy-authorization
  proxy-connection te trailer transfer-encoding upgrade]]
relay.NOT_PASSED = tables.set(text.matches(HOP_BY_HOP, "%S+"))

---@param head hh.HttpHead
---@param chunked boolean
---@return [string, string][]
function relay.passed_on(head, chunked)
  local named = http.options(head, "connection")
  local fields = tables.filter(head.fields, function(field)
    local name = field[1]:lower()
    return not (relay.NOT_PASSED[name] or named[name])
  end)
  local length = head.headers["content-length"]
  if chunked then
    table.insert(fields, { "Transfer-Encoding", "chunked" })
  elseif length then
    table.insert(fields, { "Content-Length", length })
  end
  return fields
end

---@param body hh.HttpBody
---@param sink hh.Stream
---@param chunked boolean
---@return boolean? whole
function relay.copy(body, sink, chunked)
  while true do
    local piece, problem = body()
    if not piece and problem then
      return false
    elseif not piece then
      return sink:write(chunked and http.chunk("") or "")
    elseif not sink:write(chunked and http.chunk(piece) or piece) then
      return false
    end
  end
end

---Whether the sender of this head keeps its connection open.
---@param head hh.HttpHead
---@return boolean
function relay.persists(head)
  return head.version == "1.1" and head.framing ~= "close" and not http.options(head, "connection").close
end

---@alias hh.BodyChange fun(body: hh.HttpBody): hh.HttpBody

---@class hh.Exchange
---@field client hh.Stream
---@field server hh.Stream
---@field request hh.HttpRequest
---@field url hh.Url
---@field proxy? hh.Upstream
---@field sent? boolean the whole request has gone
---@field given_up? boolean by the client, or by us: it is not worth sending again

---@param exchange hh.Exchange
local function upload(exchange)
  local client, server, request, url = exchange.client, exchange.server, exchange.request, exchange.url
  local chunked, proxy = request.framing == "chunked", exchange.proxy
  -- The URL was checked, so the URL names the site, whatever the Host header said.
  local fields = tables.join({ { "Host", url.authority } }, relay.passed_on(request, chunked))
  if proxy and proxy.authorization then
    table.insert(fields, { "Proxy-Authorization", proxy.authorization })
  end
  local target = (proxy and "http://" .. url.authority or "") .. url.path
  server:send(http.head(("%s %s HTTP/1.1"):format(request.method, target), fields))
  exchange.sent = relay.copy(http.body(client, request), server, chunked)
  local more = exchange.sent and client:read()
  if more then
    client:unread(more)
    client:await_end()
  else
    exchange.given_up = exchange.sent
    server:shutdown() -- so that the site learns of a client that has gone
  end
  server:await_silence() -- a client that only stopped writing still gets its answer
  server:close()
end

---@param exchange hh.Exchange
---@return hh.HttpResponse?
---@return string? problem
local function final_response(exchange)
  for _ = 1, INTERIM_LIMIT do
    local response, problem = http.read_response(exchange.server, exchange.request.method)
    if response and response.status == 407 and exchange.proxy then
      return nil, "the host's own proxy wants other credentials. Put them in the host's http_proxy"
    elseif not response or response.status >= 200 then
      return response, problem
    elseif response.status == 100 and exchange.request.version == "1.1" then
      exchange.client:send(http.head(http.status_line(100, "Continue")))
    end
  end
  return nil, "it sent only interim responses"
end

---@param exchange hh.Exchange
---@param on_response fun(response: hh.HttpResponse): hh.BodyChange? called before the client sees it
---@return hh.HttpResponse? response nil if the client has been sent none
---@return string|boolean|nil outcome the problem; or whether the client's connection can go on
function relay.exchange(exchange, on_response)
  local client, request = exchange.client, exchange.request
  local _ <close> = fiber.current():start(upload, exchange)
  local response, problem = fiber.race(function()
    return final_response(exchange)
  end, function()
    client:await_silence()
    exchange.given_up = true
    return nil, ("it gave no answer for %g s"):format(Stream.SILENCE_SECONDS)
  end)
  if not response then
    return nil, problem
  end
  local change = on_response(response)
  local body = http.body(exchange.server, response)
  if change then
    body, response.headers["content-length"] = change(body), nil
  end
  local chunked = (change ~= nil or type(response.framing) == "string") and request.version == "1.1"
  local fields, goes_on = relay.passed_on(response, chunked), exchange.sent and relay.persists(request)
  if not goes_on then
    table.insert(fields, { "Connection", "close" })
  end
  client:send(http.head(http.status_line(response.status, response.reason), fields))
  local whole = relay.copy(body, client, chunked)
  return response, whole and goes_on
end

return relay
