local Project = require("spec.support.project")
local fiber = require("hh.async.fiber")
local process = require("hh.async.process")
local sandboxes = require("spec.support.sandboxes")

local function run(source)
  local project <close> = Project.new({ ["job.lua"] = 'local hh = require("hh")\n' .. source })
  return project:hh({ "run", "job.lua" })
end

-- Sends a signal once the script has printed a line. Its stdin stays open and silent.
local function interrupt(source, signal)
  local project <close> = Project.new({ ["job.lua"] = 'local hh = require("hh")\n' .. source })
  local script <close> = project:start({ "run", "job.lua" })
  assert.equal("ready", fiber.timeout(120, script.stdout.line, script.stdout, 100))
  script:kill(signal or "sigint")
  local code = assert(fiber.timeout(60, script.wait, script))
  return code, script.stdout:all(1000), script.stderr:all(10000)
end

describe("hh run", function()
  it("runs a script by its #! line, with arguments that look like hh's own", function()
    local project <close> = Project.new({
      ["bin/job"] = '#!/usr/bin/env -S hh run\nprint(require("near"), table.concat(arg, "|"), ...)',
      ["bin/near.lua"] = 'return "found"',
    })
    local result = project:run({ project.path .. "/bin/job", "--help", "a b", "--", "--builtin" })
    assert.equal("found\t--help|a b|--|--builtin\t--help\ta b\t--\t--builtin\n", result.stdout)
  end)

  it("loads nothing for lying in the current folder", function()
    local project <close> = Project.new({ ["bin/job.lua"] = 'require("trap")', ["trap.lua"] = "" })
    assert.matches("module 'trap' not found", project:hh({ "run", "bin/job.lua" }).stderr)
  end)

  it("exits with the script's status", function()
    for source, code in pairs({
      [""] = 0,
      ["return 3"] = 3,
      ["return false"] = 1,
      ["os.exit(true)"] = 0,
      ["os.exit(false)"] = 1,
      ["hh.spawn(os.exit, 4) hh.sleep(600)"] = 4,
      ["while true do pcall(os.exit, 5) end"] = 5,
      ["hh.parallel({ 6 }, os.exit)"] = 6,
      ["x = = 1"] = 1,
    }) do
      assert.equal(code, run(source).code, source)
    end
  end)

  it("prints a traceback of the user's code alone", function()
    local result = run('local function inner()\n error("oops")\nend\nhh.parallel({ 1 }, function()\n inner()\nend)')
    assert.equal(1, result.code)
    assert.matches("^hh: job.lua:3: oops\n.*job.lua:3: in .*job.lua:6: in ", result.stderr)
    assert.not_matches("lua/hh", result.stderr)
  end)

  it("ends at an error in a handler, and does not wait on", function()
    local result =
      run('local room = hh.room()\nroom:on("message", function() error("oops") end)\nroom:say("x") hh.sleep(600)')
    assert.equal(1, result.code)
    assert.matches("job.lua:3: oops", result.stderr)
  end)

  it("reports a broken plugin, and goes on with hh's own unless --builtin leaves it out", function()
    local project <close> = Project.new({
      ["config/hh/plugins/help.lua"] = "return 7",
      ["job.lua"] = 'assert(require("hh").room():command("/who"))',
    })
    local result = project:hh({ "run", "job.lua" })
    assert.equal(0, result.code)
    assert.matches("help.lua must return a function", result.stderr)
    assert.same({ code = 0, stdout = "", stderr = "" }, project:hh({ "--builtin", "run", "job.lua" }))
  end)

  it("blames the script's line for a bad room", function()
    assert.matches('job.lua:2: hh.room: sandbx .* nearest is "sandbox"', run("hh.room({ sandbx = {} })").stderr)
  end)

  for what, source in pairs({
    ["waits"] = "hh.sleep(600)",
    ["loops"] = "while true do end",
    ["loops inside pcall"] = "while true do pcall(function() while true do end end) end",
    ["retries a wait"] = "while true do pcall(hh.sleep, 600) end",
    ["loops in two tasks"] = "hh.parallel({ 1, 2 }, function() while true do end end)",
    ["loops over tasks that never wait"] = "while true do hh.spawn(os.time):join() end",
  }) do
    it(("stops a script that %s on Ctrl-C, and closes its variables"):format(what), function()
      local closing = "local _ <close> = setmetatable({}, { __close = print })\n"
      local code, stdout, stderr = interrupt(closing .. 'print("ready")\n' .. source)
      assert.same({ 130, "" }, { code, stderr })
      assert.matches("^table: ", stdout)
    end)
  end

  it("lets deferred clean-up wait, and use its room, after Ctrl-C", function()
    local code, stdout = interrupt([[
      local room <close> = hh.room({ owner = "alice" })
      local _ <close> = hh.defer(function() hh.sleep(0.01) print((room:command("/who"))) end)
      print("ready") while true do end]])
    assert.same({ 130, "alice: owner, sudo\n" }, { code, stdout })
  end)

  it("stops a script that reads its input", function()
    local code = interrupt(
      'hh.spawn(hh.exec, { "sh", "-c", "sleep 0.2; echo ready >&3" }, { fds = { 1 } })\nhh.sleep(0.05) io.read() print(nil .. 1)',
      "sigterm"
    )
    assert.equal(143, code)
  end)

  it("stops a script that begins to read before the event loop has heard of the signal", function()
    local source = 'local hh = require("hh") print("ready") hh.sleep(0.1) io.read() print(nil .. 1)'
    local project <close> = Project.new({ ["job.lua"] = source })
    local script <close> = project:start({ "run", "job.lua" })
    assert.equal("ready", fiber.timeout(120, script.stdout.line, script.stdout, 100))
    fiber.sleep(0.02)
    script:kill("sigstop") -- as a busy machine holds it up, until its timer is due
    script:kill("sigterm")
    fiber.sleep(0.2)
    script:kill("sigcont")
    assert.equal(143, (fiber.timeout(20, script.wait, script)))
  end)

  describe("leaves no container", function()
    local function containers(name)
      return assert(process.output({ "podman", "ps", "-aq", "--filter", "name=hh-" .. name }))
    end

    local function opening(name)
      return ('hh.room({ name = %q, sandbox = { backend = "podman", image = "hh-base" } })\n'):format(name)
        .. ('assert(hh.exec({ "podman", "container", "exists", "hh-%s" }).code == 0) print("ready")\n'):format(name)
    end

    for ending, code in pairs({ ['error("oops")'] = 1, ["os.exit(7)"] = 7 }) do
      it("after " .. ending, function()
        local name = sandboxes.unique()
        local result = run(opening(name) .. ending)
        assert.same({ code, "ready\n", "" }, { result.code, result.stdout, containers(name) })
      end)
    end

    it("after Ctrl-C in a loop", function()
      local name = sandboxes.unique()
      assert.equal(130, (interrupt(opening(name) .. "while true do end")))
      assert.equal("", containers(name))
    end)
  end)
end)
