-- What is known of one name in the workspace. A workspace has very many, so each is kept as one
-- string: the helper's record, then the digest of its content or the reason why it has none.
local tables = require("hh.util.tables")

local FORMAT = "<I4I4I4I4i8i8i8i8"
local TYPE_BITS, DIGEST_BYTES = 0xf000, 32
local KINDS = { [0x8000] = "file", [0xa000] = "link", [0x4000] = "folder" }

---Why something is not covered.
---@alias hh.Gap "ignored"|"large"|"passing"|"special"|"deep"|"unreadable"|"older"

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
---@field content? string its digest in the store; several in a row for a file that is kept in parts
---@field packed string
---@field gap? hh.Gap

local entry = { RECORD_BYTES = FORMAT:packsize(), FRESH = 1, PRIVATE = 2, LINKED = 4, LARGE_BYTES = 10 * 1024 * 1024 }

---@param packed string|false|nil
---@return hh.FileEntry?
function entry.unpack(packed)
  if not packed then
    return nil
  end
  local mode, uid, gid, flags, size, stamp, inode, born, at = FORMAT:unpack(packed)
  local content = entry.content(packed)
  return {
    packed = packed,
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
    content = content,
    gap = not content and at <= #packed and packed:sub(at) or nil,
  }
end

---@param packed string?
---@return string? kind
function entry.kind(packed)
  return packed and (KINDS[string.unpack("<I4", packed) & TYPE_BITS] or "special")
end

---@param packed string|false|nil
---@return string? digest
function entry.content(packed)
  local size = #(packed or "") - entry.RECORD_BYTES
  return packed and size > 0 and size % DIGEST_BYTES == 0 and packed:sub(-size) or nil
end

---@param packed string
---@return boolean whether the file has another name too
function entry.is_linked(packed)
  return select(4, FORMAT:unpack(packed)) & entry.LINKED ~= 0
end

---An entry that is like another, as a merge makes it.
---@param model hh.FileEntry?
---@param changed { mode?: integer, uid?: integer, gid?: integer, content?: string, private?: boolean }
---@return hh.FileEntry
function entry.like(model, changed)
  local new = tables.merge({ uid = 0, gid = 0, content = "" }, model, changed)
  local flags = (model and model.private or changed.private) and entry.PRIVATE or 0
  return assert(entry.unpack(FORMAT:pack(new.mode, new.uid, new.gid, flags, 0, 0, 0, 0) .. new.content))
end

---@param found hh.FileEntry?
---@return boolean
function entry.is_folder(found)
  return found ~= nil and found.kind == "folder"
end

---@param found hh.FileEntry?
---@return string|false
function entry.pack(found)
  return found and found.packed or false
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

---The same, whatever their permissions, which a copy of the workspace may have changed.
---@param a hh.FileEntry?
---@param b hh.FileEntry?
---@return boolean
function entry.same_content(a, b)
  return entry.same(a, b)
    or a ~= nil and b ~= nil and not (a.gap or b.gap) and a.kind == b.kind and a.content == b.content
end

---`same` for two that are packed.
---@param a string|false|nil
---@param b string|false|nil
---@return boolean
function entry.same_packed(a, b)
  if not (a and b) then
    return not (a or b)
  end
  return a == b or entry.same(entry.unpack(a), entry.unpack(b))
end

return entry
