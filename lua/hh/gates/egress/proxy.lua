-- One connection to the egress proxy: CONNECT, or plain HTTP requests, each of which is judged. A
-- direct connection, whose target is known from where it arrived, is a tunnel without the HTTP.
local Log = require("hh.gates.egress.log")
local Stream = require("hh.async.stream")
local collector = require("hh.util.collector")
local dial = require("hh.gates.egress.dial")
local fiber = require("hh.async.fiber")
local http = require("hh.http")
local relay = require("hh.gates.egress.relay")
local targets = require("hh.gates.egress.targets")
local text = require("hh.util.text")

local HEAD_SECONDS = 60
local REASON_LIMIT = 600

local proxy = {}

---The cause is in the status line too, which is all that apt and pip show.
---@param client hh.Stream
---@param status integer
---@param message string
function proxy.refuse(client, status, message)
  local body = "hh: " .. message .. "\n"
  local reason = body:sub(1, -2):sub(1, REASON_LIMIT):gsub("[^ -~]", " ")
  client:send(http.response(http.status_line(status, reason), { connection = "close" }, body))
  fiber.timeout(HEAD_SECONDS, client.drain, client)
end

---Reads a request's head, and refuses a malformed one.
---@param client hh.Stream
---@return hh.HttpRequest? request nil also if the client has gone, or is idle
function proxy.read_request(client)
  local request, problem, status = fiber.timeout(HEAD_SECONDS, http.read_request, client)
  if not request and math.type(status) then
    proxy.refuse(client, status, problem .. ".")
  end
  return request
end

---@class hh.ProxyConnection
---@field egress hh.Egress
---@field client hh.Stream
---@field direct? boolean the client does not know of the proxy
---@field server? hh.Stream the site of the last request, kept for the next
---@field route? hh.EgressRoute how that was reached
---@field passage? hh.Passage the latest
local Connection = {}
Connection.__index = Connection

function Connection:hang_up()
  if self.server then
    self.server:close()
    self.server = nil
  end
end

---Nothing is under way, so a change to the list need not end this connection.
function Connection:untrack()
  if self.passage then
    self.egress.passages[self.passage] = nil
  end
end

---@param passage hh.Passage what is under way from now on
function Connection:track(passage)
  self:untrack()
  self.passage = passage
  self.egress.passages[passage] = true
end

function Connection:__close()
  self:untrack()
  self:hang_up()
end

---@param target hh.Target
---@param problem string?
function Connection:fail(target, problem)
  local sentence = ("%s is allowed, but could not be reached: %s."):format(target.text, problem)
  if self.direct then
    self.egress.log:tell(sentence)
  else
    proxy.refuse(self.client, 502, sentence)
  end
end

---@param target hh.Target
---@param refusal hh.Refusal
function Connection:deny(target, refusal)
  self.egress:refuse(target, refusal)
  self:untrack()
  if not self.direct then
    proxy.refuse(self.client, 403, Log.sentence(target, refusal))
  end
end

---@param target hh.Target
---@return boolean connected or else the client has been told
function Connection:connect(target)
  local outcome
  self:hang_up()
  self.server, outcome = dial.connect(self.route, target)
  if not self.server then
    self:fail(target, self.route.proxy and "the host's own proxy: " .. outcome or outcome)
    return false
  end
  local address = not self.route.proxy and outcome or nil
  self.passage.address = address
  local refusal = address and self.egress:judge_address(target, address) -- the list may have changed meanwhile
  if refusal then
    self:deny(target, refusal)
  end
  return not refusal
end

---Judges a request, and leaves `server` connected to its site.
---@param target hh.Target
---@param scheme "http"|"https"
---@param reuse boolean the last request's connection may serve
---@return boolean admitted or else the client has been told
---@return boolean? reused
function Connection:admit(target, scheme, reuse)
  local egress, last = self.egress, self.passage
  local refusal, problem = egress:judge(target, true), nil
  reuse = reuse and self.server ~= nil and self.server:idle() and last ~= nil and last.target.text == target.text
  if not refusal then
    local address = reuse and last and last.address or nil
    self:track({ target = target, address = address, fiber = fiber.current() })
    if reuse then
      refusal = address and egress:judge_address(target, address)
    else
      self.route, problem, refusal = dial.route(egress, target, scheme)
    end
  end
  if refusal then
    self:deny(target, refusal)
    return false
  end
  egress.log:note(target)
  if problem then
    self:fail(target, problem)
    return false
  elseif reuse then
    return true, true
  end
  return self:connect(target), false
end

---@param target hh.Target
function Connection:tunnel(target)
  if not self:admit(target, "https", false) then
    return
  end
  local problem = self.route.proxy and dial.tunnel(self.server, self.route.proxy, target)
  if problem then
    return self:fail(target, problem)
  end
  self.egress:saw_tunnel(target)
  if not self.direct then
    self.client:send(http.head(http.status_line(200, "Connection established")))
  end
  Stream.splice(self.client, self.server)
end

---@param request hh.HttpRequest
---@param url hh.Url
---@return hh.HttpResponse?
---@return string|boolean|nil outcome
---@return boolean? given_up
function Connection:exchange(request, url)
  local exchange =
    { client = self.client, server = self.server, request = request, url = url, proxy = self.route.proxy }
  local answer, outcome = relay.exchange(exchange, function(response)
    if response.status // 100 == 3 and response.headers.location and request.method == "GET" then
      self.egress.mirrors:saw_redirect(url, response.headers.location)
    end
  end)
  return answer, outcome, exchange.given_up
end

---@param request hh.HttpRequest
---@param url hh.Url
---@return boolean? goes_on
function Connection:forward(request, url)
  -- A site may close a kept connection at any moment, so only what can be sent twice uses one.
  local repeatable = request.framing == 0 and (request.method == "GET" or request.method == "HEAD")
  local admitted, reused = self:admit(url, "http", repeatable)
  if not admitted then
    return false
  end
  local response, outcome, given_up = self:exchange(request, url)
  if not response and reused and not given_up then
    if not self:connect(url) then
      return false
    end
    response, outcome = self:exchange(request, url)
  end
  if not response then
    return self:fail(url, outcome --[[@as string]])
  elseif not relay.persists(response) then
    self:hang_up()
  end
  self.client:drain()
  self:untrack()
  return outcome == true
end

---@return boolean? goes_on
function Connection:serve_one()
  local request = proxy.read_request(self.client)
  if not request then
    return false
  end
  local target = request.method == "CONNECT" and targets.parse(request.target)
  local url = request.method ~= "CONNECT" and targets.url(request.target)
  if target then
    return self:tunnel(target)
  elseif url and url.scheme == "http" and not url.userinfo then
    return self:forward(request, url)
  end
  local wanted = request.method == "CONNECT" and "HOST:PORT" or "http://HOST/PATH (for https, use CONNECT)"
  proxy.refuse(
    self.client,
    400,
    ("%s is malformed; this proxy takes %s."):format(text.brief(request.target, 100), wanted)
  )
end

---@param egress hh.Egress
---@param client hh.Stream
---@param target? hh.Target of a direct connection
function proxy.serve(egress, client, target)
  local _ <close> = collector.for_bulk()
  local connection <close> = setmetatable({ egress = egress, client = client, direct = target ~= nil }, Connection)
  if target then
    return connection:tunnel(target)
  end
  repeat
    local goes_on = connection:serve_one()
  until not goes_on
end

return proxy
