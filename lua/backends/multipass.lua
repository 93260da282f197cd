-- Multipass: an Ubuntu VM, which always has a network of its own. Multipass has no labels, so a record on
-- the host says which VMs are hh's. Its own snapshots die with their VM, so ours are stopped clones.
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local json = require("hh.util.json")
local ownership = require("hh.backend").ownership
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local uv = require("luv")

local SECONDS = 3600 -- a first launch downloads an image
local DEFAULT_CPUS, DEFAULT_DISK = 2, "10g"
local RECORD_FORMAT = 1 -- of a VM's record; a snapshot's has the snapshot's format
local INSTALL_HELPER = [[
mkdir -p /opt/hh && cat >/opt/hh/helper.new && chmod 755 /opt/hh /opt/hh/helper.new && mv -f /opt/hh/helper.new /opt/hh/helper]]

---@type hh.Backend
local multipass = { ---@diagnostic disable-line: missing-fields
  isolation = "vm",
  networks = { "open" },
  accounts = true,
  limits = { "memory", "cpus", "disk" },
  save_restarts = true,
  heartbeat = 1, -- its `exec` can hold back the end of a burst until more comes
}

---@param ... string
---@return string? stdout
---@return string? problem
local function run(...)
  local output, problem = process.output({ "multipass", ... }, { timeout = SECONDS })
  return output, problem and text.brief(problem:gsub("%.$", ""), 500)
end

---@return table<string, string>? states by VM
---@return string? problem
local function machines()
  local output, problem = run("list", "--format", "json")
  local listing, states = json.decode(output or ""), {}
  if type(listing) ~= "table" or type(listing.list) ~= "table" then
    return nil, problem or "multipass list gave no JSON"
  end
  for _, machine in ipairs(listing.list) do
    states[machine.name] = machine.state
  end
  return states
end

---@param kind "vms"|"snapshots"
---@param name string
---@return string
local function record_path(kind, name)
  return paths.data("multipass", kind, name .. ".json")
end

---@param kind "vms"|"snapshots"
---@return table<string, table> by VM or by label
local function records(kind)
  local all = {}
  for _, name in ipairs(fs.list(paths.data("multipass", kind), "^(.+)%.json$")) do
    local record = json.decode(fs.read(record_path(kind, name)) or "")
    all[name] = type(record) == "table" and record or nil
  end
  return all
end

---Deletes one of hh's VMs, and then its record.
---@param name string
---@return boolean? ok
---@return string? problem
local function delete(name)
  local deleted, problem = run("delete", "--purge", name)
  if deleted or tostring(problem):find("does not exist") then
    uv.fs_unlink(record_path("vms", name))
    return true
  end
  return nil, problem
end

function multipass.check()
  if not fs.which("multipass") then
    return nil, "Multipass is not installed. Install it (sudo snap install multipass), or use /sbx podman."
  end
  local states, problem = machines()
  return states and true, problem and ("Multipass does not answer: %s. Try sudo snap start multipass."):format(problem)
end

function multipass.exec(name, argv)
  -- Without -n, Multipass may rewrite a command that begins with sudo, and lose its quoting.
  return tables.join({ "multipass", "exec", name, "-n", "--", "sudo", "--" }, argv)
end

---Gives a VM today's helper. It goes through stdin, since a snap cannot read hidden folders or /tmp.
---@param name string
---@return string? output
---@return string? problem
local function start_with_helper(name)
  local started, problem = run("start", name)
  if not started then
    return nil, problem
  end
  return process.output(
    multipass.exec(name, { "sh", "-c", INSTALL_HELPER }),
    { stdin = assert(fs.read(paths.helper())), timeout = SECONDS }
  )
end

---@param name string
---@param spec hh.SandboxSpec
---@return string? output
---@return string? problem
local function create(name, spec)
  if spec.snapshot then
    local record = records("snapshots")[spec.snapshot.label]
    return run("clone", "--name", name, record and record.vm or "hh-snap")
  elseif spec.image and not spec.image:find("^%w[%w._:/-]*$") then
    return nil, ("%q is not an image name; `multipass find` lists them"):format(text.brief(spec.image, 80))
  end
  local limits = spec.limits
  local cpus, disk = tostring(math.ceil(limits.cpus or DEFAULT_CPUS)), (limits.disk or DEFAULT_DISK):upper()
  return run("launch", "--name", name, "--cpus", cpus, "--memory", limits.memory:upper(), "--disk", disk, spec.image)
