-- The script that runs in the sandbox before opencode. Its arguments are opencode's argv.
local harness = require("hh.harness")

return [[
# Start from hh's config alone, whatever an earlier task left in this home.
own=$HOME/.config/opencode
chmod -R u+rwX "$own" 2>/dev/null
rm -rf "$own" "$HOME/.opencode" && mkdir -p "$own/plugins" || exit 3
]] .. harness.shell_wrapper("waits") .. [[

# opencode passes our answers to a server of its own, and loses one that meets the end of an idle connection.
cat >"$own/plugins/fresh.js" <<'END'
const send = fetch;
globalThis.fetch = (request, options) => send(request, { ...options, keepalive: false });
export const Fresh = async () => ({});
END

[ -z "$HH_INSTRUCTIONS" ] || printf %s "$HH_INSTRUCTIONS" >"$own/AGENTS.md"
unset HH_INSTRUCTIONS

# Into a folder that it can write, it would install npm packages.
touch "$own/.gitignore"
echo {} >"$own/opencode.json"
chmod 500 "$own"
cd "$own" || exit 3 # its runtime reads settings from the folder that it starts in
SHELL=${relayed:-/bin/sh} exec "$@"]]
