-- Where a harness works: it starts processes in the sandbox, as the agent's own account.
--
--   podman exec -i hh-ROOM /opt/hh/helper run TAG PROGRAM ARG…
--
-- The helper supervises each, since ending an exec client would leave its processes running. The
-- environment, with the gate's token, travels on stdin, never in an argv.
local Project = require("hh.agent.project")
local Sandbox = require("hh.sandbox")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local model = require("hh.model")
local options = require("hh.util.options")
local process = require("hh.async.process")
local programs = require("hh.sandbox.programs")
local relay = require("hh.sandbox.link.relay")
local steward = require("hh.sandbox.accounts.steward")
local tables = require("hh.util.tables")
local unattended = require("hh.agent.unattended")
local wire = require("hh.sandbox.link.wire")

local PIECE_BYTES = 256 * 1024
local PARTING_SECONDS, READ_SECONDS = 0.5, 10
local SPAWN_OPTIONS = { "env", "cwd" }
local EXEC_OPTIONS = { "env", "cwd", "stdin", "timeout", "limit", "on_stdout", "on_stderr" }

---What a harness needs to know of the sandbox. It also has the path of each program in its `needs`, by name.
---@class hh.Lease
---@field gate string the address of the model and the tools, with the token
---@field cwd string the workspace
---@field home string the agent's
---@field uid? integer
---@field [string] any

---@class hh.Place
---@field profile hh.Profile with the `context`, `max_tokens` and `vision` that its server gives
---@field lease hh.Lease
---@field session? string for `open`: what the harness's `session` gave in the agent's last conversation here
---@field format "openai"|"anthropic" in which the gate serves the model
---@field routes table<string, string> those on which it does so are the keys
---@field settings fun(harness: string): table<string, string> what the provider has under that name
---@field read fun(path: string, limit: integer): string?, string? a file, as the agent can read it
---@field project fun(): hh.Project its instructions, skills and commands, as they are now
---@field spawn fun(argv: string[], options?: { env?: table<string, string>, cwd?: string }): hh.Running?, string?
---@field exec fun(argv: string[], options?: hh.RunOptions): hh.RunResult?, string?, string?

---The engine's stdin, as the command's. Its end is a frame, since the real end tells the helper to kill.
---@param engine hh.Stream
---@return hh.Stream
local function framed(engine)
  local stdin = {}
  function stdin.send(_, bytes)
    for start = 1, #bytes, PIECE_BYTES do
      engine:send(frame.pack(wire.DATA, 0, bytes:sub(start, start + PIECE_BYTES - 1)))
    end
  end
  function stdin.write(self, bytes)
    self:send(bytes)
    return engine:drain(PIECE_BYTES)
  end
  function stdin.shutdown()
    engine:send(frame.pack(wire.END, 0))
  end
  function stdin.drain(_, level)
    return engine:drain(level)
  end
  function stdin.backlog()
    return engine:backlog()
  end
  stdin.close = stdin.shutdown
  return stdin
end

---@param conversation hh.Conversation
---@param argv string[]
---@param given { env?: table<string, string>, cwd?: string }
---@param scope hh.Fiber the process ends with it, if not before
---@param outer hh.Fiber waits for the engine's command to end
---@return hh.Running?
---@return string? problem
local function start(conversation, argv, given, scope, outer)
  local sandbox, account = conversation.sandbox, conversation.account
  local backend, cwd = sandbox.backend, given.cwd or sandbox.workspace
  local preamble = wire.preamble(tables.merge(steward.launch(sandbox, account), {
    argv = {},
    env = Sandbox.variable_list(tables.merge(sandbox:environment(account), unattended.VARIABLES, given.env)),
    cwd = cwd:sub(1, 1) == "/" and cwd or sandbox.workspace .. "/" .. cwd,
  }))
  local inside = tables.join({ sandbox.helper, "run", conversation.tag }, argv)
  local engine, problem
  if backend.heartbeat then
    engine, problem =
      relay.spawn({ link = sandbox:link_command(), inside = inside, heartbeat = backend.heartbeat }, scope)
  else
    engine, problem = process.spawn(backend.exec(sandbox.instance.name, inside))
  end
  if not engine then
    return nil, problem
  end
  engine.stdin:send(preamble)
  local holder = outer:start(function()
    local _ <close> = engine
    local _ <close> = fiber.defer(function()
      engine.stdin:close() -- on which the helper kills all that the command started
      fiber.timeout(PARTING_SECONDS, engine.wait, engine)
    end)
    fiber.forever()
  end)
  scope:start(function()
    local _ <close> = fiber.defer(function()
      holder:cancel()
    end)
    holder:ended()
  end)
  local function close()
    holder:close()
  end
  local function wait()
    return engine:wait()
  end
  local running = { stdin = framed(engine.stdin), stdout = engine.stdout, stderr = engine.stderr }
  running.wait, running.close = wait, close
  return (setmetatable(running, { __close = close }))
end

---Processes end with the fiber that calls this.
---@param conversation hh.Conversation
---@param outer? hh.Fiber lets the task end ahead of the engine's commands, which are slow to notice an exit
---@return hh.Place
return function(conversation, outer)
  local sandbox, profile, scope = conversation.sandbox, conversation.profile, fiber.current()
  local provider = model.provider(profile)
  local lease = {
    gate = ("http://127.0.0.1:%d/%s"):format(sandbox.ports.gate, conversation.token),
    cwd = sandbox.workspace,
    home = conversation.account.home,
    uid = conversation.account.uid,
  }
  for _, program in ipairs(tables.join(programs.always(), conversation.harness.needs or {})) do
    lease[program.name] = lease[program.name] or sandbox:program(program.name)
  end

  ---@param argv string[]
  ---@param given table
  ---@return hh.Running?
  ---@return string? problem
  local function spawn(argv, given)
    local is_words = type(argv) == "table" and argv[1]
    for _, word in ipairs(is_words and argv or {}) do
      is_words = is_words and type(word) == "string" and not word:find("\0", 1, true)
    end
    if not is_words then
      error('a command is a list of strings, such as { "ls", "-l" }', 3)
    end
    return start(conversation, argv, given, scope, outer or scope)
  end

  ---@param limit integer
  ---@return hh.ExecOptions
  local function reading(limit)
    return { member = conversation.agent, limit = limit, timeout = READ_SECONDS, only_reads = true }
  end

  local place
  place = {
    profile = model.described(profile),
    lease = lease,
    format = provider.format,
    routes = provider.inference,
    settings = function(harness)
      return provider.settings(harness, lease.gate, profile, model.asker(profile))
    end,
    read = function(path, limit)
      return sandbox:read(path, reading(limit))
    end,
    project = function()
      return Project.read(place, function(argv, limit)
        return (sandbox:exec(argv, reading(limit)) or {}).stdout or ""
      end)
    end,
    spawn = function(argv, given)
      options.check(given, SPAWN_OPTIONS, "work.spawn")
      local running, problem = spawn(argv, given or {})
      return running, problem
    end,
    exec = function(argv, given)
      options.check(given, EXEC_OPTIONS, "work.exec")
      local running, problem = spawn(argv, given or {})
      if not running then
        return nil, problem
      end
      return process.collect(running, given or {})
    end,
  }
  return place
end
