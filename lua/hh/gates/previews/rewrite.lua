-- What a preview changes in a request and its response. The app takes itself and its neighbours to be on localhost,
-- as on its author's machine, and the browser knows each by its preview's address.
local Addresses = require("hh.gates.previews.addresses")
local fiber = require("hh.async.fiber")
local http = require("hh.http")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local LOCAL_HOSTS = { "localhost", "127.0.0.1", "0.0.0.0", "[::1]" }
local TYPES = { "^text/html", "^text/css", "^text/event%-stream", "javascript", "json", "xml", "urlencoded" }
local REQUEST_BYTES = 4 * 1024 * 1024 -- a longer body goes to the app as it is
local BODY_SECONDS = 60

-- The app gets no word of a proxy. Its answer must be plain and whole, since other ports may be shared by now.
local NOT_ASKED = { "^forwarded$", "^x%-forwarded%-", "^accept%-encoding$", "^if%-modified%-since$" }

local rewrite = {
  COOKIE = "hh-preview-", -- and the room's own mark
  SCRIPT = "/.hh-preview.js",
}

---@param head hh.HttpHead
---@return boolean whether its body is text that a browser acts on, as a download is not
local function may_hold_addresses(head)
  local headers = head.headers
  return head.framing ~= 0
    and not (headers["content-encoding"] or headers["content-range"])
    and not (headers["content-disposition"] or ""):lower():find("^attachment")
    and text.fits((headers["content-type"] or ""):lower():match("^[^;]*"), TYPES)
end

---@param request hh.HttpRequest
---@return string[] cookies each as NAME=VALUE
function rewrite.cookies(request)
  local found = {}
  for _, field in ipairs(request.fields) do
    for cookie in (field[1]:lower() == "cookie" and field[2] or ""):gmatch("[^;]+") do
      table.insert(found, text.trim(cookie))
    end
  end
  return found
end

---@param cookie string
---@return boolean
local function is_the_apps(cookie)
  return not cookie:find(rewrite.COOKIE, 1, true)
end

