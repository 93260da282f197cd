-- Stands in for one outside host, at an address of its own on the sandbox's loopback. Linux lets
-- nobody bind 0.0.0.0 on a port where it listens, so it listens only while a program may still hold
-- that address.
local Condition = require("hh.async.condition")
local Mutex = require("hh.async.mutex")
local fiber = require("hh.async.fiber")
local tables = require("hh.util.tables")
local targets = require("hh.gates.egress.targets")

local CACHE_SECONDS = 65 -- libcurl keeps an address for 60 s, and Java for 30, whatever the answer said

---@class hh.StandIn
---@field name string
---@field address string 4 bytes
---@field used number when it was last looked up or connected to
---@field connections integer made so far
---@field closed? boolean
---@field package egress hh.Egress
---@field package link hh.Link
---@field package listeners table<integer, hh.Stream> by port
---@field package holders integer look-ups under way, and living programs that made one
---@field package kept_until number whether it is held or not
---@field package opening hh.Mutex
---@field package changed hh.Condition
local StandIn = {}
StandIn.__index = StandIn

StandIn.HANDOVER_SECONDS = 5 -- for a program that is given the address by another, such as `getent`

---@param egress hh.Egress
---@param link hh.Link
---@param name string
---@param address string
---@return hh.StandIn
function StandIn.new(egress, link, name, address)
  return setmetatable({
    egress = egress,
    link = link,
    name = name,
    address = address,
    used = fiber.now(),
    connections = 0,
    listeners = {},
    holders = 0,
    kept_until = 0,
    opening = Mutex.new(),
    changed = Condition.new(),
  }, StandIn)
end

---Keeps it listening until the result is closed.
---@return table
function StandIn:hold()
  self.holders, self.used = self.holders + 1, fiber.now()
  return fiber.defer(function()
    self.holders = self.holders - 1
    self.changed:notify()
  end)
end

---Keeps it listening for a moment more, for a program that cannot be followed.
function StandIn:linger()
  self.kept_until = fiber.now() + StandIn.HANDOVER_SECONDS
end

---Waits until any address that a program has cached is stale.
function StandIn:await_disuse()
  while not self.closed and fiber.now() < self.used + CACHE_SECONDS do
    fiber.timeout(self.used + CACHE_SECONDS - fiber.now(), self.changed.wait, self.changed)
  end
end

---@param ports integer[]
---@return table<integer, string> problems by port
function StandIn:listen(ports)
  local _ <close> = self.opening:lock()
  local problems = {}
  local closed_ports = tables.filter(ports, function(port)
    return not self.listeners[port]
  end)
  fiber.map(closed_ports, function(port)
    local opened, outcome = self.link:listen(port, function(stream)
      self.used, self.connections = fiber.now(), self.connections + 1
      self.egress:serve(stream, targets.parse(self.name, port))
    end, self.address)
    if opened then
      self.listeners[port] = outcome
    else
      problems[port] = outcome
    end
    return opened
  end)
  return problems
end

---Waits until no program needs it.
function StandIn:await_release()
  while not self.closed and (self.holders > 0 or fiber.now() < self.kept_until) do
    fiber.timeout(self.holders == 0 and self.kept_until - fiber.now() or nil, self.changed.wait, self.changed)
  end
end

---Connections that were made go on.
function StandIn:close()
  for _, listener in pairs(self.listeners) do
    listener:close()
  end
  self.closed = true
  self.changed:notify()
end

return StandIn
