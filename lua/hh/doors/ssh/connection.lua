-- One SSH connection, which carries sessions and tunnels. Who may log in, and to do what, is the caller's business.
local Channel = require("hh.doors.ssh.channel")
local Condition = require("hh.async.condition")
local Session = require("hh.doors.ssh.session")
local Stream = require("hh.async.stream")
local core = require("hh.core.ssh")
local fiber = require("hh.async.fiber")
local tables = require("hh.util.tables")
local uv = require("luv")

local MOST_SESSIONS, MOST_TUNNELS = 16, 32 -- at once
local SILENT_PULSES = 2 -- so a silent client is dropped after 18 to 27 s
local PARTING_SECONDS = 1

---Says whether an attempt logs in, or whether an offered key would.
---@alias hh.Authenticate fun(attempt: hh.core.SshRequest, connection: hh.SshConnection): boolean?

---@class hh.SshConnection
---@field on_session? fun(session: hh.SshSession) takes each that asks to run something, and must not wait. Without it, none opens
---@field leads_to? fun(host: string, port: integer): fun(stream: hh.Stream)? what takes a tunnel there, if it may open. Neither may wait
---@field opened? boolean the client has opened a session
---@field gone? boolean
---@field core hh.core.SshConnection
---@field ready hh.Condition the socket can be read or written
---@field package socket uv.uv_tcp_t
---@field package authenticate hh.Authenticate
---@field package poll uv.uv_poll_t
---@field package pump hh.Fiber
---@field package lost hh.Condition
---@field package channels hh.SshChannel[] a new list at each change
---@field package sessions table<integer, hh.SshSession> by channel
---@field package turn integer the place in that list of the last to write, so that they take turns
---@field package pulsing? hh.Fiber
---@field package probing? boolean a ping is due, to see whether the client lives
---@field package reason? string why the client is being sent away
local Connection = {}
Connection.__index = Connection

Connection.PULSE_SECONDS = 9

---Closes a socket once the peer has, since closing on unread input can discard what we sent last.
---@param socket uv.uv_tcp_t
---@param last? string
local function close_gently(socket, last)
  local stream <close> = Stream.wrap(socket)
  stream:send(last or "")
  stream:shutdown()
  fiber.timeout(PARTING_SECONDS, stream.all, stream, 65536)
end

