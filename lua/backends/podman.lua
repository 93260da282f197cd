-- Podman: no daemon, and no sudo. All that it shares with Docker is in container.lua.
local container = require("backends.container")
local doctor = require("backends.container.doctor")
local fs = require("hh.util.fs")
local json = require("hh.util.json")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local tables = require("hh.util.tables")

local podman = container.backend({
  engine = "podman",
  image = "docker.io/kalilinux/kali-rolling",
  gateway = "host.containers.internal",
  missing = "Podman is not installed. /sbx podman install installs it.",
  prefix = "localhost/",
  run_flags = { "--http-proxy=false" }, -- or the sandbox gets this machine's proxy variables, passwords and all
  exec_flags = { "--detach-keys=" }, -- or it would watch our binary streams for Ctrl-P Ctrl-Q
  fds_flag = "--preserve-fds",
  remove_flags = { "--time", "0" },
  top = { "pid", "user", "state", "args" },
  host_flag = "--url",

  connection = function(name)
    local listing, problem = process.output({ "podman", "system", "connection", "list", "--format", "json" })
    for _, one in ipairs(json.decode(listing or "") or {}) do
      if one.Name == name then
        return { url = one.URI, identity = (one.Identity or ""):match(".+") }
      end
    end
    return nil, problem or ("Podman has no connection named %s. See `podman system connection list`."):format(name)
  end,

  engine_flags = function()
    -- On hybrid cgroups, crun refuses every container. The client of a service has no such flag.
    local is_hybrid = fs.exists("/sys/fs/cgroup/unified") and not os.getenv("CONTAINER_HOST")
    return is_hybrid and fs.which("runc") and { "--runtime", "runc" } or {}
  end,

  -- Every command passes through here last. `arguments` is its end, from the subcommand on.
  argv = function(argv, arguments) -- luacheck: no unused args
    return argv
  end,
})

---@return boolean whether it answers, and has the ids that a sandbox's accounts need
local function is_ready()
  local info = json.decode(podman.engine:run({ "info", "--format", "json" }) or "")
  local host = tables.at(info, "host")
  return host ~= nil and (not host.security.rootless or tables.at(host, "idMappings", "uidmap", 2) ~= nil)
end

function podman.install(context)
  local installed = podman.engine:installed()
  if installed and is_ready() then
    return true
  end
  local question = installed and "Podman is installed, but cannot run a sandbox yet. Set it up, with apt and sudo?"
  local agreed, reason = context.ask(question or "Install Podman on this machine, with apt?")
  if not agreed then
    return nil, reason
  end
  local done, problem = process.follow({ paths.shipped("tools/ensure-podman.sh") }, context.progress)
  return done and true, problem
end

podman.doctor = doctor.podman

return podman
