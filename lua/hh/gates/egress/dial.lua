-- Connects to a target that passed by name: to an address that was checked, or to the host's own proxy.
local Condition = require("hh.async.condition")
local address = require("hh.gates.egress.address")
local fiber = require("hh.async.fiber")
local http = require("hh.http")
local net = require("hh.async.net")
local tables = require("hh.util.tables")
local upstream = require("hh.gates.egress.upstream")

local CONNECT_SECONDS, HEAD_START_SECONDS = 10, 0.25
local ADDRESS_LIMIT = 4 -- tried for one name

local dial = {}

---@class hh.EgressRoute
---@field addresses string[]
---@field proxy? hh.Upstream whose addresses those are

---@param target hh.Target
---@return string[]?
---@return string? problem
local function resolve(target)
  if target.numeric then
    return { target.host }
  end
  local found, problem = fiber.timeout(CONNECT_SECONDS, net.resolve, target.host)
  return found and tables.map(found, address.canonical), problem
end

---Resolves a target, once, and keeps the addresses that it may use.
---@param egress hh.Egress
---@param target hh.Target
---@param scheme "http"|"https"
---@return hh.EgressRoute?
---@return string? problem
---@return hh.Refusal?
function dial.route(egress, target, scheme)
  local proxy, problem
  local is_direct = target.numeric
    and (egress.list:exactly(target.host, target.port) or address.class(target.host) ~= "public")
  if not is_direct then
    proxy, problem = upstream.choose(target, scheme)
  end
  if problem then
    return nil, problem
  end
  local found, cause = resolve(proxy or target)
  if not found then
    return nil, cause
  end
  local refusal
  local addresses = tables.map(found, function(numeric)
    local objection = not proxy and egress:judge_address(target, numeric)
    refusal = refusal or objection
    return not objection and numeric or nil
  end)
  if not addresses[1] then
    return nil, target.host .. " has no address", refusal
  end
  return { addresses = addresses, proxy = proxy }
end

---IPv6 and IPv4 in turn, since a registry lists a dozen of one before the other, and a host's route
---for either may be dead.
---@param addresses string[]
---@return string[]
local function alternate(addresses)
  local leading, other, mixed = {}, {}, {}
  for _, numeric in ipairs(addresses) do
    local is_like_first = #address.bytes(numeric) == #address.bytes(addresses[1])
    table.insert(is_like_first and leading or other, numeric)
  end
  for index = 1, #addresses do
    mixed[#mixed + 1] = leading[index]
    mixed[#mixed + 1] = other[index]
  end
  return tables.head(mixed, ADDRESS_LIMIT)
end

---Keeps the first address that answers. Each attempt has a head start on the next (RFC 8305).
---@param route hh.EgressRoute
---@param target hh.Target
---@return hh.Stream?
---@return string outcome the address, or the problems
function dial.connect(route, target)
  local changed, pending, problems = Condition.new(), 0, {}
  local winner, reached, kept
  local _ <close> = fiber.defer(function()
    if winner and not kept then
      winner:close()
    end
  end)
  local function attempt(numeric)
    local stream, problem = fiber.timeout(CONNECT_SECONDS, net.connect, numeric, (route.proxy or target).port)
    if not stream then
      if not tables.find(problems, problem) then
        table.insert(problems, problem)
      end
    elseif winner then
      stream:close()
    else
      winner, reached = stream, numeric
    end
    pending = pending - 1
    changed:notify()
  end
  local attempts <close> = fiber.scope()
  for _, numeric in ipairs(alternate(route.addresses)) do
    if not winner then
      pending = pending + 1
      attempts:spawn(attempt, numeric)
      fiber.timeout(HEAD_START_SECONDS, changed.wait, changed)
    end
  end
  while not winner and pending > 0 do
    changed:wait()
  end
  kept = winner
  return kept, reached or table.concat(problems, "; ")
end

---Asks the host's own proxy for a tunnel.
---@param server hh.Stream
---@param proxy hh.Upstream
---@param target hh.Target
---@return string? problem
function dial.tunnel(server, proxy, target)
  local headers = { host = target.text, ["proxy-authorization"] = proxy.authorization }
  server:send(http.head(("CONNECT %s HTTP/1.1"):format(target.text), headers))
  local response, problem = fiber.timeout(CONNECT_SECONDS * ADDRESS_LIMIT, http.read_response, server, "CONNECT")
  if not response or response.status // 100 ~= 2 then
    return "the host's own proxy gave no tunnel: "
      .. (response and response.status .. " " .. response.reason or problem)
  end
end

return dial
