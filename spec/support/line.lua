-- A bad network between a browser and a door: a port whose connections can be cut, or die without a word.
local fiber = require("hh.async.fiber")
local net = require("hh.async.net")

local Line = {}
Line.__index = Line

-- While `down` is set, it takes no connection.
function Line.open(port, scope)
  local self = setmetatable({ links = {} }, Line)
  self.listener = assert(net.listen("127.0.0.1", 0, function(near)
    if self.down then
      return
    end
    local far <close> = assert(net.connect("127.0.0.1", port))
    local link = {}
    local function carry(from, to, way)
      for bytes in from.read, from do
        link.is_socket = link.is_socket or bytes:find("^GET /frames ")
        if not link[way] then
          to:write(bytes)
        end
      end
      if link[way] then
        fiber.forever() -- a dead line does not carry the news of this end's going either
      end
    end
    link.carrying = fiber.spawn(fiber.race, function()
      carry(near, far, "loses_up")
    end, function()
      carry(far, near, "loses_down")
    end)
    self.links[link] = true
    link.carrying:ended()
    self.links[link] = nil
  end, scope))
  return self
end

-- The same address, by way of this line.
function Line:link(url)
  return (url:gsub(":%d+/", (":%d/"):format(self.listener.port), 1))
end

function Line:cut()
  for link in pairs(self.links) do
    link.carrying:cancel()
  end
end

-- Today's WebSockets lose all that goes "up", to the room, or "down"; without a way, both.
function Line:deaden(way)
  for link in pairs(self.links) do
    if link.is_socket then
      link.loses_up, link.loses_down = link.loses_up or way ~= "down", link.loses_down or way ~= "up"
    end
  end
end

return Line
