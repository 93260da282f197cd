-- Reverses changes, but only where the workspace still is as they left it.
local entry = require("hh.workspace.history.entry")
local tables = require("hh.util.tables")
local turns = require("hh.async.turns")

local CHANGED, FULL = "changed since", "the sandbox's disk is full"
local FAILURES = { ESTALE = CHANGED, ENOSPC = FULL, ENOTEMPTY = "a folder with other files" }

---@class hh.Left
---@field path string
---@field reason string

---@class hh.UndoPlan
---@field steps hh.Change[] each from what is there now, sorted by path
---@field left hh.Left[] the files that it leaves alone
---@field full? boolean some of them for want of room

local undo = {}

---@param found hh.FileEntry?
---@return boolean
local function is_folder(found)
  return found ~= nil and found.kind == "folder"
end

---@param step hh.Change
---@return boolean whether what is there has to go first, since a rename cannot replace it
local function removes(step)
  return step.before ~= nil and (not step.after or is_folder(step.before) ~= is_folder(step.after))
end

---@param change hh.Change
---@return boolean whether a file or a link is on either side
function undo.concerns_file(change)
  return (change.before and change.before.content or change.after and change.after.content) ~= nil
end

---@param plan hh.UndoPlan
---@param change hh.Change
---@param reason string
local function leave(plan, change, reason)
  if undo.concerns_file(change) then
    table.insert(plan.left, { path = change.path, reason = reason })
  end
end

---Takes out of a plan what would remove a moved file that cannot go back to where it was.
---@param plan hh.UndoPlan
local function spare_moved(plan)
  local moved_from, spared = {}, {}
  for _, step in ipairs(plan.steps) do
    if step.source then
      moved_from[step.source], step.source = step, nil
    end
  end
  for _, left in ipairs(plan.left) do -- it grows meanwhile, along a chain of moves
    local step = moved_from[left.path]
    if step and not spared[step] then
      spared[step] = true
      leave(plan, step, "its old place is taken or gone")
    end
  end
  plan.steps = tables.filter(plan.steps, function(step)
    return not spared[step]
  end)
end

---Takes out of a plan the deletions of what has come to be ignored.
---@param plan hh.UndoPlan
---@param tree hh.Tree
---@return hh.UndoPlan?
---@return string? problem
local function spare_ignored(plan, tree)
  local ignored, problem = tree:ignored(tables.map(plan.steps, function(step)
    local prefix = step.path:match("^.*/") or ""
    return not step.after and { prefix = prefix, name = step.path:sub(#prefix + 1), is_folder = is_folder(step.before) }
      or nil
  end))
  if not ignored then
    return nil, problem
  end
  plan.steps = tables.filter(plan.steps, function(step)
    if ignored[step.path] then
      leave(plan, step, "ignored now")
    end
    return not ignored[step.path]
  end)
  return plan
end

---@param changes hh.Change[] sorted by path
---@param tree hh.Tree freshly scanned
---@param begun table<string, hh.Change> the steps of earlier tries that were cut short
---@return hh.UndoPlan?
---@return string? problem
function undo.plan(changes, tree, begun)
  local plan, remade, in_turn = { steps = {}, left = {} }, {}, turns()
  ---@param change hh.Change
  local function consider(change)
    local now, placed = tree:get(change.path)
    local wanted, cleared = change.before, not now and begun[change.path] and removes(begun[change.path])
    if entry.same(now, wanted) and (placed or not wanted) then
      return
    elseif now and now.gap then
      leave(plan, change, now.gap == "ignored" and "ignored now" or CHANGED)
    elseif not (entry.same(now, change.after) or cleared) then
      leave(plan, change, CHANGED)
    elseif not (placed or remade[change.path:match("^(.*)/")]) then
      leave(plan, change, "its folder is gone or ignored")
    -- Another folder in the same place is not given the first one's mode, which could lay it open.
    elseif not (now and wanted and is_folder(now) and is_folder(wanted) and now.uid ~= wanted.uid) then
      table.insert(plan.steps, { path = change.path, before = now, after = wanted, source = change.source })
      remade[change.path] = is_folder(wanted)
    end
  end
  for _, change in ipairs(changes) do
    in_turn(consider, change)
  end
  spare_moved(plan)
  return spare_ignored(plan, tree)
end

---@param steps hh.Change[] sorted by path
---@return hh.Change[] early the removals that make way for something else, each folder after what is in it
---@return hh.Change[] late the rest, likewise
local function removals_of(steps)
  local early, late, in_the_way = {}, {}, {}
  for _, step in ipairs(steps) do
    in_the_way[step.path] = removes(step) and (step.after or in_the_way[step.path:match("^(.*)/")])
  end
  for index = #steps, 1, -1 do
    if removes(steps[index]) then
      table.insert(in_the_way[steps[index].path] and early or late, steps[index])
    end
  end
  return early, late
end

---Carries a plan out. A step that fails goes to its `left`. Files are put back before others are deleted, so
---one that was moved is in the workspace wherever this is cut short.
---@param plan hh.UndoPlan
---@param files hh.Files
---@param store hh.ContentStore
---@param hide_private boolean
---@return string? problem
function undo.apply(plan, files, store, hide_private)
  local failures = {} ---@type table<hh.Change, string?>
  ---@param step hh.Change
  ---@param _ string?
  ---@param code string?
  local function hear(step, _, code)
    failures[step] = code
  end
  ---@param steps hh.Change[]
  local function delete(steps)
    return files:each(steps, function(step)
      return { verb = "D", path = step.path, mode = step.before.mode, stamp = step.before.stamp }
    end, hear)
  end
  ---@param steps hh.Change[]
  local function put(steps)
    return files:each(steps, function(step)
      local wanted = step.after --[[@as hh.FileEntry]]
      return {
        verb = "P",
        path = step.path,
        mode = wanted.mode,
        uid = wanted.uid,
        gid = wanted.gid,
        private = hide_private and wanted.private,
        stamp = step.before and not removes(step) and step.before.stamp or 0,
        data = wanted.content and store:get(wanted.content),
      }
    end, hear)
  end
  local early, late = removals_of(plan.steps)
  local problem = delete(early)
  local puts = tables.filter(plan.steps, function(step)
    return step.after and not failures[step]
  end)
  problem = problem or put(puts) or delete(late)
  -- The deletions may have made room on a full disk. What is missing gets it before what is only out of date.
  for _, missing in ipairs({ true, false }) do
    problem = problem
      or put(tables.filter(puts, function(step)
        return failures[step] and missing == (not step.before or removes(step))
      end))
  end
  plan.steps = tables.filter(plan.steps, function(step)
    local code = failures[step]
    if code then
      plan.full = plan.full or FAILURES[code] == FULL
      leave(plan, step, FAILURES[code] or ("failed: " .. code))
    end
    return not code
  end)
  return problem
end

return undo
