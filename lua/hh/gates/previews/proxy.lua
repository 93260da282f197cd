-- A preview's HTTP: who may ask, and the way to the app and back. A link's pass becomes a cookie, which is checked on
-- each request and never passed on.
local Stream = require("hh.async.stream")
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local http = require("hh.http")
local paths = require("hh.util.paths")
local relay = require("hh.gates.egress.relay")
local rewrite = require("hh.gates.previews.rewrite")
local sys = require("hh.core.sys")
local tables = require("hh.util.tables")

local PASS_BYTES = 128
local NO_PASS = "This preview is for the room's members. In the room, /sbx share gives you your link."

-- The pass is in the fragment, which only a script can read. The answer names the other previews that need it.
local ENTER = [[
const request = { method: "POST", body: location.hash.slice(1), credentials: "include" };
fetch(location.pathname, request).then(async (answer) => {
  const words = await answer.text();
  if (!answer.ok) return (document.querySelector("p").textContent = words);
  const enter = (origin) => fetch(origin + location.pathname, { ...request, mode: "no-cors" });
  await Promise.allSettled(words.split(" ").filter(Boolean).map(enter));
  location.replace("/");
});
addEventListener("hashchange", () => location.reload());]]
local PAGE = [[
<!doctype html><meta name="viewport" content="width=device-width"><meta name="color-scheme" content="light dark">
<title>Preview · hh</title><p style="max-width:40ch;margin:40vh auto 0;font:16px/1.5 system-ui;text-align:center">%s</p>
]]
local POLICY = "default-src 'none'; style-src 'unsafe-inline'; connect-src *; frame-ancestors 'none'; "
  .. ("script-src 'sha256-%s'"):format(sys.base64(sys.sha256(ENTER)))
local HEADERS = {
  ["cache-control"] = "no-store",
  ["content-security-policy"] = POLICY,
  ["cross-origin-opener-policy"] = "same-origin",
  ["x-content-type-options"] = "nosniff",
  connection = "close",
}
local FOR_PAGES = tables.merge(HEADERS, { ["content-type"] = "text/html; charset=utf-8" })

local proxy = { ENTRANCE = "/.hh-preview" }

local script ---@type string? web/preview.js, once a page has asked for it

---One request to a preview.
---@class hh.PreviewCall
---@field previews hh.Previews
---@field share hh.Share
---@field socket hh.Stream
---@field request hh.HttpRequest
---@field origin string the preview's, as the browser has it
---@field origins table<integer, string> the same, for each port that is shared from its sandbox
---@field authority string the app's, as the app has it
---@field key? string that it came with
---@field member hh.Member once it is admitted
---@field prefix string that its app's cookies have in the browser; empty where it has a host name of its own
---@field cookies string[] the app's own, once it is rewritten
local Call = {}
Call.__index = Call

---@param origin string
---@return boolean whether that is this preview, or one of its neighbours
function Call:serves(origin)
  return tables.find(tables.values(self.origins), origin) ~= nil
end

---Whether a page of another site made the browser send this. An app that hides its referrer has the origin "null".
---@return boolean
function Call:is_foreign()
  local headers = self.request.headers
  if headers.origin == "null" then
    return not self.key and headers["sec-fetch-site"] ~= "same-origin"
  end
  return headers.origin ~= nil and not self:serves(headers.origin)
end

