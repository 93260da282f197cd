-- The `may` frame: which of a screen's standing offers the policy would refuse, so that it need not make them.
-- It only advises. The deed itself is judged as ever, and nothing here goes on record.
local Access = require("hh.terminal.access")
local requests = require("hh.room.policy.requests")

---@param member hh.Member
---@param hook string
---@param fields table
---@return string? reason for a plain no. A hook that fails is left to say so when it is asked in earnest.
local function refusal(member, hook, fields)
  local decision = member.room.policy:decide(hook, requests.new(member.room, member, fields))
  return not decision.broken and decision.reason or nil
end

---@param room hh.Room
---@param access hh.Access
return function(room, access)
  local askers = setmetatable({}, { __mode = "k" }) ---@type table<hh.Client, true>

  ---@param client hh.Client
  local function tell(client)
    local member = client.member
    local holding = { target = member.name, right = "drive", by = room.owner }
    client:deliver({
      _sbx = "may",
      no_desktop = access:refusal(member, "type", Access.DESKTOP),
      no_open = refusal(member, "terminal", { action = "open", terminal = { name = "new" } }),
      no_drive = not member:has("drive") and (refusal(member, "drive", {}) or refusal(member, "hold", holding)) or nil,
    })
  end

  function room.routes._sbx.may(client)
    askers[client] = true
    tell(client)
  end
  room.events:on("policy", function()
    for client in pairs(askers) do
      tell(client)
    end
  end)
end
