-- The process that holds a room under `hh host`. A hang-up means nothing to it. The room closes on
-- SIGTERM or SIGINT, or when its owner says so.
local House = require("hh.house")
local WebDoor = require("hh.doors.web")
local attach = require("hh.doors.attach")
local away = require("hh.cli.host.away")
local config = require("hh.config.room")
local confirm = require("hh.cli.shared.confirm")
local control = require("hh.doors.control")
local fiber = require("hh.async.fiber")
local first_model = require("hh.cli.host.first_model")
local first_opening = require("hh.cli.host.first_opening")
local frame = require("hh.core.frame")
local frames = require("hh.doors.frames")
local modules = require("hh.modules")
local output = require("hh.cli.host.output")
local paths = require("hh.util.paths")
local signals = require("hh.async.signals")
local ssh = require("hh.doors.ssh")
local sys = require("hh.core.sys")
local unknown_options = require("hh.util.options")
local usercode = require("hh.util.usercode")
local uv = require("luv")

local HELLO_BYTES = 64 * 1024

local server = {}

---The room's notices, and those for the owner alone, go to stderr. Chat does not.
---@param room hh.Room
local function log_notices(room)
  local function log(notice)
    io.stderr:write("hh: ", notice.text, "\n")
  end
  for _, earlier in ipairs(room.history) do
    if not earlier.opening then
      log(earlier)
    end
  end
  room.events:on("notice", log)
  room.events:on("aside", log)
end

---@param house hh.House
---@param door hh.SshDoor
---@param print_json? fun(line: string)
local function announce(house, door, print_json)
  local room, password = house.room, house.admission.password
  local link = house.doors.web.port and house.doors.web:link("guest")
  if print_json then
    print_json(frame.encode({
      room = room.name,
      port = door.port,
      password = password,
      fingerprint = door.fingerprint,
      invite = door.invite,
      web = link,
      socket = house.doors.control.socket,
    }))
    return
  end
  print(("Room %s is open."):format(room.name))
  print("  Guests:   " .. door.command)
  print("  Password: " .. (os.getenv("HH_PASSWORD") and "the one in HH_PASSWORD" or password))
  print("  Host key: " .. door.fingerprint)
  if link then
    print("  Browser:  " .. link)
  end
  print("  You:      hh attach " .. room.name)
end

---The screen of the terminal that opened the room.
---@param house hh.House
---@param line hh.Stream
local function serve_opener(house, line)
  local _ <close> = line
  frames.send(line, { room = house.room.name })
  local hello = frame.decode(line:line(HELLO_BYTES) or "")
  if hello then
    attach.serve(line, house, hello.terminal, true)
  end
end

---Puts the question of `/invite web lan` to the first screen, which is the one that opened the room.
---@param room hh.Room
local function ask_about_network(room)
  local client = room.events:wait("screen", function(client)
    return client.member.owner
  end)
  client:send({ _chat = "say", text = "/invite web lan" })
end

---Waits for a reason to close the room.
---@param room hh.Room
---@param options table
---@return string? problem
---@return boolean|"fetched"|nil discard the owner wants the sandbox deleted, or deleted if the fetch works
local function await_end(room, options)
  return fiber.wait(function(wake)
    room.routes._room.close = function(client, request)
      if not client.member.owner or client.browser then
        return client.member.owner and "A browser cannot close the room." or "Only the owner closes the room."
      end
      wake(nil, request.discard == true or request.discard == "fetched" and "fetched")
    end
    room.events:on("sandbox", function(status)
      if options.require_sandbox and status.state == "error" then
        wake("the room has closed, since it requires its sandbox")
      end
    end)
  end)
end

---@param settings hh.RoomConfig
---@param options table
---@param line? hh.Stream
---@return string? problem
local function host(settings, options, line)
  local opening = { hosted = true, folder = options.folder, fresh = options.fresh }
  opening.ask = line and confirm.ask
  if line and options.folder then
    first_model(settings)
  end
  local house <close>, problem, open = House.open(settings, opening)
  if open and line and not options.fresh then
    frames.send(line, { open = open })
    line:drain()
    return nil
  elseif not house then
    return problem
  end
  local room = house.room
  away(room)
  if opening.folder then
    first_opening(house, opening)
  end
  local socket, refusal = control.open(house)
  if not socket then
    return refusal
  end
  local door, cause = ssh.open(house, options.listen or settings.listen)
  if not door then
    return cause
  end
  local web, fault = WebDoor.add(house, { listen = options.web, attended = line ~= nil })
  if not web then
    return fault
  end
  function unknown_options.sink(warning)
    room:tell_owner("warn", warning)
  end
  local on_terminal = output.on_terminal()
  local function leave_terminal()
    local unlogged = output.leave_terminal(room.name, on_terminal)
    on_terminal = {}
    if unlogged then
      room:tell_owner("warn", ("This room keeps no log: %s."):format(unlogged))
    end
  end
  local _ <close> = signals.on({ "sighup" }, function()
    if on_terminal[1] then
      leave_terminal()
    end
  end)
  if line then
    sys.new_session()
    leave_terminal()
    if web.withheld then
      room.scope:spawn(ask_about_network, room)
    end
    room.scope:spawn(serve_opener, house, line)
  else
    announce(house, door, options.print_json)
  end
  log_notices(room)
  room.scope:spawn(house.start, house)
  local failure, discard = await_end(room, options)
  house:close(discard)
  return failure
end

---@param options table those of `hh host`
---@param line? hh.Stream to the process at the terminal; none under --headless
---@return nil
---@return string? problem
function server.run(options, line)
  local _ <close> = signals.on({ "sighup" }, function() end)
  options.print_json = options.json and output.reserve_stdout() or nil
  local folder = options.room and uv.fs_realpath(options.room .. "/.")
  local settings, problem = config.load(not folder and options.room or modules.config_file("room.lua"))
  if not settings then
    return nil, problem
  elseif options.require_sandbox and not settings.sandbox.backend then
    return nil, "--require-sandbox needs a room file that names a sandbox.backend"
  end
  settings.sandbox.repo, options.folder = folder or settings.sandbox.repo, folder ~= nil
  if options.record then
    settings.record = paths.resolve(options.record)
  end
  usercode.watch()
  local _, failure = signals.until_stopped(signals.END, function()
    return nil, host(settings, options, line)
  end)
  return nil, failure
end

return server
