-- What a repository in the sandbox has to fetch: the script that finds it all and packs it, and the reader of its list.
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local MOST_BRANCHES, MOST_OTHERS, LINE_BYTES = 10000, 1000, 1024
local MOST_LEFT = 1000 -- named, of each kind

local offer = { UNTOUCHED = "Uncommitted work, as it went into the room", AUTHOR = "<hh@hh.invalid>" }

-- Arguments: the folder; the working tree and index that went in; the subjects for uncommitted work that is and is
-- not that tree; how many refs besides branches it may offer. stdin has the lists `known`, of commits that the host
-- has, `same`, of the host's refs, and `exclude`. It prints a line for each piece of work, an empty one, and a pack.
-- On its way out it ends whatever a killed git has left running.
offer.SCRIPT = [=[
read_lists
enter "$1"
main=$gitdir sent_tree=$2 sent_index=$3 untouched=$4 subject=$5
aside=$home/.hh-fetch
trap 'code=$?; rm -rf "$aside" "$tmp" || :; trap "" TERM; kill -TERM -$$ 2>/dev/null || :; exit $code' EXIT
[ ! -e "$aside" ] || rm -rf "$aside"
# A clone that an earlier release made lacks the owner's ignore rules.
grep -qs '^# From the project' "$common/info/exclude" || given exclude >"$tmp/ignore"

# Adds files to the index. One that git refuses stops it, so the list is halved until that one is alone.
add() {
  [ $# != 0 ] || return 0
  said=$(say "$@" | git update-index --add --remove --replace --stdin 2>&1)
  case $?:$said in
    0:*) say "$said" | sed -n 's/^Ignoring path /left file /p' && return ;;
    128:*'No space left'* | 128:*'quota exceeded'*) say "$said" >&2 && return 1 ;;
    128:*) [ $# != 1 ] || { say "left file $1" && return; } ;;
    *) say "${said:-Killed}" >&2 && return 1 ;;
  esac
  add $(say "$@" | head -n $(($# / 2))) && shift $(($# / 2)) && add "$@"
}
# Whenever git writes an index, it reads again each file that is as new as the last one: after a checkout, all of them.
# Once the edits are in, that is of no use, so this git has no files.
blind() { GIT_WORK_TREE=$aside git -C "$aside" "$@"; }
# Such a commit has its parent's date, so that the same work gives the same commit.
commit() {
  date=$(git rev-list -1 --timestamp HEAD 2>/dev/null || date +%s)
  printf 'tree %s\n%sauthor %s\ncommitter %s\n\n%s\n' "$1" "${head:+parent $head$IFS}" \
    "hh <hh@hh.invalid> ${date%% *} +0000" "hh <hh@hh.invalid> ${date%% *} +0000" "$2" |
    git hash-object -w -t commit --stdin
}
# Untracked files have an index of their own, which stays. As long as the host has the commit that was last made from
# it, a file that has not changed is neither read nor sent again.
untracked() (
  export GIT_INDEX_FILE="$cache/index"
  last=$(cat "$cache/commit" 2>/dev/null)
  case $lists in *"${IFS}known ${last:-none}"*) ;; *) rm -rf "$cache" ;; esac
  mkdir -p "$cache" && rm -f "$cache/commit" "$cache/index.lock" && say "$@" >"$aside/untracked" || exit
  git ls-files | grep -vxFf "$aside/untracked" | git update-index --force-remove --stdin || exit
  had=$(git ls-files -s | sed -E 's/^[0-9]+ ([0-9a-f]+) .*/100644 blob \1\t\1/' | sort -u |
    git mktree --missing) || exit
  say "had $had"
  add "$@" && git ls-files -s >"$aside/untracked"
)
uncommitted() (
  cache=$home/.cache/hh-fetch/$(say "$gitdir" | cksum | tr ' ' -)
  export GIT_INDEX_FILE="$aside/index" GIT_OBJECT_DIRECTORY="$aside"
  rm -f "$aside/index" "$aside/staged" "$aside/hidden"
  [ ! -f "$gitdir/index" ] || cp -p "$gitdir/index" "$aside" || exit
  # Without that option git would run `git status` in each submodule, with the submodule's config.
  changes=$(git diff-files --name-status --ignore-submodules=dirty 2>"$tmp/said") || fail "$(cat "$tmp/said")"
  [ ! -f "$tmp/ignore" ] || more=--exclude-from=$tmp/ignore
  others=$(git ls-files -o --exclude-standard $more 2>>"$tmp/said") || fail "$(cat "$tmp/said")"
  sed -nE "/^warning: unable to access/d
    s/^(warning: could not open directory ')?(.*[^'])'?: Permission denied$/left file \2/p" "$tmp/said"
  hidden=$(git ls-files -sv | sed -n 's/^[Shs] //p')
  [ -z "$hidden" ] || (
    export GIT_INDEX_FILE="$aside/hidden"
    say "$hidden" | git update-index --index-info && git update-index -q --refresh
    git diff-files --name-only --diff-filter=MT --ignore-submodules | sed 's/^/left hidden /'
  )
  staged=$(git write-tree --missing-ok 2>/dev/null) || staged=$(
    git ls-files -s | grep -E '^[0-9]+ [0-9a-f]+ 0' | GIT_INDEX_FILE=$aside/staged git update-index --index-info &&
      GIT_INDEX_FILE=$aside/staged git write-tree --missing-ok
  ) || exit
  tree=$staged others=$(say "$others" | sed -E '/\/"?$/d')
  if [ -n "$changes$others" ]; then
    # Deletions go first, since a folder may have taken a file's place.
    say "$changes" | sed -n 's/^D.//p' | git update-index --force-remove --stdin || exit
    add $(say "$changes" | sed -n 's/^[^D].//p' | uniq) || exit
    [ -z "$others" ] || { untracked $others && blind update-index --replace --index-info <"$aside/untracked"; } || exit
    tree=$(blind write-tree --missing-ok) || exit
  fi
  base=$(git rev-parse -q --verify 'HEAD^{tree}' || git mktree </dev/null)
  if [ "$tree" != "$base" ]; then
    [ "$1$tree" = "$sent_tree" ] && words=$untouched || words=$subject
    wip=$(commit "$tree" "$words") && say "own $wip ${1}wip" || exit
    [ -z "$others" ] || say "$wip" >"$cache/commit"
  fi
  # Content that is neither in HEAD nor in the files.
  [ "$staged" = "$base" ] || [ "$staged" = "$tree" ] || [ "$1$staged" = "$sent_index" ] || [ -z "$({
    git diff-tree -r --name-only --diff-filter=d "$base" "$staged" && git diff-tree -r --name-only "$staged" "$tree"
  } | sort | uniq -d)" ] || { id=$(commit "$staged" "Staged only: $subject") && say "own $id ${1}staged"; }
)
# What one worktree holds, with a prefix for its names.
worktree() {
  head=$(git rev-parse -q --verify HEAD) || :
  git symbolic-ref -q HEAD >/dev/null || [ -z "$head" ] || say "own $head ${1}detached"
  for file in rebase-merge/autostash rebase-apply/autostash; do
    [ ! -s "$gitdir/$file" ] || say "own $(cat "$gitdir/$file") ${1}autostash"
  done
  id=$(git rev-parse -q --verify MERGE_AUTOSTASH 2>/dev/null) && say "own $id ${1}autostash"
  [ -z "$(operation)" ] || say "left operation $(operation)${1:+ in $GIT_WORK_TREE}"
  [ -z "$GIT_WORK_TREE" ] || { [ -n "$writable" ] && uncommitted "$1"; } || say "left uncommitted ${1:+$GIT_WORK_TREE}"
}
linked() (
  there=$common/worktrees/$1
  folder=$(cd "$there" && dirname "$(cat gitdir)") && cd "$there" || { say "left worktree $1" && exit; }
  [ "$there" != "$main" ] || exit 0
  if [ -r "$folder/.git" ]; then use "$there" "$folder"; else
    case $(ls -d "$folder/.git" 2>&1) in *'No such file'*) ;; *) say "left worktree $folder" ;; esac
    use "$there"
  fi || { say "left worktree $folder" && exit; }
  worktree "worktrees/$1/"
  git for-each-ref --format="%(objectname) %(refname)" refs/worktree | sed "s| | worktrees/$1/|; s/^/own /"
)
list() {
  say "source $(mark)" "current $(git symbolic-ref -q HEAD)"
  refs=$(git for-each-ref \
    --format='%(if)%(symref)%(then)%(else)%(objectname) %(refname) %(objecttype)%(*objecttype)%(end)') || exit
  say "$refs" | sed -nE 's|^([0-9a-f]+) refs/heads/([^ ]+) .*|branch \1 \2|p'
  { given same && cat "$common/hh-sent" 2>/dev/null; say ' refs/stash'; } | sed 's/$/ /' >"$tmp/same"
  say "$refs" | grep -vFf "$tmp/same" | sed -E '/^$/d; / refs\/(heads|remotes\/host)\//d' | sed -E "
    1,$6 s/^(.*) (tag)?commit$/ref \1/; t
    s/^[^ ]* ([^ ]*) .*/left ref \1/"
  count=0
  for id in $(git rev-list -g refs/stash -- 2>/dev/null); do
    [ $count -lt "$6" ] && say "own $id stash/$count" || say "left ref stash@{$count}"
    count=$((count + 1))
  done
  worktree ''
  for name in $(ls "$common/worktrees" 2>/dev/null); do linked "$name"; done
}

