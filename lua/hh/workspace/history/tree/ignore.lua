-- Which names the workspace's ignore rules leave out. The host's git decides, in a scratch folder that holds the
-- rules and nothing else of the workspace: no config, no hook, no attributes. One git serves a whole scan: it keeps
-- the rules of the folders above, so each level of a deep tree costs the same.
local Scratch = require("hh.workspace.history.scratch")
local fiber = require("hh.async.fiber")
local process = require("hh.async.process")

---@class hh.Candidate
---@field folder hh.Folder
---@field name string
---@field is_folder? boolean

---@class hh.Ignore
---@field private ruled table<hh.Folder, boolean> whether any rule reaches it; its own have been written
---@field private scratch? hh.Scratch
---@field private git? hh.Process
local Ignore = {}
Ignore.__index = Ignore

---@return hh.Ignore
function Ignore.new()
  return setmetatable({ ruled = {} }, Ignore)
end

---@private
---@return string? problem
function Ignore:start()
  local scratch, failure = Scratch.new()
  if not scratch then
    return failure
  end
  self.scratch = scratch
  local problem = scratch:put(".git/objects")
    or scratch:put(".git/refs")
    or scratch:put(".git/HEAD", "ref: refs/heads/main\n")
  if problem then
    return problem
  end
  local code
  local argv = { "git", "check-ignore", "--no-index", "--stdin", "-z", "--verbose", "--non-matching" }
  self.git, problem, code = process.spawn(argv, scratch:options())
  return code == "ENOENT" and "git is needed to read .gitignore files, and is not installed on the room's host"
    or problem
end

---Writes the rules of a folder and of those above it.
---@private
---@param folder hh.Folder
---@return string? problem
function Ignore:learn(folder)
  if self.ruled[folder] ~= nil then
    return nil
  end
  local rules, problem = folder.rules, folder.parent and self:learn(folder.parent)
  if next(rules) and not problem then
    problem = not self.git and self:start() or nil
    local lines = (rules.exclude or "") .. "\n" .. (rules.gitignore or "")
    problem = problem or self.scratch:put(folder.prefix .. ".gitignore", lines)
  end
  self.ruled[folder] = next(rules) ~= nil or self.ruled[folder.parent] == true
  return problem
end

---@private
---@param candidates hh.Candidate[]
function Ignore:ask(candidates)
  local batch, share = {}, fiber.sharing()
  for index, candidate in ipairs(candidates) do
    local path = candidate.folder.prefix .. candidate.name
    if candidate.is_folder then -- some rules hold for folders alone
      self.scratch:put(path)
    end
    batch[#batch + 1] = "./" .. path .. "\0" -- so that a leading colon is part of the name
    if #batch == 500 or index == #candidates then
      self.git.stdin:write(table.concat(batch))
      batch = {}
    end
    share()
  end
end

---@param candidates hh.Candidate[] none is in a .git
---@return table<string, true>? ignored by path
---@return string? problem
function Ignore:check(candidates)
  local asked, share = {}, fiber.sharing()
  for _, candidate in ipairs(candidates) do
    local problem = self:learn(candidate.folder)
    if problem then
      return nil, problem
    end
    asked[#asked + 1] = self.ruled[candidate.folder] and candidate or nil
    share()
  end
  local _ <close> = asked[1] and fiber.spawn(self.ask, self, asked)
  local ignored, said, at = {}, "", 1
  for _, candidate in ipairs(asked) do
    local rule, after = said:match("^%Z*%z%Z*%z(%Z*)%z%Z*%z()", at) -- the source, its line, the rule and the path
    while not rule do
      local chunk = self.git.stdout:read()
      if not chunk then
        return nil,
          "git could not read the ignore files: " .. select(2, process.succeeded(process.collect(self.git, {})))
      end
      said, at = said:sub(at) .. chunk, 1
      rule, after = said:match("^%Z*%z%Z*%z(%Z*)%z%Z*%z()")
    end
    ignored[candidate.folder.prefix .. candidate.name], at = rule:find("^[^!]") and true, after
    share()
  end
  return ignored
end

function Ignore:__close()
  local _ <close> = self.scratch
  local _ <close> = self.git
end

return Ignore
