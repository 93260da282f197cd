-- Moves the room's branch, index and files up to the project's, if that loses nothing. Otherwise it says what to run.
local Git = require("hh.workspace.git.git")
local inside = require("hh.workspace.git.inside")
local names = require("hh.workspace.git.names")
local rules = require("hh.workspace.git.inward.rules")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

-- Arguments: the folder; the owner's branch, commit, working tree and index; the commit, working tree and index that
-- last went in. It says how the two branches stand. If the room's can move, it lists what each side has changed.
local COMPARE = [[
enter "$1"
say "source $(mark)"
empty=$(git mktree </dev/null)
branch=$(git symbolic-ref -q HEAD) || :
head=$(git rev-parse -q --verify HEAD) || :
target=$3 tree=$4 staged=$5
if [ "$branch" != "$2" ]; then
  target=$(git rev-parse -q --verify "refs/remotes/host/${branch#refs/heads/}") && [ -n "$branch" ] || target=
  tree=$target staged=$target
fi
say "branch $branch" "head $head" "target $target"
[ -n "$tree" ] || exit 0
[ -z "$target" ] || say "behind $(git rev-list --count "$target" ${head:+"^$head"})"
[ -z "$head" ] || [ "$(git rev-list -1 "$head" ${target:+"^$target"})" = '' ] || { say ahead && exit; }
[ -z "$(operation)" ] || { say "busy $(operation)" && exit; }
[ -z "$(git ls-files -u | head -n 1)" ] || { say 'busy conflict' && exit; }
changes() { git diff-tree -r --no-abbrev "${2:-$empty}" "$3" >"$tmp/$1" && sed "s/^:/$1 /" "$tmp/$1"; }
changes committed "$head" "${target:-$empty}"
changes files "$head" "$tree"
changes staged "$head" "$staged"
[ -z "$7" ] || changes sentfiles "$6" "$7" 2>/dev/null || :
[ -z "$8" ] || changes sentstaged "$6" "$8" 2>/dev/null || :
paths=$(cut -f 2- "$tmp/committed" "$tmp/files" "$tmp/staged" | sort -u)
[ -n "$paths" ] || exit 0
printf '\t%s\n' $paths >"$tmp/paths"
entries=$(git ls-files -sv | grep -Ff "$tmp/paths") || :
[ -z "$entries" ] || printf 'index %s\n' $entries
export GIT_INDEX_FILE="$tmp/index"
[ -z "$entries" ] || say "$entries" | cut -c 3- | git update-index --index-info
for path in $paths; do [ -d "$path" ] && [ ! -L "$path" ] || say "$path"; done |
  git update-index --info-only --add --remove --replace --stdin 2>/dev/null || say unread
git ls-files -s | sed 's/^/file /']]

-- Arguments: the folder, and HEAD's old and new commits. git checks that each file still has its `old` content.
-- Every step can be done again, so a sync that was cut short is finished by the next.
local APPLY = rules.SCRIPT
  .. [[
read_lists
enter "$1"
[ "$(git rev-parse -q --verify HEAD)" = "$2" ] && [ ! -e "$gitdir/index.lock" ] || fail 'git is at work there'
say '[core] sparseCheckout = false' >>"$tmp/config"
(
  export GIT_INDEX_FILE="$tmp/new"
  with new git update-index --index-info
  new=$(git write-tree --missing-ok)
  GIT_INDEX_FILE=$tmp/old
  with old git update-index --index-info
  git update-index --refresh >&2
  git read-tree -m -u "$(git write-tree --missing-ok)" "$new"
)
with index git update-index --replace --index-info
with skipped git update-index --skip-worktree --stdin
with assumed git update-index --assume-unchanged --stdin
[ "$2" = "$3" ] || GIT_COMMITTER_NAME=hh GIT_COMMITTER_EMAIL=hh@hh.invalid git update-ref -m 'hh: sync' HEAD "$3" "$2"
git update-index -q --refresh >/dev/null || :
close_private]]

local forward = {}

