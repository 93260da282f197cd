local build = require("hh.sandbox.image.build")
local config = require("hh.config.room")
local fs = require("hh.util.fs")
local goose_config = require("harness.goose.config")
local harness = require("hh.harness")
local has = require("spec.support.sandboxes").has
local provision = require("hh.sandbox.image.provision")
local uv = require("luv")

describe("the files that go into an image", function()
  it("may have a byte-order mark, comments, a last comma or YAML's end marker", function()
    local folder <close> = fs.scratch()
    local tools, goose = folder.path .. "/sandbox-tools.json", folder.path .. "/goose.yaml"
    assert(fs.write(tools, '\u{feff}// ours\r\n{"version": 1, "packages": ["git", "jq",],}\r\n'))
    assert.same({ "git", "jq" }, provision.toolchain(tools))
    assert(fs.write(goose, "\u{feff}GOOSE_MODE: approve\r\n...\r\n"))
    local _ <close> = setmetatable({ stub(harness, "config_file", goose) }, {
      __close = function(held)
        held[1]:revert()
      end,
    })
    assert.equal("GOOSE_MODE: approve\n", goose_config.template())
  end)
end)

describe("a devcontainer.json", function()
  local folder

  before_each(function()
    folder = fs.scratch()
    assert(fs.write(folder.path .. "/project/Dockerfile", "FROM scratch\n"))
  end)

  after_each(function()
    fs.remove(folder.path)
  end)

  local function read(source)
    local file = folder.path .. "/project/.devcontainer/devcontainer.json"
    assert(fs.write(file, source))
    return build.read(file)
  end

  it("keeps what looks like a comment or a last comma in a string", function()
    assert.equal(
      'a//b/*c*/,]"',
      read([[{ /* , */ "image": "a//b/*c*/,]\"", // "image": 1
    }]]).image
    )
  end)

  it("is known by its ending in any case", function()
    assert(fs.write(folder.path .. "/DevContainer.JSON", '{"image": "x"}'))
    assert.equal("x", assert(build.read(folder.path .. "/DevContainer.JSON")).image)
  end)

  it("may build from anywhere in its project", function()
    for _, source in ipairs({
      '{"build": {"dockerfile": "../Dockerfile", "context": ".."}}',
      '{"dockerFile": "../Dockerfile", "context": ".."}',
    }) do
      assert.equal(uv.fs_realpath(folder.path .. "/project"), assert(read(source)).context)
    end
  end)

  it("names each key that it asks for in vain", function()
    local found = read([[{"image": "x", "privileged": false, "mounts": [], "capAdd": ["SYS_PTRACE"],
      "build": {"options": ["--volume=/:/host"]}}]])
    assert.same({ "capAdd", "build.options" }, found.ignored)
  end)

  it("cannot spell a variable of the host's out of another", function()
    local found = read('{"image": "x${local${localEnv:NOTHING}Env:HOME}${env:PATH}"}')
    assert.equal("x", found.image)
    assert.same({ "${localEnv:NOTHING}", "${env:PATH}", "${localEnv:HOME}" }, found.ignored)
  end)

  it("is refused with the cause", function()
    assert(uv.fs_symlink(folder.path, folder.path .. "/project/out"))
    assert(fs.write(folder.path .. "/project/Dockerfile.in", '#include "../secret"\n'))
    assert(uv.fs_symlink("Dockerfile.in", folder.path .. "/project/Linked"))
    for source, cause in pairs({
      ['{"build": {"dockerfile": "../Dockerfile.in"}}'] = "could #include any file",
      ['{"build": {"dockerfile": "../Linked"}}'] = "could #include any file",
      ['{\n// note\n"image": }'] = "line 3",
      ["[1]"] = "must be a JSON object",
      ["{}"] = "needs `image` or `build.dockerfile`",
      ['{"image": 1}'] = "image must be",
      ['{"image": "x", "features": ["a"]}'] = "features",
      ['{"dockerComposeFile": "compose.yml"}'] = "a sandbox is one container",
      ['{"build": {"dockerfile": "Missing"}}'] = "does not exist",
      ['{"build": {"dockerfile": "../Dockerfile", "context": "../.."}}'] = "build.context leads out of",
      ['{"build": {"dockerfile": "../Dockerfile", "context": "../out"}}'] = "build.context leads out of",
      [(" "):rep(1024 * 1024 + 1)] = "larger than 1 MiB",
    }) do
      has(select(2, read(source)) or "", cause)
    end
  end)

  it("is checked with the room file", function()
    local function problem(sandbox)
      return select(2, config.from_table({ sandbox = sandbox }, folder.path .. "/project", "room.lua"))
    end
    assert.is_nil(problem({ build = "Dockerfile", backend = "podman" }))
    has(problem({ build = "." }), "is not a file")
    has(problem({ build = "Dockerfile", image = "hh-base" }), "keep one of them")
    has(problem({ build = "Dockerfile", backend = "local" }), "cannot build")
  end)
end)
