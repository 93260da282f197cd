-- Tries in real containers: on each engine, with previews and plans, and through a sleep, a crash and a full disk.
local Owner = require("spec.support.owner")
local Repos = require("spec.support.repos")
local engines = require("spec.support.engines")
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local hh = require("hh")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local sandboxes = require("spec.support.sandboxes")
local tables = require("hh.util.tables")
local three_tries = require("spec.support.three_tries")
local uv = require("luv")
local wait = require("spec.support.wait")

local has, sh = sandboxes.has, sandboxes.sh
local PODMAN = { backend = "podman", image = "hh-base" }
local ORACLE = { oracle = { provider = "rehearsal", drive = true } }
local HOSTED = 'sandbox = { backend = "%s", %s }, agents = { oracle = { provider = "rehearsal", drive = true } }'

-- The names of Podman's containers and images that have this in them.
local function in_podman(part)
  local containers = assert(process.output({ "podman", "ps", "--all", "--format={{.Names}}" }))
  local images = wait("a list of images", function() -- which fails if another spec removes one meanwhile
    return process.output({ "podman", "images", "--format={{.Repository}}:{{.Tag}}" })
  end, 60)
  local found = {}
  for name in (containers .. images):gmatch("%S+") do
    found[#found + 1] = name:find(part, 1, true) and name
  end
  return found
end

describe("three tries", function()
  it("run side by side in Podman, and the one that passes is merged", function()
    engines.podman():close()
    three_tries(PODMAN, assert)
  end)

  it("run side by side in Docker, and the one that passes is merged", function()
    local _ <close> = engines.docker():use()
    three_tries({ backend = "docker", image = "hh-base" }, assert)
  end)
end)

describe("a fork in Podman", function()
  local room

  lazy_setup(function()
    engines.podman():close()
    room = hh.room({
      name = sandboxes.unique(),
      sandbox = tables.merge(PODMAN, { start = { web = "python3 -m http.server 8123" } }),
      agents = ORACLE,
    })
  end)

  lazy_teardown(function()
    room:close()
    assert.same({}, in_podman(room.room.name))
  end)

  it("has servers of its own, whose ports can be shared until it is dropped", function()
    sh(room, "echo room >where")
    local try = room:try("oracle", "echo fork >where")
    assert(room:terminal("web@" .. try.task):expect("Serving HTTP"))
    assert(room:command(("/sbx share 8123 %d"):format(try.task)))
    local link = room.previews:links()[1]
    local origin, entrance, pass = link.url:match("^(http://[^/]+)(.*)#(.*)")
    local folder <close> = fs.scratch()
    local curl = { "curl", "-s", "--noproxy", "*", "-b", folder.path .. "/jar", "-c", folder.path .. "/jar" }
    assert(process.output(tables.join(curl, { "-H", "Origin: " .. origin, "--data-binary", pass, origin .. entrance })))
    assert.equal("fork\n", process.output(tables.join(curl, { origin .. "/where" })))
    assert(room:drop(try))
    wait("the preview to end", function()
      return not room.previews:links()[1]
    end)
  end)

  it("keeps the packages and files outside its workspace, and the merge says so", function()
    assert(room:command("/sudo oracle"))
    local package = "mkdir -p /tmp/p/DEBIAN; chmod -R 755 /tmp/p; printf 'Package: extra\\nVersion: 1\\nArchitecture: all\\n' "
      .. ">/tmp/p/DEBIAN/control; dpkg-deb -b /tmp/p /tmp/p.deb; sudo dpkg -i /tmp/p.deb; sudo touch /usr/local/bin/tool"
    local merge = assert(room:merge(room:try("oracle", package .. "; touch made")))
    assert.same({ "the package extra", "what it wrote in /usr/local/bin" }, merge.left)
    sandboxes.lacks(room, "/usr/local/bin/tool")
  end)

  it("is where a plan is made, and is then thrown away", function()
    local before = #room.house.forks.all
    local id = sandboxes.result(room, "/ai plan true\ntouch planned; hostname").task
    local done = assert(room:wait("done", function(frame)
      return frame.task == id
    end, 120))
    has(done.text, "hh-try-")
    wait("its fork to go", function()
      return #room.house.forks.all == before
    end, 60)
    sandboxes.lacks(room, "planned")
  end)

  it("leaves no image when many are made and deleted at once", function()
    local function forks_named()
      return #tables.filter(in_podman(room.room.name), function(name)
        return name:find("hh-try-", 1, true)
      end)
    end
    local before = forks_named()
    local all = fiber.map({ 901, 902, 903, 904, 905, 906 }, function(number)
      local fork = room.house.forks:add(number)
      assert(fork:hold(true)).close()
      return fork
    end)
    assert.equal(before + 12, forks_named()) -- a container and a tag for each
    fiber.map(all, function(fork)
      return assert(fork:delete())
    end)
    assert.equal(before, forks_named())
  end)

  it("has a file that is being rewritten as it was at one moment, and lets its writer run on", function()
    -- At any moment this file has blocks of one turn, and then blocks of the turn before.
    local WRITER = [[
import itertools, os
file = os.open("busy.db", os.O_WRONLY | os.O_CREAT)
for turn in itertools.count():
    for block in range(1024):
        os.pwrite(file, b"\0" + turn.to_bytes(7, "big") + bytes(4088), block * 4096)
    open("written", "w").close()]]
    local CHECK = [[
data = open("busy.db", "rb").read()
turns = [int.from_bytes(data[at:at + 8], "big") for at in range(0, len(data), 4096)]
print(turns == sorted(turns, reverse=True) and turns[0] - turns[-1] <= 1)]]
    local writer <close> = assert(room.sandbox:spawn({ "python3", "-c", WRITER }))
    sh(room, "until [ -e written ]; do sleep 0.05; done")
    local fork = room.house.forks:add(900)
    local hold <close> = assert(fork:hold())
    assert.equal("True\n", hold.sandbox:exec({ "python3", "-c", CHECK }).stdout)
    sh(room, "rm written; until [ -e written ]; do sleep 0.05; done")
    writer:close()
    assert(fork:delete())
    sh(room, "rm busy.db")
  end)

  it("is refused where it would share a writable mount", function()
    local folder <close> = fs.scratch()
    local options = { run_flags = { "--volume", folder.path .. ":/data" } }
    local other <close> = hh.room({ sandbox = tables.merge(PODMAN, { options = options }), agents = ORACLE })
    has(other:try("oracle", "true").text, "would share the writable mount /data")
  end)
end)

