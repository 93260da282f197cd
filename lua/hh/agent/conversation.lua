-- A conversation: the life of an agent's processes in one sandbox, and the token that they hold. It lasts for a
-- single task, unless the harness keeps a program for the next. The gate opens to its token only during a task.
--
-- Ending an engine's `exec` client leaves the processes inside running, so the helper supervises them, and kills them
-- all when its input closes, as it does if hh dies. After a task, hh kills every process of the account but those from
-- before the first task. It then asks the engine, which does not depend on the helper, what still runs. If anything of
-- the task's does, hh ends the conversation, and if that fails too, it pauses the sandbox.
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local log = require("hh.util.log")
local model = require("hh.model")
local new_place = require("hh.agent.place")
local process = require("hh.async.process")
local programs = require("hh.sandbox.programs")
local reaper = require("hh.agent.reaper")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local unattended = require("hh.agent.unattended")

local debug = log.new("conversations")

local START_SECONDS, SESSION_BYTES = 120, 256
local IDLE_SECONDS = 30 * 60 -- an agent's program holds 100 MB or more
local AUDIT_SECONDS = 1 -- after a task, before the engine is asked what still runs; that is slow, and another may follow

-- Its arguments are paths in the home, which a task may have made unwritable.
local REMOVE = [[
remove() { cd && rm -rf -- "$@"; }
remove "$@" 2>/dev/null || { chmod -R u+rwX "$HOME" 2>/dev/null; remove "$@"; }]]

---Why a conversation ended, if nobody asked for that. After "refused" a task gets advice, and after "unusable" it
---gets another harness.
---@alias hh.CloseKind "failed"|"refused"|"unusable"

---@class hh.Conversation
---@field agent string
---@field sandbox hh.Sandbox
---@field harness hh.Harness
---@field profile hh.Profile the one model that the gate serves it, with its key
---@field token string secret
---@field tag string public; it names its supervisors
---@field account hh.Account once it may have processes
---@field toolbox hh.Toolbox what the gate offers it
---@field state? any what the harness's `open` gave
---@field spared? string[] the pids that outlive each task
---@field remembers? boolean its program has the agent's earlier tasks: one has run in it, or it resumed a session
---@field closed? { reason: string, kind?: hh.CloseKind, text: string } `text` is for a task that was waiting for it
---@field life hh.Fiber ends once its processes are confirmed gone
---@field private agents hh.Agents
---@field private scope hh.Fiber ends when it closes
---@field private basis string what its session depends on
---@field private sizes? string of its model, as its program was told them, unless those were a guess
---@field private session? string its id
---@field private files string[] in the agent's home: where its programs may have written of what it remembers
---@field private ready? boolean
---@field private task? hh.Task the one that is running
---@field private audit? hh.Fiber
---@field private killed? boolean
local Conversation = {}
Conversation.__index = Conversation

---Begins one, and does not wait.
---@param bridge hh.Bridge
---@param sandbox hh.Sandbox
---@param harness hh.Harness
---@return hh.Conversation
function Conversation.open(bridge, sandbox, harness)
  local agents = bridge.agents
  local self = setmetatable({
    agents = agents,
    agent = bridge.name,
    sandbox = sandbox,
    harness = harness,
    profile = bridge.profile,
    token = text.token(24),
    tag = "task-" .. text.token(6),
    basis = bridge:session_basis(),
  }, Conversation)
  debug("%s begins %s", self.agent, self.tag)
  if self.profile then
    log.hide(self.token)
    log.hide(self.profile.key)
    agents.room.events:emit("conversation", self)
  end
  self.life = sandbox.scope:start(self.live, self)
  return self
end

