-- Ollama, through its OpenAI-compatible routes.
local openai = require("hh.providers.openai")
local tables = require("hh.util.tables")

-- Unless a request names one, these routes use 1, whatever the model's own setting. Small models
-- then make up commands.
local TEMPERATURE = 0.25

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

  request = function(...)
    return tables.merge(openai.request(...), { temperature = TEMPERATURE })
  end,

  -- Goose has a client of its own for Ollama, and the variable that people know.
  goose = function(gate)
    return { GOOSE_PROVIDER = "ollama", OLLAMA_HOST = gate, GOOSE_TEMPERATURE = tostring(TEMPERATURE) }
  end,

  -- Its context is the server's setting, which these routes cannot change.
  context = function(profile, ask)
    local _, answer = ask("/api/ps")
    local loaded = tables.at(answer, "models")
    for _, entry in ipairs(type(loaded) == "table" and loaded or {}) do
      local name, tokens = tables.at(entry, "name"), math.tointeger(tables.at(entry, "context_length") or 0)
      if (name == profile.model or name == profile.model .. ":latest") and tokens and tokens > 0 then
        return tokens, ("Restart Ollama with OLLAMA_CONTEXT_LENGTH=%d."):format(math.max(16384, 2 * tokens))
      end
    end
  end,

  cure = function(profile, status, said)
    if not status then
      return "Start it with `ollama serve`, or set OLLAMA_HOST."
    end
    -- The other 404 is its router's, for a host with a wrong path.
    if status == 404 and not (said or ""):find("page not found") then
      return ("Get the model with `ollama pull %s`."):format(profile.model)
    end
  end,
}