---@return hh.Member?
function Call:caller()
  local passes, start = self.previews.passes, rewrite.COOKIE .. self.previews.mark .. "="
  if self.key then
    return passes:holder(self.key, self.share)
  end
  return tables.map(rewrite.cookies(self.request), function(cookie)
    return cookie:sub(1, #start) == start and passes:holder(cookie:sub(#start + 1)) or nil
  end)[1]
end

---@param socket hh.Stream
---@param status integer
---@param words string hh's own, so they hold no markup
---@param request? hh.HttpRequest
function proxy.refuse(socket, status, words, request)
  local is_page = request and (request.headers.accept or ""):find("text/html", 1, true)
  http.respond(socket, status, is_page and PAGE:format(words) or words .. "\n", is_page and FOR_PAGES or HEADERS)
end

---@param call hh.PreviewCall
local function enter(call)
  local socket, previews = call.socket, call.previews
  if call.request.method ~= "POST" then
    http.respond(socket, 200, PAGE:format("Opening the preview…") .. "<script>" .. ENTER .. "</script>", FOR_PAGES)
    return
  end
  local pass = fiber.timeout(previews.limits.request_seconds, http.read_body, socket, call.request, PASS_BYTES)
  if not (pass and previews.passes:holder(pass)) then
    return proxy.refuse(socket, 403, "This link does not work. " .. NO_PASS)
  end
  -- One cookie does for the previews at one address, or under one name of hh's own. Behind a proxy each needs its own.
  local domain = call.origin:match("%.(hh%-%x+%.localhost):%d+$")
  local scope = domain and "; Domain=" .. domain or call.origin:find("^https:") and "; Secure" or ""
  local cookie = ("%s%s=%s; Path=/; HttpOnly; SameSite=Lax%s"):format(rewrite.COOKIE, previews.mark, pass, scope)
  local others = previews.template and tables.without(tables.values(call.origins), call.origin) or {}
  http.respond(socket, 200, table.concat(others, " "), tables.merge(HEADERS, { ["set-cookie"] = cookie }))
end

---@param call hh.PreviewCall
---@param app hh.Stream
---@return string? problem
local function carry_websocket(call, app)
  local request, upgrade = call.request, { { "Connection", "Upgrade" }, { "Upgrade", "websocket" } }
  local fields = tables.join({ { "Host", call.authority } }, relay.passed_on(request, false), upgrade)
  app:send(http.head(("GET %s HTTP/1.1"):format(request.target), fields))
  local response, problem = fiber.timeout(call.previews.limits.request_seconds, http.read_response, app)
  if not response or response.status ~= 101 then
    return response and ("it refused the WebSocket with status %d"):format(response.status) or problem
  end
  rewrite.response(call, response)
  fields = tables.join(relay.passed_on(response, false), upgrade)
  call.socket:send(http.head(http.status_line(101, "Switching Protocols"), fields))
  Stream.splice(call.socket, app)
end

---@param call hh.PreviewCall
---@param app hh.Stream
---@return boolean? again the connection can take another request
local function carry(call, app)
  local request = call.request
  local answered, outcome
  if not rewrite.request(call) then
    return proxy.refuse(call.socket, 400, "The request's body did not arrive whole.", request)
  elseif request.method == "GET" and request.framing == 0 and http.options(request, "upgrade").websocket then
    outcome = carry_websocket(call, app)
  else
    local url = { authority = call.authority, path = request.target } ---@type table
    local exchange = { client = call.socket, server = app, request = request, url = url }
    answered, outcome = relay.exchange(exchange, function(response)
      return rewrite.response(call, response)
    end)
  end
  if outcome and not answered then
    local words = "Port %d in the sandbox gave no web page: %s."
    return proxy.refuse(call.socket, 502, words:format(call.share.port, outcome), request)
  end
  call.socket:drain()
  return outcome == true
end

---Answers one request.
---@param previews hh.Previews
---@param share hh.Share
---@param socket hh.Stream
---@param request hh.HttpRequest
---@param mark_member? fun() called if it comes from a member
---@return boolean? again the connection can take another
function proxy.answer(previews, share, socket, request, mark_member)
  local headers = request.headers
  local host = (headers.host or ""):lower():match("^[%w.:%[%]-]+$")
  if not host then
    return proxy.refuse(socket, 400, "That request names no host.")
  end
  local call = setmetatable({ previews = previews, share = share, socket = socket, request = request }, Call)
  call.origins, call.authority = previews:origins(share, host), "localhost:" .. share.port
  call.origin, call.prefix = call.origins[share.port], previews:cookie_prefix(share, host)
  local target, key = request.target:match("^(.*)[?&]hh%-key=(%x+)$")
  request.target, call.key = target or request.target, key
  if call:is_foreign() then
    return proxy.refuse(socket, 403, "Only the previews' own pages may ask for this.", request)
  elseif headers["service-worker"] then
    -- It would outlive the preview, and could answer for the entrance and read the next link.
    return proxy.refuse(socket, 403, "A preview cannot install a service worker.", request)
  elseif request.target == proxy.ENTRANCE then
    return enter(call)
  elseif request.target == rewrite.SCRIPT then
    script = script or assert(fs.read(paths.shipped("web/preview.js")))
    http.respond(socket, 200, script, tables.merge(HEADERS, { ["content-type"] = "text/javascript" }))
    return
  end
  local member = call:caller()
  if not member then
    return proxy.refuse(socket, 403, NO_PASS, request)
  elseif mark_member then
    mark_member()
  end
  call.member = member
  local again, problem = previews:visit(member, share.key, function(app)
    return carry(call, app)
  end)
  if problem then
    proxy.refuse(socket, 502, problem, request)
  end
  return again
end

---Answers each request on a connection to a preview's own listener.
---@param previews hh.Previews
---@param share hh.Share
---@param socket hh.Stream
function proxy.serve(previews, share, socket)
  repeat
    local request, problem, status = fiber.timeout(previews.limits.request_seconds, http.read_request, socket)
    if math.type(status) then
      proxy.refuse(socket, status, ("That request was refused: %s."):format(problem))
    end
  until not (request and proxy.answer(previews, share, socket, request))
end

return proxy
