-- The room on a terminal. The owner's own, `hh attach` and ssh guests all get this one interface.
-- It runs in the room's process, and joins the room as a client like any other.
local Session = require("hh.ui.session")
local fiber = require("hh.async.fiber")
local modes = require("hh.ui.modes")
local read_input = require("hh.ui.input")
local receive = require("hh.ui.receive")
local throttle = require("hh.core.throttle")

local FAREWELL_SECONDS = 1

---@class hh.Tty
---@field stream hh.Stream its backlog is what the viewer has not acknowledged
---@field rows integer
---@field cols integer
---@field term? string as in TERM
---@field env? table<string, string> NO_COLOR and COLORTERM
---@field events hh.Events "resize", once `rows` and `cols` have changed
---@field hosts? boolean it opened the room, so /quit closes that

local ui = {}

---Runs until the person leaves or is removed, and restores the terminal however it ends.
---@param house hh.House
---@param who hh.Who
---@param terminal hh.Tty
---@return boolean? ok
---@return string? reason why joining was refused
function ui.run(house, who, terminal)
  local room, stream = house.room, terminal.stream
  local scope = fiber.scope()
  local session <close> = Session.new(house, terminal, scope)
  local _ <close> = scope
  local client, reason = room:join(who, function(frame)
    receive(session, frame)
  end)
  if not client then
    return nil, reason
  end
  local _ <close> = fiber.defer(function()
    client:close()
    local farewell = session.farewell and throttle.clean(session.farewell) .. "\n" or ""
    stream:send(modes.RESTORE .. farewell:gsub("\n", "\r\n"))
    fiber.timeout(FAREWELL_SECONDS, stream.drain, stream)
  end)
  stream:send(modes.ENTER)
  local viewer <close> = house.views:paint(client, stream, function(hurried)
    session:paint(hurried)
  end)
  local _ <close> = terminal.events:on("resize", function()
    session:resize()
  end)
  local _ <close> = house.terminals.events:on("layout", function(changed)
    session.dirty = session.dirty or changed == session.pane.shell
  end)
  session:begin(client, viewer)
  client.screen = true
  room.events:emit("screen", client)
  fiber.race(function()
    scope:ended()
  end, function()
    read_input(session)
  end)
  return true
end

return ui
