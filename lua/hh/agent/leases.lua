-- Leases: an agent's permission to act, for the length of one task. A lease opens the gate to its
-- conversation's token, and when it ends, so does every process that the task started.
local Condition = require("hh.async.condition")
local Conversations = require("hh.agent.conversations")
local approvals = require("hh.agent.approvals")
local fiber = require("hh.async.fiber")
local log = require("hh.util.log")
local modules = require("hh.modules")
local tables = require("hh.util.tables")

local debug = log.new("leases")

---@class hh.Lease
---@field room hh.Room
---@field sandbox hh.Sandbox
---@field conversation hh.Conversation
---@field client hh.Client the bridge that holds it
---@field agent string
---@field profile hh.Profile
---@field scope hh.Fiber ends with the lease
---@field task? integer
---@field text? string the task as it was typed
---@field from? hh.Member who gave it
---@field meter? hh.Meter
---@field givers? hh.Member[] `from`, and those who have steered the task
---@field trusted? hh.Member who said yes for the rest of the task
---@field tickets? string[] servers' commands that have had a yes, and have not reached the gate yet
---@field package asks? boolean its harness asks before each call
---@field outcome? table more fields for the task's `done`, which an `after` step may set
---@field package grant? hh.Grant the one under which it began
---@field package ended? boolean
---@field package steps? hh.LeaseStep[] those whose `before` has run

---Work that the room does around each task that acts. Both may wait.
---@class hh.LeaseStep
---@field before? fun(lease: hh.Lease) the agent has not been told yet
---@field after? fun(lease: hh.Lease) the task's processes are gone, and its `done` is not yet out

---@class hh.LeaseRequest
---@field client hh.Client
---@field task integer
---@field text string
---@field from hh.Member
---@field meter hh.Meter
---@field profile any as the bridge sent it
---@field tag? any of a conversation that the bridge keeps
---@field asks boolean
---@field authorize fun(): boolean, string? asked last, and may wait

---@class hh.Leases
---@field package room hh.Room
---@field package conversations hh.Conversations
---@field package gate hh.Gate
---@field package held table<string, hh.Lease> by agent, until its `after` steps are over
---@field package steps hh.LeaseStep[]
---@field package changed hh.Condition
local Leases = {}
Leases.__index = Leases

---@param harness string
---@return string why it may not act, and which would
local function cannot_ask(harness)
  local others = tables.filter(modules.names("harness"), function(name)
    return (modules.find("harness", name) or {}).asks
  end)
  local cure = others[1] and ". Start the agent with one that does: " .. table.concat(others, ", ") or ""
  return ("its calls must be judged here, and the %s harness does not ask before a call%s"):format(harness, cure)
end

---@param room hh.Room
---@param conversations hh.Conversations
---@param gate hh.Gate
---@return hh.Leases
function Leases.new(room, conversations, gate)
  local self = setmetatable(
    { room = room, conversations = conversations, gate = gate, held = {}, steps = {}, changed = Condition.new() },
    Leases
  )
  conversations.events:on("closed", function(conversation, reason, failed)
    local lease = self.held[conversation.agent]
    if lease and lease.conversation == conversation then
      self:finish(lease, reason, failed)
    end
  end)
  for _, event in ipairs({ "grant", "policy" }) do
    room.events:on(event, function()
      for _, lease in pairs(tables.merge(self.held)) do
        if not lease.asks and approvals.needed(room, lease.agent) then
          self:finish(lease, cannot_ask(lease.profile.harness), true)
        end
      end
    end)
  end
  return self
end

---@param step hh.LeaseStep
function Leases:around(step)
  table.insert(self.steps, step)
end

---@private
---@param request hh.LeaseRequest
---@return hh.Conversation?
---@return string? reason
---@return "stale"? kind
function Leases:conversation_for(request)
  if not request.tag then
    return self.conversations:open(request.client, request.profile)
  end
  local kept = self.conversations:of(request.client, request.tag)
  if not (kept and kept.spared) then
    return nil, "its conversation has ended", "stale"
  elseif kept.sandbox.paused then
    return nil, "the sandbox is paused"
  end
  return kept
end