---@param call hh.PreviewCall
---@return boolean ok false if the body did not arrive
function rewrite.request(call)
  local request, inward = call.request, Addresses.new()
  for port, origin in pairs(call.origins) do
    inward:add(origin, "http://localhost:" .. port)
  end
  call.cookies = tables.filter(rewrite.cookies(request), is_the_apps)
  request.target = inward:swap(request.target)
  request.fields = tables.map(request.fields, function(field)
    local name = field[1]:lower()
    local is_dropped = name == "cookie" or name == "if-none-match" and request.method == "GET"
    return not (is_dropped or text.fits(name, NOT_ASKED)) and { field[1], inward:swap(field[2]) } or nil
  end)
  request.fields[#request.fields + 1] = call.cookies[1] and { "Cookie", inward:swap(table.concat(call.cookies, "; ")) }
  if may_hold_addresses(request) and (math.tointeger(request.framing) or math.huge) <= REQUEST_BYTES then
    local body = fiber.timeout(BODY_SECONDS, http.read_body, call.socket, request, REQUEST_BYTES)
    if not body then
      return false
    end
    body = inward:swap(body)
    call.socket:unread(body)
    request.framing, request.headers["content-length"] = #body, tostring(#body)
  end
  return true
end

---@param value string a list, with semicolons
---@param patterns string[] of the items after the first to leave out, in lower case
---@return string
local function without(value, patterns)
  return (value:gsub(";%s*([^;]*)", function(item)
    return text.fits(item:lower(), patterns) and "" or nil
  end))
end

---Each gives a response header's new value, or nil to drop it.
---@type table<string, fun(value: string, call: hh.PreviewCall): string?>
local HEADERS = {
  ["set-cookie"] = function(value, call)
    local is_trusted = call.origin:find("^https:") or call.origin:find("%.localhost:") -- else `Secure` is refused
    local unwanted = is_trusted and { "^domain%s*=" } or { "^domain%s*=", "^secure$", "^samesite=none$" }
    return is_the_apps(value) and without(value, unwanted) or nil
  end,
  -- The browser would clear the pass with the app's cookies. `rewrite.response` ends those alone.
  ["clear-site-data"] = function(value)
    return (value:gsub('"%*"', '"cache", "storage"'):gsub('"cookies"', '""'))
  end,
  -- Under it a form is posted from the origin "null", which on plain HTTP nothing tells from a stranger's.
  ["referrer-policy"] = function(value)
    return (value:gsub("no%-referrer$", "same-origin"))
  end,
  ["content-security-policy"] = function(value, call)
    return call.origin:find("^https:") and value or (value:gsub("upgrade%-insecure%-requests", ""))
  end,
  -- A call that came with no cookie follows a redirect with none.
  location = function(value, call)
    local address, fragment = value:match("^([^#]*)(.*)")
    local origin = address:match("^%a*:?[/\\][/\\][^/?]*")
    if not call.key or origin and not call:serves(origin) then
      return value
    end
    return ("%s%shh-key=%s%s"):format(address, address:find("?", 1, true) and "&" or "?", call.key, fragment)
  end,
}

---Starts a page with web/preview.js, by which its scripts can call the other shared ports.
---@param call hh.PreviewCall
---@param response hh.HttpResponse
---@param body hh.HttpBody
---@return hh.HttpBody
local function with_script(call, response, body)
  local others = tables.map(tables.keys(call.origins), function(port)
    return port ~= call.share.port and port .. "=" .. call.origins[port] or nil
  end)
  local is_page = call.request.headers["upgrade-insecure-requests"] -- which a browser sends only to navigate
    and response.headers["content-type"]:lower():find("^text/html")
  local policy = response.headers["content-security-policy"] or ""
  local sources = policy:match("script%-src ([^;]*)") or policy:match("default%-src ([^;]*)") or "*"
  if not (is_page and others[1] and text.fits(sources, { "'self'", "'nonce%-", "%*" })) then
    return body
  end
  local tag = ('<script src="%s" nonce="%s" data-key="%s" data-ports="%s"></script>'):format( ---@type string?
    rewrite.SCRIPT,
    sources:match("'nonce%-([%w+/=_-]+)'") or "",
    call.previews.passes:get(call.member, call.share),
    table.concat(others, " ")
  )
  return function()
    local piece, problem = body()
    if piece and tag then
      local start = piece:sub(1, 4096):lower()
      local at = start:match("<head%f[%s>][^<>]*>()") or start:match("<!doctype[^<>]*>()") or 1
      piece, tag = piece:sub(1, at - 1) .. tag .. piece:sub(at), nil
    end
    return piece, problem
  end
end

---@param call hh.PreviewCall
---@param response hh.HttpResponse
---@return hh.BodyChange?
function rewrite.response(call, response)
  local outward = Addresses.new()
  for port, origin in pairs(call.origins) do
    for _, host in ipairs(LOCAL_HOSTS) do
      outward:add(("http://%s:%d"):format(host, port), origin)
    end
  end
  local fields, cleared = {}, http.options(response, "clear-site-data")
  for _, cookie in ipairs((cleared['"cookies"'] or cleared['"*"']) and call.cookies or {}) do
    table.insert(fields, { "Set-Cookie", cookie:match("^[^=]*") .. "=; Path=/; Max-Age=0" })
  end
  for _, field in ipairs(response.fields) do
    local change, value = HEADERS[field[1]:lower()], outward:swap(field[2]) ---@type function?, string?
    if change then
      value = change(value, call)
    end
    fields[#fields + 1] = value and { field[1], value }
  end
  response.fields = fields
  return may_hold_addresses(response)
      and function(body)
        return with_script(call, response, outward:swap_body(body))
      end
    or nil
end

return rewrite
