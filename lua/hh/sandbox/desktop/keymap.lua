-- Keeps room in the desktop's keymap. TigerVNC gives each letter that a US keyboard lacks a key that is free, and older
-- ones never take it back. So hh counts those letters, and loads the keymap anew before the keys run out.
local Mutex = require("hh.async.mutex")
local fiber = require("hh.async.fiber")

-- Without the media keys, about 130 are free in place of 19. The rest of those is for function keys.
local LOAD = { "setxkbmap", "-symbols", "pc+us" }
local FREE_KEYS = 100
local READ_SECONDS = 0.3 -- a program looks a key up as it reads it, so the last ones must find the old map

---@class hh.DesktopKeymap
---@field private run fun(argv: string[])
---@field private added table<integer, true> keysyms
---@field private free integer
---@field private turn hh.Mutex
local Keymap = {}
Keymap.__index = Keymap

---@param run fun(argv: string[]) on the desktop, to its end
---@return hh.DesktopKeymap
function Keymap.new(run)
  return setmetatable({ run = run, added = {}, free = 0, turn = Mutex.new() }, Keymap)
end

---For a new desktop, whose keymap hh has not loaded.
function Keymap:forget()
  self.added, self.free = {}, 0
end

---@param keysym integer
---@return boolean whether it has a key; if not, call `clear`
function Keymap:reserve(keysym)
  if keysym < 0x7f or keysym >> 8 == 0xff or self.added[keysym] then -- ASCII, and the keys that are no letters
    return true
  elseif self.free == 0 then
    return false
  end
  self.added[keysym], self.free = true, self.free - 1
  return true
end

---Waits until there are free keys. If the keymap cannot be loaded, typing goes on with those that there are.
function Keymap:clear()
  local _ <close> = self.turn:lock()
  if self.free == 0 then
    local was_used = next(self.added)
    self:forget()
    fiber.sleep(was_used and READ_SECONDS or 0)
    self.run(LOAD)
    self.free = FREE_KEYS
  end
end

return Keymap
