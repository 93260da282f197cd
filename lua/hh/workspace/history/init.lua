-- A workspace's history: checkpoints around each call of a task, and what the task changed, as a diff or to be
-- undone. It is kept on the host, and ends with the sandbox unless it is given a folder.
--
-- A store in the sandbox would be open to an agent with sudo. git in the workspace would obey its config and
-- attributes, skip nested repositories, and lose owners and empty folders. So the helper lists and replaces files, and
-- a .git is copied as plain files, which covers stashes and the index.
local Condition = require("hh.async.condition")
local Events = require("hh.async.events")
local Files = require("hh.workspace.history.tree.files")
local Ledger = require("hh.workspace.history.store.ledger")
local Mutex = require("hh.async.mutex")
local Record = require("hh.workspace.history.record")
local Store = require("hh.workspace.history.store.contents")
local Tree = require("hh.workspace.history.tree")
local attribute = require("hh.workspace.history.edits.attribute")
local commits = require("hh.workspace.history.edits.commits")
local diff = require("hh.workspace.history.diff")
local entry = require("hh.workspace.history.entry")
local fiber = require("hh.async.fiber")
local job = require("hh.workspace.history.edits.job")
local json = require("hh.core.frame")
local scan = require("hh.workspace.history.tree.scan")
local store = require("hh.workspace.history.store")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local whole = require("hh.workspace.history.whole")

local STORE_BYTES = 2 * 1024 * 1024 * 1024
local SECONDS = 120

---@class hh.History
---@field sandbox? hh.Sandbox none for one that is only read
---@field folder? string where it is kept
---@field hides_private boolean some members may not read some files
---@field records hh.TaskRecord[] of the running tasks, and of those that changed anything; oldest first
---@field tree hh.Tree
---@field store hh.ContentStore
---@field ledger hh.Ledger
---@field base? { head?: string } present once it has seen the whole workspace; with the commit that was checked out
---@field origin table<string, string|false> the paths that have changed since, as they were then
---@field before table<string, string|false> those that have changed since the last checkpoint, likewise
---@field job? hh.Job under way
---@field held table<string, true> digests that the work under way has stored, and needs
---@field busy? hh.TaskRecord the one that it works on
---@field writers integer hh's own jobs that are writing for a person now
---@field sweep_at? { count: integer, size: integer }
---@field events hh.Events "finished", with the result of a job that had been cut short
---@field stirred? boolean the workspace may have changed since the helper was last asked
---@field bell hh.Condition
---@field closed? boolean its sandbox has ended
---@field private capacity integer bytes
---@field private files? hh.Files
---@field package loaded? true|string or why it could not be
---@field private mutex hh.Mutex
local History = {}
History.__index = History

---@param sandbox hh.Sandbox?
---@param capacity? integer bytes that the store may hold
---@return hh.History
function History.new(sandbox, capacity)
  local self = setmetatable({
    sandbox = sandbox,
    hides_private = not sandbox or sandbox.backend.accounts == true,
    capacity = capacity or STORE_BYTES,
    store = Store.new(),
    ledger = Ledger.new(),
    records = {},
    origin = {},
    before = {},
    held = {},
    writers = 0,
    events = Events.new(),
    bell = Condition.new(),
    mutex = Mutex.new(),
  }, History)
  self.tree = Tree.new(self.store, function(path, before, after)
    if self.loaded then
      self.ledger:set("f" .. path, after)
      store.note_change(self, before, after)
      if self.before[path] == nil and self.base then
        self.before[path] = before or false
      end
    end
  end)
  return self
end

---The history of a sandbox that does not run, as of its last checkpoint.
---@param folder string
---@return hh.History
function History.stored(folder)
  local self = History.new(nil)
  self:keep_in(folder)
  return self
end

---Makes it outlast its sandbox and hh. It takes up what the folder holds, when it is first used.
---@param folder string
function History:keep_in(folder)
  assert(not self.loaded, "a history gets its folder before its first use")
  self.folder = folder
