-- Any other agent that speaks ACP, as the table in its `harness` describes it. Nothing is known of when it asks, so
-- the model gate holds back each call.
local acp = require("hh.acp")
local tables = require("hh.util.tables")

return acp.harness({
  title = "The agent's program",
  held = true,

  start = function(place)
    local profile, env = place.profile, {}
    if not profile.program then
      return nil, 'This agent names no program. In the room file, give it harness = { command = { "my-agent" } }.'
    end
    local values = {
      HH_GATE = place.lease.gate,
      HH_MODEL = profile.model,
      HH_CONTEXT = profile.context or "",
      HH_MAX_TOKENS = profile.max_tokens or "",
    }
    local function fill(value)
      return (value:gsub("%${([%u_]+)}", values))
    end
    for name, value in pairs(profile.program.env or {}) do
      env[name] = fill(value)
    end
    return tables.map(profile.program.command, fill), env
  end,
})
