-- Gives a new sandbox the workspace of one that was lost, as its last checkpoint has it.
local Record = require("hh.workspace.history.record")
local entry = require("hh.workspace.history.entry")
local fiber = require("hh.async.fiber")
local job = require("hh.workspace.history.edits.job")
local sorted = require("hh.workspace.history.sorted")

---@param history hh.History whose `before` says how the new workspace differs from the old
---@param files hh.Files
---@return hh.JobResult?
---@return string? problem
return function(history, files)
  local wanted, steps, lost, share = history.before, {}, {}, fiber.sharing()
  for _, step in ipairs(history.job and history.job.steps or {}) do -- one that was under way ends as it was meant to
    wanted[step.path] = entry.pack(step.after)
    history.ledger:set("p" .. step.path, nil)
    share()
  end
  for _, path in ipairs(sorted(wanted)) do
    local now, old = history.tree:get(path), entry.unpack(wanted[path])
    local is_object = Record.repository_of(path) and path:find("/objects/", 1, true)
    if old and old.gap then
      lost[#lost + 1] = not now and old.gap ~= "passing" and { path = path, reason = old.gap } or nil
    elseif not (entry.same(now, old) or now and (is_object or now.gap and not old)) then
      steps[#steps + 1] = { path = path, before = now, after = old }
    end
    share()
  end
  -- The job's own scan then finds only what could not be put back.
  local result, problem = job.run(history, files, { kind = "restore", steps = steps })
  if result and result.full then
    return nil, job.FULL
  elseif result then
    table.move(lost, 1, #lost, #result.left + 1, result.left)
  end
  return result, problem
end
