-- A real model server, which tools/fetch-model.sh installs, on a free loopback port.
local fiber = require("hh.async.fiber")
local net = require("hh.async.net")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local text = require("hh.util.text")

local Server = {}
Server.__index = Server

function Server.new(name)
  local folder = text.trim(assert(process.output({ paths.shipped("tools/fetch-model.sh"), name })))
  local probe = assert(net.listen("127.0.0.1", 0, error))
  probe:close()
  return setmetatable({ folder = folder, port = probe.port, host = "127.0.0.1:" .. probe.port, log = "" }, Server)
end

-- `log` has the end of what it prints.
function Server:run(argv, env)
  self.process = assert(process.spawn(argv, { env = env }))
  for _, output in ipairs({ self.process.stdout, self.process.stderr }) do
    fiber.spawn(function()
      for chunk in output.read, output do
        self.log = (self.log .. chunk):sub(-8192)
      end
    end)
  end
end

function Server:close()
  local running <close> = self.process
  running:kill()
  fiber.timeout(10, running.wait, running)
end
Server.__close = Server.close

return Server
