-- The ssh door: listens, and lets guests log in.
local Connection = require("hh.doors.ssh.connection")
local Listening = require("hh.doors.listening")
local Visit = require("hh.doors.ssh.visit")
local Work = require("hh.doors.ssh.work")
local counts = require("hh.async.counts")
local fiber = require("hh.async.fiber")
local invites = require("hh.doors.ssh.invite")
local keys = require("hh.doors.ssh.keys")
local login = require("hh.doors.ssh.login")
local net = require("hh.async.net")
local tables = require("hh.util.tables")

local DEFAULT_PORT = 4173

---@class hh.SshLimits
local LIMITS = {
  login_seconds = 120,
  tries = 24, -- keys and passwords on one connection
  transfers_each = 8, -- at once, for one member
  commands = 128, -- at once
  commands_each = 32,
  tunnels = 256, -- at once, to ports that are not shared
  tunnels_each = 128,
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
---@field private work hh.SshWork
---@field private refusing integer
local Door = setmetatable({}, Listening)
Door.__index = Door

Door.is_host = invites.is_host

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

  local visit = Visit.new(self.house, self.limits, self.work)
  local authenticate = login(admission, address, self.limits.tries, function(guest, connection)
    visit:admit(guest, connection)
  end)
  local connection, problem = Connection.new(socket, self.key.private_key, authenticate)
  if not connection then
    return self.room:tell_owner("error", ("A guest from %s could not connect: %s"):format(address, problem))
  end
  visit:run(connection, address)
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
  self.work = Work.new(house, self.limits)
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
