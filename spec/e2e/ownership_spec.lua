-- What `hh ls`, `hh clean` and a takeover make of sandboxes and files that are not plainly this room's.
local Project = require("spec.support.project")
local engines = require("spec.support.engines")
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local hh = require("hh")
local ownership = require("hh.sandbox.ownership")
local paths = require("hh.util.paths")
local sandboxes = require("spec.support.sandboxes")
local tables = require("hh.util.tables")
local uv = require("luv")
local wait = require("spec.support.wait")

local sh, has = sandboxes.sh, sandboxes.has
local OTHER = { HH_MACHINE = "other" }

describe("ownership", function()
  local held, project, docker, image

  lazy_setup(function()
    project, docker = Project.new(), engines.docker("100m"):use()
    project.env = {}
    held = { project, docker, sandboxes.without_toolchain(), sandboxes.without_goose() }
    image = sandboxes.tiny_image(docker, "localhost/tiny")
    project:write(
      "open.lua",
      [[require("hh.sandbox.programs").fetch = function() return nil, "this spec leaves it out" end
        local name, backend, image = ...
        local room = require("hh").room({ name = name, sandbox = { backend = backend, image = image } })
        io.write(room.sandbox:read("note") or "")]]
    )
  end)

  lazy_teardown(function()
    sandboxes.release(held)
  end)

  local function listed(name, env)
    return tables.filter(hh.json.decode(project:hh({ "ls", "--json" }, env).stdout), function(row)
      return row.room == name
    end)
  end

  local function reopen(name, kind, env)
    return project:hh({ "run", "open.lua", name, kind, kind == "docker" and image or nil }, env)
  end

  local function open(kind)
    local name = sandboxes.unique()
    local room = hh.room({ name = name, sandbox = { backend = kind, image = kind == "docker" and image or nil } })
    sh(room, "echo kept >note")
    return room, name
  end

  -- Another machine has no such lock file.
  local function hide_lock(name)
    assert(uv.fs_unlink(paths.runtime(name .. ".lock")))
  end

  it("tells machines apart by their host names", function()
    local source = 'print(require("hh.sandbox.ownership").machine())'
    local script = project:write("machine.lua", source)
    local renamed = { "unshare", "--map-root-user", "--uts", "sh", "-c", 'hostname other && exec "$@"', "sh" }
    assert.equal(ownership.machine() .. "\n", project:hh({ "run", script }).stdout)
    assert.matches("^other%-%x+\n$", project:run(tables.join(renamed, { paths.program, "run", script })).stdout)
  end)

  for _, kind in ipairs({ "docker", "local" }) do
    it("keeps a second machine off a live " .. kind .. " sandbox", function()
      local room <close>, name = open(kind)
      local row = listed(name)[1]
      assert.same({ "open", kind, paths.runtime(name .. ".sock") }, { row.state, row.backend, row.socket })
      hide_lock(name)
      row = listed(name, OTHER)[1]
      assert.same({ "elsewhere", ownership.machine() }, { row.state, row.machine, row.socket })
      has(reopen(name, kind, OTHER).stderr, "belongs to the machine " .. ownership.machine())
      has(project:hh({ "clean", "--yes", kind }, OTHER).stdout, "Kept the " .. kind .. " sandbox")
      assert.equal("kept", sh(room, "cat note"))
    end)
  end

  it("keeps it off a dead one too, until it is given that machine's name", function()
    local name = sandboxes.unique()
    sandboxes.crash(name, ("backend = 'docker', image = %q"):format(image))
    has(project:hh({ "clean", "--yes", "docker" }, OTHER).stdout, "Kept the docker sandbox hh-" .. name)
    local machine = reopen(name, "docker", OTHER).stderr:match("HH_MACHINE=(%S+)")
    assert.equal("kept\n", reopen(name, "docker", { HH_MACHINE = machine }).stdout)
  end)

  it("sees that a container which names no machine is in use, and takes it over once it is not", function()
    local machine = ownership.machine
    local _ <close> = fiber.defer(function()
      ownership.machine = machine
    end)
    function ownership.machine()
      return ""
    end
    local room <close>, name = open("docker")
    hide_lock(name)
    has(reopen(name, "docker").stderr, "another open room is using")
    has(project:hh({ "clean", "--yes", "docker" }).stdout, "Kept the docker sandbox hh-" .. name)
    assert.equal("kept", sh(room, "cat note"))
    docker:output({ "docker", "stop", "--time=0", "hh-" .. name })
    assert.is_false(listed(name)[1].running)
    assert.equal("kept\n", reopen(name, "docker").stdout)
  end)

  it("takes a backend's word, and tests the lock of one that gives none", function()
    local _ <close> = sandboxes.configure(
      "backends/wordy.lua",
      [[return { start = print, exec = print, networks = { "open" },
        stop = function(instance) return io.stderr:write(instance.name) end,
        instances = function() return {
          { name = "a", room = "r", state = "open" },
          { name = "b", room = "r", state = "elsewhere", lock = "/nonexistent/b" },
          { name = "c", room = "r", state = "left behind" },
          { name = "d", room = "r", lock = require("hh.util.paths").runtime("d.lock") },
        } end }]]
    )
    assert.equal("cd", project:hh({ "clean", "--yes", "wordy" }).stderr)
  end)

  it("finds a sandbox where the room file's options sent it", function()
    local name, host = sandboxes.unique(), os.getenv("DOCKER_HOST")
    local fields = "backend = 'docker', image = %q, options = { engine_flags = { '--host', %q } }"
    local _ <close> = fiber.defer(function()
      uv.os_setenv("DOCKER_HOST", host)
    end)
    uv.os_setenv("DOCKER_HOST", host .. ".none")
    sandboxes.crash(name, fields:format(image, host))
    assert.equal("left behind", listed(name)[1].state)
    assert.equal(1, #listed(name, { DOCKER_HOST = host }))
    has(project:hh({ "clean", "--yes", "docker" }).stdout, "Removed the docker sandbox hh-" .. name)
    project:hh({ "clean", "--yes", "docker" })
    assert.same({}, fs.list(paths.state("places", "docker")))
  end)

  it("removes the half-written tar of a save that was killed", function()
    project:write(
      "save.lua",
      [[local backend = require("backends.local")
        backend.save, backend.export = function() return true end, function() print("writing") require("hh").sleep(600) end
        require("hh").room({ sandbox = { backend = "local" } }).sandbox:save("half", { tar = "half.tar" })]]
    )
    local saver <close> = project:start({ "run", "save.lua" })
    assert.equal("writing", saver.stdout:line(100))
    saver:kill("sigkill")
    saver:wait()
    assert.equal(1, #fs.list(project.path, "^half%.tar.*"))
    project:hh({ "clean", "--yes", "local" })
    assert.same({}, fs.list(project.path, "^half%.tar.*"))
  end)

  it("removes the folder of a pull that was killed, and not while it runs", function()
    project:write(
      "pull.lua",
      [[local room = require("hh").room({ sandbox = { backend = "local" } })
        room.sandbox:exec({ "truncate", "--size=2G", "big" })
        require("hh.workspace.files.archive").unpack = require("hh.async.fiber").forever
        room.sandbox:pull("big", "into/")]]
    )
    local function drafts()
      return fs.list(project.path .. "/into", "^%.hh%-pull%-.*")
    end
    local puller <close> = project:start({ "run", "pull.lua" })
    wait("the pull to begin", function()
      return drafts()[1]
    end)
    project:hh({ "clean", "--yes", "local" })
    assert.equal(1, #drafts())
    puller:kill("sigkill")
    puller:wait()
    has(project:hh({ "clean", "local", "--dry-run" }).stdout, "Would remove the unfinished copy " .. project.path)
    has(project:hh({ "clean", "--yes", "local" }).stdout, "Removed the unfinished copy")
    assert.same({ {}, {} }, { drafts(), fs.list(paths.state("drafts")) })
  end)
end)
