-- Finds whether a person has left a process running that no shell reports, as `disown`, `setsid` and the desktop do.
local Accounts = require("hh.sandbox.accounts")

local LIST = [[exec grep -sE '^Uid:|^[0-9]+ \(' /proc/[0-9]*/stat /proc/[0-9]*/status]]
local STAT = "/proc/(%d+)/stat:%d+ %(([^\n]*)%) (%a) %d+ (%d+) (%d+) %d+ (%-?%d+) "

---@param sandbox hh.Sandbox
---@return string listing of its processes
---@return table<string, true> sessions in which hh's own jobs ran meanwhile, some of them in a person's account
local function look(sandbox)
  local sessions = {}
  for job in pairs(sandbox.own_jobs) do
    sessions[tostring(job.pid)] = job:is_running() or sessions[tostring(job.pid)]
  end
  local _ <close> = sandbox.room.events:on("own job", function(job)
    sessions[tostring(job.pid)] = sandbox.own_jobs[job] or sessions[tostring(job.pid)]
  end)
  return (sandbox:administer({ "sh", "-c", LIST }) or {}).stdout or "", sessions
end

---@param sandbox hh.Sandbox one with accounts
---@return boolean true also if the sandbox does not say
return function(sandbox)
  if sandbox.display then
    return true
  end
  local listing, own_sessions = look(sandbox)
  local agents, is_persons = {}, {}
  for name, member in pairs(sandbox.room.members) do
    for _, own in ipairs(member.kind == "agent" and { name, Accounts.for_servers(name) } or {}) do
      agents[sandbox.accounts:uid_of(own) or 0] = true
    end
  end
  for pid, digits in listing:gmatch("/proc/(%d+)/status:Uid:%s+(%d+)") do
    local uid = tonumber(digits) --[[@as integer]]
    is_persons[pid] = Accounts.is_member(uid) and not agents[uid]
  end
  for pid, name, state, group, session, foreground in listing:gmatch(STAT) do
    -- A shell at its prompt is in its terminal's foreground, and the helper keeps it.
    if is_persons[pid] and state ~= "Z" and group ~= foreground and name ~= "helper" and not own_sessions[session] then
      return true
    end
  end
  return next(is_persons) == nil
end
