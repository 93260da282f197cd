-- The room's jobs, each a question or a task. It hands them to bridges, decides which may act, and sees
-- to it that each gets exactly one `done`.
local Condition = require("hh.async.condition")
local Events = require("hh.async.events")
local Member = require("hh.room.member")
local Meter = require("hh.agent.meter")
local approvals = require("hh.agent.approvals")
local fiber = require("hh.async.fiber")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local throttle = require("hh.core.throttle")

local QUEUE, QUEUE_EACH_GUEST = 32, 8
local ECHO_BYTES = 4000
local CANCEL_SECONDS, QUERY_SECONDS = 2, 15

---One question or task.
---@class hh.Job
---@field id integer
---@field agent string
---@field client hh.Client the bridge's
---@field from hh.Member
---@field text string
---@field is_task boolean
---@field handed? boolean its bridge has it
---@field started? number when the agent took it up
---@field verdict? { allowed: boolean, reason?: string } a no, or the owner's own yes
---@field basis? string what the policy's own yes rested on
---@field closing? boolean its `done` is on the way
---@field leasing? hh.Fiber its one request for a lease
---@field lease? hh.Lease
---@field meter hh.Meter
---@field permits integer calls that wait to be judged
---@field cancelled? boolean
---@field scope hh.Fiber what waits on its behalf

---@class hh.Jobs
---@field package room hh.Room
---@field package leases hh.Leases
---@field package open hh.Job[] oldest first
---@field package count integer
---@field package spent table<string, integer> tokens, by agent
---@field package replies hh.Events
---@field package changed hh.Condition
local Jobs = {}
Jobs.__index = Jobs

---@param room hh.Room
---@param leases hh.Leases
---@return hh.Jobs
function Jobs.new(room, leases)
  local self = setmetatable({
    room = room,
    leases = leases,
    open = {},
    count = 0,
    spent = {},
    replies = Events.new(),
    changed = Condition.new(),
  }, Jobs)
  room.routes._ai.reply = function(client, frame)
    self.replies:emit("reply", client, frame)
  end
  room.events:on("connect", function(client)
    for _, job in ipairs(self:of_agent()) do
      local asking = job.meter:asking_frame()
      if asking then
        client:deliver(asking)
      end
    end
  end)
  room.events:on("disconnect", function(client)
    for _, job in ipairs(self:of_agent()) do
      if job.client == client then
        self:finish(job, "cancelled", job.agent .. " left the room.")
      end
    end
  end)
  room.events:on("join", function(joined)
    local member = room.members[joined.name]
    for _, job in ipairs(self.open) do
      if member and member.proven and job.from.proven and job.from.name == joined.name then
        job.from = member
      end
    end
  end)
  return self
end

---@param agent? string
---@return hh.Job[]
function Jobs:of_agent(agent)
  return tables.filter(self.open, function(job)
    return not job.closing and (agent == nil or job.agent == agent)
  end)
end

---@param member hh.Member
---@param agent? string
---@return hh.Job[] the open ones that this member gave
function Jobs:from_member(member, agent)
  return tables.filter(self:of_agent(agent), function(job)
    return job.from == member
  end)
end

---@param client hh.Client
---@param id any
---@return hh.Job?
function Jobs:job_of(client, id)
  return tables.first(self.open, function(job)
    return job.id == id and job.client == client and not job.closing
  end)
end

---@return string[]
function Jobs:agents()
  return tables.filter(tables.keys(self.room.members), function(name)
    return self.room.members[name].kind == "agent"
  end)
end

---Whether the job may act in the sandbox. The policy is asked once, and again when the task starts
---only if its yes may be out of date: the asker's rights, or the policy itself, changed while it queued.
---@param job hh.Job
---@return boolean allowed
---@return string? reason
function Jobs:authorize(job)
  if not job.is_task then
    return false, "a question needs no lease"
  elseif not job.client.member:has("drive") then
    return false, "it does not have drive"
  elseif job.from.watch_only then
    return false, Member.WATCH_ONLY:format(job.from.name)
  elseif job.verdict then
    return job.verdict.allowed, job.verdict.reason
  end
  local basis = ("%s %s %p"):format(job.from:has("drive"), job.from:has("sudo"), self.room.policy.hooks)
  if job.basis == basis then
    return true
  end
  local question = ("Let %s give %s this task?\n%s"):format(job.from.name, job.agent, job.text)
  local allowed, reason, decision = self.room:decide("task", job.from, { agent = job.agent, text = job.text }, question)
  if not allowed or decision.answer then
    job.verdict = { allowed = allowed, reason = reason }
  end
  job.basis = basis
  return allowed, reason
end

---@param client hh.Client
---@param frame table
---@return string? problem
function Jobs:request_lease(client, frame)
  local job = self:job_of(client, frame.task)
  if not job or job.leasing then
    return "A lease is for an agent's own open task, and each task gets one."
  elseif job.cancelled then
    return nil -- its bridge is about to hear that
  end
  job.leasing = job.scope:spawn(function()
    local lease, reason, kind = self.leases:grant({
      client = client,
      task = job.id,
      text = job.text,
      from = job.from,
      meter = job.meter,
      profile = frame.profile,
      tag = frame.tag,
      asks = frame.asks == true,
      authorize = function()
        return self:authorize(job)
      end,
    })
    job.lease = lease
    if not lease then
      if kind == "stale" then -- its bridge may ask once more, with a new conversation
        job.leasing = nil
      end
      client:deliver({ _lease = "refused", task = job.id, text = reason, kind = kind })
    end
  end)
end

