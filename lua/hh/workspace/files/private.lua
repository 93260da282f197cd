-- Finds what the owner may not mean to share in a folder of the host: private files, and what git ignores.
local Git = require("hh.workspace.git.git")
local fs = require("hh.util.fs")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local uv = require("luv")

local LISTING_BYTES = 256 * 1024 * 1024
local CERTIFICATE_BYTES = 1024 * 1024
local OTHERS_READ = tonumber("044", 8)
local PRIVATE_NAMES = {
  "%.env$",
  "^%.env%.",
  "^%.envrc$",
  "^%.netrc$",
  "^%.npmrc$",
  "^%.pypirc$",
  "^%.pgpass$",
  "^%.git%-credentials$",
  "^%.ssh$",
  "^%.aws$",
  "^%.gnupg$",
  "^%.kube$",
  "^id_e?c?dsa$",
  "^id_rsa$",
  "^id_ed25519$",
  "^id_%w+_sk$",
  "%.pem$",
  "%.key$",
  "%.p12$",
  "%.pfx$",
}
local SAMPLES = { example = true, sample = true, template = true, dist = true } -- as in .env.example
local PUBLIC_BLOCKS = { CERTIFICATE = true, ["PUBLIC KEY"] = true, ["PGP PUBLIC KEY BLOCK"] = true }
local IGNORED = { "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory" }

local private = {}

---@class hh.Survey
---@field ignored string[] paths below the folder that git ignores; a folder's ends in a slash
---@field secret string[] the private ones, ignored or not; a folder stands for all that it holds
---@field whole? "ignored"|"private" what the surveyed file or folder itself is

---@param path string
---@return boolean whether its last part is a name that private files have, such as .env or id_rsa
function private.has_private_name(path)
  local name = path:match("[^/]*$")
  return text.fits(name, PRIVATE_NAMES) and not (SAMPLES[name:match("[^.]*$")] or SAMPLES[name:match("([^.]*)%.env$")])
end

---@param path string
---@return boolean whether anyone but its owner may read it
local function is_open(path)
  return (uv.fs_stat(path) or { mode = 0 }).mode & OTHERS_READ ~= 0
end

---Certificates and public keys share their file endings with private keys, and programs break without them.
---@param path string
---@return boolean
local function is_certificate(path)
  local stat = (path:find("%.pem$") or path:find("%.key$")) and uv.fs_stat(path)
  local blocks = 0
  if stat and stat.type == "file" and stat.size <= CERTIFICATE_BYTES then
    for label in (fs.read(path) or ""):gmatch("%-%-%-%-%-BEGIN ([^-]*)") do
      if not PUBLIC_BLOCKS[label] then
        return false
      end
      blocks = blocks + 1
    end
  end
  return blocks > 0
end

---@param path string absolute
---@param mode integer
---@param by_mode boolean whether modes count. They do not in a closed folder, as under a umask of 077
---@return boolean
local function is_private(path, mode, by_mode)
  return by_mode and mode & OTHERS_READ == 0 or private.has_private_name(path) and not is_certificate(path)
end

---Picks the private files from a list: those with a private name or mode, or in a folder that has one.
---@param folder string
---@param names string[] paths below the folder, as `git ls-files --others` gives them
---@return string[] in the same order
function private.among(folder, names)
  local by_mode, known = is_open(folder), {}
  return tables.filter(names, function(name)
    local path = folder
    for part in name:gmatch("[^/]+") do
      path = path .. "/" .. part
      if known[path] == nil then
        known[path] = is_private(path, (uv.fs_lstat(path) or { mode = OTHERS_READ }).mode, by_mode)
      end
      if known[path] then
        return true
      end
    end
    return false
  end)
end

---@param names string[] paths; a folder's may end in a slash
---@param folders string[] likewise
---@return string[] the names that are not below one of the folders
function private.outside(names, folders)
  local listed = {}
  for _, folder in ipairs(folders) do
    listed[folder:gsub("/$", "")] = true
  end
  return tables.filter(names, function(name)
    for slash in name:gmatch("()/.") do
      if listed[name:sub(1, slash - 1)] then
        return false
      end
    end
    return true
  end)
end

