-- Someone who opens rooms with `hh host`, in folders and under a machine name of their own. So `hh clean --yes`
-- finds no sandbox but theirs. Closing this deletes their rooms.
--
--   local alice <close> = Owner.new('sandbox = { backend = "local" }')
--   local room = alice:open(folder)         -- the owner's seat, with `door` and `host`
--   alice:stop(room)
local Project = require("spec.support.project")
local Viewer = require("spec.support.viewer")
local frame = require("hh.core.frame")
local fs = require("hh.util.fs")
local hh = require("hh")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local sandboxes = require("spec.support.sandboxes")
local tables = require("hh.util.tables")

-- Podman's images are shared with other specs, which `hh clean` must leave alone.
local PODMAN = [[
local podman = dofile(require("hh.util.paths").shipped("lua/backends/podman.lua"))
podman.litter = nil
return podman]]

local Owner = {}
Owner.__index = Owner

-- `fields` is the Lua of their default room's table, and `files` are more for their home.
function Owner.new(fields, files)
  local home = Project.new(tables.merge({ ["config/hh/backends/podman.lua"] = PODMAN }, files))
  home.env.XDG_STATE_HOME, home.env.XDG_DATA_HOME = home.scratch.path .. "/state", home.scratch.path .. "/data"
  home.env.HH_MACHINE = sandboxes.unique()
  home.env.OLLAMA_HOST = "127.0.0.1:0" -- or the machine's own Ollama would have a first opening ask for a model
  fs.mkdir(home.env.XDG_DATA_HOME)
  process.run({ "ln", "-s", paths.parent(paths.data()) .. "/containers", home.env.XDG_DATA_HOME })
  local self = setmetatable({ home = home, held = {} }, Owner)
  self:configure(fields)
  return self
end

function Owner:configure(fields, file)
  local source = 'return { owner = "alice", listen = "127.0.0.1:0", %s }'
  return self.home:write(file or "config/hh/room.lua", source:format(fields))
end

function Owner:hh(...)
  return self.home:hh({ ... })
end

-- Any hh command, on a terminal.
function Owner:terminal(...)
  local argv = { "sh", "-c", '"$@"; echo "status $?."', "-", paths.program, ... }
  table.insert(self.held, Viewer.spawn(argv, { cols = 250, env = self.home.env }))
  return self.held[#self.held]
end

-- The rows of `hh ls --json` that are this owner's.
function Owner:ls()
  return tables.filter(hh.json.decode(self:hh("ls", "--json").stdout), function(row)
    return row.state ~= "elsewhere"
  end)
end

function Owner:states()
  return tables.map(self:ls(), function(row)
    return row.room .. " " .. row.state
  end)
end

-- Opens a room, and gives a seat in it at once. `said()` is all that the room has told its owner.
function Owner:start(...)
  local host = self.home:start({ "host", "--headless", "--json", ... })
  table.insert(self.held, host)
  local door = frame.decode(host.stdout:line(4096) or error(process.collect(host, {}).stderr))
  local seat, said = hh.connect(door.socket), {}
  table.insert(self.held, seat)
  local reading = hh.spawn(function()
    for chunk in host.stderr.read, host.stderr do
      table.insert(said, chunk)
    end
  end)
  table.insert(self.held, reading)
  local function all_said()
    return table.concat(said)
  end
  return { seat = seat, sandbox = seat.sandbox, door = door, host = host, said = all_said, reading = reading }
end

-- The same, once its sandbox is ready.
function Owner:open(...)
  local room = self:start(...)
  local function is_ready()
    return room.seat.status.state == "ready"
  end
  assert(hh.timeout(240, room.seat.await, room.seat, is_ready), room.said())
  return room
end

-- What `hh stop` prints.
function Owner:stop(room)
  local stopped = self:hh("stop", room.door.room)
  room.host:wait()
  return stopped.stdout, stopped.code
end

function Owner.signal(room, name)
  room.host:kill(name)
  room.host:wait()
  room.reading:ended()
end

function Owner:__close()
  local _ <close> = self.home
  for _, row in ipairs(self:ls()) do
    if row.state == "open" then
      self:hh("stop", row.room)
    end
  end
  sandboxes.release(self.held)
  for _, id in ipairs(fs.list(self.home.env.XDG_DATA_HOME .. "/hh/rooms", "^.+%-%x+$")) do
    self:hh("rm", "--yes", id)
  end
end

return Owner
