-- A room file's `sandbox.apis`: its checks, and the headers with the host's variables filled in.
local heads = require("hh.http.heads")
local schema = require("hh.util.schema")
local tables = require("hh.util.tables")
local targets = require("hh.gates.egress.targets")

local VARIABLE = "%${([%a_][%w_]*)}"
local FRAMING = { "connection", "content-length", "transfer-encoding" }
local SHORTEST_SECRET = 8 -- masking a shorter one would mangle ordinary answers

local settings = {}

---@class hh.ApiOptions
---@field url string requests stay under it
---@field headers? table<string, string> `${NAME}` is the host's variable

local url = schema.text("an http or https address", function(value)
  local parsed = targets.url(value)
  if parsed and (parsed.userinfo or value:find("[?#]")) then
    return false, "may have no user, query or fragment; put credentials in headers"
  end
  return parsed ~= nil
end)

---Its complaints never repeat a value, which may be a secret.
---@type hh.Rule
local function headers(all, path, report)
  if type(all) ~= "table" then
    return report(path, 'must be a table such as { Authorization = "Bearer ${TOKEN}" }')
  end
  for name, value in pairs(all) do
    local fault = heads.fault(name, value)
    if fault then
      report(path, "is not valid: " .. fault)
    elseif tables.find(FRAMING, name:lower()) then
      report(path, ("may not set %s"):format(name))
    elseif tostring(value):gsub(VARIABLE, ""):find("${", 1, true) then
      report(path, ("has a malformed variable in %s; write ${NAME}"):format(name))
    end
  end
end

settings.HEADERS = headers

local fields = schema.record({ url = url, headers = headers })

---@type hh.Rule
local function one_api(api, path, report)
  fields(api, path, report)
  if type(api) == "table" and api.url == nil then
    report(path, "needs a url")
  end
end

settings.RULE = schema.map(schema.text("lower-case letters, digits or underscores", "^%l[%l%d_]*$"), one_api)

---@param name string
---@return string? value trimmed, since the file that a token came from may end in CRLF
local function variable(name)
  return (os.getenv(name) or ""):match("^%s*(%S.-)%s*$")
end

---@param api hh.ApiOptions|hh.McpOptions
---@return string[] the values of the variables that its headers name
function settings.secrets(api)
  local found = {}
  for _, value in pairs(api.headers or {}) do
    for name in tostring(value):gmatch(VARIABLE) do
      found[#found + 1] = variable(name)
    end
  end
  return found
end

---@param api hh.ApiOptions|hh.McpOptions
---@return string[] those of its secrets that are taken out of its answers
function settings.masked(api)
  return tables.filter(settings.secrets(api), function(secret)
    return #secret >= SHORTEST_SECRET
  end)
end

---@param api hh.ApiOptions|hh.McpOptions
---@return table<string, string>? by lower-case name
---@return string? problem
function settings.headers(api)
  local filled, problem = {}, nil
  for name, value in pairs(api.headers or {}) do
    filled[name:lower()] = tostring(value):gsub(VARIABLE, function(wanted)
      local secret = variable(wanted)
      if not secret or secret:find("%c") then
        problem = ("%s is %s in hh's environment"):format(wanted, secret and "not one line" or "not set")
      end
      return secret
    end)
  end
  return not problem and filled or nil, problem
end

return settings
