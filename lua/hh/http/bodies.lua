-- The bodies of HTTP/1.1 messages, piece by piece, without their framing.
local lpeg = require("lpeg")

local CHUNK_LINE_LIMIT = 8 * 1024
local TRAILER_LIMIT = 100
local CUT_SHORT = "the body was cut short"

local bodies = {}

local hex = lpeg.R("09", "af", "AF")
local printable = lpeg.R(" ~", "\128\255") + "\t"
local SIZE = lpeg.C(hex * hex ^ -14) * lpeg.S(" \t") ^ 0 * (";" * printable ^ 0) ^ -1 * -1

---Gives the next piece, or nil at the end, with a message if that was not a clean one.
---@alias hh.HttpBody fun(): string?, string?

---@param stream hh.Stream
---@param left integer bytes
---@return hh.HttpBody
function bodies.counted(stream, left)
  return function()
    if left == 0 then
      return nil
    end
    local piece, problem = stream:some(left)
    left = left - #(piece or "")
    return piece, not piece and (problem or CUT_SHORT) or nil
  end
end

---Decodes all that has arrived in one pass, so that tiny chunks cost no more than their bytes.
---@param stream hh.Stream
---@return hh.HttpBody
local function chunked(stream)
  local state, left, trailers, held = "size", 0, 0, ""

  ---@param line string
  ---@return boolean ok
  local function take(line)
    if state == "size" then
      local digits = SIZE:match(line)
      left = digits and tonumber(digits, 16) or 0
      state = left > 0 and "break" or "trailer"
      return digits ~= nil
    elseif state == "break" then
      state = "size"
      return line == ""
    end
    state, trailers = line == "" and "done" or state, trailers + 1
    return trailers <= TRAILER_LIMIT and not line:find("[\r\n]")
  end

  return function()
    local pieces = {}
    while state ~= "done" and not pieces[1] do
      local bytes, problem = stream:read()
      if not bytes then
        return nil, problem or CUT_SHORT
      end
      local buffer, at = held .. bytes, 1
      while at <= #buffer and state ~= "done" do
        if left > 0 then
          local piece = buffer:sub(at, at + left - 1)
          pieces[#pieces + 1], at, left = piece, at + #piece, left - #piece
        else
          local stop = buffer:find("\n", at, true)
          if (stop or #buffer) - at > CHUNK_LINE_LIMIT then
            return nil, "a chunk's first line is too long"
          elseif not stop then
            break
          elseif stop == at or buffer:byte(stop - 1) ~= 13 or not take(buffer:sub(at, stop - 2)) then
            return nil, "a chunk is malformed"
          end
          at = stop + 1
        end
      end
      held = buffer:sub(at)
      if state == "done" then
        stream:unread(held)
      end
    end
    return pieces[2] and table.concat(pieces) or pieces[1]
  end
end

---@param stream hh.Stream
---@param head hh.HttpHead
---@return hh.HttpBody
function bodies.body(stream, head)
  if head.framing == "chunked" then
    return chunked(stream)
  elseif head.framing == "close" then
    return function()
      return stream:read()
    end
  end
  return bodies.counted(stream, head.framing --[[@as integer]])
end

---Frames one chunk; "" makes the last.
---@param bytes string
---@return string
function bodies.chunk(bytes)
  return ("%x\r\n"):format(#bytes) .. bytes .. "\r\n"
end

return bodies
