-- Keeps a sleeping container from the engine's `prune` commands, which no label does. Nothing is copied.
--
-- Podman spares a container that is in a pod, and a pod in which none has exited. So each gets a pod of its own, which
-- shares nothing, and is put back into the state "created" after a stop. Docker spares only what runs. So there it is
-- started again with just its idle first process, and paused. After a reboot the daemon starts it.
local json = require("hh.util.json")
local owners = require("backends.container.owners")
local ownership = require("hh.backend").ownership
local tables = require("hh.util.tables")
local text = require("hh.util.text")

-- Podman refuses these flags in a pod, and ignores PODMAN_USERNS there.
local NOT_IN_A_POD = { "^%-%-pod", "^%-%-userns", "^%-%-[ug]idmap", "^%-%-sub[ug]idname" }

local prune = {}

---@param engine hh.Engine
---@return boolean whether a container that sleeps runs
function prune.idles(engine)
  return engine.engine ~= "podman"
end

---A pod is removed with what is in it, so no two containers get the same one.
---@param engine hh.Engine
---@param spec hh.SandboxSpec
---@return string? name for a new container's pod, if it needs one
function prune.pod_for(engine, spec)
  local conflict = (os.getenv("PODMAN_USERNS") or "") ~= ""
    or tables.first(tables.join(engine.run_flags, engine.options.run_flags or {}), function(flag)
      return text.fits(flag, NOT_IN_A_POD)
    end)
  return spec.may_sleep and not (conflict or prune.idles(engine)) and ("%s-%s"):format(spec.name, text.token(4)) or nil
end

---@param engine hh.Engine
---@param spec hh.SandboxSpec
---@param pod? string to make
---@return string[]? flags for a new container
---@return string? problem
function prune.shelter(engine, spec, pod)
  local label = "--label=hh.pod=" .. (pod or "") -- or it would inherit one from a snapshot
  if not pod then
    return { label, spec.may_sleep and prune.idles(engine) and "--restart=unless-stopped" or nil }
  end
  local create = tables.join({ "pod", "create", "--infra=false", "--share=", "--name", pod }, owners.flags(spec))
  local made, problem = engine:try(create)
  return made and { label, "--pod", pod } or nil, problem
end

---@param engine hh.Engine
---@param name string a container that has just been stopped
function prune.rest(engine, name)
  if prune.idles(engine) then
    -- With today's helper, and not with what root in the sandbox may have put in its place.
    return engine:start_with_helper(name) and engine:try({ "pause", name })
  elseif engine:try({ "init", name }) then
    engine:run({ "container", "cleanup", name }) -- ends the process that waits for a start; a remote client cannot
  end
end

---@param engine hh.Engine
---@param pod? string whose container has gone
function prune.release(engine, pod)
  if pod and pod ~= "" then
    return engine:try({ "pod", "rm", pod })
  end
end

---Pods whose container something other than hh has removed.
---@param engine hh.Engine
---@return hh.Litter[]
function prune.litter(engine)
  local listing = not prune.idles(engine) and engine:run({ "pod", "ps", "--format=json", "--filter=label=hh.room" })
  return tables.map(json.decode(listing or "") or {}, function(pod)
    local lock, machine = owners.marks({ Config = pod })
    if lock and not tables.at(pod, "Containers", 1) and ownership.state(lock, machine) == "left behind" then
      return {
        name = "the empty podman pod " .. pod.Name,
        lock = lock,
        remove = function()
          return prune.release(engine, pod.Id)
        end,
      }
    end
  end)
end

return prune
