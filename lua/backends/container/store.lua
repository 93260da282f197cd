-- The images that hh makes from containers: snapshots and prepared images. Each is built under a draft's
-- name, and gets its real one only when it is whole.
local Engine = require("backends.container.engine")
local claim_draft = require("hh.backend").claim_draft
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local json = require("hh.util.json")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local MANIFEST_BYTES = 4 * 1024 * 1024

local store = {}

store.MOST_LAYERS = 100 -- each save adds one, and Docker cannot run more than 125

---@param engine hh.Engine
---@param label string
---@return string
function store.snapshot(engine, label)
  return engine.prefix .. "hh-snap:" .. label
end

---Copies a container's files into an image of one layer, which declares no volumes.
---@param engine hh.Engine
---@param container table what `inspect` says of it
---@param changes string[] flags
---@param name string
---@param tar string a path for the files on their way
---@return boolean? ok
---@return string? problem
local function flatten(engine, container, changes, name, tar)
  for _, entry in ipairs(container.Config.Env) do
    local variable, value = entry:match("^([%w_]+)=([^%c]+)$")
    if variable then
      changes = tables.join(changes, { "--change", ("ENV %s=%s"):format(variable, (engine.quote or tostring)(value)) })
    end
  end
  local ok, problem = engine:try({ "export", "--output", tar, container.Id }, Engine.SLOW)
  if not ok then
    return nil, problem
  end
  return engine:try(tables.join({ "import" }, changes, { tar, name }), Engine.SLOW)
end

---Moves a name to an image, and drops the image that had it unless something still needs that.
---@param engine hh.Engine
---@param image string
---@param name string
---@param earlier table? what `inspect` said of that name
---@return boolean? ok
---@return string? problem
local function rename(engine, image, name, earlier)
  local ok, problem = engine:try({ "tag", image, name })
  earlier = ok and earlier and engine:inspect("image", earlier.Id) or nil
  if earlier and not earlier.RepoTags[1] then
    engine:run({ "rmi", earlier.Id })
  end
  return ok, problem
end

---Saves a container as an image.
---@param engine hh.Engine
---@param id string
---@param name string
---@param labels table<string, string|integer> plain words only
---@param how? "flat"|"running" in one layer; or without pausing it
---@return boolean? ok
---@return string? problem
function store.commit(engine, id, name, labels, how)
  local container, problem = engine:inspect("container", id)
  if not container then
    return nil, problem
  end
  -- Without its lock, a container that a user makes from the image is never taken for hh's own.
  local unowned = { ["hh.lock"] = '""', ["hh.machine"] = '""' }
  local changes, all = {}, tables.merge({ ["hh.base"] = container.Config.Labels["hh.base"] }, unowned, labels)
  for _, key in ipairs(tables.keys(all)) do
    changes = tables.join(changes, { "--change", ("LABEL %s=%s"):format(key, all[key]) })
  end
  local draft = ("%shh-draft:%s"):format(engine.prefix, container.Id:sub(1, 12) .. "-" .. text.token(4))
  -- Podman would leave its own temporary files behind if it is interrupted.
  local staging <close> = claim_draft(paths.resolve(os.getenv("TMPDIR") or "/var/tmp") .. "/hh-")
  local made, cause = fs.mkdir(staging.path)
  if not made then
    return nil, cause
  end
  local _ <close> = fiber.defer(function()
    engine:run({ "rmi", "--no-prune", draft })
  end)
  local parent = engine:inspect("image", container.Image)
  local ok
  if how == "flat" or parent and #parent.RootFS.Layers >= store.MOST_LAYERS then
    ok, problem = flatten(engine, container, changes, draft, staging.path .. "/files.tar")
  else
    local options = tables.merge(Engine.SLOW, { env = { TMPDIR = staging.path } })
    local function commit(pauses)
      return engine:try(tables.join({ "commit", "--pause=" .. tostring(pauses) }, changes, { id, draft }), options)
    end
    ok, problem = commit(how ~= "running")
    if not ok and text.fits(tostring(problem), { "cgroup", "pausing container" }) then -- none can, without a cgroup
      ok, problem = commit(false)
    end
  end
  if not ok then
    return nil, problem
  end
  return fiber.shield(rename, engine, draft, name, (engine:inspect("image", name)))
end

---Sends a prepared image to a registry.
---@param engine hh.Engine
---@param image string?
---@param name string
---@return string? exact its name with its digest
---@return string? problem
function store.push(engine, image, name)
  if not (image and engine:inspect("image", image)) then
    return nil,
      "there is no prepared image. One is made only from an image that was never a sandbox, and only if all installs"
  end
  local tagged, problem = engine:try({ "tag", image, name })
  if not tagged then
    return nil, problem
  end
  local folder <close> = fs.scratch()
  local _ <close> = fiber.defer(function()
    engine:run({ "rmi", "--no-prune", name })
  end)
  local file = folder.path .. "/digest" -- Docker prints it
  local flags = { engine.engine == "podman" and "--digestfile=" .. file or nil }
  local output, cause = engine:run(tables.join({ "push" }, flags, { name }), Engine.SLOW)
  if not output then
    return nil, cause
  end
  local digest = (fs.read(file) or output):match("sha256:%x+")
  return digest and ("%s@%s"):format(name, digest) or name
end

