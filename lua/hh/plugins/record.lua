-- Keeps the record, in a room that asks for one, and tells each member so.

---@param plugin hh.Plugin
return function(plugin)
  local room = plugin.room
  if not room.config.record then
    return
  end
  local record, problem = room:record(room.config.record)
  if not record then
    return room:notice(
      "error",
      ("This room is NOT being recorded: %s. Check the folder, and open the room again."):format(problem)
    )
  end
  plugin:on_unload(function()
    record:close()
  end)
  record:follow()
  plugin:on("connect", function(client)
    client:notice(
      "warn",
      ("This room is recorded: its chat, its terminals and what everyone does, for %s to keep."):format(room.owner)
    )
  end)
end
