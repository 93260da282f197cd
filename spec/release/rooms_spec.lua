-- The work that the last release kept for a room opens in today's hh, and only in the project that it came from.
local Owner = require("spec.support.owner")
local Repos = require("spec.support.repos")
local engines = require("spec.support.engines")
local hh = require("hh")
local process = require("hh.async.process")
local releases = require("spec.release.release")
local sandboxes = require("spec.support.sandboxes")
local tables = require("hh.util.tables")

local release = releases.build(releases.LAST)
local sh, has, lacks = sandboxes.sh, sandboxes.has, sandboxes.lacks

-- Has the release open a room, run these commands and this shell line, and end by a signal.
local function in_release(alice, target, commands, line, signal)
  local argv = { release.program, "host", "--headless", "--json", "--builtin", target }
  local host <close> = assert(process.spawn(argv, { env = alice.home.env }))
  local door = hh.json.decode(host.stdout:line(4096) or error(process.collect(host, {}).stderr))
  local source = [[
    local socket, line = ...
    local seat = hh.connect(socket)
    seat:await(function() return seat.status.state == "ready" end)
    for _, command in ipairs({ select(3, ...) }) do assert(seat:command(command)) end
    assert(seat.sandbox:exec({ "sh", "-ec", line }).code == 0)]]
  release.script(release.program, alice.home, source, tables.join({ door.socket, line }, commands))
  host:kill(signal)
  process.collect(host, {})
end

describe("today's hh, given the last release's", function()
  it("rescue copy, lists it, and restores it in its own project's room alone", function()
    local a <close>, b = Repos.new(), Repos.new()
    local _ <close> = b
    local alice <close> = Owner.new('sandbox = { backend = "local" }')
    local file = alice:configure(('sandbox = { backend = "local", repo = %q }'):format(a.path), "old.lua")
    in_release(alice, file, {}, "echo secret >.env; rm b; git stash -q", "sigterm")
    assert.same({ "sandbox set aside" }, alice:states())

    has(sandboxes.refusal(alice:open(b.path).seat, "/sbx restore"), "set aside no sandbox")
    local room = alice:open(a.path)
    assert(room.seat:command("/sbx restore"))
    assert.equal("secret\n1", sh(room, "cat .env; git stash list | wc -l"))
    alice:stop(room)
    has(alice:hh("clean", "local").stdout, "Kept the rescue copy")
    has(alice:hh("clean", "local", "--yes").stdout, "Removed the rescue copy")
    assert.equal("secret", sh(alice:open(a.path), "cat .env"))
  end)

  it("killed sandbox, takes it over in its own project's room alone", function()
    local a <close>, b = Repos.new(), Repos.new()
    local _ <close> = b
    local alice <close> = Owner.new('name = "dev", sandbox = { backend = "local" }')
    local file = alice:configure(('name = "dev", sandbox = { backend = "local", repo = %q }'):format(a.path), "old.lua")
    in_release(alice, file, {}, "echo secret >.env", "sigkill")
    local room = alice:open(b.path)
    lacks(room, ".env")
    alice:stop(room)
    assert.equal("secret", sh(alice:open(a.path), "cat .env"))
  end)

  it("persist room, resumes it with its allowlist, in its own project alone, and then lets it sleep", function()
    local podman <close> = engines.podman()
    local a <close>, b = Repos.new(), Repos.new()
    local _ <close> = b
    local name = sandboxes.unique()
    local _ <close> = hh.defer(function()
      podman:output({ "podman", "rmi", "--ignore", "localhost/hh-snap:" .. name })
    end)
    local fields = ('name = %q, sandbox = { backend = "podman", image = "hh-base", persist = true, %%s }'):format(name)
    local alice <close> = Owner.new(fields:format(""))
    local file = alice:configure(fields:format(("repo = %q"):format(a.path)), "old.lua")
    in_release(alice, file, { "/egress allow example.org" }, "echo old >.env; echo home >~/note", "sigterm")

    local room = alice:open(b.path)
    lacks(room, ".env")
    alice:stop(room)
    room = alice:open(a.path)
    sh(room, "echo new >>.env")
    has(alice:stop(room), "is asleep")
    room = alice:open(a.path)
    assert.equal("old\nnew\nhome", sh(room, "cat .env ~/note"))
    has(room.seat:command("/egress"), "example.org")
  end)
end)
