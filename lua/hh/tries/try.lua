-- One try: a fork, the tasks that an agent does in it, and how it stands. Those tasks are ordinary ones, on a bridge
-- of their own that has this as its site.
local History = require("hh.workspace.history")
local Workspace = require("hh.workspace")
local check = require("hh.tries.check")
local drafts = require("hh.util.drafts")
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local leftovers = require("hh.tries.leftovers")
local paths = require("hh.util.paths")
local storage = require("hh.lifecycle.storage")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local TEXT_BYTES, MOST_TASKS = 200, 100
local SHOWN = { "agent", "from", "text", "group", "status", "check", "files", "added", "removed", "seconds", "tokens" }

---@class hh.TryFacts
---@field id integer the number of its first task
---@field agent string
---@field from string
---@field text string the start of its first task
---@field group integer the first try of the same /try
---@field task integer its latest
---@field state "waiting"|"forking"|"running"|"checking"|"ended"|"merged"
---@field status? hh.TaskStatus|"cut off" of its latest task, once that has ended
---@field check? hh.Check
---@field files integer how many it has changed, in all its tasks
---@field added integer lines
---@field removed integer lines
---@field seconds number
---@field tokens integer
---@field awake boolean its fork is running

---What the room's record keeps of a try.
---@class hh.TryNotes: hh.TryFacts
---@field tasks integer[]
---@field opening integer the room's, in which it began
---@field memory? hh.KeptMemory its agent's, in the fork
---@field checked? string names the changes that `check` is about
---@field made? number when it was forked, by the sandbox's clock
---@field merged? boolean

---@class hh.Try: hh.TaskSite, hh.TaskStep
---@field id integer
---@field fork hh.Fork
---@field notes hh.TryNotes
---@field bridge? hh.Bridge since its first task of this opening
---@field reported? integer its latest task when the room last got its table
---@field outcome? string the last words of its latest task
---@field busy? string what hh is doing with it, during which it takes no task
---@field behind table<hh.Task, true> those that begin by taking in the workspace's later work
---@field private tries hh.Tries
---@field private stage? "forking"|"running"|"checking"
---@field private hold? hh.ForkHold while a task has it
---@field private checking? { task: hh.Task, fiber: hh.Fiber }
---@field private scratch? { path: string } holds its history, in a room that has no folder
local Try = {}
Try.__index = Try
Try.hook = "try"

---@param tries hh.Tries
---@param notes table
---@param fork? hh.Fork one from an earlier opening
---@return hh.Try
function Try.new(tries, notes, fork)
  local zero = { tasks = {}, files = 0, added = 0, removed = 0, seconds = 0, tokens = 0 }
  local self = setmetatable({ tries = tries, notes = tables.merge(zero, notes), behind = {} }, Try)
  if fork then
    self:adopt(fork)
  end
  return self
end

---@private
---@param fork hh.Fork
function Try:adopt(fork)
  self.id, self.fork, self.marks = fork.number, fork, { try = true, fork = fork.number }
  function fork.accept(sandbox, is_new)
    return self:open_history(sandbox, is_new)
  end
  if fork.kept then
    fork.kept.try = self.notes
  end
end

---@private
---@return string? folder of its history
---@return string? problem
function Try:history_folder()
  local record = self.fork.forks.record
  if record.id then
    return storage.history(record, assert(self.fork.kept).name)
  end
  local folder, problem = fs.mkdir(paths.state("captures"))
  self.scratch = self.scratch or folder and drafts.claim(folder .. "/") or nil
  return self.scratch and self.scratch.path, problem
end

---@private
---@param sandbox hh.Sandbox
---@param is_new boolean
---@return string? problem
function Try:open_history(sandbox, is_new)
  local history, parent = Workspace.of(sandbox).history, self.tries.broker:current()
  local folder, problem = self:history_folder()
  if not (folder and parent) then
    return problem or "the room's sandbox was stopped"
  end
  history:keep_in(folder)
  if is_new then
    assert(self.fork.kept).try, self.notes.made = self.notes, leftovers.now(sandbox)
    problem = select(2, history:start_from(Workspace.of(parent).history))
  elseif self.notes.status == "cut off" then
    self:measure(sandbox) -- no checkpoint has its last call's changes, so its diff would hide them
  end
  return problem and "its workspace could not be recorded: " .. problem
end

---@return boolean whether its fork has been made
function Try:has_begun()
  return self.fork.kept ~= nil and not self.fork.kept.unfinished
end

---Its workspace's history, for which the fork need not wake.
---@return hh.History?
---@return string? problem
---@return table? held to close afterwards
function Try:history()
  if not self:has_begun() then
    return nil, ("Try %d has not begun."):format(self.id)
  elseif self.fork.awake then
    local hold, problem = self.fork:hold(true)
    return hold and Workspace.of(hold.sandbox).history, problem, hold
  end
  local history = History.stored((assert(self:history_folder())))
  return history, nil, history
end

---Its base has moved past what it merged. After an undo, another merge would bring none of that and then delete the
---try, and an update would take that work out of the try.
---@return string? problem
function Try:undone_refusal()
  local parent = self.tries.broker:current()
  local record = parent and Workspace.of(parent).history:find(self.id)
  if record and record:summarize().undone then
    return ("Try %d was merged, and that was undone. First bring it back, with /redo %d."):format(self.id, self.id)
  end
end

---@return hh.Task[] those that are not done
function Try:open_tasks()
  return tables.filter(self.tries.agents.open, function(task)
    return task.bridge.site == self
  end)
end

---@return boolean
function Try:is_at_work()
  return self:open_tasks()[1] ~= nil
