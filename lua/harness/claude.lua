-- Claude Code, through its ACP adapter. The adapter is under Apache-2.0, and Claude Code under Anthropic's own terms.
local acp = require("hh.acp")
local harness = require("hh.harness")
local paths = require("hh.util.paths")
local tables = require("hh.util.tables")

local at = tables.typed

-- Its other tools start subagents, change its mode, outlive the task, or have Anthropic reach the web.
local TOOLS = { "Bash", "Read", "Edit", "Write", "Glob", "Grep", "NotebookEdit", "TodoWrite" }

-- Only its sessions are kept of what an earlier task left in this home. The arguments are the adapter's argv.
local LAUNCHER = [[
own=$HOME/.claude
mkdir -p "$own" && chmod -R u+rwX "$own" && rm -f "$HOME/.claude.json" || exit 3
find "$own" -mindepth 1 -maxdepth 1 ! -name projects -exec rm -rf {} + || exit 3
exec "$@"]]

return acp.harness(tables.merge(acp.ADAPTER, {
  title = "Claude Code",
  needs = { harness.NODE, { name = "claude", title = "Claude Code", fetch = paths.shipped("tools/fetch-claude.sh") } },
  mode = "default",
  takes_instructions = true,
  session_files = { ".claude", ".claude.json" },

  start = function(place)
    local profile, lease = place.profile, place.lease
    if place.format ~= "anthropic" then
      return nil, 'Claude Code needs Anthropic\'s API. Give this agent provider = "anthropic", or another harness.'
    end
    local context, patience = profile.context and tostring(profile.context), tostring(24 * 3600 * 1000)
    return { "sh", "-c", LAUNCHER, "sh", lease.node, lease.claude .. "/adapter/dist/index.js" },
      tables.merge(place.settings("claude"), {
        CLAUDE_CODE_EXECUTABLE = lease.claude .. "/code/claude",
        ANTHROPIC_BASE_URL = lease.gate,
        ANTHROPIC_API_KEY = "added-by-the-gate",
        ANTHROPIC_MODEL = profile.model,
        ANTHROPIC_DEFAULT_HAIKU_MODEL = profile.model, -- for its small jobs, since the gate serves one model
        CLAUDE_CODE_MAX_CONTEXT_TOKENS = context,
        CLAUDE_CODE_AUTO_COMPACT_WINDOW = context,
        CLAUDE_CODE_MAX_OUTPUT_TOKENS = profile.max_tokens and tostring(profile.max_tokens),
        CLAUDE_CODE_MAX_RETRIES = "0", -- the gate tries again, where that can help
        CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC = "1",
        CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS = "1",
        CLAUDE_CODE_DISABLE_FILE_MENTIONS = "1", -- or it reads each @path in a task, unasked
        CLAUDE_CODE_DISABLE_AUTO_MEMORY = "1",
        CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR = "1", -- or a question would not say where its command runs
        ENABLE_TOOL_SEARCH = "false",
        API_TIMEOUT_MS = patience, -- the task's limit is the one that counts
        MCP_TOOL_TIMEOUT = patience,
      })
  end,

  -- It reads no file of settings: a project's can run programs, and choose the server.
  meta = function(place, instructions)
    local options = {
      tools = place.profile.tools == "approved" and {} or TOOLS,
      settingSources = {},
      strictMcpConfig = true,
      settings = { disableAllHooks = true, disableSkillShellExecution = true, permissions = { ask = { "*" } } },
    }
    return { claudeCode = { options = options }, systemPrompt = { append = instructions } }
  end,

  own_words = function(words)
    return (words:find("^API Error: ") or words:find("^Failed to authenticate%. API Error")) and "failure" or nil
  end,

  describe = function(call)
    call.adapts = call.name == "Edit"
    if call.name == "Write" then
      call.before, call.after = nil, at(call.arguments, "string", "content")
    elseif call.arguments.replace_all then -- a diff would show one place, so the question has the arguments
      call.after = nil
    end
  end,
}))
