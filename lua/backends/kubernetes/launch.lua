-- From a room's wish to a pod that is safe to let people into: a new one, or the one that a crash left.
local Pod = require("backends.kubernetes.pod")
local entry = require("backends.kubernetes.entry")
local fence = require("backends.kubernetes.fence")
local fiber = require("hh.async.fiber")
local image_stamp = require("hh.backend").image_stamp
local manifest = require("backends.kubernetes.manifest")
local ownership = require("hh.backend").ownership
local snapshots = require("backends.kubernetes.snapshots")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local trouble = require("backends.kubernetes.trouble")

local ENOUGH_DISK_GIB = 9 -- with the other container's 1, the most that Autopilot gives a pod

---@class hh.PodInstance: hh.Instance
---@field pod hh.Pod

---Gets into a pod, and sees that it has no more network than the room asked for.
---@param pod hh.Pod
---@param plan hh.PodPlan
---@param context hh.BackendContext
---@param resumed? boolean
---@return hh.PodInstance?
---@return string? problem
local function secure(pod, plan, context, resumed)
  local spec, seconds = plan.spec, assert(text.seconds(plan.options.wait))
  local facts, problem = entry.enter(pod, seconds, context)
  local ok = facts ---@type any
  if ok and resumed then
    ok, problem = pod:run({ "sh", "-c", "kill -KILL -1; true" }) -- which spares the first process
  end
  if facts and ok and spec.network ~= "open" and not facts.unplugged then
    ok, problem = fence.raise(pod, plan, seconds, context)
  end
  if not (facts and ok) then
    return nil, problem .. "."
  end
  local pristine = not (resumed or spec.snapshot or facts.used)
  local is_prepared = pristine and facts.prepared == image_stamp(spec.recipe, spec.packages)
  if pristine and not is_prepared then
    context.notice(
      "info",
      "This image is not prepared for this room. `hh image --push REF` would make its launches quick."
    )
  end
  return {
    name = pod.name,
    pod = pod,
    env = facts.env,
    base = trouble.digest(pod.found),
    pristine = pristine,
    provision = not is_prepared,
  }
end

---Takes over a pod that a crash left, with its files and without its processes.
---@param pod hh.Pod
---@param plan hh.PodPlan
---@param context hh.BackendContext
---@return hh.PodInstance?
---@return string? problem
local function take_over(pod, plan, context)
  local notes = pod.found.metadata.annotations
  if (notes["hh/network"] == "open") ~= (plan.spec.network == "open") then
    local refusal = "%s is there already, with its files and another network mode. Start it with /sbx kubernetes %s."
    return nil, refusal:format(pod.name, notes["hh/network"])
  end
  local adopted, refusal = ownership.adopt(tables.merge(plan.spec, { name = pod.name }), notes["hh/lock"], context)
  if not adopted then
    return nil, refusal
  end
  local instance, problem =
    secure(pod, tables.merge(plan, { image = pod.found.spec.containers[1].image }), context, true)
  if not instance then
    return nil, ("cannot take over %s: %s"):format(pod.name, problem)
  end
  return tables.merge(instance, { resumed = true, made = { network = notes["hh/network"] } })
end

---Looks for a pod of that name, and clears it away if it holds nothing.
---@param cluster hh.Cluster
---@param name string
---@param context hh.BackendContext
---@return hh.Pod? left one to take over
---@return string? problem
---@return boolean? cleared
local function predecessor(cluster, name, context)
  local found = Pod.get(cluster, name)
  if not (found and found.metadata) then
    return nil
  elseif tables.at(found.metadata, "labels", "hh/owner") ~= manifest.owner() then
    return nil, ("%s has a pod named %s that hh did not make for you. Rename the room."):format(cluster:name(), name)
  end
  local pod, gone = Pod.new(cluster, found), trouble.gone(found)
  if not gone and pod:is_visited() then
    local refusal = "someone is connected to %s: another open room, or a `kubectl exec`. Give this room another "
      .. "name. If there is none, the cluster has yet to notice a lost connection: try again in a few minutes."
    return nil, refusal:format(name)
  end
  pod.has_run = trouble.status(found, manifest.SANDBOX).containerID ~= nil
  if not gone and pod.has_run and not found.metadata.annotations["hh/loading"] then
    return pod
  elseif gone then
    context.notice("warn", ("This room's last sandbox cannot be taken over: %s."):format(gone))
  end
  local removed, cause = Pod.remove(cluster, pod.id)
  return nil, not removed and ("cannot remove the earlier pod %s: %s."):format(name, cause) or nil, removed
