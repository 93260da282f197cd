-- A room with only its egress proxy, on a loopback port, and clients for it.
local House = require("hh.house")
local http = require("hh.http")
local net = require("hh.async.net")
local process = require("hh.async.process")
local tables = require("hh.util.tables")
local wait = require("spec.support.wait")

local Proxy = {}
Proxy.__index = Proxy

function Proxy.open(allow)
  local config =
    { name = "proxy", owner = "alice", capacity = 8, members = {}, agents = {}, sandbox = { allow = allow } }
  local house = House.assemble(config)
  local self = setmetatable({ room = house.room, egress = house.egress, frames = {} }, Proxy)
  assert(not house.loader:install("help", require("hh.plugins.help")))
  local function keep(frame)
    table.insert(self.frames, frame)
  end
  self.alice, self.bob =
    self.room:join({ owner = true }, keep), self.room:join({ name = "bob" }, function(frame)
      return frame._chat == "result" and keep(frame)
    end)
  self.port = assert(net.listen("127.0.0.1", 0, function(stream)
    self.egress:serve(stream)
  end, self.room.scope)).port
  return self
end

function Proxy:seen(family, kind)
  return tables.map(self.frames, function(frame)
    return frame[family] == kind and frame or nil
  end)
end

function Proxy:command(line, client)
  local id = #self:seen("_chat", "result") + 1
  (client or self.alice):send({ _chat = "say", text = line, id = id })
  return wait("the result of " .. line, function()
    return self:seen("_chat", "result")[id]
  end)
end

function Proxy:answer(index, yes, client)
  local question = wait("a question", function()
    return self:seen("_room", "ask")[index]
  end)
  client = client or self.alice
  client:send({ _room = "answer", id = question.id, yes = yes })
  return question.text
end

function Proxy:curl(arguments, options)
  local argv = { "curl", "-q", "-sS", "--proxy", "127.0.0.1:" .. self.port, "--noproxy", "" }
  return assert(process.run(tables.join(argv, arguments), tables.merge({ timeout = 20 }, options)))
end

function Proxy:connect()
  return assert(net.connect("127.0.0.1", self.port))
end

-- Sends a request line on a connection, and gives the status and the body.
function Proxy.send(stream, line, headers)
  stream:send(http.head(line .. " HTTP/1.1", headers))
  local response = assert(http.read_response(stream, line:match("%S+")))
  return response.status, http.read_body(stream, response, 1 << 24), response
end

function Proxy:request(line, headers)
  local stream <close> = self:connect()
  return Proxy.send(stream, line, headers)
end

function Proxy:status(line)
  return (self:request(line))
end

function Proxy:close()
  self.room:close()
end
Proxy.__close = Proxy.close

return Proxy
