-- A mistake in a user's provider names its file and line, and the script goes on.
local Model = require("spec.support.model")
local Project = require("spec.support.project")

local PROVIDER = [[
local tables = require("hh.util.tables")
return tables.merge(require("hh.providers.openai"), {
  %s
})]]

local SCRIPT = [[
local hh = require("hh")
local ok, room = pcall(hh.room, { agents = { oracle = { provider = "mine", host = "http://" .. ..., model = "m" } } })
print(ok and room:ask("oracle", "hi").text or room)
]]

describe("a user's provider", function()
  local function run(field, reply)
    local server <close> = Model.start({ reply or "Hello." })
    local project <close> =
      Project.new({ ["config/hh/providers/mine.lua"] = PROVIDER:format(field), ["a.lua"] = SCRIPT })
    local result = project:hh({ "run", "a.lua", server.host })
    assert.equal(0, result.code, result.stderr)
    local file = (project.path .. "/config/hh/providers/mine.lua"):gsub("%p", "%%%0")
    return result.stdout:gsub(file, "FILE"), (result.stderr:gsub(file, "FILE"))
  end

  for field, said in pairs({
    ["url = function(host) return host.a.b end"] = "`url` failed: FILE:3: attempt to index",
    ["url = function() return 7 end"] = "`url` failed: FILE:3: it must return an address",
    ["headers = function() error({}) end"] = "`headers` failed: FILE:3: table",
    ["headers = function() end"] = "`headers` failed: FILE:3: it must return a table",
    ["headers = function() return { a = 'b\\n' } end"] = 'FILE:3: the header "a" must be text',
    ["headers = function() return { 'a: b', c = 'd' } end"] = 'FILE:3: the header "1" has a malformed name',
    ["headers = false"] = "`headers` failed: FILE has no such function",
    ["request = function() local all = tables.merge(7) return all end"] = "`request` failed: FILE:3: bad argument",
    ["request = function() return { print } end"] = "FILE:3: JSON cannot hold a function",
    ["event = function(data) return data.a.b end"] = "`event` failed: FILE:3: attempt to index",
    ["event = function() return 'text' end"] = "`event` failed: FILE:3: it must return a table",
    ["respond = function() error('oops', 0) end"] = "`respond` failed: FILE:3: oops",
    ["respond = function() return { body = 'text' } end"] = "`respond` failed: FILE:3: it must return {",
    ["respond = function() return { type = '', body = require('hh.async.stream').from(function() error('oops') end) } end"] = "FILE:3: oops",
    ["inference = 7"] = "`inference` has no path for the route /v1/chat/completions",
  }) do
    it("is reported for " .. field:sub(1, 60), function()
      assert.matches(said, (run(field)), 1, true)
    end)
  end

  it("is reported beside the failure that its cure was for", function()
    local said = run("cure = function() error('oops') end", { status = 400, body = "no" })
    assert.matches("answered 400 for m: no. The mine provider's `cure` failed: FILE:3: oops", said, 1, true)
  end)

  it("still gives a reply of which it could read the text, with a warning", function()
    local said, warned = run("event = function(data) return { text = data.choices[1].delta.content:upper() } end")
    assert.equal("HELLO.\n", said)
    assert.matches("^hh: The mine provider's `event` failed: FILE:3: [^\n]*\n$", warned)
  end)

  for field, said in pairs({
    ["own = function() return { A = true } end"] = "`own` failed: [^\n]*mine.lua:3: it must return a table of strings",
    ["own = { A = true }"] = "`own` failed: it must be a table of strings",
    ["own = function(gate, profile) return { A = gate:sub(1, 5) .. profile.model } end"] = "^http:m openai\n",
    ["own = { A = 'plain' }, format = 'anthropic'"] = "^plain anthropic\n",
    ["format = 'gemini'"] = "`format` must be openai or anthropic",
  }) do
    it("gives a harness its settings, or is reported, for " .. field:sub(1, 40), function()
      local project <close> = Project.new({
        ["config/hh/providers/mine.lua"] = PROVIDER:format(field),
        ["config/hh/harness/own.lua"] = [[return { run = function(work)
          return "ok", work.settings("own").A .. " " .. work.format
        end }]],
        ["a.lua"] = [[
          local oracle = { provider = "mine", host = "http://127.0.0.1:1", model = "m", harness = "own", drive = true }
          local ok, room = pcall(require("hh").room, { sandbox = { backend = "local" }, agents = { oracle = oracle } })
          print(ok and room:task("oracle", "go").text or room)]],
      })
      assert.matches(said, project:hh({ "run", "a.lua" }).stdout)
    end)
  end
end)
