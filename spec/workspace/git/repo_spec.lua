-- In and out, with real git on the local backend. spec/e2e/project_spec.lua has Podman and the ssh door.
local Repos = require("spec.support.repos")
local config = require("hh.workspace.git.config")
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local hh = require("hh")
local loop = require("spec.support.loop")
local pack = require("hh.workspace.git.pack")
local process = require("hh.async.process")
local sandboxes = require("spec.support.sandboxes")
local transfer = require("hh.workspace.files.transfer")
local uv = require("luv")
local wait = require("spec.support.wait")

local has, sh, told = sandboxes.has, sandboxes.sh, sandboxes.told

local function open(folder, name, more)
  local sandbox = more or {}
  sandbox.backend, sandbox.repo = "local", folder
  return hh.room({ name = name or sandboxes.unique(), owner = "alice", sandbox = sandbox })
end

local STATUS = "git status --porcelain --branch; git diff; git diff --cached; git log --format=%H"

describe("sandbox.repo", function()
  it("brings the branch and all uncommitted work, and leaves the rest behind", function()
    local repo <close> = Repos.new()
    repo:sh([[
      git tag -am v1 v1; git branch other; echo stashed >a; git stash -q; git switch -qc fix
      echo staged >a; git add a; echo unstaged >>a; rm b c; mkdir c; echo in >c/d; ln -s a link
      echo new >'é "x"
y'; echo x >run; chmod +x run; echo SECRET >.env; echo local >>.git/info/exclude; touch local
      git remote add origin https://me:SECRET@example.org/app.git; git config alias.x SECRET
      echo SECRET >.git/hooks/pre-commit]])
    local status, before = repo:sh(STATUS), repo:state() .. repo:sh("find .git/objects -type f | sort")
    local room <close> = open(repo.path)
    assert.equal(before, repo:state() .. repo:sh("find .git/objects -type f | sort"))
    assert.equal(status, sh(room, STATUS))
    assert.equal("a\nx", sh(room, "git fsck --no-dangling && test -x run && readlink link && cat run"))
    assert.equal("fix\nmain\nother\nv1", sh(room, "git for-each-ref --format='%(refname:short)'"))
    assert.equal("https://example.org/app.git", sh(room, "git remote get-url origin"))
    assert.equal(
      "",
      sh(room, "grep -rl SECRET .; git cat-file --batch-all-objects --batch | grep -a 'SECRET\\|stashed'; :")
    )
    sandboxes.lacks(room, "local")
  end)

  it("takes every kind of credential out of a remote's address", function()
    for url, public in pairs({
      ["https://token@example.org/a.git?key=1"] = "https://example.org/a.git",
      ["https://me:p@ss@example.org/a"] = "https://example.org/a",
      ["https://me:p/ss@example.org/a"] = false,
      ["ssh://git:pass@example.org:22/a"] = "ssh://git@example.org:22/a",
      ["git@example.org:me/a.git"] = "git@example.org:me/a.git",
      ["/home/me/a"] = false,
      ["ext::ssh -i key"] = false,
    }) do
      assert.equal(public or nil, config.public_url(url))
    end
  end)

  it("runs nothing that the folder or its repository names", function()
    local repo <close> = Repos.new()
    repo:sh([[
      printf '#!/bin/sh\ntouch "%s/../ran"\n' "$PWD" >../evil; chmod +x ../evil
      echo 'a filter=evil' >.gitattributes; echo 'error("ran")' >room.lua; commit more
      for key in core.fsmonitor filter.evil.clean filter.evil.process; do git config $key ../evil; done
      git config filter.evil.required true; echo edit >a; echo edit >b
      for hook in post-index-change reference-transaction; do cp ../evil .git/hooks/$hook; done]])
    local room <close> = open(repo.path)
    assert.equal("one\nedit", sh(room, "cat a b"))
    has(told(room), "without your edits: a.")
    sh(
      room,
      "git commit -qam x; for key in core.fsmonitor filter.evil.clean; do git config $key $E; done",
      { env = { E = repo.root .. "/evil" } }
    )
    sh(room, "echo changed >a")
    assert(room.sandbox:fetch())
    assert.is_false(fs.exists(repo.root .. "/ran"))
  end)

  for kind, case in pairs({
    ["a subfolder"] = { "mkdir sub; touch sub/f; commit sub", folder = "/sub", says = "the whole of" },
    ["a linked worktree"] = { "git worktree add -q ../linked; echo x >../linked/a", top = "/../linked", ref = "linked" },
    ["a detached HEAD"] = { "git switch -q --detach; echo x >a; commit loose", ref = "detached" },
    ["a repository with no commit"] = { "repository .; echo x >a; git add a; touch b", empty = true },
    ["an empty repository"] = { "repository .", empty = true },
    ["SHA-256"] = { "repository . --object-format=sha256; touch a; commit first", empty = true },
    ["a shallow clone"] = { 'echo x >a; commit second; git clone -q --depth 1 "file://$PWD" ../s', top = "/../s" },
    ["a partial clone"] = {
      'echo x >a; commit second; git config uploadpack.allowFilter true; git clone -q --filter=blob:none "file://$PWD" ../p',
      top = "/../p",
      says = "partial clone",
    },
  }) do
    it("goes in and out of " .. kind, function()
      local repo <close> = Repos.new(case.empty)
      repo:sh(case[1])
      repo.path = repo.path .. (case.top or "")
      local room <close> = open(repo.path .. (case.folder or ""))
      local status = "git status --porcelain 2>/dev/null; git branch --show-current; git rev-list --all"
      assert.equal(repo:sh(status), sh(room, status))
      has(told(room), case.says or "Cloning")
      local commit = sh(room, "echo fixed >fix; git add fix; git commit -qm fix; git rev-parse HEAD")
      local ref = ("hh-%s/%s"):format(room.room.name, case.ref or "main")
      has(assert(room:command("/sbx fetch")), "git merge " .. ref)
      assert.equal(commit .. "\nfixed", repo:sh(("git rev-parse %s; git show %s:fix"):format(ref, ref)))
      repo:sh("git fsck")
    end)
  end

  it("brings a conflict's files, and says that the merge stays behind", function()
    local repo <close> = Repos.new()
    repo:sh("git switch -qc b; echo b >a; commit b; git switch -q main; echo m >a; commit m; git merge b || :")
    local room <close> = open(repo.path)
    has(sh(room, "cat a"), "<<<<<<<")
    has(told(room), "the merge or rebase itself stays behind")
  end)

  it("goes in and out of submodules", function()
    local repo <close> = Repos.new()
    repo:sh([[
      (repository ../lib; echo lib >f; echo .env >.gitignore; commit lib)
      for path in 'deps/a lib' unused; do git -c protocol.file.allow=always submodule -q add ../lib "$path"; done
      commit libs; git submodule -q deinit unused; echo edit >>'deps/a lib/f'; touch 'deps/a lib/.env']])
    local room <close> = open(repo.path)
    assert.equal(repo:sh(STATUS), sh(room, STATUS))
    sandboxes.lacks(room, "deps/a lib/.env")
    has(told(room), "submodules out: unused.")
    local commit = sh(room, "cd deps/a*; git commit -qam edit; git rev-parse HEAD")
    has(assert(room.sandbox:fetch()).text, "Fetched to " .. repo.path .. "/deps/a lib.")
    assert.equal(commit, repo:sh(("git -C deps/a* rev-parse hh-%s/main"):format(room.room.name)))
  end)

  it("copies a folder that git does not track, even inside a repository", function()
    local repo <close> = Repos.new()
    repo:sh("mkdir notes; cd notes; echo hi >n; touch id_rsa")
    local room <close> = open(repo.path .. "/notes")
    assert.equal("n", sh(room, "ls -A"))
    has(told(room), "Left out, as private: id_rsa.")
    has(sandboxes.refusal(room, "/sbx fetch"), "is no git repository")
  end)

  it("names what is wrong with a folder", function()
    local repo <close> = Repos.new(true)
    assert.error_matches(function()
      open(repo.path .. "/absent")
    end, "sandbox.repo names .*absent, which is no folder")
    repo:sh("git init -q --bare")
    assert.error_matches(function()
      open(repo.path)
    end, "it has no working tree")
  end)
end)

