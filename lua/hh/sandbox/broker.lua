-- The broker alone owns the sandbox. One fiber holds a sandbox for its whole life, from launch to
-- removal, so cancelling that fiber at any point leaves nothing behind but a sandbox that is marked `keep`.
local Condition = require("hh.async.condition")
local Events = require("hh.async.events")
local Progress = require("hh.sandbox.progress")
local Sandbox = require("hh.sandbox")
local backends = require("hh.sandbox.backends")
local connect_build = require("hh.sandbox.image.network")
local fiber = require("hh.async.fiber")
local launch = require("hh.sandbox.launch")
local pauses = require("hh.sandbox.pauses")
local provision = require("hh.sandbox.image.provision")
local reconnect = require("hh.sandbox.link.reconnect")
local shell = require("hh.sandbox.shell")
local space = require("hh.sandbox.space")
local tables = require("hh.util.tables")

---What a sandbox is joined to.
---@class hh.BrokerParts
---@field terminals hh.Terminals
---@field gate hh.Gate
---@field egress hh.Egress
---@field apis hh.Apis
---@field scripts hh.Scripts
---@field repo hh.Repo

---@class hh.Broker
---@field context hh.BackendContext
---@field progress hh.Progress
---@field project? string the folder whose snapshots the room sees
---@field events hh.Events "launched", with the sandbox and its request; "up", with the sandbox, whenever its
---shell has started; "down", with a reason, whether it is a failure, and the sandbox; "fork up" and "fork down", alike
---@field parts hh.BrokerParts
---@field servers hh.Servers
---@field private room hh.Room
---@field private forks hh.Sandbox[] those that are ready; a new list at each change
---@field package sandbox? hh.Sandbox while one is ready
---@field private life? hh.Fiber
---@field private stops integer under way
---@field private changed hh.Condition
local Broker = {}
Broker.__index = Broker

---@param room hh.Room
---@param progress hh.Progress
---@return hh.BackendContext
local function context_for(room, progress)
  return {
    progress = function(line, quiet)
      if quiet then
        progress:enter(line)
      else
        progress:report(line)
      end
    end,
    notice = function(level, message)
      room:notice(level, message)
    end,
    ask = function(question, options)
      local _ <close> = progress:hold()
      return room:ask(question, tables.merge(options, { host = true }))
    end,
  }
end

---@param room hh.Room
---@param parts hh.BrokerParts
---@return hh.Broker
function Broker.new(room, parts)
  local progress = Progress.new(room)
  local self = setmetatable({
    room = room,
    parts = parts,
    context = context_for(room, progress),
    progress = progress,
    events = Events.new(),
    project = room.config.project,
    servers = { gate = parts.gate, proxy = parts.egress, apis = parts.apis },
    forks = {},
    stops = 0,
    changed = Condition.new(),
  }, Broker)
  self:announce({ state = "stopped" })
  parts.terminals.events:on("layout", function()
    local status, front = room.status, parts.terminals.front
    local root = front.account == "root" or nil
    if status.rows ~= front.rows or status.cols ~= front.cols or status.root ~= root then
      status = tables.merge(status, { rows = front.rows, cols = front.cols })
      status.root = root
      room:set_status(status)
    end
  end)
  for _, event in ipairs({ "join", "grant", "revoke" }) do
    room.events:on(event, function()
      if self.sandbox then
        self.sandbox.scope:spawn(self.update_accounts, self)
      end
    end)
  end
  return self
end

---@return hh.Sandbox? the one that is ready
function Broker:current()
  return self.sandbox
end

---Calls `fn` with the sandbox that is ready, and these arguments.
---@param fn fun(sandbox: hh.Sandbox, ...): ...any
---@param ... any
---@return any ...
function Broker:with(fn, ...)
  if not self.sandbox then
    return nil, "no sandbox is running; give the room a sandbox.backend, or run /sbx podman"
  end
  return fn(self.sandbox, ...)
end

---Checks a launch before anything is done for it.
---@param request hh.LaunchRequest
---@param install? boolean also installs its backend's engine
---@return any ok
---@return string? problem
function Broker:prepare_engine(request, install)
  local plan, problem = self:plan(request)
  if not (plan and install) then
    return plan, problem
  elseif not plan.backend.install then
    return nil, ("hh cannot install %s for you. `hh doctor` says how."):format(plan.kind)
  end
  local installed, failure = plan.backend.install(self.context)
  return installed, not installed and ("%s was not installed: %s"):format(plan.kind, failure) or nil
