-- The bounds on what a room keeps, and on small inputs, each tried on the part that holds it.
local Captures = require("hh.sandbox.captures")
local Client = require("hh.gates.tools.mcp.client")
local Comments = require("hh.agent.comments")
local Files = require("hh.room.journal.files")
local Hosted = require("spec.support.hosted")
local List = require("hh.agent.list")
local Memory = require("hh.agent.memory")
local Session = require("hh.doors.ssh.session")
local Tries = require("hh.ui.chat.tries")
local attention = require("hh.room.attention")
local bounds = require("spec.support.bounds")
local calls = require("hh.agent.acp.calls")
local endings = require("hh.agent.endings")
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local hh = require("hh")
local mcp = require("hh.gates.tools.mcp")
local refs = require("hh.workspace.git.outward.refs")
local sandboxes = require("spec.support.sandboxes")
local sets = require("hh.gates.egress.sets")
local tables = require("hh.util.tables")
local wait = require("spec.support.wait")

local has = sandboxes.has

describe("a room", function()
  local hosted, room

  before_each(function()
    hosted = Hosted.open({})
    room = hosted.room
  end)
  after_each(function()
    hosted:close()
  end)

  it("remembers 500 tasks", function()
    local list = List.new(room)
    for _ = 1, 502 do
      list:add({ name = "oracle", from = "alice", kind = "task", text = "go" })
    end
    local shown = list:shown_to(room.members.alice)
    assert.same({ 500, 3, 500 }, { #shown, shown[1].task, tables.size(room.journal:kept("tasks")) })
  end)

  it("keeps 50 unsent comments on a diff and 200 in all, where only a sent one gives way", function()
    local list = List.new(room)
    local comments = Comments.new(room, list)
    local function comment(task)
      return comments:add({ task = task, from = "alice", path = "a", line = 1, text = "Why?" })
    end
    for task = 1, 5 do
      list:add({ name = "oracle", from = "alice", kind = "task", text = "go" })
      for _ = 1, task < 5 and 50 or 0 do
        assert(comment(task))
      end
    end
    has(select(2, comment(1)), "That diff has 50 comments waiting")
    has(select(2, comment(5)), "The room has 200 comments waiting")
    room.journal:keep("comments", "7", tables.merge(room.journal:kept("comments")["7"], { sent = 5 }))
    assert(comment(5))
    assert.same({ 200 }, { tables.size(room.journal:kept("comments")), room.journal:kept("comments")["7"] })
  end)

  it("gives an agent's next task its last 3 answers, of 8 KiB", function()
    local memory = Memory.recall(room, "oracle")
    for _, letter in ipairs({ "§", "¶", "¤", "¥" }) do
      memory:answered("why?", letter:rep(9000))
    end
    local prompt = memory:prompt("go")
    assert.not_matches("§", prompt)
    assert.near(8 << 10, 2 * select(2, prompt:gsub("¶", "")), 100)
  end)

  it("takes a password of 256 bytes", function()
    has(hosted:refusal("/password " .. ("x"):rep(257)), "at most 256 bytes")
    hosted:run("/password " .. ("x"):rep(256))
  end)
end)

describe("a task that can be undone", function()
  it("is not itself kept in memory", function()
    local agents = { oracle = { provider = "rehearsal", drive = true } }
    local room <close> = hh.room({ sandbox = { backend = "local" }, agents = agents })
    local tasks, seen = setmetatable({}, { __mode = "v" }), 0
    local _ <close> = room.room.events:on("step", function(step)
      tasks[step.task] = tasks[step.task] or room.house.agents.open[1]
      seen = tasks[step.task] and step.task or seen
    end)
    for number = 1, 2 do
      assert.same({ tostring(number) }, room:task("oracle", "touch " .. number).files)
    end
    collectgarbage()
    assert.same({ 2, false }, { seen, tasks[1] ~= nil })
    assert(room:undo(1))
  end)
end)

describe("a fork", function()
  it("leaves memory when its try is dropped", function()
    local agents = { oracle = { provider = "rehearsal", drive = true } }
    local room <close> = hh.room({ sandbox = { backend = "local" }, agents = agents })
    local try = room:try("oracle", "true")
    local held = setmetatable({ (assert(room.house.broker.forks[1])) }, { __mode = "v" })
    assert(room:drop(try))
    wait("its sandbox to be collected", function()
      collectgarbage()
      return not held[1]
    end)
  end)

  it("gets a copy of 32 GiB, within an hour", function()
    local room <close> = hh.room({ sandbox = { backend = "local" } })
    local usual = Captures.LIMITS
    local _ <close> = fiber.defer(function()
      Captures.LIMITS = usual
    end)
    sandboxes.sh(room, "seq 100000 >large")
    for number, case in ipairs({ { { bytes = 1000 }, "more than 1000 bytes" }, { { seconds = 0 }, "timed out" } }) do
      Captures.LIMITS = tables.merge(usual, case[1])
      has(select(2, room.house.forks:add(number):hold()), case[2])
    end
    assert.same({ 32 << 30, 3600 }, { usual.bytes, usual.seconds })
  end)
end)

describe("a journal", function()
  it("keeps 1,024 files", function()
    local _ <close> = bounds.lowered("hh.room.journal.files", "MOST_FILES", 1024, 2)
    local folder <close> = fs.scratch()
    local files = Files.new(folder.path)
    for _ = 1, 3 do
      assert(files:turn({}))
    end
    files:close()
    assert.same({ "00000002.jsonl", "00000003.jsonl", "state.json" }, fs.list(folder.path))
  end)
end)

describe("a screen", function()
  it("keeps 64 tries, with 256 KiB of steps each", function()
    local tries = Tries.new({ replace = function() end }, { in_try = function() end })
    for id = 1, 65 do
      tries:take({ fork = id })
    end
    for _ = 1, 300 do
      tries:take({ fork = 65, _chat = "message", from = "oracle", text = ("x"):rep(1024) })
    end
    assert.same({ 64, 2, 256 }, { #tries.all, tries.all[1].id, #tries:get(65).steps })
  end)

  it("rings with an excerpt of 200 bytes", function()
    assert.near(200, #attention.to_question({ text = ("x"):rep(999) }).text, 3)
  end)
end)

describe("an ssh session", function()
  it("takes 64 variables of 1 KiB", function()
    local session = Session.new({})
    local function set(name, size)
      return session:answer({ type = "env", name = name, value = ("x"):rep(size - #name) }, error)
    end
    assert.is_false(set("LARGE", 1025))
    for number = 2, 65 do
      assert.equal(number <= 64, set("V" .. number, 1024))
    end
  end)
end)

describe("an agent's edit", function()
  it("is too long to judge with over 1,024 diffs", function()
    local function is_too_long(count)
      local call, diffs = { output = "" }, {}
      for index = 1, count do
        diffs[index] = { type = "diff", path = "/w/a", oldText = "1", newText = "2" }
      end
      calls.absorb(call, { content = diffs })
      return call.too_long == true
    end
    assert.same({ false, true }, { is_too_long(1024), is_too_long(1025) })
  end)

  it("is refused for a file over 16 MiB", function()
    local objection = endings.objection({ kind = "edit", paths = { "big" } }, function(path, limit)
      assert.equal(16 << 20, limit)
      return nil, path .. " is larger than that"
    end)
    has(objection, "big is over 16 MiB")
  end)
end)

describe("an MCP call", function()
  it("may be put off 8 times", function()
    local client, requests = Client.new({}, nil, nil), 0
    function client.request()
      requests = requests + 1
      return { resultType = "input_required" }
    end
    assert.same({ "it put the call off 8 times", 8 }, { select(2, client:call("a", {}, {})), requests })
  end)

  it("has 300 s", function()
    local clock <close> = bounds.clock()
    local tool = mcp.tool(
      "db",
      { name = "a", inputSchema = { type = "object" } },
      { options = {}, call = fiber.forever }
    )
    local calling = fiber.spawn(tool.call, nil, {}, {})
    clock:ring(300)
    has(select(2, calling:join()), "timed out after 300 s")
  end)
end)

describe("a fetch", function()
  it("checks 4 refs at once", function()
    local git, fetched, running, most = {}, {}, 0, 0
    function git.run()
      running = running + 1
      most = math.max(most, running)
      fiber.sleep(0)
      running = running - 1
      return "2"
    end
    for index = 1, 6 do
      fetched[index] = { kind = "branch", commit = "abc" }
    end
    assert.is_nil(refs.examine({ checkout = { git = git } }, fetched))
    assert.same({ 4, { 2, 2, 2, 2, 2, 2 } }, { most, tables.pluck(fetched, "ahead") })
  end)
end)

describe("a first opening", function()
  it("looks into 200 of the project's folders", function()
    local folder <close> = fs.scratch()
    for number = 1, 201 do
      assert(fs.write(("%s/%03d/file%d"):format(folder.path, number, number), ""))
    end
    local known = { last = { files = { "file200" } }, beyond = { files = { "file201" } } }
    assert.same({ last = "200/file200" }, sets.called_for(known, folder.path))
  end)
end)
