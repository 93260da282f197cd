-- Previews: ports in the sandbox that the owner has shared. Each has an origin of its own on the host,
-- and each member has a pass of their own to them, which ends when they leave.
local Passes = require("hh.gates.previews.passes")
local counts = require("hh.async.counts")
local fiber = require("hh.async.fiber")
local net = require("hh.async.net")
local proxy = require("hh.gates.previews.proxy")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local LOOPBACK, NAME_SERVER_PORT = "127.0.0.1", 53

---@class hh.PreviewLimits
local LIMITS = {
  ports = 16,
  visitors = 1024, -- connections to the previews' own listeners
  streams = 512, -- requests, WebSockets and ssh tunnels under way
  streams_each = 128, -- of those, for one member
  request_seconds = 10, -- for a head
}

---@class hh.Share
---@field port integer in the sandbox
---@field try? integer in whose fork that is
---@field key integer in `shares`
---@field scope hh.Fiber
---@field listener? hh.Listener none behind a proxy
---@field address? string what that listens on
---@field visits table<string, hh.Fiber> by a member's name, what holds their connections

---@class hh.PreviewLink
---@field port integer
---@field try? integer
---@field url string
---@field is_local boolean only this machine can open it
---@field caveat? string why it may not open from where its member is, and what mends that

---@class hh.Previews
---@field limits hh.PreviewLimits
---@field shares table<integer, hh.Share>
---@field private room hh.Room
---@field package sandbox? hh.Sandbox whose ports are shared. A share outlasts it, and leads into the next
---@field private egress hh.Egress
---@field private forks hh.Forks
---@field private doors { web?: hh.WebDoor }
---@field template? string `web.previews`: their address behind a proxy
---@field mark string random; it keeps this room's cookie and host names apart from another's
---@field passes hh.Passes
---@field private counts table<any, integer> by member, "streams" and "visitors"
local Previews = {}
Previews.__index = Previews

---@param port integer
---@param try? integer
---@return integer the port itself, for the room's own sandbox
local function key_of(port, try)
  return (try or 0) << 16 | port
end

---@param room hh.Room
---@param forks hh.Forks
---@param egress hh.Egress
---@param doors { web?: hh.WebDoor }
---@return hh.Previews
function Previews.new(room, forks, egress, doors)
  local template = (room.config.web or {}).previews
  local self = setmetatable({
    room = room,
    egress = egress,
    forks = forks,
    doors = doors,
    template = template and template:lower():gsub("/$", ""):gsub(":443$", ""),
    limits = tables.merge(LIMITS),
    shares = {},
    mark = text.token(4),
    passes = Passes.new(),
    counts = counts.new(),
  }, Previews)
  forks.broker.events:on("launched", function(sandbox)
    self.sandbox = sandbox
    sandbox:at_end(function()
      self.sandbox = nil
    end)
  end)
  room.events:on("connect", function(client)
    if next(self.shares) then
      client:deliver(self:frame(client.member))
    end
  end)
  room.events:on("fork", function(fork)
    for _, share in pairs(not forks:get(fork.number) and self.shares or {}) do
      if share.try == fork.number then
        room.scope:spawn(self.unshare, self, share.port, share.try)
      end
    end
  end)
  room.events:on("leave", function(left)
    self:revoke(left.name)
  end)
  return self
end

---Ends a member's links and connections. One who is still here gets new links.
---@param name string
function Previews:revoke(name)
  self.passes:revoke(name)
  for _, share in pairs(self.shares) do
    local visits = share.visits[name]
    share.visits[name] = nil
    if visits then
      visits:cancel()
    end
  end
  local member = self.room.members[name]
  if member and next(self.shares) then
    member:deliver(self:frame(member))
  end
end

