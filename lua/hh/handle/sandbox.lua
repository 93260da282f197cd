-- `room.sandbox`: whichever sandbox runs now, so it outlives a load or a stop. Scripts have it too.
local Background = require("hh.sandbox.background")
local Desktop = require("hh.sandbox.desktop")
local Sandbox = require("hh.sandbox")
local Workspace = require("hh.workspace")
local fiber = require("hh.async.fiber")
local forward = require("hh.sandbox.link.forward")
local modules = require("hh.modules")
local options = require("hh.util.options")
local paths = require("hh.util.paths")
local pauses = require("hh.sandbox.pauses")
local process = require("hh.async.process")
local snapshots = require("hh.sandbox.snapshots")
local tables = require("hh.util.tables")
local words = require("hh.lifecycle.words")

local PORT_SECONDS, RETRY_SECONDS = 30, 0.05
local AS_WHOM = { "user", "member" }
local EXEC = tables.join(AS_WHOM, { "stdin", "cwd", "env", "timeout", "limit", "on_stdout", "on_stderr", "confined" })

---What there is to know of the running sandbox, beside its status.
---@class hh.SandboxFacts
---@field backend string
---@field network hh.Network
---@field accounts boolean members have unix accounts of their own
---@field snapshots boolean it can be saved
---@field limits string[] the keys of `sandbox.limits` that its backend enforces
---@field ignored? string the engine's words on limits that do not hold
---@field warning? string
---@field cloned boolean this room cloned `sandbox.repo` into it, so its work is fetched when it goes
---@field persist? boolean|string the room file's `sandbox.persist`
---@field sleeps boolean the room's next opening wakes it

---@class hh.SandboxHandle
---@field private room hh.Room
---@field private broker hh.Broker
---@field private lifecycle hh.Lifecycle
---@field private repo hh.Repo
---@field private actor? string whom the record names, unless a call says; nobody for a plugin
local SandboxHandle = {}
SandboxHandle.__index = SandboxHandle

---@param port any
local function check_port(port)
  if math.type(port) ~= "integer" or port < 1 or port > 65535 then
    error(("a port is a whole number from 1 to 65535, not %s"):format(tostring(port)), 3)
  end
end

---@param house hh.House
---@param actor? string
---@return hh.SandboxHandle
function SandboxHandle.new(house, actor)
  local parts = { room = house.room, broker = house.broker, lifecycle = house.lifecycle, repo = house.repo }
  return setmetatable(tables.merge(parts, { actor = actor }), SandboxHandle)
end

---Calls `fn` with the running sandbox and these arguments.
---@private
---@param fn function
---@param ... any
---@return any ...
function SandboxHandle:with(fn, ...)
  local sandbox = self.broker:current()
  if not sandbox then
    return nil, "no sandbox is running; give the room a sandbox.backend, or run /sbx podman"
  end
  return fn(sandbox, ...)
end

---@return table the latest status frame
function SandboxHandle:status()
  return self.room.status
end

---@return hh.SandboxFacts? nil unless a sandbox is ready
function SandboxHandle:facts()
  local sandbox = self.broker:current()
  return sandbox
    and {
      backend = sandbox.kind,
      network = sandbox.network,
      accounts = sandbox.backend.accounts,
      snapshots = sandbox.backend.save ~= nil,
      limits = sandbox.backend.limits or {},
      ignored = sandbox.instance.ignored,
      warning = sandbox.backend.warning,
      cloned = self.repo:has_cloned(sandbox),
      persist = self.room.config.sandbox.persist or nil,
      sleeps = self.lifecycle.record.sleeps == true,
    }
end

---@return string[] the names of all the backends
function SandboxHandle:backends()
  return modules.names("backends")
end

---Launches a sandbox, and waits until it is ready.
---@param request { backend: string, image?: string, network?: hh.Network, install?: any, gui?: any } `install` first installs the engine, and `gui` adds a desktop
---@return boolean? ok
---@return string? problem
function SandboxHandle:start(request)
  options.check(request, { "backend", "image", "network", "install", "gui" }, "start")
  local wanted = { backend = request.backend, image = request.image, network = request.network }
  if request.gui then
    wanted.desktop, wanted.packages = true, Desktop.PACKAGES
  end
  local plan, problem = self.broker:plan(wanted)
  if not plan then
    return nil, problem
  elseif request.install and not plan.backend.install then
    return nil, ("hh cannot install %s for you. `hh doctor` says how."):format(plan.kind)
  elseif request.install then
    local installed, failure = plan.backend.install(self.broker.context)
    if not installed then
      return nil, ("%s was not installed: %s"):format(plan.kind, failure)
    end
  end
  local sandbox, failure = self.lifecycle:launch(wanted)
  return sandbox and true, failure
