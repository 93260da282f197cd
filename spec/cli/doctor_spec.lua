local Model = require("spec.support.model")
local Site = require("spec.support.site")
local engines = require("spec.support.engines")
local frame = require("hh.core.frame")
local fs = require("hh.util.fs")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local shell = require("spec.support.shell")
local tables = require("hh.util.tables")

describe("hh doctor", function()
  local server, closed

  setup(function()
    server = Model.start()
    local gone = Model.start()
    closed = gone.host
    gone:close()
  end)

  teardown(function()
    server:close()
  end)

  -- On a machine with no engine and an empty home, which then gets `files` in its config folder.
  local function doctor(files, ...)
    local home <close> = shell.home({ "curl" })
    for name, content in pairs(files) do
      assert(fs.write(home.path .. "/.config/hh/" .. name, content))
    end
    local env = tables.merge(home.env, { OLLAMA_HOST = closed })
    local result = assert(process.run({ paths.program, "doctor", ... }, { env = env, timeout = 60 }))
    assert.equal("", result.stderr)
    assert.is_false(fs.exists(home.path .. "/.cache"))
    return result.stdout, result.code
  end

  local function with_agent(fields)
    return { ["room.lua"] = ("return { agents = { oracle = { %s } } }"):format(fields) }
  end

  it("fails for a missing engine that the room uses, and gives the commands that mend things", function()
    local output, code = doctor({})
    assert.equal(1, code)
    assert.matches("\nFAIL +podman +not installed\n +fix: /[^\n]+/tools/ensure%-podman%.sh\n", output)
    assert.matches("\nwarn +goose [^\n]+\n +fix: /[^\n]+/tools/fetch%-goose%.sh\n", output)
    assert.matches(
      "\nwarn +model of oracle +Cannot reach [^\n]+rehearsal%.\n +fix: /[^\n]+/bootstrap%-ai%.sh\n",
      output
    )
    assert.matches("\n1 problem to mend%.\n$", output)
  end)

  it("says that a rootless Podman 5 needs passt, which an older one does not", function()
    local function said(network)
      local host = { security = { rootless = true }, idMappings = {}, rootlessNetworkCmd = network }
      local info = frame.encode({ host = host, store = { graphDriverName = "overlay" }, version = { Version = "5" } })
      local backend = [[local podman = require("backends.podman")
        function podman.engine.argv() return { "/bin/echo", %q } end
        return podman]]
      return (doctor({ ["backends/podman.lua"] = backend:format(info) }))
    end
    assert.matches("needs passt\n +fix: [^\n]+/ensure%-podman%.sh\n", said("pasta"))
    assert.matches("5, rootless", said(nil))
    assert.not_matches("passt", said(nil))
    assert.matches("\npasst ", fs.read(paths.shipped("tools/packages/podman")))
  end)

  it("passes when what is missing is of no use to the room", function()
    local output, code = doctor(with_agent(("host = %q, model = 'm'"):format(server.host)))
    assert.equal(0, code, output)
    assert.matches("\n%- +podman +not installed\n", output)
    assert.matches("\nok +model of oracle +m, at http://127%.0%.0%.1:%d+\n", output)
  end)

  it("fails for a model that the server lacks, a dead server and a missing key", function()
    for fields, expected in pairs({
      [("host = %q, model = 'llama3.2'"):format(server.host)] = "ollama pull llama3.2",
      [("host = %q"):format(closed)] = "Cannot reach the model server",
      ["provider = 'openai'"] = "OPENAI_API_KEY",
    }) do
      local output, code = doctor(with_agent(fields))
      assert.equal(1, code, output)
      assert.matches(expected, output, 1, true)
    end
  end)

  it("warns of a context that is too small, with the cure for its cause", function()
    local function said(loaded, trained, fields)
      local info = { ["general.architecture"] = "llama", ["llama.context_length"] = trained }
      local ollama <close> = Site.open({
        ["/v1/models"] = '{"data":[{"id":"m:latest"}]}',
        ["/api/ps"] = frame.encode({ models = { { name = loaded and "m:latest", context_length = loaded } } }),
        ["/api/show"] = frame.encode({ details = trained and { family = "llama" }, model_info = info }),
      })
      local output, code = doctor(with_agent(("host = %q, model = 'm', %s"):format(ollama.address, fields or "")))
      assert.equal(0, code, output)
      return output
    end
    assert.matches("\nok [^\n]+ context is 32768 ", said(4096, 131072))
    assert.matches("\nwarn [^\n]+ context is 8192 [^\n]+\n +fix: choose a model", said(nil, 8192))
    assert.matches("\nwarn [^\n]+ context is 2048 [^\n]+\n +fix: raise", said(nil, 32768, "context = 2048"))
    assert.matches("\nwarn [^\n]+ lacks Ollama's own API", said())
  end)

  it("lists overrides, names a broken one's line, and ignores them with --builtin", function()
    local files = {
      ["room.lua"] = "return {}",
      ["harness/goose.lua"] = "return {}",
      ["plugins/dice.lua"] = "return function() end",
      ["plugins/broken.lua"] = "\nreturn (",
    }
    local output, code = doctor(files)
    assert.equal(1, code)
    assert.matches("\nok +overrides [^\n]+/harness/goose%.lua replaces hh's own\n", output)
    assert.matches("\nok +overrides [^\n]+/plugins/dice%.lua is added\n", output)
    assert.matches("\nFAIL +overrides [^\n]+broken%.lua:2: ", output)
    assert.matches("\nok +overrides +none in use", (doctor(files, "--builtin")))
  end)

  it("shows a backend's own findings, and goes on after one that raises", function()
    local backend = "return { start = print, exec = print, stop = print, networks = { 'open' }, doctor = %s }"
    local output, code = doctor({
      ["room.lua"] = "return { sandbox = { backend = 'jail' } }",
      ["backends/jail.lua"] = backend:format(
        "function() return { { ok = false, text = 'no bars', cure = 'buy bars' } } end"
      ),
      ["backends/buggy.lua"] = backend:format("function() error('oops') end"),
    })
    assert.equal(1, code)
    assert.matches("\nFAIL +jail +no bars\n +fix: buy bars\n", output)
    assert.matches("\n%- +buggy [^\n]+oops\n", output)
  end)

  it("still checks the machine when the room file is broken", function()
    local output, code = doctor({ ["room.lua"] = "return { sandbx = {} }" })
    assert.equal(1, code)
    assert.matches("^FAIL +room [^\n]+sandbx", output)
    assert.matches("podman +not installed", output)
  end)

  describe("on a real engine", function()
    local function findings(engine, env)
      local script = [[
        local backend = require("backends." .. ...)
        local found = backend.doctor(backend)
        print(require("hh.core.frame").encode(found))]]
      local output = assert(process.succeeded(engine:script(script, { engine.name }, { env = env })))
      return frame.decode(output)
    end

    it("knows rootless Podman, and says that limits hold only if a container gets them", function()
      local engine <close> = engines.rootless()
      local found = findings(engine)
      assert.matches("^%d[%d.]+%S*, rootless, overlay storage$", found[1].text)
      local read = "cat /sys/fs/cgroup/pids.max /sys/fs/cgroup/pids/pids.max 2>/dev/null; true"
      local limit = engine:output(
        tables.join(
          { "podman", "run", "--rm", "--runtime=runc", "--network=none" },
          { "--pids-limit=77", engines.IMAGE, "sh", "-c", read }
        )
      )
      assert.equal(limit ~= "77\n", found[#found].text:find("not enforced.*pids") ~= nil)
    end)

    it("tells a Docker that answers from one that is down and one that is closed to the user", function()
      local engine <close> = engines.docker()
      local found = findings(engine)
      assert.is_true(found[1].ok)
      assert.matches("^%d+%.%d+.* storage$", found[1].text)
      assert.matches(
        "systemctl start docker",
        findings(engine, { DOCKER_HOST = engine.env.DOCKER_HOST .. ".none" })[1].cure
      )

      local user <close> = engines.rootless()
      local bin <close> = fs.scratch()
      local locked <close> = fs.scratch()
      user.name = "docker"
      engine:output({
        "sh",
        "-c",
        'cp "$(command -v docker)" "$0" && chmod a+rx "$0" && chmod 0 "$1"',
        bin.path,
        locked.path,
      })
      local env = { PATH = bin.path, DOCKER_HOST = "unix://" .. locked.path .. "/docker.sock" }
      assert.matches("usermod -aG docker", findings(user, env)[1].cure, 1, true)
    end)
  end)
end)