---The project as a sync found it. The clone has all these objects.
---@class hh.HostState
---@field branch? string nil if HEAD is detached
---@field head? string
---@field tree string
---@field staged string
---@field wip? string the name under host/ of its uncommitted work, if it has any
---@field detached? string likewise of its HEAD

---@alias hh.GitEntry string|false a mode and an id, or false for no file

---@param lines string[] from `git diff-tree`
---@param before? table<string, hh.GitEntry> gets the old entries
---@return table<string, hh.GitEntry> the new ones, by path
local function changes_in(lines, before)
  local after = {}
  for _, line in ipairs(lines) do
    local old_mode, new_mode, old_id, new_id, path = line:match("^(%d+) (%d+) (%x+) (%x+) %u\t(.+)$")
    if path then
      after[path] = new_mode ~= "000000" and new_mode .. " " .. new_id;
      (before or {})[path] = old_mode ~= "000000" and old_mode .. " " .. old_id
    end
  end
  return after
end

---@param lines string[] from `git ls-files -s`
---@return table<string, string> entries by path
---@return table<string, string> flags that -v adds
local function entries_in(lines)
  local entries, flags = {}, {}
  for _, line in ipairs(lines) do
    local flag, entry, path = line:match("^(%a?) ?(%d+ %x+) 0\t(.+)$")
    if path then
      entries[path], flags[path] = entry, flag
    end
  end
  return entries, flags
end

---What a path should hold, in the working tree or in the index.
---@param room { head: hh.GitEntry, now: hh.GitEntry }
---@param host { head: hh.GitEntry, now: hh.GitEntry }
---@param sent hh.GitEntry? the owner's uncommitted version that went in, if one did
---@return hh.GitEntry? nil if each side has a change that the other lacks
local function choose(room, host, sent)
  local has_committed = host.head ~= room.head
  -- What the owner has thrown away at home may be meant to live on in the room.
  if room.now == host.now or not has_committed and (host.now == room.head or host.now == sent) then
    return room.now
  elseif room.now == room.head or room.now == sent or room.now == host.head then
    return host.now
  elseif host.now == sent then
    return room.now
  end
end

