-- A running sandbox: commands and files in it, as any of its accounts.
local Accounts = require("hh.sandbox.accounts")
local Condition = require("hh.async.condition")
local Link = require("hh.sandbox.link")
local Mutex = require("hh.async.mutex")
local transport = require("hh.sandbox.link.transport")
local confinement = require("hh.sandbox.accounts.confinement")
local fiber = require("hh.async.fiber")
local process = require("hh.async.process")
local steward = require("hh.sandbox.accounts.steward")
local sys = require("hh.core.sys")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
local ADMIN_SECONDS = 30
local FILE_BYTES = 64 * 1024 * 1024
local PROXY_PORT, GATE_PORT, API_PORT = 3128, 3129, 3130

---@class hh.ExecOptions: hh.RunOptions
---@field user? string a member's name or "root"; the shared shell's account by default
---@field member? string a member's name, even if that is "root"; use it for names that guests chose
---@field env? table<string, string>
---@field confined? boolean within the walls of a learner's shell; it needs `member`
---@field only_reads? boolean it writes no file, so it makes no task's diff uncertain
---@field plain? boolean leave out the room file's variables and a dev container's, and prefer the system's programs
---@field for_member? boolean though plain, it is no job of hh's own: it writes for its member

---What answers on a sandbox's loopback.
---@alias hh.Servers { gate: hh.Server, proxy: hh.Egress, apis: hh.Apis }
---@alias hh.Server { serve: fun(self: any, stream: hh.Stream) }

---@class hh.Sandbox
---@field room hh.Room
---@field fork? integer the number of its try, unless it is the room's own
---@field kind string its backend's name
---@field backend hh.Backend
---@field instance hh.Instance
---@field network hh.Network
---@field limits hh.Limits
---@field scope hh.Fiber ends with the sandbox
---@field prefix string hh's folder inside: helper, and bin/ for approved scripts
---@field workspace string
---@field helper string its path inside
---@field accounts hh.Accounts
---@field notes table what features know of it, each under a key of its own. It is JSON, and outlasts a sleep
---@field link hh.Link replaced if the helper has to be restarted
---@field ports { gate?: integer, proxy?: integer, apis?: integer } on its loopback
---@field nameserver? string hh's, on its loopback
---@field private api_variables? table<string, string>
---@field variables? table<string, string|false> a dev container's; false unsets one of the image's
---@field groups? integer[] a dev container's, which every driver is in
---@field has_steward? boolean its kernel allows one
---@field display? table<string, string> the variables that lead to its desktop, while that runs
---@field keep? boolean it is not to be removed when hh lets go of it
---@field touched? boolean someone has typed, run or copied something in it, so it may hold work
---@field programs table<hh.SandboxProcess, string> commands and members' programs on no terminal, with whose they are
---@field own_jobs table<hh.SandboxProcess, true> the others on no terminal: hh's own, and those that only read
---@field recipe? string names all that it was provisioned with, if that went well
---@field paused? boolean set by hh.sandbox.pauses alone
---@field saves hh.Fiber their parent, which ends before the sandbox is removed
---@field saving hh.Mutex held during a save
---@field installing hh.Mutex held while a program is copied in
---@field restarting? boolean a save is ending its processes
---@field restarted hh.Condition
---@field resumed hh.Condition
---@field private servers hh.Servers
local Sandbox = {}
Sandbox.__index = Sandbox

---@param room hh.Room
---@param launch hh.LaunchPlan
---@param instance hh.Instance
---@param servers hh.Servers
---@return hh.Sandbox
function Sandbox.new(room, launch, instance, servers)
  local prefix = instance.prefix or "/opt/hh"
  local self = setmetatable({
    room = room,
    kind = launch.kind,
    backend = launch.backend,
    instance = instance,
    network = launch.network,
    limits = launch.limits,
    servers = servers,
    scope = fiber.current(),
    prefix = prefix,
    workspace = instance.workspace or "/workspace",
    helper = prefix .. "/helper",
    ports = {},
    programs = setmetatable({}, { __mode = "k" }),
    own_jobs = setmetatable({}, { __mode = "k" }),
    notes = {},
    saves = fiber.scope(),
    saving = Mutex.new(),
    installing = Mutex.new(),
    restarted = Condition.new(),
    resumed = Condition.new(),
  }, Sandbox)
  self.accounts = Accounts.new(self)
  return self
end

---@param fn fun() is called when the sandbox ends, and may wait
function Sandbox:at_end(fn)
  self.scope:at_end(fn)
end

---Call this after a change to `notes`.
function Sandbox:save_notes()
  self.room.events:emit("notes", self)
end

---Where a harness's program is, or would be.
---@param name string
---@return string path inside
function Sandbox:program(name)
  return self.instance[name] or self.prefix .. "/" .. name
end

---@return string[] argv for the host
function Sandbox:link_command()
  return self.backend.exec(self.instance.name, { self.helper, "link" })
end