end

---@param name string
---@param spec hh.SandboxSpec
---@param context hh.BackendContext
---@return hh.Instance?
---@return string? problem
local function take_over(name, spec, context)
  local record = records("vms")[name]
  if not record then
    return nil,
      ("Multipass has a VM named %s that hh did not make. Delete it, or give the room another name."):format(name)
  end
  local ok, problem = ownership.adopt(spec, record.lock, context, record.machine) ---@type any, string?
  if ok then
    run("stop", name) -- to end its processes
    ok, problem = start_with_helper(name)
  end
  return ok and { name = name, resumed = true, provision = not spec.prepared, record = record }, problem
end

function multipass.start(spec, context)
  local name = ownership.handle(spec.name, "^[%w-]*%w$")
  local states, problem = machines()
  local earlier = records("vms")[name] -- in a shared home folder it may be another machine's
  if not states then
    return nil, problem
  elseif states[name] or earlier and ownership.state(earlier.lock, earlier.machine) == "elsewhere" then
    return take_over(name, spec, context)
  end
  local record = { format = RECORD_FORMAT, room = spec.room }
  record.lock, record.machine = spec.lock, ownership.machine()
  local instance
  local ok, cause = fs.write(record_path("vms", name), json.encode(record)) ---@type any, string?
  local _ <close> = fiber.defer(function()
    return instance or delete(name)
  end)
  if ok then
    context.progress("Creating the VM")
    -- The daemon would go on without its client, and a VM cannot be deleted until it exists.
    ok, cause = fiber.shield(create, name, spec)
  end
  if ok then
    ok, cause = start_with_helper(name)
  end
  instance = ok and { name = name, provision = true, pristine = not spec.snapshot, record = record }
  return instance, cause and ("multipass could not start %s: %s."):format(name, cause)
end

function multipass.stop(instance)
  return delete(instance.name)
end

function multipass.sleep(name)
  local stopped, problem = run("stop", name)
  return stopped and true, problem
end

function multipass.instances()
  local all = records("vms")
  return tables.map(tables.keys(all), function(name)
    return { name = name, room = all[name].room, lock = all[name].lock, machine = all[name].machine }
  end)
end

---@param instance hh.Instance|{ record: table }
function multipass.save(instance, snapshot)
  local clone, earlier = "hh-snap-" .. text.token(6), records("snapshots")[snapshot.label]
  -- Until the label points to it, the clone counts as one more VM of this room, for `hh clean` to find.
  local ok, problem = fs.write(record_path("vms", clone), json.encode(instance.record)) ---@type any, string?
  local saved
  local _ <close> = fiber.defer(function()
    if not saved then
      delete(clone)
    elseif earlier then
      delete(earlier.vm)
    end
  end)
  if ok then
    ok, problem = run("stop", instance.name)
  end
  if ok then
    ok, problem = fiber.shield(run, "clone", "--name", clone, instance.name)
  end
  if ok then
    local record = { vm = clone, format = snapshot.format, created = os.date("!%Y-%m-%dT%H:%M:%SZ") }
    saved, problem = fs.write(record_path("snapshots", snapshot.label), json.encode(record))
  end
  if saved then
    uv.fs_unlink(record_path("vms", clone))
  end
  run("start", instance.name) -- the next `exec` would, but a boot can outlast the wait for the helper
  return saved, problem
end

function multipass.snapshots()
  local all = records("snapshots")
  if not next(all) then
    return {}
  end
  local states, problem = machines()
  if not states then
    return nil, problem
  end
  return tables.map(tables.keys(all), function(label)
    return states[all[label].vm] and { label = label, format = all[label].format, created = all[label].created }
  end)
end

function multipass.forget(label)
  local ok, problem = delete(records("snapshots")[label].vm)
  return ok and uv.fs_unlink(record_path("snapshots", label)), problem
end

return multipass
