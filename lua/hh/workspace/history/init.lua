-- A workspace's history: checkpoints around each task, and what changed between them, as a diff or to be undone.
-- It is kept on the host, and ends with the sandbox.
local Files = require("hh.workspace.history.files")
local Mutex = require("hh.async.mutex")
local Store = require("hh.workspace.history.store")
local Tree = require("hh.workspace.history.tree")
local diff = require("hh.workspace.history.diff")
local entry = require("hh.workspace.history.entry")
local fiber = require("hh.async.fiber")
local make_record = require("hh.workspace.history.record")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local turns = require("hh.async.turns")
local undo = require("hh.workspace.history.undo")

local STORE_BYTES = 1024 * 1024 * 1024
local MOST_RECORDS, MOST_CHANGES = 100, 200000
local SPARE_CONTENTS = 100 -- so that a small workspace is not swept after every task
local SECONDS = 120

---@class hh.History
---@field records hh.TaskRecord[] of the tasks that changed anything, oldest first
---@field closed? boolean its sandbox has ended
---@field private sandbox hh.Sandbox
---@field private capacity integer bytes
---@field private store hh.ContentStore
---@field private sweep_at? integer contents in the store
---@field private tree hh.Tree
---@field private spans table<hh.Span, true> of the tasks under way
---@field private undoing table<string, true> paths whose change is no running task's
---@field private busy? hh.TaskRecord the one being undone, which the store must keep
---@field private prepared? boolean
---@field private mutex hh.Mutex
local History = {}
History.__index = History

---@param sandbox hh.Sandbox
---@param capacity? integer bytes that the store may hold
---@return hh.History
function History.new(sandbox, capacity)
  local self = setmetatable({
    sandbox = sandbox,
    capacity = capacity or STORE_BYTES,
    store = Store.new(),
    records = {},
    spans = {},
    undoing = {},
    mutex = Mutex.new(),
  }, History)
  self.tree = Tree.new(function(bytes)
    return self:keep(bytes)
  end, function(path, before, after)
    self:note(path, before, after)
  end)
  return self
end

---Tells the running tasks' spans of a change.
---@package
---@param path string
---@param before string?
---@param after string?
function History:note(path, before, after)
  for span in pairs(self.spans) do
    if span.before[path] == nil then
      span.before[path] = before or false
    end
    if self.undoing[path] and entry.same(entry.unpack(span.before[path] or nil), entry.unpack(before)) then
      span.before[path] = after or false
    end
    span.after[path] = after or false
  end
end

---Waits for what is under way, which the end of the sandbox cuts short, and frees the store.
function History:close()
  self.closed = true
  local _ <close> = self.mutex:lock()
  self.records = {}
  self.store:close()
end
History.__close = History.close

---Drops the contents that nothing needs, and then the oldest tasks, if that brings the rest down to `most`.
---@private
---@param most number bytes
function History:sweep(most)
  local wanted, size, in_turn = {}, 0, turns()
  ---@param digest string?
  local function want(digest)
    if digest and not wanted[digest] then
      wanted[digest], size = true, size + self.store:size_of(digest)
    end
  end
  ---@param record hh.TaskRecord
  ---@param visit fun(digest: string?)
  local function contents_of(record, visit)
    for _, change in ipairs(tables.join(record.changes, record.undone or {})) do
      in_turn(visit, change.before and change.before.content)
      in_turn(visit, change.after and change.after.content)
    end
  end
  self.tree:each_content(function(digest)
    in_turn(want, digest)
  end)
  for span in pairs(self.spans) do
    for _, packed in pairs(span.before) do
      in_turn(want, packed and entry.content(packed) or nil)
    end
  end
  contents_of(self.busy or { changes = {} }, want)
  local kept = {}
  for index = #self.records, 1, -1 do
    local record, more = self.records[index], 0
    contents_of(record, function(digest)
      more = more + (digest and not wanted[digest] and self.store:size_of(digest) or 0)
    end)
    if more == 0 or size + more <= most then
      contents_of(record, want)
      table.insert(kept, 1, record)
    end
  end
  self.records = kept
  self.store:keep_only(wanted)
end

---Sweeps when the store's contents have doubled in number. Tiny files would fill hh's memory long before the store.
---@package
function History:tidy()
  if self.sweep_at and self.store.count > self.sweep_at then
    self:sweep(math.huge)
    self.sweep_at = nil
  end
  self.sweep_at = self.sweep_at or 2 * self.store.count + SPARE_CONTENTS
end