describe("a fetch", function()
  local repo, room, remote

  before_each(function()
    repo = Repos.new()
    room = open(repo.path)
    remote = "hh-" .. room.room.name
  end)

  after_each(function()
    local _ <close> = repo
    room:close()
  end)

  local function fetched()
    return repo:sh("git for-each-ref --format='%(refname:lstrip=3)' refs/remotes/" .. remote)
  end

  local function objects()
    return repo:sh("find .git/objects | sort")
  end

  it("brings branches and uncommitted work, and touches nothing else on either side", function()
    has(assert(room:command("/sbx fetch")), "nothing new")
    sh(room, "echo x >a; git commit -qam x; git branch 'a$(b)'; git tag t; echo y >b; touch new .env")
    repo:sh("echo mine >c; commit mine; echo dirty >c")
    local before, inside = repo:state(), sh(room, STATUS)
    local result = assert(room.sandbox:fetch())
    assert.equal("a$(b)\nmain\ntags/t\nwip", fetched())
    assert.equal("b\nnew", repo:sh(("git diff --name-only %s/main %s/wip"):format(remote, remote)))
    assert.equal(before, repo:state())
    assert.equal(inside, sh(room, STATUS))
    has(result.text, ("%s/main has 1 new commit:\n  git log -p ..%s/main\n"):format(remote, remote))
    has(result.text, ("git merge '%s/a$(b)'"):format(remote))
    local packs = objects()
    assert.same(result, room.sandbox:fetch())
    assert.equal(packs, objects())
    sh(room, "git add -A; git commit -qm rest")
    assert.same({}, assert(room.sandbox:fetch()).kept)
    assert.equal("a$(b)\nmain\ntags/t", fetched())
  end)

  it("copes with a branch called wip, and one that takes the place of a folder of branches", function()
    sh(room, "git branch wip; git branch x/y; touch new")
    assert(room.sandbox:fetch())
    sh(room, "git branch -m x/y x")
    assert(room.sandbox:fetch())
    assert.equal("main\nwip\nwip_\nx", fetched())
  end)

  it("happens when the room closes, and keeps what an earlier room of that name brought", function()
    local first = sh(room, "echo x >a; git commit -qam x; echo y >b; git rev-parse HEAD")
    room:close()
    local wip = repo:sh("git rev-parse " .. remote .. "/wip")
    room = open(repo.path, room.room.name)
    local kept = assert(room.sandbox:fetch()).kept
    assert.equal(first .. "\n" .. wip, repo:sh("git rev-parse " .. table.concat(kept, " ")))
    assert.equal("main", fetched())
  end)

  it("happens at a stop that does not discard, and a yes that counted on it does not hold if it fails", function()
    local asked
    local function confirm(question)
      asked = question
      return true
    end
    local commit = sh(room, "echo x >a; git commit -qam x; git rev-parse HEAD")
    assert(room.sandbox:stop({ confirm = confirm }))
    has(asked, "is fetched first")
    has(told(room), "git merge " .. remote .. "/main")
    assert(room.sandbox:start({ backend = "local" }))
    sh(room, "echo y >a; git commit -qam y")
    assert(room.sandbox:stop({ discard = true }))
    assert.equal(commit, repo:sh("git rev-parse " .. remote .. "/main"))

    assert(room.sandbox:start({ backend = "local" }))
    sh(room, "rm -rf .git")
    has(select(2, room.sandbox:stop({ confirm = confirm })), "was not all fetched")
    assert.equal("one", sh(room, "cat a"))
    assert(room.sandbox:stop({ discard = true }))
  end)

  it("refuses objects that git finds unsound, and keeps none of them", function()
    sh(
      room,
      [[git branch bad $(git commit-tree -m bad $(printf '100644 blob %s\t.git\n' $(git rev-parse :a) | git mktree))]]
    )
    local before = objects()
    has(sandboxes.refusal(room, "/sbx fetch"), "hasDotgit")
    assert.equal(before, objects() .. fetched())
    sh(room, "git branch -D bad")
  end)

  it("refuses more than 10,000 branches", function()
    local _ <close> = loop.watch()
    sh(room, [[seq -f "$(git rev-parse HEAD) refs/heads/b%g" 10010 >.git/packed-refs]])
    has(sandboxes.refusal(room, "/sbx fetch"), "more than 10000 branches")
    sh(room, "rm .git/packed-refs")
  end)

  -- The real git, but for the one command that `kill` names, on the host or in the sandbox.
  describe("whose git is killed", function()
    local path

    local function kill(command, first)
      fs.write(
        repo.root .. "/bin/git.kill",
        ('case " $* " in *" %s "*) %s\nkill -9 $$; esac'):format(command, first or "")
      )
    end

    local function spare()
      fs.write(repo.root .. "/bin/git.kill", "")
    end

    before_each(function()
      fs.write(repo.root .. "/bin/git", ('#!/bin/sh\ngit=%s\n. "$0.kill"\nexec $git "$@"'):format(fs.which("git")), 448)
      spare()
      path = os.getenv("PATH")
      uv.os_setenv("PATH", repo.root .. "/bin:" .. path)
      room:close()
      room = open(repo.path, room.room.name)
      sh(room, "echo x >a; git commit -qam x; echo unsaved >b")
    end)

    after_each(function()
      spare()
      uv.os_setenv("PATH", path)
    end)

    it("as it reads the uncommitted work brings the commits, and a stop that asked first is called off", function()
      kill("diff-files")
      assert.is_nil(room.sandbox:stop({
        confirm = function()
          return true
        end,
      }))
      has(told(room), "NOT fetched: the uncommitted work (git was killed)")
      has(told(room), "main has 1 new commit")
      assert.equal("unsaved", sh(room, "cat b"))
    end)

    it("as it looks for submodules says so", function()
      kill("ls-files -zs")
      has(assert(room.sandbox:fetch()).text, "NOT fetched: submodules (git was killed by signal 9).")
    end)

    it("as it checks the objects keeps none", function()
      local before = objects() .. repo:sh("git for-each-ref")
      kill("rev-list --objects")
      has(sandboxes.refusal(room, "/sbx fetch"), "git was killed by signal 9")
      assert.equal(before, objects() .. repo:sh("git for-each-ref"))
    end)

    it("as it counts the new commits fails, and does not pass them over", function()
      kill("rev-list --count")
      has(sandboxes.refusal(room, "/sbx fetch"), "git was killed by signal 9")
      spare()
      has(room.sandbox:fetch().text, "main has 1 new commit")
    end)

    it("while it holds the refs' locks has the next fetch name them", function()
      -- It answers `prepare` once it has the locks.
      local hold = [[mkfifo "$0.in" "$0.out"; $git "$@" <"$0.in" >"$0.out" &
        { echo start; cat; echo prepare; read -r _ <&3; read -r _ <&3; kill -9 $!; wait; } >"$0.in" 3<"$0.out"]]
      kill("update-ref", hold)
      has(sandboxes.refusal(room, "/sbx fetch"), "git was killed by signal 9")
      spare()
      has(sandboxes.refusal(room, "/sbx fetch"), "main.lock': File exists. If no git is at work there, delete")
      repo:sh("rm .git/refs/remotes/*/*.lock")
      assert(room.sandbox:fetch())
      assert.equal("unsaved", repo:sh(("git fsck --no-dangling; git show %s/wip:b"):format(remote)))
    end)
  end)

  -- The real git behind a pipe that stops after the pack's first bytes, until the spec has done its harm.
  describe("that is cut off", function()
    local path, before

    before_each(function()
      local script = [[#!/bin/sh
        [ "$1" = pack-objects ] && [ -e "$0.stall" ] || exec %s "$@"
        echo $$ >"$0.pid"
        %s "$@" | { head -c 100; exec sleep 600; }]]
      local git = fs.which("git")
      fs.write(repo.root .. "/bin/git", script:format(git, git), tonumber("755", 8))
      path = os.getenv("PATH")
      uv.os_setenv("PATH", repo.root .. "/bin:" .. path)
      room:close()
      room = open(repo.path, room.room.name)
      uv.os_setenv("PATH", path)
      sh(room, "head -c 3000000 /dev/urandom >big; git add big; git commit -qm big; echo more >a")
      fs.write(repo.root .. "/bin/git.stall", "")
      before = repo:state() .. objects()
    end)

    after_each(function()
      fs.remove(repo.root .. "/bin/git.stall")
    end)

    local function receiver()
      return tonumber((process.output({ "pgrep", "-f", "^git -C " .. repo.path .. " index-pack" })))
    end

    local function sender()
      return tonumber(fs.read(repo.root .. "/bin/git.pid") or "")
    end

    local function cut_off(harm, cause)
      local running = fiber.spawn(sandboxes.refusal, room, "/sbx fetch")
      wait("the receiver", receiver)
      wait("the sender", sender)
      local session = assert(process.output({ "ps", "-o", "sid=", "-p", tostring(sender()) })):match("%d+")
      harm()
      has(running:join(), cause)
      wait("their end", function()
        return not receiver() and not process.output({ "pgrep", "-r", "R,S,D", "-s", session })
      end)
      assert.equal(before, repo:state() .. objects())
      fs.remove(repo.root .. "/bin/git.stall")
      assert(room.sandbox:fetch())
      assert.equal("more", repo:sh(("git fsck --no-dangling; git show %s/wip:a"):format(remote)))
    end

    it("on the host says so, and leaves nothing behind", function()
      cut_off(function()
        uv.kill(receiver(), "sigkill")
      end, "on this machine, git was killed by signal 9")
    end)

    it("in the sandbox does too", function()
      cut_off(function()
        uv.kill(sender(), "sigkill")
      end, "in the sandbox, git was killed by signal 9")
    end)

    it("by silence does too", function()
      local usual = pack.SILENCE_SECONDS
      finally(function()
        pack.SILENCE_SECONDS = usual
      end)
      pack.SILENCE_SECONDS = 2
      cut_off(function() end, "the sandbox sent nothing for 2 s")
    end)
  end)
end)

