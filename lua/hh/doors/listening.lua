-- What the ssh door and the browser door share: finding an address and a port, and opening them to the network.
local net = require("hh.async.net")

local LOOPBACK, PORTS_TRIED = "127.0.0.1", 100

---@class hh.ListeningDoor
---@field address string what it listens on, once it is open
---@field port integer
---@field withheld? string an address on the network that it was told to listen on, until `widen`
---@field protected name string the ADDR that it was told
---@field protected attended? boolean a person can be asked, so such an address is withheld
---@field protected scope hh.Fiber holds the connections, which outlive a change of listener
---@field protected serve fun(self: any, socket: uv.uv_tcp_t)
---@field protected on_listen fun(self: any) its address has changed
---@field private listener hh.Listener
local Door = {}
Door.__index = Door

---@private
---@param address string numeric
---@param port integer
---@return boolean? ok
---@return string? problem
---@return string? code
function Door:listen(address, port)
  local listener, problem, code = net.listen_raw(address, port, function(socket)
    self.scope:spawn(self.serve, self, socket)
  end, self.scope)
  if not listener then
    return nil, problem, code
  end
  self.listener, self.address, self.port = listener, address, assert(listener.port)
  self:on_listen()
  return true
end

---@protected
---@param wanted string? "ADDR:PORT"; without it, the first free port from the usual one on, on the loopback
---@param usual integer
---@param flag string with which the owner names another
---@return boolean? ok
---@return string? problem
function Door:start(wanted, usual, flag)
  local host, port = net.split(wanted or tostring(usual))
  if not (host and port) then
    return nil, ("cannot listen on %q: give ADDR:PORT, such as 0.0.0.0:%d"):format(wanted, usual)
  end
  self.name = (host == "" or host == "localhost") and LOOPBACK or host
  local addresses, unknown = net.resolve(self.name)
  if not addresses then
    return nil, unknown
  end
  self.withheld = self.attended and not net.is_loopback(addresses[1]) and addresses[1] or nil
  for offset = 0, PORTS_TRIED - 1 do
    local ok, problem, code = self:listen(self.withheld and LOOPBACK or addresses[1], port + offset)
    if wanted or code ~= "EADDRINUSE" then
      return ok, problem and ("%s; name another address or port with %s"):format(problem, flag)
    end
  end
  return nil, ("port %d and the next %d are taken; name one with %s"):format(usual, PORTS_TRIED - 1, flag)
end

---@return boolean
function Door:is_local()
  return net.is_loopback(self.address)
end

---Listens on the withheld address from now on, or else on every interface. Nobody is disconnected.
---@return boolean? ok
---@return string? problem
function Door:widen()
  self.listener:close()
  local ok, problem = self:listen(self.withheld or "0.0.0.0", self.port)
  if not ok then
    assert(self:listen(self.address, self.port))
  end
  return ok, problem
end

return Door
