-- git on the host. A folder may come from a stranger, with its .git, and a config can name programs to run.
-- So git never sees that config: GIT_COMMON_DIR leads it to a folder of hh's, with a config of harmless keys and
-- no hooks. Refs, HEAD and the index are still the repository's, since git finds those by GIT_DIR.
--
-- git has no switch for this, and a list of dangerous keys would go out of date with each release. Use only commands
-- that start no git in a submodule, which would read that submodule's config.
local config = require("hh.workspace.git.config")
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local locate = require("hh.workspace.git.locate")
local process = require("hh.async.process")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local uv = require("luv")

local OUTPUT_BYTES = 256 * 1024 * 1024
local CONFIG_SECONDS = 20 -- an include may name a pipe
local FIXED = { { "core.splitindex", "false" }, { "core.safecrlf", "false" }, { "core.quotepath", "false" } }
local ENV = {
  LC_ALL = "C",
  GIT_ALLOW_PROTOCOL = "none", -- a partial clone would fetch what it lacks
  GIT_OPTIONAL_LOCKS = "0",
  GIT_NO_REPLACE_OBJECTS = "1",
}

---@class hh.Git: hh.GitPlace
---@field folder string where it runs
---@field entries hh.GitConfig the owner's config and then the repository's, whole, for hh to read
---@field config table<string, string> the same by key
---@field own table<string, string> the repository's alone
---@field partial boolean it lacks objects that its remote has
---@field private env table<string, string|false>
---@field private scratch { path: string }
local Git = { AT_ONCE = 4 } -- of one command for each of many refs
Git.__index = Git

---A hook or an alias of git's may have started hh, with variables that lead to its own repository.
---@param spared? string a pattern for the names of those that stay
---@return table<string, string|false>
local function environment(spared)
  local env = {}
  for name in pairs(uv.os_environ()) do
    if name:find("^GIT_") and name ~= "GIT_EXEC_PATH" and not (spared and name:find(spared)) then
      env[name] = false
    end
  end
  return tables.merge(env, ENV)
end

---@param env? table<string, string> variables that lead to a repository
---@param file? string one to list, in place of the owner's
---@return hh.GitConfig?
---@return string? problem
local function list_config(env, file)
  local argv = tables.join({ "git", "config", "--list", "-z", "--includes" }, { file and "--file=" .. file })
  env = tables.merge(environment("^GIT_CONFIG_"), env or { GIT_DIR = "/dev/null" })
  local listed, problem = Git.outcome(process.run(argv, { cwd = "/", env = env, timeout = CONFIG_SECONDS }))
  return listed and config.parse(listed), problem
end

---@param place hh.GitPlace
---@return hh.GitConfig?
---@return string? problem
local function read_own(place)
  local entries = {}
  for index, file in ipairs({ place.common .. "/config", place.git_dir .. "/config.worktree" }) do
    local values = config.values(entries)
    if fs.exists(file) and (index == 1 or config.is_on(values["extensions.worktreeconfig"])) then
      local more, problem = list_config(nil, file)
      if not more then
        return nil, problem
      end
      entries = tables.join(entries, more)
    end
  end
  return entries
end

---Only git knows whether its owner trusts another account's repository. It reads no config of one that they do not.
---@param place hh.GitPlace
---@return string? problem
local function check_owner(place)
  local user = uv.getuid()
  if (uv.fs_stat(place.top) or {}).uid ~= user or (uv.fs_stat(place.git_dir) or {}).uid ~= user then
    local options = { cwd = place.top, env = environment("^GIT_CONFIG_"), timeout = CONFIG_SECONDS }
    return select(2, Git.outcome(process.run({ "git", "rev-parse", "--git-dir" }, options)))
  end
end

