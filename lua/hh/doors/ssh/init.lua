-- The ssh door: listens, lets guests log in, and gives each the screen, frames or files.
local Connection = require("hh.doors.ssh.connection")
local Forwards = require("hh.doors.ssh.forwards")
local Listening = require("hh.doors.listening")
local counts = require("hh.async.counts")
local fiber = require("hh.async.fiber")
local files = require("hh.doors.ssh.files")
local frames = require("hh.doors.frames")
local git = require("hh.workspace.git.service")
local invites = require("hh.doors.ssh.invite")
local keys = require("hh.doors.ssh.keys")
local login = require("hh.doors.ssh.login")
local net = require("hh.async.net")
local tables = require("hh.util.tables")

local DEFAULT_PORT = 4173
local CLOSING_SECONDS = 1

---@class hh.SshLimits
local LIMITS = {
  login_seconds = 120,
  tries = 24, -- keys and passwords on one connection
  transfers_each = 8, -- at once, for one member
}

---@class hh.SshDoor: hh.ListeningDoor
---@field host string what invites name
---@field fingerprint string
---@field invite string for `hh join`
---@field command string for plain ssh
---@field limits hh.SshLimits
---@field private house hh.House
---@field private room hh.Room
---@field private admission hh.Admission
---@field private key hh.HostKey
---@field private refusing integer
local Door = setmetatable({}, Listening)
Door.__index = Door

Door.is_host = invites.is_host

---@private
---@param guest hh.Guest
---@param connection hh.SshConnection
---@param request hh.core.SshRequest
---@return any ok
---@return string? refusal
function Door:dispatch(guest, connection, request)
  local house = self.house
  local ok, reason
  local repository = request.type == "exec" and git.parse(request.command, connection.env) or nil
  if repository or request.type == "subsystem" and request.command == "sftp" then
    return files.serve(house, guest, { stream = connection.stream, git = repository }, self.limits.transfers_each)
  elseif request.type == "exec" and request.command:find("^scp ") then
    return nil, "This room does not speak scp's old protocol. Use scp -s, or sftp."
  elseif request.type == "tunnel" then
    return Forwards.stay(house, guest)
  elseif guest.member then
    return nil, "That token is only for scp, sftp and git."
  elseif request.type == "exec" and request.command == "frames" then
    ok, reason = frames.serve(connection.stream, house, guest)
  elseif request.type ~= "shell" then
    return nil, 'This room runs no commands. Connect with none for the screen, or with "frames" for JSON lines.'
  elseif not connection.term then
    return nil, 'The screen needs a terminal. Use ssh -t, or the command "frames" for JSON lines.'
  else
    ok, reason = require("hh.ui").run(house, guest, connection)
  end
  return ok, reason and ("You cannot join: %s."):format(reason)
end

---Waits for a login and a request, counting the connection as waiting meanwhile.
---@private
---@param connection hh.SshConnection
---@param address string
---@param forwards hh.SshForwards
---@return hh.core.SshRequest?
function Door:await(connection, address, forwards)
  local _ <close> = self.admission:count(address)
  local request, late = fiber.timeout(self.limits.login_seconds, connection.started, connection)
  if late and forwards:begin() then
    return connection:started()
  elseif not request then
    connection:close(late and ("You did not log in and start a session within %g s."):format(self.limits.login_seconds))
  end
  return request
end

---@protected
---@param socket uv.uv_tcp_t
function Door:serve(socket)
  local peer, admission = socket:getpeername(), self.admission
  local address = peer and peer.ip:gsub("^::ffff:", "")
  if not address or self.refusing >= admission.limits.waiting then
    return socket:close()
  end
  local crowded = admission:crowded(address)
  if crowded then
    local _ <close> = counts.hold(self, "refusing")
    return Connection.refuse(socket, crowded)
  end

  local guest, forwards
  local authenticate = login(admission, address, self.limits.tries, function(who)
    guest = who
    forwards:admit(who)
  end)
  local connection <close>, problem = Connection.new(socket, self.key.private_key, authenticate)
  if not connection then
    return self.room:tell_owner("error", ("A guest from %s could not connect: %s"):format(address, problem))
  end
  forwards = Forwards.new(self.house, connection)
  local request = self:await(connection, address, forwards)
  if not request then
    return
  end
  local status, refusal = 0, admission:refusal(guest)
  if refusal then
    return connection:finish(1, refusal)
  end
  local _ <close> = fiber.defer(function()
    connection:finish(status, refusal, CLOSING_SECONDS) -- the room is closing, and waits for nobody
  end)
  fiber.race(function()
    local ran, ok, reason = fiber.try(self.dispatch, self, guest, connection, request)
    if not ran then
      self.room.scope.on_error(reason)
      ok, reason = false, "The room met an error, which its owner can see."
    end
    status, refusal = ok and 0 or 1, reason
  end, function()
    connection:ended()
  end)
  connection:finish(status, refusal)
end

---How guests reach the room by way of that host and port.
---@param host string
---@param port integer
---@return string command for plain ssh
---@return string invite for `hh join`
function Door:directions(host, port)
  return ("ssh -p %d NAME@%s"):format(port, host),
    invites.format({ host = host, port = port, key = self.key.public_key })
end

---@protected
function Door:on_listen()
  self.host = net.reachable(self.address)
  self.command, self.invite = self:directions(self.host, self.port)
end

---Opens the door until the room closes.
---@param house hh.House
---@param listen? string "ADDR:PORT"
---@param limits? table changes to the limits
---@return hh.SshDoor?
---@return string? problem
function Door.open(house, listen, limits)
  local key, problem = keys.host()
  if not key then
    return nil, problem
  end
  local self = setmetatable({
    house = house,
    room = house.room,
    admission = house.admission,
    key = key,
    fingerprint = keys.fingerprint(key.public_key),
    limits = tables.merge(LIMITS, limits),
    scope = fiber.scope(house.room.scope),
    refusing = 0,
  }, Door)
  local ok, cause = self:start(listen, DEFAULT_PORT, "--listen")
  if not ok then
    self.scope:close()
    return nil, cause
  elseif not listen and self.port ~= DEFAULT_PORT then
    self.room:notice("info", ("Port %d is taken, so this room is on port %d."):format(DEFAULT_PORT, self.port))
  end
  house.doors.ssh = self
  return self
end

return Door
