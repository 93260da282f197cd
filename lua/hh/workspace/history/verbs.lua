-- `room.changes`: what tasks did to the workspace, as a diff or to be undone.
local Commands = require("hh.room.commands")
local describe = require("hh.workspace.history.describe")
local diff = require("hh.workspace.history.diff")
local fiber = require("hh.async.fiber")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local undo = require("hh.workspace.history.edits.undo")

---@class hh.TaskChanges
---@field task integer
---@field agent string
---@field files string[]
---@field counts string such as "3 files, +12 −4"
---@field remarks string[] sentences on what else changed meanwhile
---@field uncertain string[] the files that someone else may have changed too
---@field crowded boolean there are such files, or someone else made some meanwhile
---@field undone boolean none of it stands

---@class hh.UndoResult
---@field task integer
---@field files string[] those that were changed or deleted
---@field left hh.Left[] those that were left alone
---@field redone boolean the task's changes came back
---@field text string all that, for a person

local MOST_LEFT = 100
local ID = "task?: task -- by default the latest that changed files"
local PATHS = "paths?: string[] -- only these files and folders"
local RESULT = "result?: hh.UndoResult"
local OFFER = "Someone else may have written while task %d ran, and hh cannot tell whose each line is."
  .. " Press y to make these changes, or Esc to leave all as it is.\n"

---@param id? integer
---@return string
local function as_diff(id)
  return "/diff " .. (id or "")
end

