-- Finds a provider, and guards its functions: a mistake in one, which may be a user's, becomes a
-- message with the file and the line.
local Stream = require("hh.async.stream")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local heads = require("hh.http.heads")
local modules = require("hh.modules")
local paths = require("hh.util.paths")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

---Asks the server about itself: a GET of a path under its url, or a POST of `json`.
---@alias hh.AskServer fun(path: string, json?: table): integer?, any the status, and the decoded answer

---@alias hh.ModelLimits { context?: integer, max_tokens?: integer, vision?: boolean }

---The contract that a file in providers/ meets.
---@class hh.Provider
---@field model string the default one
---@field key_env? string the variable with the key for the default host
---@field about? string what its agents say on joining, in place of their model and host
---@field declines? fun(profile: hh.Profile, task: string): string? why it will not take that task
---@field url fun(host: string?): string?, string? the address in full
---@field format? "openai"|"anthropic" its wire format; by default, the one that `chat` belongs to
---@field chat string the route for a plain conversation; one of `inference`
---@field inference table<string, string> POST routes that the gate serves, and their paths under the url
---@field listing table<string, string> the same for GET; one is "/v1/models"
---@field headers fun(profile: hh.Profile): table<string, string>
---@field request fun(profile: hh.Profile, system: string, messages: table[]): table a streamed one
---@field event fun(data: table): hh.ModelEvent reads one streamed event
---@field passes? string[] headers of an agent's request that the gate passes on, in lower case
---@field limits? fun(profile: hh.Profile, ask: hh.AskServer): hh.ModelLimits? for what the profile does not say
---@field dialect? fun(profile: hh.Profile, ask: hh.AskServer): "ollama"|"openrouter"|nil of chat completions, in dialects/
---@field cuts? fun(profile: hh.Profile, ask: hh.AskServer): boolean its server would cut a long prompt, and not say so
---@field cure? fun(profile: hh.Profile, status: integer?, said: string?): string? the next step after a failure
---@field respond? fun(profile: hh.Profile, call: hh.ModelCall): { type: string, body: string|hh.Stream } answers in place of a server
---@field [string] any under a harness's name, an hh.HarnessSettings

---Variables for one harness's program, where the wire format does not say enough. A plain table will do too.
---@alias hh.HarnessSettings fun(gate: string, profile: hh.Profile, ask: hh.AskServer): table<string, string>

local providers = {}

local FORMATS = { "openai", "anthropic" }
local DIALECTS = { "ollama", "openrouter" }
local NEEDED = { "url", "headers", "request", "event" }

---For each function, what is wrong with its results, if anything.
---@type table<string, fun(result: any, second: any): string?>
local FAULTS = {}

function FAULTS.url(url, problem)
  if type(url or problem) ~= "string" then
    return "it must return an address, or nil and a message"
  end
end

function FAULTS.headers(headers)
  if type(headers) ~= "table" then
    return "it must return a table"
  end
  for name, value in pairs(headers) do
    local fault = heads.fault(name, value)
    if fault then
      return fault
    end
  end
end

function FAULTS.request(request)
  local ok, problem = pcall(frame.encode, request)
  if type(request) ~= "table" or not ok then
    return ok and "it must return a table" or problem
  end
end

---@param kind "table"|"string"|"boolean"
---@param words string for that
---@return fun(result: any): string? check of a result that may be left out
local function optional(kind, words)
  return function(result)
    return result and type(result) ~= kind and "it must return " .. words or nil
  end
end

FAULTS.event = optional("table", "a table")
FAULTS.cuts = optional("boolean", "true or false")
FAULTS.cure = optional("string", "a string or nothing")
FAULTS.declines = optional("string", "a string or nothing")
FAULTS.limits = optional("table", "a table or nothing")

function FAULTS.dialect(name)
  return name and not tables.find(DIALECTS, name) and "it must return nothing, or " .. table.concat(DIALECTS, " or ")
    or nil
end

function FAULTS.respond(response, failure)
  if not response and type(failure) == "table" and type(failure.text) == "string" then
    return nil
  end
  local body = tables.typed(response, "string", "type") and response.body
  if type(body) ~= "string" and getmetatable(body) ~= Stream then
    return "it must return { type, body }, whose body is a string or a stream"
  end
