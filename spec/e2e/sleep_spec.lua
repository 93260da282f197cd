-- Rooms that sleep, on real Podman.
local Owner = require("spec.support.owner")
local Repos = require("spec.support.repos")
local engines = require("spec.support.engines")
local heard = require("spec.support.heard")
local json = require("hh.util.json")
local random = require("spec.support.random")
local sandboxes = require("spec.support.sandboxes")
local tables = require("hh.util.tables")

local sh, has = sandboxes.sh, sandboxes.has
local PODMAN = 'sandbox = { backend = "podman", image = "hh-base" }'
local ROOT = { user = "root" }

describe("rooms on Podman", function()
  local podman

  lazy_setup(function()
    podman = engines.podman()
  end)

  lazy_teardown(function()
    podman:close()
  end)

  it("stop their container, and wake it with its packages, accounts and network mode", function()
    local repo <close> = Repos.new()
    local alice <close> = Owner.new(PODMAN)
    local room = alice:open(repo.path)
    assert(room.seat:command("/sbx stop") and room.seat:command("/sbx podman none"))
    sh(room, "cp /bin/true /usr/local/bin/installed", ROOT)
    sh(room, "echo private >~/note", { user = "alice" })
    local name = room.seat.status.name
    podman:output({ "podman", "kill", name })
    heard(room.seat, "The sandbox died")
    assert(room.seat:command("/sbx podman"))
    podman:output({ "podman", "pause", name })
    has(alice:stop(room), "is asleep")
    assert.same({ name, false }, { alice:ls()[1].sandbox, alice:ls()[1].running })

    room = alice:open(repo.path)
    assert.same({ name, "none" }, { room.seat.status.name, room.seat.status.network })
    assert.equal("private", sh(room, "installed && cat ~/note", { user = "alice" }))
  end)

  it("wake from their memo what they had started, but never in another network mode", function()
    local backend, name = require("backends.podman"), "hh-" .. sandboxes.unique()
    local spec = { name = name, room = name, lock = "/" .. name, image = "hh-base", network = "none" }
    spec.limits = { memory = "256m", processes = 100, files = 1024 }
    spec.recipe, spec.packages = require("hh.sandbox.image.provision").recipe().digest, {}
    local first = assert(backend.start(spec, { progress = print }))
    finally(function()
      backend.stop(first)
    end)
    assert(backend.sleep(name))
    spec.wake, spec.prepared, spec.memo = true, true, json.decode(json.encode(first.memo))
    has(select(2, backend.start(tables.merge(spec, { network = "open" }), {})), "another network mode")
    local woken = assert(backend.start(spec, {}))
    assert.same({ first.id, first.base, first.env, true }, { woken.id, woken.base, woken.env, woken.resumed })
    assert.equal("C.UTF-8", woken.env.LANG)
    podman:output(backend.exec(name, { "true" }))
  end)

  it("leave alone a container that has taken the name of one that slept", function()
    local repo <close> = Repos.new()
    local alice <close> = Owner.new(PODMAN)
    local room = alice:open(repo.path)
    local name = room.seat.status.name
    sh(room, "touch used")
    alice:stop(room)
    podman:output({ "podman", "rm", name })
    local stranger = podman:output({ "podman", "create", "--name", name, "hh-base", "sleep", "600" }):match("%x+")
    finally(function()
      podman:output({ "podman", "rm", "--force", "--time=0", stranger })
    end)
    heard(alice:start(repo.path).seat, "that hh did not make for you")
    assert.equal("created\n", podman:output({ "podman", "inspect", "--format={{.State.Status}}", stranger }))
  end)

  it("keep each project's snapshots apart, and a sandbox whose snapshot was forgotten", function()
    local a <close>, b = Repos.new(), Repos.new()
    local _ <close> = b
    local alice <close> = Owner.new(PODMAN)
    local label, rooms = sandboxes.unique(), { alice:open(a.path), alice:open(b.path) }
    sh(rooms[1], "echo A >.env")
    assert(rooms[1].seat:command("/sbx save " .. label))
    has(sandboxes.refusal(rooms[2].seat, "/sbx load " .. label), "There is no snapshot")
    sh(rooms[2], "echo B >.env")
    assert(rooms[2].seat:command("/sbx save " .. label))
    for index, repo in ipairs({ a, b }) do
      assert(rooms[index].seat:command("/sbx load " .. label) and rooms[index].seat:command("/sbx forget " .. label))
      alice:stop(rooms[index])
      assert.equal(index == 1 and "A" or "B", sh(alice:open(repo.path), "cat .env"))
    end
  end)

  -- The model: each project has a current sandbox and some that are set aside. A sandbox is the list of its notes.
  random.it("lose no work without a yes, and never mix two projects", function()
    local a <close>, b = Repos.new(), Repos.new()
    local _ <close> = b
    local alice <close> =
      Owner.new((math.random(2) == 1 and ("name = %q, "):format(sandboxes.unique()) or "") .. PODMAN)
    local projects, count = { { repo = a, letter = "A", aside = {} }, { repo = b, letter = "B", aside = {} } }, 0
    local PLACES = { "~/notes", ".env", "/usr/local/notes", "tracked" }

    local function check(room, project)
      local found = sh(room, "cat /home/room/notes .env /usr/local/notes tracked 2>/dev/null | sort", ROOT)
      assert.equal(table.concat(project.current or {}, "\n"), found)
      project.current = project.current or {} -- that command has used it
    end
    local function set_aside(project)
      project.aside[#project.aside + 1], project.current = project.current, nil
    end
    local function edit(room, project)
      count = count + 1
      local note, place = ("%s%03d"):format(project.letter, count), random.pick(PLACES)
      local commit = place == "tracked" and math.random(2) == 1 and "; git add tracked; git commit -qm " .. note or ""
      sh(room, ("echo %s >>%s%s"):format(note, place, commit), place:find("^/") and ROOT or nil)
      table.insert(project.current, note)
    end
    local function restore(room, project)
      local latest = table.remove(project.aside)
      assert.equal(latest ~= nil, room.seat:command("/sbx restore") ~= nil)
      if latest then
        set_aside(project)
        project.current = latest
        check(room, project)
      end
    end
    local function close_by(frame)
      return function(room)
        room.seat.send(frame)
        room.host:wait()
      end
    end
    local function signal(name)
      return function(room)
        Owner.signal(room, name)
      end
    end
    local closings = {
      signal("sigkill"),
      signal("sigterm"),
      signal("sigint"),
      close_by({ _room = "close" }),
      function(room)
        alice:stop(room)
      end,
      function(room, project)
        assert(room.seat:command("/sbx stop"))
        set_aside(project)
        Owner.signal(room, random.pick({ "sigterm", "sigkill" }))
      end,
      function(room, project)
        close_by({ _room = "close", discard = true })(room)
        project.current = nil
      end,
      function(room, project) -- at some moment of the closing
        room.host:kill("sigterm")
        require("hh").sleep(math.random() * 0.6)
        Owner.signal(room, "sigkill")
        assert(project.current)
      end,
    }
    local order = tables.join(closings, { random.pick(closings), random.pick(closings) })
    for step = 1, #order do
      local project, fresh = random.pick(projects), math.random(4) == 1
      local room = alice:open(project.repo.path, fresh and "--fresh" or nil)
      if fresh then
        set_aside(project)
      end
      check(room, project)
      for _ = 1, math.random(3) do
        random.pick({ edit, edit, restore })(room, project)
      end
      table.remove(order, math.random(#order))(room, project)
      local yes = step % 5 == 0
      local cleaned = alice:hh("clean", "podman", yes and "--yes" or nil)
      assert.equal(0, cleaned.code, cleaned.stdout .. cleaned.stderr)
      for _, one in ipairs(yes and projects or {}) do
        one.aside = {}
      end
    end

    for _, project in ipairs(projects) do
      local room = alice:open(project.repo.path)
      check(room, project)
      while project.aside[1] do
        assert(room.seat:command("/sbx stop discard"))
        project.current = nil
        restore(room, project)
      end
      alice:stop(room)
      local other = project.letter == "A" and "B" or "A"
      local everything = "git cat-file --batch-all-objects --batch | grep -ac '^%s[0-9][0-9][0-9]$' || true"
      assert.equal("0", project.repo:sh(everything:format(other)))
    end
  end)
end)
