-- `room.sandbox`: whichever sandbox runs now, so it outlives a load or a stop.
local Background = require("hh.sandbox.background")
local Sandbox = require("hh.sandbox")
local fiber = require("hh.async.fiber")
local forward = require("hh.sandbox.link.forward")
local modules = require("hh.modules")
local pauses = require("hh.sandbox.pauses")
local process = require("hh.async.process")

local PORT_SECONDS, RETRY_SECONDS = 30, 0.05
local EXEC =
  { "user", "member", "stdin", "cwd", "env", "timeout", "limit", "on_stdout", "on_stderr", "confined", "plain" }
local GIVEN, PATH = "given?: hh.ExecOptions", "path: string -- absolute, or relative to the workspace"
local PROBLEM, TIMED_OUT = "problem?: string", 'code?: string -- "ETIMEDOUT" after a time-out'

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

---@param sandbox hh.Sandbox
---@param argv string[]
---@param given? hh.ExecOptions
---@return hh.Background?
---@return string? problem
local function spawn(sandbox, argv, given)
  local running, problem = sandbox:spawn(argv, given)
  return running and Background.new(sandbox.scope:start(process.collect, running, given or {})), problem
end

---@param house hh.House
return function(house)
  local verb = house.room.verbs:group("sandbox")

  ---@param fn fun(sandbox: hh.Sandbox, ...): ...any
  ---@return function run
  local function in_sandbox(fn)
    return function(_, ...)
      return house.broker:with(fn, ...)
    end
  end

  verb("status", {
    returns = "status: table -- the latest status frame",
    anyone = true,
    run = function()
      return house.room.status
    end,
  })
  verb("facts", {
    returns = "facts: hh.SandboxFacts|nil -- none unless a sandbox is ready",
    run = function()
      local sandbox = house.broker:current()
      return sandbox
        and {
          backend = sandbox.kind,
          network = sandbox.network,
          accounts = sandbox.backend.accounts,
          snapshots = sandbox.backend.save ~= nil,
          limits = sandbox.backend.limits or {},
          ignored = sandbox.instance.ignored,
          warning = sandbox.backend.warning,
          cloned = house.repo:has_cloned(sandbox),
          persist = house.room.config.sandbox.persist or nil,
          sleeps = house.lifecycle.record.sleeps == true,
        }
    end,
  })
  verb("backends", {
    returns = "names: string[]",
    run = function()
      return modules.names("backends")
    end,
  })
  verb("resume", {
    command = "sbx resume",
    summary = "Let a paused sandbox run again.",
    privileged = true,
    direct = true,
    returns = "ok?: boolean",
    run = in_sandbox(pauses.resume),
    reply = function(call, resumed, problem)
      if not resumed then
        return nil, ("Nothing was resumed: %s."):format(problem)
      end
      call.room:notice("info", call.by .. " resumed the sandbox.")
    end,
  })
  verb("exec", {
    summary = "Runs a command to its end. An exit code other than 0 is a result, not a failure.",
    args = { "argv: string[]", GIVEN },
    options = EXEC,
    returns = { "result?: hh.RunResult", PROBLEM, TIMED_OUT, "so_far?: hh.Output -- after a time-out" },
    run = in_sandbox(Sandbox.exec),
  })
  verb("spawn", {
    summary = "Starts a command, which runs until it ends, the result is closed or the sandbox goes.",
    args = { "argv: string[]", GIVEN },
    options = EXEC,
    returns = "command?: hh.Background",
    holds = { "wait" },
    run = in_sandbox(spawn),
  })
  verb("read", { args = { PATH, GIVEN }, options = EXEC, returns = "bytes?: string", run = in_sandbox(Sandbox.read) })
  verb("write", {
    args = { PATH, "bytes: string", GIVEN },
    options = EXEC,
    returns = "ok?: boolean",
    run = in_sandbox(Sandbox.write),
  })
  verb("wait_port", {
    summary = "Waits until a port on the sandbox's loopback takes a connection.",
    args = { "port: port", "seconds?: number -- 30 by default" },
    returns = { "ok?: boolean", PROBLEM, TIMED_OUT },
    run = function(_, port, seconds)
      local ok, problem, code = fiber.timeout(
        seconds or PORT_SECONDS,
        house.broker.with,
        house.broker,
        function(sandbox)
          while sandbox == house.broker:current() do
            local connection <close> = sandbox.link:connect(port)
            if connection then
              return true
            end
            fiber.sleep(RETRY_SECONDS)
          end
          return nil, "the sandbox has stopped"
        end
      )
      return ok, problem and ("waiting for port %d: %s"):format(port, problem), code
    end,
  })
  verb("forward", {
    summary = "Brings a port in the sandbox to this machine's loopback, until the result is closed or the sandbox goes.",
    args = { "port: port", "given?: hh.ForwardOptions" },
    options = { "port", "on_problem" },
    returns = "listener?: hh.Listener -- its `port` is the one on this machine",
    holds = { "port" },
    run = function(_, port, given)
      return house.broker:with(forward, port, given or {})
    end,
  })
end
