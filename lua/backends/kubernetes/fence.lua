-- For a pod whose network interface cannot be taken down: a NetworkPolicy that allows nothing. A cluster accepts
-- such a policy whether or not it enforces it, so hh tries it out on a second pod, the witness.
local Pod = require("backends.kubernetes.pod")
local entry = require("backends.kubernetes.entry")
local fiber = require("hh.async.fiber")
local json = require("hh.util.json")
local manifest = require("backends.kubernetes.manifest")
local process = require("hh.async.process")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local PORT = "4175"
local SETTLE_SECONDS = 10 -- for a network plugin to act on a change
local SPARE_SECONDS = 60 -- a witness that nobody visits ends, but this much later than hh would stop waiting for it
local CHOICES = "Use a namespace whose pods may have NET_ADMIN, or a cluster that enforces NetworkPolicy, "
  .. 'or do without: network = "open"'

local fence = {}

---@param pod hh.Pod
---@return table
local function selector(pod)
  return { matchLabels = { ["hh/id"] = pod.id } }
end

---Makes a policy, which the cluster removes with the pod `lasts_as`.
---@param name string
---@param lasts_as hh.Pod
---@param rules table
---@return boolean? ok
---@return string? problem
local function add_policy(name, lasts_as, rules)
  local made, problem = lasts_as.cluster:create({
    apiVersion = "networking.k8s.io/v1",
    kind = "NetworkPolicy",
    metadata = {
      name = name,
      labels = { ["hh/owner"] = manifest.owner() },
      ownerReferences = { { apiVersion = "v1", kind = "Pod", name = lasts_as.name, uid = lasts_as.found.metadata.uid } },
    },
    spec = tables.merge(rules, { policyTypes = { "Ingress", "Egress" } }),
  })
  if made or tostring(problem):find("already exists") then
    return true
  end
  return nil, problem
end

---@param wanted table a label selector
---@param labels table<string, string>
---@return boolean
local function selects(wanted, labels)
  for key, value in pairs(wanted.matchLabels or {}) do
    if labels[key] ~= value then
      return false
    end
  end
  for _, rule in ipairs(wanted.matchExpressions or {}) do
    local has = labels[rule.key] ~= nil and (not rule.values or tables.find(rule.values, labels[rule.key]) ~= nil)
    if has ~= (rule.operator == "In" or rule.operator == "Exists") then
      return false
    end
  end
  return true
end

---Policies add up, so any other that allows this pod something is a hole in ours.
---@param pod hh.Pod
---@return string? problem
local function hole(pod)
  local all, problem = pod.cluster:json({ "get", "networkpolicies" })
  for _, policy in ipairs(all and all.items or {}) do
    local is_ours = tables.at(policy.metadata, "labels", "hh/owner") == manifest.owner()
    local allows = (policy.spec.egress or {})[1] or (policy.spec.ingress or {})[1]
    if allows and not is_ours and selects(policy.spec.podSelector or json.object(), pod.found.metadata.labels) then
      return ("the namespace's NetworkPolicy %s would let traffic through"):format(policy.metadata.name)
    end
  end
  return problem
end

---Knocks at the witness until the answer is the wanted one, twice running.
---@param pod hh.Pod
---@param address string
---@param wanted "yes"|"no"
---@return boolean
local function comes_to(pod, address, wanted)
  local deadline, streak = fiber.now() + SETTLE_SECONDS, 0
  while streak < 2 and (streak > 0 or fiber.now() < deadline) do
    streak = pod:run({ manifest.HELPER, "knock", address, PORT }) == wanted .. "\n" and streak + 1 or 0
    fiber.sleep(streak == 0 and 0.25 or 0)
  end
  return streak == 2
end

---Shows that the pod reaches the witness while a policy allows just that, and no longer once it is gone.
---@param pod hh.Pod
---@param witness hh.Pod
---@return string? problem
local function trial(pod, witness)
  local address, pass = witness.found.status.podIP, witness.name .. "-pass"
  local _ <close> =
    assert(process.spawn(Pod.command(pod.cluster, witness.name, { manifest.HELPER, "answer", address, PORT })))
  local ok, problem = add_policy(witness.name, witness, {
    podSelector = selector(witness),
    ingress = { { from = { { podSelector = selector(pod) } } } },
  })
  if ok then
    ok, problem = add_policy(
      pass,
      witness,
      { podSelector = selector(pod), egress = { { to = { { podSelector = selector(witness) } } } } }
    )
  end
  if ok and not comes_to(pod, address, "yes") then
    return "hh cannot test a NetworkPolicy, since the pod does not reach another even when that is allowed"
  elseif ok then
    problem = select(2, pod.cluster:run({ "delete", "networkpolicy", pass, "--wait=false" }))
  end
  if problem then
    return problem
  elseif not comes_to(pod, address, "no") then
    return "the cluster does not enforce NetworkPolicy: with one that allows nothing, the pod still reached another"
  elseif not comes_to(witness, address, "yes") then
    return "the pod that hh tests the NetworkPolicy with has stopped answering"
  end
end

---@param pod hh.Pod
---@param plan hh.PodPlan the pod's
---@param seconds number to wait for the witness
---@param context hh.BackendContext
---@return string? problem
local function prove(pod, plan, seconds, context)
  local id, limits = text.token(8), plan.spec.limits
  local spec =
    tables.merge(plan.spec, { limits = tables.merge(limits, { memory = "128m", cpus = limits.cpus and 0.1 }) })
  local keep = math.ceil(seconds) + SPARE_SECONDS
  local small = { id = id, name = "hh-witness-" .. id, spec = spec, keep = keep, unplug = false }
  local _ <close> = fiber.defer(function()
    Pod.remove(pod.cluster, id)
  end)
  local witness, problem = Pod.create(pod.cluster, tables.merge(plan, small))
  local ok = witness ---@type any
  if witness then
    ok, problem = entry.enter(witness, seconds, context)
  end
  if witness and ok then
    ok, problem = witness:await(function(found)
      return found.status.podIP
    end, seconds, context)
  end
  if not (witness and ok) then
    return ("hh cannot start a second pod to test a NetworkPolicy with: %s"):format(problem)
  end
  return trial(pod, witness)
end

---Shuts a pod in, before anyone has access. At no moment does it lift a policy that an earlier launch made.
---@param pod hh.Pod
---@param plan hh.PodPlan
---@param seconds number
---@param context hh.BackendContext
---@return boolean? ok
---@return string? problem
function fence.raise(pod, plan, seconds, context)
  context.progress("Testing whether the cluster enforces a NetworkPolicy")
  local ok, problem = add_policy("hh-" .. pod.id, pod, { podSelector = selector(pod) })
  if ok then
    problem = hole(pod) or prove(pod, plan, seconds, context)
  end
  if problem then
    local refusal = "the network mode %s cannot be kept here. The pod's interface cannot be kept down, and %s. %s"
    return nil, refusal:format(plan.spec.network, problem, CHOICES)
  end
  local words =
    "A NetworkPolicy shuts this pod in, and hh has seen it work. It does not stop traffic with the pod's node."
  context.notice("warn", words)
  return true
end

return fence
