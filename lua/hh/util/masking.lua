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

---Masks what is left of a secret beside the mark of `text.brief` or `text.shorten`.
---@param bytes string
---@param secrets string[]
---@param shortest integer bytes; a smaller rest is as likely to be ordinary text
---@return string
function masking.cut(bytes, secrets, shortest)
  if not bytes:find("…", 1, true) then
    return bytes
  end
  for _, secret in ipairs(secrets) do
    local has_start = bytes:find(secret:sub(1, shortest), 1, true)
    local has_end = bytes:find(secret:sub(-shortest), 1, true)
    for size = (has_start or has_end) and #secret - 1 or 0, shortest, -1 do
      local start, ending = secret:sub(1, size), secret:sub(-size)
      bytes = masking.whole(bytes, { start .. "…" }, MASK .. "…")
      bytes = masking.whole(bytes, { start .. "\n[…" }, MASK .. "\n[…")
      bytes = masking.whole(bytes, { "…]\n" .. ending }, "…]\n" .. MASK)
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
