-- What `hh doctor` says of Podman and of Docker: whether the engine answers this user, and the limits that it would ignore.
local fs = require("hh.util.fs")
local json = require("hh.util.json")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local SECONDS = 20
local CONTROLLERS = { "memory", "pids", "cpu" }
local IN_DOCKER_INFO = { memory = "MemoryLimit", pids = "PidsLimit", cpu = "CpuCfsQuota" }
local BOOT = "boot with the kernel options systemd.unified_cgroup_hierarchy=1 cgroup_enable=memory"
local DELEGATE = "sudo apt-get install dbus-user-session; sudo systemctl edit user@.service, "
  .. "add Delegate=cpu memory pids under [Service], and log in again"

local doctor = {}

---@param is_ignored fun(controller: string): any
---@param detail string
---@param cure string
---@return hh.Finding
local function limits(is_ignored, detail, cure)
  local ignored = table.concat(tables.filter(CONTROLLERS, is_ignored), ", ")
  if ignored == "" then
    return { ok = true, text = "limits on memory, processes and CPU are enforced" }
  end
  return {
    ok = false,
    minor = true,
    text = ("these limits are not enforced%s: %s"):format(detail, ignored),
    cure = cure,
  }
end

---@param host table the host part of `podman info`
---@return hh.Finding
local function podman_limits(host)
  -- Without systemd's user manager, the controllers that it lists are not the user's to use.
  local unmanaged = host.security.rootless and host.cgroupManager ~= "systemd"
  local cure = host.security.rootless and host.cgroupVersion ~= "v1" and DELEGATE or BOOT
  return limits(function(controller)
    return unmanaged or not tables.find(host.cgroupControllers or {}, controller)
  end, (" (cgroup %s)"):format(host.cgroupVersion), cure)
end

---@param backend hh.ContainerBackend
---@return hh.Finding[]
function doctor.podman(backend)
  local ensure = paths.shipped("tools/ensure-podman.sh")
  local function fault(words, minor)
    return { ok = false, minor = minor, text = words, cure = ensure }
  end
  if not backend.engine:installed() then
    return { fault("not installed") }
  end
  local output, problem = backend.engine:run({ "info", "--format", "json" }, { timeout = SECONDS })
  local info = output and json.decode(output)
  if type(info) ~= "table" then
    return { fault("podman info fails: " .. (output and "its answer is not JSON" or problem)) }
  end

  local host, driver = info.host, info.store.graphDriverName
  local mode = host.security.rootless and "rootless" or "as root"
  local found = { { ok = true, text = ("%s, %s, %s storage"):format(info.version.Version, mode, driver) } }
  if host.security.rootless and math.min(#(host.idMappings.uidmap or {}), #(host.idMappings.gidmap or {})) < 2 then
    table.insert(found, fault("you have no subordinate ids, so a sandbox can have no accounts"))
  end
  if fs.exists("/sys/fs/cgroup/unified") and not fs.which("runc") then
    table.insert(found, fault("on this machine's hybrid cgroups, containers need runc"))
  end
  if host.security.rootless and host.rootlessNetworkCmd == "pasta" and not fs.which("pasta") then
    table.insert(found, fault("an open network needs passt", true))
  end
  if driver == "vfs" then
    table.insert(found, fault("vfs copies the whole image at each launch", true))
  end
  return tables.join(found, { podman_limits(host) })
end

---@param backend hh.ContainerBackend
---@return hh.Finding[]
function doctor.docker(backend)
  if not backend.engine:installed() then
    return { { ok = false, text = "not installed", cure = "sudo apt-get install docker.io" } }
  end
  local argv = backend.engine:command({ "info", "--format", "{{json .}}" })
  local result, problem = process.run(argv, { timeout = SECONDS })
  local info = result and json.decode(result.stdout)
  if type(info) == "table" and (info.ServerVersion or "") ~= "" then
    local enforced = limits(function(controller)
      return not info[IN_DOCKER_INFO[controller]]
    end, "", BOOT)
    return { { ok = true, text = ("%s, %s storage"):format(info.ServerVersion, info.Driver) }, enforced }
  end
  -- Older clients exit with 0, and put the cause in their answer.
  local cause = tables.at(info, "ServerErrors", 1) or problem or text.last_line(assert(result).stderr)
  if cause:lower():find("permission denied", 1, true) then
    local cure = 'sudo usermod -aG docker "$USER", and log in again'
    return { { ok = false, text = "you may not use its daemon", cure = cure } }
  end
  return { { ok = false, text = "its daemon does not answer: " .. cause, cure = "sudo systemctl start docker" } }
end

return doctor
