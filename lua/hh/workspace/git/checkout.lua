-- A repository on the host, as it is now: its HEAD, refs and rules. Nothing here writes to it.
local Git = require("hh.workspace.git.git")
local config = require("hh.workspace.git.config")
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local uv = require("luv")

local RULES_BYTES = 1024 * 1024

---@class hh.Checkout
---@field top string its working tree
---@field git hh.Git
---@field format "sha1"|"sha256"
---@field objects string the folder of them
---@field private at? table<integer, string?> what `head` found
local Checkout = {}
Checkout.__index = Checkout

---@param git hh.Git
---@return string? problem
local function check_work_tree(git)
  local elsewhere = git.git_dir == git.common and git.own["core.worktree"]
  if git.git_dir == git.common and config.is_on(git.own["core.bare"]) then
    return "it has no working tree; clone it"
  elseif
    elsewhere and uv.fs_realpath(elsewhere:find("^/") and elsewhere or git.git_dir .. "/" .. elsewhere) ~= git.top
  then
    return "its git config puts the working tree somewhere else"
  end
end

---The repository that a folder belongs to. A subfolder in which it tracks nothing is not part of it:
---otherwise a repository of dotfiles would bring the whole home folder along. Close it after use.
---@param folder string
---@return hh.Checkout? nil without a problem, for a folder that is no repository
---@return string? problem
function Checkout.find(folder)
  local git, problem = Git.open(folder)
  if not git then
    return nil, problem
  end
  problem = check_work_tree(git)
  if problem or git.top ~= uv.fs_realpath(folder) and git:run({ "ls-files" }) == "" then
    local _ <close> = git
    return nil, problem
  end
  git.folder = git.top
  local format = git.own["extensions.objectformat"] or "sha1"
  local fields = { top = git.top, git = git, format = format, objects = git.common .. "/objects" }
  return setmetatable(fields, Checkout), nil
end

function Checkout:__close()
  local _ <close> = self.git
end

---What its clones are known by. Neither mark gives its path away.
---@return string by_path which another repository in its place has too
---@return string by_inode which lasts through a move
function Checkout:marks()
  local stat = assert(uv.fs_stat(self.objects))
  local inode = ("%d %d %d"):format(stat.ino, stat.birthtime.sec, stat.birthtime.nsec)
  return text.digest(self.objects, 8), text.digest(inode, 8)
end

---@return string? commit nil before the first
---@return string? ref the branch; nil if HEAD is detached
---@return string? tree the commit's
function Checkout:head()
  self.at = self.at or self.git:each({ "rev-parse", "HEAD", "HEAD^{tree}", "--" }, { "symbolic-ref", "-q", "HEAD" })
  local commit, tree = (self.at[1] or ""):match("^(%x+)\n(%x+)")
  return commit, self.at[2], tree
end

---@class hh.Refs
---@field ids table<string, string> by full name
---@field links table<string, string> what each symbolic one, such as origin/HEAD, stands for

---The refs that go into a clone. The stash stays behind, and so does what rooms brought.
---@return hh.Refs?
---@return string? problem
function Checkout:refs()
  local kinds = { "refs/heads", "refs/tags", "refs/remotes", "refs/notes", "refs/replace" }
  local heading <close> = fiber.spawn(self.head, self) -- whoever wants these wants that next
  local said, problem =
    self.git:run(tables.join({ "for-each-ref", "--format=%(objectname) %(refname) %(symref)" }, kinds))
  local refs = { ids = {}, links = {} }
  for id, name, target in (said or ""):gmatch("(%x+) ([^ ]+) ([^\n]*)") do
    if not (name:find("^refs/remotes/hh%-") or name:find("^refs/remotes/host/")) then
      refs[target == "" and "ids" or "links"][name] = target == "" and id or target
    end
  end
  heading:join()
  return said and refs, problem
end

---A stranger's repository could name any file of the owner's, by a link or in its config, to have it copied in.
---@private
---@param path string
---@param trusted? boolean the owner named it
---@return string[] lines
function Checkout:read_lines(path, trusted)
  local real = uv.fs_realpath(path) or ""
  local stat = uv.fs_stat(real)
  local is_own = trusted or real:find(self.top .. "/", 1, true) == 1 or real:find(self.git.common .. "/", 1, true) == 1
  local is_read = is_own and stat and stat.type == "file" and stat.size <= RULES_BYTES
  return Git.split(text.decode(is_read and fs.read(real) or ""), "\n\0")
end

---The rules that git keeps outside the working tree.
---@return table<"exclude"|"attributes"|"global-attributes"|"sparse-checkout"|"shallow", string[]> lines
function Checkout:rules()
  local git = self.git
  ---@param key "core.excludesfile"|"core.attributesfile"
  local function named_by(key)
    return self:read_lines(git:rules_file(key), not git.own[key])
  end
  return {
    exclude = tables.join(named_by("core.excludesfile"), self:read_lines(git.common .. "/info/exclude")),
    attributes = self:read_lines(git.common .. "/info/attributes"),
    ["global-attributes"] = named_by("core.attributesfile"),
    ["sparse-checkout"] = self:read_lines(git.git_dir .. "/info/sparse-checkout"),
    shallow = self:read_lines(git.common .. "/shallow"),
  }
end

---@return table<string, true> the filters that the owner's git would run, but for LFS
function Checkout:filters()
  local names = {}
  for key in pairs(self.git.config) do
    names[key:match("^filter%.(.+)%.[^.]+$") or "lfs"] = true
  end
  names.lfs = nil
  return names
end

---@param path string
---@return boolean whether a repository is there, and no link leads to it
function Checkout:has_nested(path)
  local full = self.top .. "/" .. path
  return uv.fs_realpath(full) == full and fs.exists(full .. "/.git")
end

return Checkout
