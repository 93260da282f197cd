-- One guest's ssh connection, from login to its end: which member it is, and what each session and tunnel gets.
local Condition = require("hh.async.condition")
local Member = require("hh.room.member")
local Mutex = require("hh.async.mutex")
local Stream = require("hh.async.stream")
local counts = require("hh.async.counts")
local fiber = require("hh.async.fiber")
local frames = require("hh.doors.frames")
local git = require("hh.workspace.git.service")
local serve_files = require("hh.doors.ssh.files")
local tables = require("hh.util.tables")
local transfer = require("hh.doors.transfers")

local JOIN_SECONDS = 120 -- the owner may be deciding
local LEAVING_SECONDS, CLOSING_SECONDS = 10, 1
local LOOPBACK = { localhost = true, ["127.0.0.1"] = true, ["::1"] = true }
local UNKNOWN = "The room's password does not say who you are. "
  .. "Type /files in the room, and use its token as the password."

local by_token = counts.new() -- connections, by member

---@class hh.SshVisit
---@field package house hh.House
---@field package limits hh.SshLimits
---@field package work hh.SshWork
---@field package connection hh.SshConnection
---@field package scope hh.Fiber
---@field package guest hh.Guest
---@field package member? hh.Member once it is known
---@field package stays? boolean it is kept while it has no session, until its member leaves
---@field package begun? boolean
---@field package sessions integer running
---@field package ending? boolean it takes no more sessions
---@field package farewell? string
---@field package ports hh.SshPorts
---@field package joining hh.Mutex
---@field package changed hh.Condition
local Visit = {}
Visit.__index = Visit

---@param house hh.House
---@param limits hh.SshLimits
---@param work hh.SshWork
---@return hh.SshVisit
function Visit.new(house, limits, work)
  local self = { house = house, limits = limits, work = work, sessions = 0, ports = work.ports() }
  self.joining, self.changed = Mutex.new(), Condition.new()
  return setmetatable(self, Visit)
end

---@package
---@param farewell? string with one, the sessions that still run are ended too
function Visit:finish(farewell)
  self.ending, self.farewell, self.connection.on_session = true, self.farewell or farewell, nil
  self.changed:notify()
end

---@package
---@return hh.Member? the one whose connection this is, while they are in the room
function Visit:present()
  return self.member and self.house.room.members[self.member.name] == self.member and self.member or nil
end

---Joins the room for the rest of the connection, with no screen, so that the policy, the roster and /kick cover it.
---@package
---@param quiet? boolean it is for a command, of which the room is told in other words
---@return hh.Member?
---@return string? refusal
function Visit:stay(quiet)
  local _ <close> = self.joining:lock()
  local guest, refusal = self.guest, self.house.admission:refusal(self.guest)
  if refusal or self.stays then
    return not refusal and self:present() or nil, refusal or "You have left the room."
  elseif guest.member then
    if by_token[guest.member] >= Member.CONNECTIONS then
      return nil, ("You have %d connections with your token. Close one."):format(Member.CONNECTIONS)
    end
    self.scope:at_end(counts.hold(by_token, guest.member).close)
  else
    local client, reason = self.house.room:join(tables.merge(guest, { quiet = quiet }), function(frame)
      if frame._room == "bye" then
        self:finish(frame.text)
      end
    end)
    if not client then
      return nil, ("You cannot join: %s."):format(reason)
    end
    self.scope:at_end(function()
      client:close()
    end)
  end
  self.stays = true
  return self:present(), "You have left the room."
end

---Who it is that would use the sandbox. A guest with the room's password is known only beside their own screen.
---@package
---@param quiet boolean as for `stay`
---@return hh.Member?
---@return string? refusal
function Visit:identify(quiet)
  if self.guest.member or Member.is_proven(self.guest) then
    return self:stay(quiet)
  end
  return self:present(), UNKNOWN
end

---@package
---@param session hh.SshSession
---@return integer? status
---@return string? refusal
function Visit:chat(session)
  if self.guest.member then
    return nil, "That token is only for files, commands and ports. Join with the room's password."
  end
  session.channel.paced = true
  local ok, reason
  if session.request.type == "exec" then
    ok, reason = frames.serve(session.stream, self.house, self.guest)
  else
    ok, reason = require("hh.ui").run(self.house, self.guest, session)
  end
  return ok and 0 or nil, reason and ("You cannot join: %s."):format(reason)
end

---@package
---@param session hh.SshSession
---@return integer? status
---@return string? refusal
function Visit:dispatch(session)
  local kind, command = session.request.type, session.request.command --[[@as string]]
  local barred = self.house.admission:refusal(self.guest)
  if barred then
    return nil, barred
  elseif kind == "subsystem" and command ~= "sftp" then
    return nil, "This room's only subsystem is sftp."
  elseif command == "frames" or kind == "shell" and session.term and session.term ~= "dumb" then
    return self:chat(session) -- a dumb terminal, such as that of Emacs's TRAMP, cannot show the screen
  end
  local repository = kind == "exec" and git.parse(command, session.env) or nil
  local is_transfer = repository or kind == "subsystem"
  local member, refusal = self:identify(not is_transfer)
  if not member then
    local hint = kind == "shell" and 'The screen needs a terminal: use ssh -t, or the command "frames" for JSON lines. '
    return nil, (hint or "") .. refusal
  end
  if is_transfer then
    local ok, problem = transfer(self.house.broker, member, self.limits.transfers_each, function(sandbox)
      return serve_files(sandbox, member, session.stream, repository)
    end)
    return ok and 0 or nil, problem
  end
  return self.work:run(member, session)
