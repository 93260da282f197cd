-- The way out: brings all git work in a sandbox to the project, under refs/remotes/hh-ROOM/, or names what it cannot.
local Git = require("hh.workspace.git.git")
local fiber = require("hh.async.fiber")
local filters = require("hh.workspace.git.outward.filters")
local inside = require("hh.workspace.git.inside")
local kinship = require("hh.workspace.git.kinship")
local names = require("hh.workspace.git.names")
local receive = require("hh.workspace.git.outward.receive")
local refs = require("hh.workspace.git.outward.refs")
local strays = require("hh.workspace.git.outward.strays")
local summary = require("hh.workspace.git.outward.summary")
local survey = require("hh.workspace.git.inward.survey")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local PULL = "/sbx pull copies files."
local REFILTER = "The commits came without them. Copy each with /sbx pull, and your `git add` filters it."

-- For each kind in an offer's `left`: a phrase for it, and what the owner can do.
local LEFT = {
  { "file", "files that git cannot add or the shared shell cannot read (%s)", PULL },
  { "hidden", "edits that git was told not to look at (%s)", PULL },
  { "operation", "the state of an unfinished %s", "Its commits and files did come." },
  { "worktree", "worktrees that are closed to the shared shell (%s)", "Commit there, and fetch again." },
  { "ref", "refs that lead to no commit, or are too many (%s)", "Put what you need on a branch." },
}

---@class hh.Fetched
---@field folder string the repository on the host
---@field branches hh.FetchedRef[] by name, then detached HEADs
---@field wip? hh.FetchedRef the uncommitted work
---@field others hh.FetchedRef[] stashes, tags, notes, other refs, and other uncommitted work
---@field unfiltered table<string, string[]> by filter: the files that did not pass through it, and so did not come
---@field kept string[] new names of what these replaced
---@field left string[] a phrase for each piece of work that did not come
---@field warnings string[] the same as sentences, with what to do
---@field dirty boolean uncommitted work of the owner's went in
---@field unborn boolean the owner's branch has no commit yet
---@field nested hh.Fetched[] of submodules
---@field text? string what is new and how to merge it, if anything is

---@param fetched hh.Fetched
---@param phrase string
---@param cure string
local function leave(fetched, phrase, cure)
  table.insert(fetched.left, phrase)
  table.insert(fetched.warnings, ("NOT fetched: %s. %s"):format(phrase, cure))
end

---@param pair hh.Pair
---@return string words that name a submodule
local function within(pair)
  return pair.prefix ~= "" and " in " .. text.brief(pair.prefix:sub(1, -2), 200) or ""
end

---@param fetched hh.Fetched
---@param pair hh.Pair
---@param offer hh.Offer
local function note_left(fetched, pair, offer)
  local where = within(pair)
  for _, folder in ipairs(offer.left.uncommitted) do
    local first = offer.said:match("[^\n]+") or "Killed"
    local is_full = offer.said:find("No space left on device", 1, true) or offer.said:find("quota exceeded", 1, true)
    local cause = is_full and "the sandbox's disk is full" or first:find("Killed") and "git was killed" or first
    local place = folder ~= "" and " in " .. text.brief(folder, 200) or where
    leave(fetched, ("the uncommitted work%s (%s)"):format(place, text.brief(cause, 200)), PULL)
  end
  for _, kind in ipairs(LEFT) do
    local list = offer.left[kind[1]]
    if list[1] then
      leave(fetched, kind[2]:format(text.list(list)) .. where, kind[3])
    end
  end
end

