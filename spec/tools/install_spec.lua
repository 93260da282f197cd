local fs = require("hh.util.fs")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local tables = require("hh.util.tables")

describe("cmake --install", function()
  local scratch, prefix
  local parser = require("hh.cli").parser()

  local function output(argv, options)
    local result = assert(process.run(argv, tables.merge({ timeout = 60, cwd = "/" }, options)))
    assert.same({ 0, "" }, { result.code, result.stderr })
    return result.stdout
  end

  setup(function()
    scratch = fs.scratch()
    prefix = scratch.path .. "/any prefix"
    output({ "cmake", "--install", paths.parent(paths.program), "--prefix", prefix })
  end)

  teardown(function()
    fs.remove(scratch.path)
  end)

  it("gives an hh that uses the installed files and helper", function()
    local script =
      'local paths = require("hh.util.paths") print(paths.root) print(require("luv").fs_realpath(paths.helper()))'
    assert(fs.write(scratch.path .. "/where.lua", script))
    local expected = ("%s/share/hh\n%s/libexec/hh/hh-helper\n"):format(prefix, prefix)
    assert.equal(expected, output({ prefix .. "/bin/hh", "run", scratch.path .. "/where.lua" }))
  end)

  it("runs a module from its compiled copy, until the file is edited", function()
    local module, script = prefix .. "/share/hh/lua/hh/doctor/init.lua", scratch.path .. "/which.lua"
    local source = assert(fs.read(module))
    local copy = prefix .. "/libexec/hh/compiled/" .. require("hh.modules.compiled").name(module, source)
    assert.equal("@" .. module, debug.getinfo(assert(loadfile(copy, "b")), "S").source)
    assert(fs.write(script, 'print(require("hh.doctor"))'))
    assert(fs.write(copy, string.dump(assert(load('return "the copy"')))))
    assert.matches("^the copy", output({ prefix .. "/bin/hh", "run", script }))
    assert(fs.write(module, 'return "the file"'))
    assert.matches("^the file", output({ prefix .. "/bin/hh", "run", script }))
    fs.remove(copy)
    assert(fs.write(module, source))
  end)

  it("installs every file that the source names as shipped", function()
    local named = output({ "grep", "-rhoP", [[shipped\("\K(tools|config)/[^"%]+(?="\))]], paths.shipped("lua") })
    assert.matches("tools/base-image.sh", named, 1, true)
    for file in named:gmatch("[^\n]+") do
      assert.is_true(fs.exists(prefix .. "/share/hh/" .. file), file)
    end
    assert.matches("^%d", output({ prefix .. "/share/hh/tools/fetch-goose.sh", "--version" }))
    assert.is_true(require("luv").fs_access(prefix .. "/share/hh/config/scripts/read-file", "X"))
  end)

  it("leaves out the tools for working on hh, and keeps the package lists of the rest", function()
    local tools = prefix .. "/share/hh/tools/"
    for _, name in ipairs(fs.list(tools)) do
      assert(name:find("%.sh$") or name == "askpass" or name == "packages", name .. " is installed")
    end
    local lists = output({ "grep", "-ohP", [[ensure_packages \K[a-z-]+]], "-r", "--exclude=lib.sh", tools })
    assert.matches("podman", lists)
    for list in lists:gmatch("%S+") do
      assert.is_true(fs.exists(tools .. "packages/" .. list), list)
    end
  end)

  it("has a man page, clean of warnings, with every command and option", function()
    local page = output(
      { "man", "--warnings", "--local-file", prefix .. "/share/man/man1/hh.1" },
      { env = { MANWIDTH = "200" } }
    )
    for _, command in ipairs(parser._commands) do
      assert.matches("hh " .. command._name, page, 1, true)
      for _, option in ipairs(command._options) do
        assert.matches(option._aliases[#option._aliases], page, 1, true)
      end
    end
  end)

  it("completes commands and their options in bash", function()
    local script = 'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _hh; echo "${COMPREPLY[*]}"'
    local bash = { "bash", "-c", script, prefix .. "/share/bash-completion/completions/hh", "hh" }
    assert.equal("doctor\n", output(tables.join(bash, { "doc" })))
    assert.equal("--listen\n", output(tables.join(bash, { "host", "--lis" })))
  end)

  it("completes them in fish", function()
    local script = 'source $argv[1]; complete -C "hh doc"; complete -C "hh host --lis"'
    local file = prefix .. "/share/fish/vendor_completions.d/hh.fish"
    assert.matches("^doctor\t[^\n]+\n%-%-listen\t", output({ "fish", "--no-config", "-c", script, file }))
  end)

  it("has completions that zsh finds and can parse", function()
    local script = 'fpath=("$0" $fpath); autoload -U compinit; compinit -uD; autoload +X _hh; print $_comps[hh]'
    assert.equal("_hh\n", output({ "zsh", "-fec", script, prefix .. "/share/zsh/vendor-completions" }))
  end)
end)

describe("cmake", function()
  it("names a library that is too old, and the releases that will do", function()
    local folder <close> = fs.scratch()
    assert(fs.write(folder.path .. "/libssh.pc", "Name: libssh\nDescription: Ubuntu 22.04's\nVersion: 0.9.6\n"))
    local argv = { "cmake", "-G", "Ninja", "-S", paths.root, "-B", folder.path .. "/build" }
    local result = assert(process.run(argv, { env = { PKG_CONFIG_PATH = folder.path }, timeout = 120 }))
    assert.equal(1, result.code)
    assert.matches("libssh[^\n]*0%.9%.6", result.stdout)
    assert.matches("Debian%s+12,%s+Ubuntu%s+24%.04", result.stderr)
  end)
end)
