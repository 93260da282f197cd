-- A script's seat in a room that another process hosts, over the control socket or ssh.
local Seat = require("hh.api.seat")
local control = require("hh.doors.control")
local fiber = require("hh.async.fiber")
local frames = require("hh.doors.frames")
local invites = require("hh.doors.ssh.invite")
local remote_sandbox = require("hh.api.sandbox")
local ssh = require("hh.doors.ssh.client")

local STDERR_BYTES = 1024 * 1024
local JOIN_SECONDS = 90 -- the policy may ask the owner first
local PARTING_SECONDS = 2

local remote = {}

---@class hh.RemoteLine
---@field stdin hh.Stream
---@field stdout hh.Stream
---@field cause? fun(): string? why it ended
---@field room? string its name or socket, if it is on this machine
---@field close fun() delivers what was sent first

---@param invite string
---@param options { name?: string, password?: string, identity?: string }
---@return hh.RemoteLine?
---@return string? problem
local function over_ssh(invite, options)
  local password = options.password or os.getenv("HH_PASSWORD")
  local login = { name = options.name or "script", password = password, identity = options.identity }
  local running, problem = ssh.frames(invite, login)
  if not running then
    return nil, problem
  end
  return {
    stdin = running.stdin,
    stdout = running.stdout,
    cause = function()
      return ssh.cause(running.stderr:all(STDERR_BYTES) or "", login)
    end,
    close = function()
      running.stdin:shutdown()
      fiber.timeout(PARTING_SECONDS, running.wait, running)
      running:close()
    end,
  }
end

---@param room string?
---@param options { name?: string }
---@return hh.RemoteLine?
---@return string? problem
local function over_socket(room, options)
  local stream, reached = control.connect(room, { name = options.name })
  if not stream then
    return nil, reached
  end
  return {
    room = reached,
    stdin = stream,
    stdout = stream,
    close = function()
      fiber.timeout(PARTING_SECONDS, stream.drain, stream)
      stream:close()
    end,
  }
end

---@param where string?
---@param options { name?: string, password?: string, identity?: string }
---@return hh.Seat?
---@return string? problem
function remote.connect(where, options)
  local dial = where and invites.split(where) and over_ssh or over_socket
  local line, problem = dial(where, options)
  if not line then
    return nil, problem
  end
  local seat = Seat.new(Seat, true)
  function seat.send(frame)
    frames.send(line.stdin, frame)
  end
  seat:when_closed(line.close)
  seat.scope:spawn(function()
    for frame in frames.reader(line.stdout, frames.FROM_ROOM_BYTES) do
      seat:receive(frame or {})
    end
    seat:receive({ _room = "bye", text = line.cause and line.cause() or "the connection ended" })
  end)
  local joined, cause = fiber.timeout(JOIN_SECONDS, seat.await, seat, function()
    return seat.name and seat.acl
  end)
  if not joined then
    seat:close()
    return nil, "cannot join the room: " .. tostring(cause):gsub("^You cannot join: ", "")
  end
  if line.room and seat.name == seat.acl.owner then
    seat.sandbox = remote_sandbox(seat, line.room)
  end
  return seat
end

return remote
