-- The last release's config/examples/ run unchanged in today's hh.
local Model = require("spec.support.model")
local Project = require("spec.support.project")
local engines = require("spec.support.engines")
local examples = require("spec.support.examples")
local hh = require("hh")
local paths = require("hh.util.paths")
local releases = require("spec.release.release")
local sandboxes = require("spec.support.sandboxes")

local release = releases.build(releases.LAST)

describe("the release's example", function()
  lazy_setup(engines.podman)

  examples(release.root .. "/config/examples")

  it("tour shows a refusal, a task and a revoke", function()
    local project <close> = Project.new()
    local result = project:run({ release.root .. "/config/examples/tour.lua" })
    assert.same({ 0, "" }, { result.code, result.stderr })
    assert.matches("does not exist.*holds: hello from oracle in hh%-run%-%x+.*still there", result.stdout)
  end)

  it("three-tries starts each try from the snapshot, and leaves no snapshot", function()
    local project <close> = Project.new()
    local model <close> = Model.start(function(request)
      local messages = request.body.messages
      return messages[#messages].role == "tool" and "Done." or { shell = "echo try >>/workspace/log" }
    end)
    local script = release.root .. "/config/examples/three-tries.lua"
    local argv = { script, "echo base >log", "add a line", 'test "$(xargs <log)" = "base try"' }
    local result = project:run(argv, { OLLAMA_HOST = model.host })
    assert.equal(0, result.code, result.stderr)
    assert.equal(3, select(2, result.stdout:gsub("Try %d: ok, and the check passes.", "")))
    local label = assert(result.stdout:match("Saved (%S+)%."))
    local room <close> = hh.room()
    assert.not_matches(label, assert(room:command("/sbx snaps")), 1, true)
  end)

  -- Opens a room file under a name of its own, and gives what `use` prints.
  local function with_room(name, use)
    local project <close> = Project.new()
    local source = [[
      local path, name = ...
      local file = dofile(path)
      file.name, file.owner = name, "alice"
      local room <close> = hh.room(file) ]]
    local arguments = { ("%s/config/examples/%s.lua"):format(release.root, name), sandboxes.unique() }
    return (release.script(paths.program, project, source .. use, arguments))
  end

  it("team gives a right to an agent, and none to a person without a key", function()
    local output = with_room("team", 'assert(room:join("bob") and room:grant("oracle")) print(room:grant("bob"))')
    assert.matches("^nil\t.*only people with a key", output)
  end)

  it("workshop gives a learner the exercise", function()
    local use = [[
      assert(room:join("bob"))
      local wait = "until cat /home/bob/exercise/README; do sleep 0.2; done"
      print(assert(room.sandbox:exec({ "sh", "-c", wait }, { user = "root", timeout = 60 })).stdout)]]
    assert.matches("^Make greet%.sh print", with_room("workshop", use))
  end)

  it("evaluate judges a task", function()
    local model <close> = Model.start({ { shell = "echo 4 >sum" }, "Done." })
    local project <close> = Project.new({
      ["config/hh/models.toml"] = ('[able]\nmodel = "m"\nhost = "%s"\n'):format(model.host),
      ["suite.lua"] = [[return { sandbox = { backend = "podman", image = "hh-base" }, profiles = { "able" },
        tasks = { { name = "sum", prompt = "Add.", check = "grep 4 sum" } } }]],
    })
    local result = project:hh({ "run", release.root .. "/config/examples/evaluate.lua", "suite.lua", "out.jsonl" })
    assert.equal(0, result.code, result.stderr)
    sandboxes.has(result.stderr, "sum, able: passed")
    sandboxes.has(project:read("out.jsonl"), "+4")
  end)

  it("bubblewrap gives a shell and a Goose task, away from the host's files", function()
    local project <close> =
      Project.new({ ["config/hh/backends/bubblewrap.lua"] = release.read("config/examples/bubblewrap.lua") })
    local source = [[
      local room <close> = hh.room({
        sandbox = { backend = "bubblewrap" },
        agents = { oracle = { provider = "rehearsal", drive = true } },
      })
      print(room:task("oracle", "echo sum$((40 + 2)) >note").status)
      assert(room:type("cat note\n"))
      print(assert(room:expect("sum42")), room.sandbox:exec({ "test", "-e", ... }).code)]]
    assert.equal("ok\nsum42\t1\n", (release.script(paths.program, project, source, { project.path })))
  end)
end)
