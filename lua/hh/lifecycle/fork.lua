-- One fork's life. It is on the room's record from before its sandbox exists, and is stopped and kept as the room's
-- own is. One fiber holds it for as long as it is awake.
local Sandbox = require("hh.sandbox")
local Starter = require("hh.lifecycle.starter")
local counts = require("hh.async.counts")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local launch = require("hh.sandbox.launch")
local ownership = require("hh.sandbox.ownership")
local pauses = require("hh.sandbox.pauses")
local provision = require("hh.sandbox.image.provision")
local space = require("hh.sandbox.space")
local storage = require("hh.lifecycle.storage")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local IDLE_SECONDS = 300

---@class hh.KeptFork: hh.KeptSandbox
---@field number integer
---@field base hh.ForkBase
---@field unfinished? boolean it is being made, and nobody has got in
---@field variables? table<string, string|false> a dev container's
---@field groups? integer[] likewise
---@field try? table what hh.tries knows of it

---Keeps a fork awake until it is closed.
---@class hh.ForkHold: hh.Closable
---@field sandbox hh.Sandbox

---@class hh.Fork
---@field number integer
---@field kept? hh.KeptFork once it is being made
---@field sandbox? hh.Sandbox while it is ready
---@field awake? boolean it counts against the limit
---@field holders integer
---@field released number when it was last let go
---@field life? hh.Fiber
---@field accept? fun(sandbox: hh.Sandbox, is_new: boolean): string? runs at each start, before anyone has access
---@field forks hh.Forks
---@field private problem? string why its last life ended
---@field private started? hh.Sandbox from its backend's start until it is put away
---@field private deleted? boolean
local Fork = {}
Fork.__index = Fork

---@param forks hh.Forks
---@param number integer
---@param kept? hh.KeptFork
---@return hh.Fork
function Fork.new(forks, number, kept)
  return setmetatable({ forks = forks, number = number, kept = kept, holders = 0, released = 0 }, Fork)
end

---@private
function Fork:announce()
  self.forks.changed:notify()
  self.forks.room.events:emit("fork", self)
end

---@private
---@return hh.Backend?
---@return string? problem
function Fork:backend()
  return storage.backend(assert(self.kept), self.forks.room.config.sandbox)
end

---Puts a fork that is about to be made on the record, so that a crash leaves nothing unlisted.
---@private
---@param parent hh.Sandbox
---@param base hh.ForkBase
---@return string? problem
function Fork:enrol(parent, base)
  local record = self.forks.record
  self.kept = {
    name = ("hh-try-%s-%s"):format(text.token(4), ownership.handle(record.name):sub(1, 32)),
    number = self.number,
    backend = parent.kind,
    place = parent.backend.place,
    machine = ownership.machine(),
    network = parent.network,
    base = base,
    variables = parent.variables,
    groups = parent.groups,
    notes = frame.decode(frame.encode({ git = parent.notes.git, sessions = parent.notes.sessions })),
    used = Starter.now(),
    running = true,
    unfinished = true,
  }
  table.insert(record.forks, self.kept)
  local saved, problem = record:save()
  return not saved and ("the room's record cannot be written: %s"):format(problem) or nil
end

