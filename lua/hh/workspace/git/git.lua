-- git on the host, kept from running anything that a repository names: a folder may come from a
-- stranger, with its .git.
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local process = require("hh.async.process")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local uv = require("luv")

local OUTPUT_BYTES = 256 * 1024 * 1024
local SETTINGS = { ["core.hooksPath"] = "/dev/null", ["core.fsmonitor"] = "false", ["core.splitIndex"] = "false" }
local ENV = {
  LC_ALL = "C",
  GIT_ALLOW_PROTOCOL = "none", -- a partial clone would fetch what it lacks
  GIT_OPTIONAL_LOCKS = "0",
  GIT_DIR = false, -- these are set when a hook or an alias of git's started hh
  GIT_WORK_TREE = false,
  GIT_COMMON_DIR = false,
  GIT_INDEX_FILE = false,
  GIT_OBJECT_DIRECTORY = false,
}

---@class hh.Git
---@field folder string where it runs
---@field private settings table<string, string>
---@field private env table<string, string|false>
local Git = {}
Git.__index = Git

---@param folder string
---@return hh.Git
function Git.at(folder)
  return setmetatable({ folder = folder, settings = SETTINGS, env = ENV }, Git)
end

---@param env? table<string, string>
---@param settings? table<string, string>
---@return hh.Git one with these as well
function Git:with(env, settings)
  local changed = { env = tables.merge(self.env, env), settings = tables.merge(self.settings, settings) }
  return setmetatable(tables.merge(self, changed), Git)
end

---A git that reads the repository's objects, and writes new ones to `folder`.
---@param folder string
---@param objects string the repository's own folder of them
---@return hh.Git?
---@return string? problem
function Git:aside(folder, objects)
  local ok, problem = fs.write(folder .. "/info/alternates", objects .. "\n")
  return ok and self:with({ GIT_OBJECT_DIRECTORY = folder }) or nil, problem
end

---@param args string[]
---@return hh.Process?
---@return string? problem
function Git:spawn(args)
  local env, keys = tables.merge(self.env), tables.keys(self.settings)
  env.GIT_CONFIG_COUNT = tostring(#keys)
  for index, key in ipairs(keys) do
    env["GIT_CONFIG_KEY_" .. index - 1], env["GIT_CONFIG_VALUE_" .. index - 1] = key, self.settings[key]
  end
  local running, problem = process.spawn(tables.join({ "git", "-C", self.folder }, args), { env = env })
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
    return nil, "git's answer is longer than " .. text.size(OUTPUT_BYTES)
  end
  return (result.stdout:gsub("\n$", ""))
end

---@param args string[]
---@param stdin? string
---@return string? stdout without its last newline
---@return string? problem
function Git:run(args, stdin)
  local running, problem = self:spawn(args)
  if not running then
    return nil, problem
  end
  return Git.outcome(process.collect(running, { stdin = stdin, limit = OUTPUT_BYTES }))
end

---Runs commands side by side.
---@param ... string[]
---@return table<integer, string?> the output of each that succeeded
function Git:each(...)
  local outputs = {}
  fiber.map({ ... }, function(args, index)
    outputs[index] = self:run(args)
    return true
  end)
  return outputs
end

---@param output string? of a command with -z
---@return string[]
function Git.split(output)
  local items = {}
  for item in (output or ""):gmatch("[^\0]+") do
    items[#items + 1] = item
  end
  return items
end

return Git
