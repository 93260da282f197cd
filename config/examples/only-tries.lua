-- A policy under which agents work only in tries, and a merge needs a passing check and the yes of two people.
-- Use it with `policy = "only-tries.lua"` and a `sandbox.check` in a room file.

---@type hh.Hooks
return {
  task = function()
    return false, "agents work only in tries here, so use /try"
  end,

  try = function(request, default)
    return default(request)
  end,

  merge = function(request)
    if not request.actor.driver then
      return false, "merging is for drivers"
    elseif not (request.check and request.check.code == 0) then
      return false, "its check must pass first"
    end
    return { approvals = 2 }
  end,

  -- Drivers may say yes to a merge. A password proves no name, so one person could join twice: they need a key.
  answer = function(request)
    local actor = request.actor
    return actor.owner or request.hook == "merge" and actor.driver and actor.auth == "key"
  end,
}