describe("a push", function()
  it("gives a long copy's total, as a pull does", function()
    local repo <close> = Repos.new()
    repo:sh("head -c 8M /dev/zero >big; head -c 4M /dev/zero >.env")
    local room <close> = open(nil)
    local usual = transfer.MEASURE_AFTER_SECONDS
    local _ <close> = fiber.defer(function()
      transfer.MEASURE_AFTER_SECONDS = usual
    end)
    transfer.MEASURE_AFTER_SECONDS = 0
    local function total_of(verb, from, to, clean)
      local known
      local function progress(_, total)
        known = total
        fiber.sleep(total and 0 or 0.2) -- the copy must outlast its measuring
      end
      assert(room.sandbox[verb](room.sandbox, from, to, { progress = progress, clean = clean }))
      return known >> 20
    end
    assert.equal(8, total_of("push", repo.path .. "/big", "one"))
    assert.equal(8, total_of("push", repo.path, "all", true))
    assert.equal(8, total_of("pull", "all", repo.root .. "/back"))
  end)
end)

describe("a pull", function()
  it("delivers repositories that work, and run nothing", function()
    local repo <close> = Repos.new()
    local room <close> = open(repo.path)
    sh(
      room,
      ([[
      printf '#!/bin/sh\ntouch %s/ran\n' >evil; chmod +x evil
      git clone -q --separate-git-dir=elsewhere . linked; git clone -q --bare . bare
      for folder in .git elsewhere bare; do
        cp evil $folder/hooks/reference-transaction; git config -f $folder/config core.fsmonitor "$PWD/evil"
      done
      echo 'gitdir: ../elsewhere' >linked/.git; mkdir .git/hooks.from-sandbox app; touch .git/hooks.from-sandbox/x app/HEAD app/config
    ]]):format(repo.root)
    )
    has(assert(room:command(("/sbx pull . %s/copy"):format(repo.root))), "end in .from-sandbox")
    repo:sh("cd ../copy; git status; git -C linked status; for d in . linked bare; do git -C $d branch new; done")
    assert.is_false(fs.exists(repo.root .. "/ran"))
    repo:sh("cd ../copy; test -x .git/hooks.from-sandbox/reference-transaction; test -f app/config")
    has(sandboxes.refusal(room, ("/sbx pull evil '%s/.git/hooks/pre-commit'"):format(repo.path)), "a .git folder")
  end)
end)
