local backends = require("hh.sandbox.backends")
local hh = require("hh")
local sandboxes = require("spec.support.sandboxes")

local has = sandboxes.has

describe("a backend's options", function()
  -- The backend that a user's file gives, with these options.
  local function users(source, options)
    local name = sandboxes.unique()
    local _ <close> = sandboxes.configure("backends/" .. name .. ".lua", source)
    return backends.find(name, options)
  end

  local function with_configure(body, options)
    local source =
      "return { start = print, exec = print, stop = print, networks = {}, configure = function(...) %s end }"
    return select(2, users(source:format(body), options))
  end

  for _, kind in ipairs({ "podman", "docker" }) do
    it("reach " .. kind .. "'s exec as they reach its run, and no other room's", function()
      local bound = assert(backends.find(kind, { engine_flags = { "--log-level", "error" } }))
      local run, exec = bound.engine:command({ "run" }), bound.exec("box", { "id" })
      assert.matches("%-%-log%-level error run$", table.concat(run, " "))
      assert.same({ table.unpack(run, 1, #run - 1) }, { table.unpack(exec, 1, #run - 1) })
      assert.not_matches("log%-level", table.concat(backends.find(kind).exec("box", { "id" }), " "))
    end)
  end

  it("are for the room file's backend alone", function()
    local sandbox = { backend = "podman", options = { run_flags = { "--shm-size=1g" } } }
    assert.same(sandbox.options, backends.for_room("podman", sandbox).engine.options)
    assert.same({}, backends.for_room("docker", sandbox).engine.options)
    assert.truthy(backends.for_room("local", sandbox))
  end)

  it("keep what a user's backend adds to Podman's", function()
    local source = 'return setmetatable({ warning = "mine" }, { __index = require("backends.podman") })'
    local bound = assert(users(source, { engine_flags = { "--syslog" } }))
    assert.same({ "mine", "container" }, { bound.warning, bound.isolation })
    has(table.concat(bound.exec("box", { "id" }), " "), "--syslog")
  end)

  it("are refused where a user's function would pass them by, which works without them", function()
    local source = 'return setmetatable({ exec = print }, { __index = require("backends.podman") })'
    has(select(2, users(source, { run_flags = {} })), "has its own `exec`")
    assert.equal(print, users(source, {}).exec)
  end)

  it("are refused in the backend's words, or with the place of its bug", function()
    assert.equal("sandbox.options: a\nsandbox.options: b", with_configure('return nil, "a\\nb"', { x = 1 }))
    assert.matches("has a bug: .*%.lua:1: oops", with_configure('error("oops")', { x = 1 }))
    has(with_configure("", { x = 1 }), "returned no backend")
  end)
end)

describe("the local backend", function()
  it("has each harness's program that is on the host, and names one that is not", function()
    local name = sandboxes.unique()
    local needs =
      '{ name = "here", fetch = "/bin/echo", always = true }, { name = "away", fetch = "/bin/false", always = true }'
    local _ <close> =
      sandboxes.configure("harness/" .. name .. ".lua", ("return { run = print, needs = { %s } }"):format(needs))
    local room <close> = hh.room({ name = name, sandbox = { backend = "local" } })
    local sandbox = room.house.broker:current()
    assert.same({ "--cached", sandbox.prefix .. "/away" }, { sandbox:program("here"), sandbox:program("away") })
    has(sandboxes.told(room), "away is not here yet")
  end)
end)
