-- Takes known secrets out of text.
local MASK = "[secret]"

local masking = {}

---Finds every place first, so that a secret which overlaps another leaves no piece behind.
---@param bytes string
---@param secrets string[]
---@param mask? string what stands in their place
---@return string
function masking.whole(bytes, secrets, mask)
  local spans = {}
  for _, secret in ipairs(secrets) do
    local first, last = bytes:find(secret, 1, true)
    while first and secret ~= "" do
      table.insert(spans, { first, last })
      first, last = bytes:find(secret, first + 1, true)
    end
  end
  table.sort(spans, function(a, b)
    return a[1] < b[1]
  end)
  local parts, from = {}, 1
  for _, span in ipairs(spans) do
    if span[1] >= from then
      table.insert(parts, bytes:sub(from, span[1] - 1) .. (mask or MASK))
    end
    from = math.max(from, span[2] + 1)
  end
  return parts[1] and table.concat(parts) .. bytes:sub(from) or bytes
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
