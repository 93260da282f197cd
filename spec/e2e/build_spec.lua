-- sandbox.build, with real engines and the real Dev Containers CLI. The registry of features is a stand-in.
local Internet = require("spec.support.internet")
local Site = require("spec.support.site")
local build = require("backends.container.build")
local engines = require("spec.support.engines")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local fs = require("hh.util.fs")
local hh = require("hh")
local network = require("backends.container.build_network")
local process = require("hh.async.process")
local sandboxes = require("spec.support.sandboxes")
local store = require("backends.container.store")
local sys = require("hh.core.sys")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local uv = require("luv")
local wait = require("spec.support.wait")

local has, sh, told = sandboxes.has, sandboxes.sh, sandboxes.told

-- Lays the feature in this folder out as an OCI registry serves acme/tool:1.
local PUBLISH = [[
tar -cf ../feature.tar . && cd .. && mkdir -p v2/acme/tool/blobs v2/acme/tool/manifests
sum=sha256:$(sha256sum <feature.tar | cut -c-64) && cp feature.tar "v2/acme/tool/blobs/$sum"
printf '{"schemaVersion":2,"mediaType":"application/vnd.oci.image.manifest.v1+json",
"config":{"mediaType":"application/vnd.devcontainers","digest":"%s","size":0},
"layers":[{"mediaType":"application/vnd.devcontainers.layer.v1+tar","digest":"%s","size":%s}]}' \
  "$sum" "$sum" "$(wc -c <feature.tar)" >v2/acme/tool/manifests/1]]

describe("sandbox.build", function()
  local held, folder

  local function write(files)
    for path, content in pairs(files) do
      assert(fs.write(folder.path .. "/" .. path, content))
    end
  end

  local function open(backend, file)
    return hh.room({ sandbox = { backend = backend, build = folder.path .. "/" .. file } })
  end

  local function built_name(engine, file)
    local digest = text.hex(sys.sha256(folder.path .. "/" .. file))
    return (engine.name == "podman" and "localhost/" or "") .. "hh-built:" .. digest:sub(1, 16)
  end

  local function setenv(name, value)
    local before = os.getenv(name)
    uv.os_setenv(name, value)
    table.insert(
      held,
      fiber.defer(function()
        return before and uv.os_setenv(name, before) or uv.os_unsetenv(name)
      end)
    )
  end

  before_each(function()
    folder = fs.scratch()
    held = { folder, sandboxes.without_toolchain(), sandboxes.without_goose() }
  end)

  after_each(function()
    sandboxes.release(held)
  end)

  for _, kind in ipairs({ "podman", "docker" }) do
    it("builds a Dockerfile with " .. kind .. ", again only after a change, and shows why one fails", function()
      local engine <close> = engines[kind]():use()
      local base = sandboxes.tiny_image(engine, "localhost/" .. sandboxes.unique())
      local _ <close> = fiber.defer(function()
        engine:run({ kind, "rmi", built_name(engine, "Dockerfile"), base })
      end)
      local dockerfile = "FROM "
        .. base
        .. "\nCOPY note /note\nRUN cat /proc/sys/kernel/random/uuid >/id\nENV MADE=here\n"
      write({ Dockerfile = dockerfile, note = "one" })
      local backend, prepared = require("backends." .. kind), "hh-prepared:" .. text.token(8)
      local function launch(keep)
        local room <close> = open(kind, "Dockerfile")
        if keep then -- as hh would, if Goose were not left out
          assert(store.commit(backend.engine, room.room.status.name, prepared, { ["hh.recipe"] = "spec" }))
        end
        return sh(room, "echo $MADE $(cat /note /id)", { user = "root" }), told(room)
      end
      local function litter()
        return tables.filter(assert(backend.litter("spec")), function(item)
          return item.name:find(prepared, 1, true)
        end)[1]
      end
      local first, said = launch(true)
      assert.matches("^here one%x+%-", first)
      has(said, "Building Dockerfile, step 1/")
      assert.equal(first, (launch()))
      assert.is_nil(litter())
      write({ note = "two" })
      local usual = backend.engine.argv
      local _ <close> = fiber.defer(function()
        backend.engine.argv = usual
      end)
      function backend.engine.argv(argv, arguments) -- as when another program removes an image at a bad moment
        local lost = "Error: checking if cached image exists from a previous build: layer not known"
        local once = '[ -e "$0" ] || { : >"$0"; echo "' .. lost .. '" >&2; exit 125; }; exec "$@"'
        return arguments[1] == "build" and tables.join({ "sh", "-c", once, folder.path .. "/failed" }, argv) or argv
      end
      assert.matches("^here two", (launch()))
      assert(uv.fs_stat(folder.path .. "/failed"))
      assert(litter().remove())

      write({ Dockerfile = "FROM " .. base .. "\nRUN echo no such $((40 + 2)) && exit 1\n" })
      local opened, problem = pcall(open, kind, "Dockerfile")
      assert.is_false(opened)
      has(problem, "building Dockerfile failed")
      has(problem, "no such 42")
      if kind == "docker" then
        write({ Dockerfile = "FROM " .. base .. "\nRUN --mount=type=cache,target=/a true\n" })
        has(select(2, pcall(open, kind, "Dockerfile")), 'Use Podman, or network = "open"')
      end
    end)

    it("gives a build with " .. kind .. " the room's allowlist, and no other way out", function()
      local engine <close> = engines[kind]():use()
      local base = sandboxes.image_with("curl", engine, "localhost/" .. sandboxes.unique())
      local _ <close> = fiber.defer(function()
        engine:run({ kind, "rmi", built_name(engine, "Dockerfile"), base })
      end)
      local site <close> = Site.open({ ["/"] = "hello\n" })
      local _ <close> = Internet.open({ ["listed.example"] = { "127.0.0.1" } }, site)
      local step = "{ curl -s listed.example:PORT; curl -s --noproxy '*' listed.example:PORT; "
        .. "curl -so /dev/null -w '%{http_code}\\n' unlisted.example:PORT; grep -o '^ *[a-z0-9]*:' /proc/net/dev; } >/seen"
      write({ Dockerfile = ("FROM %s\nRUN %s\n"):format(base, (step:gsub("PORT", site.port))) })
      local allow = { "listed.example:" .. site.port, site.address }
      local room <close> =
        hh.room({ sandbox = { backend = kind, build = folder.path .. "/Dockerfile", allow = allow } })
      assert.equal("hello hello 403 lo:", sh(room, "echo $(cat /seen)", { user = "root" }))
      has(told(room), "/egress allow unlisted.example")
    end)

    it("keeps private files out of a build with " .. kind .. ", unless the room file says private", function()
      local engine <close> = engines[kind]():use()
      local base = sandboxes.tiny_image(engine, "localhost/" .. sandboxes.unique())
      local _ <close> = fiber.defer(function()
        engine:run({ kind, "rmi", built_name(engine, "Dockerfile"), base })
      end)
      write({
        Dockerfile = "FROM " .. base .. "\nCOPY . /app\n",
        [".dockerignore"] = "logs/*\n!logs/kept\n.dockerignore\nDockerfile\nbulk/\n**/*.o\n",
        [".env"] = "SECRET",
        ["bulk/a"] = "",
        ["logs/kept"] = "",
        ["logs/other"] = "",
        ["src/a.o"] = "",
        ["src/id_rsa"] = "SECRET",
        ["src/main"] = "",
      })
      local LIST = "cd /app && echo .[!.]* */*"
      do
        local room <close> = open(kind, "Dockerfile")
        assert.equal(".[!.]* logs/kept src/main", sh(room, LIST, { user = "root" }))
        has(told(room), "Left out of the build, as private: .env, src/id_rsa.")
      end
      local wanted = { folder.path .. "/Dockerfile", private = true }
      local room <close> = hh.room({ sandbox = { backend = kind, build = wanted } })
      assert.equal(".env logs/kept src/id_rsa src/main", sh(room, LIST, { user = "root" }))
    end)
  end

  it("refuses the instructions for which the engine would use its own network", function()
    local function refusal(instruction)
      write({ Dockerfile = "FROM scratch\n" .. instruction .. "\n" })
      return network.refusal(folder.path .. "/Dockerfile")
    end
    for _, instruction in ipairs({
      "ADD https://example.org/a /a",
      "  add --chown=a:b \\\n# a comment\n  git@example.org:a.git /a",
      "ADD $ADDRESS /a",
      "ADD a $ADDRESS $FOLDER/",
      'ADD ["a", "$ADDRESS","/a/"]',
      "ADD a $ADDRESS `",
      "ONBUILD ADD https://example.org/a /a",
      "RUN --mount=type=cache,target=/a --network=host true",
    }) do
      has(refusal(instruction), "could go around the room's network rules")
    end
    for _, instruction in ipairs({
      "ADD --chown=a:b a.tar /a",
      "ADD . $APP_HOME",
      "ADD a.tar \\\n  ${APP_HOME}/lib/",
      "# ADD https://example.org/a /a",
      "RUN --mount=type=cache,target=/a --network=none curl --silent https://example.org",
      "RUN apk \\\n  add --no-cache curl",
    }) do
      assert.is_nil(refusal(instruction))
    end
  end)

  it("ends a step that is running when the launch is stopped", function()
    local podman <close> = engines.podman()
    local name, step = sandboxes.unique(), ("sleep 300.%d"):format(uv.os_getpid())
    local base = sandboxes.tiny_image(podman, "localhost/" .. name)
    local _ <close> = fiber.defer(function()
      podman:run({ "podman", "rmi", base })
    end)
    write({ Dockerfile = ("FROM %s\nRUN %s\n"):format(base, step) })
    local room <close> = open(nil, "Dockerfile")
    local _ <close> = fiber.spawn(room.command, room, "/sbx podman")
    wait("the step", function()
      return process.output({ "pgrep", "-fx", step }), told(room)
    end, 30)
    assert(room:command("/sbx stop"))
    wait("its end", function()
      return not process.output({ "pgrep", "-fx", step })
    end)
    assert.not_matches(name, podman:output({ "podman", "ps", "--all", "--external" }), 1, true)
  end)

  it("gives a dev container its features, variables and commands, and nothing of the host's", function()
    local podman <close> = engines.podman()
    local name = built_name(podman, ".devcontainer/devcontainer.json")
    local _ <close> = fiber.defer(function()
      podman:run({ "podman", "rmi", name .. "-features", name })
    end)
    write({
      ["registry/tool/devcontainer-feature.json"] = frame.encode({
        id = "tool",
        version = "1.0.0",
        options = { flavour = { type = "string", default = "plain" } },
        containerEnv = { TOOL = "there" },
        postCreateCommand = "echo feature >>order",
        privileged = true,
      }),
      ["registry/tool/install.sh"] = 'echo "$FLAVOUR" >/tool',
      [".devcontainer/own/devcontainer-feature.json"] = '{"id": "own", "version": "1.0.0"}',
      [".devcontainer/own/install.sh"] = "echo own $(cat .env) >/own",
      [".devcontainer/own/.env"] = "SECRET",
      [".devcontainer/Dockerfile"] = "FROM localhost/hh-base\nARG WORD\nENV WORD=$WORD\n",
    })
    assert(process.output({ "sh", "-ec", PUBLISH }, { cwd = folder.path .. "/registry/tool" }))
    local serve = { "python3", "-u", "-m", "http.server", "--bind", "127.0.0.1", "0" }
    local registry <close> = assert(process.spawn(serve, { cwd = folder.path .. "/registry" }))
    local port = registry.stdout:line(200):match("port (%d+)")
    assert(build.fetch_cli({ progress = function() end }))
    setenv("https_proxy", "http://127.0.0.1:" .. port) -- the CLI also asks its makers' site for withdrawn features
    setenv("no_proxy", "localhost")
    setenv("SPEC_SECRET", "hunter2")
    local description = [[
      // As an editor saves it.
      {
        "build": { "dockerfile": "Dockerfile", "args": { "WORD": "${localEnv:SPEC_SECRET:default}" }, },
        "features": { "localhost:PORT/acme/tool:1": { "flavour": "mint${localEnv:SPEC_SECRET}" }, "./own": {} },
        "containerEnv": { "PLACE": "${containerWorkspaceFolder}" },
        "remoteEnv": { "PATH": "/extra:${containerEnv:PATH}" },
        "initializeCommand": "touch FOLDER/ran",
        "mounts": ["source=FOLDER,target=/host,type=bind"],
        "runArgs": ["--privileged"],
        "onCreateCommand": ["sh", "-c", "id -un >order"],
        "postCreateCommand": { "a": "echo $TOOL >>order", "b": "echo broken >&2; exit 1" },
      }]]
    description = description:gsub("%u+", { PORT = port, FOLDER = folder.path }):gsub("\n", "\r\n")
    write({ [".devcontainer/devcontainer.json"] = "\u{feff}" .. description })

    do
      local room <close> = open("podman", ".devcontainer/devcontainer.json")
      assert.equal("mint own default /workspace /extra", sh(room, "echo $(cat /tool /own) $WORD $PLACE ${PATH%%:*}"))
      assert.equal("root\nfeature\nthere\nmember", sh(room, "echo member >>order && cat order"))
      has(told(room), "initializeCommand, mounts, runArgs, ${localEnv:SPEC_SECRET}, privileged of localhost:")
      has(told(room), "postCreateCommand (echo broken >&2; exit 1) failed, and those after it did not run: broken")
      has(told(room), "Left out of the build, as private: own/.env.")
      sandboxes.lacks(room, "/host")
      assert.is_false(fs.exists(folder.path .. "/ran"))
      assert.is_false(fs.exists(folder.path .. "/.devcontainer/devcontainer-lock.json"))
    end
    registry:close()
    registry:wait()
    local room <close> = open("podman", ".devcontainer/devcontainer.json")
    assert.equal("mint", sh(room, "cat /tool"))
  end)
end)
