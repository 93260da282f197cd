-- Hosts, ports and URLs, after the one normalisation that entries and requests share.
local address = require("hh.gates.egress.address")
local net = require("hh.async.net")
local text = require("hh.util.text")

local NAME_LIMIT, LABEL_LIMIT = 253, 63
local PORTS = { http = 80, https = 443 }

local targets = {}

---@class hh.Target
---@field host string a lower-case name, or an address in its usual spelling
---@field port integer
---@field numeric boolean the host is an address
---@field text string "HOST:PORT"

---@class hh.Url: hh.Target
---@field scheme "http"|"https"
---@field authority string for a Host header
---@field path string with the query
---@field userinfo? string

---@param written string
---@return string? name
function targets.name(written)
  local name = written:lower():gsub("%.$", "")
  if #name > NAME_LIMIT then
    return nil
  end
  local last
  for label in (name .. "."):gmatch("([^.]*)%.") do
    if #label > LABEL_LIMIT or not label:find("^[a-z0-9_][a-z0-9_-]*$") or label:find("%-$") then
      return nil
    end
    last = label
  end
  -- A resolver would take "127.1" or "0x7f000001" for an address.
  return not (last:find("^%d+$") or last:find("^0x%x*$")) and name or nil
end

---Splits "HOST", "HOST:PORT", "[V6]" or "[V6]:PORT". It checks all but a name.
---@param written string
---@return string? host
---@return integer? port
---@return boolean? numeric
function targets.split(written)
  local host, rest = written:match("^%[([^%]]*)%](.*)$")
  if host and not (host:find(":") and address.canonical(host)) then
    return nil
  elseif not host then
    host, rest = written:match("^([^:]*)(.*)$")
  end
  local port = math.tointeger(tonumber(rest:match("^:([1-9]%d?%d?%d?%d?)$")))
  if rest == "" or port and port <= 65535 then
    local numeric = address.canonical(host)
    return numeric or host, port, numeric ~= nil
  end
end

---@param written string "HOST:PORT"
---@param default? integer the port, if it may be left out
---@return hh.Target?
function targets.parse(written, default)
  local host, port, numeric = targets.split(written)
  port = port or default
  if host and not numeric then
    host = targets.name(host)
  end
  if host and port then
    return { host = host, port = port, numeric = numeric, text = net.join(host, port) }
  end
end

---@param written string an http or https URL
---@return hh.Url?
function targets.url(written)
  local scheme, authority, path = written:match("^(%a+)://([^/?#]*)([^#]*)")
  local port = scheme and PORTS[scheme:lower()]
  local userinfo, host = (authority or ""):match("^(.*)@(.*)$")
  local url = port and targets.parse(host or authority, port) --[[@as hh.Url?]]
  if not url or path:find("[%c ]") then
    return nil
  end
  url.scheme, url.userinfo, url.path = scheme:lower(), userinfo, path:find("^/") and path or "/" .. path
  url.authority = url.port == port and url.text:match("^(.*):") or url.text
  return url
end

---@param host string
---@param port? integer|"any"
---@return string
function targets.spell(host, port)
  return (host:find(":") and "[" .. host .. "]" or host) .. (type(port) == "number" and ":" .. port or "")
end

---Reads one entry of the allowlist.
---@param written string
---@return hh.Entry?
---@return string? problem
function targets.entry(written)
  local bare = address.canonical(written)
  local host, port, numeric = targets.split(bare and targets.spell(bare) or written)
  if host and not numeric and host ~= "*" then
    local star, name = host:match("^(%*%.)(.*)$")
    name = targets.name(name or host)
    host = name and (star or "") .. name
  end
  if not host then
    local url = targets.url(written)
    local hint = url and "write just " .. url.authority
      or "write HOST, *.DOMAIN, * or an address, in ASCII, with :PORT if it is not 80 or 443"
    return nil, ("%q is not an entry; %s"):format(text.brief(written, 80), hint)
  end
  return { host = host, port = port, text = targets.spell(host, port) }
end

return targets
