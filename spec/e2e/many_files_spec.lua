-- A task that makes 15,000 files, in a room with a journal and a durable history, seen by a script over its socket.
local House = require("hh.house")
local config = require("hh.config.room")
local control = require("hh.doors.control")
local fs = require("hh.util.fs")
local hh = require("hh")
local loop = require("spec.support.loop")
local paths = require("hh.util.paths")
local sandboxes = require("spec.support.sandboxes")

local MAKE = "mkdir made; cd made; seq 15000 | split -l 1 -a 4; touch a.pyc"
local HARNESS = [[
return {
  run = function(work)
    return assert(work.exec({ "sh", "-ec", work.text })).code == 0 and "ok" or "failed", "Done."
  end,
}]]

describe("a task that makes 15,000 files", function()
  it("is counted, shown and undone, and never holds the event loop", function()
    assert(fs.write(paths.config("harness/shell.lua"), HARNESS))
    local file = { name = sandboxes.unique(), owner = "alice", sandbox = { backend = "local" } }
    file.agents = { oracle = { provider = "rehearsal", harness = "shell", drive = true, timeout = 600 } }
    local house <close> = assert(House.open(assert(config.from_table(file, "/", "the room")), { hosted = true }))
    assert(control.open(house))
    assert(house:start())
    local owner <close> = assert(hh.connect(house.doors.control.socket))
    sandboxes.sh(owner, "echo '*.pyc' >.gitignore")

    local _ <close> = loop.watch(1 / 15)
    local result = owner:task("oracle", MAKE)
    assert.same({ "ok", "made/xaaaa" }, { result.status, result.files[1] })
    assert.equal("15000 files, +15000 −0", assert(owner.changes:of(result.task)).counts)
    local whole = assert(owner:command("/diff"))
    assert.matches("15000 files, %+15000 −0\n.*\n%+1\n.*Not shown: %d+ more files\n$", whole)
    assert.is_true(owner.changes:diff(result.task) == assert(owner.changes:diff(result.task, { "made" })))
    assert.matches("Deleted: made/xaaaa, .* and 14980 more", assert(owner:undo(result.task, "yes")).text)
    assert.equal("a.pyc", sandboxes.sh(owner, "ls made"))
    house:close(true)
  end)
end)
