-- A driver's work over ssh, as their own account: commands, and tunnels to the sandbox's loopback. That is all
-- that rsync and remote editors need. The policy judges each, the room is told, and a revoke ends it.
local Mutex = require("hh.async.mutex")
local counts = require("hh.async.counts")
local fiber = require("hh.async.fiber")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local TERMINAL = "ssh" -- its name, to the policy and in the record
local NOTICE_SECONDS = 600 -- between two about one person, since an editor runs many commands
local MOST_PORTS = 256 -- that one connection remembers the policy's answer for
local QUIET_SECONDS = 2

-- Its arguments are those of the shell. Editors start their terminals with $SHELL.
local SHELL = [[
SHELL=$(command -v bash || command -v sh) PATH=$HOME/.local/bin:$PATH
export SHELL
exec "$SHELL" "$@"]]

---What the policy has said of one connection's ports. A browser makes many tunnels to each.
---@class hh.SshPorts
---@field asking hh.Mutex
---@field allowed table<integer, boolean>
---@field hooks? table the policy's, when it said so
---@field grant? hh.Grant the member's drive then

---@class hh.SshWork
---@field package house hh.House
---@field private limits hh.SshLimits
---@field private running table<"commands"|"tunnels", table<hh.Member|"all", integer>>
---@field private told table<string, number> by name, when the room last heard of their work
local Work = {}
Work.__index = Work

---@param house hh.House
---@param limits hh.SshLimits
---@return hh.SshWork
function Work.new(house, limits)
  local running = { commands = counts.new(), tunnels = counts.new() }
  return setmetatable({ house = house, limits = limits, running = running, told = {} }, Work)
end

---@return hh.SshPorts
function Work.ports()
  return { asking = Mutex.new(), allowed = {} }
end

---Asks the policy, and after a yes tells the room and its record.
---@package
---@param member hh.Member
---@param what { command?: string, port?: integer } neither for a shell
---@return boolean allowed
---@return string? reason
function Work:judge(member, what)
  local room, name = self.house.room, member.name
  local terminal = tables.merge(what, { name = TERMINAL, owner = name })
  local deed = what.port and ("reach the sandbox's port %d"):format(what.port)
    or "run " .. (what.command and text.brief(what.command, 1000) or "a shell")
  local question = ("Let %s %s over ssh?"):format(name, deed)
  local allowed, reason = room:decide("terminal", member, { action = "exec", terminal = terminal }, question)
  if not allowed then
    return false, ("You may not %s: %s."):format(what.port and deed or "run that", reason)
  end
  room.events:emit("terminal", tables.merge(terminal, { action = "exec", by = name }))
  for other, time in pairs(self.told) do
    self.told[other] = fiber.now() < time + NOTICE_SECONDS and time or nil
  end
  if not self.told[name] then
    self.told[name] = fiber.now()
    room:notice("info", ("%s is working in the sandbox over ssh, outside the terminals."):format(name))
  end
  return true
end

---Runs `job` within the limits, for as long as the member drives.
---@private
---@param member hh.Member
---@param kind "commands"|"tunnels"
---@param job fun(sandbox: hh.Sandbox): integer?, string?
---@return integer? status
---@return string? problem
function Work:while_driving(member, kind, job)
  local running, most, each = self.running[kind], self.limits[kind], self.limits[kind .. "_each"]
  if running[member] >= each or running.all >= most then
    return nil, ("Too many %s are running over ssh: the limit is %d for you, and %d in all."):format(kind, each, most)
  end
  local _ <close> = counts.hold(running, member, "all")
  return fiber.race(function()
    member.room.events:wait("revoke", function()
      return not member:has("drive")
    end)
    return nil, "You no longer drive, so it has been ended."
  end, function()
    local sandbox = self.house.broker:current()
    if not member:has("drive") then
      return nil, ("Only drivers can run %s. Ask for drive in the room, with /drive."):format(kind)
    elseif not sandbox then
      return nil, "No sandbox is running."
    end
    return job(sandbox)
  end)
end

