-- What the release stored opens with today's hh.
local Model = require("spec.support.model")
local Project = require("spec.support.project")
local engines = require("spec.support.engines")
local fs = require("hh.util.fs")
local json = require("hh").json
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local release = require("spec.release.release").build("9ba47bc")
local sandboxes = require("spec.support.sandboxes")
local tables = require("hh.util.tables")

local OLD, NEW = release.program, paths.program

-- Opens the room `name`, with an agent, on a sandbox with these fields.
local ROOM = [[
local name, fields = ...
local room <close> = hh.room({
  name = name,
  owner = "alice",
  sandbox = hh.json.decode(fields),
  agents = { oracle = { provider = "rehearsal", drive = true } },
})
local function work(line)
  local task = room:task("oracle", line)
  assert(task.status == "ok", task.text)
end
local function show(line)
  io.write(assert(room.sandbox:exec({ "sh", "-ec", line })).stdout):flush()
end
]]

describe("today's hh, given what the release stored,", function()
  local podman, project, name

  local function in_room(program, sandbox, source)
    return (release.script(program, project, ROOM .. source, { name, json.encode(sandbox) }))
  end

  local function start(argv)
    local running = assert(process.spawn(argv, { cwd = project.path, env = project.env }))
    return running, running.stdout:line(4096) or error(process.collect(running, {}).stderr)
  end

  local function host(program, ...)
    local running, line = start({ program, "host", "--headless", "--json", "--listen", "127.0.0.1:0", ... })
    return running, json.decode(line)
  end

  local function stop(running)
    running:kill("sigterm")
    running:wait()
  end

  lazy_setup(function()
    podman = engines.podman()
  end)

  before_each(function()
    project, name = Project.new(), sandboxes.unique()
    project.env.XDG_STATE_HOME = project.path .. "/state"
  end)

  after_each(function()
    local _ <close> = project
    project:hh({ "rm", "--yes", name })
    podman:output({ "podman", "rm", "--force", "--ignore", "--time", "0", "hh-" .. name })
    podman:output({ "podman", "rmi", "--ignore", "localhost/hh-snap:" .. name })
  end)

  it("loads a snapshot and its tar, in which an agent still owns its files", function()
    local save = 'work("echo old >note") assert(room.sandbox:save(name, { tar = "saved.tar" }))'
    in_room(OLD, { backend = "podman", image = "hh-base" }, save)
    local output = in_room(
      NEW,
      { backend = "podman", snapshot = name },
      [[
      assert(room:command("/sbx snaps"):find(name, 1, true))
      work("echo new >>note")
      show("stat -c %U note; chmod +x note && cat note")
      assert(room:command("/sbx stop"))
      assert(room:command("/sbx forget " .. name))
      assert(room.sandbox:load("saved.tar"))
      show("cat note")]]
    )
    assert.equal("oracle\nold\nnew\nold\n", output)
  end)

  it("resumes a persist room without a second set-up, and keeps it again", function()
    local sandbox = { backend = "podman", image = "hh-base", persist = true, setup = { "echo set up >>log" } }
    in_room(OLD, sandbox, 'show("echo old >>log")')
    in_room(NEW, sandbox, 'work("chmod +x log && echo new >>log")')
    assert.equal("set up\nold\nnew\n", in_room(NEW, sandbox, 'show("cat log")'))
  end)

  for _, sandbox in ipairs({ { backend = "podman", image = "hh-base", network = "none" }, { backend = "local" } }) do
    it(("lists and takes over a %s sandbox that SIGKILL left"):format(sandbox.backend), function()
      local source = 'local hh = require("hh") ' .. ROOM .. 'show("echo old | tee note") hh.sleep(600)'
      local doomed <close> = start({ OLD, "run", project:write("doomed.lua", source), name, json.encode(sandbox) })
      doomed:kill("sigkill")
      doomed:wait()
      sandboxes.has(project:hh({ "ls" }).stdout, name)

      local reopened = { backend = sandbox.backend, image = sandbox.image }
      local output = in_room(NEW, reopened, 'work("echo new >>note") show("cat note") print(room.status.network)')
      assert.equal(("old\nnew\n%s\n"):format(sandbox.network or "open"), output)
      assert.not_matches(name, project:hh({ "ls" }).stdout, 1, true)
    end)
  end

  it("keeps the host key, so that an old invite lets in a guest of either version", function()
    project:write("room.lua", ("return { name = %q }"):format(name))
    local old <close>, before = host(OLD, "room.lua")
    stop(old)
    local new <close>, after = host(NEW, "room.lua")
    assert.equal(before.fingerprint, after.fingerprint)

    local invite = before.invite:gsub("%d+$", after.port)
    local guest = [[
      local invite, password, name = ...
      local seat <close> = hh.connect(invite, { name = name, password = password })
      print(assert(seat:command("/who")))]]
    assert.matches("bob", (release.script(NEW, project, guest, { invite, after.password, "bob" })))
    assert.matches("carol", (release.script(OLD, project, guest, { invite, after.password, "carol" })))
    stop(new)
  end)

  it("checks and opens the files of hh init", function()
    assert.equal(0, project:run({ OLD, "init", "study" }).code)
    local checked = project:hh({ "check", "study/room.lua", "study/policy.lua", "study/models.toml" })
    assert.same({ 0, "" }, { checked.code, checked.stderr })

    -- The name, the image and the model's address are the only edits: the defaults are not this spec's to use.
    local file = project:read("study/room.lua"):gsub('%-%- name = "study"', 'name = "' .. name .. '"')
    project:write("study/room.lua", (file:gsub("%-%- image = ", "image = ")))
    local model <close> = Model.start({ { shell = "echo done >note" }, "Done." })
    local source = [[
      local room <close> = hh.room("study/room.lua")
      local bob = assert(room:join("bob"))
      assert(not bob:command("/grant oracle"))
      assert(room:grant("oracle"))
      print(room:task("oracle", "write a note").status, room.sandbox:read("note"))
      print(room:command("/why"), room:command("/ai models"))]]
    local output = release.script(NEW, project, source, {}, { OLLAMA_HOST = model.host })
    assert.matches("^ok\tdone\n.*study/policy%.lua:%d+.*claude", output)
  end)

  -- hh never reads a record. Users' programs do, and they know the release's lines.
  it("records beside an old record, with every event and field that it had", function()
    local source = [[
      local room <close> = hh.room({
        owner = "alice",
        record = "records",
        sandbox = { backend = "local" },
        agents = { oracle = { provider = "rehearsal" } },
      })
      local bob = assert(room:join("bob"))
      bob:say("hello")
      assert(room:grant("oracle", "10m"))
      assert(room:task("oracle", "echo hello").status == "ok")
      assert(room:revoke("oracle"))
      assert(room:command("/egress allow example.org"))
      assert(room:type("echo sum$((40 + 2))\n"))
      assert(room:expect("sum42"))
      bob:close()]]
    local function record(program)
      local earlier = fs.list(project.path .. "/records", "(.*)%.jsonl$")
      release.script(program, project, source)
      local stem = tables.without(fs.list(project.path .. "/records", "(.*)%.jsonl$"), earlier[1])[1]
      local log, cast = project:read("records/" .. stem .. ".jsonl"), project:read("records/" .. stem .. ".cast")
      local fields = {}
      for line in log:gmatch("[^\n]+") do
        local entry = json.decode(line)
        for key, value in pairs(entry) do
          fields[("%s.%s: %s"):format(entry.event, key, type(value))] = true
        end
      end
      local versions = { json.decode(log:match("[^\n]+")).version, json.decode(cast:match("[^\n]+")).version }
      return { stem = stem, log = log, fields = fields, versions = versions }
    end

    local old, new = record(OLD), record(NEW)
    assert.is_true(old.fields["done.status: string"])
    assert.same(old.versions, new.versions)
    assert.same(tables.merge(old.fields, new.fields), new.fields)
    assert.equal(old.log, project:read("records/" .. old.stem .. ".jsonl"))
  end)
end)
