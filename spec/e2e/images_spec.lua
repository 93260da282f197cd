-- An image's first launch: with mirrors like those of the default images, and with many launches at once.
local Internet = require("spec.support.internet")
local Project = require("spec.support.project")
local engines = require("spec.support.engines")
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local hh = require("hh")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local sandboxes = require("spec.support.sandboxes")

local sh, told = sandboxes.sh, sandboxes.told

-- A flat apt repository with the packages hh-first and hh-later, and a certificate for Parrot's host.
local PUBLISH = [[
for name in hh-first hh-later; do
  mkdir -p $name/DEBIAN && chmod -R 755 $name
  printf 'Package: %s\nVersion: 1\nArchitecture: all\nMaintainer: hh\nDescription: spec\n' $name >$name/DEBIAN/control
  dpkg-deb --root-owner-group -b $name $name.deb >&2
  cat $name/DEBIAN/control
  printf 'Filename: %s\nSize: %s\nSHA256: %.64s\n\n' $name.deb "$(wc -c <$name.deb)" "$(sha256sum <$name.deb)"
done >Packages
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=deb.parrot.sh \
  -addext subjectAltName=DNS:deb.parrot.sh -keyout key -out certificate
cat key certificate >both]]

describe("an image's first launch", function()
  local podman, folder, toolchain

  lazy_setup(function()
    podman, folder, toolchain = engines.podman(), fs.scratch(), sandboxes.without_toolchain()
    assert(process.output({ "sh", "-ec", PUBLISH }, { cwd = folder.path }))
  end)

  lazy_teardown(function()
    sandboxes.release({ podman, folder, toolchain })
  end)

  -- hh-base with other apt sources, and with only these certificates.
  local function image_with(file, sources, certificates)
    local name, etc <close> = sandboxes.unique(), fs.scratch()
    for path, content in pairs({ ["apt/sources.list"] = "", ["ssl/certs/ca-certificates.crt"] = certificates }) do
      assert(fs.write(etc.path .. "/" .. path, content))
    end
    assert(fs.write(etc.path .. "/apt/" .. file, sources))
    assert(process.output({ "chmod", "-R", "a+rX", etc.path }))
    podman:output({ "podman", "create", "--name", name, engines.IMAGE })
    podman:output({ "podman", "cp", etc.path .. "/.", name .. ":/etc" })
    podman:output({ "podman", "commit", "--quiet", name, "localhost/" .. name })
    podman:output({ "podman", "rm", name })
    return "localhost/" .. name
  end

  for _, case in ipairs({
    {
      name = "Kali",
      file = "sources.list.d/kali.sources",
      sources = "Types: deb\nURIs: http://http.kali.org/kali/\nSuites: ./\nTrusted: yes\n",
    },
    {
      name = "Parrot",
      file = "sources.list.d/parrot.list",
      sources = "deb [trusted=yes] https://deb.parrot.sh/parrot ./\ndeb [trusted=yes] https://deb.parrot.sh/direct/parrot security/\n",
      tls = true,
    },
  }) do
    it("installs packages from a mirror that redirects as " .. case.name .. "'s does, and so does a member", function()
      local argv = { "python3", paths.shipped("spec/support/mirror.py"), folder.path, case.tls and "both" or nil }
      local mirror = assert(process.spawn(argv))
      local image = image_with(case.file, case.sources, case.tls and fs.read(folder.path .. "/certificate") or "")
      local _ <close> = fiber.defer(function()
        mirror:close()
        mirror:wait()
        podman:output({ "podman", "rmi", image })
      end)
      local anywhere = setmetatable({}, {
        __index = function()
          return { "8.8.4.4" }
        end,
      })
      local _ <close> = Internet.open(anywhere, { port = tonumber(mirror.stdout:line(100)) })
      local _ <close> = sandboxes.without_goose()
      local room <close> = hh.room({ sandbox = { backend = "podman", image = image, packages = { "hh-first" } } })
      assert.not_matches("apt could not", told(room))
      sh(room, "dpkg -s hh-first && apt-get update && apt-get install -y hh-later", { user = "root" })
      assert.not_matches("may not reach", told(room))
    end)
  end

  it("comes again once its name stands for another image, and leaves no container of the earlier one", function()
    local name, made = sandboxes.unique(), {}
    local _ <close> = sandboxes.without_goose()
    local _ <close> = fiber.defer(function()
      podman:output({ "podman", "rmi", "--no-prune", table.unpack(made) })
    end)
    local function open()
      local room = hh.room({ name = name, sandbox = { backend = "podman", image = "localhost/" .. name } })
      return room, room.house.broker:current()
    end
    local function containers()
      return podman:output({ "podman", "ps", "--all", "--quiet", "--no-trunc", "--filter", "label=hh.room=" .. name })
    end
    for _, edition in ipairs({ "first", "second" }) do
      sandboxes.tiny_image(podman, "localhost/" .. name, "--change", "ENV EDITION=" .. edition)
      do
        local room <close>, sandbox = open()
        table.insert(made, sandbox.instance.base)
        assert.equal(edition, sh(room, "echo $EDITION; cat /prepared; true"))
        assert.equal(sandbox.instance.id .. "\n", containers())
        sh(room, "echo $EDITION >/prepared", { user = "root" })
        sandbox.backend.prepared(sandbox.instance, room.house.broker.context) -- hh would not, without Goose
        table.insert(made, 1, sandbox.instance.prepared_as)
      end
      local room <close> = open()
      assert.equal(edition .. "\n" .. edition, sh(room, "echo $EDITION; cat /prepared"))
    end
  end)

  it("is prepared once for launches at once, in one process and in another", function()
    -- Its own flags give it a prepared image of its own.
    local label = "spec=" .. sandboxes.unique()
    local _ <close> = fiber.defer(function()
      for id in podman:output({ "podman", "images", "--quiet", "--filter", "label=" .. label }):gmatch("%S+") do
        podman:output({ "podman", "rmi", "--no-prune", id })
      end
    end)
    local source = [[
      local hh, label, count = require("hh"), ...
      local sandbox = { backend = "podman", image = "hh-base", options = { run_flags = { "--label", label } } }
      hh.parallel({ table.unpack({ 1, 2 }, 1, tonumber(count)) }, function()
        local room <close> = hh.room({ sandbox = sandbox })
        for _, entry in ipairs(room.chat) do print(entry.text) end
        print(room.sandbox:exec({ "goose", "--version" }).code == 0 and "Goose runs")
      end)]]
    local project <close> = Project.new({ ["launch.lua"] = source })
    project.env = {}
    local said = table.concat(fiber.map({ "1", "2" }, function(count)
      local result = project:hh({ "run", "launch.lua", label, count })
      return result.stdout .. result.stderr
    end))
    local function times(words)
      return select(2, said:gsub(words, ""))
    end
    assert.same(
      { 1, 2, 3 },
      { times("Installing the toolchain"), times("Waiting for another"), times("Goose runs") },
      said
    )
  end)
end)
