-- From `hh .` on a terminal to passing tests, with one yes. Podman, pip, npm, Goose, ssh and the packages are real.
-- The registries are stand-ins, which hh reaches as it would through its machine's proxy.
local Model = require("spec.support.model")
local Owner = require("spec.support.owner")
local Repos = require("spec.support.repos")
local Viewer = require("spec.support.viewer")
local engines = require("spec.support.engines")
local fs = require("hh.util.fs")
local hh = require("hh")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local sandboxes = require("spec.support.sandboxes")
local sets = require("hh.gates.egress.sets")
local ssh = require("spec.support.ssh")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local PATIENCE = 900 -- a first launch installs npm with apt, and saves the image
local NPM = {
  ["is-odd@3.0.1"] = "13c23b3f1f3a5c146b8906e23c8e674f8e4a6ff44b77720e1d4bddb7b2caf312",
  ["is-number@6.0.0"] = "62589f25115042c4d34863bc8e6ab4790a8920b811949c30e0ebc5733aca66cb", -- which is-odd needs
}
local ROOM = [[
sandbox = {
  backend = "podman",
  image = "hh-base",
  files = { ["/tmp/registries.crt"] = %q },
  env = { PIP_CERT = "/tmp/registries.crt", NODE_EXTRA_CA_CERTS = "/tmp/registries.crt" },
},
members = { bob = { keys = { %q }, drive = true } },
agents = { oracle = { host = %q, model = "m", drive = true } }]]

local PYTHON = {
  [".devcontainer.json"] = '{ "image": "localhost/hh-base", "postCreateCommand": "python -m venv .venv" }',
  ["requirements.txt"] = "attrs\n",
  ["shapes.py"] = "import attrs\n\n@attrs.define\nclass Square:\n    side: int = 2\n",
  ["test_shapes.py"] = [[
import unittest
from shapes import Square

class Test(unittest.TestCase):
    def test_equal(self):
        self.assertEqual(Square(3), Square(3))
]],
  ["build.sh"] = [[
#!/bin/sh -e
mkdir dist && echo building >dist/state && echo the build waits
until grep -q 'int = 5' shapes.py; do sleep 0.1; done
.venv/bin/python -m unittest
.venv/bin/python -c 'import shapes; print(shapes.Square())' >dist/state
]],
}
local NODE = {
  ["package.json"] = '{ "scripts": { "test": "node test.js" }, "dependencies": { "is-odd": "^3.0.1" } }',
  ["test.js"] = 'require("assert")(require("is-odd")(3)); console.log("1 test passed");',
}

describe("a first opening", function()
  local scratch, registries, model, alice, identity, known

  local function output(argv)
    return text.trim(assert(process.output(argv, { cwd = scratch.path })))
  end

  local function project(files)
    local repo = Repos.new()
    for name, bytes in pairs(files) do
      assert(fs.write(repo.path .. "/" .. name, bytes, tonumber("644", 8)))
    end
    repo:sh("printf '.venv\\nnode_modules\\n' >.gitignore; commit project")
    return repo
  end

  local function hh_dot(repo)
    local argv = { "sh", "-c", 'cd "$1" && "$0" .; echo "status $?."', paths.program, repo.path }
    return Viewer.spawn(argv, { rows = 50, cols = 200, env = alice.home.env })
  end

  local function close(screen)
    screen:press("f2"):type("/quit\r"):see("Close the room?"):type("y"):see("status 0.", PATIENCE)
  end

  setup(function()
    engines.podman():close()
    scratch, model, known = fs.scratch(), Model.start(), assert(sets.load())
    local names = "subjectAltName=DNS:" .. table.concat(tables.join(known.pypi.hosts, known.npm.hosts), ",DNS:")
    local request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=registries -keyout key -out registries.crt"
    output(tables.join(text.matches(request, "%S+"), { "-addext", names }))
    local folders = tables.map(tables.keys(NPM), function(package)
      return output({ paths.shipped("tools/fetch-npm.sh"), package, NPM[package] })
    end)
    local server = { "/usr/bin/python3", paths.shipped("spec/support/registries.py"), "registries.crt", "key" }
    registries = assert(process.spawn(tables.join(server, { known.pypi.hosts[2] }, folders), { cwd = scratch.path }))
    local port = registries.stdout:line(16) or error(process.collect(registries, {}).stderr)
    local key
    identity, key = ssh.keygen(scratch.path, "ed25519")
    alice = Owner.new(ROOM:format(scratch.path .. "/registries.crt", key, "http://" .. model.host))
    local mirrors = text.matches(output({ "apt-get", "indextargets", "--format", "$(SITE)" }), "//([^/%s]+)")
    alice.home.env.https_proxy = "http://127.0.0.1:" .. port
    alice.home.env.no_proxy = table.concat(tables.join({ "127.0.0.1" }, mirrors), ",")
  end)

  teardown(function()
    sandboxes.release({ scratch, registries, model, alice })
  end)

  it("takes a Python project to passing tests, and then a guest edits over ssh while an agent builds", function()
    local repo <close> = project(PYTHON)
    local screen <close> = hh_dot(repo):see("its dev container"):see("reach @pypi ("):see("[y/N]"):type("y\r")
    screen:see("is ready", PATIENCE):press("f2")
    screen:type(".venv/bin/pip install -r requirements.txt && .venv/bin/python -m unittest\r")
    screen:see("Ran 1 test", PATIENCE):see("\nOK")

    local seat <close> = hh.connect(alice:ls()[1].socket)
    local door, bob = { invite = seat:command("/invite"):match("hh1:%S+") }, { name = "bob", identity = identity }
    model:script({ { shell = "chmod +x build.sh && ./build.sh" }, "It is built." })
    local building <close> = hh.spawn(seat.task, seat, "oracle", "build it")
    screen:see("the build waits", PATIENCE)
    local edit = ssh.run(door, bob, { "sed -i 's/int = 2/int = 5/' shapes.py && chmod 664 dist/state && whoami" })
    assert.same({ 0, "" }, { edit.code, edit.stderr })
    assert.matches("bob", edit.stdout)
    assert.equal("ok", building:join().status)
    assert.equal("Square(side=5)\n", ssh.run(door, bob, { "cat dist/state" }).stdout)
    assert.is_false(screen:has("may not reach"))
    close(screen)
  end)

  it("takes a Node project to passing tests", function()
    local repo <close> = project(NODE)
    local screen <close> = hh_dot(repo):see("reach @npm ("):see("packages nodejs, npm"):see("[y/N]"):type("y\r")
    screen:see("is ready", PATIENCE):press("f2"):type("npm install && npm test\r")
    screen:see("added 2 packages", PATIENCE):see("1 test passed", PATIENCE)
    assert.is_false(screen:has("may not reach"))
    close(screen)
  end)
end)
