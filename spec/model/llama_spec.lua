-- Goose in front of llama.cpp's server and SmolLM3-3B, which was trained to call tools. These specs hold hh to
-- account, not the model: how many tasks it solves is printed, and only "none at all" fails.
local Server = require("spec.support.model_server")
local hh = require("hh")
local model = require("hh.model")
local process = require("hh.async.process")
local profiles = require("hh.model.profiles")
local wait = require("spec.support.wait")

local CONTEXT = 8192

-- The words for the agent, and a command that succeeds once they are done. No prompt may be tuned on these.
local TASKS = {
  { "Delete the file old.log", "test ! -e old.log && test -e names.txt" },
  { "Sort the lines of names.txt into sorted.txt", 'test "$(xargs <sorted.txt)" = "ann bob cat"' },
  { "Write the text 8080 into a new file called port.txt", "grep -qw 8080 port.txt" },
}
local FILES = "printf 'cat\\nann\\nbob\\n' >names.txt; echo x >old.log; chmod a+w ./*"

describe("llama.cpp's server", function()
  local server, room, options
  local solved = 0

  local function succeeds(command)
    return process.succeeded(room.sandbox:exec({ "sh", "-c", command })) ~= nil
  end

  setup(function()
    server = Server.new("llama.cpp")
    -- stylua: ignore
    server:run({
      server.folder .. "/server/bin/llama-server", "--model", server.folder .. "/SmolLM3-3B.gguf", "--alias", "smol",
      "--host", "127.0.0.1", "--port", tostring(server.port), "--ctx-size", tostring(CONTEXT), "--parallel", "1",
      "--threads", os.getenv("HH_MODEL_THREADS") or "-1", "--temp", "0", "--jinja", "--reasoning", "off",
    })
    wait("llama.cpp to load its model", function()
      return (hh.http("http://" .. server.host .. "/health") or {}).status == 200, server.log
    end, 600)
    options = { provider = "openai", host = "http://" .. server.host, model = "smol", drive = true }
    options.max_turns, options.max_tokens, options.timeout = 4, 256, 3000
    local agents = {}
    for number in ipairs(TASKS) do -- a new agent for each, so that none is told of earlier ones
      agents["goose" .. number] = options
    end
    room = hh.room({ sandbox = { backend = "podman", image = "hh-base" }, agents = agents })
  end)

  teardown(function()
    local _ <close>, _ = server, room and room:close()
  end)

  it("tells hh its context", function()
    assert.equal(CONTEXT, model.described(assert(profiles.resolve(options))).context)
  end)

  for number, entry in ipairs(TASKS) do
    it("runs a task to its end: " .. entry[1], function()
      assert(succeeds("rm -rf ./*; " .. FILES))
      assert.is_false(succeeds(entry[2]))
      local result = room:task("goose" .. number, entry[1])
      local is_solved = succeeds(entry[2])
      solved = solved + (is_solved and 1 or 0)
      local verdict = is_solved and "SOLVED" or "NOT SOLVED"
      print(("\n== %s: %s; status %s; %.0f s"):format(entry[1], verdict, result.status, result.seconds))
      print((room:command("/ai log goose" .. number)))
      io.stdout:flush()
      assert(
        result.status ~= "failed" or result.text:find("tool call as text") or result.text:find("empty"),
        result.text
      )
    end)
  end

  it("solves one of them at least", function()
    assert.is_true(solved > 0)
  end)
end)
