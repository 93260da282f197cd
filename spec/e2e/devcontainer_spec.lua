-- A dev container's commands, user and variables, as containers.dev describes them. build_spec.lua has its image.
local bounds = require("spec.support.bounds")
local engines = require("spec.support.engines")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local fs = require("hh.util.fs")
local hh = require("hh")
local sandboxes = require("spec.support.sandboxes")
local sys = require("hh.core.sys")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local wait = require("spec.support.wait")

local INSIDE = "hh.sandbox.image.devcontainer.inside"
local ALICE = { member = "alice" }
local has, sh, told = sandboxes.has, sandboxes.sh, sandboxes.told

-- A user with sudo, and a tool's folder that is theirs and a group's, as the official features leave them.
local DOCKERFILE = [[
FROM localhost/hh-base
RUN useradd -ms /bin/bash -G sudo dev && chmod 750 /home/dev && groupadd -r tool && groupadd -r ops && \
  usermod -aG tool,ops dev && install -d -o dev -g tool -m 2775 /opt/tool && mkdir -p /etc/sudoers.d && \
  echo 'dev,%ops ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/dev && echo 'export FROM_RC=yes' >>/home/dev/.bashrc
ENV PATH=/opt/tool:$PATH GONE=no BLANK=no
]]
local INSTALL = "mkdir -p ~/.local/bin && echo 'echo found' >~/.local/bin/made && chmod +x ~/.local/bin/made"