---Has the backend start it, or wake it.
---@private
---@param parent hh.Sandbox
---@param context hh.BackendContext
---@return hh.Sandbox?
---@return string|hh.Recipe recipe or the problem
function Fork:launch(parent, context)
  local forks, kept = self.forks, assert(self.kept)
  local backend, problem = parent.backend, nil ---@type hh.Backend?, string?
  if not kept.unfinished then
    backend, problem = self:backend()
  end
  if not backend or kept.machine ~= ownership.machine() then
    return nil, problem or ownership.other_machine(kept.name, kept.machine)
  elseif kept.network == "open" and parent.network ~= "open" then
    return nil, "it has an open network, which the room's sandbox no longer has"
  end
  local snapshot = storage.snapshot(backend, kept)
  local plan = { kind = kept.backend, backend = backend, network = kept.network, limits = parent.limits }
  local request = {
    backend = kept.backend,
    name = kept.name,
    lock = forks.record:lock_path(),
    may_sleep = forks.record.id ~= nil,
    fork = kept.base,
    wake = not kept.unfinished,
    recipe = kept.recipe,
    snapshot = snapshot and tables.merge(snapshot, { key = snapshot.label }),
  }
  kept.running = true
  forks.record:save()
  local started, cause = launch.start(forks.room, request, plan, context)
  if not started then
    return nil, tostring(cause)
  elseif request.wake and not (started.instance.resumed or snapshot) then
    fiber.shield(backend.stop, started.instance)
    return nil, "it is gone: something other than hh removed it"
  end
  local sandbox = Sandbox.new(forks.room, plan, started.instance, forks.broker.servers)
  sandbox.fork, sandbox.notes, sandbox.variables = self.number, kept.notes, kept.variables
  sandbox.groups = kept.groups
  sandbox.recipe = kept.unfinished and parent.recipe or started.stamp
  kept.listed, self.started = started.instance.name ~= "" and started.instance.name or sandbox.prefix, sandbox
  return sandbox, started.recipe
end

---@private
---@param is_held boolean
---@return true
function Fork:await_held(is_held)
  while (self.holders > 0) ~= is_held do
    self.forks.changed:wait()
  end
  return true
end

---@private
function Fork:await_idle()
  repeat
    self:await_held(false)
  until not fiber.timeout(IDLE_SECONDS, self.await_held, self, true) and self.holders == 0
end

---Gets it ready, and returns once it is idle or lost. Its sandbox's scope is this fiber.
---@private
---@param parent hh.Sandbox
---@param capture? hh.Capture for a new one
---@return string? problem
function Fork:serve(parent, capture)
  local broker, kept = self.forks.broker, assert(self.kept)
  local context = tables.merge(broker.context, {
    notice = function() end, -- the room heard all that when its own sandbox started
    progress = function() end,
  })
  local sandbox, recipe = self:launch(parent, context)
  if not sandbox then
    return recipe --[[@as string]]
  end
  local job = { recipe = recipe, scripts = broker.parts.scripts, fill = capture and capture.unpack }
  local ready, problem = provision.prepare_fork(sandbox, job, context)
  if capture then
    capture.close()
  end
  if ready and self.accept then
    problem = self.accept(sandbox, capture ~= nil)
  end
  if problem then
    return problem
  end
  local was_unfinished = kept.unfinished
  kept.unfinished, kept.recipe = nil, sandbox.recipe
  ready, problem = self.forks.record:save()
  if not ready and was_unfinished then
    kept.unfinished = true
    return ("the room's record cannot be written: %s"):format(problem)
  end
  local joined <close>, unjoined = broker:join_fork(sandbox)
  if not joined then
    return unjoined
  end
  self.sandbox = sandbox
  self:announce()
  local _ <close> = fiber.defer(function()
    self.sandbox = nil
  end)
  joined.failure = fiber.race(function()
    return "the link to its fork broke: " .. sandbox.link:ended()
  end, function()
    local _ <close> = fiber.spawn(pauses.watch, sandbox)
    local _ <close> = fiber.spawn(space.watch, sandbox)
    while not sandbox.paused do
      sandbox.resumed:wait()
    end
    return "its fork was paused, so hh has stopped that" -- which ends every process, and keeps the files
  end, function()
    return self:await_idle()
  end)
  return joined.failure
end

---Removes all that there is of it, once it does not run.
---@private
---@param started? hh.Sandbox
---@return boolean? ok
---@return string? problem
function Fork:remove(started)
  local record, kept = self.forks.record, self.kept
  if not kept then
    return true
  end
  local done, problem ---@type boolean?, string?
  if started and not kept.snapshot then
    done, problem = started.backend.stop(started.instance)
  end
  if done then
    storage.drop(record, kept)
  else
    done, problem = storage.delete(record, kept, (self:backend()))
  end
  done = done or not tables.find(record.forks, kept) -- on a full disk, only the record's file is behind
  self.kept = not done and kept or nil
  return done or nil, problem
