-- What runs in each terminal but `main`: shared shells, commands, and members' own shells. Each lives
-- no longer than its sandbox, nor than the right by which it was opened.
--
-- A job that detaches loses its parent, and any sign of who started it. So the shared shell and root's each run under
-- `helper keep`, which adopts such jobs, and /panic or a revoke can find them.
local Accounts = require("hh.sandbox.accounts")
local confinement = require("hh.sandbox.accounts.confinement")
local fiber = require("hh.async.fiber")
local process = require("hh.async.process")
local shell = require("hh.sandbox.shell")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local MOST_SHARED, MOST_SERVERS = 32, 8 -- in a sandbox; of one agent there
local END_SECONDS = 5

-- Kills the processes that have this variable, which jobs in the background inherit too.
local END_MARKED = [[
for try in 1 2 3 4 5; do
  marked=$(grep -lsF "HH_TERMINAL=$1" /proc/[0-9]*/environ | cut -d/ -f3)
  [ -n "$marked" ] || exit 0
  kill -KILL $marked 2>/dev/null
done]]

---@class hh.OpenOptions
---@field command? string a shell line to run in place of a shell
---@field user? string "root" or a member's name; the shared account by default
---@field by? string who opens it
---@field size? { rows: integer, cols: integer }
---@field on_close? fun(problem?: string)

---@class hh.ShellPlan: hh.OpenOptions
---@field name string
---@field sandbox? hh.Sandbox where it runs; the room's by default
---@field owner? string
---@field member? string the name of the account, exactly
---@field needs_accounts? boolean its owner does not drive, so it must be confined
---@field mark? string what $HH_TERMINAL is in it

---@class hh.Shells
---@field private room hh.Room
---@field private broker hh.Broker
---@field private terminals hh.Terminals
---@field private views hh.Views
---@field private await_home fun(name: string)
---@field private lives table<hh.Terminal, { fiber: hh.Fiber, plan: hh.ShellPlan, sandbox: hh.Sandbox }>
---@field private used table<string, { account: string, trusted?: boolean, mark?: string }> by member, until their processes are ended
---@field private running table<hh.Sandbox, true> the sandboxes that are up, whose processes may need ending
---@field private endings table<hh.Fiber, true> those that end processes; a finished one drops out
---@field private ending_root table<hh.Sandbox, hh.Fiber> ends the root shell's jobs, after a panic
local Shells = {}
Shells.__index = Shells

---@param sandbox hh.Sandbox
local function end_root_jobs(sandbox)
  if not shell.end_all(sandbox, "root") then
    sandbox.room:notice("error", "The root shell's jobs may still be running. /sbx stop removes the sandbox.")
  end
end

---@param sandbox hh.Sandbox
---@param plan { user?: string, member?: string, mark?: string }
local function end_marked(sandbox, plan)
  local options = { user = plan.user, member = plan.member, cwd = "/", plain = true, timeout = END_SECONDS }
  sandbox:exec({ "sh", "-c", END_MARKED, "sh", plan.mark }, options)
end

