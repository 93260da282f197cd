-- Looks at the files in fetched work that belong to a filter. hh runs none in the sandbox but LFS, so a file that
-- should be encrypted, say, is as it was typed, and must stay there. For LFS, pointers get their content.
local Git = require("hh.workspace.git.git")
local fiber = require("hh.async.fiber")
local lfs = require("hh.workspace.git.lfs")
local refs = require("hh.workspace.git.outward.refs")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local withhold = require("hh.workspace.git.outward.withhold")

local SECONDS, WITHHOLD_SECONDS = 120, 120
local MOST_REMEMBERED = 1000

local filters = {}

---@alias hh.ChangedFile { commit: string, blob: string, path: string, filter?: string }

---@param git hh.Git
---@param tips string[]
---@return hh.ChangedFile[]? each version of a file in the commits that the owner has not taken, newest first
---@return string? problem
local function changed_in(git, tips)
  local commits, problem =
    git:run(tables.join({ "rev-list", "--stdin", "--date-order" }, refs.NOT_OWN), Git.lines(tips))
  local said = commits
  if commits and commits ~= "" then
    said, problem =
      git:run({ "diff-tree", "--stdin", "-r", "-c", "-z", "--root", "--no-abbrev", "--raw" }, commits .. "\n")
  end
  local changed, fields, index, commit = {}, Git.split(said), 1, ""
  local share = fiber.sharing()
  while fields[index] do
    local mode, blob = fields[index]:match("^:.* (%d%d%d%d%d%d) .-(%x+) %u+$")
    commit, index = mode and commit or fields[index], index + (mode and 2 or 1)
    share()
    if mode and mode:find("^100") and not Git.is_empty_blob(blob) then
      table.insert(changed, { commit = commit, blob = blob, path = fields[index - 1] })
    end
  end
  return said and changed, problem
end

---@param git hh.Git
---@param tip? string the working tree by default
---@return string? lines of its .gitattributes files that name a filter; nil if it surely has none
local function filter_rules(git, tip)
  local args = tables.join({ "grep", "-F", "filter=" }, { tip }, { "--", ":(glob)**/.gitattributes" })
  local result = git:exec(args)
  if result and result.code == 0 then
    return (result.stdout:gsub(tip or "^", ""))
  end
  return not (result and result.code == 1 and result.stderr == "") and (tip or "") or nil
end

---@param checkout hh.Checkout
---@return boolean whether the owner's own attributes may give a file a filter
local function has_filters(checkout)
  local rules = checkout:rules()
  local outside = table.concat(tables.join(rules.attributes, rules["global-attributes"]))
  return (next(checkout:filters()) or outside:find("filter=") or filter_rules(checkout.git)) ~= nil
end

---@param checkout hh.Checkout
---@param tips string[]
---@return hh.ChangedFile[]? those that have a filter, by the owner's attributes or by those of any of the tips
---@return string? problem
local function filtered_in(checkout, tips)
  local git, by_rules, paths = checkout.git, {}, {}
  local asking <close> = fiber.spawn(has_filters, checkout)
  local rules = fiber.map(tips, function(tip)
    return filter_rules(git, tip) or false
  end, Git.AT_ONCE)
  for index, tip in ipairs(tips) do
    by_rules[rules[index]] = tip
  end
  by_rules[false] = nil
  if not (asking:join() or next(by_rules)) then
    return {}
  end
  local changed, problem = changed_in(git, tips)
  for _, file in ipairs(changed or {}) do
    paths[file.path] = true
  end
  paths = tables.keys(paths)
  local found, cause = git:attributes(paths, { "filter" })
  problem = problem or cause
  for _, tip in pairs(paths[1] and by_rules or {}) do
    local indexed = git:with_new_index()
    problem = problem or select(2, indexed:run({ "read-tree", tip }))
    local more, fault = indexed:attributes(paths, { "filter" }, true)
    found, problem = tables.merge(more, found), problem or fault
  end
  changed = tables.filter(changed or {}, function(file)
    file.filter = tables.at(found, file.path, "filter")
    return file.filter
  end)
  return not problem and changed or nil, problem
end

