-- A user's copies of hh's files, and what else may lie in the config folder. reload_spec.lua has the plugins and the policy.
local Project = require("spec.support.project")
local fs = require("hh.util.fs")
local has = require("spec.support.sandboxes").has
local paths = require("hh.util.paths")
local public = require("hh.modules.public")
local tables = require("hh.util.tables")
local uv = require("luv")

-- A copy of container.lua that builds on hh's own, and marks each backend that it makes.
local MARKING = [[
local own = require("backends.container")
return setmetatable({ backend = function(engine)
  local backend = own.backend(engine)
  backend.check = function() return nil, %q end
  return backend
end }, { __index = own })]]

local PRELUDE = [[
local hh = require("hh")
local room <close> = hh.room()
local function save(name, source)
  assert(hh.exec({ "sh", "-c", 'mkdir -p "${1%/*}"; cat >"$1.new~"; mv "$1.new~" "$1"', "sh", "config/hh/" .. name }, { stdin = source }))
end
local function heard(words)
  local function found()
    for _, entry in ipairs(room.chat) do
      if entry.text:find(words, 1, true) then return true end
    end
  end
  assert(found() or room:wait("notice", found, 30), "never heard: " .. words)
end
local function launch()
  print((select(2, room:command("/sbx podman")):match("mark %a+")))
end
]]

