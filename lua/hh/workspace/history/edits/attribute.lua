-- Decides which of the changes that a checkpoint found are a task's, and adds those to its record.
local Record = require("hh.workspace.history.record")
local entry = require("hh.workspace.history.entry")
local fiber = require("hh.async.fiber")
local threeway = require("hh.workspace.history.edits.threeway")

local attribute = {}

---Whether two entries are one file. A file system hands a free inode out again at once.
---@param before hh.FileEntry?
---@param after hh.FileEntry
---@return boolean
local function same_file(before, after)
  return before ~= nil
    and before.inode == after.inode
    and (before.born == after.born or after.content ~= nil and before.content == after.content)
end

---An edit with one more change. If someone else's came between, it is left out wherever a merge can do that.
---@param history hh.History
---@param edit hh.Edit?
---@param change hh.Change
---@param source? string
---@return hh.Edit? edit none, if nothing is left of it
function attribute.extend(history, edit, change, source)
  edit = Record.unpack_edit(change.path, Record.pack_edit(edit)) or { path = change.path, segments = {} }
  edit.uncertain, edit.source = edit.uncertain or change.uncertain, source or edit.source
  local segments, before = edit.segments, change.before
  local last = segments[#segments]
  if last and last.kept == last.after then
    local without, conflict = threeway.resolve(history, before, entry.unpack(last.after), entry.unpack(last.before))
    if not conflict then
      before, segments[#segments] = without, nil
    end
  end
  if not entry.same(before, change.after) then
    table.insert(
      segments,
      { before = entry.pack(before), after = entry.pack(change.after), kept = entry.pack(change.after) }
    )
  end
  return segments[1] and edit or nil
end

---@param change hh.Change in a .git
---@return boolean whether no undo would touch it: an object or a log is only ever put back
local function is_growth(change)
  local gap = change.before and change.before.gap or change.after and change.after.gap
  local inner = change.path:sub(#Record.repository_of(change.path)):gsub("^/modules/.-/", "/")
  return gap == "passing" or change.after ~= nil and (inner:find("^/objects/") or inner:find("^/logs/")) ~= nil
end

---@param history hh.History
---@param record hh.TaskRecord
---@param changes hh.Change[] since the last checkpoint
function attribute.add(history, record, changes)
  local departed, share, since = {}, fiber.sharing(), math.tointeger(record.since) or 0
  for _, change in ipairs(changes) do
    departed[change.before and change.before.inode or -1] = change
    share()
  end
  -- Since a crash, nothing has noted who came.
  local is_crowded = record.calls > 0 and (record.crowded or record.is_cut or history.writers > 0) ---@type boolean?
  local own, sources = {}, {}
  ---@param change hh.Change
  local function sort(change)
    local path, before, after = change.path, change.before, change.after
    local origin = after and departed[after.inode]
    local source = after and origin and same_file(origin.before, after) and origin.before
    local is_new = after and not source and not (before and before.inode == after.inode)
    local gap, in_git = before and before.gap or after and after.gap, Record.repository_of(path)
    -- It came from somewhere that no checkpoint covers, so this may be its only copy.
    local is_older = after and is_new and not before and after.born ~= 0 and after.born < since
    if source and source.gap or is_older then
      gap = gap or not in_git and "older" or nil
    end
    local is_foreign = after and is_new and not is_older and record.is_own and not record.is_own(after.uid)
    is_crowded = is_crowded or is_foreign and record.calls > 0
    if record.calls == 0 then
      -- Between calls the change is a person's, unless only the agent's background job could have made it.
      own[#own + 1] = after and is_new and after.uid == record.uid and not (gap or in_git) and change or nil
    elseif in_git and is_growth(change) then
      return
    elseif gap then
      if not (in_git and after) then
        record:skip(path, gap)
      end
    elseif is_foreign and not (before or in_git or history.tree.rewritten[path]) then
      if not entry.is_folder(after) then
        record:skip(path, "other")
      end
    else
      own[#own + 1] = change
      local earlier = origin and source and origin.path ~= path and (record.edits[origin.path] or {})
      sources[path] = earlier and origin and (earlier.source or origin.path) or nil
    end
  end
  for _, change in ipairs(changes) do
    sort(change)
    share()
  end
  for _, change in ipairs(own) do
    change.uncertain = is_crowded or record.calls == 0 and change.before ~= nil or nil
    record:put(change.path, attribute.extend(history, record.edits[change.path], change, sources[change.path]))
    share()
  end
end

return attribute