---@param room hh.Room
---@param broker hh.Broker
---@param terminals hh.Terminals
---@param views hh.Views
---@param await_home fun(name: string) waits until a member's start-up files are in place
---@return hh.Shells
function Shells.new(room, broker, terminals, views, await_home)
  local self = { room = room, broker = broker, terminals = terminals, views = views, lives = {}, used = {} }
  self.endings, self.running, self.ending_root = setmetatable({}, { __mode = "k" }), {}, {}
  self.await_home = await_home
  setmetatable(self, Shells)
  room.events:on("grant", function(grant)
    local used, member = self.used[grant.target], room.members[grant.target]
    if grant.right == "own" and next(self.running) then
      room.scope:spawn(self.open_granted, self, grant.target)
    elseif used and member and not used.trusted and terminals:own(grant.target) then
      member:notice("info", ("Your own shell began without %s. `exit` there starts one with it."):format(grant.right))
    end
  end)
  room.events:on("revoke", function(revoke)
    local used = self.used[revoke.target]
    if used and (used.trusted or not room.acl:has(revoke.target, "own")) then
      self:evict(revoke.target, revoke.by)
    end
  end)
  room.events:on("leave", function(member)
    if not (room.acl:has(member.name, "drive") or room.acl:has(member.name, "own")) then
      self:evict(member.name)
    end
  end)
  room.events:on("panic", function()
    for sandbox in pairs(self.running) do
      self.ending_root[sandbox] = sandbox.backend.accounts and sandbox.scope:spawn(end_root_jobs, sandbox) or nil
    end
  end)
  for _, kind in ipairs({ "", "fork " }) do
    broker.events:on(kind .. "down", function(_, is_failure, sandbox)
      if sandbox.fork or not is_failure then -- a broken link may come back
        self.running[sandbox], self.ending_root[sandbox] = nil, nil
      end
      for terminal, life in pairs(tables.merge(self.lives)) do
        if life.sandbox == sandbox then
          self:close(terminal)
        end
      end
    end)
    broker.events:on(kind .. "up", function(sandbox)
      self.running[sandbox] = true
      sandbox.scope:spawn(self.open_initial, self, sandbox)
    end)
  end
  return self
end

---@param sandbox hh.Sandbox
---@param name string
---@return string what a terminal of that name is called there, such as "web@12" in a fork
function Shells.name_in(sandbox, name)
  return sandbox.fork and ("%s@%d"):format(name, sandbox.fork) or name
end

---Starts the room file's servers, and the shell of each who was given one.
---@private
---@param sandbox hh.Sandbox
function Shells:open_initial(sandbox)
  local start = self.room.config.sandbox.start or {}
  for _, name in ipairs(tables.keys(start)) do
    local _, problem = self:open({ name = Shells.name_in(sandbox, name), command = start[name], sandbox = sandbox })
    if problem then
      self.room:notice("error", ("sandbox.start.%s did not start: %s."):format(name, problem))
    end
  end
  for _, name in ipairs(not sandbox.fork and self.room.acl:holders("own") or {}) do
    self:open_granted(name)
  end
end

---Opens the shell that goes with the right `own`, and turns that person's screens to it.
---@private
---@param name string
function Shells:open_granted(name)
  local member = self.room.members[name]
  if not member or member.owner or not member:has("own") then
    return
  end
  local terminal, problem = self:own(member)
  if terminal then
    self.views:lead(member, terminal, "hh")
  else
    member:notice("error", ("Your terminal did not open: %s. /term mine tries again."):format(problem))
  end
end

---Ends processes in the background. `await_cleanup` waits for that.
---@private
---@param sandbox hh.Sandbox
---@param finish fun()
function Shells:clean_up(sandbox, finish)
  if self.running[sandbox] then
    self.endings[sandbox.scope:start(finish)] = true
  end
end

---Waits until the processes of each terminal that has closed are gone.
function Shells:await_cleanup()
  while next(self.endings) do
    local ending = assert(next(self.endings))
    ending:ended()
    self.endings[ending] = nil
  end
  for sandbox, ending in pairs(tables.merge(self.ending_root)) do
    if not sandbox.paused then
      ending:ended()
    end
  end
end

---Kills every process of an account. The engine does it if the helper cannot.
---@private
---@param sandbox hh.Sandbox
---@param name string
function Shells:kill_account(sandbox, name)
  self:clean_up(sandbox, function()
    local account = sandbox.backend.accounts and sandbox.accounts:get(name, true)
    local argv = account and { sandbox.helper, "reap", "terminal-", tostring(account.uid) }
    if not argv or process.succeeded((fiber.timeout(END_SECONDS, sandbox.administer, sandbox, argv))) then
      return
    end
    local done = process.output(sandbox.backend.exec(sandbox.instance.name, argv), { timeout = END_SECONDS * 4 })
    if not done and not sandbox.link.problem then
      self.room:notice("error", ("Processes of %s may still be running. /sbx stop removes them."):format(name))
    end
  end)
