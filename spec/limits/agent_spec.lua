-- The bounds of an agent, its gate and its tools that no spec of a feature reaches.
local Live = require("hh.agent.report.live")
local Model = require("spec.support.model")
local Report = require("hh.agent.report")
local Site = require("spec.support.site")
local TextCalls = require("hh.gates.model.textcalls")
local bounds = require("spec.support.bounds")
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local hh = require("hh")
local http = require("hh.http")
local net = require("hh.async.net")
local profiles = require("hh.model.profiles")
local sandboxes = require("spec.support.sandboxes")
local tables = require("hh.util.tables")
local wait = require("spec.support.wait")

local has, refusal = sandboxes.has, sandboxes.refusal

describe("an agent's bounds", function()
  local model, room, configured
  local harness = {}
  package.loaded["spec.limits.harness"] = harness

  -- Has the agent run `body` as a task, and gives the task's result.
  local function task(body)
    harness.body = body
    return room:task("oracle", "go")
  end

  local function at_gate(work, line, headers)
    local port, path = work.lease.gate:match(":(%d+)(/.*)")
    local stream = assert(net.connect("127.0.0.1", tonumber(port)))
    stream:send(http.head(line:format(path) .. " HTTP/1.1", headers))
    return stream
  end

  local function call_tool(work, name, arguments)
    local request = { id = 1, method = "tools/call", params = { name = name, arguments = arguments } }
    return hh.json.decode(hh.http({ url = work.lease.gate .. "/mcp", json = request }).body).result.content[1].text
  end

  before_each(function()
    model = Model.start()
    configured = sandboxes.configure(
      "harness/given.lua",
      [[local given = require("spec.limits.harness")
      return {
        asks = true,
        open = function() return given.open() end,
        run = function(work) return "ok", given.body(work) or "" end,
      }]]
    )
    harness.open = os.time
    local oracle = { host = "http://" .. model.host, model = "m", harness = "given", drive = true, timeout = 77 }
    room = hh.room({ sandbox = { backend = "local" }, agents = { oracle = oracle } })
  end)

  after_each(function()
    local _ <close> = configured
    room:close()
    model:close()
  end)

  it("queue 8 jobs from one guest", function()
    local bob = assert(room:join("bob"))
    model:script({ { hang = true } })
    for _ = 1, 8 do
      assert(bob:command("/ai why?"))
    end
    has(refusal(bob, "/ai why?"), "8")
    assert(room:command("/ai why?"))
  end)

  it("end a conversation after 30 idle minutes, and give the next 120 s to start", function()
    local clock <close> = bounds.clock()
    task(function() end)
    clock:ring(1800)
    local opening
    function harness.open()
      opening = true
      fiber.forever()
    end
    local running = fiber.spawn(task, error)
    wait("a new conversation", function()
      return opening
    end)
    clock:ring(120)
    assert.matches("not ready within 120 s", running:join().text)
  end)

  it("refuse a call that is too large to judge or to show, or has over 256 paths", function()
    assert(room:command("/grant oracle ask"))
    local asked <close> = sandboxes.answering(room, true)
    local reasons, paths = {}, {}
    for index = 1, 257 do
      paths[index] = "/" .. index
    end
    task(function(work)
      for index, call in ipairs({
        { kind = "execute", command = ("x"):rep(768 << 10) },
        { kind = "execute", command = ("x"):rep(256 << 10) },
        { kind = "read", paths = paths },
      }) do
        reasons[index] = select(2, work.permit(tables.merge(call, { tool = "t" })))
      end
    end)
    local too_long = "it is too long to show for approval; keep each call under 256 KiB"
    assert.same({ too_long, too_long, "a call may name 256 paths" }, reasons)
    assert.equal(0, #asked)
  end)

  it("take 15 minutes of silence about a call for a no", function()
    local clock <close> = bounds.clock()
    assert(room:command("/grant oracle ask"))
    local _ <close> = room:on("ask", fiber.forever)
    local running = fiber.spawn(task, function(work)
      return select(2, work.permit({ tool = "shell", kind = "execute", command = "ls" }))
    end)
    clock:ring(900)
    has(running:join().text, "did not answer in time")
  end)

  it("take 16 requests at the gate, of 32 MiB each", function()
    local statuses, held = {}, {}
    task(function(work)
      local line = "POST %s/v1/chat/completions"
      held[1] = at_gate(work, line, { ["content-length"] = (32 << 20) + 1 })
      statuses[1] = http.read_response(held[1]).status
      held[1]:close()
      for index = 1, 17 do
        held[index] = at_gate(work, line, { ["content-length"] = 32 << 20, expect = "100-continue" })
        statuses[index + 1] = tonumber(held[index]:line(100):match(" (%d+)"))
      end
      sandboxes.release(held)
    end)
    assert.equal("413 " .. ("100 "):rep(16) .. "429", table.concat(statuses, " "))
  end)

  it("end a model's reply at 64 MiB", function()
    local _ <close> = bounds.lowered("hh.model.replies", "REPLY_BYTES", 64 << 20, 1024)
    model:script({ { text = { ("x"):rep(2000), "more" } } })
    local result = room:ask("oracle", "why?")
    assert.equal("failed", result.status)
    has(result.text, "1 KiB")
  end)

  it("end a model's reply at a line of 4 MiB", function()
    model:script({ ("x"):rep(4 << 20) })
    assert.matches("reply from .* was cut", room:ask("oracle", "why?").text)
  end)

  it("give a request at the gate 30 s for its head", function()
    local clock <close> = bounds.clock()
    local result = task(function(work)
      local silent <close> = assert(net.connect("127.0.0.1", tonumber(work.lease.gate:match(":(%d+)"))))
      local reading = fiber.spawn(silent.all, silent, 100)
      wait("the gate to hang up", function()
        clock:ring(30)
        return fiber.timeout(0.1, reading.join, reading)
      end)
    end)
    assert.equal("ok", result.status, result.text)
  end)

  it("let 64 calls wait for a yes", function()
    local _ <close> = bounds.lowered("hh.agent.harnesses", "PERMITS_AT_ONCE", 64, 1)
    assert(room:command("/grant oracle ask"))
    local _ <close> = room:on("ask", fiber.forever)
    local result = task(function(work)
      local function permit()
        return select(2, work.permit({ tool = "shell", kind = "execute", command = "ls" }))
      end
      return fiber.race(permit, permit)
    end)
    assert.equal("too many calls are waiting", result.text)
  end)

  it("take 8 KiB for an address to fetch, and 4 KiB for a server's command", function()
    local result = task(function(work)
      return call_tool(work, "fetch", { url = "http://127.0.0.1:1/" .. ("x"):rep(8 << 10) })
        .. call_tool(work, "run_server", { name = "web", command = ("x"):rep(4097) })
    end)
    assert.matches('"url" must be.*at most 4 KiB', result.text)
  end)

  it("cut the middle of an answer over 16 KiB, and of an event's text over 4 KiB", function()
    local result = task(function(work)
      work.report:note("<" .. ("x"):rep(5000) .. ">")
      work.report:text("<" .. ("x"):rep(20000) .. ">")
      return work.report:answer()
    end)
    local note = tables.filter(result.events, function(event)
      return event.kind == "note"
    end)[1]
    for size, cut in pairs({ [16 << 10] = result.text, [4 << 10] = note.text }) do
      assert.matches("^<x+[^x].*x>$", cut)
      assert.near(size, #cut, 100)
    end
  end)

  it("log 256 KiB of a task, and 32 KiB of a later answer", function()
    task(function(work)
      work.report:thinking(("§"):rep(200 << 10))
    end)
    model:script({ ("¶"):rep(20 << 10) })
    room:ask("oracle", "why?")
    local log = assert(room:command("/ai log"))
    assert.near(256 << 10, 2 * select(2, log:gsub("§", "")), 200)
    assert.near(32 << 10, 2 * select(2, log:gsub("¶", "")), 200)
  end)

  it("give a script 256 arguments, 16,000 bytes of output and 300 s", function()
    local clock <close> = bounds.clock()
    assert(room.sandbox:write("run", '#!/bin/sh\n# Runs.\nexec "$@"\n'))
    for _, verb in ipairs({ "propose", "show", "approve" }) do
      assert(room:command(("/scripts %s run"):format(verb)))
    end
    local many, answers = {}, {}
    for index = 1, 257 do
      many[index] = "true"
    end
    local running = fiber.spawn(task, function(work)
      local loud = { "sh", "-c", "yes | tr -d '\\n' | head -c 16001" }
      for index, args in ipairs({ many, { ("x"):rep(101 << 10) }, loud, { "sleep", "987" } }) do
        answers[index] = call_tool(work, "run", { args = args })
      end
    end)
    wait("all but the last", function()
      return answers[3]
    end)
    clock:ring(300)
    running:join()
    has(answers[1], "at most 256 strings, 100 KiB in all")
    assert.equal(answers[1], answers[2])
    assert.equal(16000, #answers[3]:match("^y*"))
    has(answers[4], "300 s")
  end)

  it("give a fetch 90 s", function()
    local clock <close> = bounds.clock()
    local site <close> = Site.open({
      ["/"] = function(_, stream)
        clock:ring(90)
        stream:await_end()
      end,
    })
    local result = task(function(work)
      return call_tool(work, "fetch", { url = site.url })
    end)
    has(result.text, "90 s")
  end)

  it("keep 32 proposals and 64 scripts", function()
    assert(room.sandbox:write("s", "#!/bin/sh\n# Does nothing.\n"))
    local scripts = room.house.scripts
    for index = 1, 32 do
      assert(room:join("guest" .. index):command("/scripts propose s s" .. index))
    end
    has(refusal(room, "/scripts propose s more"), "too many proposals")
    for index = #tables.keys(scripts.approved) + 1, 64 do
      scripts.approved["earlier" .. index] = tables.merge(scripts.proposed.s1, { name = "earlier" .. index })
    end
    assert(room:command("/scripts show s1"))
    has(refusal(room, "/scripts approve s1"), "64 scripts are approved already")
  end)

  it("name 100 of the files that an undo left alone", function()
    local result = task(function(work)
      assert(work.exec({ "sh", "-c", "touch undone $(seq 101)" }))
    end)
    sandboxes.sh(room, "echo mine | tee $(seq 101)")
    assert.equal(100, #assert(room:undo(result)).left)
  end)
end)

describe("a task's report", function()
  it("has 10,000 events, and then only its calls, their results and its end", function()
    local kinds = {}
    fiber
      .spawn(function()
        local report = Report.new({
          say = function() end,
          emit = function(_, event)
            table.insert(kinds, event.kind)
          end,
        })
        for _ = 1, 10001 do
          report:plan({})
        end
        report:tool("shell", "$ true")
        report:result("", {})
        report:finish("ok", "", { tokens = 0 })
      end)
      :join()
    assert.same({ "plan", "tool", "result", "end" }, { table.unpack(kinds, 10000) })
  end)

  it("shows the newest 2 KiB of live output, and 512 bytes once it has shown 256 KiB", function()
    local clock <close> = bounds.clock()
    local sizes = {}
    local live = Live.new(function(_, output)
      table.insert(sizes, #output:match("x+$"))
    end)
    live:add("call", ("x"):rep(3000))
    live.pump:join()
    live.shown = 256 << 10
    live:add("call", ("x"):rep(3000))
    clock:ring(2)
    wait("the second piece", function()
      return sizes[2]
    end)
    assert.same({ 2048, 512 }, sizes)
  end)
end)

describe("a reply", function()
  it("may have 64 calls that are written as text", function()
    local function broken(count)
      local calls = TextCalls.new({ shell = {} })
      calls:sift(('<tool_call>{"name": "shell", "arguments": {}}</tool_call>'):rep(count))
      calls:finish()
      return calls.broken == true
    end
    assert.same({ false, true }, { broken(64), broken(65) })
  end)
end)

describe("models.toml", function()
  it("is refused over 256 KiB", function()
    local folder <close> = fs.scratch()
    assert(fs.write(folder.path .. "/models.toml", ("#"):rep((256 << 10) + 1)))
    has(select(2, profiles.load(folder.path .. "/models.toml")), "larger than 256 KiB")
  end)
end)
