-- What a backend's forks must do, as a part of the conformance spec. `it_has` gives its `backend`, `name` and `room`.
local Captures = require("hh.sandbox.captures")
local fiber = require("hh.async.fiber")
local process = require("hh.async.process")
local sandboxes = require("spec.support.sandboxes")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local TREE = [[find kit -printf '%y %m %U %p %l\n' | sort; find kit -type f | sort | xargs cksum]]
local KIT = [[
mkdir -p kit/moved/deep kit/left kit/right kit/was-folder kit/gone && cd kit && echo 1 >moved/deep/a && echo 2 >edited
echo 3 >removed && echo 4 >was-file && echo 5 >was-folder/b && echo left >left/same && echo right >right/same
echo 6 >gone/c && ln -s left link && head -c 3000 /dev/urandom >binary && echo 7 >tool]]
local EDITS = [[
cd kit && mv moved renamed && echo more >>edited && rm -r removed gone was-file was-folder link && chmod 755 tool
mkdir was-file link && echo 8 >was-file/d && echo 9 >was-folder && echo 10 >link/e
mv left swap && mv right left && mv swap right && ln -s nowhere dangling && ln edited twin && mkdir empty]]

local function inside(sandbox, line, options)
  return text.trim(assert(process.succeeded(sandbox:exec({ "sh", "-ec", line }, options))))
end

return function(it_has, it, assert)
  local backend, sh, made = it_has.backend, sandboxes.sh, 0
  local function new_fork()
    made = made + 1
    local fork = it_has.room.house.forks:add(1000 + made)
    local hold = assert(fork:hold())
    return setmetatable({ fork = fork, sandbox = hold.sandbox, hold = hold }, {
      __close = function()
        hold.close()
        assert(fork:delete())
      end,
    })
  end
  local function listed()
    return tables.filter(assert(it_has.room.house.broker:current().backend.instances()), function(instance)
      return instance.room == it_has.room.room.name
    end)
  end

  if not backend.fork_base then
    return it("refuses to fork, and says so", function()
      sandboxes.has(it_has.room.house.forks:refusal(), ("the %s backend cannot fork"):format(it_has.name))
    end)
  end

  it("forks the files as they are, each time, while the room's programs run on", function()
    local room = it_has.room
    sh(room, KIT)
    local counter <close> = room.sandbox:spawn({ "sh", "-c", "while :; do echo x >>kit.log; sleep 0.05; done" })
    local first <close> = new_fork()
    local before = sh(room, TREE)
    assert.equal(before, inside(first.sandbox, TREE))
    sh(room, EDITS)
    local second <close> = new_fork()
    assert.equal(sh(room, TREE), inside(second.sandbox, TREE))
    assert.equal(before, inside(first.sandbox, TREE))
    assert.equal("ETIMEDOUT", select(3, counter:wait(0.1)))
    inside(second.sandbox, "echo mine >only-here")
    sandboxes.lacks(room, "only-here")
    inside(first.sandbox, "test ! -e only-here")
    if backend.accounts then
      inside(second.sandbox, "chmod 644 kit/tool && sudo -n true", { member = "alice" })
      inside(second.sandbox, "! grep -qs 'kit[.]log' /proc/[0-9]*/cmdline")
      assert.equal(sh(room, "id", { member = "alice" }), inside(second.sandbox, "id", { member = "alice" }))
    end
  end)

  it("keeps a fork's files while it is stopped, and leaves nothing of one that is deleted", function()
    do
      local one <close> = new_fork()
      inside(one.sandbox, "echo work >kept")
      one.hold.close()
      one.fork:stop()
      for _, instance in ipairs(listed()) do
        assert.is_falsy(instance.name == one.fork.kept.listed and instance.running)
      end
      local again <close> = assert(one.fork:hold())
      assert.equal("work", inside(again.sandbox, "cat kept"))
    end
    assert.equal(1, #listed())
  end)

  it("leaves nothing of a fork that is called off", function()
    for _, seconds in ipairs({ 0, 0.3, 0.8 }) do
      local fork = it_has.room.house.forks:add(999)
      local hold <close> = fiber.timeout(seconds, fork.hold, fork) -- luacheck: ignore
      assert(fork:delete())
    end
    assert.equal(1, #listed())
  end)

  if backend.accounts then
    it("forks what root has installed and removed, also after more than its base can follow", function()
      local room, root = it_has.room, { user = "root" }
      local install = "head -c %d /dev/urandom >/usr/local/bulk; rm /etc/debian_version; cksum /usr/local/bulk"
      local sum = sh(room, install:format(Captures.LIMITS.renew + 1), root)
      local one <close> = new_fork()
      assert.equal(sum, inside(one.sandbox, "test ! -e /etc/debian_version; cksum /usr/local/bulk"))
      sh(room, "rm /usr/local/bulk", root)
    end)

    it("gives a fork the room's network, and sudo rules that follow the room's", function()
      local room = it_has.room
      local one <close> = new_fork()
      local network = 'grep -l . /sys/class/net/*/carrier 2>/dev/null || :; echo "$http_proxy"'
      assert.equal(sh(room, network), inside(one.sandbox, network))
      local function can_sudo()
        return one.sandbox:exec({ "sudo", "-n", "true" }, { member = "oracle" }).code == 0
      end
      assert(room:command("/sudo oracle"))
      assert.is_true(can_sudo())
      assert(room:command("/unsudo oracle"))
      assert.is_false(can_sudo())
    end)
  end
end
