-- A two-way byte stream with back-pressure. Sockets, pipes, ptys, link channels and ssh channels
-- are all one of these: each supplies a transport, and feeds what arrives to `push` and `finish`.
local Condition = require("hh.async.condition")
local fiber = require("hh.async.fiber")
local uv = require("luv")

local HIGH_WATER = 256 * 1024
local SMALL = 1024 -- chunks are joined up to this size, so that a trickle costs only its bytes
local WRITE_COST = 512 -- bytes that a queued write holds besides its data

---@class hh.Transport
---@field send fun(data: string) queues bytes; calls the stream's `sent` or `fail` later
---@field backlog fun(): integer bytes queued and not yet sent
---@field shutdown fun() ends the writing half, after what is queued
---@field close fun() ends both halves now
---@field flow? fun(wanted: boolean) stops or restarts reading
---@field fetch? fun() a reader wants more: push some, or finish
---@field consumed? fun(count: integer) the reader took this many bytes

---Deals with bytes as they arrive, and must not wait. It returns false to leave them to the reader.
---@alias hh.Shortcut fun(chunk: string): boolean

---@class hh.Stream
---@field closed boolean
---@field package transport hh.Transport
---@field private chunks string[]
---@field private first integer
---@field private last integer
---@field private size integer
---@field private rest? string a chunk that a reader has begun, or has given back
---@field private at integer where the unread part of `rest` starts
---@field private heard integer when bytes last arrived, by the loop's clock
---@field private paused boolean
---@field private ended boolean
---@field private problem? string why reading ended
---@field private broken? string why writing ended
---@field private changed hh.Condition
---@field private shortcut? hh.Shortcut
local Stream = {}
Stream.__index = Stream

Stream.SILENCE_SECONDS = 600

---@param transport hh.Transport
---@return hh.Stream
function Stream.new(transport)
  return setmetatable({
    transport = transport,
    chunks = {},
    first = 1,
    last = 0,
    at = 1,
    size = 0,
    heard = 0,
    closed = false,
    paused = false,
    ended = false,
    changed = Condition.new(),
  }, Stream)
end

---A stream whose transport writes to this one, so that its writers wake as this one's backlog shrinks.
---@param transport hh.Transport
---@return hh.Stream
function Stream:layer(transport)
  local upper = Stream.new(transport)
  upper.changed = self.changed
  return upper
end

---For the transport: bytes arrived.
---@param chunk string
function Stream:push(chunk)
  if self.shortcut and self.size == 0 and self.shortcut(chunk) then
    return
  end
  local newest = self.chunks[self.last]
  if newest and #newest + #chunk <= SMALL then
    self.chunks[self.last] = newest .. chunk
  else
    self.last = self.last + 1
    self.chunks[self.last] = chunk
  end
  self.size, self.heard = self.size + #chunk, uv.now()
  if self.size > HIGH_WATER and not self.paused and self.transport.flow then
    self.paused = true
    self.transport.flow(false)
  end
  self.changed:notify()
end

---For the transport: nothing more will arrive.
---@param problem? string
function Stream:finish(problem)
  if not self.ended then
    self.ended, self.problem = true, problem
    self.changed:notify()
  end
end

---For the transport: the backlog shrank.
function Stream:sent()
  self.changed:notify()
end

---For the transport: nothing more can be written.
---@param problem string
function Stream:fail(problem)
  self.broken = self.broken or problem
  self.changed:notify()
end

