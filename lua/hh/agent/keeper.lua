-- A bridge's side of a conversation: it keeps the process that a harness's `open` starts, from one
-- task to the next, and knows why the last one went.
local Condition = require("hh.async.condition")
local fiber = require("hh.async.fiber")
local new_place = require("hh.agent.place")

local IDLE_SECONDS = 30 * 60 -- an agent's program holds 100 MB or more

---@class hh.Kept
---@field harness hh.Harness
---@field holder hh.Fiber
---@field tag? string
---@field closed table<string, string> why each conversation ended, of those that did before it learnt its tag
---@field state? any what `open` gave
---@field failure? [string, string] a status and a text
---@field used? boolean a task has run in it
---@field idle? hh.Fiber

---@class hh.Keeper
---@field lost? string why a conversation that had tasks in it is gone
---@field private send fun(frame: table)
---@field private request fun(frame: table): table
---@field private scope hh.Fiber
---@field private kept? hh.Kept
---@field private changed hh.Condition
local Keeper = {}
Keeper.__index = Keeper

---@param send fun(frame: table)
---@param request fun(frame: table): table
---@return hh.Keeper
function Keeper.new(send, request)
  return setmetatable({ send = send, request = request, scope = fiber.current(), changed = Condition.new() }, Keeper)
end

---Ends the conversation, if there is one. It never waits or sends.
---@param reason string
---@param tag? string only if it is this one
function Keeper:drop(reason, tag)
  local kept = self.kept
  if kept and tag and not kept.tag then
    kept.closed[tag] = reason -- it may be this one, whose `opened` has come but is not yet read
  elseif kept and (tag or kept.tag) == kept.tag then
    self.kept = nil
    if kept.used then
      self.lost = reason
    end
    kept.failure = kept.failure or { "failed", ("The agent's program could not start: %s."):format(reason) }
    kept.holder:cancel()
    self.changed:notify()
  end
end

---@private
---@param kept hh.Kept
---@param profile hh.Profile
---@param status table
function Keeper:hold(kept, profile, status)
  local lease = self.request({ _lease = "open", profile = profile })
  if lease._lease == "refused" then
    kept.failure = { "refused", lease.text }
    return
  elseif kept.closed[lease.tag] then
    kept.failure = { "refused", kept.closed[lease.tag] }
    return
  end
  kept.tag = lease.tag
  local _ <close> = fiber.defer(function()
    self.send({ _lease = "close", tag = lease.tag })
  end)
  local place = new_place({ profile = profile, sandbox = status, lease = lease }, self.request)
  local first ---@type hh.Running?
  local spawn = place.spawn
  function place.spawn(argv, options)
    local running, problem = spawn(argv, options)
    first = first or running
    return running, problem
  end
  local ok, state, outcome, words = fiber.try(kept.harness.open, place)
  if not (ok and state) then
    kept.failure = ok and { outcome == "unusable" and outcome or "failed", tostring(words or outcome) }
      or { "failed", ("The harness has a bug: %s"):format(state) }
    return
  end
  self.request({ _lease = "ready", tag = lease.tag })
  kept.state = state
  self:rest()
  self.changed:notify()
  if first then
    first:wait()
  else
    fiber.forever()
  end
  while not kept.idle do -- a task is running in it, and will report the program's end itself
    self.changed:wait()
  end
end

---Begins a conversation, unless there is one. It does not wait.
---@param harness hh.Harness
---@param profile hh.Profile
---@param status table the sandbox's
---@return hh.Kept
function Keeper:begin(harness, profile, status)
  if self.kept and self.kept.harness ~= harness then
    self:drop("its harness was edited")
  elseif self.kept and self.kept.state and harness.stale then
    local reason = harness.stale(self.kept.state)
    if reason then
      self:drop(reason)
    end
  end
  if not self.kept then
    local kept = { harness = harness, closed = {} }
    self.kept = kept
    kept.holder = self.scope:spawn(function()
      self:hold(kept, profile, status)
      if self.kept == kept then
        self:drop("its program ended")
      end
    end)
  end
  return self.kept
end

---The conversation for a task, once it is ready. Call `rest` afterwards.
---@param harness hh.Harness
---@param profile hh.Profile
---@param status table
---@return hh.Kept?
---@return string? status "refused", "unusable" or "failed"
---@return string? text
function Keeper:take(harness, profile, status)
  local kept = self:begin(harness, profile, status)
  while self.kept == kept and not kept.state do
    self.changed:wait()
  end
  if self.kept ~= kept then
    return nil, kept.failure[1], kept.failure[2]
  end
  kept.idle:cancel()
  kept.idle = nil
  return kept
end

---No task is running, so the conversation may time out.
function Keeper:rest()
  local kept = self.kept
  if kept and kept.state and not kept.idle then
    kept.idle = kept.holder:spawn(function()
      fiber.sleep(IDLE_SECONDS)
      self:drop(("it was idle for %d minutes"):format(IDLE_SECONDS // 60))
    end)
    self.changed:notify()
  end
end

return Keeper
