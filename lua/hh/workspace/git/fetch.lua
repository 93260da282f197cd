-- The way out: brings the objects of the sandbox's branches, and of its uncommitted work, to a repository
-- on the host. They wait in a folder of their own until git has checked them all.
local drafts = require("hh.util.drafts")
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local inside = require("hh.workspace.git.inside")
local pack = require("hh.workspace.git.pack")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local uv = require("luv")

local PACK_BYTES, MOST_BRANCHES, LINE_BYTES = 16 << 30, 10000, 1024
local RECENT_COMMITS = 1000 -- named to the sandbox as ones that it need not send, beside the tip of each ref
local EMPTY_PACK_BYTES = 12 + 32
local MOST_WARNINGS = 5

-- Arguments: the folder, the tree that went in, and the subjects for uncommitted work that is and is not
-- that tree. stdin has commits that the host has. It prints lines about the refs, an empty one, and a pack.
-- On its way out it ends whatever a killed git has left running.
-- The commit of uncommitted work has its parent's date, so that the same work gives the same commit.
local SEND = [[
cd "$1" 2>/dev/null && [ -e .git ] || { echo 'there is no repository any more' >&2 && exit 1; }
export GIT_DIR=.git
guard
setting core.splitIndex false
setting core.safecrlf false
aside=$HOME/.hh-fetch
trap 'code=$?; rm -rf "$aside" || :; trap "" TERM; kill -TERM -$$ 2>/dev/null || :; exit $code' EXIT
[ ! -e "$aside" ] || rm -rf "$aside"
head=$(git rev-parse -q --verify HEAD) || :
branches=$(git for-each-ref --format='branch %(objectname) %(refname:lstrip=2)' refs/heads)
places=$(git rev-parse --path-format=absolute --git-path objects --git-path index)
objects=${places%"$IFS"*} index=${places#*"$IFS"}
uncommitted() {
  export GIT_INDEX_FILE="$aside/index"
  [ ! -f "$index" ] || cp -p "$index" "$GIT_INDEX_FILE" || return
  git add --all --ignore-errors >&2 || [ $? = 1 ] || return
  tree=$(git write-tree) || return
  [ "$tree" != "$(git rev-parse -q --verify 'HEAD^{tree}' || git mktree </dev/null)" ] || return 0
  [ "$tree" = "$1" ] || shift
  date=$(git rev-list -1 --timestamp HEAD 2>/dev/null || date +%s)
  for role in AUTHOR COMMITTER; do
    export "GIT_${role}_NAME=hh" "GIT_${role}_EMAIL=hh@hh.invalid" "GIT_${role}_DATE=@${date%% *} +0000"
  done
  git commit-tree --no-gpg-sign ${head:+-p} $head -m "$2" "$tree"
}
# Through cat, since dash's echo does not say why it could not write.
if mkdir -p "$aside/info" && echo "$objects" | cat >"$aside/info/alternates" &&
  export GIT_OBJECT_DIRECTORY="$aside" && wip=$(uncommitted "$2" "$3" "$4"); then
  [ -z "$wip" ] || echo "wip $wip"
else
  echo unread
fi
known=$(git cat-file --batch-check='^%(objectname)')
echo "source $(git config hh.source)"
current=$(git symbolic-ref -q HEAD) && echo "current ${current#refs/heads/}" || echo "detached $head"
! git rev-parse -q --verify refs/stash >/dev/null || echo stash
[ -z "$branches" ] || echo "$branches"
echo
for line in $head $wip $branches $known; do
  case $line in
    branch*) line=${line#* } && echo "${line%% *}" ;;
    *' missing') ;;
    *) echo "$line" ;;
  esac
done | git pack-objects --revs --thin --stdout --delta-base-offset --all-progress]]

local fetch = { UNTOUCHED = "Uncommitted work, as it went into the room" }

---What the sandbox says that it has. None of it is trusted.
---@class hh.Offer
---@field branches table<string, string> commits by name
---@field wip? string the commit of its uncommitted work
---@field detached? string HEAD's commit, if that is on no branch
---@field current? string the branch that is checked out
---@field source? string the mark of the repository that it was cloned from
---@field stash? string present if it has one
---@field unread? string present if the uncommitted work could not be read
---@field warnings string[]

---@param stream hh.Stream
---@param digits integer in an id
---@return hh.Offer?
---@return string? problem none, if the stream ended
local function read_offer(stream, digits)
  local offer, id = { branches = {}, warnings = {} }, ("%x"):rep(digits)
  local forms = { wip = id, detached = id, current = ".+", source = ".*", stash = "", unread = "" }
  for _ = 0, MOST_BRANCHES + #tables.keys(forms) do
    local line, _, code = stream:line(LINE_BYTES)
    if line == "" or not line then
      return line and offer, code == "E2BIG" and ("a branch's name is longer than %d bytes"):format(LINE_BYTES) or nil
    end
    local kind, rest = line:match("^(%l*) ?(.*)$")
    local commit, name = rest:match("^(" .. id .. ") ([^%c ]+)$")
    if kind == "branch" and commit then
      offer.branches[name] = commit
    elseif forms[kind] and rest:find("^" .. forms[kind] .. "$") then
      offer[kind] = rest
    else
      return nil, ("the sandbox's git said %q"):format(text.brief(line, 100))
    end
  end
  return nil, ("the sandbox has more than %d branches"):format(MOST_BRANCHES)
end

