-- The clone answers as the project does, and holds nothing private.
local fs = require("hh.util.fs")
local gits = require("spec.support.gits")
local sandboxes = require("spec.support.sandboxes")

local has = sandboxes.has

local EVERYDAY = [[
  git status --porcelain --branch; git diff; git diff --cached; git log --format='%H %D %N'; git describe --always
  git branch -avv; git tag -n; git ls-files -sv]]

gits.describe("a clone", function(project, age)
  it("has the project's upstreams, origin/HEAD, notes and replacements", function()
    project:home([[
      git tag -am release v1; echo x >a; commit second; git notes add -m reviewed
      git clone -q --bare . ../origin.git; git remote add origin ../origin.git; git fetch -q origin
      git remote set-head origin main; git branch -qu origin/main; echo y >a; commit third
      git replace HEAD~1 "$(git commit-tree -m other -p HEAD~2 'HEAD~1^{tree}')"
      git branch fork; git config branch.fork.remote https://me:SECRET@example.org/a; git config pull.rebase true]])
    project:open()
    project:agree(EVERYDAY .. "; git rev-parse origin '@{u}'; git config pull.rebase")
    assert.equal("", project:inside("grep -r SECRET .git/config || :"))
    assert.is_nil(project:fetch().text)
  end)

  it("has its line endings, modes and attributes, and starts although git would refuse a file", function()
    project:home(
      [[
      git config core.autocrlf input; git config core.safecrlf true; git config core.filemode false; chmod +x b
      printf 'one\r\ntwo\r\n' >new.txt; printf 'edit\r\n' >c; mkdir -p .git/info
      printf 'a -diff\n*.u16 working-tree-encoding=UTF-16\n' >.git/info/attributes; echo edit >a; echo no-mark >bad.u16]]
    )
    project:open()
    has(project:told(), "Left out, as git cannot add them: bad.u16.")
    project:home("rm bad.u16")
    project:agree(
      "git status --porcelain; git diff a; cksum new.txt c; git check-attr diff a; git config core.filemode"
    )
    project:inside("printf 'more\\r\\n' >more.txt; echo no-mark >bad.u16")
    has(project:fetch().text, "NOT fetched: files that git cannot add or the shared shell cannot read (bad.u16).")
    assert.equal("more", project:home(("git show %s/wip:more.txt"):format(project.remote)))
  end)

  it("has each file's own line endings, where git would write CRLF", function()
    project:home("git config core.autocrlf true; rm b; git checkout -q b; echo edit >c")
    project:open()
    project:agree("git ls-files --eol; git status --porcelain")
    assert.matches("w/crlf", project:inside("git ls-files --eol b"))
  end)

  it("comes from a split index, and goes home from one", function()
    project:home("git config core.splitIndex true; echo edit >a; git add a; git status")
    local before = project.repo:state()
    project:open()
    project:agree(EVERYDAY)
    project:inside("git update-index --split-index; echo new >new")
    has(project:fetch().text, "wip has the uncommitted work")
    assert.equal(before, project.repo:state())
  end)

  it("has our side of a conflict in a file that it may not add", function()
    project:home([[
      git config filter.own.clean cat; echo 'a filter=own' >.gitattributes; commit rules
      git switch -qc other; echo theirs >a; commit theirs; git switch -q main; echo ours >a; commit ours
      git merge other || :]])
    project:open()
    assert.equal("ours", project:inside("cat a"))
  end)

  it("has its intended, assumed and skipped files", function()
    project:home([[
      echo new >'in tended'; git add -N 'in tended'; git update-index --assume-unchanged a
      git update-index --skip-worktree b; echo SECRET >b]])
    project:open()
    project:agree(EVERYDAY)
    assert.equal("two", project:inside("cat b"))
    has(project:told(), "without your edits: b.")
  end)

  it("is as sparse as the project", function()
    project:home([[
      mkdir kept other; echo k >kept/k; echo o >other/o; commit folders
      git sparse-checkout init --cone; git sparse-checkout set kept; echo edit >kept/k; touch kept/new]])
    project:open()
    project:agree(EVERYDAY .. "; git sparse-checkout list; ls")
    assert.is_nil(project:fetch().text)
    project:home("git sparse-checkout disable; echo p >other/o; commit other; git sparse-checkout init --cone")
    project:home("git sparse-checkout set kept")
    has(project:sync(), "moved forward by 1 commit")
    project:agree("git status --porcelain; git ls-files -sv; ls")
  end)

  if age == "newest" then
    it("comes from a sparse index in a partial clone", function()
      project:home([[
        mkdir kept other; echo k >kept/k; echo o >other/o; commit folders; git config uploadpack.allowFilter true
        git clone -q --filter=blob:none --sparse "file://$PWD" ../part; cd ../part
        git sparse-checkout set --sparse-index kept; echo edit >kept/k]])
      project.repo.path = project.repo.root .. "/part"
      project:open()
      project:agree("git status --porcelain; ls; cat kept/k")
      project:inside("git commit -qam edit; echo new >kept/new")
      has(project:fetch().text, "main has 1 new commit")
    end)

    it("comes from and goes to a repository with a reftable", function()
      project:home("git refs migrate --ref-format=reftable; git worktree add -q ../linked")
      project:open(project.repo.root .. "/linked")
      local commit = project:inside("git commit -qm x --allow-empty; git rev-parse HEAD")
      project:fetch()
      assert.equal(commit, project:home(("git rev-parse %s/linked"):format(project.remote)))
    end)
  end

  it("leaves untracked private files behind, and names them", function()
    project:home([[
      rm .gitignore; echo SECRET >.env; mkdir .ssh; echo SECRET >.ssh/config; echo SECRET >notes; chmod 600 notes
      echo sample >.env.example]])
    project:open()
    has(project:told(), "Left out, as private: .env, .ssh/config, notes.")
    assert.equal(
      "",
      project:inside("grep -rl SECRET . || :; git cat-file --batch-all-objects --batch | grep -a SECRET || :")
    )
    assert.equal("sample", project:inside("cat .env.example"))
    project:home("echo SECRET >id_rsa")
    has(project:sync(), "id_rsa")
    project:home("echo edited >>.env")
    assert.is_nil(project:sync())
    assert(project.room.sandbox:push(project.repo.path .. "/.env", ".env"))
    assert.equal("", project:inside("git add -A; git ls-files .env; find . -name id_rsa"))
  end)

  it("does not widen the mode of a private file that git tracks", function()
    project:home("echo key >server.key; chmod 600 server.key a; git add server.key")
    project:open()
    has(project:told(), "git tracks them, so every driver can read them: server.key.")
    project:agree("stat -c %a server.key; git status --porcelain")
    assert.matches("0$", project:inside("stat -c %a a"))
    project:home("echo next >server.key; commit key")
    project:sync()
    project:agree("stat -c %a server.key; cat server.key; git status --porcelain")
  end)

  it("ignores what the owner's own files ignore", function()
    local folder = os.getenv("XDG_CONFIG_HOME") .. "/git/"
    assert(fs.write(folder .. "ignore", "*.secret\n") and fs.write(folder .. "attributes", "b -diff\n"))
    project:home("mkdir -p .git/info; printf 'local\\n!open.secret' >.git/info/exclude; echo edit >b")
    project:open()
    project:agree("git diff")
    project:inside("touch a.secret local open.secret later; echo own >>.git/info/exclude; touch own")
    project:fetch()
    local files = ("git diff --name-only HEAD %s/wip"):format(project.remote)
    assert.equal("b\nlater\nopen.secret", project:home(files))
    assert(fs.write(folder .. "config", "[core]\nexcludesFile = " .. folder .. "other\n"))
    assert(fs.write(folder .. "other", "later\n"))
    project:sync()
    assert.equal("a.secret\nopen.secret", project:inside("git ls-files -o --exclude-standard"))
    project:inside("rm .git/info/exclude") -- as in a clone that an earlier release made
    project:fetch()
    assert.equal("a.secret\nb\nopen.secret\nown", project:home(files))
  end)

  it("gets no other file of the owner's that the project's rules lead to", function()
    project:home([[
      echo SECRET >../other; mkdir -p .git/info; git config core.excludesFile "$PWD/../other"
      git config core.attributesFile ../other; ln -sf ../../../other .git/info/exclude]])
    project:open()
    assert.equal("", project:inside("grep -r SECRET .git || :"))
  end)
end)
