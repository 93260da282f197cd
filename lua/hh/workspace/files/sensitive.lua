-- Finds what the owner may not mean to share in a file or folder of the host: what git ignores, and
-- what looks private.
local Git = require("hh.workspace.git.git")
local fs = require("hh.util.fs")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local uv = require("luv")

local NAMED = 5
local LISTING_BYTES = 256 * 1024 * 1024
local OTHERS_READ = tonumber("044", 8)
local SECRET_NAMES = {
  "^%.env$",
  "^%.env%.",
  "^%.netrc$",
  "^%.npmrc$",
  "^%.pypirc$",
  "^%.git%-credentials$",
  "^%.ssh$",
  "^%.aws$",
  "^%.gnupg$",
  "^%.kube$",
  "^id_e?c?dsa$",
  "^id_rsa$",
  "^id_ed25519$",
  "%.pem$",
  "%.key$",
  "%.p12$",
}
local SAMPLES = { example = true, sample = true, template = true, dist = true } -- as in .env.example
local IGNORED = { "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory" }

local sensitive = {}

---@class hh.Sensitive
---@field ignored string[] paths below the folder
---@field secret string[] those that look private, and are not ignored
---@field whole? "ignored"|"private" the thing itself is

---@param path string
---@return boolean
function sensitive.is_secret_name(path)
  local name = path:match("[^/]*$")
  for _, pattern in ipairs(SECRET_NAMES) do
    if name:find(pattern) then
      return not SAMPLES[name:match("[^.]*$")]
    end
  end
  return false
end

---@param names string[]
---@return string the first few, for a message
function sensitive.list(names)
  local shown = text.brief(table.concat(names, ", ", 1, math.min(#names, NAMED)), 400)
  return #names > NAMED and ("%s and %d more"):format(shown, #names - NAMED) or shown
end

---@param path string
---@return boolean
local function is_open(path)
  return (uv.fs_stat(path) or { mode = 0 }).mode & OTHERS_READ ~= 0
end

---A mode says something only where others could read the folder, and not under a umask of 077.
---@param folder string
---@return string[]? private
---@return string[]|string repositories their folders, each with a slash or empty; or the problem
local function walk(folder)
  local argv = { "find", ".", "-mindepth", "1", "-printf", "%y %m %P\\0", "-name", ".git", "-prune" }
  local result, problem = process.run(argv, { cwd = folder, limit = LISTING_BYTES })
  if not result or result.truncated then
    return nil, problem or "it has too many files to look through"
  end
  local private, repositories, by_mode = {}, {}, is_open(folder)
  for kind, mode, path in result.stdout:gmatch("(%a) (%d+) ([^\0]+)") do
    local repository = ("/" .. path):match("^/(.-)%f[^/]%.git$")
    if repository then
      table.insert(repositories, repository)
      local config = fs.read(("%s/%s/config"):format(folder, path)) or ""
      private[#private + 1] = (config:find("https?://[^/%s]*@") or config:lower():find("extraheader"))
          and path .. "/config"
        or nil
    elseif sensitive.is_secret_name(path) or by_mode and kind == "f" and tonumber(mode, 8) & OTHERS_READ == 0 then
      table.insert(private, path)
    end
  end
  return private, repositories
end

---What is ignored below a folder: by its repository's rules, or outside of one by its .gitignore files.
---@param folder string
---@param alone? boolean go by those files in any case
---@return string[]
local function ignored_in(folder, alone)
  local git = Git.at(folder)
  local listed = not alone and git:run(IGNORED)
  if not listed then
    local scratch <close> = fs.scratch()
    Git.at(scratch.path):run({ "init", "-q", "--bare", "--template=" })
    listed = git:with({ GIT_DIR = scratch.path, GIT_WORK_TREE = folder }):run(IGNORED)
  end
  return Git.split(listed)
end

---@param path string absolute
---@return hh.Sensitive?
---@return string? problem
function sensitive.survey(path)
  local real = uv.fs_realpath(path) or path
  local stat, parent = uv.fs_stat(real), paths.parent(real)
  local found = { ignored = {}, secret = {} }
  if not stat then
    return found
  elseif Git.at(parent):run({ "check-ignore", "-q", "--", "./" .. real:match("[^/]*$") }) then
    found.whole = "ignored"
  elseif sensitive.is_secret_name(real) or stat.type == "file" and is_open(parent) and not is_open(real) then
    found.whole = "private"
  end
  if stat.type ~= "directory" or not uv.fs_access(real, "RX") then
    return found
  end
  local secret, repositories = walk(real)
  if not secret then
    return nil, repositories --[[@as string]]
  end
  local listed = {}
  for _, prefix in
    ipairs(tables.join({ "" }, tables.without(repositories --[[@as string[] ]], "")))
  do
    local alone = prefix == "" and found.whole == "ignored" and not fs.exists(real .. "/.git")
    for _, name in ipairs(ignored_in(real .. "/" .. prefix, alone)) do
      listed[prefix .. name] = name ~= "./" or nil
    end
  end
  ---@param name string
  ---@return boolean
  local function outermost(name)
    for stop in name:gmatch("()/.") do
      if
        listed[
          name:sub(1, stop --[[@as integer]])
        ]
      then
        return false
      end
    end
    return true
  end
  found.ignored = tables.filter(tables.keys(listed), outermost)
  found.secret = tables.filter(secret, function(name)
    return outermost(name) and not (listed[name] or listed[name .. "/"])
  end)
  table.sort(found.secret)
  return found
end

return sensitive
