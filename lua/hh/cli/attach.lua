-- `hh attach`: the owner's screen on a room that is open. Leaving does not close the room.
local attach = require("hh.doors.attach")
local console = require("hh.ui.console")
local control = require("hh.doors.control")
local signals = require("hh.async.signals")

---@param wanted string?
---@return nil
---@return string? problem
local function show(wanted)
  local room
  local ending, problem = console.open(function(terminal)
    local socket <close>, name = control.connect(wanted, attach.hello(terminal))
    if not socket then
      return nil, name
    end
    room = name
    return attach.relay(socket, terminal)
  end)
  if ending == "left" then
    print(attach.way_back(room))
  end
  return nil, problem
end

---@type hh.Subcommand
return {
  summary = "Open the owner's screen on a room that is running.",
  define = function(command)
    command:argument("room", "Its name; not needed while only one is open."):args("?")
  end,
  run = function(options)
    return signals.until_stopped(signals.STOP, show, options.room)
  end,
}