end

---Makes the pod: with the right to take its interface down if the cluster gives that, and else without.
---@param cluster hh.Cluster
---@param plan hh.PodPlan
---@return hh.Pod?
---@return string? problem
local function create(cluster, plan)
  local pod, problem, refused = Pod.create(cluster, tables.merge(plan, { unplug = plan.spec.network ~= "open" }))
  -- Each admission rule has its own words for that refusal. These two are others, and may pass in a moment.
  local is_other = tostring(problem):find("already exists") or tostring(problem):find("exceeded quota")
  if refused and not is_other and plan.spec.network ~= "open" then
    pod, problem, refused = Pod.create(cluster, plan)
  end
  return pod, refused and trouble.refusal(tostring(problem)) or problem
end

---@param pod hh.Pod
---@return string? quantity
local function disk_of(pod)
  return tables.at(pod.found, "spec", "containers", 1, "resources", "limits", "ephemeral-storage")
end

---A cluster may give a small disk to a pod that names none, and evict it once that is full. Autopilot gives 1 GiB.
---This replaces such a pod, before anyone has been in it, with one that asks for more.
---@param pod hh.Pod just made
---@param plan hh.PodPlan
---@param context hh.BackendContext
---@return hh.Pod?
---@return string? problem
local function with_enough_disk(pod, plan, context)
  local given = disk_of(pod)
  local amount, unit = (given or ""):match("^([%d.]+)([MG])i?$")
  if plan.spec.limits.disk or not amount or tonumber(amount) >= ENOUGH_DISK_GIB * (unit == "M" and 1024 or 1) then
    return pod
  end
  local cluster, limits = pod.cluster, tables.merge(plan.spec.limits, { disk = ENOUGH_DISK_GIB .. "g" })
  local removed, problem = Pod.remove(cluster, plan.id)
  if not removed then
    return nil, ("cannot replace the pod %s, whose disk is too small: %s."):format(plan.name, problem)
  end
  local larger, refusal = create(cluster, tables.merge(plan, { spec = tables.merge(plan.spec, { limits = limits }) }))
  if larger then
    return larger
  end
  local words = "The cluster evicts this sandbox once its files pass %s. Set sandbox.limits.disk to the most that it "
    .. "allows. hh asked for %d GiB, and %s"
  context.notice("warn", words:format(given, ENOUGH_DISK_GIB, refusal))
  return create(cluster, plan)
end

---@param cluster hh.Cluster
---@param plan hh.PodPlan
---@param saved hh.PodSnapshot?
---@param context hh.BackendContext
---@return hh.PodInstance?
---@return string? problem
return function(cluster, plan, saved, context)
  local is_ready = false
  local _ <close> = fiber.defer(function()
    if not is_ready then
      Pod.remove(cluster, plan.id)
    end
  end)
  local pod, refusal = create(cluster, plan) -- trying is quicker than looking for an earlier pod first
  if not pod then
    local left, problem, cleared = predecessor(cluster, plan.name, context)
    if left then
      return take_over(left, plan, context)
    elseif cleared or not problem and tostring(refusal):find("already exists") then -- or it has just gone
      pod, refusal = create(cluster, plan)
    end
    if not pod then
      return nil, problem or refusal
    end
  end
  pod, refusal = with_enough_disk(pod, plan, context)
  if not pod then
    return nil, refusal
  end
  local instance, cause = secure(pod, plan, context)
  if instance and saved then
    context.progress("Sending the snapshot to the pod")
    local loaded, fault = snapshots.load(pod, saved)
    if not loaded then
      return nil, fault .. "."
    end
  end
  is_ready = instance ~= nil
  return instance, cause
end
