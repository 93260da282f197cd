-- The host's end of the link: sockets and processes in the sandbox, as streams over one exec.
-- All that the helper sends is untrusted; a frame that breaks the rules ends the link.
local Channel = require("hh.sandbox.link.channel")
local Condition = require("hh.async.condition")
local Heartbeat = require("hh.sandbox.link.heartbeat")
local Liveness = require("hh.sandbox.link.liveness")
local SandboxProcess = require("hh.sandbox.link.process")
local counts = require("hh.async.counts")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local transport = require("hh.sandbox.link.transport")
local turns = require("hh.async.turns")
local wire = require("hh.sandbox.link.wire")

local ACCEPTED_BIT = 0x80000000
local MOST_SERVED = 2048 -- connections at once; an honest helper has no more than 1024 channels
local MOST_UNREAD = 64 * 1024 * 1024 -- bytes of ours that a helper may leave unread
local ANSWER_SECONDS = 30
local CROWDED = "the sandbox is at its limit of about 500 commands or 1,000 connections at once, or at "
  .. "sandbox.limits.files. Wait for some to end"
local MOST_NOISE = 64 * 1024 -- bytes before the greeting, such as an engine's spinner
local IPV6_LOOPBACK = ("\0"):rep(15) .. "\1"
local GREETING = frame.pack(wire.HELLO, 0, "vers"):sub(1, -5) -- up to its version
local BEAT = frame.pack(wire.BEAT, 0, string.pack("<I4", 0))

---Whether the helper may send this kind of frame, with such a payload.
---@param kind integer
---@param payload string
---@return boolean
local function well_formed(kind, payload)
  if kind == wire.DATA then
    return payload ~= ""
  elseif kind == wire.DATAGRAM then
    return #payload >= wire.PEER_BYTES
  elseif kind == wire.ACCEPTED or kind == wire.CREDIT or kind == wire.OPENED or kind == wire.EXITED then
    return #payload == 4
  end
  return kind == wire.END or kind == wire.CLOSE or kind == wire.BEAT
end

---@class hh.Link
---@field problem? string why it ended
---@field liveness hh.Liveness
---@field package helper hh.Running
---@field package scope hh.Fiber
---@field package channels table<integer, hh.Channel>
---@field package turns hh.Channel[] those with bulk to send, while the pipe is full
---@field package served integer connections whose fiber still runs, which closing one does not end
---@field package last_id integer
---@field package greeted boolean
---@field package heartbeat? hh.Heartbeat
---@field package silent number seconds of beats since the helper last sent anything
---@field package changed hh.Condition
local Link = {}
Link.__index = Link

---@param kind integer
---@param id integer
---@param payload? string
function Link:post(kind, id, payload)
  self.helper.stdin:send(frame.pack(kind, id, payload))
  self.liveness:sent()
  if self.heartbeat then
    self.heartbeat:note_traffic()
  end
  if self:backlog() > MOST_UNREAD then
    self:fail("the helper has stopped reading")
  end
end

---Lets the waiting channels send in turn, each time the pipe has emptied.
---@private
function Link:flush_queue()
  while self.turns[1] and self.helper.stdin:drain() do
    local channel = self.turns[1]
    channel.waiting = nil
    if not channel.problem then
      channel:flush()
      channel.stream:sent()
    end
    table.remove(self.turns, 1)
  end
end

---@return integer bytes that wait for room in the pipe
function Link:backlog()
  return self.helper.stdin:backlog()
end

---Queues a channel, to be flushed once the pipe has room.
---@param channel hh.Channel
function Link:enqueue(channel)
  channel.waiting = true
  table.insert(self.turns, channel)
  if #self.turns == 1 then
    self.scope:spawn(self.flush_queue, self)
  end
end

---@param channel hh.Channel
---@param problem string
function Link:forget(channel, problem)
  self.channels[channel.id] = nil
  if channel.waiting and channel ~= self.turns[1] then -- the first is `flush_queue`'s to remove
    table.remove(self.turns, tables.find(self.turns, channel))
  end
  channel:fail(problem)
end

---@package
---@param id integer
---@return hh.Channel
function Link:add(id)
  local channel = Channel.new(self, id)
  self.channels[id] = channel
  if self.problem then
    self:forget(channel, self.problem)
  end
  return channel
end

---@package
---@param id integer
---@param listener_id integer
---@return string? violation
function Link:accept(id, listener_id)
  local listener = self.channels[listener_id]
  if id & ACCEPTED_BIT == 0 or self.channels[id] or self.served >= MOST_SERVED then
    return "a connection that it had no right to open"
  elseif not (listener and listener.serve) then
    return self:post(wire.CLOSE, id)
  end
  local channel = self:add(id)
  local held = counts.hold(self, "served")
  self.scope:spawn(function()
    local _ <close> = held
    local stream <close> = channel.stream
    listener.serve(stream)
    stream:drain()
  end)
