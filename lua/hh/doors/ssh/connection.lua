-- One SSH connection with its one session, as a stream. Who may log in is the caller's business.
local Condition = require("hh.async.condition")
local Events = require("hh.async.events")
local Stream = require("hh.async.stream")
local Tunnels = require("hh.doors.ssh.tunnels")
local core = require("hh.core.ssh")
local fiber = require("hh.async.fiber")
local uv = require("luv")

local PING_BYTES = 4096 -- less than this is acknowledged only when someone waits for that
local MAX_ROWS, MAX_COLS = 300, 1000
local MAX_ENV, MAX_ENV_BYTES = 64, 1024
local SILENT_PULSES = 2 -- so a silent client is dropped after 18 to 27 s
local FINISH_SECONDS, PARTING_SECONDS = 10, 1

---Says whether an attempt logs in, or whether an offered key would.
---@alias hh.Authenticate fun(attempt: hh.core.SshRequest, connection: hh.SshConnection): boolean?

---@class hh.SshConnection: hh.Tty
---@field stream hh.Stream its backlog is what the client has not acknowledged, but for a subsystem
---@field term? string set when the client has a pty
---@field env table<string, string>
---@field leads_to? fun(host: string, port: integer): fun(stream: hh.Stream)? what serves an `ssh -L` there, if it is allowed
---@field opened? boolean the client has opened its session
---@field package tunnels? hh.SshTunnels from its first `ssh -L` on
---@field package socket uv.uv_tcp_t
---@field package core hh.core.SshConnection
---@field package authenticate hh.Authenticate
---@field package poll uv.uv_poll_t
---@field package pump hh.Fiber
---@field package ready hh.Condition the socket can be read or written
---@field package changed hh.Condition
---@field package request? hh.core.SshRequest what the client asked to run
---@field package variables integer
---@field package queue string[]
---@field package skip integer how much of the queue's first item has gone
---@field package queued integer bytes since the start, like the next four
---@field package written integer
---@field package pinged integer
---@field package acknowledged integer
---@field package awaited integer
---@field package paced? boolean
---@field package probing? boolean a ping is due, to see whether the client lives
---@field package paused? boolean
---@field package eof? "due"|"sent"
---@field package exited? boolean
---@field package gone? boolean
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

