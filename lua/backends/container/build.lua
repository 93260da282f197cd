-- Makes the image of `sandbox.build`. The engine builds the Dockerfile, with its own cache of layers. The Dev
-- Containers CLI adds features, from a description that hh writes, so the project's own never reaches it.
local Engine = require("backends.container.engine")
local build_context = require("hh.backend").build_context
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local images = require("backends.container.images")
local json = require("hh.util.json")
local limits = require("backends.container.limits")
local network = require("backends.container.build_network")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local uv = require("luv")

local CLI = "@devcontainers/cli@0.91.0"
local CLI_SHA256 = "d83e2291a799818ea8abfba634f0bb699f05a8df21376feefb07bb631844f41f"
local CLI_DRAFT = "dev_container_feature_content_temp" -- its one name for every build's features
local LOG_LINES, STOP_SECONDS, TRIES = 12, 5, 3

-- All of hh's environment that the CLI gets: what finds the engine, a registry's login, and the network.
local PASSED = { "^PATH$", "^HOME$", "^XDG_", "^DBUS_", "^DOCKER_", "^CONTAINERS?_", "^REGISTRY_AUTH_FILE$" }
PASSED = tables.join(PASSED, { "^SSH_AUTH_SOCK$", "_proxy$", "_PROXY$", "^SSL_CERT_", "^NODE_EXTRA_CA_CERTS$" })

-- Copies the project's .devcontainer folder, where local features are, and prints a sum of each file.
-- Links are dropped, since they could lead anywhere on the host, and so are the further arguments.
local COPY = [[
[ ! -d "$1/.devcontainer" ] || cp -R "$1/.devcontainer" .
[ ! -f "$1/.devcontainer-lock.json" ] || cp -P "$1/.devcontainer-lock.json" .
find . -type l -delete
shift
for name; do rm -rf "./.devcontainer/$name"; done
find . -type f -exec sha256sum {} + | LC_ALL=C sort]]

local build = {}

---@param ... string
---@return string
local function digest(...)
  return text.digest(table.concat({ ... }, "\0"), 8)
end

---Podman leaves a step running if it is ended itself. If the step is ended instead, it cleans up and exits.
---@param pid integer the build's
---@return boolean found a descendant in a container
local function kill_step(pid)
  local namespace = uv.fs_readlink(("/proc/%d/ns/pid"):format(pid))
  if namespace and namespace ~= uv.fs_readlink("/proc/self/ns/pid") then
    return uv.kill(pid, "sigkill") ~= nil
  end
  local found = false
  for child in (process.output({ "pgrep", "--parent", tostring(pid) }) or ""):gmatch("%d+") do
    found = kill_step(tonumber(child) --[[@as integer]]) or found
  end
  return found
end

---Runs a build, and reports its steps. A failure comes with the end of its output.
---@param argv string[]
---@param options hh.SpawnOptions
---@param title string
---@param context hh.BackendContext
---@return boolean? ok
---@return string? problem
local function follow(argv, options, title, context)
  local log = {}
  local function on_line(line)
    line = line:gsub("^%[%d+%-[%dT:.-]+Z%] ", "") -- the CLI's time
    -- As Podman, Docker and BuildKit print a step.
    local step, instruction = line:match("S[Tt][Ee][Pp] (%d+/%d+) ?: (.*)")
    if not step then
      step, instruction = line:match("^#%d+ %[.-(%d+/%d+)%] (.*)")
    end
    if step then
      log = {}
      context.progress(("%s, step %s: %s"):format(title, step, text.brief(instruction, 60)))
    end
    if not line:find("^%s+at ") and not line:find('^{"outcome"') then -- the CLI's stack, and its error once more
      tables.keep(log, text.brief(line, 300), LOG_LINES)
    end
  end
  local sinks = { on_stdout = process.lines(on_line), on_stderr = process.lines(on_line) }
  local running <close>, problem = process.spawn(argv, options)
  if not running then
    return nil, problem
  end
  local reading <close> = fiber.spawn(process.collect, running, sinks)
  local _ <close> = fiber.defer(function()
    if not running.code and kill_step(running.pid) then
      fiber.timeout(STOP_SECONDS, reading.ended, reading)
    end
  end)
  local result, cause = fiber.timeout(Engine.SLOW.timeout, reading.join, reading)
  if result and result.code == 0 then
    return true
  end
  return nil, ("%s failed:\n%s"):format(title:gsub("^%u", string.lower), cause or table.concat(log, "\n"))
