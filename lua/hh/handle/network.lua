-- `room.network`: the sandbox's allowlist, and what the sandbox has tried to reach.
local Allowlist = require("hh.gates.egress.allowlist")
local tables = require("hh.util.tables")

---@class hh.NetworkState
---@field mode hh.Network
---@field asking boolean what is not listed is put to the owner
---@field allowed string[]
---@field denied string[]
---@field mirrors string[] the image's package mirrors
---@field redirects string[] where those have sent apt
---@field recent { target: string, count: integer, reason?: string, cure?: string }[] a refusal has a reason

---@param urls hh.Url[]
---@return string[]
local function hosts(urls)
  local found = {}
  for _, url in ipairs(urls) do
    found[url.text] = true
  end
  return tables.keys(found)
end

---@param egress hh.Egress
---@return hh.NetworkHandle
return function(egress)
  ---@class hh.NetworkHandle
  local network = {}

  ---Nothing changes unless every entry can be read.
  ---@param written string[]
  ---@param allows boolean
  ---@param by string
  ---@return boolean? ok
  ---@return string? problem
  local function change(written, allows, by)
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
  end

  ---@return hh.NetworkState
  function network:state()
    return {
      mode = egress.mode,
      asking = egress.asking,
      allowed = egress.list:entries(true),
      denied = egress.list:entries(false),
      mirrors = hosts(egress.mirrors.urls),
      redirects = hosts(egress.mirrors.redirects),
      recent = tables.map(egress.journal.recent, function(decision)
        local refusal = decision.refusal or {}
        return { target = decision.target.text, count = decision.count, reason = refusal.reason, cure = refusal.cure }
      end),
    }
  end

  ---@param entries string[] as in a room file's `allow`
  ---@param by string who is named in chat
  ---@return boolean? ok
  ---@return string? problem
  function network:allow(entries, by)
    return change(entries, true, by)
  end

  ---@param entries string[]
  ---@param by string
  ---@return boolean? ok
  ---@return string? problem
  function network:deny(entries, by)
    return change(entries, false, by)
  end

  ---@param asking boolean whether what is not listed is put to the owner
  function network:set_asking(asking)
    egress.asking = asking
  end

  return network
end
