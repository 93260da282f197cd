-- The sandbox's name server, for programs that ignore the proxy variables. A name that may be reached
-- gets a stand-in on the loopback, whose connections are judged like the proxy's. No look-up leaves hh.
--
-- Redirecting their packets would need NET_ADMIN, which a default container lacks, and a preloaded library would miss
-- static programs.
local Sandbox = require("hh.sandbox")
local StandIn = require("hh.gates.egress.standin")
local address = require("hh.gates.egress.address")
local counts = require("hh.async.counts")
local dns = require("hh.gates.egress.dns")
local fiber = require("hh.async.fiber")
local tables = require("hh.util.tables")
local targets = require("hh.gates.egress.targets")

local ADDRESS, PORT = "127.0.0.53", 53
local FIRST_STAND_IN, STAND_INS = 0x7f400001, 0xfffe -- 127.64.0.0/16
local LOOKUP_LIMIT = 256 -- under way
local NAME_LIMIT = 64 -- with a stand-in; each takes a few of the link's channels
local PROGRAM_LIMIT = 64 -- followed at once
local REMEMBERED = 4096 -- names that keep their address

---@class hh.Resolver
---@field private egress hh.Egress
---@field private sandbox hh.Sandbox
---@field private scope hh.Fiber
---@field private stand_ins table<string, hh.StandIn> by name
---@field private addresses table<string, string> by name
---@field private named string[] the keys of `addresses`, oldest first
---@field private given integer addresses so far
---@field private lookups integer
---@field private followed table<string, true> by process and name
local Resolver = {}
Resolver.__index = Resolver

---@private
---@param name string
---@return string bytes
function Resolver:address_of(name)
  if not self.addresses[name] then
    self.addresses[name] = (">I4"):pack(FIRST_STAND_IN + self.given % STAND_INS)
    self.given = self.given + 1
    table.insert(self.named, name)
    if #self.named > REMEMBERED then
      self.addresses[table.remove(self.named, 1)] = nil
    end
  end
  return self.addresses[name]
end

---@private
---@param stand_in hh.StandIn
function Resolver:retire(stand_in)
  if self.stand_ins[stand_in.name] == stand_in then
    self.stand_ins[stand_in.name] = nil
  end
  stand_in:close()
end

---The name's stand-in. A new one may take the place of the one that has been idle longest.
---@private
---@param name string
---@return hh.StandIn
---@return table hold to close
function Resolver:stand_in_for(name)
  local stand_in = self.stand_ins[name]
  if stand_in then
    return stand_in, stand_in:hold()
  end
  local idlest
  for _, other in pairs(self.stand_ins) do
    if not idlest or other.used < idlest.used then
      idlest = other
    end
  end
  if idlest and tables.size(self.stand_ins) >= NAME_LIMIT then
    self:retire(idlest)
  end
  stand_in = StandIn.new(self.egress, self.sandbox.link, name, self:address_of(name))
  self.stand_ins[name] = stand_in
  local hold = stand_in:hold()
  self.scope:spawn(function()
    stand_in:await_release()
    self:retire(stand_in)
  end)
  return stand_in, hold
end

---Holds a stand-in for as long as the program that is asking for it lives, and uses it.
---@private
---@param stand_in hh.StandIn
---@param port integer that the query came from
function Resolver:follow(stand_in, port)
  local argv = { self.sandbox.helper, "sender", tostring(port) }
  local sender, following
  if tables.size(self.followed) < PROGRAM_LIMIT then
    sender = self.sandbox:spawn(argv, Sandbox.AS_ADMIN)
  end
  local _ <close> = fiber.defer(function()
    if sender and not following then
      sender:close()
    end
  end)
  local pid = sender and fiber.timeout(1, sender.stdout.line, sender.stdout, 20)
  if not (sender and pid) then
    return stand_in:linger()
  end
  local key = ("%s %p"):format(pid, stand_in)
  if self.followed[key] then
    return
  end
  following, self.followed[key] = true, true
  self.scope:start(function()
    local _ <close> = stand_in:hold()
    local connections = stand_in.connections
    fiber.race(function()
      sender:wait()
    end, function()
      stand_in:await_disuse()
    end)
    sender:close()
    self.followed[key] = nil
    if stand_in.connections == connections then
      stand_in:linger()
    end
  end)
end

---@private
---@param query hh.DnsQuery
---@param port integer that it came from
---@return string answer
function Resolver:resolve(query, port)
  local name, egress = query.name, self.egress
  if not name then
    return dns.answer(query, dns.NO_SUCH_NAME)
  elseif not query.wants_address then
    return dns.answer(query, dns.OK)
  elseif ("." .. name):find("%.localhost$") then
    return dns.answer(query, dns.OK, address.bytes("127.0.0.1"))
  end
  local ports = egress:judge_name(name)
  if not ports[1] then
    return dns.answer(query, dns.NO_SUCH_NAME)
  end
  local stand_in, hold = self:stand_in_for(name)
  local _ <close> = hold
  local following <close> = fiber.spawn(self.follow, self, stand_in, port)
  for taken, problem in pairs(stand_in:listen(ports)) do
    local target = assert(targets.parse(name, taken))
    if egress.list:check(target) then
      egress.log:obstructed(target, problem)
    end
  end
  following:join()
  if stand_in.closed then -- others have crowded it out meanwhile, so its newest listeners must go too
    stand_in:close()
    return dns.answer(query, dns.FAILURE)
  end
  return dns.answer(query, dns.OK, stand_in.address)
end

---@package
---@param packet string
---@param port integer
---@param reply fun(packet: string)
function Resolver:on_packet(packet, port, reply)
  local query = dns.parse(packet)
  if query and self.lookups >= LOOKUP_LIMIT then
    reply(dns.answer(query, dns.FAILURE))
  elseif query then
    local held = counts.hold(self, "lookups")
    self.scope:spawn(function()
      local _ <close> = held
      reply(self:resolve(query, port))
    end)
  end
end

---Serves the sandbox's present link, until `scope` ends.
---@param egress hh.Egress
---@param sandbox hh.Sandbox
---@param scope hh.Fiber
---@return string? address for its resolv.conf
---@return string? problem
function Resolver.start(egress, sandbox, scope)
  local self = setmetatable({
    egress = egress,
    sandbox = sandbox,
    scope = scope,
    stand_ins = {},
    addresses = {},
    named = {},
    given = 0,
    lookups = 0,
    followed = {},
  }, Resolver)
  local bound, problem = sandbox.link:bind(PORT, function(...)
    self:on_packet(...)
  end, address.bytes(ADDRESS))
  return bound and ADDRESS, problem
end

return Resolver
