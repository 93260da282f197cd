-- No work is lost without a yes: the questions, rescue copies and /sbx restore.
local Hosted = require("spec.support.hosted")
local Opened = require("spec.support.opened")
local Viewer = require("spec.support.viewer")
local engines = require("spec.support.engines")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local fs = require("hh.util.fs")
local heard = require("spec.support.heard")
local hh = require("hh")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local rescue = require("hh.sandbox.rescue")
local sandboxes = require("spec.support.sandboxes")
local tables = require("hh.util.tables")
local uv = require("luv")
local wait = require("spec.support.wait")

local sh, has, refusal = sandboxes.sh, sandboxes.has, sandboxes.refusal
local LOCAL = { backend = "local", setup = { "echo given >given; echo doomed >doomed" } }

-- The local backend, with saves that last until a file named "go" is in its folder.
local SLOW = [[
  local fs, hh = require("hh.util.fs"), require("hh")
  local folder = require("hh.util.paths").config("saves")
  local tables = require("hh.util.tables")
  return tables.merge(require("backends.local"), {
    save = function(_, snapshot)
      while not fs.exists(folder .. "/go") do hh.sleep(0.01) end
      return fs.write(("%s/%s.snap"):format(folder, snapshot.label), "")
    end,
    snapshots = function()
      return tables.map(fs.list(folder, "(.*)%.snap"), function(label) return { label = label, format = 1 } end)
    end,
  })
]]

local function copies(name)
  return fs.list(paths.data("rescue", name), ".*%.tar$")
end

local function seat_in(opened)
  local seat = hh.connect(opened.name)
  seat:await(function()
    return seat.status and seat.status.state == "ready"
  end)
  return seat
end

local function sh_in(opened, line)
  local seat <close> = seat_in(opened)
  return sh(seat, line)
end

