-- What hh reads of a project for its agents, and which edits it keeps from that project's files.
local Project = require("hh.agent.project")
local endings = require("hh.agent.endings")
local fs = require("hh.util.fs")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local tables = require("hh.util.tables")

local function project(files, tools)
  local folder <close> = fs.scratch()
  for path, content in pairs(files) do
    assert(fs.mkdir(paths.parent(folder.path .. "/" .. path)))
    assert(fs.write(folder.path .. "/" .. path, content))
  end
  return Project.read({ profile = { tools = tools }, lease = { cwd = "/w" } }, function(argv)
    return assert(process.output(argv, { cwd = folder.path }))
  end)
end

describe("a project's instructions", function()
  it("are none without its files, or for an agent that may not read them", function()
    assert.equal("", project({}):instructions())
    assert.equal("", project({ ["AGENTS.md"] = "Herons." }, "approved"):instructions())
  end)

  it("have each text once, and leave out the file that the agent reads itself", function()
    local read = project({ ["AGENTS.md"] = "Herons.\r\n", ["CLAUDE.md"] = "@./AGENTS.md\r\n" })
    assert.equal(1, select(2, read:instructions():gsub("Herons", "")))
    assert.not_matches("Herons", read:instructions("AGENTS.md"))
  end)

  it("bring in no file but Markdown of the workspace", function()
    local files = { ["CLAUDE.md"] = "@.env\n@a/../b.md\n", [".env"] = "Secret.", ["a/c"] = "", ["b.md"] = "Secret." }
    assert.not_matches("Secret", project(files):instructions())
  end)

  it("stop at 96 KiB, and at 100 skills and commands", function()
    local files = { ["AGENTS.md"] = ("é"):rep(100 * 1024) }
    for index = 1, 101 do
      files[(".claude/commands/c%d.md"):format(index)] = "Do it."
    end
    local read = project(files)
    local kept = read:instructions():match("^(.*)\n\n%[The rest is left out")
    assert.is_true(#kept <= 96 * 1024 and utf8.len(kept) ~= nil)
    assert.equal(100, #read.commands)
  end)
end)

describe("an edit", function()
  local function objection(content, call, problem)
    return endings.objection(tables.merge({ kind = "edit", paths = { "f" } }, call), function()
      return content, problem
    end)
  end

  it("passes where it keeps the file's form", function()
    assert.is_nil(objection(nil, { after = "a\r\n" }, "no such file"))
    assert.is_nil(objection("a\r\nb\r\n", { before = "a", after = "x" }))
    assert.is_nil(objection("a\r\nb\n", { before = "b\n", after = "x\n" }))
    assert.is_nil(objection("\u{feff}a\n", { after = "\u{feff}x\n" }))
  end)

  it("is refused where it would not", function()
    assert.matches("has LF", objection("a\n", { before = "a", after = "a\r\nb" }))
    assert.matches("would not keep", objection("a\r\n", {}))
    assert.matches("mixes", objection("a\r\nb\n", { before = "a", after = "x", adapts = true }))
    assert.matches("byte order mark", objection("\u{feff}a\n", { after = "x\n" }))
    assert.matches("not UTF%-8", objection("a\0\n\0", { after = "x" }))
    assert.matches("is over 16 MiB", objection(nil, { after = "x" }, "f is larger than 16 MiB; pull it instead"))
  end)
end)
