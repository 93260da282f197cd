-- `hh host`: opens a room. With --headless this process holds it. Otherwise a second one does, which
-- outlives the terminal, and this one shows its screen.
local collector = require("hh.util.collector")
local console = require("hh.ui.console")
local net = require("hh.async.net")
local opener = require("hh.cli.host.opener")

---@type hh.Subcommand
return {
  summary = "Open a room, which outlives this terminal. This is the default command.",

  define = function(command)
    command
      :argument(
        "room",
        "A project's folder, whose room this opens or wakes, or a room file. The default is your config folder's room.lua, else hh's."
      )
      :args("?")
    command:flag("--fresh", "Set the room's old sandbox aside, and start a new one.")
    command:option("--listen", "Where guests connect; port 0 picks one."):argname("ADDR:PORT")
    command:option("--web", "Open the door for browsers there."):argname("ADDR:PORT")
    command:flag("--headless", "Show no screen, and stay in the foreground; use `hh attach` for one.")
    command:flag("--json", "With --headless, print the room's details as one JSON line.")
    command:flag("--require-sandbox", "With --headless, close the room and exit with 1 if its sandbox fails.")
    command:option("--record", "Write an audit log and the terminal to this folder."):argname("DIR")
  end,

  run = function(options)
    local line = opener.inherited()
    if options.listen and not net.split(options.listen) then
      return nil, ("--listen takes ADDR:PORT, such as 0.0.0.0:4173, not %q"):format(options.listen)
    elseif options.web and not net.split(options.web) then
      return nil, ("--web takes ADDR:PORT, such as 127.0.0.1:4174, not %q"):format(options.web)
    elseif options.headless or line then
      collector.put_off()
      return require("hh.cli.host.server").run(options, line)
    elseif options.json or options.require_sandbox then
      return nil, (options.json and "--json" or "--require-sandbox") .. " goes with --headless"
    elseif not console.available() then
      return nil, "the room's screen needs a terminal. Without one, add --headless."
    end
    local chosen = options.bare and opener.offer()
    if chosen then
      return require("hh.cli.attach").run({ room = chosen })
    end
    local status, problem, open = opener.run(options.argv)
    if open then
      return require("hh.cli.attach").run({ room = open })
    end
    return status, problem
  end,
}
