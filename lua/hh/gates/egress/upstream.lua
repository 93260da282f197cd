-- The proxy that the host itself must use, from the usual variables.
local http = require("hh.http")
local sys = require("hh.core.sys")
local tables = require("hh.util.tables")
local targets = require("hh.gates.egress.targets")

local upstream = {}

---@class hh.Upstream: hh.Target
---@field authorization? string for a Proxy-Authorization header

---@param name string
---@return string
local function variable(name)
  local value = os.getenv(name) or ""
  return value ~= "" and value or os.getenv(name:upper()) or ""
end

---@param target hh.Target
---@return boolean
local function exempt(target)
  local host, with_port = "." .. target.host, "." .. target.text
  -- The other proxy's localhost is no place to send the sandbox.
  for domain in ("localhost," .. variable("no_proxy")):lower():gmatch("[^%s,]+") do
    domain = "." .. domain:gsub("^%*?%.", "")
    if domain == ".*" or host:sub(-#domain) == domain or with_port:sub(-#domain) == domain then
      return true
    end
  end
  return false
end

---@param target hh.Target
---@param scheme "http"|"https"
---@return hh.Upstream? proxy nil alone to go direct
---@return string? problem
function upstream.choose(target, scheme)
  local name = scheme .. "_proxy"
  local value = variable(name)
  if value == "" or exempt(target) then
    return nil
  end
  local url = targets.url(value:find("://", 1, true) and value or "http://" .. value)
  if not url or url.scheme ~= "http" then
    return nil, ("the host's %s is not an http:// address, the only kind that hh can use"):format(name)
  end
  local authorization = url.userinfo and "Basic " .. sys.base64(http.unescape(url.userinfo))
  return tables.merge(url, { authorization = authorization })
end

return upstream