end

---Podman's search of its cache fails if anyone removes an image meanwhile, and is then tried again.
---@param argv string[]
---@param options hh.SpawnOptions
---@param title string
---@param context hh.BackendContext
---@return boolean? ok
---@return string? problem
local function run_build(argv, options, title, context)
  local ok, problem
  for _ = 1, TRIES do
    ok, problem = follow(argv, options, title, context)
    if not tostring(problem):find("checking if cached image exists[^\n]* not known") then
      break
    end
  end
  return ok, problem
end

---@return { path: string } on a disk, where /tmp may be in memory
local function scratch_folder()
  return fs.scratch(paths.resolve(os.getenv("TMPDIR") or "/var/tmp"))
end

---@param spec hh.SandboxSpec
---@param joined hh.BuildNetwork
---@return string[] the start of the engine's arguments for any build
local function build_arguments(spec, joined)
  return tables.join({ "build", "--force-rm" }, limits.rlimits(spec.limits), joined.flags)
end

---@param engine hh.Engine
---@param spec hh.SandboxSpec
---@param name string
---@param context hh.BackendContext
---@return boolean? ok
---@return string? problem
local function from_dockerfile(engine, spec, name, context)
  local wanted = assert(spec.build)
  local refusal = spec.network ~= "open" and network.refusal(wanted.dockerfile)
  if refusal then
    return nil, refusal
  elseif table.concat(tables.join({ fs.read(wanted.dockerfile) }, { json.encode(wanted.args) })):find("hh%-base") then
    local base, missing = images.base(engine, "hh-base", context)
    if not base then
      return nil, missing
    end
  end
  local scratch <close> = scratch_folder()
  local _ <close> = fiber.defer(function() -- closing the folder would hold the room up, for a large copy
    process.run({ "rm", "-rf", "--", scratch.path .. "/context" })
  end)
  local folder, problem = build_context.prepare(wanted, scratch.path, context)
  if not folder then
    return nil, problem
  end
  local arguments = tables.join(
    { "--tag", name, "--label", "hh.built=1", "--file", wanted.dockerfile },
    { wanted.target and "--target=" .. wanted.target },
    tables.map(tables.keys(wanted.args), function(key)
      return ("--build-arg=%s=%s"):format(key, wanted.args[key])
    end),
    { folder }
  )
  local _ <close> = images.await_turn(engine, name, context)
  return network.provide(engine, spec, context, function(joined)
    local argv = engine:command(tables.join(build_arguments(spec, joined), arguments))
    return run_build(argv, { env = joined.env }, "Building " .. wanted.dockerfile:match("[^/]*$"), context)
  end)
end

---The CLI takes the engine as one program. This one has the engine's flags, and those for a build.
---@param engine hh.Engine
---@param spec hh.SandboxSpec
---@param joined hh.BuildNetwork
---@return string script
local function engine_script(engine, spec, joined)
  local function quoted(arguments)
    return table.concat(
      tables.map(engine:command(arguments), function(word)
        return "'" .. word:gsub("'", "'\\''") .. "'"
      end),
      " "
    )
  end
  local script = '#!/bin/sh\n[ "$1" = build ] || exec %s "$@"\nshift\nexec %s "$@"\n'
  return script:format(quoted({}), quoted(build_arguments(spec, joined)))
end

