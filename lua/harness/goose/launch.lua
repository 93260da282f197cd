-- What both Goose harnesses share: the program, its config, its variables, and its way of giving up.
local frame = require("hh.core.frame")
local fs = require("hh.util.fs")
local model = require("hh.model")
local modules = require("hh.modules")
local paths = require("hh.util.paths")
local tables = require("hh.util.tables")
local unattended = require("hh.agent.unattended")

-- Runs in the sandbox, before Goose. Arguments: "all" or "approved", then Goose's argv.
local LAUNCHER = [[
# Start from hh's config, whatever an earlier task left in this home.
own=$HOME/.config/goose
clear() { rm -rf "$own" "$HOME/.agents" && mkdir -p "$own"; }
[ -r "$HOME" ] && [ -w "$HOME" ] && clear 2>/dev/null || {
  { chmod u+rwx "$HOME" "$HOME/.config"; chmod -R u+rwX "$own" "$HOME/.agents"; } 2>/dev/null
  clear || exit 3
}

# An agent without a shell has no need to start in the workspace.
[ "$1" != approved ] || cd "$own" || exit 3

# Goose runs the servers and hooks of every folder in .agents/plugins, unless the config turns it off.
{
  printf '%s\nplugins: {\n' "$HH_GOOSE_CONFIG"
  for plugin in .agents/plugins/* .agents/plugins/.[!.]* .agents/plugins/..?*; do
    [ -d "$plugin" ] || continue
    case $plugin in *[!A-Za-z0-9\ ./@_+-]*) echo "rename $plugin, or hh cannot turn it off" >&2; exit 3 ;; esac
    printf "  '%s': { enabled: false },\n" "$(pwd -P | sed "s/'/''/g")/$plugin"
  done
  echo "  }"
} >"$own/config.yaml" || exit 3

]] .. unattended.shell("stops", "unset $HH_GOOSE_ONLY HH_GOOSE_ONLY") .. [[
[ -z "$relayed" ] || export GOOSE_SHELL="$relayed"

# Or each of Goose's HTTP clients reads the bundle, and then each of its certificates twice more from the folder.
bundle=/etc/ssl/certs/ca-certificates.crt
if [ -n "$relayed" ] && [ -z "$SSL_CERT_FILE$SSL_CERT_DIR" ] && [ -s $bundle ]; then
  export SSL_CERT_FILE=$bundle HH_GOOSE_ONLY=SSL_CERT_FILE
fi
unset HH_GOOSE_CONFIG
shift
exec "$@"]]

local launch = {}

---@return string the user's goose.yaml, else hh's
function launch.template()
  -- Without YAML's end marker, since the launcher adds a key.
  return (assert(fs.read(modules.config_file("goose.yaml"))):gsub("^\u{feff}", ""):gsub("\n%.%.%.%s*$", "\n"))
end

---@type hh.Program[]
launch.NEEDS = {
  {
    name = "goose",
    title = "Goose",
    fetch = paths.shipped("tools/fetch-goose.sh"),
    always = true,
    files = function()
      return { modules.config_file("goose.yaml") }
    end,
    variables = function()
      return { HH_GOOSE_CONFIG = launch.template() }
    end,
  },
}

---@param place hh.Place
---@param arguments string[] Goose's
---@return string[]
function launch.command(place, arguments)
  return tables.join({ "sh", "-c", LAUNCHER, "sh", place.profile.tools or "all", place.lease.goose }, arguments)
end

---@param place hh.Place
---@return string where the launcher leaves Goose, and so the one folder whose plugins it has turned off
function launch.folder(place)
  local home = ("\0" .. table.concat(place.lease.env, "\0")):match("\0HOME=([^\0]*)")
  return place.profile.tools == "approved" and home .. "/.config/goose" or place.lease.cwd
end

---goose.yaml, with each {{name}} filled in as JSON.
---@param place hh.Place
---@param provider string Goose's name for it
---@return string
local function config(place, provider)
  local values = {
    provider = provider,
    model = place.profile.model,
    host = place.lease.gate,
    developer = place.profile.tools ~= "approved",
    tools = true,
    tools_url = place.lease.gate .. "/mcp",
  }
  return (launch.template():gsub("{{([%w_]+)}}", function(name)
    return frame.encode(values[name])
  end))
end

---@param place hh.Place
---@param mode "auto"|"approve" whether Goose asks before each call
---@return table<string, string>
function launch.variables(place, mode)
  local profile = place.profile
  local to_gate = model.provider(profile).goose(place.lease.gate)
  local seconds = tostring(math.ceil(profile.timeout))
  return tables.merge(to_gate, {
    HH_GOOSE_CONFIG = config(place, to_gate.GOOSE_PROVIDER),
    GOOSE_MODEL = profile.model,
    GOOSE_MODE = mode,
    GOOSE_MAX_TURNS = tostring(profile.max_turns),
    GOOSE_DISABLE_KEYRING = "1",
    GOOSE_DISABLE_SESSION_NAMING = "true", -- saves a model call
    GOOSE_PROVIDER_SKIP_BACKOFF = "true", -- or a dead server costs 100 silent seconds
    GOOSE_TELEMETRY_ENABLED = "false",
    OLLAMA_TIMEOUT = seconds, -- a model on a CPU may be silent for minutes; the task's limit is the one that counts
    OLLAMA_STREAM_TIMEOUT = seconds,
  })
end

---@return string? a note, if goose.yaml asks for a mode
function launch.remark()
  local mode = ("\n" .. launch.template()):match("\n[\"']?GOOSE_MODE[\"']?%s*:%s*[\"']?([%w_]+)")
  if mode and mode ~= "auto" then
    local words =
      "GOOSE_MODE: %s in goose.yaml has no effect. To approve each call, use /grant NAME ask or the tool hook."
    return words:format(mode)
  end
end

return launch
