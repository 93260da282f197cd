-- The script that runs in the sandbox before Goose. Its arguments are "all" or "approved", then Goose's argv.
local harness = require("hh.harness")

return [[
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
[ -z "$HH_INSTRUCTIONS" ] || printf %s "$HH_INSTRUCTIONS" >"$own/.goosehints"

]] .. harness.shell_wrapper("stops", "unset $HH_GOOSE_ONLY HH_GOOSE_ONLY") .. [[
[ -z "$relayed" ] || export GOOSE_SHELL="$relayed"

# Or each of Goose's HTTP clients reads the bundle, and then each of its certificates twice more from the folder.
bundle=/etc/ssl/certs/ca-certificates.crt
if [ -n "$relayed" ] && [ -z "$SSL_CERT_FILE$SSL_CERT_DIR" ] && [ -s $bundle ]; then
  export SSL_CERT_FILE=$bundle HH_GOOSE_ONLY=SSL_CERT_FILE
fi
unset HH_GOOSE_CONFIG HH_INSTRUCTIONS
shift
exec "$@"]]
