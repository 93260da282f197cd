-- Rights hold inside a real sandbox: for root, after a revoke, between guests, and while it is paused.
local Fixture = require("spec.support.agents")
local fiber = require("hh.async.fiber")
local heard = require("spec.support.heard")
local hh = require("hh")
local sandboxes = require("spec.support.sandboxes")
local wait = require("spec.support.wait")

local ROOT = { user = "root" }
local sh = sandboxes.sh

describe("in a sandbox", function()
  local fixture, room
  setup(function()
    local env = { PATH = "/workspace/bin:/usr/local/bin:/usr/bin:/bin", BASH_ENV = "/workspace/bin/ls" }
    fixture = Fixture.open(
      { oracle = {}, typist = { harness = "simple" } },
      { owner = "alice", sandbox = { backend = "podman", image = "hh-base", env = env } }
    )
    room = fixture.room
  end)
  teardown(function()
    fixture:close()
  end)

  local function await_sleeps(wanted)
    wait("the sleeps " .. wanted, function()
      local found = sh(room, "ps -eo args | sed -n 's/^sleep \\(9..\\)$/\\1/p' | sort | xargs")
      return found == wanted, found
    end)
  end

  local function await_root_closed()
    wait("the root shell to close", function()
      return not room.status.root
    end)
  end

  it("git works for every member, and root runs nothing that a driver planted", function()
    local bob <close> = assert(room:join("bob"))
    sh(room, "git init -q . && touch a && git add a")
    for _, user in ipairs({ bob.name, "oracle", "alice" }) do
      sh(room, "git -c user.name=n -c user.email=n@example.org commit -q --allow-empty -m one", { user = user })
    end
    sh(room, "git config core.fsmonitor 'touch /tmp/ran-$(id -u); false'")
    sh(room, "mkdir bin && printf '#!/bin/sh\\ntouch /tmp/ran-$(id -u)\\n' >bin/ls && chmod +x bin/ls")
    assert(room:command("/root"))
    assert(room:type("git status; ls; bash -c true; echo first-$((1))\n"))
    assert(room:expect("dubious ownership.*first%-1"))
    sh(room, "mv .git/* . && rmdir .git && git config -f config core.worktree /workspace") -- in a folder of root's
    assert(room:type("git status; echo second-$((2))\n"))
    assert(room:expect("second%-2"))
    assert(room:type("exit\n"))
    await_root_closed()
    sandboxes.lacks(room, "/tmp/ran-0")
    sh(room, "rm -rf /workspace/*")
  end)

  it("git runs no planted hook or monitor for an account while it has sudo", function()
    local bob <close> = assert(room:join("bob"))
    local as_bob, commit =
      { user = bob.name }, "git -c user.name=n -c user.email=n@example.org commit --allow-empty -m m"
    sh(room, "mkdir -m 777 /tmp/seen && git init -q planted && cd planted && touch a && git add a", as_bob)
    sh(room, "git -C planted config core.fsmonitor 'touch /tmp/seen/monitor; false'")
    sh(room, "cd planted/.git/hooks && echo 'touch /tmp/seen/hook' >pre-commit && chmod +x pre-commit")
    local function ran(prefix)
      local script = "cd planted && (%s git status && %s %s) >/dev/null && ls /tmp/seen | xargs && rm -f /tmp/seen/*"
      return sh(room, script:format(prefix, prefix, commit), as_bob)
    end
    assert(room:command("/sudo bob"))
    assert.equal("", ran(""))
    assert(room:command("/unsudo bob"))
    assert.equal("hook monitor", ran(""))
    assert(room:command("/sudo bob"))
    assert.equal("", ran("sudo"))
    sh(room, "rm -rf planted", ROOT)
  end)

  it("git stops at a config that can name a program, for an account with sudo", function()
    local as_owner, commit = { user = "alice" }, "git -c user.name=n -c user.email=n@example.org commit -qm m"
    local made = "git init -q %s && (cd %s && touch a && echo '* filter=x' >.gitattributes && git add . && %s)"
    sh(room, made:format("top", "top", commit), as_owner)
    sh(room, ("cd top && " .. made .. " && git add 'in ner' 2>/dev/null"):format("'in ner'", "'in ner'", commit))
    local function tried(command)
      local script = ("cd top && touch a 'in ner/a' && %s 2>&1 >/dev/null; echo $?"):format(command)
      return sh(room, script, as_owner)
    end
    sh(room, "cd top && git remote add origin ../x && git config branch.main.remote origin")
    assert.equal("0", tried("git status"))
    local plant = "'touch /tmp/lent-$(id -u); cat'"
    for _, case in ipairs({
      {
        "top",
        "filter.x.clean",
        "git status",
        "sudo git status",
        "bash -lc 'git status'",
        "cd / && git -C $OLDPWD status",
      },
      { "top", "core.pager", "git -p -c a.b=c log" },
      { "top", "alias.st", "cd / && git --git-dir $OLDPWD/.git st" },
      { "top", "include.path", "git status" },
      { "top/in ner", "filter.x.clean", "git status", "GIT_LITERAL_PATHSPECS=1 git status" },
    }) do
      sh(room, ("git -C '%s' config %s %s"):format(case[1], case[2], plant))
      for index = 3, #case do
        local said = tried(case[index])
        sandboxes.has(said, ("/workspace/%s/.git has %s in its config"):format(case[1], case[2]))
        assert.matches("run /usr/bin/git%.\n128$", said)
      end
      sh(room, ("git -C '%s' config --unset %s"):format(case[1], case[2]))
    end
    sh(room, "git init -q ~/own && git -C top config extensions.worktreeConfig true", as_owner)
    for _, case in ipairs({
      { "config", "core.worktree", "/home/alice" },
      { "config", "core.worktree", "/home/alice/own" },
      { "config.worktree", "core.worktree", "/home/alice" },
      { "config", "submodule.s.update", "'!touch /tmp/lent-0'" },
    }) do
      sh(room, ("git config -f top/.git/%s %s %s"):format(table.unpack(case)))
      sandboxes.has(tried("git reset --hard"), ("has %s in its config"):format(case[2]))
      sh(room, ("git config -f top/.git/%s --unset %s"):format(table.unpack(case)))
    end
    assert.equal("", sh(room, "find /tmp -name 'lent-*'"))

    sh(room, "git -C top config alias.st status")
    sh(room, "git -C top st", { user = "oracle" })
    sh(room, "cd ~/own && git config alias.st status && git st", as_owner)
    sh(room, "rm -rf top", ROOT)
  end)

  it("git does an account with sudo's everyday work, whatever that writes into a config", function()
    local script = [[
      set -e
      export HOME=$(mktemp -d)
      git config --global user.name n && git config --global user.email n@example.org
      git config --global protocol.file.allow always
      mkdir daily && cd daily && git init -q first && cd first
      mkdir d e && touch d/a e/b && git add . && git commit -qm one
      git clone -q --bare . ../bare.git && git -C ../bare.git worktree add -q ../linked && git -C ../linked status
      git submodule -q add ../bare.git inner && git config -f .gitmodules submodule.inner.update rebase
      git commit -qam two && git clone -q --recurse-submodules . ../second && cd ../second
      git -C inner worktree add -q ../../inner-linked && git -C ../inner-linked status
      echo more >d/a && git stash -q && git stash pop -q && git commit -qam three && git rebase -qf HEAD~1
      git sparse-checkout set --sparse-index d
      git maintenance register && git maintenance run
      git config blame.ignoreRevsFile .revisions
      git status >/dev/null && echo whole
    ]]
    assert.matches("whole$", sh(room, script, { user = "alice" }))
    sh(room, "rm -rf daily", ROOT)
  end)

  it("/panic ends the root shell and its jobs, an earlier one's too", function()
    assert(room:command("/root") and room:type("env -i setsid -f sleep 901; sleep 0.2; exit\n"))
    await_root_closed()
    assert(room:command("/root") and room:type("nohup sleep 902 >/dev/null & (setsid sleep 903 &); sleep 904\n"))
    await_sleeps("901 902 903 904")
    assert(room:command("/panic"))
    await_sleeps("")
    await_root_closed()
  end)

  it("a revoke ends what `simple` typed, and nobody else's jobs", function()
    local function task(script)
      fixture.model:script({ "```sh\n" .. script .. "\n```" })
      assert.equal("ok", room:task("typist", "go").status)
    end
    assert(room:type("sleep 910 &\n"))
    await_sleeps("910")
    assert(room:grant("typist"))
    task("nohup sleep 911 >/dev/null 2>&1 &\nsetsid -f sleep 912\necho typed-$((1))")
    assert(room:expect("typed%-1.*%$"))
    await_sleeps("910 911 912")
    assert(room:type("sleep 913 &\n"))
    await_sleeps("910 911 912 913")
    task("sh -c 'trap \"\" INT; sleep 914'\ntouch later")
    await_sleeps("910 911 912 913 914")
    assert(room:revoke("typist"))
    await_sleeps("910 913")
    sandboxes.lacks(room, "later")

    assert(room:grant("typist"))
    task("cat >note <<E\nx\nE\nsleep 916\nsleep 917 &")
    await_sleeps("910 913 916")
    assert(room:type("sleep 918\n")) -- ahead
    sh(room, "kill $(grep -lszx '91[6]' /proc/[0-9]*/cmdline | cut -d/ -f3)")
    await_sleeps("910 913 917 918")
    assert(room:revoke("typist"))
    await_sleeps("910 913 918")
    assert(room:type("\3"))
    await_sleeps("910 913")

    assert(room:grant("typist", "once"))
    task("sleep 915")
    await_sleeps("910 913 915")
    assert(room:command("/panic"))
    await_sleeps("910 913")
    assert(room:type("kill $(jobs -p)\n"))
    await_sleeps("")
  end)

  it("a new guest of an old name gets none of the last one's private files", function()
    for auth, is_same_person in pairs({ password = false, key = true }) do
      local name = "by" .. auth
      local first = assert(room:join(name, { auth = auth }))
      sh(room, "umask 077; echo secret >~/note; echo secret >/tmp/$USER", { member = name })
      first:close()
      local _ <close> = assert(room:join(name, { auth = auth }))
      local read =
        sh(room, "touch ~/new && cat ~/note /tmp/$USER /home/$USER.*/note 2>/dev/null | xargs", { member = name })
      assert.equal(is_same_person and "secret secret" or "", read)
    end
    assert.equal("secret", sh(room, "cat /home/bypassword.*/note", ROOT))
  end)

  it("a driver's process cannot pass for a task's, and so get the sandbox paused", function()
    assert(room:grant("oracle"))
    local running = fixture:linger()
    local tag = assert(fixture:podman("top", "args"):match("helper run (task%-%x+)"))
    local disguise = [[
      cd /tmp && echo 'trap "" TERM; while :; do sleep 920; done' >run
      setsid -f sh run "$1" "/opt/hh/helper run $1" "$(printf '\n1 oracle S x')" >/dev/null 2>&1]]
    assert.equal(0, room.sandbox:exec({ "sh", "-c", disguise, "sh", tag }).code)
    assert(room:revoke("oracle"))
    assert.equal("cancelled", running:join().status)
    fixture.model:script({ "Fine." })
    assert(room:grant("oracle"))
    assert.equal("ok", room:task("oracle", "again").status) -- which waits for the engine's word on the last
    assert.is_nil(room.status.paused)
    await_sleeps("920")
    sh(room, "pkill -KILL -f '^sh run|^sleep 920'")
  end)

  it("a pause from outside is noticed, holds up no /panic, and ends with /sbx resume", function()
    assert.matches("not paused", sandboxes.refusal(room, "/sbx resume"))
    assert(room:grant("oracle") and room:command("/sudo oracle"))
    local running = fixture:linger()
    fixture:podman("pause")
    assert.matches("yet to answer", room:command("/panic"))
    assert.same({ { "alice" }, { "alice" } }, { room.acl.drivers, room.acl.sudoers })
    heard(room, "Something outside hh has paused the sandbox")
    assert.matches("is paused", room:command("/sbx"))
    assert(room:command("/sbx resume"))
    assert.equal("cancelled", running:join().status)
    await_sleeps("")
    local code = wait("a command that the revoke does not kill", function()
      local result = room.sandbox:exec({ "sudo", "-n", "true" }, { user = "oracle" })
      return result.code ~= 137 and result.code
    end)
    assert.equal(1, code)

    wait("the engine's word on the task's processes", function()
      return not room.house.agents.conversations[1]
    end, 60)
    room:command("/sbx resume") -- hh pauses it too, if that word was asked for during the pause
    local mark = fixture:mark()
    fixture:podman("pause")
    assert(room:type("\n"))
    wait("the pause", function()
      return room.status.paused
    end)
    fixture:podman("unpause")
    wait("its end", function()
      return fixture:chat(mark):find("runs again")
    end)
    assert.equal("1", sh(room, "echo 1"))
  end)
end)

describe("a sandbox that is starting", function()
  it("follows an /unsudo at the last moment before ready", function()
    local room <close> = hh.room({})
    local _ <close> = assert(room:join("bob"))
    assert(room:command("/sudo bob"))
    local main = room.house.terminals.main
    function main.await_program()
      main.await_program = nil
      assert(fiber.spawn(room.command, room, "/unsudo bob"):join())
    end
    assert(room:command("/sbx podman hh-base"))
    assert.is_nil(rawget(main, "await_program"))
    assert.equal(1, room.sandbox:exec({ "sudo", "-n", "true" }, { user = "bob" }).code)
  end)
end)
