-- Images for a model, as the content blocks that both MCP and ACP use.
local sys = require("hh.core.sys")
local text = require("hh.util.text")

local SIGNATURES = {
  ["image/png"] = "^\137PNG\r\n",
  ["image/jpeg"] = "^\255\216\255",
  ["image/gif"] = "^GIF8[79]a",
  ["image/webp"] = "^RIFF....WEBP",
}
local ENDINGS = { "%.png$", "%.jpe?g$", "%.gif$", "%.webp$" }

---@class hh.Image
---@field type "image"
---@field mimeType string
---@field data string in base64

local images = {}

images.BYTES = 3840 * 1024 -- 5 MiB in base64, above which Anthropic refuses the whole request
images.TOO_LARGE = ("an image may be %s at most"):format(text.size(images.BYTES))

---Goes by the bytes, since a provider refuses a request in which the stated type is wrong.
---@param bytes string
---@return hh.Image?
---@return string? problem
function images.block(bytes)
  if #bytes > images.BYTES then
    return nil, images.TOO_LARGE
  end
  for kind, signature in pairs(SIGNATURES) do
    if bytes:find(signature) then
      return { type = "image", mimeType = kind, data = sys.base64(bytes) }
    end
  end
  return nil, "an image must be a PNG, JPEG, GIF or WebP"
end

---@param path string
---@return boolean whether it is named like one
function images.is_named(path)
  return text.fits(path:lower(), ENDINGS)
end

return images
