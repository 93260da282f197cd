-- A process in the sandbox, as seen over the link.
local wire = require("hh.sandbox.link.wire")

---@class hh.SandboxProcess: hh.Running, hh.OnTerminal
---@field pid integer in the sandbox, as the helper says; it leads a session
---@field private channel hh.Channel
---@field private closed? boolean
local SandboxProcess = {}
SandboxProcess.__index = SandboxProcess

---@param channel hh.Channel its stdin and stdout, or its terminal
---@param stderr hh.Stream? absent on a terminal
---@return hh.SandboxProcess
function SandboxProcess.new(channel, stderr)
  local stream = channel.stream
  local self = { channel = channel, stream = stream, stdin = stream, stdout = stream, stderr = stderr }
  self.pid = channel.opened
  return setmetatable(self, SandboxProcess)
end

---@return integer? code
---@return string? problem
function SandboxProcess:wait()
  local channel = self.channel
  while not (channel.code or channel.problem) do
    channel.changed:wait()
  end
  if not channel.code then
    return nil, channel.problem
  end
  return channel.code
end

---@return boolean
function SandboxProcess:is_running()
  return not (self.channel.code or self.channel.problem or self.closed)
end

---@param rows integer
---@param cols integer
function SandboxProcess:resize(rows, cols)
  self.channel.link:post(wire.RESIZE, self.channel.id, string.pack("<I2I2", rows, cols))
end

function SandboxProcess:close()
  self.closed = true
  self.stream:close()
  if self.stderr then
    self.stderr:close()
  end
end
SandboxProcess.__close = SandboxProcess.close

return SandboxProcess