end

---Waits for what is under way, which the end of the sandbox cuts short, and lets go of its files.
function History:close()
  self.closed = true
  local _ <close> = self.mutex:lock()
  if self.files then
    self.files:close()
  end
  self.records, self.files = {}, nil
  self.tree:close()
  self.store:close()
  self.ledger:close()
end
History.__close = History.close

---Calls `fn` with nothing else going on. That is for all that reads or changes the history.
---@param fn fun(): any, string?
---@return any result
---@return string? problem
function History:locked(fn)
  local _ <close> = self.mutex:lock()
  local _ <close> = fiber.defer(function()
    self.held, self.busy = {}, nil
    self.loaded = self.loaded or "it was stopped while it was read"
  end)
  if not (self.loaded or self.closed) then
    self.loaded = self.folder and store.load(self, self.folder) or true
    for _, record in ipairs(self.records) do
      record.is_cut = record.open
    end
  end
  if self.closed or self.loaded ~= true then
    return nil, self.closed and "the sandbox has stopped" or self.loaded --[[@as string]]
  end
  return fn()
end

---@param durably? boolean wait for the disk too
---@return string? problem
function History:commit(durably)
  if durably then
    self.store:sync()
  end
  return self.ledger:commit() or durably and self.ledger:sync(self.job ~= nil) or nil
end

