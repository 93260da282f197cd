local Project = require("spec.support.project")
local paths = require("hh.util.paths")
local tables = require("hh.util.tables")

local function check(files)
  local project <close> = Project.new(files)
  local result = project:run(tables.join({ "lua5.4", paths.shipped("tools/layers.lua") }, tables.keys(files)))
  return result.code, result.stdout .. result.stderr
end

describe("tools/layers.lua", function()
  it("passes a file that requires an earlier layer", function()
    assert.same({ 0, "" }, { check({ ["lua/hh/room/a.lua"] = 'require("hh.util.text")' }) })
  end)

  for fault, files in pairs({
    ["hh.util may not require hh.room"] = { ["lua/hh/util/a.lua"] = 'require("hh.room")' },
    ["hh.room is not offered to plugins"] = { ["lua/hh/plugins/a.lua"] = 'require("hh.room")' },
    ["hh.util.fs is not offered to plugins"] = { ["config/examples/a.lua"] = 'require("hh.util.fs")' },
    ["hh.sandbox is not offered to backends"] = { ["lua/backends/a.lua"] = 'require("hh.sandbox")' },
    ["hh.model is not offered to harness"] = { ["lua/harness/a.lua"] = 'require("hh.model")' },
    ["hh.room is not offered to providers"] = { ["lua/hh/providers/a.lua"] = 'require("hh.room")' },
    ["is in no layer"] = { ["lua/hh/new/a.lua"] = "" },
    ["hh.room.a"] = { ["lua/hh/room/a.lua"] = 'require("hh.room.b")', ["lua/hh/room/b.lua"] = 'require("hh.room.a")' },
    ["a cycle: csrc/term/"] = {
      ["csrc/term/a.h"] = "void first(void);\nvoid second(void);",
      ["csrc/term/a.c"] = '#include "a.h"\nvoid first(void) {\n  second();\n}',
      ["csrc/term/b.c"] = '#include "a.h"\nvoid second(void) {\n}',
    },
  }) do
    it("fails with: " .. fault, function()
      local code, said = check(files)
      assert.equal(1, code)
      assert.matches(fault, said, 1, true)
    end)
  end
end)
