-- What hh asks the cluster for: a pod that holds a sandbox.
local call_option = require("hh.backend").call_option
local json = require("hh.util.json")
local ownership = require("hh.backend").ownership
local shared_memory = require("backends.container.limits").shared_memory
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local uv = require("luv")

local ARCHITECTURES = { x86_64 = "amd64", aarch64 = "arm64" }
local UNITS = { k = "Ki", m = "Mi", g = "Gi" }
local SETUP_LIMITS = { memory = "32m", cpus = 0.1 }
local LOOK_SECONDS = 60 -- at most, between two of `setup`'s looks at whether the sandbox has ended

-- The sandbox's first process becomes today's helper. An image may bring that; otherwise hh sends it, and then a
-- signal. It prints only when it ends for want of an hh. Its arguments are the recipe and the seconds until then.
local SANDBOX = [[
exec >/opt/hh/pod/ended
rm -rf /dev/shm/* # which an earlier container may have left, and which counts as memory
trap 'kill $!; exec /opt/hh/helper init "$2"' USR1
if [ -e /opt/hh/entered ] || grep -qs "^$1 " /opt/hh/prepared; then exec /opt/hh/helper init "$2"; fi
sleep "$2" &
wait $! && echo no helper]]

-- `setup` is no init container, since the kubelet takes up to a second to notice the end of one. It lasts as long as
-- the sandbox, since one that has ended would not run again after the node's restart, which brings the network back.
-- It fills the volumes, which hide what the image has in those folders. Its arguments are the seconds between its
-- looks, and the recipe if it is to take the interfaces down. hh sees from the sandbox whether that has worked.
local SETUP = [[
trap 'exit 143' TERM
[ -z "$2" ] || ! grep -qs "^$2 " /opt/hh/prepared || /opt/hh/helper unplug
cd /hh-volumes/opt/hh/pod
if [ ! -d set-up ]; then
  mkdir filling 2>/dev/null || { echo "the copy of its /workspace and /home was cut short" && exit 1; }
  for name in workspace home; do
    [ ! -d "/$name" ] || [ -n "$(ls -A "/hh-volumes/$name")" ] || cp -a "/$name/." "/hh-volumes/$name" || exit
  done
  chmod 755 /hh-volumes/home . && mv filling set-up || exit
fi
until [ -s ended ]; do
  sleep "$1" &
  wait $!
done
exit 0]]

local manifest = {}

manifest.HELPER = "/opt/hh/helper"
manifest.SET_UP = "/opt/hh/pod/set-up" -- appears in the sandbox once `setup` has done its work
manifest.SANDBOX, manifest.SETUP = "sandbox", "setup" -- the containers
manifest.ARCHITECTURE_LABEL = "kubernetes.io/arch"
manifest.ARCHITECTURE = ARCHITECTURES[uv.os_uname().machine] or uv.os_uname().machine -- that of the programs hh brings

---What a pod is to be.
---@class hh.PodPlan
---@field name string
---@field id string no other pod has it, not even an earlier one of that name
---@field image string
---@field spec hh.SandboxSpec
---@field options hh.KubernetesOptions
---@field keep integer the seconds for which it outlives hh
---@field unplug? boolean take its network interfaces down

---A namespace may serve many people. This label's value is this user's, on this machine.
---@return string
function manifest.owner()
  return text.digest(("%d %s"):format(uv.getuid(), ownership.machine()), 8)
end

---@param spec hh.SandboxSpec
---@return string a name that other people's rooms do not get, whatever they call them
function manifest.pod_name(spec)
  local stem = spec.name:lower():gsub("%W+", "-"):sub(1, 48):gsub("%-$", "")
  return ("%s-%s"):format(stem, text.digest(spec.name .. " " .. manifest.owner(), 4))
end

---@param size string? such as "4g"
---@return string?
local function quantity(size)
  return size and (size:lower():gsub("%a", UNITS))
end

---@param words string[]
---@return string[] the same, safe from the kubelet's expansion of $(NAME)
local function literal(words)
  return tables.map(words, function(word)
    return (word:gsub("%$", "$$"))
  end)
end

---@param plan hh.PodPlan
---@param name string
---@param command string[]
---@param limits { memory: string, cpus?: number, disk?: string }
---@param volumes_under string
---@return table
local function container(plan, name, command, limits, volumes_under)
  local amounts = {
    memory = quantity(limits.memory),
    cpu = limits.cpus and ("%dm"):format(math.floor(limits.cpus * 1000 + 0.5)),
    ["ephemeral-storage"] = quantity(limits.disk),
  }
  return {
    name = name,
    image = plan.image,
    imagePullPolicy = plan.image:find("^localhost/") and "Never" or nil, -- a registry's would be a stranger's
    command = literal(command),
    workingDir = "/",
    -- A pod that uses more than it requested is the first to be evicted, with its files.
    resources = { requests = amounts, limits = tables.merge(amounts) },
    securityContext = { runAsUser = 0, runAsGroup = 0, privileged = false },
    volumeMounts = {
      { name = "workspace", mountPath = volumes_under .. "/workspace" },
      { name = "home", mountPath = volumes_under .. "/home" },
      { name = "pod", mountPath = volumes_under .. "/opt/hh/pod" },
    },
  }
end

---@param plan hh.PodPlan
---@return table
local function sandbox_container(plan)
  local spec = plan.spec
  local command = { "sh", "-c", SANDBOX, "sh", spec.recipe, tostring(plan.keep) }
  local sandbox = container(plan, manifest.SANDBOX, command, spec.limits, "")
  sandbox.securityContext.capabilities = spec.network ~= "open" and { drop = { "NET_RAW" } } or nil
  sandbox.env = {
    { name = "HH_PROCESSES", value = ("%d"):format(spec.limits.processes // 2) }, -- for each account
    { name = "HH_FILES", value = ("%d"):format(spec.limits.files) },
  }
  table.insert(sandbox.volumeMounts, { name = "shm", mountPath = "/dev/shm" })
  return sandbox
end

---@param plan hh.PodPlan
---@return table
local function setup_container(plan)
  local pause = tostring(math.min(plan.keep // 10 + 1, LOOK_SECONDS))
  local command = { "sh", "-c", SETUP, "sh", pause, plan.unplug and plan.spec.recipe or nil }
  local limits = { memory = SETUP_LIMITS.memory, cpus = plan.spec.limits.cpus and SETUP_LIMITS.cpus }
  local setup = container(plan, manifest.SETUP, command, limits, "/hh-volumes")
  setup.terminationMessagePolicy = "FallbackToLogsOnError"
  setup.securityContext.capabilities = plan.unplug and { add = { "NET_ADMIN" }, drop = { "NET_RAW" } } or nil
  return setup
end

---@param plan hh.PodPlan
---@return table
local function pod(plan)
  local spec, options = plan.spec, plan.options
  return {
    apiVersion = "v1",
    kind = "Pod",
    metadata = {
      name = plan.name,
      labels = { ["app.kubernetes.io/managed-by"] = "hh", ["hh/owner"] = manifest.owner(), ["hh/id"] = plan.id },
      annotations = {
        ["hh/format"] = "1",
        ["hh/room"] = spec.room,
        ["hh/lock"] = spec.lock,
        ["hh/machine"] = ownership.machine(),
        ["hh/network"] = spec.network,
        ["hh/loading"] = spec.snapshot and spec.snapshot.label,
        ["cluster-autoscaler.kubernetes.io/safe-to-evict"] = "false",
        ["karpenter.sh/do-not-disrupt"] = "true",
      },
    },
    spec = {
      containers = { sandbox_container(plan), setup_container(plan) },
      -- These outlive the container, which is killed whole when it runs out of memory.
      volumes = {
        { name = "workspace", emptyDir = json.object() },
        { name = "home", emptyDir = json.object() },
        { name = "pod", emptyDir = json.object() },
        { name = "shm", emptyDir = { medium = "Memory", sizeLimit = quantity(shared_memory(spec.limits.memory)) } },
      },
      restartPolicy = "OnFailure",
      terminationGracePeriodSeconds = 1,
      automountServiceAccountToken = false,
      enableServiceLinks = false,
      securityContext = { seccompProfile = { type = "RuntimeDefault" } },
      nodeSelector = tables.merge(options.node_selector, { [manifest.ARCHITECTURE_LABEL] = manifest.ARCHITECTURE }),
      runtimeClassName = options.runtime_class,
      imagePullSecrets = options.pull_secret and { { name = options.pull_secret } },
    },
  }
end

---The pod's manifest, after the room file's own function has had its say.
---@param plan hh.PodPlan
---@return table?
---@return string? problem
function manifest.build(plan)
  local built = pod(plan)
  if not plan.options.manifest then
    return built
  end
  local ran, changed = call_option(plan.options.manifest, built)
  if not ran then
    return nil, ("sandbox.options.manifest has a bug: %s"):format(changed)
  end
  changed = changed or built
  local labels = tables.at(changed, "metadata", "labels") or {}
  if labels["hh/id"] ~= plan.id or labels["hh/owner"] ~= manifest.owner() or changed.metadata.name ~= plan.name then
    return nil, "sandbox.options.manifest must keep the pod's name and labels, by which hh finds it. Add to them."
  elseif tables.at(changed, "spec", "hostNetwork") and plan.spec.network ~= "open" then
    return nil, 'sandbox.options.manifest gives the pod its node\'s network, which needs network = "open".'
  end
  return changed
end

return manifest
