-- Real Git LFS goes both ways, and no file of a filter comes home unfiltered.
local bounds = require("spec.support.bounds")
local gits = require("spec.support.gits")
local sandboxes = require("spec.support.sandboxes")

local has = sandboxes.has

gits.describe("a filter's files", function(project)
  describe("in LFS", function()
    before_each(function()
      project:home([[
        git lfs install --local >/dev/null; git lfs track '*.bin' >/dev/null; seq 1000 >old.bin; seq 2000 >same.bin
        commit first; git branch earlier; seq 3000 >old.bin; commit second]])
    end)

    it("go in with their content, edits and history", function()
      project:home(
        "seq 4000 >old.bin; seq 5000 >'new one.bin'; touch same.bin empty.bin; seq 7 >aside.bin; git stash -qu -- aside.bin"
      )
      project:open()
      project:agree("cksum *.bin; git status --porcelain; git diff; git lfs ls-files")
      assert.is_nil(project:fetch().text)
      assert.equal("5", project:inside("find .git/lfs/objects -type f | wc -l"))
      assert.equal("1000", project:inside("git checkout -qf earlier; wc -l <old.bin"))
    end)

    it("come home as pointers, with their content", function()
      project:open()
      project:inside("seq 10 >old.bin; git commit -qam ten; seq 20 >new.bin")
      local fetched = project:fetch()
      assert.same({}, fetched.warnings)
      has(project:home(("git cat-file blob %s/wip:new.bin"):format(project.remote)), "oid sha256:")
      project:obey("home", fetched.text, "git merge")
      project:obey("home", fetched.text, "cherry%-pick")
      project:agree("cksum *.bin")
      project:home("git lfs fsck")
    end)

    it("follow a sync", function()
      project:open()
      project:home("seq 30 >old.bin; commit thirty; seq 40 >same.bin")
      has(project:sync(), "moved forward by 1 commit")
      project:agree("cksum *.bin; git status --porcelain")
    end)

    it("are named if they are no pointers, or their content is missing or false", function()
      project:open()
      project:inside([[
        seq 10 >lost.bin; seq 20 >false.bin; git add .; seq 500 >raw.bin
        git update-index --add --cacheinfo "100644,$(git hash-object -w --no-filters raw.bin),raw.bin"; git commit -qm x
        stored() { find .git/lfs/objects -name "$(sha256sum <$1 | cut -c -64)"; }
        rm "$(stored lost.bin)"; seq 20 | tr 1 2 >"$(stored false.bin)"; git checkout -q earlier -f]])
      local said = project:fetch().text
      has(said, "NOT fetched: the changes to raw.bin, which did not pass through the filter lfs.")
      has(said, "NOT fetched: the LFS content of false.bin, lost.bin.")
      assert.equal("", project:home(("git ls-tree %s/main raw.bin"):format(project.remote)))
    end)
  end)

  it("of git-crypt stay encrypted in the room, and no ref at home leads to what was typed there", function()
    project:home([[
      git-crypt init 2>/dev/null; echo '*.secret filter=git-crypt' >.gitattributes; echo SECRET >db.secret; commit secret
      echo SECRET >new.secret]])
    project:open()
    has(project:told(), "filter git-crypt, so these are as git stores them, without your edits: ")
    assert.equal("", project:inside("grep -rl SECRET . || :"))
    project:inside([[
      git switch -qc fine; git mv db.secret moved.secret; git commit -qm fine; git switch -qc passing main
      echo TYPED >x.secret; git add .; git commit -qm add; git tag -am v v; git rm -q x.secret .gitattributes
      git commit -qm remove; git switch -q main; echo TYPED >db.secret; echo 1 >code; git add .; git commit -qm both
      echo TYPED >y.secret; git stash -qu; echo TYPED again >db.secret; echo 2 >code]])
    local said, refs = project:fetch().text, project:home("git for-each-ref")
    has(said, "the changes to db.secret, x.secret, y.secret, which did not pass through the filter git-crypt.")
    assert.not_matches("TYPED", project:home("git log --all --reflog -p -m --text"))
    assert.equal(project:inside("git rev-parse fine"), project:home(("git rev-parse %s/fine"):format(project.remote)))
    assert.same({ said, refs }, { project:fetch().text, project:home("git for-each-ref") })
    project:obey("home", said, "merge %S+/main")
    assert.equal("both\n1\nSECRET", project:home("git log -1 --format=%s; cat code db.secret"))

    assert(project.room.sandbox:pull("db.secret", project.repo.path .. "/db.secret", { force = true }))
    assert.same({ "x.secret", "y.secret" }, project:fetch().unfiltered["git-crypt"])
    assert.not_matches("/main has", project:fetch().text)
    project:home("git commit -qam filtered")
    assert.equal("GITCRYPT", project:home("git cat-file blob :db.secret | head -c 9 | tail -c 8"))

    project:sync() -- and a merge that keeps the room's plain text must not undo the owner's commit
    project:inside("git commit -qam two; git merge -qs ours host/main -m merged")
    project:obey("home", project:fetch().text, "merge %S+/main")
    assert.equal("2\nTYPED again", project:home("cat code db.secret"))
  end)

  it("come home if the room only took them from another of the owner's commits", function()
    project:home([[
      git-crypt init 2>/dev/null; echo '*.secret filter=git-crypt' >.gitattributes; echo one >db.secret; commit one
      echo two >db.secret; commit two]])
    project:open()
    project:inside("git revert --no-edit HEAD")
    local fetched = project:fetch()
    assert.same({}, fetched.unfiltered)
    project:obey("home", fetched.text, "merge %S+/main")
    assert.equal("one", project:home("cat db.secret"))
  end)

  it("stay out of later fetches once the owner has added them, even if the filter changed nothing", function()
    project:home("git config filter.strip.clean cat; echo 'book filter=strip' >.gitattributes; commit rules")
    project:open()
    project:inside("echo 1 >code; echo text >book; git add .; git commit -qm one")
    project:obey("home", project:fetch().text, "merge %S+/main")
    project:home("echo text >book; commit book")
    project:inside("echo 2 >code; git commit -qam two")
    local said = project:fetch().text
    has(said, "main has 1 new commit")
    project:home(("git merge -q --no-edit %s/main"):format(project.remote))
    assert.equal("2\ntext", project:home("cat code book"))
  end)

  it("are all left out, also past the 1,000 that are remembered", function()
    project:open()
    project:inside(
      "echo '*.key filter=vault' >.gitattributes; echo 1 >a.key; echo 2 >b.key; git add .; git commit -qm x"
    )
    local _ <close> = bounds.lowered("hh.workspace.git.outward.filters", "MOST_REMEMBERED", 1000, 1)
    for _ = 1, 2 do
      assert.same({ "a.key", "b.key" }, project:fetch().unfiltered.vault)
    end
    assert.equal(1, #require("hh.workspace.git.pair").notes(project.sandbox.notes, "").withheld)
  end)

  it("are not advised for a merge if hh cannot look at them within 120 s", function()
    project:open()
    project:inside("git commit -qm x --allow-empty")
    local _ <close> = bounds.lowered("hh.workspace.git.outward.filters", "SECONDS", 120, 0)
    local said = project:fetch().text
    has(said, "main has 1 new commit")
    has(said, "could not tell which files skipped a filter")
    assert.not_matches("git merge", said)
  end)

  it("fail the fetch if hh cannot leave them out", function()
    project:open()
    project:inside("echo 'key filter=vault' >.gitattributes; echo plain >key; git add .; git commit -qm x")
    local _ <close> = bounds.lowered("hh.workspace.git.outward.filters", "WITHHOLD_SECONDS", 120, 0)
    has(select(2, project.room.house.repo:fetch(project.sandbox)), "could not be left out")
    assert.equal("", project:home("git for-each-ref refs/remotes/" .. project.remote))
  end)

  it("stay behind if only the room's commits give them a filter", function()
    project:open()
    project:inside("mkdir d; echo 'key filter=vault' >d/.gitattributes; echo plain >d/key; git add .; git commit -qm x")
    has(project:fetch().text, "the changes to d/key, which did not pass through the filter vault.")
    assert.equal("d/.gitattributes", project:home(("git ls-tree -r --name-only %s/main d"):format(project.remote)))
  end)
end)
