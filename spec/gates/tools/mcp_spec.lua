-- The room file's MCP servers and plugins' tools, as any agent gets them from the gate. The harness here never
-- asks, so all the judging is the gate's. spec/e2e/mcp_spec.lua has a real agent.
local Model = require("spec.support.model")
local bounds = require("spec.support.bounds")
local config = require("hh.config.room")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local fs = require("hh.util.fs")
local hh = require("hh")
local http = require("hh.http")
local mcp = require("spec.support.mcp")
local net = require("hh.async.net")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local sandboxes = require("spec.support.sandboxes")
local sys = require("hh.core.sys")
local tables = require("hh.util.tables")
local uv = require("luv")
local wait = require("spec.support.wait")

local has = sandboxes.has
local TOKEN = "tracker-token-1234"

local PLUGIN = [[
return function(plugin)
  plugin:tool({
    name = "roll",
    description = "Rolls a die.",
    schema = { type = "object", properties = { sides = { type = "integer" } } },
    run = function(use)
      plugin.store.rolls = (plugin.store.rolls or 0) + 1
      return ("%s rolls d%d for %s"):format(use.agent, use.arguments.sides, use.member.name)
    end,
  })
  plugin:tool({
    name = "give",
    description = "Gives what the spec wants.",
    run = function() return require("spec.given").output() end,
  })
end]]

