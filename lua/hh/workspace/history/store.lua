-- The contents of files, by digest, in one file on the host. Nothing in the sandbox can write to it, root
-- included, and no snapshot holds it. The file has no name, so not even a crash leaves it behind.
local fs = require("hh.util.fs")
local paths = require("hh.util.paths")
local sys = require("hh.core.sys")
local turns = require("hh.async.turns")
local uv = require("luv")

local SIZE_BITS = 26 -- a place is an offset and a size in one integer
local SIZE_MASK = (1 << SIZE_BITS) - 1

---@class hh.ContentStore
---@field size integer bytes in use, gaps included
---@field count integer of contents
---@field private places table<string, integer> by digest
---@field private fd? integer
local Store = {}
Store.__index = Store

---@return hh.ContentStore
function Store.new()
  return setmetatable({ size = 0, count = 0, places = {} }, Store)
end

---@private
---@param bytes string
---@param offset integer
---@return string? problem
function Store:write(bytes, offset)
  local written, problem
  if not self.fd then
    fs.mkdir(paths.cache())
    local fd, name = uv.fs_mkstemp(paths.cache("checkpoints-XXXXXX"))
    self.fd, problem = fd, name
    if fd then
      uv.fs_unlink(name --[[@as string]])
    end
  end
  if self.fd then
    written, problem = uv.fs_write(self.fd, bytes, offset)
  end
  if written ~= #bytes then
    return ("cannot write in %s (%s)"):format(paths.cache(), problem or "the disk is full")
  end
end

---@param bytes string
---@return string? digest
---@return string? problem
function Store:put(bytes)
  local digest = sys.sha256(bytes)
  if not self.places[digest] then
    local problem = self:write(bytes, self.size)
    if problem then
      return nil, problem
    end
    self.places[digest], self.size = self.size << SIZE_BITS | #bytes, self.size + #bytes
    self.count = self.count + 1
  end
  return digest
end

---@param digest string
---@return string
function Store:get(digest)
  local place = self.places[digest]
  local bytes = assert(uv.fs_read(assert(self.fd), place & SIZE_MASK, place >> SIZE_BITS)) --[[@as string]]
  assert(sys.sha256(bytes) == digest, "the store of checkpoints is damaged")
  return bytes
end

---@param digest string
---@return integer bytes
function Store:size_of(digest)
  return self.places[digest] & SIZE_MASK
end

---Drops all other contents, which leave gaps in the file.
---@param wanted table<string, true> digests
function Store:keep_only(wanted)
  local in_turn = turns()
  ---@param digest string
  local function sift(digest)
    if not wanted[digest] then
      self.places[digest], self.count = nil, self.count - 1
    end
  end
  for digest in pairs(self.places) do
    in_turn(sift, digest)
  end
end

function Store:close_gaps()
  local places, digests, offset, in_turn = {}, {}, 0, turns()
  for digest, place in pairs(self.places) do
    places[#places + 1], digests[place] = place, digest
  end
  table.sort(places)
  ---@param place integer
  local function move(place)
    local digest, size = digests[place], place & SIZE_MASK
    if place >> SIZE_BITS ~= offset then
      assert(uv.fs_write(self.fd, self:get(digest), offset))
      self.places[digest] = offset << SIZE_BITS | size
    end
    offset = offset + size
  end
  for _, place in ipairs(places) do
    in_turn(move, place)
  end
  self.size = offset
  uv.fs_ftruncate(self.fd, offset)
end

function Store:close()
  if self.fd then
    uv.fs_close(self.fd)
    self.fd = nil
  end
end

return Store
