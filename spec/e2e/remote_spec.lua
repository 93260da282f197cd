-- Podman and Docker behind a private sshd, which drops logins as any does by default. Each has an empty store of its
-- own, so whatever works has gone there. A tunnel lasts as long as its process, so each room is in a script.
local Project = require("spec.support.project")
local Sshd = require("spec.support.sshd")
local backends = require("hh.sandbox.backends")
local engines = require("spec.support.engines")
local frame = require("hh.core.frame")
local fs = require("hh.util.fs")
local paths = require("hh.util.paths")
local sandboxes = require("spec.support.sandboxes")
local tables = require("hh.util.tables")
local tunnel = require("backends.container.tunnel")
local uv = require("luv")
local wait = require("spec.support.wait")

local has = sandboxes.has

local PREAMBLE = [[
  local hh = require("hh")
  require("hh.sandbox.programs").fetch = function() return "/bin/true" end -- for Goose, which is large
  local sandbox = hh.json.decode((...))
  local function sh(room, line, options) return assert(room.sandbox:exec({ "sh", "-c", line }, options)).stdout end
]]

describe("an engine elsewhere", function()
  local held, project, sshd, login, far, sandbox = {}, nil, nil, nil, {}, {}

  local function hold(thing)
    table.insert(held, thing)
    return thing
  end

  local function script(settings, source)
    return { "run", project:write("script.lua", PREAMBLE .. source), frame.encode(settings) }
  end

  local function run(settings, source)
    local result = project:hh(script(settings, source))
    assert.equal(0, result.code, result.stderr)
    return result.stdout
  end

  local function with(kind, options)
    return tables.merge(sandbox[kind], { options = tables.merge(sandbox[kind].options, options) })
  end

  local function logins()
    return #(project:read("logins") or "")
  end

  local function await_no_tunnel()
    wait("the tunnels to end", function()
      return not fs.list(paths.runtime("engines"))[1]
    end, 20)
  end

  lazy_setup(function()
    project = hold(Project.new({ ["config/hh/sandbox-tools.json"] = '{"version": 1, "packages": []}' }))
    local folder = hold(fs.scratch()).path
    sshd = hold(Sshd.start(folder))
    login = ("ssh://%s@127.0.0.1:%d"):format(uv.os_get_passwd().username, sshd.port)
    assert(fs.write(folder .. "/known", ("[127.0.0.1]:%d %s\n"):format(sshd.port, sshd.host_key)))
    local config =
      "UserKnownHostsFile %s/known\nIdentityAgent none\nPermitLocalCommand yes\nLocalCommand printf x >>'%s'\n"
    assert(fs.write(folder .. "/config", config:format(folder, project.path .. "/logins")))
    far.podman, far.docker = hold(engines.podman_service()), hold(engines.docker("128m"))
    for _, engine in pairs(far) do
      sandboxes.tiny_image(engine, "localhost/hh-base")
    end
    project.env.PATH = project.env.PATH .. ":" .. far.docker.env.PATH
    project.env.DOCKER_HOST = "unix://" .. folder .. "/none"
    project.env.XDG_STATE_HOME = folder .. "/state" -- for the notes of these places
    -- Podman 4.3's `system connection add` drops a socket that is not under /run.
    local connection = '[engine.service_destinations.lab]\nuri = "%s%s"\nidentity = "%s"\n'
    connection = connection:format(login, far.podman.env.CONTAINER_HOST:match("//(.*)"), sshd.identity)
    project.env.CONTAINERS_CONF = project:write("containers.conf", connection)
    local flags = { "-F", folder .. "/config" }
    sandbox.podman = { backend = "podman", image = "hh-base", options = { connection = "lab", ssh_flags = flags } }
    sandbox.docker = {
      backend = "docker",
      image = "hh-base",
      options = {
        host = login .. far.docker.env.DOCKER_HOST:match("//(.*)"),
        ssh_flags = tables.join(flags, { "-i", sshd.identity }),
      },
    }
  end)

  lazy_teardown(function()
    sandboxes.release(held)
  end)

  for _, kind in ipairs({ "podman", "docker" }) do
    it(("takes %s's commands, builds, preparation and snapshots, over one login"):format(kind), function()
      local before = logins()
      local source = [[
        local room <close> = hh.room({ sandbox = sandbox })
        local bytes = ("\16\17\0\r\n\255"):rep(100000) -- with the keys that detach
        assert(sh(room, "cat", { stdin = bytes }) == bytes)
        assert(room:type("echo kept >note; echo sum$((40 + 2))\n") and room:expect("sum42"))
        assert(room.sandbox:save("far", { tar = "far.tar" }))
        assert(room:command("/sbx forget far"))
        sh(room, "rm note")
        assert(room.sandbox:load("./far.tar", { backend = sandbox.backend }))
        io.write(sh(room, "cat note; head -n 1 /data/Dockerfile", { user = "root" }))]]
      local behind_the_gate = "RUN env | grep -i '^http_proxy=http://127'\n"
      project:write("built/Dockerfile", "FROM localhost/hh-base\nCOPY Dockerfile /data/\n" .. behind_the_gate)
      local built = tables.merge(sandbox[kind], { build = "built/Dockerfile" })
      built.image = nil
      assert.equal("kept\nFROM localhost/hh-base\n", run(built, source))
      assert.equal(before + 1, logins())
      local images = far[kind]:output({ kind, "images", "--format", "{{.Repository}}:{{.Tag}}" })
      has(images, "hh-prepared:")
      has(images, "hh-snap:far")
      assert.not_matches("hh%-draft", images)
      assert.equal("", far[kind]:output({ kind, "ps", "--all", "--quiet" }))
      await_no_tunnel()
    end)

    it(("forks a sandbox in %s, and leaves no container or image of that"):format(kind), function()
      local image = sandboxes.image_with("comm cut find sort tar wc xargs", far[kind], "localhost/hh-forkable")
      local source = [[
        local room <close> = hh.room({ sandbox = sandbox })
        for number, line in ipairs({ "echo 1 >a; echo 2 >b", "rm a; echo 3 >>b" }) do
          sh(room, line)
          local hold <close> = assert(room.house.forks:add(number):hold())
          io.write(hold.sandbox:exec({ "sh", "-c", "echo *; cat b; rm b" }).stdout)
        end
        io.write(sh(room, "cat b"))]]
      assert.equal("a b\n2\nb\n2\n3\n2\n3\n", run(tables.merge(sandbox[kind], { image = image }), source))
      assert.not_matches("hh%-fork ", far[kind]:output({ kind, "images" }))
      assert.equal("", far[kind]:output({ kind, "ps", "--all", "--quiet" }))
    end)
  end

  it("takes 20 launches at once #crowd", function()
    local before = logins()
    local source = [[
      local ready = 0
      print(table.concat(hh.parallel({ string.byte("abcdefghijklmnopqrst", 1, -1) }, function(letter)
        local room <close> = hh.room({ sandbox = sandbox })
        ready = ready + 1
        while ready < 20 do hh.sleep(0.1) end
        return sh(room, "cat", { stdin = string.char(letter) })
      end, 20)))]]
    assert.equal("abcdefghijklmnopqrst\n", run(sandbox.podman, source))
    assert.equal(before + 1, logins())
    assert.equal("", far.podman:output({ "podman", "ps", "--all", "--quiet" }))
  end)

  it("gives the files back after a cut, and is found by hh ls and hh clean after a crash", function()
    local source = [[
      local room = hh.room({ name = "far", sandbox = sandbox })
      sh(room, "echo kept >note")
      require("backends.container.remote").of("podman", sandbox.options).ssh:kill("sigkill")
      assert(room:wait("sandbox", function(status) return status.state ~= "ready" end, 30))
      assert(room:command("/sbx podman"))
      io.write(sh(room, "cat note"))
      io.flush()
      hh.sleep(600)]]
    local host <close> = project:start(script(sandbox.podman, source))
    local line = host.stdout:line(100)
    assert.equal("kept", line, not line and host.stderr:all(4096))
    host:kill("sigkill")
    host:wait()
    await_no_tunnel()
    -- Without its usual place, so that this cleans nothing of anyone else's.
    project.env.CONTAINER_HOST = project.env.DOCKER_HOST
    finally(function()
      project.env.CONTAINER_HOST = nil
    end)
    assert.matches("far +left behind", project:hh({ "ls" }).stdout)
    has(project:hh({ "clean", "--yes", "podman" }).stdout, "Removed the podman sandbox hh-far")
    assert.equal("", far.podman:output({ "podman", "ps", "--all", "--quiet" }))
  end)

  it("tells a link from a driver's forged row of podman top", function()
    local source = [[
      local owners = require("backends.container.owners")
      local engine = require("hh.sandbox.backends").find("podman", sandbox.options).engine
      local room <close> = hh.room({ sandbox = sandbox })
      print(owners.linked(engine, engine:inspect("container", room.status.name)))
      local forged = "\n1 root S /opt/hh/helper link\n2 root S /opt/hh/helper link\n"
      local id = assert(engine:run({ "run", "--detach", "--network=none", "--ulimit=nproc=99", "--ulimit=nofile=99",
        "--entrypoint=/opt/hh/helper", engine:inspect("container", room.status.name).Image, "init" })):match("%x+")
      local _ <close> = hh.defer(function() engine:remove(id) end)
      assert(engine:run({ "exec", "--user=1234", id, "sh", "-c", 'sh -c "sleep 99; :" "$0" >/dev/null 2>&1 &', forged }))
      print(engine:run({ "top", id, "args" }):find("helper link") ~= nil, owners.linked(engine, engine:inspect("container", id)))]]
    assert.equal("true\ntrue\tfalse\n", run(sandbox.podman, source))
  end)

  local function refusal(settings)
    return run(settings, "print(select(2, pcall(hh.room, { sandbox = sandbox })))")
  end

  it("says what stands in the way", function()
    has(refusal(with("podman", { connection = "lba" })), "Podman has no connection named lba")
    has(refusal(with("docker", { host = login .. project.scratch.path .. "/none" })), "its service must run")
    local stranger = refusal(with("docker", { ssh_flags = { "-F", "none", "-o", "UserKnownHostsFile=/dev/null" } }))
    assert.matches("Host key verification failed.*run `ssh %-p %d+ %S+` once", stranger)
  end)

  it("logs in again if sshd drops the attempt, and refuses another type of CPU", function()
    local proxy = project:write("proxy", 'mkdir dropped 2>/dev/null || exec /usr/sbin/sshd -i -f "$1"')
    local flags = { "-o", ("ProxyCommand=sh '%s' %s/sshd_config"):format(proxy, paths.parent(sshd.identity)) }
    project:write(
      "arm/docker",
      [[#!/bin/sh
      echo '{"Client":{"Arch":"amd64"},"Server":{"Arch":"riscv64"}}']]
    )
    local settings = with("docker", { ssh_flags = tables.join(flags, sandbox.docker.options.ssh_flags) })
    local result = project:hh(
      script(settings, "hh.room({ sandbox = sandbox })"),
      { PATH = project.path .. "/arm:" .. project.env.PATH }
    )
    has(result.stderr, "has the CPU type riscv64")
    assert.is_true(fs.exists(project.path .. "/dropped"))
  end)
end)

describe("an engine's address", function()
  it("is read as ssh would read it", function()
    assert.same({ login = "box" }, tunnel.parse("ssh://box/"))
    assert.same({ login = "me@::1", port = "22", path = "/run/a b" }, tunnel.parse("ssh://me@[::1]:22/run/a b"))
  end)

  it("is refused if it holds a flag or a password, or lacks what the engine needs", function()
    for _, host in ipairs({ "box", "ssh://-oProxyCommand=x/s", "ssh://me:secret@box/s", "ssh://box", "ssh://box/a:b" }) do
      has(select(2, backends.find("podman", { host = host })), "host must be ssh://[USER@]HOST[:PORT]/SOCKET")
    end
    has(select(2, backends.find("podman", { host = "unix:///s", connection = "lab" })), "Leave one out")
    has(select(2, backends.find("docker", { connection = "lab" })), "connection")
    assert.same({ host = "ssh://box" }, backends.find("docker", { host = "ssh://box", run_flags = { "--init" } }).place)
  end)
end)