---Ends a job's lease if it has one, and sees that it gets none later.
---@package
---@param job hh.Job
---@param reason string
function Jobs:release(job, reason)
  job.cancelled = true
  if job.leasing then
    job.leasing:cancel()
  end
  self.leases:release(job.agent, job.id, reason)
end

---@param from hh.Member
---@param agent string
---@param words string
---@param is_task boolean
---@return integer? id
---@return string? problem
function Jobs:submit(from, agent, words, is_task)
  local room, kind = self.room, is_task and "task" or "question"
  if #self:of_agent(agent) >= QUEUE or not from.owner and #self:from_member(from, agent) >= QUEUE_EACH_GUEST then
    local full = "%s's queue is full (%d in all, %d for each guest). Wait, or /ai cancel."
    return nil, full:format(agent, QUEUE, QUEUE_EACH_GUEST)
  end
  self.count = self.count + 1
  local client = next(room.members[agent].clients) --[[@as hh.Client]]
  local job = {
    id = self.count,
    agent = agent,
    client = client,
    from = from,
    text = words,
    is_task = is_task,
    permits = 0,
    scope = fiber.scope(room.scope),
  }
  job.meter = Meter.new(room, job, self.spent)
  table.insert(self.open, job)
  room:say(from.name, ("/ai %s %s%s"):format(agent, is_task and "!" or "", text.shorten(words, ECHO_BYTES)))
  room.events:emit("task", { task = job.id, name = agent, from = from.name, text = words, kind = kind })
  local ahead = #self:of_agent(agent) - 1
  if ahead > 0 then
    room:notice("info", ("%s's %s waits: %s has %d before it."):format(from.name, kind, agent, ahead))
  end
  job.scope:start(function()
    if is_task and client.member:has("drive") then
      self:authorize(job) -- now, so that waiting for the owner holds up nobody else's task
    end
    job.handed = true
    client:deliver({ _ai = kind, task = job.id, from = from.name, text = words })
  end)
  return job.id
end

---Adds to the task that an agent is running. The policy is asked as for a new task.
---@param from hh.Member
---@param agent string
---@param words string
---@return boolean? ok
---@return string? problem
function Jobs:steer(from, agent, words)
  if from.watch_only then
    return nil, ("Refused: %s."):format(Member.WATCH_ONLY:format(from.name))
  end
  local open = self:of_agent(agent)
  local job = tables.first(open, function(candidate)
    return candidate.lease and not candidate.cancelled
  end)
  if not job then
    local why = open[1] and "has not begun to act. Try again when it has" or "is not running a task"
    return nil, ("%s %s. /ai %s !TASK gives it a new one."):format(agent, why, agent)
  end
  local question = ("Let %s add this to %s's task?\n%s"):format(from.name, agent, words)
  local allowed, reason = self.room:decide("task", from, { agent = agent, text = words, steer = true }, question)
  if not allowed or job.cancelled then
    return nil, allowed and "The task has ended meanwhile." or ("Refused: %s."):format(reason)
  end
  approvals.join(job.lease, from)
  local taken, problem = self:query(agent, "steer", { task = job.id, text = words })
  if not taken then
    return nil, problem
  end
  self.room:say(from.name, ("/ai steer %s %s"):format(agent, text.shorten(words, ECHO_BYTES)))
  return true
end

---Announces the end, once the task's processes are gone.
---@param job hh.Job
---@param status string
---@param words string
function Jobs:finish(job, status, words)
  local room = self.room
  local seconds = job.started and math.floor((fiber.now() - job.started) * 1000) / 1000 or 0
  job.closing = true
  job.scope:cancel()
  job.meter:close()
  self:release(job, "the task ended")
  room.scope:start(function()
    local _ <close> = fiber.defer(function()
      table.remove(self.open, tables.find(self.open, job))
      local frame = { _ai = "done", name = job.agent, task = job.id, status = status, text = throttle.clean(words) }
      local spent = { tokens = job.meter.tokens, seconds = seconds }
      frame = tables.merge({ files = {} }, job.lease and job.lease.outcome, frame, spent)
      room:broadcast(frame)
      room.events:emit("done", frame)
      self.changed:notify()
    end)
    self.leases:settle(job.agent)
  end)
end

---Cancels jobs, and waits for their `done`.
---@param jobs hh.Job[]
---@param reason string
function Jobs:cancel(jobs, reason)
  for _, job in ipairs(jobs) do
    self:release(job, reason)
    job.client:deliver({ _ai = "cancel", task = job.id, text = reason })
    job.scope:start(function()
      fiber.sleep(job.handed and CANCEL_SECONDS or 0) -- in case its bridge is stuck
      self:finish(job, "cancelled", ("Cancelled: %s."):format(reason))
    end)
  end
  for _, job in ipairs(jobs) do
    while tables.find(self.open, job) do
      self.changed:wait()
    end
  end
end

---Asks a bridge about itself, or to do something that it may turn down.
---@param agent string
---@param about "profile"|"log"|"models"|"reset"|"steer"
---@param fields? table
---@return string? answer
---@return string? problem
function Jobs:query(agent, about, fields)
  local client, id = assert(next(self.room.members[agent].clients)), text.token(4)
  local _, reply = fiber.timeout(QUERY_SECONDS, function()
    fiber.spawn(client.deliver, client, tables.merge(fields, { _ai = "query", id = id, about = about }))
    return self.replies:wait("reply", function(sender, frame)
      return sender == client and frame.id == id
    end)
  end)
  if type(reply) ~= "table" then
    return nil, agent .. " does not answer."
  elseif not reply.ok then
    return nil, tostring(reply.text)
  end
  return tostring(reply.text)
end

return Jobs
