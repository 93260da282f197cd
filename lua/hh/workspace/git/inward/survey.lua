-- What a repository on the host has beyond its last commit, by names and file times alone. That is quick, and
-- tells a sync whether anything is new.
local Git = require("hh.workspace.git.git")
local fiber = require("hh.async.fiber")
local private = require("hh.workspace.files.private")
local sys = require("hh.core.sys")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local uv = require("luv")

local survey = {}

---@class hh.WorkSurvey
---@field refs hh.Refs
---@field rules table<string, string[]>
---@field index string as `git ls-files -zsv` lists it
---@field deleted string[]
---@field edited string[] tracked files that may differ from the index
---@field intended string[] those of them that `git add -N` named
---@field untracked string[] but for ignored and private ones
---@field secret string[] untracked and private
---@field unreadable string[] folders
---@field nested string[] the repositories directly inside it: submodules, and untracked ones
---@field absent string[] submodules that are not checked out
---@field digest string of all this

---@param checkout hh.Checkout
---@param index string from `git ls-files -z --stage`, perhaps with -v
---@param others string[] from `git ls-files --others`
---@return string[] present
---@return string[] absent
function survey.repositories(checkout, index, others)
  local present, absent = {}, {}
  for path in (index:find("160000 ", 1, true) and index or ""):gmatch("160000 %x+ [02]\t([^\0]+)") do
    table.insert(checkout:has_nested(path) and present or absent, path)
  end
  for _, name in ipairs(others) do
    present[#present + 1] = name:sub(-1) == "/" and checkout:has_nested(name:sub(1, -2)) and name:sub(1, -2) or nil
  end
  return present, absent
end

---@param checkout hh.Checkout
---@param found hh.WorkSurvey
---@return string
local function digest(checkout, found)
  local commit, branch = checkout:head()
  local parts, share = { commit or "", branch or "", sys.sha256(found.index) }, fiber.sharing()
  for _, name in ipairs(tables.keys(found.refs.ids)) do
    table.insert(parts, name .. found.refs.ids[name])
  end
  for _, name in ipairs(tables.join(found.edited, found.untracked)) do
    local stat = uv.fs_lstat(checkout.top .. "/" .. name)
    table.insert(parts, stat and ("%s %d %d %d"):format(name, stat.size, stat.ctime.sec, stat.ctime.nsec) or name)
    share()
  end
  local rules = found.rules
  parts = tables.join(parts, found.deleted, found.secret, rules.exclude, rules.attributes, rules["global-attributes"])
  return text.digest(table.concat(parts, "\0"), 16)
end

---@param checkout hh.Checkout
---@param refs hh.Refs
---@return hh.WorkSurvey?
---@return string? problem
function survey.of(checkout, refs)
  local git = checkout.git
  local walking <close> = fiber.spawn(git.exec, git, { "ls-files", "-zo", "--exclude-standard" })
  -- Without that option git would run `git status` in each submodule, with the submodule's config.
  local said, problem = git:each(
    { "ls-files", "-zsv" },
    { "diff-files", "-z", "--name-status", "--ignore-submodules=dirty" }
  )
  local walked, failure = walking:join()
  local listed, cause = Git.outcome(walked, failure)
  if problem or not listed then
    return nil, problem or cause
  end
  local found = { refs = refs, rules = checkout:rules(), index = said[1], deleted = {}, edited = {}, intended = {} }
  local last
  for status, path in tostring(said[2]):gmatch("(%u)\0([^\0]+)\0") do
    if path ~= last then -- a conflict comes twice
      table.insert(status == "D" and found.deleted or found.edited, path)
      found.intended[#found.intended + 1], last = status == "A" and path or nil, path
    end
  end
  found.unreadable = text.matches(walked.stderr, "could not open directory '([^\n]*)'")
  local others = Git.split(listed)
  found.secret = private.among(checkout.top, others)
  others = tables.except(others, found.secret)
  found.nested, found.absent = survey.repositories(checkout, found.index, others)
  found.untracked = tables.filter(others, function(name)
    return name:sub(-1) ~= "/"
  end)
  found.digest = digest(checkout, found)
  return found
end

return survey
