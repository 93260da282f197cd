-- Decides which image a container starts from: a snapshot, a prepared image, or a base to prepare.
local Engine = require("backends.container.engine")
local Preparation = require("backends.container.preparation")
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local snapshot_too_new = require("hh.backend").snapshot_too_new
local store = require("backends.container.store")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local LOCAL_BASE = "localhost/hh-base"

local images = {}

---@class hh.Origin
---@field image string for the engine
---@field shown string for people
---@field config table the Config part of what `inspect` says of it; empty in a guess
---@field base string the id of the image that it descends from
---@field pristine boolean
---@field is_prepared? boolean it has today's helper, toolchain and agents' programs
---@field prepared_as? string the name of its prepared copy, which may not exist yet

---Waits until no other launch is making this image in this engine.
---@param engine hh.Engine
---@param name string
---@param context hh.BackendContext
---@return hh.Preparation
function images.await_turn(engine, name, context)
  local hosts = { os.getenv("DOCKER_HOST") or "", os.getenv("CONTAINER_HOST") or "" }
  -- A tunnel's address differs from one hh process to the next.
  local place = engine.remote and { engine.engine, engine.remote.name, name }
  local key = table.concat(place or tables.join(engine:command({ "image", "inspect", name }), hosts), " ")
  return Preparation.await(key, function()
    context.notice("info", "Waiting for another launch, which is preparing the same image.")
    context.progress("The other launch is still at work", true)
  end)
end

---Finds an image, or else has one launch make it.
---@param engine hh.Engine
---@param name string
---@param context hh.BackendContext
---@param make fun(engine: hh.Engine, context: hh.BackendContext, name: string): boolean?, string?
---@return table? image
---@return string? problem
local function provide(engine, name, context, make)
  local found = engine:inspect("image", name)
  if found then
    return found
  end
  local turn <close> = images.await_turn(engine, name, context)
  local made, problem = engine:inspect("image", name), nil ---@type any, string?
  if not made then
    made, problem = make(engine, context, name)
  end
  turn:finish()
  if not made then
    return nil, problem
  end
  return engine:inspect("image", name)
end

---@param engine hh.Engine
---@param context hh.BackendContext
---@param name string
---@return boolean? ok
---@return string? problem
local function pull(engine, context, name)
  context.notice("info", "Pulling " .. name)
  context.progress("Pulling " .. name, true)
  local layers, done, last = 0, 0, ""
  local function on_line(line)
    last = line
    -- Docker says when a layer starts and ends, and Podman only when it starts.
    layers = layers + ((line:find(": Pulling fs layer$") or line:find("^Copying blob sha256:")) and 1 or 0)
    done = done + (line:find(": Pull complete$") and 1 or 0)
    if layers > 0 then
      local count = (done > 0 and done .. " of " or "") .. text.count(layers, "layer")
      context.progress(("Pulling %s: %s"):format(name, count), done == 0)
    end
  end
  local sinks = { on_stdout = process.lines(on_line), on_stderr = process.lines(on_line) }
  local pulled, problem = engine:try({ "pull", name }, tables.merge(Engine.SLOW, sinks))
  if not pulled and tostring(problem):find("^exit code") then
    problem = text.brief(last:gsub("^Error: ", ""):gsub("%.$", ""), 500)
  end
  return pulled, problem
end

---@param engine hh.Engine
---@param context hh.BackendContext
---@return boolean? ok
---@return string? problem
local function build_base(engine, context)
  context.notice(
    "info",
    "Building hh-base from this machine's apt sources. That happens once, and takes a minute or two."
  )
  local lines, problem = process.follow({ paths.shipped("tools/base-image.sh"), "--arguments" }, context.progress)
  if not lines then
    return nil, ("cannot build hh-base: %s"):format(problem)
  end
  context.progress("Importing hh-base")
  local imported, cause = engine:try(text.matches(lines, "[^\n]+"), Engine.SLOW)
  if not imported then
    return nil, ("%s could not import hh-base: %s"):format(engine.engine, cause)
  end
  return true
end

---An image with no files.
---@param engine hh.Engine
---@param context hh.BackendContext
---@return table? image
---@return string? problem
function images.empty(engine, context)
  return provide(engine, "localhost/hh-empty", context, function(_, _, name)
    return engine:try({ "import", "-", name }, { stdin = ("\0"):rep(10240) })
  end)
end

