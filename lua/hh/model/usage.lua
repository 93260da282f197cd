-- The tokens of one model call: what its server reports, or else an estimate from its size.
local BYTES_A_TOKEN = 4
local IMAGE_TOKENS = 1500 -- about what providers charge for one, whatever its bytes
local IMAGE_BYTES = 256 -- of base64, at the least
local MOST_TOKENS = 1 << 31

---@class hh.Count
---@field input integer
---@field output integer
---@field estimated boolean

---@class hh.Usage
---@field refused? boolean the server did no work, so nothing is estimated
---@field prompt integer tokens in the request, by its size
---@field private input? integer
---@field private output? integer
---@field private cached? integer
---@field private cache_write? integer
---@field private unreported integer bytes of the reply since its output was last reported
local Usage = {}
Usage.__index = Usage

---@param body string a request
---@return integer tokens
function Usage.estimate(body)
  local bytes, images = #body, 0
  for _, opening in ipairs({ ";base64,", '"data":"' }) do -- of an image, for OpenAI and for Anthropic
    local _, from = body:find(opening, 1, true)
    while from do
      local stop = body:find('"', from + 1, true) or #body
      if stop - from > IMAGE_BYTES and not body:sub(from + 1, from + IMAGE_BYTES):find("[^%w+/]") then
        bytes, images = bytes - (stop - from), images + 1
      end
      _, from = body:find(opening, stop, true)
    end
  end
  return math.ceil(bytes / BYTES_A_TOKEN) + images * IMAGE_TOKENS
end

---@param prompt integer an estimate
---@return hh.Usage
function Usage.new(prompt)
  return setmetatable({ prompt = prompt, unreported = 0 }, Usage)
end

---@param value any from outside
---@return integer? tokens if it can be a count. Some servers report 0 in place of nothing.
function Usage.valid(value)
  local number = type(value) == "number" and math.tointeger(value)
  return number and number > 0 and math.min(number, MOST_TOKENS) or nil
end

---@param event hh.ModelEvent
---@return integer bytes of the reply that it carries
function Usage.size(event)
  local size = 0
  for _, field in ipairs({ "text", "thinking", "call" }) do
    size = size + (type(event[field]) == "string" and #event[field] or 0)
  end
  return size
end

---@param event hh.ModelEvent
function Usage:see(event)
  local output = Usage.valid(event.output)
  if output then
    self.output, self.unreported = output, 0
  else
    self.unreported = self.unreported + Usage.size(event)
  end
  for _, field in ipairs({ "input", "cached", "cache_write" }) do
    self[field] = Usage.valid(event[field]) or self[field]
  end
end

---@return hh.Count so far
function Usage:count()
  local guessed = not (self.input or self.refused)
  return {
    input = guessed and self.prompt or self.input or 0,
    output = (self.output or 0) + math.ceil(self.unreported / BYTES_A_TOKEN),
    estimated = guessed or self.unreported > 0,
  }
end

---@param price hh.Price
---@return number dollars so far
function Usage:cost(price)
  local count = self:count()
  local cached = math.min(self.cached or 0, count.input)
  local written = math.min(self.cache_write or 0, count.input - cached)
  local input = (count.input - cached - written) * price.input
    + cached * (price.cached or price.input)
    + written * (price.cache_write or price.input)
  return (input + count.output * price.output) / 1e6
end

return Usage