---A job in the background may keep a terminal open, so its output ends once the command has exited and it is quiet.
---@param running hh.SandboxProcess
---@param session hh.SshSession
local function relay_terminal(running, session)
  local _ <close> = session.events:on("resize", function()
    running:resize(session.rows, session.cols)
  end)
  running:resize(session.rows, session.cols) -- it may have changed during the start
  local is_busy = false
  fiber.race(function()
    for bytes in running.stream.read, running.stream do
      is_busy = true
      session.stream:write(bytes)
    end
  end, function()
    running:wait()
    repeat
      is_busy = false
      session.stream:drain()
      fiber.sleep(QUIET_SECONDS)
    until not is_busy
  end)
end

---The output's end is not passed on before the exit status, or the client would close the session without that.
---@param running hh.SandboxProcess
---@param session hh.SshSession
local function relay_pipes(running, session)
  local errors = fiber.spawn(function()
    for bytes in running.stderr.read, running.stderr do
      session:write_error(bytes)
    end
  end)
  running.stdout:pipe(session.stream)
  errors:join()
end

---Runs a session's command, or a shell if it names none.
---@param member hh.Member
---@param session hh.SshSession
---@return integer? status
---@return string? problem
function Work:run(member, session)
  local command, term = session.request.command, session.term
  return self:while_driving(member, "commands", function(sandbox)
    local allowed, refusal = self:judge(member, { command = command })
    if not allowed then
      return nil, refusal
    end
    local argv = tables.join({ "sh", "-c", SHELL, "sh" }, command and { "-c", command } or {})
    local options = { env = { TERM = term }, rows = term and session.rows, cols = term and session.cols }
    local running <close>, problem = self.house.shells:spawn(sandbox, member, argv, options)
    if not running then
      return nil, ("Cannot run that: %s."):format(problem)
    end
    fiber.spawn(function()
      if session.stream:pipe(running.stdin) and not term then
        running.stdin:shutdown()
      end
    end)
    local relay = term and relay_terminal or relay_pipes
    relay(running, session)
    local status, cause = running:wait()
    session.stream:drain()
    return status, cause and ("The command was cut off: %s."):format(cause)
  end)
end

---Whether a driver's tunnel may lead to that port. hh's own lead back to the host.
---@param port integer
---@return boolean
function Work:can_reach(port)
  local house = self.house
  local sandbox = house.broker:current()
  local own = {}
  if sandbox and not sandbox.backend.accounts then -- its loopback may be the host's
    own = tables.join(
      { tables.at(house.doors, "ssh", "port") },
      { tables.at(house.doors, "web", "port") },
      tables.pluck(tables.pluck(tables.values(house.previews.shares), "listener"), "port")
    )
  end
  return not (house.previews:is_own(port) or tables.find(own, port))
end

---@package
---@param member hh.Member
---@param port integer
---@param ports hh.SshPorts
---@return boolean allowed
function Work:judge_port(member, port, ports)
  local _ <close> = ports.asking:lock()
  local hooks, grant = member.room.policy.hooks, member.room.acl:grant_of(member.name, "drive")
  if ports.hooks ~= hooks or ports.grant ~= grant or tables.size(ports.allowed) >= MOST_PORTS then
    ports.allowed, ports.hooks, ports.grant = {}, hooks, grant
  end
  if ports.allowed[port] == nil then
    local allowed, refusal = self:judge(member, { port = port })
    ports.allowed[port] = allowed
    if refusal then
      member:notice("warn", refusal) -- a tunnel has no way to say why it closed
    end
  end
  return ports.allowed[port]
end

---Calls `use` with a connection to a port on the sandbox's loopback, if the member may have one.
---@param member hh.Member
---@param port integer
---@param ports hh.SshPorts
---@param use fun(app: hh.Stream)
function Work:dial(member, port, ports, use)
  self:while_driving(member, "tunnels", function(sandbox)
    local app <close> = self:judge_port(member, port, ports) and self:can_reach(port) and sandbox:dial(port)
    if app then
      use(app)
    end
  end)
end

return Work
