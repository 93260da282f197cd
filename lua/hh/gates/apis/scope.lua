-- Keeps a request under an API's address, however its server reads a path.
local http = require("hh.http")
local targets = require("hh.gates.egress.targets")

local DECODINGS = 4 -- a proxy and the server behind it may each undo one

local scope = {}

---@param path string decoded
---@return boolean
local function climbs(path)
  for segment in path:gmatch("[^/\\]+") do
    -- Tomcat ends a segment at ";", and Windows drops final spaces.
    if segment:find("^%.[. ]*$") or segment:find("^%.[. ]*[;?#]") then
      return true
    end
  end
  return false
end

---@param rest string what follows the API's own address in a request: nothing, or from a "/" or a "?" on
---@return string? path for the policy: decoded, with single slashes and no query. Nil if it might lead out
function scope.path(rest)
  local path = rest:match("^[^?]*")
  if rest:find("#", 1, true) or not (path == "" or path:find("^/")) then
    return nil
  end
  for _ = 0, DECODINGS do
    local decoded = http.unescape(path)
    if climbs(path) or path:find("%c") or path:lower():find("%%u002[ef]") or not utf8.len(path) then
      return nil
    elseif decoded == path then
      return (("/" .. path):gsub("[/\\]+", "/"))
    end
    path = decoded
  end
end

---Where the sandbox should go for an address in an API's answer. Only one that is under the API
---comes back through the gate, so credentials go nowhere else.
---@param location string
---@param api hh.Url with no final slash in its path
---@param inside string the API's address in the sandbox
---@return string
function scope.relocate(location, api, inside)
  if location:find("^//") then
    location = api.scheme .. ":" .. location
  elseif location:find("^/") then
    location = ("%s://%s%s"):format(api.scheme, api.authority, location)
  end
  local url = targets.url(location)
  if url and url.scheme == api.scheme and url.text == api.text and url.path:sub(1, #api.path) == api.path then
    local rest = url.path:sub(#api.path + 1)
    return scope.path(rest) and inside .. rest or location
  end
  return location
end

return scope