end

---@private
function Fork:put_away()
  local record, kept, started = self.forks.record, self.kept, self.started
  self.started = nil
  if kept and (kept.unfinished or self.deleted) then
    self:remove(started)
  elseif kept and started then
    local backend = started.backend
    local done, problem
    if backend.sleep then
      done, problem = backend.sleep(assert(kept.listed))
    else
      done, problem = storage.copy(record, kept, started)
      if done then
        done, problem = backend.stop(started.instance)
      end
    end
    kept.running, kept.used = not done or nil, Starter.now()
    record:save()
    if not done then
      self.forks.room:tell_owner("warn", ("The fork of try %d could not be stopped: %s."):format(self.number, problem))
    end
  end
end

---@private
---@param parent hh.Sandbox
---@param is_brief? boolean
function Fork:live(parent, is_brief)
  local _ <close> = fiber.defer(function()
    self:put_away()
    self.life, self.awake = nil, nil
    self:announce()
  end)
  -- The capture comes before the wait, so that a try starts from the moment at which it was asked for.
  local capture <close> = not self.kept and self.forks:capture(parent) or nil
  if not is_brief then
    self.forks:await_place(self)
  end
  self.awake = true
  self:announce()
  if capture then
    local base, problem = capture.await()
    self.problem = problem or self:enrol(parent, base --[[@as hh.ForkBase]])
  end
  if not self.problem then
    local serving <close> = fiber.spawn(self.serve, self, parent, capture)
    local _, problem = fiber.try(serving.join, serving)
    self.problem = problem and tostring(problem)
  end
end

---Makes it or wakes it, and waits until it is ready.
---@param is_brief? boolean it does not wait for a place, since it will be let go in a moment
---@return hh.ForkHold?
---@return string? problem
function Fork:hold(is_brief)
  local forks, counted, hold = self.forks, counts.hold(self, "holders"), {}
  function hold.close()
    counted.close()
    self.released = fiber.now()
    if self.holders == 0 and self.life and not self.sandbox then
      self.life:cancel()
    end
    forks.changed:notify()
  end
  local _ <close> = fiber.defer(function()
    return not hold.sandbox and hold.close()
  end)
  forks.changed:notify()
  while self.life and self.life.cancelled do
    forks.changed:wait()
  end
  if not self.life then
    local parent = forks.broker:current()
    self.problem = self.deleted and "it was dropped"
      or not parent and "no sandbox is running"
      or not self.kept and forks:refusal()
      or nil
    if not parent or self.problem then
      return nil, self.problem
    end
    parent.scope:start(function()
      self.life = fiber.current()
      self:live(parent, is_brief)
    end)
  end
  local life = self.life
  while life and self.life == life and not self.sandbox do
    forks.changed:wait()
  end
  hold.sandbox = self.sandbox
  if not hold.sandbox then
    return nil, self.problem or "it was stopped"
  end
  return (setmetatable(hold, { __close = hold.close }))
end

---Puts it to sleep, whoever holds it, and waits.
function Fork:stop()
  if self.life then
    self.life:close()
  end
end

---Deletes it, with all that is in it.
---@return boolean? ok
---@return string? problem
function Fork:delete()
  self.deleted = true
  self:stop()
  local removed, problem = fiber.shield(self.remove, self)
  self.deleted = removed
  if removed then
    self.forks.all = tables.without(self.forks.all, self)
    self:announce()
  end
  return removed, problem
end

---After a crash: removes it if it was half made or was no try's, and otherwise stops it.
function Fork:recover()
  local kept = self.kept
  if self.life or not kept or kept.try and not kept.running or kept.machine ~= ownership.machine() then
    return
  elseif kept.unfinished or not kept.try then
    return self:delete()
  end
  -- Only a running one can be copied, and a pod that nobody visits ends by itself.
  local hold <close> = self:hold()
  if hold and self.holders == 1 then
    self:stop()
  end
end

return Fork
