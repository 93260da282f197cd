-- After a refusal, offers the owner to allow that host with one key. Only people at a screen are
-- asked, and the request has had its answer already, so nothing waits for them.
local Allowlist = require("hh.gates.egress.allowlist")
local address = require("hh.gates.egress.address")
local fiber = require("hh.async.fiber")
local tables = require("hh.util.tables")

local OPEN_LIMIT = 3
local DECLINED_LIMIT = 1000

---@class hh.Offers
---@field private room hh.Room
---@field private egress hh.Egress
---@field private open table<string, true> by entry
---@field private declined string[] entries that are not offered again
local Offers = {}
Offers.__index = Offers

---@param room hh.Room
---@param egress hh.Egress
---@return hh.Offers
function Offers.new(room, egress)
  return setmetatable({ room = room, egress = egress, open = {}, declined = {} }, Offers)
end

---@private
---@param target hh.Target
---@param entry hh.Entry
function Offers:put(target, entry)
  local room, list = self.room, self.egress.list
  local yes, _, answered = fiber.race(function()
    local words = "The sandbox was refused %s. Allow it from now on?"
    return room:ask(words:format(entry.text), { hook = "egress", screens = true })
  end, function()
    while list:check(target) == nil do
      room.events:wait("allowlist")
    end
  end)
  self.open[entry.text] = nil
  if yes then
    local ok, problem = self.egress:change(entry, true, answered.by)
    if not ok then
      room:tell_owner("error", ("%s was not added: %s."):format(entry.text, problem))
    end
  elseif answered then
    tables.keep(self.declined, entry.text, DECLINED_LIMIT)
  end
end

---@param target hh.Target which was refused, and is not listed
function Offers:make(target)
  local room, entry = self.room, Allowlist.entry_for(target.host, target.port)
  -- One wrong key must not open this machine or its network, so a private address needs the /egress command.
  local is_inward = target.numeric and address.class(target.host) ~= "public"
  local is_new = not (self.open[entry.text] or tables.find(self.declined, entry.text))
  if is_inward or not is_new or tables.size(self.open) >= OPEN_LIMIT or not room:has_screen() then
    return
  end
  if room:permits("egress", nil, { host = target.host, port = target.port, listed = true }) then
    self.open[entry.text] = true
    room.scope:spawn(self.put, self, target, entry)
  end
end

return Offers
