-- A repository on the host, as it is now: where its parts are, and what of it goes into a sandbox.
-- Nothing here writes to it.
local Git = require("hh.workspace.git.git")
local fs = require("hh.util.fs")
local process = require("hh.async.process")
local sys = require("hh.core.sys")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local uv = require("luv")

---@class hh.Checkout
---@field top string its working tree
---@field git hh.Git
---@field format "sha1"|"sha256"
---@field objects string the paths of these three
---@field index string
---@field shallow string
---@field filters string[] the names of those that its config has, such as "lfs"; none is run
---@field remotes table<string, string> addresses by name, without credentials
---@field private at? table<integer, string?> what `head` found
---@field partial boolean it lacks objects that its remote has
local Checkout = {}
Checkout.__index = Checkout

---An address without what may be a secret. One that is a path on the host, or a command, is of no use inside.
---@param url string
---@return string?
function Checkout.public_url(url)
  local scheme, authority, path = url:match("^(%a[%w+]*)://([^/]+)([^?#]*)")
  if scheme then
    local user, host = authority:match("^(.*)@(.*)$")
    local login = user and scheme:find("ssh") and user:match("^[^:]*") .. "@" or ""
    return not path:find("@") and ("%s://%s%s%s"):format(scheme, login, host or authority, path) or nil
  end
  return url:match("^[%w_.-]+@[%w.-]+:[^:@]+$") or url:match("^%w[%w.-]*:[^:@/][^:@]*$")
end

---@private
function Checkout:read_config()
  local blanks, filters = {}, {}
  for _, entry in ipairs(Git.split(self.git:run({ "config", "-z", "--get-regexp", "^(filter|remote)\\." }))) do
    local key, value = entry:match("^([^\n]*)\n?(.*)$")
    local section, name, field = key:match("^(%a+)%.(.*)%.(%a+)$")
    if section == "filter" then
      blanks[key], filters[name] = "", name:find("^[%w_-]+$")
    elseif field == "url" and name:find("^%w[%w_.-]*$") then
      self.remotes[name] = self.remotes[name] or Checkout.public_url(value)
    elseif field == "promisor" then
      self.partial = true
    end
  end
  self.git, self.filters = self.git:with(nil, blanks), tables.keys(filters)
end

---The repository that a folder belongs to. A subfolder in which it tracks nothing is not part of it:
---otherwise a repository of dotfiles would bring the whole home folder along.
---@param folder string
---@return hh.Checkout? nil without a problem, for a folder that is no repository
---@return string? problem
function Checkout.find(folder)
  local git = Git.at(folder)
  local places = { "--path-format=absolute", "--git-path", "objects", "--git-path", "index", "--git-path", "shallow" }
  local said, problem = git:run(tables.join({ "rev-parse", "--show-object-format", "--show-toplevel" }, places))
  if not said then
    problem = tostring(problem):gsub("^this operation must be run in a work tree", "it has no working tree; clone it")
    return nil, not problem:find("^not a git repository %(or any") and problem or nil
  end
  local format, top, objects, index, shallow = said:match("^(%w+)\n([^\n]+)\n([^\n]+)\n([^\n]+)\n([^\n]+)$")
  if not (top and fs.exists(top .. "/.git")) then
    return nil, "its git config puts the working tree somewhere else"
  elseif top ~= uv.fs_realpath(folder) and git:run({ "ls-files" }) == "" then
    return nil
  end
  local self = setmetatable({ top = top, git = Git.at(top), format = format, remotes = {}, partial = false }, Checkout)
  self.objects, self.index, self.shallow = objects, index, shallow
  self:read_config()
  return self
end

---@return string what its clones are known by, which does not give its path away
function Checkout:mark()
  return text.hex(sys.sha256(self.objects):sub(1, 8))
end

---@return string? commit nil before the first
---@return string? ref the branch; nil if HEAD is detached
function Checkout:head()
  self.at = self.at or self.git:each({ "rev-parse", "-q", "--verify", "HEAD" }, { "symbolic-ref", "-q", "HEAD" })
  return self.at[1], self.at[2]
end

---Branches, tags and remote branches. The stash stays behind, and so does what earlier rooms brought.
---@return string[]? lines "ID NAME"
---@return string? problem
function Checkout:refs()
  local format = "--format=%(objectname) %(refname) %(symref)"
  local said, problem = self.git:run({ "for-each-ref", format, "refs/heads", "refs/tags", "refs/remotes" })
  local lines = {}
  for line in (said or ""):gmatch("[^\n]+") do
    lines[#lines + 1] = not line:find(" refs/remotes/hh%-") and line:match("^(.*) $") or nil
  end
  return said and lines, problem
end

---The repositories directly inside this one: submodules, and untracked ones.
---@return string[] present their paths
---@return string[] absent submodules that are not checked out
---@return string? problem for which there may be more
function Checkout:nested()
  local present, absent = {}, {}
  local listed, problem = self.git:run({ "ls-files", "-z", "--stage", "--others", "--exclude-standard" })
  listed = "\0" .. (listed or "")
  for _, pattern in ipairs({ "%f[^\0]160000 %x+ [02]\t([^\0]+)", "%f[^\0]([^\0]+)/%f[\0]" }) do
    for path in listed:gmatch(pattern) do
      local full = self.top .. "/" .. path
      table.insert(uv.fs_realpath(full) == full and fs.exists(full .. "/.git") and present or absent, path)
    end
  end
  return present, absent, problem
end

---@param filter string
---@return string[] the files that go through it
function Checkout:filtered(filter)
  local all = { "ls-files", "-z", "--cached", "--others", "--exclude-standard" }
  return Git.split(self.git:run(tables.join(all, { (":(attr:filter=%s)"):format(filter) })))
end

---@class hh.Uncommitted
---@field git hh.Git one that has the two trees
---@field staged? string the index's tree; nil during a conflict
---@field tree string the working tree's, without ignored files
---@field changed string[] files that are untracked, or differ from the index

---Makes trees of the uncommitted work, with a copy of the index.
---@param scratch string a folder for that copy and the new objects
---@return hh.Uncommitted?
---@return string? problem
function Checkout:uncommitted(scratch)
  local git, problem = self.git:with({ GIT_INDEX_FILE = scratch .. "/index" }):aside(scratch, self.objects)
  if git and fs.exists(self.index) then
    -- With its time, by which git knows the files that may have changed in the same instant.
    problem = select(2, process.output({ "cp", "-p", "--", self.index, scratch .. "/index" }))
  end
  if problem or not git then
    return nil, problem
  end
  local staged = git:run({ "write-tree" })
  -- Deletions go first, since a folder may have taken a file's place.
  local deleted = git:run({ "diff-files", "-z", "--name-only", "--diff-filter=D", "--ignore-submodules=dirty" }) or ""
  if deleted ~= "" then
    git:run({ "update-index", "--force-remove", "-z", "--stdin" }, deleted)
  end
  local unfiltered = tables.map(self.filters, function(name)
    return (":(exclude,attr:filter=%s)"):format(name)
  end)
  local listed, cause = git:run(tables.join({ "ls-files", "-zmo", "--exclude-standard", "--", "." }, unfiltered))
  local changed, tree = Git.split(listed), listed and staged
  if listed and (changed[1] or deleted ~= "" or not staged) then
    tree, cause = git:run({ "update-index", "--add", "--remove", "--replace", "-z", "--stdin" }, listed)
    if tree then
      tree, cause = git:run({ "write-tree" })
    end
  end
  return tree and { git = git, staged = staged, tree = tree, changed = changed } or nil, cause
end

return Checkout