---Finds the base image, and pulls or builds it if need be. One that the user named is never swapped.
---@param engine hh.Engine
---@param named string?
---@param context hh.BackendContext
---@return table? image
---@return string? problem
function images.base(engine, named, context)
  local short = (named or ""):gsub("^localhost/", ""):gsub(":latest$", "")
  if short == "hh-base" then
    return provide(engine, LOCAL_BASE, context, build_base)
  end
  local name = named or engine.image
  if not name:match("^%w[%w._/:@-]*$") then
    local refusal = "%q is not an image name. Try one like docker.io/library/debian:12, or hh-base."
    return nil, refusal:format(text.brief(name, 80))
  end
  if name:find("^localhost/") or name:find("^hh%-%l+:") then -- a registry's would be a stranger's
    local found = engine:inspect("image", name)
    return found, not found and ("%s has no image %s, and hh pulls no such name."):format(engine.engine, name) or nil
  end
  local found, problem = provide(engine, name, context, pull)
  if found then
    return found
  elseif named then
    local advice = "Check its full name, or use hh-base, which needs no registry."
    return nil, ("cannot get the image %s: %s. %s"):format(name, problem, advice)
  end
  local warning = "No image registry gives %s, so hh uses hh-base, a Debian image built here. (%s)"
  context.notice("warn", warning:format(name, text.brief(problem or "", 200)))
  return provide(engine, LOCAL_BASE, context, build_base)
end

---@param engine hh.Engine
---@param ... string what makes it what it is
---@return string
local function prepared_name(engine, ...)
  return engine.prefix .. "hh-prepared:" .. text.digest(table.concat({ ... }, " "), 8)
end

---A copy of an image that declares no volumes. The engine would mount those, and leave their files out
---of every snapshot.
---@param engine hh.Engine
---@param origin hh.Origin
---@param recipe string
---@return string? image
---@return string? problem
function images.without_volumes(engine, origin, recipe)
  local name = prepared_name(engine, origin.image, recipe, "without volumes")
  if engine:inspect("image", name) then
    return name
  end
  local id, problem
  local _ <close> = fiber.defer(function()
    if id then
      engine:remove(text.trim(id))
    end
  end)
  local create = { "create", "--pull=never", "--network", "none", "--entrypoint", "none", origin.image }
  id, problem = fiber.shield(engine.run, engine, create)
  if not id then
    return nil, problem
  end
  local labels = { ["hh.base"] = origin.base, ["hh.recipe"] = recipe }
  local made, cause = store.commit(engine, text.trim(id), name, labels, "flat")
  if not made then
    return nil, cause
  end
  return name
end

---@param engine hh.Engine
---@param spec hh.SandboxSpec
---@param id string the base's
---@return string the name of its copy that is prepared for this room
local function prepared_for(engine, spec, id)
  -- An image keeps some of its container's flags, such as --env, which must not reach another room.
  local particulars = tables.join(spec.packages, engine.options.run_flags or {})
  return prepared_name(engine, id, spec.recipe, table.unpack(particulars))
end

---@param engine hh.Engine
---@param spec hh.SandboxSpec
---@return string path of the file with the id that its image had at the last launch
local function last_id_file(engine, spec)
  local key = table.concat({ engine.engine, engine.remote and engine.remote.name or "", spec.image or "" }, " ")
  return paths.cache("bases", text.digest(key, 8))
end

---What `choose` will give, if the image is still that of the last launch. It does not ask the engine.
---@param engine hh.Engine
---@param spec hh.SandboxSpec
---@return hh.Origin?
function images.guess(engine, spec)
  local id = not spec.snapshot and (fs.read(last_id_file(engine, spec)) or ""):match("^[%w:]+$")
  if id then
    local prepared_as = prepared_for(engine, spec, id)
    return { image = id, shown = id, config = {}, base = id, pristine = true, prepared_as = prepared_as }
  end
end

---@param engine hh.Engine
---@param spec hh.SandboxSpec
---@param context hh.BackendContext
---@return hh.Origin?
---@return string? problem
function images.choose(engine, spec, context)
  local image, problem
  if spec.snapshot then
    image, problem = engine:inspect("image", store.snapshot(engine, spec.snapshot.label))
  else
    image, problem = images.base(engine, spec.image, context)
  end
  if not image then
    return nil, problem
  end
  local labels = image.Config.Labels
  local shown = spec.snapshot and spec.snapshot.label or spec.image or "the image"
  problem = snapshot_too_new({ label = shown, format = math.tointeger(tonumber(labels["hh.format"])) or 0 })
  if problem then
    return nil, problem
  end
  -- Whatever it is called now, an image with hh's labels has been a sandbox.
  local pristine = not (spec.snapshot or labels["hh.base"] or labels["hh.format"])
  local origin = {
    image = image.Id,
    shown = shown,
    config = image.Config,
    base = (labels["hh.base"] or image.Id):match("[%w:]*"),
    pristine = pristine,
  }
  if pristine then
    origin.prepared_as = prepared_for(engine, spec, image.Id)
  end
  local file, id = last_id_file(engine, spec), pristine and image.Id or ""
  if not spec.snapshot and (fs.read(file) or "") ~= id then
    fs.write(file, id)
  end
  return origin
end

return images
