-- /egress: what the sandbox may reach, what it has tried, and the owner's changes to that.
local tables = require("hh.util.tables")

local MODES = {
  allowlist = "The sandbox reaches the model and what is listed here, and nothing else.",
  none = 'The sandbox reaches only the model (network = "none"). The list is not in use.',
  open = "The sandbox has an open network. The list is NOT enforced.",
}

---@param state hh.NetworkState
---@return string
local function report(state)
  local lines = { MODES[state.mode] }
  local function add(label, items)
    if items[1] then
      table.insert(lines, ("%s: %s"):format(label, table.concat(items, ", ")))
    end
  end
  add("Allowed", state.allowed[1] and state.allowed or { "nothing" })
  add("Package mirrors", state.mirrors)
  add("Mirrors redirected to", state.redirects)
  add("Denied", state.denied)
  if state.asking then
    table.insert(lines, "For anything else, the owner is asked.")
  end
  if state.recent[1] then
    table.insert(lines, "Recent decisions, oldest first:")
  end
  for _, decision in ipairs(state.recent) do
    local verdict = decision.reason and "refused" or "allowed"
    local times = decision.count > 1 and (" (%d times)"):format(decision.count) or ""
    local reason = decision.reason and ": " .. decision.reason or ""
    table.insert(lines, ("  %s %s%s%s"):format(verdict, decision.target, times, reason))
  end
  return table.concat(lines, "\n")
end

---@param network hh.NetworkHandle
---@return string|true a reminder, if the list is not in force
local function reminder(network)
  local mode = network:state().mode
  return mode == "allowlist" or MODES[mode]
end

---@param call hh.Call
---@param verb "allow"|"deny"
---@return string|boolean|nil
---@return string? problem
local function change(call, verb)
  local network = call.room.network
  if not call.args[1] then
    return nil, call.usage
  end
  local ok, problem = network[verb](network, call.args, call.member.name)
  if not ok then
    return nil, problem .. "."
  end
  return reminder(network)
end

---@param plugin hh.Plugin
return function(plugin)
  local room = plugin.room

  plugin:command({
    name = "egress",
    summary = "Show what the sandbox may reach, and what it has tried.",
    run = function(call)
      if call.args[1] then
        return nil, "Usage: /egress [allow HOST | deny HOST | ask [on|off]]"
      end
      return report(room.network:state())
    end,
  })

  plugin:command({
    name = "egress allow",
    usage = "HOST[:PORT]…",
    summary = "Let the sandbox reach a host, *.DOMAIN, an address, or * (the public web).",
    privileged = true,
    complete = function()
      return tables.map(room.network:state().recent, function(decision)
        return decision.cure and decision.cure:match("%S+$")
      end)
    end,
    run = function(call)
      return change(call, "allow")
    end,
  })

  plugin:command({
    name = "egress deny",
    usage = "HOST[:PORT]…",
    summary = "Bar the sandbox from a host, and end its connections there.",
    browser = true,
    privileged = true,
    complete = function()
      return room.network:state().allowed
    end,
    run = function(call)
      return change(call, "deny")
    end,
  })

  plugin:command({
    name = "egress ask",
    usage = "[on|off]",
    summary = "Have requests for unlisted hosts wait for the owner's answer.",
    privileged = true,
    run = function(call)
      local word = call.args[1] or "on"
      if call.args[2] or word ~= "on" and word ~= "off" then
        return nil, call.usage
      end
      room.network:set_asking(word == "on")
      room:notice(
        "info",
        word == "on" and "Requests for unlisted hosts now wait for the owner. /egress ask off ends that."
          or "Requests for unlisted hosts are refused again."
      )
      return reminder(room.network)
    end,
  })
end