describe("a dev container", function()
  local held, folder

  lazy_setup(function()
    local podman = engines.podman()
    folder = fs.scratch()
    local name = "localhost/hh-built:" .. text.hex(sys.sha256(folder.path .. "/.devcontainer.json")):sub(1, 16)
    held = {
      podman,
      folder,
      fiber.defer(function()
        podman:run({ "podman", "rmi", "--force", name })
      end),
      sandboxes.without_toolchain(),
      sandboxes.without_goose(),
    }
    assert(fs.write(folder.path .. "/Dockerfile", DOCKERFILE))
  end)

  lazy_teardown(function()
    sandboxes.release(held)
  end)

  local function file_for(description, sandbox)
    local path = folder.path .. "/.devcontainer.json"
    assert(fs.write(path, frame.encode(description)))
    return { owner = "alice", sandbox = tables.merge({ backend = "podman", build = path }, sandbox) }
  end

  local function await(room, line, expected)
    wait(line, function()
      local said = sh(room, line .. "; true")
      return said == expected, said .. "\n" .. told(room)
    end, 60)
  end

  it("runs its commands as its user, whose tools every driver then has, and whose sudo none has", function()
    local file = file_for({
      build = { dockerfile = "Dockerfile" },
      remoteUser = "dev",
      remoteEnv = { CACHE = "${containerEnv:HOME}/cache", GONE = frame.null, BLANK = "" },
      onCreateCommand = "(while :; do echo tick; sleep 0.1; done) & echo $! >job; mkfifo meet",
      updateContentCommand = { reader = "cat meet >met", writer = { "sh", "-c", "id -un >meet" } },
      postCreateCommand = INSTALL
        .. " && cp ~/.local/bin/made /opt/tool/yes"
        .. " && echo 'export LATER=too' >>~/.profile && sudo touch /created"
        .. " && echo 'sudo sh -c \"echo up >>/started\"' >start.sh",
      postStartCommand = "sh start.sh; made >>said; sudo -n true",
      postAttachCommand = { one = "sleep 881", two = "sleep 882" },
    }, { packages = { "sudo" }, setup = { "sleep 883 &" } })
    local room <close> = hh.room(file)
    assert.equal("dev\nup", sh(room, "test -e /created && cat met /started"))
    for _, options in ipairs({ {}, ALICE }) do
      assert.equal("found yes too /home/dev/cache", sh(room, "echo $(made) $FROM_RC $LATER $CACHE", options))
      assert.equal("found unset []", sh(room, "echo $(yes | head -n 1) ${GONE-unset} [${BLANK-unset}]", options))
      assert.equal("dev hh tool", sh(room, "touch /opt/tool/$USER && echo $(id -Gn | tr ' ' '\\n' | sort)", options))
    end
    local plant = "printf '#!/bin/sh\\nid -un >>/workspace/ran; exec /usr/bin/tar \"$@\"' >/opt/tool/tar"
    sh(room, plant .. " && chmod +x /opt/tool/tar && tar --version")
    for _, options in ipairs({ ALICE, { user = "root" }, { plain = true } }) do
      sh(room, "tar --version", options)
    end
    assert(room.sandbox:pull("met", folder.path .. "/pulled"))
    assert.equal("room", sh(room, "cat ran && rm /opt/tool/tar"))
    sh(room, "echo 'id -un >>/workspace/ran' >/opt/tool/load.sh")
    sh(room, "echo '. /opt/tool/load.sh' >>/etc/bash.bashrc", { user = "root" })
    assert(room:command("/term mine"))
    assert(room:terminal("alice"):type("echo $FROM_RC $(made) $HISTFILE $(cat ran) $(shopt -o posix) end\n"))
    assert(room:terminal("alice"):expect("yes found /home/alice/.bash_history room posix off end", 60))
    local learner = { member = "alice", confined = true }
    sh(room, "! touch /opt/tool/learner && ! ls /home/dev/.local", learner)
    await(room, "cat /proc/[0-9]*/cmdline | grep -zx '88[123]' | sort -z | xargs -0", "881 882 883")
    sh(room, "test -d /proc/$(cat job)")
    sh(room, "! runuser -u dev -- sudo -n true", { user = "root" })

    local label = sandboxes.unique()
    assert(room:command("/sbx save " .. label))
    local _ <close> = fiber.defer(function()
      room:command("/sbx stop discard")
      room:command("/sbx forget " .. label)
    end)
    local asked <close> = sandboxes.answering(room, false, true)
    assert(room:command("/sbx stop"))
    assert(room:command("/sbx load " .. label))
    wait("the refusal", function()
      return told(room):find("sudo -n true) failed", 1, true), told(room)
    end, 60)
    has(asked[1].text, "start commands use sudo")
    assert.equal("up\nfound\nfound", sh(room, "cat /started said"))
    assert(room:command("/sbx stop"))
    assert(room:command("/sbx load " .. label))
    await(room, "cat /started", "up\nup")
    local hold <close> = assert(room.house.forks:add(1):hold())
    assert.equal("found\n", hold.sandbox:exec({ "sh", "-c", "touch /opt/tool/fork && made" }).stdout)
  end)

  it("gives drivers what root has made, and skips the start commands after a failure", function()
    local room <close> = hh.room(file_for({
      image = "hh-base",
      userEnvProbe = "none",
      overrideCommand = false,
      hostRequirements = { memory = "8gb" },
      onCreateCommand = INSTALL .. "; echo 'export PROBED=yes' >>~/.profile; install -Dm644 /dev/null deps/file",
      postCreateCommand = "exit 3",
      postStartCommand = "touch started",
      waitFor = "postStartCommand",
    }))
    assert.equal("found", sh(room, "echo more >deps/file && chmod +x deps/file && echo $(made) $PROBED", ALICE))
    has(told(room), "postCreateCommand (exit 3) failed, and those after it did not run: exit code 3")
    has(told(room), "hh ignores these: overrideCommand.")
    has(told(room), "of memory, and the sandbox has 4g")
    sandboxes.lacks(room, "started")
  end)

  it("runs 64 commands at once, takes 64 of its user's groups, and gives their shell's start 20 s", function()
    local USER = "hh.sandbox.image.devcontainer.user"
    local _ <close> = bounds.lowered(INSIDE, "MOST_AT_ONCE", 64, 1)
    local _ <close> = bounds.lowered(USER, "MOST_GROUPS", 64, 1)
    local _ <close> = bounds.lowered(USER, "PROBE_SECONDS", 20, 0)
    local alone = "mkdir /tmp/alone && sleep 0.2 && rmdir /tmp/alone && echo ran >>/tmp/ran"
    local room <close> = hh.room(file_for({
      build = { dockerfile = "Dockerfile" },
      remoteUser = "dev",
      onCreateCommand = { one = alone, other = alone },
    }))
    await(room, "cat /tmp/ran", "ran\nran")
    assert.equal(1, #room.house.broker:current().groups)
    assert.equal("", sh(room, "echo $FROM_RC"))
  end)

  it("opens while a creation command still runs only if the owner says so, and stops one at its limit", function()
    local _ <close> = bounds.lowered(INSIDE, "PATIENCE_SECONDS", 30, 0)
    local file = file_for({
      image = "hh-base",
      postCreateCommand = "mkfifo go && cat go",
      postStartCommand = "touch started",
    })
    file.sandbox.backend = nil
    local room <close> = hh.room(file)
    local asked <close> = sandboxes.answering(room, true, false)
    assert(room:command("/sbx podman"))
    has(asked[1].text, "postCreateCommand still runs")
    await(room, "ls", "go")
    sh(room, "test ! -x /root")
    sh(room, ": >go")
    await(room, "ls", "go\nstarted")

    assert(room:command("/sbx stop discard"))
    local clock <close> = bounds.clock()
    local launching <close> = fiber.spawn(room.command, room, "/sbx podman")
    wait("the question", function()
      return asked[2]
    end, 60)
    clock:ring(1800)
    assert(launching:join())
    has(told(room), "postCreateCommand was stopped: it timed out after 1800 s")
    sandboxes.lacks(room, "started")
  end)
end)
