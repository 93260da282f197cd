-- Snapshots on real Podman and a private Docker, with an image of a few megabytes.
local engines = require("spec.support.engines")
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local hh = require("hh")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local sandboxes = require("spec.support.sandboxes")
local snapshots = require("hh.sandbox.snapshots")
local tables = require("hh.util.tables")
local uv = require("luv")
local wait = require("spec.support.wait")

local sh, refusal, told, has = sandboxes.sh, sandboxes.refusal, sandboxes.told, sandboxes.has

describe("snapshots", function()
  local held, podman, docker, image, label

  local function open(sandbox, name)
    return hh.room({ name = name, sandbox = tables.merge({ backend = "docker", image = image }, sandbox) })
  end

  local function fill_half_the_disk(room)
    sh(room, "head -c 36000000 /dev/urandom >big")
  end

  lazy_setup(function()
    podman, docker = engines.podman(), engines.docker("64m"):use()
    held = { podman, docker, sandboxes.without_toolchain(), sandboxes.without_goose() }
    image = sandboxes.tiny_image(docker, "localhost/tiny")
  end)

  before_each(function()
    label = sandboxes.unique()
  end)

  after_each(function()
    docker:run({ "docker", "rmi", "hh-snap:" .. label })
    podman:run({ "podman", "rmi", "--ignore", "localhost/hh-snap:" .. label })
  end)

  lazy_teardown(function()
    sandboxes.release(held)
  end)

  it("checks a load first, asks before it discards, and brings today's helper and Goose config", function()
    local room <close> = open({ network = "none" })
    local events = {}
    room.room.events:on("snapshot", function(event)
      table.insert(events, event)
    end)
    sh(room, "echo saved >note; rm /opt/hh/helper; echo old >/root/.config/goose/config.yaml", { user = "root" })
    has(refusal(room, "/sbx save ../x"), "is no label")
    assert(room:command("/sbx save " .. label))
    sh(room, "touch unsaved")

    local asked <close> = sandboxes.answering(room, false, true)
    has(refusal(room, "/sbx load " .. label .. "x"), "Did you mean " .. label)
    has(refusal(room, "/sbx load " .. label), "Nothing was loaded")
    sh(room, "test -e unsaved")
    assert(room:command("/sbx load " .. label))
    assert.equal(2, #asked)
    assert.equal("saved", sh(room, "test ! -e unsaved && cat note"))
    has(sh(room, "cat /root/.config/goose/config.yaml", { user = "root" }), "GOOSE_PROVIDER: ollama")

    assert(room:command("/sbx forget " .. label)) -- while the sandbox runs on it
    sh(room, "test -e note")
    has(refusal(room, "/sbx load " .. label), "There is no snapshot")
    assert.same(
      tables.map({ "save", "load", "forget" }, function(action)
        return { action = action, label = label, backend = "docker", by = room.name }
      end),
      events
    )
  end)

  it("carries a tar with no secret from one engine to the other and back, and asks when both hold it", function()
    uv.os_setenv("HH_SPEC_KEY", "host-secret")
    local room <close> = open({ env = { TOKEN = "room-secret" } })
    sh(room, "echo carried >note")
    local tar = assert(room:command("/sbx save --local " .. label)):match("/.*")
    uv.os_unsetenv("HH_SPEC_KEY")
    assert.equal(1, process.run({ "grep", "-qE", "(host|room)-secret", tar }).code)
    assert.equal(0, process.run({ "grep", "-q", "carried", tar }).code)

    assert(room.sandbox:load(tar, { backend = "podman" }))
    assert.same({ "podman", "carried" }, { room.status.backend, sh(room, "cat note") })
    has(refusal(room, "/sbx forget " .. label), "Several backends")
    sh(room, "echo back >>note")
    assert(room.sandbox:save(label, { tar = tar }))

    local asked <close> = sandboxes.answering(room, true, true, true, true)
    assert(room:command("/sbx load " .. label))
    has(asked[1].text, "docker and podman each hold")
    assert.same({ "docker", "carried" }, { room.status.backend, sh(room, "cat note") })
    assert(room:command(("/sbx load '%s'"):format(tar)))
    has(asked[3].text, "Replace docker's snapshot")
    assert.same({ "docker", "carried\nback" }, { room.status.backend, sh(room, "cat note") })
  end)

  it("refuses a later format, a damaged tar and a tar of another image, and leaves the sandbox alone", function()
    local room <close> = open()
    local folder <close> = fs.scratch()
    local tar = folder.path .. "/snapshot.tar"
    snapshots.FORMAT = 2
    local saved = room.sandbox:save(label, { tar = tar })
    snapshots.FORMAT = 1
    assert(saved)
    sh(room, "touch unsaved")
    has(refusal(room, "/sbx load " .. label), "saved by a later hh")
    has(refusal(room, "/sbx load " .. tar), "saved by a later hh")
    assert(fs.write(tar, fs.read(tar):sub(1, 20000)))
    has(refusal(room, "/sbx load " .. tar), "damaged")
    docker:output({ "docker", "save", "--output", tar, image })
    has(refusal(room, "/sbx load " .. tar), "other images")
    has(refusal(room, "/sbx load /no/such.tar"), "no such file")
    sh(room, "test -e unsaved")
    assert(room:command("/sbx stop"))
    has(refusal(room, "/sbx docker hh-snap:" .. label), "saved by a later hh")
  end)

  it("never trusts the apt sources of a snapshot, under any name", function()
    local room <close> = open()
    sh(room, "mkdir /etc/apt; echo deb http://127.0.0.1:1/planted x main >/etc/apt/sources.list", { user = "root" })
    assert(room.sandbox:save(label))
    assert(room:command("/sbx stop"))
    docker:output({ "docker", "tag", "hh-snap:" .. label, "localhost/innocent" })
    assert(room:command("/sbx docker localhost/innocent"))
    assert.same({}, room.house.egress.mirrors.urls)
    assert(room:command("/sbx stop"))
    docker:output({ "docker", "rmi", "localhost/innocent" })
  end)

  it("starts from a room file's snapshot, with its set-up, and says why it lacks its packages", function()
    assert.error_matches(function()
      open({ snapshot = label })
    end, "There is no snapshot")
    do
      local first <close> = open({ setup = { "echo first >log" } })
      assert(first.sandbox:save(label))
    end
    local room <close> = open({ snapshot = label, setup = { "echo second >>log" }, packages = { "make" } })
    assert.equal("first\nsecond", sh(room, "cat log"))
    has(told(room), "no apt, so hh did not install: make")
  end)

  it("installs a room's packages on top of a snapshot, within its network rules", function()
    do
      local first <close> = open({ backend = "podman", image = "hh-base" })
      assert(first.sandbox:save(label))
    end
    local file = { backend = "podman", snapshot = label, packages = { "ed" } }
    do
      local offline <close> = open(tables.merge(file, { network = "none" }))
      has(told(offline), "apt could not install: ed")
      has(told(offline), "the room's network rules")
    end
    local room <close> = open(file)
    assert.equal("/usr/bin/ed", sh(room, "command -v ed"), told(room))
  end)

  it("keeps the earlier snapshot when the disk fills during a save, or the save is interrupted", function()
    local room <close> = open()
    sh(room, "echo earlier >note")
    assert(room.sandbox:save(label))
    sh(room, "echo later >note")
    fill_half_the_disk(room)
    has(refusal(room, "/sbx save " .. label), "no space left")
    assert.equal("later", sh(room, "rm big && cat note"))

    local saving <close> = fiber.spawn(refusal, room, "/sbx save " .. label)
    room:wait("notice")
    assert(room:command("/sbx stop"))
    has(saving:join(), "the sandbox was stopped")
    assert(room:command("/sbx load " .. label))
    assert.equal("earlier", sh(room, "cat note"))
  end)

  it("persists: wakes without a second set-up or a copy, and goes back to a label that the room file names", function()
    local file = { persist = true, setup = { "echo set up >>log" } }
    open(file, label):close()
    do
      local room <close> = open(file, label)
      sh(room, "echo work >>log")
      fill_half_the_disk(room) -- no copy would fit
    end
    do
      local room <close> = open(file, label)
      assert.equal("set up\nwork", sh(room, "rm big; cat log"))
      assert.same({}, (room.sandbox:snapshots("docker")))
    end
    file.persist = label
    open(file, label):close()
    local room <close> = open(file, label)
    sh(room, "echo discarded >>log")
    assert(room:command("/sbx stop discard") and room:command("/sbx docker"))
    assert.equal("set up\nwork", sh(room, "cat log"))
    assert(room:command("/sbx stop discard"))
    assert.equal("", docker:output({ "docker", "ps", "--all", "--quiet" }))
  end)

  it("keeps a persist room's allowlist changes, on top of its file's list", function()
    do
      local room <close> = open({ persist = true, allow = { "a.test", "gone.test" } }, label)
      assert(room:command("/egress allow b.test c.test:8080") and room:command("/egress deny a.test b.test"))
      assert(room:command("/egress allow b.test"))
    end
    do
      local room <close> = open({ persist = true, allow = { "a.test", "new.test" } }, label)
      local state = room.house.handle.network:state()
      assert.same({ { "b.test", "c.test:8080", "new.test" }, { "a.test" } }, { state.allowed, state.denied })
      assert(room:command("/sbx stop discard"))
    end
    local record = fs.list(paths.data("rooms"), label:gsub("%-", "%%-") .. ".*")[1]
    assert(fs.write(paths.data("rooms", record, "allowlist.json"), '{"version":1,"changes":[{"entry":"a.test"}]}'))
    assert.error_matches(function()
      open({ persist = true }, label)
    end, "change 1 is not like")
  end)

  it("keeps a sandbox offline, whichever launch starts it again, and never wakes an open one unasked", function()
    local file = { persist = true, network = "open" }
    do
      local room <close> = open(file, label)
      sh(room, "echo online >work")
    end
    file.network = nil
    do
      local room <close> = open(file, label)
      assert.same({ "*", "allowlist" }, { sh(room, "echo *"), room.status.network })
      assert(room:command("/sbx stop discard") and room:command("/sbx docker none"))
      sh(room, "echo offline >work")
      assert(docker:output({ "docker", "kill", room.status.name }))
      wait("the sandbox to die", function()
        return room.status.state == "error"
      end)
      assert(room:command("/sbx docker"))
      assert.equal("none", room.status.network)
    end
    local room <close> = open(file, label)
    assert.same({ "offline", "none" }, { sh(room, "cat work"), room.status.network })
    assert(room:command("/sbx stop discard") and room:command("/sbx restore"))
    assert.same({ "online", "open" }, { sh(room, "cat work"), room.status.network })
    assert(room:command("/sbx stop discard"))
  end)

  it("sets aside the sandbox that a load replaces, in a room that is kept", function()
    local room <close> = open({ persist = true }, sandboxes.unique())
    sh(room, "echo draft >work")
    assert(room:command("/sbx save " .. label))
    sh(room, "echo thesis >work")
    assert(room:command("/sbx load " .. label))
    assert.equal("draft", sh(room, "cat work"))
    assert(room:command("/sbx stop discard") and room:command("/sbx restore"))
    assert.equal("thesis", sh(room, "cat work"))
    assert(room:command("/sbx stop discard"))
  end)

  it("launches the room file's sandbox once a stop that is under way has ended", function()
    local room <close> = open({ setup = { "echo set up >>log" } })
    room.room.scope:start(room.house.broker.stop, room.house.broker)
    assert(room:command("/sbx docker"))
    assert.equal("set up", sh(room, "cat log"))
  end)

  it("flattens an image before it has more layers than an engine can run", function()
    local store = require("backends.container.store")
    local most = store.MOST_LAYERS
    local _ <close> = fiber.defer(function()
      store.MOST_LAYERS = most
    end)
    store.MOST_LAYERS = 1
    local room <close> = open()
    sh(room, "echo flat >note")
    assert(room.sandbox:save(label))
    assert.equal("1\n", docker:output({ "docker", "inspect", "--format={{len .RootFS.Layers}}", "hh-snap:" .. label }))
    assert(room.sandbox:load(label))
    assert.equal("flat", sh(room, "echo >>note; cat note"))
  end)

  it("says so where a backend has none", function()
    local room <close> = hh.room({ sandbox = { backend = "local" } })
    has(refusal(room, "/sbx save"), "has no snapshots")
    assert.error_matches(function()
      hh.room({ name = label, sandbox = { backend = "local", persist = label } })
    end, "has no snapshots")
    assert.is_false(fs.exists(paths.state("local", label)))
  end)
end)
