-- `hh stop`: closes a room, waits until it has gone, and says what became of the work in it.
local Lock = require("hh.util.lock")
local control = require("hh.doors.control")
local fiber = require("hh.async.fiber")
local frames = require("hh.doors.frames")
local paths = require("hh.util.paths")

local RELEASE_SECONDS = 10 -- from the room's goodbye to the release of its name

---@param socket hh.Stream
---@return table? outcome the frame that says what became of the work
---@return string? problem
local function follow(socket)
  local outcome, is_closing = {}, false
  for frame in frames.reader(socket, frames.FROM_ROOM_BYTES) do
    frame = frame or {}
    if frame._room == "pong" then
      is_closing = true
    elseif frame._room == "outcome" then
      outcome = frame
    elseif frame._room == "bye" then
      return outcome
    elseif is_closing and frame._chat == "notice" and frame.text:find('^Members cannot send {"_room":"close"}') then
      return nil, "a script holds it. End that process, with Ctrl-C or SIGTERM"
    elseif is_closing and frame._chat == "notice" and frame.text ~= outcome.text then
      io.stderr:write(frame.text, "\n")
    end
  end
  return nil, "its process ended without a word; hh ls shows what it left"
end

---@type hh.Subcommand
return {
  summary = "Close a room, and say what became of the work in it.",

  define = function(command)
    command:argument("room", "Its name; not needed while only one is open."):args("?")
  end,

  run = function(options)
    local socket <close>, room = control.connect(options.room)
    if not socket then
      return nil, room
    end
    frames.send(socket, { _room = "ping" }) -- all before its answer is what the room tells any newcomer
    frames.send(socket, { _room = "close" })
    local outcome, problem = follow(socket)
    if not outcome then
      return nil, ("cannot stop %s: %s."):format(room, problem)
    end
    fiber.timeout(RELEASE_SECONDS, function()
      while Lock.held((room:find("/") and room:gsub("%.sock$", ".lock")) or paths.lock(room)) do
        fiber.sleep(0.01)
      end
    end)
    print(("Room %s has closed."):format(room))
    if outcome.text then
      print(outcome.text)
    end
    return outcome.ok == false and 1 or 0
  end,
}
