-- git in the sandbox, by way of its link alone. Every driver can write a repository's config and hooks,
-- so hh's own commands run none of the programs that those name.
local Git = require("hh.workspace.git.git")
local tables = require("hh.util.tables")

-- `setting KEY VALUE` holds for every git that follows. `guard` is for after the `cd`.
local PRELUDE = [[
set -ef
command -v git >/dev/null || { echo 'the sandbox has no git; add it to sandbox.packages' >&2 && exit 127; }
export LC_ALL=C GIT_ALLOW_PROTOCOL=none GIT_CONFIG_COUNT=0 IFS='
'
setting() {
  export "GIT_CONFIG_KEY_$GIT_CONFIG_COUNT=$1" "GIT_CONFIG_VALUE_$GIT_CONFIG_COUNT=$2"
  GIT_CONFIG_COUNT=$((GIT_CONFIG_COUNT + 1))
}
guard() {
  for key in $(git config --name-only --get-regexp '^filter\.'); do setting "$key" ''; done
}
setting safe.directory '*'
setting core.hooksPath /dev/null
setting core.fsmonitor false
]]

local inside = {}

---@param script string
---@param args? string[]
---@return string[] argv
function inside.command(script, args)
  return tables.join({ "sh", "-c", PRELUDE .. script, "sh" }, args or {})
end

---Runs a script as the shared shell's account.
---@param sandbox hh.Sandbox
---@param script string
---@param args string[]
---@param options? hh.ExecOptions
---@return string? stdout
---@return string? problem
function inside.run(sandbox, script, args, options)
  return Git.outcome(sandbox:exec(inside.command(script, args), tables.merge({ plain = true }, options)))
end

return inside
