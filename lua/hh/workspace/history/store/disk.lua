-- A file that only grows, starts with its format's name and version, and is rewritten by replacing it.
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local paths = require("hh.util.paths")
local sys = require("hh.core.sys")
local uv = require("luv")

---@class hh.DiskFile
---@field size integer where the next bytes go
---@field path? string none for one that has no name, and so goes when hh does
---@field private fd integer
---@field private unsynced? boolean
local Disk = {}
Disk.__index = Disk

---@param path string? nil for a file without a name
---@param header string
---@param read_only? boolean
---@return hh.DiskFile?
---@return string? problem
function Disk.open(path, header, read_only)
  local folder = path and paths.parent(path) or paths.cache()
  fs.mkdir(folder)
  local fd, said
  if path then
    fd, said = uv.fs_open(path, read_only and "r" or uv.constants.O_RDWR | uv.constants.O_CREAT, fs.PRIVATE_FILE)
  else
    fd, said = uv.fs_mkstemp(paths.cache("checkpoints-XXXXXX"))
    if fd then
      uv.fs_unlink(said --[[@as string]])
    end
  end
  if not fd then
    return nil, ("cannot write in %s (%s)"):format(folder, said)
  end
  local self = setmetatable({ fd = fd, path = path, size = assert(uv.fs_fstat(fd)).size }, Disk)
  local problem
  if self.size < #header then
    self.size = 0
    problem = self:append(header)
  elseif self:read(0, #header) ~= header then
    problem = ("%s is in a format that this hh does not know; a newer one may have written it"):format(path)
  end
  if problem then
    self:close()
    return nil, problem
  end
  return self
end

---@param offset integer
---@param count integer
---@return string bytes fewer at the end
function Disk:read(offset, count)
  return count > 0 and uv.fs_read(self.fd, count, offset) --[[@as string?]] or ""
end

---@param bytes string
---@return string? problem
function Disk:append(bytes)
  local written, problem = uv.fs_write(self.fd, bytes, self.size)
  if written ~= #bytes then
    self:cut(self.size)
    local folder = self.path and paths.parent(self.path) or paths.cache()
    return ("cannot write in %s (%s)"):format(folder, problem or "the disk is full")
  end
  self.size, self.unsynced = self.size + #bytes, true
end

---@param size integer
function Disk:cut(size)
  self.size = size
  uv.fs_ftruncate(self.fd, size)
end

---Waits until the disk has all that was written.
function Disk:sync()
  if self.unsynced and self.path then
    self.unsynced = nil
    fiber.shield(fiber.wait, function(wake)
      uv.fs_fdatasync(self.fd, wake)
    end)
  end
end

---Makes this file's successor, and closes this one. If `fill` fails, this one stays as it is.
---@param header string
---@param fill fun(new: hh.DiskFile): string?
---@return hh.DiskFile?
---@return string? problem
function Disk:replace(header, fill)
  local draft, is_done = self.path and self.path .. ".new", false
  if draft then
    uv.fs_unlink(draft)
  end
  local new, problem = Disk.open(draft, header)
  if not new then
    return nil, problem
  end
  local _ <close> = fiber.defer(function()
    local unused = is_done and self or new
    unused:close()
    if draft then
      uv.fs_unlink(draft)
    end
  end)
  problem = fill(new)
  if draft and not problem then
    new:sync()
    problem = select(2, uv.fs_rename(draft, self.path))
  end
  is_done, new.path = not problem, self.path
  return is_done and new or nil, problem
end

---@return hh.DiskFile? another handle on the same bytes, which outlives this one
function Disk:share()
  local fd = sys.dup(self.fd)
  return fd and setmetatable({ fd = fd, size = self.size }, Disk)
end

function Disk:close()
  uv.fs_close(self.fd)
end

return Disk
