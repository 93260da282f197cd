-- The filter on what a viewer sends to the desktop, in RFB (RFC 6143). It passes whole messages of the
-- few kinds that it knows, so the server can never take a watcher's bytes for keys.
local tables = require("hh.util.tables")

local VERSION, NO_SECURITY, SHARED = "RFB 003.008\n", "\1", "\1"
local KEY = 4 -- the type of its message
local MOST_ENCODINGS, MOST_HELD, FENCE_BYTES, CUT_TEXT_BYTES = 256, 32, 64, 1024 * 1024

-- The last three bytes of each are padding. Servers have had faults in handling rarer formats.
local PIXEL_FORMATS = {}
for _, shifts in ipairs({ "\0\8\16", "\16\8\0" }) do
  PIXEL_FORMATS["\32\24\0\1\0\255\0\255\0\255" .. shifts] = true
end

-- Those that change only what the server sends, and the two that add the messages 150 and 248. Left out are
-- those that add other messages or change one's length: extended keys, mouse buttons, clipboard, and power.
local ENCODINGS = tables.set({ 0, 1, 2, 5, 7, 16, -223, -224, -239, -307, -312, -313 })
ENCODINGS[0x574d5664] = true -- a cursor with an alpha channel
for level = 0, 9 do
  ENCODINGS[-32 + level], ENCODINGS[-256 + level] = true, true -- JPEG quality, and compression
end

---@class hh.RfbFilter
---@field private may_type fun(): boolean asked for each key and each move of the pointer
---@field private has_key? fun(keysym: integer): boolean whether the server can take that key now
---@field is_waiting? boolean `feed` has stopped before a key that it cannot, and goes on from there when called again
---@field private buffer string the start of a message
---@field private skip integer bytes still to come of one that is dropped
---@field private stage integer steps of the handshake that are done
---@field private keys table<string, true> those that are down, as keysyms
---@field private pressed? string where the pointer is, while a button is down
local Filter = {}
Filter.__index = Filter

---@param may_type fun(): boolean
---@param has_key? fun(keysym: integer): boolean
---@return hh.RfbFilter
function Filter.new(may_type, has_key)
  return setmetatable({ may_type = may_type, has_key = has_key, buffer = "", skip = 0, stage = 0, keys = {} }, Filter)
end

---@class hh.RfbKind
---@field size integer of its fixed part
---@field more? fun(head: string): integer? bytes that follow; nil for too many
---@field pass? fun(message: string, filter: hh.RfbFilter): string? what to send, or nil to refuse; else it is dropped

---@param message string
---@return string
local function unchanged(message)
  return message
end

---@param wanted string
---@return hh.RfbKind
local function exactly(wanted)
  return {
    size = #wanted,
    pass = function(message)
      return message == wanted and message or nil
    end,
  }
end

---@param format string
---@param at integer
---@param most integer
---@param each integer bytes
---@return fun(head: string): integer?
local function counted(format, at, most, each)
  return function(head)
    local count = format:unpack(head, at)
    return count <= most and count * each or nil
  end
end

---@package
---@param message string
---@return string
function Filter:key(message)
  local key, down = message:sub(5), message:byte(2) ~= 0 or nil
  if not self.may_type() or down and not self.keys[key] and tables.size(self.keys) >= MOST_HELD then
    return ""
  end
  self.keys[key] = down
  return message
end

---@package
---@param message string
---@return string
function Filter:pointer(message)
  if not self.may_type() then
    return ""
  end
  local buttons, place = message:byte(2) & 0x7f, message:sub(3) -- to some servers the last bit means a longer message
  self.pressed = buttons ~= 0 and place or nil
  return "\5" .. string.char(buttons) .. place
end

---@type hh.RfbKind[]
local HANDSHAKE = {
  exactly(VERSION),
  exactly(NO_SECURITY),
  {
    size = 1,
    pass = function()
      return SHARED -- nobody sends the others away
    end,
  },
}

---@type table<integer, hh.RfbKind> by the first byte
local MESSAGES = {
  [0] = {
    size = 20,
    pass = function(message)
      return PIXEL_FORMATS[message:sub(5, 17)] and message or nil
    end,
  },
  [2] = {
    size = 4,
    more = counted(">I2", 3, MOST_ENCODINGS, 4),
    pass = function(message)
      local kept = message:sub(5):gsub("....", function(number)
        return not ENCODINGS[(">i4"):unpack(number)] and "" or nil
      end)
      return (">BxI2"):pack(2, #kept // 4) .. kept
    end,
  },
  [3] = { size = 10, pass = unchanged }, -- asks for an update
  [KEY] = {
    size = 8,
    pass = function(message, filter)
      return filter:key(message)
    end,
  },
  [5] = {
    size = 6,
    pass = function(message, filter)
      return filter:pointer(message)
    end,
  },
  [6] = { size = 8, more = counted(">I4", 5, CUT_TEXT_BYTES, 1) }, -- the viewer's clipboard
  [150] = { size = 10, pass = unchanged }, -- asks for every update
  [248] = { size = 9, more = counted("B", 9, FENCE_BYTES, 1), pass = unchanged }, -- a fence, which paces updates
  [251] = { size = 8, more = counted("B", 7, 255, 16) }, -- asks for another size
}

---@param bytes string from the viewer, in any pieces
---@return string passed for the server
---@return string? problem after which the connection must end
function Filter:feed(bytes)
  local buffer, at, passed = self.buffer .. bytes, 1 + self.skip, {}
  self.is_waiting = nil
  while at <= #buffer do
    local kind = HANDSHAKE[self.stage + 1] or MESSAGES[buffer:byte(at)]
    if not kind then
      return table.concat(passed), ("a message of type %d"):format(buffer:byte(at))
    elseif at + kind.size - 1 > #buffer then
      break
    end
    local more = not kind.more and 0 or kind.more(buffer:sub(at, at + kind.size - 1))
    if not more then
      return table.concat(passed), "a message that is too long"
    end
    local last = at + kind.size + more - 1
    if kind.pass then
      if last > #buffer then
        break
      end
      if kind == MESSAGES[KEY] and self.has_key and buffer:byte(at + 1) ~= 0 and self.may_type() then
        self.is_waiting = not self.has_key(((">I4"):unpack(buffer, at + 4)))
        if self.is_waiting then
          break
        end
      end
      local message = kind.pass(buffer:sub(at, last), self)
      if not message then
        return table.concat(passed), "a version, a kind of security or a pixel format that is not offered"
      end
      passed[#passed + 1] = message
    end
    at, self.stage = last + 1, math.min(self.stage + 1, #HANDSHAKE)
  end
  self.buffer, self.skip = buffer:sub(at), math.max(at - 1 - #buffer, 0)
  return table.concat(passed)
end

---Lets go of whatever the viewer holds down, which would otherwise repeat for ever.
---@return string messages for the server
function Filter:release()
  local messages = tables.map(tables.keys(self.keys), function(key)
    return "\4\0\0\0" .. key
  end)
  messages[#messages + 1] = self.pressed and "\5\0" .. self.pressed
  self.keys, self.pressed = {}, nil
  return table.concat(messages)
end

return Filter
