-- From a request for a sandbox to a running instance: the checks, and what the backend is asked for.
local build = require("hh.sandbox.image.build")
local log = require("hh.util.log")
local ownership = require("hh.sandbox.ownership")
local paths = require("hh.util.paths")
local provision = require("hh.sandbox.image.provision")
local tables = require("hh.util.tables")

local debug = log.new("broker")

local DEFAULT_LIMITS = { memory = "4g", processes = 2048, files = 16384 }

---@class hh.LaunchRequest
---@field backend string
---@field image? string
---@field build? string the file that `sandbox.build` names
---@field network? hh.Network by default the room file's, else the backend's
---@field snapshot? hh.Snapshot
---@field fork? hh.ForkBase
---@field resume? boolean the snapshot is work in progress, so the room file's files and set-up are left out
---@field bare? boolean only its image is wanted, so a dev container's commands are left out too
---@field packages? string[] beside the room file's
---@field desktop? boolean start one, once it is ready
---@field name? string for the spec; hh-ROOM by default
---@field lock? string likewise; that of the room's name by default
---@field may_sleep? boolean
---@field wake? boolean it is there already
---@field recipe? string what it was provisioned with, if it was then stopped cleanly
---@field memo? table its instance's
---@field bound? hh.Backend the backend that reaches it, in place of the room's
---@field on_new? fun() is called as soon as the backend has made a sandbox, and not resumed one
---@field accept? fun(sandbox: hh.Sandbox): string? runs before anyone has access. A problem ends the launch

---A request that has been checked.
---@class hh.LaunchPlan
---@field kind string the backend's name
---@field backend hh.Backend as it is now; a later edit to its file waits for the next launch
---@field network hh.Network
---@field limits hh.Limits

local launch = {}

---Checks that a launch could be tried, without touching anything.
---@param config hh.SandboxOptions the room file's
---@param request hh.LaunchRequest
---@param backend hh.Backend the one that it names
---@return hh.LaunchPlan?
---@return string? problem
function launch.plan(config, request, backend)
  local network = request.network or config.network or backend.networks[1]
  if not tables.find(backend.networks, network) then
    local refusal = "The %s backend cannot enforce the network mode %q; it offers %s. Ask for that, or use podman."
    return nil, refusal:format(request.backend, network, table.concat(backend.networks, " or "))
  end
  local limits = tables.merge(DEFAULT_LIMITS, config.limits)
  return { kind = request.backend, backend = backend, network = network, limits = limits }
end

---@param request hh.LaunchRequest
---@param plan hh.LaunchPlan
---@return hh.Build?
---@return string? problem
local function build_for(request, plan)
  if not request.build then
    return nil
  elseif not (plan.backend.builds or request.image or request.snapshot) then
    return nil, ("the %s backend cannot build an image, which sandbox.build needs. Use podman."):format(plan.kind)
  end
  return build.read(request.build)
end

---Has the backend start an instance, which is still to be provisioned. From then on it is the caller's to remove.
---@param room hh.Room
---@param request hh.LaunchRequest
---@param plan hh.LaunchPlan
---@param context hh.BackendContext
---@return { instance: hh.Instance, recipe: hh.Recipe, stamp: string, build?: hh.Build }?
---@return string? problem
function launch.start(room, request, plan, context)
  local config, backend = room.config.sandbox, plan.backend
  local wanted, unbuildable = build_for(request, plan)
  if unbuildable then
    return nil, unbuildable
  elseif wanted then
    wanted.private = config.build_private
  end
  local recipe, problem = provision.recipe()
  if not recipe then
    return nil, problem
  elseif backend.check then
    local usable, cause = backend.check(context)
    if not usable then
      return nil, cause
    end
  end
  recipe.extra = tables.join(config.packages, request.packages or {})
  local stamp, snapshot = provision.stamp(recipe.digest, recipe.extra), request.snapshot
  debug("starting %s, network %s", plan.kind, plan.network)
  local instance, cause = backend.start({
    name = request.name or ("hh-" .. ownership.handle(room.name)),
    room = room.name,
    lock = request.lock or paths.lock(room.name),
    may_sleep = request.may_sleep,
    wake = request.wake,
    prepared = request.recipe == stamp,
    memo = request.memo,
    image = request.image,
    build = not (request.image or request.snapshot) and wanted or nil,
    snapshot = snapshot and tables.merge(snapshot, { label = snapshot.key }),
    fork = request.fork,
    network = plan.network,
    limits = plan.limits,
    recipe = recipe.digest,
    packages = recipe.extra,
    options = plan.kind == config.backend and config.options or nil,
  }, context)
  return instance and { instance = instance, recipe = recipe, stamp = stamp, build = wanted }, cause
end

return launch