---@param git hh.Git
---@param raw hh.ChangedFile[]
---@return table<string, string[]> paths by filter, without those that the owner has copied home
local function still_away(git, raw)
  local paths, seen = {}, {}
  for _, file in ipairs(raw) do
    if not seen[file.path] and git:run({ "hash-object", "--no-filters", "--", file.path }) ~= file.blob then
      paths[file.filter] = paths[file.filter] or {}
      table.insert(paths[file.filter], file.path)
    end
    seen[file.path] = true
  end
  for _, list in pairs(paths) do
    table.sort(list)
  end
  return paths
end

---Takes the files that skipped their filter out of what was fetched.
---@param pair hh.Pair
---@param fetched hh.FetchedRef[]
---@param raw hh.ChangedFile[]
---@return table<string, string[]>? paths by filter
---@return string? problem
function filters.withhold(pair, fetched, raw)
  if not raw[1] then
    return {}
  end
  return fiber.timeout(WITHHOLD_SECONDS, function()
    local done, problem = fiber.try(withhold, pair.checkout.git, fetched, raw)
    problem = not done and tostring(problem) or refs.examine(pair, fetched)
    return not problem and still_away(pair.checkout.git, raw) or nil, problem
  end)
end

---@param pair hh.Pair
---@param raw hh.ChangedFile[] those that a fetch has left out, and so each later one must
function filters.remember(pair, raw)
  if raw[1] then
    pair:remember({ withheld = tables.pluck(tables.head(raw, MOST_REMEMBERED), "blob") })
  end
end

---The room may have moved a file that the owner's git made, or taken it from another commit, as a revert does.
---One that was left out before stays out, even if the owner has it by now, or its commits would come again with other ids.
---@param pair hh.Pair
---@param files hh.ChangedFile[]
---@return hh.ChangedFile[] those that the room wrote
local function written_in_room(pair, files)
  local git, withheld = pair.checkout.git, tables.set(pair.known.withheld or {})
  local function without(listing, pattern)
    local own = tables.set(text.matches(listing, pattern))
    return tables.filter(files, function(file)
      return withheld[file.blob] or not own[file.blob]
    end)
  end
  files = without(files[1] and git:run({ "ls-files", "-zs" }), "%d+ (%x+) 0\t[^\0]*")
  local paths = tables.map(files, function(file)
    return not (withheld[file.blob] or file.path:find("[\r\n]")) and ":(literal)" .. file.path or nil
  end)
  local history = { "rev-list", "--objects", "--full-history", "--exclude=refs/remotes/hh-*", "--all", "--stdin" }
  local stdin = "--\n" .. Git.lines(tables.keys(tables.set(paths)))
  return without(paths[1] and fiber.timeout(SECONDS, git.run, git, history, stdin), "(%x+)[^\n]*")
end

---@class hh.Filtered
---@field raw hh.ChangedFile[] those that did not pass through their filter
---@field lacking string[] LFS files whose content did not come
---@field problem? string why not

---@param pair hh.Pair
---@param fetched hh.FetchedRef[] whose objects have come
---@return hh.Filtered?
---@return string? problem
function filters.check(pair, fetched)
  local git, tips, untouched = pair.checkout.git, {}, {}
  for _, item in ipairs(fetched) do
    untouched[item.commit] = untouched[item.commit] or item.untouched
    tips[item.commit] = tips[item.commit] or item.ahead ~= 0 and item.kind ~= "notes" or nil
  end
  tips = tables.keys(tips)
  if not tips[1] then
    return { raw = {}, lacking = {} }
  end
  -- A small pack can hold trees that unfold without end.
  local changed, problem = fiber.timeout(SECONDS, filtered_in, pair.checkout, tips)
  if not changed then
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
    raw[#raw + 1] = not (pointers[file.blob] or untouched[file.commit]) and file or nil
  end
  problem = lfs.fetch(pair, large)
  for _, file in ipairs(changed) do
    lacking[file.path] = lacking[file.path] or pointers[file.blob] and not lfs.has(git, pointers[file.blob]) or nil
  end
  return { raw = written_in_room(pair, raw), lacking = tables.keys(lacking), problem = problem }
end

return filters
