-- A script's seat in a room that another process hosts, over the control socket or ssh.
local Peer = require("hh.api.verbs.peer")
local Seat = require("hh.api.seat")
local control = require("hh.doors.control")
local fiber = require("hh.async.fiber")
local frames = require("hh.doors.frames")
local invites = require("hh.doors.ssh.invite")
local options = require("hh.util.options")
local ssh = require("hh.doors.ssh.client")
local uv = require("luv")

local STDERR_BYTES = 1024 * 1024
local JOIN_SECONDS = 90 -- the policy may ask the owner first
local CLOSE_SECONDS = 2

---@class hh.RemoteLine
---@field stdin hh.Stream
---@field stdout hh.Stream
---@field cause? fun(): string? why it ended
---@field room? string its name or socket, if it is on this machine
---@field close fun() delivers what was sent first

---@param invite string
---@param login { name?: string, password?: string, identity?: string }
---@return hh.RemoteLine?
---@return string? problem
local function over_ssh(invite, login)
  local password = login.password or os.getenv("HH_PASSWORD")
  login = { name = login.name or "script", password = password, identity = login.identity }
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
      fiber.timeout(CLOSE_SECONDS, running.wait, running)
      running:close()
    end,
  }
end

---@param room string?
---@param login { name?: string }
---@return hh.RemoteLine?
---@return string? problem
local function over_socket(room, login)
  local stream, reached = control.connect(room, { name = login.name })
  if not stream then
    return nil, reached
  end
  return {
    room = reached,
    stdin = stream,
    stdout = stream,
    close = function()
      fiber.timeout(CLOSE_SECONDS, stream.drain, stream)
      stream:close()
    end,
  }
end

---Stands for something that the room holds for this script, such as a forward.
---@param shown table its fields and methods
---@return table
local function held(shown)
  local object = {}
  for name, value in pairs(shown) do
    object[name] = type(value) ~= "function" and value or function(_, ...)
      return value(...)
    end
  end
  function object.close()
    fiber.shield(fiber.timeout, CLOSE_SECONDS, shown.close)
  end
  return setmetatable(object, { __close = object.close })
end

---@param seat hh.Seat
---@return hh.Invoke
local function caller(seat)
  local peer = Peer.new({ scope = seat.scope, send = seat.send })
  for _, kind in ipairs({ "call", "return", "cancel" }) do
    seat.events:on(kind, function(frame)
      peer:receive(frame)
    end)
  end
  seat.events:on("bye", function()
    peer:close(seat.farewell)
  end)
  return function(...)
    local results = table.pack(fiber.try(peer.call, peer, ...))
    if not results[1] then
      error(options.caller() .. results[2], 0)
    end
    results[2] = type(results[2]) == "table" and results[2].__held and held(results[2]) or results[2]
    return table.unpack(results, 2, results.n)
  end
end

---@param where string?
---@param login { name?: string, password?: string, identity?: string }
---@return hh.Seat?
---@return string? problem
return function(where, login)
  local dial = where and invites.split(where) and over_ssh or over_socket
  local line, problem = dial(where, login)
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
  local is_local_owner = line.room and seat.name == seat.acl.owner
  seat:take_verbs(caller(seat), is_local_owner and uv.cwd() or nil)
  return seat
end