end

---A session's whole life.
---@package
---@param session hh.SshSession
function Visit:serve(session)
  local status, refusal = 0, nil ---@type integer?, string?
  local _ <close> = fiber.defer(function()
    session:finish(status or 1, refusal, CLOSING_SECONDS) -- the room is closing, and waits for nobody
    self.sessions = self.sessions - 1
    if not self:present() or self.sessions == 0 and not self.stays then
      self:finish()
    end
    self.changed:notify()
  end)
  status, refusal = fiber.race(function()
    local ran, result, reason = fiber.try(self.dispatch, self, session)
    if not ran then
      self.house.room.scope.on_error(reason)
      return nil, "The room met an error, which its owner can see."
    end
    return result, reason
  end, function()
    session.channel:ended()
  end, function()
    while not self.farewell do
      self.changed:wait()
    end
    fiber.sleep(CLOSING_SECONDS) -- a screen says it itself
    return nil, self.farewell
  end)
  session:finish(status or 1, refusal)
end

---@package
---@param stream hh.Stream
---@param port integer
function Visit:carry(stream, port)
  local _ <close> = stream
  if self.connection.opened and not (self.guest.member or Member.is_proven(self.guest)) then
    fiber.timeout(JOIN_SECONDS, function()
      while not self.member do
        self.changed:wait()
      end
    end)
  else
    local member, refusal = self:stay()
    if not member then
      return self:finish(refusal)
    end
  end
  local member, previews = self:present(), self.house.previews
  local function splice(app)
    Stream.splice(stream, app)
  end
  if member and previews.shares[port] then
    previews:visit(member, port, splice)
  elseif member then
    self.work:dial(member, port, self.ports, splice)
  end
end

---@package
function Visit:begin()
  self.begun = true
  self.connection:watch()
  self.changed:notify()
end

---Called once the guest has logged in.
---@param guest hh.Guest
---@param connection hh.SshConnection
function Visit:admit(guest, connection)
  self.guest, self.member = guest, guest.member
  function guest.joined(member)
    self.member = member
    self.changed:notify()
  end
  function connection.on_session(session)
    self.sessions = self.sessions + 1
    self:begin()
    self.scope:spawn(self.serve, self, session)
  end
  function connection.leads_to(host, port)
    local may_drive = self.member and self.member:has("drive") or not self.member and Member.is_proven(guest)
    local is_open = self.house.previews.shares[port] or may_drive and self.work:can_reach(port)
    if LOOPBACK[host] and port <= 65535 and is_open and not self.ending then
      if not connection.opened then
        self:begin()
      end
      return function(stream)
        self.scope:spawn(self.carry, self, stream, port)
      end
    end
  end
end

---Waits for the first session or tunnel, counting the connection as logging in meanwhile.
---@private
---@param address string
---@return boolean? begun
function Visit:await_start(address)
  local _ <close> = self.house.admission:count(address)
  fiber.timeout(self.limits.login_seconds, function()
    while not self.begun do
      self.changed:wait()
    end
  end)
  local guest = not self.connection.opened and self.guest
  if not self.begun and guest and (guest.member or Member.is_proven(guest) or next(self.house.previews.shares)) then
    self:begin() -- it is an `ssh -N`, which may have something to reach later
    local member, refusal = self:stay()
    if not member then
      self:finish(refusal)
    end
  end
  return self.begun
end

---Serves the connection until the client has gone, or has no more business here.
---@param connection hh.SshConnection
---@param address string
function Visit:run(connection, address)
  local _ <close> = fiber.defer(function()
    if self.connection.opened or self.house.room.closing then -- ssh drops an exit status that a disconnect overtakes
      fiber.timeout(CLOSING_SECONDS, connection.ended, connection)
    end
    connection:close(self.farewell)
  end)
  local scope <close> = fiber.scope()
  self.connection, self.scope = connection, scope
  local _ <close> = self.house.room.events:on("leave", function()
    if self.stays and not self:present() then
      self:finish("You have left the room.")
    end
  end)
  fiber.race(function()
    connection:ended()
  end, function()
    if not self:await_start(address) then
      return self:finish(("You did not log in and start a session within %g s."):format(self.limits.login_seconds))
    end
    while not self.ending or self.sessions > 0 do
      self.changed:wait()
    end
    if not self.farewell then
      fiber.sleep(LEAVING_SECONDS) -- the client hangs up once it has passed on all that it got
    end
  end)
end

return Visit
