-- A sandbox that its backend can only copy, as a pod is, and that is then lost.
local Reviewed = require("spec.support.reviewed")
local bounds = require("spec.support.bounds")
local fs = require("hh.util.fs")
local paths = require("hh.util.paths")
local sandboxes = require("spec.support.sandboxes")
local wait = require("spec.support.wait")

-- The local backend with no sleep, whose snapshots are copies of its folder.
local COPYING = [[
local fs, host, process = require("hh.util.fs"), require("backends.local"), require("hh.async.process")
local store, tables = require("hh.util.paths").data("saved"), require("hh.util.tables")
local function copy(from, to)
  return process.output({ "cp", "-a", from .. "/home", from .. "/workspace", fs.mkdir(to) })
end
local backend = tables.merge(host, {
  start = function(spec, context)
    local instance = host.start(spec, context)
    return (not spec.snapshot or copy(store .. "/" .. spec.snapshot.label, instance.folder)) and instance
  end,
  recover = function() return nil, "it was evicted" end,
  save = function(instance, snapshot) return copy(instance.folder, store .. "/" .. snapshot.label) end,
  forget = function(label) fs.remove(store .. "/" .. label) return true end,
  snapshots = function()
    return tables.map(fs.list(store), function(label) return { label = label, format = 1, created = "noon" } end)
  end,
})
backend.sleep = nil
return backend]]

describe("a sandbox that could not be put away", function()
  it("is still backed up", function()
    local _ <close> = sandboxes.configure("backends/copying.lua", COPYING)
    local clock <close> = bounds.clock()
    local one <close> = Reviewed.open({ sandbox = { backend = "copying", persist = true } })
    local lifecycle, backend = one.house.lifecycle, one.house.broker:current().backend
    local save = backend.save
    one:sh("echo home >~/note")
    function backend.save()
      return nil, "the disk is full"
    end
    sandboxes.has(select(2, lifecycle:stop({})), "could not be kept: the disk is full")
    backend.save = save
    clock:ring(300)
    wait("the backup", function()
      return lifecycle.record:current().snapshot
    end)
  end)
end)

describe("a sandbox that is lost while its room is open", function()
  it("comes back with the homes of its backup, and the workspace of its later checkpoint", function()
    local _ <close> = sandboxes.configure("backends/copying.lua", COPYING)
    local clock <close> = bounds.clock()
    local one <close> = Reviewed.open({ sandbox = { backend = "copying", persist = true } })
    local house = one.house
    one:sh("echo home >~/note; echo early >file; touch removed")
    clock:ring(300)
    wait("the backup", function()
      return house.lifecycle.record:current().snapshot
    end)
    assert(one.handle:task("oracle", "echo late >file; rm removed"))

    local lost = house.broker:current()
    assert(lost.backend.stop(lost.instance))
    lost.link:close()
    wait("its end", function()
      return not house.broker:is_busy()
    end)
    assert(house.lifecycle:launch({ backend = "copying" }))
    assert.equal("home\nlate\nfile", one:sh("cat ~/note file; ls"))
    one:close()
    assert.same({}, fs.list(paths.data("saved")))
  end)
end)
