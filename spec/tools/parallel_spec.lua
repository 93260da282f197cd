-- The runner behind tools/test. If it lost a failure, no other spec would count.
local Project = require("spec.support.project")
local fiber = require("hh.async.fiber")
local paths = require("hh.util.paths")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local uv = require("luv")
local wait = require("spec.support.wait")

local RUNNER = paths.shipped("spec/support/parallel.lua")
local KILL = 'require("luv").kill(require("luv").os_getpid(), "sigkill")'
local TAG = "#" .. "alone" -- in one piece, it would have this file run twice

-- A spec file with one example. `note(word)` adds a word to the file `log`.
local function spec(body, name)
  local note = 'local function note(word) io.open("log", "a"):write(word, " "):close() end\n'
  return ("%sit(%q, function() %s end)\n"):format(note, name or "works", body)
end

local function run(project, jobs, ...)
  local result = project:hh({ "run", RUNNER, tostring(jobs), "times", ... })
  return { result.code, text.last_line(result.stdout) }, result.stdout
end

describe("the parallel runner", function()
  it("runs files at the same time, and adds up their counts", function()
    local meet = [[note("%s")
      require("spec.support.wait")("the other", function() return require("hh.util.fs").read("log"):find("%s") end)]]
    local project <close> = Project.new({
      ["a_spec.lua"] = spec(meet:format("a", "b")),
      ["b_spec.lua"] = spec(meet:format("b", "a")) .. spec(""):rep(11),
    })
    assert.same({ 0, "13 passed, 0 failed" }, (run(project, 2, "a_spec.lua", "b_spec.lua")))
  end)

  for what, case in pairs({
    ["fails"] = { spec("assert.equal(1, 2)"), "FAILED: works" },
    ["does not compile"] = { "it(", "FAILED" },
    ["is killed"] = { spec(KILL), "exit code 137" },
    ["exits early with 0"] = { spec("os.exit(0)"), "FAILED" },
    ["fails in an example that runs alone"] = { spec("error()", TAG), "FAILED: " .. TAG },
  }) do
    it("fails when one file " .. what, function()
      local project <close> = Project.new({ ["good_spec.lua"] = spec(""), ["bad_spec.lua"] = case[1] })
      local ending, output = run(project, 2, "bad_spec.lua", "good_spec.lua")
      assert.same({ 1, "1 passed, 1 failed" }, ending)
      assert.matches(case[2] .. ".*The failures are in: bad_spec.lua\n", output)
    end)
  end

  local ONCE = 'if not io.open("log") then note("ran") %s end'
  for what, case in pairs({
    ["names a file that then passes"] = { ONCE:format('error("lost")'), 0, "lost.*race to mend: a_spec.lua\n1 passed" },
    ["fails if it fails again"] = { 'error("lost")', 1, "lost.*again.*lost.*are in: a_spec.lua\n0 passed, 1 failed" },
    ["forgives no crash"] = { ONCE:format(KILL), 1, "0 passed, 1 failed" },
    ["forgives no finding of a sanitizer's"] = { ONCE:format('error("LeakSanitizer")'), 1, "0 passed, 1 failed" },
  }) do
    it("asked to run a failed file again, " .. what, function()
      local project <close> = Project.new({ ["a_spec.lua"] = spec(case[1]) })
      uv.os_setenv("HH_AGAIN", "1")
      local _ <close> = fiber.defer(function()
        uv.os_unsetenv("HH_AGAIN")
      end)
      local ending, output = run(project, 1, "a_spec.lua")
      assert.equal(case[2], ending[1])
      assert.matches(case[3], output)
    end)
  end

  it("starts new files first, then the slowest, and those that run alone last", function()
    local project <close> = Project.new({ times = "   1 quick_spec.lua\n  90 slow_spec.lua\n" })
    local files = tables.map({ "quick", "slow", "new" }, function(name)
      local lone = name == "new" and spec('note("alone")', TAG) or ""
      project:write(name .. "_spec.lua", lone .. spec(("note(%q)"):format(name)))
      return name .. "_spec.lua"
    end)
    assert.same({ 0, "4 passed, 0 failed" }, (run(project, 1, table.unpack(files))))
    assert.equal("new slow quick alone ", project:read("log"))
  end)

  it("lets its files clean up when it is interrupted", function()
    local project <close> = Project.new({
      ["a_spec.lua"] = spec([[
        local _ <close> = require("hh").defer(function() note("cleaned") end)
        note("started")
        require("hh").sleep(600)]]),
    })
    local running <close> = project:start({ "run", RUNNER, "1", "times", "a_spec.lua" })
    wait("the spec", function()
      return project:read("log")
    end)
    running:kill("sigint")
    assert.same({ 130, "started cleaned " }, { running:wait(), project:read("log") })
  end)

  it("lets an hh that a spec runs clean up too", function()
    local project <close> = Project.new({
      ["a.lua"] = [[
        local _ <close> = require("hh").defer(function() require("hh").sleep(0.1); io.open("cleaned", "w"):close() end)
        io.open("started", "w"):close()
        require("hh").sleep(600)]],
    })
    local running = fiber.spawn(project.hh, project, { "run", "a.lua" })
    wait("the script", function()
      return project:read("started")
    end)
    running:close()
    assert.equal("", project:read("cleaned"))
  end)
end)