describe("unsaved work", function()
  local data, usual_data, usual_limits

  -- A script's room that keeps copies, as one under `hh host` does.
  local function open(name)
    local room = hh.room({ name = name or sandboxes.unique(), sandbox = LOCAL })
    room.house.persistence.keeping:start_rescues()
    return room
  end

  before_each(function()
    data, usual_data, usual_limits = fs.scratch(), os.getenv("XDG_DATA_HOME"), rescue.LIMITS
    uv.os_setenv("XDG_DATA_HOME", data.path)
  end)

  after_each(function()
    local _ <close> = data
    rescue.LIMITS = usual_limits
    if usual_data then
      uv.os_setenv("XDG_DATA_HOME", usual_data)
    else
      uv.os_unsetenv("XDG_DATA_HOME")
    end
  end)

  it("is rescued on hh stop and on SIGTERM, and offered at the next opening", function()
    local opened <close> = Opened.new('sandbox = { backend = "local" }')
    local alice = opened:host():see("is ready")
    sh_in(opened, "echo first >note")
    local stopped = opened:stop()
    assert.equal(0, stopped.code)
    assert.equal(fs.PRIVATE_FILE, uv.fs_stat(stopped.stdout:match("days in (.*%.tar)")).mode & 511)
    Opened.exited(alice:see("Unsaved work is kept"), 0)

    alice = opened:host():see("has a rescue copy"):see("is ready"):type("/sbx restore\r"):see("alice restored")
    sh_in(opened, "echo second >>note")
    opened:signal("sigterm")
    Opened.exited(alice:see("Unsaved work is kept"), 0)

    alice = opened:host():see("is ready"):type("/sbx restore\r"):see("alice restored")
    assert.equal("first\nsecond", sh_in(opened, "cat note"))
    Opened.exited(alice:type("/quit\r"):see("Close the room?"):type("y"), 0)
    assert.equal(2, #copies(opened.name))
  end)

  it("stays in its sandbox when the copy fails", function()
    local opened <close> = Opened.new('sandbox = { backend = "local" }')
    assert(fs.write(paths.data("rescue"), "a file in the way"))
    opened:host():see("is ready")
    local seat <close> = seat_in(opened)
    sh(seat, "echo precious >note")
    has(refusal(seat, "/sbx stop"), "No rescue copy could be made")
    local stopped = opened:stop()
    assert.equal(1, stopped.code)
    has(stopped.stdout, "The work is still in")
    opened:host():see("Taking over"):see("is ready")
    local again <close> = seat_in(opened)
    assert.equal("precious", sh(again, "cat note"))
    assert(again:command("/sbx stop discard"))
  end)

  it("survives a hang-up, and even SIGTERM, during a save", function()
    local opened <close> = Opened.new('sandbox = { backend = "slow" }', { ["config/hh/backends/slow.lua"] = SLOW })
    local alice = opened:host():see("is ready")
    local seat <close> = seat_in(opened)
    sh(seat, "echo work >note")
    alice:type("/sbx save monday\r"):see("Saving monday"):close()
    opened:signal("sighup")
    heard(seat, "alice is away")
    opened:signal("sigterm")
    assert(seat:command("/who"))
    opened.project:write("config/hh/saves/go", "")
    wait("the room to close", function()
      return not opened:is_open()
    end)
    assert.equal("", opened.project:read("config/hh/saves/monday.snap"))
    assert.same({}, copies(opened.name))
  end)

  it("is asked about only on a screen, as is saving over a label", function()
    local _ <close> = sandboxes.configure("backends/slow.lua", SLOW)
    assert(fs.write(paths.config("saves", "go"), ""))
    local hosted <close> = Hosted.open({ sandbox = { backend = "slow" } })
    hosted.house.persistence.keeping:start_rescues()
    local script <close> = hh.connect(hosted.room.name)
    local asked <close> = sandboxes.answering(script)
    local alice <close> = Viewer.join(hosted.house, { owner = true }, { cols = 200, rows = 50 })
    local function answer(question, key)
      alice:see(question):press(key == "y" and "f7" or "f8"):lose(question)
    end
    alice:see("F1 help"):type("/sbx save monday\r"):see("alice saved")
    alice:type("/sbx save monday\r")
    answer("Replace the snapshot monday", "n")
    alice:see("Nothing was saved: you said no.")
    sh(script, "touch note")
    assert(script:command("/sbx save monday"))
    alice:type("/sbx stop\r"):see("alice stopped")

    assert(script:command("/sbx slow"))
    sh(script, "touch note")
    alice:type("/sbx stop\r")
    answer("Stop the sandbox, and discard", "n")
    alice:see("was not stopped: you said no."):type("/sbx stop\r")
    local stopped <close> = fiber.spawn(script.wait, script, "sandbox")
    answer("Stop the sandbox, and discard", "y")
    assert.equal("stopped", stopped:join().state)
    assert.same({ {}, 0 }, { copies(hosted.room.name), #asked })
  end)

  it("is any change at all, and never what the room file gave", function()
    local room <close> = open()
    local name = room.room.name
    assert(room:command("/sbx stop"))
    has(refusal(room, "/sbx restore"), "no rescue copy")
    has(refusal(room, "/sbx stop discrad"), "Usage: /sbx stop [discard]")
    for count, change in ipairs({ "rm doomed", "chmod +x given", "echo GIVEN >given; touch -d 2001-01-01 given" }) do
      assert(room:command("/sbx local"))
      sh(room, change)
      assert(room:command("/sbx stop"))
      assert.equal(count, #copies(name))
    end
  end)

  it("comes back exactly, and what it replaces is kept in turn", function()
    local room <close> = open()
    sh(room, "rm doomed; mkdir -p .git 'a b/empty'; ln -s /etc/passwd link; echo x >-run; chmod +x ./-run")
    local listing = "find . -printf '%p %y %l\\n' | sort; test -x ./-run"
    local before = sh(room, listing)
    assert(room:command("/sbx stop"))
    assert(room:command("/sbx restore"))
    assert.equal(before, sh(room, listing))
    sh(room, "echo newer >note")
    assert(room:command("/sbx restore"))
    assert.equal(before, sh(room, listing))
    assert(room:command("/sbx restore"))
    assert.equal("newer", sh(room, "cat note"))

    local latest = rescue.latest(room.room.name).path
    assert(fs.write(latest, ("damaged"):rep(500000)))
    has(refusal(room, "/sbx restore"), "was not restored")
    assert.equal("newer", sh(room, "! ls -d .hh-* && cat note"))
    assert(room:command("/sbx stop discard"))
  end)

  it("is kept within bounds of number, size and age", function()
    rescue.LIMITS = tables.merge(rescue.LIMITS, { copies = 2, bytes = 100000 })
    local room <close> = open()
    local name = room.room.name
    for count = 1, 3 do
      sh(room, "echo " .. count .. " >note")
      assert(room:command("/sbx stop") and room:command("/sbx local"))
    end
    assert.equal(2, #copies(name))
    local latest = rescue.latest(name)
    assert.equal("3\n", process.output({ "tar", "-xOf", latest.path, "./note" }))
    sh(room, "head -c 200000 /dev/zero >big")
    has(refusal(room, "/sbx stop"), "the files come to more than")
    assert(room:command("/sbx stop discard"))
    assert.equal(4, #fs.list(paths.data("rescue", name)))

    rescue.LIMITS.total_bytes = latest.bytes
    rescue.prune()
    assert.same({ latest.path:match("[^/]+$") }, copies(name))
    local aged = tables.merge(latest.note, { time = os.time() - 15 * 86400 })
    assert(fs.write((latest.path:gsub("tar$", "json")), frame.encode(aged)))
    rescue.prune()
    assert.same({}, fs.list(paths.data("rescue")))
  end)

  it("gets no copy in a script's room", function()
    local room <close> = hh.room({ sandbox = LOCAL })
    sh(room, "touch note")
    room:close()
    assert.same({}, fs.list(paths.data("rescue")))
  end)
end)

describe("unsaved work in a container", function()
  it("comes back for every member to edit, offline as it was, with nothing of root's, and outlives a crash", function()
    local podman <close> = engines.podman()
    local name = sandboxes.unique()
    local _ <close> = fiber.defer(function()
      fs.remove(paths.data("rescue", name))
    end)
    local room <close> = hh.room({ name = name, sandbox = { backend = "podman", image = "hh-base" } })
    room.house.persistence.keeping:start_rescues()
    assert(room:command("/sbx stop") and room:command("/sbx podman none"))
    assert.same({}, copies(name))
    sh(room, "mkdir -m 700 own; echo root >own/note; cp /bin/true setuid; chmod 4755 setuid", { user = "root" })
    assert(room:command("/sbx stop"))
    assert(room:command("/sbx restore"))
    assert.equal("none", room.status.network)
    assert.equal("root\nmine", sh(room, "echo mine >>own/note; cat own/note", { user = room.name }))
    assert.equal("", sh(room, "find . -mindepth 1 -user root -o -perm -4000"))

    podman:output({ "podman", "kill", room.status.name })
    heard(room, "The sandbox died")
    has(refusal(room, "/sbx stop"), "its files cannot be copied")
    assert(room:command("/sbx podman"))
    assert.equal("root\nmine", sh(room, "cat own/note"))
    assert(room:command("/sbx stop discard"))
  end)
end)