end

---A frame for a channel that we have closed is no fault: the helper may not have heard yet.
---@package
---@param kind integer
---@param id integer
---@param payload string
---@return string? violation
function Link:receive(kind, id, payload)
  local channel, number = self.channels[id], #payload == 4 and string.unpack("<I4", payload) or nil
  if not self.greeted then
    self.greeted = kind == wire.HELLO and number == wire.VERSION
    self.changed:notify()
    return not self.greeted and "no greeting" or nil
  elseif not well_formed(kind, payload) then
    return "a malformed frame"
  elseif kind == wire.CREDIT and number < wire.LEAST_CREDIT then
    return "too little credit"
  elseif kind == wire.ACCEPTED then
    return self:accept(id, number --[[@as integer]])
  elseif not channel then
    return nil
  elseif kind == wire.DATA then
    return channel:push(payload)
  elseif kind == wire.DATAGRAM then
    if channel.hear then
      channel.hear(payload)
    end
  elseif kind == wire.END then
    channel.stream:finish()
  elseif kind == wire.CLOSE then
    self:forget(channel, text.brief(payload, 200))
  elseif kind == wire.CREDIT then
    channel:allow(number --[[@as integer]])
  else
    channel[kind == wire.OPENED and "opened" or "code"] = number
    channel.changed:notify()
  end
end

---@package
---@param problem string
function Link:fail(problem)
  if not self.problem then
    self.problem = problem
    self.helper.stdin:close() -- on which the helper ends what it started, and exits
    for _, channel in pairs(self.channels) do
      self:forget(channel, "the link to the sandbox ended")
    end
    self.scope:cancel()
    self.changed:notify()
  end
end

