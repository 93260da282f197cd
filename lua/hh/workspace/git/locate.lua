-- Finds the repository that a folder of the host belongs to, without git, which would read its config to do so.
local fs = require("hh.util.fs")
local paths = require("hh.util.paths")
local uv = require("luv")

local POINTER_BYTES = 8192

---@class hh.GitPlace
---@field top string the working tree
---@field git_dir string has HEAD and the index
---@field common string has the objects, refs and config; another folder than `git_dir` for a linked worktree

---@param file string one whose line is a path, absolute or from the file's folder
---@param lead string a pattern for what comes before the path
---@return string? folder
local function follow(file, lead)
  local stat = uv.fs_stat(file)
  local said = stat and stat.type == "file" and stat.size <= POINTER_BYTES and fs.read(file) or ""
  local path = said:match("^" .. lead .. "([^\r\n]+)")
  return path and uv.fs_realpath(path:find("^/") and path or paths.parent(file) .. "/" .. path) or nil
end

---@param git_dir string
---@return string? common nil if it is no repository's folder
local function common_of(git_dir)
  local common = follow(git_dir .. "/commondir", "") or git_dir
  local is_whole = fs.exists(git_dir .. "/HEAD") and fs.exists(common .. "/objects") and fs.exists(common .. "/refs")
  return is_whole and common or nil
end

---Like git, it looks upwards as far as the file system goes.
---@param folder string
---@return hh.GitPlace? nil without a problem, if the folder is in no repository
---@return string? problem
return function(folder)
  local top = uv.fs_realpath(folder)
  local start = top and uv.fs_stat(top)
  if not (top and start) then
    return nil, "the folder is not there"
  end
  while (uv.fs_stat(top) or {}).dev == start.dev do
    local entry = top .. "/.git"
    local is_pointer = (uv.fs_stat(entry) or {}).type == "file"
    local git_dir = is_pointer and follow(entry, "gitdir: ") or uv.fs_realpath(entry)
    local common = git_dir and common_of(git_dir)
    if git_dir and common then
      return { top = top, git_dir = git_dir, common = common }
    elseif is_pointer then
      return nil, ("%s leads to no repository. If that has moved, `git worktree repair` mends it"):format(entry)
    elseif common_of(top) then
      return nil, "it has no working tree; clone it"
    elseif top == "/" then
      break
    end
    top = paths.parent(top)
  end
end
