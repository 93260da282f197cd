-- One session of an ssh connection: its terminal, its variables, and what it asks to run.
local Events = require("hh.async.events")
local fiber = require("hh.async.fiber")

local MOST_ROWS, MOST_COLS = 300, 1000
local MOST_VARIABLES, VARIABLE_BYTES = 64, 1024
local FINISH_SECONDS = 10

---@class hh.SshSession: hh.Tty
---@field channel hh.SshChannel
---@field request hh.core.SshRequest for a shell, a command or a subsystem
---@field term? string set when the client has a pty
---@field env table<string, string>
---@field private variables integer
---@field private resized? boolean
local Session = {}
Session.__index = Session

---@param channel hh.SshChannel
---@return hh.SshSession
function Session.new(channel)
  local self = { channel = channel, stream = channel.stream, rows = 24, cols = 80, env = {}, variables = 0 }
  self.events = Events.new()
  return setmetatable(self, Session)
end

---@param request hh.core.SshRequest
---@param start? fun(session: hh.SshSession)
---@return boolean granted
function Session:answer(request, start)
  if request.type == "window" then
    local rows = request.rows > 0 and math.min(request.rows, MOST_ROWS) or self.rows
    local cols = request.cols > 0 and math.min(request.cols, MOST_COLS) or self.cols
    self.term = self.term or request.term and (request.term:sub(1, 64):match("^[%w._+-]+$") or "unknown")
    self.rows, self.cols, self.resized = rows, cols, self.resized or rows ~= self.rows or cols ~= self.cols
    return true
  elseif self.request or request.type == "other" or not start then
    return false
  elseif request.type == "env" then
    self.variables = self.variables + 1
    local fits = self.variables <= MOST_VARIABLES and #request.name + #request.value <= VARIABLE_BYTES
    if fits then
      self.env[request.name] = request.value
    end
    return fits
  end
  self.request = request
  start(self)
  return true
end

---Called after a batch of requests, so that many changes of size cost one repaint.
function Session:catch_up()
  if self.channel.over and not self.request then
    self.stream:close() -- it ran nothing, so nobody else will free its place
  elseif self.resized then
    self.resized = nil
    self.events:emit("resize")
  end
end

---Writes to the client's stderr, and waits while it is behind.
---@param bytes string
---@return boolean? ok
function Session:write_error(bytes)
  self.channel:send_error(bytes)
  return (self.stream:write(""))
end

---Delivers what was written, then a last line on stderr and the exit status, and closes the session.
---@param status integer
---@param line? string
---@param seconds? number how long a client may take over that
function Session:finish(status, line, seconds)
  fiber.timeout(seconds or FINISH_SECONDS, function()
    if self.stream:drain() and line then
      self.channel.paced = nil
      self.channel:send_error(line .. (self.term and "\r\n" or "\n"))
      self.stream:drain()
    end
  end)
  self.channel:exit(status)
end

return Session
