-- The bounds on a project's way in and out that docs/limits.md states.
local Repos = require("spec.support.repos")
local bounds = require("spec.support.bounds")
local hh = require("hh")
local sandboxes = require("spec.support.sandboxes")

local has, sh = sandboxes.has, sandboxes.sh

describe("a project's", function()
  local repo, room

  local function open()
    room = hh.room({ sandbox = { backend = "local", repo = repo.path } })
  end

  local function lowered(module, ...)
    return bounds.lowered("hh.workspace.git." .. module, ...)
  end

  before_each(function()
    repo, room = Repos.new(), nil
  end)

  after_each(function()
    local _ <close> = repo
    local _ <close> = room
    assert(not room or room.sandbox:stop({ discard = true }))
  end)

  it("fetch names the refs and stashes past 1,000", function()
    local _ <close> = lowered("outward.offer", "MOST_OTHERS", 1000, 1)
    open()
    sh(room, "for n in 1 2; do git tag t$n; echo $n >a; git stash -q; done")
    local fetched = assert(room.sandbox:fetch())
    assert.equal(2, #fetched.others)
    has(fetched.text, "too many (refs/tags/t2, stash@{1})")
  end)

  it("fetch names LFS content past 16 GiB", function()
    local _ <close> = lowered("lfs", "FETCH_BYTES", 16 << 30, 100)
    open()
    sh(room, "echo 'big filter=lfs' >.gitattributes; seq 100 >big")
    has(assert(room.sandbox:fetch()).text, "the LFS content of big. Only pointers came: they are larger than")
  end)

  it("fetch says so if its search for other repositories takes over 60 s", function()
    local _ <close> = lowered("outward.strays", "SECONDS", 60, 0.2)
    open()
    sh(room, "mkdir -p ~/stuck/objects ~/stuck/refs; touch ~/stuck/HEAD; mkfifo ~/stuck/config") -- reading it never ends
    has(assert(room.sandbox:fetch()).text, "NOT fetched: any work in other repositories (timed out")
  end)

  it("clone has no file of rules over 1 MiB, and ignores 1,000 of the private files", function()
    local _ <close> = lowered("inward.rules", "MOST_EXCLUDED", 1000, 1)
    repo:sh("{ echo big; yes '# padding' | head -c 1048576; } >.git/info/exclude; touch 1.key 2.key")
    open()
    assert.equal("1.key", sh(room, "git check-ignore big 1.key 2.key"))
    sandboxes.lacks(room, "2.key")
  end)

  it("config is given 20 s to be read, and a step in the sandbox 30 min", function()
    do
      local _ <close> = lowered("inside", "SECONDS", 1800, 0)
      assert.error_matches(open, "timed out")
    end
    local _ <close> = lowered("git", "CONFIG_SECONDS", 20, 0.5)
    repo:sh("mkfifo ../pipe; git config include.path ../../pipe")
    assert.error_matches(open, "timed out after 0.5 s")
  end)
end)
