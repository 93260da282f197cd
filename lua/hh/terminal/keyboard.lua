-- Whose turn it is to type in one terminal. Whoever begins a line keeps the keyboard until they end
-- it, or pause for long, so that two people's keys do not mix.
local fiber = require("hh.async.fiber")

local HOLD_SECONDS = 10
local BURST_SECONDS = 1 -- the rest of a line whose start was dropped must not get in either
local ENDS_LINE = { [3] = true, [4] = true, [10] = true, [13] = true }

---@class hh.Keyboard
---@field holder? hh.Client
---@field private held_until number
---@field private dropped table<hh.Client, { at: number, holder: string }>
local Keyboard = {}
Keyboard.__index = Keyboard

---@return hh.Keyboard
function Keyboard.new()
  return setmetatable({ held_until = 0, dropped = setmetatable({}, { __mode = "k" }) }, Keyboard)
end

---Whether a viewer's terminal sent these bytes by itself: a change of focus, or the mouse passing over.
---@param bytes string
---@return boolean
function Keyboard.is_passive(bytes)
  return bytes == "\27[I" or bytes == "\27[O" or bytes:find("^\27%[<35;") ~= nil
end

---@param client hh.Client
---@return hh.Client? holder someone else, who is in the middle of a line
function Keyboard:other_holder(client)
  local holder = self.holder
  if holder and holder.member ~= client.member and not holder.closed and fiber.now() < self.held_until then
    return holder
  end
end

---Whether these keys must be dropped. Ctrl-C never is.
---@param client hh.Client
---@param bytes string
---@return string? name of the one whose turn it is
function Keyboard:blocks(client, bytes)
  local rival, last = self:other_holder(client), self.dropped[client]
  local holder = rival and rival.member.name or last and fiber.now() - last.at < BURST_SECONDS and last.holder
  if not holder or bytes == "\3" then
    self.dropped[client] = nil
    return nil
  end
  self.dropped[client] = bytes ~= "" and not ENDS_LINE[bytes:byte(-1)] and { at = fiber.now(), holder = holder } or nil
  return holder
end

---@param client hh.Client
function Keyboard:take(client)
  self.holder, self.held_until, self.dropped[client] = client, fiber.now() + HOLD_SECONDS, nil
end

function Keyboard:release()
  self.holder = nil
end

---@param client hh.Client whose keys went through
---@param bytes string
function Keyboard:typed(client, bytes)
  if ENDS_LINE[bytes:byte(-1)] then
    self:release()
  elseif bytes ~= "" and not Keyboard.is_passive(bytes) then
    self:take(client)
  end
end

return Keyboard