end

---Fetches to `sandbox.repo`, stops the sandbox, and sets it aside. In a script's room without `persist`, it is deleted.
---@param given? hh.StopOptions
---@return boolean? stopped false if there was none
---@return string? problem for which it was left in place
function SandboxHandle:stop(given)
  options.check(given, { "discard", "confirm" }, "stop")
  return self.lifecycle:stop(given or {})
end

---Brings back a sandbox that was set aside. The current one is set aside in its place.
---@param name? string the latest by default
---@return string? which its name and date
---@return string? problem
function SandboxHandle:restore(name)
  return self.lifecycle:restore(name)
end

---@return { name: string, backend: string, date: string }[] the sandboxes that are set aside, newest first
function SandboxHandle:set_aside()
  return tables.map(self.lifecycle:set_aside_list(), function(kept)
    return { name = kept.name, backend = kept.backend, date = words.date(kept.used) }
  end)
end

---Brings the branches and uncommitted work of `sandbox.repo` to refs/remotes/host/ in the sandbox.
---@param given? { progress?: fun(line: string) }
---@return { text: string? }? `text` says what is new, if anything is
---@return string? problem
function SandboxHandle:sync(given)
  options.check(given, { "progress" }, "sync")
  local synced, problem = self:with(function(sandbox)
    return self.repo:sync(sandbox, given)
  end)
  return synced, problem
end

---Lets a paused sandbox run again.
---@return boolean? ok
---@return string? problem
function SandboxHandle:resume()
  return self:with(pauses.resume)
end

---Runs a command to its end. An exit code other than 0 is a result, not a failure.
---@param argv string[]
---@param given? hh.ExecOptions
---@return hh.RunResult?
---@return string? problem
---@return string? code "ETIMEDOUT" after a time-out
---@return hh.Output? so_far after a time-out
function SandboxHandle:exec(argv, given)
  options.check(given, EXEC, "exec")
  return self:with(Sandbox.exec, argv, given)
end

---Starts a command, which runs until it ends, the result is closed or the sandbox goes.
---@param argv string[]
---@param given? hh.ExecOptions
---@return hh.Background?
---@return string? problem
function SandboxHandle:spawn(argv, given)
  options.check(given, EXEC, "spawn")
  return self:with(function(sandbox)
    local running, problem = sandbox:spawn(argv, given)
    if not running then
      return nil, problem
    end
    return Background.new(sandbox.scope:start(process.collect, running, given or {}))
  end)
end

---Waits until a port on the sandbox's loopback takes a connection.
---@param port integer
---@param seconds? number 30 by default
---@return boolean? ok
---@return string? problem
---@return string? code "ETIMEDOUT" after a time-out
function SandboxHandle:wait_port(port, seconds)
  check_port(port)
  local ok, problem, code = fiber.timeout(seconds or PORT_SECONDS, self.with, self, function(sandbox)
    while sandbox == self.broker:current() do
      local connection <close> = sandbox.link:connect(port)
      if connection then
        return true
      end
      fiber.sleep(RETRY_SECONDS)
    end
    return nil, "the sandbox has stopped"
  end)
  return ok, problem and ("waiting for port %d: %s"):format(port, problem), code
end

---@param path string absolute, or relative to the workspace
---@param given? hh.ExecOptions
---@return string?
---@return string? problem
function SandboxHandle:read(path, given)
  options.check(given, EXEC, "read")
  return self:with(Sandbox.read, path, given)
end

---@param path string
---@param bytes string
---@param given? hh.ExecOptions
---@return boolean? ok
---@return string? problem
function SandboxHandle:write(path, bytes, given)
  options.check(given, EXEC, "write")
  return self:with(Sandbox.write, path, bytes, given)
end

