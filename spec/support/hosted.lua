-- A whole room in this process, with its ssh door on a free port and its owner, alice, present.
local Door = require("hh.doors.ssh")
local House = require("hh.house")
local WebDoor = require("hh.doors.web")
local config = require("hh.config.room")
local control = require("hh.doors.control")
local fiber = require("hh.async.fiber")
local sandboxes = require("spec.support.sandboxes")
local tables = require("hh.util.tables")

local Hosted = {}
Hosted.__index = Hosted

-- `file` is a room file's table, and `limits` changes the doors' and admission's.
function Hosted.open(file, limits)
  file = tables.merge({ name = sandboxes.unique(), owner = "alice" }, file)
  local house = assert(House.open(assert(config.from_table(file, "/", "the spec's room"))))
  local self = setmetatable({ house = house, room = house.room, notices = {} }, Hosted)
  assert(control.open(house))
  house.admission.limits = tables.merge(house.admission.limits, limits)
  local door = assert(Door.open(house, "127.0.0.1:0", limits))
  self.door = setmetatable({}, {
    __index = function(_, field)
      return field == "password" and house.admission.password or door[field]
    end,
    __newindex = door,
  })
  self.web = assert(WebDoor.add(house, { limits = limits }))
  self.owner = assert(self.room:join({ owner = true }, function(frame)
    self.notices[#self.notices + 1] = frame._chat == "notice" and frame.text or nil
  end))
  if self.room.config.sandbox.backend then
    assert(house:start())
  end
  return self
end

-- Runs one of the owner's commands: whether it worked, its reply, and its result's other fields.
function Hosted:try(line)
  local result = {}
  local ok, reply = fiber.timeout(60, self.room.commands.run, self.room.commands, self.owner, line, result)
  return ok, reply, result
end

-- The reply and fields of one that must work.
function Hosted:run(line)
  local ok, reply, result = self:try(line)
  return assert(ok and reply, reply), result
end

-- The reply of one that must fail.
function Hosted:refusal(line)
  local ok, reply = self:try(line)
  return assert(ok == false and reply, line .. " was not refused: " .. reply)
end

function Hosted:close()
  self.house:close()
end
Hosted.__close = Hosted.close

return Hosted
