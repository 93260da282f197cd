-- The processes that serve a room's work are killed in the middle of it. Each time nothing is lost, the message says
-- why and what to do, and the room goes on. faults_spec.lua has those of a task.
local Repos = require("spec.support.repos")
local bulk = require("hh.model.bulk")
local engines = require("spec.support.engines")
local fiber = require("hh.async.fiber")
local hh = require("hh")
local process = require("hh.async.process")
local sandboxes = require("spec.support.sandboxes")
local ssh = require("spec.support.ssh")
local tables = require("hh.util.tables")
local wait = require("spec.support.wait")

local has, sh, ROOT = sandboxes.has, sandboxes.sh, { user = "root" }

describe("the process that works on a large model request", function()
  it("gives no part of its result if it is killed, and the next one works", function()
    local spawn, body = process.spawn, ("x"):rep(300000)
    local job = { module = "string", name = "rep", settings = 50 }
    local _ <close> = fiber.defer(function()
      process.spawn = spawn
    end)
    function process.spawn(...)
      process.spawn = spawn
      local worker = assert(spawn(...))
      local all = worker.stdout.all
      rawset(worker.stdout, "all", function(stream, limit)
        stream:peek()
        worker:kill("sigkill")
        return all(stream, limit)
      end)
      return worker
    end
    assert.matches("ended early.*try again", select(2, bulk.run(job, body, 1 << 26)))
    assert.equal(50 * #body, #bulk.run(job, body, 1 << 26))
  end)
end)

describe("a room goes on after the killing of", function()
  local repo, room, kim

  -- Kills the process that a shell line names, once it names one.
  local function kill(line)
    wait(line, function()
      return room.sandbox:exec({ "sh", "-c", "pid=$(" .. line .. ") && kill -KILL $pid" }, ROOT).code == 0
    end, 120)
  end

  -- The nearest of root's processes above a program is its steward.
  local function kill_steward_of(program)
    kill(
      ([[p=$(pgrep -of '^%s') && until [ $(ps -o uid= $p) = 0 ]; do p=$(ps -o ppid= $p); done && echo $p]]):format(
        program
      )
    )
  end

  local function gone(program)
    wait(program .. " to end", function()
      return room.sandbox:exec({ "pgrep", "-f", "^" .. program }).code == 1
    end, 60)
  end

  setup(function()
    engines.podman():close()
    repo = Repos.new()
    local identity, public = ssh.keygen(repo.root)
    kim = { name = "kim", identity = identity }
    room = hh.room({
      name = sandboxes.unique(),
      listen = "127.0.0.1:0",
      members = { kim = { keys = { public }, drive = true } },
      sandbox = { backend = "podman", image = "hh-base", repo = repo.path },
      agents = { oracle = { provider = "rehearsal", drive = true } },
    })
  end)
  teardown(function()
    local _ <close> = repo
    local _ <close> = room
    assert(room.sandbox:stop({ discard = true }))
  end)

  it("the shell's steward", function()
    assert(room:type("sleep 901\n"))
    kill_steward_of("sleep 901")
    gone("sleep 901")
    wait("a new shell", function()
      room:type("touch typed\n")
      return room.sandbox:read("typed")
    end, 60)
  end)

  it("an agent's steward, whose task keeps its diff", function()
    local running = fiber.spawn(room.task, room, "oracle", "touch one; sleep 902")
    kill_steward_of("sleep 902")
    local result = running:join()
    assert.same({ "failed", { "one" } }, { result.status, result.files })
    assert.matches("killed by signal 9.*give it the task again", result.text)
    gone("sleep 902")
    assert.equal("ok", room:task("oracle", "touch two").status)
  end)

  it("the watcher of its disk, which comes back", function()
    local WATCHER = "pgrep -f 'helper [s]pace'"
    local first = sh(room, WATCHER)
    kill(WATCHER)
    wait("another watcher", function()
      local found = room.sandbox:exec({ "sh", "-c", WATCHER })
      return found.code == 0 and found.stdout ~= first .. "\n"
    end, 60)
  end)

  it("the server of an upload", function()
    repo:sh("head -c 3000000 /dev/zero >../big")
    local argv, env, host = ssh.command("scp", room.door, kim)
    local function upload(...)
      return assert(
        process.spawn(tables.join(argv, { ... }, { repo.root .. "/big", host .. ":/tmp/big" }), { env = env })
      )
    end
    local slow <close> = upload("-l", "100")
    kill("test -e /tmp/big && pgrep sftp-server")
    has(process.collect(slow, { timeout = 120 }).stderr, "its server was killed by signal 9. Try again.")
    assert.equal(0, process.collect(upload(), { timeout = 120 }).code)
    assert.equal("3000000", sh(room, "wc -c </tmp/big"))
  end)

  it("the git of a fetch, which leaves the project as it was", function()
    sh(room, "echo work >work")
    local real, before = sh(room, "command -v git"), repo:state() .. repo:sh("git for-each-ref")
    local dying = '#!/bin/sh\\ncase "$*" in *pack-objects*) printf PACK; kill -KILL $$ ;; esac\\nexec %s.real "$@"\\n'
    sh(room, ("mv %s %s.real; printf '%s' >%s; chmod 755 %s"):format(real, real, dying:format(real), real, real), ROOT)
    local refusal = sandboxes.refusal(room, "/sbx fetch")
    sh(room, ("mv %s.real %s"):format(real, real), ROOT)
    has(refusal, "git was killed by signal 9")
    assert.equal(before, repo:state() .. repo:sh("git for-each-ref"))
    assert(room:command("/sbx fetch"))
    assert.equal("work", repo:sh("git show $(git for-each-ref --format='%(refname)' 'refs/**/wip'):work"))
  end)

  it("a try's fork, whose diff and merge have all that it wrote", function()
    local running = fiber.spawn(room.try, room, "oracle", "echo tried >tried; sleep 903")
    local fork = wait("the try's command", function()
      local one = room.house.broker.forks[1]
      return one and one:exec({ "pgrep", "-f", "^sleep 903" }).code == 0 and one
    end, 240)
    assert(process.output({ "podman", "kill", fork.instance.name }))
    local result = running:join()
    assert.equal("failed", result.status)
    has(assert(room:command("/diff " .. result.task)), "+tried")
    wait("its file to be counted", function()
      return room.tries:list()[1].files == 1
    end, 120)
    assert(room:merge(result))
    assert.equal("tried", sh(room, "cat tried"))
  end)
end)
