-- The terminal's side of `hh host`: it starts the process that holds the room, and shows its screen.
-- That process shares the terminal until the room is open, so it reports its own start-up errors.
local Stream = require("hh.async.stream")
local confirm = require("hh.cli.shared.confirm")
local console = require("hh.ui.console")
local frame = require("hh.core.frame")
local output = require("hh.cli.host.output")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local signals = require("hh.async.signals")
local sys = require("hh.core.sys")
local tables = require("hh.util.tables")
local uv = require("luv")

local VARIABLE, LINE_FD = "HH_OPENER", 3
local GREETING_BYTES = 4096

local opener = {}

---In the process that holds the room: the line to the one that started it, which no child inherits.
---@return hh.Stream?
function opener.inherited()
  if not os.getenv(VARIABLE) then
    return nil
  end
  uv.os_unsetenv(VARIABLE)
  local fd = assert(sys.dup(LINE_FD))
  uv.fs_close(LINE_FD)
  return Stream.open(fd)
end

---Asks whether to return to a room that is open already.
---@return string? room the one chosen
function opener.offer()
  local open = require("hh.doors.control").rooms()
  if not open[1] then
    return nil
  end
  print(("Open already: %s."):format(table.concat(open, ", ")))
  local prompt = "Enter attaches to %s%s; n opens a new room: "
  while true do
    local answer = confirm.line(prompt:format(open[1], open[2] and ", and a name to another" or ""))
    if not answer then
      print()
      os.exit(1)
    elseif tables.find(open, answer) then
      return answer
    elseif tables.find({ "", "y", "yes" }, answer:lower()) then
      return open[1]
    elseif tables.find({ "n", "no", "new" }, answer:lower()) then
      return nil
    end
  end
end

---@param line hh.Stream
---@param holder hh.Process
---@return integer status
---@return string? open the project's room, if another process holds it
local function show(line, holder)
  local attach, frames = require("hh.doors.attach"), require("hh.doors.frames") -- while the room's process starts
  local greeting = frame.decode(line:line(GREETING_BYTES) or "")
  if not greeting or greeting.open then
    return (holder:wait()), greeting and greeting.open
  end
  local ending = console.open(function(terminal)
    frames.send(line, attach.hello(terminal))
    return attach.relay(line, terminal)
  end)
  if ending == "left" then
    print(attach.way_back(greeting.room))
    return 0
  end
  local status = holder:wait()
  if ending ~= "closed" and status ~= 0 then
    local words = "hh: the room's process ended with status %d. Its log is %s, and `hh ls` shows what it left.\n"
    io.stderr:write(words:format(status, output.log_path(greeting.room)))
  end
  return status
end

---@param argv string[] hh's own arguments
---@return integer? status
---@return string? problem
---@return string? open the project's room, if it is open already
function opener.run(argv)
  local ends = assert(uv.socketpair())
  local line <close> = Stream.open(ends[1])
  -- Never closed, since that would kill it.
  local holder, problem = process.spawn(tables.join({ paths.program }, argv), {
    inherit = true,
    fds = { ends[2] },
    env = { [VARIABLE] = "1", HH_PASSWORD = os.getenv("HH_PASSWORD") or false },
  })
  uv.fs_close(ends[2])
  if not holder then
    return nil, problem
  end
  local _ <close> = signals.on(signals.END, function(name)
    holder:kill(name)
  end)
  local status, open = 0, nil -- after a hang-up, which leaves the room open
  signals.until_stopped({ "sighup" }, function()
    status, open = show(line, holder)
  end)
  return status, nil, open
end

return opener
