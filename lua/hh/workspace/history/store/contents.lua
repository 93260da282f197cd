-- The contents of files, by digest, in one file on the host. Nothing in the sandbox can write to it, root included,
-- and no snapshot holds it. Each content follows its size and its digest, so the file is its own index.
local Disk = require("hh.workspace.history.store.disk")
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local sys = require("hh.core.sys")
local uv = require("luv")

local HEADER, ITEM, ITEM_BYTES, DIGEST_BYTES = "hh contents 1\n", "<I4c32", 36, 32
local SIZE_BITS = 26 -- a place is an offset and a size in one integer
local SIZE_MASK = (1 << SIZE_BITS) - 1

---@class hh.ContentStore
---@field size integer bytes in its file
---@field count integer of contents there
---@field private places table<string, integer> by digest
---@field private file? hh.DiskFile
---@field private under? hh.ContentStore a parent's as it was at the fork, which is only read
local Store = {}
Store.__index = Store

---@return hh.ContentStore one whose file has no name
function Store.new()
  return setmetatable({ size = 0, count = 0, places = {} }, Store)
end

---@package
---@param path string
---@param read_only? boolean
---@return string? problem
function Store:read(path, read_only)
  local file, problem = Disk.open(path, HEADER, read_only)
  if not file then
    return problem
  end
  self.file = file
  local at, share = #HEADER, fiber.sharing()
  while at + ITEM_BYTES <= file.size do
    local size, digest = ITEM:unpack(file:read(at, ITEM_BYTES))
    if size > SIZE_MASK or at + ITEM_BYTES + size > file.size then
      break -- hh died while it wrote this one
    end
    self.places[digest], self.count, at = at + ITEM_BYTES << SIZE_BITS | size, self.count + 1, at + ITEM_BYTES + size
    share()
  end
  if not read_only then
    file:cut(at)
  end
  self.size = at
end

---Makes a new store the one that is kept in a folder.
---@param folder string
---@return string? problem
function Store:open(folder)
  self.under = fs.exists(folder .. "/parent") and Store.new() or nil
  return self:read(folder .. "/contents") or self.under and self.under:read(folder .. "/parent", true)
end

---Lets this store read all that another has now, and copies none of it. Where that fails, it does without.
---@param parent hh.ContentStore
---@param folder? string this one's
function Store:inherit(parent, folder)
  local file = not self.under and parent.file
  if file and (not folder or file.path and uv.fs_link(file.path, folder .. "/parent")) then
    local under, share = Store.new(), fiber.sharing()
    under.file = file:share()
    self.under = under.file and under
    for digest, place in pairs(parent.places) do
      under.places[digest] = place
      share()
    end
  end
end

---@private
---@param digest string
---@return integer? place
---@return hh.DiskFile?
function Store:find(digest)
  if self.places[digest] then
    return self.places[digest], self.file
  elseif self.under then
    return self.under:find(digest)
  end
end

---@param content string
---@return fun(): string? digests of its parts
function Store.digests(content)
  local at = 0
  return function()
    at = at + DIGEST_BYTES
    return at <= #content and content:sub(at - DIGEST_BYTES + 1, at) or nil
  end
end

---@param content string
---@return boolean
function Store:has(content)
  for digest in Store.digests(content) do
    if not self:find(digest) then
      return false
    end
  end
  return true
end

---@param bytes string
---@return string? digest
---@return string? problem
function Store:put(bytes)
  local digest, problem = sys.sha256(bytes), nil
  if self:find(digest) then
    return digest
  elseif not self.file then
    self.file, problem = Disk.open(nil, HEADER)
  end
  problem = problem or self.file:append(ITEM:pack(#bytes, digest) .. bytes)
  if problem then
    return nil, problem
  end
  self.size, self.count = self.file.size, self.count + 1
  self.places[digest] = self.size - #bytes << SIZE_BITS | #bytes
  return digest
end

---@param content string
---@return fun(): string? bytes of each part in turn
function Store:parts(content)
  local next_digest = Store.digests(content)
  return function()
    local digest = next_digest()
    if digest then
      local place, file = self:find(digest)
      local bytes = place and file and file:read(place >> SIZE_BITS, place & SIZE_MASK)
      assert(bytes and sys.sha256(bytes) == digest, "the store of checkpoints is damaged")
      return bytes
    end
  end
end

---@param content string
---@return string
function Store:get(content)
  local parts = {}
  for part in self:parts(content) do
    parts[#parts + 1] = part
  end
  return table.concat(parts)
end

---@param content string
---@return integer bytes
function Store:size_of(content)
  local size = 0
  for digest in Store.digests(content) do
    size = size + (self:find(digest) & SIZE_MASK)
  end
  return size
end

---@param digest string
---@return integer bytes that it takes in this store's own file
function Store:cost_of(digest)
  return self.places[digest] and (self.places[digest] & SIZE_MASK) + ITEM_BYTES or 0
end

---Drops all other contents.
---@param wanted table<string, true> digests
---@return string? problem
function Store:keep_only(wanted)
  local old, places, count, share = assert(self.file), {}, 0, fiber.sharing()
  local new, problem = old:replace(HEADER, function(file)
    for digest in pairs(wanted) do
      local place = self.places[digest]
      if place then
        local size = place & SIZE_MASK
        local failure = file:append(old:read((place >> SIZE_BITS) - ITEM_BYTES, size + ITEM_BYTES))
        if failure then
          return failure
        end
        places[digest], count = file.size - size << SIZE_BITS | size, count + 1
      end
      share()
    end
  end)
  if new then
    self.file, self.places, self.count, self.size = new, places, count, new.size
  end
  return problem
end

function Store:sync()
  if self.file then
    self.file:sync()
  end
end

function Store:close()
  if self.file then
    self.file:close()
  end
  if self.under then
    self.under:close()
  end
  self.file, self.under = nil, nil
end

return Store
