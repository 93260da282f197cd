-- One namespace of one cluster, through kubectl.
local fs = require("hh.util.fs")
local json = require("hh.util.json")
local process = require("hh.async.process")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local SECONDS = 60
local CAUSE_BYTES = 2000
-- How kubectl starts a refusal, which may go on for several lines.
local REFUSALS = { "\nerror: ", "\nError from server", '\nThe %a+ "[^\n]*" is invalid' }

---@class hh.ClusterPlace
---@field kubeconfig? string
---@field context? string
---@field namespace? string

---@class hh.Cluster
---@field place hh.ClusterPlace
local Cluster = {}
Cluster.__index = Cluster

---@param place hh.ClusterPlace what it leaves out is kubectl's choice, at each command
---@return hh.Cluster
function Cluster.new(place)
  local own = { kubeconfig = place.kubeconfig, context = place.context, namespace = place.namespace }
  return setmetatable({ place = own }, Cluster)
end

---@return boolean? ok
---@return string? problem
function Cluster.installed()
  if not fs.which("kubectl") then
    return nil, "kubectl is not installed. Install it (https://kubernetes.io/docs/tasks/tools/), or use /sbx podman."
  end
  return true
end

---Every command for the cluster is made here.
---@param arguments string[]
---@return string[]
function Cluster:command(arguments)
  local flags = tables.map(tables.keys(self.place), function(key)
    return ("--%s=%s"):format(key, self.place[key])
  end)
  return tables.join({ "kubectl" }, flags, arguments)
end

---What went wrong, without kubectl's wrapping.
---@param stderr string
---@return string
function Cluster.cause(stderr)
  local said, ran = ("\n" .. stderr):gsub("\ncommand terminated with exit code %d+%s*$", "")
  local start = #said + 1
  for _, refusal in ipairs(ran == 0 and REFUSALS or {}) do
    start = math.min(start, said:find(refusal) or start)
  end
  local cause = start <= #said and text.trim(said:sub(start)) or text.last_line(said)
  for _, wrapping in ipairs({ "^error: ", "^Error from server[^:]*: ", '^error when creating "STDIN": ', "[.?]$" }) do
    cause = cause:gsub(wrapping, "")
  end
  return text.brief(cause ~= "" and cause or "kubectl ended without a word", CAUSE_BYTES)
end

---@param arguments string[]
---@param options? hh.RunOptions
---@return string? stdout
---@return string? problem
function Cluster:run(arguments, options)
  local result, problem = process.run(self:command(arguments), tables.merge({ timeout = SECONDS }, options))
  if result and result.code == 0 then
    return result.stdout
  end
  return nil, result and Cluster.cause(result.stderr) or problem
end

---@param arguments string[]
---@param stdin? string
---@return table? answer empty if kubectl prints nothing
---@return string? problem
function Cluster:json(arguments, stdin)
  local output, problem = self:run(tables.join(arguments, { "--output=json" }), { stdin = stdin })
  if not output then
    return nil, problem
  end
  return json.decode(output == "" and "{}" or output)
end

---@param object table
---@param ... string more flags
---@return table? created
---@return string? problem
function Cluster:create(object, ...)
  return self:json({ "create", "--filename=-", "--validate=false", ... }, json.encode(object))
end

---The same cluster, with its context and namespace spelled out, so that a later `kubectl config use-context`
---does not move a room. It reads only the kubeconfig.
---@return hh.Cluster?
---@return string? problem
function Cluster:pinned()
  if self.place.context and self.place.namespace then
    return self
  end
  local config, problem = self:json({ "config", "view", "--minify" })
  local context = tables.at(config, "contexts", 1)
  if not context then
    return nil, ("kubectl has no cluster to use: %s. `kubectl config get-contexts` lists yours."):format(problem)
  end
  local found = { context = context.name, namespace = context.context.namespace or "default" }
  return (Cluster.new(tables.merge(found, self.place)))
end

---@return string for people
function Cluster:name()
  return ("namespace %s of %s"):format(self.place.namespace, self.place.context)
end

return Cluster
