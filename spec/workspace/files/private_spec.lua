-- Which files count as private, and what a push does with them. spec/e2e/build_spec.lua has a build's context.
local Repos = require("spec.support.repos")
local hh = require("hh")
local private = require("hh.workspace.files.private")
local sandboxes = require("spec.support.sandboxes")

local has, sh, told = sandboxes.has, sandboxes.sh, sandboxes.told

local CERTIFICATE = "echo -----BEGIN CERTIFICATE----- >"
local SETUP = [[
  printf 'build/\n*.log\n' >>.gitignore; mkdir build sub; touch .env .env.example build/x.pem build/out 'sub/[a] *.log'
  touch sub/kept sub/id_rsa mine; chmod 600 mine .env; git remote add origin https://me:pass@example.org/a]]
local PRIVATE = "private: .env, .git/config, build/x.pem, mine, sub/id_rsa."
local CLEAN = "./.env.example ./.gitignore ./a ./b ./c ./sub/kept"

local function open(sandbox)
  sandbox = sandbox or {}
  sandbox.backend = "local"
  return hh.room({ name = sandboxes.unique(), owner = "alice", sandbox = sandbox })
end

local function files_in(room, folder)
  return sh(room, ("cd %s; find . -name .git -prune -o -type f -print | LC_ALL=C sort | xargs"):format(folder))
end

local function push(room, path, rest)
  return assert(room:command(("/sbx push '%s' %s"):format(path, rest or "")))
end

describe("a private file", function()
  it("is known by its name, its mode, or a folder above it", function()
    local repo <close> = Repos.new()
    repo:sh([[
      mkdir -p deep/.aws closed; touch deep/.aws/credentials closed/notes token .env.local prod.env tls.key
      touch .env.example example.env environment keys.py; chmod 700 closed; chmod 600 token]])
    local secret = { "deep/.aws/credentials", "closed/notes", "token", ".env.local", "prod.env", "tls.key" }
    assert.same(secret, private.among(repo.path, secret))
    assert.same({}, private.among(repo.path, { "a", ".env.example", "example.env", "environment", "keys.py", "gone" }))
  end)

  it("is not known by its mode in a closed folder, where every file may have that mode", function()
    local repo <close> = Repos.new()
    repo:sh("touch .env; chmod -R go= .")
    assert.same({ ".env" }, private.among(repo.path, { ".env", "a" }))
  end)

  it("is not a certificate, unless a key is in the same file", function()
    local repo <close> = Repos.new()
    repo:sh(("%s ca.pem; %s both.pem; echo -----BEGIN EC PRIVATE KEY----- >>both.pem"):format(CERTIFICATE, CERTIFICATE))
    assert.same({ "both.pem" }, private.among(repo.path, { "ca.pem", "both.pem" }))
  end)

  it("is not one that is committed as it is", function()
    local repo <close> = Repos.new()
    repo:sh([[
      mkdir web; echo x | tee web/.npmrc edited.env closed.key >/dev/null; commit more
      echo SECRET >>edited.env; chmod 600 closed.key; touch staged.env; git add staged.env]])
    assert.same({ "closed.key", "edited.env", "staged.env" }, private.survey(repo.path).secret)
    assert.same({}, private.survey(repo.path .. "/web").secret)
  end)

  it("may be in a .git folder", function()
    local repo <close> = Repos.new()
    repo:sh([[
      mkdir -p .git/modules/lib .git/git-crypt/keys; touch .git/git-crypt/keys/default
      git config -f .git/modules/lib/config remote.origin.url https://token@example.org/lib; git branch my.key]])
    assert.same({ ".git/git-crypt/keys", ".git/modules/lib/config" }, private.survey(repo.path).secret)
  end)
end)

describe("a push of a folder", function()
  it("leaves private files behind and names them, whether git ignores them or not", function()
    local repo <close> = Repos.new()
    repo:sh(SETUP)
    local room <close> = open()
    local reply = push(room, repo.path, "one")
    has(reply, "Every driver can now read what is ignored by git: build/, sub/[a] *.log. Left out, as " .. PRIVATE)
    has(reply, "--private copies private files too. --clean leaves ignored files out.")
    assert.equal(
      "./.env.example ./.gitignore ./a ./b ./build/out ./c ./sub/[a] *.log ./sub/kept",
      files_in(room, "one")
    )
    sandboxes.lacks(room, "one/.git/config")
    local pushed = assert(room.sandbox:push(repo.path, "two"))
    assert.same({ ".env", ".git/config", "build/x.pem", "mine", "sub/id_rsa" }, pushed.secret)
    assert.equal(files_in(room, "one"), files_in(room, "two"))
  end)

  it("leaves ignored files out too with --clean, with or without a repository", function()
    local repo <close> = Repos.new()
    repo:sh(SETUP)
    local room <close> = open()
    has(
      push(room, repo.path, "one --clean"),
      "as ignored by git: build/, sub/[a] *.log; and private: .env, .git/config, mine,"
    )
    assert.equal(CLEAN, files_in(room, "one"))
    has(push(room, repo.path .. "/build", "--clean"), "Left out, as private: x.pem.")
    repo:sh("rm -rf .git")
    push(room, repo.path, "--clean two")
    assert.equal(CLEAN, files_in(room, "two"))
  end)

  it("copies private files with --private, for the members alone", function()
    local repo <close> = Repos.new()
    repo:sh(SETUP .. "; echo KEY=1 >.env; mkdir .aws; touch '.aws/-a b'")
    local room <close> = open()
    has(push(room, repo.path, "--private"), "; and private: .aws, .env, .git/config, build/x.pem, mine and 1 more.")
    assert(room.sandbox:push(repo.path, "two", { private = true, clean = true }))
    for _, folder in ipairs({ "'my app'", "two" }) do
      local modes = "cd %s; cat .env; stat -c %%A .env mine sub/id_rsa .aws/* a | cut -c8- | xargs"
      assert.equal("KEY=1\n--- --- --- --- r--", sh(room, modes:format(folder)))
    end
    sandboxes.lacks(room, "two/build")
  end)

  it("goes by modes in a folder with a private name, though that is closed", function()
    local repo <close> = Repos.new()
    repo:sh("mkdir -m 700 .aws; touch .aws/config .aws/credentials; chmod 600 .aws/credentials")
    local room <close> = open()
    has(push(room, repo.path .. "/.aws"), "Left out, as private: credentials.")
    assert.equal("./config", files_in(room, ".aws"))
  end)
end)

describe("a push of a private file by its name", function()
  it("copies it, says so, and gives nobody outside the room's group a way to read it", function()
    local repo <close> = Repos.new()
    repo:sh(SETUP .. "; chmod 700 mine")
    local room <close> = open()
    has(push(room, repo.path .. "/.env"), "It looks private, and every driver can now read it.")
    for _, name in ipairs({ "sub/id_rsa", "mine", "a" }) do
      push(room, repo.path .. "/" .. name)
    end
    assert.equal("660 660 770 664", sh(room, "stat -c %a .env id_rsa mine a | xargs"))
  end)
end)

describe("sandbox.files", function()
  it("leaves private files behind unless it says private = true, or names one", function()
    local repo <close> = Repos.new()
    repo:sh(SETUP)
    local room <close> = open({
      files = {
        usual = repo.path,
        clean = { repo.path, clean = true },
        all = { repo.path, private = true },
        named = repo.path .. "/.env",
      },
    })
    has(told(room), "Left out, as " .. PRIVATE .. " { PATH, private = true } copies private files.")
    assert.equal(CLEAN, files_in(room, "clean"))
    sh(room, "test -e usual/build/out && test ! -e usual/.env && test -e all/.env && test -e named")
  end)
end)