---Passes over what the engine printed before the helper began.
---@param stdout hh.Stream
---@return string? start of the helper's own output
---@return string? noise if there is none
local function skip_noise(stdout)
  local seen = ""
  for chunk in stdout.read, stdout do
    seen = seen .. chunk
    local at = seen:find(GREETING, math.max(1, #seen - #chunk - #GREETING), true)
    if at then
      return seen:sub(at)
    elseif #seen > MOST_NOISE then
      break
    end
  end
  return nil, seen
end

---@package
function Link:read()
  local helper <close>, decoder, errors = self.helper, frame.packets(wire.CHUNK), ""
  local _ <close> = fiber.defer(function()
    self:fail("it was closed")
    helper.stdout:close()
    fiber.timeout(2, helper.wait, helper)
  end)
  fiber.spawn(function()
    for piece in helper.stderr.read, helper.stderr do
      errors = (errors .. piece):sub(-2000)
    end
  end)
  local in_turn = turns()
  local chunk, noise = skip_noise(helper.stdout)
  while chunk do
    self.silent = 0
    self.liveness:heard()
    if self.heartbeat and chunk ~= BEAT then
      self.heartbeat:note_traffic()
    end
    decoder:feed(chunk)
    for kind, id, payload in decoder.next, decoder do
      if not kind then
        return self:fail("the helper sent an oversized frame")
      end
      local violation = in_turn(self.receive, self, kind, id, payload)
      if violation then
        return self:fail("the helper sent " .. violation)
      end
    end
    chunk = helper.stdout:read()
  end
  if noise and #noise > MOST_NOISE then
    return self:fail("the helper sent no greeting")
  end
  fiber.timeout(1, helper.wait, helper)
  local said = text.brief(text.last_line(errors:find("%S") and errors or noise or ""), 300)
  self:fail(said ~= "" and said or "the helper ended")
end

---Starts the helper and waits for its greeting.
---@param argv string[] the host command that runs `hh-helper link` in the sandbox
---@param parent hh.Fiber
---@param heartbeat? number the most seconds for which the link may be idle
---@param timeout? number with a heartbeat, the seconds without an answer after which it ends
---@param piped? boolean the command passes descriptors 3 and 4 to one from `transport.on_pipes`
---@return hh.Link?
---@return string? problem
function Link.open(argv, parent, heartbeat, timeout, piped)
  local helper, problem = transport.spawn(argv, piped, parent)
  if not helper then
    return nil, problem
  end
  local self = setmetatable({
    helper = helper,
    channels = {},
    turns = {},
    served = 0,
    last_id = 0,
    silent = 0,
    greeted = false,
    liveness = Liveness.new(),
    changed = Condition.new(),
  }, Link)
  self.scope = parent:spawn(self.read, self)
  fiber.timeout(ANSWER_SECONDS, function()
    while not (self.greeted or self.problem) do
      self.changed:wait()
    end
  end)
  if not self.greeted then
    self:fail("the helper did not answer")
    return nil, self.problem
  end
  if heartbeat then
    self.heartbeat = Heartbeat.new()
    self.scope:spawn(self.heartbeat.run, self.heartbeat, heartbeat, function(seconds)
      self.silent = self.silent + seconds
      if timeout and self.silent > timeout then
        self:fail(("it carried nothing for %g s"):format(timeout))
      elseif self:backlog() == 0 then -- or beats would pile up for a sandbox that is paused
        helper.stdin:send(BEAT)
      end
    end)
  end
  return self
end

---Calls `on_stall` whenever the helper has stopped answering, until it is cancelled.
---@param on_stall fun()
function Link:watch_stalls(on_stall)
  self.liveness:watch(function()
    self.helper.stdin:send(BEAT)
  end, on_stall)
end

---Waits until the link has ended.
---@return string cause
function Link:ended()
  while not self.problem do
    self.changed:wait()
  end
  return self.problem
end

function Link:close()
  self.scope:close()
end

---Asks the helper to open a channel, and waits for its answer.
---@package
---@param kind integer
---@param payload string
---@param with_stderr? boolean
---@return hh.Channel?
---@return any stderr its stream, or the problem
function Link:request(kind, payload, with_stderr)
  self.last_id = self.last_id % (ACCEPTED_BIT - 2) + 2
  local channel, stderr = self:add(self.last_id), with_stderr and self:add(self.last_id + 1).stream
  local kept = false
  local _ <close> = fiber.defer(function()
    if not kept then
      channel.stream:close()
      if stderr then
        stderr:close()
      end
    end
  end)
  self:post(kind, channel.id, payload)
  fiber.timeout(ANSWER_SECONDS, function()
    while not (channel.opened or channel.problem) do
      channel.changed:wait()
    end
  end)
  kept = channel.opened ~= nil
  if not kept then
    return nil, channel.problem == "Too many open files" and CROWDED or channel.problem or "the helper did not answer"
  end
  return channel, stderr
end

---Listens on the sandbox's loopback. Each connection gets a fiber, and is closed when `serve` returns.
---@param port integer 0 picks one
---@param serve fun(stream: hh.Stream)
---@param address? string its 4 or 16 bytes; 127.0.0.1 by default
---@return integer? port
---@return any listener whose `close` spares the connections made; or the problem
function Link:listen(port, serve, address)
  local channel, problem = self:request(wire.LISTEN, string.pack("<I4", port) .. (address or ""))
  if not channel then
    return nil, problem
  end
  channel.serve = serve
  return channel.opened, channel.stream
end

---Takes UDP on the sandbox's loopback.
---@param port integer 0 picks one
---@param hear fun(datagram: string, port: integer, reply: fun(datagram: string)) must not wait
---@param address? string its 4 bytes
---@return integer? port
---@return string? problem
function Link:bind(port, hear, address)
  local channel, problem = self:request(wire.BIND, string.pack("<I4", port) .. (address or ""))
  if not channel then
    return nil, problem
  end
  function channel.hear(payload)
    local peer = payload:sub(1, wire.PEER_BYTES)
    hear(payload:sub(#peer + 1), (string.unpack(">I2", peer, 5)), function(datagram)
      if self:backlog() < wire.HOST_WINDOW then
        self:post(wire.DATAGRAM, channel.id, peer .. datagram)
      end
    end)
  end
  return channel.opened
end

---Connects to a port on the sandbox's 127.0.0.1, or else on its ::1.
---@param port integer
---@return hh.Stream?
---@return string? problem
function Link:connect(port)
  local channel, problem = self:request(wire.CONNECT, string.pack("<I4", port))
  channel = channel or self:request(wire.CONNECT, string.pack("<I4", port) .. IPV6_LOOPBACK)
  if not channel then
    return nil, problem
  end
  return channel.stream
end

---Starts a process. Its `stdin` and `stdout` are one stream, so end its input with `shutdown`.
---@param launch hh.Launch
---@return hh.SandboxProcess?
---@return string? problem
function Link:spawn(launch)
  local payload, problem = wire.describe(launch)
  if not payload then
    return nil, problem
  end
  local channel, stderr = self:request(wire.SPAWN, payload, not launch.rows)
  if not channel then
    return nil, ("cannot run %s in the sandbox: %s"):format(launch.argv[1], stderr)
  end
  return (SandboxProcess.new(channel, stderr or nil))
end

return Link
