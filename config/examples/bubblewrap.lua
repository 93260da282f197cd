-- A backend of your own: bubblewrap. Copy this to ~/.config/hh/backends/, then type /sbx bubblewrap.
-- The sandbox sees the host's /usr, read-only, and nothing else of it. docs/backends.md has the contract.
local backend = require("hh.backend")
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local tables = require("hh.util.tables")

local function words(line)
  local list = {}
  for word in line:gmatch("%S+") do
    table.insert(list, word)
  end
  return list
end

local BWRAP = { "sh", "-c", 'exec bwrap "$@" 3>&1', "-" }
local ALONE = words([[--unshare-all --unshare-user --uid 0 --gid 0 --cap-drop ALL --die-with-parent
  --info-fd 3 --ro-bind /usr /usr --symlink usr/bin /bin --symlink usr/sbin /sbin --symlink usr/lib /lib
  --symlink usr/lib64 /lib64 --proc /proc --dev /dev --tmpfs /tmp --dir /workspace]])
local SHARED = { "/etc/alternatives", "/etc/ld.so.cache", "/etc/ssl/certs", "/etc/passwd", "/etc/group" }
local ENTER = words("--user --preserve-credentials --mount --net --pid --ipc --uts")
local POWERLESS = words("setpriv --bounding-set=-all --inh-caps=-all --no-new-privs")
local BARE = { "env", "-i", "PATH=/usr/bin:/bin" } -- hh's own environment holds keys

---@type hh.Backend
return {
  isolation = "namespaces",
  networks = { "allowlist", "none" }, -- it has no interface, so the only way out is hh's proxy
  accounts = false,

  check = function()
    return fs.which("bwrap") and true, "bubblewrap is not installed: sudo apt-get install bubblewrap"
  end,

  -- One process holds the namespaces. Its pid is the sandbox's name, by which `exec` enters them.
  start = function(spec)
    if spec.image then
      return nil, "the bubblewrap backend takes no image"
    end
    local argv = tables.join(BARE, BWRAP, ALONE, { "--ro-bind", paths.helper(), "/opt/hh/helper" })
    for _, path in ipairs(SHARED) do
      argv = tables.join(argv, { "--ro-bind-try", path, path })
    end
    local goose = backend.cached_program("goose")
    argv = tables.join(argv, goose and { "--ro-bind", goose, "/opt/hh/goose" } or {})

    local holder = assert(process.spawn(tables.join(argv, { "sh", "-c", "echo ready; exec /opt/hh/helper init" })))
    local instance, said = nil, ""
    local _ <close> = fiber.defer(function()
      return instance or holder:close()
    end)
    for chunk in holder.stdout.read, holder.stdout do
      said = said .. chunk
      if said:find("ready") then
        instance = { name = said:match('"child%-pid": (%d+)'), holder = holder }
        return instance
      end
    end
    return nil, select(2, process.succeeded(process.collect(holder, {})))
  end,

  exec = function(pid, argv)
    return tables.join(BARE, { "nsenter", "--target", pid }, ENTER, POWERLESS, argv)
  end,

  ---@param instance hh.Instance|{ holder: hh.Process }
  stop = function(instance)
    instance.holder:close()
    return instance.holder:wait() ~= nil
  end,
}
