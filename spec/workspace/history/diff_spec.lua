-- Patches of random changes, judged by git, and as the screen shows them.
local Store = require("hh.workspace.history.store.contents")
local diff = require("hh.workspace.history.diff")
local diff_rows = require("hh.ui.draw.diff").rows
local fs = require("hh.util.fs")
local json = require("hh.core.frame")
local loop = require("spec.support.loop")
local process = require("hh.async.process")
local random = require("spec.support.random")
local tables = require("hh.util.tables")
local term = require("hh.core.term")

local NAMES = { "a", "b c", "-d", 'q"', "t\tab", "new\nline", "é", "bad\xff", "back\\slash", "a b/a", "\u{202e}x" }
-- Many of them could pass for a patch's own lines.
local LINES = {
  "",
  "x",
  "y",
  " ",
  "-- a/a",
  "++ b/a",
  "@@ -1 +1 @@",
  "diff -aru a/1 b/1",
  "\\ No",
  "\r",
  "\27[2J",
  "日本",
}

describe("a patch", function()
  local store
  before_each(function()
    store = Store.new()
  end)
  after_each(function()
    store:close()
  end)

  local function file(bytes, mode)
    return { kind = "file", mode = tonumber(mode or "100644", 8), content = assert(store:put(bytes)) }
  end

  local function any_file()
    local lines = {}
    for index = 1, math.random(0, 12) do
      lines[index] = random.pick(LINES)
    end
    return math.random(5) > 1 and file(table.concat(lines, "\n"), random.pick({ "100644", "100755" })) or nil
  end

  random.it("makes the new files of the old, has git's counts, and is shown whole and harmless", function()
    for _ = 1, 15 do
      local folder <close> = fs.scratch()
      local changes = tables.map(NAMES, function(name)
        local before, after = any_file(), any_file()
        if before then
          assert(fs.write(folder.path .. "/" .. name, store:get(before.content), before.mode & 511))
        end
        local same = before and after and before.content == after.content and before.mode == after.mode
        return not same and { path = name, before = before, after = after } or nil
      end)
      local made = diff.of(changes, store, false)
      local patch, added, removed = made.patch, made.added, made.removed
      local argv = { "git", "apply", "--numstat", "--apply", "--whitespace=nowarn" }
      local counts = assert(process.output(argv, { cwd = folder.path, stdin = patch }))
      for _, change in ipairs(changes) do
        assert.equal(change.after and store:get(change.after.content), (fs.read(folder.path .. "/" .. change.path)))
      end

      local by_git, shown, width = { 0, 0 }, { added = 0, removed = 0 }, math.random(4, 60)
      for plus, minus in counts:gmatch("(%d+)\t(%d+)\t") do
        by_git = { by_git[1] + tonumber(plus), by_git[2] + tonumber(minus) }
      end
      for _, row in ipairs(diff_rows(patch, width)) do
        local line = row[1] and row[1][1] .. row[2][1] or ""
        assert(utf8.len(line) and not line:find("%c") and not line:find("\u{202e}") and term.width(line) <= width, line)
        if row[1] and row[1][1] == "" and shown[row[2][2]] then
          shown[row[2][2]] = shown[row[2][2]] + 1
        end
      end
      assert.same(by_git, { added, removed })
      assert.same(by_git, { shown.added, shown.removed })
    end
  end)

  it("leaves out, and says so, lines that a frame would change", function()
    local made = diff.of({ { path = "latin", before = file("caf\xe9\n"), after = file("caf\xe9s\n") } }, store, false)
    assert.equal("diff --git a/latin b/latin\nNot shown: these lines are not UTF-8\n", made.patch)
  end)

  random.it("gives the old file back when each hunk is taken out, in any order", function()
    local old, new = {}, {}
    for _ = 1, 60 do
      local line, fate = random.pick(LINES), math.random(20)
      old[#old + 1], new[#new + 1] = fate ~= 1 and line or nil, fate ~= 2 and line or nil
    end
    local before, after = file(table.concat(old, "\n")), file(table.concat(new, "\n"))
    while after.content ~= before.content do
      local starts = {}
      for line in diff.of({ { path = "f", before = before, after = after } }, store, false).patch:gmatch("\n@@ %-(%d+)") do
        table.insert(starts, tonumber(line))
      end
      local smaller = file(assert(diff.without_hunk(store, before, after, random.pick(starts))))
      assert.not_equal(after.content, smaller.content)
      after = smaller
    end
  end)

  it("fits a frame, says what it leaves out, and still counts every line", function()
    local _ <close> = loop.watch()
    local changes = { { path = "huge", after = file(("line\n"):rep(30000)) }, { path = "image", after = file("\0") } }
    for number = 1, 40 do
      table.insert(changes, { path = "escapes" .. number, after = file(("\1\n"):rep(5000)) })
    end
    local made = diff.of(changes, store, false)
    local patch, added = made.patch, made.added
    assert.same({ 42, "Binary files differ" }, { #made.files, made.files[2].omitted })
    assert.equal(230000, added)
    assert.matches("Not shown: 175.8 KiB of changes\n.*Binary files differ\n.*Not shown: %d+ more files\n$", patch)
    assert.is_true(#json.encode(patch) < 400 * 1024)
  end)
end)
