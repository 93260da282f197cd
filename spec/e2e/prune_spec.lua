-- Sleeping containers and the engines' own `prune` commands, on stores that hold nothing else.
local engines = require("spec.support.engines")
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local process = require("hh.async.process")
local prune = require("backends.container.prune")
local sandboxes = require("spec.support.sandboxes")
local tables = require("hh.util.tables")
local uv = require("luv")

local QUIET = { progress = function() end, notice = function() end }

describe("a sleeping container", function()
  local function prove(backend, kind, between)
    local engine, folder <close> = backend.engine, fs.scratch()
    local function output(...)
      return assert(engine:run({ ... }))
    end
    local importer = { name = kind }
    function importer.output(_, argv)
      return output(table.unpack(argv, 2))
    end
    local spec = {
      name = "hh-kept",
      room = "kept",
      lock = folder.path .. "/lock",
      image = sandboxes.tiny_image(importer, "localhost/tiny"),
      network = "none",
      limits = { memory = "256m", processes = 256, files = 1024 },
      recipe = "spec",
      packages = {},
      may_sleep = true,
    }
    local instance = assert(backend.start(spec, QUIET))
    instance.provisioned()
    local _ <close> = fiber.defer(function()
      backend.stop(instance)
    end)
    local function sh(script)
      return assert(process.output(backend.exec(spec.name, { "sh", "-c", script }), { stdin = "" }))
    end
    sh("echo kept >/note; sleep 987 >/dev/null 2>&1 &")
    assert(backend.sleep(spec.name))
    assert.is_false(backend.instances()[1].running)
    if between then
      between()
    end
    output("create", spec.image, "bystander")
    output("container", "prune", "--force")
    output("system", "prune", "--force", "--all", "--volumes")
    assert.equal("hh-kept\n", output("ps", "--all", "--format={{.Names}}"))

    assert.is_true(assert(backend.start(tables.merge(spec, { wake = true, prepared = true }), QUIET)).resumed)
    assert.equal("kept\n", sh("cat /note; grep -lx sleep /proc/[0-9]*/comm; :"))
    return spec
  end

  it("outlasts Podman's prunes, and leaves no pod behind", function()
    local store <close> = fs.scratch()
    local flags =
      { "--root", store.path .. "/root", "--runroot", store.path .. "/run", "--tmpdir", store.path .. "/tmp" }
    local backend = assert(require("backends.podman").configure({ engine_flags = flags }))
    local _ <close> = fiber.defer(function()
      backend.engine:run({ "rmi", "--all", "--force" })
    end)
    local spec = prove(backend, "podman")
    assert.equal("", (backend.engine:run({ "pod", "ps", "--quiet" })))

    local instance = assert(backend.start(spec, QUIET))
    instance.provisioned()
    assert.same({}, backend.litter("spec"))
    assert(backend.engine:remove(instance.id))
    assert(backend.litter("spec")[1].remove())
    assert.equal("", (backend.engine:run({ "pod", "ps", "--quiet" })))
  end)

  it("gets no pod where that would cost it the user namespace that was asked for", function()
    local function pod(...)
      local backend = assert(require("backends.podman").configure({ run_flags = { ... } }))
      return prune.pod_for(backend.engine, { name = "hh-kept", may_sleep = true })
    end
    assert.is_string(pod("--shm-size=8g"))
    assert.is_nil(pod("--userns=auto") or pod("--subuidname", "alice"))
    local _ <close> = fiber.defer(function()
      uv.os_unsetenv("PODMAN_USERNS")
    end)
    uv.os_setenv("PODMAN_USERNS", "auto")
    assert.is_nil(pod())
  end)

  it("outlasts Docker's, also once the daemon has restarted", function()
    local docker <close> = engines.docker("256m"):use()
    prove(require("backends.docker"), "docker", function()
      docker:halt()
      docker:resume()
    end)
  end)
end)
