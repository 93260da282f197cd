-- Codex, through its ACP adapter. Both are under Apache-2.0.
local acp = require("hh.acp")
local harness = require("hh.harness")
local json = require("hh.util.json")
local paths = require("hh.util.paths")
local tables = require("hh.util.tables")

local at = tables.typed

-- Only its sessions are kept of what an earlier task left in this home. The arguments are the adapter's argv.
local LAUNCHER = [[
own=$HOME/.codex
mkdir -p "$own" && chmod -R u+rwX "$own" || exit 3
find "$own" -mindepth 1 -maxdepth 1 ! -name sessions -exec rm -rf {} + || exit 3
printf %s "$HH_CONFIG" >"$own/config.toml" && printf %s "$HH_INSTRUCTIONS" >"$own/AGENTS.md" || exit 3
unset HH_CONFIG HH_INSTRUCTIONS
exec "$@"]]

-- These run without asking, reach other hosts, or outlive the task.
local OFF = "apps browser_use computer_use goals hooks image_generation multi_agent plugins shell_snapshot "
  .. "skill_mcp_dependency_install sleep_tool tool_suggest unified_exec_tty view_image"

---@param place hh.Place
---@return string TOML
local function config(place)
  local profile, lease = place.profile, place.lease
  local settings = {
    model = profile.model,
    model_context_window = profile.context,
    model_provider = "hh",
    ["model_providers.hh.name"] = "hh",
    ["model_providers.hh.base_url"] = lease.gate .. "/v1",
    ["model_providers.hh.wire_api"] = "responses",
    ["model_providers.hh.request_max_retries"] = 0, -- the gate tries again, where that can help
    ["model_providers.hh.stream_max_retries"] = 0,
    ["model_providers.hh.stream_idle_timeout_ms"] = 24 * 3600 * 1000, -- the task's limit is the one that counts
    ["mcp_servers.hh.url"] = lease.gate .. "/mcp",
    ["mcp_servers.hh.tool_timeout_sec"] = 24 * 3600,
    ["mcp_servers.hh.required"] = true,
    [("projects.%s.trust_level"):format(json.encode(lease.cwd))] = "untrusted", -- or its config starts programs
    ["features.code_mode_prewarm"] = true, -- so that what runs its scripts is there before any task, and outlives each
    ["analytics.enabled"] = false,
    ["feedback.enabled"] = false,
    check_for_update_on_startup = false,
    web_search = "disabled",
  }
  for feature in OFF:gmatch("%S+") do
    settings["features." .. feature] = false
  end
  return table.concat(tables.map(tables.keys(settings), function(key)
    return ("%s = %s\n"):format(key, json.encode(settings[key]))
  end))
end

return acp.harness(tables.merge(acp.ADAPTER, {
  title = "Codex",
  needs = { harness.NODE, { name = "codex", title = "Codex", fetch = paths.shipped("tools/fetch-codex.sh") } },
  mode = "agent-full-access", -- with no sandbox of its own; fetch-codex.sh has this mode ask before each call
  has_tools = true,
  takes_instructions = true,
  stops_at_refusal = true,
  session_files = { ".codex" },
  own_processes = { "/codex%-code%-mode%-host " },

  start = function(place, instructions)
    local lease = place.lease
    if not place.routes["/v1/responses"] then
      return nil, 'Codex needs OpenAI\'s responses API. Give this agent provider = "openai", or another harness.'
    elseif place.profile.tools == "approved" then
      return nil, 'Codex cannot be kept from editing files, as tools = "approved" asks. Use another harness.'
    end
    return { "sh", "-c", LAUNCHER, "sh", lease.node, lease.codex .. "/adapter/dist/index.js" },
      tables.merge(place.settings("codex"), {
        CODEX_PATH = lease.codex .. "/code/bin/codex",
        CODEX_ACP_PROMPT_SUGGESTIONS = "false",
        INITIAL_AGENT_MODE = "agent-full-access",
        NO_BROWSER = "1",
        HH_CONFIG = config(place),
        HH_INSTRUCTIONS = instructions,
      })
  end,

  own_words = function(words)
    return words:find("^unexpected status %d+ ") and "failure" or nil
  end,

  never_asks = function(call) -- these only ask hh's server what it has
    return not call.command and (at(call.arguments, "string", "tool") or ""):find("^%a+_mcp_resource") ~= nil
  end,

  describe = function(call)
    local arguments = call.arguments
    call.tool = call.kind == "edit" and "apply_patch" or nil
    call.adapts = not tables.first(call.changes or { call }, function(change)
      return not change.before -- an added file replaces any that is there
    end)
    if arguments.server == "hh" and at(arguments, "string", "tool") then
      call.name, call.arguments = "hh__" .. arguments.tool, at(arguments, "table", "arguments") or {}
    elseif at(arguments, "string", "command") then -- it calls some commands reads or searches
      call.kind, call.command, call.folder, call.paths =
        "execute", arguments.command, at(arguments, "string", "cwd"), nil
    end
  end,
}))
