-- Brings a clone what is new in the project: its branches and uncommitted work as host/*, its tags and its rules.
-- It runs at each waking, so it asks the sandbox nothing while the project is as it was.
local clone = require("hh.workspace.git.inward.clone")
local forward = require("hh.workspace.git.inward.forward")
local fs = require("hh.util.fs")
local inside = require("hh.workspace.git.inside")
local kinship = require("hh.workspace.git.kinship")
local lfs = require("hh.workspace.git.lfs")
local names = require("hh.workspace.git.names")
local pack = require("hh.workspace.git.pack")
local rules = require("hh.workspace.git.inward.rules")
local survey = require("hh.workspace.git.inward.survey")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local work = require("hh.workspace.git.inward.work")

local HEADS, HOST = "refs/heads/", "refs/remotes/host/"

-- Argument: the folder. It says what the clone has.
local LIST = [[
[ -e "$1/.git" ] || { [ -n "$(ls -A "$1" 2>/dev/null)" ] || say vacant; exit; }
enter "$1"
say "source $(mark)"
git for-each-ref --format='%(if)%(symref)%(then)%(else)ref %(objectname) %(refname)%(end)'
git rev-list --all --max-count=1000 | sed 's/^/commit /'
[ ! -f "$common/hh-sent" ] || sed 's/^/sent /' "$common/hh-sent"
[ ! -f "$common/shallow" ] || sed 's/^/shallow /' "$common/shallow"]]

-- Argument: the folder. Deletions go first, since a folder of refs may take a ref's place.
-- A branch that is not checked out moves forward here. With other worktrees, or in a rebase, any might be.
local RECORD = rules.SCRIPT
  .. [[
read_lists
enter "$1"
export GIT_COMMITTER_NAME=hh GIT_COMMITTER_EMAIL=hh@hh.invalid
update() { git update-ref --no-deref --create-reflog -m 'hh: sync' --stdin; }
! has shallow || given shallow >>"$common/shallow"
with gone update
with host update
with other update 2>/dev/null || for line in $(given other); do say "$line" | update 2>/dev/null || :; done
given sent >"$common/hh-sent.new" && mv -f "$common/hh-sent.new" "$common/hh-sent"
install_rules
[ ! -d "$common/worktrees" ] && [ -z "$(operation)" ] || exit 0
current=$(git symbolic-ref -q HEAD) || :
for line in $(given branch); do
  name=${line%% *} ids=${line#* }
  [ "$name" = "$current" ] || ! git merge-base --is-ancestor "${ids#* }" "${ids% *}" || say "update $line" | update
done]]

local sync = {}

---@param lines string[] "ID NAME"
---@return table<string, string> ids by name
local function by_name(lines)
  local ids = {}
  for _, line in ipairs(lines) do
    local id, name = line:match("^(%x+) ([^%c ]+)$")
    if id then
      ids[name] = id
    end
  end
  return ids
end

---@param checkout hh.Checkout
---@param found hh.WorkSurvey
---@param made hh.Uncommitted
---@return hh.HostState? state
---@return table<string, string>|string wanted commits by their names under host/; or the problem
local function describe(checkout, found, made)
  local commit, branch, last = checkout:head()
  local wanted = {}
  for name, id in pairs(found.refs.ids) do
    wanted[name:match("^refs/heads/(.*)") or ""] = id
  end
  wanted[""] = nil
  local state = { branch = branch, head = commit, tree = made.tree, staged = made.staged or last or made.tree }
  if not branch then
    state.detached = names.free("detached", wanted)
    wanted[state.detached] = commit
  end
  if made.tree ~= (last or made.git:run({ "mktree" })) then
    -- With its parent's date, so that the same work gives the same commit.
    local date = commit and made.git:run({ "rev-list", "-1", "--timestamp", commit }) or "0"
    local who = ("hh <hh@hh.invalid> %s +0000"):format(date:match("^%d+"))
    local body = "tree %s\n%sauthor %s\ncommitter %s\n\nUncommitted work in the project\n"
    body = body:format(made.tree, commit and "parent " .. commit .. "\n" or "", who, who)
    local wip, problem = made.git:run({ "hash-object", "-w", "-t", "commit", "--stdin" }, body)
    if not wip then
      return nil, problem --[[@as string]]
    end
    state.wip = names.free("wip", wanted)
    wanted[state.wip] = wip
  end
  return state, wanted
end

---Tags, notes and remote branches follow the project's, but for those that the room has changed.
---@param ids table<string, string> the project's refs
---@param wanted table<string, string> commits by their names under host/
---@param said table<string, string[]> by LIST
---@return table<string, string[]> lists for RECORD
---@return string[] news the branches among `wanted` that the room has not seen
local function plan(ids, wanted, said)
  local room, sent = by_name(said.ref), by_name(said.sent)
  local lists, news = { gone = {}, host = {}, other = {}, branch = {}, sent = {} }, {}
  for _, name in ipairs(tables.keys(wanted)) do
    local id, own = wanted[name], room[HEADS .. name]
    if room[HOST .. name] ~= id then
      table.insert(lists.host, ("update %s%s %s"):format(HOST, name, id))
      news[#news + 1] = id ~= own and id ~= sent[HEADS .. name] and name or nil
    end
    lists.branch[#lists.branch + 1] = own
        and own ~= id
        and ids[HEADS .. name]
        and ("%s%s %s %s"):format(HEADS, name, id, own)
      or nil
  end
  for _, name in ipairs(tables.keys(room)) do
    local is_stale = name:find(HOST, 1, true) == 1 and not wanted[name:sub(#HOST + 1)]
    local is_pruned = name:find("^refs/remotes/") and not ids[name] and room[name] == sent[name]
    lists.gone[#lists.gone + 1] = (is_stale or is_pruned) and "delete " .. name or nil
  end
  for _, name in ipairs(tables.keys(tables.merge(sent, ids))) do
    local follows = not name:find(HEADS, 1, true) and ids[name] and ids[name] ~= room[name] and room[name] == sent[name]
    lists.other[#lists.other + 1] = follows and ("update %s %s"):format(name, ids[name]) or nil
    lists.sent[#lists.sent + 1] = (ids[name] or room[name]) and ("%s %s"):format(ids[name] or sent[name], name) or nil
  end
  return lists, news
end

---@param pair hh.Pair
---@param made hh.Uncommitted
---@param ids string[]
---@param said table<string, string[]> by LIST
---@return string? problem
local function send(pair, made, ids, said)
  ---@param lines string[]
  ---@param lead string
  ---@return string[] the ids in them that the host has too, each after `lead`
  local function shared(lines, lead)
    local theirs = tables.map(lines, function(line)
      return line:match("^%x+")
    end)
    return tables.map(made.git:among(theirs), function(id)
      return lead .. id
    end)
  end
  local wanted = tables.join(ids, shared(tables.join(said.ref, said.commit), "^"))
  return pack.send(pair, made.git, tables.join(shared(said.shallow, "--shallow "), wanted))
    or select(2, lfs.send(pair, made.git, wanted, made.large))
end

---@param pair hh.Pair
---@param state hh.HostState
---@return hh.Forwarded?
---@return string? problem
local function follow(pair, state)
  local result, problem = forward.run(pair, state)
  local known = pair.known
  if result and result.moved then
    known.head, known.tree, known.staged, known.dirty = state.head, state.tree, state.staged, state.wip ~= nil
  end
  known.pending = not (result and result.moved) and state or nil
  pair:remember({})
  return result, problem
end

---@param pair hh.Pair
---@param found hh.WorkSurvey
---@param said table<string, string[]> by LIST
---@return string[]? lines
---@return string? problem
local function update(pair, found, said)
  local scratch <close> = fs.scratch()
  local made, problem = work.trees(pair.checkout, found, scratch.path)
  if not made then
    return nil, problem
  end
  local state, wanted = describe(pair.checkout, found, made)
  if not state then
    return nil, wanted --[[@as string]]
  end
  ---@cast wanted table<string, string>
  local ids = tables.join({ state.tree, state.staged }, tables.values(tables.merge(found.refs.ids, wanted)))
  local lists, news = plan(found.refs.ids, wanted, said)
  lists = tables.merge(lists, rules.lists(found), { shallow = tables.except(found.rules.shallow, said.shallow) })
  problem = send(pair, made, ids, said)
    or select(2, inside.run(pair.sandbox, RECORD, { pair.place }, { stdin = inside.lists(lists) }))
  if problem then
    return nil, problem
  end
  local result, cause = follow(pair, state)
  if not result then
    return nil, cause
  end
  local own = { (result.branch or ""):match("^refs/heads/(.*)") or state.detached }
  own[#own + 1] = (result.branch == (state.branch or "") or state.tree == pair.known.tree) and state.wip or nil
  news = tables.map(tables.except(news, own), function(name)
    return "host/" .. name
  end)
  local where = pair.prefix == "" and "the project" or text.brief(pair.prefix:sub(1, -2), 200)
  local remarks, told = rules.news(pair, rules.remarks(found, made))
  pair:remember({ digest = found.digest, told = told })
  return tables.join(result.lines, { news[1] and ("New from %s: %s."):format(where, text.list(news)) }, remarks)
end

---@param pair hh.Pair
---@param found hh.WorkSurvey
---@return string[]? lines
---@return string? problem
---@return boolean? cloned anew, with the repositories inside it
local function sync_one(pair, found)
  local known = pair.known
  if found.digest == known.digest then
    local result = known.pending and follow(pair, known.pending)
    return result and result.moved and result.lines or {}
  end
  local output, problem = inside.run(pair.sandbox, LIST, { pair.place })
  local said = inside.parse(output or "")
  if said.vacant[1] and pair.prefix ~= "" and not known.source then
    local lines, cause = clone.run(pair)
    return lines and tables.join({ ("Cloned %s."):format(text.brief(pair.prefix:sub(1, -2), 200)) }, lines), cause, true
  elseif not said.source[1] then
    return nil, problem or "the sandbox has no clone of it"
  end
  local verdict = kinship.of(pair, said.source[1])
  if verdict ~= "clone" and not (verdict == "related" and pair.prefix ~= "") then
    return nil, kinship.refusal(verdict)
  end
  known.source = said.source[1]
  return update(pair, found, said)
end

---@param checkout hh.Checkout
---@return hh.WorkSurvey?
---@return string? problem
local function survey_of(checkout)
  local refs, problem = checkout:refs()
  if not refs then
    return nil, problem
  end
  return survey.of(checkout, refs)
end

---@param checkout hh.Checkout
---@param known hh.CloneNotes
---@return boolean whether a sync is sure to have nothing to do
function sync.is_needless(checkout, known)
  local found = not known.pending and survey_of(checkout) or nil
  return found ~= nil and found.digest == known.digest and not found.nested[1]
end

---Syncs a repository, and those inside it.
---@param pair hh.Pair
---@return string[]? lines for the owner
---@return string? problem
function sync.run(pair)
  local found, problem = survey_of(pair.checkout)
  if not found then
    return nil, problem
  end
  local lines, cause, is_new = sync_one(pair, found)
  if lines and not is_new then
    return tables.join(lines, pair:each_nested(found.nested, sync.run, "synced"))
  end
  return lines, cause
end

return sync
