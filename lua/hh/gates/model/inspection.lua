-- Reads a request to the model gate: whether it may pass, and what the gate needs to know of it.
local Mutex = require("hh.async.mutex")
local Usage = require("hh.model.usage")
local frame = require("hh.core.frame")
local lpeg = require("lpeg")
local openai = require("hh.providers.openai")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local tables = require("hh.util.tables")

local SMALL_BYTES = 256 * 1024 -- of JSON, which takes a few milliseconds to decode

-- With these a request would use another model or what the account has stored, outlive its task, or
-- have the provider reach out past the allowlist.
local FORBIDDEN = {
  "models",
  "fallbacks",
  "api_base",
  "base_url",
  "prompt",
  "conversation",
  "previous_response_id",
  "container",
  "background",
  "mcp_servers",
  "web_search_options",
  "search_parameters",
  "plugins",
}
local CALLERS_TOOLS = { ["function"] = true, custom = true }
local LINKS = { file_id = true, url = true, image_url = true, file_url = true, video_url = true, audio_url = true }

-- The top-level keys of valid JSON, repeats included, since servers disagree on which one counts.
local STRING = '"' * ("\\" * lpeg.P(1) + (1 - lpeg.S('"\\')) ^ 1) ^ 0 * '"'
local NESTED = lpeg.P({ lpeg.S("{[") * (STRING + lpeg.V(1) + (1 - lpeg.S('"{}[]'))) ^ 0 * lpeg.S("}]") })
local SPACE = lpeg.S(" \t\r\n") ^ 0
local KEYS = SPACE * "{" * lpeg.Ct((lpeg.C(STRING) * SPACE * ":" + STRING + NESTED + (1 - lpeg.P("}"))) ^ 0)
lpeg.setmaxstack(1000) -- frame.decode has refused anything deeper than 100

---@class hh.Inspection
---@field objection? string why it may not pass; there is then no other field
---@field tokens? integer an estimate of its prompt
---@field tools? hh.OfferedTools if it offers any in the form of chat completions

local inspection = {}

local reading = Mutex.new()

---Whether messages attach something by its address or its id in the account, which the provider would fetch.
---@param value any
---@return boolean
local function has_link(value)
  if type(value) ~= "table" then
    return false
  end
  for key, inner in pairs(value) do
    local is_link = LINKS[key] and type(inner) == "string" and not inner:find("^data:")
    local is_arguments = key == "input" and value.type == "tool_use"
    if is_link or (not is_arguments and has_link(inner)) then
      return true
    end
  end
  return false
end

---@param body string
---@param allowed string the model
---@return string? objection
---@return table? request if there is none
local function judge(body, allowed)
  local request = frame.decode(body)
  local keys = type(request) == "table" and KEYS:match(body)
  if not keys or (request.model ~= allowed and request.model ~= openai.split_effort(allowed)) then
    return ("this task may use only the model %s"):format(allowed)
  end
  local seen = {}
  for _, quoted in ipairs(keys) do
    local key = frame.decode(quoted)
    if seen[key] or tables.find(FORBIDDEN, key) or not key:find("^[%l%d_]+$") then
      return ("a request may not have the field %s, or have a field twice"):format(quoted:sub(1, 40))
    end
    seen[key] = true
  end
  for _, tool in ipairs(type(request.tools) == "table" and request.tools or {}) do
    if type(tool) ~= "table" or not CALLERS_TOOLS[tool.type or "function"] then
      return "a request may not use the provider's own tools"
    end
  end
  if has_link({ request.messages, request.input, request.system }) then
    return "a request may attach files only inline, not by their address"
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
---@return hh.Inspection
function inspection.now(body, allowed)
  local objection, request = judge(body, allowed)
  return request and { tokens = Usage.estimate(body), tools = offered(request) } or { objection = objection }
end

---A large request is read by a process of its own, so that nobody's keystroke waits behind it. There is
---one at a time, since decoded JSON takes many times its size.
---@param body string
---@param allowed string the model
---@return hh.Inspection
function inspection.of(body, allowed)
  if #body <= SMALL_BYTES then
    return inspection.now(body, allowed)
  end
  local _ <close> = reading:lock()
  local script = paths.shipped("lua/hh/gates/model/inspector.lua")
  local reader <close>, problem = process.spawn({ paths.program, "--builtin", "run", script })
  if not reader then
    return { objection = ("the request could not be read: %s"):format(problem) }
  end
  reader.stdin:send(frame.encode(allowed) .. "\n")
  reader.stdin:pour(body)
  reader.stdin:shutdown()
  local said, _, code = reader.stdout:all(SMALL_BYTES)
  if code == "E2BIG" then
    return { objection = "a request may not offer so many tools" }
  end
  return frame.decode(said or "") or { objection = "the request could not be read: its reader was ended" }
end

return inspection
