-- The manual against the product.
local Project = require("spec.support.project")
local engines = require("spec.support.engines")
local fs = require("hh.util.fs")
local manual = require("spec.support.manual")
local paths = require("hh.util.paths")

for page, script in pairs({
  ["docs/commands.md"] = { "tools/reference.lua" },
  ["docs/plugin-api.md"] = { "tools/plugin-reference.lua" },
  ["lua/hh/api/types.lua"] = { "tools/plugin-reference.lua", "types" },
}) do
  describe(page, function()
    it("is what its script prints", function()
      local project <close> = Project.new()
      local result = project:hh({ "run", "--builtin", paths.shipped(script[1]), script[2] })
      assert.equal("", result.stderr)
      local cure = ("it has drifted; run: build/hh run --builtin %s >%s"):format(table.concat(script, " "), page)
      assert(result.stdout == fs.read(paths.shipped(page)), cure)
    end)
  end)
end

describe("docs/plugins.md", function()
  it("has every field of a member or a client that a built-in plugin uses", function()
    local page, folder = assert(fs.read(paths.shipped("docs/plugins.md"))), paths.shipped("lua/hh/plugins/")
    local rows = { member = page:match("\n| `members%[name%]` |[^\n]*"), client = page:match("\nA `client`.-\n\n") }
    for _, file in ipairs(fs.list(folder)) do
      local source = assert(fs.read(folder .. file))
      for _, object in ipairs({ "member", "client" }) do
        for field in source:gmatch("%f[%w_]" .. object .. "[.:]([%l_]+)") do
          local is_listed = (rows[object] or ""):find("`:?" .. field .. "[`(]")
          assert(is_listed, ("%s uses %s.%s, which the page does not list"):format(file, object, field))
        end
      end
    end
  end)
end)

describe("the Lua example", function()
  lazy_setup(engines.podman)

  for _, example in ipairs(manual.examples(paths.root)) do
    it(("at %s runs"):format(example.place), function()
      manual.run(example)
    end)
  end
end)
