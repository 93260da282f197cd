-- A private file of JSON lines that is readable at every moment. Each line goes to the kernel before
-- the room goes on, so a SIGKILL loses nothing, and a line that does not fit is taken back whole.
local frame = require("hh.core.frame")
local fs = require("hh.util.fs")
local uv = require("luv")

---@class hh.Jsonl
---@field path string
---@field size integer
---@field lost integer lines that could not be written since the last that could
---@field private fd? integer
local Jsonl = {}
Jsonl.__index = Jsonl

---@param path string it must not exist
---@return hh.Jsonl?
---@return string? problem
---@return string? code
function Jsonl.create(path)
  local fd, problem, code = uv.fs_open(path, "wx", fs.PRIVATE_FILE)
  return fd and setmetatable({ path = path, fd = fd, size = 0, lost = 0 }, Jsonl), problem, code
end

---@param value table|string or its JSON
---@return boolean? ok
---@return string? problem
function Jsonl:append(value)
  local line, fd = (type(value) == "string" and value or frame.encode(value)) .. "\n", assert(self.fd)
  local written, problem = uv.fs_write(fd, line, self.size)
  if written == #line then
    self.size, self.lost = self.size + #line, 0
    return true
  end
  uv.fs_ftruncate(fd, self.size)
  self.lost = self.lost + 1
  return nil, problem or "the disk is full"
end

function Jsonl:close()
  if self.fd then
    uv.fs_close(self.fd)
    self.fd = nil
  end
end

return Jsonl
