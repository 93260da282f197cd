-- The verb with which a plugin keeps the record.
local Record = require("hh.record")

---@param house hh.House
return function(house)
  house.room.verbs:add("record", {
    summary = "Starts a record in this folder. It takes in the terminal by itself, and events through its `log`, or all of them after `follow`.",
    args = { "folder: string" },
    returns = "record?: hh.Recording",
    holds = { "log", "follow" },
    run = function(_, folder)
      return Record.open(house.room, house.terminals, house.stream, folder)
    end,
  })
end
