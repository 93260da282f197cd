-- Kubernetes: each sandbox is a pod, reached through kubectl and your own kubeconfig. Its parts are in kubernetes/.
--
-- Scheduling is the cluster's job, so there is no operator and no API client: kubectl brings every way of logging in,
-- and its `exec` carries the link without the pod's network. A pod ends itself once it has seen no `exec` for `keep`,
-- since nothing else of hh's is in the cluster to do it.
local Cluster = require("backends.kubernetes.cluster")
local Pod = require("backends.kubernetes.pod")
local doctor = require("backends.kubernetes.doctor")
local fiber = require("hh.async.fiber")
local launch = require("backends.kubernetes.launch")
local manifest = require("backends.kubernetes.manifest")
local ownership = require("hh.backend").ownership
local paths = require("hh.util.paths")
local places = require("hh.backend").places
local pushed_image = require("hh.backend").pushed_image
local schema = require("hh.backend").schema
local snapshots = require("backends.kubernetes.snapshots")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local IMAGE = "docker.io/kalilinux/kali-rolling"
local DEFAULTS = { wait = "2m", keep = "24h" }

---A room file's `sandbox.options`.
---@class hh.KubernetesOptions: hh.ClusterPlace
---@field runtime_class? string
---@field node_selector? table<string, string>
---@field pull_secret? string
---@field wait string for a pod to start
---@field keep string how long a pod outlives its hh
---@field manifest? fun(pod: table): table? changes the pod's manifest, or returns another

---@class hh.PodOrigin: hh.PushedImage
---@field saved? hh.PodSnapshot to unpack over that image

local name = schema.text("a name of small letters, digits, dots and hyphens", "^[%l%d][%l%d.-]*$")
local time = schema.text('a time from "1s" to "8760h"', function(value)
  local seconds = text.seconds(value) or 0
  return seconds >= 1 and seconds <= 8760 * 3600
end)
local OPTIONS = schema.record({
  kubeconfig = schema.text("a path that starts with / or ~/", "^~?/"),
  context = schema.text("a context's name", "."),
  namespace = name,
  runtime_class = name,
  node_selector = schema.map(schema.string, schema.string),
  pull_secret = name,
  wait = time,
  keep = time,
  manifest = schema.callable,
})

---A snapshot's image, the copy that `hh image --push` has prepared, or else the image as it is.
---@param spec hh.SandboxSpec
---@param context hh.BackendContext
---@return hh.PodOrigin?
---@return string? problem
local function origin_of(spec, context)
  if spec.snapshot then
    local saved = assert(snapshots.read(spec.snapshot.label))
    return { name = saved.image, saved = saved }
  elseif spec.fork then
    return { name = tables.at(spec.fork, "image") }
  end
  local copy, is_stale = pushed_image({ image = spec.image, build = spec.build, packages = spec.packages })
  if spec.build and not copy then
    local refusal = "a cluster cannot build sandbox.build. `hh image ROOM.lua --push REF` builds it here, and pushes "
      .. "it. If someone has done that, put the name that it printed in sandbox.image."
    return nil, refusal
  elseif is_stale then
    local warning = "%s has changed since its image was pushed, and this sandbox has the earlier one. "
      .. "`hh image ROOM.lua --push REF` builds it again."
    context.notice("warn", warning:format(assert(spec.build).file))
  end
  return copy --[[@as hh.PodOrigin?]] or { name = ((spec.image or IMAGE):gsub("^hh%-base", "localhost/%0")) }
end

---This user's pods, and nobody else's.
---@param cluster hh.Cluster
---@return hh.Listed[]?
---@return string? problem
local function list(cluster)
  local all, problem = cluster:json({ "get", "pods", "--selector=hh/id,hh/owner=" .. manifest.owner() })
  if not all then
    return nil, problem
  end
  return fiber.map(all.items, function(found)
    local pod, notes = Pod.new(cluster, found), found.metadata.annotations
    local running, state = found.status.phase == "Running", ownership.state(notes["hh/lock"])
    if state == "left behind" and running and pod:is_visited() then
      state = "elsewhere"
    end
    local listed = { name = pod.name, id = pod.id, pod = pod, state = state, running = running }
    return tables.merge(listed, { room = notes["hh/room"], lock = notes["hh/lock"], machine = notes["hh/machine"] })
  end, 8)
