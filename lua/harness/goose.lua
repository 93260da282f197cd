-- Goose, as one process that keeps its conversation from task to task, and asks before each tool call:
--
--   podman exec -i hh-ROOM … goose acp
--
-- hh.acp speaks the protocol, so this file has only what is Goose's own.
local LAUNCHER = require("harness.goose.launcher")
local acp = require("hh.acp")
local config = require("harness.goose.config")
local own_words = require("harness.goose.own_words")
local paths = require("hh.util.paths")
local resume = require("harness.goose.resume")
local tables = require("hh.util.tables")

local at = tables.typed

local SEEING_MODEL = "pixtral-12b"

-- Goose calls every tool's kind "other".
local KINDS = {
  shell = "execute",
  write = "edit",
  edit = "edit",
  tree = "read",
  read_image = "read",
}

---@type hh.Program
local GOOSE = {
  name = "goose",
  title = "Goose",
  fetch = paths.shipped("tools/fetch-goose.sh"),
  version = { paths.shipped("tools/fetch-goose.sh"), "--version" },
  always = true,
  files = config.files,
  variables = function()
    return { HH_GOOSE_CONFIG = config.template() }
  end,
}

---The variables that lead Goose to its model, which is at the gate.
---@param place hh.Place
---@return table<string, string>
local function to_model(place)
  local gate, given, key = place.lease.gate, place.settings("goose"), "added-by-the-gate"
  if given.GOOSE_PROVIDER then
    return given
  elseif place.format == "anthropic" then
    return tables.merge({ GOOSE_PROVIDER = "anthropic", ANTHROPIC_HOST = gate, ANTHROPIC_API_KEY = key }, given)
  end
  -- Left alone, Goose uses the responses API for models that reason.
  local path = not place.routes["/v1/responses"] and gate:match("^%a+://[^/]*(.*)") .. "/v1/chat/completions" or nil
  local openai = { GOOSE_PROVIDER = "openai", OPENAI_HOST = gate, OPENAI_API_KEY = key, OPENAI_BASE_PATH = path }
  return tables.merge(openai, given)
end

---In chat completions Goose drops each image, unless its own catalogue says that the model sees; no setting can.
---So it is given the name of one that does, and for which it sends all else as for an unknown model.
---@param profile hh.Profile
---@param format string
---@return string
local function model_name(profile, format)
  local is_openais = profile.model:find("^gpt%-%d") or profile.model:find("^o%d")
  return profile.vision and format == "openai" and not is_openais and SEEING_MODEL or profile.model
end

---@param place hh.Place
---@param arguments string[] Goose's
---@param mode "auto"|"approve" whether Goose asks before each call
---@param instructions string the project's
---@return string[] argv
---@return table<string, string> variables
local function invocation(place, arguments, mode, instructions)
  local profile, model = place.profile, to_model(place)
  local seconds = tostring(math.ceil(profile.timeout) + 24 * 3600) -- the gate may hold a request that long for a yes
  local argv = tables.join({ "sh", "-c", LAUNCHER, "sh", profile.tools or "all", place.lease.goose }, arguments)
  return argv,
    tables.merge(model, {
      HH_GOOSE_CONFIG = config.fill(place, model.GOOSE_PROVIDER),
      GOOSE_MODEL = model_name(profile, place.format),
      GOOSE_MODE = mode,
      GOOSE_MAX_TURNS = "1000000", -- the gate counts them
      GOOSE_CONTEXT_LIMIT = profile.context and tostring(profile.context),
      GOOSE_MAX_TOKENS = profile.max_tokens and tostring(profile.max_tokens),
      HH_INSTRUCTIONS = instructions,
      GOOSE_DISABLE_KEYRING = "1",
      GOOSE_DISABLE_SESSION_NAMING = "true", -- saves a model call
      GOOSE_PROVIDER_SKIP_BACKOFF = "true", -- or a dead server costs 100 silent seconds
      GOOSE_TELEMETRY_ENABLED = "false",
      OLLAMA_TIMEOUT = seconds, -- a model on a CPU may be silent for minutes; the task's limit is the one that counts
      OLLAMA_STREAM_TIMEOUT = seconds,
      OPENAI_TIMEOUT = seconds,
      ANTHROPIC_TIMEOUT = seconds,
    })
end

local goose = acp.harness({
  title = "Goose",
  needs = { GOOSE },
  has_tools = true,
  slow_at_first = true,
  takes_instructions = true,
  reads = "AGENTS.md",
  settings = config.template,
  remark = config.remark,
  own_words = own_words,
  resume = resume,
  session_files = { ".local/share/goose/sessions", ".local/state/goose" }, -- its logs have each request

  start = function(place, instructions)
    return invocation(place, { "acp" }, "approve", instructions)
  end,

  -- Where the launcher leaves Goose, and so the one folder whose plugins it has turned off.
  cwd = function(place)
    return place.profile.tools == "approved" and place.lease.home .. "/.config/goose" or place.lease.cwd
  end,

  describe = function(call, fields)
    local arguments = call.arguments
    call.name = at(fields, "string", "_meta", "goose", "toolCall", "toolName") or call.name
    call.tool, call.kind = call.name and (call.name:gsub("^%w+__", "")), KINDS[call.name] or "other"
    call.command = call.kind == "execute" and at(arguments, "string", "command") or nil
    if call.kind == "edit" or call.kind == "read" then
      call.paths = { at(arguments, "string", "path") or at(arguments, "string", "source") }
    end
    if call.kind == "edit" then
      call.before = call.tool == "edit" and (at(arguments, "string", "before") or "") or nil
      call.after = at(arguments, "string", call.tool == "edit" and "after" or "content")
    end
  end,

  live = function(update)
    local chunks = at(update, "table", "_meta", "toolNotification", "params", "chunks") or {}
    return table.concat(tables.map(chunks, function(chunk)
      return at(chunk, "string", "output")
    end))
  end,

  outcome = function(update)
    local shell = at(update, "table", "rawOutput") or {}
    local code = math.tointeger(shell.exit_code)
    local streams = tables.map({ "stdout", "stderr" }, function(name)
      return (at(shell, "string", name) or ""):match("^.*[^\n]")
    end)
    return { code = code, output = code and table.concat(streams, "\n"), label = shell.timed_out and "timed out" or nil }
  end,

  steer = function(client, prompt)
    local run = at(client.info, "string", "goose", "activeRunId")
    local params = { sessionId = client.session, expectedRunId = run, prompt = prompt }
    return run and client.rpc:send("_goose/unstable/session/steer", params)
  end,
})

return tables.merge(goose, { invocation = invocation, alias = SEEING_MODEL })