describe("the config folder", function()
  local project

  local function run(source, ...)
    local result = project:hh(tables.join({ "run" }, { ... }, { project:write("script.lua", source) }))
    assert(result.code == 0, result.stdout .. result.stderr)
    return result.stdout, result.stderr
  end

  before_each(function()
    project = Project.new()
  end)

  after_each(function()
    local _ <close> = project
  end)

  it("takes a copy of every file under lua/backends/ and lua/harness/, but not with --builtin", function()
    local found = project:run({ "find", paths.shipped("lua/backends"), paths.shipped("lua/harness"), "-name", "*.lua" })
    local names = {}
    for path in found.stdout:gmatch("[^\n]+") do
      local name = path:sub(#paths.shipped("lua/") + 1)
      table.insert(names, name)
      project:write("config/hh/" .. name, ("print(%q) "):format("<" .. name .. ">") .. assert(fs.read(path)))
    end
    assert(tables.find(names, "backends/container/start.lua"))
    local checked = project:hh({ "check" })
    assert.same({ 0, "" }, { checked.code, checked.stderr })

    -- With the fronts gone, only hh's own files can be what requires the parts.
    local parts = tables.filter(names, function(name)
      local is_part = name:find("/.*/") or name == "backends/container.lua"
      return is_part or fs.remove(project.path .. "/config/hh/" .. name)
    end)
    local source = [[local modules = require("hh.modules")
      for _, kind in ipairs({ "backends", "harness" }) do
        for _, name in ipairs(modules.names(kind)) do assert(modules.find(kind, name)) end
      end]]
    local output = run(source)
    for _, name in ipairs(parts) do
      has(output, "<" .. name .. ">")
    end
    assert.equal("", (run(source, "--builtin")))
  end)

  it("takes up a part that is saved, keeps it through a broken save, and drops it when it is deleted", function()
    project:write("config/hh/backends/container.lua", MARKING:format("mark one"))
    local source = [[
      launch()
      save("backends/container.lua", %q)
      heard("container.lua, for the next launch")
      launch()
      save("backends/container.lua", "return {")
      heard("container.lua:1:")
      launch()
      save("backends/container.lua", "return {}")
      heard("container.lua: with it, ")
      launch()
      assert(os.remove("config/hh/backends/container.lua"))
      room:command("/reload")
      print(select(2, room:command("/sbx podman localhost/no-such-image")):find("mark"))]]
    local output = run(PRELUDE .. source:format(MARKING:format("mark two")))
    assert.equal("mark one\nmark two\nmark two\nmark two\nnil\n", output)
  end)

  it("takes up a part that appears in a new folder while the room is open", function()
    assert(fs.mkdir(project.path .. "/config/hh"))
    local source = [[
      require("backends.podman")
      save("backends/container/start.lua", 'print("mine") return require("backends.container.start")')
      heard("start.lua, for the next launch")
      save("backends/container/start.lua", 'print("edited") return require("backends.container.start")')
      assert(room:wait("notice", nil, 30))]]
    assert.equal("mine\nedited\n", (run(PRELUDE .. source)))
  end)

  it("gives a copy hh's own version, also when it asks late", function()
    project:write(
      "config/hh/backends/local.lua",
      [[return setmetatable({ start = function(...)
        print("mine")
        return require("backends.local").start(...)
      end }, { __index = require("backends.local") })]]
    )
    assert.equal("mine\n", (run('local _ <close> = require("hh").room({ sandbox = { backend = "local" } })')))
  end)

  it("has its unused files reported, by hh check and to the owner alone when a room opens", function()
    local UNUSED = { "container.lua", "backends/container/strat.lua", "plugin/dice.lua", "git-guard", "modles.toml" }
    for _, name in ipairs(tables.join(UNUSED, { ".git/config", "policy.lua~", "scripts/mine", "strict.lua" })) do
      project:write("config/hh/" .. name, "return {}")
    end
    project:write("config/hh/room.lua", 'return { policy = "strict.lua" }')
    project:write("config/hh/plugins/dice.lua", 'require("lib.first") return function() end')
    project:write("config/hh/lib/first.lua", 'return require("lib.second")')
    project:write("config/hh/lib/second.lua", "return {}")

    local checked = project:hh({ "check" })
    local output, logged = run([[
      local room <close> = require("hh").room("config/hh/room.lua")
      for _, entry in ipairs(room.chat) do print(entry.text) end
      for _, entry in ipairs(assert(room:join("bob")).chat) do assert(not entry.text:find("not used")) end]])
    assert.equal(0, checked.code)
    table.sort(UNUSED)
    for _, report in ipairs({ checked.stderr, output, logged }) do
      local named = {}
      for name in report:gmatch("/config/hh/(%S+) is not used") do
        table.insert(named, name)
      end
      table.sort(named)
      assert.same(UNUSED, named)
      has(report, "move it to backends/container.lua")
    end
    assert.equal("", project:hh({ "check", "--builtin" }).stderr)
  end)

  it("is looked at up to 1,000 entries, even through a link in a circle, and a room names ten", function()
    project:write("config/hh/notes/stray", "")
    for _, name in ipairs({ "here", "again" }) do
      assert(uv.fs_symlink(".", project.path .. "/config/hh/notes/" .. name))
    end
    local listed = select(2, project:hh({ "check" }).stderr:gsub("stray is not used", ""))
    assert.equal(333, listed) -- the folder itself, and then one file in each three entries
    local _, logged = run('local _ <close> = require("hh").room()')
    assert.equal(10, select(2, logged:gsub("stray is not used", "")))
    has(logged, "`hh check` lists the rest.")
  end)

  it("has each private module that its files require named by hh check", function()
    project:write("config/hh/lib.lua", '\nrequire("hh.house")\nrequire("hh.util.fs")')
    project:write("config/hh/backends/mine.lua", 'require("hh.room.acl") return require("backends.local")')
    project:write(
      "config/hh/plugins/dice.lua",
      'require("lib") require("hh")\n-- require("hh.cli")\nrequire "hh.util.fs"\nreturn function() end'
    )
    local checked, named = project:hh({ "check" }), {}
    for place in checked.stderr:gmatch("/config/hh/(%S+ %S+) is not among the modules") do
      table.insert(named, place)
    end
    assert.same({ "lib.lua:2: hh.house", "backends/mine.lua:1: hh.room.acl", "plugins/dice.lua:3: hh.util.fs" }, named)
    assert.equal(0, checked.code)
  end)

  it("gets a copy from hh init --copy, which overwrites nothing", function()
    local name = "backends/container/start.lua"
    has(project:hh({ "init", "--copy", name }).stdout, "Wrote ")
    assert.equal(fs.read(paths.shipped("lua/" .. name)), project:read("config/hh/" .. name))
    assert.is_nil(project:read("config/hh/room.lua"))
    has(project:hh({ "init", "--copy", name }).stdout, "Kept ")
    local refused = project:hh({ "init", "--copy", "backends/container/strat.lua" })
    assert.equal(1, refused.code)
    has(refused.stderr, "the nearest is " .. name)
  end)
end)

describe("docs/modules.md", function()
  it("lists the public modules, and no others", function()
    local listed = {}
    for name in assert(fs.read(paths.shipped("docs/modules.md"))):gmatch("\n| `([%l.]+)%*?` |") do
      listed[name] = true
    end
    assert.same(tables.keys(public.MODULES), tables.keys(listed))
  end)
end)
