-- The bounds of containers and pods that no spec of a feature reaches. The cluster and ssh are stand-ins that hang.
local Desktop = require("hh.sandbox.desktop")
local Engine = require("backends.container.engine")
local Pod = require("backends.kubernetes.pod")
local bounds = require("spec.support.bounds")
local confinement = require("hh.sandbox.accounts.confinement")
local engines = require("spec.support.engines")
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local heard = require("spec.support.heard")
local hh = require("hh")
local net = require("hh.async.net")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local provision = require("hh.sandbox.image.provision")
local sandboxes = require("spec.support.sandboxes")
local snapshots = require("backends.kubernetes.snapshots")
local tables = require("hh.util.tables")
local tunnel = require("backends.container.tunnel")
local wait = require("spec.support.wait")

local has, sh, refusal, told = sandboxes.has, sandboxes.sh, sandboxes.refusal, sandboxes.told

describe("a container's bounds", function()
  local room

  -- Makes these the only programs in /usr/local/bin, each of which hangs.
  local function hang(names)
    local script = [[cd /usr/local/bin; rm -f *; for name in %s; do
      printf '#!/bin/sh\ntouch /tmp/hanging; exec sleep 987' >$name; chmod +x $name; done]]
    sh(room, script:format(names), { user = "root" })
  end

  setup(function()
    engines.podman():close()
    room = hh.room({ sandbox = { backend = "podman", image = "hh-base", network = "none" } })
  end)

  teardown(function()
    room:close()
  end)

  it("take a label of 40 characters", function()
    has(refusal(room, "/sbx load " .. ("x"):rep(40) .. " podman"), "There is no snapshot")
    has(refusal(room, "/sbx save " .. ("x"):rep(41)), "is no label")
  end)

  it("hand out 64 MiB within 60 s, and 32 folders to latecomers", function()
    local clock <close> = bounds.clock()
    sh(room, "mkdir large $(seq 33); truncate -s 64M large/file")
    has(refusal(room, "/handout large"), "larger than 64 MiB")
    local handing = fiber.spawn(refusal, room, "/handout large")
    clock:ring(60)
    has(handing:join(), "60 s")
    for index = 1, 33 do
      assert(room:command("/handout " .. index))
    end
    local _ <close> = assert(room:join("bob"))
    assert(room:command("/grant bob own"))
    wait("the last handout", function()
      return room.sandbox:exec({ "sh", "-c", "test -d ~/33" }, { user = "bob" }).code == 0
    end)
    assert.equal("32 2", sh(room, "echo $(ls ~ | wc -l) $(ls -v ~ | head -1)", { user = "bob" }))
    sh(room, "mkdir ~/large; truncate -s 64M ~/large/file", { user = "bob" })
    has(assert(room:command("/collect large")), "bob: it is larger than 64 MiB")
    assert(room:command("/revoke bob"))
  end)

  it("leave a learner 32 processes, however few the sandbox has", function()
    local argv = confinement.around({ "bash", "-c", "ulimit -u" }, { processes = 128, memory = "1g" })
    assert.equal("32\n", room.sandbox:exec(argv).stdout)
  end)

  it("name 20 listening ports to the owner", function()
    local script =
      "import socket, time; held = [socket.create_server(('', 7000 + n)) for n in range(21)]; time.sleep(99)"
    local _ <close> = assert(room.sandbox:spawn({ "python3", "-c", script }))
    assert(room.sandbox:wait_port(7020, 10) and room:type("\n"))
    wait("the notices", function()
      return select(2, told(room):gsub("listens on port", "")) >= 20
    end)
    assert(room:command("/who"))
    assert.equal(20, select(2, told(room):gsub("listens on port", "")))
  end)

  it("give the desktop's server 30 s to start", function()
    local clock <close> = bounds.clock()
    hang("Xtigervnc jwm xterm socat xclip setxkbmap")
    local starting = fiber.spawn(room.command, room, "/sbx desktop")
    wait("the server", function()
      return room.sandbox:read("/tmp/hanging")
    end)
    clock:ring(30)
    heard(room, "its X server named no display")
    starting:join()
  end)

  it("give the desktop's installation 30 minutes", function()
    local clock <close> = bounds.clock()
    hang("apt-get")
    local online = setmetatable({ network = "allowlist" }, { __index = room.house.broker:current() })
    local installing = fiber.spawn(Desktop.install, room.house.desktop, online)
    clock:ring(1800)
    has(select(2, installing:join()), "1800 s")
  end)

  it("give the toolchain's installation an hour", function()
    local clock <close> = bounds.clock()
    hang("apt-get")
    local running, notices = room.house.broker:current(), {}
    local instance = tables.merge(running.instance, { provision = true, pristine = false, resumed = true })
    local sandbox = setmetatable({ instance = instance }, { __index = running })
    function sandbox.connect()
      return true
    end
    local recipe = tables.merge(provision.recipe(), { programs = {}, extra = { "absent" } })
    local job = { recipe = recipe, egress = room.house.egress, scripts = room.house.scripts, repo = room.house.repo }
    local preparing = fiber.spawn(provision.prepare, sandbox, job, {
      progress = function() end,
      notice = function(_, words)
        table.insert(notices, words)
      end,
    })
    clock:ring(3600)
    assert(preparing:join())
    has(notices[1], "3600 s")
  end)

  it("make 10,000 accounts", function()
    local _ <close> = bounds.lowered("hh.sandbox.accounts", "MOST_ACCOUNTS", 10000, 1)
    local _ <close> = assert(room:join("carol"))
    has(select(2, room.sandbox:exec({ "true" }, { user = "carol" })), "accounts already; start a new one")
  end)
end)

