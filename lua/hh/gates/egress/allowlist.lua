-- The allowlist: entries that allow or deny, of which the most specific one that fits counts.
local address = require("hh.gates.egress.address")
local sets = require("hh.gates.egress.sets")
local tables = require("hh.util.tables")
local targets = require("hh.gates.egress.targets")
local text = require("hh.util.text")

local spell = targets.spell

local ENTRY_LIMIT = 10000
local OTHER_WEB_PORT = { [80] = 443, [443] = 80 }

---@class hh.Entry
---@field host string a name, an address, "*.domain" or "*"
---@field port? integer without one, it allows 80 and 443, or denies all
---@field text string
---@field members? hh.Entry[] if it names a set

---@class hh.Allowlist
---@field private hosts table<string, table<integer|"any", boolean>> whether each entry allows
---@field private count integer
local Allowlist = {}
Allowlist.__index = Allowlist

---@param written string an entry, or @NAME
---@return hh.Entry?
---@return string? problem
function Allowlist.parse(written)
  local name = written:match("^@(.*)")
  if not name then
    return targets.entry(written)
  end
  local known, problem = sets.load()
  if not known then
    return nil, problem
  elseif not known[name] then
    local names = table.concat(tables.keys(known), ", @")
    return nil, ("hosts.toml has no set %q; it has @%s"):format(text.brief(name, 80), names)
  end
  return { host = written, text = written, members = tables.map(known[name].hosts, targets.entry) }
end

---@param entry hh.Entry
---@return string for people, who should see all that a set stands for
function Allowlist.describe(entry)
  local hosts = entry.members and table.concat(tables.pluck(entry.members, "text"), ", ")
  return hosts and ("%s (%s)"):format(entry.text, hosts) or entry.text
end

---The shortest entry that allows a host and port.
---@param host string
---@param port integer
---@return hh.Entry
function Allowlist.entry_for(host, port)
  local own = not OTHER_WEB_PORT[port] and port or nil
  return { host = host, port = own, text = spell(host, own) }
end

---The hosts under which an entry would cover this one, most specific first.
---@param host string
---@return string[]
local function covering(host)
  local all = { host }
  if not address.canonical(host) then
    local domain = host:match("%..*")
    while domain do
      all[#all + 1], domain = "*" .. domain, domain:match("%..*", 2)
    end
  end
  return tables.join(all, { "*" })
end

---@param written? string[] entries that allow; a malformed one raises
---@return hh.Allowlist
function Allowlist.new(written)
  local self = setmetatable({ hosts = {}, count = 0 }, Allowlist)
  for _, entry in ipairs(written or {}) do
    assert(self:add(assert(Allowlist.parse(entry)), true))
  end
  return self
end

---@private
---@param host string
---@param port integer|"any"
---@param allows boolean? nil removes the entry
function Allowlist:set(host, port, allows)
  local ports = self.hosts[host] or {}
  self.count = self.count + (allows == nil and 0 or 1) - (ports[port] == nil and 0 or 1)
  ports[port] = allows
  self.hosts[host] = next(ports) and ports
end

---Takes away a host's entries for a port, or all of them.
---@private
---@param host string
---@param port? integer
function Allowlist:withdraw(host, port)
  local ports, other = self.hosts[host], OTHER_WEB_PORT[port]
  if other and ports.any then
    self:set(host, other, self:exactly(host, other))
    self:set(host, "any", nil)
  end
  for key in pairs(ports) do
    if not port or key == port then
      self:set(host, key, nil)
    end
  end
end

---A denial removes all that it covers. Allowing lifts only denials of the very same host, so that
---`*` does not undo them.
---@param entry hh.Entry
---@param allows boolean
---@return boolean? ok
---@return string? problem
function Allowlist:add(entry, allows)
  if entry.members then
    for _, member in ipairs(entry.members) do
      local ok, problem = self:add(member, allows)
      if not ok then
        return nil, problem
      end
    end
    return true
  elseif allows and self.count >= ENTRY_LIMIT then
    return nil, ("the list is full (%d entries); use *.DOMAIN for some"):format(ENTRY_LIMIT)
  end
  if not allows then
    for _, host in ipairs(tables.keys(self.hosts)) do
      if tables.find(covering(host), entry.host) then
        self:withdraw(host, entry.port)
      end
    end
  elseif not entry.port then -- the new entry stands for both web ports
    self:set(entry.host, 80, nil)
    self:set(entry.host, 443, nil)
  end
  self:set(entry.host, entry.port or "any", allows)
  return true
end

---What the list says of this very host, wildcards aside.
---@param host string
---@param port integer
---@return boolean? allows nil if it says nothing
function Allowlist:exactly(host, port)
  local ports = self.hosts[host] or {}
  if ports[port] ~= nil then
    return ports[port]
  elseif ports.any == false or OTHER_WEB_PORT[port] then
    return ports.any
  end
end

---@param target { host: string, port: integer }
---@return boolean? allows nil if it says nothing
function Allowlist:check(target)
  for _, host in ipairs(covering(target.host)) do
    local allows = self:exactly(host, target.port)
    if allows ~= nil then
      return allows
    end
  end
end

---Whether to offer a set: some of it is not listed, and a yes would lift no denial.
---@param set hh.Entry
---@return boolean
function Allowlist:lacks(set)
  local lacks = false
  for _, member in ipairs(assert(set.members)) do
    local allows = self:check({ host = member.host, port = member.port or 443 })
    if allows == false then
      return false
    end
    lacks = lacks or not allows
  end
  return lacks
end

---The ports that a host's entries name.
---@private
---@param host string
---@return integer[]
function Allowlist:named_ports(host)
  local found = {}
  for port in pairs(self.hosts[host] or {}) do
    if port == "any" then
      table.insert(found, 80)
      table.insert(found, 443)
    else
      table.insert(found, port)
    end
  end
  return found
end

---@param name string
---@return table<integer, true> the ports on which it is allowed
function Allowlist:ports(name)
  local found = {}
  for _, host in ipairs(covering(name)) do
    for _, port in ipairs(self:named_ports(host)) do
      found[port] = self:check({ host = name, port = port }) or nil
    end
  end
  return found
end

---@return table<string, hh.Target> the loopback addresses and ports that are allowed, by their text
function Allowlist:loopback()
  local found = {}
  for host in pairs(self.hosts) do
    for _, port in ipairs((host == "::1" or host:find("^127%.[%d.]+$")) and self:named_ports(host) or {}) do
      found[spell(host, port)] = self:exactly(host, port) and targets.parse(spell(host, port)) or nil
    end
  end
  return found
end

---@param allows boolean
---@return string[] sorted
function Allowlist:entries(allows)
  local found = {}
  for host, ports in pairs(self.hosts) do
    for port, verdict in pairs(ports) do
      found[spell(host, port)] = verdict == allows or nil
    end
  end
  return tables.keys(found)
end

return Allowlist
