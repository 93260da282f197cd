-- Today's hh opens the last release's snapshots, plugin stores and notes. stored_spec.lua has its rooms.
local Cluster = require("spec.support.cluster")
local Project = require("spec.support.project")
local engines = require("spec.support.engines")
local fs = require("hh.util.fs")
local paths = require("hh.util.paths")
local releases = require("spec.release.release")
local sandboxes = require("spec.support.sandboxes")
local text = require("hh.util.text")

local OLD, NEW = releases.build(releases.LAST).program, paths.program

describe("today's hh, given what the last release stored,", function()
  local podman, project, name

  -- Runs `source` with `name`, and with `room` open on these settings.
  local function script(settings, source)
    return ("local name = ... local room <close> = hh.room({ name = name, %s }) %s"):format(settings, source)
  end

  local function in_room(program, settings, source)
    return (releases.script(program, project, script(settings, source), { name }))
  end

  -- Has the release killed, as by a crash, as soon as a shell condition holds.
  local function crash(settings, source, condition)
    local kill = ("hh.exec({ 'sh', '-c', 'until %s; do sleep 0.01; done; kill -KILL $PPID' })"):format(condition)
    local file = project:write("crash.lua", 'local hh = require("hh") ' .. script(settings, source .. " " .. kill))
    local result = project:run({ OLD, "run", file, name })
    assert.equal(128 + 9, result.code, result.stderr)
  end

  lazy_setup(function()
    podman = engines.podman()
  end)

  before_each(function()
    project, name = Project.new(), sandboxes.unique()
    project.env.XDG_STATE_HOME, project.env.XDG_DATA_HOME = project.path .. "/state", project.path .. "/data"
  end)

  after_each(function()
    local _ <close> = project
    podman:output({ "podman", "rm", "--force", "--ignore", "--time", "0", "hh-" .. name })
    podman:output({ "podman", "rmi", "--ignore", "localhost/hh-snap:" .. name })
  end)

  it("goes on with a plugin's store", function()
    project:write(
      "config/hh/plugins/tally.lua",
      [[return function(plugin)
        plugin:command({ name = "tally", run = function(call)
          plugin.store.words = plugin.store.words or {}
          table.insert(plugin.store.words, call.args[1])
          return table.concat(plugin.store.words, " ")
        end })
      end]]
    )
    in_room(OLD, "", 'assert(room:command("/tally öld"))')
    assert.equal("öld new\n", in_room(NEW, "", 'print((room:command("/tally new")))'))
  end)

  it("loads a container's snapshot, and its tar", function()
    local save = 'assert(room.sandbox:write("note", "old") and room.sandbox:save(name, { tar = "saved.tar" }))'
    in_room(OLD, 'sandbox = { backend = "podman", image = "hh-base" }', save)
    local output = in_room(
      NEW,
      'sandbox = { backend = "podman", snapshot = name }',
      [[
      print(room.sandbox:read("note"))
      assert(room.sandbox:write("note", "new") and room.sandbox:load("saved.tar"))
      print(room.sandbox:read("note"))]]
    )
    assert.equal("old\nold\n", output)
  end)

  it("removes a copy that was never finished", function()
    local pull = [[assert(room.sandbox:exec({ "truncate", "-s", "900M", "big" }))
      hh.spawn(room.command, room, "/sbx pull big")]]
    crash('sandbox = { backend = "local" }', pull, "ls -d .hh-pull-*")
    assert.equal(1, #fs.list(project.path, "^%.hh%-pull%-.*"))
    sandboxes.has(project:hh({ "clean", "local" }).stdout, "Removed the unfinished copy")
    assert.same({}, fs.list(project.path, "^%.hh%-pull%-.*"))
  end)

  it("finds a pushed image, a pod's snapshot, and a pod in a namespace that only a note names #conda", function()
    local cluster <close> = Cluster.start()
    local sandbox = 'sandbox = { backend = "kubernetes", limits = { memory = "256m" }, %s }'
    project:write("room.lua", ("return { %s }"):format(sandbox:format('image = "hh-base"')))
    local pushed = project:run({ OLD, "image", "room.lua", "--push", cluster.registry .. "/prepared:old" })
    assert.equal(0, pushed.code, pushed.stderr)

    local namespace = cluster:namespace("aside")
    local aside = sandbox:format(('image = "hh-base", options = { namespace = %q }'):format(namespace))
    crash(aside, 'assert(room.sandbox:write("note", "old") and room.sandbox:save(name))', "true")
    sandboxes.has(project:hh({ "ls" }).stdout, name)

    local output = in_room(
      NEW,
      sandbox:format('image = "hh-base"'),
      [[
      local ask = { "kubectl", "get", "pod", room.status.name, "--output=jsonpath={.spec.containers[0].image}" }
      print(hh.exec(ask).stdout)
      assert(room.sandbox:load(name))
      print(room.sandbox:read("note"))]]
    )
    assert.equal(text.trim(pushed.stdout) .. "\nold\n", output)
  end)
end)