describe("a build", function()
  it("has an hour", function()
    local clock <close> = bounds.clock()
    local folder <close> = fs.scratch()
    assert(fs.write(folder.path .. "/Dockerfile", "FROM localhost/hh-base\n"))
    local sandbox = { backend = "podman", build = folder.path .. "/Dockerfile" }
    local _ <close> = sandboxes.configure(
      "backends/podman.lua",
      [[local podman = dofile(require("hh.util.paths").shipped("lua/backends/podman.lua"))
      function podman.argv(argv, arguments)
        return arguments[1] == "build" and { "sleep", "987" } or argv
      end
      return podman]]
    )
    local opening = fiber.spawn(pcall, hh.room, { sandbox = sandbox })
    clock:ring(3600)
    has(select(2, opening:join()), "3600 s")
  end)
end)

describe("an engine's command", function()
  it("has 300 s", function()
    local clock <close> = bounds.clock()
    local engine = {}
    function engine.command()
      return { "sleep", "987" }
    end
    local running = fiber.spawn(Engine.execute, engine, { "ps" })
    clock:ring(300)
    has(select(2, running:join()), "300 s")
  end)
end)

describe("a remote engine's login", function()
  it("has 60 s", function()
    local clock <close> = bounds.clock()
    local folder <close> = fs.scratch()
    local mute <close> = assert(net.listen("127.0.0.1", 0, fiber.forever))
    local address = { login = "127.0.0.1", port = tostring(mute.port), path = "/engine" }
    local opening = fiber.spawn(tunnel.open, address, folder.path .. "/socket", { "-F", "/dev/null" })
    clock:ring(60)
    has(select(2, opening:join()), "timed out after 60 s")
  end)

  it("is tried 6 times", function()
    local _ <close> = bounds.lowered("backends.container.tunnel", "TRIES", 6, 2)
    local folder <close> = fs.scratch()
    local dropped = 0
    local rude <close> = assert(net.listen("127.0.0.1", 0, function()
      dropped = dropped + 1
    end))
    local address = { login = "127.0.0.1", port = tostring(rude.port), path = "/engine" }
    has(select(2, tunnel.open(address, folder.path .. "/socket", { "-F", "/dev/null" })), "exchange_identification")
    assert.equal(2, dropped)
  end)
end)

describe("a pod", function()
  -- Each look at its cluster takes so many seconds, and gives these results.
  local function pod_in(clock, seconds, ...)
    local pod, results =
      { found = { metadata = { uid = "u" }, status = {} }, watch = fiber.forever, cluster = {}, looks = 0 }, { ... }
    function pod.cluster.json()
      clock:skip(seconds)
      pod.looks = pod.looks + 1
      return table.unpack(results, 1, 2)
    end
    return pod
  end

  it("has 30 minutes for its pull", function()
    local clock <close> = bounds.clock()
    local pod = pod_in(clock, 601, { items = { { reason = "Pulling", message = "Pulling image" } } })
    has(select(2, Pod.await(pod, function() end, 0.01, {})), "Pulling image")
    assert.equal(3, pod.looks)
  end)

  it("has an hour for a snapshot", function()
    local clock <close> = bounds.clock()
    local pod = { cluster = {
      command = function()
        return { "sleep", "987" }
      end,
    }, name = "p" }
    local saving = fiber.spawn(snapshots.save, { pod = pod }, { label = "l" })
    clock:ring(3600)
    has(select(2, saving:join()), "3600 s")
  end)

  it("counts as dead when its cluster has not answered for 10 minutes", function()
    local clock <close> = bounds.clock()
    local pod = pod_in(clock, 301, nil, "no answer")
    has(select(2, Pod.recover(pod, { notice = function() end })), "could not be reached for 10 minutes")
    assert.equal(2, pod.looks)
  end)
end)

describe("a pod's first process", function()
  it("ends when no hh has been connected for the time that it is given", function()
    local alone = { "unshare", "--map-root-user", "--pid", "--fork", "--kill-child", "--mount-proc" }
    local started = fiber.now()
    assert.equal(0, process.run(tables.join(alone, { paths.helper(), "init", "1" }), { timeout = 20 }).code)
    assert.is_true(fiber.now() - started >= 1)
  end)
end)
