local fs = require("hh.util.fs")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local shell = require("spec.support.shell")
local with_new_account = require("spec.support.newcomer")

describe("tools/bootstrap.sh --check", function()
  local PROGRAMS = { "apt-get", "comm", "dpkg-query", "sort", "tr", "xargs", "echo" }

  it("passes without the optional parts, says how to get each, and changes nothing", function()
    local home <close> = shell.home(PROGRAMS)
    local result = home:run("bootstrap.sh", "--check")
    assert.equal(0, result.code, result.stderr)
    assert.matches("ok +packages", result.stdout)
    assert.matches("optional podman [^\n]+tools/ensure%-podman%.sh\n", result.stdout)
    assert.matches("optional goose [^\n]+tools/fetch%-goose%.sh\n", result.stdout)
    assert.same({}, fs.list(home.path))
  end)

  it("fails and names the packages that are missing, but not one that another provides", function()
    local home <close> = shell.home(PROGRAMS)
    local function package(name, status, more)
      return ("Package: %s\nStatus: %s\nVersion: 1\nArchitecture: all\n%s\n"):format(name, status, more or "")
    end
    home.env.DPKG_ADMINDIR = home.path
    local known = package("cmake", "install ok installed")
      .. package("pkgconf", "install ok installed", "Provides: pkg-config (= 1)\n")
      .. package("ninja-build", "deinstall ok config-files")
    assert(fs.write(home.path .. "/status", known))
    local result = home:run("bootstrap.sh", "--check")
    local missing = result.stdout:match("MISSING +packages([^\n]+)")
    assert.equal(1, result.code)
    assert.matches(" ninja-build ", missing, 1, true)
    assert.matches(" libuv1-dev ", missing, 1, true)
    assert.not_matches("cmake", missing)
    assert.not_matches("pkg%-config", missing)
  end)
end)

describe("tools/bootstrap-ai.sh", function()
  local CONFIG = "/.config/goose/config.yaml"

  local function new_home()
    assert(process.output({ paths.shipped("tools/fetch-goose.sh") }))
    local home = shell.home()
    home.env.XDG_CACHE_HOME = paths.parent(paths.cache())
    return home
  end

  it("installs a Goose that reads the config that it writes", function()
    local home <close> = new_home()
    home:run("bootstrap-ai.sh")
    local info = assert(process.output({ home.path .. "/.local/bin/goose", "info", "-v" }, { env = home.env }))
    assert.matches("qwen2.5:3b", info, 1, true)
    assert.matches("ollama", info)
  end)

  it("keeps the user's own Goose and config", function()
    local home <close> = new_home()
    home:program("goose", "")
    assert(fs.write(home.path .. CONFIG, "GOOSE_MODEL: mine\n"))
    assert.matches("Keeping your own", home:run("bootstrap-ai.sh", "llama3.2").stderr)
    assert.equal("GOOSE_MODEL: mine\n", fs.read(home.path .. CONFIG))
    assert.is_false(fs.exists(home.path .. "/.local/bin/goose"))
  end)

  it("leaves Goose out with --no-goose, and runs no installer unasked", function()
    local home <close> = new_home()
    local result = home:run("bootstrap-ai.sh", "--no-goose")
    assert.equal(1, result.code)
    assert.matches("^Ollama is not installed.* %-%-yes ", result.stderr)
    assert.same({}, fs.list(home.path))
  end)

  describe("where Ollama is a service", function()
    -- Stand-ins for the installer, which wants zstd, and for its service.
    local MACHINE = [[
      mkdir /mnt/bin /mnt/state && cd /mnt/bin
      echo 'echo "command -v zstd >/mnt/state/zstd && mv /mnt/bin/ollama.new /mnt/bin/ollama"' >curl
      echo 'case "$*" in *install*zstd*) cp /mnt/bin/curl /mnt/bin/zstd ;; esac' >apt-get
      echo 'echo installed curl' >dpkg-query
      echo true | tee systemctl >ollama.new
      sed -i '1i#!/bin/sh' * && chmod +x *
      run() { env -i HOME=/mnt/home PATH=/mnt/bin:/usr/bin:/bin /mnt/tools/bootstrap-ai.sh --no-goose "$@"; }
    ]]

    it("gives the installer zstd", function()
      local result = with_new_account(MACHINE .. "run --yes && cat /mnt/state/zstd")
      assert.equal("/mnt/bin/zstd\n", result.stdout, result.stderr)
    end)
  end)

  it("refuses a model's name that would not stay text in YAML", function()
    local home <close> = new_home()
    assert.matches("neither a model's name nor a host", home:run("bootstrap-ai.sh", 'x"\nGOOSE_MODE: auto').stderr)
    assert.same({}, fs.list(home.path))
  end)
end)
