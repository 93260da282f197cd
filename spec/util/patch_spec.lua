-- Reading a unified diff.
local patch = require("hh.util.patch")
local tables = require("hh.util.tables")

local function kinds(bytes)
  return tables.map(patch.parse(bytes), function(file)
    return table.concat(
      tables.map(file.lines, function(line)
        return line.kind .. (line.number or "")
      end),
      " "
    )
  end)
end

describe("a patch", function()
  it("numbers each line, and starts a file at each title or header", function()
    local two = "--- a\n+++ a\n@@ -3,2 +5,2 @@\n k\n-o\n+n\n\\ No newline\n--- b\n+++ b\n@@ -0,0 +1 @@\n+x\n"
    assert.same({ "header header hunk same5 removed-4 added6 other", "header header hunk added1" }, kinds(two))
    assert.equal("a b", patch.parse("diff --git a/a b b/a b\nBinary files differ\n")[1].name)
    assert.same({}, kinds(""))
  end)

  it("never takes a removed `-- ` or an added `++ ` for a header", function()
    assert.same({ "header header hunk removed added hunk" }, kinds("--- f\n+++ f\n@@\n--- gone\n+++ new\n@@"))
    assert.same({ "hunk removed-1 added1 hunk added9" }, kinds("@@ -1 +1 @@\n--- gone\n+++ new\n@@ -8,0 +9 @@\n+x"))
    assert.same({ "removed added" }, kinds("--- gone\n+++ new"))
  end)

  it("finds the nearest line that reads the same", function()
    local lines = patch.lines(patch.parse("@@ -0,0 +1,5 @@\n+end\n+a\n+b\n+c\n+end\n"))
    assert.equal(5, patch.locate(lines, 4, "+end").number)
    assert.is_nil(patch.locate(lines, 2, "-a"))
  end)
end)
