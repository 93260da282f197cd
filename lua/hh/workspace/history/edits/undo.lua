-- Takes a task's edits back, or brings them back, and keeps what has been written since.
local Ignore = require("hh.workspace.history.tree.ignore")
local Record = require("hh.workspace.history.record")
local Tree = require("hh.workspace.history.tree")
local commits = require("hh.workspace.history.edits.commits")
local diff = require("hh.workspace.history.diff")
local entry = require("hh.workspace.history.entry")
local fiber = require("hh.async.fiber")
local job = require("hh.workspace.history.edits.job")
local lists = require("hh.workspace.history.lists")
local sorted = require("hh.workspace.history.sorted")
local tables = require("hh.util.tables")
local threeway = require("hh.workspace.history.edits.threeway")

local undo = { UNCERTAIN = "someone else may have changed it too" }

---@class hh.UndoOptions
---@field redo? boolean
---@field toggle? boolean redo if all of the task has been undone
---@field sure? boolean uncertain files too
---@field paths? string[] only these files, and those in these folders
---@field hunk? integer only the hunk of that one file which starts at this line of its old version

---@class hh.UndoPlan
---@field steps hh.Step[] each from what is there now; one that changes nothing only brings the record up to date
---@field left hh.Left[] the files that it leaves alone

---An edit as it is to be.
---@param history hh.History
---@param edit hh.Edit
---@param options hh.UndoOptions
---@return hh.Edit?
---@return string? problem
local function aim(history, edit, options)
  local changed = Record.unpack_edit(edit.path, Record.pack_edit(edit)) --[[@as hh.Edit]]
  for index = #changed.segments, 1, -1 do
    local segment = changed.segments[index]
    if not options.hunk then
      segment.kept = segment[options.redo and "after" or "before"]
    elseif not entry.same_packed(segment.before, segment.kept) then
      local before, kept = entry.unpack(segment.before), entry.unpack(segment.kept)
      local bytes, problem = diff.without_hunk(history.store, before, kept, options.hunk)
      local content
      if bytes and before and before.content and kept and kept.content then
        content, problem = history:keep(bytes)
      end
      if problem then
        return nil, problem
      elseif bytes then
        segment.kept = content and entry.like(assert(kept), { content = content }).packed or segment.before
        break
      end
    end
  end
  return changed
end

---@param history hh.History
---@param edit hh.Edit
---@param options hh.UndoOptions
---@param remade table<string, boolean> the folders that earlier steps make
---@return hh.Step?
---@return string? why it is left alone
local function step_for(history, edit, options, remade)
  local changed, problem = aim(history, edit, options)
  local packed = Record.pack_edit(changed)
  if not changed or packed == Record.pack_edit(edit) then
    return nil, problem
  elseif edit.uncertain and not (options.sure or options.redo) and Record.concerns_file(edit) then
    return nil, undo.UNCERTAIN
  end
  local now, placed = history.tree:get(edit.path)
  local wanted, count = now, #edit.segments
  for turn = 1, count do
    local index = options.redo and turn or count + 1 - turn
    local from, to = entry.unpack(edit.segments[index].kept), entry.unpack(changed.segments[index].kept)
    local conflict
    wanted, conflict = threeway.resolve(history, wanted, from, to)
    if conflict then
      return nil, conflict
    end
  end
  if not (placed or remade[edit.path:match("^(.*)/")]) and (wanted or history.tree:gap_at(edit.path)) then
    return nil, "its folder is gone or ignored"
  elseif now and wanted and entry.is_folder(now) and entry.is_folder(wanted) and now.uid ~= wanted.uid then
    if now.inode ~= wanted.inode or now.born ~= wanted.born or now.born == 0 then
      return nil -- another folder in the same place is not given the first one's mode, which could lay it open
    end
  end
  remade[edit.path] = entry.is_folder(wanted)
  return { path = edit.path, before = now, after = wanted, edit = packed }
end