end

---@return boolean whether a sandbox is ready or starting
function Broker:is_busy()
  return self.life ~= nil
end

---@private
---@param fields table
function Broker:announce(fields)
  local room, front = self.room, self.parts.terminals.front
  local size = { _sbx = "status", rows = front.rows, cols = front.cols }
  room:set_status(tables.merge({ backend = "", engine = "", name = "" }, fields, size))
  room.events:emit("sandbox", room.status)
  self.changed:notify()
end

---Tells the room of a launch that failed before it was tried.
---@param kind string the backend's name
---@param problem string
function Broker:announce_failure(kind, problem)
  self.room:notice("error", problem)
  self:announce({ state = "error", backend = kind, text = problem })
end

---@package
function Broker:update_accounts()
  local synced, problem = self:sync_accounts()
  if not synced then
    self.room:tell_owner("error", tostring(problem))
  end
end

---Waits until the accounts and sudo rules of the sandbox, and of its forks, match the room.
---@return boolean? ok
---@return string? problem
function Broker:sync_accounts()
  local problem
  for _, sandbox in ipairs(tables.join({ self.sandbox }, self.forks)) do
    local cause = not sandbox.paused and select(2, sandbox.accounts:sync())
    local has_stopped = sandbox.fork and not tables.find(self.forks, sandbox) -- and gets them when it wakes
    problem = problem or not has_stopped and cause or nil
  end
  return not problem or nil, problem
end

---Rights may change during any wait, and until a sandbox is ready nothing follows them.
---@param sandbox hh.Sandbox
---@return string? problem
local function catch_up(sandbox)
  repeat
    local synced, problem = sandbox.accounts:sync()
    if not synced then
      return problem
    end
  until sandbox.accounts:is_current()
end

---Makes a fork a part of the room, until the result is closed.
---@param sandbox hh.Sandbox
---@return { failure?: string }? joined set `failure` if nobody asked for its end
---@return string? problem
function Broker:join_fork(sandbox)
  local problem = catch_up(sandbox)
  if problem then
    return nil, problem
  end
  self.forks = tables.join(self.forks, { sandbox })
  self.events:emit("fork up", sandbox)
  return (
    setmetatable({}, {
      __close = function(joined)
        self.forks = tables.without(self.forks, sandbox)
        self.events:emit("fork down", joined.failure or "its fork was stopped", joined.failure ~= nil, sandbox)
      end,
    })
  )
end

---Keeps the shell running, and restarts the helper if it dies while the sandbox lives.
---@private
---@param sandbox hh.Sandbox
---@return string cause of the sandbox's end
function Broker:keep(sandbox)
  local losses, main = {}, self.parts.terminals.main
  while true do
    local watching <close> = fiber.current():start(pauses.watch, sandbox)
    local _ <close> = fiber.spawn(space.watch, sandbox)
    local playing <close> = fiber.spawn(main.keep, main, shell.opener(sandbox))
    if self.sandbox ~= sandbox then
      main:await_program() -- so that "ready" means one can type
      local problem = catch_up(sandbox)
      if problem then
        return problem
      end
      self.sandbox = sandbox
      self:announce(
        tables.merge(self.room.status, { state = "ready", name = sandbox.instance.name, network = sandbox.network })
      )
    end
    self.events:emit("up", sandbox)
    local cause = sandbox.link:ended()
    watching:close()
    playing:close()
    self.events:emit("down", "the link to the sandbox broke: " .. cause, true, sandbox)
    local death = reconnect(sandbox, cause, losses, self.context)
    if death then
      return death
    end
    sandbox.scope:spawn(self.sync_accounts, self) -- rights may have changed meanwhile
  end
end

---@param sandbox hh.Sandbox
local function remove(sandbox)
  local stopped, problem = fiber.shield(sandbox.backend.stop, sandbox.instance)
  if not stopped then
    local cure = "Run `hh clean` after the room has closed."
    sandbox.room:notice("error", ("Could not remove the %s sandbox: %s. %s"):format(sandbox.kind, problem, cure))
  end
end

