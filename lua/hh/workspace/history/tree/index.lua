-- Reads git's index (gitformat-index(5), versions 2 to 4). It comes from the sandbox, so no git on the host sees it.
local fiber = require("hh.async.fiber")

local HEADER_BYTES, MODE_AT, ID_AT, PATH_BYTES = 12, 24, 40, 4096
local EXTENDED, STAGE = 0x4000, 0x3000

---@param bytes string
---@param at integer
---@return integer? how many bytes of the last path to drop
---@return integer after
local function read_offset(bytes, at)
  local value = -1
  for index = at, math.min(at + 2, #bytes) do
    value = (value + 1) << 7 | bytes:byte(index) & 0x7f
    if bytes:byte(index) < 0x80 then
      return value, index + 1
    end
  end
  return nil, at
end

---Calls `visit` for each entry, as far as the index makes sense.
---@param bytes string
---@param id_bytes integer 20, or 32 with SHA-256
---@param visit fun(path: string, staged: string) the second is its mode, object and stage
return function(bytes, id_bytes, visit)
  if #bytes < HEADER_BYTES or bytes:sub(1, 4) ~= "DIRC" then
    return
  end
  local version, count, at = string.unpack(">I4I4", bytes, 5)
  local path, share = "", fiber.sharing()
  for _ = 1, count do
    local flags_at = at + ID_AT + id_bytes
    if flags_at + 2 > #bytes then
      return
    end
    local flags, start = string.unpack(">I2", bytes, flags_at)
    local dropped = #path ---@type integer?
    start = start + (flags & EXTENDED ~= 0 and 2 or 0)
    if version == 4 then
      dropped, start = read_offset(bytes, start)
    end
    local stop = bytes:find("\0", start, true)
    if not (stop and dropped) or dropped > #path or #path - dropped + stop - start > PATH_BYTES then
      return
    end
    path = path:sub(1, #path - dropped) .. bytes:sub(start, stop - 1)
    visit(path, bytes:sub(at + MODE_AT, at + MODE_AT + 3) .. bytes:sub(at + ID_AT, flags_at - 1) .. (flags & STAGE))
    at = version == 4 and stop + 1 or at + ((stop - at + 8) & ~7)
    share()
  end
end