---@param pair hh.Pair
---@param accepted table<hh.Kinship, boolean>
---@return hh.Fetched?
---@return string? problem
local function fetch_one(pair, accepted)
  local remote, verdict = names.remote(pair.sandbox.room.name), nil
  local offer, problem = receive(pair, function(source)
    verdict = kinship.of(pair, source)
    return not accepted[verdict] and kinship.refusal(verdict) or nil
  end)
  if not offer then
    return nil, problem
  end
  local items = refs.of(remote, offer)
  problem = refs.examine(pair, items)
  if problem then
    return nil, problem
  end
  local filtered, cause = filters.check(pair, items)
  if not filtered then
    for _, item in ipairs(items) do
      item.unchecked = true
    end
    filtered = { raw = {}, lacking = {} }
  end
  local unfiltered, failure = filters.withhold(pair, items, filtered.raw)
  if not unfiltered then
    return nil, ("the files that skipped their filter could not be left out (%s)"):format(failure)
  end
  local commit = pair.checkout:head()
  if verdict ~= "unknown" and pair.known.source ~= offer.source then
    pair.known = { source = offer.source, head = commit, fetched = pair.known.fetched }
  end
  -- A git that is killed while it changes refs leaves their locks behind.
  local kept, fault = fiber.shield(refs.record, pair, remote, items, offer.left.uncommitted[1] ~= nil)
  if not kept then
    return nil, fault
  end
  filters.remember(pair, filtered.raw)
  local fetched = { folder = pair.checkout.top, branches = {}, others = {}, kept = kept, left = {}, warnings = {} }
  fetched.unfiltered, fetched.nested = unfiltered, {}
  fetched.dirty, fetched.unborn = pair.known.dirty == true, not commit
  for _, item in ipairs(items) do
    if item.kind == "wip" and item.name == "wip" then
      fetched.wip = item
    else
      table.insert(item.kind == "branch" and fetched.branches or fetched.others, item)
    end
  end
  note_left(fetched, pair, offer)
  for _, filter in ipairs(tables.keys(unfiltered)) do
    local phrase = "the changes to %s%s, which did not pass through the filter %s"
    leave(fetched, phrase:format(text.list(unfiltered[filter]), within(pair), text.brief(filter, 100)), REFILTER)
  end
  if cause then
    local cure = "hh could not tell which files skipped a filter, so look for those before you merge."
    leave(fetched, ("any LFS content (%s)"):format(cause), cure)
  elseif filtered.lacking[1] then
    local why = filtered.problem and text.brief(filtered.problem, 200) or "the sandbox does not have it"
    leave(fetched, "the LFS content of " .. text.list(filtered.lacking), ("Only pointers came: %s."):format(why))
  end
  return fetched
end

---Fetches one repository, and those inside it.
---@param pair hh.Pair
---@param accepted table<hh.Kinship, boolean>
---@param done table<string, true> gets the folder of each clone that was fetched, or named
---@return hh.Fetched?
---@return string? problem
local function fetch_all(pair, accepted, done)
  local git = pair.checkout.git
  local listing <close> = fiber.spawn(git.each, git, { "ls-files", "-zs" }, { "ls-files", "-zo", "--exclude-standard" })
  local heading <close> = fiber.spawn(pair.checkout.head, pair.checkout)
  local fetched, problem = fetch_one(pair, accepted)
  heading:join()
  if not fetched then
    return nil, problem
  end
  done[pair.place] = true
  local listed, unlisted = listing:join()
  if unlisted then
    leave(fetched, ("submodules (%s)"):format(unlisted), "Fetch again.")
  end
  for _, path in ipairs((survey.repositories(pair.checkout, listed[1] or "", Git.split(listed[2])))) do
    local nested <close>, fault = pair:nested(path)
    if nested then
      fetched.nested[#fetched.nested + 1], fault = fetch_all(nested, { clone = true, related = true }, done)
    end
    if fault and not fault:find(inside.GONE, 1, true) then
      done[pair.place .. "/" .. path] = true
      leave(fetched, ("%s (%s)"):format(text.brief(pair.prefix .. path, 200), fault), PULL)
    end
  end
  return fetched
end

---@param pair hh.Pair
---@param only_clone? boolean refuse a repository that was not cloned from this one, even if it is no other project's
---@return hh.Fetched?
---@return string? problem
return function(pair, only_clone)
  local searching <close> = fiber.spawn(strays.find, pair.sandbox)
  local done = {}
  local fetched, problem = fetch_all(pair, { clone = true, related = not only_clone, unknown = not only_clone }, done)
  if not fetched then
    return nil, problem
  end
  local found, cause = searching:join()
  local folders = strays.with_work(found or {}, done, pair.checkout.git)
  if not found then
    leave(fetched, ("any work in other repositories (%s)"):format(cause), "Fetch again.")
  elseif folders[1] then
    local inner = pair.place .. "/"
    folders = tables.map(folders, function(folder)
      return folder:find(inner, 1, true) == 1 and folder:sub(#inner + 1) or folder
    end)
    local cure = "Push it to a branch of the workspace, or copy it with /sbx pull."
    leave(fetched, ("the work in other repositories (%s)"):format(text.list(folders)), cure)
  end
  fetched.text = summary.of(fetched)
  return fetched
end
