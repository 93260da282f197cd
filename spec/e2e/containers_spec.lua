-- What is particular to Podman and Docker: odd images, the daemon, crashes, and cleaning up.
local engines = require("spec.support.engines")
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local hh = require("hh")
local modules = require("hh.modules")
local net = require("hh.async.net")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local sandboxes = require("spec.support.sandboxes")
local tables = require("hh.util.tables")
local uv = require("luv")
local wait = require("spec.support.wait")

local sh, refusal, told, has = sandboxes.sh, sandboxes.refusal, sandboxes.told, sandboxes.has

local function failure(room)
  wait("the error", function()
    return room.status.state == "error"
  end)
  return room.status.text
end

describe("containers", function()
  local held, podman, docker, image

  local function open(sandbox, name)
    return hh.room({ name = name, sandbox = tables.merge({ backend = "docker", image = image }, sandbox) })
  end

  local function inspect(engine, room, format)
    return engine:output({ engine.name, "inspect", "--format", format, room.status.name })
  end

  lazy_setup(function()
    podman, docker = engines.podman(), engines.docker("100m"):use()
    held = { podman, docker, sandboxes.without_toolchain(), sandboxes.without_goose() }
    image = sandboxes.tiny_image(docker, "localhost/tiny")
  end)

  lazy_teardown(function()
    sandboxes.release(held)
  end)

  for _, name in ipairs({ "podman", "docker" }) do
    it("gives a shell and no mount on " .. name .. ", in an image with a volume but no /opt, apt or bash", function()
      local engine, label = name == "podman" and podman or docker, sandboxes.unique()
      local value = name == "podman" and "a b$c" or '"a b\\$c"'
      local odd = sandboxes.tiny_image(
        engine,
        "localhost/" .. label,
        "--change=VOLUME /data",
        "--change=ENV ODD=" .. value,
        "--change=USER 77"
      )
      local _ <close> = fiber.defer(function()
        local base = engine:output({ name, "image", "inspect", "--format={{.Id}}", odd }):match("%S+")
        local made = engine:output({
          name,
          "images",
          "--format={{.Repository}}:{{.Tag}}",
          "--filter=label=hh.base=" .. base,
        })
        for tag in (made .. odd):gmatch("%S+") do
          engine:run({ name, "rmi", tag })
        end
      end)
      local room <close> = open({ backend = name, image = odd, packages = { "jq" } })
      has(told(room), "no apt, so hh did not install: jq")
      has(told(room), "Goose is missing")
      assert(room:type("echo sum$((40 + 2))\n"))
      assert(room:expect("sum42"))
      assert.equal("0\n", inspect(engine, room, "{{len .Mounts}}"))
      assert.equal("a b$c", sh(room, 'test ! -w /opt/hh/helper && test ! -w /opt/hh && echo "$ODD"'))
      sh(room, "test -O /opt/hh/helper && echo changed >>/data/file", { user = "root" })
      -- As after a revoke that failed. Rootless Podman cannot pause on cgroup v1.
      assert(modules.find("backends", name).pause(room.status.name) or uv.getuid() ~= 0)
      assert(room.sandbox:save(label))
      assert(room.sandbox:load(label))
      assert.equal("baked\nchanged", sh(room, "cat /data/file"))
    end)
  end

  it("runs every command as a user's copy of podman.lua rewrites it", function()
    local folder <close> = fs.scratch()
    local name, log, path = sandboxes.unique(), folder.path .. "/log", os.getenv("PATH")
    local tiny = sandboxes.tiny_image(podman, "localhost/" .. name)
    local mode = tonumber("755", 8)
    local wrapper = '#!/bin/sh\necho "$1" >>%s\nshift 2\nexec %s "$@"\n'
    assert(fs.write(folder.path .. "/wrapper", wrapper:format(log, fs.which("podman")), mode))
    assert(fs.write(folder.path .. "/podman", ("#!/bin/sh\necho unwrapped >>%s\nexit 1\n"):format(log), mode))
    local edit = ("return { %q, arguments[1], table.unpack(argv) }"):format(folder.path .. "/wrapper")
    local copy, edits = assert(fs.read(paths.shipped("lua/backends/podman.lua"))):gsub("return argv", edit)
    assert.equal(1, edits)
    local _ <close> = sandboxes.configure("backends/" .. name .. ".lua", copy)
    local _ <close> = fiber.defer(function()
      uv.os_setenv("PATH", path)
      podman:output({ "podman", "rmi", tiny })
    end)
    uv.os_setenv("PATH", folder.path .. ":" .. path)

    local room <close> = open({ backend = name, image = tiny })
    assert(room.sandbox:save(name))
    assert(room:command(("/sbx forget %s %s"):format(name, name)))
    room:close()
    local seen = assert(fs.read(log))
    for verb in ("create cp start exec commit images rm"):gmatch("%S+") do
      has(seen, "\n" .. verb .. "\n")
    end
    assert.not_matches("unwrapped", seen)
  end)

  for flag, piped in pairs({ ["--preserve-fds"] = true, ["--not-a-flag"] = false }) do
    it(("reaches the helper %s Podman, given %s"):format(piped and "past" or "through", flag), function()
      local name, source = sandboxes.unique(), assert(fs.read(paths.shipped("lua/backends/podman.lua")))
      local _ <close> = sandboxes.configure("backends/" .. name .. ".lua", (source:gsub("%-%-preserve%-fds", flag)))
      local room <close> = open({ backend = name, image = "hh-base" })
      local helper = assert(room.sandbox:exec({ "sh", "-c", "readlink /proc/$PPID/fd/0" }, { user = "root" })).stdout
      local ours = table.concat(
        tables.map(fs.list("/proc/self/fd"), function(fd)
          return (uv.fs_readlink("/proc/self/fd/" .. fd))
        end),
        "\n"
      ) .. "\n"
      assert.matches("^pipe:", helper)
      assert.equal(piped, ours:find(helper, 1, true) ~= nil)
    end)
  end

  it("keeps the Docker client's proxies out, sets limits, and names those that it ignores", function()
    local folder <close> = fs.scratch()
    assert(
      fs.write(folder.path .. "/config.json", '{"proxies":{"default":{"httpProxy":"http://me:hush@127.0.0.1:1"}}}')
    )
    uv.os_setenv("DOCKER_CONFIG", folder.path)
    local room <close> =
      open({ network = "open", limits = { memory = "64m", processes = 200, files = 300, disk = "1g" } })
    uv.os_unsetenv("DOCKER_CONFIG")
    assert.is_nil(inspect(docker, room, "{{json .Config}}"):find("hush"))
    assert.equal("67108864 200\n", inspect(docker, room, "{{.HostConfig.Memory}} {{.HostConfig.PidsLimit}}"))
    assert.equal("300", sh(room, "ulimit -n"))
    has(told(room), "does not enforce sandbox.limits.disk.")
    has(told(room), "open network")
    has(sh(room, "cat /etc/hosts"), "host.docker.internal")
  end)

  it("tells the owner when rootless Podman ignores its limits, as it does on cgroup v1", function()
    local user <close> = engines.rootless()
    local name = sandboxes.tiny_image(user, "localhost/" .. sandboxes.unique())
    local _ <close> = fiber.defer(function()
      user:output({ "podman", "rmi", name })
    end)
    local result = user:script(
      [[
      local sandboxes = require("spec.support.sandboxes")
      sandboxes.without_goose()
      print(sandboxes.told(require("hh").room({ sandbox = { backend = "podman", image = ... } })))]],
      { name }
    )
    has(result.stdout .. result.stderr, "is ready")
    assert.equal(fs.exists("/sys/fs/cgroup/memory"), result.stdout:find("does not enforce every limit") ~= nil)
  end)

  it("keeps members off an account that a package added, and takes sudo back on a full disk", function()
    local room <close> = open()
    sh(room, "echo postgres:x:101:101::/var/db:/bin/sh >>/etc/passwd", { user = "root" })
    local _ <close> = assert(room:join("postgres"))
    assert.matches("^postgres%-%x+$", sh(room, "id -un", { member = "postgres" }))
    assert(room:command("/sudo postgres"))
    local rule = { "grep", "-rq", "#" .. sh(room, "id -u", { member = "postgres" }), "/etc/sudoers.d" }
    assert.equal(0, room.sandbox:exec(rule, { user = "root" }).code)
    room.sandbox:exec({ "sh", "-c", "cat /dev/zero >big" })
    has(refusal(room, "/unsudo postgres"), "cannot update")
    assert.equal(1, room.sandbox:exec(rule, { user = "root" }).code)
    sh(room, "rm big")
  end)

  it("swaps only its default image for hh-base, and pulls none of its own names", function()
    local closed = assert(net.listen("127.0.0.1", 0, function() end))
    local absent, engine = ("127.0.0.1:%d/kali"):format(closed.port), modules.find("backends", "docker").engine
    closed:close()
    local default = engine.image
    local _ <close> = fiber.defer(function()
      engine.image = default
    end)
    engine.image = absent
    docker:output({ "docker", "tag", image, engines.IMAGE })
    local room <close> = hh.room()
    has(refusal(room, "/sbx docker " .. absent), "cannot get the image")
    has(refusal(room, "/sbx docker hh-snap:none"), "pulls no such name")
    has(refusal(room, "/sbx docker --privileged"), "is not an image name")
    assert(room:command("/sbx docker"))
    has(told(room), "No image registry gives")
  end)

  it("announces a container that dies, and starts it again with its files", function()
    local room <close> = open()
    sh(room, "echo kept >note")
    docker:output({ "docker", "kill", room.status.name })
    has(failure(room), "The sandbox died")
    assert(room:command("/sbx docker"))
    assert.equal("kept", sh(room, "cat note"))
  end)

  it("outlives its daemon, offers to start it, and gives the password to sudo's stdin alone", function()
    local room <close> = open()
    local mock <close> = fs.scratch()
    -- The real sudo would start this machine's Docker.
    local sudo = '#!/bin/sh\n[ "$1" = --stdin ] || exit 1\n{ echo "$*"; cat; } >"$0.part"; mv "$0.part" "$0.got"\n'
    assert(fs.write(mock.path .. "/sudo", sudo, tonumber("755", 8)))
    local path, getuid = os.getenv("PATH"), uv.getuid
    local _ <close> = fiber.defer(function()
      uv.getuid = getuid
      uv.os_setenv("PATH", path)
    end)
    uv.os_setenv("PATH", mock.path .. ":" .. path)
    uv.getuid = function()
      return 1000
    end

    sh(room, "echo kept >note")
    docker:halt()
    has(failure(room), "The sandbox died")
    local asked <close> = sandboxes.answering(room, false, true, "pass word")
    has(refusal(room, "/sbx docker"), "daemon is not running")
    local launching <close> = fiber.spawn(room.command, room, "/sbx docker")
    local got = wait("sudo", function()
      return fs.read(mock.path .. "/sudo.got")
    end)
    docker:resume()
    assert(launching:join())
    assert.matches("^%-%-stdin [^\n]*docker[ a-z]*\npass word\n$", got)
    assert.same({ false, true }, { asked[2].secret, asked[3].secret })
    assert.is_nil(told(room):find("pass word"))
    assert.equal("kept", sh(room, "cat note"))
  end)

  it("tells a user who may not use the daemon so, and offers nothing", function()
    local user <close> = engines.rootless()
    local folder <close> = fs.scratch()
    local socket = folder.path .. "/closed.sock"
    local _ <close> = assert(net.listen(socket, nil, function() end))
    assert(uv.fs_chmod(socket, 0))
    local env = { DOCKER_HOST = "unix://" .. socket }
    local client = assert(fs.which("docker"))
    assert(uv.fs_chmod(folder.path, tonumber("755", 8)) and uv.fs_copyfile(client, folder.path .. "/docker"))
    env.PATH = folder.path .. ":/usr/bin:/bin"
    has(
      user:script('print(select(2, require("hh").room():command("/sbx docker")))', {}, { env = env }).stdout,
      "no permission"
    )
  end)

  it("leaves a killed room's files for a takeover or for hh clean, which touches nothing else", function()
    local function cli(...)
      return assert(process.output({ paths.program, ... }))
    end
    local function crash(name)
      sandboxes.crash(name, ("backend = 'docker', image = %q"):format(image))
      wait("its processes to end", function()
        return not docker:output({ "docker", "top", "hh-" .. name }):find("sleep 987")
      end)
    end
    local reopened, abandoned, foreign = sandboxes.unique(), sandboxes.unique(), sandboxes.unique()
    crash(reopened)
    crash(abandoned)
    local room <close> = open({}, reopened)
    assert.equal("kept", sh(room, "cat note"))

    assert(room.sandbox:save(foreign))
    docker:output({ "docker", "create", "--name", "hh-" .. foreign, "hh-snap:" .. foreign })
    assert.error_matches(function()
      open({}, foreign)
    end, "that hh did not make")
    sandboxes.tiny_image(docker, "hh-prepared:0123", "--change=LABEL hh.base=x hh.recipe=older")
    docker:output({ "docker", "tag", image, "hh-prepared:4567" })

    assert.matches(abandoned:sub(6) .. " +left behind +[%d.]+ %a+ +%- +%- +docker", cli("ls"))
    assert.matches(reopened:sub(6) .. " +open .* now +%- +docker", cli("ls"))
    has(cli("clean", "docker", "--dry-run"), "Would remove the docker sandbox hh-" .. abandoned)
    local removed = cli("clean", "docker")
    has(removed, "Kept the docker sandbox hh-" .. abandoned)
    removed = removed .. cli("clean", "docker", "--yes")
    has(removed, "Removed the docker sandbox hh-" .. abandoned)
    has(removed, "Removed the docker image hh-prepared:0123")
    has(removed, abandoned .. ".sock")
    assert.equal("There is nothing to remove.\n", cli("clean", "docker"))
    assert.equal(
      ("hh-%s\nhh-%s\n"):format(foreign, reopened),
      docker:output({ "docker", "ps", "--all", "--format={{.Names}}" })
    )
    docker:output({ "docker", "image", "inspect", "hh-prepared:4567", "hh-snap:" .. foreign })
    sh(room, "true")
  end)
end)
