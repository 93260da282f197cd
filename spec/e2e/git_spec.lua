-- The way in and out on Podman, where members have accounts: with the image's git, the oldest and the newest.
local Repos = require("spec.support.repos")
local engines = require("spec.support.engines")
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local gits = require("spec.support.gits")
local hh = require("hh")
local process = require("hh.async.process")
local sandboxes = require("spec.support.sandboxes")

local has, sh = sandboxes.has, sandboxes.sh
local ROOT, ALICE, BOB = { user = "root" }, { user = "alice" }, { user = "bob" }

-- Puts that git before the image's, with the libraries that came with it.
local function install(room, age)
  local folder <close> = fs.scratch()
  local script = [[
    mkdir -p "$2/git/bin" "$2/git/lib" && cp "$1" "$2/git/bin"
    cp $(ldd "$1" | grep -o "${1%/bin/git}[^ ]*") "$2/git/lib" && chmod -R a+rX "$2/git"]]
  assert(process.output({ "sh", "-ec", script, "sh", gits.program(age), folder.path }))
  assert(room.sandbox:push(folder.path .. "/git", "/tmp/git"))
  -- It looks for its system config where it was installed, which may be in root's home.
  sh(room, "mv /tmp/git /opt/git && ln -s /opt/git/bin/git /usr/local/bin/git && chmod a+x /root", ROOT)
end

for age, version in pairs({ ["image's"] = "2%.", oldest = "2%.30%.", newest = "2%.56%." }) do
  describe(
    ("a project, with the %s git in the sandbox,%s"):format(age, age == "image's" and "" or " #conda"),
    function()
      it("goes in, follows a sync, and comes home or is named, whoever worked on it", function()
        local _ <close> = engines.podman()
        local repo <close> = Repos.new()
        repo:sh([[
        git lfs install --local >/dev/null; git lfs track '*.bin' >/dev/null; seq 1000 >a.bin
        echo key >test.key; chmod 600 test.key; commit large; echo edit >a]])
        local sandbox = { backend = "podman", image = "hh-base", network = "none" }
        local room <close> = hh.room({ name = sandboxes.unique(), owner = "alice", sandbox = sandbox })
        local _ <close> = fiber.defer(function()
          assert(room.sandbox:stop({ discard = true }))
        end)
        local _ <close> = assert(room:join("bob"))
        assert(room:grant("bob"))
        if age ~= "image's" then
          install(room, age)
        end
        assert.matches(version, sh(room, "git --version"))
        local project, running = room.house.repo, room.house.broker:current()
        room.room.config.sandbox.repo = repo.path
        assert.is_nil(project:bring(running, repo.path, function() end))
        assert.equal("M a", sh(room, "git status --porcelain", BOB))
        assert.equal("600\n1000", sh(room, "stat -c %a test.key; wc -l <a.bin", ALICE))

        repo:sh("seq 2000 >a.bin; commit more")
        has(assert(project:sync(running)).text, "moved forward by 1 commit")
        assert.equal("2000", sh(room, "git status --porcelain; wc -l <a.bin", BOB))
        assert.same({ nil, false, {} }, { project:parting_fetch(running) })

        -- The owner has sudo, so her git is the guarded one.
        sh(room, "echo 'touch /tmp/hook-ran' >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit")
        sh(room, "seq 10 >b.bin && git add -A && git commit -qm ten", ALICE)
        sandboxes.lacks(room, "/tmp/hook-ran")
        local script = [[set -e
        seq 20 >c.bin; git add -A; git commit -qnm twenty; (umask 077; echo mine >closed); echo open >open
        git worktree add -q ~/tree; git clone -q . ~/clone; git -C ~/clone commit -qm x --allow-empty
        git init -q /tmp/scratch; touch /tmp/scratch/f]]
        sh(room, script, BOB)
        local words, failed, left = project:parting_fetch(running)
        assert.is_true(failed)
        has(left[1], "cannot read (closed)")
        has(left[2], "closed to the shared shell (/home/bob/tree)")
        has(left[3], "/home/bob/clone")
        has(left[3], "/tmp/scratch")
        has(words, "main has 2 new commits")
        local remote = "hh-" .. room.room.name
        repo:sh(("git merge -q %s/main; git cherry-pick -n %s/wip"):format(remote, remote))
        assert.equal("30 open", repo:sh("echo $(cat b.bin c.bin | wc -l) $(cat open)"))

        sh(room, "git config filter.lfs.clean 'git-lfs clean -- %f; touch /tmp/lent'")
        has(sh(room, "! git status 2>&1", ALICE), "a filter.lfs that is not git-lfs")
      end)
    end
  )
end