---Pipes of its own spare every byte two hops through the engine. Not every runtime can pass them in.
---@private
---@return hh.Link?
---@return string? problem
function Sandbox:open_link()
  local backend = self.backend
  local piped = backend.passes_fds and backend.exec(self.instance.name, transport.on_pipes({ self.helper, "link" }), 2)
  local link = piped and Link.open(piped, self.scope, backend.heartbeat, backend.silence, true)
  if link then
    return link
  end
  return Link.open(self:link_command(), self.scope, backend.heartbeat, backend.silence)
end

---Starts the helper, and the gates behind it.
---@return boolean? ok
---@return string? problem
function Sandbox:connect()
  local link, problem = self:open_link()
  if not link then
    return nil, problem
  end
  self.link = link
  ---@param name "gate"|"proxy"|"apis"
  ---@param usual integer
  ---@param server hh.Server
  local function listen(name, usual, server)
    local function serve(stream)
      server:serve(stream)
    end
    -- Without accounts the loopback may be the host's, where any fixed port could be someone's.
    local wanted = self.ports[name] or self.backend.accounts and usual or 0
    self.ports[name] = link:listen(wanted, serve) or link:listen(0, serve)
    return self.ports[name]
  end
  local listening = listen("gate", GATE_PORT, self.servers.gate)
  if listening and self.network ~= "open" then
    listening = listen("proxy", PROXY_PORT, self.servers.proxy)
  end
  if listening and next(self.room.config.sandbox.apis or {}) then
    local before = self.ports.apis
    listening = listen("apis", API_PORT, self.servers.apis)
    if listening and self.fork then
      self.api_variables = self.servers.apis:variables(listening)
    elseif listening and listening ~= before then
      self.api_variables = self.servers.apis:open(listening, not self.backend.accounts)
    end
  end
  if not listening then
    return nil, "the helper cannot listen on the sandbox's loopback"
  elseif self.ports.proxy and self.backend.accounts then
    self.nameserver = self.servers.proxy:attach(self)
  end
  self.restarting = nil
  self.restarted:notify()
  return true
end

---Waits for as long as it is paused.
function Sandbox:await_running()
  while self.paused do
    self.resumed:wait()
  end
end

---@return table<string, string> variables that send programs through the proxy, if there is one
function Sandbox:proxy_variables()
  local variables = {}
  if self.ports.proxy then
    local url = "http://127.0.0.1:" .. self.ports.proxy
    for name, value in pairs({ http_proxy = url, https_proxy = url, no_proxy = "localhost,127.0.0.1,::1" }) do
      variables[name], variables[name:upper()] = value, value
    end
  end
  return variables
end

---An image's tool folders may be open to every driver. So nothing there can stand in for a program of the system's in
---a job of hh's own; nor, in a dev container, for root or a sudoer, unless it did so before members came.
---@private
---@param account hh.Account
---@param plain? boolean
---@return string what goes before the PATH
function Sandbox:trusted_path(account, plain)
  if plain then
    return account.uid and SYSTEM_PATH .. ":" or ""
  end
  return self.variables and self.accounts:can_be_root(account) and ("%s/tools:%s:"):format(self.prefix, SYSTEM_PATH)
    or ""
end

---@param account hh.Account
---@param extra? table<string, string>
---@param plain? boolean without the room file's variables
---@return table<string, string>
function Sandbox:environment(account, extra, plain)
  local base =
    tables.merge({ PATH = SYSTEM_PATH, LANG = "C.UTF-8" }, self.instance.env, not plain and self.variables or nil)
  for name, value in pairs(base) do
    base[name] = value or nil
  end
  local own = {
    HOME = account.home,
    USER = account.login,
    LOGNAME = account.login,
    PATH = self:trusted_path(account, plain) .. base.PATH .. ":" .. self.prefix .. "/bin",
    -- A repository's config can name programs, so root's git trusts none that another account owns.
    GIT_CONFIG_SYSTEM = account.uid and account.uid ~= 0 and self.prefix .. "/gitconfig" or nil,
  }
  local gates = tables.merge(self:proxy_variables(), self.api_variables, not plain and self.display or nil)
  local variables = tables.merge(base, own, gates, not plain and self.room.config.sandbox.env or nil, extra)
  return Accounts.guard_git(account, self.prefix, variables)
end

---@param variables table<string, string>
---@return string[]
function Sandbox.variable_list(variables)
  return tables.map(tables.keys(variables), function(name)
    return name .. "=" .. variables[name]
  end)
end

---A path with its leading `~` spelled out, so that no folder gets that name.
---@param path string
---@param user? string whose home is meant; the shared shell's by default
---@return string
function Sandbox:expand(path, user)
  local account = (path .. "/"):find("^~/") and self.accounts:get(user)
  return account and account.home .. path:sub(2) or path
end

---A path that a member typed, as an argument that no program takes for an option. `~/` is their own home.
---@param name string
---@param path string
---@return string
function Sandbox:path_for(name, path)
  local account = path:find("^~/") and self.accounts:get(name, true)
  return account and account.home .. path:sub(2) or path:find("^/") and path or "./" .. path
end