---@package
---@param bytes string
---@return string? digest
---@return string? problem
function History:keep(bytes)
  if self.store.size + #bytes > self.capacity then
    self:sweep(self.capacity * 3 // 4)
    self.store:close_gaps()
    if self.store.size + #bytes > self.capacity * 7 // 8 then -- with less to spare, every file would repeat that
      local full = "the workspace is too large for the store of %s; name its big folders in a .gitignore"
      return nil, full:format(text.size(self.capacity))
    end
  end
  return self.store:put(bytes)
end

---Scans the workspace, then calls `fn`, with nothing else going on in between.
---@private
---@param reapply_ignores boolean
---@param fn fun(files: hh.Files): any, string?
---@return any result
---@return string? problem
function History:scanned(reapply_ignores, fn)
  local result, problem, code = fiber.timeout(SECONDS, function()
    local files <close>, cause = Files.open(self.sandbox)
    cause = cause or self.tree:scan(files --[[@as hh.Files]], reapply_ignores)
    if cause then
      return nil, cause
    end
    return fn(files --[[@as hh.Files]])
  end)
  return result, code == "ETIMEDOUT" and ("it took over %d s"):format(SECONDS) or problem
end

---Takes the first copy of the workspace ahead of time, so that a task need not wait for it. Only the first call does.
function History:prepare()
  if self.prepared then
    return
  end
  self.prepared = true
  local _ <close> = self.mutex:lock()
  self:scanned(not next(self.spans), function() end)
end

---The checkpoint before a task. Pass its result to `finish`.
---@return hh.Span?
---@return string? problem
function History:begin()
  local _ <close> = self.mutex:lock()
  local began, problem = self:scanned(not next(self.spans), function(files)
    return files.began
  end)
  if not began then
    return nil, problem
  end
  local span = { began = began, before = {}, after = {}, crowded = next(self.spans) ~= nil }
  self:disturb()
  self.spans[span] = true
  return span
end

---Notes that someone else may be writing while the running tasks do.
---@private
function History:disturb()
  for span in pairs(self.spans) do
    span.crowded = true
  end
end

---@private
---@param record hh.TaskRecord
function History:remember(record)
  tables.keep(self.records, record, MOST_RECORDS)
  local count = 0
  for index = #self.records, 1, -1 do
    local held = self.records[index]
    count = count + #held.changes + #held.uncovered + #held.others
    if count > MOST_CHANGES and held ~= record then
      table.remove(self.records, index)
    end
  end
end

---The checkpoint after a task.
---@param span hh.Span
---@param about { task: integer, agent: string, is_own: fun(uid: integer): boolean }
---@return hh.TaskRecord?
---@return string? problem
function History:finish(span, about)
  local _ <close> = fiber.defer(function()
    self.spans[span] = nil
  end)
  local _ <close> = self.mutex:lock()
  return self:scanned(false, function()
    self:tidy()
    local record = make_record(span, about.is_own)
    record.task, record.agent = about.task, about.agent
    local _, added, removed = diff.of(record.changes, self.store, self.sandbox.backend.accounts)
    record.added, record.removed = added, removed
    if record.changes[1] or record.uncovered[1] then
      self:remember(record)
    end
    return record
  end)
end

---@param id? integer a task's; by default the latest that changed files
---@return hh.TaskRecord?
function History:find(id)
  for index = #self.records, 1, -1 do
    local record = self.records[index]
    if record.task == id or not id and record.files[1] then
      return record
    end
  end
end

local FORGOTTEN = "its checkpoints have made way for newer ones"

---@param record hh.TaskRecord
---@return string? patch
---@return string? problem
function History:diff(record)
  local _ <close> = self.mutex:lock()
  if not tables.find(self.records, record) then
    return nil, FORGOTTEN
  end
  return (diff.of(record.changes, self.store, self.sandbox.backend.accounts))
end

---Plans an undo, or the undo of that undo if it stands, and calls `fn` with the plan.
---@private
---@param record hh.TaskRecord
---@param fn fun(plan: hh.UndoPlan, files: hh.Files): any, string?
---@return any
---@return string? problem
function History:planned(record, fn)
  local _ <close> = self.mutex:lock()
  if not tables.find(self.records, record) then
    return nil, FORGOTTEN
  end
  self.busy = record
  local _ <close> = fiber.defer(function()
    self.busy, self.undoing = nil, {}
  end)
  return self:scanned(false, function(files)
    local plan, problem = undo.plan(record.undone or record.changes, self.tree, record.begun)
    if not plan then
      return nil, problem
    end
    return fn(plan, files)
  end)
end

---What `undo` would do now.
---@param record hh.TaskRecord
---@return string? patch
---@return string? problem
function History:preview(record)
  return self:planned(record, function(plan)
    return (diff.of(plan.steps, self.store, self.sandbox.backend.accounts))
  end)
end

---@class hh.Undone
---@field files string[] those that were put back
---@field left hh.Left[]
---@field redone boolean it was the undo that was undone
---@field full? boolean the disk had no room for the rest, with which the next undo carries on

---@private
---@param record hh.TaskRecord
---@param plan hh.UndoPlan
---@param files hh.Files
---@return hh.Undone?
---@return string? problem
function History:carry_out(record, plan, files)
  local redone, earlier = record.undone ~= nil, record.begun
  ---@return table<string, hh.Change>
  local function so_far()
    local steps = {}
    for _, step in ipairs(plan.steps) do
      steps[step.path] = step
    end
    return tables.merge(steps, earlier)
  end
  record.begun = so_far()
  local problem = undo.apply(plan, files, self.store, self.sandbox.backend.accounts)
  if problem then
    return nil, problem
  elseif not plan.full then
    local steps = so_far()
    record.begun, record.undone =
      {}, not redone and next(steps) and tables.map(tables.keys(steps), function(path)
        return steps[path]
      end) or nil
  end
  if next(self.spans) then
    for _, step in ipairs(plan.steps) do
      self.undoing[step.path] = true
    end
    self:disturb()
    self.tree:scan(files)
  end
  local paths = tables.map(plan.steps, function(step)
    return undo.concerns_file(step) and step.path or nil
  end)
  return { files = paths, left = plan.left, redone = redone, full = plan.full or nil }
end

---Puts back what the task changed. If that has been done, it puts back what the undo changed. One that was cut
---short has not been done, so the next carries on.
---@param record hh.TaskRecord
---@return hh.Undone?
---@return string? problem
function History:undo(record)
  local undone, problem = fiber.shield(self.planned, self, record, function(plan, files)
    return self:carry_out(record, plan, files)
  end)
  if not undone and next(record.begun) and problem ~= FORGOTTEN then
    problem = ("%s, partway through the undo; /undo %d carries on"):format(problem, record.task)
  end
  return undone, problem
end

return History
