-- A port on the loopback that nothing listens on now.
local net = require("hh.async.net")

return function()
  local listener <close> = assert(net.listen("127.0.0.1", 0, function() end))
  return listener.port
end