---A sandbox's whole life.
---@private
---@param request hh.LaunchRequest
---@param plan hh.LaunchPlan
---@return string cause of its failure; a stop cancels the fiber instead
function Broker:live(request, plan)
  local room, context, backend, parts = self.room, self.context, plan.backend, self.parts
  local watching <close> = self.progress:watch("Starting the sandbox")
  local function connect(instance)
    return connect_build(room, plan, instance, self.servers)
  end
  local started, cause = launch.start(room, request, plan, tables.merge(context, { connect = connect }))
  if not started then
    return "Cannot start the sandbox: " .. tostring(cause)
  end
  local instance = started.instance
  if request.on_new and not instance.resumed then
    request.on_new()
  end
  if instance.made and instance.made.network == "none" and not request.network then
    -- Files that were kept offline get a way out only when the owner names one.
    plan = tables.merge(plan, { network = "none" })
  end

  local sandbox = Sandbox.new(room, plan, instance, self.servers)
  sandbox.keep, sandbox.recipe = instance.resumed, started.stamp
  local _ <close> = fiber.defer(function()
    self.sandbox = nil
    self.events:emit("down", "the sandbox was stopped", false, sandbox)
    sandbox.saves:close()
    if not sandbox.keep then
      remove(sandbox)
    end
  end)
  local job = { recipe = started.recipe, build = not request.bare and started.build or nil, resume = request.resume }
  job.egress, job.scripts, job.repo = parts.egress, parts.scripts, parts.repo
  local ready, fault = provision.prepare(sandbox, job, context)
  if ready and request.accept then
    fault = request.accept(sandbox)
  end
  watching:close()
  if not ready or fault then
    return "Cannot start the sandbox: " .. tostring(fault) .. (sandbox.keep and " (its files are kept)" or "")
  end
  self.events:emit("launched", sandbox, request)
  local loss = self:keep(sandbox)
  sandbox.keep = backend.instances ~= nil -- its files may outlive it, and the next launch takes them over
  local next_step = sandbox.keep and "starts it again, with its files if they are left" or "starts a new one"
  return ("The sandbox died: %s. /sbx %s %s."):format(loss:gsub("[.?]$", ""), request.backend, next_step)
end

---A backend by name, bound to the room file's options if they are meant for it.
---@param kind string
---@return hh.Backend?
---@return string? problem
function Broker:backend(kind)
  return backends.for_room(kind, self.room.config.sandbox)
end

---Checks that a launch could be tried, without touching anything.
---@param request hh.LaunchRequest
---@return hh.LaunchPlan?
---@return string? problem
function Broker:plan(request)
  local backend, problem = request.bound, nil
  if not backend then
    backend, problem = self:backend(request.backend)
  end
  if not backend then
    return nil, problem
  end
  return launch.plan(self.room.config.sandbox, request, backend)
end

---Waits until no sandbox is being removed.
function Broker:await_stop()
  while self.stops > 0 do
    self.changed:wait()
  end
end

---Launches a sandbox and waits until it is ready.
---@param request hh.LaunchRequest
---@return hh.Sandbox?
---@return string? problem
function Broker:start(request)
  self:await_stop()
  local room = self.room
  local plan, problem = self:plan(request)
  if not plan then
    return nil, problem
  elseif self.life then
    return nil, ("A sandbox is already %s. /sbx stop stops it."):format(self.sandbox and "running" or "starting")
  end
  local facts = { backend = plan.kind, engine = plan.kind, isolation = plan.backend.isolation, network = plan.network }
  local failure
  local life = room.scope:spawn(function()
    local _ <close> = fiber.defer(function()
      self.life = nil
      self:announce(tables.merge(facts, { state = failure and "error" or "stopped", text = failure }))
    end)
    local held <close> = fiber.spawn(self.live, self, request, plan)
    local ok, cause, trace = fiber.try(held.join, held)
    failure = ok and cause or ("The %s backend has a bug: %s"):format(request.backend, trace)
    room:notice("error", failure)
  end)
  self.life = life
  self:announce(tables.merge(facts, { state = "starting" }))
  while self.life == life and not self.sandbox do
    self.changed:wait()
  end
  if self.life ~= life then
    return nil, failure or "The launch was stopped."
  end
  return self.sandbox
end

---Lets go of the sandbox, or calls its launch off, and waits. The sandbox is removed unless it is marked `keep`.
function Broker:stop()
  self.stops = self.stops + 1
  local _ <close> = fiber.defer(function()
    self.stops = self.stops - 1
    self.changed:notify()
  end)
  if self.life then
    self.life:close()
  elseif self.room.status.state ~= "stopped" then
    self:announce({ state = "stopped" })
  end
end

return Broker
