-- Model profiles: models.toml, and how its values, a room file's and a command's combine.
local choice = require("hh.model.choice")
local fs = require("hh.util.fs")
local modules = require("hh.modules")
local providers = require("hh.model.provider")
local schema = require("hh.util.schema")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local toml = require("hh.core.toml")

local FILE_BYTES, KEY_BYTES = 256 * 1024, 16 * 1024
local DEFAULTS = { provider = "ollama", max_turns = 200, timeout = 3600, tools = "all" }
local FOR_ANY_SERVER = { "harness", "max_turns", "timeout", "budget", "tools" }

---Dollars for a million tokens.
---@class hh.Price
---@field input number
---@field output number
---@field cached? number for input that is read from the provider's cache
---@field cache_write? number for input that is written to it

---An agent that speaks ACP.
---@alias hh.AgentProgram { command: string[], env?: table<string, string> }

---@class hh.ProfileOptions
---@field provider? string "ollama", "openai", "anthropic", "rehearsal", or a module of yours
---@field host? string
---@field model? string
---@field key_env? string the variable that holds the key
---@field harness? string|hh.AgentProgram the name of a file in hh's harness folder, or in yours
---@field max_turns? integer
---@field timeout? number seconds for each task
---@field budget? integer tokens that the agent may use in one room
---@field context? integer tokens that the model can see at once
---@field max_tokens? integer in one reply, thinking included
---@field vision? boolean the model can see images
---@field price? hh.Price
---@field tools? "all"|"approved"
---@field profile? string from models.toml
---@field replies? (string|hh.Reply)[]|fun(request: table): string|hh.Reply for the rehearsal provider

---@class hh.Profile: hh.ProfileOptions
---@field provider string
---@field url string the server's address in full
---@field model string
---@field key? string
---@field harness string
---@field program? hh.AgentProgram for the acp harness
---@field max_turns integer
---@field timeout number
---@field replaces? hh.Profile the agent's own, while this one is its fallback

local profiles = {}

local RATE = schema.number(0.0, 100000)
local RATES = schema.record({ input = RATE, output = RATE, cached = RATE, cache_write = RATE })

---@type hh.Rule
local function price(value, path, report)
  if not (tables.at(value, "input") and value.output) then
    return report(path, "must be dollars for a million tokens, as in { input = 3, output = 15 }")
  end
  RATES(value, path, report)
end

local PROGRAM = schema.record({
  command = schema.list(schema.string),
  env = schema.map(schema.text("a variable's name", "^[%a_][%w_]*$"), schema.string),
})

---@type hh.Rule
local function program(value, path, report)
  if not tables.at(value, "command", 1) then
    return report(path, 'needs a command, as in { command = { "my-agent", "--acp" } }')
  end
  PROGRAM(value, path, report)
end

profiles.FIELDS = {
  provider = schema.choice(function()
    return modules.names("providers")
  end),
  host = schema.text("an address such as 127.0.0.1:11434", "^[^%c]*$"),
  model = schema.text("a model's name", "^[^%c]+$"),
  key_env = schema.rule("", function(value)
    -- Capitals alone, since messages repeat this name, and some keys look like one in lower case.
    local is_name = type(value) == "string" and value:find("^[%u_][%u%d_]*$")
    return is_name, "must be the name of an environment variable, in capitals, not the key itself"
  end),
  harness = schema.either(
    { table = program },
    schema.choice(function()
      return tables.join(modules.names("harness"), { "plain" })
    end)
  ),
  max_turns = schema.number(1, 1000),
  timeout = schema.number(0.1, 86400),
  budget = schema.number(1, 2000000000),
  context = schema.number(1024, 100000000),
  max_tokens = schema.number(1, 100000000),
  vision = schema.boolean,
  price = price,
  tools = schema.choice({ "all", "approved" }),
}

local PROFILE = schema.record(profiles.FIELDS)

