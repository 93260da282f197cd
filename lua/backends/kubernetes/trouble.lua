-- The cluster's reasons in plain words: why a pod is refused, does not start, or has ended.
local manifest = require("backends.kubernetes.manifest")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local CANNOT_PULL = { "ErrImagePull", "ImagePullBackOff", "InvalidImageName" }
local CANNOT_RUN = { "CreateContainerConfigError", "CreateContainerError", "RunContainerError" }

local trouble = {}

---@param message string? the cluster's, of which a sandbox may have written a part
---@return string
local function quote(message)
  local words = (message or "it gives no reason"):gsub("^rpc error: code = %a+ desc = ", ""):gsub("[.%s]*$", "")
  return text.brief(words, 500)
end

---@param found table a pod
---@param kind string
---@return table
local function condition(found, kind)
  return tables.lookup(found.status.conditions or {}, "type", kind) or {}
end

---@param found table a pod
---@param name string a container's
---@return table its status, which has a `state` even before the node reports one
function trouble.status(found, name)
  return tables.lookup(found.status.containerStatuses or {}, "name", name) or { state = {}, restartCount = 0 }
end

---@param found table a pod
---@return string? digest of its image: from the name, or else once the node reports it
function trouble.digest(found)
  local pulled = trouble.status(found, manifest.SANDBOX).imageID or ""
  return found.spec.containers[1].image:match("@(sha256:%x+)$") or pulled:match("[^@]+$")
end

---@param cause string why kubectl could not do something
---@return string
function trouble.refusal(cause)
  if cause:find("quota") then
    local advice = "Stop another sandbox, or set sandbox.limits to what the quota allows"
    return ("the namespace's quota does not allow this pod (%s). %s."):format(
      cause:match("%a+ quota.*") or cause,
      advice
    )
  elseif cause:find("cannot %a+ resource") then
    return ("%s. `hh doctor` lists the rights that you lack."):format(cause)
  elseif cause:find("PodSecurity") then
    return ("%s. A sandbox needs root in its container, which the `baseline` level allows."):format(cause)
  end
  return ("the cluster did not take the pod: %s. `hh doctor` may say why."):format(cause)
end

---Why a pod will never run, or run again.
---@param found table a pod; empty if there is none
---@return string?
function trouble.gone(found)
  if not found.status then
    return "its pod was deleted, with its files"
  end
  local disruption = condition(found, "DisruptionTarget")
  if found.status.reason == "Evicted" or disruption.status == "True" then
    return ("the cluster evicted its pod, with its files (%s)"):format(
      quote(found.status.message or disruption.message)
    )
  elseif found.metadata.deletionTimestamp then
    return "its pod was deleted, with its files"
  elseif tables.at(trouble.status(found, manifest.SANDBOX).state, "terminated", "exitCode") == 0 then
    return "its pod ended by itself, since no hh had been connected for the time in sandbox.options.keep"
  elseif found.status.phase == "Failed" then
    return ("its pod has failed (%s)"):format(quote(found.status.message or found.status.reason))
  end
end

---Why the sandbox's container last ended.
---@param found table a pod
---@return string
function trouble.crash(found)
  local status = trouble.status(found, manifest.SANDBOX)
  local last = status.state.terminated or tables.at(status, "lastState", "terminated") or {}
  local kept = "/workspace and the homes are kept"
  if last.reason == "OOMKilled" then
    local limit = tables.at(found.spec.containers[1], "resources", "limits", "memory")
    return ("it ran out of memory (sandbox.limits.memory allows %s); %s"):format(limit, kept)
  end
  return ("its container ended (%s); %s"):format(quote(last.message or ("exit code %s"):format(last.exitCode)), kept)
end

---@param ended table how a container ended
---@return boolean false if it was killed or lost with its node, and so runs again
local function has_failed(ended)
  return not (tables.find({ 0, 128 + 9, 128 + 15 }, ended.exitCode) or ended.reason == "Unknown")
end

---@param found table a pod
---@param status table one of its containers'
---@return string?
local function cannot_pull(found, status)
  local waiting, image = status.state.waiting or {}, found.spec.containers[1].image
  if waiting.reason == "ErrImageNeverPull" then
    return ("the cluster has no image %s. `hh image --push REF` puts it where the cluster finds it"):format(image)
  elseif tables.find(CANNOT_PULL, waiting.reason) and not quote(waiting.message):find("QPS") then
    local advice = "Check its name, and sandbox.options.pull_secret if it is private"
    return ("the cluster cannot pull %s: %s. %s"):format(image, quote(waiting.message), advice)
  end
end

---@param found table a pod
---@param status table one of its containers'
---@return string?
local function cannot_run(found, status)
  local waiting, image = status.state.waiting or {}, found.spec.containers[1].image
  local ended = status.state.terminated or tables.at(status, "lastState", "terminated")
  if tables.find(CANNOT_RUN, waiting.reason) then
    return ("the cluster cannot run %s: %s"):format(image, quote(waiting.message))
  elseif status.name == manifest.SETUP and ended and has_failed(ended) and not status.ready then
    local cause = quote(ended.message or ("%s, exit code %d"):format(ended.reason, ended.exitCode))
    local needs = "An image needs sh and the core utilities, built for " .. manifest.ARCHITECTURE
    return ("the cluster cannot run %s: %s. %s"):format(image, cause, needs)
  end
end

---Why waiting for a pod is of no use.
---@param found table a pod
---@param has_run? boolean then a start that fails is its node's trouble, as after a restart, and the node tries again
---@return string?
function trouble.hopeless(found, has_run)
  local cause = trouble.gone(found)
  for _, name in ipairs({ manifest.SETUP, manifest.SANDBOX }) do
    local status = trouble.status(found, name)
    cause = cause or cannot_pull(found, status) or not has_run and cannot_run(found, status) or nil
  end
  return cause
end

---Why no node has taken a pod yet.
---@param found table a pod
---@return string?
function trouble.pending(found)
  local scheduled = condition(found, "PodScheduled")
  if scheduled.status ~= "False" then
    return nil
  end
  local cause = quote(scheduled.message):gsub("%.? ?no new claims.*", ""):gsub("%.? ?preemption:.*", "")
  local advice = cause:find("Insufficient") and ". Lower sandbox.limits, or stop another sandbox"
    or cause:find("selector")
      and (". It must fit sandbox.options.node_selector, and have this machine's CPU type, %s"):format(
        manifest.ARCHITECTURE
      )
  return ("no node takes the pod: %s%s"):format(cause, advice or "")
end

---Why a pod that has a node is not running yet.
---@param events table[] about it, oldest first
---@return string cause
---@return boolean is_pulling
function trouble.stuck(events)
  local pull, warning = {}, {}
  for _, event in ipairs(events) do
    pull = (event.reason == "Pulling" or event.reason == "Pulled") and event or pull
    warning = event.type == "Warning" and event or warning
  end
  local is_pulling = pull.reason == "Pulling"
  return ("the pod has not started (%s)"):format(quote((is_pulling and pull or warning).message)), is_pulling
end

return trouble
