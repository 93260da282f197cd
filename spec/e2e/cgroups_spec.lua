-- Limits where the engine has no cgroup to enforce them with.
local engines = require("spec.support.engines")
local fiber = require("hh.async.fiber")
local limits = require("backends.container.limits")
local sandboxes = require("spec.support.sandboxes")
local with_new_account = require("spec.support.newcomer")

local has = sandboxes.has

describe("rootless Podman on cgroup v2, with no controller delegated", function()
  it("starts all the same, names the limits that do not hold, and keeps the others", function()
    local podman = engines.podman()
    local image = sandboxes.tiny_image(podman, "localhost/" .. sandboxes.unique())
    local _ <close> = fiber.defer(function()
      podman:output({ "podman", "rmi", image })
    end)
    local script = [[
      mount -t cgroup2 none /sys/fs/cgroup
      allow_sudo && user /mnt/tools/ensure-podman.sh --quiet </dev/null
      user podman load --quiet
      cat >open.lua <<'END'
        require("hh.sandbox.programs").fetch = function() return nil, "this spec leaves it out" end
        local sandbox = { backend = "podman", build = "Dockerfile", persist = true, limits = { cpus = 1, files = 300 } }
        local room = require("hh").room({ name = "kept", sandbox = sandbox })
        assert(room.sandbox:save("kept"))
        for _, entry in ipairs(room.chat) do print(entry.text) end
        print("files " .. room.sandbox:exec({ "sh", "-c", "ulimit -n" }).stdout)
END
      { echo FROM %s; echo 'RUN echo built >/built'; } >Dockerfile
      user /mnt/build/hh run open.lua
      echo "pod $(user podman pod ps --format '{{.Status}}')"
      user /mnt/build/hh rm --yes kept
      echo "left [$(user podman ps --all --quiet; user podman pod ps --quiet)]"
      echo 'return {}' >room.lua && user OLLAMA_HOST=127.0.0.1:0 /mnt/build/hh doctor room.lua]]
    local result = with_new_account(script:format(image), podman:output({ "podman", "save", image }))
    local said = result.stdout .. result.stderr
    has(said, "they do not hold: memory, processes, cpus.")
    has(said, "files 300\n")
    has(said, "pod Created\n")
    has(said, "left []")
    has(said, "not enforced (cgroup v2): memory, pids, cpu")
  end)
end)

describe("a runtime's refusal", function()
  local WANTED = { memory = "4g", processes = 2048, cpus = 1 }

  for problem, expected in pairs({
    ["openat2 /sys/fs/cgroup/user.slice/libpod-1.scope/cpu.max: no such file or directory"] = { "cpus" },
    ["crun: the requested cgroup controller `cpu` is not available"] = { "cpus" },
    ["mkdir /sys/fs/cgroup/1: permission denied"] = { "memory", "processes", "cpus" },
    ["failed to write /sys/fs/cgroup/1/memory.max: invalid argument"] = {},
    ["exec /opt/hh/helper: no such file or directory"] = {},
  }) do
    it("costs only the limits that cannot be had: " .. problem, function()
      assert.same(expected, limits.refused(problem, WANTED, {}))
    end)
  end

  it("is final once no limit is left", function()
    local problem = "mkdir /sys/fs/cgroup/1: permission denied"
    assert.same({}, limits.refused(problem, WANTED, { "memory", "processes", "cpus" }))
  end)
end)