---@param scratch string
---@return table<string, string|false> changes to hh's environment
local function cli_environment(scratch)
  local changes = {}
  for name in pairs(uv.os_environ()) do
    if not text.fits(name, PASSED) then
      changes[name] = false
    end
  end
  return tables.merge(changes, { TMPDIR = scratch })
end

---@param context hh.BackendContext
---@return string? path
---@return string? problem
function build.fetch_cli(context)
  local version = process.output({ "node", "--version" })
  if (tonumber((version or ""):match("^v(%d+)")) or 0) < 20 then
    return nil, "a dev container's features need Node.js 20 or later, with npm, on this machine. Install it"
  end
  local folder, problem = process.follow({ paths.shipped("tools/fetch-npm.sh"), CLI, CLI_SHA256 }, context.progress)
  return folder and text.trim(folder) .. "/devcontainer.js", problem
end

---@param engine hh.Engine
---@param spec hh.SandboxSpec
---@param from string the image to add them to
---@param name string
---@param context hh.BackendContext
---@return boolean? ok
---@return string? problem
local function add_features(engine, spec, from, name, context)
  local wanted = assert(spec.build)
  local base, problem = images.base(engine, from, context)
  if not base then
    return nil, problem
  end
  local scratch <close> = scratch_folder()
  local project, program = assert(fs.mkdir(scratch.path .. "/project")), scratch.path .. "/engine"
  local left_out, unread = build_context.left_out(wanted, wanted.project .. "/.devcontainer", context)
  if not left_out then
    return nil, unread
  end
  local copy = tables.join({ "sh", "-ec", COPY, "sh", wanted.project }, left_out)
  local sums, cause = process.output(copy, { cwd = project })
  if not sums then
    return nil, cause
  end
  local key = digest(CLI, base.Id, sums, fs.read(wanted.file) or "")
  local function is_built()
    return tables.at(engine:inspect("image", name), "Config", "Labels", "hh.built") == key
  end
  if is_built() then
    return true
  end
  local _ <close> = images.await_turn(engine, CLI_DRAFT, context)
  if is_built() then
    return true
  end
  local cli, missing = build.fetch_cli(context)
  if not cli then
    return nil, missing
  end
  local description = { image = from == "hh-base" and "localhost/hh-base" or from }
  for _, field in ipairs({ "features", "overrideFeatureInstallOrder", "containerUser", "remoteUser" }) do
    description[field] = wanted.devcontainer[field]
  end
  -- In the file's own place, for the paths of local features. The CLI accepts only two names.
  local config = project .. paths.parent(wanted.file):sub(#wanted.project + 1)
  config = config .. (wanted.file:find("/%.devcontainer%.json$") and "/.devcontainer.json" or "/devcontainer.json")
  assert(fs.write(config, json.encode(description)))
  local argv = tables.join(
    { "node", cli, "build", "--workspace-folder", project, "--config", config, "--docker-path", program },
    { "--buildkit", "never", "--image-name", name, "--label", "hh.built=" .. key }
  )
  context.progress("Fetching the dev container's features")
  return network.provide(engine, spec, context, function(joined)
    assert(fs.write(program, engine_script(engine, spec, joined), tonumber("700", 8)))
    local env = tables.merge(cli_environment(scratch.path), joined.env)
    return run_build(argv, { env = env }, "Adding features", context)
  end)
end

---@param engine hh.Engine
---@param spec hh.SandboxSpec with `build`
---@param context hh.BackendContext
---@return string? image its name
---@return string? problem
function build.image(engine, spec, context)
  local wanted = assert(spec.build)
  local name, image = ("%shh-built:%s"):format(engine.prefix, digest(wanted.file)), wanted.image
  if not image then
    local built, problem = from_dockerfile(engine, spec, name, context)
    if not built then
      return nil, problem
    end
    image = name
  end
  if not next(tables.at(wanted, "devcontainer", "features") or {}) then
    return image
  end
  local added, problem = add_features(engine, spec, image, name .. "-features", context)
  return added and name .. "-features" or nil, problem
end

return build
