-- Writes a set of changes to the workspace. The steps are in the ledger before the first is taken, so a job that is
-- cut short is finished at the next checkpoint, even if that is in the room's next opening.
local Record = require("hh.workspace.history.record")
local entry = require("hh.workspace.history.entry")
local fiber = require("hh.async.fiber")
local json = require("hh.core.frame")
local lists = require("hh.workspace.history.lists")
local sorted = require("hh.workspace.history.sorted")
local tables = require("hh.util.tables")

local job = { FULL = "the sandbox's disk is full" }

local FAILURES = { ESTALE = "it was changed since", ENOTEMPTY = "a folder with other files" }
FAILURES.ENOSPC, FAILURES.EDQUOT = job.FULL, job.FULL

---@class hh.Step: hh.Change
---@field edit? string the task's edit of this path once the step is taken, packed
---@field was? string and until then

---@class hh.Left
---@field path string
---@field reason string

---@class hh.Job
---@field kind "undo"|"redo"|"merge"|"rollback"|"restore" a merge that fails anywhere is rolled back
---@field task? integer
---@field steps hh.Step[] sorted by path
---@field paths? table<string, true>

---@class hh.JobResult
---@field kind string
---@field task? integer
---@field done hh.Step[]
---@field left hh.Left[] the files whose step failed
---@field full? boolean some of them for want of room
---@field stuck? hh.Left[] the files of a failed merge that could not be put back

---@param step hh.Change
---@return boolean whether what is there has to go first, since a rename cannot replace it
local function removes(step)
  return step.before ~= nil and (not step.after or entry.is_folder(step.before) ~= entry.is_folder(step.after))
end

---@param change hh.Change
---@return boolean whether a file or a link is on either side
function job.concerns_file(change)
  return (change.before and change.before.content or change.after and change.after.content) ~= nil
end

---@param header string
---@param steps table<string, string> by path
---@return hh.Job
function job.unpack(header, steps)
  local found, share = tables.merge(json.decode(header), { steps = {}, paths = {} }), fiber.sharing()
  for index, path in ipairs(sorted(steps)) do
    local before, after, has_edit, edit, was = string.unpack("<s4s4Bs4s4", steps[path])
    local step =
      { path = path, before = entry.unpack(before ~= "" and before), after = entry.unpack(after ~= "" and after) }
    step.edit, step.was = has_edit == 1 and edit or nil, has_edit == 1 and was or nil
    found.steps[index], found.paths[path] = step, true
    share()
  end
  return found
end

---@param steps hh.Step[] sorted by path
---@return hh.Step[] early the removals that make way for something else, each folder after what is in it
---@return hh.Step[] late the rest, likewise
local function removals_of(steps)
  local early, late, in_the_way, share = {}, {}, {}, fiber.sharing()
  for _, step in ipairs(steps) do
    in_the_way[step.path] = removes(step) and (step.after or in_the_way[step.path:match("^(.*)/")])
    share()
  end
  for index = #steps, 1, -1 do
    if removes(steps[index]) then
      table.insert(in_the_way[steps[index].path] and early or late, steps[index])
    end
    share()
  end
  return early, late
end

---Files are put before others are deleted, so one that was moved is in the workspace wherever this is cut short.
---@param history hh.History
---@param files hh.Files
---@param steps hh.Change[]
---@param failures table<string, string> gets an error's name for the path of each step that fails
---@return string? problem
local function apply(history, files, steps, failures)
  ---@param step hh.Change
  ---@param _ string?
  ---@param code string?
  local function hear(step, _, code)
    failures[step.path] = code
  end
  ---@param some hh.Change[]
  local function delete(some)
    return files:each(some, function(step)
      return { verb = "D", path = step.path, mode = step.before.mode, stamp = step.before.stamp }
    end, hear)
  end
  ---@param some hh.Change[]
  local function put(some)
    return files:each(some, function(step)
      local wanted = step.after --[[@as hh.FileEntry]]
      return {
        verb = "P",
        path = step.path,
        mode = wanted.mode,
        uid = wanted.uid,
        gid = wanted.gid,
        private = history.hides_private and wanted.private,
        stamp = step.before and not removes(step) and step.before.stamp or 0,
        size = wanted.content and history.store:size_of(wanted.content),
        data = wanted.content and history.store:parts(wanted.content),
      }
    end, hear)
  end
  local early, late = removals_of(steps)
  local problem = delete(early)
  local puts = lists.filter(steps, function(step)
    return step.after and not failures[step.path]
  end)
  problem = problem or put(puts) or delete(late)
  -- The deletions may have made room on a full disk. What is missing gets it before what is only out of date.
  for _, missing in ipairs({ true, false }) do
    problem = problem
      or put(lists.filter(puts, function(step)
        return failures[step.path] and missing == (not step.before or removes(step))
      end))
  end
  return problem