---@param path string below a .git folder
---@return boolean
local function is_git_credential(path)
  local config = (path:find("/config$") or path:find("/config%.worktree$")) and fs.read(path) or ""
  return (config:find("https?://[^/%s]*@") or config:lower():find("extraheader") or path:find("/git%-crypt/keys$"))
    ~= nil
end

---@param folder string
---@return { secret: string[], repositories: string[] }? found a repository is its folder with a slash, or ""
---@return string? problem
local function walk(folder)
  local argv = { "find", ".", "-mindepth", "1", "-printf", "%y %m %P\\0", "-path", "*/.git/objects", "-prune" }
  local result, problem = process.run(argv, { cwd = folder, limit = LISTING_BYTES })
  if not result or result.truncated then
    return nil, problem or "it has too many files to look through"
  end
  local secret, repositories, by_mode = {}, { "" }, is_open(folder) or private.has_private_name(folder)
  for kind, mode, name in result.stdout:gmatch("(%a) (%d+) ([^\0]+)") do
    local path = folder .. "/" .. name
    if name == ".git" or name:sub(-5) == "/.git" then
      repositories[#repositories + 1] = name ~= ".git" and name:sub(1, -5) or nil
    elseif ("/" .. name):find("/.git/", 1, true) then
      secret[#secret + 1] = (kind == "f" or kind == "d") and is_git_credential(path) and name or nil
    elseif is_private(path, tonumber(mode, 8), by_mode) then
      table.insert(secret, name)
    end
  end
  return { secret = private.outside(secret, secret), repositories = repositories }
end

---What is ignored below a folder: by its repository's rules, or outside of one by its .gitignore files.
---@param folder string
---@param alone? boolean go by those files in any case
---@return string[]
local function ignored_in(folder, alone)
  local listed = not alone and Git.once(folder, IGNORED)
  if not listed then
    local git <close> = Git.open(folder, true)
    listed = git and git:run(IGNORED)
  end
  return tables.without(Git.split(listed), "./")
end

---A project may commit an .npmrc or a test's key. That is shared already, and a clone would have it too.
---@param folder string
---@param prefix string a repository's folder below it
---@param names string[]
---@return string[] the names but for readable files that match the last commit, byte for byte
local function without_committed(folder, prefix, names)
  local git <close>, blobs = names[1] and Git.open(folder .. "/" .. prefix), {}
  for id, name in (git and git:run({ "ls-tree", "-rz", "HEAD" }) or ""):gmatch("100%d+ blob (%x+)\t([^\0]+)") do
    blobs[prefix .. name] = id
  end
  return tables.filter(names, function(name)
    local path = folder .. "/" .. name
    local is_file = blobs[name] and is_open(path) and assert(uv.fs_lstat(path)).type == "file"
    return not (git and is_file) or git:run({ "hash-object", "--no-filters", "--", path }) ~= blobs[name]
  end)
end

---Looks through a file or folder that is about to be copied.
---@param path string absolute
---@return hh.Survey?
---@return string? problem
function private.survey(path)
  local real = uv.fs_realpath(path) or path
  local stat, parent = uv.fs_stat(real), paths.parent(real)
  local survey = { ignored = {}, secret = {} }
  if not stat then
    return survey
  end
  local is_ignored = Git.once(parent, { "check-ignore", "-q", "--", "./" .. real:match("[^/]*$") }) ~= nil
  local is_secret = is_private(real, stat.mode, stat.type == "file" and is_open(parent))
  survey.whole = is_secret and "private" or is_ignored and "ignored" or nil
  if stat.type ~= "directory" or not uv.fs_access(real, "RX") then
    return survey
  end
  local found, problem = walk(real)
  if not found then
    return nil, problem
  end
  local ignored = {}
  for _, prefix in ipairs(found.repositories) do
    local alone = prefix == "" and is_ignored and not fs.exists(real .. "/.git")
    for _, name in ipairs(ignored_in(real .. "/" .. prefix, alone)) do
      ignored[prefix .. name] = true
    end
    found.secret = without_committed(real, prefix, found.secret)
  end
  survey.ignored, survey.secret = private.outside(tables.keys(ignored), tables.keys(ignored)), found.secret
  table.sort(survey.secret)
  return survey
end

return private
