-- `.sandbox` is the same in a script's own room and on an owner's hh.connect.
local Opened = require("spec.support.opened")
local free_port = require("spec.support.free_port")
local fs = require("hh.util.fs")
local heard = require("spec.support.heard")
local hh = require("hh")
local net = require("hh.async.net")
local sandboxes = require("spec.support.sandboxes")
local wait = require("spec.support.wait")

for _, way in ipairs({ "hh.room", "hh.connect" }) do
  describe("the sandbox of " .. way, function()
    local room, seat, sandbox

    before_each(function()
      room = hh.room({ sandbox = { backend = "local" } })
      seat = way == "hh.room" and room or hh.connect(room.room.name)
      sandbox = seat.sandbox
    end)

    after_each(function()
      seat:close()
      room:close()
    end)

    it("carries any bytes, streams output, and raises for a mistake", function()
      local bytes = ("\0\255\r\n"):rep(1 << 20)
      assert(sandbox:write("deep/file", bytes))
      assert.is_true(sandbox:read("deep/file") == bytes)
      assert.same(
        { code = 3, stdout = "\255", stderr = "" },
        sandbox:exec({ "sh", "-c", "cat; exit 3" }, { stdin = "\255" })
      )
      local count = 0
      assert(sandbox:exec({ "cat", "deep/file" }, {
        on_stdout = function(chunk)
          count = count + #chunk
        end,
      }))
      assert.same({ #bytes, false }, { count, sandbox:facts().accounts })
      for _, verb in ipairs({ "exec", "spawn" }) do
        assert.error_matches(function()
          sandbox[verb](sandbox, "ls -l")
        end, "a list of words")
      end
    end)

    it("keeps the output so far when a command times out", function()
      local result, _, code, so_far = sandbox:exec({ "sh", "-c", "echo out; echo err >&2; sleep 60" }, { timeout = 1 })
      assert.same({ nil, "ETIMEDOUT", { stdout = "out\n", stderr = "err\n" } }, { result, code, so_far })
    end)

    it("spawns a server, waits for its port, and forwards it", function()
      local port = free_port()
      assert.equal("ETIMEDOUT", select(3, sandbox:wait_port(port, 0.1)))
      assert(sandbox:write("page", "served"))
      local server = assert(sandbox:spawn({ "python3", "-m", "http.server", "--bind", "127.0.0.1", tostring(port) }))
      assert(sandbox:wait_port(port))
      local forward = assert(sandbox:forward(port))
      assert.equal("served", hh.http({ url = ("http://127.0.0.1:%d/page"):format(forward.port) }).body)
      forward:close()
      assert.is_nil(net.connect("127.0.0.1", forward.port))
      assert.equal("ETIMEDOUT", select(3, server:wait(0.01)))
      server:close()
      wait("the server to end", function()
        return not sandbox:wait_port(port, 0.1)
      end)
      assert.error_matches(function()
        sandbox:wait_port(70000)
      end, "from 1 to 65535")
    end)

    it("gives a spawned command's result, or why there is none", function()
      local command = assert(sandbox:spawn({ "sh", "-c", "head -c 3000000 /dev/zero; touch drained; exit 2" }))
      wait("its output to be taken unasked", function()
        return sandbox:read("drained")
      end)
      assert.same({ 2, 3000000 }, { command:wait().code, #command:wait().stdout })
      assert.matches("nobody", select(2, sandbox:spawn({ "true" }, { user = "nobody" })))
      command = assert(sandbox:spawn({ "sleep", "60" }))
      assert.is_true(sandbox:stop())
      assert.is_nil(command:wait())
      assert.matches("no sandbox is running", select(2, sandbox:spawn({ "true" })))
    end)
  end)
end

describe("hh.connect to another process's room", function()
  it("takes paths from the script's folder, and runs no command of a guest's", function()
    local opened <close> = Opened.new('sandbox = { backend = "local" }', {
      ["note"] = "mine",
      ["copy.lua"] = [[
        local sandbox = require("hh").connect(...).sandbox
        assert(sandbox:push("note", "pushed") and sandbox:pull("pushed"))
        assert(sandbox:type("echo $((6 * 7))\n") and sandbox:expect("\n42"))]],
    })
    opened:host()
    local bob <close> = hh.connect(opened.name, { name = "bob" })
    heard(bob, "is ready")
    assert.matches("Only the owner's scripts", select(2, bob.sandbox:exec({ "true" })))
    local ran = opened.project:hh({ "run", "copy.lua", opened.name })
    assert.same({ 0, "", "mine" }, { ran.code, ran.stderr, fs.read(opened.project.path .. "/pushed") })
    sandboxes.has(opened:stop().stdout, "The sandbox is set aside")
  end)
end)
