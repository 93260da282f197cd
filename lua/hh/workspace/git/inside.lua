-- git in the sandbox, by way of its link alone. Every driver can write a repository's config and hooks, so hh's
-- own commands see neither: as on the host, git gets a folder that stands in for the repository's own.
local Git = require("hh.workspace.git.git")
local tables = require("hh.util.tables")

local SECONDS, OUTPUT_BYTES = 30 * 60, 64 * 1024 * 1024

-- The scripts need git 2.30. Words are split at newlines only, and git quotes the paths that hold one.
local PRELUDE = [=[
set -ef
PATH=${PATH#*/guard:} # a sudoer's git guard judges the repository's own config, which these commands never read
command -v git >/dev/null || { echo 'the sandbox has no git; add it to sandbox.packages' >&2 && exit 127; }
export LC_ALL=C GIT_ALLOW_PROTOCOL=none GIT_OPTIONAL_LOCKS=0 GIT_NO_REPLACE_OBJECTS=1
unset GIT_CONFIG_COUNT GIT_CONFIG_PARAMETERS CDPATH
IFS='
'
say() { printf '%s\n' "$@"; }
fail() { say "$1" >&2 && exit 1; }

# One of these may be full.
for place in "$HOME" /tmp /dev/shm; do
  tmp=$place/.hh-git-$$
  rm -rf "$tmp" && mkdir -m 700 "$tmp" "$tmp/refs" &&
    say '[safe] directory = *' >"$tmp/.gitconfig" && break
  rm -rf "$tmp" || :
  tmp=
done 2>/dev/null
[ -n "$tmp" ] || fail "the sandbox's disk is full"
trap 'rm -rf "$tmp"' EXIT
ln -s common/info common/shallow "$tmp"
home=$HOME lfs=$(command -v git-lfs) || :
usual=$(GIT_DIR=/dev/null git config --list 2>/dev/null) || :
unset GIT_CONFIG_GLOBAL
export HOME="$tmp" XDG_CONFIG_HOME="$tmp" GIT_CONFIG_NOSYSTEM=1

harmless='core\.(repositoryformatversion|filemode|symlinks|ignorecase|autocrlf|eol|sharedrepository|trustctime'
harmless=$harmless'|checkstat|logallrefupdates|sparsecheckout|sparsecheckoutcone|excludesfile|attributesfile)'
harmless=$harmless'|extensions\.(objectformat|refstorage)|receive\.(denynonfastforwards|denydeletes)'

# use GIT_DIR [WORK_TREE]: every git that follows works on that repository.
use() {
  gitdir=$1 common=$1
  [ ! -f "$1/commondir" ] || common=$(cd "$1" && cd "$(cat commondir)" && pwd) || return
  own=$(GIT_DIR=/dev/null git config --list --includes --file "$common/config") || return
  [ ! -f "$1/config.worktree" ] || own=$own$IFS$(GIT_DIR=/dev/null git config --list --file "$1/config.worktree")
  {
    say "core.excludesfile=~/.config/git/ignore" "$usual" "$own" |
      sed -nE "/^($harmless)=[[:alnum:]_.\/~ -]+$/ { s|=~/|=$home/|; s/^([a-z]+)\./[\1] /p; }"
    say '[core] splitIndex = false' 'safecrlf = false' 'quotePath = false'
    [ -z "$lfs" ] || say '[filter "lfs"] process = git-lfs filter-process' 'required = true' \
      '[lfs] skipDownloadErrors = true' "storage = \"$tmp/common/lfs\""
  } >"$tmp/config" || return
  ln -sfn "$common" "$tmp/common" || return
  export GIT_DIR="$1" GIT_COMMON_DIR="$tmp" GIT_OBJECT_DIRECTORY="$common/objects"
  unset GIT_WORK_TREE
  [ -z "$2" ] || { cd "$2" && export GIT_WORK_TREE="$PWD"; }
}
# enter WORK_TREE
enter() {
  cd "$1" 2>/dev/null && [ -e .git ] || fail 'there is no repository any more'
  if [ -d .git ]; then use "$PWD/.git" .; else use "$(cd "$(sed -n 's/^gitdir: //p' .git)" && pwd)" .; fi
}
# The mark of the repository that this one was cloned from.
mark() { say "$own" | sed -n 's/^hh\.source=//p'; }
# What is half done in the working tree, if anything is.
operation() {
  for state in rebase-merge:rebase rebase-apply:rebase MERGE_HEAD:merge CHERRY_PICK_HEAD:cherry-pick \
    REVERT_HEAD:revert sequencer:cherry-pick; do
    [ ! -e "$gitdir/${state%:*}" ] || { say "${state#*:}" && return; }
  done
}

# stdin has lists, as lines that start with the list's name. `with NAME COMMAND…` feeds one to a command,
# if it has any lines.
read_lists() { lists=$IFS$(cat); }
has() { case $lists in *"$IFS$1 "*) ;; *) return 1 ;; esac; }
given() { say "$lists" | sed -n "s/^$1 //p"; }
with() { ! has "$1" || given "$1" | { shift && "$@"; }; }
]=]

local inside = { GONE = "there is no repository any more" }

---@param script string
---@param args? string[]
---@return string[] argv
function inside.command(script, args)
  return tables.join({ "sh", "-c", PRELUDE .. script, "sh" }, args or {})
end

---@param lists table<string, string[]> lines by name
---@return string stdin for a script that calls `read_lists`
function inside.lists(lists)
  return table.concat(tables.map(tables.keys(lists), function(name)
    return lists[name][1] and ("%s %s\n"):format(name, table.concat(lists[name], "\n" .. name .. " "))
  end))
end

---@param said string lines that each start with a word
---@return table<string, string[]> the rest of each, by that word; an empty list for any other word
function inside.parse(said)
  local lists = {}
  for name, rest in said:gmatch("([^ \n]+) ?([^\n]*)") do
    lists[name] = lists[name] or {}
    table.insert(lists[name], rest)
  end
  return setmetatable(lists, {
    __index = function()
      return {}
    end,
  })
end

---Runs a script, as the shared shell's account by default.
---@param sandbox hh.Sandbox
---@param script string
---@param args string[]
---@param options? hh.ExecOptions
---@return string? stdout
---@return string? problem
function inside.run(sandbox, script, args, options)
  options = tables.merge({ plain = true, cwd = "/", timeout = SECONDS, limit = OUTPUT_BYTES }, options)
  return Git.outcome(sandbox:exec(inside.command(script, args), options))
end

return inside