end

---@param options hh.KubernetesOptions
---@return table the part of the backend that depends on them
local function bound_to(options)
  local backend, usual = {}, Cluster.new(options)
  local clusters = {} ---@type table<string, hh.Cluster> by pod: where each was started

  function backend.start(spec, context)
    local origin, problem = origin_of(spec, context)
    local cluster, unknown = usual:pinned()
    if not (origin and cluster) then
      return nil, problem or unknown
    end
    local plan = { name = manifest.pod_name(spec), id = text.token(8), spec = spec, options = options }
    plan.image, plan.keep = origin.name, math.ceil(assert(text.seconds(options.keep)))
    clusters[plan.name] = cluster
    places.note("kubernetes", cluster.place)
    local instance, cause = launch(cluster, plan, origin.saved, context)
    places.note("kubernetes", cluster.place) -- `hh clean` may have found it empty meanwhile
    return instance and tables.merge(instance, { labels = origin.labels, user = origin.user }), cause
  end

  function backend.exec(pod, argv)
    return Pod.command(clusters[pod] or usual, pod, argv)
  end

  function backend.instances()
    -- Each launch notes its place, so `hh ls` never calls on a cluster that hh has not used.
    local cluster = (next(usual.place) or places.of("kubernetes")[2]) and usual:pinned()
    if cluster and (next(usual.place) or places.has("kubernetes", cluster.place)) then
      return list(cluster)
    end
    return {}
  end

  function backend.doctor()
    return doctor(usual, options)
  end

  return backend
end

---@type hh.Backend
local kubernetes = tables.merge(bound_to(DEFAULTS), {
  isolation = "container",
  networks = { "allowlist", "none", "open" },
  accounts = true,
  limits = { "memory", "cpus", "disk", "processes", "files" },
  heartbeat = 20, -- load balancers cut an `exec` that is idle for a minute
  silence = 60, -- kubectl may hang, when the other end has gone
  builds = "elsewhere", -- through `hh image --push`
  check = Cluster.installed,
  save = snapshots.save,
  snapshots = snapshots.list,
  forget = snapshots.forget,
})

---@param instance hh.PodInstance
function kubernetes.stop(instance)
  return Pod.remove(instance.pod.cluster, instance.pod.id)
end

---A pod has no commit, so a fork starts from its image, and gets all that has changed since.
---@param instance hh.PodInstance
function kubernetes.fork_base(instance)
  local shared = tables.first(instance.pod.found.spec.volumes, function(volume)
    return volume.persistentVolumeClaim and not volume.persistentVolumeClaim.readOnly or volume.hostPath or volume.nfs
  end)
  if shared then
    return nil, ("a fork would share the volume %s with the room"):format(shared.name)
  end
  return { image = snapshots.exact_image(instance.pod), since = "/opt/hh/entered", whole = { "workspace", "home" } }
end

---@param instance hh.PodInstance
function kubernetes.recover(instance, context)
  return instance.pod:recover(context)
end

function kubernetes.configure(options, backend)
  local problems = schema.check(OPTIONS, options, "kubernetes")
  local architecture = tables.at(options, "node_selector", manifest.ARCHITECTURE_LABEL) or manifest.ARCHITECTURE
  if problems then
    return nil, problems
  elseif architecture ~= manifest.ARCHITECTURE then
    local refusal = "kubernetes: node_selector asks for %s nodes, but the programs that hh brings run only on %s. "
      .. "Run hh on a machine of the nodes' CPU type."
    return nil, refusal:format(architecture, manifest.ARCHITECTURE)
  end
  local kubeconfig = options.kubeconfig and paths.resolve(options.kubeconfig)
  return tables.merge(backend, bound_to(tables.merge(DEFAULTS, options, { kubeconfig = kubeconfig })))
end

return kubernetes
