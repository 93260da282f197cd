-- Takes a checkpoint around each call of a task, notes who else may be writing, and tells the room what changed.
local Accounts = require("hh.sandbox.accounts")
local Workspace = require("hh.workspace")
local describe = require("hh.workspace.history.describe")
local fiber = require("hh.async.fiber")
local has_detached = require("hh.workspace.history.detached")

local PEEK_SECONDS, QUIET_PEEKS = 0.05, 3
local HOLD_SECONDS, TYPED_SECONDS = 2, 600

---A task between its first checkpoint and its last.
---@class hh.Watched
---@field record hh.TaskRecord
---@field sudo boolean
---@field screen? string the shared shell's, when the agent last typed there

---@class hh.TaskCheckpoints: hh.TaskStep
---@field elsewhere? fun(id: integer): hh.History?, string?, any that of an unmerged try's fork, and something to close after use
---@field private room hh.Room
---@field private broker hh.Broker
---@field private terminals hh.Terminals
---@field private watched table<hh.Task, hh.Watched>
---@field private quiet? hh.Sandbox it had no detached process, and nobody has typed or started anything since
---@field private accepted table<hh.Sandbox, string> why it has no checkpoints, once the owner has said yes to that
local Tasks = {}
Tasks.__index = Tasks

---@param room hh.Room
---@param broker hh.Broker
---@param terminals hh.Terminals
---@return hh.TaskCheckpoints
function Tasks.new(room, broker, terminals)
  local watched = setmetatable({}, { __mode = "k" })
  local self = setmetatable({ room = room, broker = broker, terminals = terminals, watched = watched }, Tasks)
  self.accepted = setmetatable({}, { __mode = "k" })
  terminals.events:on("typed", function(client)
    self:saw(client.member.name, true)
  end)
  room.events:on("spawn", function(user, sandbox)
    return not (sandbox and sandbox.fork) and self:saw(user)
  end)
  for _, event in ipairs({ "grant", "sandbox" }) do
    room.events:on(event, function()
      self:warm()
    end)
  end
  return self
end

---@return hh.History? that of the running sandbox
function Tasks:current()
  local sandbox = self.broker:current()
  return sandbox and Workspace.of(sandbox).history
end

---Copies the workspace once an agent could act in it, so that its first task does not wait for that.
---@package
function Tasks:warm()
  local sandbox, has_driver = self.broker:current(), false
  for _, member in pairs(self.room.members) do
    has_driver = has_driver or member.kind == "agent" and member:has("drive")
  end
  if sandbox then
    Workspace.of(sandbox):start_history(has_driver)
  end
end

---Someone has typed in a terminal, or had a program started, or has one running.
---@package
---@param name string? a member's
---@param typed? boolean
function Tasks:saw(name, typed)
  if typed or (self.room.members[name] or {}).kind ~= "agent" then
    self.quiet = nil
  end
  for task, watched in pairs(self.watched) do
    local record, history = watched.record, task.workspace.history
    if name == task.agent or name == Accounts.for_servers(task.agent) then
      watched.screen = typed and self.terminals.main.screen:text() or watched.screen
    elseif not (task.sandbox.fork or record.crowded) then
      record.crowded = true
      if history.folder and record.calls > 0 then -- so that it is known after a crash too
        task.sandbox.scope:spawn(history.call, history, record, 0)
      end
    end
  end
end

---@private
---@param sandbox hh.Sandbox
---@return boolean whether a person has a program running outside the terminals, such as an SFTP server
function Tasks:serves_a_person(sandbox)
  for program, name in pairs(sandbox.programs) do
    if program:is_running() and (self.room.members[name] or {}).kind ~= "agent" then
      return true
    end
  end
  return false
end

---@private
---@param sandbox hh.Sandbox
function Tasks:look_for_detached(sandbox)
  local found = true
  self.quiet = sandbox -- first, so that whoever comes during the look clears it
  local _ <close> = fiber.defer(function()
    return found and self:saw()
  end)
  found = has_detached(sandbox)
end

---@private
---@param task hh.Task
---@param change 1|-1
function Tasks:checkpoint(task, change)
  local record, sandbox = self.watched[task].record, task.sandbox
  local is_first = record.calls == 0 and not sandbox.fork
  if record.calls == 0 then -- from here on, `saw` notes whoever comes
    record.crowded = is_first and (self.terminals:any_busy(task.agent) or self:serves_a_person(sandbox))
  end
  local must_look = is_first and not record.crowded and sandbox.backend.accounts and self.quiet ~= sandbox
  local looking <close> = must_look and fiber.spawn(self.look_for_detached, self, sandbox)
  task.workspace.history:call(record, change)
  if looking then
    looking:join()
  end
end

