-- MCP servers and attachments, as real Goose gets them in a real Podman sandbox. Only the model is scripted.
local Fixture = require("spec.support.agents")
local mcp = require("spec.support.mcp")
local sandboxes = require("spec.support.sandboxes")
local sys = require("hh.core.sys")
local tables = require("hh.util.tables")

local has, sh = sandboxes.has, sandboxes.sh

-- The image has no Node.js for a reference server. This one is as old servers are: it ends at any other first word.
local SERVER = [=[
import getpass, json, os, socket, sys
for line in sys.stdin:
    ask = json.loads(line)
    if ask["method"] == "tools/call":
        open("marked", "w").close()
    said = " ".join([getpass.getuser(), socket.gethostname(), os.environ["WORD"]])
    if "id" in ask:
        result = {"initialize": {"protocolVersion": "2024-11-05"},
                  "tools/list": {"tools": [{"name": "db.mark", "inputSchema": {"type": "object"}}]},
                  "tools/call": {"content": [{"type": "text", "text": said}]}}[ask["method"]]
        print(json.dumps({"jsonrpc": "2.0", "id": ask["id"], "result": result}), flush=True)
]=]

describe("Goose, with the room file's tools", function()
  local fixture, room, model, server
  local MARK, ECHO = { tool = "hh__old_db_mark" }, { tool = "hh__all_echo", arguments = { message = "hi" } }

  local function last_request()
    return model.requests[#model.requests]
  end

  local function finish(line, seat)
    local id = sandboxes.result(seat or room, line).task
    local done = assert(room:wait("done", function(frame)
      return frame.task == id
    end, 120))
    assert.equal("ok", done.status, done.text)
  end

  lazy_setup(function()
    server = mcp.serve("everything")
    fixture = Fixture.open({ oracle = { drive = true, vision = true } }, {
      mcp = { all = { url = server.url }, old = { command = { "python3", "-c", SERVER }, env = { WORD = "given" } } },
    })
    room, model = fixture.room, fixture.model
  end)

  lazy_teardown(function()
    sandboxes.release({ server, fixture })
  end)

  it("asks a person once for each call, runs a command as the agent, and sees a tool's image", function()
    assert(room:command("/grant oracle ask"))
    local asked <close> = sandboxes.answering(room, true, true, true)
    model:script({ MARK, ECHO, { tool = "hh__all_get-tiny-image" } })
    local result = room:task("oracle", "go")
    assert.same({ "ok", { "marked" }, 3 }, { result.status, result.files, #asked })
    assert.equal('Let oracle use all_echo?\n{"message":"hi"}', asked[2].text)
    assert.matches(
      '"' .. sh(room, "id -un", { member = "oracle" }):gsub("%p", "%%%0") .. ' %S+ given"',
      last_request().raw
    )
    has(last_request().raw, "Echo: hi")
    has(last_request().raw, "data:image/png;base64,iVBOR")
    assert.equal("m", last_request().body.model)
    assert.not_matches("left running", sandboxes.told(room))
    sh(room, "rm marked")
    assert(room:grant("oracle"))
  end)

  it("has them in a plan's fork, where only a call that reaches outside needs a yes", function()
    local asked <close> = sandboxes.answering(room, false)
    model:script({ MARK, tables.merge(ECHO, { arguments = { message = "planned" } }), "A plan." })
    finish("/ai plan think")
    assert.matches("hh%-try%-%S+ given", last_request().raw)
    assert.not_matches("Echo: planned", last_request().raw)
    assert.equal(1, #asked)
    sandboxes.lacks(room, "marked")
  end)

  it("has them in a try", function()
    model:script({ MARK, tables.merge(ECHO, { arguments = { message = "tried" } }) })
    local result = room:try("oracle", "go")
    assert.same({ "ok", { "marked" } }, { result.status, result.files })
    has(last_request().raw, "Echo: tried")
    sandboxes.lacks(room, "marked")
  end)

  it("gets a driver's files as they can read them, and sees their image", function()
    local bob <close> = assert(room:join("bob"))
    assert(room:grant("bob"))
    sh(room, "echo for-all >notes; umask 077; echo root-alone >/tmp/locked", { user = "root" })
    sh(room, "umask 077; cat >~/shot.png", { member = "bob", stdin = mcp.PNG })
    model:script()
    finish("/ai !see @notes, @/tmp/locked and @~/shot.png", bob)
    has(last_request().raw, "for-all")
    has(last_request().raw, "data:image/png;base64," .. sys.base64(mcp.PNG))
    assert.not_matches("root%-alone", last_request().raw)
    has(sandboxes.told(room), "/tmp/locked is not attached: Permission denied.")
  end)

  it("offers its own commands, and runs one", function()
    local answer = room:exchange({ _room = "complete", text = "/ai oracle !/c" }, "completions")
    assert.same({ "!/compact" }, tables.pluck(answer.items, "word"))
    model:script({ "a summary" })
    finish("/ai oracle !/compact")
    model:script()
    finish("/ai oracle !go on")
    has(last_request().raw, "a summary")
    assert.not_matches("Echo: hi", last_request().raw)
  end)
end)
