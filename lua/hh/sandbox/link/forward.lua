-- Brings a port in the sandbox to this machine's loopback.
local Stream = require("hh.async.stream")
local counts = require("hh.async.counts")
local net = require("hh.async.net")

local CONNECTIONS = 64 -- at once, through one forward

---@class hh.ForwardOptions
---@field port? integer on this machine; by default the same one if it is free, else any
---@field on_problem? fun(problem: string) hears of each connection that is turned away

---@param sandbox hh.Sandbox
---@param inside integer
---@param options hh.ForwardOptions
---@return hh.Listener?
---@return string? problem
return function(sandbox, inside, options)
  local open, tell = counts.new(), options.on_problem or function(_) end

  ---@param near hh.Stream
  local function serve(near)
    if open.connections >= CONNECTIONS then
      return tell(("Port %d has %d connections, and refused another."):format(inside, CONNECTIONS))
    end
    local _ <close> = counts.hold(open, "connections")
    local far <close>, problem = sandbox:dial(inside)
    if not far then
      return tell(("Nothing answers on port %d in the sandbox (%s)."):format(inside, problem))
    end
    Stream.splice(near, far)
  end

  -- Without accounts the sandbox's loopback may be this one, where the app needs that port itself.
  local wanted = options.port or sandbox.backend.accounts and inside or 0
  local listener, problem = net.listen("127.0.0.1", wanted, serve, sandbox.scope)
  if not listener and not options.port then
    listener, problem = net.listen("127.0.0.1", 0, serve, sandbox.scope)
  end
  return listener, problem
end
