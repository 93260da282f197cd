-- Offers each listed port of the host's loopback at the same address in the sandbox, since no program
-- takes its loopback to a proxy.
local Mutex = require("hh.async.mutex")
local address = require("hh.gates.egress.address")
local fiber = require("hh.async.fiber")
local tables = require("hh.util.tables")

local PORT_LIMIT = 64
local WAIT_SECONDS = 2 -- a paused sandbox does not answer, and catches up when it goes on

---@class hh.Loopback
---@field private egress hh.Egress
---@field private link hh.Link
---@field private scope hh.Fiber
---@field private open table<string, hh.Stream[]> listeners, by target
---@field private changing hh.Mutex
local Loopback = {}
Loopback.__index = Loopback

---@param egress hh.Egress
---@param link hh.Link
---@param scope hh.Fiber ends with the link
---@return hh.Loopback
function Loopback.new(egress, link, scope)
  return setmetatable({ egress = egress, link = link, scope = scope, open = {}, changing = Mutex.new() }, Loopback)
end

---@private
---@param target hh.Target
function Loopback:offer(target)
  local function listen(host)
    return self.link:listen(target.port, function(stream)
      self.egress:serve(stream, target)
    end, address.bytes(host))
  end
  if tables.size(self.open) >= PORT_LIMIT then
    return self.egress.log:obstructed(target, ("hh offers only %d loopback ports"):format(PORT_LIMIT))
  end
  local opened, outcome = listen(target.host)
  if not opened then
    return self.egress.log:obstructed(target, outcome)
  end
  self.open[target.text] = { outcome }
  -- Some programs try only ::1 for "localhost".
  if target.host == "127.0.0.1" and self.egress.list:exactly("::1", target.port) == nil then
    opened, outcome = listen("::1")
    if opened then
      table.insert(self.open[target.text], outcome)
    end
  end
end

---@private
function Loopback:match_list()
  local _ <close> = self.changing:lock()
  local wanted = self.egress.mode == "allowlist" and self.egress.list:loopback() or {}
  for _, spelled in ipairs(tables.keys(self.open)) do
    if not wanted[spelled] then
      for _, listener in ipairs(self.open[spelled]) do
        listener:close()
      end
      self.open[spelled] = nil
    end
  end
  for _, spelled in ipairs(tables.keys(wanted)) do
    if not self.open[spelled] then
      self:offer(wanted[spelled])
    end
  end
end

---Listens on the ports that are listed now, and on no others.
function Loopback:update()
  if not self.scope.cancelled then
    local work = self.scope:spawn(self.match_list, self)
    fiber.timeout(WAIT_SECONDS, work.ended, work)
  end
end

return Loopback
