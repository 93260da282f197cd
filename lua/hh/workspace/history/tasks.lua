-- Takes a checkpoint before and after each task that acts, and tells the room what changed.
local Accounts = require("hh.sandbox.accounts")
local Workspace = require("hh.workspace")
local describe = require("hh.workspace.history.describe")
local fiber = require("hh.async.fiber")

local PEEK_SECONDS, QUIET_PEEKS = 0.05, 3
local HOLD_SECONDS, TYPED_SECONDS = 2, 600

---A task between its checkpoints.
---@class hh.Watched
---@field checkpoints hh.History
---@field span hh.Span
---@field agent string
---@field sudo boolean
---@field screen? string the shared shell's, when the agent last typed there

---@class hh.TaskCheckpoints: hh.TaskStep
---@field private room hh.Room
---@field private broker hh.Broker
---@field private terminals hh.Terminals
---@field private watched table<hh.Task, hh.Watched>
local Tasks = {}
Tasks.__index = Tasks

---@param room hh.Room
---@param broker hh.Broker
---@param terminals hh.Terminals
---@return hh.TaskCheckpoints
function Tasks.new(room, broker, terminals)
  local watched = setmetatable({}, { __mode = "k" })
  local self = setmetatable({ room = room, broker = broker, terminals = terminals, watched = watched }, Tasks)
  terminals.events:on("typed", function(client)
    self:saw(client.member.name, true)
  end)
  room.events:on("spawn", function(user)
    self:saw(user)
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
  local sandbox = self.broker:current()
  for _, member in pairs(self.room.members) do
    if sandbox and member.kind == "agent" and member:has("drive") then
      local history = Workspace.of(sandbox).history
      sandbox.scope:spawn(history.prepare, history)
    end
  end
end

---Someone has typed in a terminal, or had a program started.
---@package
---@param name string? a member's
---@param typed? boolean
function Tasks:saw(name, typed)
  for _, watched in pairs(self.watched) do
    if name ~= watched.agent and name ~= Accounts.for_servers(watched.agent) then
      watched.span.crowded = true
    elseif typed then
      watched.screen = self.terminals.main.screen:text()
    end
  end
end

---@param task hh.Task
function Tasks:before(task)
  local checkpoints = task.workspace.history
  local span, problem = checkpoints:begin()
  if not span then
    local warning = "No checkpoint could be taken, so %s's task %d cannot be undone: %s."
    return self.room:notice("warn", warning:format(task.agent, task.id, problem))
  end
  span.crowded = span.crowded or self.terminals:any_busy(task.agent)
  local sudo = task.member:has("sudo")
  self.watched[task] = { checkpoints = checkpoints, span = span, agent = task.agent, sudo = sudo }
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

---@param task hh.Task
---@param watched hh.Watched
---@return fun(uid: integer): boolean whether the task could have made a file of that account
local function ownership(task, watched)
  local own, shared = task.conversation.account.uid, task.sandbox.accounts.shared.uid
  local sudo = watched.sudo or task.member:has("sudo")
  return function(uid)
    return not own or uid == own or uid == shared and watched.screen ~= nil or sudo and not Accounts.is_member(uid)
  end
end

---@private
---@param task hh.Task
---@param watched hh.Watched
function Tasks:conclude(task, watched)
  if watched.screen then
    fiber.timeout(TYPED_SECONDS, self.await_prompt, self, watched)
  end
  local about = { task = task.id, agent = task.agent, is_own = ownership(task, watched) }
  local record, problem = watched.checkpoints:finish(watched.span, about)
  self.watched[task] = nil
  if not record then
    local warning = "No checkpoint could be taken after %s's task %d, so it cannot be undone: %s."
    return self.room:notice("warn", warning:format(task.agent, task.id, problem))
  end
  task.outcome.files = describe.paths(record.files)
  if record.repositories[1] then
    self.room:notice("warn", describe.lost_repositories(record))
  end
  if record.files[1] then
    self.room:say(task.agent, describe.counts(record) .. " · /diff · /undo", { task = task.id, style = "note" })
  end
end

---What an agent typed may run long after its task. Then the `done` goes out first, and chat hears later.
---@param task hh.Task
function Tasks:after(task)
  local watched = self.watched[task]
  if watched and not watched.checkpoints.closed then
    local concluding = task.sandbox.scope:spawn(self.conclude, self, task, watched)
    fiber.timeout(watched.screen and HOLD_SECONDS, concluding.ended, concluding)
  end
end

return Tasks
