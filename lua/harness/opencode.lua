-- opencode, over the same protocol as Goose. It is copied into a sandbox when an agent first needs it.
local LAUNCHER = require("harness.opencode.launcher")
local acp = require("hh.acp")
local json = require("hh.util.json")
local paths = require("hh.util.paths")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local DISABLED = { "MODELS_FETCH", "AUTOUPDATE", "DEFAULT_PLUGINS", "PROJECT_CONFIG", "LSP_DOWNLOAD", "SHARE" }

---@param place hh.Place
---@return string JSON
local function config(place)
  local profile = place.profile
  local gate = { baseURL = place.lease.gate .. "/v1", apiKey = "added-by-the-gate" }
  local sdk = place.format == "anthropic" and "@ai-sdk/anthropic" or "@ai-sdk/openai-compatible"
  -- Subagents' calls would not be shown, and nobody is there for its own questions.
  local permission = { ["*"] = "ask", task = "deny", question = "deny", skill = "deny", webfetch = "deny" }
  permission.external_directory, permission.doom_loop = "allow", "allow" -- the call itself is asked about
  if profile.tools == "approved" then
    for _, tool in ipairs({ "bash", "edit", "read", "glob", "grep" }) do
      permission[tool] = "deny"
    end
  end
  -- Later rules win, so their order has to be certain.
  local rules = tables.map(tables.keys(permission), function(name)
    return ("%q:%q"):format(name, permission[name])
  end)
  local rest = json.encode({
    model = "hh/" .. profile.model,
    provider = { hh = { npm = sdk, options = gate, models = { [profile.model] = json.object() } } },
    enabled_providers = { "hh" },
    agent = { title = { disable = true } },
  })
  local fixed = '{"lsp":false,"formatter":false,"snapshot":false,"permission":{%s},'
  return fixed:format(table.concat(rules, ",")) .. rest:sub(2)
end

return acp.harness({
  title = "opencode",
  asks_early = true,
  needs = { { name = "opencode", fetch = paths.shipped("tools/fetch-opencode.sh") } },

  start = function(place)
    -- It also serves HTTP on the loopback, where any member could otherwise command it.
    local variables = { OPENCODE_CONFIG_CONTENT = config(place), OPENCODE_SERVER_PASSWORD = text.token(16) }
    for _, feature in ipairs(DISABLED) do
      variables["OPENCODE_DISABLE_" .. feature] = "1"
    end
    return { "sh", "-c", LAUNCHER, "sh", place.lease.opencode, "acp" },
      tables.merge(place.settings("opencode"), variables)
  end,

  describe = function(call)
    call.tool = (call.title or "tool"):gsub("^hh_", "")
    call.kind = (call.title == "hh_fetch" or call.title == "hh_search") and "fetch" or call.kind
    call.folder = tables.typed(call.arguments, "string", "workdir")
  end,

  never_asks = function(call) -- a malformed call, and a change of folder, which does not outlast its call
    return not call.command and call.arguments.error ~= nil and call.arguments.tool == call.title
      or (call.command or ""):find("^cd [%w_./~-]+$") ~= nil
  end,

  outcome = function(update)
    return { code = math.tointeger(tables.typed(update, "number", "rawOutput", "metadata", "exit")) }
  end,

  plan = function(call)
    return call.tool == "todowrite" and call.arguments.todos or nil
  end,
})
