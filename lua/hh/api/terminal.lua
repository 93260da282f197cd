-- One terminal, as a script sees it from its seat: `room:terminal(name)`.
local fiber = require("hh.async.fiber")
local json = require("hh.core.frame")
local sys = require("hh.core.sys")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local WAIT_SECONDS = 30
local TYPE_BYTES = 256 * 1024

---@class hh.ScriptTerminal
---@field private seat hh.Seat
---@field private name? string none for the shared shell, or the root shell that covers it
local Terminal = {}
Terminal.__index = Terminal

---@param seat hh.Seat
---@param name? string
---@return hh.ScriptTerminal
function Terminal.new(seat, name)
  return setmetatable({ seat = seat, name = name }, Terminal)
end

---Has the room send this terminal's repaints, and say whether the seat may type in it.
---@private
---@return string? screen
---@return string? problem
function Terminal:watch()
  local seat = self.seat
  local viewed = seat.view and seat.view.term
  local screen, problem = self:screen()
  if screen and viewed ~= self.name and (self.name or viewed and viewed ~= "main") then
    seat.send({ _sbx = "watch", term = self.name or seat.status.root and "root" or "main" })
    return self:screen()
  end
  return screen, problem
end

---Types. "\r" or "\n" is Enter.
---@param keys string
---@return boolean? ok
---@return string? problem
function Terminal:type(keys)
  local seat = self.seat
  if seat.farewell then
    return nil, seat.farewell
  elseif seat.status.state ~= "ready" then
    return nil, "no sandbox is running"
  elseif self.name then
    local screen, problem = self:watch()
    if not (screen and seat.view.may_type) then
      return nil, problem or ("%s may not type in %s"):format(seat.name, self.name)
    end
  elseif not tables.find(seat.acl.drivers, seat.name) then
    return nil, seat.name .. " does not have drive"
  end
  for start = 1, #keys, TYPE_BYTES do
    local part = keys:sub(start, start + TYPE_BYTES - 1):gsub("\n", "\r")
    seat.send({ _sbx = "input", term = self.name, b64 = sys.base64(part) })
  end
  return true
end

---@return string? text
---@return string? problem
function Terminal:screen()
  local frame, problem = self.seat:exchange({ _sbx = "peek", term = self.name }, "peeked", function(answer)
    return answer.term == self.name
  end)
  if not frame or frame.problem then
    return nil, frame and frame.problem or problem
  end
  return frame.text
end

---Waits until the screen matches a Lua pattern. The terminal need not be open yet.
---@param pattern string
---@param seconds? number 30 by default
---@return string? match or its first capture
---@return string? problem with the screen as it was
function Terminal:expect(pattern, seconds)
  local seat, screen, stale = self.seat, "", true
  local function changed()
    stale = true
  end
  local _ <close> = seat.events:on("screen", changed)
  local _ <close> = seat.events:on("view", changed) -- it tells of output in a terminal that is not being sent
  local function is_stale()
    return stale
  end
  local match, problem = fiber.timeout(seconds or WAIT_SECONDS, function()
    while seat:await(is_stale) do
      stale = false
      local found, why = self:watch()
      screen = found or seat.farewell and screen or why or ""
      if found and found:match(pattern) then
        return found:match(pattern)
      end
    end
    return nil, seat.farewell
  end)
  if not match then
    return nil, ("waiting for %s: %s. The screen:\n%s"):format(json.encode(pattern), problem, text.trim(screen))
  end
  return match
end

return Terminal
