-- Finds git work in the sandbox's other repositories, which have nowhere to be fetched to: those made inside the
-- workspace, and clones in homes or /tmp.
local Sandbox = require("hh.sandbox")
local inside = require("hh.workspace.git.inside")
local tables = require("hh.util.tables")

local SECONDS, MOST_COMMITS = 60, 100

local strays = {}

-- Arguments: where to look, the project's clone, and how many commits to list. For each repository it prints its
-- folder, whether it has uncommitted work, and commits that its remotes lack. It may run as root, so it writes nothing.
local FIND = [[
lfs=
dirty() (
  use "$1" "$2" && base=$(git rev-parse -q --verify HEAD || git hash-object -t tree /dev/null) || exit 0
  ! git diff-index --cached --quiet --ignore-submodules "$base" -- ||
    [ -n "$(git ls-files -mo --exclude-standard --directory --no-empty-directory | head -n 1)" ]
)
examine() (
  case $1 in
    */.git) folder=${1%/.git} ;;
    *) folder=$(git config --file "$1/config" core.worktree) && folder=$(cd "$1" && cd "$folder" && pwd) || folder= ;;
  esac
  [ -e "$folder/.git" ] || folder=
  # A package manager's copy of a remote.
  [ -n "$folder" ] || ! git config --file "$1/config" remote.origin.url | grep -q : || case $1 in
    */.git/modules/*) ;;
    *) exit 0 ;;
  esac
  say "repository ${folder:-$1}"
  [ -z "$folder" ] || ! dirty "$1" "$folder" || say dirty
  use "$1" || { say dirty && exit; }
  git rev-list --max-count="$2" --branches --not --remotes | sed 's/^/commit /'
  git rev-list --max-count="$2" --all --not --remotes --tags | sed 's/^/commit /'
  for name in $(ls "$1/worktrees"); do
    folder=$(cd "$1/worktrees/$name" && cd "$(dirname "$(cat gitdir)")" && pwd) || continue
    ! dirty "$1/worktrees/$name" "$folder" || say dirty
  done
)
set +e
export GIT_DIR=/dev/null
for head in $(find "$1" \( -path /proc -o -path /sys -o -path /etc -o -path /usr/lib -o -path /usr/share \
  -o -path /usr/include -o -path /var/lib/dpkg -o -path /var/cache -o -path /snap \
  -o -path '*/.git/objects' -o -path "$tmp" \) -prune \
  -o -name HEAD -print); do
  found=${head%/HEAD}
  [ -d "$found/objects" ] && [ -d "$found/refs" ] && [ "$found" != "$2/.git" ] || continue
  examine "$found" "$3"
done 2>/dev/null
exit 0]]

---@class hh.Stray
---@field folder string
---@field dirty? boolean
---@field commits string[] that its remotes lack

---@param sandbox hh.Sandbox
---@return hh.Stray[]?
---@return string? problem
function strays.find(sandbox)
  -- Without accounts, all but the sandbox's own folder is the host.
  local is_own = sandbox.backend.accounts
  local options = tables.merge(is_own and Sandbox.AS_ADMIN or nil, { timeout = SECONDS })
  local args = { is_own and "/" or sandbox.prefix, sandbox.workspace, tostring(MOST_COMMITS) }
  local said, problem = inside.run(sandbox, FIND, args, options)
  local found = {}
  for kind, rest in (said or ""):gmatch("([^ \n]+) ?([^\n]*)") do
    local last = found[#found]
    if kind == "repository" then
      table.insert(found, { folder = rest, commits = {} })
    elseif last and kind == "commit" and rest:find("^%x+$") then
      table.insert(last.commits, rest)
    elseif last then
      last.dirty = true
    end
  end
  return said and found, problem
end

---@param found hh.Stray[]
---@param fetched table<string, true> the folders whose work came home
---@param git hh.Git the project's
---@return string[] folders of those that have work which the project lacks
function strays.with_work(found, fetched, git)
  return tables.map(found, function(stray)
    local commits = stray.commits
    local is_safe = fetched[stray.folder]
      or not stray.dirty and #commits < MOST_COMMITS and #git:among(commits) == #commits
    return not is_safe and stray.folder or nil
  end)
end

return strays
