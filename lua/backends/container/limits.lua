-- A container's limits: the flags that set them, and which of them the engine does not enforce.
local fs = require("hh.util.fs")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local uv = require("luv")

-- Those that need a cgroup, with the flag for each, and how a runtime's error names its controller.
local CGROUP_LIMITS = {
  { key = "memory", flag = "--memory", named = "[/`]memory[.`]" },
  { key = "processes", flag = "--pids-limit", named = "[/`]pids[.`]" },
  { key = "cpus", flag = "--cpus", named = "[/`]cpu[.`]" },
}
local UNAVAILABLE = { "no such file", "not available", "permission denied", "read%-only", "not permitted" }

local limits = {}

---An rlimit that the engine can grant: as root it asks for more than this process may have, and fails.
---@param row string in /proc/self/limits
---@param wanted integer
---@return string
local function rlimit(row, wanted)
  local hard = tonumber(assert(fs.read("/proc/self/limits")):match(row .. "%s+%S+%s+(%d+)"))
  local granted = math.min(wanted, hard or wanted)
  return ("%d:%d"):format(granted, granted)
end

---@param wanted hh.Limits
---@param dropped string[] keys
---@return { key: string, flag: string, named: string }[]
local function asked(wanted, dropped)
  return tables.filter(CGROUP_LIMITS, function(limit)
    return wanted[limit.key] and not tables.find(dropped, limit.key)
  end)
end

---@param wanted hh.Limits
---@return string[] flags for those that need no cgroup
function limits.rlimits(wanted)
  return {
    -- Half for each account, so that one account's fork bomb leaves room to end it.
    "--ulimit=nproc=" .. rlimit("Max processes", wanted.processes // 2),
    "--ulimit=nofile=" .. rlimit("Max open files", wanted.files),
  }
end

---Half of the memory, as on any Linux machine. The engines' own 64 MB crashes browsers and databases.
---@param memory string such as "4g"
---@return string the size of /dev/shm, in the same form
function limits.shared_memory(memory)
  return ("%.0fk"):format(text.kilobytes(memory) / 2)
end

---@param wanted hh.Limits
---@param dropped string[] the keys to leave out
---@return string[]
function limits.flags(wanted, dropped)
  local flags = tables.join(limits.rlimits(wanted), { "--shm-size=" .. limits.shared_memory(wanted.memory) })
  for _, limit in ipairs(asked(wanted, dropped)) do
    flags = tables.join(flags, { limit.flag, tostring(wanted[limit.key]) })
  end
  return flags
end

---Reads why a container did not start. Only a try tells: `podman info` lists controllers that its user
---may not use.
---@param problem string
---@param wanted hh.Limits
---@param dropped string[] the keys that were left out
---@return string[] keys those of the limits that stopped it for want of a cgroup, if any did
function limits.refused(problem, wanted, dropped)
  problem = problem:lower()
  if not (text.fits(problem, UNAVAILABLE) and problem:find("cgroup")) then
    return {}
  end
  local all = asked(wanted, dropped)
  local named = tables.filter(all, function(limit)
    return problem:find(limit.named)
  end)
  return tables.pluck(named[1] and named or all, "key")
end

---Where rootless crun may not make a cgroup, it goes on without one, and without a word.
---@param engine hh.Engine
---@param id string
---@return boolean
local function lacks_cgroup(engine, id)
  local may_be_rootless = engine.remote or uv.getuid() ~= 0
  local found = may_be_rootless and engine.engine == "podman" and engine:inspect("container", id)
  local path = found and found.State.CgroupPath
  return type(path) == "string" and not path:find(id, 1, true)
end

---@param engine hh.Engine
---@param id string a container that has just started
---@param warnings string what the engine said as it made it
---@param wanted hh.Limits
---@param dropped string[]
---@return string? words for the owner, if some limit does not hold
function limits.ignored(engine, id, warnings, wanted, dropped)
  local lacking = lacks_cgroup(engine, id) and tables.pluck(asked(wanted, {}), "key") or dropped
  if lacking[1] then
    local words = "it has no cgroup for these, so they do not hold: %s. `hh doctor` says how to mend that."
    return words:format(table.concat(lacking, ", "))
  end
  local lines = tables.filter(text.matches(warnings, "[^\n]+"), function(line)
    return line:find("limit") or line:find("cgroup")
  end)
  return lines[1] and text.brief(table.concat(lines, " "), 500)
end

return limits
