-- The way in: makes a folder of the sandbox a clone of a repository on the host, with its uncommitted
-- work. Only objects, the names of refs and the addresses of remotes cross.
local Checkout = require("hh.workspace.git.checkout")
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local inside = require("hh.workspace.git.inside")
local pack = require("hh.workspace.git.pack")
local private = require("hh.workspace.files.private")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

-- Arguments: the folder, the object format, the mark of its source, then a name and an address for each
-- remote. stdin has the refs.
local INIT = [[
mkdir -p "$1" && cd "$1"
GIT_DEFAULT_REF_FORMAT=files git init -q --shared=group --object-format="$2"
git config --unset receive.denyNonFastforwards
git config hh.source "$3"
cat >.git/packed-refs
shift 3
while [ $# -gt 0 ]; do git remote add -- "$1" "$2" && shift 2; done]]

-- The host has these objects, so nothing waits for the disk.
local RECEIVE = 'cd "$1" && shift && exec git -c core.fsync=none index-pack --stdin "$@" >/dev/null'

-- Arguments: the folder, HEAD, the working tree's tree, the index's. stdin has a shallow clone's last commits.
local CHECK_OUT = [[
cd "$1"
cat >.git/shallow
[ -s .git/shallow ] || rm .git/shallow
echo "$2" >.git/HEAD
git -c checkout.workers=0 read-tree --reset -u "$3"
[ "$3" = "$4" ] || git read-tree --reset "${4:---empty}"
[ ! -f .gitmodules ] || git config submodule.active .]]

---@class hh.Cloning
---@field sandbox hh.Sandbox
---@field progress fun(line: string)
---@field notes string[] what the owner should know
---@field clones table<string, hh.CloneNotes>

local clone = {}

---@param job hh.Cloning
---@param checkout hh.Checkout
---@param git hh.Git
---@param place string
---@param wanted string[] ids; one after a ^ is left out, with all that it leads to
---@return string? problem
local function send(job, checkout, git, place, wanted)
  local command = { "pack-objects", "--revs", "--stdout", "--delta-base-offset", "--all-progress" }
  local sender <close>, problem = git:spawn(tables.join(command, { checkout.partial and "--missing=allow-any" or nil }))
  if not sender then
    return problem
  end
  local argv = inside.command(RECEIVE, { place, "-v", checkout.partial and "--promisor" or nil })
  local receiver <close>, cause = job.sandbox:spawn(argv, { plain = true })
  if not receiver then
    return cause
  end
  sender.stdin:send(table.concat(wanted, "\n") .. "\n")
  sender.stdin:shutdown()
  return pack.carry(
    pack.watch(sender, "on this machine", job.progress),
    pack.watch(receiver, "in the sandbox", job.progress)
  )
end

---Notes how the clone differs from what its owner may expect.
---@param job hh.Cloning
---@param checkout hh.Checkout
---@param work hh.Uncommitted
---@param prefix string its path in the workspace, with a slash, or nothing
local function remark(job, checkout, work, prefix)
  local function note(words, names)
    local list = names and private.list(tables.map(names, function(name)
      return prefix .. name
    end))
    job.notes[#job.notes + 1] = (not names or names[1]) and words:format(list) or nil
  end
  local untouched = "hh runs no filter, so these are as git stores them, without your edits: %s."
  for _, name in ipairs(tables.without(checkout.filters, "lfs")) do
    note(("The filter %s: "):format(name) .. untouched, checkout:filtered(name))
  end
  note("Files in Git LFS come as pointers, and /sbx push copies the real ones: %s.", checkout:filtered("lfs"))
  note(
    "These look private, but git does not ignore them, so every driver can read them: %s.",
    private.among(checkout.top, work.changed)
  )
  if not work.staged then
    note("The files have their conflict marks, but the merge or rebase itself stays behind.")
  end
  if checkout.partial then
    note("This is a partial clone, so the sandbox lacks the old versions that you lack.")
  end
end

---Makes the clone's repository, with its refs and remotes but as yet no objects.
---@param job hh.Cloning
---@param checkout hh.Checkout
---@param place string
---@return string[]? ids of the refs and of HEAD
---@return string? problem
local function create(job, checkout, place)
  local refs, problem = checkout:refs()
  if not refs then
    return nil, problem
  end
  local args = { place, checkout.format, checkout:mark() }
  for _, name in ipairs(tables.keys(checkout.remotes)) do
    args = tables.join(args, { name, checkout.remotes[name] })
  end
  local made, cause = inside.run(job.sandbox, INIT, args, { stdin = table.concat(tables.join(refs, { "" }), "\n") })
  local ids = tables.map(refs, function(line)
    return line:match("^%x+")
  end)
  return made and tables.join(ids, { (checkout:head()) }), cause
end

---Sends the uncommitted work's trees, without what the last commit has.
---@param job hh.Cloning
---@param checkout hh.Checkout
---@param place string
---@param scratch string a folder on the host
---@param creating hh.Fiber ends once the clone's repository is there
---@return hh.Uncommitted?
---@return string? problem
local function send_work(job, checkout, place, scratch, creating)
  local reading <close> = fiber.spawn(function()
    local commit = checkout:head()
    return commit and checkout.git:run({ "rev-parse", commit .. "^{tree}" })
  end)
  local work, problem = checkout:uncommitted(scratch)
  if not (work and creating:join()) then
    return nil, problem
  end
  local last = reading:join()
  local key = place:sub(#job.sandbox.workspace + 2, -2):gsub("^$", ".")
  job.clones[key] = { tree = work.tree, dirty = work.tree ~= last, source = checkout:mark(), fetched = {} }
  local trees = tables.without(tables.join({ work.tree }, { work.staged }), last)
  problem = trees[1] and send(job, checkout, work.git, place, tables.join(trees, { last and "^" .. last }))
  return not problem and work or nil, problem
end

---Clones a repository, and those inside it. Steps that do not need each other run side by side.
---@param job hh.Cloning
---@param checkout hh.Checkout
---@param prefix? string its path in the workspace, with a slash
---@return string? problem
function clone.run(job, checkout, prefix)
  prefix = prefix or ""
  local scratch <close> = fs.scratch()
  local place, commit, branch = job.sandbox.workspace .. "/" .. prefix, checkout:head()
  local creating <close> = fiber.spawn(create, job, checkout, place)
  local working <close> = fiber.spawn(send_work, job, checkout, place, scratch.path, creating)
  local surveying <close> = fiber.spawn(function()
    local work = working:join()
    if work then
      remark(job, checkout, work, prefix)
    end
    return checkout:nested()
  end)
  local ids, problem = creating:join()
  problem = problem or ids[1] and send(job, checkout, checkout.git, place, ids)
  if problem then
    return problem
  end
  local work, cause = working:join()
  if not work then
    return cause
  end
  job.progress("Checking the files out")
  local args = { place, branch and "ref: " .. branch or commit, work.tree, work.staged or commit or "" }
  problem = select(2, inside.run(job.sandbox, CHECK_OUT, args, { stdin = fs.read(checkout.shallow) }))
  if problem then
    return problem
  end

  local present, absent, unlisted = surveying:join()
  if unlisted then
    return unlisted
  elseif absent[1] then
    table.insert(
      job.notes,
      ("Empty, since you have not checked these submodules out: %s."):format(private.list(absent))
    )
  end
  for _, path in ipairs(present) do
    local nested, fault = Checkout.find(checkout.top .. "/" .. path)
    fault = nested and clone.run(job, nested, prefix .. path .. "/") or fault
    if fault then
      return ("%s: %s"):format(text.brief(path, 200), fault)
    end
  end
end

-- Arguments: the folder. stdin has a line "ID NAME" for each of the host's branches.
local FORWARD = [[
cd "$1" && guard
sed 's|^\([^ ]*\) refs/heads/\(.*\)|update refs/remotes/host/\2 \1|' | git update-ref --stdin
branch=$(git symbolic-ref -q --short HEAD) && git rev-parse -q --verify "host/$branch" >/dev/null || exit 0
! git merge-base --is-ancestor "host/$branch" HEAD || exit 0
git merge -q --ff-only "host/$branch" && echo "$branch is up to date." || echo "Run: git merge host/$branch"]]

---Sends the project's branches to its clone, as host/*.
---@param job hh.Cloning
---@param checkout hh.Checkout
---@return string? words
---@return string? problem
function clone.update(job, checkout)
  local place = job.sandbox.workspace
  local source = inside.run(job.sandbox, 'cd "$1" && git config hh.source', { place })
  if source ~= (tables.at(job.clones, ".", "source") or checkout:mark()) then
    return nil, "the sandbox's repository was not cloned from this one"
  end
  local branches = checkout.git:run({ "for-each-ref", "--format=%(objectname) %(refname)", "refs/heads" }) or ""
  local problem = branches ~= "" and send(job, checkout, checkout.git, place, { (branches:gsub(" %S+", "")) })
  if problem then
    return nil, problem
  end
  return inside.run(job.sandbox, FORWARD, { place }, { stdin = branches ~= "" and branches .. "\n" or nil })
end

return clone