---@package
function Conversation:live()
  local agents = self.agents
  local earlier = tables.filter(agents.conversations, function(other)
    return other.agent == self.agent and other.sandbox == self.sandbox
  end)
  agents.conversations = tables.join(agents.conversations, { self })
  local _ <close> = fiber.defer(function()
    self:close("the sandbox was stopped")
    agents.conversations, self.killed = tables.without(agents.conversations, self), true
    agents.changed:notify()
  end)
  self.scope = fiber.spawn(function()
    local _ <close> = fiber.defer(function()
      self:close("its program ended", "failed")
    end)
    for _, other in ipairs(earlier) do
      other.life:ended() -- or its end would kill this one's processes, which have the same account
    end
    self:serve()
  end)
  self.toolbox = agents.gate:toolbox(self, self.scope)
  while not self.closed do
    agents.changed:wait()
  end
  if self.account then
    local done = reaper.kill(self)
    self.killed = true -- a task's `done` need not wait for the engine; the next conversation does
    agents.changed:notify()
    reaper.confirm(self, done)
  end
end

---Makes the agent's account, and copies in the programs that the image was not prepared with.
---@private
---@return hh.Account?
---@return string? problem
function Conversation:install()
  for _, program in ipairs(self.harness.needs or {}) do
    if not program.always then
      local _ <close> = self.sandbox.installing:lock()
      local supplied, problem = programs.supply(self.sandbox, program, self.agents.broker.context.progress)
      if not supplied then
        return nil, ("%s could not be installed: %s"):format(program.title or program.name, problem)
      end
    end
  end
  return self.sandbox.accounts:get(self.agent, true)
end

---A session's files are in the agent's home, so its id is among the notes of that sandbox.
---@private
---@param id string?
function Conversation:note_session(id)
  local sessions = self.sandbox.notes.sessions or frame.object()
  self.sandbox.notes.sessions = sessions
  sessions[self.agent] = { id = id, basis = self.basis, sizes = self.sizes, files = self.files }
  self.sandbox:save_notes()
end

---Removes the files of conversations that the agent has forgotten, or a task could read them.
---@private
---@return string? problem
function Conversation:remove_forgotten()
  local earlier = tables.at(self.sandbox.notes, "sessions", self.agent) or { basis = "" }
  local own = self.harness.session_files or {}
  self.files = tables.keys(tables.set(tables.join(own, earlier.files or {})))
  if earlier.basis:match("^%S*") == self.basis:match("^%S*") or not self.files[1] then -- each starts with a memory's id
    return nil
  end
  local argv = tables.join({ "sh", "-c", REMOVE, "sh" }, self.files)
  local options = { member = self.agent, plain = true, cwd = "/", timeout = START_SECONDS }
  local done, problem = process.succeeded(self.sandbox:exec(argv, options))
  self.files = own
  return not done and ("the files of an earlier conversation could not be removed (%s)"):format(problem) or nil
end

---From now on the agent's next conversation resumes this one.
function Conversation:mark_used()
  if not self.remembers then
    self.remembers = true
    self:note_session(self.session)
  end
end

---Runs the harness's `open`. Meanwhile the gate lets its program list the models and the tools.
---@private
---@return hh.Running? program the first that it started
function Conversation:start_program()
  self.toolbox:connect() -- first, since an agent waits only seconds for its tools, and `spared` must hold the servers
  local starting <close> = fiber.spawn(function()
    fiber.sleep(START_SECONDS)
    self:close(("its program was not ready within %d s"):format(START_SECONDS), "failed")
  end)
  self.agents.gate:open(self, starting)
  self.sizes = model.sizes(self.profile)
  local place, program = new_place(self), nil
  local spawn, earlier = place.spawn, tables.at(self.sandbox.notes, "sessions", self.agent)
  local is_same = earlier and earlier.basis == self.basis and earlier.sizes == (self.sizes or earlier.sizes)
  place.session = is_same and earlier.id or nil
  function place.spawn(argv, options)
    local running, problem = spawn(argv, options)
    program = program or running
    return running, problem
  end
  local ok, state, status, words = fiber.try(self.harness.open, place)
  starting:cancel()
  if not (ok and state) then
    words = ok and tostring(words or status) or ("The harness has a bug: %s"):format(state)
    return self:close(words, status == "unusable" and status or "failed", words)
  end
  if self.harness.session then
    local id, is_resumed = self.harness.session(state)
    self.session, self.remembers = id and #id <= SESSION_BYTES and id or nil, is_resumed
  end
  if place.session and not self.remembers then
    self:note_session(nil) -- the agent may give that id to another
  end
  self.state, self.spared = state, reaper.list(self)
  if not self.spared then
    self:close("its processes could not be listed", "failed")
  end
  return program
