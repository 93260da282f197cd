-- Reads a request to the model gate: whether it may pass, and what the gate needs to know of it.
local Usage = require("hh.model.usage")
local bulk = require("hh.model.bulk")
local frame = require("hh.core.frame")
local lpeg = require("lpeg")
local openai = require("hh.providers.openai")
local tables = require("hh.util.tables")
local unknown_kind = require("hh.gates.model.kinds")

local RESULT_BYTES = 256 * 1024

-- Counts the keys in valid JSON, repeats included.
local STRING = '"' * ("\\" * lpeg.P(1) + (1 - lpeg.S('"\\')) ^ 1) ^ 0 * '"'
local KEYS = lpeg.Cf(lpeg.Cc(0) * (STRING + ":" * lpeg.Cc(1) + 1) ^ 0, function(sum, one)
  return sum + one
end)

---@class hh.Inspection
---@field objection? string why it may not pass; there is then no other field
---@field tokens? integer an estimate of its prompt
---@field tools? hh.OfferedTools if it offers any in the form of chat completions

local inspection = {}

---@param value any
---@return integer keys at every depth
local function count_keys(value)
  local count = 0
  for key, inner in pairs(value) do
    count = count + (type(key) == "string" and 1 or 0) + (type(inner) == "table" and count_keys(inner) or 0)
  end
  return count
end

---@param body string
---@param allowed string the model
---@return string? objection
---@return table? request if there is none
local function judge(body, allowed)
  local request, problem = frame.decode(body, true)
  if problem then
    return ("the request cannot be read as JSON: %s"):format(problem)
  elseif type(request) ~= "table" or (request.model ~= allowed and request.model ~= openai.split_effort(allowed)) then
    return ("this task may use only the model %s"):format(allowed)
  elseif KEYS:match(body) ~= count_keys(request) then -- servers disagree on which one counts
    return "a request may not have a field twice"
  end
  local unknown = unknown_kind(request)
  if unknown then
    return ("a request may not have %s, since that is not known to stay with the model"):format(unknown)
  end
  return nil, request
end

---@param request table
---@return hh.OfferedTools?
local function offered(request)
  local tools = {}
  for _, tool in ipairs(type(request.tools) == "table" and request.tools or {}) do
    local name, properties =
      tables.at(tool, "function", "name"), tables.at(tool, "function", "parameters", "properties")
    local typed = {}
    for key, property in pairs(type(properties) == "table" and properties or {}) do
      local kind = tables.at(property, "type") or "string"
      typed[key] = not tables.find(type(kind) == "table" and kind or { kind }, "string") or nil
    end
    if type(name) == "string" then
      tools[name] = typed
    end
  end
  return next(tools) and tools
end

---Does the work, and holds up the event loop meanwhile.
---@param body string
---@param allowed string the model
---@return string JSON of an hh.Inspection
function inspection.now(body, allowed)
  local objection, request = judge(body, allowed)
  return frame.encode({
    objection = objection,
    tokens = request and Usage.estimate(body),
    tools = request and offered(request),
  })
end

---@param body string
---@param allowed string the model
---@return hh.Inspection
function inspection.of(body, allowed)
  local job = { module = "hh.gates.model.inspection", name = "now", settings = allowed }
  local result, problem, code = bulk.run(job, body, RESULT_BYTES)
  if code == "E2BIG" then
    return { objection = "a request may not offer so many tools" }
  end
  return frame.decode(result or "") or { objection = ("the request could not be read: %s"):format(problem) }
end

return inspection