end

---Closes a member's terminals, and ends all that they started there.
---@param name string
---@param by? string
function Shells:evict(name, by)
  local used = self.used[name]
  if not used then
    return
  end
  self.used[name] = nil
  for terminal in pairs(tables.merge(self.lives)) do
    if terminal.owner == name then
      self:close(terminal, by)
    end
  end
  for sandbox in pairs(self.running) do
    self:kill_account(sandbox, used.account)
    if used.mark and not sandbox.backend.accounts then
      self:clean_up(sandbox, function()
        end_marked(sandbox, { member = name, mark = used.mark })
      end)
    end
  end
  if self.room.acl:has(name, "own") then
    self.room.scope:spawn(self.open_granted, self, name)
  end
end

---Closes a terminal, and ends what was started in it.
---@param terminal hh.Terminal any but main
---@param by? string
function Shells:close(terminal, by)
  local life = self.lives[terminal]
  if not life then
    return
  end
  self.lives[terminal] = nil
  self.terminals:close(terminal)
  self.room.events:emit("terminal", { action = "close", name = terminal.name, owner = terminal.owner, by = by })
  life.fiber:cancel()
  local plan, sandbox = life.plan, life.sandbox
  self:clean_up(sandbox, function()
    local is_reaped = plan.owner and not self.used[plan.owner] and sandbox.backend.accounts
    if not is_reaped then
      end_marked(sandbox, plan)
    end
  end)
end

---Closes a terminal at someone's word, and waits. A guest's own takes all their processes along, which
---is the cure for a fork bomb.
---@param terminal hh.Terminal
---@param by? string
function Shells:shut(terminal, by)
  local owner = terminal.owner
  if owner and owner ~= self.room.owner and not terminal.command then
    self:evict(owner, by)
  else
    self:close(terminal, by)
  end
  self:await_cleanup()
end

---@private
---@param sandbox hh.Sandbox
---@param plan hh.ShellPlan
---@return hh.Opener
function Shells:opener(sandbox, plan)
  return function(rows, cols)
    local options =
      { member = plan.member, terminal = plan.name, command = plan.command, env = { HH_TERMINAL = plan.mark } }
    local owner, acl = plan.owner, self.room.acl
    if owner and (acl:has(owner, "drive") or acl:has(owner, "sudo")) then
      self.used[owner].trusted = true
    elseif owner then
      options.confined = true
    end
    return shell.opener(sandbox, plan.user, options)(rows, cols)
  end
end

---A terminal's whole life.
---@private
---@param sandbox hh.Sandbox
---@param terminal hh.Terminal
---@param plan hh.ShellPlan
---@return string? problem
function Shells:live(sandbox, terminal, plan)
  local open = self:opener(sandbox, plan)
  if plan.command then
    return terminal:rerun(open)
  elseif plan.owner and plan.owner ~= self.room.owner and self.room.acl:has(plan.owner, "own") then
    return terminal:keep(open)
  end
  return select(2, terminal:run(open))
end

