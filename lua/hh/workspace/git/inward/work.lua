-- Makes trees of a repository's uncommitted work, with a copy of its index. The new objects stay outside it.
local Git = require("hh.workspace.git.git")
local config = require("hh.workspace.git.config")
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local lfs = require("hh.workspace.git.lfs")
local process = require("hh.async.process")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local uv = require("luv")

local ATTRIBUTES = { "filter", "text", "eol", "ident", "working-tree-encoding" }
local OUR_STAGE = "2" -- of a conflict in the index; 1 is the common ancestor, and 3 theirs
local WRITE_TREE = { "write-tree", "--missing-ok" } -- a sparse, partial clone lacks files of its own commit
local EXECUTABLE = tonumber("100", 8)

local work = {}

---@class hh.Uncommitted
---@field git hh.Git one that has the trees, and whose index is `tree`
---@field staged? string the index's tree; nil during a conflict
---@field tree string the working tree's, without ignored and private files
---@field large hh.LargeFile[] what the pointers of edited LFS files stand for
---@field filtered table<string, string[]> by filter: the files that stay as the index has them
---@field converted string[] files whose line endings or encoding git may have changed
---@field refused string[] files that git will not add

---Adds files to the index. One that git refuses stops it, so the list is halved until that one is alone.
---@param git hh.Git
---@param names string[]
---@param refused string[] which this adds to
---@return string? problem
local function add(git, names, refused)
  local args = { "update-index", "--add", "--remove", "--replace", "-z", "--stdin" }
  local result, problem = git:exec(args, Git.lines(names, "\0"))
  if result and result.code == 0 then
    for name in result.stderr:gmatch("Ignoring path ([^\n]*)") do
      table.insert(refused, name)
    end
  elseif not result or result.code ~= 128 or result.stderr:find("No space left") then
    return select(2, Git.outcome(result, problem))
  elseif #names == 1 then
    table.insert(refused, names[1])
  else
    local half = #names // 2
    return add(git, tables.head(names, half), refused) or add(git, table.move(names, half + 1, #names, 1, {}), refused)
  end
end

---Puts files into the index with other bytes than git would give them.
---@param git hh.Git
---@param names string[]
---@param files string[] for each, a file that has those bytes
---@return string? problem
local function add_as(git, names, files)
  local ids, problem =
    git:run({ "hash-object", "-w", "--no-filters", "--stdin-paths" }, Git.lines(tables.map(files, Git.quote)))
  local lines = {}
  for index, id in ipairs(Git.split(ids, "\n")) do
    local mode = (uv.fs_stat(git.top .. "/" .. names[index]) or { mode = 0 }).mode & EXECUTABLE ~= 0 and 755 or 644
    lines[index] = ("100%d %s\t%s"):format(mode, id, names[index])
  end
  return problem or select(2, git:run({ "update-index", "--replace", "-z", "--index-info" }, Git.lines(lines, "\0")))
end

---@param made hh.Uncommitted
---@param names string[] of files in Git LFS
---@param scratch string
---@return string? problem
local function add_large(made, names, scratch)
  local large, problem = lfs.clean(tables.map(names, function(name)
    return made.git.top .. "/" .. name
  end))
  local pointers = {}
  for index, file in ipairs(large or {}) do
    pointers[index] = ("%s/pointer-%d"):format(scratch, index)
    problem = problem or select(2, fs.write(pointers[index], file.pointer))
  end
  made.large = large or {}
  return problem or add_as(made.git, names, pointers)
end

---@param made hh.Uncommitted
---@param names string[]
---@param filters table<string, true>
---@param scratch string
---@return string? problem
local function add_all(made, names, filters, scratch)
  local git, plain, large = made.git, {}, {}
  local attributes, problem = git:attributes(names, ATTRIBUTES)
  if not attributes then
    return problem
  end
  local converts, share = config.is_on(git.config["core.autocrlf"]), fiber.sharing()
  for _, name in ipairs(names) do
    local path, filter = git.top .. "/" .. name, tables.at(attributes, name, "filter")
    local is_file = (uv.fs_lstat(path) or {}).type == "file"
    if is_file and not uv.fs_access(path, "R") then
      table.insert(made.refused, name)
    elseif is_file and filters[filter] then
      made.filtered[filter] = made.filtered[filter] or {}
      table.insert(made.filtered[filter], name)
    else
      table.insert(is_file and filter == "lfs" and large or plain, name)
      made.converted[#made.converted + 1] = is_file and not filter and (converts or attributes[name]) and name or nil
    end
    share()
  end
  return plain[1] and add(git, plain, made.refused) or large[1] and add_large(made, large, scratch) or nil
end

---@param git hh.Git
---@param names string[]
---@return string? problem
local function remove(git, names)
  return names[1] and select(2, git:run({ "update-index", "--force-remove", "-z", "--stdin" }, Git.lines(names, "\0")))
end

---@param checkout hh.Checkout
---@param found hh.WorkSurvey
---@param scratch string a folder for the new objects
---@return hh.Uncommitted?
---@return string? problem
function work.trees(checkout, found, scratch)
  local indexed, copy = checkout.git:with_new_index()
  local git, problem = indexed:aside(scratch)
  if git and fs.exists(git.git_dir .. "/index") then
    -- With its time, by which git knows the files that may have changed in the same instant.
    problem = select(2, process.output({ "cp", "-p", "--", git.git_dir .. "/index", copy }))
  end
  if problem or not git then
    return nil, problem
  end
  local made = { git = git, staged = git:run(WRITE_TREE), large = {}, filtered = {}, converted = {}, refused = {} }
  local names = tables.join(found.edited, found.untracked)
  if made.staged and not (names[1] or found.deleted[1]) then
    made.tree = made.staged
    return made
  end
  -- Deletions go first, since a folder may have taken a file's place.
  problem = remove(git, found.deleted) or add_all(made, names, checkout:filters(), scratch)
  if not (problem or made.staged) then -- of a conflict in a file that was not added, our side goes in
    local ours = {}
    for entry, stage, name in (git:run({ "ls-files", "-zu" }) or ""):gmatch("(%d+ %x+) ([123])\t([^\0]+)") do
      ours[name] = stage == OUR_STAGE and entry or ours[name] or entry
    end
    local lines = tables.map(tables.keys(ours), function(name)
      return ours[name] .. "\t" .. name
    end)
    problem = select(2, git:run({ "update-index", "-z", "--index-info" }, Git.lines(lines, "\0")))
  end
  if not problem then
    made.tree, problem = git:run(WRITE_TREE)
  end
  return made.tree and made or nil, problem
end

---@class hh.HiddenFiles what the index tells git not to look at
---@field assumed string[] by --assume-unchanged
---@field skipped string[] by --skip-worktree, as a sparse checkout does
---@field absent string[] those skipped that are not there
---@field edited string[] those that differ from the index all the same

---@param checkout hh.Checkout
---@param found hh.WorkSurvey
---@return hh.HiddenFiles
function work.hidden(checkout, found)
  local hidden, present, share = { assumed = {}, skipped = {}, absent = {}, edited = {} }, {}, fiber.sharing()
  for flag, entry, name in found.index:gmatch("%f[^\0]([Shs]) (%d+ %x+) 0\t([^\0]+)") do
    hidden.assumed[#hidden.assumed + 1] = flag ~= "S" and name or nil
    hidden.skipped[#hidden.skipped + 1] = flag ~= "h" and name or nil
    if uv.fs_lstat(checkout.top .. "/" .. name) then
      table.insert(present, entry .. "\t" .. name)
    elseif flag ~= "h" then
      table.insert(hidden.absent, name)
    end
    share()
  end
  if present[1] then
    local git = checkout.git:with_new_index()
    git:run({ "update-index", "-z", "--index-info" }, Git.lines(present, "\0"))
    hidden.edited = Git.split(git:run({ "ls-files", "-zm" }))
  end
  return hidden
end

---@param made hh.Uncommitted whose index this changes
---@param absent string[]
---@return string? tree the working tree's without those files
---@return string? problem
function work.without(made, absent)
  if not absent[1] then
    return made.tree
  end
  local problem = remove(made.git, absent)
  if problem then
    return nil, problem
  end
  return made.git:run(WRITE_TREE)
end

---git stores a text file with other line endings than it may have. A new or edited one should arrive as it is.
---@param made hh.Uncommitted
---@return string? tree of those files, byte for byte; nil if there are none
function work.exact(made)
  local args = { "diff-tree", "-r", "-z", "--name-only", made.staged, made.tree }
  local changed = made.staged and made.converted[1] and Git.split(made.git:run(args)) or {}
  local names, git = tables.except(made.converted, tables.except(made.converted, changed)), made.git:with_new_index()
  return names[1] and not add_as(git, names, names) and git:run(WRITE_TREE) or nil
end

---Some settings have git write CRLF, but leave alone a file that was made with LF, such as a script.
---@param checkout hh.Checkout
---@return string[] such files
function work.unconverted(checkout)
  local values = checkout.git.config
  if values["core.eol"] == "crlf" or values["core.autocrlf"] ~= "input" and config.is_on(values["core.autocrlf"]) then
    return text.matches(checkout.git:run({ "ls-files", "-z", "--eol" }), "%f[^\0]i/lf +w/lf [^\t]*\t([^\0]+)")
  end
  return {}
end

return work
