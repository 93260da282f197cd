-- Starts a room's container, or the one of that name which is there already. A container gets no mount of any
-- kind, and no network interface unless the room asks for an open one.
local build = require("backends.container.build")
local fiber = require("hh.async.fiber")
local forks = require("backends.container.forks")
local images = require("backends.container.images")
local limits = require("backends.container.limits")
local owners = require("backends.container.owners")
local ownership = require("hh.backend").ownership
local prune = require("backends.container.prune")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

---@class hh.ContainerInstance: hh.Instance
---@field id string
---@field pod? string
---@field prepared_as? string the image to cache it as
---@field recipe? string
---@field has_other_lock? boolean a script or another release made it, whose lock each start must take too
---@field is_fork? boolean
---@field has_fork_base? boolean

---@param engine hh.Engine
---@param spec hh.SandboxSpec
---@param origin hh.Origin
---@param dropped string[] the limits to go without
---@return string[]
local function creation_flags(engine, spec, origin, dropped)
  return tables.join(
    { "--name", spec.name, "--hostname", (spec.name:gsub("[_.]", "-")) },
    { "--pull=never", "--user", "0:0", "--workdir", "/" },
    owners.flags(spec),
    { "--label", "hh.network=" .. spec.network, "--label", "hh.base=" .. origin.base },
    limits.flags(spec.limits, dropped),
    spec.network == "open" and (engine.open_flags or {}) or { "--network", "none" },
    engine.run_flags,
    engine.options.run_flags or {},
    { "--rm=false" }, -- or a stop would delete it
    { "--no-healthcheck", "--entrypoint", engine.HELPER, origin.image, "init" }
  )
end

---@param config table the Config part of what `inspect` gives
---@return table<string, string> the variables that the image sets
local function image_variables(config)
  local variables = {}
  for _, entry in ipairs(config.Env) do
    local name, value = entry:match("^([%w_]+)=(.+)$")
    if name and name ~= "TERM" and name ~= "HOSTNAME" then
      variables[name] = value
    end
  end
  return variables
end

---Starts a container that slept or that a crash left, with its files and without its processes.
---@param engine hh.Engine
---@param spec hh.SandboxSpec
---@param found table what `inspect` says of it
---@param context hh.BackendContext
---@return hh.ContainerInstance?
---@return string? problem
local function take_over(engine, spec, found, context)
  local labels, lock, machine = found.Config.Labels, owners.marks(found)
  if not lock then
    local refusal = "%s has a container named %s that hh did not make for you. Remove it, or rename the room."
    return nil, refusal:format(engine.engine, spec.name)
  end
  local is_local = ownership.state(lock, machine) ~= "elsewhere"
  if is_local and owners.linked(engine, found) then
    local refusal = "another open room is using %s, perhaps on another machine. Give this one another name. If "
      .. "there is no such room, run `%s stop %s` and try again."
    return nil, refusal:format(spec.name, engine.engine, spec.name)
  elseif is_local and (labels["hh.network"] == "open") ~= (spec.network == "open") then
    local refusal = "%s is there already, with its files and another network mode. Start it with /sbx %s %s."
    return nil, refusal:format(spec.name, engine.engine, labels["hh.network"])
  end
  local adopted, refusal = ownership.adopt(spec, lock, context, machine)
  if not adopted then
    return nil, refusal
  end
  local status = found.State.Status
  local is_idle = spec.prepared
    and prune.idles(engine)
    and (status == "running" or status == "paused" and engine:try({ "unpause", found.Id }))
  if not (is_idle or status == "exited" or status == "created") then
    engine:stop(found.Id)
  end
  local is_prepared = spec.prepared and engine:try({ "start", found.Id })
  if not is_prepared then
    local started, problem = engine:start_with_helper(found.Id)
    if not started then
      return nil, ("cannot start %s again: %s."):format(spec.name, problem)
    end
  end
  return {
    id = found.Id,
    pod = labels["hh.pod"],
    base = labels["hh.base"],
    resumed = true,
    has_other_lock = lock ~= spec.lock,
    made = { network = labels["hh.network"] },
    provision = not is_prepared,
    env = image_variables(found.Config),
    labels = labels,
  }