---Fills the folder that stands in for the repository's own.
---@private
---@param own hh.GitConfig
---@return string? problem
function Git:configure(own)
  local path = self.scratch.path
  self.own = config.values(own)
  local storage, problem = config.storage(self.own)
  if not storage then
    return problem
  end
  local addresses = tables.filter(own, function(entry)
    self.partial = self.partial or entry[1]:find("^remote%..*%.promisor$") ~= nil
    return entry[1]:find("^remote%..+%.url$")
  end)
  local places = { GIT_DIR = self.git_dir, GIT_COMMON_DIR = path, GIT_OBJECT_DIRECTORY = self.common .. "/objects" }
  fs.mkdir(path .. "/refs")
  -- The owner's config may include others by the repository's place, branch or remotes.
  local written, cause = fs.write(path .. "/config", config.render(tables.join(storage, addresses)))
  local all
  if written then
    all, cause = list_config(places)
  end
  if not all then
    return cause
  end
  all = tables.filter(all, function(entry)
    return not (entry[1]:find("^remote%..+%.url$") and self.own[entry[1]])
  end)
  self.entries = tables.join(all, own)
  self.config = config.values(self.entries)
  self.env = tables.merge(environment(), places, { GIT_WORK_TREE = self.top, GIT_CONFIG_NOSYSTEM = "1" })
  self.env.HOME, self.env.XDG_CONFIG_HOME = path, path
  local files = tables.map({ "core.excludesfile", "core.attributesfile" }, function(key)
    return { key, self:rules_file(key) }
  end)
  local promise = { self.partial and { "remote.hh.promisor", "true" } or nil }
  local entries = tables.join(storage, config.for_host(self.entries), files, promise, FIXED)
  return select(2, fs.write(path .. "/config", config.render(entries)))
end

---@param key "core.excludesfile"|"core.attributesfile"
---@return string path of the file that holds for all the owner's repositories, or that this one names in its place
function Git:rules_file(key)
  local home, folder = os.getenv("HOME") or "", os.getenv("XDG_CONFIG_HOME") or ""
  local usual = ("%s/git/%s"):format(
    folder ~= "" and folder or home .. "/.config",
    key:find("excl") and "ignore" or "attributes"
  )
  local path = self.config[key] or usual
  return path:find("^~/") and home .. path:sub(2)
    or path:find("^/") and path
    or path ~= "" and self.top .. "/" .. path
    or "/dev/null"
end

---A git for the repository that a folder is in. Close it after use.
---@param folder string
---@param alone? boolean take the folder for the working tree of an empty repository, whatever it is in
---@return hh.Git? nil without a problem, if the folder is in no repository
---@return string? problem
function Git.open(folder, alone)
  local own = {} ---@type hh.GitConfig?
  local place, problem
  if not alone then
    place, problem = locate(folder)
    problem = problem or place and check_owner(place)
    if problem or not place then
      return nil, problem
    end
    own, problem = read_own(place)
    if not own then
      return nil, problem
    end
  end
  local scratch = fs.scratch()
  local path, is_open = scratch.path, false
  local _ <close> = fiber.defer(function()
    local _ <close> = not is_open and scratch
  end)
  if place then
    uv.fs_symlink(place.common .. "/info", path .. "/info")
    uv.fs_symlink(place.common .. "/shallow", path .. "/shallow")
  else
    place = { top = folder, git_dir = path, common = path }
    fs.mkdir(path .. "/objects")
    fs.write(path .. "/HEAD", "ref: refs/heads/main\n")
  end
  local self = setmetatable(tables.merge(place, { folder = folder, scratch = scratch, partial = false }), Git)
  problem = self:configure(own or {})
  is_open = not problem
  return is_open and self or nil, problem
end

function Git:__close()
  fs.remove(self.scratch.path)
end

---Runs one command in a folder of a repository.
---@param folder string
---@param args string[]
---@return string? stdout without its last newline; nil if it failed, or the folder is in no repository
function Git.once(folder, args)
  local git <close> = Git.open(folder)
  return git and git:run(args)
end

---@param folder? string
---@return table<string, string> the owner's config, as it holds in that folder
function Git.config_in(folder)
  local git <close> = folder and Git.open(folder)
  return git and git.config or config.values(list_config() or {})
end

---@param env table<string, string>
---@return hh.Git one with these variables as well, which lasts as long as this one
function Git:with(env)
  return setmetatable(tables.merge(self, { env = tables.merge(self.env, env) }), Git)
end

---A git that reads the repository's objects, and writes new ones to `folder`.
---@param folder string
---@return hh.Git?
---@return string? problem
function Git:aside(folder)
  local ok, problem = fs.write(folder .. "/info/alternates", self.common .. "/objects\n")
  return ok and self:with({ GIT_OBJECT_DIRECTORY = folder }) or nil, problem
end

