-- `room.changes`: what tasks did to the workspace, as a diff or to be undone.
local describe = require("hh.workspace.history.describe")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

---@class hh.TaskChanges
---@field task integer
---@field agent string
---@field files string[]
---@field counts string such as "3 files, +12 −4"
---@field remarks string[] sentences on what else changed meanwhile
---@field crowded boolean someone else may have written while it ran
---@field undone boolean

---@class hh.UndoResult
---@field task integer
---@field files string[] those that were put back
---@field left hh.Left[] those that were left alone
---@field redone boolean it was an earlier undo that was undone
---@field text string all that, for a person

local MOST_LEFT = 100
local CROWDED = "Someone else may have written while task %d ran, and hh cannot tell whose each line is."
local ID = "task?: task -- by default the latest that changed files"

---@param id? integer
---@return string
local function as_diff(id)
  return "/diff " .. (id or "")
end

---@param call hh.VerbCall
---@param patch string?
---@param problem string?
---@return string?
---@return string? problem
local function show_diff(call, patch, problem)
  local changes = call.notes.changes
  if not patch then
    return nil, problem
  end
  local state = changes.counts .. (changes.undone and ", undone" or "")
  local title = ("%s's task %d: %s"):format(changes.agent, changes.task, state)
  if not call.client.screen then
    call.result.task, call.result.diff = changes.task, patch
    return table.concat(tables.join({ title }, changes.remarks, { patch }), "\n")
  end
  local body = changes.remarks[1] and table.concat(changes.remarks, "\n") .. "\n" or nil
  call.client:deliver({ _room = "pick", title = title, task = changes.task, items = { { body = body, diff = patch } } })
end

---Shows what an undo would do, with a key that does it.
---@param client hh.Client
---@param id integer
---@param patch string
local function offer(client, id, patch)
  local body = CROWDED:format(id) .. " Press y to make these changes, or Esc to leave all as it is.\n"
  local action = { key = "y", label = "undo", command = ("/undo %d yes"):format(id) }
  local item = { body = body, diff = patch, actions = { action } }
  client:deliver({ _room = "pick", title = ("Undo task %d?"):format(id), items = { item } })
end

---A member's undo. At a screen, one that may take someone else's lines is shown first.
---@param call hh.VerbCall
---@param id? integer
---@param sure? "yes"
---@return hh.UndoResult?
---@return string? problem
local function undo_as_member(call, id, sure)
  local changes, problem = call.room.changes:of(id)
  if not changes then
    return nil, problem
  end
  id = changes.task
  if sure and changes.undone then
    return nil, ("Task %d has been undone already. /undo %d brings its changes back."):format(id, id)
  end
  local doubtful = changes.crowded and not changes.undone and not sure
  if doubtful and call.client.screen and call.member:has("drive") then
    local patch, cause = call.room.changes:preview(id)
    if patch ~= "" then
      return nil, cause or patch and offer(call.client, id, patch)
    end
  end
  local undone, failure = call.room.changes:undo(call.member, id)
  if undone and doubtful and undone.files[1] then
    undone.text = undone.text .. "\n" .. CROWDED:format(id)
  end
  return undone, failure
end

---Tells the room and the agent.
---@param member hh.Member
---@param record hh.TaskRecord
---@param undone hh.Undone
---@param words string
local function announce(member, record, undone, words)
  local verb = undone.redone and "took back the undo of" or "undid"
  local deed = ("%s %s %s's task %d"):format(member.name, verb, record.agent, record.task)
  local sequel = undone.full and "carries on, once the disk has room" or "reverses that"
  local news = ("%s (%s). /undo %d %s."):format(deed, text.count(#undone.files, "file"), record.task, sequel)
  member.room:notice("info", news, { task = record.task, undone = not undone.redone })
  member.room.events:emit("undone", { agent = record.agent, text = ("%s. %s"):format(deed, words:match("[^\n]*")) })
end

---@param house hh.House
return function(house)
  local verb = house.room.verbs:group("changes")

  ---Calls `fn` with the workspace's history and a task's record.
  ---@param id? integer
  ---@param fn fun(history: hh.History, record: hh.TaskRecord): any, string?
  ---@return any
  ---@return string? problem
  local function with_record(id, fn)
    local history = house.checkpoints:current()
    local record = history and history:find(id)
    if not (history and record) then
      local absent = id == 0 and "That task never ran."
        or "Task %s changed no file in this sandbox, has not ended, or is too long ago."
      return nil, id and absent:format(id) or "No task has changed a file in this sandbox."
    end
    local result, problem = fn(history, record)
    return result, not result and ("The checkpoints of task %d failed: %s."):format(record.task, problem) or nil
  end

  ---@return hh.TaskChanges
  local function changes_of(_, record)
    return {
      task = record.task,
      agent = record.agent,
      files = describe.paths(record.files),
      counts = describe.counts(record),
      remarks = describe.remarks(record),
      crowded = record.crowded,
      undone = record.undone ~= nil,
    }
  end

  verb("of", {
    line = as_diff,
    direct = true,
    args = { ID },
    returns = "changes?: hh.TaskChanges",
    run = function(_, id)
      return with_record(id, changes_of)
    end,
  })
  verb("diff", {
    command = "diff",
    summary = "Show what a task changed; by default the latest that changed files.",
    direct = true,
    args = { ID },
    returns = "patch?: string -- in git's format",
    run = function(call, id)
      return with_record(id, function(history, record)
        call.notes.changes = changes_of(history, record)
        return history:diff(record)
      end)
    end,
    reply = show_diff,
  })
  verb("preview", {
    summary = "What `undo` would do now.",
    args = { ID },
    returns = "patch?: string",
    run = function(_, id)
      return with_record(id, function(history, record)
        return history:preview(record)
      end)
    end,
  })
  verb("undo", {
    summary = "Puts a task's files back, or if that has been done, brings its changes back. The room and the agent are told.",
    args = { "member: hh.Member -- who must have drive", ID },
    returns = "result?: hh.UndoResult",
    run = function(_, member, id)
      if not member:has("drive") then
        return nil, "Undoing is for drivers. /drive asks the owner."
      end
      return with_record(id, function(history, record)
        local undone, problem = history:undo(record)
        if not undone then
          return nil, problem
        end
        local words, files = describe.undone(record, undone), describe.paths(undone.files)
        if files[1] then
          announce(member, record, undone, words)
        end
        local left = tables.map(tables.head(undone.left, MOST_LEFT), function(item)
          return { path = describe.paths({ item.path })[1], reason = item.reason }
        end)
        return { task = record.task, files = files, left = left, redone = undone.redone, text = words }
      end)
    end,
  })
  house.room.verbs:add("undo", {
    command = "undo",
    usage = "[TASK [yes]]",
    summary = "For drivers: put a task's files back. A second time, bring its changes back. `yes` asks nothing.",
    args = { ID, 'sure?: "yes"' },
    returns = "result?: hh.UndoResult",
    run = undo_as_member,
    reply = function(call, undone, problem)
      for _, field in ipairs({ "task", "files", "left", "redone" }) do
        call.result[field] = undone and undone[field]
      end
      return undone and undone.text, problem
    end,
  })
end
