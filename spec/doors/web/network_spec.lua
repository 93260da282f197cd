-- Opening the browser door to a network. Each room is in a network namespace of its own, whose one wire leads nowhere.
local Assets = require("hh.doors.web.assets")
local Opened = require("spec.support.opened")
local Viewer = require("spec.support.viewer")
local fiber = require("hh.async.fiber")
local hh = require("hh")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local tables = require("hh.util.tables")

local LAN = "192.0.2.1"
local WIRE = ([[
  PATH=$PATH:/usr/sbin:/sbin
  ip link add near type veth peer name far && ip address add %s/24 dev near &&
    ip link set lo up && ip link set near up && ip link set far up && echo "pid $$." >&2 && exec "$@"
]]):format(LAN)

local function apart(opened, ...)
  return { "unshare", "--map-root-user", "--net", "sh", "-c", WIRE, "sh", paths.program, "host", opened.file, ... }
end

local function on_screen(opened, ...)
  local viewer = Viewer.spawn(apart(opened, ...), { rows = 40, cols = 200, env = opened.project.env })
  table.insert(opened.viewers, viewer)
  return viewer:see("F1 help"), viewer.running.output:match("pid (%d+)%.")
end

-- Whether that address gives a page, in the namespace of that process.
local function serves(pid, url)
  local enter = { "nsenter", "--target", tostring(pid), "--user", "--net", "--preserve-credentials" }
  local result = assert(process.run(tables.join(enter, { "curl", "--silent", "--fail", "--noproxy", "*", url })))
  assert(result.code == 0 or result.code == 7, result.stderr) -- 7: nothing listens there
  return result.code == 0
end

describe("the browser door, on a network", function()
  local DOOR = ("http://%s:4174/"):format(LAN)

  setup(function()
    assert(Assets.load(function() end)) -- nothing can be fetched from inside
  end)

  it("opens after a yes to /invite web lan, and takes the previews along", function()
    local opened <close> = Opened.new('sandbox = { backend = "local" }')
    local alice, pid = on_screen(opened)
    alice:see("is ready"):type("/sbx share 5173\r"):see("http://5173.hh-")
    alice:type("/invite web lan\r"):see("Open the browser door to the network?")
    assert.is_false(serves(pid, DOOR))
    alice:press("f7"):see(DOOR .. "#")
    assert.is_true(serves(pid, DOOR))
    local owner <close> = hh.connect(opened.name)
    local preview = assert(owner:command("/sbx share"))
    assert.matches("^Your own link to port 5173: http://" .. LAN .. ":%d+/%S+$", preview)
    assert.is_true(serves(pid, preview:match("http[^#]+")))
  end)

  it("asks a person before it takes the room file's address, and stays here after a no", function()
    local opened <close> = Opened.new(("web = %q"):format(LAN .. ":4174"))
    local alice, pid = on_screen(opened)
    alice:see("Open the browser door to the network?")
    assert.is_false(serves(pid, DOOR))
    alice:press("f8"):see("stays on this machine")
    assert.same({ false, true }, { serves(pid, DOOR), serves(pid, "http://127.0.0.1:4174/") })
    alice:type("/invite web lan\r"):see("Open the browser door to the network?"):press("f7"):see(DOOR .. "#")
    assert.same({ true, false }, { serves(pid, DOOR), serves(pid, "http://127.0.0.1:4174/") })
  end)

  it("opens for a service at once, with a warning", function()
    local opened <close> = Opened.new()
    local argv = apart(opened, "--headless", "--json", "--web", "0.0.0.0:4174")
    local host <close> = assert(process.spawn(argv, { env = opened.project.env }))
    local function line(stream)
      return (assert(fiber.timeout(30, stream.line, stream, 4096)))
    end
    assert.matches("^" .. DOOR .. "#%x+$", hh.json.decode(line(host.stdout)).web)
    assert.is_true(serves(host.pid, DOOR))
    line(host.stderr)
    assert.matches("open to the network in plain HTTP", line(host.stderr))
    assert.equal(0, opened:stop().code)
  end)
end)
