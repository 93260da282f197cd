-- Makes the git repositories in a pulled copy safe to use on the host. Their hooks and config name
-- programs that git would run, so those stay only under names that git does not read.
local fs = require("hh.util.fs")
local process = require("hh.async.process")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local uv = require("luv")

local SUFFIX = ".from-sandbox"
local UNSAFE = { "config", "config.worktree", "hooks", "commondir", "rebase-merge" } -- the last has `exec` lines
local CONFIG_BYTES = 1024 * 1024

---A config that has only what git needs to read the repository.
---@param path string the sandbox's
---@return string
local function minimal_config(path)
  local stat = assert(uv.fs_lstat(path))
  local old = (stat.type == "file" and stat.size <= CONFIG_BYTES and fs.read(path) or ""):lower()
  local extensions = tables.filter({ "objectformat = sha256", "refstorage = reftable" }, function(line)
    return old:find(line, 1, true)
  end)
  local lines = { "[core]", "repositoryformatversion = " .. (extensions[1] and 1 or 0) }
  lines = tables.join(lines, { old:match("bare = true") }, { extensions[1] and "[extensions]" }, extensions)
  return table.concat(lines, "\n") .. "\n"
end

---@param folder string one that has a HEAD
---@return boolean? changed
---@return string? problem
local function rename_unsafe_files(folder)
  ---@param name string
  local function has(name)
    return uv.fs_lstat(folder .. "/" .. name) ~= nil
  end
  if not (has("commondir") or has("objects") and has("refs")) then
    return false
  end
  local config, unsafe = has("config") and minimal_config(folder .. "/config"), tables.filter(UNSAFE, has)
  for _, name in ipairs(unsafe) do
    local path = folder .. "/" .. name
    fs.remove(path .. SUFFIX)
    local moved, problem = uv.fs_rename(path, path .. SUFFIX)
    if not moved then
      return nil, problem
    end
  end
  if config then
    return fs.write(folder .. "/config", config)
  end
  return unsafe[1] ~= nil
end

---git knows a repository by what a folder holds, whatever its name is.
---@param staging string a folder that nobody else writes
---@return integer? repositories how many were changed
---@return string? problem
return function(staging)
  local result, problem = process.run({ "find", staging, "-iname", "HEAD", "-printf", "%h\\0" })
  local listed, cause = process.succeeded(result, problem)
  if not (result and listed) or result.truncated then
    return nil, cause or "it holds too many repositories"
  end
  local folders, count = text.matches(listed, "[^\0]+"), 0
  table.sort(folders, function(a, b)
    return #a > #b -- inner ones first, which a rename would move
  end)
  for _, folder in ipairs(folders) do
    local changed, fault = rename_unsafe_files(folder)
    if fault then
      return nil, fault
    end
    count = count + (changed and 1 or 0)
  end
  return count
end
