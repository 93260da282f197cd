-- Ollama. Agents speak chat completions, and hh puts those to its own API, which alone can ask for a context.
local openai = require("hh.providers.openai")
local tables = require("hh.util.tables")

local TEMPERATURE = 0.25 -- with more, small models make up commands
local CONTEXT = 32768 -- enough for real work, while a model's whole context may not fit in memory

local OWN_PORT, SCHEME_PORTS = 11434, { http = 80, https = 443 }

-- "Listen on every address" means this machine, to a client.
local THIS_MACHINE = { [""] = "127.0.0.1", ["0.0.0.0"] = "127.0.0.1", ["::"] = "::1" }

---@param authority string "HOST", "HOST:PORT", "[V6]:PORT" or a bare IPv6 address
---@return string name
---@return integer? port if there is a valid one
local function split(authority)
  local name, digits = authority:match("^%[([^%]]*)%]:?([^:]*)$")
  if not name then
    name, digits = authority:match("^([^:]*):([^:]*)$")
  end
  if not name then
    return authority
  end
  local port = digits:find("^%d+$") and math.tointeger(tonumber(digits))
  if port and port <= 65535 then
    return name, port
  end
  return name
end

---Reads a host as Ollama reads OLLAMA_HOST: scheme, host, port and path are each optional.
---@param host string?
---@return string?
---@return string? problem
local function url(host)
  local given = (host or os.getenv("OLLAMA_HOST") or ""):match("^%s*[\"']*%s*(.-)%s*[\"']*%s*$")
  if given:find("@", 1, true) then
    return nil, openai.NO_PASSWORD
  elseif given == "ollama.com" then
    given = "https://ollama.com"
  end
  local scheme, rest = given:match("^(%a+)://(.*)$")
  local authority, path = (rest or given):match("^([^/]*)(.-)/*$")
  local name, port = split(authority)
  if (scheme and not SCHEME_PORTS[scheme]) or (name .. path):find("[%s%c?#%[%]]") then
    return nil, ("%q is not an Ollama host; write it like 127.0.0.1:11434"):format(given:match("^[^?]*"))
  end
  port = port or SCHEME_PORTS[scheme] or OWN_PORT
  name = THIS_MACHINE[name] or name
  return ("%s://%s:%d%s"):format(scheme or "http", name:find(":") and "[" .. name .. "]" or name, port, path)
end

---@param profile hh.Profile
---@param ask hh.AskServer
---@return boolean is_ollama false for a server that has only the compatible routes
---@return any shown what it says of the model
local function show(profile, ask)
  local status, shown = ask("/api/show", { model = profile.model })
  -- With no clear answer, it is safer to fail than to have the prompt cut.
  local is_unclear = not status or status >= 500 or tables.typed(shown, "string", "error") ~= nil
  return is_unclear or tables.at(shown, "details") ~= nil, shown
end

---The context is at least CONTEXT, or what its Modelfile or its server gives it, up to what it was trained for.
---@param profile hh.Profile
---@param ask hh.AskServer
---@return hh.ModelLimits?
local function limits(profile, ask)
  local is_ollama, shown = show(profile, ask)
  if not is_ollama then
    return nil
  end
  local architecture = tostring(tables.at(shown, "model_info", "general.architecture"))
  local trained = tables.typed(shown, "number", "model_info", architecture .. ".context_length") or math.huge
  local context = math.max(CONTEXT, tonumber(tostring(tables.at(shown, "parameters")):match("num_ctx%s+(%d+)")) or 0)
  for _, loaded in ipairs(shown and tables.typed(select(2, ask("/api/ps")), "table", "models") or {}) do
    if tables.find({ profile.model, profile.model .. ":latest" }, tables.at(loaded, "name")) then
      context = math.max(context, tables.typed(loaded, "number", "context_length") or 0)
    end
  end
  local capabilities = tables.typed(shown, "table", "capabilities") or {}
  return { context = math.min(context, trained), vision = tables.find(capabilities, "vision") ~= nil }
end

---@type hh.Provider
return {
  model = "qwen2.5:3b",
  url = url,
  format = "openai",
  chat = openai.chat,
  inference = { ["/v1/chat/completions"] = "/v1/chat/completions" },
  listing = { ["/v1/models"] = "/v1/models", ["/api/tags"] = "/api/tags" },
  headers = openai.headers,
  event = openai.event,
  limits = limits,

  dialect = function(profile, ask)
    return show(profile, ask) and "ollama" or nil
  end,

  -- Behind a proxy that passes only /v1, it is known by the tags in its models' names.
  cuts = function(profile, ask)
    return not show(profile, ask) and openai.lists(ask, "/v1/models", "id", ":")
  end,

  request = function(...)
    return tables.merge(openai.request(...), { temperature = TEMPERATURE })
  end,

  -- Goose has a client of its own for Ollama, and the variable that people know.
  goose = function(gate)
    return { GOOSE_PROVIDER = "ollama", OLLAMA_HOST = gate, GOOSE_TEMPERATURE = tostring(TEMPERATURE) }
  end,

  cure = function(profile, status, said)
    if not status then
      return "Start it with `ollama serve`, or set OLLAMA_HOST."
    end
    if (said or ""):find("memory") then
      return "Give the agent a smaller `context`, or a smaller model."
    elseif status == 404 and not (said or ""):find("page not found") then
      -- The other 404 is its router's, for a host with a wrong path.
      return ("Get the model with `ollama pull %s`."):format(profile.model)
    end
  end,
}
