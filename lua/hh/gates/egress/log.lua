-- What the proxy decided lately, and the lines in chat about its refusals, which stay few however
-- hard the sandbox tries.
local fiber = require("hh.async.fiber")
local tables = require("hh.util.tables")

local REMEMBERED = 20
local QUIET_SECONDS = 60
local LINES_IN_THAT_TIME = 5

---@class hh.EgressDecision
---@field target hh.Target
---@field refusal? hh.Refusal
---@field count integer

---@class hh.EgressLog
---@field recent hh.EgressDecision[] oldest first
---@field private room hh.Room
---@field private told table<string, number> when, by sentence
local Log = {}
Log.__index = Log

---@param room hh.Room
---@return hh.EgressLog
function Log.new(room)
  return setmetatable({ room = room, recent = {}, told = {} }, Log)
end

---@param target hh.Target
---@param refusal hh.Refusal
---@return string
function Log.sentence(target, refusal)
  local cure = refusal.cure and " The owner can allow it: " .. refusal.cure or ""
  return ("The sandbox may not reach %s: %s.%s"):format(target.text, refusal.reason, cure)
end

---@param sentence string a warning for chat
function Log:tell(sentence)
  local now, lines = fiber.now(), 0
  for other, when in pairs(self.told) do
    if now - when < QUIET_SECONDS then
      lines = lines + 1
    else
      self.told[other] = nil
    end
  end
  if not self.told[sentence] and lines <= LINES_IN_THAT_TIME then
    self.told[sentence] = now
    local more = "More connections are being refused. /egress shows them."
    self.room:notice("warn", lines < LINES_IN_THAT_TIME and sentence or more)
  end
end

---@param target hh.Target
---@param refusal? hh.Refusal
---@param api? hh.ApiFields
function Log:note(target, refusal, api)
  local reason, count = refusal and refusal.reason, 1
  for index, old in ipairs(self.recent) do
    if old.target.text == target.text and (old.refusal and old.refusal.reason) == reason then
      count = table.remove(self.recent, index).count + 1
      break
    end
  end
  tables.keep(self.recent, { target = target, refusal = refusal, count = count }, REMEMBERED)
  local event = { host = target.host, port = target.port, allowed = not refusal, reason = reason }
  self.room.events:emit("egress", tables.merge(event, api))
  if refusal then
    self:tell(Log.sentence(target, refusal))
  end
end

---Says that hh could not listen in a target's place.
---@param target hh.Target
---@param problem string
function Log:obstructed(target, problem)
  local cause = problem:find("in use") and ("a server in the sandbox has port %d"):format(target.port) or problem
  self:tell(("%s is allowed, but can be reached only through the proxy: %s."):format(target.text, cause))
end

return Log