---@type hh.Rule
local function named_profile(profile, name, report)
  local first, inner = next(profile)
  if first == 1 then
    return report(name, ("is a list. A profile's heading has single brackets: [%s]"):format(name))
  elseif type(inner) == "table" and not profiles.FIELDS[first] and not next(profile, first) then
    return report(name, ('has a dot in its heading, which needs quotes: ["%s.%s"]'):format(name, first))
  end
  PROFILE(profile, name, report)
  local provider = providers.find(tostring(profile.provider or "ollama"))
  if not provider or type(profile.host) ~= "string" then
    return
  end
  local _, problem = provider.url(profile.host)
  if problem then
    report(name .. ".host", "is wrong: " .. problem)
  end
end

---@param key any
---@return boolean whether it can be a header's value
local function is_key(key)
  return type(key) == "string" and #key <= KEY_BYTES and key:find("^[%g ]+$") ~= nil
end

---@type hh.Rule
local function models_file(file, _, report)
  for _, name in ipairs(tables.keys(file)) do
    local value = file[name]
    if type(value) == "table" then
      named_profile(value, name, report)
    elseif name == "version" then
      schema.version(value, name, report)
    elseif name == "default" then
      local headings = tables.filter(tables.keys(file), function(other)
        return type(file[other]) == "table"
      end)
      schema.choice(headings)(value, name, report)
    else
      local hint = text.suggest(name, { "version", "default" })
      report(name, "is outside any profile. Put it under a heading such as [mine]." .. hint)
    end
  end
end

---@param path? string the user's models.toml by default, else hh's
---@return table<string, hh.ProfileOptions>? profiles by name; "default" is the default one
---@return string? problem
function profiles.load(path)
  path = path or modules.config_file("models.toml")
  local source, problem = fs.read_text(path)
  if not source then
    return nil, problem
  elseif #source > FILE_BYTES then
    return nil, ("%s is larger than %s"):format(path, text.size(FILE_BYTES))
  end
  local file, lines, line = toml.parse(source)
  if not file then
    return nil, ("%s:%d: %s"):format(path, line, lines)
  end
  problem = schema.check(models_file, file, function(key)
    return ("%s:%d"):format(path, lines[key] or 1)
  end)
  if problem then
    return nil, problem
  end
  if type(file.version) ~= "table" then
    file.version = nil -- all that is left is a profile
  end
  if type(file.default) == "string" then
    file.default = file[file.default]
  end
  return file
end

---@return string the first word of a line in the file default-harness
local function default_harness()
  return ("\n" .. (fs.read_text(modules.config_file("default-harness")) or "")):match("\n([%w_-]+)") or ""
end

---@param options hh.ProfileOptions
---@return boolean whether they leave the server and the model to the default
function profiles.names_no_model(options)
  return not (options.profile or options.provider or options.host or options.model or options.key_env)
end

---The profile that `options` builds on.
---@param options hh.ProfileOptions
---@param path? string of models.toml
---@return hh.ProfileOptions?
---@return string? problem
local function base_of(options, path)
  local known, problem = profiles.load(path)
  if not known then
    return nil, problem
  elseif options.profile and not known[options.profile] then
    local names = tables.keys(known)
    local hint = text.suggest(options.profile, names)
    return nil,
      ("models.toml has no profile %q (it has %s).%s"):format(options.profile, table.concat(names, ", "), hint)
  elseif not known.default and profiles.names_no_model(options) then
    return choice.read()
  end
  local base = known[options.profile or "default"] or {}
  -- Another server must not get this one's key, unless the profile was asked for by name.
  local other_host = not options.profile and options.host and options.host ~= base.host
  local other_provider = options.provider and options.provider ~= (base.provider or "ollama")
  if other_host or other_provider then
    return tables.pick(base, FOR_ANY_SERVER)
  elseif options.model and options.model ~= base.model then -- nor another model this one's sizes and price
    base.context, base.max_tokens, base.vision, base.price = nil, nil, nil, nil
  end
  return base