end

---@param engine hh.Engine
---@param spec hh.SandboxSpec
---@param origin hh.Origin
---@param dropped string[] the limits to go without
---@return hh.ContainerInstance?
---@return string? cause
local function try_to_create(engine, spec, origin, dropped)
  local instance, attempt = nil, text.token(8)
  local pod = prune.pod_for(engine, spec)
  local _ <close> = fiber.defer(function()
    local left = not instance and engine:inspect("container", spec.name)
    if left and left.Config.Labels["hh.attempt"] == attempt then -- another machine may have taken the name
      engine:remove(left.Id)
    end
    prune.release(engine, not instance and pod or nil)
  end)
  local sheltered, problem = fiber.shield(prune.shelter, engine, spec, pod)
  if not sheltered then
    return nil, problem
  end
  -- An engine that is interrupted halfway may still make the container, after we have looked for it.
  local verb = origin.is_prepared and { "run", "--detach" } or { "create" }
  local flags = tables.join(sheltered, creation_flags(engine, spec, origin, dropped))
  local id, said = fiber.shield(engine.run, engine, tables.join(verb, { "--label", "hh.attempt=" .. attempt }, flags))
  local started, cause = id, said
  if id and not origin.is_prepared then
    started, cause = engine:start_with_helper(spec.name)
  end
  if not (id and started) then
    return nil, cause
  end
  instance = {
    id = text.trim(id),
    pod = pod,
    base = origin.base,
    pristine = origin.pristine,
    provision = not origin.is_prepared,
    prepared_as = origin.prepared_as,
    recipe = spec.recipe,
    ignored = limits.ignored(engine, text.trim(id), said or "", spec.limits, dropped),
  }
  return instance
end

---Makes and starts a container, without those limits that would keep it from starting.
---@param engine hh.Engine
---@param spec hh.SandboxSpec
---@param origin hh.Origin
---@return hh.ContainerInstance?
---@return string? problem
local function create(engine, spec, origin)
  local dropped = {}
  while true do
    local instance, cause = try_to_create(engine, spec, origin, dropped)
    if instance then
      return instance
    end
    local refused = limits.refused(tostring(cause), spec.limits, dropped)
    if not refused[1] then
      return nil, ("%s could not start %s: %s. `hh doctor` may say why."):format(engine.engine, origin.shown, cause)
    end
    dropped = tables.join(dropped, refused)
  end
end

---@param engine hh.Engine
---@param spec hh.SandboxSpec
---@param origin hh.Origin
---@param context hh.BackendContext
---@return hh.ContainerInstance?
---@return string? problem
local function create_unprepared(engine, spec, origin, context)
  if next(origin.config.Volumes) then
    context.progress("Copying the image without its volumes")
    local copy, problem = images.without_volumes(engine, origin, spec.recipe)
    if not copy then
      return nil, problem
    end
    origin.image = copy
  end
  return create(engine, spec, origin)
end

---@param origin hh.Origin
---@return hh.Origin
local function prepared(origin)
  return tables.merge(origin, { image = origin.prepared_as, is_prepared = true })
end

---Starts from an image that is still to be prepared, unless another launch prepares it first.
---@param engine hh.Engine
---@param spec hh.SandboxSpec
---@param origin hh.Origin
---@param context hh.BackendContext
---@return hh.ContainerInstance?
---@return string? problem
local function create_in_turn(engine, spec, origin, context)
  if not origin.prepared_as then
    return create_unprepared(engine, spec, origin, context)
  end
  local turn = images.await_turn(engine, origin.prepared_as, context)
  if engine:inspect("image", origin.prepared_as) then
    turn:finish()
    return create(engine, spec, prepared(origin))
  end
  local instance, problem = create_unprepared(engine, spec, origin, context)
  if not instance then
    turn:close()
    return nil, problem
  end
  function instance.provisioned()
    turn:finish()
  end
  return instance
end

