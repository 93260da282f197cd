-- Names what a fetch brought, under refs/remotes/hh-ROOM/. A room has one sandbox after another, so a commit that
-- another left there, and that nothing else leads to, gets a name under hh-ROOM-earlier/ first.
local Git = require("hh.workspace.git.git")
local fiber = require("hh.async.fiber")
local names = require("hh.workspace.git.names")
local offers = require("hh.workspace.git.outward.offer")
local tables = require("hh.util.tables")

local REMOTES = "refs/remotes/"

local refs = {}

-- After these, `git rev-list` leaves out what the owner has apart from rooms.
refs.NOT_OWN = { "--not", "--exclude=refs/remotes/hh-*", "--all" }

---@class hh.FetchedRef
---@field ref string as git takes it: "hh-ROOM/main"
---@field commit string
---@field kind "branch"|"wip"|"staged"|"stash"|"tag"|"notes"|"ref"
---@field name string in the room
---@field ahead? integer its commits that the owner lacks; for a branch, that none of their branches has
---@field current? boolean it is checked out in the room
---@field untouched? boolean it is the uncommitted work that went in
---@field unchecked? boolean it may have files that did not pass through their filter

---@param name string of one of an offer's `others`
---@return string kind
local function kind_of(name)
  local own = name:gsub("^worktrees/[^/]+/", "")
  local kinds = { wip = "wip", staged = "staged", detached = "branch", autostash = "stash", stash = "stash" }
  return tables.merge(kinds, { tags = "tag", notes = "notes" })[own:match("^[^/]*")] or "ref"
end

---@param remote string
---@param offer hh.Offer
---@return hh.FetchedRef[] the branches by name, then the rest
function refs.of(remote, offer)
  local branches = tables.map(tables.keys(offer.branches), function(name)
    local current = name == offer.current or nil
    return {
      ref = remote .. "/" .. name,
      commit = offer.branches[name],
      kind = "branch",
      name = name,
      current = current,
    }
  end)
  local others = tables.map(tables.keys(offer.others), function(name)
    local ref, current = remote .. "/" .. names.free(name, offer.branches), name == "detached" or nil
    return { ref = ref, commit = offer.others[name], kind = kind_of(name), name = name, current = current }
  end)
  return tables.join(branches, others)
end

---Gives each its `ahead` or `untouched`.
---@param pair hh.Pair
---@param fetched hh.FetchedRef[]
---@return string? problem
function refs.examine(pair, fetched)
  local git = pair.checkout.git
  local own, failure = git:run({ "rev-parse", "--branches" }) or "", nil
  fiber.map(fetched, function(item)
    if item.kind == "branch" or item.kind == "notes" or item.kind == "ref" then
      local others = item.kind == "branch" and { "--not", "--branches", "HEAD" } or refs.NOT_OWN
      local count = tables.join({ "rev-list", "--count", "--ignore-missing", item.commit }, others, { "--" })
      local counted, problem = "0", nil ---@type string?, string?
      if not own:find(item.commit, 1, true) then
        counted, problem = git:run(count)
      end
      item.ahead = math.tointeger(tonumber(counted))
      failure = failure or problem
    elseif item.kind == "wip" and item.name == "wip" then
      item.untouched = git:run({ "rev-parse", item.commit .. "^{tree}" }) == pair.known.tree
    end
    return true
  end, Git.AT_ONCE)
  return failure
end

---@param git hh.Git
---@param commands string[] for `git update-ref --stdin`, which does all or none
---@return string? problem
local function update(git, commands)
  local args = { "update-ref", "--no-deref", "--create-reflog", "-m", "hh: fetch", "--stdin" }
  local named = git:with({ GIT_COMMITTER_NAME = "hh", GIT_COMMITTER_EMAIL = "hh@hh.invalid" })
  local problem = commands[1] and select(2, named:run(args, Git.lines(commands)))
  local is_locked = problem and problem:find("%.lock': File exists$") -- as a killed git leaves it
  return is_locked and problem .. ". If no git is at work there, delete that file" or problem
end

---Clears the way for `wanted`, and keeps what would be lost by that.
---@param git hh.Git
---@param remote string
---@param wanted table<string, string> commits by name
---@param ours table<string, string> likewise, from this sandbox's last fetch
---@param unread boolean some uncommitted work could not be read, so what came of it before is all that there is
---@return string[]? kept
---@return string? problem
local function make_room(git, remote, wanted, ours, unread)
  local format = "--format=%(objectname) %(refname:lstrip=3) %(authoremail) %(subject)"
  local listed, problem = git:run({ "for-each-ref", format, REMOTES .. remote })
  local staying, commands, kept = {}, {}, {}
  for _, id in pairs(wanted) do
    table.insert(staying, "^" .. id)
  end
  for id, name, author, subject in (listed or ""):gmatch("(%x+) (%S+) (%S*) ([^\n]*)") do
    local is_wip = author == offers.AUTHOR
    wanted[name] = wanted[name] or unread and is_wip and ours[name] == id and id or nil
    -- The room's uncommitted work and stashes come and go.
    local is_passing = is_wip or subject:find("^WIP on ") or subject:find("^On [^ ]+: ")
    local replaced = ours[name] == id and (wanted[name] or is_passing) or is_wip and subject == offers.UNTOUCHED
    if wanted[name] ~= id and not replaced then
      local others = { "--not", "--exclude=" .. REMOTES .. remote .. "/*", "--all" }
      if git:run(tables.join({ "rev-list", "-1", "--stdin" }, others), id .. "\n" .. Git.lines(staying)) ~= "" then
        table.insert(kept, ("%s-earlier/%s-%s"):format(remote, name, id:sub(1, 8)))
        table.insert(commands, ("update %s%s %s"):format(REMOTES, kept[#kept], id))
      end
    end
    commands[#commands + 1] = not wanted[name] and ("delete %s%s/%s"):format(REMOTES, remote, name) or nil
  end
  problem = problem or update(git, commands)
  return not problem and kept or nil, problem
end

---@param pair hh.Pair
---@param remote string
---@param fetched hh.FetchedRef[] whose objects have come
---@param unread boolean
---@return string[]? kept new names of what these replaced
---@return string? problem
function refs.record(pair, remote, fetched, unread)
  local git, wanted = pair.checkout.git, {}
  for _, item in ipairs(fetched) do
    wanted[item.ref:sub(#remote + 2)] = item.commit
  end
  local kept, problem = make_room(git, remote, wanted, pair.known.fetched or {}, unread)
  local commands = tables.map(tables.keys(wanted), function(name)
    return ("update %s%s/%s %s"):format(REMOTES, remote, name, wanted[name])
  end)
  problem = problem or update(git, commands)
  if problem then
    return nil, problem
  end
  pair:remember({ fetched = wanted })
  return kept
end

return refs
