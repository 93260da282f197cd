-- Puts one address in place of another in text, however it is spelt: plainly, escaped for JSON, or percent-encoded.
-- The text may be an app's data, so the opposite exchange gives back every byte.
local lpeg = require("lpeg")

local C, Cc, P, R, S = lpeg.C, lpeg.Cc, lpeg.P, lpeg.R, lpeg.S
local PERCENT = "%" * P("25") ^ 0 -- encoded once more for each form or query that it has passed through

---@param mark string one character
---@return userdata
local function spelt(mark)
  return mark + PERCENT * (P(("%02X"):format(mark:byte())) + ("%02x"):format(mark:byte()))
end

local DIGIT, LETTER, HEX = R("09"), R("az", "AZ", "09"), R("09", "af", "AF")
local COLON, BACKSLASH = spelt(":"), spelt("\\")
local SLASH = BACKSLASH ^ 0 * spelt("/")
local LINK = C(((P("href") + "src" + "action") * "=" * S("\"'")) ^ -1)
local SCHEME = C(P("http") + "ws") * C(P("s") ^ -1) * C(COLON) * C(SLASH * SLASH) + Cc("", "", "", "")
local PORT = C(COLON) * C(DIGIT ^ 1) + Cc(false, "")
local GOES_ON = S(".-") ^ -1 * LETTER
-- What no address starts within. An escape ends a word, though it is written with letters.
local WORD = BACKSLASH * (S("nrt") + "u" * HEX ^ -4) + PERCENT * HEX ^ -2 + (LETTER + S(".-")) ^ 1
local LAST_BREAK = "^.*()[^%w.:/\\%%%[%]=\"'-]" -- no address or link goes across one
local BOUNDARY_BYTES = 72
local HELD_BYTES = 1024 -- of a piece's end, in case an address goes on in the next

---@class hh.Addresses
---@field private to table<string, { origin: string, s: string, in_links?: boolean }> by the "HOST:PORT" that they replace; the port may be empty
---@field private hosts table<string, true>
---@field private pattern? userdata
local Addresses = {}
Addresses.__index = Addresses

---@param origin string
---@return string host
---@return string port may be empty
---@return string s of "https", or empty
local function parts(origin)
  local s, authority = origin:match("^http(s?)://(.*)")
  local host, port = authority:match("^(.*):(%d+)$")
  return host or authority, port or "", s
end

---@return hh.Addresses
function Addresses.new()
  return setmetatable({ to = {}, hosts = {} }, Addresses)
end

---@param from string an origin
---@param to string
---@param in_links? boolean only where an HTML attribute leads to it
function Addresses:add(from, to, in_links)
  local host, port, s = parts(from)
  self.to[host .. ":" .. port], self.hosts[host] = { origin = to, s = s, in_links = in_links }, true
end

---@private
---@return userdata
function Addresses:compile()
  local known = P(false)
  for host in pairs(self.hosts) do
    known = known + P(host) * -GOES_ON
  end
  -- Where it gives no value, not even nil, the text stays.
  local function exchange(link, scheme, s, first_colon, slashes, host, colon, port)
    local to, usual = self.to[host .. ":" .. port], scheme == "" and ":" or first_colon
    if not to or to.in_links and link == "" or scheme ~= "" and s ~= to.s then
      return
    end
    host, port, s = parts(to.origin)
    if port == "" and colon and colon ~= usual then
      return -- nothing would be left to tell how it was spelt
    end
    local start = scheme ~= "" and scheme .. s .. first_colon .. slashes or ""
    return link .. start .. host .. (port ~= "" and (colon or usual) .. port or "")
  end
  local address = LINK * SCHEME * C(known) * PORT * -(GOES_ON + COLON * LETTER)
  return lpeg.Cs((address / exchange + WORD + 1) ^ 0)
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

---@param form string a body of the type multipart/form-data, or its start
---@return string swapped in its fields, and never in its files
function Addresses:swap_fields(form)
  local boundary, pieces, at = form:sub(1, BOUNDARY_BYTES):match("^%-%-[^\r\n]+"), {}, 1
  while boundary and at <= #form do
    local stop = form:find("\r\n" .. boundary, at + 1, true) or #form + 1
    local part = form:sub(at, stop - 1)
    local is_file = part:sub(1, (part:find("\r\n\r\n", 1, true))):find("filename=", 1, true)
    pieces[#pieces + 1], at = is_file and part or self:swap(part), stop
  end
  return boundary and table.concat(pieces) or form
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