# Through cat, since dash's echo does not say why it could not write.
writable=$(mkdir -p "$aside/info" && say "$common/objects" | cat >"$aside/info/alternates" && say yes) || :
set +e
listed=$(list "$@") || exit
say "$listed" ''
[ -z "$writable" ] || export GIT_OBJECT_DIRECTORY="$aside"
{
  say "$listed" | sed -nE 's/^(branch|ref|own) ([0-9a-f]+) .*/\2/p; s/^had /^/p'
  given known | git cat-file --batch-check='^%(objectname)' | sed '/ missing$/d'
} | git pack-objects --revs --thin --stdout --delta-base-offset --all-progress]=]

---What the sandbox says that it has. None of it is trusted.
---@class hh.Offer
---@field branches table<string, string> commits by name
---@field others table<string, string> likewise for all else: "wip", "stash/0", "tags/v1", "worktrees/NAME/wip"…
---@field current? string the branch that is checked out
---@field source string the marks of the repository that it was cloned from
---@field left table<string, string[]> what it cannot send, by kind
---@field said string what its git complained of

---@param pair hh.Pair
---@return string[] arguments for the script
function offer.arguments(pair)
  local subject = "Uncommitted work in the room " .. pair.sandbox.room.name
  return { pair.place, pair.known.tree or "", pair.known.staged or "", offer.UNTOUCHED, subject, tostring(MOST_OTHERS) }
