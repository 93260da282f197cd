-- What a project's first opening offers, and what the room remembers. No sandbox starts; one_yes_spec.lua has that.
local House = require("hh.house")
local Owner = require("spec.support.owner")
local Repos = require("spec.support.repos")
local config = require("hh.config.room")
local first_opening = require("hh.cli.host.first_opening")
local sandboxes = require("spec.support.sandboxes")
local sets = require("hh.gates.egress.sets")
local tables = require("hh.util.tables")
local wait = require("spec.support.wait")

local has = sandboxes.has

describe("a first opening", function()
  local repo, known

  -- `answer` is "headless", "none" for an input that ends, or a boolean.
  local function open(answer, sandbox, fresh)
    local file = { sandbox = tables.merge({ backend = "podman", repo = repo.path }, sandbox) }
    local seen, opening = { told = "" }, { hosted = true, folder = true, fresh = fresh }
    local function ask(question)
      seen.question = question
      return ({ [true] = true, [false] = false })[answer]
    end
    opening.ask = answer ~= "headless" and ask or nil
    local house <close> = assert(House.open(assert(config.from_table(file, "/", "the spec")), opening))
    house.room.events:on("aside", function(aside)
      seen.told = seen.told .. aside.text
    end)
    first_opening(house, opening)
    seen.allowed, seen.config = house.egress.list:entries(true), house.room.config.sandbox
    return seen
  end

  local function hosts(...)
    local all = {}
    for _, name in ipairs({ ... }) do
      all = tables.join(all, known[name].hosts)
    end
    table.sort(all)
    return all
  end

  before_each(function()
    repo, known = Repos.new(), assert(sets.load())
  end)

  after_each(function()
    local _ <close> = repo
  end)

  it("asks once about all that the files call for, and a yes holds with no terminal too", function()
    assert.is_nil(open(true).question)
    repo:sh([[mkdir "$(printf 'web\033[2J')"; touch requirements-dev.txt web*/ && cd web* && touch package.json]])
    local first = open(true)
    has(first.question, ("reach @pypi (%s), for requirements-dev.txt\n"):format(table.concat(known.pypi.hosts, ", ")))
    has(first.question, "for web/package.json\n")
    has(first.question, "have the packages nodejs, npm\n")
    for _, seen in ipairs({ first, open(false), open("headless") }) do
      assert.same({ hosts("npm", "pypi"), { "nodejs", "npm" } }, { seen.allowed, seen.config.packages })
      assert.equal(seen == first, seen.question ~= nil)
    end
    repo:sh("touch go.mod")
    assert.matches("can:\n  %- reach @go [^\n]*\n  %- have the packages golang%-go\nAllow", open(false).question)
  end)

  it("remembers a no until --fresh, and takes no silence for an answer", function()
    repo:sh("touch pyproject.toml")
    assert.same({ {}, {} }, { open("headless").allowed, open("none").allowed })
    has(open(false).told, "/egress allow @pypi")
    local later = open(true)
    assert.same({ {} }, { later.allowed, later.question })
    assert.same(hosts("pypi"), open(true, nil, true).allowed)
  end)

  it("offers nothing that the room has already, or cannot use", function()
    repo:sh("touch package.json")
    for _, sandbox in ipairs({
      { backend = "local" },
      { network = "none" },
      { network = "open", image = "example.org/node" },
      { allow = { "@npm" }, packages = { "nodejs", "npm" } },
    }) do
      assert.is_nil(open(true, sandbox, true).question)
    end
  end)

  it("offers the dev container in place of the image and the packages", function()
    repo:sh([[touch package.json; mkdir .devcontainer; echo '{"image": "x"}' >.devcontainer/devcontainer.json]])
    assert.is_nil(open("headless").config.build)
    local first = open(true, { image = "hh-base" })
    has(first.question, "its dev container, .devcontainer/devcontainer.json\n")
    for _, seen in ipairs({ first, open("headless", { image = "hh-base" }) }) do
      local wanted = { repo.path .. "/.devcontainer/devcontainer.json", {} }
      assert.same(wanted, { seen.config.build, seen.config.packages, seen.config.image })
    end
    repo:sh("mv .devcontainer/devcontainer.json ..; ln -s ../../devcontainer.json .devcontainer")
    for _, seen in ipairs({ open("headless"), open(true, nil, true) }) do
      has(seen.told, "a link that leads out of the project")
      assert.is_nil(seen.config.build)
    end
  end)

  it("ends at Ctrl-C, and asks again next time", function()
    repo:sh("touch package.json")
    local alice <close> = Owner.new('sandbox = { backend = "podman", image = "hh-base" }')
    for _ = 1, 2 do
      alice:terminal(repo.path):see("[y/N]"):type("\3").running:wait()
      wait("the room to close", function()
        return not tables.find(alice:states(), "my-app open")
      end)
    end
  end)
end)