describe("a hosted room's tries", function()
  local function listed(alice)
    return tables.filter(alice:ls(), function(row)
      return row.try
    end)
  end

  it("outlast a sleep and a crash, are listed, and go with `hh rm`", function()
    engines.podman():close()
    local repo <close> = Repos.new()
    local named = ("name = %q, "):format(sandboxes.unique()) -- other specs' rooms share this Podman
    local alice <close> = Owner.new(named .. HOSTED:format("podman", 'image = "hh-base"'))
    local room = alice:open(repo.path)
    local slept = room.seat:try("oracle", "echo slept >one").task
    alice:stop(room)
    assert.same({ slept, "try", false }, { listed(alice)[1].try, listed(alice)[1].state, listed(alice)[1].running })
    alice:hh("clean", "--yes", "podman")
    assert.matches("try " .. slept .. " +[%d.]+ .iB", alice:hh("ls").stdout)

    room = alice:open(repo.path)
    has(assert(room.seat:command("/diff " .. slept)), "+slept")
    local cut = sandboxes.result(room.seat, "/try !echo cut >two; echo begun; sleep 876").tasks[1]
    assert.is_true(cut > slept)
    assert(room.seat:wait("step", function(step)
      return step.kind == "output"
    end, 120))
    assert(room.seat:command("/try !true"))
    wait("a half-made fork", function()
      return #in_podman("hh-try-") > 0 and #listed(alice) == 3
    end, 120)
    Owner.signal(room, "sigkill")
    local known = table.concat(tables.pluck(alice:ls(), "sandbox"), " ")
    for _, name in ipairs(in_podman(room.door.room)) do
      has(known, (name:gsub(".*:", "")))
    end

    room = alice:open(repo.path)
    assert.equal("cut off", room.seat.tries:list()[2].status)
    wait("what it had changed to be counted", function()
      return room.seat.tries:list()[2].files == 1
    end, 120)
    has(assert(room.seat:command("/diff " .. cut)), "+cut")
    assert(room.seat:merge(slept))
    assert(room.seat:merge(cut))
    assert.equal("slept\ncut", sh(room, "cat one two"))
    assert.equal("ok", room.seat:try("oracle", "touch three").status)
    alice:stop(room)
    has(alice:hh("rm", room.door.room).stdout, "fork of try")
    assert.equal(0, alice:hh("rm", "--yes", room.door.room).code)
    assert.same({}, in_podman(room.door.room))
  end)

  it("lose nothing if hh is killed while it forks or merges", function()
    local repo <close> = Repos.new()
    local alice <close> = Owner.new(HOSTED:format("local", ""))
    local room = alice:open(repo.path)
    local try = room.seat:try("oracle", "mkdir many; for n in $(seq 1500); do echo $n >many/$n; done").task
    local workspace = sh(room, "echo mine >mine; pwd")
    local merging <close> = fiber.spawn(room.seat.merge, room.seat, try)
    wait("the merge to begin", function()
      return fs.list(workspace .. "/many")[1]
    end, 60)
    Owner.signal(room, "sigkill")
    merging:ended()

    room = alice:open(repo.path)
    if room.seat.tries:list()[1] then -- or it had just ended
      assert.is_true(assert(room.seat:merge(try)).merged)
    end
    assert.equal("1125750 mine", sh(room, "echo $(cat many/* | awk '{ s += $1 } END { print s }') $(cat mine)"))

    assert(room.seat:command("/try !true"))
    local folders = alice.home.env.XDG_STATE_HOME .. "/hh/local"
    wait("a half-made fork", function()
      return fs.list(folders, "^try%-.*")[1]
    end, 60)
    Owner.signal(room, "sigkill")
    assert.equal(#fs.list(folders), #alice:ls())
    room = alice:open(repo.path)
    wait("only whole forks", function()
      local found, tries = fs.list(folders), room.seat.tries:list()
      return #found == 1 + #tries, ("%d tries, and %s"):format(#tries, table.concat(found, " "))
    end, 60)
  end)

  it("leave no folder that hh was killed too soon to mark", function()
    local bare, marked = paths.state("local", "try-bare"), paths.state("local", "try-marked")
    assert(fs.mkdir(bare) and fs.write(marked .. "/lock", "another room's"))
    require("backends.local").release_fork("hh-try-bare")
    require("backends.local").release_fork("hh-try-marked")
    assert.same({ "try-marked" }, fs.list(paths.state("local"), "^try%-.*"))
    fs.remove(marked)
  end)

  it("lose nothing on a full disk", function()
    local repo <close> = Repos.new()
    local alice <close> = Owner.new(HOSTED:format("local", ""))
    local folders = assert(fs.mkdir(alice.home.env.XDG_STATE_HOME .. "/hh/local"))
    local as_root = uv.getuid() == 0 and {} or { "sudo", "-n" }
    assert(process.output(tables.join(as_root, { "mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", folders })))
    local _ <close> = fiber.defer(function()
      process.run(tables.join(as_root, { "umount", "--lazy", folders }))
    end)
    local room = alice:open(repo.path)
    local try = room.seat:try("oracle", "head -c 600000 /dev/urandom >large; echo small >small").task
    sh(room, "head -c 900000 /dev/urandom >mine")
    process.run({ "sh", "-c", 'cat /dev/zero >"$1"; truncate -s -300K "$1"', "sh", folders .. "/filler" })
    has(room.seat:try("oracle", "true").text, "It has no fork")
    has(select(2, room.seat:merge(try)), "was not merged")
    assert.equal("", sh(room, "ls large small 2>/dev/null || true"))
    assert.same({ try }, tables.pluck(listed(alice), "try"))
    assert.equal(3, #fs.list(folders))
    fs.remove(folders .. "/filler")
    assert.is_true(assert(room.seat:merge(try)).merged)
    assert.equal("600000", sh(room, "wc -c <large"))
    alice:stop(room)
  end)
end)
