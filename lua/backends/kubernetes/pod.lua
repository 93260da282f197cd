-- A pod of hh's: making it, waiting for it, running commands in it, and removing it.
local Cluster = require("backends.kubernetes.cluster")
local fiber = require("hh.async.fiber")
local json = require("hh.util.json")
local manifest = require("backends.kubernetes.manifest")
local ownership = require("hh.backend").ownership
local process = require("hh.async.process")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local trouble = require("backends.kubernetes.trouble")

local POD_BYTES = 2 * 1024 * 1024 -- more than a cluster stores
local PULL_SECONDS = 1800
local OUTAGE_SECONDS = 600 -- for which a room waits for a cluster that does not answer

-- A pod has no such limits of its own. Of the two names for the one on processes, the second is dash's.
local LIMITED = [[
[ -z "$HH_FILES" ] || { ulimit -n "$HH_FILES"; ulimit -u "$HH_PROCESSES" || ulimit -p "$HH_PROCESSES"; } 2>/dev/null
exec "$@"]]

---@class hh.Pod
---@field cluster hh.Cluster
---@field name string
---@field id string
---@field found table as the cluster last described it
---@field has_run? boolean its sandbox had started before this hh came to it
---@field restarts? integer of its container, when hh got in
local Pod = {}
Pod.__index = Pod

---@param cluster hh.Cluster
---@param found table a manifest, or the cluster's description
---@return hh.Pod
function Pod.new(cluster, found)
  local metadata = found.metadata
  return setmetatable({ cluster = cluster, name = metadata.name, id = metadata.labels["hh/id"], found = found }, Pod)
end

---@param cluster hh.Cluster
---@param name string
---@return table? found empty if there is no such pod
---@return string? problem
function Pod.get(cluster, name)
  return cluster:json({ "get", "pod", name, "--ignore-not-found" })
end

---@param cluster hh.Cluster
---@param plan hh.PodPlan
---@return hh.Pod?
---@return string? problem
---@return boolean? refused by the cluster, whose own words `problem` then is
function Pod.create(cluster, plan)
  local wanted, problem = manifest.build(plan)
  if not wanted then
    return nil, problem
  end
  -- Without this check, the cluster passes over a misspelt field.
  local flags = { plan.options.manifest and "--validate=strict" }
  -- A request that is interrupted may still make the pod, after its maker has looked for it.
  local found, cause = fiber.shield(cluster.create, cluster, wanted, table.unpack(flags))
  if not found then
    return nil, cause, true
  end
  return (Pod.new(cluster, found))
end

---Removes the pod that has this id, if there is one. Its name may be another's by now.
---@param cluster hh.Cluster
---@param id string
---@return boolean? ok
---@return string? problem
function Pod.remove(cluster, id)
  local done, problem = cluster:run({ "delete", "pod", "--selector=hh/id=" .. id, "--timeout=30s" })
  -- A pod on a node that is down goes when the node is back, or has been given up.
  return (done or tostring(problem):find("timed out waiting")) and true, problem
end

---@param cluster hh.Cluster
---@param name string the pod's
---@param argv string[]
---@param container? string
---@return string[] the host command that runs argv inside, as root
function Pod.command(cluster, name, argv, container)
  local exec = { "exec", "--stdin", name, "--container=" .. (container or manifest.SANDBOX), "--" }
  return cluster:command(tables.join(exec, { "sh", "-c", LIMITED, "sh" }, argv))
end

---@param argv string[]
---@param options? { input?: string, container?: string, timeout?: number } `input` is a file on the host
---@return string? stdout
---@return string? problem
function Pod:run(argv, options)
  options = options or {}
  local command = Pod.command(self.cluster, self.name, argv, options.container)
  local from_file = options.input and { "sh", "-c", 'exec "$@" <"$0"', options.input } or {}
  local result, problem = process.run(tables.join(from_file, command), { timeout = options.timeout or 60 })
  if result and result.code == 0 then
    return result.stdout
  end
  return nil, result and Cluster.cause(result.stderr) or problem
