-- The Kubernetes backend, on a real cluster of one node, as a person who has only hh's Role.
local Cluster = require("spec.support.cluster")
local Model = require("spec.support.model")
local Project = require("spec.support.project")
local Repos = require("spec.support.repos")
local Socket = require("spec.support.websocket")
local engines = require("spec.support.engines")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local fs = require("hh.util.fs")
local hh = require("hh")
local manifest = require("backends.kubernetes.manifest")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local sandboxes = require("spec.support.sandboxes")
local snapshots = require("backends.kubernetes.snapshots")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local three_tries = require("spec.support.three_tries")
local uv = require("luv")
local wait = require("spec.support.wait")

local has, sh, told = sandboxes.has, sandboxes.sh, sandboxes.told
local ROOT, SMALL, PATIENCE = { user = "root" }, { memory = "256m" }, 120

describe("on a cluster #conda", function()
  local cluster, pushed

  lazy_setup(function()
    engines.podman()
    cluster = Cluster.start()
    pushed = cluster:push("hh-base", "prepared:1")
  end)

  lazy_teardown(function()
    cluster:close()
  end)

  -- The image is the one that Podman would be given.
  local function sandbox(fields)
    return tables.merge(
      { backend = "kubernetes", image = not fields.build and "hh-base" or nil, limits = SMALL },
      fields
    )
  end

  local function refusal(fields)
    local opened, problem = pcall(hh.room, { sandbox = sandbox(fields) })
    return assert(not opened and problem, "it opened")
  end

  local function pods(namespace)
    return frame.decode(cluster:admin({ "get", "pods", "--namespace", namespace, "--output=json" })).items
  end

  local function pod_of(room)
    return frame.decode(cluster:admin({ "get", "pod", room.status.name, "-n", cluster.rooms, "--output=json" }))
  end

  local function await_words(room, words, count)
    wait(words, function()
      return select(2, told(room):gsub(words, "")) >= (count or 1), told(room)
    end, PATIENCE)
  end

  it("passes the conformance spec, with the image that `hh image --push` printed", function()
    assert.matches("/prepared:1@sha256:%x+$", pushed)
    local argv = { paths.program, "run", paths.shipped("spec/support/run.lua") }
    argv[#argv + 1] = paths.shipped("spec/e2e/conformance_spec.lua")
    local result = assert(process.run(argv, { env = { HH_BACKEND = "kubernetes", HH_IMAGE = pushed }, timeout = 900 }))
    assert(text.last_line(result.stdout):find("^[1-9]%d* passed, 0 failed"), result.stdout .. result.stderr)
  end)

  it("runs three tries side by side, and merges the one that passes", function()
    three_tries(sandbox({ limits = { memory = "600m" } }), assert)
    assert.same({}, pods(cluster.rooms))
  end)

  describe("a room", function()
    local room, model, repo

    lazy_setup(function()
      model, repo = Model.start(), Repos.new()
      cluster:admin({ "apply", "--filename=-" }, {
        apiVersion = "node.k8s.io/v1",
        kind = "RuntimeClass",
        metadata = { name = "plain" },
        handler = "runc",
      })
      room = hh.room({
        web = "127.0.0.1:0",
        sandbox = sandbox({
          repo = repo.path,
          allow = { model.host },
          limits = { memory = "600m", cpus = 1.5, disk = "1g", files = 999, processes = 4000 },
          options = {
            runtime_class = "plain",
            node_selector = { ["kubernetes.io/os"] = "linux" },
            pull_secret = "registry",
            manifest = function(pod)
              table.insert(pod.spec.containers[1].env, { name = "TEAM", value = "blue" })
            end,
          },
        }),
        agents = { oracle = { host = model.host, model = "m", drive = true } },
      })
    end)

    lazy_teardown(function()
      sandboxes.release({ model, repo, room })
    end)

    -- The pids of this process's children whose command holds these words.
    local function children(words)
      local pids = {}
      for pid in assert(fs.read("/proc/thread-self/children")):gmatch("%d+") do
        pids[#pids + 1] = (fs.read("/proc/" .. pid .. "/cmdline") or ""):find(words, 1, true) and tonumber(pid) or nil
      end
      return pids
    end

    it("starts from the pushed image, in a pod with its options and limits, and no token or privilege", function()
      assert.equal("true", pod_of(room).metadata.annotations["karpenter.sh/do-not-disrupt"])
      local pod = pod_of(room).spec
      local main, amounts = pod.containers[1], { memory = "600Mi", cpu = "1500m", ["ephemeral-storage"] = "1Gi" }
      assert.same({ pushed, "plain", "registry" }, { main.image, pod.runtimeClassName, pod.imagePullSecrets[1].name })
      assert.same({ ["kubernetes.io/os"] = "linux", ["kubernetes.io/arch"] = manifest.ARCHITECTURE }, pod.nodeSelector)
      assert.same({ requests = amounts, limits = amounts }, main.resources)
      for _, volume in ipairs(pod.volumes) do
        assert.same({ "emptyDir", "name" }, tables.keys(volume))
      end
      assert.equal("300M 1777", sh(room, "echo $(df -h --output=size /dev/shm | tail -n 1) $(stat -c %a /dev/shm)"))
      assert.same(
        { false, { drop = { "NET_RAW" } } },
        { main.securityContext.privileged, main.securityContext.capabilities }
      )
      assert.equal("blue 999 2000", sh(room, "bash -c 'echo $TEAM $(ulimit -n) $(ulimit -u)'"))
      sandboxes.lacks(room, "/var/run/secrets")
      assert.is_nil(told(room):find("Installing"))
    end)

    it("has no way to the node, even for root, and reaches a listed host through the proxy", function()
      local connect = "import socket; socket.create_connection(('10.88.0.1', 6443), 5)"
      has(room.sandbox:exec({ "python3", "-c", connect }, ROOT).stderr, "Network is unreachable")
      local bring_up =
        "import fcntl, socket, struct; fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sH22x', b'eth0', 1))"
      has(room.sandbox:exec({ "python3", "-c", bring_up }, ROOT).stderr, "Operation not permitted")
      has(sh(room, ("curl -sf --noproxy '' http://%s/api/tags"):format(model.host)), "models")
    end)

    it("has its repository, undo, terminals, forwarded ports and previews", function()
      model:script({ { shell = "echo changed >a" }, "Done." })
      local task = room:task("oracle", "change a")
      assert.same({ "ok", { "a" } }, { task.status, task.files })
      assert(room:undo(task))
      assert.equal("one", sh(room, "cat a; echo four >d; git add d; git commit -qm second"))
      local fetched = assert(room.sandbox:fetch())
      assert.equal("four", repo:sh("git show " .. fetched.branches[1].commit .. ":d"))
      assert(room:command("/term new web python3 -um http.server 8123"))
      assert(room:terminal("web"):expect("Serving HTTP", PATIENCE))
      local forward <close> = assert(room.sandbox:forward(8123))
      assert.equal("four\n", hh.http({ url = ("http://127.0.0.1:%d/d"):format(forward.port) }).body)
      local port, pass = assert(room:command("/sbx share 8123")):match(":(%d+)/.hh%-preview#(%x+)")
      local cookie = Socket.request(tonumber(port), "POST /.hh-preview", {}, pass).headers["set-cookie"]:match("^[^;]+")
      assert.equal("four\n", Socket.request(tonumber(port), "GET /d", { cookie = cookie }).body)
      assert.equal(403, Socket.request(tonumber(port), "GET /d", {}).status)
      assert(room:command("/sbx unshare 8123"))
      assert(room:command("/term close web"))
    end)

    it("reconnects when kubectl is killed, with its files and no stray process", function()
      assert(room:type("echo kept >note; echo sum$((40 + 2)); sleep 4321\n"))
      assert(room:expect("sum42"))
      local flooded
      local _ <close> = assert(room.sandbox:spawn({ "yes" }, {
        on_stdout = function()
          flooded = true
        end,
      }))
      wait("a flood, which nobody will read", function()
        return flooded
      end, PATIENCE)
      for _, pid in ipairs(children("kubectl")) do
        uv.kill(pid, "sigkill")
      end
      await_words(room, "and is back. Files are safe")
      assert.equal("kept", sh(room, "cat note"))
      wait("the old link, shell and agent to end", function()
        local all = sh(room, "ps -eo args")
        return not all:find("sleep 4321") and not all:find("goose") and select(2, all:gsub("helper link", "")) == 1, all
      end, PATIENCE)
    end)

    it("keeps the earlier snapshot when kubectl is killed during a save, or the save is too large", function()
      local label, folder = sandboxes.unique(), paths.data("kubernetes", "snapshots")
      assert(room.sandbox:save(label))
      local _ <close> = fiber.defer(function()
        assert(room:command("/sbx forget " .. label))
      end)
      local before = fs.list(folder)
      sh(room, "head -c 200M /dev/zero >large")
      local saving <close> = fiber.spawn(room.sandbox.save, room.sandbox, label)
      wait("the first bytes", function()
        local draft = fs.list(folder, "^%.draft.*")[1]
        return draft and uv.fs_stat(folder .. "/" .. draft).size > 0
      end, PATIENCE)
      uv.kill(children("--files-from")[1], "sigkill")
      assert.matches("cut short.*earlier snapshot of that label is intact", select(2, saving:join()))
      local limits = snapshots.LIMITS
      snapshots.LIMITS = tables.merge(limits, { bytes = 1 << 20 })
      local _, problem = room.sandbox:save(label)
      snapshots.LIMITS = limits
      has(problem, "the files come to more than")
      assert.same(before, fs.list(folder))
      wait("tar to end", function()
        return room.sandbox:exec({ "pgrep", "-x", "tar" }).code == 1
      end, PATIENCE)
      sh(room, "rm large")
    end)

    it("waits out a restart of the API server", function()
      local keeper = cluster:on_node("ps -o ppid= $(cat api.pid)")
      cluster:on_node(("kill -STOP %s; kill -KILL $(cat api.pid)"):format(keeper))
      local was_told, problem = pcall(await_words, room, "hh keeps trying for 10 minutes")
      cluster:on_node("kill -CONT " .. keeper)
      assert(was_told, problem)
      await_words(room, "and is back. Files are safe", 2)
      model:script({ { shell = "cat note >copy" }, "Done." })
      assert.equal("ok", room:task("oracle", "copy it").status)
      assert.equal("kept", sh(room, "cat copy"))
    end)

    it("says that it ran out of memory, and starts again with its workspace", function()
      -- Under cgroup v2 the kernel kills the whole container. Under v1 it must be made to choose the first process.
      local fill = [[
        echo 1000 >/proc/1/oom_score_adj
        python3 -c 'import os
file = os.memfd_create("fill")
while True: os.write(file, bytes(1 << 20))']]
      room.sandbox:exec({ "sh", "-c", fill }, ROOT)
      await_words(room, "The sandbox died: it ran out of memory %(sandbox.limits.memory allows 600Mi%)")
      assert(room:command("/sbx kubernetes"))
      assert.equal("kept", sh(room, "cat note"))
    end)

    it("has its files and still no network after its node has lost all its containers, as in a restart", function()
      local ctr = cluster.folder .. "/bin/ctr --namespace k8s.io"
      -- The kubelet is down in a restart too. Else it could start one container again before the next is killed.
      local line = [[
        kill -STOP $(cat kubelet.pid); trap 'kill -CONT $(cat kubelet.pid)' EXIT
        for id in $(%s containers list --quiet 'labels."io.kubernetes.pod.name"==%s'); do
          %s tasks kill --signal KILL $id || true
        done]]
      local address = pod_of(room).status.podIP
      cluster:on_node(line:format(ctr, room.status.name, ctr))
      await_words(room, "The sandbox died", 2)
      assert(room:command("/sbx kubernetes"))
      assert.not_equal(address, pod_of(room).status.podIP)
      assert.equal("kept\ndown", sh(room, "cat note /sys/class/net/eth0/operstate"))
    end)

    it("says that it was evicted, and starts a new one", function()
      local name = room.status.name
      local path = ("/api/v1/namespaces/%s/pods/%s/eviction"):format(cluster.rooms, name)
      local eviction = { apiVersion = "policy/v1", kind = "Eviction", metadata = { name = name } }
      cluster:admin({ "create", "--raw", path, "--filename=-" }, eviction)
      await_words(room, "The sandbox died: the cluster evicted its pod, with its files %(Eviction API")
      assert(room:command("/sbx kubernetes"))
      sandboxes.lacks(room, "note")
    end)
  end)

  it("opens the manual's room file", function()
    local source = assert(fs.read(paths.shipped("docs/kubernetes.md"))):match("```lua\n(.-)```")
    local file = assert(load((source:gsub('"rooms"', ("%q"):format(cluster.rooms)))))()
    local room <close> = hh.room(file)
    assert.equal("sandboxes", pod_of(room).spec.tolerations[1].key)
  end)

  it("runs a dev container that was pushed, also for a colleague, and says when it has changed since", function()
    local description = { image = "hh-base", remoteEnv = { TEAM = "red" }, postCreateCommand = "echo $TEAM >made" }
    local project <close> = Project.new({
      [".devcontainer.json"] = frame.encode(description),
      ["room.lua"] = 'return { sandbox = { backend = "kubernetes", build = "link.json" } }',
    })
    local file = project.path .. "/link.json"
    assert(uv.fs_symlink(".devcontainer.json", file))
    local result = project:hh({ "image", "room.lua", "--push", cluster.registry .. "/prepared:built" })
    assert(result.code == 0 and not result.stderr:find("postCreateCommand"), result.stderr)
    project:write(".devcontainer.json", frame.encode(tables.merge(description, { remoteEnv = { TEAM = "green" } })))
    local image = text.trim(result.stdout)
    local mine <close> = hh.room({ sandbox = sandbox({ build = file }) })
    assert.same({ image, "green" }, { pod_of(mine).spec.containers[1].image, sh(mine, "cat made") })
    has(told(mine), "has changed since its image was pushed")
    local colleague <close> = Project.new({ [".devcontainer.json"] = frame.encode(description) })
    local theirs <close> =
      hh.room({ sandbox = sandbox({ build = colleague.path .. "/.devcontainer.json", image = image }) })
    assert.equal("red", sh(theirs, "cat made"))
  end)

  it("runs an evaluation whose suite differs from Podman's in one word", function()
    local model <close> = Model.start(function(request)
      local messages = request.body.messages
      return messages[#messages].role == "user" and { shell = "echo 4 >sum" } or "Done."
    end)
    local project <close> = Project.new({
      ["config/hh/models.toml"] = ('[able]\nmodel = "m"\nhost = "%s"\n'):format(model.host),
      ["suite.lua"] = [[return { sandbox = { backend = "kubernetes", image = "hh-base" }, profiles = { "able" },
        tasks = { { name = "sum", prompt = "Add.", check = "grep 4 sum" } } }]],
    })
    local result = project:hh({ "run", paths.shipped("config/examples/evaluate.lua"), "suite.lua", "out.jsonl" })
    has(result.stderr, "sum, able: passed")
  end)

  it("asks for more disk than a cluster's small default, and says so if it gets none", function()
    for most, wanted in pairs({ ["10Gi"] = "9Gi", ["2Gi"] = "1Gi" }) do
      local namespace = cluster:namespace("managed")
      local range = { type = "Container", default = { ["ephemeral-storage"] = "1Gi" } }
      range.max = { ["ephemeral-storage"] = most }
      local object =
        { apiVersion = "v1", kind = "LimitRange", metadata = { name = "disk" }, spec = { limits = { range } } }
      cluster:admin({ "-n", namespace, "create", "--filename=-" }, object)
      local room <close> = hh.room({ sandbox = sandbox({ options = { namespace = namespace } }) })
      local disk = "--output=jsonpath={.items[*].spec.containers[0].resources.limits.ephemeral-storage}"
      assert.equal(wanted, cluster:admin({ "-n", namespace, "get", "pods", disk }))
      assert.equal(wanted == "1Gi", told(room):find("once its files pass 1Gi.*maximum.* is 2Gi") ~= nil, told(room))
    end
  end)

  it("says why a pod does not start, and leaves none", function()
    local namespace, tight = cluster:namespace("faults"), cluster:namespace("tight")
    local restricted = cluster:namespace("restricted", { ["pod-security.kubernetes.io/enforce"] = "restricted" })
    cluster:admin({ "-n", tight, "create", "quota", "small", "--hard=limits.memory=100Mi" })
    cluster:admin({ "-n", tight, "wait", "quota/small", "--for=jsonpath={.status.used}" })
    local dockerfile <close> = Project.new({ Dockerfile = "FROM scratch" })
    local function changing(change)
      return { options = { manifest = change } }
    end
    local cases = {
      ["cannot pull .*/absent:1.*not found.*pull_secret"] = { image = cluster.registry .. "/absent:1" },
      ["has no image localhost/unpushed. `hh image %-%-push"] = { image = "localhost/unpushed" },
      ["no node takes the pod: .*Insufficient memory. Lower"] = {
        limits = { memory = "9000g" },
        options = { wait = "5s" },
      },
      ["no node takes the pod: .*CPU type"] = { options = { wait = "5s", node_selector = { gpu = "yes" } } },
      ["quota does not allow this pod .*limits.memory=288Mi"] = { options = { namespace = tight } },
      ["PodSecurity.*needs root"] = { options = { namespace = restricted } },
      ["forbidden.*lists the rights"] = { options = { namespace = "kube-system" } },
      ["no cluster to use: .*nowhere"] = { options = { context = "nowhere", namespace = false } },
      ['unknown field "spec.tolerashuns"'] = changing(function(pod)
        pod.spec.tolerashuns = { { key = "gpu" } }
      end),
      ["is invalid: %* spec.hostname: .* %* spec.subdomain: "] = changing(function(pod)
        pod.spec.hostname, pod.spec.subdomain = "_", "_"
      end),
      ["cannot build sandbox.build.*hh image"] = { build = dockerfile.path .. "/Dockerfile" },
      ["its node's network"] = changing(function(pod)
        pod.spec.hostNetwork = true
      end),
      ["manifest has a bug: .*oops"] = changing(function()
        error("oops")
      end),
    }
    fiber.map(tables.keys(cases), function(words)
      local options = tables.merge({ namespace = namespace }, cases[words].options)
      options.namespace = options.namespace or nil
      assert.matches(words, refusal(tables.merge(cases[words], { options = options })))
    end, 3)
    assert.same({}, pods(namespace))
  end)

  describe("whose pods may not take their interface down", function()
    local namespace, options

    lazy_setup(function()
      namespace = cluster:namespace("baseline", { ["pod-security.kubernetes.io/enforce"] = "baseline" })
      options = { namespace = namespace }
    end)

    it("refuses allowlist, since NetworkPolicy is not enforced, and gives the choices", function()
      assert.matches('does not enforce NetworkPolicy.*NET_ADMIN.*network = "open"', refusal({ options = options }))
      assert.same({}, pods(namespace))
    end)

    it("lets the second pod last for longer than it would wait for it", function()
      local lasts
      local function note(pod)
        local command = pod.spec.containers[1].command
        lasts = pod.metadata.name:find("witness") and tonumber(command[#command])
        assert(not lasts, "the rest of the trial is not needed")
      end
      local patient = tables.merge(options, { wait = "5m", manifest = note })
      has(refusal({ options = patient }), "cannot start a second pod")
      assert.equal(360, lasts)
    end)

    -- No network plugin that enforces policies is to be had, so this does what one would.
    it("starts once it has seen a NetworkPolicy work", function()
      local watch = { "kubectl", "get", "networkpolicies", "-n", namespace, "--watch", "--output-watch-events" }
      local watcher <close> = assert(process.spawn(watch, { env = { KUBECONFIG = cluster.folder .. "/admin.conf" } }))
      local _ <close> = fiber.spawn(function()
        repeat
        until assert(watcher.stdout:line(4096)):find("^DELETED.*%-pass")
        cluster:on_node(
          "for port in $(ip -br link | grep -o '^veth[0-9a-f]*'); do bridge link set dev $port isolated on; done"
        )
      end)
      local room <close> = hh.room({ sandbox = sandbox({ options = options, network = "none" }) })
      has(told(room), "It does not stop traffic with the pod's node")
      local left = pods(namespace)
      assert.equal(1, #left)
      local id = left[1].metadata.labels["hh/id"]
      local policy = frame.decode(cluster:admin({ "get", "networkpolicy", "hh-" .. id, "-n", namespace, "-o", "json" }))
      assert.same(
        { podSelector = { matchLabels = { ["hh/id"] = id } }, policyTypes = { "Ingress", "Egress" } },
        policy.spec
      )
    end)

    it("refuses where another policy would let traffic through, and still gives an open network", function()
      cluster:admin({ "create", "--filename=-" }, {
        apiVersion = "networking.k8s.io/v1",
        kind = "NetworkPolicy",
        metadata = { name = "allow-dns", namespace = namespace },
        spec = {
          podSelector = { matchExpressions = { { key = "app", operator = "NotIn", values = { "vault" } } } },
          egress = { { ports = { { port = 53 } } } },
        },
      })
      has(refusal({ options = options }), "NetworkPolicy allow-dns would let traffic through")
      local room <close> = hh.room({ sandbox = sandbox({ options = options, network = "open" }) })
      sh(room, "python3 -c \"import socket; socket.create_connection(('10.88.0.1', 6443), 5)\"")
    end)

    it("has hh doctor say so, and name the rights that are lacking elsewhere", function()
      local function doctor(where)
        local source = "return { sandbox = { backend = 'kubernetes', options = { namespace = %q } } }"
        local project <close> = Project.new({ ["room.lua"] = source:format(where) })
        return project:hh({ "doctor", "room.lua" }).stdout
      end
      assert.matches(
        "ok +kubernetes +namespace baseline.*v1%.34.*warn +kubernetes +pods may not have NET_ADMIN",
        doctor(namespace)
      )
      assert.matches(
        "FAIL +kubernetes +you may not: create pods, .*create pods/exec.*kubernetes%-role",
        doctor("default")
      )
    end)
  end)

  it("takes over, lists and cleans what a killed hh left, and never another person's pod", function()
    local project <close> = Project.new()
    local name, namespace = sandboxes.unique(), cluster:namespace("shared")
    local fields = ("backend = 'kubernetes', image = 'hh-base', options = { namespace = %q, keep = %%q }"):format(
      namespace
    )
    uv.os_setenv("HH_MACHINE", "a-colleagues")
    sandboxes.crash(name, fields:format("1h"))
    uv.os_unsetenv("HH_MACHINE")
    local theirs = pods(namespace)[1].metadata
    fiber.map({ { name, "1h" }, { name .. "-brief", "5s" } }, function(one)
      sandboxes.crash(one[1], fields:format(one[2]))
    end)
    local listed = tables.map(frame.decode(project:hh({ "ls", "--json" }).stdout), function(row)
      return row.backend == "kubernetes" and row.room .. " is " .. row.state or nil
    end)
    table.sort(listed)
    assert.same({ name .. " is left behind", name .. "-brief is left behind" }, listed)

    local room <close> = hh.room({ name = name, sandbox = sandbox({ options = { namespace = namespace } }) })
    assert.equal("kept", sh(room, "cat note; ! pgrep -x sleep"))
    local ended = { "wait", "pod", "-n", namespace, "--for=jsonpath={.status.phase}=Succeeded", "--timeout=120s" }
    local brief = manifest.pod_name({ name = "hh-" .. name .. "-brief" })
    cluster:admin(tables.join(ended, { brief }))
    has(project:hh({ "clean", "--yes", "kubernetes" }).stdout, "Removed the kubernetes sandbox " .. brief)
    sh(room, "test -e note")
    room:close()
    local left = pods(namespace)
    assert.same({ 1, theirs.uid, "Running" }, { #left, left[1].metadata.uid, left[1].status.phase })
    assert.equal("kept", cluster:admin({ "exec", "-n", namespace, theirs.name, "--", "cat", "/workspace/note" }))
  end)

  it("provisions an ordinary image, and sleeps as a snapshot of what differs from it", function()
    local _ <close> = sandboxes.without_toolchain()
    local _ <close> = sandboxes.without_goose()
    local image, name = cluster.registry .. "/ordinary:1", sandboxes.unique()
    assert(process.output({ "podman", "push", "--quiet", engines.IMAGE, image }))
    local file = { name = name, sandbox = sandbox({ image = image, persist = true, packages = { "hello" } }) }
    local first <close> = hh.room(file)
    sh(first, "echo work >file; echo home >~/file")
    sh(first, "echo system >/etc/added; echo changed >/etc/issue", ROOT)
    first:close()
    file.sandbox.packages = nil
    local second <close> = hh.room(file)
    local _ <close> = fiber.defer(function()
      assert(second:command("/sbx stop discard"))
      assert.same({}, fs.list(paths.data("kubernetes", "snapshots")))
    end)
    assert.same({}, (second.sandbox:snapshots("kubernetes")))
    assert.equal(
      "work\nhome\nsystem\nchanged\nHello, world!",
      sh(second, "cat file ~/file /etc/added /etc/issue; hello")
    )
    assert.matches("/ordinary@sha256:", pod_of(second).spec.containers[1].image)
    assert.is_nil(pod_of(second).metadata.annotations["hh/loading"])
  end)
end)
