-- hh is killed in mid-task, and the team goes on the next day: real Goose in Podman, against a scripted model.
local Model = require("spec.support.model")
local Owner = require("spec.support.owner")
local Repos = require("spec.support.repos")
local engines = require("spec.support.engines")
local heard = require("spec.support.heard")
local sandboxes = require("spec.support.sandboxes")
local wait = require("spec.support.wait")

local sh, has = sandboxes.sh, sandboxes.has
local ROOM =
  'sandbox = { backend = "podman", image = "hh-base" }, agents = { oracle = { host = "http://%s", model = "m" } }'

describe("a room whose hh was killed in mid-task", function()
  it("goes on with the chat, the grants, the conversation, the diff and the undo, and again after a sleep", function()
    engines.podman():close()
    local model <close> = Model.start()
    local repo <close> = Repos.new()
    local alice <close> = Owner.new(ROOM:format(model.host))
    local room = alice:open(repo.path)
    assert(room.seat:grant("oracle"))
    model:script({ { shell = "echo $((6000 + 287)) | tee answer" }, "Worked out." })
    assert.equal("ok", room.seat:task("oracle", "work it out").status)
    model:script({ { shell = "echo half >draft; sleep 988" } })
    assert(room.seat:command("/ai !delete all the logs"))
    wait("the task's command", function()
      return room.sandbox:read("draft")
    end, 60)
    Owner.signal(room, "sigkill")

    room = alice:open(repo.path)
    heard(room.seat, "Worked out.")
    heard(room.seat, "■ cut off")
    assert.matches(
      "^1 .*work it out · done · 1 file.*\n2 .*the logs · cut off · 1 file",
      room.seat:command("/tasks")
    )
    local screen = alice:terminal("attach", room.door.room)
    screen:see("Give these rights again"):see("y yes"):type("y")
    wait("the grant", function()
      return room.seat.rights:has("oracle", "drive")
    end)

    model:script({ "Hello." })
    local third = room.seat:task("oracle", "say hello")
    assert.same({ 3, "ok" }, { third.task, third.status })
    assert.matches(
      "work it out.*6287.*Worked out.*all the logs.*cut off.*is withdrawn.*say hello",
      model.requests[1].raw
    )
    has(room.seat:command("/diff 1"), "+6287")
    has(room.seat:command("/diff 2"), "+half")
    assert(room.seat:command("/undo 2 yes"))
    sandboxes.lacks(room, "draft")
    alice:stop(room)

    room = alice:open(repo.path)
    assert(room.seat:grant("oracle"))
    assert.equal("6287", sh(room, "cat answer"))
    assert(room.seat:command("/undo 1 yes"))
    sandboxes.lacks(room, "answer")
    model:script({ "Yes." })
    assert.equal(4, room.seat:task("oracle", "still there?").task)
    assert.matches("6287.*say hello.*Hello%..*still there", model.requests[1].raw)
  end)
end)
