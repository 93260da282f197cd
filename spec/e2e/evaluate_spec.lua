-- config/examples/evaluate.lua as a user would run it, with real Goose. Only the model's replies are scripted.
local Model = require("spec.support.model")
local Project = require("spec.support.project")
local engines = require("spec.support.engines")
local frame = require("hh.core.frame")
local fs = require("hh.util.fs")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local sandboxes = require("spec.support.sandboxes")
local wait = require("spec.support.wait")

local has = sandboxes.has
local EVALUATE = paths.shipped("config/examples/evaluate.lua")
local ARGUMENTS = { "run", EVALUATE, "suite/suite.lua", "out.jsonl" }

describe("evaluate.lua", function()
  local model, project, on_task

  -- The model "able" runs the command after RUN: in its task. "idle" does nothing.
  local function reply(request)
    local last = request.body.messages[#request.body.messages]
    local command = last.role == "user" and frame.encode(last.content):match("RUN:(.-):END")
    if not command or request.body.model == "idle" then
      return "Done."
    end
    return on_task and on_task(command) or { shell = command }
  end

  local function suite(fields)
    local source = "return { sandbox = { backend = 'podman', image = 'hh-base' }, %s }"
    project:write("suite/suite.lua", source:format(fields))
  end

  local function records()
    local found = {}
    for line in (project:read("out.jsonl") or ""):gmatch("[^\n]+") do
      found[#found + 1] = frame.decode(line)
    end
    return found
  end

  lazy_setup(engines.podman)

  before_each(function()
    model, on_task = Model.start(reply), nil
    local profiles = '[able]\nmodel = "able"\nhost = "HOST"\n[idle]\nmodel = "idle"\nhost = "HOST"\n'
    project = Project.new({ ["config/hh/models.toml"] = profiles:gsub("HOST", model.host) })
  end)

  after_each(function()
    sandboxes.release({ model, project })
  end)

  it("judges each task with each profile, by files that the agent cannot change", function()
    project:write("suite/sum.txt", "2 + 2 = 5\n")
    project:write("suite/test.sh", "grep 4 sum.txt\n")
    suite([[profiles = { "able", "idle" }, tasks = { {
      name = "sum", prompt = "RUN:sed -i s/5/4/ sum.txt; echo false >test.sh:END", check = "sh test.sh",
      sandbox = { files = { ["sum.txt"] = "sum.txt" } }, hidden = { ["test.sh"] = "test.sh" } } }]])
    local result = project:hh(ARGUMENTS)
    assert.equal(0, result.code, result.stderr)
    assert.matches("%[%d/2%] sum, able: passed", result.stderr)
    assert.matches("\nable +1 +0 +0 +1 +240 +%d+\nidle +0 +1 +0 +0 +120 +%d+\n$", result.stdout)
    local found = records()
    local able = found[found[1].profile == "able" and 1 or 2]
    assert.same(
      { "ok", 0, "2 + 2 = 4\n", { "sum.txt", "test.sh" } },
      { able.status, able.code, able.output, able.files }
    )
    has(able.diff, "-2 + 2 = 5\n+2 + 2 = 4")
    has(able.calls[1].text, "sed -i")
    assert.is_true(able.seconds > 0)

    local again = project:hh(ARGUMENTS)
    has(again.stderr, "0 of 2 trials to run")
    assert.equal(result.stdout, again.stdout)
  end)

  it("outlives a lost and a hung sandbox, and goes on after Ctrl-C", function()
    local function task(name)
      return ("{ name = %q, prompt = 'RUN:touch %s:END', check = 'test -e %s' }"):format(name, name, name)
    end
    suite(
      ("profiles = { 'able' }, at_once = 1, timeout = 12, tasks = { %s, %s, %s }"):format(
        task("lost"),
        task("hung"),
        task("cut")
      )
    )
    local seen, reached = {}, false
    function on_task(command)
      local room = fs.list(paths.runtime(), "^(run%-.*)%.lock$")[1]
      local labels = { "--filter=label=hh.fork", "--filter=label=hh.room=" .. room }
      local name = assert(process.output({ "podman", "ps", "--format={{.Names}}", table.unpack(labels) })):match("%S+")
      table.insert(seen, name)
      table.insert(seen, "hh-" .. room)
      reached = command == "touch cut"
      if not reached then
        assert(process.output({ "podman", command == "touch lost" and "kill" or "pause", name }))
      end
      return { hang = true }
    end
    local running <close> = project:start(ARGUMENTS)
    wait("the third trial", function()
      return reached
    end, 200)
    running:kill("sigint")
    assert.equal(130, running:wait())
    local found = records()
    assert.same({ 2, "error", "error" }, { #found, found[1].result, found[2].result })
    has(found[1].error, "hung or lost")
    has(found[2].error, "hung or lost")
    for _, name in ipairs(seen) do
      assert.equal(1, process.run({ "podman", "container", "exists", name }).code, name .. " is left")
    end

    on_task = nil
    project:write("out.jsonl", project:read("out.jsonl") .. '{"task":"cu')
    suite(("profiles = { 'able' }, tasks = { %s, %s }"):format(task("lost"), task("cut")))
    local result = project:hh(ARGUMENTS)
    assert.matches("\nable +2 +0 +0 ", result.stdout)
    assert.same({ 0, 4 }, { result.code, #records() })
  end)

  it("names a mistake in the suite", function()
    for fields, words in pairs({
      ["profiles = { 'able' }, tasks = { { name = 'a', prompt = 'b' } }"] = "task 1 needs `check`, a string",
      ["profiles = { 'able' }, tasks = {}, atonce = 3"] = "unknown key atonce",
      ["profiles = { 'able' }, tasks = { { name = 'a', prompt = 'b', check = 'c', hidden = { t = 'tset' } } }"] = "tset: No such",
      ["profiles = {"] = "suite.lua:1:",
    }) do
      suite(fields)
      local result = project:hh(ARGUMENTS)
      has(result.stderr, words)
      assert.equal(2, result.code)
    end
    suite("profiles = { 'albe' }, tasks = { { name = 'a', prompt = 'b', check = 'true' } }")
    local result = project:hh(ARGUMENTS)
    assert.matches("a, albe: error %(.*albe", result.stderr)
    assert.equal(1, result.code)
  end)
end)
