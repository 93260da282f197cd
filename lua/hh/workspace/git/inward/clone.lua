-- The way in: makes a folder of the sandbox a clone of a repository on the host, with its uncommitted work.
local Git = require("hh.workspace.git.git")
local config = require("hh.workspace.git.config")
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local inside = require("hh.workspace.git.inside")
local lfs = require("hh.workspace.git.lfs")
local pack = require("hh.workspace.git.pack")
local private = require("hh.workspace.files.private")
local rules = require("hh.workspace.git.inward.rules")
local survey = require("hh.workspace.git.inward.survey")
local tables = require("hh.util.tables")
local work = require("hh.workspace.git.inward.work")

-- Arguments: the folder, the object format, and HEAD. It prints whether the sandbox has git-lfs.
-- hh-sent is for the fetch and the sync, which tell by it the refs that the room has changed.
local INIT = [[
read_lists
mkdir -p "$1" && cd "$1"
GIT_DEFAULT_REF_FORMAT=files git init -q --shared=group --object-format="$2"
own=$(grep -vi denyNonFastforwards .git/config)
{ say "$own" && given config; } >.git/config
given ref | tee .git/hh-sent >.git/packed-refs
for link in $(given link); do mkdir -p ".git/$(dirname "${link% *}")" && say "ref: ${link#* }" >".git/${link% *}"; done
say "$3" >.git/HEAD
mkdir -p .git/info
! has shallow || given shallow >.git/shallow
! has sparse || given sparse >.git/info/sparse-checkout
[ -z "$lfs" ] || say lfs]]

-- Arguments: the folder, the tree to check out, the index's, the tree of files whose bytes are exact, and whether the
-- content of LFS files came.
local CHECK_OUT = rules.SCRIPT
  .. [[
read_lists
enter "$1"
install_rules
say '[core] sparseCheckout = false' >>"$tmp/config"
[ -n "$5" ] || export GIT_LFS_SKIP_SMUDGE=1
if has unix; then
  git read-tree "$2"
  with unix git -c core.autocrlf=input -c core.eol=lf checkout-index -u --stdin || :
fi
git -c checkout.workers=0 read-tree --reset -u "$2"
[ "$2" = "$3" ] || git read-tree --reset "${3:---empty}"
with skipped git update-index --skip-worktree --stdin
with assumed git update-index --assume-unchanged --stdin
with intended git --literal-pathspecs add -f -N --pathspec-from-file=- || :
[ ! -f .gitmodules ] || say '[submodule]' '	active = .' >>"$common/config"
case $5:$usual in *filter.lfs.*) ;; ?*:*)
  [ -z "$lfs" ] || say '[filter "lfs"]' '	process = git-lfs filter-process' '	required = true' >>"$common/config" ;;
esac
close_private
[ -n "$4" ] || exit 0
rm "$tmp/info" && mkdir "$tmp/info" && say '* -text -ident -filter -working-tree-encoding' >"$tmp/info/attributes"
export GIT_INDEX_FILE="$tmp/index"
git read-tree "$4"
git checkout-index -af]]

local clone = {}

---@param map table<string, string>
---@param form string with NAME and VALUE in it
---@return string[]
local function lines_of(map, form)
  return tables.map(tables.keys(map), function(name)
    return (form:gsub("%u+", { NAME = name, VALUE = map[name] }))
  end)
end

---Makes the clone's repository, with its refs and config but as yet no objects.
---@param pair hh.Pair
---@param refs hh.Refs
---@param source string
---@return string? said
---@return string? problem
local function create(pair, refs, source)
  local checkout, given = pair.checkout, pair.checkout:rules()
  local commit, branch = checkout:head()
  local entries = tables.join(config.for_clone(checkout.git.entries), { { "hh.source", source } })
  if given["global-attributes"][1] then
    table.insert(entries, { "core.attributesfile", ".git/info/global-attributes" })
  end
  local lists = {
    config = Git.split(config.render(entries), "\n"),
    ref = lines_of(refs.ids, "VALUE NAME"),
    link = lines_of(refs.links, "NAME VALUE"),
    shallow = given.shallow,
    sparse = given["sparse-checkout"],
  }
  local args = { pair.place, checkout.format, branch and "ref: " .. branch or commit }
  return inside.run(pair.sandbox, INIT, args, { stdin = inside.lists(lists) })
end

---@class hh.ClonedWork: hh.Uncommitted
---@field found hh.WorkSurvey
---@field modes table<string, string[]>
---@field hidden hh.HiddenFiles
---@field present? string the tree of the files that are there
---@field exact? string