---@param bytes string
---@return string? digest
---@return string? problem
function History:keep(bytes)
  if self.store.size + #bytes > self.capacity then
    local problem = store.sweep(self, self.capacity * 3 // 4)
    if problem or self.store.size + #bytes > self.capacity * 7 // 8 then -- with less to spare, every file would sweep
      local full = "the workspace is too large for the store of %s; name its big folders in a .gitignore"
      return nil, problem or full:format(text.size(self.capacity))
    end
  end
  local digest, problem = self.store:put(bytes)
  self.held[digest or ""] = digest and true
  return digest, problem
end

---Gets a content from another history, if this one lacks it.
---@param content string
---@param other hh.History
---@return string? problem
function History:copy(content, other)
  for digest in Store.digests(content) do
    self.held[digest] = true
    local problem = not self.store:has(digest) and select(2, self:keep(other.store:get(digest)))
    if problem then
      return problem
    end
  end
end

---@param path string
---@param packed string|false what the workspace is taken to have started with there
function History:set_origin(path, packed)
  local is_same = entry.same_packed(packed, (self.tree:packed(path)))
  if is_same then
    self.origin[path] = nil
  else
    self.origin[path] = packed
  end
  self.ledger:set("o" .. path, not is_same and (packed or "-") or nil)
end

---Notes the commit that is checked out as the one that it started with.
function History:set_base()
  self.base = { head = commits.resolve(self.tree, "HEAD") or "" }
  self.ledger:set("m", json.encode(self.base))
end

---@private
---@return hh.Files?
---@return string? problem
function History:connect()
  local sandbox, problem = assert(self.sandbox), nil
  if sandbox.paused then
    return nil, "the sandbox is paused"
  elseif not (self.files and self.files:is_ready()) then
    if self.files then
      self.files:close()
    end
    self.tree:distrust()
    self.files, problem = Files.open(sandbox, function()
      self.stirred = true
      self.bell:notify()
    end)
  end
  return self.files, problem
end

---Hands what has changed since the last checkpoint to the running tasks.
---@private
function History:absorb()
  local changes, share = {}, fiber.sharing()
  for path, packed in pairs(self.before) do
    local now = self.tree:packed(path)
    if not Record.repository_of(path) then
      self:set_origin(path, self.origin[path] == nil and packed or self.origin[path] or false)
    end
    if not (self.job and self.job.paths[path] or entry.same_packed(packed, now)) then
      changes[#changes + 1] = { path = path, before = entry.unpack(packed), after = entry.unpack(now) }
    end
    share()
  end
  for _, record in ipairs(tables.join(self.records)) do
    if record.open then
      attribute.add(self, record, changes)
    end
    if record.is_cut then
      self:conclude(record)
    end
  end
  self.before, self.tree.rewritten = {}, {}
  if not self.base then
    self:set_base()
  end
end

---Brings the tree up to date, within a checkpoint.
---@param files hh.Files
---@param options? { reapply_ignores?: boolean, raw?: boolean } with `raw`, the changes stay in `before`
---@return string? problem
function History:scan(files, options)
  options, self.stirred = options or {}, nil
  local is_whole = false
  local _ <close> = fiber.defer(function()
    return is_whole or files:close() -- the events that it took are lost, so the next helper looks at everything
  end)
  local problem = scan.run(self.tree, files, function(bytes)
    return self:keep(bytes)
  end, options.reapply_ignores)
  is_whole = not problem
  if is_whole and not options.raw then
    fiber.shield(self.absorb, self)
  end
  return problem
end

---@private
---@return boolean whether a task has not had its last checkpoint
function History:has_open()
  return tables.first(self.records, function(record)
    return record.open
  end) ~= nil
end

---@return boolean whether anything has happened in the workspace since this was last asked
function History:has_news()
  return self:locked(function()
    local files = self:connect()
    self.stirred = nil
    return files and fiber.timeout(SECONDS, scan.drain, self.tree, files)
  end) == true
end

---@class hh.CheckpointOptions
---@field thorough? boolean list every folder, as before a write, and do not rely on the watches
---@field record? hh.TaskRecord one that `fn` needs, with its contents
---@field raw? boolean

---Takes a checkpoint, finishes any job that was cut short, and then calls `fn`, with nothing else going on between.
---@param options hh.CheckpointOptions
---@param fn? fun(files: hh.Files): any, string?
---@return any result
---@return string? problem
function History:checkpoint(options, fn)
  return self:locked(function()
    local files, problem = self:connect()
    self.busy = options.record
    if not files or options.record and options.record.failed then
      return nil, problem or options.record.failed
    end
    if options.thorough then
      self.tree:distrust()
    end
    local is_idle = not (options.raw or options.record or self.job or self:has_open())
    local result, cause, code = fiber.timeout(SECONDS, function()
      problem = self:scan(files, { reapply_ignores = is_idle, raw = options.raw })
      if self.job and not (problem or options.raw) then
        local finished
        finished, problem = job.finish(self, files)
        if finished then
          self.events:emit("finished", finished)
        end
      end
      if problem then
        return nil, problem
      end
      local value, failure = (fn or tostring)(files)
      self:commit() -- if the disk is full, `save` says so
      return value, failure
    end)
    return result, code == "ETIMEDOUT" and ("it took over %d s"):format(SECONDS) or cause
  end)
end

---Takes a checkpoint, and waits until the disk has it.
---@return boolean? ok
---@return string? problem
function History:save()
  return self:checkpoint({}, function()
    store.tidy(self, true)
    local problem = self:commit(true)
    return not problem or nil, problem
  end)
end

---Keeps what hh is about to write for a person from passing for a task's work. A task that a crash cut off gets its
---last checkpoint first, and for one whose call is running, those changes are uncertain.
---@return hh.Closable to close once the writing is over
function History:set_apart()
  local function settle()
    local is_needed = (self.folder or self.loaded)
      and self:locked(function()
        return self.job ~= nil or self:has_open()
      end)
    return is_needed and self:checkpoint({})
  end
  settle()
  self.writers = self.writers + 1
  return fiber.defer(function()
    fiber.shield(settle)
    self.writers = self.writers - 1
  end)
end

---Makes a new fork's history start from its parent's, whose stored contents it shares. What the fork holds now is
---the base of its merges.
---@param parent hh.History
---@return boolean? ok
---@return string? problem
function History:start_from(parent)
  self:locked(function()
    return not self.base
      and parent:locked(function()
        self.store:inherit(parent.store, self.folder)
        parent.tree:each(function(path, packed) -- git's objects need not be read again
          local content = path:find("^%.git/objects/") and entry.content(packed)
          if content and self.store:has(content) then
            self.tree:graft(parent.tree, path)
          end
        end)
      end)
  end)
  return self:save()
end

---@param fields { task: integer, agent: string }|table
---@return hh.TaskRecord
function History:add_record(fields)
  local earlier, last = self:find(fields.task), self.records[#self.records]
  local record = Record.new(self.ledger, tables.merge(fields, { serial = last and last.serial + 1 or 1 }))
  if earlier then
    earlier:delete()
  end
  self.records = tables.join(tables.without(self.records, earlier), { record })
  record:save()
  return record
end

---Counts a record's lines, and forgets it if there is nothing to tell.
---@param record hh.TaskRecord
function History:count(record)
  local counted = diff.of(record:changes(), self.store, self.hides_private)
  record.added, record.removed = counted.added, counted.removed
  record.counted = counted.count == #record:summarize().files and record.revision or nil
  record:save()
  if not record:is_notable() then
    self.records = tables.without(self.records, record)
    record:delete()
    record.failed = nil
  end
  store.trim(self)
end

---@package
---@param record hh.TaskRecord
function History:conclude(record)
  record.open, record.is_cut, record.calls, record.crowded = nil, nil, 0, nil
  self:count(record)
end

---The checkpoint before a task. If it fails, the record says why.
---@param about { task: integer, agent: string, is_own?: (fun(uid: integer): boolean), uid?: integer }
---@return hh.TaskRecord
function History:begin(about)
  local record, problem = self:checkpoint({}, function()
    return self:add_record(tables.merge(about, { open = true }))
  end)
  local failed = tables.merge(about, { failed = problem })
  return record or self:locked(function()
    return self:add_record(failed)
  end) or Record.new(Ledger.new(), failed)
end

---The checkpoint before or after a call. What changes while any is running is the task's.
---@param record hh.TaskRecord
---@param change 1|0|-1 to the number of its calls
function History:call(record, change)
  ---@return true
  local function note()
    record.calls = math.max(0, record.calls + change)
    record.since = record.calls == 1 and change == 1 and tostring(self.tree.clock) or record.since
    record:save()
    return true
  end
  if record.open and not self:checkpoint({}, note) then
    -- The next checkpoint cannot tell when its changes were made, so the call is taken to go on, in company.
    record.calls, record.crowded = record.calls + math.max(0, change), true
  end
end

---The checkpoint after a task. If it fails, the record says why.
---@param record hh.TaskRecord
function History:finish(record)
  if not record.open then
    return
  end
  local _, problem = self:checkpoint({}, function()
    self:conclude(record)
    store.tidy(self)
  end)
  if record.open and not self.closed then
    self:locked(function()
      record.open = nil
      record:fail(problem --[[@as string]])
      self:commit()
    end)
  end
end

---@param id? integer a task's; by default the latest that changed anything, or that has no checkpoint
---@return hh.TaskRecord?
function History:find(id)
  for index = #self.records, 1, -1 do
    local record = self.records[index]
    if record.task == id or not id and record:is_notable() then
      return record
    end
  end
end

---@param record hh.TaskRecord
---@param paths? string[]
---@return hh.Diff?
---@return string? problem
function History:diff(record, paths)
  return self:locked(function()
    if record.failed then
      return nil, record.failed
    end
    local files = record:summarize().files
    if paths and paths[1] or record.counted ~= record.revision or #files <= diff.MOST_FILES then
      return diff.of(record:changes(diff.within(paths)), self.store, self.hides_private)
    end
    -- The other files would be read only to count their lines again.
    local first = record:changes(function(path)
      return path <= files[diff.MOST_FILES]
    end)
    local shown = diff.of(first, self.store, self.hides_private, #files - diff.MOST_FILES)
    return tables.merge(shown, { added = record.added, removed = record.removed })
  end)
end

History.diff_all = whole.diff

return History