---@package
---@return hh.Stream
function Connection:open_stream()
  local stream = Stream.new({
    send = function(data)
      self.queue[#self.queue + 1], self.queued = data, self.queued + #data
      self:flush()
    end,
    backlog = function()
      return self.queued - self.acknowledged
    end,
    shutdown = function()
      self.eof = self.eof or "due"
      self:flush()
    end,
    close = function()
      self.paused = true
    end,
    flow = function(wanted)
      self.paused = not wanted
      self.ready:notify()
    end,
  })
  rawset(stream, "drain", function(_, level)
    if stream:backlog() > (level or 0) then
      self.awaited = self.queued
      self:flush()
    end
    return Stream.drain(stream, level)
  end)
  return stream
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
  self.rows, self.cols, self.env, self.variables, self.events = 24, 80, {}, 0, Events.new()
  self.queue, self.skip = {}, 0
  self.queued, self.written, self.pinged, self.acknowledged, self.awaited = 0, 0, 0, 0, 0
  self.poll, self.ready, self.changed = assert(uv.new_poll(poll_fd)), Condition.new(), Condition.new()
  self.stream = self:open_stream()
  self.poll:start("r", function()
    self.ready:notify()
  end)
  self.pump = fiber.spawn(function()
    local _ <close> = fiber.defer(function()
      self:lose()
    end)
    while not self.gone do
      self:receive()
      if self.tunnels then
        self.tunnels:pump()
      end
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
  if self.tunnels then
    self.tunnels:lose()
  end
  self.stream:fail("the connection was lost")
  self.stream:finish("the connection was lost")
  self.changed:notify()
end

---@package
---@param request hh.core.SshRequest
---@return boolean? granted
function Connection:answer(request)
  local kind = request.type
  if kind == "auth" then
    return self.authenticate(request, self)
  elseif kind == "tunnel" then
    local serve = self.leads_to and self.leads_to(request.host, request.port)
    if serve then
      self.tunnels = self.tunnels or Tunnels.new(self.core, function()
        self.ready:notify()
      end)
      fiber.spawn(serve, self.tunnels:add(request.channel))
    end
    return serve ~= nil
  elseif kind == "window" then
    self.term = self.term or request.term and (request.term:sub(1, 64):match("^[%w._+-]+$") or "unknown")
    self.rows = request.rows > 0 and math.min(request.rows, MAX_ROWS) or self.rows
    self.cols = request.cols > 0 and math.min(request.cols, MAX_COLS) or self.cols
    return true
  elseif self.request or kind == "other" then
    return false
  elseif kind == "env" then
    self.variables = self.variables + 1
    local fits = self.variables <= MAX_ENV and #request.name + #request.value <= MAX_ENV_BYTES
    self.env[request.name] = fits and request.value or nil
    return fits
  elseif kind == "open" then
    self.opened = true
  else
    self:begin(request)
  end
  return true
end

---Takes this as what the client has come for. For `ssh -N`, which has no session, its type is "tunnel".
---@param request hh.core.SshRequest
function Connection:begin(request)
  self.request, self.paced = request, request.type == "shell" or request.type == "exec"
  self.pump:spawn(self.pulse, self)
  self.changed:notify()
end

---@package
function Connection:receive()
  local rows, cols = self.rows, self.cols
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
  if rows ~= self.rows or cols ~= self.cols then
    self.events:emit("resize")
  end
  if self.request and self.opened and not self.paused then
    local bytes, ended = self.core:read()
    if bytes ~= "" then
      self.stream:push(bytes)
    end
    if ended then
      self.stream:finish()
    end
  end
end

---A ping goes out only once the last is answered, which shows that all before that one was read.
---@package
---@return boolean sent
function Connection:ping()
  local sent = self.core:ping()
  if sent then
    self.acknowledged, self.pinged = math.max(self.acknowledged, self.pinged), self.written
  end
  return sent
end

---Learns how far the client has read. The SSH window is no measure of that: it holds a megabyte,
---which is many seconds of lag on a slow link.
---@package
function Connection:acknowledge()
  if self.probing then
    self.probing = false
    self:ping()
  end
  while self.paced and self.written > self.acknowledged do
    local is_due = self.written - self.acknowledged >= PING_BYTES or self.awaited > self.acknowledged
    if not (is_due and self:ping()) then
      break
    end
  end
  self.acknowledged = self.paced and self.acknowledged or self.written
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
---@package
function Connection:flush()
  if self.gone then
    return
  end
  local queue = self.queue
  while queue[1] do
    local count = self.core:write(queue[1], self.skip)
    if count == 0 then
      break
    end
    self.skip, self.written = self.skip + count, self.written + count
    if self.skip == #queue[1] and queue[2] then
      queue = { table.concat(queue, "", 2) }
      self.queue, self.skip = queue, 0
    elseif self.skip == #queue[1] then
      queue[1], self.skip = nil, 0
    end
  end
  if self.eof == "due" and not queue[1] then
    self.eof = "sent"
    self.core:eof()
  end
  local before = self.acknowledged
  self:acknowledge()
  local state = self.core:watch()
  if not state then
    return self:lose()
  end
  local closed = state == "closed"
  -- Last, since whoever wakes may close the connection.
  if closed or self.acknowledged > before then
    self.exited = closed
    if closed then
      self.stream:fail("the channel is closed")
    end
    self.stream:sent()
    self.changed:notify()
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

---Waits until the client has logged in and asked for a shell, a command or a subsystem.
---@return hh.core.SshRequest? request nil if the connection ended first
function Connection:started()
  while not self.request and not self.gone do
    self.changed:wait()
  end
  return self.request
end

---Waits until the client has gone, even if nobody reads or writes the stream.
function Connection:ended()
  while not self.gone and not self.exited do
    self.changed:wait()
  end
end

---Delivers what was written, then a last line on stderr and the exit status.
---@param status integer
---@param line? string
---@param seconds? number how long a client may take over that
function Connection:finish(status, line, seconds)
  if not self.opened then
    return self:close(line)
  end
  fiber.timeout(seconds or FINISH_SECONDS, function()
    self.awaited = self.queued
    self:flush()
    while self.acknowledged < self.queued and not self.gone and not self.exited do
      self.changed:wait()
    end
    if not self.gone and not self.exited then
      self.core:write(line and line .. (self.term and "\r\n" or "\n") or "", 0, true)
      self.core:exit(status)
      self:flush()
    end
    while not self.gone do
      self.changed:wait()
    end
  end)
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