end

---Gets ready for tasks, and returns when the program has ended.
---@private
function Conversation:serve()
  if self.closed or self.sandbox.paused then
    return self:close("the sandbox is paused", "refused")
  end
  local account, problem = self:install()
  if account then
    problem = self:remove_forgotten()
  end
  if problem or not account then
    return self:close(tostring(problem), "refused")
  end
  self.account = account
  local program = self.harness.open and self:start_program()
  self.ready = true
  self.agents.changed:notify()
  fiber.spawn(self.close_when_idle, self)
  if program then
    program:wait()
  else
    fiber.forever()
  end
  self:await_task(false) -- a task that is running reports the program's end itself
end

---@private
---@param is_running boolean
---@return true
function Conversation:await_task(is_running)
  while (self.task ~= nil) ~= is_running do
    self.agents.changed:wait()
  end
  return true
end

---@private
function Conversation:close_when_idle()
  while fiber.timeout(IDLE_SECONDS, self.await_task, self, true) or self.task do
    self:await_task(false)
  end
  self:close(("it was idle for %d minutes"):format(IDLE_SECONDS // 60))
end

---Waits until it can take a task, or has closed.
function Conversation:await_ready()
  while not (self.ready or self.closed) do
    self.agents.changed:wait()
  end
end

---@param harness hh.Harness the one that the next task is to use
function Conversation:close_if_stale(harness)
  local reason = self.harness ~= harness and "its harness was edited"
    or self.toolbox:stale()
    or not self.closed and self.state and harness.stale and harness.stale(self.state)
  if reason then
    self:close(reason)
  end
end

---Its program may have started before the model's server did, or before the model was pulled. This may wait.
---@return boolean closed
function Conversation:close_if_misinformed()
  local sizes = self.state and not self.closed and model.sizes(self.profile)
  if not sizes or sizes == self.sizes then
    return false
  end
  self:close("its server now describes its model otherwise")
  return true
end

---@param task hh.Task which is stopped if the conversation closes
function Conversation:begin_task(task)
  self.task = task
  if self.audit then
    self.audit:cancel()
  end
  self.agents.changed:notify()
end

---Kills what the task left running, or else the whole conversation, and waits for that.
---@param keep boolean its program is wanted for the next task
---@return string[] commands that were killed
function Conversation:end_task(keep)
  if not (keep and self.spared) then
    self:close("its task ended")
  end
  local killed = not self.closed and self.scope:spawn(reaper.sweep, self):join()
  local function is_own(command)
    return text.fits(command, self.harness.own_processes or {})
  end
  if not killed then
    self:close("what its task left running could not be ended", "failed")
  elseif tables.first(killed, is_own) then -- none is spared for its name, which any process can take
    self:close("a part of its program ended with its task")
  elseif self.account.uid then
    self.audit = self.scope:spawn(function()
      fiber.sleep(AUDIT_SECONDS)
      if (reaper.count(self) or 0) > #self.spared then
        self:close("the engine saw more processes than its own", "failed")
      end
    end)
  end
  self.task = nil
  self.agents.changed:notify()
  self:await_killed()
  return tables.filter(killed or {}, function(command)
    return not (command:find(unattended.RELAY, 1, true) or is_own(command))
  end)
end

---Ends the conversation, its task, and all the agent's processes. It never waits.
---@param reason string
---@param kind? hh.CloseKind
---@param words? string for a task that was waiting for it, where the reason is no good as a cause
function Conversation:close(reason, kind, words)
  if self.closed then
    return
  end
  debug("%s ends: %s", self.tag, reason)
  words = words or ("The agent's program could not start: %s."):format(reason)
  self.closed = { reason = reason, kind = kind, text = words }
  if self.task then
    self.task:interrupt(reason, kind ~= nil)
  end
  self.scope:cancel()
  self.agents.changed:notify()
end

---If it has closed, waits until the helper has killed its processes.
function Conversation:await_killed()
  while self.closed and not self.killed do
    self.agents.changed:wait()
  end
end

return Conversation
