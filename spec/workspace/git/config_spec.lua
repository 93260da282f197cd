-- Neither the host's git nor hh's own in the sandbox reads more of a repository's config than is known to be harmless.
local Git = require("hh.workspace.git.git")
local config = require("hh.workspace.git.config")
local fs = require("hh.util.fs")
local gits = require("spec.support.gits")
local inside = require("hh.workspace.git.inside")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local sandboxes = require("spec.support.sandboxes")
local service = require("hh.workspace.git.service")
local tables = require("hh.util.tables")

local has = sandboxes.has

-- Has the current repository run ../mark wherever git can. The key `later.program` stands for those of gits to come.
local PLANT = [[
  folder=$(git rev-parse --git-common-dir); mkdir -p "$folder/hooks" "$folder/info"
  echo '* filter=x diff=x' >"$folder/info/attributes"
  for event in post-index-change reference-transaction pre-receive update post-receive post-update push-to-checkout; do
    cp "$MARK" "$folder/hooks/$event"; git config --add hook.x.event $event
  done
  for key in hook.x.command core.fsmonitor core.alternateRefsCommand diff.x.textconv later.program; do
    git config $key "$MARK"
  done
  git config -f "$folder/more" filter.x.clean "$MARK; cat"; git config include.path more]]

gits.describe("a repository's config", function(project)
  local mark, plant

  before_each(function()
    mark = project.repo.root .. "/mark"
    assert(fs.write(mark, ("#!/bin/sh\ntouch %s.ran\n"):format(mark), tonumber("755", 8)))
    plant = ("MARK=%s\n%s"):format(mark, PLANT)
  end)

  local function assert_nothing_ran()
    assert.is_false(fs.exists(mark .. ".ran"))
  end

  -- Shows that the spec's trap works.
  local function assert_git_runs_it(where)
    project[where](project, "git branch sprung")
    assert.is_true(fs.exists(mark .. ".ran"))
  end

  it("runs nothing on the host at a launch, a fetch, a sync or a push", function()
    project:home(
      [[
      (repository ../lib; echo lib >f; commit lib); git -c protocol.file.allow=always submodule -q add ../lib; commit lib
      echo edit >a; echo edit >lib/f; git -C lib -c user.name=a -c user.email=a@b commit -qam edit; echo more >lib/f]]
    )
    project:home(plant .. "; cd lib; " .. plant)
    project:open()
    project:inside("git commit -qm x --allow-empty; git -C lib commit -qm x --allow-empty")
    assert.equal(1, #project:fetch().nested)
    project:home("echo again >b; echo again >lib/f; ln -s a link")
    project:sync()
    assert.equal("a", project:inside("git show host/wip:link"))
    assert(project.room.sandbox:push(project.repo.path, "copy"))
    assert_nothing_ran()
    local git <close> = assert(Git.open(project.repo.path))
    assert.not_matches(mark, assert(git:run({ "config", "--list" })), 1, true)
    assert_git_runs_it("home")
  end)

  it("runs nothing in the sandbox at a fetch or a sync", function()
    project:open()
    project:inside("git init -q inner; git worktree add -q ../linked; echo x >../linked/a; echo edit >a; touch inner/f")
    project:inside(plant .. "; cd inner; " .. plant)
    has(project:fetch().text, "(inner)")
    project:home("echo new >b; commit new")
    has(project:sync(), "moved forward")
    assert_nothing_ran()
    local listed = assert(inside.run(project.sandbox, 'enter "$1"; git config --list', { project.sandbox.workspace }))
    assert.not_matches(mark, listed, 1, true)
    assert_git_runs_it("inside")
  end)

  it("runs nothing for a guest who clones and pushes, and the push updates clean files only", function()
    project:open()
    project:inside("git worktree add -q ../linked; git branch spare")
    project:inside(plant)
    -- The door starts this same command. Here git starts it, in place of ssh.
    local started
    local function spawn(_, argv)
      started = argv
    end
    for _, server in ipairs({ "upload-pack", "receive-pack" }) do
      local request = { server = server, path = "/workspace" }
      service.start({ workspace = project.sandbox.workspace, spawn = spawn }, "bob", request)
      local words = tables.map(started, function(word)
        return "'" .. word:gsub("'", [['\'']]) .. "'"
      end)
      local script = ("#!/bin/sh\nHOME=%s exec %s"):format(project.repo.root, table.concat(words, " "))
      assert(fs.write(project.repo.root .. "/" .. server, script, tonumber("755", 8)))
    end
    project:home([[cd ..; git clone -q -u "$PWD/upload-pack" "file://$PWD/my app" guest; cd guest
      git config user.name g; git config user.email g@example.org; git config remote.origin.receivepack "$PWD/../receive-pack"
      echo pushed >a; commit pushed; git push -q origin main main:linked main:other :spare]])
    assert.equal("pushed\npushed", project:inside("cat a ../linked/a"))
    assert.equal("", project:home("ls -A .. | grep hh-git || :"))
    project:inside("echo mine >b")
    has(project:home("cd ../guest; echo more >a; commit more; ! git push origin main 2>&1"), "has uncommitted changes")
    has(project:home("cd ../guest; ! git push origin :main 2>&1"), "cannot be deleted")
    assert_nothing_ran()
    assert.equal("M b", project:inside("git status --porcelain; git -C ../linked status --porcelain"))
  end)

  it("is refused if it has an extension that hh does not know", function()
    project:home("git config extensions.later true")
    assert.error_matches(function()
      project:open()
    end, "an extension that hh does not know, in extensions.later")
  end)
end)

describe("config/git-guard", function()
  local function passes(keys)
    local list = assert(fs.read(paths.shipped("config/git-guard"))):match("\nharmless='(.-)'")
    return assert(process.run({ "grep", "-xE", list }, { stdin = Git.lines(keys) })).stdout
  end

  it("lets every key pass that a clone gets", function()
    local keys = tables.map(tables.keys(config.FOR_CLONE), function(key)
      return (key:gsub("%*", "name"))
    end)
    assert.equal(Git.lines(keys), passes(keys))
  end)

  it("lets no key pass for its section alone", function()
    local keys = { "hook.x.command", "rebase.instructionformat", "pull.twohead", "branch.main.mergeoptions" }
    assert.equal("", passes(tables.join(keys, { "maintenance.x.command", "extensions.later", "filter.x.clean" })))
  end)
end)
