-- Puts one address in place of another in text, however it is spelt: plainly, escaped for JSON, or percent-encoded.
local lpeg = require("lpeg")

local C, Cc, P, R, S = lpeg.C, lpeg.Cc, lpeg.P, lpeg.R, lpeg.S
local IN_NAME = R("az", "AZ", "09") + S(".-")
local SCHEME = C(P("http") + "ws") * P("s") ^ -1 * C(P("://") + ":\\/\\/" + "%3A%2F%2F") + Cc(false, false)
local PORT = C(P(":") + "%3A") * C(R("09") ^ 1) + -IN_NAME * Cc(false, "")
local LAST_BREAK = "^.*()[^%w.:/\\%%%[%]-]" -- no address goes across one
local HELD_BYTES = 1024 -- of a piece's end, in case an address goes on in the next

---@class hh.Addresses
---@field private to table<string, string> origins, by the "HOST:PORT" that they replace; the port may be empty
---@field private hosts table<string, true>
---@field private pattern? userdata
local Addresses = {}
Addresses.__index = Addresses

---@param origin string
---@return string host
---@return string port may be empty
local function parts(origin)
  local authority = origin:match("//(.*)")
  local host, port = authority:match("^(.*):(%d+)$")
  return host or authority, port or ""
end

---@return hh.Addresses
function Addresses.new()
  return setmetatable({ to = {}, hosts = {} }, Addresses)
end

---@param from string an origin
---@param to string
function Addresses:add(from, to)
  local host, port = parts(from)
  self.to[host .. ":" .. port], self.hosts[host] = to, true
end

---@private
---@return userdata
function Addresses:compile()
  local known = P(false)
  for host in pairs(self.hosts) do
    known = known + P(host) * -IN_NAME
  end
  local address = SCHEME
    * C(known)
    * PORT
    / function(scheme, slashes, host, colon, port)
      local origin = self.to[host .. ":" .. port]
      if origin then
        colon, host, port = colon or (slashes == "%3A%2F%2F" and "%3A" or ":"), parts(origin)
        local start = scheme and scheme .. (origin:find("^https:") and "s" or "") .. slashes or ""
        return start .. host .. (port ~= "" and colon .. port or "")
      end
    end
  return lpeg.Cs((address + IN_NAME ^ 1 + 1) ^ 0)
end

---@param text string
---@return string
function Addresses:swap(text)
  for host in pairs(self.hosts) do
    if text:find(host, 1, true) then -- most text has none, and this is far quicker than the pattern
      self.pattern = self.pattern or self:compile()
      return lpeg.match(self.pattern, text)
    end
  end
  return text
end

---@param body hh.HttpBody
---@return hh.HttpBody swapped holds back nothing that ends in a line break, so a stream of events is not delayed
function Addresses:swap_body(body)
  local held = "" ---@type string?
  return function()
    while held do
      local piece, problem = body()
      local ready = held .. (piece or "")
      held = nil
      if problem then
        return nil, problem
      elseif piece then
        local tail = ready:sub(-HELD_BYTES)
        held = tail:sub((tail:match(LAST_BREAK) or 0) + 1)
        ready = ready:sub(1, #ready - #held)
      end
      if ready ~= "" then
        return self:swap(ready)
      end
    end
  end
end

return Addresses