---Whether hh itself answers there. Those ports lead back to the host, and are never shared.
---@param port integer
---@return boolean
function Previews:is_own(port)
  local sandbox = self.sandbox
  local own = tables.merge(sandbox and sandbox.ports, { names = sandbox and sandbox.nameserver and NAME_SERVER_PORT })
  for name, target in pairs(self.egress.list:loopback()) do
    own[name] = target.port
  end
  return tables.find(tables.values(own), port) ~= nil
end

---Listens where the browser door does, which may have been opened to the network since the last call.
---@private
---@param share hh.Share
---@return boolean? ok
---@return string? problem
function Previews:listen(share)
  local address = self.doors.web and self.doors.web.address or LOOPBACK
  if self.template or share.address == address then
    return true
  end
  local listener, problem = net.listen(address, 0, function(socket)
    self:serve(share, socket)
  end, share.scope)
  if listener then
    share.listener, share.address = listener, address
  end
  return listener and true, problem
end

---@private
---@param share hh.Share
---@param socket hh.Stream
function Previews:serve(share, socket)
  if self.counts.visitors >= self.limits.visitors then
    return proxy.refuse(socket, 503, "Too many others are connected to this room's previews. Try again in a moment.")
  end
  local _ <close> = counts.hold(self.counts, "visitors")
  proxy.serve(self, share, socket)
end

---@param share hh.Share
---@return string
local function label_of(share)
  return share.port .. (share.try and "-" .. share.try or "")
end

---Cookies ignore ports, so where it takes no set-up each preview has a name: browsers keep `.localhost` on loopback.
---@private
---@param share hh.Share
---@param host? string by which a browser has reached another preview, without its port
---@return string
function Previews:origin(share, host)
  if self.template then
    return (self.template:gsub("{port}", label_of(share)))
  end
  local address, port = net.reachable(share.address), share.listener.port
  if host and host:find("%.localhost$") or not host and net.is_loopback(address) then
    host = ("%s.hh-%s.localhost"):format(label_of(share), self.mark)
  end
  return "http://" .. (
      host and host .. ":" .. port or net.join(address, port --[[@as integer]])
    )
end

---@param share hh.Share
---@param authority string a request's `Host`, which a tunnel may have given another port
---@return table<integer, string> origins of it and of the other ports that its sandbox shares, for that browser
function Previews:origins(share, authority)
  local origins, host = {}, authority:gsub(":%d+$", "")
  for _, other in pairs(self.shares) do
    if other.try == share.try then
      origins[other.port] = self:origin(other, host)
    end
  end
  origins[share.port] = self.template and self:origin(share) or "http://" .. authority
  return origins
end

---At a bare address a browser has one set of cookies for every port, so each app's get names of their own there.
---@param share hh.Share
---@param authority string a request's `Host`
---@return string
function Previews:cookie_prefix(share, authority)
  local has_name = self.template or authority:find("%.localhost:%d+$")
  return has_name and "" or ("hh-%s-%s."):format(text.digest(self.room.name, 2), label_of(share))
end

---@param host string? a request's `Host`, at the browser door
---@return hh.Share? share that goes by that name behind a proxy
function Previews:named(host)
  for _, share in pairs(self.template and host and self.shares or {}) do
    if self:origin(share):match("//(.*)") == assert(host):lower() then
      return share
    end
  end
end

---An address does not tell where a member is, since a tunnel or a bastion makes it this machine's. So all are told.
---@private
---@param member hh.Member
---@param is_local boolean
---@return string?
function Previews:caveat(member, is_local)
  local is_proxied = (self.room.config.web or {}).url and not self.template
  if not (is_local or is_proxied) then
    return nil
  end
  return ("Only the room's %s can open this link%s. %s can change that with %s."):format(
    is_local and "own machine" or "own network",
    is_proxied and ", since previews have no address at its proxy" or "",
    member.owner and "You" or self.room.owner,
    is_proxied and "web.previews in the room file" or "/invite web lan"
  )
end

