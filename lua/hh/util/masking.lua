-- Takes known secrets out of text.
local MASK = "[secret]"

local masking = {}

---@param bytes string
---@param secrets string[] where one holds another, the longer first
---@param mask? string what stands in their place
---@return string
function masking.whole(bytes, secrets, mask)
  for _, secret in ipairs(secrets) do
    if bytes:find(secret, 1, true) then
      bytes = bytes:gsub(secret:gsub("%p", "%%%0"), mask or MASK)
    end
  end
  return bytes
end

---For text that comes in pieces.
---@param bytes string
---@param secrets string[]
---@return string masked
---@return string held its end, if that may be the start of a secret; it goes before the next piece
function masking.piece(bytes, secrets)
  bytes = masking.whole(bytes, secrets)
  local cut = #bytes + 1
  for _, secret in ipairs(secrets) do
    local first = secret:sub(1, 1)
    local at = bytes:find(first, math.max(#bytes - #secret + 2, 1), true)
    while at and bytes:sub(at) ~= secret:sub(1, #bytes - at + 1) do
      at = bytes:find(first, at + 1, true)
    end
    cut = math.min(cut, at or cut)
  end
  return bytes:sub(1, cut - 1), bytes:sub(cut)
end

return masking
