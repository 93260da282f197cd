-- While the owner has no screen on a room: tells the guests, and keeps what was meant for the owner.
local tables = require("hh.util.tables")

local MOST_MISSED = 50

---@param room hh.Room
return function(room)
  local screens, missed, away = {}, {}, false
  room.is_hosted = true

  room.events:on("screen", function(client)
    if not client.member.owner then
      return
    end
    screens[client] = true
    if away then
      away = false
      room:notice("info", room.owner .. " is back.")
    end
    for _, aside in ipairs(missed) do
      client:notice(aside.level, aside.text)
    end
    missed = {}
  end)

  room.events:on("disconnect", function(client)
    if not screens[client] then
      return
    end
    screens[client] = nil
    if not next(screens) and not room.closing then
      away = true
      room:notice(
        "info",
        room.owner .. " is away. The room stays open, and agents wait for what needs the owner's yes."
      )
    end
  end)

  room.events:on("aside", function(aside)
    if not next(screens) then
      tables.keep(missed, aside, MOST_MISSED)
    end
  end)
end
