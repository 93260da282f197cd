-- Docker: it has a daemon, which hh offers to start. All that it shares with Podman is in container.lua.
local Engine = require("backends.container.engine")
local container = require("backends.container")
local doctor = require("backends.container.doctor")
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local process = require("hh.async.process")
local tables = require("hh.util.tables")
local uv = require("luv")

local ANSWER_SECONDS, START_SECONDS = 20, 60

---@param engine hh.Engine
---@return boolean? ok
---@return string? problem
local function daemon_answers(engine)
  return engine:try({ "version", "--format", "{{.Server.Version}}" }, { timeout = ANSWER_SECONDS })
end

---Runs a command as root. The password, if sudo wants one, goes to its stdin and nowhere else.
---@param argv string[]
---@param context hh.BackendContext
---@return string? output
---@return string? problem
local function as_root(argv, context)
  local password
  if uv.getuid() ~= 0 and process.output({ "sudo", "--non-interactive", "true" }) then
    argv = tables.join({ "sudo", "--non-interactive", "--" }, argv)
  elseif uv.getuid() ~= 0 then
    local answer, reason = context.ask("Your sudo password, to run " .. table.concat(argv, " "), { secret = true })
    if not answer then
      return nil, reason
    end
    argv, password = tables.join({ "sudo", "--stdin", "--reset-timestamp", "--prompt=", "--" }, argv), answer .. "\n"
  end
  return process.output(argv, { stdin = password, timeout = START_SECONDS })
end

---@param context hh.BackendContext
---@return boolean? ok
---@return string? problem
local function start_daemon(context)
  local rootless = (os.getenv("DOCKER_HOST") or ""):find("^unix:///run/user/")
  local argv = rootless and { "systemctl", "--user", "start", "docker" }
    or fs.which("systemctl") and { "systemctl", "start", "docker" }
    or { "service", "docker", "start" }
  local shown = (rootless and "" or "sudo ") .. table.concat(argv, " ")
  local ok, problem = context.ask(("Docker's daemon is not running. Start it, with %s?"):format(shown)) ---@type any, string?
  if ok and rootless then
    ok, problem = process.output(argv, { timeout = START_SECONDS })
  elseif ok then
    ok, problem = as_root(argv, context)
  end
  if not ok then
    return nil,
      ("Docker's daemon is not running, and was not started (%s). Run %s, or use /sbx podman."):format(problem, shown)
  end
  return true
end

---@param problem string?
---@return boolean
local function is_down(problem)
  return tostring(problem):find("daemon%s+%a*%s*running") ~= nil and not tostring(problem):find("permission denied")
end

---@param engine hh.Engine
---@param context hh.BackendContext
---@return boolean? ok
---@return string? problem
local function check(engine, context)
  local ok, problem = daemon_answers(engine)
  -- Flags may name another daemon than the one that hh could start.
  local is_ours = (os.getenv("DOCKER_HOST") or "unix:"):find("^unix:") and not engine.options.engine_flags
  if is_down(problem) and is_ours then
    local started, cause = start_daemon(context)
    if not started then
      return nil, cause
    end
    local deadline = fiber.now() + ANSWER_SECONDS
    ok, problem = daemon_answers(engine)
    while is_down(problem) and fiber.now() < deadline do
      fiber.sleep(0.25)
      ok, problem = daemon_answers(engine)
    end
  end
  if tostring(problem):find("permission denied") then
    return nil,
      "you have no permission to use Docker's daemon. Run sudo usermod -aG docker $USER and log in again, or use /sbx podman."
  end
  return ok, problem and ("Docker's daemon does not answer: %s"):format(problem)
end

local docker = container.backend({
  engine = "docker",
  image = "docker.io/parrotsec/core",
  gateway = "host.docker.internal",
  missing = "Docker is not installed. Install it (sudo apt-get install docker.io), or use /sbx podman.",
  prefix = "",
  run_flags = tables.map(Engine.PROXIES, function(name)
    return ("--env=%s="):format(name)
  end),
  open_flags = { "--add-host=host.docker.internal:host-gateway" },
  top = { "-A", "-o", "pid,uid,state,args" },
  host_flag = "--host",
  socket = "/var/run/docker.sock",
  check = check,
  quote = function(value)
    return '"' .. value:gsub('[\\"$]', "\\%0") .. '"'
  end,
})
docker.doctor = doctor.docker

return docker
