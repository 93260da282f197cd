-- The frames on their way to one connection. In a small room each goes at once. In a crowd, chat goes in
-- batches, and while people pour in or out, a roster that a newer one replaces is never sent.
local Room = require("hh.room")
local chores = require("hh.async.chores")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")

local CROWD = Room.CROWD
local QUIET_SECONDS = 0.5 -- with no coming or going, after which a rush is over
local MOST_DELAY_EACH = 0.02 -- seconds for each member, after which a roster goes out even during a rush

---@class hh.Outbox
---@field private stream hh.Stream
---@field private scope hh.Fiber
---@field private batches boolean
---@field private members integer
---@field private lines string[] not yet sent
---@field private roster? table held back
---@field private roster_at number when the last one came
---@field private holder? hh.Fiber
local Outbox = {}
Outbox.__index = Outbox

-- A broadcast is encoded once, however many get it.
local encoded = setmetatable({}, { __mode = "kv" })

---@param value table
---@return string
local function line_of(value)
  local known = encoded[value] or { frame.encode(value) .. "\n" }
  encoded[value] = known
  return known[1]
end

---@param stream hh.Stream
---@param scope hh.Fiber
---@param batches boolean one write may hold several frames
---@return hh.Outbox
function Outbox.new(stream, scope, batches)
  local self = { stream = stream, scope = scope, batches = batches, members = 0, lines = {}, roster_at = -math.huge }
  return setmetatable(self, Outbox)
end

function Outbox:flush()
  local lines = self.lines
  if lines[1] then
    self.lines = {}
    self.stream:send(table.concat(lines))
  end
end

---@private
---@param value table
function Outbox:write(value)
  local lines = self.lines
  if self.batches and self.members > CROWD and value._chat == "message" then
    lines[#lines + 1] = line_of(value)
    if not lines[2] then
      chores.add(function()
        self:flush()
      end)
    end
  else
    self:flush()
    self.stream:send(line_of(value))
  end
end

---@private
function Outbox:release()
  local roster = self.roster
  if roster then
    self.roster = nil
    self:write(roster)
  end
end

---@private
function Outbox:hold()
  local since = fiber.now()
  repeat
    fiber.sleep(self.roster_at + QUIET_SECONDS - fiber.now())
    chores.await_turn()
    local now = fiber.now()
  until now - self.roster_at >= QUIET_SECONDS or now - since > self.members * MOST_DELAY_EACH
  self.holder = nil
  self:release()
end

---@param value table
function Outbox:send(value)
  if value._room == "roster" then
    local now = fiber.now()
    local is_rush = #value.members > CROWD and now - self.roster_at < QUIET_SECONDS
    self.roster, self.roster_at, self.members = value, now, #value.members
    if is_rush then
      self.holder = self.holder or self.scope:spawn(self.hold, self)
    else
      self:release()
    end
    return
  elseif value._chat == "message" or value._chat == "result" or value._room == "pong" then
    self:release() -- the roster must name a sender before their message, and a reply must not overtake it
  end
  self:write(value)
end

return Outbox
