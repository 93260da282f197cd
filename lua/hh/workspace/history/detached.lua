-- Finds whether a person has left a process running that no shell reports, as `disown`, `setsid` and the desktop do.
local Accounts = require("hh.sandbox.accounts")
local inside = require("hh.workspace.git.inside")
local tables = require("hh.util.tables")

local LIST = [[
grep -sE '^Uid:|^[0-9]+ \(' /proc/[0-9]*/stat /proc/[0-9]*/status
exec grep -lsF "$1" /proc/[0-9]*/cmdline]]
local STAT = "/proc/(%d+)/stat:%d+ %(([^\n]*)%) (%a) %d+ (%d+) %d+ %d+ (%-?%d+) "
local OWN = { "helper", "head" } -- hh's, as a member: what keeps a shell, and what reads a file

---@param sandbox hh.Sandbox one with accounts
---@return boolean true also if the sandbox does not say
return function(sandbox)
  local listing, agents = (sandbox:administer({ "sh", "-c", LIST, "sh", inside.MARK }) or {}).stdout or "", {}
  for name, member in pairs(sandbox.room.members) do
    for _, own in ipairs(member.kind == "agent" and { name, Accounts.for_servers(name) } or {}) do
      agents[sandbox.accounts:uid_of(own) or 0] = true
    end
  end
  local is_persons = {}
  for pid, digits in listing:gmatch("/proc/(%d+)/status:Uid:%s+(%d+)") do
    local uid = tonumber(digits) --[[@as integer]]
    is_persons[pid] = Accounts.is_member(uid) and not agents[uid]
  end
  for pid, name, state, group, foreground in listing:gmatch(STAT) do
    -- A shell at its prompt is in its terminal's foreground.
    local is_detached = is_persons[pid] and state ~= "Z" and group ~= foreground and not tables.find(OWN, name)
    if is_detached and not listing:find(("/proc/%s/cmdline"):format(group), 1, true) then
      return true
    end
  end
  return next(is_persons) == nil
end
