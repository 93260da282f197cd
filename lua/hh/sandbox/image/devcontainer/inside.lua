-- What a dev container's description asks for once it runs: variables, and commands for its creation and its start.
-- Those commands get root only where no member has been, and so none has left a trap, or with the owner's yes.
local Condition = require("hh.async.condition")
local Plan = require("hh.sandbox.image.devcontainer.plan")
local User = require("hh.sandbox.image.devcontainer.user")
local command = require("hh.sandbox.image.command")
local fiber = require("hh.async.fiber")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local COMMAND_SECONDS, PATIENCE_SECONDS, SUDO_SECONDS = 1800, 30, 30
local MOST_AT_ONCE, MOST_WORDS = 64, 64
local CREATION = { "onCreateCommand", "updateContentCommand", "postCreateCommand" }
local START = { "postStartCommand", "postAttachCommand" }
local ORDER = tables.join({ "initializeCommand" }, CREATION, START)

---@class hh.DevContainer
---@field private sandbox hh.Sandbox
---@field private context hh.BackendContext
---@field private plan hh.DevPlan
---@field private user hh.DevUser
---@field private image table<string, string> the variables to start from
---@field private container table<string, string> what the description adds for every process
---@field private is_alone? boolean no member has been in the sandbox
---@field private creation? hh.Fiber
---@field private step? hh.DevStep the latest to begin
---@field private changed hh.Condition
local DevContainer = {}
DevContainer.__index = DevContainer

---Gives the sandbox the variables and the groups, and names what it does not get.
---@param sandbox hh.Sandbox
---@param build hh.Build of a devcontainer.json
---@param context hh.BackendContext
---@return hh.DevContainer?
---@return string? problem
function DevContainer.enter(sandbox, build, context)
  local plan, instance = Plan.new(build, sandbox.instance), sandbox.instance
  local name = plan:last("remoteUser") or plan:last("containerUser") or (instance.user or ""):match(".+") or "root"
  local user, problem = User.find(sandbox, name)
  if not user then
    return nil, problem
  end
  local image = tables.merge(sandbox:environment(sandbox.accounts.shared, nil, true), { HOME = user.home })
  image.PATH = (instance.env or {}).PATH or sandbox.AS_ADMIN.env.PATH -- without what each process gets anew
  local self = { sandbox = sandbox, context = context, plan = plan, user = user, image = image }
  self.container = tables.merge({ PATH = image.PATH }, plan:variables("containerEnv", image))
  self.is_alone, self.changed = instance.pristine and not instance.resumed, Condition.new()
  setmetatable(self, DevContainer):set_variables()
  user:keep_tools()
  if plan.ignored[1] then
    local warning = "A dev container gets nothing from the host or the engine, so hh ignores these: %s."
    context.notice("warn", warning:format(text.brief(table.concat(plan.ignored, ", "), 2000)))
  end
  local memory = plan:memory()
  if memory > text.kilobytes(sandbox.limits.memory) * 1024 then
    local warning = "The dev container asks for %s of memory, and the sandbox has %s. Raise sandbox.limits.memory."
    context.notice("warn", warning:format(text.size(memory), sandbox.limits.memory))
  end
  return self
end

---@private
function DevContainer:set_variables()
  local set = tables.merge(self.container, self.user:probed())
  self.sandbox.variables = tables.merge(set, self.plan:variables("remoteEnv", tables.merge(self.image, set)))
end

---@private
---@param names string[]
---@return hh.DevStep[]
function DevContainer:steps(names)
  return self.plan:steps(names, tables.merge(self.image, self.sandbox.variables))
end

---A step that fails is reported and ends the list. The sandbox stays, since that is where it can be mended.
---@private
---@param steps hh.DevStep[]
---@param options hh.ExecOptions
---@return boolean ok
function DevContainer:run(steps, options)
  for _, step in ipairs(steps) do
    self.step = step
    self.changed:notify()
    self.context.progress(("%s: %s"):format(step.key, table.concat(tables.pluck(step.commands, "shown"), ", ")))
    local outcomes = fiber.map(step.commands, function(one)
      -- What root makes in the workspace must stay open to the members.
      local argv = tables.join({ "sh", "-c", 'umask 002 && exec "$@"', "sh" }, one.argv)
      local done, cause = command(self.sandbox, argv, options)
      if not done then
        local warning = "The dev container's %s (%s) failed, and those after it did not run: %s"
        self.context.notice("warn", warning:format(step.key, one.shown, text.brief(tostring(cause), 300)))
      end
      return done and "ok" or "failed"
    end, MOST_AT_ONCE)
    if tables.find(outcomes, "failed") then
      return false
    end
  end
  return true
end

