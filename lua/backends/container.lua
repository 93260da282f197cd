-- The one backend for Podman and Docker, made from what differs between them. container/ has its parts.
local Engine = require("backends.container.engine")
local Remote = require("backends.container.remote")
local forks = require("backends.container.forks")
local owners = require("backends.container.owners")
local prune = require("backends.container.prune")
local schema = require("hh.backend").schema
local start = require("backends.container.start")
local store = require("backends.container.store")
local tables = require("hh.util.tables")

local OPTIONS = { engine_flags = schema.list(schema.string), run_flags = schema.list(schema.string) }

local container = {}

---@class hh.ContainerBackend: hh.Backend
---@field engine hh.Engine

---@param engine hh.Engine
---@return table the part of a backend that deals with images
local function snapshot_functions(engine)
  local backend = { examine = store.examine }
  for _, name in ipairs({ "snapshots", "forget", "import" }) do
    backend[name] = function(...)
      return store[name](engine, ...)
    end
  end

  function backend.litter(recipe)
    local found, problem = store.litter(engine, recipe)
    return found and tables.join(forks.litter(engine), prune.litter(engine), found), problem
  end

  function backend.fork_base(instance, mark)
    return forks.base(engine, instance, mark)
  end

  function backend.still_base(instance, name)
    return forks.commit(engine, instance, name)
  end

  function backend.drop_fork_base(instance)
    return instance.has_fork_base and forks.release(engine, instance.name)
  end

  function backend.release_fork(name)
    forks.release(engine, name)
  end

  function backend.save(instance, snapshot)
    local name = store.snapshot(engine, snapshot.label)
    return store.commit(engine, instance.id, name, { ["hh.format"] = snapshot.format })
  end

  function backend.export(label, path)
    return engine:try({ "save", "--output", path, store.snapshot(engine, label) }, Engine.SLOW)
  end

  function backend.push(instance, name)
    return store.push(engine, instance.prepared_as, name)
  end

  function backend.prepared(instance, context)
    context.progress("Saving the prepared image")
    local saved, problem = store.commit(engine, instance.id, instance.prepared_as, { ["hh.recipe"] = instance.recipe })
    if not saved then
      context.notice("warn", ("The prepared image was not saved, so the next launch is slow too: %s"):format(problem))
    end
  end
  return backend
end

---@param engine hh.Engine
---@return table all of a backend's functions that run the engine
local function engine_functions(engine)
  local backend = snapshot_functions(engine)

  function backend.check(context)
    if not engine:installed() then
      return nil, engine.missing
    elseif engine.remote then
      return engine.remote:check(engine)
    elseif engine.check then
      return engine:check(context)
    end
    return true
  end

  function backend.start(spec, context)
    local instance, problem = start(engine, spec, context)
    if instance then
      instance.name, instance.gateway, instance.is_fork = spec.name, engine.gateway, spec.fork ~= nil
    end
    return instance, problem
  end

  backend.passes_fds = engine.fds_flag ~= nil and not engine.remote
  function backend.exec(name, argv, fds)
    local passing = { fds and ("%s=%d"):format(engine.fds_flag, fds) }
    return engine:command(tables.join({ "exec", "-i" }, engine.exec_flags or {}, passing, { name }, argv))
  end

  function backend.stop(instance)
    local removed, problem = engine:remove(instance.id)
    prune.release(engine, removed and instance.pod or nil)
    if removed and instance.is_fork then
      forks.release(engine, instance.name)
    end
    return removed, problem
  end

  function backend.sleep(name)
    local stopped, problem = engine:stop(name)
    if stopped then
      prune.rest(engine, name)
    end
    return stopped, problem
  end

  function backend.size(name)
    local format = '--format={{json .SizeRw}} {{index .Config.Labels "hh.fork"}}'
    local said = engine:run({ "container", "inspect", "--size", format, name }) or ""
    local bytes = math.tointeger(tonumber(said:match("^%d+") or ""))
    return bytes and bytes + (said:find(" yes") and forks.share(engine, name) or 0)
  end

  function backend.processes(name)
    return engine:processes(name, true)
  end

  function backend.pause(name)
    return engine:try({ "pause", name })
  end

  function backend.paused(name)
    local found = engine:inspect("container", name)
    return found ~= nil and found.State.Status == "paused"
  end

  function backend.resume(name)
    return engine:try({ "unpause", name })
  end

  function backend.instances()
    return owners.list(engine)
  end

  return backend
end

---@param differences hh.EngineOptions
---@return hh.ContainerBackend
function container.backend(differences)
  local engine = Engine.new(differences)
  local functions = engine_functions(engine)
  local backend = tables.merge(functions, {
    engine = engine,
    isolation = "container",
    networks = { "allowlist", "none", "open" },
    accounts = true,
    builds = true,
    limits = { "memory", "cpus", "processes", "files" },
  })

  ---@param options table
  ---@param derived? table this backend, or a user's that is built on it
  function backend.configure(options, derived)
    derived = derived or backend
    local problems = schema.check(schema.record(tables.merge(OPTIONS, Remote.rules(engine))), options, engine.engine)
    if problems then
      return nil, problems
    elseif options.host and options.connection then
      return nil, "`host` and `connection` each name an engine. Leave one out."
    elseif options.ssh_flags and not (options.host or options.connection) then
      return nil, "`ssh_flags` are for an engine elsewhere. Name it with `host`."
    elseif next(options) == nil then
      return derived
    end
    for _, name in ipairs(tables.keys(functions)) do
      if derived[name] ~= functions[name] then
        local refusal = "this backend has its own `%s`, which would not follow them. Give it a `configure` too."
        return nil, refusal:format(name)
      end
    end
    local bound = Engine.new(engine, options)
    local place = tables.merge(options)
    place.run_flags = nil
    return tables.merge(backend, derived, engine_functions(bound), { engine = bound, place = next(place) and place })
  end

  return backend --[[@as hh.ContainerBackend]]
end

return container
