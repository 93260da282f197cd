-- The API gate: `/NAME/…` on the sandbox's loopback leads to one of the room file's APIs. The
-- headers are added here, on the host, so the sandbox can use a secret and cannot read it.
local counts = require("hh.async.counts")
local curl = require("hh.http.curl")
local fiber = require("hh.async.fiber")
local heads = require("hh.http.heads")
local http = require("hh.http")
local masking = require("hh.util.masking")
local proxy = require("hh.gates.egress.proxy")
local relay = require("hh.gates.egress.relay")
local scope = require("hh.gates.apis.scope")
local settings = require("hh.gates.apis.settings")
local tables = require("hh.util.tables")
local targets = require("hh.gates.egress.targets")
local text = require("hh.util.text")

local GONE_SECONDS = 10 -- for the answer to a client that has stopped writing, and has probably gone
local REQUESTS_AT_ONCE = 64 -- each is a curl on the host
local METHODS = { "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS" } -- TRACE would echo the headers

-- With these a server might take another method or path than the policy saw, or hide a secret from
-- the mask by compressing it.
local NOT_SENT = {
  "^expect$",
  "^accept%-encoding$",
  "^forwarded$",
  "^x%-forwarded%-",
  "^x%-original%-",
  "^x%-rewrite%-url$",
  "^x%-http%-method",
  "^x%-method%-override$",
}
local NOT_RETURNED = { "set-cookie", "alt-svc" } -- a cookie can be as good as the secret

---@class hh.ApiCall
---@field name string
---@field url hh.Url the API's
---@field rest string what follows that
---@field inside string the API's address in the sandbox
---@field secrets string[]
---@field request hh.HttpRequest
---@field client hh.Stream

---@class hh.Apis
---@field private room hh.Room
---@field private egress hh.Egress
---@field private options table<string, hh.ApiOptions>
---@field private root string the address under which the present sandbox has them
---@field private prefix string that address's path
---@field private requests integer under way
local Apis = {}
Apis.__index = Apis

---@param room hh.Room
---@param egress hh.Egress
---@return hh.Apis
function Apis.new(room, egress)
  local options = room.config.sandbox.apis or {}
  return setmetatable({ room = room, egress = egress, options = options, requests = 0 }, Apis)
end

---@param port integer on a sandbox's loopback
---@return table<string, string> variables that lead there
function Apis:variables(port)
  local variables = {}
  for name in pairs(self.options) do
    variables["HH_API_" .. name:upper()] = ("http://127.0.0.1:%d%s/%s"):format(port, self.prefix, name)
  end
  return variables
end

---For a new sandbox. It tells the owner of any API that cannot work.
---@param port integer
---@param is_shared boolean its loopback may be the host's, which other users can reach too
---@return table<string, string> variables
function Apis:open(port, is_shared)
  self.prefix = is_shared and "/" .. text.token(16) or ""
  self.root = ("http://127.0.0.1:%d%s"):format(port, self.prefix)
  for _, name in ipairs(tables.keys(self.options)) do
    local _, problem = settings.headers(self.options[name])
    if problem then
      self.room:tell_owner("warn", ("sandbox.apis.%s cannot be used: %s. Set it, and reopen."):format(name, problem))
    end
  end
  return self:variables(port)
end

---@param call hh.ApiCall
---@param added table<string, string>
---@return table<string, string>
local function request_headers(call, added)
  local headers = {}
  for _, field in ipairs(relay.passed_on(call.request, false)) do
    local name = field[1]:lower()
    local is_barred = text.fits((name:gsub("_", "-")), NOT_SENT)
    headers[name] = not is_barred and call.request.headers[name] or nil
  end
  return tables.merge(headers, added)
end

---@param call hh.ApiCall
---@param response hh.Response
---@return table<string, string>
local function response_headers(call, response)
  local function relocate(location)
    return scope.relocate(location, call.url, call.inside)
  end
  local headers = {}
  for name, value in pairs(response.headers) do
    if not (relay.NOT_PASSED[name] or tables.find(NOT_RETURNED, name) or heads.fault(name, value)) then
      headers[name] = masking.whole(value, call.secrets)
    end
  end
  headers.location = headers.location and relocate(headers.location)
  headers.link = headers.link and headers.link:gsub("%f[^<][^<>]+%f[>]", relocate)
  return headers
