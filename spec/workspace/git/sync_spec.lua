-- The project's news arrives as host/*, and the room moves forward only when that loses nothing.
local gits = require("spec.support.gits")
local sandboxes = require("spec.support.sandboxes")

local has = sandboxes.has

local STATE =
  "git status --porcelain --branch; git diff; git diff --cached; git rev-parse HEAD; cat $(ls -p | grep -v /)"

gits.describe("a sync", function(project)
  it("asks the sandbox nothing while the project is as it was", function()
    project:home("echo mine >a; touch new")
    project:open()
    project:inside("git commit -qam x")
    project:fetch()
    local link = project.sandbox.link
    project.sandbox.link = nil
    local ok, said = pcall(project.sync, project)
    project.sandbox.link = link
    assert.same({ true }, { ok, said })
  end)

  -- Before the room opens; in the room; at home.
  for name, case in pairs({
    ["new commits"] = {
      "",
      ":",
      "echo x >a; git rm -q b; mkdir b; touch b/f 'é \"x\"'; ln -s a l; chmod +x c; commit x; rm é*; commit y",
    },
    ["more uncommitted work"] = { "echo 1 >a; echo 1 >new", ":", "echo 2 >a; echo 2 >new; echo s >b; git add b; rm c" },
    ["work that went in and was committed at home"] = {
      "echo 1 >a; echo 1 >new",
      ":",
      "echo 2 >>a; commit x; echo 3 >b",
    },
    ["a merge of the room's branch"] = {
      "",
      "echo x >a; git commit -qam x",
      "git merge -q REMOTE/main; echo y >a; commit y",
    },
    ["a commit of the room's work"] = {
      "",
      "echo x >a; echo n >n",
      "git cherry-pick -n REMOTE/wip; commit x; echo y >a",
    },
    ["a file in a folder's place"] = { "mkdir d; touch d/f; commit d", ":", "rm -r d; echo f >d; commit f" },
    ["a file that was only intended"] = { "echo n >n; git add -N n", ":", "commit n" },
    ["a first commit"] = { "rm -rf .git; repository .", ":", "echo x >a; commit first" },
    ["a detached HEAD"] = { "git switch -q --detach", ":", "echo x >a; commit x" },
  }) do
    it("follows " .. name, function()
      project:home(case[1])
      project:open()
      project:inside(case[2])
      project:fetch()
      project:home((case[3]:gsub("REMOTE", project.remote)))
      assert.matches("^The room's %a+ [^\n]*$", project:sync())
      project:agree(STATE)
      assert.is_nil(project:sync())
      assert.is_nil(project:fetch().text)
    end)
  end

  it("is silent when the owner has only merged the room's branch", function()
    project:open()
    project:inside("echo x >a; git commit -qam x; echo unsaved >b")
    project:obey("home", project:fetch().text, "git merge")
    assert.is_nil(project:sync())
    assert.equal("unsaved", project:inside("git diff --quiet main host/main; cat b"))
  end)

  it("keeps the room's own edits, and work that went in and was dropped at home", function()
    project:home("echo went >a; echo went >new; echo went >c")
    project:open()
    project:inside("echo staged >mine; git add mine; echo more >>mine; echo further >>c")
    project:home("git checkout -q a; rm new; echo x >b; commit x")
    has(project:sync(), "moved forward by 1 commit")
    assert.equal("went went x went further staged more", project:inside("cat a new b c mine | xargs"))
    assert.equal("M a\n M c\nAM mine\n?? new", project:inside("git status --porcelain"))
  end)

  it("changes no file if both sides changed one, and moves once that is settled", function()
    project:open()
    project:inside("echo room >a; echo pushed >.env")
    project:home("echo home >a; echo home >b; echo committed >.env; git add -f .env; commit home")
    local before = project:inside(STATE)
    has(project:sync(), "host/main has 1 new commit, but the room has other changes to .env, a.")
    assert.is_nil(project:sync())
    assert.equal(before .. "pushed", project:inside(STATE) .. project:inside("cat .env"))
    project:inside("git stash -qa")
    has(project:sync(), "moved forward")
    project:agree(STATE)
  end)

  it("says what to run if the room has commits of its own", function()
    project:open()
    project:inside("echo room >a; git commit -qam room; echo loose >new")
    project:home("echo home >b; commit home; echo unsaved >c")
    local said = project:sync()
    has(said, "the room has commits of its own")
    assert.equal("two", project:inside("cat b"))
    project:obey("inside", said)
    assert.equal("room home unsaved loose", project:inside("cat a b c new | xargs"))
  end)

  it("leaves a branch alone that the owner rewrote, or that is in a merge", function()
    project:home("echo x >a; commit x")
    project:open()
    local head = project:inside("git rev-parse HEAD")
    project:home("git commit -q --amend -m other")
    has(project:sync(), "git merge --autostash host/main")
    project:home(("git reset -q --hard %s; echo y >b; commit y"):format(head))
    project:inside("git rev-parse HEAD >.git/MERGE_HEAD")
    has(project:sync(), "the room's merge is not finished")
    assert.equal(head, project:inside("git rev-parse HEAD"))
  end)

  it("brings other branches, tags and remote branches, but for those that the room has changed", function()
    project:home("git branch side; git branch x/y; git tag both; git update-ref refs/remotes/origin/old HEAD")
    project:open()
    local own = project:inside("git commit -qm own --allow-empty; git tag -f both >/dev/null; git rev-parse HEAD")
    project:home([[
      git switch -q side; echo x >a; commit x; git tag -f both; git tag -am v2 v2; git branch wip; echo edit >b
      git update-ref -d refs/remotes/origin/old; git update-ref refs/remotes/origin/old/new HEAD]])
    assert.equal("New from the project: host/side, host/wip, host/wip_.", project:sync())
    project:agree("git rev-parse side v2; git for-each-ref refs/remotes/origin")
    assert.equal(own .. "\nedit", project:inside("git rev-parse both; git show host/wip_:b"))
    project:home("git branch -m x/y x; git checkout -q b")
    project:sync()
    assert.equal(
      "main side wip x",
      project:inside("git for-each-ref --format='%(refname:lstrip=3)' refs/remotes/host | xargs")
    )
    assert.same({ "tags/both" }, { project:fetch().others[1].name, project:fetch().others[2] })
  end)

  it("follows submodules, and clones new ones", function()
    local add = "git -c protocol.file.allow=always submodule -q add ../lib "
    project:home("(repository ../lib; echo lib >f; commit lib); " .. add .. "one; commit one")
    project:open()
    project:home(
      "(cd one; echo x >f; git -c user.name=a -c user.email=a@b commit -qam x; echo y >f); " .. add .. "two; commit two"
    )
    has(project:sync(), "Cloned two.")
    project:agree(STATE .. "; cat one/f two/f; git -C one rev-parse HEAD")
    assert.is_nil(project:sync())
  end)

  it("follows a shallow clone", function()
    project:home('git branch old; echo x >a; commit x; echo y >a; commit y; git clone -q --depth 1 "file://$PWD" ../s')
    project.repo.path = project.repo.root .. "/s"
    project:open()
    project:home("git fetch -q --unshallow; git switch -qc fork HEAD~1")
    has(project:sync(), "host/fork")
    assert.equal("2", project:inside("git fsck --no-dangling; git rev-list --count host/fork"))
  end)

  it("never goes into another repository", function()
    project:open()
    project:inside("rm -rf .git; git init -q; git add .; git commit -qm unrelated")
    project:home("echo x >a; commit x")
    project:fetch()
    has(select(2, project.room.house.repo:sync(project.sandbox)), "was not cloned from this one")
    assert.equal("one", project:inside("git for-each-ref refs/remotes; cat a"))
    project:home("rm -rf .git")
    assert.equal("ENOENT", (select(3, project.room.house.repo:sync(project.sandbox))))
  end)
end)