---@param said table<string, string[]> by COMPARE
---@return table<string, string[]> lists for APPLY
---@return string[] conflicts paths
local function plan(said)
  local head, lists, conflicts = {}, { old = {}, new = {}, index = {}, skipped = {}, assumed = {} }, {}
  local committed, files, staged =
    changes_in(said.committed, head), changes_in(said.files, head), changes_in(said.staged, head)
  local sent_files, sent_staged = changes_in(said.sentfiles), changes_in(said.sentstaged)
  local on_disk, indexed, flags = entries_in(said.file), entries_in(said.index)
  for _, path in ipairs(tables.keys(head)) do
    ---@param changes table<string, hh.GitEntry>
    ---@return hh.GitEntry
    local function at(changes)
      return changes[path] == nil and head[path] or changes[path] or false
    end
    ---@param now hh.GitEntry
    ---@param theirs table<string, hh.GitEntry>
    ---@param sent table<string, hh.GitEntry>
    ---@return hh.GitEntry?
    local function chosen(now, theirs, sent)
      return choose({ head = head[path], now = now }, { head = at(committed), now = at(theirs) }, sent[path])
    end
    local flag, file, entry = flags[path] or "H", on_disk[path] or false, indexed[path] or false
    local new_file, new_entry = chosen(file, files, sent_files), chosen(entry, staged, sent_staged)
    if new_entry == nil and not head[path] and entry and Git.is_empty_blob(entry:sub(8)) then
      new_entry = chosen(false, staged, sent_staged) -- `git add -N` stages no content
    end
    if (entry or ""):find("^160000") or not file and flag:lower() == "s" then
      new_file = file -- a submodule has its own sync, and a sparse checkout has no such file
    end
    if new_file == nil or new_entry == nil then
      table.insert(conflicts, path)
    end
    if new_file ~= file then
      lists.old[#lists.old + 1] = file and file .. "\t" .. path or nil
      lists.new[#lists.new + 1] = new_file and new_file .. "\t" .. path or nil
    end
    if new_entry ~= entry then
      table.insert(lists.index, (new_entry or tostring(entry):gsub("^%d+", "0")) .. "\t" .. path)
      lists.skipped[#lists.skipped + 1] = new_entry and flag:lower() == "s" and path or nil
      lists.assumed[#lists.assumed + 1] = new_entry and flag:find("%l") and path or nil
    end
  end
  return lists, conflicts
end

---@param pair hh.Pair
---@param state hh.HostState
---@param said table<string, string[]>
---@param why string
---@return string[] lines
local function advise(pair, state, said, why)
  local branch, behind = said.branch[1]:gsub("^refs/heads/", ""), tonumber(said.behind[1]) or 0
  local git = pair.prefix == "" and "git" or "git -C " .. names.quoted(pair.prefix:sub(1, -2))
  local ref, lines = "host/" .. (branch ~= "" and branch or state.detached or ""), {}
  if behind > 0 then
    local merge = ("%s merge %s"):format(git, names.quoted(ref))
    lines[1] = ("%s has %s, but %s. In the room, run:"):format(
      text.brief(ref, 200),
      text.count(behind, "new commit"),
      why
    )
    lines[2] = said.ahead[1] and ("  %s merge --autostash %s"):format(git, names.quoted(ref))
      or said.busy[1] and "  " .. merge
      or ("  %s stash -u && %s && %s stash pop"):format(git, merge, git)
  end
  if state.wip and state.tree ~= pair.known.tree and said.branch[1] == (state.branch or "") then
    local lead = lines[1] and "Then, for your uncommitted work:"
    table.insert(lines, lead or ("host/%s has your uncommitted work, but %s. In the room, run:"):format(state.wip, why))
    table.insert(lines, ("  %s cherry-pick -n host/%s"):format(git, state.wip))
  end
  return lines
end

---@class hh.Forwarded
---@field lines string[] for the owner
---@field moved? boolean the room is now as far as the project
---@field branch? string the room's

---@param pair hh.Pair
---@param state hh.HostState
---@return hh.Forwarded?
---@return string? problem
function forward.run(pair, state)
  local known = pair.known
  local args = { pair.place, state.branch or "", state.head or "", state.tree, state.staged }
  args = tables.join(args, { known.head or "", known.tree or "", known.staged or "" })
  local output, problem = inside.run(pair.sandbox, COMPARE, args)
  local said = inside.parse(output or "")
  local branch, head, target = said.branch[1], said.head[1], said.target[1]
  if not (branch and head and target) or said.source[1] ~= known.source then
    return nil, problem or "the sandbox's repository was not cloned from this one"
  end
  local lists, conflicts = plan(said)
  local why = said.ahead[1] and "the room has commits of its own"
    or said.busy[1] and ("the room's %s is not finished"):format(text.brief(said.busy[1], 20))
    or conflicts[1] and "the room has other changes to " .. text.list(conflicts)
    or said.unread[1] and "the shared shell cannot read all the files that would change"
  local has_changes, behind = lists.old[1] or lists.new[1] or lists.index[1], tonumber(said.behind[1]) or 0
  if not why and (has_changes or behind > 0) then
    lists = tables.merge(lists, rules.modes(pair.checkout, table.concat(lists.new, "\n"), "\n"))
    why = select(2, inside.run(pair.sandbox, APPLY, { pair.place, head, target }, { stdin = inside.lists(lists) }))
    why = why and ("the room's files could not follow (%s)"):format(why)
  end
  if why then
    return { lines = advise(pair, state, said, why), branch = branch }
  end
  local is_same_branch, lines = branch == (state.branch or ""), {}
  local name = text.brief(pair.prefix .. (branch ~= "" and branch:gsub("^refs/heads/", "") or "HEAD"), 200)
  if behind > 0 then
    local more = is_same_branch and state.wip and ", and has your uncommitted work" or ""
    lines[1] = ("The room's %s moved forward by %s%s."):format(name, text.count(behind, "commit"), more)
  elseif lists.old[1] or lists.new[1] then
    lines[1] = ("The room's %s has your uncommitted work."):format(name)
  end
  return { lines = lines, moved = is_same_branch, branch = branch }
end

return forward