---Sends the uncommitted work's trees, without what the last commit has.
---@param pair hh.Pair
---@param refs hh.Refs
---@param scratch string a folder on the host
---@param creating hh.Fiber ends once the clone's repository is there
---@return hh.ClonedWork?
---@return string? problem
local function send_work(pair, refs, scratch, creating)
  local found, problem = survey.of(pair.checkout, refs)
  local made
  if found then
    made, problem = work.trees(pair.checkout, found, scratch)
  end
  if not (found and made) then
    return nil, problem
  end
  ---@cast made hh.ClonedWork
  made.found, made.modes = found, rules.modes(pair.checkout, found.index, "\0")
  made.hidden, made.exact = work.hidden(pair.checkout, found), work.exact(made)
  made.present, problem = work.without(made, made.hidden.absent)
  if not (made.present and creating:join()) then
    return nil, problem
  end
  local last = select(3, pair.checkout:head())
  local trees = tables.without(tables.join({ made.tree, made.present }, { made.staged }, { made.exact }), last)
  problem = trees[1] and pack.send(pair, made.git, tables.join(trees, { last and "^" .. last }))
  return not problem and made or nil, problem
end

---How the clone differs from what its owner may expect.
---@param checkout hh.Checkout
---@param found hh.WorkSurvey
---@param made hh.ClonedWork
---@param pointers boolean LFS files come as these
---@return hh.Remark[]
local function remarks_on(checkout, found, made, pointers)
  ---@param filter string
  ---@return string[]
  local function files_of(filter)
    local all = { "ls-files", "-zco", "--exclude-standard", (":(attr:filter=%s)"):format(filter) }
    return filter:find("^[%w_-]+$") and Git.split(checkout.git:run(all)) or made.filtered[filter]
  end
  for filter in pairs(checkout:filters()) do
    made.filtered[filter] = files_of(filter)
  end
  local added = made.staged and select(3, checkout:head()) ~= made.staged and checkout:head()
  local args = { "diff-index", "--cached", "-z", "--name-only", "--diff-filter=AM", "HEAD" }
  local shared =
    tables.except(tables.join(found.edited, added and Git.split(checkout.git:run(args)) or {}), made.refused)
  return tables.join(rules.remarks(found, made), {
    {
      "These look private, but git tracks them, so every driver can read them: %s.",
      tables.filter(shared, private.has_private_name),
    },
    { "You told git not to look at these, so they come without your edits: %s.", made.hidden.edited },
    {
      "The sandbox has no git-lfs, so these are pointers: %s. Add it to sandbox.packages.",
      pointers and files_of("lfs") or {},
    },
    { "Empty, since you have not checked these submodules out: %s.", found.absent },
    checkout.git.partial and { "This is a partial clone, so the sandbox lacks the old versions that you lack." } or nil,
  })
end

---Clones a repository, and those inside it. Steps that do not need each other run side by side.
---@param pair hh.Pair
---@return string[]? lines for the owner
---@return string? problem
function clone.run(pair)
  local refs, fault = pair.checkout:refs()
  if not refs then
    return nil, fault
  end
  local scratch <close> = fs.scratch()
  local checkout, source = pair.checkout, table.concat({ pair.checkout:marks() }, " ")
  local commit, _, last = checkout:head()
  local creating <close> = fiber.spawn(create, pair, refs, source)
  local working <close> = fiber.spawn(send_work, pair, refs, scratch.path, creating)
  local ids = tables.join(lines_of(refs.ids, "VALUE"), { commit })
  local said, problem = creating:join()
  problem = problem or ids[1] and pack.send(pair, checkout.git, ids)
  if problem then
    return nil, problem
  end
  local made, cause = working:join()
  local any
  if made then
    any, cause = lfs.send(pair, made.git, tables.join(ids, { made.tree }, { made.staged }), made.large)
  end
  if cause then
    return nil, cause
  end
  local found = made.found
  pair.progress("Checking the files out")
  local remarking <close> = fiber.spawn(remarks_on, checkout, found, made, any and said ~= "lfs")
  local lists = { skipped = made.hidden.skipped, assumed = made.hidden.assumed, intended = found.intended }
  lists.unix = work.unconverted(checkout)
  for name, list in pairs(lists) do
    lists[name] = tables.map(list, Git.quote)
  end
  lists = tables.merge(lists, rules.lists(found), made.modes)
  local args = { pair.place, made.present, made.staged or commit or "", made.exact or "", any and "lfs" or "" }
  problem = select(2, inside.run(pair.sandbox, CHECK_OUT, args, { stdin = inside.lists(lists) }))
  if problem then
    return nil, problem
  end
  pair.known = {}
  local lines, told = rules.news(pair, remarking:join())
  pair.known = { source = source, head = commit, tree = made.tree, staged = made.staged, dirty = made.tree ~= last }
  pair:remember({ digest = found.digest, told = told })
  return tables.join(lines, pair:each_nested(found.nested, clone.run, "cloned"))
end

return clone
