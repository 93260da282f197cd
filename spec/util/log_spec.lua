local Project = require("spec.support.project")

local function run(source, flags, env)
  local project <close> =
    Project.new({ ["a.lua"] = 'local hh, log = require("hh"), require("hh.util.log")\n' .. source })
  local result = project:hh(flags or { "run", "--verbose", "a.lua" }, env)
  assert.equal(0, result.code, result.stderr)
  return result.stderr
end

describe("the debug log", function()
  local EXEC = 'hh.exec({ "sh", "-c", "exit 3" })'

  it("is silent without --verbose", function()
    assert.equal("", run(EXEC, { "run", "a.lua" }))
  end)

  it("has each command with its time, its module and its end, wherever the flag stands", function()
    local logged = run(EXEC, { "--verbose", "--builtin", "run", "a.lua" })
    assert.matches(
      "\n%d%d:%d%d:%d%d%.%d%d%d process: %d+ runs sh %-c 'exit 3'\n.* process: %d+ exited with 3\n",
      logged
    )
  end)

  it("has no secret", function()
    local source = [[
      log.hide("first-o'secret") log.hide("secret-overlap")
      for i = 1, 1100 do log.hide("token-" .. i) end
      hh.exec({ "true", "first-o'secret-overlap", "token-1100", "DB_PASSWORD=given", "from-outside", "http://a:given@b" })
      log.new("mine")("%s", ("x"):rep(8180) .. "from-outside")
    ]]
    local logged = run(source, nil, { MY_API_KEY = "from-outside" })
    assert.matches(
      "runs true '[hidden]' '[hidden]' 'DB_PASSWORD=[hidden]' '[hidden]' 'http://[hidden]@b'\n",
      logged,
      1,
      true
    )
    assert.not_matches("xfrom", logged)
  end)

  it("does not show an empty value as a hidden one", function()
    assert.matches("runs true --detach-keys=\n", run('hh.exec({ "true", "--detach-keys=" })'), 1, true)
  end)

  it("has what a plugin logs, under the plugin's name, and only with --verbose", function()
    local project <close> = Project.new({
      ["dice.lua"] = 'return function(plugin) plugin.log("rolled %d with %s", 6, os.getenv("DICE_KEY")) end',
      ["a.lua"] = 'local _ <close> = require("hh").room({ plugins = { "dice.lua" } })',
    })
    local env = { DICE_KEY = "loaded-dice" }
    local logged = project:hh({ "run", "--verbose", "a.lua" }, env).stderr
    assert.matches("\n%d%d:%d%d:%d%d%.%d%d%d plugin dice: rolled 6 with %[hidden%]\n", logged)
    local quiet = project:hh({ "run", "a.lua" }, env)
    assert.same({ 0, "" }, { quiet.code, quiet.stderr })
  end)

  it("keeps each entry to one line of plain text", function()
    local logged = run([[log.new("mine")("100% é\n\27[2J\u{9b}") log.new("mine")("\xff")]])
    assert.matches([[mine: 100% é\n\x1b[2J\xc2\x9b]], logged, 1, true)
    assert.matches([[mine: \xff]], logged, 1, true)
  end)
end)
