-- Removes one thing for `hh clean` or `hh rm`, and says how that went.
local Lock = require("hh.util.lock")

---@param item hh.Litter
---@param dry_run boolean?
---@return "in use"|"removed"|"failed"
return function(item, dry_run)
  local lock, _, code
  if item.lock then -- held meanwhile, so that no room reopens onto a sandbox that is going
    lock, _, code = Lock.take(item.lock)
  end
  local _ <close> = lock
  if code == "EAGAIN" then
    return "in use"
  elseif dry_run then
    print("Would remove " .. item.name)
    return "removed"
  end
  local removed, problem = item.remove()
  print(removed and "Removed " .. item.name or ("Could not remove %s: %s"):format(item.name, problem))
  return removed and "removed" or "failed"
end