end

---Has a record say that a step was not taken.
---@param history hh.History
---@param record hh.TaskRecord
---@param step hh.Step
local function retract(history, record, step)
  local edit = Record.unpack_edit(step.path, step.was)
  if edit and step.after and removes(step) and not history.tree:get(step.path) then
    edit.segments[#edit.segments].kept = false -- it was cleared away, and nothing took its place
  end
  record:put(step.path, edit)
end

---@param history hh.History
---@param failures table<string, string>
---@return hh.JobResult
local function conclude(history, failures)
  local current, share = assert(history.job), fiber.sharing()
  local record = current.task and history:find(current.task)
  local result = { kind = current.kind, task = current.task, done = {}, left = {} }
  for _, step in ipairs(current.steps) do
    local code = failures[step.path]
    if not code then
      table.insert(result.done, step)
    elseif job.concerns_file(step) or FAILURES[code] == job.FULL then
      table.insert(result.left, { path = step.path, reason = FAILURES[code] or ("failed: " .. code) })
      result.full = result.full or FAILURES[code] == job.FULL or nil
    end
    if code and record and step.was then
      retract(history, record, step)
    end
    history.ledger:set("p" .. step.path, nil)
    share()
  end
  history.ledger:set("j", nil)
  history.job = nil
  return result
end

---Takes the steps of the job under way that are still to be taken.
---@param history hh.History freshly scanned
---@param files hh.Files
---@return hh.JobResult?
---@return string? problem
function job.finish(history, files)
  local current, todo, failures, share = assert(history.job), {}, {}, fiber.sharing()
  for _, step in ipairs(current.steps) do
    local now, content = history.tree:get(step.path), step.after and step.after.content
    if entry.same(now, step.after) then
      failures[step.path] = nil
    elseif (entry.same(now, step.before) or not now and removes(step)) and history.store:has(content or "") then
      todo[#todo + 1] = { path = step.path, before = now, after = step.after }
    else
      failures[step.path] = "ESTALE"
    end
    share()
  end
  local problem = apply(history, files, todo, failures) or history:scan(files)
  if problem then
    return nil, problem
  end
  local result = conclude(history, failures)
  if current.kind == "merge" and result.left[1] then
    -- No job is under way now, so a time-out here would leave half a merge for good.
    local back = fiber.shield(lists.map, current.steps, function(step)
      local now = history.tree:get(step.path)
      local is_taken = not failures[step.path] or not now and removes(step)
      return is_taken and { path = step.path, before = now, after = step.before, edit = step.was } or nil
    end)
    local undone, cause = job.run(history, files, { kind = "rollback", task = current.task, steps = back })
    if not undone then
      return nil, cause
    end
    result.done, result.stuck = {}, undone.left
  end
  history:commit(true)
  return result
end

---Makes a job the one under way. Any checkpoint may then take all its steps, so the record must have them all.
---@param history hh.History
---@param given hh.Job
local function begin(history, given)
  local record, share = given.task and history:find(given.task), fiber.sharing()
  history.job, given.paths = given, {}
  history.ledger:set("j", json.encode({ kind = given.kind, task = given.task }))
  for _, step in ipairs(given.steps) do
    if record and step.edit then
      step.was = Record.pack_edit(record.edits[step.path])
      record:put(step.path, Record.unpack_edit(step.path, step.edit))
    end
    local before, after = entry.pack(step.before) or "", entry.pack(step.after) or ""
    local packed = string.pack("<s4s4Bs4s4", before, after, step.was and 1 or 0, step.edit or "", step.was or "")
    history.ledger:set("p" .. step.path, packed)
    given.paths[step.path] = true
    share()
  end
end

---@param history hh.History freshly scanned
---@param files hh.Files
---@param given hh.Job
---@return hh.JobResult?
---@return string? problem
function job.run(history, files, given)
  fiber.shield(begin, history, given)
  local problem = history:commit(true)
  if problem then -- nothing is begun that could not be finished after a crash
    conclude(history, setmetatable({}, { __index = tostring }))
    return nil, problem
  end
  return job.finish(history, files)
end

return job
