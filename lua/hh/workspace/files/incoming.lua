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
