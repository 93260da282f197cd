-- An agent's servers, through each harness that has hh's tools. Only the model is scripted.
local Fixture = require("spec.support.agents")
local heard = require("spec.support.heard")
local sandboxes = require("spec.support.sandboxes")
local tables = require("hh.util.tables")

local TOOLS = { goose = "hh__run_server", opencode = "hh_run_server", ["goose-run"] = "hh__run_server" }
local SERVER = "(env -i setsid sleep 986 &); exec python3 -u -m http.server 8123"

describe("an agent's server", function()
  local fixture, room, judged

  lazy_setup(function()
    fixture = Fixture.open({}, { owner = "alice" })
    room = fixture.room
  end)
  lazy_teardown(function()
    fixture:close()
  end)

  local function running()
    return room.sandbox:exec({ "pgrep", "-f", "^sleep 986|http.server 8123" }).stdout ~= ""
  end

  -- Has the agent make these calls, and gives the model's last request.
  local function calls(harness, ...)
    fixture.model:script(tables.map({ ... }, function(arguments)
      return { tool = TOOLS[harness], arguments = arguments }
    end))
    local result = room:task("oracle", "serve")
    assert.equal("ok", result.status, result.text)
    return fixture.model.requests[#fixture.model.requests].raw
  end

  for _, harness in ipairs(tables.keys(TOOLS)) do
    it(("with %s passes the hook once, outlives its task, and ends with the grant"):format(harness), function()
      local options = { host = "http://" .. fixture.model.host, model = "m", harness = harness }
      assert(room.house.handle.agents:start("oracle", options) and room:grant("oracle"))
      judged = {}
      local _ <close> = room.room.events:on("decision", function(decision)
        judged[#judged + 1] = decision.hook == "tool" and decision or nil
      end)
      assert.matches("web is running", calls(harness, { name = "web", command = SERVER }))
      assert.equal(1, #judged)
      assert(room:terminal("web"):expect("Serving HTTP"))
      assert.matches("web — oracle's own, runs", room:command("/term"))
      assert.matches("Directory listing", sandboxes.sh(room, "curl -s localhost:8123"))
      assert.matches("GET / HTTP", calls(harness, { name = "web" }))

      if harness ~= "goose-run" then -- which is refused wherever calls must be judged
        assert(room:grant("oracle", "ask"))
        local asked <close> = sandboxes.answering(room, false)
        calls(harness, { name = "other", command = "touch never" })
        assert.same({ "Let oracle run this as a server, for as long as it has drive?\ntouch never" }, {
          asked[1].text,
          asked[2],
        })
        assert.not_matches("other", room:command("/term"))
      end

      assert.is_true(running())
      assert(room:revoke("oracle"))
      assert.is_false(running())
      assert.not_matches("web", room:command("/term"))
      assert(room:command("/ai stop oracle"))
    end)
  end

  it("is offered to the owner for sharing, and opencode's own port is not", function()
    local options = { host = "http://" .. fixture.model.host, model = "m", harness = "opencode" }
    assert(room.house.handle.agents:start("oracle", options) and room:grant("oracle"))
    calls("opencode", { name = "web", command = "exec python3 -u -m http.server 8124" })
    heard(room, "/sbx share 8124 shows it")
    assert(room.sandbox:wait_port(4096))
    assert.not_matches("port 4096", fixture:chat())
    assert(room:command("/ai stop oracle"))
  end)

  it("does not make its agent's tasks look like someone else's work, as another terminal does", function()
    local options = { host = "http://" .. fixture.model.host, model = "m" }
    assert(room.house.handle.agents:start("oracle", options) and room:grant("oracle"))
    local function crowded(first)
      fixture.model:script({ first, { shell = "echo line >>notes" }, "Done." })
      return room.house.handle.changes:of(room:task("oracle", "write").task).crowded
    end
    assert.is_false(crowded({ tool = TOOLS.goose, arguments = { name = "web", command = "echo up; sleep 600" } }))
    assert.is_false(crowded({ shell = "true" }))
    assert(room:command("/term new other sleep 600"))
    assert.is_true(crowded({ shell = "true" }))
    assert(room:command("/term close other") and room:command("/ai stop oracle"))
  end)

  it("is one of eight at most, and leaves other terminals alone", function()
    local options = { host = "http://" .. fixture.model.host, model = "m" }
    assert(room.house.handle.agents:start("oracle", options) and room:grant("oracle"))
    assert(room:command("/term new logs sleep 600"))
    for number = 1, 8 do
      assert(room.house.shells:serve(room.room.members.oracle, "s" .. number, "true"))
    end
    local told = calls(
      "goose",
      { name = "logs", command = "true" },
      { name = "logs", stop = true },
      { name = "main" },
      { name = "a b", command = "true" },
      { name = "ninth", command = "true" },
      { name = "s1", stop = true }
    )
    assert.matches("open already.*not yours to stop.*no server main.*32 letters.*limit is 8.*s1 has stopped", told)
  end)
end)
