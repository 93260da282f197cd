-- What a preview changes in a request and its response. The app takes itself and its neighbours to be on localhost,
-- as on its author's machine, and the browser knows each by its preview's address.
local Addresses = require("hh.gates.previews.addresses")
local fiber = require("hh.async.fiber")
local http = require("hh.http")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local OTHER_NAMES = { "127.0.0.1", "0.0.0.0", "[::1]" } -- of localhost
local CODE = { "^text/css", "[/-]javascript$" }
local PAGES = { "^text/html", "^text/event%-stream" }
local DATA = { "[/+]json$", "ndjson$", "[/+]xml$", "urlencoded$" }
local FORM = "^multipart/form%-data"
-- A page can send back what it was given in any of these.
local SENT_BACK = tables.join(CODE, DATA, { "^text/", FORM })
local REQUEST_BYTES = 4 * 1024 * 1024 -- the rest of a longer body goes to the app as it is
local BODY_SECONDS = 600

-- The app gets no word of a proxy. Its answer must be plain and whole, since other ports may be shared by now.
local NOT_ASKED = { "^forwarded$", "^x%-forwarded%-", "^accept%-encoding$", "^if%-modified%-since$" }

local rewrite = {
  COOKIE = "hh-preview-", -- and the room's own mark
  SCRIPT = "/.hh-preview.js",
}

---@param head hh.HttpHead
---@param types string[] patterns
---@return boolean whether it has a whole, plain body of such a type, which is no download
local function holds(head, types)
  local headers = head.headers
  return head.framing ~= 0
    and not (headers["content-encoding"] or headers["content-range"])
    and not (headers["content-disposition"] or ""):lower():find("^attachment")
    and text.fits((headers["content-type"] or ""):lower():match("^[^;%s]*"), types)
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
  call.cookies = tables.map(rewrite.cookies(request), function(cookie)
    return is_the_apps(cookie) and cookie:sub(1, #call.prefix) == call.prefix and cookie:sub(#call.prefix + 1) or nil
  end)
  request.target = inward:swap(request.target)
  request.fields = tables.map(request.fields, function(field)
    local name = field[1]:lower()
    local is_dropped = name == "cookie" or name == "if-none-match" and request.method == "GET"
    return not (is_dropped or text.fits(name, NOT_ASKED)) and { field[1], inward:swap(field[2]) } or nil
  end)
  request.fields[#request.fields + 1] = call.cookies[1] and { "Cookie", inward:swap(table.concat(call.cookies, "; ")) }
  local size = math.tointeger(request.framing)
  if size and holds(request, SENT_BACK) then
    local start = tables.merge(request, { framing = math.min(size, REQUEST_BYTES) })
    local body = fiber.timeout(BODY_SECONDS, http.read_body, call.socket, start, REQUEST_BYTES)
    if not body then
      return false
    end
    local swapped = holds(request, { FORM }) and inward:swap_fields(body) or inward:swap(body)
    call.socket:unread(swapped)
    request.framing = size - #body + #swapped
    request.headers["content-length"] = tostring(request.framing)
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
    return is_the_apps(value) and call.prefix .. without(value, unwanted) or nil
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

---Starts a page with web/preview.js, by which its scripts can call the shared ports.
---@param call hh.PreviewCall
---@param response hh.HttpResponse
---@param body hh.HttpBody
---@return hh.HttpBody
local function with_script(call, response, body)
  local ports = tables.map(tables.keys(call.origins), function(port)
    return port .. "=" .. call.origins[port]
  end)
  local is_page = call.request.headers["upgrade-insecure-requests"] -- which a browser sends only to navigate
    and response.headers["content-type"]:lower():find("^text/html")
  local policy = response.headers["content-security-policy"] or ""
  local sources = policy:match("script%-src ([^;]*)") or policy:match("default%-src ([^;]*)") or "*"
  if not (is_page and text.fits(sources, { "'self'", "'nonce%-", "%*" })) then
    return body
  end
  local tag = ('<script src="%s" nonce="%s" data-key="%s" data-ports="%s" data-prefix="%s"></script>'):format( ---@type string?
    rewrite.SCRIPT,
    sources:match("'nonce%-([%w+/=_-]+)'") or "",
    call.previews.passes:get(call.member, call.share),
    table.concat(ports, " "),
    call.prefix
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

---An address comes back to the app as `localhost`, so the other names must stay as they are in what may be data.
---@param call hh.PreviewCall
---@param other_names? "everywhere"|"in links"
---@return hh.Addresses
local function outward(call, other_names)
  local addresses = Addresses.new()
  for port, origin in pairs(call.origins) do
    addresses:add("http://localhost:" .. port, origin)
    for _, host in ipairs(other_names and OTHER_NAMES or {}) do
      addresses:add(("http://%s:%d"):format(host, port), origin, other_names == "in links")
    end
  end
  return addresses
end

---@param call hh.PreviewCall
---@param response hh.HttpResponse
---@return hh.BodyChange?
function rewrite.response(call, response)
  local in_code, in_data = outward(call, "everywhere"), outward(call)
  local fields, cleared = {}, http.options(response, "clear-site-data")
  for _, cookie in ipairs((cleared['"cookies"'] or cleared['"*"']) and call.cookies or {}) do
    table.insert(fields, { "Set-Cookie", call.prefix .. cookie:match("^[^=]*") .. "=; Path=/; Max-Age=0" })
  end
  for _, field in ipairs(response.fields) do
    local name = field[1]:lower()
    local swapped = (name == "set-cookie" and in_data or in_code):swap(field[2])
    local value = swapped ---@type string?
    if HEADERS[name] then
      value = HEADERS[name](swapped, call)
    end
    fields[#fields + 1] = value and { field[1], value }
  end
  response.fields = fields
  local can_come_back = (math.tointeger(response.framing) or 0) <= REQUEST_BYTES
  local addresses = holds(response, CODE) and in_code
    or holds(response, PAGES) and outward(call, "in links")
    or holds(response, DATA) and can_come_back and in_data
  return addresses and function(body)
    return with_script(call, response, addresses:swap_body(body))
  end or nil
end

return rewrite