---Sends a client away before any key exchange, with a reason that it shows.
---@param socket uv.uv_tcp_t
---@param reason string
function Connection.refuse(socket, reason)
  local DISCONNECT, BY_APPLICATION = 1, 11 -- RFC 4253, sections 6 and 11.1
  local payload = (">BI4s4s4"):pack(DISCONNECT, BY_APPLICATION, reason, "")
  local padding = 4 + -(#payload + 9) % 8
  close_gently(socket, "SSH-2.0-hh\r\n" .. (">s4"):pack(string.char(padding) .. payload .. ("\0"):rep(padding)))
end

---Takes over an accepted socket, under the running fiber.
---@param socket uv.uv_tcp_t
---@param host_key string
---@param authenticate hh.Authenticate must not wait
---@return hh.SshConnection?
---@return string? problem
function Connection.new(socket, host_key, authenticate)
  local connection, poll_fd = core.accept(socket:fileno() --[[@as integer]], host_key)
  if not connection then
    socket:close()
    return nil, poll_fd
  end
  local self = setmetatable({ socket = socket, core = connection, authenticate = authenticate }, Connection)
  self.channels, self.sessions, self.turn = {}, {}, 0
  self.poll, self.ready, self.lost = assert(uv.new_poll(poll_fd)), Condition.new(), Condition.new()
  self.poll:start("r", function()
    self.ready:notify()
  end)
  self.pump = fiber.spawn(function()
    local _ <close> = fiber.defer(function()
      self:lose()
    end)
    while not self.gone do
      self:receive()
      self:flush()
      if not self.gone then
        self.ready:wait()
      end
    end
  end)
  return self
end

---@package
function Connection:lose()
  self.gone = true
  self.poll:stop()
  for _, channel in ipairs(self.channels) do
    channel:lose("the connection was lost")
  end
  self.lost:notify()
end

---@package
---@param number integer
---@return hh.SshChannel
function Connection:add(number)
  local channel = Channel.new(self, number)
  self.channels = tables.join(self.channels, { channel })
  return channel
end

---For a channel that has ended.
---@param channel hh.SshChannel
function Connection:drop(channel)
  self.channels, self.sessions[channel.number] = tables.without(self.channels, channel), nil
  if not self.gone then
    self.core:drop(channel.number)
    self.ready:notify()
  end
end

---@package
---@param request hh.core.SshRequest
---@return boolean? granted
function Connection:answer(request)
  local kind, number, sessions = request.type, request.channel, tables.size(self.sessions)
  if kind == "auth" then
    return self.authenticate(request, self)
  elseif kind == "open" then
    if self.on_session and sessions < MOST_SESSIONS then
      self.opened, self.sessions[number] = true, Session.new(self:add(number))
    end
    return self.sessions[number] ~= nil
  elseif kind == "tunnel" then
    local has_room = #self.channels - sessions < MOST_TUNNELS
    local take = has_room and self.leads_to and self.leads_to(request.host, request.port)
    if take then
      take(self:add(number).stream)
    end
    return take and true
  end
  return self.sessions[number] and self.sessions[number]:answer(request, self.on_session)
end

---@package
function Connection:receive()
  for _ = 1, 256 do -- then other connections get their turn
    local request = self.core:next()
    if not request then
      break
    end
    self.core:reply(self:answer(request))
    if self.reason then
      return self:lose()
    end
  end
  for _, channel in ipairs(self.channels) do
    channel:receive()
  end
  for _, session in pairs(self.sessions) do
    session:catch_up()
  end
end

---A ping goes out only once the last is answered, which shows that all before that one was read.
---@package
---@return boolean sent
function Connection:ping()
  local sent = self.core:ping()
  for _, channel in ipairs(sent and self.channels or {}) do
    channel:note_ping()
  end
  return sent
end

---Starts to watch for silence, once the client has been let in.
function Connection:watch()
  self.pulsing = self.pulsing or not self.gone and self.pump:spawn(self.pulse, self) or nil
end

---Drops a client that has gone silent, which frees its name. TCP's own keepalive would not notice one
---behind a relay. It counts pulses, not seconds, so that nobody is dropped because hh itself was stopped.
---@package
function Connection:pulse()
  local heard, silent = self.core:heard(), 0
  while true do
    fiber.sleep(Connection.PULSE_SECONDS)
    if self.gone then
      return
    end
    silent = self.core:heard() == heard and silent + 1 or 0
    heard = self.core:heard()
    if silent >= SILENT_PULSES then
      self.reason = "Your connection was silent for too long. Join again."
      return self:lose()
    end
    self.probing = true
    self.ready:notify()
  end
end

---Writes what the client has room for, and arms the poll for what must happen next.
function Connection:flush()
  if self.gone then
    return
  end
  local channels, idle = self.channels, 0
  while idle < #channels do
    local place = (self.turn + idle) % #channels + 1
    if channels[place]:write() then
      self.turn, idle = place, 0
    else
      idle = idle + 1
    end
  end
  if self.probing then
    self.probing = false
    self:ping()
  end
  for _, channel in ipairs(channels) do
    repeat
      local sent = channel:needs_ping() and self:ping()
    until not sent
  end
  if not self.core:watch() then
    return self:lose()
  end
  -- Last, since whoever wakes may close the connection.
  for _, channel in ipairs(channels) do
    channel:wake_writers()
  end
end

---Shows a line to a client that is logging in.
---@param line string
function Connection:tell(line)
  self.core:banner(line .. "\r\n")
end

---From `authenticate`: ends the connection after this attempt. The client shows the reason.
---@param reason string
function Connection:reject(reason)
  self.reason = reason
end

---Waits until the client has gone.
function Connection:ended()
  while not self.gone do
    self.lost:wait()
  end
end

---Ends the connection. A client that is still there shows the reason.
---@param reason? string
function Connection:close(reason)
  if self.poll:is_closing() then
    return
  end
  fiber.shield(function()
    self.pump:close()
    self.poll:close()
    self.core:close(self.reason or reason)
    close_gently(self.socket)
  end)
end

function Connection:__close()
  self:close()
end

return Connection
