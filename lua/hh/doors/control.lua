-- The control socket: the door for this machine's user, who alone can open it.
local Lock = require("hh.util.lock")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local frames = require("hh.doors.frames")
local fs = require("hh.util.fs")
local net = require("hh.async.net")
local paths = require("hh.util.paths")
local profiles = require("hh.model.profiles")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local uv = require("luv")

local HELLO_BYTES, HELLO_SECONDS = 64 * 1024, 30
local STATUS_SECONDS = 5
local LONGEST_PATH = 107 -- the kernel's limit, past which libuv would cut it in silence

local control = {}

---@param name string a room's
---@return string
function control.socket(name)
  return paths.runtime(name .. ".sock")
end

---@return string[] names of the open rooms
function control.rooms()
  return tables.filter(fs.list(paths.runtime(), "^(.+)%.lock$"), function(name)
    return Lock.held(paths.lock(name))
  end)
end

---Calls `use` with an address for the socket at `path`, however long that path is.
---@param path string
---@param use fun(address: string): any, string?
---@return any
---@return string? problem
local function addressed(path, use)
  local folder = #path > LONGEST_PATH and uv.fs_open(paths.parent(path), "r", 0)
  local _ <close> = fiber.defer(function()
    if folder then
      uv.fs_close(folder)
    end
  end)
  return use(folder and ("/proc/self/fd/%d/%s"):format(folder, path:match("[^/]+$")) or path)
end

---Connects to an open room and says hello.
---@param room? string its name or its socket's path; not needed while just one is open
---@param hello? table more fields for the hello frame
---@return hh.Stream?
---@return string problem or the room's name
function control.connect(room, hello)
  local open = control.rooms()
  room = room or #open == 1 and open[1] or nil
  if not room or not room:find("/") and not tables.find(open, room) then
    if not open[1] then
      return nil, "no room is open on this machine; open one with: hh host"
    end
    local which = room and ("there is no open room %q.%s"):format(room, text.suggest(room, open)) or "name a room."
    return nil, ("%s Open now: %s"):format(which, table.concat(open, ", "))
  end
  local stream, problem = addressed(room:find("/") and room or control.socket(room), net.connect)
  if stream then
    frames.send(stream, tables.merge(hello, { _room = "hello" }))
  end
  return stream, problem or room
end

---Asks an open room about its sandbox, and which questions wait.
---@param room string its name
---@return table? status the frame; nil if the room does not answer
function control.status(room)
  return (
    fiber.timeout(STATUS_SECONDS, function()
      local stream <close> = control.connect(room, { status = true })
      if not stream then
        return nil
      end
      for answer in frames.reader(stream) do
        if answer and answer._sbx == "status" then
          return answer
        end
      end
    end)
  )
end

---@param stream hh.Stream
---@param house hh.House
local function serve(stream, house)
  local line = fiber.timeout(HELLO_SECONDS, stream.line, stream, HELLO_BYTES)
  local hello = frame.decode(line or "")
  if type(hello) ~= "table" or hello._room ~= "hello" then
    return frames.refuse(stream, 'The first frame must be the JSON line {"_room":"hello"}.')
  end
  if hello.status == true then -- from `hh ls`, which does not join
    frames.send(stream, tables.merge(house.room.status, { waiting = house.room.questions:summaries() }))
    return fiber.timeout(HELLO_SECONDS, stream.drain, stream)
  elseif type(hello.terminal) == "table" then
    return require("hh.doors.attach").serve(stream, house, hello.terminal)
  end
  local kind = hello.kind == "agent" and "agent" or "human"
  local owner = kind == "human" and (hello.name == nil or hello.name == house.room.owner)
  local profile = kind == "agent" and hello.profile -- from `hh agent`
  local problem = profile and profiles.check_resolved(profile)
  if problem then
    return frames.refuse(stream, problem)
  end
  frames.serve(stream, house, { name = hello.name, kind = kind, owner = owner }, function(client)
    if profile then
      house.agents:host(client, profile)
    end
  end)
end

---Opens the socket until the room closes.
---@param house hh.House
---@return string? path
---@return string? problem
function control.open(house)
  local room = house.room
  local path = control.socket(room.name)
  uv.fs_unlink(path) -- a crash may have left one
  local listener, problem = addressed(path, function(address)
    return net.listen(address, nil, function(stream)
      serve(stream, house)
    end, room.scope)
  end)
  if not listener then
    return nil, problem
  end
  uv.fs_chmod(path, fs.PRIVATE_FILE)
  listener:at_end(function()
    uv.fs_unlink(path)
  end)
  house.doors.control = { socket = path }
  return path
end

return control
