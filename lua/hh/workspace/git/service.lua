-- git's two servers, for a driver's `git clone`, `fetch` and `push`: the command that serves a request.
local inside = require("hh.workspace.git.inside")

-- The `update` hook. It does the work of `receive.denyCurrentBranch=updateInstead`, which would look for the
-- working tree beside the config that git was given. Arguments: the ref, and its old and new commits.
local UPDATE = [[
#!/bin/sh
refuse() { echo "$1" >&2 && exit 1; }
for GIT_DIR in "$HH_COMMON" "$HH_COMMON"/worktrees/*; do
  [ "$(git symbolic-ref -q HEAD 2>/dev/null)" = "$1" ] || continue
  folder=$HH_TOP
  [ "$GIT_DIR" = "$HH_COMMON" ] || folder=$(cd "$GIT_DIR" && cd "$(dirname "$(cat gitdir)")" && pwd) ||
    refuse "$1 is checked out in a worktree that you cannot enter. Push another branch."
  [ -n "$folder" ] || continue
  case $3 in *[!0]*) ;; *) refuse "$1 is checked out, so it cannot be deleted." ;; esac
  cd "$folder" || exit
  export GIT_WORK_TREE="$folder"
  old=$(git rev-parse -q --verify HEAD || git mktree </dev/null)
  git update-index -q --ignore-submodules --refresh
  git diff-files --quiet --ignore-submodules && git diff-index --quiet --cached --ignore-submodules "$old" -- ||
    refuse "$1 is checked out, and has uncommitted changes. Push another branch."
  git read-tree -m -u "$old" "$3" || exit
done]]

-- Arguments: the server, the folder, and the hook.
local SERVE = [[
cd "$2" 2>/dev/null || cd "${2%.git}" 2>/dev/null || fail "there is no folder $2"
case $PWD in */.git) cd .. ;; esac
[ -e .git ] || [ -f HEAD ] || fail "$2 is no git repository"
if [ -e .git ]; then enter .; else use "$PWD"; fi
export HH_COMMON="$common" HH_TOP=
case $gitdir:$common in "$common:$gitdir") HH_TOP=$GIT_WORK_TREE ;; */.git) HH_TOP=${common%/.git} ;; esac
unset GIT_WORK_TREE
mkdir "$tmp/hooks" && say "$3" >"$tmp/hooks/update" && chmod +x "$tmp/hooks/update"
[ -x "$tmp/hooks/update" ] || fail "no program can run from $tmp"
say '[receive] denyCurrentBranch = ignore' 'denyDeleteCurrent = ignore' 'autogc = false' \
  '[core] logAllRefUpdates = true' '[uploadpack] allowFilter = true' >>"$tmp/config"
git "$1" "$gitdir"]]

local service = {}

---@class hh.GitRequest
---@field server "upload-pack"|"receive-pack"
---@field path string
---@field protocol? string

---Reads the command that git sends over ssh. No shell does.
---@param command string
---@param env table<string, string> the client's
---@return hh.GitRequest?
function service.parse(command, env)
  local server, quoted = command:match("^git[ -](%l+%-pack) '(.*)'$")
  if server == "upload-pack" or server == "receive-pack" then
    local protocol = (env.GIT_PROTOCOL or ""):match("^version=%d$")
    return { server = server, path = quoted:gsub("'\\(['!])'", "%1"), protocol = protocol }
  end
end

---Starts the server as a member's own account.
---@param sandbox hh.Sandbox
---@param member string
---@param request hh.GitRequest
---@return hh.SandboxProcess?
---@return string? problem
function service.start(sandbox, member, request)
  -- "/workspace" means the workspace on every backend, as do an empty path and "/".
  local path = request.path:gsub("^/?workspace%.git$", ""):gsub("^/?workspace%f[/\0]", "."):gsub("^/$", "")
  path = path:find("^/") and path or sandbox.workspace .. "/" .. path
  local options = { member = member, plain = true, env = { GIT_PROTOCOL = request.protocol } }
  options.for_member = request.server == "receive-pack"
  return sandbox:spawn(inside.command(SERVE, { request.server, path, UPDATE }), options)
end

return service
