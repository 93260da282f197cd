-- opencode, over the same protocol as Goose. It runs some shell lines without asking, whatever its settings say. So
-- it is set to ask nothing, and the model gate holds back each call.
local LAUNCHER = require("harness.opencode.launcher")
local acp = require("hh.acp")
local json = require("hh.util.json")
local paths = require("hh.util.paths")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local at = tables.typed

local REPLY_TOKENS = 8192 -- where the limit is unknown. Many servers refuse opencode's own 32,000.
local DISABLED =
  { "MODELS_FETCH", "AUTOUPDATE", "DEFAULT_PLUGINS", "PROJECT_CONFIG", "EXTERNAL_SKILLS", "LSP_DOWNLOAD", "SHARE" }
local KINDS =
  { bash = "execute", edit = "edit", write = "edit", apply_patch = "edit", read = "read", glob = "read", grep = "read" }

---@param place hh.Place
---@param sdk? string the library with which it calls the model, if the provider has chosen one
---@return string JSON
local function config(place, sdk)
  sdk = sdk or place.format == "anthropic" and "@ai-sdk/anthropic" or "@ai-sdk/openai-compatible"
  local profile = place.profile
  local gate = { baseURL = place.lease.gate .. "/v1", apiKey = "added-by-the-gate", timeout = false }
  local model = { modalities = { input = { "text", profile.vision and "image" or nil }, output = { "text" } } }
  model.limit = { context = profile.context or 0, output = profile.max_tokens or REPLY_TOKENS }
  -- Subagents' calls would not be shown, and nobody is there for its own questions.
  local denied = { "task", "question", "skill", "webfetch" }
  if profile.tools == "approved" then
    denied = tables.join(denied, { "bash", "edit", "read", "glob", "grep" })
  end
  local rest = json.encode({
    model = "hh/" .. profile.model,
    provider = { hh = { npm = sdk, options = gate, models = { [profile.model] = model } } },
    enabled_providers = { "hh" },
    agent = { title = { disable = true } },
    experimental = { mcp_timeout = math.ceil(profile.timeout + 24 * 3600) * 1000 }, -- a call may wait that long for a yes
  })
  -- Later rules win, so their order has to be certain.
  local fixed = '{"lsp":false,"formatter":false,"snapshot":false,"permission":{"*":"allow","%s":"deny"},'
  return fixed:format(table.concat(denied, '":"deny","')) .. rest:sub(2)
end

return acp.harness({
  title = "opencode",
  held = true,
  takes_instructions = true,
  session_files = { ".local/share/opencode", ".local/state/opencode" },
  needs = { { name = "opencode", fetch = paths.shipped("tools/fetch-opencode.sh") } },

  start = function(place, instructions)
    local given = place.settings("opencode")
    local variables = {
      OPENCODE_CONFIG_CONTENT = config(place, given.HH_SDK),
      OPENCODE_EXPERIMENTAL_OUTPUT_TOKEN_MAX = place.profile.max_tokens and tostring(place.profile.max_tokens),
      OPENCODE_SERVER_PASSWORD = text.token(16), -- it serves HTTP on the loopback, where any member could command it
      HH_INSTRUCTIONS = instructions,
    }
    for _, feature in ipairs(DISABLED) do
      variables["OPENCODE_DISABLE_" .. feature] = "1"
    end
    return { "sh", "-c", LAUNCHER, "sh", place.lease.opencode, "acp" }, tables.merge(given, variables)
  end,

  describe = function(call)
    local arguments, name = call.arguments, (call.name or ""):lower() -- as opencode mends a tool's name
    call.kind, call.folder, call.adapts = KINDS[name] or "other", at(arguments, "string", "workdir"), name == "edit"
    call.command = name == "bash" and at(arguments, "string", "command") or nil
    call.paths = { KINDS[name] and (at(arguments, "string", "filePath") or at(arguments, "string", "path")) }
    call.before = name == "edit" and at(arguments, "string", "oldString") or nil
    call.after = name == "edit" and at(arguments, "string", "newString")
      or name == "write" and at(arguments, "string", "content")
      or nil
    if call.before == "" then -- that writes the whole file
      call.before, call.adapts = nil, false
    elseif name == "edit" and tables.at(arguments, "replaceAll") then
      call.after = nil -- a diff would show one place, so the question has the arguments
    elseif name == "apply_patch" then
      call.paths = {}
      for path in (at(arguments, "string", "patchText") or ""):gmatch("%*%*%* %a+ %a+:([^\n]*)") do
        table.insert(call.paths, text.trim(path))
      end
    end
  end,

  outcome = function(update)
    return { code = math.tointeger(at(update, "number", "rawOutput", "metadata", "exit")) }
  end,

  plan = function(call)
    return call.name == "todowrite" and call.arguments.todos or nil
  end,
})