end

---@param variables any
---@return string? fault
local function settings_fault(variables)
  local ok = type(variables) == "table"
  for name, value in pairs(ok and variables or {}) do
    ok = ok and type(name) == "string" and (type(value) == "string" or type(value) == "number")
  end
  return not ok and "it must return a table of strings" or nil
end

---@param info debuginfo
---@param line integer
---@return string
local function place(info, line)
  return ("%s:%d"):format(info.source:match("^@(.*)") or info.short_src, line)
end

---An xpcall handler. Lua's own message may lack the place, shorten its path, or point into a helper
---of hh's that the provider called wrongly.
---@param problem any
---@return any
local function locate(problem)
  if problem == fiber.CANCELLED then
    return problem
  end
  local found
  for level = 2, 200 do
    local info = debug.getinfo(level, "Slf")
    if not info or (info.func == xpcall and found) then
      break
    elseif info.currentline > 0 and (not found or paths.is_own_source(found.source)) then
      found = info
    end
  end
  local words = tostring(problem):gsub("^[^\n]-%.lua:%d+: ", "")
  return found and ("%s: %s"):format(place(found, found.currentline), words) or words
end

---@param name string the provider's
---@param field string
---@param problem string
---@return string
local function mistake(name, field, problem)
  return ("The %s provider's `%s` failed: %s"):format(name, field, text.brief(problem, 1000))
end

---@param name string the provider's
---@param field string
---@param fn any
---@param check? fun(result: any, second: any): string?
---@return function guarded raises a message that names the place
local function guard(name, field, fn, check)
  return function(...)
    if type(fn) ~= "function" then
      error(mistake(name, field, ("%s has no such function"):format(modules.files("providers")[name])), 0)
    end
    local ok, result, second = xpcall(fn, locate, ...)
    if not ok then
      error(result == fiber.CANCELLED and result or mistake(name, field, result), 0)
    end
    local fault = check and check(result, second)
    if fault then
      local info = debug.getinfo(fn, "S")
      error(mistake(name, field, ("%s: %s"):format(place(info, info.linedefined), fault)), 0)
    end
    return result, second
  end
end

---@param name string
---@param module table
---@return hh.Provider
local function guarded(name, module)
  local provider = setmetatable({}, { __index = module })
  for field, check in pairs(FAULTS) do
    if module[field] or tables.find(NEEDED, field) then
      provider[field] = guard(name, field, module[field], check)
    end
  end
  for _, list in ipairs({ "inference", "listing", "passes" }) do
    provider[list] = type(module[list]) == "table" and module[list] or {}
  end
  provider.format = module.format or module.chat == "/v1/messages" and "anthropic" or "openai"
  function provider.settings(harness, ...)
    local given = module[harness] or {}
    if type(given) == "function" then
      return (guard(name, harness, given, settings_fault)(...))
    end
    return not settings_fault(given) and given or error(mistake(name, harness, "it must be a table of strings"), 0)
  end
  local url = provider.url
  function provider.url(host)
    local ok, address, problem = fiber.try(url, host)
    if not ok then
      return nil, address
    end
    return address, problem
  end
  return provider
end

---Its `url` returns a mistake as its problem. Its other functions raise one.
---@param name string
---@return hh.Provider?
---@return string? problem
function providers.find(name)
  local module, problem = modules.find("providers", name)
  if not module then
    return nil, problem
  elseif module.format and not tables.find(FORMATS, module.format) then
    return nil, ("The %s provider's `format` must be %s"):format(name, table.concat(FORMATS, " or "))
  end
  return guarded(name, module)
end

---The body of a provider's own response, as a stream. Reading the provider's own stream runs its code too.
---@param name string
---@param body string|hh.Stream
---@return hh.Stream
function providers.guard_body(name, body)
  if type(body) == "string" then
    local pieces = { body }
    return Stream.from(function()
      return table.remove(pieces)
    end)
  end
  local read = guard(name, "respond", body.read)
  return Stream.from(function()
    local ok, chunk, problem = fiber.try(read, body)
    if not ok then
      return nil, chunk
    end
    return chunk, problem
  end, function()
    fiber.try(body.close, body)
  end)
end

return providers