end

---@param call hh.ApiCall
---@param response hh.Response
local function pass_back(call, response)
  local client, request, status = call.client, call.request, response.status
  local headers = response_headers(call, response)
  local has_body = request.method ~= "HEAD" and status ~= 204 and status ~= 304
  local chunked = has_body and request.version == "1.1"
  headers.connection, headers["transfer-encoding"] = "close", chunked and "chunked" or nil
  headers["content-length"] = request.method == "HEAD" and (response.headers["content-length"] or ""):match("^%d+$")
    or nil
  client:send(http.head(http.status_line(status), headers))
  local held = "" ---@type string?
  local function masked()
    while held do
      local piece, problem = response.body:read()
      if piece then
        piece, held = masking.piece(held .. piece, call.secrets)
      elseif problem then
        return nil, problem
      else
        piece, held = held, nil
      end
      if piece ~= "" then
        return piece
      end
    end
  end
  if has_body then
    relay.copy(masked, client, chunked) -- an answer that was cut lacks its last chunk
  end
  client:drain()
end

---@param call hh.ApiCall
---@param added table<string, string>
local function forward(call, added)
  local client, request, url = call.client, call.request, call.url
  if http.options(request, "expect")["100-continue"] then
    client:send(http.head(http.status_line(100, "Continue")))
  end
  local address = ("%s://%s%s%s"):format(url.scheme, url.authority, url.path, call.rest)
  local has_body = request.framing ~= 0 or request.headers["content-length"] and request.method ~= "HEAD"
  local body = has_body and http.body(client, request) or nil
  local response, problem = curl.request(address, request_headers(call, added), body, request.method)
  if not response then
    return proxy.refuse(client, 502, ("The API %s could not be reached: %s."):format(call.name, problem))
  end
  local _ <close> = response.body
  pass_back(call, response)
end

---@private
---@param request hh.HttpRequest
---@param client hh.Stream
function Apis:answer(request, client)
  local name, rest = request.target:match("^" .. self.prefix .. "/([%w_]+)(.*)$")
  local api, path = self.options[name], rest and scope.path(rest)
  if not api then
    return proxy.refuse(client, 404, "There is no such API. Each has a variable: env | grep HH_API_")
  elseif not path then
    return proxy.refuse(client, 400, ("That path might lead out of the API %s."):format(name))
  elseif not tables.find(METHODS, request.method) then
    return proxy.refuse(client, 405, ("An API takes %s."):format(table.concat(METHODS, ", ")))
  end
  local added, problem = settings.headers(api)
  if not added then
    return proxy.refuse(client, 502, ("The API %s cannot be used: %s."):format(name, problem))
  end
  local url = assert(targets.url(api.url))
  url.path = url.path:gsub("/+$", "")
  local passage = { target = url, api = { api = name, method = request.method, path = path }, fiber = fiber.current() }
  local refusal = self.egress:judge_api(url, passage.api, true)
  self.egress.log:note(url, refusal, passage.api)
  if refusal then
    return proxy.refuse(client, 403, self.egress.log.sentence(url, refusal))
  end
  self.egress.passages[passage] = true
  local _ <close> = fiber.defer(function()
    self.egress.passages[passage] = nil
  end)
  local call = {
    name = name,
    url = url,
    rest = rest,
    inside = self.root .. "/" .. name,
    secrets = settings.masked(api),
    request = request,
    client = client,
  }
  fiber.race(function()
    forward(call, added)
  end, function()
    client:await_end()
    fiber.sleep(GONE_SECONDS)
  end)
end

---Serves one connection from the sandbox, which carries one request.
---@param client hh.Stream
function Apis:serve(client)
  local request = proxy.read_request(client)
  if not request then
    return
  elseif self.requests >= REQUESTS_AT_ONCE then
    return proxy.refuse(client, 503, ("The sandbox has %d API requests open already."):format(REQUESTS_AT_ONCE))
  end
  local _ <close> = counts.hold(self, "requests")
  local work <close> = fiber.spawn(self.answer, self, request, client) -- a fiber that a denial may cancel
  work:ended()
end

return Apis