---@return hh.Git one with an index of its own, which is empty
---@return string path of that
function Git:with_new_index()
  local path = self.scratch.path .. "/index-" .. text.token(4)
  return self:with({ GIT_INDEX_FILE = path }), path
end

---@param args string[]
---@return hh.Process?
---@return string? problem
function Git:spawn(args)
  local running, problem = process.spawn(tables.join({ "git", "-C", self.folder }, args), { env = self.env })
  return running, problem
end

---Why a git failed, on the host or in the sandbox. Its first complaint is the cause, and the rest follow from it.
---@param code integer
---@param stderr string
---@return string
function Git.cause(code, stderr)
  local said = stderr:match("%f[%a]error: ([^\r\n]+)") or stderr:match("fatal: ([^\r\n]+)")
  if code > 128 + 1 and code < 128 + 32 and code ~= 128 + uv.constants.SIGPIPE then
    return ("git was killed by signal %d"):format(code - 128)
  end
  said = text.brief(said or text.last_line(stderr), 300):gsub("%.$", "")
  return said ~= "" and said or "git exited with " .. code
end

---@param result hh.RunResult?
---@param problem? string
---@return string? stdout without its last newline
---@return string? problem
function Git.outcome(result, problem)
  if not result then
    return nil, problem
  elseif result.code ~= 0 then
    return nil, Git.cause(result.code, result.stderr)
  elseif result.truncated then
    return nil, "git's answer is longer than " .. text.size(#result.stdout)
  end
  return (result.stdout:gsub("\n$", ""))
end

---@param args string[]
---@param stdin? string
---@return hh.RunResult?
---@return string? problem
function Git:exec(args, stdin)
  local options = { env = self.env, stdin = stdin, limit = OUTPUT_BYTES }
  local result, problem = process.run(tables.join({ "git", "-C", self.folder }, args), options)
  return result, problem
end

---@param args string[]
---@param stdin? string
---@return string? stdout without its last newline
---@return string? problem
function Git:run(args, stdin)
  return Git.outcome(self:exec(args, stdin))
end

---Runs commands side by side.
---@param ... string[]
---@return table<integer, string?> the output of each that succeeded
---@return string? problem of one that did not
function Git:each(...)
  local outputs, problem = {}, nil
  fiber.map({ ... }, function(args, index)
    local output, cause = self:run(args)
    outputs[index], problem = output, problem or cause
    return true
  end)
  return outputs, problem
end

---@param ids string[]
---@return string[] those of them that the repository has
function Git:among(ids)
  local said = ids[1] and self:run({ "cat-file", "--batch-check=%(objectname)" }, Git.lines(ids)) or ""
  return tables.filter(Git.split(said, "\n"), function(line)
    return line:find("^%x+$")
  end)
end

---@param names string[] paths
---@param attributes string[]
---@param cached? boolean go by the index's .gitattributes, and not the working tree's
---@return table<string, table<string, string>>? by path, for those that have any: the attributes that are given
---@return string? problem
function Git:attributes(names, attributes, cached)
  local found, args = {}, tables.join({ "check-attr", "-z", "--stdin" }, { cached and "--cached" or nil }, attributes)
  if not names[1] then
    return found
  end
  local said, problem = self:run(args, Git.lines(names, "\0"))
  for name, attribute, value in (said or ""):gmatch("([^\0]+)\0([^\0]+)\0([^\0]*)\0") do
    if value ~= "unspecified" and value ~= "unset" then
      found[name] = found[name] or {}
      found[name][attribute] = value
    end
  end
  return said and found, problem
end

---@param id string
---@return boolean
function Git.is_empty_blob(id)
  return id == "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391" or id == text.digest("blob 0\0")
end

---@param output string?
---@param ending? string of each item; NUL by default, as -z has it
---@return string[]
function Git.split(output, ending)
  return text.matches(output, "[^" .. (ending or "\0") .. "]+")
end

---@param items string[]
---@param ending? string a newline by default
---@return string
function Git.lines(items, ending)
  return table.concat(tables.join(items, { "" }), ending or "\n")
end

---@param path string
---@return string as git reads it from a line
function Git.quote(path)
  local escaped = path:gsub('[%c"\\]', function(byte)
    return ("\\%03o"):format(byte:byte())
  end)
  return escaped == path and path or '"' .. escaped .. '"'
end

return Git