---Gives a bridge a lease, and tells it so.
---@param request hh.LeaseRequest
---@return hh.Lease?
---@return string? reason
---@return "stale"|"failed"|nil kind the bridge may ask again with a new conversation; or it should not even advise
function Leases:grant(request)
  local room, name = self.room, request.client.member.name
  while self.held[name] do
    self.changed:wait()
  end
  local allowed, reason = request.authorize()
  if not allowed then
    return nil, reason
  end
  local conversation, cause, kind = self:conversation_for(request)
  if not conversation or self.held[name] then
    return nil, cause or "it is at work on another task", kind
  elseif not request.asks and approvals.needed(room, name) then
    self.conversations:close(conversation, "its calls must be judged")
    return nil, cannot_ask(conversation.profile.harness), "failed"
  end
  local sandbox = conversation.sandbox
  local lease = {
    room = room,
    sandbox = sandbox,
    conversation = conversation,
    client = request.client,
    agent = name,
    profile = conversation.profile,
    scope = fiber.scope(conversation.scope),
    task = request.task,
    text = request.text,
    from = request.from,
    givers = { request.from },
    asks = request.asks,
    meter = request.meter,
    outcome = {},
    grant = room.acl:grant_of(name, "drive"),
    steps = {},
  }
  self.held[name] = lease
  self.conversations:resume(conversation)
  local preparing <close> = lease.scope:spawn(self.prepare, self, lease)
  preparing:ended()
  if lease.ended then
    return lease -- its bridge has been told that
  elseif sandbox.backend.warning then
    room:notice("warn", ("%s is starting a task. %s"):format(name, sandbox.backend.warning))
  end
  debug("%s may act on task %d", name, lease.task)
  self.gate:open(conversation.token, lease)
  local granted = { _lease = "granted", task = lease.task, judged = approvals.needed(room, name) }
  lease.client:deliver(tables.merge(Conversations.describe(conversation), granted))
  return lease
end

---@private
---@param lease hh.Lease
function Leases:prepare(lease)
  for _, step in ipairs(self.steps) do
    if step.before then
      step.before(lease)
    end
    table.insert(lease.steps, step)
  end
end

---Tells chat, and the bridge for its model, of what a task left running.
---@private
---@param lease hh.Lease
---@param killed string[]
function Leases:tell_of(lease, killed)
  local words = ("The task's end stopped what it had left running: %s"):format(table.concat(killed, "; "))
  self.room:say(lease.agent, words, { style = "note", task = lease.task })
  lease.client:deliver({ _lease = "swept", task = lease.task, text = words })
end

---@private
---@param lease hh.Lease
function Leases:clean_up(lease)
  local _ <close> = fiber.defer(function()
    self.held[lease.agent] = nil
    self.changed:notify()
  end)
  local killed = not lease.conversation.ended and self.conversations:sweep(lease.conversation) or {}
  if killed[1] then
    self:tell_of(lease, killed)
  end
  self.conversations:settle(lease.agent)
  for _, step in ipairs(lease.steps) do
    if step.after and not lease.sandbox.scope.cancelled then
      local running <close> = lease.sandbox.scope:spawn(step.after, lease)
      running:ended()
    end
  end
end

---Shuts the gate at once, and ends the task's processes.
---@package
---@param lease hh.Lease
---@param reason string
---@param failed? boolean nobody asked for it
function Leases:finish(lease, reason, failed)
  if lease.ended then
    return
  end
  debug("the lease for task %d ends: %s", lease.task, reason)
  local room = self.room
  lease.ended = true
  lease.scope:cancel()
  lease.client:deliver({ _lease = "ended", task = lease.task, text = reason, failed = failed })
  if not lease.conversation.spared then
    self.conversations:close(lease.conversation, reason)
  end
  if lease.grant and lease.grant.once and room.acl:grant_of(lease.agent, "drive") == lease.grant then
    room.acl:take(lease.agent, "drive", nil, true)
  end
  room.scope:spawn(self.clean_up, self, lease)
end

---@param agent string
---@param id integer a task's
---@return hh.Lease? that task's, until its clean-up is over
function Leases:of(agent, id)
  local lease = self.held[agent]
  return lease and lease.task == id and lease or nil
end

---Ends a task's lease, if it has one.
---@param agent string
---@param id integer
---@param reason string
function Leases:release(agent, id, reason)
  local lease = self:of(agent, id)
  if lease then
    self:finish(lease, reason)
  end
end

---Waits until the processes of each lease and conversation that has ended are gone.
---@param agent? string only this one's
function Leases:settle(agent)
  self.conversations:settle(agent)
  for name, lease in pairs(tables.merge(self.held)) do
    while (agent or name) == name and lease.ended and self.held[name] == lease do
      self.changed:wait()
    end
  end
end

return Leases
