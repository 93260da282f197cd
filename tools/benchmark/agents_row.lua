-- A later one-tool task with each agent, beside that agent's own one-shot command. The peer runs through `podman exec`
-- in the room's own sandbox, on the same scripted model, with none of hh's tools and no approvals.
local AGENTS = require("spec.support.harnesses")
local Model = require("spec.support.model")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local hh = require("hh")
local process = require("hh.async.process")
local report = require("tools.benchmark.report")
local tables = require("hh.util.tables")

local TASK = "work it out"
local ROUNDS = 9
local PAUSE_SECONDS = 1.6 -- a second after a task, hh has the engine list its processes

-- By agent, the variables and the command, for a model at this address.
local PEERS = {}

function PEERS.goose(url)
  local model = { "GOOSE_PROVIDER=ollama", "GOOSE_MODEL=m", "OLLAMA_HOST=" .. url, "GOOSE_MODE=auto" }
  local run = { "/opt/hh/goose", "run", "--no-session", "--no-profile", "--with-builtin", "developer", "-q", "-t" }
  local off = { "GOOSE_DISABLE_KEYRING=1", "GOOSE_DISABLE_SESSION_NAMING=true", "GOOSE_TELEMETRY_ENABLED=false" }
  return tables.join(model, off, run)
end

function PEERS.opencode(url)
  local provider = { npm = "@ai-sdk/openai-compatible", options = { baseURL = url .. "/v1" } }
  provider.models = { m = frame.object() }
  local config = { model = "own/m", provider = { own = provider }, agent = { title = { disable = true } } }
  config.lsp, config.formatter, config.snapshot = false, false, false
  local off = tables.map({ "MODELS_FETCH", "AUTOUPDATE", "DEFAULT_PLUGINS" }, function(feature)
    return ("OPENCODE_DISABLE_%s=1"):format(feature)
  end)
  return tables.join(off, { "OPENCODE_CONFIG_CONTENT=" .. frame.encode(config), "/opt/hh/opencode", "run" })
end

function PEERS.claude(url)
  local model = { "ANTHROPIC_BASE_URL=" .. url, "ANTHROPIC_API_KEY=none", "ANTHROPIC_MODEL=m" }
  local run = { "/opt/hh/claude/code/claude", "--allowedTools=Bash", "--permission-mode=default", "-p" }
  return tables.join(model, { "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1" }, run)
end

function PEERS.codex(url)
  local argv = { "/opt/hh/codex/code/bin/codex", "exec", "--skip-git-repo-check", "--sandbox=danger-full-access" }
  for _, setting in ipairs({
    "model=" .. AGENTS.codex.profile.model,
    "model_provider=own",
    ('model_providers.own={name="own",wire_api="responses",base_url="%s/v1"}'):format(url),
    "analytics.enabled=false",
    "features.plugins=false",
    "features.apps=false",
  }) do
    table.insert(argv, "--config=" .. setting)
  end
  return argv
end

local function agents()
  report.heading("A later one-tool task, on a scripted model", "its one-shot command")
  local model <close> = Model.start()
  local room <close> = hh.room({ sandbox = { backend = "podman", image = "hh-base" } })
  local port = assert(room.house.broker:current().link:listen(0, function(stream)
    model:serve(stream)
  end))
  for _, agent in ipairs(AGENTS) do
    local name = agent.name
    local profile = { harness = name, host = "http://" .. model.host, model = "m" }
    assert(room.house.agents:start(name, tables.merge(profile, agent.profile)))
    assert(room:grant(name))
    local peer = tables.join(
      { "podman", "exec", "--workdir=/workspace", room.status.name, "env" },
      PEERS[name]("http://127.0.0.1:" .. port),
      { TASK }
    )
    local sides = {
      function()
        return room:task(name, TASK).text
      end,
      function()
        return assert(process.output(peer))
      end,
    }
    local function sample(run)
      fiber.sleep(PAUSE_SECONDS)
      model:script({ agent.shell("echo $((6000 + 7 * 41)) | tee result-$$"), "All done." })
      local said
      local seconds = report.time(function()
        said = run()
      end)
      assert(said:find("All done.", 1, true) and #model.requests == 2 and model.requests[2].raw:find("6287"), said)
      return { seconds = seconds }
    end
    for _, side in ipairs(sides) do -- the first of each fills its caches
      sample(side)
    end
    local ours, theirs = report.alternate(ROUNDS, sides, sample)
    report.compare(name, report.seconds, ours.seconds, theirs.seconds, { most = 0.25 })
    assert(room:command("/ai stop " .. name))
  end
end

return { agents = agents }
