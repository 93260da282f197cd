-- What the Kubernetes backend decides without a cluster.
local Project = require("spec.support.project")
local backends = require("hh.sandbox.backends")
local manifest = require("backends.kubernetes.manifest")
local sandboxes = require("spec.support.sandboxes")
local tables = require("hh.util.tables")

local has = sandboxes.has
local OTHER_CPU = manifest.ARCHITECTURE == "amd64" and "arm64" or "amd64"

describe("the kubernetes backend's options", function()
  it("are checked", function()
    for words, options in pairs({
      ['the nearest is "namespace"'] = { namspace = "rooms" },
      ["namespace must be a name"] = { namespace = "--all" },
      ["keep must be a time"] = { keep = "a day" },
      ["manifest must be a function"] = { manifest = {} },
      ["run only on " .. manifest.ARCHITECTURE] = { node_selector = { ["kubernetes.io/arch"] = OTHER_CPU } },
    }) do
      has(select(2, backends.find("kubernetes", options)), words)
    end
  end)
end)

describe("kubectl's failure", function()
  it("is told whole if it is a refusal, and by its last line if it is a command's", function()
    local cause = require("backends.kubernetes.cluster").cause
    local refusal = 'Warning: old\nError from server (No): error when creating "STDIN": denied.\nWhy: root\nBy: al\n'
    assert.equal("denied. Why: root By: al", cause(refusal))
    assert.equal("last", cause("error: first\nlast\ncommand terminated with exit code 1\n"))
  end)
end)

describe("a container that fails to start", function()
  it("ends the wait for a new pod, but not for one that has run, since its node tries again", function()
    local hopeless = require("backends.kubernetes.trouble").hopeless
    local function pod(name, state)
      local statuses = { { name = name, state = state } }
      return { metadata = {}, spec = { containers = { { image = "i" } } }, status = { containerStatuses = statuses } }
    end
    for _, found in ipairs({
      pod(manifest.SANDBOX, { waiting = { reason = "RunContainerError", message = "no running task" } }),
      pod(manifest.SETUP, { waiting = { reason = "CreateContainerError", message = "no running task" } }),
      pod(manifest.SETUP, { terminated = { reason = "StartError", exitCode = 128, message = "no running task" } }),
    }) do
      has(hopeless(found), "cannot run i: no running task")
      assert.is_nil(hopeless(found, true))
    end
    has(hopeless(pod(manifest.SANDBOX, { waiting = { reason = "ErrImagePull" } }), true), "cannot pull i")
  end)
end)

describe("hh image", function()
  it("refuses a name with no registry, a backend with no images, and its own result", function()
    local project <close> = Project.new({ ["room.lua"] = 'return { sandbox = { image = "example.org/hh" } }' })
    for words, flags in pairs({
      ["starts with its registry"] = { "--push", "team/hh" },
      ["keeps no images"] = { "--with", "local" },
      ["Name the image to prepare"] = { "--push", "example.org/hh" },
    }) do
      local result = project:hh(tables.join({ "image", "room.lua" }, flags))
      assert.equal(1, result.code)
      has(result.stderr, words)
    end
  end)
end)