---Chooses the image, and tries its prepared copy. Mostly that exists, the container's name is free, and the image is
---the last launch's. So the try comes first, while the engine is still being asked about the image.
---@param engine hh.Engine
---@param spec hh.SandboxSpec
---@param context hh.BackendContext
---@return hh.ContainerInstance?
---@return hh.Origin?
---@return string? problem with the image
local function try_prepared(engine, spec, context)
  local guess = images.guess(engine, spec)
  local choosing <close> = fiber.spawn(images.choose, engine, spec, context)
  local early, is_right = guess and create(engine, spec, prepared(guess)), false
  local origin, problem
  do
    local _ <close> = fiber.defer(function()
      if early and not is_right then
        engine:remove(early.id)
        prune.release(engine, early.pod)
      end
    end)
    origin, problem = choosing:join()
    is_right = guess ~= nil and origin ~= nil and origin.prepared_as == guess.prepared_as
  end
  if is_right then
    return early, origin
  end
  return origin and origin.prepared_as and create(engine, spec, prepared(origin)), origin, problem
end

---@param engine hh.Engine
---@param spec hh.SandboxSpec
---@return hh.ContainerInstance?
---@return string? problem
local function create_fork(engine, spec)
  local base = spec.fork --[[@as hh.ContainerForkBase]]
  local instance
  local _ <close> = fiber.defer(function()
    return not instance and forks.release(engine, spec.name)
  end)
  local describing <close> = fiber.spawn(engine.inspect, engine, "image", base.image)
  local claimed, problem = fiber.shield(forks.claim, engine, spec.name, base.image)
  local image = claimed and describing:join()
  if not image then
    return nil, problem or "its image is gone"
  end
  local origin = { image = base.image, shown = "the fork", base = base.base, config = image.Config, is_prepared = true }
  instance, problem = create(engine, spec, origin --[[@as hh.Origin]])
  return instance and tables.merge(instance, { env = image_variables(image.Config) }), problem
end

---@param engine hh.Engine
---@param spec hh.SandboxSpec
---@param context hh.BackendContext
---@return hh.ContainerInstance?
---@return string? problem
local function find_or_create(engine, spec, context)
  local there = (spec.wake or spec.build) and engine:inspect("container", spec.name)
  if there then
    return take_over(engine, spec, there, context)
  elseif spec.fork then
    return create_fork(engine, spec)
  elseif spec.build then
    local image, problem = build.image(engine, spec, context)
    if not image then
      return nil, problem
    end
    spec = tables.merge(spec, { image = image })
  end
  local instance, origin, problem = try_prepared(engine, spec, context)
  local found = not instance and engine:inspect("container", spec.name)
  if found then
    return take_over(engine, spec, found, context)
  elseif origin and not instance then
    instance, problem = create_in_turn(engine, spec, origin, context)
  end
  if not (instance and origin) then
    return nil, problem
  end
  local config = origin.config
  instance.env, instance.labels, instance.user = image_variables(config), config.Labels, config.User
  return instance
end

---The usual waking, with no `inspect`. The memo names the very container that this room stopped, and on this
---machine's own engine the room's lock has kept every other hh out of it.
---@param engine hh.Engine
---@param spec hh.SandboxSpec
---@return hh.ContainerInstance?
local function wake_from_memo(engine, spec)
  local may_be_shared = engine.remote or engine.options.engine_flags or os.getenv("CONTAINER_HOST")
  local memo = spec.prepared and not (may_be_shared or prune.idles(engine)) and spec.memo
  if memo and memo.lock == spec.lock and memo.network == spec.network and engine:try({ "start", memo.id }) then
    return { id = memo.id, pod = memo.pod, base = memo.base, env = memo.env, labels = memo.labels, resumed = true }
  end
end

---@param engine hh.Engine
---@param spec hh.SandboxSpec
---@param context hh.BackendContext
---@return hh.ContainerInstance?
---@return string? problem
return function(engine, spec, context)
  local instance, problem = wake_from_memo(engine, spec), nil
  if not instance then
    instance, problem = find_or_create(engine, spec, context)
  end
  if instance and not instance.has_other_lock then
    instance.memo = { lock = spec.lock, network = spec.network }
    for _, field in ipairs({ "id", "pod", "base", "env", "labels" }) do
      instance.memo[field] = instance[field]
    end
  end
  return instance, problem
end
