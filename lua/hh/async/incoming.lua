-- A new file on the host, for bytes that come from a sandbox. A slow disk holds up only the fiber that writes.
local fiber = require("hh.async.fiber")
local uv = require("luv")

---@class hh.Incoming
---@field fd integer
local Incoming = {}
Incoming.__index = Incoming

---@param path string where nothing is yet
---@param mode integer
---@return hh.Incoming?
---@return string? problem
function Incoming.create(path, mode)
  local fd, problem = uv.fs_open(path, "wx", mode)
  return fd and setmetatable({ fd = fd }, Incoming), problem
end

---@param bytes string
---@return string? problem
function Incoming:write(bytes)
  while bytes ~= "" do
    local problem, count = fiber.shield(fiber.wait, function(wake)
      uv.fs_write(self.fd, bytes, -1, wake)
    end)
    if problem then
      return problem
    end
    bytes = bytes:sub(count + 1)
  end
end

---Writes the next `size` bytes of a stream.
---@param stream hh.Stream
---@param size integer
---@param on_bytes fun(count: integer) gets the size of each piece
---@param cut_short string the problem, if the stream ends first
---@return string? problem
function Incoming:take(stream, size, on_bytes, cut_short)
  while size > 0 do
    local chunk = stream:some(size)
    if not chunk then
      return cut_short
    end
    local problem = self:write(chunk)
    if problem then
      return problem
    end
    size = size - #chunk
    on_bytes(#chunk)
  end
end

---Waits until the disk has it.
---@return string? problem
function Incoming:sync()
  return (fiber.shield(fiber.wait, function(wake)
    uv.fs_fsync(self.fd, wake)
  end))
end

function Incoming:__close()
  uv.fs_close(self.fd)
end

return Incoming
