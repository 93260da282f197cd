-- A preview's HTTP. A link's pass becomes a cookie, which is checked on each request and never passed on.
-- The app is addressed as localhost, since dev servers refuse other names.
local Stream = require("hh.async.stream")
local fiber = require("hh.async.fiber")
local http = require("hh.http")
local relay = require("hh.gates.egress.relay")
local sys = require("hh.core.sys")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local COOKIE = "hh-preview-" -- and a port, since a browser sends one host's cookies to all its ports
local PASS_BYTES = 128
local NO_PASS = "This preview is for the room's members. In the room, /sbx share gives you your link."

-- The pass is in the fragment, which only a script can read.
local ENTER = [[
fetch(location.pathname, { method: "POST", body: location.hash.slice(1) }).then(async (answer) => {
  if (answer.ok) location.replace("/");
  else document.querySelector("p").textContent = await answer.text();
});
addEventListener("hashchange", () => location.reload());]]
local PAGE = [[
<!doctype html><meta name="viewport" content="width=device-width"><meta name="color-scheme" content="light dark">
<title>Preview · hh</title><p style="max-width:40ch;margin:40vh auto 0;font:16px/1.5 system-ui;text-align:center">%s</p>
]]
local POLICY = "default-src 'none'; style-src 'unsafe-inline'; connect-src 'self'; frame-ancestors 'none'; "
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

---One request to a preview.
---@class hh.PreviewCall
---@field previews hh.Previews
---@field share hh.Share
---@field socket hh.Stream
---@field request hh.HttpRequest
---@field origin string the preview's, as the browser has it
---@field authority string the app's, as the app has it

---@param socket hh.Stream
---@param status integer
---@param words string hh's own, so they hold no markup
---@param request? hh.HttpRequest
function proxy.refuse(socket, status, words, request)
  local is_page = request and (request.headers.accept or ""):find("text/html", 1, true)
  http.respond(socket, status, is_page and PAGE:format(words) or words .. "\n", is_page and FOR_PAGES or HEADERS)
end

---@param call hh.PreviewCall
---@return string
local function cookie_name(call)
  return COOKIE .. (call.origin:match(":(%d+)$") or call.share.port)
end

---@param call hh.PreviewCall
local function enter(call)
  local socket, previews = call.socket, call.previews
  if call.request.method ~= "POST" then
    http.respond(socket, 200, PAGE:format("Opening the preview…") .. "<script>" .. ENTER .. "</script>", FOR_PAGES)
    return
  end
  local pass = fiber.timeout(previews.limits.request_seconds, http.read_body, socket, call.request, PASS_BYTES)
  if not (pass and previews:holder(call.share, pass)) then
    return proxy.refuse(socket, 403, "This link does not work. " .. NO_PASS)
  end
  local secure = call.origin:find("^https:") and "; Secure" or ""
  local cookie = ("%s=%s; Path=/; HttpOnly; SameSite=Lax%s"):format(cookie_name(call), pass, secure)
  http.respond(socket, 200, "", tables.merge(HEADERS, { ["set-cookie"] = cookie }))
end

---@param url string
---@param from string an origin
---@param to string
---@return string
local function moved(url, from, to)
  return url:sub(1, #from) == from and url:find("^[/?#]", #from + 1) and to .. url:sub(#from + 1)
    or url == from and to
    or url
end

---Takes hh's cookies out of the request, and puts the app's own origin in place of the preview's.
---@param call hh.PreviewCall
---@return hh.Member? whose pass it had
local function rewrite_request(call)
  local member, wanted = nil, cookie_name(call) .. "="
  call.request.fields = tables.map(call.request.fields, function(field)
    local name, value = field[1]:lower(), field[2]
    if name == "cookie" then
      local kept = {}
      for item in value:gmatch("[^;]+") do
        local cookie = text.trim(item)
        if cookie:sub(1, #wanted) == wanted then
          member = member or call.previews:holder(call.share, cookie:sub(#wanted + 1))
        end
        kept[#kept + 1] = not cookie:find(COOKIE, 1, true) and cookie or nil
      end
      return kept[1] and { field[1], table.concat(kept, "; ") }
    elseif name == "origin" or name == "referer" then
      return { field[1], moved(value, call.origin, "http://" .. call.authority) }
    end
    return not (name == "forwarded" or name:find("^x%-forwarded%-")) and field or nil
  end)
  return member
end

---Keeps the app from setting hh's cookies, and its redirects from leading to the visitor's own machine.
---@param call hh.PreviewCall
---@param response hh.HttpResponse
local function rewrite_response(call, response)
  response.fields = tables.map(response.fields, function(field)
    local name, value = field[1]:lower(), field[2]
    if name == "location" then
      value = moved(value, "http://" .. call.authority, call.origin)
      return { field[1], moved(value, "http://127.0.0.1:" .. call.share.port, call.origin) }
    end
    return not (name == "set-cookie" and value:find(COOKIE, 1, true)) and field or nil
  end)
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
  rewrite_response(call, response)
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
  if request.method == "GET" and request.framing == 0 and http.options(request, "upgrade").websocket then
    outcome = carry_websocket(call, app)
  else
    local url = { authority = call.authority, path = request.target } ---@type table
    local exchange = { client = call.socket, server = app, request = request, url = url }
    answered, outcome = relay.exchange(exchange, function(response)
      rewrite_response(call, response)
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
  local call = { previews = previews, share = share, socket = socket, request = request }
  call.origin = previews:public_origin(share) or ("http://%s"):format(headers.host or ""):lower()
  call.authority = "localhost:" .. share.port
  if headers.origin and headers.origin ~= call.origin then
    return proxy.refuse(socket, 403, "Only the preview's own pages may ask for this.", request)
  elseif headers["service-worker"] then
    -- It would outlive the preview, and could answer for the entrance and read the next link.
    return proxy.refuse(socket, 403, "A preview cannot install a service worker.", request)
  elseif request.target == proxy.ENTRANCE then
    return enter(call)
  end
  local member = rewrite_request(call)
  if not member then
    return proxy.refuse(socket, 403, NO_PASS, request)
  elseif mark_member then
    mark_member()
  end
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