---@param label string
---@param labels any
---@param created any
---@return hh.Snapshot?
local function describe(label, labels, created)
  local format = type(labels) == "table" and math.tointeger(tonumber(labels["hh.format"]))
  if format then
    return { label = label, format = format, created = type(created) == "string" and created or nil }
  end
end

---@param engine hh.Engine
---@return hh.Snapshot[]?
---@return string? problem
function store.snapshots(engine)
  local images, problem = engine:labelled("image", "hh.format")
  local found, stem = {}, store.snapshot(engine, "")
  for _, image in ipairs(images or {}) do
    for _, tag in ipairs(image.RepoTags) do
      local snapshot = tag:sub(1, #stem) == stem and describe(tag:sub(#stem + 1), image.Config.Labels, image.Created)
      if snapshot then
        table.insert(found, tables.merge(snapshot, { bytes = image.Size }))
      end
    end
  end
  return images and found, problem
end

---@param engine hh.Engine
---@param label string
---@return boolean? ok
---@return string? problem
function store.forget(engine, label)
  -- An image that a sandbox runs on cannot lose its last name, so it keeps a draft's until `hh clean`.
  local name, draft = store.snapshot(engine, label), ("%shh-draft:%s"):format(engine.prefix, text.token(8))
  engine:run({ "tag", name, draft })
  local _ <close> = fiber.defer(function()
    engine:run({ "rmi", draft })
  end)
  return engine:try({ "rmi", name })
end

---@param path string a tar
---@param member string
---@return table?
local function read_json(path, member)
  local argv = { "tar", "--extract", "--to-stdout", "--force-local", "--file", path, "--", member }
  local value = json.decode(process.output(argv, { limit = MANIFEST_BYTES }) or "")
  return type(value) == "table" and value or nil
end

---@param name any
---@return string? label
local function label_in(name)
  return type(name) == "string"
      and name:gsub("^localhost/", ""):gsub("^docker%.io/library/", ""):match("^hh%-snap:(.+)$")
    or nil
end

---Reads a tar's description. An engine would give its images whatever names the tar lists, hh-base
---included, so it must hold one snapshot and nothing else.
---@param path string
---@return hh.Snapshot?
---@return string? problem
function store.examine(path)
  local manifest = read_json(path, "manifest.json")
  local image = manifest and #manifest == 1 and type(manifest[1]) == "table" and manifest[1]
  if not manifest then
    return nil, fs.exists(path) and "it is damaged, or holds no image" or "there is no such file"
  end
  local label = image and #(tables.typed(image, "table", "RepoTags") or {}) == 1 and label_in(image.RepoTags[1])
  local index = read_json(path, "index.json") -- newer engines write this too, and prefer it
  if label and index then
    local ok, named = pcall(function()
      return #index.manifests == 1 and index.manifests[1].annotations["io.containerd.image.name"]
    end)
    label = ok and label_in(named) == label and label
  end
  local config = label and image and read_json(path, tostring(image.Config))
  local snapshot = label
    and config
    and type(config.config) == "table"
    and describe(label, config.config.Labels, config.created)
  if not snapshot then
    return nil, "it holds other images than one hh-snap"
  end
  return snapshot
end

---@param engine hh.Engine
---@param path string
---@param label string
---@return boolean? ok
---@return string? problem
function store.import(engine, path, label)
  local name = store.snapshot(engine, label)
  local earlier = engine:inspect("image", name)
  local output, problem = engine:run({ "load", "--quiet", "--input", path }, Engine.SLOW)
  local loaded = output and output:match("Loaded image[^:]*: (%S+)")
  if not loaded then
    return nil, not output and problem or "the engine found no image in it"
  end
  -- The other engine spells the name with or without "localhost/".
  local ok, cause = rename(engine, loaded, name, earlier)
  if ok and loaded ~= name then
    engine:run({ "rmi", loaded })
  end
  return ok, cause
end

---@param engine hh.Engine
---@param labels table<string, string> a prepared image's
---@return boolean whether it comes from a `sandbox.build` that has been built again since
local function is_superseded(engine, labels)
  local base = labels["hh.built"] and engine:inspect("image", labels["hh.base"])
  return base and not base.RepoTags[1] or false
end

---Drafts, and prepared images of another recipe or an earlier build, that no sandbox uses.
---@param engine hh.Engine
---@param recipe string
---@return hh.Litter[]?
---@return string? problem
function store.litter(engine, recipe)
  local containers, problem = engine:labelled("container", "hh.base")
  local images = containers and engine:labelled("image", "hh.base")
  local used, found = {}, {}
  for _, container in ipairs(containers or {}) do
    used[container.Image], used[container.Id:sub(1, 12)] = true, true
  end
  for _, image in ipairs(images or {}) do
    for _, tag in ipairs(not used[image.Id] and image.RepoTags or {}) do
      local kind, suffix = tag:gsub("^localhost/", ""):match("^hh%-(%l+):(%x+)")
      local superseded = kind == "prepared" and is_superseded(engine, image.Config.Labels)
      local outdated = kind == "prepared" and image.Config.Labels["hh.recipe"] ~= recipe
      if kind == "draft" and not used[suffix] or outdated or superseded then
        found[#found + 1] = {
          name = ("the %s image %s"):format(engine.engine, tag),
          remove = function()
            return engine:try(superseded and { "rmi", tag } or { "rmi", "--no-prune", tag })
          end,
        }
      end
    end
  end
  return images and found, problem
end

return store