end

---@param stream hh.Stream
---@param digits integer in an id
---@return hh.Offer?
---@return string? problem none, if the stream ended
function offer.read(stream, digits)
  local found, counts = { branches = {}, others = {}, source = "", said = "" }, {}
  found.left = { file = {}, hidden = {}, operation = {}, ref = {}, uncommitted = {}, worktree = {} }
  local named = "^(" .. ("%x"):rep(digits) .. ") ([^%c ]+)$"
  while true do
    local line, _, code = stream:line(8 * LINE_BYTES)
    if line == "" or not line then
      return line and found, code == "E2BIG" and ("a branch's name is longer than %d bytes"):format(LINE_BYTES) or nil
    end
    local kind, rest = line:match("^(%l*) ?(.*)$")
    local id, name = rest:match(named)
    counts[kind] = (counts[kind] or 0) + 1
    if counts[kind] > (kind == "left" and 100 * MOST_BRANCHES or MOST_BRANCHES) then
      return nil, ("the sandbox has more than %d %s"):format(MOST_BRANCHES, kind == "branch" and "branches" or "refs")
    elseif id and #line > LINE_BYTES then
      return nil, ("a branch's name is longer than %d bytes"):format(LINE_BYTES)
    elseif id and kind == "branch" then
      found.branches[name] = id
    elseif id and (kind == "ref" or kind == "own") then
      found.others[name:match("^refs/(tags/.+)") or name:match("^refs/(notes/.+)") or name] = id
    elseif kind == "left" and found.left[rest:match("^%l*")] then
      local what, which = rest:match("^(%l+) ?(.*)$")
      tables.keep(found.left[what], which, MOST_LEFT)
    elseif kind == "source" or kind == "current" then
      found[kind] = kind == "source" and rest or rest:match("^refs/heads/(.+)")
    elseif kind ~= "had" then
      return nil, ("the sandbox's git said %q"):format(text.brief(line, 100))
    end
  end
end

return offer
