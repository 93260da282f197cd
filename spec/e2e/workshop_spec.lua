-- Terminals and workshops with real OpenSSH clients, in one Podman sandbox that the shipped example opens.
local Connection = require("hh.doors.ssh.connection")
local Hosted = require("spec.support.hosted")
local Viewer = require("spec.support.viewer")
local engines = require("spec.support.engines")
local fiber = require("hh.async.fiber")
local paths = require("hh.util.paths")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local wait = require("spec.support.wait")

local LEARNERS = 30
local MEGABYTES, PROCESSES = 512, 1024

describe("a workshop", function()
  local hosted, scope, alice
  local learners, pulse = {}, Connection.PULSE_SECONDS

  local function exec(line, user)
    return assert(hosted.house.broker:current():exec({ "sh", "-c", line }, { user = user or "root" })).stdout
  end

  -- The client outlives the example that starts it.
  local function join(name, size)
    return fiber.wait(function(wake)
      scope:spawn(function()
        local viewer <close> = Viewer.ssh(hosted.door, name, size)
        wake(viewer)
        fiber.forever()
      end)
    end)
  end

  -- Runs a line in a learner's shell, and gives the screen once it has ended.
  local function run(viewer, line)
    local mark = text.token(3)
    return viewer:type(("clear; %s; echo end-$((1+1))%s\r"):format(line, mark)):see("end-2" .. mark, 60).screen:text()
  end

  local function processes_of(name)
    return tonumber(exec(("ps -o stat= -u %s | grep -vc Z"):format(name)))
  end

  lazy_setup(function()
    engines.podman()
    Connection.PULSE_SECONDS = 3600 -- the clients outlast each example, and a new timer for a ping would look like a leak
    local file = dofile(paths.shipped("config/examples/workshop.lua"))
    file.name, file.sandbox.limits = nil, { memory = MEGABYTES .. "m", processes = PROCESSES }
    hosted, scope = Hosted.open(file), fiber.scope()
    scope:start(function()
      alice = Viewer.join(hosted.house, { owner = true }, { rows = 50, cols = 160 })
      fiber.forever()
    end)
    alice:see("handed out ~/exercise")
    for number = 1, LEARNERS do
      learners[number] = "pupil" .. number + 10
    end
    learners = fiber.map(learners, function(name)
      local viewer = join(name):see("This terminal is your own", 60):see(":~$", 60)
      viewer.name = name
      return viewer
    end, 4)
  end)
  lazy_teardown(function()
    scope:close()
    hosted:close()
    Connection.PULSE_SECONDS = pulse
  end)

  it("takes each of 30 learners to a shell of their own, with the exercise", function()
    for _, learner in ipairs(learners) do
      learner:type('until [ -e exercise/README ]; do sleep 0.2; done; echo "$USER-in-$PWD" | tee exercise/answer\r')
    end
    for _, learner in ipairs(learners) do
      learner:see(("%s-in-/home/%s"):format(learner.name, learner.name), 60)
    end
    alice:press("f9"):see("31 terminals")
    for _, learner in ipairs(learners) do
      alice:see(learner.name .. "-in-")
    end
    alice:press("escape"):lose("31 terminals")
  end)

  it("lets a learner read the workspace, and reach nothing else", function()
    local one, two = learners[1], learners[2]
    run(two, "echo private >/tmp/two; sleep 600 & echo $! >pid")
    local pid = text.trim(exec("cat ~/pid", two.name))
    assert.matches("Make greet.sh", run(one, "cat /workspace/exercise/README"))
    for _, line in ipairs({
      "touch /workspace/new",
      "echo x >>/workspace/exercise/README",
      "sg hh -c 'touch /workspace/new' </dev/null",
      "sudo -n true",
      "ls /home/" .. two.name,
      "cat /tmp/two",
      "kill " .. pid,
      "cat /proc/" .. pid .. "/environ",
      ("echo hi >/dev/$(ps -o tty= -p %s)"):format(pid),
    }) do
      assert.matches("code=[1-9]", run(one, ("{ %s; } 2>/dev/null; echo code=$?"):format(line)), line)
    end
    one:press("f2"):type(("/term %s\r"):format(two.name)):see("another learner's")
    one:type("\27[17~"):see("/workspace$"):press("f2"):see("You cannot type here")
    one:type("/term mine\r"):see("DRIVING")
  end)

  it("keeps the others working through a fork bomb and a memory hog", function()
    local one, two = learners[3], learners[4]
    -- Both are bounded, and run only under limits that are seen to hold.
    local limits = ("limits %d %d"):format(PROCESSES // 16, MEGABYTES * 1024 // 4)
    assert.matches(limits, run(one, "echo limits $(ulimit -Hu) $(ulimit -Hd)"))
    local hog = "python3 -c 'b = bytearray(%d << 20)' 2>&1 | tail -1"
    assert.matches("MemoryError", run(one, hog:format(MEGABYTES // 2)))
    one:type("for n in $(seq 200); do sleep 600 & done >/dev/null\r"):see("fork: retry", 60)
    assert.is_true(processes_of(one.name) <= PROCESSES // 16)
    assert.matches("\n3\n", run(two, "seq 3 | sort | tail -1"))
    hosted:run("/term close " .. one.name)
    assert.is_true(processes_of(one.name) < 5)
    one:see("closed the terminal"):see(":~$")
  end)

  it("shows the mentor a raised hand, lets her step in, and turns all screens", function()
    local one, other = learners[20], learners[21]
    one:press("f2"):type("/hand\r"):see("number 1 in line"):press("f2")
    alice:see(one.name .. " hand 1"):press("f9"):see("1 hand up"):type("\r"):lose("1 hand up")
    alice:press("f2"):see("DRIVING"):type("echo help-$((1+1))\r"):lose("hand 1"):press("f2")
    one:see("help-2"):see("alice is driving")
    assert.matches("\n13 80\n", run(one, "stty size"))
    alice:type("/term all\r")
    other:see("13 80"):lose("DRIVING")
    fiber.sleep(1.1) -- one who has typed in the last second is not handed the keyboard
    hosted:run("/term back")
    other:see(other.name .. "-in-")
    for _, learner in ipairs({ learners[2], learners[30] }) do
      learner:see("DRIVING")
    end
  end)

  it("hands out without replacing, and collects from one who has left too", function()
    local gone = learners[30]
    run(gone, "echo solved >exercise/README; ln -s /home/alice exercise/link")
    exec("echo more >exercise/extra", "alice")
    assert.equal("30 learners got it, and latecomers will.", (hosted:run("/handout exercise")))
    gone:close()
    wait("their processes to end", function()
      return not hosted.room.members[gone.name] and processes_of(gone.name) == 0
    end)
    local reply, result = hosted:run("/collect exercise")
    assert.matches("^Collected from 30 learners", reply)
    local files = ("cd %s; ls | wc -l; cd %s/exercise; cat README extra"):format(result.folder, gone.name)
    assert.equal("30\nsolved\nmore\n", exec(files, "alice"))
    assert.equal("exercise\n", exec(("ls -A %s/%s"):format(result.folder, learners[1].name), "alice"))
    local back <close> = Viewer.ssh(hosted.door, gone.name):see(":~$", 60)
    alice:see(gone.name .. " is back")
    hosted:run("/collect exercise")
    assert.matches("solved", exec(("cat ~/collected/*/%s+earlier/*/exercise/README"):format(gone.name), "alice"))
    hosted:run("/handback " .. gone.name)
    assert.matches("\nsolved\n", run(back, "cat pupil*/exercise/README"))
    assert.matches("Make greet.sh", run(back, "until cat exercise/README; do sleep 0.2; done"))
    assert.matches("no other", hosted:refusal("/handback " .. learners[1].name))
    assert.matches("there is no nothing", hosted:refusal("/handout nothing"))
    exec("head -c 65M /dev/zero >big", "alice")
    assert.matches("larger than 64", hosted:refusal("/handout big"))
  end)

  it("hands out a folder of the mentor's home, and nothing beside it", function()
    exec("cd; mkdir hints solutions; echo hint >hints/one; echo answer >solutions/one", "alice")
    hosted:run("/handout ~/hints")
    assert.equal("hints\n", exec(("ls /home/%s | grep -e hints -e solutions"):format(learners[1].name)))
    assert.matches("there is no nothing", hosted:refusal("/handout ~/nothing"))
  end)

  it("leaves a handout's private files behind and names them, unless told otherwise", function()
    exec("mkdir -p api/.ssh; cd api; touch app .env .env.example .ssh/known '[a] b'; chmod 660 '[a] b'", "alice")
    local home = "/home/" .. learners[1].name
    local function given()
      return exec(("cd %s/api; find . -type f | LC_ALL=C sort | xargs"):format(home))
    end
    local named = " Left out, as private: api/.env, api/.ssh, api/[a] b. --private hands those out too."
    assert.equal(named, hosted:run("/handout api"):match("latecomers will%.(.*)"))
    assert.equal("./.env.example ./app\n", given())
    hosted:run("/handout api/.env")
    exec(("test -e %s/.env"):format(home))
    assert.equal("", hosted:run("/handout api --private"):match("latecomers will%.(.*)"))
    assert.equal("./.env ./.env.example ./.ssh/known ./[a] b ./app\n", given())
  end)

  it("ends a learner's terminal with a revoke or a kick, and all their processes", function()
    local one = learners[2]
    run(one, "env -i setsid nohup sleep 600 >/dev/null 2>&1 & true")
    hosted:run("/revoke " .. one.name)
    assert.equal(0, processes_of(one.name))
    one:lose("DRIVING"):close()
    wait("them to leave", function()
      return not hosted.room.members[one.name]
    end)
    local back <close> = Viewer.ssh(hosted.door, one.name)
    back:see("F1 help"):type("/term mine\r"):see("you do not have drive")
    hosted:run("/kick " .. learners[5].name)
    hosted:run("/unkick " .. learners[5].name)
    wait("their processes to end", function()
      return processes_of(learners[5].name) == 0
    end)
    hosted:run("/revoke *")
    assert.same(
      { "main" },
      tables.map(hosted.house.terminals.all, function(terminal)
        return terminal.name
      end)
    )
  end)

  it("lets two drivers work in two terminals at once, one of them with sudo", function()
    hosted:run("/revoke *")
    local bob <close> = Viewer.ssh(hosted.door, "bob"):see("F1 help")
    local carol <close> = Viewer.ssh(hosted.door, "carol"):see("F1 help")
    hosted:run("/grant bob")
    hosted:run("/grant carol")
    hosted:run("/sudo carol")
    bob:see("You have drive. Press F2"):press("f2"):see("DRIVING")
    carol:type("/term mine\r"):see("DRIVING"):see("carol@")
    local ours, theirs = "echo bob-$((1+1)) >>/workspace/both\r", "sudo id -un|tee -a both;echo ok-$?\r"
    for at = 1, math.max(#ours, #theirs) do
      bob:type(ours:sub(at, at))
      carol:type(theirs:sub(at, at))
    end
    carol:see("ok-0"):see("main • (")
    wait("both lines", function()
      return exec("sort both") == "bob-2\nroot\n"
    end)
    bob:see("carol •"):type("\27[17~"):see("ok-0"):lose("DRIVING")
    local col = bob.screen:text():find("main") - 2 -- the rule before it has three bytes
    bob:type(("\27[<0;%d;1M\27[<0;%d;1m"):format(col, col)):see("echo bob-")
    carol:type("sudo sleep 601\r")
    wait("root's process", function()
      return exec("pgrep -u root -fx 'sleep 601'") ~= ""
    end)
    hosted:run("/unsudo carol")
    carol:lose("DRIVING")
    wait("root's process to end", function()
      return exec("pgrep -fx 'sleep 601'") == ""
    end)
  end)
end)
