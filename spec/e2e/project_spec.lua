-- From a dirty repository, through `hh .`, an agent's fix and guests' commits, to `git merge` on the host.
local Model = require("spec.support.model")
local Project = require("spec.support.project")
local Repos = require("spec.support.repos")
local engines = require("spec.support.engines")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local hh = require("hh")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local sandboxes = require("spec.support.sandboxes")
local ssh = require("spec.support.ssh")
local sys = require("hh.core.sys")
local tables = require("hh.util.tables")

local ROOM = [[return { name = %q, owner = "alice", listen = "127.0.0.1:0",
  members = { bob = { keys = { %q }, email = "bob@example.org" } },
  sandbox = { backend = "podman", image = "hh-base", network = "none" },
  agents = { oracle = { provider = "ollama", host = %q, model = "m" } } }]]

describe("hh .", function()
  it("takes a project in and a branch out, with the right authors", function()
    local _ <close> = engines.podman()
    local repo <close> = Repos.new()
    repo:sh("echo half >>a; echo note >todo; echo SECRET >.env")
    local model <close> = Model.start(function(request)
      local messages = request.body.messages
      local is_first = request.body.tools and messages[#messages].role ~= "tool"
      return is_first and { shell = "echo fixed >>a && git commit -qam fix" } or "Done."
    end)
    local name, identity, public = sandboxes.unique(), ssh.keygen(repo.root)
    local user <close> = Project.new({ ["config/hh/room.lua"] = ROOM:format(name, public, "http://" .. model.host) })
    local argv = { paths.program, ".", "--headless", "--json" }
    local host <close> = assert(process.spawn(argv, { cwd = repo.path, env = user.env }))
    local _ <close> = fiber.defer(function()
      user:hh({ "stop", name })
      user:hh({ "rm", "--yes", name })
    end)
    local door = frame.decode(host.stdout:line(4096) or error(host.stderr:all(65536)))
    local alice <close> = hh.connect(door.socket)
    alice:await(function()
      assert(alice.status.state ~= "error", alice.status.text)
      return alice.status.state == "ready"
    end)
    local status = alice.sandbox:exec({ "git", "status", "--porcelain", "--ignored" }, { user = "alice" })
    assert.equal(" M a\n?? todo\n", status.stdout, status.stderr)

    alice:grant("oracle")
    assert.equal("ok", alice:task("oracle", "fix it").status)

    local login = { name = "bob", identity = identity }
    local words, env, place = ssh.command("ssh", door, login)
    local quoted = tables.map(words, function(word)
      return "'" .. word .. "'"
    end)
    env = tables.merge(env, { GIT_SSH_COMMAND = table.concat(quoted, " "), URL = place .. ":/workspace" })
    assert.matches("Only drivers", repo:sh('! git ls-remote "$URL" 2>&1', env))
    local bob <close> = ssh.frames(door, login)
    bob:expect({ _room = "welcome" })
    alice:grant("bob")
    -- Each sends a whole line as their first keys, so the name has to be there before the keys are.
    bob:send({ _sbx = "input", b64 = sys.base64("git add todo; git commit -qm notes; echo one$((1))\r") })
    assert(alice:expect("one1"))
    assert(alice:type("touch own; git add own; git commit -qm own; echo two$((2))\r"))
    assert(alice:expect("two2"))
    assert(alice:command("/sudo bob")) -- whose own git then has a guard before it
    repo:sh(
      [[git clone -q "$URL" ../bob; cd ../bob; touch pushed; git add pushed
      git -c user.name=Robert -c user.email=r@example.org commit -qm pushed; git push -q; git fetch -q]],
      env
    )
    assert.equal("bob\n", alice.sandbox:exec({ "stat", "-c", "%U", "pushed" }).stdout)

    local branch = ("hh-%s/main"):format(name)
    sandboxes.has(assert(alice:command("/sbx fetch")), branch .. " has 4 new commits")
    assert(alice.sandbox:write("late", "late"))
    sandboxes.has(user:hh({ "stop", name }).stdout, ("git show hh-%s/wip"):format(name))
    local authors = {
      "pushed: Robert <r@example.org> Robert",
      'own: Alice "Al" Ång <alice@example.org> Alice "Al" Ång',
      "notes: bob <bob@example.org> bob",
      "fix: oracle <oracle@hh.invalid> oracle",
    }
    repo:sh("git stash -uq; git merge -q " .. branch)
    assert.equal(table.concat(authors, "\n"), repo:sh("git log -4 --format='%s: %an <%ae> %cn'"))
    assert.equal("one\nhalf\nfixed\nlate", repo:sh(("cat a; git show hh-%s/wip:late"):format(name)))
  end)
end)

describe("a fetch from a full disk", function()
  it("brings the commits, says that the rest did not fit, and keeps the sandbox", function()
    local _ <close> = engines.podman()
    local repo <close> = Repos.new()
    local sandbox = { backend = "podman", image = "hh-base", repo = repo.path, limits = { memory = "256m" } }
    sandbox.persist = true
    local room <close> = hh.room({ name = sandboxes.unique(), sandbox = sandbox })
    sandboxes.sh(room, "echo x >a; git commit -qam x; head -c 999999 /dev/urandom >big")
    -- A fetch writes only in the shared account's home, which moves to the one small file system.
    local fill = "mv /home/room /dev/shm; ln -s /dev/shm/room /home; cat /dev/zero >/dev/shm/filler; true"
    sandboxes.sh(room, fill, { user = "root" })
    local function says_full()
      local said = assert(room.sandbox:fetch()).text
      sandboxes.has(said, "main has 1 new commit")
      assert.matches("NOT fetched: the uncommitted work %(the sandbox's disk is full%)", said)
      assert.equal("", sandboxes.sh(room, "ls -d ~/.hh-fetch; pgrep git; true"))
    end
    says_full()
    sandboxes.sh(room, "truncate --size=-100K /dev/shm/filler", { user = "root" }) -- room for all but `big`
    says_full()
    assert(room.sandbox:stop())
    sandboxes.has(sandboxes.told(room), "is set aside")
    assert(room.sandbox:restore())
    assert.equal("999999", sandboxes.sh(room, "wc -c <big", { user = "root" }))
    assert(room.sandbox:stop({ discard = true }))
  end)
end)