---Opens a terminal, and returns once one can type. A shell's closes when it exits; a command's stays, to be read.
---@param plan hh.ShellPlan
---@return hh.Terminal?
---@return string? problem
function Shells:open(plan)
  local sandbox, size = plan.sandbox or self.broker:current(), plan.size or {}
  local alike = tables.filter(self.terminals.all, function(terminal)
    return terminal.owner == plan.owner
      and (self.lives[terminal] or { sandbox = self.broker:current() }).sandbox == sandbox
  end)
  local most = plan.owner and MOST_SERVERS or MOST_SHARED
  if not sandbox then
    return nil, "no sandbox is running"
  elseif plan.needs_accounts and not sandbox.backend.accounts then
    return nil, confinement.refusal(sandbox.kind)
  elseif self.terminals:get(plan.name) then
    return nil, ("a terminal named %s is open already"):format(plan.name)
  elseif #alike >= most and plan.user ~= "root" then
    return nil, ("the limit is %d such terminals; close one first"):format(most)
  end
  local terminal = self.terminals:open({
    name = plan.name,
    owner = plan.owner,
    account = plan.user,
    command = plan.command,
    rows = size.rows,
    cols = size.cols,
  })
  if plan.owner then
    self.used[plan.owner] = self.used[plan.owner] or { account = plan.member }
  end
  plan = tables.merge(plan, { mark = text.token(12) })
  local problem
  local life = sandbox.scope:spawn(function()
    problem = self:live(sandbox, terminal, plan)
    if plan.on_close then
      plan.on_close(problem)
    end
    self:close(terminal)
  end)
  self.lives[terminal] = { fiber = life, plan = plan, sandbox = sandbox }
  local event = { action = "open", name = plan.name, owner = plan.owner, command = plan.command, by = plan.by }
  self.room.events:emit("terminal", event)
  if terminal == self.terminals.front and self.room.members[plan.by] then
    self.views:lead(self.room.members[plan.by], terminal, "hh") -- from wherever they were
  end
  fiber.race(function()
    terminal:await_program()
  end, function()
    life:ended()
  end)
  if not self.lives[terminal] then
    return nil, problem or "it has closed again"
  end
  return terminal
end

---Runs an agent's server. It has an account apart from the agent's, whose processes end with each task.
---@param agent hh.Member
---@param name string
---@param command string
---@param sandbox hh.Sandbox
---@return hh.Terminal?
---@return string? problem
function Shells:serve(agent, name, command, sandbox)
  self:await_cleanup()
  if not agent:has("drive") then
    return nil, "it does not have drive"
  end
  return self:open({
    name = name,
    command = command,
    sandbox = sandbox,
    owner = agent.name,
    member = Accounts.for_servers(agent.name),
    by = agent.name,
  })
end

---Starts a driver's program on no terminal of the room's. All that it leaves running ends with their right.
---@param sandbox hh.Sandbox
---@param member hh.Member
---@param argv string[]
---@param options { env: table<string, string>, rows?: integer, cols?: integer }
---@return hh.SandboxProcess?
---@return string? problem
function Shells:spawn(sandbox, member, argv, options)
  local name = member.name
  self.await_home(name)
  self:await_cleanup()
  if not member:has("drive") then
    return nil, "your rights changed meanwhile"
  end
  local used = self.used[name] or { account = name }
  self.used[name], used.trusted, used.mark = used, true, used.mark or text.token(12)
  local env = tables.merge(options.env, { HH_ROOM = self.room.name, HH_TERMINAL = used.mark })
  local running, problem = sandbox:spawn(argv, tables.merge(options, { member = name, env = env }))
  if running then
    sandbox.touched, sandbox.programs[running] = true, name
  end
  return running, problem
end

---The name of a member's own terminal: theirs, unless another terminal has it or may need it.
---@param name string
---@return string
function Shells:name_for(name)
  local own, start = self.terminals:own(name), self.room.config.sandbox.start or {}
  return own and own.name or (name == "root" or start[name] or self.terminals:get(name)) and "~" .. name or name
end

---A member's own shell, opened if need be. Whether they may have one is for the caller to ask.
---@param member hh.Member
---@return hh.Terminal?
---@return string? problem
function Shells:own(member)
  local name, rights = member.name, { member:has("drive"), member:has("own") }
  self.await_home(name)
  self:await_cleanup() -- or the end of their last one would take this one along
  local found = self.terminals:own(name)
  if found then
    found:await_program()
    return found
  elseif self.room.members[name] ~= member or rights[1] ~= member:has("drive") or rights[2] ~= member:has("own") then
    return nil, "your rights changed meanwhile"
  end
  local size
  for client in pairs(member.clients) do
    size = client.size or size
  end
  return self:open({
    name = self:name_for(name),
    owner = name,
    member = name,
    by = name,
    size = size,
    needs_accounts = not member:has("drive"),
  })
end

return Shells
