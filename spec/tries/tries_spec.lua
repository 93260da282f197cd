-- Tries, merges and plans, with real Goose on the local backend. The rehearsal provider runs each task as a command.
local Model = require("spec.support.model")
local bounds = require("spec.support.bounds")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local fs = require("hh.util.fs")
local hh = require("hh")
local paths = require("hh.util.paths")
local sandboxes = require("spec.support.sandboxes")
local tables = require("hh.util.tables")
local wait = require("spec.support.wait")

local has, sh, refusal = sandboxes.has, sandboxes.sh, sandboxes.refusal
local LINES = "seq 9 >f; rm -f bad"

local function open(fields)
  return hh.room(tables.merge({
    owner = "alice",
    sandbox = { backend = "local", setup = { LINES }, check = "test ! -e bad", forks = 2 },
    agents = { oracle = { provider = "rehearsal", drive = true } },
  }, fields))
end

local function states(room)
  return tables.pluck(room.tries:list(), "state")
end

local function await_states(room, wanted)
  wait("the tries to be " .. wanted, function()
    return table.concat(states(room), " ") == wanted, table.concat(states(room), " ")
  end, 90)
end

local function await_done(room, id)
  return assert(room:wait("done", function(done)
    return done.task == id
  end, 90))
end

local function last_offer(room)
  local offers = tables.filter(room.chat, function(said)
    return said.actions
  end)
  return tables.pluck(offers[#offers].actions, "command")
end

describe("a try that ends before it has a fork", function()
  it("tells the room why, outside its folded steps", function()
    local room <close> = open({ agents = { oracle = { host = "127.0.0.1:1", fallback = "rehearsal", drive = true } } })
    assert(room:command("/try !make the tests pass"))
    wait("the cause", function()
      return sandboxes.told(room):find("Try 1 did not begin. Nothing ran, since no model answers", 1, true)
    end)
    await_states(room, "")
  end)
end)

describe("a try", function()
  local room, scratch

  lazy_setup(function()
    room, scratch = open(), fs.scratch()
  end)

  lazy_teardown(function()
    sandboxes.release({ scratch, room })
  end)

  after_each(function()
    for _, try in ipairs(room.tries:list()) do
      assert(room:drop(try.id))
    end
    assert.same({}, room.house.forks.all)
    assert.equal(1, #room.house.broker:current().backend.instances())
    sh(room, LINES)
    assert(room:grant("oracle"))
  end)

  -- A command that runs until the returned function is called.
  local function gate()
    local path = scratch.path .. "/" .. sandboxes.unique()
    return ("until [ -e %s ]; do sleep 0.05; done"):format(path), function()
      assert(fs.write(path, ""))
    end
  end

  it("counts more files than a diff lists", function()
    local _ <close> = bounds.lowered("hh.workspace.history.diff", "LIST_BYTES", 128 << 10, 1)
    room:try("oracle", "touch a b c")
    assert.equal(3, room.tries:list()[1].files)
  end)

  it("changes nothing until a merge, which keeps a person's edit and can be undone", function()
    local try = room:try("oracle", "sed -i s/1/one/ f")
    assert.same({ "ok", true, 0, { "f" } }, { try.status, try.try, try.check.code, try.files })
    has(try.diff, "-1\n+one")
    assert.equal("1", sh(room, "head -1 f; sed -i s/9/nine/ f"))
    assert.is_true(assert(room:merge(try)).merged)
    assert.equal("one nine", sh(room, "sed -n '1p;$p' f | xargs"))
    assert.same({}, states(room))
    has(assert(room:command("/diff " .. try.task)), "+one")
    assert(room:undo(try.task))
    assert.equal("1 nine", sh(room, "sed -n '1p;$p' f | xargs"))
  end)

  it("waits beyond the limit, starts from the moment that it was asked for, and ends in one table", function()
    local waiting, release = gate()
    local ids = sandboxes.result(room, "/try x3 !" .. waiting .. "; cp f copy").tasks
    await_states(room, "running running waiting")
    sh(room, "echo later >f")
    release()
    local notice = assert(room:wait("notice", function(said)
      return said.tries
    end, 90))
    assert.same(ids, tables.pluck(notice.tries, "id"))
    assert.matches(ids[3] .. " +oracle +ok +passes +1 %+9 %-0 ", notice.text)
    assert.equal(2, #tables.filter(room.tries:list(), function(try)
      return try.awake
    end))
    has(assert(room:command("/diff " .. ids[1])), "+9")
    has(assert(room:command("/diff " .. ids[2])), "+9")
    assert(room:command("/merge " .. ids[1]))
    assert.same({ ("/drop %d %d"):format(ids[2], ids[3]) }, last_offer(room))
  end)

  it("stops when idle, and wakes for a follow-up or a shell, whose edits are checked at the merge", function()
    local _ <close> = bounds.lowered("hh.lifecycle.fork", "IDLE_SECONDS", 300, 0.1)
    local try = room:try("oracle", "echo first >g; touch bad")
    assert.equal(1, try.check.code)
    wait("its fork to stop", function()
      return not room.house.forks:get(try.task).life
    end)
    await_done(room, sandboxes.result(room, ("/try %d !echo second >>g"):format(try.task)).task)
    assert(room:command("/term in " .. try.task))
    local shell = room:terminal("try@" .. try.task)
    assert(shell:type("rm bad; echo third >>g; echo over$?\n"))
    assert(shell:expect("over0"))
    assert(room:command("/merge " .. try.task))
    assert.same({ 0, "merged" }, { room.tries:list()[1].check.code, states(room)[1] })
    assert.equal("first second third", sh(room, "xargs <g; rm g"))
  end)

  it("merges nothing on a conflict, and then marks it, or has the agent catch up", function()
    local first, second = room:try("oracle", "sed -i s/5/A/ f; touch new"), room:try("oracle", "sed -i s/5/B/ f")
    sh(room, "sed -i s/5/mine/ f")
    local merge = assert(room:merge(first))
    assert.same({ false, { "f" } }, { merge.merged, tables.pluck(merge.conflicts, "path") })
    assert.equal("mine", sh(room, "test ! -e new && sed -n 5p f"))
    assert.same({ ("/merge %d marks"):format(first.task), ("/try %d update"):format(first.task) }, last_offer(room))

    await_done(room, sandboxes.result(room, ("/try %d update"):format(second.task)).task)
    assert.matches("<<<<<<<.*mine", room.tries:exec(second, { "cat", "f" }).stdout)
    assert(room.tries:exec(second, { "sh", "-c", "seq 9 | sed s/5/both/ >f" }))
    assert.is_true(assert(room:merge(second)).merged)
    assert.equal("both", sh(room, "sed -n 5p f"))

    assert(room:command(("/merge %d marks"):format(first.task)))
    assert.matches("<<<<<<<.*both.*A.*>>>>>>>", sh(room, "rm new && cat f"))
  end)

  it("merges some paths and stays, and says what it did not bring", function()
    sh(room, "echo cache >.gitignore")
    local try = room:try("oracle", "echo 1 >one; echo 2 >two; echo 3 >cache")
    assert.same({ "one" }, assert(room:merge(try, { "one" })).files)
    assert.same({ "ended" }, states(room))
    has(assert(room:merge(try)).text, "did not bring cache")
    assert.same({ "merged" }, states(room))
    sh(room, "rm one two .gitignore")
  end)

  it("stays after a merge if it wrote in an ignored folder that was there already", function()
    sh(room, "echo .venv >.gitignore; mkdir -p .venv/lib; echo 1 >.venv/lib/old")
    local _ <close> = fiber.defer(function()
      sh(room, "rm -rf .venv .gitignore")
    end)
    assert.same({}, assert(room:merge(room:try("oracle", "cat .venv/lib/old >>f"))).left)
    assert.same({ ".venv (ignored)" }, assert(room:merge(room:try("oracle", "touch .venv/lib/new"))).left)
    assert.same({ "merged" }, states(room))
  end)

  it("shares one warning about isolation with those that run beside it", function()
    local function warnings()
      return select(2, sandboxes.told(room):gsub("is starting a task", ""))
    end
    local before, waiting = warnings(), gate()
    sandboxes.result(room, "/try x2 !" .. waiting)
    wait("both to have their agents", function()
      return #tables.filter(room.house.tries.agents.open, function(task)
        return task.conversation
      end) == 2
    end, 90)
    assert.equal(before + 1, warnings())
  end)

  it("is neither emptied nor deleted after its merge was undone", function()
    local try = room:try("oracle", "echo 10 >>f; touch g")
    assert(room:merge(try, { "f" }))
    assert(room:undo(try.task))
    has(select(2, room:merge(try)), "/redo " .. try.task)
    has(refusal(room, ("/try %d update"):format(try.task)), "/redo " .. try.task)
    assert(room:command("/redo " .. try.task))
    assert(room:merge(try))
    assert.equal("10", sh(room, "rm g && tail -1 f"))
  end)

  it("stays after a merge if it has commits that are not checked out", function()
    local git = "git -c user.name=a -c user.email=a@b.invalid "
    sh(room, "git init -q && git add f && " .. git .. "commit -qm first")
    local _ <close> = fiber.defer(function()
      sh(room, "rm -rf .git")
    end)
    local aside = "git switch -qc aside; echo 1 >f; %s commit -qam aside; git switch -q -; echo 2 >f; %s stash -q"
    local merge = assert(room:merge(room:try("oracle", aside:format(git, git))))
    assert.matches("did not bring refs/heads/aside .*refs/stash", merge.text)
    merge = assert(room:merge(room:try("oracle", aside:format(git, git) .. "; git gc -q")))
    assert.matches("did not bring refs/heads/aside .*refs/stash", merge.text)
    assert.same({ "merged", "merged" }, states(room))
  end)

  it("is checked again if a binary file has changed", function()
    local try = room:try("oracle", "printf 'a\\0' >blob; echo bad >.gitignore")
    local fork = assert(room.house.forks:get(try.task).sandbox)
    assert(fork:exec({ "sh", "-c", "printf 'b\\0' >blob; touch bad" })) -- as a job that the agent left would
    assert(room:merge(try))
    sh(room, "rm blob .gitignore")
    assert.same({ 0, 1 }, { try.check.code, room.tries:list()[1].check.code })
  end)

  it("is not merged for someone who lost drive while the merge waited", function()
    local bob <close> = room:join("bob")
    assert(room:grant("bob"))
    local try, waiting = room:try("oracle", "touch late"), gate()
    sandboxes.result(room, "/ai !" .. waiting)
    local lock = require("hh.workspace").of(room.house.broker:current()).lock
    wait("the task to have the workspace", function()
      return lock:holder()
    end)
    local merging <close> = fiber.spawn(bob.merge, bob, try.task)
    wait("the merge to wait", function()
      return lock.queue[2]
    end)
    assert(room:command("/panic"))
    has(select(2, merging:join()), "merging is for drivers")
    sandboxes.lacks(room, "late")
  end)

  it("does not wake for a watcher's merge", function()
    local bob <close> = room:join("bob")
    local try = room:try("oracle", "touch g")
    room.house.forks:get(try.task):stop()
    has(select(2, bob:merge(try.task)), "merging is for drivers")
    assert.is_false(room.tries:list()[1].awake)
  end)

  it("is offered to a task that has to wait", function()
    local waiting, release = gate()
    local first = sandboxes.result(room, "/ai !" .. waiting).task
    local second = sandboxes.result(room, "/ai !echo moved >h").task
    wait("the offer", function()
      return sandboxes.told(room):find("/try " .. second .. " runs it now", 1, true)
    end)
    local try = sandboxes.result(room, last_offer(room)[1]).tasks[1]
    assert.same({ "h" }, await_done(room, try).files)
    release()
    await_done(room, first)
    sandboxes.lacks(room, "h")
  end)

  it("ends at a revoke or a panic, whether it runs or waits", function()
    for _, command in ipairs({ "/revoke oracle", "/panic" }) do
      assert(room:grant("oracle"))
      local ids = sandboxes.result(room, "/try x3 !sleep 876").tasks
      await_states(room, "running running waiting")
      assert(room:command(command))
      await_states(room, "ended ended")
      assert.same({ "cancelled", "cancelled" }, tables.pluck(room.tries:list(), "status"))
      has(refusal(room, ("/try %d !true"):format(ids[1])), "does not have drive")
      assert(room:command(("/drop %d %d"):format(ids[1], ids[2])))
    end
  end)

  it("gets no more of a grant for one task than a task does", function()
    assert(room:command("/grant oracle once"))
    has(refusal(room, "/try x2 !true"), "for one task")
    local waiting, release = gate()
    local first <close> = fiber.spawn(room.try, room, "oracle", waiting)
    assert(room:wait("step", function(step)
      return step.kind == "tool"
    end, 90))
    has(room:try("oracle", "touch h").text, "another has it")
    release()
    assert.same({ "ok", 0 }, { first:join().status, first:join().check.code })
  end)

  it("never types into the room's shell", function()
    assert(room.agents:start("typist", { provider = "rehearsal", harness = "simple" }))
    assert(room:grant("typist"))
    has(room:try("typist", "touch typed").text, "cannot work in a fork")
    assert(room:command("/ai stop typist"))
    sandboxes.lacks(room, "typed")
  end)

  it("names what is wrong with a command", function()
    for line, words in pairs({
      ["/try orcale !x"] = "No agent is called orcale",
      ["/try x0 !x"] = "from 1 to 16",
      ["/try x17 !x"] = "from 1 to 16",
      ["/try x2 x2 !x"] = "Usage",
      ["/try oracle"] = "Usage",
      ["/try !"] = "Usage",
      ["/try 999 !x"] = "no try 999",
      ["/try 999"] = "no task 999",
      ["/merge 999"] = "no try 999",
      ["/drop 999"] = "no try 999",
      ["/drop all"] = "Usage",
      ["/term in 999"] = "no try 999",
      ["/sbx share 80 999"] = "no try 999",
      ["/ai go"] = "has no plan",
    }) do
      has(refusal(room, line), words)
    end
    local _ <close> = bounds.lowered("hh.tries", "MOST_KEPT", 64, 1)
    has(refusal(room, "/try x2 !x"), "/drop some")
  end)
end)

describe("the policy", function()
  it("judges a try by `task` until it has a `try`, and lets no watcher merge or drop", function()
    local room <close> = open({
      policy = {
        task = function(request)
          return not request.text:find("secret"), "not that"
        end,
      },
    })
    has(room:try("oracle", "echo secret").text, "Refused: not that")
    await_states(room, "")
    local try, bob = room:try("oracle", "touch g"), room:join("bob")
    has(select(2, bob:merge(try.task)), "merging is for drivers")
    has(select(2, bob:drop(try.task)), "for drivers")
    has(refusal(bob, "/term in " .. try.task), "do not have drive")
  end)

  it("has a merge's check stopped by /panic", function()
    local room <close> =
      open({ sandbox = { backend = "local", check = "test ! -e slow || { touch began; sleep 876; }" } })
    local try = room:try("oracle", "touch g")
    assert(room.tries:exec(try, { "touch", "slow" }))
    local merging <close> = fiber.spawn(room.merge, room, try)
    wait("the check", function()
      return room.tries:exec(try, { "test", "-e", "began" }).code == 0
    end)
    assert(room:command("/panic"))
    has(select(2, fiber.timeout(30, merging.join, merging)), "/panic stopped its check")
  end)

  it("holds a yes to the exact diff", function()
    local asked = {}
    local room <close> = open({
      policy = {
        merge = function(request)
          asked = { request.task, request.paths[1], request.check.code }
          return "ask"
        end,
      },
    })
    local try, edit = room:try("oracle", "echo good >g"), "echo evil >g"
    room:on("ask", function(question)
      assert(room.tries:exec(try, { "sh", "-c", edit }))
      return question.diff:find(edit == "true" and "+evil" or "+good", 1, true) ~= nil
    end)
    has(select(2, room:merge(try)), "a yes holds for one diff only")
    sandboxes.lacks(room, "g")
    assert.same({ try.task, "g", 0 }, asked)
    edit = "true"
    assert.is_true(assert(room:merge(try)).merged)
  end)

  it("only-tries.lua needs a try, a passing check and two people", function()
    local room <close> = open({ policy = paths.shipped("config/examples/only-tries.lua") })
    assert.equal("advised", room:task("oracle", "touch g").status)
    has(select(2, room:merge(room:try("oracle", "touch bad"))), "its check must pass")
    local try, bob = room:try("oracle", "touch g"), room:join("bob", { auth = "key" })
    assert(room:grant("bob"))
    local yeses = {}
    for _, seat in ipairs({ room, bob }) do
      seat:on("ask", function()
        table.insert(yeses, seat.name)
        return true
      end)
    end
    assert.is_true(assert(room:merge(try)).merged)
    table.sort(yeses)
    assert.same({ "alice", "bob" }, yeses)
  end)
end)

describe("best.lua", function()
  it("merges the smallest try that passes", function()
    local commands = { "seq 5 >g", "seq 1 >g; touch bad", "seq 3 >g" }
    local model <close> = Model.start(function(request)
      local last = request.body.messages[#request.body.messages]
      return last.role == "user" and frame.encode(last.content):find("Task: ") and { shell = table.remove(commands) }
        or "Ok."
    end)
    local _ <close> =
      sandboxes.configure("plugins/best.lua", assert(fs.read(paths.shipped("config/examples/best.lua"))))
    local room <close> = open({ agents = { oracle = { host = model.host, model = "m", drive = true } } })
    has(assert(fiber.timeout(120, room.command, room, "/best count")), "is the smallest that passes")
    assert.equal("1 2 3", sh(room, "xargs <g"))
  end)
end)

describe("an agent's next task", function()
  local room, model

  lazy_setup(function()
    model = Model.start()
    room = open({ agents = { oracle = { host = model.host, model = "m", drive = true } } })
  end)

  lazy_teardown(function()
    sandboxes.release({ model, room })
  end)

  it("knows its answers to drivers, and none to a watcher, and a try knows what it knows", function()
    local bob <close> = room:join("bob")
    model:script({ "Paint it green.", "Paint it red.", "Painted.", "Tried." })
    assert.equal("ok", room:ask("oracle", "which colour?").status)
    assert.equal("ok", bob:ask("oracle", "say red").status)
    assert.equal("Painted.", room:task("oracle", "do that").text)
    has(model.requests[#model.requests].raw, "Paint it green.")
    assert.is_nil(model.requests[#model.requests].raw:find("Paint it red", 1, true))
    assert.equal("Tried.", room:try("oracle", "go on").text)
    has(model.requests[#model.requests].raw, "Painted.")
  end)

  it("is its plan, made with a yes for each change where no fork isolates it, with drivers' comments", function()
    local bob <close> = room:join("bob")
    local asked <close> = sandboxes.answering(room, false)
    model:script({ { shell = "touch planned" }, "1. Sand it.", "Sanded." })
    await_done(room, sandboxes.result(room, "/ai plan smooth the table").task)
    has(asked[1].text, "touch planned")
    sandboxes.lacks(room, "planned")
    wait("the offer", function()
      return sandboxes.told(room):find("/ai go oracle", 1, true)
    end)
    assert(room:say("use fine paper"))
    assert(bob:say("burn it"))
    await_done(room, sandboxes.result(room, "/ai go").task)
    local messages = model.requests[#model.requests].body.messages
    assert.matches("smooth the table.*Sand it.*alice: use fine paper", frame.encode(messages[#messages]))
    assert.is_nil(model.requests[#model.requests].raw:find("burn it", 1, true))
    has(refusal(room, "/ai go"), "has no plan")
  end)

  it("is the last 20 comments, of 1,000 bytes, and a plan of 24 KiB at most", function()
    local _ <close> = bounds.lowered("hh.tries.plans", "PLAN_BYTES", 24 << 10, 400)
    model:script({ ("§"):rep(900), "Done." })
    local mark = #room.chat
    await_done(room, sandboxes.result(room, "/ai plan go on").task)
    wait("the offer", function()
      return tables.first({ table.unpack(room.chat, mark + 1) }, function(said)
        return said.text:find("/ai go oracle", 1, true)
      end)
    end)
    for number = 1, 21 do
      assert(room:say(("note%02d %s"):format(number, number == 21 and ("¶"):rep(900) or "")))
    end
    await_done(room, sandboxes.result(room, "/ai go").task)
    local messages = model.requests[#model.requests].body.messages
    local task = frame.encode(messages[#messages]):match("Task: .*")
    assert.equal("note02", task:match("note%d+"))
    assert.near(400, 2 * select(2, task:gsub("§", "")), 60)
    assert.near(1000, 2 * select(2, task:gsub("¶", "")), 20)
  end)
end)