---@param argv string[]
---@param options? hh.ExecOptions|{ rows?: integer, cols?: integer }
---@return hh.SandboxProcess?
---@return string? problem
function Sandbox:spawn(argv, options)
  options = options or {}
  assert(type(argv) == "table" and argv[1], 'a command is a list of words, such as { "ls", "-l" }')
  if self.paused then
    return nil, "the sandbox is paused"
  end
  local account, problem = self.accounts:get(options.member or options.user, options.member ~= nil)
  if not account then
    return nil, problem
  end
  local is_own_job = options.plain and not options.for_member
  if not is_own_job then
    self.touched = self.touched or not options.rows -- a terminal counts once someone types in it
  end
  if not (is_own_job or options.only_reads) then
    self.room.events:emit("spawn", options.member or options.user, self)
  end
  local cwd, who = self:expand(options.cwd or self.workspace, options.user), steward.launch(self, account)
  if options.confined then
    assert(options.member, "a confined command needs its member")
    if not account.uid then
      return nil, confinement.refusal(self.kind)
    end
    who = { uid = account.uid, gid = account.uid } -- a group of one, in place of the members'
    argv, cwd = confinement.around(argv, self.limits), options.cwd and cwd or account.home
  end
  local running, failure = self.link:spawn(tables.merge(who, {
    argv = argv,
    env = Sandbox.variable_list(self:environment(account, options.env, options.plain)),
    cwd = cwd:sub(1, 1) == "/" and cwd or self.workspace .. "/" .. cwd,
    rows = options.rows,
    cols = options.cols,
  }))
  if running and (is_own_job or options.only_reads) and not options.rows then
    self.own_jobs[running] = true
    self.room.events:emit("own job", running)
  elseif running and not options.rows then
    self.programs[running] = options.member
  end
  return running, failure
end

---Connects to a port on its loopback, for a member.
---@param port integer
---@return hh.Stream?
---@return string? problem
function Sandbox:dial(port)
  self.touched = true
  return self.link:connect(port)
end

---Runs a command to its end. An exit code other than 0 is a result, not a failure.
---@param argv string[]
---@param options? hh.ExecOptions
---@return hh.RunResult?
---@return string? problem
---@return string? code
function Sandbox:exec(argv, options)
  local running, problem = self:spawn(argv, options)
  if not running then
    return nil, problem
  end
  options = options or {}
  if not (options.plain or options.only_reads) then
    self.programs[running] = options.member or options.user or ""
  end
  return process.collect(running, options)
end

---How hh's own jobs run: as root, away from whatever members or the room file have set up.
Sandbox.AS_ADMIN = { user = "root", cwd = "/", env = { PATH = SYSTEM_PATH }, plain = true }

---Runs one of hh's own short jobs.
---@param argv string[]
---@param stdin? string
---@return hh.RunResult?
---@return string? problem
function Sandbox:administer(argv, stdin)
  return self:exec(argv, tables.merge(Sandbox.AS_ADMIN, { stdin = stdin, timeout = ADMIN_SECONDS }))
end

---The same as another account, for a job on its shells: the helper knows only its own account's.
---@param user? string "root" or a member's name; the shared account by default
---@param argv string[]
---@return hh.RunResult?
---@return string? problem
function Sandbox:run_as(user, argv)
  local options = tables.merge(Sandbox.AS_ADMIN, { timeout = ADMIN_SECONDS })
  options.user = user
  return self:exec(argv, options)
end

---@param path string absolute, or relative to the workspace
---@param options? hh.ExecOptions
---@return string? bytes
---@return string? problem
function Sandbox:read(path, options)
  options = tables.merge({ limit = FILE_BYTES, only_reads = true }, options)
  path = self:expand(path, options.user)
  local result, problem =
    self:exec({ "head", "-c", tostring(options.limit + 1), "--", path == "-" and "./-" or path }, options)
  if result and result.truncated then
    return nil, ("%s is larger than %s; pull it instead"):format(path, text.size(options.limit))
  end
  return process.succeeded(result, problem)
end

---Writes a file, and makes the folders above it.
---@param path string
---@param bytes string
---@param options? hh.ExecOptions
---@return boolean? ok
---@return string? problem
function Sandbox:write(path, bytes, options)
  path = self:expand(path, options and options.user)
  local argv = { "sh", "-c", 'mkdir -p -- "$(dirname -- "$1")" && cat >"$1"', "sh", path }
  local done, problem = process.succeeded(self:exec(argv, tables.merge(options, { stdin = bytes })))
  return done and true, problem
end

---The git config that names whoever has a terminal's keyboard.
---@param terminal string its name
---@return string path inside
function Sandbox:typist_file(terminal)
  return ("%s/typists/%s"):format(self.prefix, terminal)
end

---Names the processes that an account's shells have started, for the helper. No tag begins with another.
---@param user? string as for `run_as`
---@return string
function Sandbox:shell_tag(user)
  return "shell-" .. text.hex(sys.sha256(self.prefix .. "\n" .. (user or "")):sub(1, 8))
end

return Sandbox