---@param from string a file or folder on the host
---@param to? string in the sandbox
---@param given? { user?: string, member?: string, clean?: boolean, private?: boolean, progress?: fun(bytes: integer, total?: integer) } `clean` leaves out ignored files, and `private` also copies a folder's private ones
---@return hh.SurveyedPush?
---@return string? problem
function SandboxHandle:push(from, to, given)
  options.check(given, tables.join(AS_WHOM, { "clean", "private", "progress" }), "push")
  return self:with(function(sandbox)
    return Workspace.of(sandbox):push(from, to, given)
  end)
end

---Brings the sandbox's git branches and uncommitted work to refs/remotes/hh-ROOM/ in `sandbox.repo`.
---@param given? { progress?: fun(line: string) }
---@return hh.Fetched?
---@return string? problem
function SandboxHandle:fetch(given)
  options.check(given, { "progress" }, "fetch")
  local fetched, problem = self:with(function(sandbox)
    return self.repo:fetch(sandbox, { progress = given and given.progress })
  end)
  return fetched, problem
end

---@param from string a file or folder in the sandbox
---@param to? string on the host
---@param given? { force?: boolean, progress?: fun(bytes: integer, total?: integer) } `force` replaces a file that is there
---@return hh.Pulled?
---@return string? problem
function SandboxHandle:pull(from, to, given)
  options.check(given, { "force", "progress" }, "pull")
  given = given or {}
  return self:with(function(sandbox)
    return Workspace.of(sandbox)
      :pull(from, to and paths.resolve(to), { force = given.force, progress = given.progress })
  end)
end

---Brings a port in the sandbox to this machine's loopback, until the result is closed or the sandbox goes.
---@param port integer
---@param given? hh.ForwardOptions
---@return hh.Listener? its `port` is the one on this machine
---@return string? problem
function SandboxHandle:forward(port, given)
  check_port(port)
  options.check(given, { "port", "on_problem" }, "forward")
  return self:with(forward, port, given or {})
end

---Saves a snapshot, in place of any with that label.
---@param label? string the date and time by default
---@param given? { tar?: string|true, by?: string } also write it to this file on the host, or to the data folder
---@return string? label
---@return string? problem or after a success, the tar's path
function SandboxHandle:save(label, given)
  options.check(given, { "tar", "by" }, "save")
  given, label = given or {}, label or snapshots.default_label()
  local tar
  if given.tar == true then
    tar = paths.data("snapshots", label .. ".tar")
  elseif given.tar then
    tar = paths.resolve(given.tar --[[@as string]])
  end
  local saved, problem = self:with(snapshots.save, label, { by = given.by or self.actor, tar = tar })
  if saved and given.tar == true then
    return saved, tar
  end
  return saved, problem
end

---Replaces the running sandbox, if any, with a snapshot. It asks nothing unless told to.
---@param source string a label, or the path of a tar
---@param given? { backend?: string, network?: hh.Network, by?: string, ask?: boolean }
---@return boolean? ok
---@return string? problem
function SandboxHandle:load(source, given)
  options.check(given, { "backend", "network", "by", "ask" }, "load")
  given = given or {}
  return self.lifecycle:load(source, {
    by = given.by or self.actor,
    backend = given.backend,
    network = given.network,
    ask = given.ask and self.broker.context.ask or nil,
  })
end

---@param backend? string only this one's
---@return { label: string, backend: string, date: string, bytes?: integer }[]
---@return string[] problems with the backends that could not be asked
function SandboxHandle:snapshots(backend)
  local found, problems = snapshots.list(self.broker, backend)
  local described = tables.map(found, function(snapshot)
    return {
      label = snapshot.label,
      backend = snapshot.backend,
      date = snapshots.date(snapshot),
      bytes = snapshot.bytes,
    }
  end)
  return described, problems
end

---Deletes a snapshot.
---@param label string
---@param given? { backend?: string, by?: string }
---@return string? backend that held it
---@return string? problem
function SandboxHandle:forget(label, given)
  options.check(given, { "backend", "by" }, "forget")
  given = given or {}
  local snapshot, problem = snapshots.forget(self.broker, label, { backend = given.backend })
  if not snapshot then
    return nil, problem
  end
  snapshots.record(self.room, "forget", snapshot, given.by or self.actor)
  return snapshot.backend
end

return SandboxHandle