end

---Follows the pod's changes, through any cut, until one settles the matter.
---@private
---@param test fun(found: table): any
---@param context hh.BackendContext
---@return boolean? ok
---@return string? problem
function Pod:watch(test, context)
  local command = self.cluster:command({ "get", "pod", self.name, "--watch", '--output=jsonpath={@}{"\\n"}' })
  while true do
    local watcher <close>, problem = process.spawn(command)
    if not watcher then
      return nil, problem
    end
    local function next_line()
      return (watcher.stdout:line(POD_BYTES))
    end
    for line in next_line do
      self.found = json.decode(line) or self.found
      local hopeless = trouble.hopeless(self.found, self.has_run)
      if hopeless then
        return nil, hopeless
      elseif test(self.found) then
        return true
      elseif trouble.pending(self.found) then
        context.progress("Waiting, since " .. trouble.pending(self.found))
      else
        context.progress("The node is pulling the image, or starting the pod", true)
      end
    end
    problem = Cluster.cause(watcher.stderr:all(POD_BYTES) or "")
    if problem:find("not found") or problem:find("forbidden") then
      return nil, problem
    end
    fiber.sleep(1)
  end
end

---Waits until the pod passes a test. A pull may take longer than `seconds`.
---@param test fun(found: table): any
---@param seconds number
---@param context hh.BackendContext
---@return boolean? ok
---@return string? problem
function Pod:await(test, seconds, context)
  local deadline = fiber.now() + PULL_SECONDS
  while not test(self.found) do
    local ok, problem, code = fiber.timeout(seconds, self.watch, self, test, context)
    if code ~= "ETIMEDOUT" then
      return ok, problem
    end
    local about = "--field-selector=involvedObject.uid=" .. self.found.metadata.uid
    local events, silence = self.cluster:json({ "get", "events", about, "--sort-by=.lastTimestamp" })
    local cause, is_pulling = trouble.stuck(events and events.items or { { type = "Warning", message = silence } })
    if not is_pulling or fiber.now() > deadline then
      return nil,
        ("%s. hh waited %g s, which sandbox.options.wait changes"):format(trouble.pending(self.found) or cause, seconds)
    end
  end
  return true
end

---Whether some hh, or anyone's `kubectl exec`, is connected. This holds even between cloned machines.
---@return boolean
function Pod:is_visited()
  return ownership.stays_linked(function()
    return (tonumber(self:run({ manifest.HELPER, "visitors" }) or "") or 0) > 0
  end)
end

---After the link has broken: waits until the same container can be reached again, or says why it never will.
---@param context hh.BackendContext
---@return boolean? ok
---@return string? problem
function Pod:recover(context)
  local started, pause, told = fiber.now(), 0.25, false
  while true do
    local found, problem = Pod.get(self.cluster, self.name)
    if found then
      found = tables.at(found, "metadata", "labels", "hh/id") == self.id and found or {}
      if trouble.gone(found) then
        return nil, trouble.gone(found)
      end
      local status = trouble.status(found, manifest.SANDBOX)
      local has_ended = status.containerID and not status.state.running -- hh may be in before its start is reported
      if has_ended or status.restartCount > self.restarts then
        return nil, trouble.crash(found)
      end
      problem = select(2, self:run({ "test", "-e", "/opt/hh/entered" })) -- a restart that is not reported yet loses it
      if not problem then
        return true
      end
    end
    if fiber.now() - started > OUTAGE_SECONDS then
      return nil, ("it could not be reached for %d minutes (%s)"):format(OUTAGE_SECONDS // 60, problem)
    elseif not told and (not found or fiber.now() - started > 5) then
      told = true
      local words = "The sandbox cannot be reached: %s. hh keeps trying for %d minutes."
      context.notice("warn", words:format(text.brief(tostring(problem), 200), OUTAGE_SECONDS // 60))
    end
    fiber.sleep(pause)
    pause = math.min(pause * 2, 4)
  end
end

return Pod
