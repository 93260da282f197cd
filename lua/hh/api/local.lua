-- A room that a script opened: the owner's seat, plus its doors and seats for others.
local House = require("hh.house")
local Seat = require("hh.api.seat")
local control = require("hh.doors.control")
local fiber = require("hh.async.fiber")
local options = require("hh.util.options")
local tables = require("hh.util.tables")

---@class hh.LocalRoom: hh.Seat
---@field door? { port: integer, password: string, invite: string, fingerprint: string } with `listen`
---@field room hh.Room hh's own, as is `house`
---@field house hh.House
local LocalRoom = tables.merge(Seat)
LocalRoom.__index = LocalRoom

---@param seat hh.Seat
---@param house hh.House
---@param who hh.Who
---@return hh.Client?
---@return string? reason
local function connect(seat, house, who)
  local client, reason = house.room:join(who, function(frame)
    seat:receive(frame)
  end)
  if client then
    local watching = house.terminals.events:on("changed", function()
      seat:receive({ _sbx = "data" })
    end)
    seat:when_closed(watching.close)
    function seat.send(frame)
      client:send(frame)
    end
    seat:take_verbs(house.room.verbs:caller({ client = client, by = client.member.name }))
  end
  return client, reason
end

---@param config hh.RoomConfig
---@return hh.LocalRoom?
---@return string? problem
function LocalRoom.open(config)
  local self = Seat.new(LocalRoom, config.listen ~= nil or config.web ~= nil)
  local ready
  local _ <close> = fiber.defer(function()
    if not ready then
      self:close() -- which waits, so a room that is refused first closes what it had opened
    end
  end)
  local house, problem = fiber.wait(function(wake)
    -- The room's fibers are children of this one, so they still run while it closes the house.
    self.scope:spawn(function()
      local _ <close> = fiber.defer(wake)
      local opened <close>, refusal = House.open(config)
      wake(opened, refusal)
      fiber.forever()
    end)
  end)
  if not house then
    return nil, problem or "the room did not open"
  end
  local socket, refusal = control.open(house)
  if not socket then
    return nil, refusal
  end
  self.house, self.room = house, house.room
  house.room.events:on("error", function(failure)
    self.scope:spawn(error, failure.text, 0)
  end)
  connect(self, house, { owner = true })
  for _, notice in ipairs(self.chat) do
    if notice.level == "error" then -- a plugin did not load, and no screen shows that
      io.stderr:write("hh: ", notice.text, "\n")
    end
  end
  if config.listen then
    local door, cause = require("hh.doors.ssh").open(house, config.listen)
    if not door then
      return nil, cause
    end
    self.door = setmetatable({}, { -- commands change the password and the invite
      __index = function(_, field)
        return field == "password" and house.admission.password or door[field]
      end,
    })
  end
  local web, fault = require("hh.doors.web").add(house)
  if not web then
    return nil, fault
  end
  ready, problem = house:start()
  if not ready then
    return nil, problem
  end
  return self
end

---Seats a guest, who goes through the policy like any other. This is how to test a policy.
---@param name string
---@param given? { auth?: "password"|"key", address?: string }
---@return hh.Seat?
---@return string? reason
function LocalRoom:join(name, given)
  options.check(given, { "auth", "address" }, "join")
  local seat = Seat.new(Seat, true, self.scope)
  given = given or {}
  local who = { name = name, auth = given.auth or "password", address = given.address or "127.0.0.1" }
  local client, reason = connect(seat, self.house, who)
  if not client then
    seat:close()
    return nil, reason
  end
  seat:when_closed(function()
    client:close()
  end)
  return seat
end

return LocalRoom