end

---@return hh.TryFacts
function Try:facts()
  local notes, is_open = self.notes, self:is_at_work()
  local facts = tables.pick(notes, SHOWN)
  facts.id, facts.task, facts.awake = self.id, notes.tasks[#notes.tasks], self.fork.sandbox ~= nil
  local stage = (self.stage ~= "forking" or self.fork.awake) and self.stage or "waiting"
  facts.state = is_open and stage or notes.merged and "merged" or "ended"
  facts.status = not is_open and notes.status or nil
  return facts
end

---Writes the record, and tells the room.
function Try:changed()
  self.notes.memory = self.bridge and self.bridge.memory:export() or self.notes.memory
  if self.fork.kept then
    self.fork.forks.record:save()
  end
  self.tries:announce()
end

---@return hh.Sandbox?
function Try:sandbox()
  return self.hold and self.hold.sandbox == self.fork.sandbox and self.hold.sandbox or nil
end

---@param task hh.Task
function Try:add(task)
  if not self.fork then
    self:adopt(self.tries.forks:add(task.id))
    self.notes.text = text.brief(self.tries.room.journal.mask(task.text), TEXT_BYTES)
    self.notes.group = self.notes.group or task.id
  end
  tables.keep(self.notes.tasks, task.id, MOST_TASKS)
end

---@param task hh.Task
---@return string? problem
function Try:enter(task)
  local problem
  self.stage = "forking"
  self.tries:announce()
  self.hold, problem = self.fork:hold()
  if not self.hold then
    return ("It has no fork: %s."):format(problem)
  end
  self.stage, self.notes.status, self.notes.merged = "running", "cut off", nil -- until its end says otherwise
  self:changed()
  return self.behind[task] and self:catch_up(task) or nil
end

---@private
---@param task hh.Task
---@return string? problem
function Try:catch_up(task)
  local parent = assert(self.tries.broker:current())
  local result, problem = Workspace.of(assert(self:sandbox())):catch_up(Workspace.of(parent))
  if not result then
    return ("The workspace's later work did not come in: %s."):format(problem)
  end
  local clashes = tables.map(result.conflicts, function(conflict)
    return ("%s (%s)"):format(text.brief(conflict.path, 200), conflict.reason)
  end)
  task.bridge.memory:tell(clashes[1] and "These files clash: " .. table.concat(clashes, ", ") or "No file clashes.")
end

---@param task hh.Task
function Try:before(task)
  task.scope:spawn(self.changed, self) -- once the agent's memory has the task
end

---Counts all that it has changed.
---@param sandbox hh.Sandbox
---@return string? stamp which names exactly those changes
---@return string? problem
function Try:measure(sandbox)
  local history = Workspace.of(sandbox).history
  local diff, problem = history:diff_all()
  if not diff then
    return nil, problem
  end
  self.notes.files, self.notes.added, self.notes.removed = diff.count, diff.added, diff.removed
  return check.stamp(history, self.tries.room.config.sandbox.check)
end

---Runs the room file's check, unless it has been run on exactly these changes.
---@param sandbox hh.Sandbox
function Try:check(sandbox)
  local notes, line = self.notes, self.tries.room.config.sandbox.check
  if self:measure(sandbox) ~= notes.checked or not notes.checked then
    notes.check, notes.checked = nil, nil
    if line then
      local result = check.run(sandbox, line)
      result.output = self.tries.room.journal.mask(result.output)
      notes.check, notes.checked = result, self:measure(sandbox) -- with whatever the check itself wrote
    end
  end
end

---@param task hh.Task
function Try:after(task)
  self.notes.check, self.notes.checked = nil, nil
  if assert(task.result).status == "cancelled" then
    self:measure(task.sandbox)
  else
    local checking <close> = fiber.spawn(self.check, self, task.sandbox)
    self.stage, self.checking = "checking", { task = task, fiber = checking }
    self.tries:announce()
    checking:join()
  end
  task.outcome.check = self.notes.check
end

---@param task hh.Task
function Try:interrupt(task)
  if self.checking and self.checking.task == task then
    self.checking.fiber:cancel()
  end
end

---@param task hh.Task
---@param done table its frame
function Try:leave(task, done)
  local notes = self.notes
  local has_died = task.has_entered and done.status == "failed" and self.hold and not self:sandbox()
  self.behind[task] = nil
  if task.has_entered then
    if self.hold then
      self.hold.close()
    end
    self.hold, self.stage, self.checking = nil, nil, nil
  end
  if task.has_entered or not notes.status then
    notes.status, self.outcome = done.status, done.text
  end
  notes.seconds, notes.tokens = notes.seconds + done.seconds, notes.tokens + done.tokens
  if has_died then
    self.tries.room.scope:spawn(self.recover, self)
  else
    self.tries:ended(self)
  end
end

---Wakes a fork that died in a task. No checkpoint has the last call's changes, so its diff would hide them.
---@private
function Try:recover()
  local hold <close> = self.fork:hold(true)
  if hold then
    self:measure(hold.sandbox)
  end
  if self.fork.kept then -- or it has been dropped
    self.tries:ended(self)
  end
end

---Deletes it, with its fork.
---@param reason string for its tasks
---@return boolean? ok
---@return string? problem
function Try:delete(reason)
  self.busy = "being dropped"
  self.tries.agents:cancel(self:open_tasks(), reason)
  local deleted, problem = self.fork:delete()
  if deleted then
    local _ <close> = self.scratch
    self.scratch = nil
    self.tries:forget(self)
  else
    self.busy = nil
  end
  return deleted, problem
end

return Try