---@param offer hh.Offer
---@param said string the sender's stderr
local function add_warnings(offer, said)
  local warnings = offer.warnings
  local is_full = said:find("No space left on device", 1, true) or said:find("Disk quota exceeded", 1, true)
  if offer.unread or is_full then
    local first = said:match("[^\n]+") or "Killed"
    local cause = is_full and "the sandbox's disk is full" or first:find("Killed") and "git was killed" or first
    local words = "%s uncommitted work was NOT fetched (%s). /sbx pull copies files."
    table.insert(warnings, words:format(offer.unread and "The" or "Some", text.brief(cause, 200)))
  end
  for line in (is_full and "" or said):gmatch("[^\n]+") do
    local path = line:match("^error: unable to index file '(.*)'")
      or line:match("^warning: could not open directory '(.*)'")
      or line:match("^warning: adding embedded git repository: (.*)")
      or line:match("^error: '(.*)' does not have a commit")
    if path and #warnings < MOST_WARNINGS then
      local is_repository = line:find("repository: ") or line:find("a commit")
      local why = is_repository and "is a repository of its own" or "is closed to the shared shell"
      table.insert(
        warnings,
        ("%s %s, so it is not in this fetch. /sbx pull copies it."):format(text.brief(path, 200), why)
      )
    end
  end
  if offer.stash then
    table.insert(warnings, "The room's stash is not fetched. `git stash branch NAME` there makes it fetchable.")
  end
end

---Has git make sure that each id is a commit, with all that it needs.
---@param git hh.Git
---@param offer hh.Offer
---@return string? problem
local function verify(git, offer)
  local ids = tables.join({ offer.wip }, { offer.detached })
  for _, id in pairs(offer.branches) do
    table.insert(ids, id)
  end
  local lines = table.concat(tables.join(ids, { "" }), "\n")
  local walking <close> =
    fiber.spawn(git.run, git, { "rev-list", "--objects", "--quiet", "--stdin", "--not", "--all" }, lines)
  local kinds, problem = git:run({ "cat-file", "--batch-check=%(objecttype)" }, lines)
  if kinds and kinds:gsub("commit", ""):find("%S") then
    return "the sandbox named a commit that it did not send"
  end
  return problem or select(2, walking:join())
end

---Moves a checked pack into the repository. Its index goes last, since that is what git looks for.
---@param from string
---@param to string
---@return string? problem
local function admit(from, to)
  local name = fs.list(from, "^(pack%-%x+)%.pack$")[1]
  if name and assert(uv.fs_stat(("%s/%s.pack"):format(from, name))).size > EMPTY_PACK_BYTES then
    fs.mkdir(to)
    for _, file in ipairs({ name .. ".pack", name .. ".idx" }) do
      local moved, problem = uv.fs_rename(from .. "/" .. file, to .. "/" .. file)
      if not moved then
        return problem
      end
    end
  end
end

---@class hh.Fetching
---@field sandbox hh.Sandbox
---@field checkout hh.Checkout
---@field place string its clone's folder
---@field tree? string the working tree that went in
---@field source? string the mark that its clone got
---@field only_clone? boolean refuse a repository that was not cloned from this one
---@field progress fun(line: string)

---@param job hh.Fetching
---@param git hh.Git one that writes aside
---@param alive fun()
---@return hh.Offer?
---@return string? problem
local function receive(job, git, alive)
  local function progress(line)
    alive()
    job.progress(line)
  end
  local subject = "Uncommitted work in the room " .. job.sandbox.room.name
  local argv = inside.command(SEND, { job.place, job.tree or "", fetch.UNTOUCHED, subject })
  local running <close>, problem = job.sandbox:spawn(argv, { plain = true, cwd = "/" })
  if not running then
    return nil, problem
  end
  local known = git:each({ "rev-list", "--all", "--max-count=" .. RECENT_COMMITS }, { "rev-parse", "--all" })
  running.stdin:send(("%s\n%s\n"):format(known[1] or "", known[2] or ""))
  running.stdin:shutdown()
  local sender = pack.watch(running, "in the sandbox", progress)
  local offer, fault = read_offer(running.stdout, job.checkout.format == "sha256" and 64 or 40)
  if not offer then
    return nil, fault or sender:failure() or "the sandbox's git said nothing"
  elseif job.only_clone and offer.source ~= (job.source or job.checkout:mark()) then
    return nil, "the sandbox's repository was not cloned from this one"
  end
  local receiver <close>, cause =
    git:spawn({ "index-pack", "--stdin", "-v", "--strict", "--fix-thin", "--max-input-size=" .. PACK_BYTES })
  if not receiver then
    return nil, cause
  end
  fault = pack.carry(sender, pack.watch(receiver, "on this machine", progress), alive)
  add_warnings(offer, sender.said)
  return not fault and offer or nil, fault
end

---Brings the objects. No ref is changed.
---@param job hh.Fetching
---@return hh.Offer?
---@return string? problem
function fetch.objects(job)
  local objects = job.checkout.objects
  local draft <close> = drafts.claim(objects .. "/tmp_objdir-hh-")
  local git, problem = job.checkout.git:aside(draft.path, objects)
  if not git then
    return nil, problem
  end
  local offer, cause = pack.while_alive(function(alive)
    return receive(job, git, alive)
  end)
  cause = cause or verify(git, offer --[[@as hh.Offer]]) or admit(draft.path .. "/pack", objects .. "/pack")
  return not cause and offer or nil, cause
end

return fetch
