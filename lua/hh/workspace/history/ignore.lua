-- Which names the workspace's ignore rules leave out. The host's git decides, in a scratch folder that
-- holds the rules and nothing else of the workspace: no config, no hook, no attributes.
local fs = require("hh.util.fs")
local process = require("hh.async.process")
local turns = require("hh.async.turns")
local uv = require("luv")

local SECONDS = 60
local OUTPUT_BYTES = 256 * 1024 * 1024

---@class hh.Candidate
---@field prefix string its folder's path and a slash, or nothing for the top
---@field name string
---@field is_folder? boolean

---The rules of the folders above the candidates.
---@param candidates hh.Candidate[]
---@param rules_of fun(prefix: string): string?
---@return table<string, string> by prefix
local function rules_above(candidates, rules_of)
  local rules, seen = {}, {}
  for _, candidate in ipairs(candidates) do
    local prefix = candidate.prefix
    while not seen[prefix] do
      seen[prefix], rules[prefix] = true, rules_of(prefix)
      prefix = prefix:match("^(.*/).") or ""
    end
  end
  return rules
end

---@return table<string, string|false> an environment in which no setting of the owner's reaches git
local function isolated()
  local env = {}
  for name in pairs(uv.os_environ()) do
    if name:find("^GIT_") then
      env[name] = false
    end
  end
  env.GIT_CONFIG_NOSYSTEM, env.GIT_FLUSH, env.HOME, env.XDG_CONFIG_HOME = "1", "0", false, false
  return env
end

---@param candidates hh.Candidate[] no name is ".git", and no path leaves the workspace
---@param rules_of fun(prefix: string): string? in the form of a .gitignore
---@return table<string, true>? ignored by path
---@return string? problem
return function(candidates, rules_of)
  local rules = rules_above(candidates, rules_of)
  if not next(rules) then
    return {}
  end
  local made, folder = pcall(fs.scratch)
  if not made then
    return nil, ("cannot write in %s on the room's host"):format(uv.os_tmpdir())
  end
  local scratch <close> = folder
  local top, asked, in_turn = scratch.path .. "/", {}, turns()
  fs.mkdir(top .. ".git/objects")
  fs.mkdir(top .. ".git/refs")
  local ok, problem = fs.write(top .. ".git/HEAD", "ref: refs/heads/main\n")
  for prefix, lines in pairs(rules) do
    if ok then
      ok, problem = fs.write(top .. prefix .. ".gitignore", lines)
    end
  end
  if not ok then
    return nil, problem
  end
  for index, candidate in ipairs(candidates) do
    local path = candidate.prefix .. candidate.name
    asked[index] = "./" .. path .. "\0" -- so that a leading colon is part of the name
    if candidate.is_folder then -- some rules hold for folders alone
      in_turn(fs.mkdir, top .. path)
    end
  end
  local argv = { "git", "check-ignore", "--no-index", "--stdin", "-z" }
  local options = { cwd = top, env = isolated(), stdin = table.concat(asked), timeout = SECONDS, limit = OUTPUT_BYTES }
  local result, cause, code = process.run(argv, options)
  if code == "ENOENT" then
    return nil, "git is needed to read .gitignore files, and is not installed on the room's host"
  elseif not result or result.code > 1 then
    return nil, "git could not read the ignore files: " .. select(2, process.succeeded(result, cause))
  end
  local ignored = {}
  for path in result.stdout:gmatch("%./([^\0]+)\0") do
    ignored[path] = true
  end
  return ignored
end
