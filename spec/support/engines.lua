-- Real engines for specs, each with hh-base in it. Call these in `setup`, since the first call on a
-- machine takes a minute, and close the result in `teardown`.
--
--   local engine = engines.docker()              -- or engines.podman(), engines.rootless()
--   engine:output({ engine.name, "ps" })         -- a command, as the engine's user, with its environment
--   engine:script('print(require("hh"))', { "an argument" })   -- `hh run`, likewise
--   engine:use()                                 -- points this very process at it; not for rootless()
--   engine:close()
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local gently = require("spec.support.gently")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local tables = require("hh.util.tables")
local uv = require("luv")
local wait = require("spec.support.wait")

local PREPARE_SECONDS = 900
local COMMAND_SECONDS = 300

local engines = { IMAGE = "localhost/hh-base" }

local Engine = {}
Engine.__index = Engine

local function must(argv)
  local result = assert(process.run(argv, { timeout = PREPARE_SECONDS }))
  assert(result.code == 0, ("%s failed:\n%s"):format(table.concat(argv, " "), result.stderr))
  return result.stdout
end

-- name: the engine's program. prefix: the argv that comes before a command. root, hh: the project
-- and its program, where the engine's user can read them.
local function new(fields)
  local defaults = { prefix = {}, env = {}, undo = {}, root = paths.root, hh = paths.program }
  return setmetatable(tables.merge(defaults, fields), Engine)
end

-- The argv that runs `argv` as this engine's user, with its environment and `env`.
function Engine:argv(argv, env)
  local settings = {}
  for name, value in pairs(tables.merge(self.env, env)) do
    table.insert(settings, value and #settings + 1 or 1, value and name .. "=" .. value or "--unset=" .. name)
  end
  return tables.join(self.prefix, { "env" }, settings, argv)
end

-- As process.run, but `options.env` also crosses to another user. Gives { code, stdout, stderr }.
function Engine:run(argv, options)
  local plain = tables.merge({ timeout = COMMAND_SECONDS }, options, { env = {} })
  return gently.run(self:argv(argv, options and options.env), plain)
end

-- The stdout of a command that must succeed.
function Engine:output(argv, options)
  return assert(process.succeeded(self:run(argv, options)))
end

-- Runs Lua source under `hh run`. It can require spec.support modules.
function Engine:script(source, arguments, options)
  local preamble = ("package.path = %q .. package.path; "):format(self.root .. "/?.lua;")
  local folder <close> = fs.scratch()
  local script = folder.path .. "/script.lua"
  assert(fs.write(script, preamble .. source, tonumber("644", 8)))
  assert(uv.fs_chmod(folder.path, tonumber("755", 8)))
  return self:run(tables.join({ self.hh, "run", script }, arguments or {}), options)
end

-- Until it is closed, rooms opened in this process use this engine.
function Engine:use()
  assert(not self.prefix[1], "this engine belongs to another user: use its run or script")
  for name, value in pairs(self.env) do
    local before = os.getenv(name)
    uv.os_setenv(name, value)
    table.insert(self.undo, function()
      return before and uv.os_setenv(name, before) or uv.os_unsetenv(name)
    end)
  end
  return self
end

function Engine:close()
  while self.undo[1] do
    table.remove(self.undo)()
  end
end
Engine.__close = Engine.close

-- The Podman of whoever runs the specs: root's, in CI.
function engines.podman()
  must({ paths.shipped("tools/base-image.sh"), "podman" })
  return new({ name = "podman" })
end

-- A Podman service with an empty store of its own, as on another machine.
function engines.podman_service()
  local folder = fs.scratch().path
  local socket, store = folder .. "/podman.sock", { "--root", folder .. "/root", "--runroot", folder .. "/run" }
  local function command(...)
    return require("backends.podman").engine:command(tables.join(store, { ... }))
  end
  local service = assert(process.spawn(command("system", "service", "--time=0", "unix://" .. socket)))
  local function stop()
    service:kill()
    service:wait()
    service:close()
    must(command("rm", "--all", "--force", "--time=0"))
    must(command("rmi", "--all", "--force"))
    fs.remove(folder)
  end
  wait("Podman's service", function()
    return fs.exists(socket)
  end, 60)
  return new({ name = "podman", env = { CONTAINER_HOST = "unix://" .. socket }, undo = { stop } })
end

-- A copy of the project and its build that anyone can read, wherever the checkout lies.
local function public_copy()
  local copy = assert(uv.fs_mkdtemp("/tmp/hh-copy-XXXXXX"))
  local build = assert(fs.mkdir(copy .. "/build"))
  must(tables.join({ "cp", "-R" }, tables.map({ "lua", "config", "tools", "spec" }, paths.shipped), { copy }))
  must({ "cp", paths.program, paths.helper(), build })
  assert(uv.fs_symlink("..", build .. "/hh-root"))
  must({ "chmod", "-R", "a+rX", copy })
  return copy
end

-- Rootless Podman: that of the account hh-test when root runs the specs, else the user's own.
function engines.rootless()
  if uv.getuid() ~= 0 then
    return engines.podman()
  end
  local prefix = {}
  for word in must({ paths.shipped("spec/support/test-user.sh") }):gmatch("[^\n]+") do
    prefix[#prefix + 1] = word
  end
  local copy = public_copy()
  local function remove()
    fs.remove(copy)
  end
  local env = { DOCKER_HOST = "unix://" .. copy .. "/no-docker.sock" }
  return new({
    name = "podman",
    prefix = prefix,
    env = env,
    root = copy,
    hh = copy .. "/build/hh",
    undo = { remove },
  })
end

-- A dockerd of this spec's own, with no route to any network. `engine:halt()` stops the daemon and
-- `engine:resume()` starts it again. Given `disk`, such as "64m", it has an empty store of that size.
function engines.docker(disk)
  local daemon = assert(process.spawn({ paths.shipped("spec/support/dockerd.sh"), disk }))
  local function stop()
    daemon.stdin:close()
    local _ <close> = daemon
    assert(fiber.timeout(60, daemon.wait, daemon))
  end
  local host, programs = daemon.stdout:line(4096), daemon.stdout:line(4096)
  if not programs then
    error("no private dockerd: " .. assert(process.collect(daemon, {})).stderr)
  end
  local env = { DOCKER_HOST = host, PATH = programs .. ":" .. os.getenv("PATH") }
  local engine = new({ name = "docker", env = env, undo = { stop } })
  for _, order in ipairs({ "halt", "resume" }) do
    engine[order] = function()
      daemon.stdin:send(order .. "\n")
      assert(daemon.stdout:line(4096) == "done")
    end
  end
  if not disk then
    must(engine:argv({ paths.shipped("tools/base-image.sh"), "docker" }))
  end
  return engine
end

-- The stand-in for Multipass, in use. `engine.state` is its folder. Closing it fails if hh misused it.
function engines.multipass()
  engines.podman()
  local state = fs.scratch().path
  local env = { FAKE_MULTIPASS = state, PATH = paths.shipped("spec/support/multipass:") .. os.getenv("PATH") }
  local engine = new({ name = "multipass", env = env, state = state })
  table.insert(engine.undo, function()
    local misuse = fs.read(state .. "/misuse")
    for _, vm in ipairs(fs.list(state .. "/vms")) do
      engine:output({ "multipass", "delete", "--purge", vm })
    end
    for disk in (fs.read(state .. "/disks") or ""):gmatch("%S+") do
      must({ "podman", "rmi", disk })
    end
    fs.remove(state)
    assert(not misuse, misuse)
  end)
  return engine:use()
end

return engines
