-- TCP and unix sockets as streams.
local Stream = require("hh.async.stream")
local fiber = require("hh.async.fiber")
local tables = require("hh.util.tables")
local uv = require("luv")

local OWN_BRIDGES = { "docker", "br-", "podman", "cni-", "virbr", "mpqemubr", "lxdbr" }

local BACKLOG = 1024 -- connections not yet accepted; a whole class may come at once

local net = {}

---Splits "HOST:PORT", "[V6]:PORT", ":PORT" or "PORT".
---@param address string
---@return string? host "" where there is none
---@return integer? port
function net.split(address)
  local host, port = address:match("^%[(.+)%]:(%d+)$")
  if not host then
    host, port = address:match("^([^:]*):(%d+)$")
  end
  local number = math.tointeger(tonumber(port or address:match("^%d+$")))
  if number and number <= 65535 then
    return host or "", number
  end
end

---@param host string
---@param port integer
---@return string
function net.join(host, port)
  return (host:find(":", 1, true) and "[%s]:%d" or "%s:%d"):format(host, port)
end

---@param address string numeric
---@return boolean
function net.is_loopback(address)
  return address == "::1" or address:find("^127%.") ~= nil
end

---@param address string numeric
---@return boolean whether it stands for every interface
function net.is_everywhere(address)
  return address == "0.0.0.0" or address == "::"
end

---This machine's IPv4 addresses, but for those of bridges to its own containers and VMs.
---@return string[]
function net.own_addresses()
  local found, interfaces = {}, uv.interface_addresses()
  for _, name in ipairs(tables.keys(interfaces)) do
    local virtual = tables.find(OWN_BRIDGES, name:match("^%a+%-?"))
    for _, entry in ipairs(virtual and {} or interfaces[name]) do
      found[#found + 1] = entry.family == "inet" and not entry.internal and entry.ip or nil
    end
  end
  return found
end

---@param address string what something listens on
---@return string the address to give to those who would connect
function net.reachable(address)
  return net.is_everywhere(address) and (net.own_addresses()[1] or "127.0.0.1") or address
end

---@param name string
---@return string[]? addresses
---@return string? problem
function net.resolve(name)
  local problem, found = fiber.wait(function(wake)
    local request, cause = uv.getaddrinfo(name, nil, { socktype = "stream" }, wake)
    if not request then
      wake(cause)
    end
  end)
  if not found then
    return nil, ("cannot resolve %s (%s)"):format(name, problem)
  end
  return tables.pluck(found, "addr")
end

---Connects to a unix socket, or with a port to a numeric address.
---@param address string
---@param port? integer
---@return hh.Stream?
---@return string? problem
---@return string? code
function net.connect(address, port)
  local handle = assert(port and uv.new_tcp() or uv.new_pipe()) --[[@as any]]
  local stream
  local _ <close> = fiber.defer(function()
    if not stream then
      handle:close()
    end
  end)
  local code = fiber.wait(function(wake)
    if not port then
      handle:connect(address, wake)
    else
      local request, _, refused = handle:connect(address, port, wake)
      if not request then
        wake(refused)
      end
    end
  end)
  if code then
    return nil, ("cannot connect to %s (%s)"):format(port and net.join(address, port) or address, code), code
  end
  if port then
    handle:nodelay(true)
  end
  stream = Stream.wrap(handle)
  return stream
end

---@class hh.Listener: hh.Fiber
---@field port? integer

---Like `listen`, but `serve` gets the bare luv handle, and must close it.
---@param address string
---@param port integer?
---@param serve fun(handle: any)
---@param parent? hh.Fiber the running fiber by default
---@return hh.Listener?
---@return string? problem
---@return string? code
function net.listen_raw(address, port, serve, parent)
  local create = (port and uv.new_tcp or uv.new_pipe) --[[@as fun(): any]]
  local server = create()
  local listener ---@type hh.Listener
  local ok, problem, code = server:bind(address, port)
  if ok then
    ok, problem, code = server:listen(BACKLOG, function()
      local handle = create()
      if not server:accept(handle) then
        return handle:close()
      elseif port then
        handle:nodelay(true)
      end
      listener:spawn(serve, handle)
    end)
  end
  if not ok then
    server:close()
    return nil, ("cannot listen on %s: %s"):format(port and net.join(address, port) or address, problem), code
  end
  listener = (parent or fiber.current()):at_end(function()
    server:close()
  end) --[[@as hh.Listener]]
  listener.port = port and server:getsockname().port
  return listener
end

---Listens on a unix socket, or with a port (0 picks one) on a numeric address. Each connection gets
---a fiber, and is closed when `serve` returns. Closing the result ends them all.
---@param address string
---@param port integer?
---@param serve fun(stream: hh.Stream)
---@param parent? hh.Fiber the running fiber by default
---@return hh.Listener?
---@return string? problem
---@return string? code
function net.listen(address, port, serve, parent)
  return net.listen_raw(address, port, function(handle)
    local stream <close> = Stream.wrap(handle)
    serve(stream)
  end, parent)
end

return net
