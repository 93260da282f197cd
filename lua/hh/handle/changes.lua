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

---@param room hh.Room
---@param tasks hh.TaskCheckpoints
---@return hh.ChangesHandle
return function(room, tasks)
  ---@class hh.ChangesHandle
  local changes = {}

  ---Calls `fn` with the checkpoints and a task's record.
  ---@param id? integer
  ---@param fn fun(checkpoints: hh.History, record: hh.TaskRecord): any, string?
  ---@return any
  ---@return string? problem
  local function with_record(id, fn)
    local checkpoints = tasks:current()
    local record = checkpoints and checkpoints:find(id)
    if not (checkpoints and record) then
      local absent = "Task %s changed no file in this sandbox, has not ended, or is too long ago."
      return nil, id and absent:format(id) or "No task has changed a file in this sandbox."
    end
    local result, problem = fn(checkpoints, record)
    if not result then
      return nil, ("The checkpoints of task %d failed: %s."):format(record.task, problem)
    end
    return result
  end

  ---@param id? integer a task's; by default, here and below, the latest that changed files
  ---@return hh.TaskChanges?
  ---@return string? problem
  function changes:of(id)
    return with_record(id, function(_, record)
      return {
        task = record.task,
        agent = record.agent,
        files = describe.paths(record.files),
        counts = describe.counts(record),
        remarks = describe.remarks(record),
        crowded = record.crowded,
        undone = record.undone ~= nil,
      }
    end)
  end

  ---@param id? integer
  ---@return string? patch in git's format
  ---@return string? problem
  function changes:diff(id)
    return with_record(id, function(checkpoints, record)
      return checkpoints:diff(record)
    end)
  end

  ---What `undo` would do now.
  ---@param id? integer
  ---@return string? patch
  ---@return string? problem
  function changes:preview(id)
    return with_record(id, function(checkpoints, record)
      return checkpoints:preview(record)
    end)
  end

  ---Puts a task's files back, or if that has been done, brings its changes back. The room and the agent are told.
  ---@param member hh.Member who must have drive
  ---@param id? integer
  ---@return hh.UndoResult?
  ---@return string? problem
  function changes:undo(member, id)
    if not member:has("drive") then
      return nil, "Undoing is for drivers. /drive asks the owner."
    end
    return with_record(id, function(checkpoints, record)
      local undone, problem = checkpoints:undo(record)
      if not undone then
        return nil, problem
      end
      local words, agent = describe.undone(record, undone), room.members[record.agent]
      local deed = ("%s %s %s's task %d"):format(
        member.name,
        undone.redone and "took back the undo of" or "undid",
        record.agent,
        record.task
      )
      if undone.files[1] then
        local sequel = undone.full and "carries on, once the disk has room" or "reverses that"
        room:notice(
          "info",
          ("%s (%s). /undo %d %s."):format(deed, text.count(#undone.files, "file"), record.task, sequel),
          { task = record.task, undone = not undone.redone }
        )
      end
      if undone.files[1] and agent and agent.kind == "agent" then
        agent:deliver({ _lease = "undone", task = record.task, text = ("%s. %s"):format(deed, words:match("[^\n]*")) })
      end
      local left = tables.map(tables.head(undone.left, MOST_LEFT), function(item)
        return { path = describe.paths({ item.path })[1], reason = item.reason }
      end)
      return {
        task = record.task,
        files = describe.paths(undone.files),
        left = left,
        redone = undone.redone,
        text = words,
      }
    end)
  end

  return changes
end
