-- One of a link's channels, as a stream. Each side may send only what the other has given it credit for,
-- so a channel whose reader has stalled holds up no other.
local Condition = require("hh.async.condition")
local Stream = require("hh.async.stream")
local wire = require("hh.sandbox.link.wire")

local URGENT = 4096 -- so few bytes are keys or a model's words, and do not wait their turn

---@class hh.Channel
---@field id integer
---@field stream hh.Stream
---@field waiting? boolean for its turn
---@field opened? integer
---@field code? integer
---@field problem? string why it closed
---@field serve? fun(stream: hh.Stream) a listener's
---@field hear? fun(payload: string) a UDP socket's
---@field changed hh.Condition
---@field link hh.Link
---@field package queue string[] waiting for credit
---@field package queued integer
---@field private credit integer bytes that we may send
---@field package allowed integer bytes that the helper may send
---@field package owed integer bytes read for which the helper has no credit yet
---@field package ending? boolean END follows the queue
local Channel = {}
Channel.__index = Channel

---@param link hh.Link
---@param id integer
---@return hh.Channel
function Channel.new(link, id)
  local self = setmetatable({ link = link, id = id, queue = {}, queued = 0, changed = Condition.new() }, Channel)
  self.credit, self.allowed, self.owed = wire.HOST_WINDOW, wire.WINDOW, 0
  self.stream = Stream.new({
    send = function(data)
      self:send(data)
    end,
    backlog = function()
      return self.queued
    end,
    shutdown = function()
      self.ending = true
      self:flush()
    end,
    close = function()
      if not self.problem then
        link:forget(self, "closed")
        link:post(wire.CLOSE, id)
      end
    end,
    consumed = function(count)
      self.owed = self.owed + count
      if self.owed >= wire.LEAST_CREDIT then
        link:post(wire.CREDIT, id, string.pack("<I4", self.owed))
        self.allowed, self.owed = self.allowed + self.owed, 0
      end
    end,
  })
  return self
end

---@package
---@param data string
function Channel:send(data)
  local queue, size = self.queue, #data
  if size <= URGENT and size <= self.credit and not queue[1] then
    self.credit = self.credit - size
    return self.link:post(wire.DATA, self.id, data)
  end
  self.queued = self.queued + size
  if queue[1] and #queue[#queue] + size <= URGENT then -- keys that wait must not make the queue long
    data = table.remove(queue) .. data
  end
  for start = 1, #data, wire.CHUNK do
    table.insert(queue, #data <= wire.CHUNK and data or data:sub(start, start + wire.CHUNK - 1))
  end
  self:flush()
end

---Sends what its credit allows. Bulk stays out of a full pipe, where typing would queue behind it.
function Channel:flush()
  local queue, link = self.queue, self.link
  while queue[1] and self.credit > 0 and not self.waiting do
    if self.queued > URGENT and link:backlog() > 0 then
      return link:enqueue(self)
    end
    local piece, size = queue[1], math.min(#queue[1], self.credit, wire.CHUNK)
    if size == #piece then
      table.remove(queue, 1)
    else
      piece, queue[1] = piece:sub(1, size), piece:sub(size + 1)
    end
    self.credit, self.queued = self.credit - size, self.queued - size
    link:post(wire.DATA, self.id, piece)
  end
  if self.ending and not queue[1] then
    self.ending = nil
    link:post(wire.END, self.id)
  end
end

---@param bytes string from the helper
---@return string? violation
function Channel:push(bytes)
  self.allowed = self.allowed - #bytes
  if self.allowed < 0 then
    return "more than its credit"
  end
  self.stream:push(bytes)
end

---@param count integer bytes of further credit, from the helper
function Channel:allow(count)
  self.credit = math.min(self.credit + count, wire.HOST_WINDOW)
  self:flush()
  self.stream:sent()
end

---@param problem string why it is over
function Channel:fail(problem)
  self.problem = problem
  self.stream:fail(problem)
  self.stream:finish(problem)
  self.changed:notify()
end

return Channel
