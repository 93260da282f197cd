-- Looks at the files in fetched work that belong to a filter. hh runs none in the sandbox but LFS, so a file that
-- should be encrypted, say, comes home as it was typed. For LFS, the content that pointers stand for is fetched.
local Git = require("hh.workspace.git.git")
local lfs = require("hh.workspace.git.lfs")
local refs = require("hh.workspace.git.outward.refs")
local tables = require("hh.util.tables")

local EMPTY_BLOBS = {
  e69de29bb2d1d6434b8b29ae775ad8c2e48c5391 = true,
  ["473a0f4c3be8a93681a267e3b1e9a7dcda1185436fe141f7749120a303721813"] = true,
}

local filters = {}

---@alias hh.ChangedFile { commit: string, blob: string, path: string, filter?: string }

---@param git hh.Git
---@param tips string[]
---@return hh.ChangedFile[]? each version of a file in the commits that the owner has not taken
---@return string? problem
local function changed_in(git, tips)
  local commits, problem = git:run(tables.join({ "rev-list", "--stdin" }, refs.NOT_OWN), Git.lines(tips))
  local said = commits
  if commits and commits ~= "" then
    said, problem =
      git:run({ "diff-tree", "--stdin", "-r", "-c", "-z", "--root", "--no-abbrev", "--raw" }, commits .. "\n")
  end
  local changed, fields, index, commit = {}, Git.split(said), 1, ""
  while fields[index] do
    local mode, blob = fields[index]:match("^:.* (%d%d%d%d%d%d) .-(%x+) %u+$")
    commit, index = mode and commit or fields[index], index + (mode and 2 or 1)
    if mode and mode:find("^100") and not EMPTY_BLOBS[blob] then
      table.insert(changed, { commit = commit, blob = blob, path = fields[index - 1] })
    end
  end
  return said and changed, problem
end

---Gives each file its filter, by the owner's attributes or by those of any of the tips.
---@param git hh.Git
---@param tips string[]
---@param changed hh.ChangedFile[]
---@return string? problem
local function assign(git, tips, changed)
  local paths = {}
  for _, file in ipairs(changed) do
    paths[file.path] = true
  end
  paths = tables.keys(paths)
  local found, problem = git:attributes(paths, { "filter" })
  local seen = {}
  for _, tip in ipairs(found and paths[1] and tips or {}) do
    local args = { "grep", "-F", "filter=", tip, "--", ":(glob)**/.gitattributes" }
    local result = git:exec(args)
    local rules = result and result.code == 0 and result.stdout:gsub(tip, "") or tip
    if not (result and result.code == 1 or seen[rules]) then
      local indexed = git:with_new_index()
      problem = problem or select(2, indexed:run({ "read-tree", tip }))
      local more, cause = indexed:attributes(paths, { "filter" }, true)
      seen[rules], found, problem = true, tables.merge(more, found), problem or cause
    end
  end
  for _, file in ipairs(changed) do
    file.filter = tables.at(found, file.path, "filter")
  end
  return problem
end

---@param git hh.Git
---@param fetched hh.FetchedRef[]
---@param raw hh.ChangedFile[]
---@return table<string, string[]> paths by filter
local function mark_unfiltered(git, fetched, raw)
  local index, commits, paths = raw[1] and git:run({ "ls-files", "-zs" }) or "", {}, {}
  for _, file in ipairs(raw) do
    if not index:find(("%s 0\t%s\0"):format(file.blob, file.path), 1, true) then -- that one the owner's git made
      paths[file.filter] = paths[file.filter] or {}
      commits[file.commit], paths[file.filter][file.path] = true, true
    end
  end
  for _, item in ipairs(next(commits) and fetched or {}) do
    local own = git:run(tables.join({ "rev-list", item.commit }, refs.NOT_OWN))
    item.unfiltered = not own
      or tables.first(Git.split(own, "\n"), function(id)
        return commits[id]
      end) ~= nil
      or nil
  end
  for filter, set in pairs(paths) do
    paths[filter] = tables.keys(set)
  end
  return paths
end

---@class hh.Filtered
---@field unfiltered table<string, string[]> by filter: the files that did not pass through it
---@field lacking string[] LFS files whose content did not come
---@field problem? string why not

---Marks the refs that have unfiltered files.
---@param pair hh.Pair
---@param fetched hh.FetchedRef[] whose objects have come
---@return hh.Filtered?
---@return string? problem
function filters.check(pair, fetched)
  local git, tips = pair.checkout.git, {}
  for _, item in ipairs(fetched) do
    tips[item.commit] = tips[item.commit] or item.ahead ~= 0 and item.kind ~= "notes" or nil
  end
  tips = tables.keys(tips)
  if not tips[1] then
    return { unfiltered = {}, lacking = {} }
  end
  local changed, problem = changed_in(git, tips)
  problem = problem or changed and assign(git, tips, changed)
  if problem or not changed then
    return nil, problem
  end
  local blobs = tables.map(changed, function(file)
    return file.filter == "lfs" and file.blob or nil
  end)
  local pointers, cause = lfs.pointers(git, blobs)
  if not pointers then
    return nil, cause
  end
  local large, raw, lacking = {}, {}, {}
  for _, file in ipairs(changed) do
    large[#large + 1] = pointers[file.blob]
    raw[#raw + 1] = file.filter and not pointers[file.blob] and file or nil
  end
  problem = lfs.fetch(pair, large)
  for _, file in ipairs(changed) do
    lacking[file.path] = lacking[file.path] or pointers[file.blob] and not lfs.has(git, pointers[file.blob]) or nil
  end
  return { unfiltered = mark_unfiltered(git, fetched, raw), lacking = tables.keys(lacking), problem = problem }
end

return filters
