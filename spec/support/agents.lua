-- A room with a real Podman sandbox and an agent, oracle, on a scripted model.
local Model = require("spec.support.model")
local engines = require("spec.support.engines")
local fiber = require("hh.async.fiber")
local hh = require("hh")
local process = require("hh.async.process")
local tables = require("hh.util.tables")
local wait = require("spec.support.wait")

local Fixture = {}
Fixture.__index = Fixture

-- A command that leaves a child in another session, and runs until it is killed.
Fixture.LINGER = "(setsid sleep 987 >/dev/null 2>&1 &); touch started; sleep 988"

function Fixture.open(agents, file)
  engines.podman():close()
  local model = Model.start()
  local configured = {}
  for name, options in pairs(agents or { oracle = {} }) do
    configured[name] = tables.merge({ host = "http://" .. model.host, model = "m" }, options)
  end
  local sandbox = { backend = "podman", image = "hh-base" }
  local room = hh.room(tables.merge({ sandbox = sandbox, agents = configured }, file))
  return setmetatable({ model = model, room = room }, Fixture)
end

-- The events of one kind, from a task's result.
function Fixture.events(result, kind)
  return tables.filter(result.events, function(event)
    return event.kind == kind
  end)
end

function Fixture:podman(verb, ...)
  return assert(process.output({ "podman", verb, self.room.status.name, ... }))
end

-- What still runs of a task's commands, and of a one-shot Goose, as the engine sees it.
function Fixture:strays()
  local running = self:podman("top", "args")
  return tables.map({ "sleep 987", "sleep 988", "goose run" }, function(sign)
    return running:find(sign, 1, true) and sign
  end)
end

-- Starts a task that lingers, and gives it once its command runs.
function Fixture:linger(agent)
  self.room.sandbox:exec({ "rm", "-f", "started" })
  self.model:script({ { shell = Fixture.LINGER } })
  local running = fiber.spawn(self.room.task, self.room, agent or "oracle", "linger")
  wait("the task's command", function()
    return self.room.sandbox:read("started")
  end, 60)
  return running
end

-- What chat has shown, from its entry after `mark` on.
function Fixture:chat(mark)
  local lines = {}
  for i = (tables.find(self.room.chat, mark) or 0) + 1, #self.room.chat do
    lines[#lines + 1] = self.room.chat[i].text
  end
  return table.concat(lines, "\n")
end

function Fixture:mark()
  return self.room.chat[#self.room.chat]
end

function Fixture:close()
  self.room:close()
  self.model:close()
end
Fixture.__close = Fixture.close

return Fixture
