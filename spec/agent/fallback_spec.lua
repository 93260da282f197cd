-- An agent whose model server is down, in a room that gives it a fallback.
local Model = require("spec.support.model")
local free_port = require("spec.support.free_port")
local heard = require("spec.support.heard")
local hh = require("hh")
local net = require("hh.async.net")
local sandboxes = require("spec.support.sandboxes")
local tables = require("hh.util.tables")
local wait = require("spec.support.wait")

for _, harness in ipairs({ "goose", "simple" }) do
  describe(("an agent with %s that fell back to rehearsal"):format(harness), function()
    local room, port

    local function start(name, options)
      assert(room.house.agents:start(name, tables.merge({ harness = harness }, options)))
      assert(room:grant(name))
    end

    local function await_file(path)
      wait(path, function()
        return room.sandbox:read(path)
      end)
    end

    setup(function()
      port = free_port()
      room = hh.room({ sandbox = { backend = "podman", image = "hh-base" } })
      start("oracle", { host = "127.0.0.1:" .. port, fallback = "rehearsal" })
    end)
    teardown(function()
      room:close()
    end)

    it("runs no plain words, and says how to connect a model", function()
      assert(room.sandbox:write("app.py", "import os\n"))
      for _, words in ipairs({ "rm the unused import in app.py", "$HOME; rm app.py", "rm app.py\n$ ls" }) do
        local result = room:task("oracle", words)
        assert.equal("failed", result.status)
        assert.matches("^Nothing ran, since no model answers at http://127.0.0.1.*ollama pull.*!%$ ls", result.text)
      end
      assert.equal("import os\n", room.sandbox:read("app.py"))
      assert.matches("!%$ COMMAND.*ollama pull", room:ask("oracle", "rm app.py").text)
    end)

    it("runs what follows a dollar sign", function()
      assert.equal("ok", room:task("oracle", "$ touch marked").status)
      await_file("marked")
    end)

    it("changes over to its model at the first task after that answers", function()
      start("late", { host = "127.0.0.1:" .. port, model = "m", fallback = "rehearsal" })
      assert.equal("ok", room:task("late", "$ true").status)
      local model <close> = Model.start({ "No need." })
      local _ <close> = assert(net.listen("127.0.0.1", port, function(stream)
        model:serve(stream)
      end))
      assert.equal("No need.", room:task("late", "touch unwanted").text)
      heard(room, ("I use m at http://127.0.0.1:%d"):format(port))
      sandboxes.lacks(room, "unwanted")
    end)

    it("differs from one that names rehearsal, which runs any task", function()
      start("named", { provider = "rehearsal" })
      assert.equal("ok", room:task("named", "touch bare").status)
      await_file("bare")
    end)
  end)
end
