-- What happens in a room, as one stream of entries: plain data, bounded, and without secrets. The journal and the
-- audit log are both written from it.
local Events = require("hh.async.events")
local Secrets = require("hh.record.secrets")
local throttle = require("hh.core.throttle")
local uv = require("luv")

local EVENTS = [[join leave message notice grant revoke decision policy sandbox snapshot task step tool done
  egress allowlist script error terminal]]
local TEXT_LIMIT, DEPTH_LIMIT = 64 * 1024, 8 -- of each value

---@class hh.EntryStream
---@field secrets hh.Secrets
---@field private room hh.Room
---@field private readers? hh.Events
local Stream = {}
Stream.__index = Stream

---@param room hh.Room
---@param admission hh.Admission
---@return hh.EntryStream
function Stream.new(room, admission)
  return setmetatable({ room = room, secrets = Secrets.new(room, admission) }, Stream)
end

---A task's files may be 50,000 names, so they are searched for secrets in one go.
---@private
---@param value table
---@return boolean whether it is a list of texts, all fit to be written as they are
function Stream:is_fit_list(value)
  local count = 0
  for key, item in pairs(value) do
    count = count + 1
    if key ~= count or type(item) ~= "string" or #item > TEXT_LIMIT then
      return false
    end
  end
  local joined = table.concat(value, "\0")
  return self.secrets:mask(joined) == joined
end

---@param value any
---@param depth? integer
---@return any copy that is fit to be written
function Stream:fit(value, depth)
  depth = depth or 0
  if type(value) == "string" then
    local kept, dropped = throttle.cut(self.secrets:mask(value), TEXT_LIMIT)
    return dropped > 0 and ("%s[%d more bytes]"):format(kept, dropped) or kept
  elseif type(value) == "table" and depth < DEPTH_LIMIT then
    if self:is_fit_list(value) then
      return table.move(value, 1, #value, 1, {})
    end
    local copy = {}
    for key, item in pairs(value) do
      copy[self:fit(key, depth)] = self:fit(item, depth + 1)
    end
    return copy
  elseif type(value) == "boolean" or type(value) == "number" and math.abs(value) < math.huge then
    return value
  end
  return "[left out]"
end

---@param event string
---@param fields table
---@return table entry
function Stream:entry(event, fields)
  local entry = self:fit(fields)
  local seconds, micros = uv.gettimeofday()
  entry._chat, entry._sbx, entry._ai, entry.event = nil, nil, nil, event
  entry.time = ("%s.%03dZ"):format(os.date("!%Y-%m-%dT%H:%M:%S", seconds), micros // 1000)
  return entry
end

---A room that nobody reads pays nothing for its stream.
---@param reader fun(entry: table) it must not wait, or change the entry
---@return hh.Closable
function Stream:read(reader)
  if not self.readers then
    self.readers = Events.new()
    for event in EVENTS:gmatch("%S+") do
      self.room.events:on(event, function(fields)
        if fields.hook ~= "egress" then -- such a decision has an entry of its own
          self.readers:emit("entry", self:entry(event, fields))
        end
      end)
    end
  end
  return self.readers:on("entry", reader)
end

return Stream
