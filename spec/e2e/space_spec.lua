-- A sandbox that fills its disk is paused first. A small tmpfs stands for that disk, which the real watcher is on.
local fiber = require("hh.async.fiber")
local heard = require("spec.support.heard")
local hh = require("hh")
local sandboxes = require("spec.support.sandboxes")
local space = require("hh.sandbox.space")
local tables = require("hh.util.tables")
local wait = require("spec.support.wait")

describe("a disk that is nearly full", function()
  it("pauses the sandbox that writes, with room to spare, and not one that does not", function()
    local options = { run_flags = { "--tmpfs", "/small:size=200m" } }
    local room <close> =
      hh.room({ name = sandboxes.unique(), sandbox = { backend = "podman", image = "hh-base", options = options } })
    local sandbox = room.house.broker:current()
    sandboxes.sh(room, "chmod 1777 /small", { user = "root" })
    wait("the real watcher", function()
      return room.sandbox:exec({ "pgrep", "-f", "helper [s]pace / 2147483648" }).code == 0
    end)
    local usual = tables.merge(space)
    local _ <close> = fiber.defer(function()
      space.RESERVE_BYTES, space.SEARCH_SECONDS = usual.RESERVE_BYTES, usual.SEARCH_SECONDS
    end)
    space.RESERVE_BYTES, space.SEARCH_SECONDS = 100 << 20, 60
    local _ <close> = fiber.spawn(space.watch, sandbox, "/small")
    wait("both watchers to sleep", function()
      return room.sandbox:exec({ "pgrep", "-c", "-r", "S", "-f", "helper [s]pace /" }).stdout == "2\n"
    end)

    -- No search finds a file that has no name, so this is as if another sandbox wrote.
    local other = "exec 3>/small/other; rm /small/other; fallocate -l 105M /dev/fd/3; sleep 900"
    local _ <close> = assert(room.sandbox:spawn({ "sh", "-c", other }))
    heard(room, "though the sandbox writes little")
    assert.is_nil(room.status.paused)

    local _ <close> = assert(room.sandbox:spawn({ "sh", "-c", "fallocate -l 55M /small/log" }))
    heard(room, "the sandbox is writing, most of all to /small/log. hh has paused it.")
    assert.is_true(room.status.paused)
    assert(room:command("/sbx resume"))
    assert.equal("", sandboxes.sh(room, "rm /small/log; ls /small"))
  end)
end)
