-- `room.network`: the sandbox's allowlist, and what the sandbox has tried to reach.
local Allowlist = require("hh.gates.egress.allowlist")
local sets = require("hh.gates.egress.sets")
local tables = require("hh.util.tables")

---@class hh.NetworkState
---@field mode hh.Network
---@field asking boolean what is not listed is put to the owner
---@field allowed string[]
---@field denied string[]
---@field mirrors string[] the image's package mirrors
---@field redirects string[] where those have sent apt
---@field recent { target: string, count: integer, reason?: string, cure?: string }[] a refusal has a reason

local MODES = {
  allowlist = "The sandbox reaches the model and what is listed here, and nothing else.",
  none = 'The sandbox reaches only the model (network = "none"). The list is not in use.',
  open = "The sandbox has an open network. The list is NOT enforced.",
}

---@param urls hh.Url[]
---@return string[]
local function hosts(urls)
  return tables.keys(tables.set(tables.pluck(urls, "text")))
end

---@param state hh.NetworkState
---@return string
local function report(_, state)
  local lines = { MODES[state.mode] }
  local function add(label, items)
    lines[#lines + 1] = items[1] and ("%s: %s"):format(label, table.concat(items, ", "))
  end
  add("Allowed", state.allowed[1] and state.allowed or { "nothing" })
  add("Package mirrors", state.mirrors)
  add("Mirrors redirected to", state.redirects)
  add("Denied", state.denied)
  lines[#lines + 1] = state.asking and "For anything else, the owner is asked." or nil
  lines[#lines + 1] = state.recent[1] and "Recent decisions, oldest first:"
  for _, decision in ipairs(state.recent) do
    local verdict = decision.reason and "refused" or "allowed"
    local times = decision.count > 1 and (" (%d times)"):format(decision.count) or ""
    local reason = decision.reason and ": " .. decision.reason or ""
    table.insert(lines, ("  %s %s%s%s"):format(verdict, decision.target, times, reason))
  end
  return table.concat(lines, "\n")
end

---@param house hh.House
return function(house)
  local egress, verb = house.egress, house.room.verbs:group("network")

  local function state()
    return {
      mode = egress.mode,
      asking = egress.asking,
      allowed = egress.list:entries(true),
      denied = egress.list:entries(false),
      mirrors = hosts(egress.mirrors.urls),
      redirects = hosts(egress.mirrors.redirects),
      recent = tables.map(egress.log.recent, function(decision)
        local refusal = decision.refusal or {}
        return { target = decision.target.text, count = decision.count, reason = refusal.reason, cure = refusal.cure }
      end),
    }
  end

  ---Reminds the caller, if the list is not in force.
  local function reply(_, ok, problem)
    return ok and (egress.mode == "allowlist" or MODES[egress.mode]), problem and problem .. "."
  end

  ---Nothing changes unless every entry can be read.
  ---@param allows boolean
  ---@return hh.Verb
  local function changing(allows)
    return {
      usage = "HOST[:PORT]…",
      privileged = true,
      direct = true,
      args = { "entries: string[] -- as in a room file's `allow`", "by: string -- who is named in chat" },
      returns = "ok?: boolean",
      reply = reply,
      run = function(_, written, by)
        local entries = {}
        for index, word in ipairs(written) do
          local entry, problem = Allowlist.parse(word)
          if not entry then
            return nil, problem
          end
          entries[index] = entry
        end
        for _, entry in ipairs(entries) do
          local ok, problem = egress:change(entry, allows, by)
          if not ok then
            return nil, ("%s was not added: %s"):format(entry.text, problem)
          end
        end
        return true
      end,
    }
  end

  verb("state", {
    command = "egress",
    summary = "Show what the sandbox may reach, and what it has tried.",
    direct = true,
    returns = "state: hh.NetworkState",
    run = state,
    reply = report,
  })
  verb("allow", changing(true), {
    command = "egress allow",
    summary = "Let the sandbox reach a host, *.DOMAIN, @SET, an address, or * (the public web).",
    complete = function()
      local refused = tables.map(state().recent, function(decision)
        return decision.cure and decision.cure:match("%S+$")
      end)
      local named = tables.map(tables.keys(sets.load() or {}), function(name)
        return "@" .. name
      end)
      return tables.join(refused, named)
    end,
  })
  verb("deny", changing(false), {
    command = "egress deny",
    summary = "Bar the sandbox from a host, and end its connections there.",
    browser = true,
    complete = function()
      return state().allowed
    end,
  })
  verb("set_asking", {
    command = "egress ask",
    summary = "Have requests for unlisted hosts wait for the owner's answer.",
    privileged = true,
    direct = true,
    args = { "asking?: boolean -- true by default" },
    run = function(_, asking)
      egress.asking = asking ~= false
    end,
    reply = function(call)
      local news = egress.asking and "now wait for the owner. /egress ask off ends that." or "are refused again."
      call.room:notice("info", "Requests for unlisted hosts " .. news)
      return reply(call, true)
    end,
  })
end
