-- One channel of an ssh connection, a session or a tunnel, as a stream.
local Condition = require("hh.async.condition")
local Stream = require("hh.async.stream")

local PING_BYTES = 4096 -- less than this is acknowledged only when someone waits for that

---Bytes on their way to the client.
---@class hh.SshQueue
---@field current string
---@field skip integer how much of that has gone
---@field later string[]

---@class hh.SshChannel
---@field number integer
---@field stream hh.Stream closing it closes the channel
---@field paced? boolean its backlog is what the client has not acknowledged, and not just what is unsent
---@field package connection hh.SshConnection
---@field package output hh.SshQueue
---@field package errors hh.SshQueue
---@field package queued integer bytes since the start, like the next five
---@field package written integer
---@field package pinged integer
---@field package acknowledged integer
---@field package awaited integer
---@field package reported integer
---@field package paused? boolean
---@field package eof? "due"|"sent"
---@field over? boolean nothing more can pass
---@field package lost hh.Condition
local Channel = {}
Channel.__index = Channel

---@package
---@param queue hh.SshQueue
---@param data string
function Channel:enqueue(queue, data)
  if self.eof ~= "sent" then
    queue.later[#queue.later + 1], self.queued = data, self.queued + #data
    self.connection:flush()
  end
end

---@param connection hh.SshConnection
---@param number integer
---@return hh.SshChannel
function Channel.new(connection, number)
  local self = setmetatable({ connection = connection, number = number, lost = Condition.new() }, Channel)
  self.output, self.errors = { current = "", skip = 0, later = {} }, { current = "", skip = 0, later = {} }
  self.queued, self.written, self.pinged, self.acknowledged, self.awaited, self.reported = 0, 0, 0, 0, 0, 0
  self.stream = Stream.new({
    send = function(data)
      self:enqueue(self.output, data)
    end,
    backlog = function()
      return self.queued - self.acknowledged
    end,
    shutdown = function()
      self.eof = self.eof or "due"
      connection:flush()
    end,
    close = function()
      connection:drop(self)
      self:lose("closed")
    end,
    flow = function(wanted)
      self.paused = not wanted
      connection.ready:notify()
    end,
  })
  rawset(self.stream, "drain", function(stream, level)
    if stream:backlog() > (level or 0) then
      self.awaited = self.queued
      connection:flush()
    end
    return Stream.drain(stream, level)
  end)
  return self
end

---Queues bytes for the client's stderr. They count in the stream's backlog.
---@param data string
function Channel:send_error(data)
  if not self.over then
    self:enqueue(self.errors, data)
  end
end

---@param problem string why nothing more can pass
function Channel:lose(problem)
  self.over = true
  self.stream:fail(problem)
  self.stream:finish(problem)
  self.lost:notify()
end

---Takes what has arrived, if its reader keeps up.
function Channel:receive()
  local core = self.connection.core
  local hung_up = not self.over and core:hung_up(self.number)
  if not self.over and (hung_up or not self.paused) then
    local bytes, ended = core:read(self.number)
    if bytes ~= "" then
      self.stream:push(bytes)
    end
    if ended or hung_up then
      self.stream:finish()
    end
  end
  if hung_up then
    self:lose("the channel is closed")
  end
end

---@private
---@param queue hh.SshQueue
---@return integer bytes that the client had room for
function Channel:write_from(queue)
  if queue.skip == #queue.current then
    if not queue.later[1] then
      return 0
    end
    queue.current, queue.skip, queue.later = table.concat(queue.later), 0, {}
  end
  local count = self.connection.core:write(self.number, queue.current, queue.skip, queue == self.errors)
  queue.skip = queue.skip + count
  if queue.skip == #queue.current then
    queue.current, queue.skip = "", 0
  end
  return count
end

---Writes one piece of each output.
---@return boolean wrote
function Channel:write()
  if self.over then
    return false
  end
  local count = self:write_from(self.errors) + self:write_from(self.output)
  self.written = self.written + count
  self.acknowledged = self.paced and self.acknowledged or self.written
  if self.eof == "due" and self.written == self.queued then
    self.eof = "sent"
    self.connection.core:eof(self.number)
  end
  return count > 0
end

---Only a ping shows how far the client has read. The SSH window is no measure of that: it holds a megabyte,
---which is many seconds of lag on a slow link.
---@return boolean
function Channel:needs_ping()
  local unread = self.written - self.acknowledged
  return not self.over and (unread >= PING_BYTES or unread > 0 and self.awaited > self.acknowledged)
end

---A ping has gone out, so the one before it was answered.
function Channel:note_ping()
  self.acknowledged, self.pinged = math.max(self.acknowledged, self.pinged), self.written
end

function Channel:wake_writers()
  if self.acknowledged > self.reported then
    self.reported = self.acknowledged
    self.stream:sent()
  end
end

---Waits until it is closed or its connection is lost, even if nobody reads or writes the stream.
function Channel:ended()
  while not self.over do
    self.lost:wait()
  end
end

---Closes a session's channel with its exit status.
---@param status integer
function Channel:exit(status)
  if not self.over then
    self.connection.core:exit(self.number, status)
  end
  self.stream:close()
end

return Channel