---Takes out of a plan what would remove a moved file that cannot go back to where it was.
---@param plan hh.UndoPlan
---@param record hh.TaskRecord
local function spare_moved(plan, record)
  local moved_from, spared, share = {}, {}, fiber.sharing()
  for _, step in ipairs(plan.steps) do
    moved_from[record.edits[step.path].source or ""] = step
    share()
  end
  for _, left in ipairs(plan.left) do -- it grows meanwhile, along a chain of moves
    local step = moved_from[left.path]
    if step and not spared[step] then
      spared[step] = true
      plan.left[#plan.left + 1] = job.concerns_file(step)
          and { path = step.path, reason = "its old place is taken or gone" }
        or nil
    end
    share()
  end
  plan.steps = lists.filter(plan.steps, function(step)
    return not spared[step]
  end)
end

---Takes out of a plan the deletions of what has come to be ignored.
---@param plan hh.UndoPlan
---@param tree hh.Tree
---@return string? problem
local function spare_ignored(plan, tree)
  local ignore <close> = Ignore.new()
  local ignored, problem = ignore:check(lists.map(plan.steps, function(step)
    local prefix, name = Tree.split(step.path)
    local folder = step.before and not step.after and tree.folders[prefix]
    local is_safe = not folder or step.before.born ~= 0 and tree:is_tracked(folder, name)
    return not is_safe and { folder = folder, name = name, is_folder = entry.is_folder(step.before) } or nil
  end))
  plan.steps = lists.filter(plan.steps, function(step)
    if ignored and ignored[step.path] and job.concerns_file(step) then
      table.insert(plan.left, { path = step.path, reason = "ignored now" })
    end
    return ignored and not ignored[step.path]
  end)
  return problem
end

---@param edit hh.Edit
---@param paths string[]
---@return boolean whether it makes or removes a folder above one of them
local function holds_any(edit, paths)
  return not Record.concerns_file(edit)
    and not (edit.segments[1].before and edit.segments[#edit.segments].after)
    and tables.first(paths, function(path)
      return diff.within({ edit.path })(path)
    end) ~= nil
end

---@param history hh.History freshly scanned
---@param record hh.TaskRecord
---@param options hh.UndoOptions
---@return hh.UndoPlan?
---@return string? problem
function undo.plan(history, record, options)
  local plan, remade, repositories, share = { steps = {}, left = {} }, {}, {}, fiber.sharing()
  local is_wanted = diff.within(options.paths)
  for _, path in ipairs(record:summarize().paths) do
    local edit, git = record.edits[path], Record.repository_of(path)
    if git and is_wanted(git:sub(1, -2)) and not options.hunk then
      repositories[git] = repositories[git] or {}
      table.insert(repositories[git], edit)
    elseif not git and (is_wanted(path) or not options.hunk and holds_any(edit, options.paths)) then
      local step, reason = step_for(history, edit, options, remade)
      plan.steps[#plan.steps + 1] = step
      plan.left[#plan.left + 1] = reason and Record.concerns_file(edit) and { path = path, reason = reason } or nil
    end
    share()
  end
  if not options.redo then
    spare_moved(plan, record)
  end
  local problem = spare_ignored(plan, history.tree)
  for _, git in ipairs(tables.keys(repositories)) do
    local doubtful = not (options.sure or options.redo)
      and tables.first(repositories[git], function(edit)
        return edit.uncertain
          and tables.find(record:summarize().refs, edit.path)
          and edit.segments[1].kept ~= edit.segments[1].before
      end)
    if doubtful then
      table.insert(plan.left, { path = doubtful.path, reason = undo.UNCERTAIN })
    elseif history.tree.folders[Tree.split(git:sub(1, -2))] or remade[git:match("^(.*)/.")] then
      commits.plan(history, git, repositories[git], options.redo and "after" or "before", plan)
    end
  end
  local by_path = {}
  for _, step in ipairs(plan.steps) do
    by_path[step.path] = step
    share()
  end
  plan.steps = lists.map(sorted(by_path), function(path)
    return by_path[path]
  end)
  return not problem and plan or nil, problem
end

---@class hh.Undone
---@field steps hh.Change[] what it changed
---@field left hh.Left[]
---@field redone boolean it brought the task's changes back
---@field full? boolean the disk had no room for some

---@param steps hh.Change[]
---@return hh.Change[]
local function effective(steps)
  return lists.filter(steps, function(step)
    return not entry.same(step.before, step.after)
  end)
end

---What an undo would do now.
---@param history hh.History
---@param record hh.TaskRecord
---@param options hh.UndoOptions
---@return hh.Diff?
---@return string? problem
function undo.preview(history, record, options)
  return history:checkpoint({ thorough = true, record = record }, function()
    local is_redo = options.redo or options.toggle and record:summarize().undone
    local plan, problem = undo.plan(history, record, tables.merge(options, { redo = is_redo }))
    return plan and diff.of(
      lists.filter(effective(plan.steps), function(step)
        return not Record.repository_of(step.path) or Record.is_ref(step.path)
      end),
      history.store,
      history.hides_private
    ),
      problem
  end)
end

---@param history hh.History
---@param record hh.TaskRecord
---@param options hh.UndoOptions
---@return hh.Undone?
---@return string? problem
function undo.run(history, record, options)
  -- Decided before any wait, so that two who ask at once mean the same.
  local is_redo = options.redo or options.toggle and not history.job and record:summarize().undone or false
  options = tables.merge(options, { redo = is_redo })
  local undone, problem = fiber.shield(
    history.checkpoint,
    history,
    { thorough = true, record = record },
    function(files)
      local plan, cause = undo.plan(history, record, options)
      local result
      if plan then
        result, cause =
          job.run(history, files, { kind = is_redo and "redo" or "undo", task = record.task, steps = plan.steps })
      end
      if not (plan and result) then
        return nil, cause
      end
      return {
        steps = effective(result.done),
        left = tables.join(plan.left, result.left),
        redone = is_redo,
        full = result.full,
      }
    end
  )
  if not undone and history.job then
    problem = problem .. ", partway through. hh finishes it as soon as it can"
  end
  return undone, problem
end

return undo
