-- `room.desktop`: the sandbox's graphical desktop, which the page shows.

---@param house hh.House
return function(house)
  local verb = house.room.verbs:group("desktop", house.desktop)

  verb("start", {
    summary = "Installs the desktop if need be, starts it, and waits until it is ready.",
    line = "/sbx desktop",
    direct = true,
    returns = "ok?: boolean",
  })
  verb("stop", { summary = "Ends the desktop, and the programs on it.", returns = "was_running: boolean" })
  verb("state", {
    returns = "state: hh.DesktopState",
    anyone = true,
    run = function()
      return house.desktop.status.state
    end,
  })
end
