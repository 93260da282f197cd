-- How far one person's yes to a call reaches. spec/e2e/conversation_spec.lua has the owner's, with real agents.
local approvals = require("hh.agent.approvals")
local hh = require("hh")
local sandboxes = require("spec.support.sandboxes")

describe("a moderator's yes", function()
  local room, carol, moderating, task

  local function run(command)
    return (approvals.judge(task, { tool = "shell", kind = "execute", command = command }))
  end

  before_each(function()
    moderating = true
    room = hh.room({
      owner = "alice",
      policy = {
        tool = function()
          return "ask"
        end,
        answer = function(request)
          local is_hers = request.actor.name == "carol" and request.asker ~= "carol"
          return moderating and is_hers and not request.question:find("rm ")
        end,
      },
    })
    carol = assert(room:join("carol", { auth = "key" }))
    task = { room = room.room, agent = "oracle", id = 1, givers = { room.room.members.alice } }
    function task.ask(_, question, options)
      return room.room:ask(question, options)
    end
    carol:on("ask", function()
      return "t"
    end)
    room:on("ask", function() end)
  end)

  after_each(function()
    room:close()
  end)

  it("for the rest of a task stands for later calls, while the policy lets them answer", function()
    assert.is_true(run("ls"))
    local asked <close> = sandboxes.answering(room)
    assert.same({ true, 0 }, { run("make"), #asked })
    moderating = false
    assert.same({ false, 1 }, { run("make"), #asked })
  end)

  it("for the rest of a task does not cover a call that they could not answer", function()
    assert.is_true(run("ls"))
    local asked <close> = sandboxes.answering(room)
    assert.same({ false, true, 1 }, { run("rm -r src"), run("make"), #asked })
  end)

  it("for the rest of a task ends when they leave", function()
    assert.is_true(run("ls"))
    carol:close()
    local asked <close> = sandboxes.answering(room)
    assert.same({ false, 1 }, { run("make"), #asked })
  end)

  it("does not pass for their own part in a task that they have steered", function()
    approvals.join(task, room.room.members.carol)
    local questions = 0
    room:on("ask", function()
      questions = questions + 1
      if questions == 2 then
        return false
      end
    end)
    assert.same({ false, 2 }, { run("ls"), questions })
  end)
end)
