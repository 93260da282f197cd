-- Turns a bare image into a sandbox: the toolchain and the harnesses' programs (slow, and cached by the
-- backend), then what each launch needs (quick), then what the room file asks for.
--
-- The cache's key is a digest of the base image, the helper, the bootstrap script, the package list and Goose's
-- version and config. To save time, a launch starts from the last prepared image while it asks whether the base is
-- still the same.
local DevContainer = require("hh.sandbox.image.devcontainer.inside")
local Progress = require("hh.sandbox.progress")
local Sandbox = require("hh.sandbox")
local command = require("hh.sandbox.image.command")
local fs = require("hh.util.fs")
local jsonc = require("hh.util.jsonc")
local modules = require("hh.modules")
local paths = require("hh.util.paths")
local programs = require("hh.sandbox.programs")
local refresh = require("hh.sandbox.image.refresh")
local schema = require("hh.util.schema")
local steward = require("hh.sandbox.accounts.steward")
local sys = require("hh.core.sys")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local BOOTSTRAP_SECONDS, SETUP_SECONDS = 3600, 1800
local INCOMPLETE = 3 -- sandbox-bootstrap.sh's exit code when it has said what is missing

local APT_SOURCES = [[
cd /etc/apt && for file in sources.list sources.list.d/*.list sources.list.d/*.sources; do cat "$file"; echo; echo; done
]]

local TOOLCHAIN = schema.record({ version = schema.version, packages = schema.list(schema.package) })

local provision = {}

---@param path? string the user's sandbox-tools.json by default, else hh's
---@return string[]? packages
---@return string? problem
function provision.toolchain(path)
  path = path or modules.config_file("sandbox-tools.json")
  local tools, problem = jsonc.read(path)
  if type(tools) ~= "table" or not (tools.version and tools.packages) then
    local cause = problem and ": " .. problem or ""
    return nil, ('%s must be JSON like {"version": 1, "packages": ["git"]}%s'):format(path, cause)
  end
  problem = schema.check(TOOLCHAIN, tools, path)
  if problem then
    return nil, problem
  end
  return tools.packages
end

---@class hh.Recipe
---@field packages string[] the toolchain
---@field extra string[] the packages that a room or a launch adds
---@field programs hh.Program[]
---@field digest string of all that goes into a prepared image, but for a room's own packages

---@return hh.Recipe?
---@return string? problem
function provision.recipe()
  local packages, problem = provision.toolchain()
  if not packages then
    return nil, problem
  end
  local needed, files = programs.always(), { paths.helper(), paths.shipped("tools/sandbox-bootstrap.sh") }
  for _, program in ipairs(needed) do
    files = tables.join(files, { program.fetch }, program.files and program.files() or {})
  end
  local digests = tables.map(files, function(path)
    return sys.sha256(fs.read(path) or path)
  end)
  return {
    packages = packages,
    extra = {},
    programs = needed,
    digest = text.digest(table.concat(tables.join(digests, packages), " ")),
  }
end

---What the file `prepared` holds, in hh's folder of an image that needs no more provisioning.
---@param recipe string its digest
---@param packages string[] the room's own
---@return string
function provision.stamp(recipe, packages)
  return ("%s %s"):format(recipe, table.concat(packages, " "))
end

---The apt sources of the sandbox's base image. They are read only from an image that nobody has
---had access to, and kept on the host for the snapshots that descend from it.
---@param sandbox hh.Sandbox
---@return string
local function base_sources(sandbox)
  local base = sandbox.instance.base
  if not base then
    return ""
  end
  local record = paths.cache("mirrors", text.digest(base, 16))
  local sources = fs.read(record)
  if not sources and sandbox.instance.pristine then
    local result = sandbox:administer({ "sh", "-c", APT_SOURCES })
    if result then
      sources = result.stdout
      fs.write(record, sources)
    end
  end
  return sources or ""
end

---@param program hh.Program
---@return string
local function title(program)
  return program.title or program.name
end

---Runs sandbox-bootstrap.sh. Whatever it lacks, the sandbox still gives a shell.
---@param sandbox hh.Sandbox
---@param recipe hh.Recipe
---@param context hh.BackendContext
---@return boolean complete
local function bootstrap(sandbox, recipe, context)
  local whole = true
  local env = tables.merge(Sandbox.AS_ADMIN.env, { HH_PREFIX = sandbox.prefix, HH_GATEWAY = sandbox.instance.gateway })
  for _, program in ipairs(recipe.programs) do
    local supplied, problem = programs.supply(sandbox, program, context.progress)
    if not supplied then
      whole, sandbox.recipe = false, nil
      context.notice("warn", ("%s could not be copied into this sandbox: %s"):format(title(program), problem))
    end
    env = tables.merge(env, program.variables and program.variables())
  end
  local script = assert(fs.read(paths.shipped("tools/sandbox-bootstrap.sh")))
  local packages = tables.join(recipe.packages, recipe.extra)
  local argv = tables.join({ "sh", "-c", script, "sandbox-bootstrap.sh" }, packages)
  local options = { env = env, timeout = BOOTSTRAP_SECONDS, on_stdout = Progress.of_bootstrap(context.progress) }
  local result, said = sandbox:exec(argv, tables.merge(Sandbox.AS_ADMIN, options))
  if result and result.code == 0 then
    return whole
  elseif result then
    said = result.code == INCOMPLETE and result.stderr or text.last_line(result.stderr)
  end
  said = text.shorten(text.trim(tostring(said)), 2000)
  if said:find("apt could not") and not sandbox.instance.pristine and sandbox.network ~= "open" then
    said = said .. " Members have used this sandbox, so apt reaches only what the room's network rules allow."
  end
  sandbox.recipe = nil
  context.notice("warn", "The sandbox works, but is not complete. " .. said)
  return false
end

---The room file's repository, files and set-up commands.
---@param sandbox hh.Sandbox
---@param repo hh.Repo
---@param devcontainer hh.DevContainer?
---@param context hh.BackendContext
---@return boolean? ok
---@return string? problem
local function set_up_workspace(sandbox, repo, devcontainer, context)
  local config = sandbox.room.config.sandbox
  context.progress("Copying the room's files in", true)
  local brought, cause = repo:copy_in(sandbox, context)
  if not brought then
    return nil, cause
  end
  if devcontainer then
    devcontainer:create()
  end
  for index, step in ipairs(config.setup) do
    local argv = type(step) == "string" and { "sh", "-c", step } or tables.join(step --[[@as string[] ]])
    local shown = text.brief(type(step) == "string" and step or table.concat(argv, " "), 100)
    context.progress("Set-up: " .. shown)
    local options = { user = step.user, timeout = SETUP_SECONDS }
    if sandbox.backend.accounts then -- these steps are there to work on the workspace, as root too
      options.env = { GIT_CONFIG_SYSTEM = sandbox.prefix .. "/gitconfig" }
    end
    local done, problem = command(sandbox, argv, options)
    if not done then
      return nil, ("sandbox.setup[%d] (%s) failed: %s"):format(index, shown, problem)
    end
  end
  return true
end

---All between a started instance and a sandbox that members may use.
---@param sandbox hh.Sandbox
---@param job { recipe: hh.Recipe, resume?: boolean, egress: hh.Egress, scripts: hh.Scripts, repo: hh.Repo, build?: hh.Build }
---@param context hh.BackendContext
---@return boolean? ok
---@return string? problem
function provision.prepare(sandbox, job, context)
  local instance, backend, recipe, egress = sandbox.instance, sandbox.backend, job.recipe, job.egress
  egress:reset({ mode = "none", mirrors = {} })
  local ok, problem = sandbox:connect()
  if not ok then
    return nil, problem
  end
  local rules = { mode = sandbox.network, sources = base_sources(sandbox) }
  -- A pristine image goes first, with a free way to its mirrors, so that its cached copy holds nothing of this room.
  if instance.provision and instance.pristine then
    local reuse = backend.prepared and " Later launches reuse the result." or ""
    local what = table.concat(tables.join({ "the toolchain" }, tables.map(recipe.programs, title)), " and ")
    context.notice("info", ("Installing %s, which takes a minute or so.%s"):format(what, reuse))
    egress:reset(tables.merge(rules, { provisioning = true }))
    if bootstrap(sandbox, recipe, context) and backend.prepared then
      local stamp = provision.stamp(recipe.digest, sandbox.room.config.sandbox.packages)
      sandbox:write(sandbox.prefix .. "/prepared", stamp, Sandbox.AS_ADMIN)
      backend.prepared(instance, context)
    end
    if instance.provisioned then
      instance.provisioned()
    end
  end
  egress:reset(rules)
  ok, problem = refresh(sandbox, job.scripts)
  if ok and instance.provision and not instance.pristine then
    bootstrap(sandbox, recipe, context)
    steward.prepare(sandbox) -- sudo may be new
  end
  if ok then
    job.repo.authors:attach(sandbox)
  end
  local devcontainer
  if ok and job.build and job.build.devcontainer then
    devcontainer, problem = DevContainer.enter(sandbox, job.build, context)
    ok = devcontainer ~= nil or nil
  end
  if ok and not (instance.resumed or job.resume) then
    ok, problem = set_up_workspace(sandbox, job.repo, devcontainer, context)
  end
  if ok and devcontainer then
    devcontainer:start()
  end
  return ok, problem
end

---The same for a fork, which has the room's network rules and needs none of the room file's set-up.
---@param sandbox hh.Sandbox
---@param job { recipe: hh.Recipe, scripts: hh.Scripts, fill?: fun(sandbox: hh.Sandbox): boolean?, string? }
---@param context hh.BackendContext
---@return boolean? ok
---@return string? problem
function provision.prepare_fork(sandbox, job, context)
  local ok, problem = sandbox:connect()
  if ok and job.fill then
    ok, problem = job.fill(sandbox)
  end
  if ok then
    ok, problem = refresh(sandbox, job.scripts)
  end
  if ok and sandbox.instance.provision and not job.fill then
    bootstrap(sandbox, job.recipe, context)
  end
  return ok, not ok and problem or nil
end

return provision
