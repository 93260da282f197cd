-- Sorts what changed during a task into the task's own changes, other people's, and what is not covered.
local entry = require("hh.workspace.history.entry")
local tables = require("hh.util.tables")
local turns = require("hh.async.turns")

---@class hh.Change
---@field path string relative to the workspace
---@field before? hh.FileEntry
---@field after? hh.FileEntry
---@field source? string the path that `after` was moved from

---@class hh.Uncovered
---@field path string
---@field gap hh.Gap

---The time between a task's two checkpoints.
---@class hh.Span
---@field began integer the sandbox's clock
---@field before table<string, string|false> packed entries by path, as they were at the first
---@field after table<string, string|false> and as they are now
---@field crowded? boolean someone else may have written meanwhile

---What one task did to the workspace.
---@class hh.TaskRecord
---@field task integer
---@field agent string
---@field changes hh.Change[] sorted by path, with folders
---@field files string[] the paths of those that are files or links
---@field added integer lines
---@field removed integer lines
---@field uncovered hh.Uncovered[] it changed, and cannot be put back
---@field others string[] files that another account made meanwhile
---@field repositories string[] each .git that it removed
---@field crowded boolean
---@field undone? hh.Change[] what its undo changed, while that stands
---@field begun table<string, hh.Change> by path, the steps of an undo that has yet to be finished

---Whether two entries are one file. A file system hands a free inode out again at once.
---@param before hh.FileEntry?
---@param after hh.FileEntry
---@return boolean
local function same_file(before, after)
  return before ~= nil
    and before.inode == after.inode
    and (before.born == after.born or after.content ~= nil and before.content == after.content)
end

---@param span hh.Span
---@return hh.Change[] changes
---@return table<integer, hh.Change> departed by the inode of their `before`
---@return table<integer, hh.FileEntry> arrived
local function changes_in(span)
  local changes, departed, arrived, in_turn = {}, {}, {}, turns()
  ---@param path string
  local function add(path)
    local before, after = entry.unpack(span.before[path] or nil), entry.unpack(span.after[path] or nil)
    if not entry.same(before, after) then
      changes[#changes + 1] = { path = path, before = before, after = after }
      departed[before and before.inode or -1], arrived[after and after.inode or -1] = changes[#changes], after
    end
  end
  for _, path in ipairs(tables.keys(span.before)) do
    in_turn(add, path)
  end
  return changes, departed, arrived
end

---@param change hh.Change
---@param arrived table<integer, hh.FileEntry>
---@return boolean
local function loses_repository(change, arrived)
  local before = change.before
  if not (before and before.gap == "git") then
    return false
  end
  local now = arrived[before.inode]
  return not (now and now.gap == "git" and now.uid == before.uid)
end

---@param span hh.Span
---@param is_own fun(uid: integer): boolean whether the task could make files of that account
---@return hh.TaskRecord without its task, agent and counts of lines
return function(span, is_own)
  local record = { changes = {}, files = {}, uncovered = {}, others = {}, repositories = {}, begun = {} }
  local changes, departed, arrived = changes_in(span)
  local in_turn = turns()
  ---@param change hh.Change
  local function sort(change)
    local before, after = change.before, change.after
    local gap = before and before.gap or after and after.gap
    local origin = after and departed[after.inode]
    local source = after and origin and same_file(origin.before, after) and origin.before
    change.source = origin and source and origin.path or nil
    local is_new = after and not source and not (before and before.inode == after.inode)
    -- It came from somewhere that no checkpoint covers, so this may be its only copy.
    if source and source.gap or after and is_new and not before and after.born ~= 0 and after.born < span.began then
      gap = gap or "older"
    end
    local is_file = (before or after).kind ~= "folder" or (after or before).kind ~= "folder"
    if loses_repository(change, arrived) then
      table.insert(record.repositories, change.path)
    end
    if gap then
      table.insert(record.uncovered, { path = change.path, gap = gap })
    elseif after and is_new and not is_own(after.uid) then
      record.others[#record.others + 1] = is_file and change.path or nil
    else
      table.insert(record.changes, change)
      record.files[#record.files + 1] = is_file and change.path or nil
    end
  end
  for _, change in ipairs(changes) do
    in_turn(sort, change)
  end
  record.crowded = span.crowded or record.others[1] ~= nil
  return record
end