---@private
---@return boolean ok
function DevContainer:run_creation()
  local user, options = self.user, self.user.options
  if not self.is_alone then
    return self:run(self:steps(CREATION), options)
  elseif user.is_root then
    options = { user = "root", env = { GIT_CONFIG_SYSTEM = self.sandbox.prefix .. "/gitconfig" } }
  end
  local function share()
    user:probe(self.plan:last("userEnvProbe"), options, self.container)
    self:set_variables()
    user:share()
  end
  share()
  if user.is_root then -- a step may put a tool of its own before the system's, for the next
    local sandbox = self.sandbox
    options.env.PATH = sandbox:environment(sandbox.accounts.shared).PATH
  end
  local steps = self:steps(CREATION)
  if not steps[1] then
    return true
  end
  local _ <close> = user:lend_sudo()
  local ok = self:run(steps, options)
  share()
  return ok
end

---@private
---@param key string one of ORDER
function DevContainer:await_step_after(key)
  while not self.step or tables.find(ORDER, self.step.key) <= tables.find(ORDER, key) do
    self.changed:wait()
  end
end

---Returns once the commands that `waitFor` names are done, the rest have had a while, and the owner has said yes.
---@private
function DevContainer:await_leave()
  local awaited = self.plan:last("waitFor")
  self:await_step_after(awaited and tables.find(ORDER, awaited) and awaited or "updateContentCommand")
  fiber.sleep(PATIENCE_SECONDS)
  local question = "The dev container's %s still runs. Open the sandbox meanwhile? Drivers could gain root through it."
  if self.is_alone and not self.context.ask(question:format(self.step.key), { timeout = COMMAND_SECONDS }) then
    fiber.forever()
  end
end

---Runs the commands for a new sandbox. With the owner's leave they go on after this returns, as a server would.
function DevContainer:create()
  self.creation = self.sandbox.scope:spawn(self.run_creation, self)
  local function ended()
    return self.creation:join() ~= nil
  end
  local has_ended, late = fiber.timeout(COMMAND_SECONDS, fiber.race, ended, function()
    self:await_leave()
  end)
  if late then
    self.creation:close()
    self.user:share()
    self.context.notice("warn", ("The dev container's %s was stopped: it %s."):format(self.step.key, late))
  end
  self.is_alone = self.is_alone and has_ended
end

---@private
---@param step hh.DevStep
---@return boolean whether it says sudo, or a file that it names does
function DevContainer:needs_sudo(step)
  local words = {}
  for _, one in ipairs(step.commands) do
    for word in table.concat(one.argv, " ", one.argv[1] == "/bin/sh" and 2 or 1):gmatch("[%w_./-]+") do
      if word:match("[^/]*$") == "sudo" then
        return true
      end
      words[#words + 1] = #words < MOST_WORDS and word or nil
    end
  end
  local argv = tables.join({ "grep", "-IqswD", "skip", "sudo", "--" }, words)
  local options = tables.merge(self.user.options, { timeout = SUDO_SECONDS, only_reads = true })
  return words[1] ~= nil and (self.sandbox:exec(argv, options) or {}).code == 0
end

---The steps up to the last that needs sudo have it for a while, and members wait for that while to end.
---@private
---@param released fun() is called once members may come in
function DevContainer:run_start(released)
  local _ <close> = fiber.defer(released)
  if not self.is_alone then
    released()
  end
  local steps = (not self.creation or self.creation:join()) and self:steps(START) or {}
  local last = #steps
  while last > 0 and not self:needs_sudo(steps[last]) do
    last = last - 1
  end
  local question = "The dev container's start commands use sudo. Allow that? Drivers may have changed what they run."
  local first
  do
    local _ <close> = last > 0 and (self.is_alone or self.context.ask(question)) and self.user:lend_sudo()
    first = fiber.spawn(self.run, self, tables.head(steps, last), self.user.options)
    fiber.timeout(SUDO_SECONDS, first.ended, first)
  end
  local rest = fiber.spawn(function()
    return first:join() and self:run(table.move(steps, last + 1, #steps, 1, {}), self.user.options)
  end)
  if self.plan:last("waitFor") == "postStartCommand" then
    fiber.timeout(COMMAND_SECONDS, fiber.race, function()
      rest:ended()
    end, function()
      self:await_step_after("postStartCommand")
    end)
  end
  released()
  rest:ended()
end

---Runs the commands for every launch, in the background and for as long as they take. They never run as root.
function DevContainer:start()
  local is_released = false
  self.sandbox.scope:spawn(self.run_start, self, function()
    is_released = true
    self.changed:notify()
  end)
  while not is_released do
    self.changed:wait()
  end
end

return DevContainer