end

---Fills in all that was left out. `options` beats its profile, which beats the provider's defaults.
---@param options hh.ProfileOptions
---@param path? string of models.toml
---@return hh.Profile?
---@return string? problem
function profiles.resolve(options, path)
  local base, problem = base_of(options, path)
  if not base then
    return nil, problem
  end
  local chosen = tables.merge(DEFAULTS, base, options)
  local harness = chosen.harness == "plain" and "simple" or chosen.harness or default_harness()
  local described = type(harness) == "table" and harness or nil
  local provider, cause = providers.find(chosen.provider)
  if not provider then
    return nil, cause
  end
  local url, fault = provider.url(chosen.host)
  if not url then
    return nil, fault
  elseif type(chosen.model or provider.model) ~= "string" then
    return nil, ("the %s provider has no default `model`, so name one"):format(chosen.provider)
  end
  local key_env = chosen.key_env
  if not key_env and url == provider.url() then
    key_env = provider.key_env -- the usual key goes only to the usual host
  end
  local key = key_env and text.trim(os.getenv(key_env) or "")
  if key_env and not is_key(key) then
    local is_chosen = profiles.names_no_model(options) and tables.same(base, choice.read())
    local other_way = is_chosen and (" To choose another model, delete %s."):format(choice.path()) or ""
    return nil,
      ("the variable %s must hold the key for %s. Set it, and start hh again.%s"):format(key_env, url, other_way)
  elseif chosen.tools == "approved" and harness == "simple" then
    return nil, 'tools = "approved" cannot work with the simple harness, which types into the shell. Name another'
  elseif chosen.tools == "approved" and described then
    return nil, 'tools = "approved" cannot work with a harness that is a table: hh cannot turn its own tools off'
  end
  return {
    provider = chosen.provider,
    url = url,
    model = chosen.model or provider.model,
    key = key,
    key_env = key_env,
    harness = described and "acp" or harness,
    program = described,
    max_turns = math.tointeger(chosen.max_turns),
    timeout = chosen.timeout,
    budget = chosen.budget and math.floor(chosen.budget),
    context = chosen.context and math.floor(chosen.context),
    max_tokens = chosen.max_tokens and math.floor(chosen.max_tokens),
    vision = chosen.vision,
    price = chosen.price,
    tools = chosen.tools,
    replies = chosen.replies,
  }
end

---The profile that stands in for an agent's own, while that one's server does not answer.
---@param wanted hh.Profile
---@param provider string
---@param path? string of models.toml
---@return hh.Profile?
---@return string? problem
function profiles.fallback(wanted, provider, path)
  local options = tables.merge(tables.pick(wanted, FOR_ANY_SERVER), { provider = provider, harness = wanted.program })
  local profile, problem = profiles.resolve(options, path)
  return profile and tables.merge(profile, { replaces = wanted }), problem
end

local RESOLVED = schema.record(tables.merge(profiles.FIELDS, {
  program = program,
  url = schema.text("an address", "^%g+$"),
  key = schema.rule("", function(key)
    return is_key(key), "cannot be a header's value"
  end),
}))

---Checks a resolved profile that came in a frame, from `hh agent`.
---@param profile any
---@return string? problem
function profiles.check_resolved(profile)
  for _, field in ipairs({ "provider", "url", "model", "harness", "max_turns", "timeout" }) do
    if not tables.at(profile, field) then
      return ("The agent's profile has no %q."):format(field)
    end
  end
  local provider = modules.find("providers", tostring(profile.provider))
  local has_address = provider and provider.respond or tostring(profile.url):find("^https?://")
  return schema.check(RESOLVED, profile, "The agent's profile")
    or not has_address and 'The agent\'s profile needs a "url" that starts with http:// or https://.'
    or nil
end

return profiles
