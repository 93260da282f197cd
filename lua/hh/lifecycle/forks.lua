-- A room's forks: copies of its sandbox, of which only so many are awake at once. A fork runs while someone holds it
-- and for a while after, and only beside the room's own sandbox, whose network rules it shares.
local Captures = require("hh.sandbox.captures")
local Condition = require("hh.async.condition")
local Fork = require("hh.lifecycle.fork")
local fiber = require("hh.async.fiber")
local tables = require("hh.util.tables")
local uv = require("luv")

local MOST_AWAKE, BYTES_EACH = 8, 2 << 30

---@class hh.Forks
---@field room hh.Room
---@field broker hh.Broker
---@field record hh.Record
---@field all hh.Fork[] oldest first; a new list at each change
---@field limit integer of those that are awake
---@field changed hh.Condition
---@field private queue hh.Fork[] those that wait for a place
---@field private captures table<hh.Sandbox, hh.Captures>
local Forks = {}
Forks.__index = Forks

---@return integer one for each 2 GB of the machine's memory, beyond the room's own
local function default_limit()
  local total, allowed = uv.get_total_memory(), uv.get_constrained_memory()
  local bytes = allowed > 0 and math.min(total, allowed) or total
  return math.max(1, math.min(MOST_AWAKE, math.floor(bytes / BYTES_EACH + 0.5) - 1))
end

---@param room hh.Room
---@param broker hh.Broker
---@param record hh.Record
---@return hh.Forks
function Forks.new(room, broker, record)
  local self = setmetatable({
    room = room,
    broker = broker,
    record = record,
    limit = room.config.sandbox.forks or default_limit(),
    changed = Condition.new(),
    queue = {},
    captures = setmetatable({}, { __mode = "k" }),
  }, Forks)
  self.all = tables.map(record.forks, function(kept)
    return Fork.new(self, kept.number, kept)
  end)
  broker.events:on("up", function(sandbox)
    for _, fork in ipairs(self.all) do
      sandbox.scope:spawn(fork.recover, fork)
    end
  end)
  return self
end

---@return string? problem for which the room's sandbox cannot be forked now
function Forks:refusal()
  local sandbox = self.broker:current()
  if not sandbox or sandbox.paused then
    return sandbox and "the sandbox is paused" or "no sandbox is running"
  elseif not sandbox.backend.fork_base then
    return ("the %s backend cannot fork a sandbox; podman, docker and kubernetes can"):format(sandbox.kind)
  end
end

---A fork that is still to be made, which its first `hold` does.
---@param number integer
---@return hh.Fork
function Forks:add(number)
  local fork = Fork.new(self, number)
  self.all = tables.join(self.all, { fork })
  return fork
end

---@param sandbox hh.Sandbox the room's
---@return hh.Capture
function Forks:capture(sandbox)
  self.captures[sandbox] = self.captures[sandbox] or Captures.new(sandbox, self.broker.progress)
  return self.captures[sandbox]:take()
end

---@private
---@return hh.Fork[] awake
---@return hh.Fork? spare the one that is stopping, or else has been idle longest
function Forks:awake_and_spare()
  local awake = tables.filter(self.all, function(fork)
    return fork.awake
  end)
  local idle = tables.filter(awake, function(fork)
    return fork.holders == 0
  end)
  table.sort(idle, function(a, b)
    return (a.life.cancelled and 0 or a.released) < (b.life.cancelled and 0 or b.released)
  end)
  return awake, idle[1]
end

---@param number integer
---@return hh.Fork?
function Forks:get(number)
  return tables.lookup(self.all, "number", number)
end

---Holds a fork for a person, who is not kept waiting for the end of another's work.
---@param number integer
---@return hh.ForkHold?
---@return string? problem
function Forks:visit(number)
  local fork, awake, spare = self:get(number), self:awake_and_spare()
  if not (fork and fork.kept) then
    return nil, "it has no fork yet"
  elseif not fork.awake and (self.queue[1] or #awake >= self.limit and not spare) then
    return nil,
      ("%d forks are in use, which is the limit; wait for a try to end, or close a shell in one"):format(#awake)
  end
  return fork:hold()
end

---Waits until this fork may be awake, and stops an idle one if that makes room.
---@param fork hh.Fork
function Forks:await_place(fork)
  table.insert(self.queue, fork)
  local _ <close> = fiber.defer(function()
    self.queue = tables.without(self.queue, fork)
    self.changed:notify()
  end)
  while true do
    local awake, spare = self:awake_and_spare()
    if self.queue[1] == fork and #awake < self.limit then
      return
    elseif self.queue[1] == fork and spare then
      spare.life:cancel()
    end
    self.changed:wait()
  end
end

---Stops them all. A script's room keeps nothing, so there they are deleted.
function Forks:close()
  fiber.map(self.all, function(fork)
    return (self.record.id and fork.stop or fork.delete)(fork) or true
  end)
end

return Forks
