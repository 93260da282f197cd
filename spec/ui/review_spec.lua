-- Reviewing a real task's diff at two terminals, and the verbs behind that.
local Reviewed = require("spec.support.reviewed")
local Viewer = require("spec.support.viewer")
local sandboxes = require("spec.support.sandboxes")
local wait = require("spec.support.wait")

local has = sandboxes.has

local place, alice, bob, given
local function join(name)
  return Viewer.join(place.house, { name = name, owner = name == "alice" }, { rows = 24, cols = 60 })
    :see("Say something")
end
local function refusal(line, name)
  local client = name and next(place.room.members[name].clients)
  local reply, problem = place.room:command(line, client)
  assert.is_nil(reply)
  return problem
end
local function listen()
  place.room.events:on("task", function(task)
    given = task
  end)
end

local function await_follow_up(words)
  wait("the follow-up", function()
    return given.text:find(words)
  end)
end

describe("a review in a kept room", function()
  it("goes from hunk to hunk, shows everyone a comment even as its line moves, and outlasts a sleep", function()
    place = Reviewed.open({ name = "study" }, true)
    listen()
    local _ <close> = place
    alice, bob = join("alice"), join("bob")
    assert.equal(1, place:edit())
    alice:type("/diff\r"):see("M app")
    bob:type("/diff 1\r"):see("M app"):type("nnjjjjjc"):see("add the comment"):type("Use digits\r")
    alice:see("┃ bob: Use digits"):type("nd"):shows([[
─ oracle's task 1: 2 files, +3 −3 ───────────── 3–23 of 26 ─|
                                                            |
 app  +3 −2                                                 |
▌   @@ -1,5 +1,6 @@                                         |
▌ 1  1                                                      |
▌ 2 -2                                                      |
▌ 2 +two                                                    |
▌ 3 +more                                                   |
▌ 4  3                                                      |
▌ 5  4                                                      |
▌ 6  5                                                      |
    @@ -15,6 +16,6 @@                                       |
 16  15                                                     |
 17  16                                                     |
 18  17                                                     |
 18 -18                                                     |
 19 +eighteen                                               |
    ┃ bob: Use digits                                       |
 20  19                                                     |
 21  20                                                     |
                                                            |
 q.sql  +0 −1                                               |
 Drop this hunk?                                            |
 study                                          y yes  n no |
]])
    alice:type("y"):lose("+two")
    bob:lose("+two"):shows([[
─ oracle's task 1: 2 files, +1 −2 ──────────────────────────|
 M app  +1 −1                                               |
 M q.sql  +0 −1                                             |
                                                            |
 app  +1 −1                                                 |
    @@ -15,6 +15,6 @@                                       |
 15  15                                                     |
 16  16                                                     |
 17  17                                                     |
 18 -18                                                     |
▌18 +eighteen                                               |
    ┃ bob: Use digits                                       |
 19  19                                                     |
 20  20                                                     |
                                                            |
 q.sql  +0 −1                                               |
    @@ -1,2 +1 @@                                           |
  1 --- note                                                |
  1  keep                                                   |
                                                            |
                                                            |
                                                            |
                                                            |
 study          Esc close  n p hunk  c comment  d drop hunk |
]])
    assert.equal("1 2 3 eighteen", place:sh("echo $(sed -n '1,3p; 18p' app)"))
    bob:type("Dy"):see("Undoing is for drivers")
    alice:type("f]]D"):see("Drop q.sql?"):type("y"):lose("--- note")
    assert.equal("-- note\nkeep", place:sh("cat q.sql"))

    sandboxes.release({ alice, bob })
    place.house:close()
    place:wake()
    listen()
    alice, bob = join("alice"), join("bob")
    has(refusal("/review 1", "bob"), "There is no task 1")
    has(refusal("/review 1"), "bob: Use digits\n\nThose are not a driver's")
    alice:type("/diff 1\r"):see("┃ bob: Use digits"):type("r"):see("Give the agent 1 comment?"):type("y")
    alice:see("Send them in your name?"):press("f7")
    await_follow_up("Use digits")
    assert.same({ "oracle", "alice" }, { given.name, given.from })
    has(given.text, "app:19\n| +eighteen\nbob: Use digits")
    place:await_idle()
    has(refusal("/review 1"), "No comment is waiting")
    alice:type("/diff 1\r"):see("bob (sent): Use digits")
    sandboxes.release({ alice, bob })
  end)
end)

describe("a review", function()
  lazy_setup(function()
    place = Reviewed.open()
    listen()
  end)
  before_each(function()
    alice, bob = join("alice"), join("bob")
  end)
  after_each(function()
    sandboxes.release({ alice, bob })
    place:await_idle()
  end)
  lazy_teardown(function()
    place:close()
  end)

  it("undoes once when two people press Undo", function()
    local id = place:edit()
    assert(place.room:command("/grant bob"))
    for _, viewer in ipairs({ alice, bob }) do
      viewer:type(("/diff %d\r"):format(id)):see("M app"):type("u"):see("Undo the whole task?")
    end
    alice:type("y"):see(", undone")
    bob:see(", undone"):type("y"):see("has been undone already")
    assert.equal("2", place:sh("sed -n 2p app"))
    alice:type("Uy"):lose(", undone")
    assert.equal("two", place:sh("sed -n 2p app"))
  end)

  it("takes comments on removed lines and on the whole change, and refuses what it cannot place", function()
    local id = place:edit()
    local function comment(rest)
      return ("/comment %d %s"):format(id, rest)
    end
    has(refusal(comment("app:10 far")), "The diff does not show app:10")
    has(refusal(comment("app why")), "PATH:LINE is as in")
    has(refusal(comment("nothing:1 why")), "did not change nothing")
    has(refusal(comment("app:2 " .. ("x"):rep(1001))), "1000 bytes at most")
    has(refusal("/comment 999 app:2 why"), "There is no task 999")
    local made = assert(place.handle:comment(id, "q.sql:-1", "Keep this"))
    assert.equal("--- note", made.quote)
    has(refusal("/comment remove " .. made.id, "bob"), "Only they or a driver")
    for _ = 2, 50 do
      assert(place.room:command(comment("app:2 again")))
    end
    has(refusal(comment("app:2 again")), "50 comments waiting")
    assert(place.room:command("/comment remove " .. made.id))
    assert.equal(49, #place.handle.comments:list(id))

    assert(place.room:command("/comment all app:2 Why?"))
    alice:type("/diff all\r"):see("All changes"):see("┃ alice: Why?"):type("njd")
    assert.is_false(alice:type("c"):see("add the comment"):has("Drop"))
  end)

  it("offers comments again if their follow-up was stopped", function()
    local id = assert(place.handle:review("all"))
    assert.equal(id, place.handle.comments:list("all")[1].sent)
    assert(place.room:command("/ai cancel oracle " .. id))
    assert.is_nil(place.handle.comments:list("all")[1].sent)
  end)

  it("gives a try's comments to its fork", function()
    local try = assert(place.handle:try("oracle", "echo hi >new")).task
    alice:see("Ctrl-T opens them"):type("\20"):see("$ echo hi >new")
    alice:type("d"):see("+hi"):type("njcShout\r"):see("┃ alice: Shout"):type("ry")
    await_follow_up("Shout")
    assert.equal(try, place.house.tries:of(given.task).id)
    place:await_idle()
    alice:type("\20m"):see(("› /merge %d"):format(try)):type("\r"):lose("› /merge")
    wait("the merge", function()
      return place.handle.sandbox:read("new") == "hi\n"
    end)
  end)
end)
