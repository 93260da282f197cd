-- A fetch brings or names all git work in the sandbox, and knows the project's clone from other repositories.
local frame = require("hh.core.frame")
local gits = require("spec.support.gits")
local sandboxes = require("spec.support.sandboxes")

local has = sandboxes.has

gits.describe("a fetch", function(project)
  local function show(name)
    return project:home(("git show %s/%s"):format(project.remote, name))
  end

  local function names()
    return project:home("git for-each-ref --format='%(refname:lstrip=3)' refs/remotes | xargs")
  end

  it("brings stashes, tags, notes and other refs, with commands that take them", function()
    project:home("git tag old; git tag gone")
    project:open()
    project:home("git tag -d gone")
    project:inside([[
      echo first >a; git stash -q; echo second >b; echo loose >new; git stash -qu; git notes add -m remark
      git tag -am release v1 "$(git commit-tree -m tagged -p HEAD 'HEAD^{tree}')"; git tag blob "$(git rev-parse :a)"
      git update-ref refs/keep/it "$(git commit-tree -m kept -p HEAD 'HEAD^{tree}')"; git branch tags]])
    local words, failed, left = project:parting_fetch()
    assert.equal("main notes/commits refs/keep/it stash/0 stash/1 tags tags_/v1", names())
    assert.same({ true, { "refs that lead to no commit, or are too many (refs/tags/blob)" } }, { failed, left })
    project:obey("home", words, "git tag")
    project:obey("home", words, "git notes")
    project:obey("home", words, "stash apply")
    assert.equal(
      "first\nsecond\nloose\nremark\nrelease",
      project:home("cat a b new; git notes show; git tag -l --format='%(subject)' v1")
    )
    project:inside("git stash clear; git tag -d blob")
    assert.same({}, project:fetch().kept)
    assert.equal("main refs/keep/it tags", names())
  end)

  it("brings what linked worktrees hold", function()
    project:open()
    project:inside(
      [[
      git worktree add -q inner; echo edit >inner/a; git worktree add -q --detach ~/loose; git worktree add -q --detach ~/gone
      cd ~/loose; echo x >b; git commit -qam x; echo new >new; cd ../gone; echo y >c; git commit -qam y; cd; rm -r gone]]
    )
    assert.same({}, select(3, project:parting_fetch()))
    assert.equal(
      "edit x new y",
      table.concat({
        show("worktrees/inner/wip:a"),
        show("worktrees/loose/detached:b"),
        show("worktrees/loose/wip:new"),
        show("worktrees/gone/detached:c"),
      }, " ")
    )
    assert.not_matches(" wip", names())
  end)

  it("brings content that is only staged", function()
    project:open()
    project:inside("echo staged >a; git add a; echo unstaged >b")
    project:fetch()
    assert.equal("main wip", names())
    project:inside("echo one >a")
    has(project:fetch().text, "/staged has content that was only staged")
    assert.equal("staged", show("staged:a"))
  end)

  it("brings all of a rebase but its state", function()
    project:open()
    project:inside([[
      git switch -qc side; echo side >a; git commit -qam side; git switch -q main; echo main >a; git commit -qam main
      echo aside >b; ! git rebase --autostash side >/dev/null 2>&1; echo staged >c; git add c; echo three >c]])
    assert.same({ "the state of an unfinished rebase" }, select(3, project:parting_fetch()))
    assert.equal("main aside staged", table.concat({ show("main:a"), show("autostash:b"), show("staged:c") }, " "))
    has(show("wip:a"), "<<<<<<<")
  end)

  it("names edits that git hides, and other repositories that have work", function()
    project:open()
    project:inside([[
      git update-index --assume-unchanged a; git update-index --skip-worktree b c; echo x >a; echo x >b
      git init -q inner; touch inner/f; here=$PWD; cd; git clone -q --bare "$here" bare.git
      for name in clean edited committed stashed; do git clone -q "$here" $name; done
      echo x >edited/a; git -C committed commit -qm x --allow-empty; echo x >stashed/a; git -C stashed stash -q]])
    local left = select(3, project:parting_fetch())
    assert.equal("edits that git was told not to look at (a, b)", left[1])
    local found = {}
    for name in left[2]:gmatch("([%w.]+)[,)]") do
      found[name] = true
    end
    assert.same({ inner = true, edited = true, committed = true, stashed = true }, found)
  end)

  it("brings an edit that kept its file's size and time, as one right after a checkout may", function()
    project:open()
    project:inside([[git config core.trustctime false; echo old >a; touch -d @1700000000 a; git add a
      echo new >a; touch -d @1700000000 a .git/index; echo more >untracked]])
    project:fetch()
    assert.equal(
      "new\nmore",
      project:home(("git show %s/wip:a %s/wip:untracked"):format(project.remote, project.remote))
    )
  end)

  it("sends an untracked file once, and again if the project has lost it", function()
    project:open()
    project:inside("head -c 300000 /dev/urandom >big; touch -d yesterday big; mkdir d; echo 1 >d/small")
    local size = "cat .git/objects/pack/*.pack | wc -c"
    project:fetch()
    local first = tonumber(project:home(size))
    project:inside("echo 2 >d/small; echo edit >a")
    project:fetch()
    assert.is_true(first > 300000 and tonumber(project:home(size)) < first + 2000)
    project:home(
      ("git branch -qrD %s/wip; git reflog expire --expire=all --all; git gc -q --prune=now"):format(project.remote)
    )
    project:inside("rm d/small")
    project:fetch()
    assert.equal("M\ta\nA\tbig", project:home(("git fsck; git diff --name-status main %s/wip"):format(project.remote)))
  end)

  it("works after the project has moved, from notes that were stored, and without any", function()
    project:home("echo mine >a")
    project:open()
    project.sandbox.notes = frame.decode(frame.encode(project.sandbox.notes))
    project:home("cp -a . ../moved; rm -rf .git") -- as to another disk
    project.repo.path = project.repo.root .. "/moved"
    project.room.room.config.sandbox.repo = project.repo.path
    assert.same({ nil, false, {} }, { project:parting_fetch() })
    project:inside("git commit -qam x")
    project.sandbox.notes = {}
    has(project:parting_fetch(), "/sbx fetch brings its work all the same")
    has(project:fetch().text, "main has 1 new commit")
    assert.is_false((select(2, project:parting_fetch())))
  end)

  it("knows a clone by the last release's mark", function()
    project:open()
    project:inside([[git config hh.source "$(git config hh.source | cut -d ' ' -f 1)"; rm .git/hh-sent; echo x >a]])
    project.sandbox.notes = {}
    has(project:parting_fetch(), "wip has the uncommitted work")
    project.sandbox.notes = {}
    project:home("echo new >b; commit new")
    has(project:sync(), "moved forward by 1 commit")
  end)

  it("fails, and says so, if the project has gone, is no repository or is another one", function()
    project:open()
    project:inside("git commit -qm x --allow-empty")
    local function assert_fails(cause)
      local notes = project.sandbox.notes
      for _, tried in ipairs({ {}, notes }) do
        project.sandbox.notes = tried
        local words, failed, left = project:parting_fetch()
        has(words, cause)
        assert.same({ true }, { failed, left })
      end
    end
    project:home("mv .git ../old.git")
    assert_fails("is no git repository")
    project:home("repository .; echo other >a; commit other")
    assert_fails("was not cloned from this one")
    has(sandboxes.refusal(project.room, "/sbx fetch"), "was not cloned from this one")
    has(select(2, project.room.house.repo:sync(project.sandbox)), "was not cloned from this one")
    assert.equal("", names() .. project:inside("git for-each-ref refs/remotes"))
    project:home('rm -rf "$PWD"')
    assert_fails("the folder is not there")
  end)
end)
