local Project = require("spec.support.project")
local fs = require("hh.util.fs")
local hh = require("hh")
local paths = require("hh.util.paths")
local tables = require("hh.util.tables")

describe("hh init", function()
  it("writes files that pass the check, and overwrites nothing", function()
    local project <close> = Project.new({ ["config/hh/policy.lua"] = "return {} -- mine" })
    assert.matches("Wrote .*room.lua\nKept .*policy.lua\nWrote .*models.toml\n", project:hh({ "init" }).stdout)
    assert.equal("return {} -- mine", project:read("config/hh/policy.lua"))
    local checked = project:hh({ "check" })
    assert.equal(0, checked.code, checked.stderr)
    assert.matches("config/hh/room.lua: ok.*policy.lua: ok.*models.toml: ok", checked.stdout)
    assert.same({ paths.shipped("lua") }, hh.json.decode(project:read("config/hh/.luarc.json"))["workspace.library"])
  end)

  it("makes a folder whose room uses the policy and the profiles beside it", function()
    local project <close> = Project.new()
    assert.equal(0, project:hh({ "init", "new/study/" }).code)
    project:write("new/study/policy.lua", "return 1")
    project:write("new/study/models.toml", "oops")
    assert.matches("policy.lua must return.*models.toml:1:", project:hh({ "check", "new/study/room.lua" }).stderr)
  end)
end)

describe("hh check", function()
  it("passes all that hh ships", function()
    local project <close> = Project.new()
    local files = { "room.lua", "policy.lua", "models.toml", "sandbox-tools.json" }
    for _, name in ipairs(fs.list(paths.shipped("config/examples"), ".*%.lua$")) do
      table.insert(files, "examples/" .. name)
    end
    local result = project:hh(tables.join(
      { "check" },
      tables.map(files, function(name)
        return paths.shipped("config/" .. name)
      end)
    ))
    assert.same({ 0, "" }, { result.code, result.stderr })
  end)

  for _, case in ipairs({
    {
      'return { sandbox = { bakend = "podman" } }',
      'sandbox.bakend is not a known key; the nearest is "backend"',
    },
    { 'return { capacity = "9" }', 'capacity must be a whole number from 1 to 1000, not "9"' },
    { "return { sandbox = { backend = podman } }", "room.lua:1: podman is not defined" },
    { 'return { sandbox = { allow = { "a.org", nil, "b.org" } } }', "sandbox.allow[2] is nil" },
    {
      'return { sandbox = { setup = { { "id", usr = "root" } } } }',
      "sandbox.setup[1].usr is not a known key",
    },
    { 'return { sandbox = { setup = { { "sleep", 1 } } } }', "sandbox.setup[1][2] must be a string" },
    { 'return { sandbox = { backend = "local", network = "none" } }', "can enforce only open" },
    { 'return { sandbox = { backend = "local", options = { a = 1 } } }', "the local backend takes none" },
    { "return { sandbox = { options = { a = 1 } } }", "sandbox.options needs sandbox.backend" },
    {
      'return { sandbox = { backend = "podman", options = { run_flag = {} } } }',
      'sandbox.options: podman: run_flag is not a known key; the nearest is "run_flags"',
    },
    { 'return { sandbox = { backend = "docker", options = { engine_flags = "-D" } } }', "engine_flags must be a list" },
    { 'return { sandbox = { files = { a = "gone" } } }', "/gone, which does not exist" },
    { 'return { agents = { a = { profile = "qwn" } } }', 'agents.a: models.toml has no profile "qwn"' },
    { 'return { agents = { a = { profile = "openai" } } }', "agents.a: the variable OPENAI_API_KEY" },
    {
      "return { members = { bob = {} }, agents = { Bob = {} } }",
      "agents.Bob looks too much like members.bob",
    },
    { 'return { commands = { hi = { summary = "x" } } }', "commands.hi needs a function `run`" },
    { "return { on = { joined = print } }", "Did you mean join?" },
    { "return { start = print, stop = print }", "its table has no `exec`", "backends/mine.lua" },
    { "return { version = 2 }", "needs a newer hh" },
    { "local room = {}", "must return a table, but returns nothing" },
    { "return { jion = function() end }", 'there is no hook "jion"; the nearest is "join"' },
    { 'return function(plugin)\nplugin:on("jion", print) end', 'room.lua:2: there is no event "jion"' },
    {
      '{ "version": 1, "packages": ["a b"] }',
      'packages[1] must be a package name, not "a b"',
      "tools.json",
    },
    { '{ "version": 1, "packages": { "git": true } }', "packages.git is in a list", "tools.json" },
    { 'version = "1"', 'version must be the number 1, not "1"', "models.toml" },
    { "\27[1mreturn {}", "room.lua: attempt to load a binary chunk" },
    { '[mine]\nmodle = "x"', "models.toml:2: mine.modle is not a known key", "models.toml" },
    { "\xff\xfer\0", "is not UTF-8 text. Save it as UTF-8." },
  }) do
    it("reports: " .. case[2], function()
      local project <close> = Project.new({ [case[3] or "room.lua"] = case[1] })
      local result = project:hh({ "check", case[3] or "room.lua" })
      assert.matches(case[2], result.stderr, 1, true)
      assert.equal(1, result.code)
    end)
  end

  it("reads files with CRLF, a byte-order mark and a #! line as it reads clean ones", function()
    local project <close> = Project.new()
    for name, clean in pairs({
      ["Zoë's room.lua"] = '#!/usr/bin/env hh\nreturn {\n members = { ["Zoë"] = {} }, -- one\n}\n',
      ["models.toml"] = '[mine]\nmodel = "x"\n',
      ["tools.json"] = '{ "version": 1,\n "packages": ["git"] }\n',
    }) do
      project:write(name, clean)
      local expected = project:hh({ "check", name })
      assert.equal(0, expected.code, expected.stderr)
      project:write(name, "\u{feff}" .. clean:gsub("\n", "\r\n"))
      assert.same(expected, project:hh({ "check", name }))
    end
  end)

  it("runs neither a script nor a plugin's tasks", function()
    local project <close> = Project.new({
      ["job.lua"] = 'io.open("ran", "w")\nlocal room = require("hh").room()',
      ["plugin.lua"] = 'return function(plugin) plugin:spawn(io.open, "ran", "w") end',
    })
    assert.same({ 0 }, { project:hh({ "check", "job.lua", "plugin.lua" }).code, project:read("ran") })
  end)
end)
