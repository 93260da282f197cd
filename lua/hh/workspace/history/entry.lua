-- What is known of one name in the workspace. A workspace has very many, so each is kept as one
-- string: the helper's record, then the digest of its content or the reason why it has none.
local FORMAT = "<I4I4I4I4i8i8i8i8"
local TYPE_BITS, DIGEST_BYTES = 0xf000, 32
local KINDS = { [0x8000] = "file", [0xa000] = "link", [0x4000] = "folder" }

---Why something is not covered.
---@alias hh.Gap "ignored"|"large"|"git"|"special"|"deep"|"unreadable"|"older"

---@class hh.FileEntry
---@field kind "file"|"link"|"folder"|"special"
---@field mode integer with the bits of its kind
---@field uid integer
---@field gid integer
---@field size integer
---@field stamp integer changes whenever it does
---@field inode integer
---@field born integer nanoseconds on the sandbox's clock; 0 if its file system does not say
---@field fresh boolean it changed so lately that it could change again and keep its stamp
---@field public private boolean not every member could read it
---@field content? string its digest in the store
---@field gap? hh.Gap

local entry = { RECORD_BYTES = FORMAT:packsize(), FRESH = 1, PRIVATE = 2 }

---@param packed string?
---@return hh.FileEntry?
function entry.unpack(packed)
  if not packed then
    return nil
  end
  local mode, uid, gid, flags, size, stamp, inode, born, at = FORMAT:unpack(packed)
  local rest = packed:sub(at)
  return {
    kind = KINDS[mode & TYPE_BITS] or "special",
    mode = mode,
    uid = uid,
    gid = gid,
    size = size,
    stamp = stamp,
    inode = inode,
    born = born,
    fresh = flags & entry.FRESH ~= 0,
    private = flags & entry.PRIVATE ~= 0,
    content = #rest == DIGEST_BYTES and rest or nil,
    gap = #rest ~= DIGEST_BYTES and rest ~= "" and rest or nil,
  }
end

---@param packed string
---@return string? digest
function entry.content(packed)
  return #packed == entry.RECORD_BYTES + DIGEST_BYTES and packed:sub(-DIGEST_BYTES) or nil
end

---Whether two entries would read the same to a person. Times and owners do not count.
---@param a hh.FileEntry?
---@param b hh.FileEntry?
---@return boolean
function entry.same(a, b)
  if not (a and b) then
    return a == b
  elseif a.gap or b.gap then
    return a.stamp == b.stamp
  end
  return a.mode == b.mode and a.content == b.content
end

return entry
