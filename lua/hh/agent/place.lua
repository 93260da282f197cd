-- Where a harness works: it starts processes in the sandbox, as the agent's own account.
--
--   podman exec -i hh-ROOM /opt/hh/helper run TAG PROGRAM ARG…
--
-- The helper supervises each, since ending an exec client would leave its processes running. The
-- environment, with the gate's token, travels on stdin, never in an argv.
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local options = require("hh.util.options")
local process = require("hh.async.process")
local relay = require("hh.sandbox.link.relay")
local tables = require("hh.util.tables")
local wire = require("hh.sandbox.link.wire")

local PIECE_BYTES = 256 * 1024
local PARTING_SECONDS = 0.5
local SPAWN_OPTIONS = { "env", "cwd" }
local EXEC_OPTIONS = { "env", "cwd", "stdin", "timeout", "limit", "on_stdout", "on_stderr" }

---The `granted` or `opened` frame. It also has the path of each program in the harness's `needs`, by name.
---@class hh.LeaseFrame
---@field tag string
---@field gate string the address of the model and the tools, with the token
---@field helper string
---@field cwd string
---@field uid? integer
---@field gid? integer
---@field env string[]
---@field [string] any

---@class hh.Place
---@field profile hh.Profile
---@field sandbox table the status frame
---@field lease hh.LeaseFrame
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

---@param lease hh.LeaseFrame
---@param changes? table<string, string>
---@return string[]
local function environment(lease, changes)
  local list = tables.filter(lease.env, function(entry)
    return not (changes or {})[entry:match("^[^=]*")]
  end)
  for name, value in pairs(changes or {}) do
    table.insert(list, name .. "=" .. value)
  end
  return list
end

---@param command { argv: string[], relay?: hh.Relay } for the host
---@param setting hh.Launch
---@param scope hh.Fiber the process ends with it, if not before
---@param outer hh.Fiber waits for the engine's command to end
---@return hh.Running?
---@return string? problem
local function start(command, setting, scope, outer)
  local preamble = wire.preamble(setting)
  local engine, problem
  if command.relay then
    engine, problem = relay.spawn(command.relay, scope)
  else
    engine, problem = process.spawn(command.argv)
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
---@param fields { profile: hh.Profile, sandbox: table, lease: hh.LeaseFrame }
---@param request fun(frame: table): table sends a frame to the room, and waits for its answer
---@param outer? hh.Fiber lets the task end ahead of the engine's commands, which are slow to notice an exit
---@return hh.Place
return function(fields, request, outer)
  local lease, scope = fields.lease, fiber.current()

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
    local cwd = given.cwd or lease.cwd
    local setting = { argv = {}, env = environment(lease, given.env), uid = lease.uid, gid = lease.gid }
    setting.cwd = cwd:sub(1, 1) == "/" and cwd or lease.cwd .. "/" .. cwd
    return start(request({ _lease = "command", tag = lease.tag, argv = argv }), setting, scope, outer or scope)
  end

  return tables.merge(fields, {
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
  })
end
