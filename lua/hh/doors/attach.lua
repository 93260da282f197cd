-- Carries a terminal over the control socket, for `hh attach`. After a hello with a "terminal"
-- field, the client sends `_tty` frames "input", "resize" and "ack", and the room sends "output", and
-- "closed" if it is closing.
-- The client acknowledges what its terminal has taken, so the socket's buffer adds no lag.
local Events = require("hh.async.events")
local Stream = require("hh.async.stream")
local fiber = require("hh.async.fiber")
local frames = require("hh.doors.frames")
local modes = require("hh.ui.modes")
local sys = require("hh.core.sys")

local attach = {}

---The room's end.
---@param socket hh.Stream
---@param house hh.House
---@param described table the hello's "terminal"
---@param hosts? boolean this terminal opened the room, so /quit closes it
function attach.serve(socket, house, described, hosts)
  local unacknowledged = 0
  local stream <close> = Stream.new({
    send = function(bytes)
      unacknowledged = unacknowledged + #bytes
      frames.send(socket, { _tty = "output", b64 = sys.base64(bytes) })
    end,
    backlog = function()
      return unacknowledged
    end,
    shutdown = function() end,
    close = function() end,
  })
  local terminal = { stream = stream, events = Events.new(), term = tostring(described.term), hosts = hosts }
  terminal.env = type(described.env) == "table" and described.env or {}
  local function resize(size)
    terminal.rows, terminal.cols = math.tointeger(size.rows) or 24, math.tointeger(size.cols) or 80
    terminal.events:emit("resize")
  end
  resize(described)
  local _ <close> = fiber.spawn(function()
    for frame in frames.reader(socket) do
      frame = frame or {}
      local kind = frame._tty
      if kind == "input" then
        stream:push(sys.unbase64(tostring(frame.b64)) or "")
      elseif kind == "resize" then
        resize(frame)
      elseif kind == "ack" then
        unacknowledged = unacknowledged - (math.tointeger(frame.bytes) or 0)
        stream:sent()
      end
    end
    stream:close()
  end)
  local _ <close> = fiber.defer(function()
    if house.room.closing then
      frames.send(socket, { _tty = "closed" })
    end
  end)
  require("hh.ui").run(house, { owner = true }, terminal) -- the terminal's end needs none of that, and starts sooner
end

---@param terminal hh.Tty
---@return table fields for the hello frame
function attach.hello(terminal)
  return {
    terminal = { rows = terminal.rows, cols = terminal.cols, term = terminal.term, env = terminal.env },
  }
end

---@param room string its name
---@return string what to tell someone who has left it open
function attach.way_back(room)
  return ("Room %s stays open. `hh attach %s` returns to it, and `hh stop %s` closes it."):format(room, room, room)
end

---The client's end. It runs until either side closes.
---@param socket hh.Stream
---@param terminal hh.Tty
---@return "left"|"closed"|nil ending whether the person left or the room closed
---@return string? problem
function attach.relay(socket, terminal)
  local stream, restored = terminal.stream, false
  local _ <close> = fiber.defer(function()
    stream:send(restored and "" or modes.RESTORE)
    fiber.timeout(1, stream.drain, stream)
  end)
  local _ <close> = terminal.events:on("resize", function()
    frames.send(socket, { _tty = "resize", rows = terminal.rows, cols = terminal.cols })
  end)
  return fiber.race(function()
    for bytes in stream.read, stream do
      frames.send(socket, { _tty = "input", b64 = sys.base64(bytes) })
      socket:drain()
    end
    return "left"
  end, function()
    for frame in frames.reader(socket, frames.FROM_ROOM_BYTES) do
      if frame and frame._tty == "closed" then
        return "closed"
      end
      local bytes = frame and frame._tty == "output" and sys.unbase64(frame.b64) or ""
      restored = bytes:find(modes.RESTORE, 1, true) == 1
      stream:send(bytes)
      stream:drain()
      frames.send(socket, { _tty = "ack", bytes = #bytes })
    end
    if not restored then
      return nil, "the connection to the room was lost; hh ls shows whether it is still open"
    end
    return "left"
  end)
end

return attach