---A member's own link to each preview. Agents have none.
---@param member hh.Member
---@return hh.PreviewLink[]
function Previews:links(member)
  local is_person = member.kind == "human" and self.room.members[member.name] == member
  return tables.map(is_person and tables.values(self.shares) or {}, function(share)
    self:listen(share) -- if that fails, the last listener still serves
    local url = ("%s%s#%s"):format(self:origin(share), proxy.ENTRANCE, self.passes:get(member))
    local is_local = share.address ~= nil and net.is_loopback(net.reachable(share.address))
    return { port = share.port, try = share.try, url = url, is_local = is_local, caveat = self:caveat(member, is_local) }
  end)
end

---@package
---@param member hh.Member
---@return table
function Previews:frame(member)
  return { _sbx = "previews", list = self:links(member) }
end

---Sends everyone their links, as they are now.
function Previews:announce()
  for _, member in pairs(self.room.members) do
    member:deliver(self:frame(member))
  end
end

---@param port integer
---@param try? integer
---@return boolean? ok
---@return string? problem
function Previews:share(port, try)
  local key = key_of(port, try)
  if self.shares[key] then
    return true
  elseif try and not tables.at(self.forks:get(try), "kept", "try") then
    return nil, ("there is no try %d, or it has no fork yet"):format(try)
  elseif self:is_own(port) then
    return nil, ("port %d is one of hh's own ways out of the sandbox"):format(port)
  elseif tables.size(self.shares) >= self.limits.ports then
    return nil, ("%d ports are shared already, which is the limit; /sbx unshare one"):format(self.limits.ports)
  end
  local share = { port = port, try = try, key = key, scope = fiber.scope(self.room.scope), visits = {} }
  local ok, problem = self:listen(share)
  if not ok then
    share.scope:cancel()
    return nil, problem
  end
  self.shares[key] = share
  self:announce()
  return true
end

---@param port integer
---@param try? integer
---@return boolean was shared
function Previews:unshare(port, try)
  local share = self.shares[key_of(port, try)]
  if not share then
    return false
  end
  self.shares[share.key] = nil
  self:announce()
  share.scope:close()
  return true
end

---Runs `use` with a connection to a shared port, until it returns, the member leaves or the port is unshared.
---@param member hh.Member
---@param key integer the share's
---@param use fun(app: hh.Stream): any
---@return any result of `use`, or nil if it was cut short
---@return string? problem for which it was not called
function Previews:visit(member, key, use)
  local share, sandbox, limits, port = self.shares[key], self.sandbox, self.limits, key & 0xffff
  if not share or self.room.members[member.name] ~= member or self:is_own(port) then
    return nil, ("Port %d is not shared with you."):format(port)
  elseif not sandbox or sandbox.paused then
    return nil, sandbox and "The sandbox is paused." or "No sandbox is running."
  elseif self.counts.streams >= limits.streams or self.counts[member] >= limits.streams_each then
    local words = "Too many connections to previews are open: the limit is %d for each member, and %d in all."
    return nil, words:format(limits.streams_each, limits.streams)
  end
  local _ <close> = counts.hold(self.counts, member, "streams")
  share.visits[member.name] = share.visits[member.name] or fiber.scope(share.scope)
  local visit <close> = share.visits[member.name]:spawn(function()
    local found, problem
    if share.try then
      found, problem = self.forks:visit(share.try)
    end
    local hold <close> = found
    if share.try and not hold then
      return nil, ("Try %d cannot be reached: %s."):format(share.try, problem)
    end
    sandbox = hold and hold.sandbox or sandbox
    local is_gate = tables.find(tables.values(sandbox.ports), port) -- a fork's may be on other ports than the room's
    local app <close> = not is_gate and sandbox:dial(port)
    if not app then
      return nil, ("Nothing answers on port %d in the sandbox. Start the app, and try again."):format(port)
    end
    return (use(app))
  end)
  local result, problem, cancelled = visit:join()
  return result, not cancelled and problem or nil
end

return Previews