describe("the gate's tools", function()
  local given, held = {}, {}
  local room, model, judged, verdict
  package.loaded["spec.given"] = given

  local function hold(thing)
    table.insert(held, thing)
    return thing
  end

  local function open(servers)
    judged, verdict = {}, true
    local function tool(request)
      table.insert(judged, request)
      return verdict, "not today"
    end
    local oracle = { host = "http://" .. model.host, model = "m", harness = "given", drive = true, vision = true }
    room = hold(hh.room({
      owner = "alice",
      sandbox = { backend = "local" },
      agents = { oracle = oracle, blind = not servers and tables.merge(oracle, { vision = false }) or nil },
      mcp = servers,
      policy = { tool = tool },
    }))
  end

  local function request(method, params)
    local body = { jsonrpc = "2.0", id = 1, method = method, params = params }
    return hh.json.decode(hh.http({ url = given.work.lease.gate .. "/mcp", json = body, timeout = 100 }).body).result
  end

  local function call(name, arguments)
    local result = request("tools/call", { name = name, arguments = arguments })
    return (result.isError and "ERROR " or "") .. (result.content[1].text or ""), result.content
  end

  local function names()
    return tables.pluck(request("tools/list").tools, "name")
  end

  local function in_task(body, agent)
    given.body = body
    local result = room:task(agent or "oracle", "go")
    assert.equal("ok", result.status, result.text)
  end

  before_each(function()
    model = hold(Model.start())
    hold(sandboxes.configure("plugins/dice.lua", PLUGIN))
    hold(sandboxes.configure(
      "harness/given.lua",
      [[local given = require("spec.given")
      return {
        asks = true,
        open = function() return {} end,
        run = function(work) given.work = work given.body(work) return "ok", "" end,
      }]]
    ))
  end)

  after_each(function()
    sandboxes.release(held)
  end)

  it("include the reference servers', by url and by command, with their images", function()
    local server = hold(mcp.serve("everything"))
    open({ all = { url = server.url }, files = { command = mcp.reference("filesystem", ".") } })
    assert(room.sandbox:write("dot.png", mcp.PNG))
    in_task(function()
      assert.equal("The sum of 2 and 3 is 5.", (call("all_get-sum", { a = 2, b = 3 })))
      assert.same({ "all_get-sum", "all", "other" }, { judged[1].tool, judged[1].server, judged[1].kind })
      assert.equal("image/png", select(2, call("all_get-tiny-image"))[2].mimeType)
      has(call("all_get-resource-links", { count = 1 }), ": demo://resource/")
      has(call("all_get-resource-reference", { resourceType = "Text", resourceId = 1 }), "plaintext resource")
      assert.matches("^ERROR .*validation", (call("all_get-sum", { a = "two" })))
      has(call("files_write_file", { path = "note", content = "kept" }), "wrote")
      assert.equal(sys.base64(mcp.PNG), select(2, call("files_read_media_file", { path = "dot.png" }))[1].data)
    end)
    assert.equal("kept", room.sandbox:read("note"))
    assert.equal(1, room:tasks()[1].files)

    server:close()
    in_task(function()
      assert.matches("^ERROR The server all failed: .*connect", (call("all_echo", { message = "hi" })))
      assert.equal("kept", (call("files_read_text_file", { path = "note" })))
    end)
    -- This one does not know hh's session. The old port may be another program's by now.
    room.room.config.mcp.all.url = hold(mcp.serve("everything")).url
    in_task(function()
      assert.equal("Echo: hi", (call("all_echo", { message = "hi" })))
    end)
    assert.not_matches("left running", sandboxes.told(room))
  end)

  it("include those of a 2026-07-28 server, which gets headers that the agent never sees", function()
    uv.os_setenv("HH_SPEC_TRACKER", TOKEN)
    hold(fiber.defer(function()
      uv.os_unsetenv("HH_SPEC_TRACKER")
      uv.os_unsetenv("HH_SPEC_UNSET")
    end))
    local url = hold(mcp.serve("http")).url
    open({
      tracker = { url = url, headers = { Authorization = "Bearer ${HH_SPEC_TRACKER}" } },
      unset = { url = url, headers = { Authorization = "${HH_SPEC_UNSET}" } },
      missing = { command = { "no-such-server" } },
    })
    in_task(function()
      assert.equal("Zürich null Bearer [secret]", (call("tracker_where", { region = "Zürich", note = frame.null })))
      assert.is_nil(tables.find(names(), "unset_where"))
    end)
    has(sandboxes.told(room), "oracle goes without the tools of mcp.unset: HH_SPEC_UNSET is not set")
    assert.matches("without the tools of mcp.missing: it ended %(.*no%-such%-server", sandboxes.told(room))
    uv.os_setenv("HH_SPEC_UNSET", TOKEN)
    has(room:command("/reload"), "The MCP servers are asked for their tools again")
    in_task(function()
      assert.is_number(tables.find(names(), "unset_where"))
    end)
  end)

  it("fail only the call during which a server dies or hangs", function()
    open({ db = { command = mcp.program("stdio"), timeout = 77 } })
    local first
    in_task(function()
      first = call("db_pid")
    end)
    in_task(function()
      assert.equal(first, (call("db_pid")))
      assert.equal("ERROR The server db failed: it ended (out of luck).", (call("db_die")))
      local second = call("db_pid")
      assert.matches("^%d+$", second)
      local clock <close> = bounds.clock()
      local hanging = fiber.spawn(call, "db_hang")
      wait("the server to hang", function()
        return room.sandbox:read("hung")
      end)
      clock:ring(77)
      assert.equal("ERROR The server db failed: timed out after 77 s.", (hanging:join()))
      local next_call = fiber.spawn(call, "db_pid")
      clock:ring(5)
      assert.matches("^%d+$", (next_call:join()))
      wait("the hung server's end", function()
        return not fs.exists("/proc/" .. second)
      end)
    end)
  end)

  it("include those of an old server that is slow to start, and ends at any word before its handshake", function()
    local _ <close> = bounds.lowered("hh.gates.tools.mcp.client", "PROBE_SECONDS", 5, 0.1)
    local script = [[
      read -r line
      case $line in *discover*) read -r line; exit 1 ;; esac
      answer() { echo "$line" | sed "s/.*\"id\":\([0-9]*\).*/{\"id\":\1,\"result\":$1}/"; }
      answer '{"protocolVersion":"2025-06-18"}'
      read -r line; read -r line
      answer '{"tools":[{"name":"t","inputSchema":{"type":"object"}}]}'
      cat >/dev/null]]
    open({ slow = { command = { "sh", "-c", script } } })
    in_task(function()
      assert.is_number(tables.find(names(), "slow_t"), sandboxes.told(room))
    end)
  end)

  it("are still there when a server hangs from the start", function()
    local clock <close> = bounds.clock()
    open({ mute = { command = { "sleep", "600" } } })
    wait("the server's start", function()
      return tables.at(room.house.agents.conversations, 1, "toolbox", "clients", 1, "transport", "process")
    end)
    clock:ring(60)
    in_task(function()
      assert.equal("oracle rolls d6 for alice", (call("roll", { sides = 6 })))
    end)
    has(sandboxes.told(room), "without the tools of mcp.mute: timed out after 60 s")
  end)

  it("come in pages, and over a stream that the server cuts, up to their bounds", function()
    local heard, last = {}, nil
    local function page(first, count, cursor)
      local tools = {}
      for number = first, first + count - 1 do
        table.insert(tools, { name = "t" .. number, inputSchema = { type = "object" } })
      end
      return { tools = tools, nextCursor = cursor }
    end
    local function serve(stream)
      local head = http.read_request(stream) or { headers = {}, method = "none", framing = 0 }
      local message = frame.decode(http.read_body(stream, head, 4096) or "") or {}
      local name, cursor = tables.at(message, "params", "name"), tables.at(message, "params", "cursor")
      local function events(body)
        http.respond(stream, 200, body, { ["content-type"] = "text/event-stream", ["mcp-session-id"] = "s1" })
      end
      local function reply(result, id)
        events(("data: %s\r\n\r\n"):format(frame.encode({ id = id or message.id, result = result })))
      end
      heard[message.result and "pong" or message.method or head.method] = head.headers["mcp-session-id"]
      if message.method == "initialize" then
        reply({ protocolVersion = "2025-11-25" })
      elseif message.method == "tools/list" then
        reply(cursor and page(100, 30) or page(1, 99, "more"))
      elseif name == "t1" then
        last = message.id
        events('data: {"id":"p","method":"ping"}\n\nid: e7\nretry: 1\ndata:\n\n')
      elseif head.headers["last-event-id"] == "e7" then
        reply({ structuredContent = { resumed = true } }, last)
      elseif name == "t2" then
        reply({ content = { { type = "text", text = ("x"):rep(8 << 20) } } })
      elseif name == "t3" then
        stream:await_end()
      else
        http.respond(stream, message.id and 400 or 202, "")
      end
    end
    open({ big = { url = "http://127.0.0.1:" .. hold(assert(net.listen("127.0.0.1", 0, serve))).port, timeout = 77 } })
    in_task(function()
      assert.equal('{"resumed":true}', (call("big_t1")))
      assert.equal("ERROR The server big failed: it sent a message of more than 8 MiB.", (call("big_t2")))
      local clock <close> = bounds.clock()
      local hanging = fiber.spawn(call, "big_t3")
      clock:ring(77)
      has(hanging:join(), "timed out")
      assert.is_number(tables.find(names(), "big_t128"))
    end)
    has(
      sandboxes.told(room),
      "hh takes 128 tools at most, each with a valid schema and a name of its own, so it leaves out t129."
    )
    wait("the call to be cancelled", function()
      return heard["notifications/cancelled"]
    end)
    assert(room:revoke("oracle"))
    wait("the session's end", function()
      return heard.DELETE == "s1" and heard.pong == "s1"
    end)
  end)

  it("are served to the SDK's client in each revision", function()
    open()
    in_task(function(work)
      local versions = { "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28" }
      local output = assert(process.output(mcp.program("client", work.lease.gate .. "/mcp", table.unpack(versions))))
      assert.equal(
        table.concat(versions, " fetch oracle rolls d6 for alice\n") .. " fetch oracle rolls d6 for alice\n",
        output
      )
    end)
  end)

  it("refuse what is not MCP, and arguments that make no sense", function()
    open()
    in_task(function(work)
      local function post(body, headers, method)
        local response = hh.http({ url = work.lease.gate .. "/mcp", method = method, body = body, headers = headers })
        return response.status .. " " .. tostring(tables.at(hh.json.decode(response.body), "error", "code"))
      end
      local function stateless(method, version, header)
        local params = { _meta = { ["io.modelcontextprotocol/protocolVersion"] = version } }
        local headers = { ["mcp-protocol-version"] = version, ["mcp-method"] = header or method }
        return post(hh.json.encode({ id = 1, method = method, params = params }), headers)
      end
      assert.same({ "405 nil", "400 -32600", "400 -32600", "202 nil", "200 -32601" }, {
        post(nil, nil, "GET"),
        post("{"),
        post("[1]"),
        post('{"method":"notifications/x"}'),
        post('{"id":1,"method":"server/discover"}'),
      })
      assert.same({ "400 -32022", "400 -32020", "404 -32601" }, {
        stateless("tools/list", "2099-01-01"),
        stateless("tools/list", "2026-07-28", "ping"),
        stateless("ping", "2026-07-28"),
      })
      assert.same({ "fetch", "find-text", "list-files", "read-file", "give", "roll", "run_server" }, names())
      for _, params in ipairs({
        7,
        { name = "search", arguments = { query = "x" } },
        { name = "../helper" },
        { name = "fetch", arguments = { url = { 1 } } },
        { name = "fetch", arguments = { url = "http://a.example", start = { 1 } } },
        { name = "list-files", arguments = { args = "a" } },
        { name = "list-files", arguments = { args = { { "a" } } } },
        { name = "list-files", arguments = { args = { "a\0" } } },
      }) do
        assert.is_true(request("tools/call", params).isError)
      end
    end)
  end)

  it("each go to the hook once, and a yes is good for that call alone", function()
    open()
    verdict = false
    in_task(function(work)
      assert.equal("ERROR refused: not today", (call("roll", { sides = 6 })))
      assert.equal("ERROR refused: not today", (call("list-files")))
      judged, verdict = {}, "ask"
      local asked <close> = sandboxes.answering(room, true, false, false)
      local disguised = { tool = "roll", kind = "read", changes = { { path = "a", after = "b" } } }
      assert.is_true((work.permit(tables.merge(disguised, { arguments = { sides = 6 } }))))
      assert.same({ "other", 'Let oracle use roll?\n{"sides":6}' }, { judged[1].kind, asked[1].text })
      assert.matches("^ERROR refused", (call("roll", { sides = 20 })))
      local before = #judged
      assert.equal("oracle rolls d6 for alice", (call("roll", { sides = 6 })))
      assert.same({ 2, before }, { #asked, #judged })
      assert.matches("^ERROR refused", (call("roll", { sides = 6 })))
      assert.equal(3, #asked)
    end)
  end)

  it("withdraw the question about a call that the agent has given up", function()
    open()
    verdict = "ask"
    in_task(function(work)
      local _ <close> = room:on("ask", fiber.forever)
      local task, port, path = room.house.agents.open[1], work.lease.gate:match(":(%d+)(/.*)")
      local stream <close> = assert(net.connect("127.0.0.1", tonumber(port)))
      local body = '{"id":1,"method":"tools/call","params":{"name":"roll"}}'
      stream:send(http.head(("POST %s/mcp HTTP/1.1"):format(path), { ["content-length"] = #body }) .. body)
      wait("the question", function()
        return task.announcer.questions == 1
      end)
      stream:close()
      wait("its end", function()
        return task.announcer.questions == 0
      end)
    end)
  end)

  it("bound a plugin's result, and tell of its mistakes", function()
    open()
    local function give(...)
      local results = table.pack(...)
      function given.output()
        return table.unpack(results, 1, results.n)
      end
      return call("give")
    end
    local image = { image = mcp.PNG }
    in_task(function()
      assert.same({ "[no output]", "ERROR no such ticket" }, { (give()), (give(nil, "no such ticket")) })
      assert.matches("^x+\n%[… 64 KiB cut …%]\nx+$", (give(("x"):rep(128 * 1024))))
      local words, content = give({ image, image, image, image, image })
      assert.same({ "[An image is left out: a result may hold 4 images.]", 5 }, { words, #content })
      has(give({ { image = "<svg/>" } }), "must be a PNG, JPEG, GIF or WebP")
      has(give({ { image = mcp.PNG .. ("x"):rep(3840 * 1024) } }), "at most")
      assert.equal("ERROR it failed with an error, which the owner can see", (give({ count = 1 })))
    end)
    has(sandboxes.told(room), "`run` must return text")
    in_task(function()
      assert.equal("a chart\n[An image is left out: this model cannot see images.]", (give({ "a chart", image })))
    end, "blind")
    has(sandboxes.told(room), "m is not known to see images, so it does not get a tool's image")
  end)

  it("follow the config folder at /reload", function()
    open()
    local script <close> = sandboxes.configure("scripts/greet.sh", "#!/bin/sh\necho hello\n")
    assert(room:command("/scripts withdraw read-file"))
    has(room:command("/reload"), "Loaded " .. paths.config("scripts/greet.sh"))
    in_task(function()
      assert.equal("hello\n", (call("greet")))
    end)
    getmetatable(script).__close()
    assert(fs.write(paths.config("plugins/dice.lua"), 'return function(plugin) plugin:tool({ name = "x" }) end'))
    has(sandboxes.refusal(room, "/reload"), "plugin:tool: it needs a name, a description and a function `run`")
    fs.remove(paths.config("plugins/dice.lua"))
    assert(room:command("/reload"))
    in_task(function()
      assert.same({ "fetch", "find-text", "list-files", "run_server" }, names())
    end)
  end)

  it("are checked in the room file", function()
    for problem, server in pairs({
      ["needs either a url or a command"] = { url = "https://a.example", command = { "a" } },
      ["command must be a list"] = { command = "a --stdio" },
      ["takes headers only with a url"] = { command = { "a" }, headers = {} },
      ["may have no user"] = { url = "https://me:pw@a.example" },
    }) do
      has(select(2, config.from_table({ mcp = { db = server } }, "/", "room.lua")), problem)
    end
  end)
end)