---Returns only if the task may run with no undo. A yes holds in that sandbox for as long as the cause is the same.
---@private
---@param task hh.Task
---@param record hh.TaskRecord
function Tasks:go_without(task, record)
  local cause, history = record.failed, task.workspace.history
  local words = ("No checkpoint could be taken, so %s's task %d cannot be undone: %s."):format(
    task.agent,
    task.id,
    cause
  )
  if not (task.sandbox.fork or self.accepted[task.sandbox] == cause) then -- a try harms only its own fork
    local yes, reason
    local _ <close> = fiber.defer(function() -- it may also be stopped while it asks
      if not yes then
        history:locked(function()
          record.failed = nil
          history:count(record) -- which forgets it
        end)
      end
    end)
    yes, reason = task:ask(words .. " Run it, and later tasks, all the same?")
    if not yes then
      task:stop("failed", ("It did not run, since it could not have been undone (%s), and %s."):format(cause, reason))
      fiber.forever()
    end
    self.accepted[task.sandbox] = cause
  end
  self.room:notice("warn", words)
end

---@param task hh.Task
function Tasks:before(task)
  local own, shared = task.conversation.account.uid, task.sandbox.accounts.shared.uid
  local member = task.member -- the record keeps `is_own`, and must not keep the whole task with it
  local watched = { sudo = member:has("sudo") }
  ---@param uid integer
  ---@return boolean
  local function is_own(uid)
    local sudo = watched.sudo or member:has("sudo")
    return not own or uid == own or uid == shared and watched.screen ~= nil or sudo and not Accounts.is_member(uid)
  end
  local history, scope = task.workspace.history, task.sandbox.scope
  local beginning = scope:spawn(function()
    watched.record =
      history:begin({ task = task.id, agent = task.agent, is_own = is_own, uid = own ~= shared and own or nil })
  end)
  local _ <close> = fiber.defer(function()
    if not self.watched[task] then
      scope:spawn(function() -- the task was stopped meanwhile
        beginning:ended()
        history:finish(watched.record)
      end)
    end
  end)
  beginning:ended()
  if not watched.record then
    return
  elseif watched.record.failed then
    return self:go_without(task, watched.record)
  end
  for other, earlier in pairs(self.watched) do -- what that one typed is still running
    earlier.record.crowded = earlier.record.crowded or other.workspace == task.workspace
  end
  self.watched[task] = watched
  if not task.conversation.harness.asks then -- hh does not learn of its calls, so the whole task is one
    fiber.shield(self.checkpoint, self, task, 1)
  end
end

---@param task hh.Task
function Tasks:before_call(task)
  return self.watched[task] and self:checkpoint(task, 1)
end

---What was typed into the shared shell runs after its call has ended.
---@param task hh.Task
function Tasks:after_call(task)
  return self.watched[task] and not self.watched[task].screen and self:checkpoint(task, -1)
end

---Waits until the shared shell has run what an agent typed, and is at rest at its prompt.
---@private
---@param watched hh.Watched
function Tasks:await_prompt(watched)
  local last, quiet = watched.screen, 0
  while quiet < QUIET_PEEKS do
    fiber.sleep(PEEK_SECONDS)
    local screen = self.terminals.main.screen
    local shown = screen:text()
    quiet = shown == last and shown ~= watched.screen and not screen:modes().busy and quiet + 1 or 0
    last = shown
  end
end

---@private
---@param task hh.Task
---@param watched hh.Watched
function Tasks:conclude(task, watched)
  if watched.screen then
    fiber.timeout(TYPED_SECONDS, self.await_prompt, self, watched)
  end
  local record, room = watched.record, self.room
  task.workspace.history:finish(record)
  self.watched[task] = nil
  if record.failed then
    local warning = "No checkpoint could be taken after %s's task %d, so it cannot be undone: %s."
    return room:notice("warn", warning:format(task.agent, task.id, record.failed))
  end
  local summary = record:summarize()
  task.outcome.files = describe.paths(summary.files)
  task.outcome.added, task.outcome.removed = record.added, record.removed
  if task.sandbox.fork then
    return
  elseif summary.repositories[1] then
    room:notice("warn", assert(describe.lost_repositories(record)))
  end
  local note = (summary.files[1] or summary.refs[1]) and describe.counts(#summary.files, record) .. " · /diff · /undo"
    or describe.uncovered(summary.uncovered)
  return note and room:say(task.agent, note, { task = task.id, style = "note" })
end

---What an agent typed may run long after its task. Then the `done` goes out first, and chat hears later.
---@param task hh.Task
function Tasks:after(task)
  local watched = self.watched[task]
  if watched and not task.workspace.history.closed then
    local concluding = task.sandbox.scope:spawn(self.conclude, self, task, watched)
    fiber.timeout(watched.screen and HOLD_SECONDS, concluding.ended, concluding)
  end
end

return Tasks