---@param record hh.TaskRecord
---@return hh.TaskChanges
local function changes_of(record)
  local summary = record:summarize()
  return {
    task = record.task,
    agent = record.agent,
    files = describe.paths(summary.files),
    counts = describe.counts(#summary.files, record),
    remarks = describe.remarks(record),
    uncertain = describe.paths(summary.uncertain),
    crowded = (summary.uncertain[1] or summary.others[1]) ~= nil,
    undone = summary.undone,
  }
end

---Reads paths as hh shows them, which for an odd one is in quotes.
---@param record hh.TaskRecord
---@param given? string[]
---@return string[]? paths
---@return string? problem
local function paths_in(record, given)
  local known, paths = record:summarize().paths, {}
  for index, word in ipairs(given or {}) do
    paths[index] = tables.first(known, diff.within({ word })) and word
      or tables.first(known, function(path)
        return diff.quote(path) == word or diff.quote(path) == '"' .. word .. '"'
      end)
    if not (paths[index] or word == ".") then
      return nil,
        ("Task %d did not change %s. /diff %d lists its files."):format(record.task, text.brief(word, 200), record.task)
    end
  end
  return paths
end

---@param call hh.VerbCall
---@param patch string?
---@param problem string?
---@return string?
---@return string? problem
local function show_diff(call, patch, problem)
  if not patch then
    return nil, problem
  end
  local notes = call.notes
  local title = ("%s: %s%s"):format(
    notes.subject,
    describe.counts(notes.diff.count, notes.diff),
    notes.undone and ", undone" or ""
  )
  if not call.client.screen then
    call.result.task, call.result.diff, call.result.files = notes.task, patch, notes.diff.files
    return table.concat(tables.join({ title }, notes.remarks, { patch }), "\n")
  end
  local body = notes.remarks[1] and table.concat(notes.remarks, "\n") .. "\n" or nil
  local frame = { _room = "pick", title = title, task = notes.task, undone = notes.undone, files = notes.diff.files }
  call.client:deliver(tables.merge(frame, { items = { { body = body, diff = patch } } }))
end

---@param call hh.VerbCall
---@param undone hh.UndoResult?
---@param problem string?
---@return string?
---@return string? problem
local function show_undone(call, undone, problem)
  for _, field in ipairs({ "task", "files", "left", "redone" }) do
    call.result[field] = undone and undone[field]
  end
  return undone and undone.text, problem
end

---Tells the room and the agent.
---@param member hh.Member
---@param record hh.TaskRecord
---@param undone hh.Undone
---@param words string
local function announce(member, record, undone, words)
  local is_whole = record:summarize().undone
  local verb = undone.redone and "redid" or is_whole and "undid" or "undid part of"
  local deed = ("%s %s %s's task %d"):format(member.name, verb, record.agent, record.task)
  local files, reverse = text.count(#describe.files(undone.steps), "file"), undone.redone and "undo" or "redo"
  local news = ("%s (%s). /%s %d reverses that."):format(deed, files, reverse, record.task)
  member.room:notice("info", news, { task = record.task, undone = is_whole })
  local done = words:gsub("\n/.*", ""):gsub("\nCheckpoints do not.*", ""):gsub("\n", " ")
  member.room.events:emit("undone", { agent = record.agent, text = ("%s. %s"):format(deed, done) })
end

---@param house hh.House
return function(house)
  local room, verb = house.room, house.room.verbs:group("changes")

  ---@param member hh.Member
  ---@param id integer
  ---@return boolean whether that is a task of an earlier opening, which they may not see
  local function is_hidden(member, id)
    local summary = house.agents.list:get(id)
    return not room.journal:shows(member, summary and summary.opening or room.journal.is_kept and 0 or nil)
  end

  ---@param member hh.Member
  ---@param id? integer
  ---@return hh.TaskRecord?
  ---@return hh.History|string history or the problem
  local function find(member, id)
    local history = house.checkpoints:current()
    local record, problem
    if history then
      record, problem = history:locked(function()
        local found = history:find(id)
        return found and found:summarize() and found
      end)
    end
    if record and is_hidden(member, record.task) then
      return nil,
        id and ("Task %d is from before you joined, so you cannot see it."):format(id)
          or "No task has changed a file since you joined."
    elseif not (history and record) then
      local absent = id == 0 and "That task never ran."
        or "Task %s changed no file in this sandbox, or is too long ago."
      return nil,
        problem and ("The checkpoints cannot be read: %s."):format(problem)
          or id and absent:format(id)
          or "No task has changed a file in this sandbox."
    elseif record.failed then
      return nil,
        ("Task %d has no checkpoints: %s. Name an earlier task by its number."):format(record.task, record.failed)
    elseif record.open and not (record.is_cut and history:save() and not record.open) then
      return nil, ("Task %d has not ended. Wait for it, or stop it with /ai cancel."):format(record.task)
    end
    return record, history
  end

  ---@param member hh.Member
  ---@param id? integer
  ---@param options hh.UndoOptions
  ---@param screen? hh.Client where to ask about uncertain files
  ---@return hh.UndoResult?
  ---@return string? problem
  local function take_back(member, id, options, screen)
    if not member:has("drive") then
      return nil, "Undoing is for drivers. /drive asks the owner."
    end
    local is_second_press = (house.checkpoints:current() or {}).busy ~= nil
    local record, history = find(member, id)
    if not record then
      return nil, history --[[@as string]]
    end
    ---@cast history hh.History
    -- Two people who both want it undone must not cancel each other out.
    options.toggle = options.toggle and record.undone_by == member.name and not is_second_press
    local paths, problem = paths_in(record, options.paths)
    if not paths then
      return nil, problem
    elseif record:summarize().undone and not (options.toggle or options.redo or history.job) then
      return nil,
        ("Task %d has been undone already. /redo %d brings its changes back."):format(record.task, record.task)
    end
    options = tables.merge(options, { paths = paths })
    local summary = record:summarize()
    if screen and not (options.sure or summary.undone) and tables.first(summary.uncertain, diff.within(paths)) then
      local preview = undo.preview(history, record, tables.merge(options, { sure = true }))
      local command = Commands.join(tables.join({ "/undo", tostring(record.task), "yes" }, paths))
      if preview and preview.patch ~= "" and command then
        local item = { body = OFFER:format(record.task), diff = preview.patch }
        item.actions = { { key = "y", label = "undo", command = command } }
        return screen:deliver({ _room = "pick", title = ("Undo task %d?"):format(record.task), items = { item } })
      end
    end
    local undone, failure = undo.run(history, record, options)
    if not undone then
      return nil, ("The checkpoints of task %d failed: %s."):format(record.task, failure)
    end
    record.undone_by = undone.steps[1] and member.name or record.undone_by
    -- The room must hear of it, even if the caller has left.
    local words = fiber.shield(describe.undone, record, undone)
    if undone.steps[1] then
      fiber.shield(announce, member, record, undone, words)
    end
    local left = tables.map(tables.head(undone.left, MOST_LEFT), function(item)
      return { path = diff.shown(item.path), reason = item.reason }
    end)
    local files = describe.paths(describe.files(undone.steps))
    return { task = record.task, files = files, left = left, redone = undone.redone, text = words }
  end

  ---The whole change to the workspace, or to a try's fork.
  ---@param call hh.VerbCall
  ---@param history hh.History
  ---@param paths? string[]
  ---@return string? patch
  ---@return string? problem
  local function whole_diff(call, history, paths)
    local whole, problem = history:diff_all(paths)
    call.notes.diff, call.notes.remarks = whole, { whole and describe.uncovered(whole.uncovered) }
    return whole and whole.patch, problem and ("There is no diff: %s."):format(problem)
  end

  verb("of", {
    line = as_diff,
    direct = true,
    args = { ID },
    returns = "changes?: hh.TaskChanges",
    run = function(call, id)
      local record, problem = find(call.member, id)
      return record and changes_of(record), not record and problem or nil
    end,
  })
  verb("diff", {
    command = "diff",
    usage = "[TASK|all] [PATH…]",
    summary = "Show what a task changed; by default the latest that changed files. `all` is all that the project lacks.",
    direct = true,
    args = { 'task?: task|"all" -- by default the latest that changed files', PATHS },
    returns = "patch?: string -- in git's format",
    run = function(call, id, given)
      local notes, elsewhere = call.notes, house.checkpoints.elsewhere
      local other, problem, held
      if id == "all" then
        other, problem = house.checkpoints:current(), "No sandbox is running."
      elseif id and elsewhere and not is_hidden(call.member, id) then
        other, problem, held = elsewhere(id)
      end
      local _ <close> = held
      if other or problem then
        notes.task, notes.subject = id, id == "all" and "All changes" or "Try " .. id
        if not other then
          return nil, problem
        end
        return whole_diff(call, other, given)
      end
      local record, history = find(call.member, id)
      if not record then
        return nil, history
      end
      local paths, unknown = paths_in(record, given)
      if not paths then
        return nil, unknown
      end
      notes.diff, problem = (history --[[@as hh.History]]):diff(record, paths)
      notes.task, notes.subject = record.task, ("%s's task %d"):format(record.agent, record.task)
      notes.remarks, notes.undone = describe.remarks(record), record:summarize().undone
      return notes.diff and notes.diff.patch, problem and ("There is no diff: %s."):format(problem)
    end,
    reply = show_diff,
  })
  verb("preview", {
    summary = "What `undo` would do now, with a yes.",
    args = { ID },
    returns = "patch?: string",
    run = function(call, id)
      local record, history = find(call.member, id)
      if not record then
        return nil, history
      end
      local preview, problem = undo.preview(history --[[@as hh.History]], record, { sure = true, toggle = true })
      return preview and preview.patch, problem
    end,
  })
  verb("undo", {
    summary = "Takes a task's changes back, or if that has been done, brings them back. The room and the agent are told.",
    args = { "member: hh.Member -- who must have drive", ID, 'sure?: "yes" -- uncertain files too, and never a redo' },
    returns = RESULT,
    run = function(_, member, id, sure)
      return take_back(member, id, { sure = sure ~= nil, toggle = not sure })
    end,
  })
  room.verbs:add("undo", {
    command = "undo",
    usage = "[TASK [yes] [PATH…]]",
    summary = "For drivers: take a task's changes back, and keep later ones. `yes` includes uncertain files."
      .. " With neither `yes` nor a path, your second one brings them back.",
    args = { ID, 'sure?: "yes"', PATHS },
    returns = RESULT,
    run = function(call, id, sure, paths)
      local options = { sure = sure ~= nil, toggle = not (sure or paths), paths = paths }
      return take_back(call.member, id, options, call.client.screen and call.client or nil)
    end,
    reply = show_undone,
  })
  verb("undo_hunk", {
    command = "undo hunk",
    summary = "For drivers: take back one hunk of a task's diff. LINE is the first number in its @@ line.",
    args = { "task: task", "path: string", "line: integer" },
    returns = RESULT,
    run = function(call, id, path, line)
      return take_back(call.member, id, { sure = true, paths = { path }, hunk = line })
    end,
    reply = show_undone,
  })
  room.verbs:add("redo", {
    command = "redo",
    summary = "For drivers: bring back what has been undone of a task.",
    args = { ID },
    returns = RESULT,
    run = function(call, id)
      return take_back(call.member, id, { redo = true })
    end,
    reply = show_undone,
  })
end