---The next bytes, or nil at the end, with a message if that was not a clean one.
---@return string?
---@return string? problem
function Stream:read()
  if self.rest then
    return self:take(#self.rest)
  end
  while self.first > self.last do
    if self.ended then
      return nil, self.problem
    elseif self.transport.fetch then
      self.transport.fetch()
    else
      self.changed:wait()
    end
  end
  local chunk = self.chunks[self.first]
  self.chunks[self.first] = nil
  self.first, self.size = self.first + 1, self.size - #chunk
  if self.first > self.last then
    self.first, self.last = 1, 0
  end
  if not self.ended and self.transport.consumed then
    self.transport.consumed(#chunk)
  end
  if self.paused and not self.ended and self.size <= HIGH_WATER // 2 then
    self.paused = false
    self.transport.flow(true)
  end
  return chunk
end

---Like `read`, but while it waits, what `shortcut` takes does not wake it. The transport is not told of those bytes.
---@param shortcut hh.Shortcut?
---@return string?
---@return string? problem
function Stream:read_past(shortcut)
  self.shortcut = shortcut
  local chunk, problem = self:read()
  self.shortcut = nil
  return chunk, problem
end

---Gives bytes back, for the next read.
---@param bytes string
function Stream:unread(bytes)
  if bytes ~= "" then
    self.rest, self.at = bytes .. (self.rest and self:read() or ""), 1
  end
end

---Waits for a chunk, and leaves it in `rest`. Small reads then copy only what they take.
---@private
---@return string?
---@return string? problem
function Stream:peek()
  local problem
  if not self.rest then
    self.rest, problem = self:read()
  end
  return self.rest, problem
end

---@private
---@param stop integer the last byte of `rest` to take
---@return string
function Stream:take(stop)
  local rest, at = self.rest or "", self.at
  if stop < #rest then
    self.at = stop + 1
    return rest:sub(at, stop)
  end
  self.rest, self.at = nil, 1
  return at == 1 and rest or rest:sub(at)
end

---At most `limit` bytes.
---@param limit integer
---@return string?
---@return string? problem
function Stream:some(limit)
  local chunk, problem = self:peek()
  return chunk and self:take(self.at - 1 + math.min(limit, #chunk)), problem
end

---Exactly `count` bytes, or nil if it ends first.
---@param count integer
---@return string?
---@return string? problem
function Stream:exactly(count)
  local parts = {}
  while count > 0 do
    local chunk, problem = self:some(count)
    if not chunk then
      return nil, problem
    end
    parts[#parts + 1], count = chunk, count - #chunk
  end
  return parts[2] and table.concat(parts) or parts[1] or ""
end

---The next line, without its LF or CRLF. The last one needs no ending.
---@param limit integer
---@return string?
---@return string? problem
---@return string? code "E2BIG" for a longer line, part of which has then been dropped
function Stream:line(limit)
  local parts, size = {}, 0
  while true do
    local chunk, problem = self:peek()
    if not chunk then
      return size > 0 and not problem and table.concat(parts) or nil, problem
    end
    local stop = chunk:find("\n", self.at, true)
    chunk = self:take(stop and stop - 1 or #chunk)
    if stop then
      self:take(stop)
    end
    parts[#parts + 1], size = chunk, size + #chunk
    if size > limit then
      return nil, ("a line is longer than %d bytes"):format(limit), "E2BIG"
    elseif stop then
      local line = table.concat(parts)
      return line:byte(-1) == 13 and line:sub(1, -2) or line
    end
  end
end

---Everything up to the end.
---@param limit integer
---@return string?
---@return string? problem
---@return string? code
function Stream:all(limit)
  local parts, size = {}, 0
  while size <= limit do
    local chunk, problem = self:read()
    if not chunk then
      return not problem and table.concat(parts) or nil, problem
    end
    parts[#parts + 1], size = chunk, size + #chunk
  end
  return nil, ("more than %d bytes"):format(limit), "E2BIG"
end

---Whether it is open, with nothing to read.
---@return boolean
function Stream:idle()
  return not (self.ended or self.rest or self.size > 0)
end

---Waits, without reading, until nothing more will arrive.
function Stream:await_end()
  while not self.ended do
    self.changed:wait()
  end
end

---Waits, without reading, until nothing has arrived for `SILENCE_SECONDS`.
function Stream:await_silence()
  local seconds = Stream.SILENCE_SECONDS
  local left = seconds
  repeat
    fiber.sleep(left)
    left = seconds - (uv.now() - self.heard) / 1000
  until left <= 0
end

---@return integer bytes written and not yet sent
function Stream:backlog()
  return self.broken and 0 or self.transport.backlog()
end

---Queues bytes without waiting. The caller must bound the backlog itself.
---@param data string
function Stream:send(data)
  if not self.broken and data ~= "" then
    self.transport.send(data)
  end
end

---Waits until at most `level` bytes are unsent.
---@param level? integer 0 by default
---@return boolean? ok
---@return string? problem
function Stream:drain(level)
  while self:backlog() > (level or 0) do
    self.changed:wait()
  end
  return not self.broken or nil, self.broken
end

---Writes, and waits while the other side is behind.
---@param data string
---@return boolean? ok
---@return string? problem
function Stream:write(data)
  self:send(data)
  return self:drain(HIGH_WATER)
end

---Writes a large string piece by piece, so that it is never copied whole. Nobody else may write meanwhile.
---@param data string
function Stream:pour(data)
  local give_way = fiber.sharing()
  for at = 1, #data, HIGH_WATER do
    if not self:write(data:sub(at, at + HIGH_WATER - 1)) then
      return
    end
    give_way()
  end
end

---Copies this stream to another until it ends.
---@param target { write: fun(self: any, data: string): boolean?, string? }
---@return boolean? ok
---@return string? problem
function Stream:pipe(target)
  while true do
    local chunk, problem = self:read()
    if not chunk then
      return not problem or nil, problem
    end
    local ok, cause = target:write(chunk)
    if not ok then
      return nil, cause
    end
  end
end

---Says that nothing more will be written.
function Stream:shutdown()
  if not self.broken then
    self.transport.shutdown()
  end
end

---Ends both halves now. Call `drain` first if the backlog matters.
function Stream:close()
  if not self.closed then
    self.closed, self.broken = true, self.broken or "closed"
    self.transport.close()
    self:finish("closed")
    self.changed:notify()
  end
end
Stream.__close = Stream.close

---Carries bytes both ways until one direction has broken, or has ended and the other has too or is silent.
---@param a hh.Stream
---@param b hh.Stream
function Stream.splice(a, b)
  local open = 2
  ---@param from hh.Stream
  ---@param to hh.Stream
  local function carry(from, to)
    return function()
      if from:pipe(to) and to:drain() then
        to:shutdown()
        open = open - 1
        if open > 0 then
          to:await_silence()
        end
      end
      to:drain()
    end
  end
  fiber.race(carry(a, b), carry(b, a))
end

---A stream that is only read, over a function that gives the next bytes, or nil and perhaps a problem.
---@param next_chunk fun(): string?, string?
---@param close? fun()
---@return hh.Stream
function Stream.from(next_chunk, close)
  local self ---@type hh.Stream
  local function nothing()
    return 0
  end
  self = Stream.new({
    send = nothing,
    backlog = nothing,
    shutdown = nothing,
    close = close or nothing,
    fetch = function()
      local chunk, problem = next_chunk()
      if chunk then
        self:push(chunk)
      else
        self:finish(problem)
      end
    end,
  })
  self:fail("it is read-only")
  return self
end

---Wraps a luv stream handle, and owns it from then on.
---@param handle uv.uv_stream_t
---@param kind? "sink"|"pty" a sink is never read
---@return hh.Stream
function Stream.wrap(handle, kind)
  local self ---@type hh.Stream
  local function on_read(problem, chunk)
    if chunk then
      self:push(chunk)
    else
      handle:read_stop()
      -- libuv takes a short read and a hang-up for the end, but a pty hands over 4 KiB at a time.
      while kind == "pty" do
        local left = uv.fs_read(handle:fileno() --[[@as integer]], HIGH_WATER) or ""
        if left == "" then
          return self:finish()
        end
        self:push(left)
      end
      self:finish(problem)
    end
  end
  local writes = 0
  local function on_written(problem)
    writes = writes - 1
    if problem then
      self:fail(problem)
    else
      self:sent()
    end
  end
  self = Stream.new({
    send = function(data)
      local count, _, code = handle:try_write(data)
      if not count and code ~= "EAGAIN" then
        self:fail(code)
      elseif count ~= #data and handle:write(count and data:sub(count + 1) or data, on_written) then
        writes = writes + 1
      end
    end,
    backlog = function()
      return handle:get_write_queue_size() + writes * WRITE_COST
    end,
    shutdown = function()
      handle:shutdown(function()
        if kind == "sink" then
          self:close() -- the only way to end a pipe that is not a socket
        end
      end)
    end,
    close = function()
      handle:close()
    end,
    flow = function(wanted)
      if wanted then
        handle:read_start(on_read)
      else
        handle:read_stop()
      end
    end,
  })
  if kind ~= "sink" then
    handle:read_start(on_read)
  end
  return self
end

---The same, for a descriptor.
---@param fd integer
---@param kind? "sink"|"pty"
---@return hh.Stream
function Stream.open(fd, kind)
  local handle = assert(uv.new_pipe())
  handle:open(fd)
  return Stream.wrap(handle, kind)
end

return Stream
