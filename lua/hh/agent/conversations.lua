-- Conversations: the life of an agent's processes in the sandbox, and the token that they hold. One
-- lasts for a single task, unless the harness keeps a process for the next. It permits nothing by
-- itself: the gate opens to its token only under a lease.
local Condition = require("hh.async.condition")
local Events = require("hh.async.events")
local Sandbox = require("hh.sandbox")
local fiber = require("hh.async.fiber")
local log = require("hh.util.log")
local profiles = require("hh.model.profiles")
local programs = require("hh.sandbox.programs")
local reaper = require("hh.agent.reaper")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local unattended = require("hh.agent.unattended")

local debug = log.new("conversations")

local START_SECONDS = 120 -- for a kept process to be ready
local AUDIT_SECONDS = 1 -- after a task, before the engine is asked what still runs; that is slow, and another may follow

---@class hh.Conversation
---@field agent string
---@field client hh.Client the bridge's
---@field sandbox hh.Sandbox
---@field account hh.Account
---@field profile hh.Profile the one model that the gate serves it, with its key
---@field token string secret
---@field tag string public; it names its supervisors
---@field scope hh.Fiber ends with it
---@field spared? string[] the pids that outlive each task, once its harness is ready
---@field ended? boolean
---@field package tools string the version of those on offer when it began
---@field package busy? boolean with a task
---@field package starting? hh.Fiber
---@field package audit? hh.Fiber
---@field package reaped? boolean

---@class hh.Conversations
---@field events hh.Events "closed", with the conversation, the reason, and whether it is a failure
---@field package room hh.Room
---@field package broker hh.Broker
---@field package gate hh.Gate
---@field package held table<string, hh.Conversation> by agent, until its processes are confirmed gone
---@field package changed hh.Condition
local Conversations = {}
Conversations.__index = Conversations

---Where a harness may work, as the fields of a frame.
---@param conversation hh.Conversation
---@return table
function Conversations.describe(conversation)
  local sandbox, account, places = conversation.sandbox, conversation.account, {}
  for _, program in ipairs(tables.join(programs.always(), programs.of(conversation.profile.harness))) do
    places[program.name] = sandbox:program(program.name)
  end
  return tables.merge(places, {
    tag = conversation.tag,
    gate = ("http://127.0.0.1:%d/%s"):format(sandbox.ports.gate, conversation.token),
    helper = sandbox.helper,
    cwd = sandbox.workspace,
    uid = account.uid,
    gid = account.gid,
    env = Sandbox.variable_list(tables.merge(sandbox:environment(account), unattended.VARIABLES)),
  })
end

---@param room hh.Room
---@param broker hh.Broker
---@param gate hh.Gate
---@return hh.Conversations
function Conversations.new(room, broker, gate)
  local self = setmetatable(
    { room = room, broker = broker, gate = gate, held = {}, events = Events.new(), changed = Condition.new() },
    Conversations
  )
  room.events:on("revoke", function(revoke)
    if revoke.right == "drive" and self.held[revoke.target] then
      self:close(self.held[revoke.target], "its drive was revoked")
    end
  end)
  room.events:on("disconnect", function(client)
    if self:of(client) then
      self:close(self.held[client.member.name], "the agent left")
    end
  end)
  room.events:on("script", function()
    for _, conversation in pairs(tables.merge(self.held)) do
      self:retire_if_stale(conversation)
    end
  end)
  broker.events:on("down", function(reason, failed)
    for _, conversation in pairs(tables.merge(self.held)) do
      self:close(conversation, reason, failed)
    end
  end)
  return self
end

---An agent reads its list of tools once. The gate refuses a withdrawn one at once, but a new one needs a new list.
---@package
---@param conversation hh.Conversation
function Conversations:retire_if_stale(conversation)
  if not conversation.busy and conversation.tools ~= self.gate:tools_version() then
    self:close(conversation, "its tools changed")
  end
end

---@param client hh.Client
---@param tag? any
---@return hh.Conversation? that bridge's live one, if it has this tag
function Conversations:of(client, tag)
  local found = self.held[client.member.name]
  return found and not found.ended and found.client == client and (tag or found.tag) == found.tag and found or nil
end

---Copies in the programs that the image was not prepared with.
---@private
---@param sandbox hh.Sandbox
---@param harness string
---@return string? problem
function Conversations:equip(sandbox, harness)
  for _, program in ipairs(programs.of(harness)) do
    if not program.always then
      local _ <close> = sandbox.installing:lock()
      local supplied, problem = programs.supply(sandbox, program, self.broker.context.progress)
      if not supplied then
        return ("%s could not be installed: %s"):format(program.title or program.name, problem)
      end
    end
  end
end

---Begins a conversation for an agent that has drive, once its last one is gone.
---@param client hh.Client
---@param profile any as the bridge sent it
---@return hh.Conversation?
---@return string? reason
function Conversations:open(client, profile)
  local agent = client.member
  local valid, problem = profiles.check_wire(profile)
  if not valid then
    return nil, problem
  elseif self:of(client) then
    self:close(self.held[agent.name], "another began")
  end
  while self.held[agent.name] do
    self.changed:wait()
  end
  local sandbox = self.broker:current()
  if not sandbox or sandbox.paused then
    return nil, sandbox and "the sandbox is paused" or "no sandbox is running"
  elseif not agent:has("drive") then
    return nil, "it does not have drive"
  end
  local account, cause = sandbox.accounts:get(agent.name, true)
  cause = cause or self:equip(sandbox, tostring(profile.harness))
  -- Anything may have changed while we waited.
  if cause or not (account and agent:has("drive") and self.broker:current() == sandbox) or self.held[agent.name] then
    return nil, cause or "it does not have drive"
  end
  local conversation = {
    agent = agent.name,
    client = client,
    sandbox = sandbox,
    account = account,
    profile = profile,
    token = text.token(24),
    tag = "task-" .. text.token(6),
    scope = fiber.scope(sandbox.scope),
    tools = self.gate:tools_version(),
  }
  self.held[agent.name] = conversation
  log.hide(conversation.token)
  log.hide(profile.key)
  debug("%s begins %s", agent.name, conversation.tag)
  self.room.events:emit("conversation", conversation)
  return conversation
end

---Lets a process that is to be kept learn of its model and its tools, until `ready`.
---@param conversation hh.Conversation
function Conversations:await_ready(conversation)
  conversation.starting = conversation.scope:spawn(function()
    fiber.sleep(START_SECONDS)
    self:close(conversation, ("its program was not ready within %d s"):format(START_SECONDS), true)
  end)
  self.gate:open(conversation.token, {
    room = self.room,
    sandbox = conversation.sandbox,
    client = conversation.client,
    agent = conversation.agent,
    profile = conversation.profile,
    conversation = conversation,
    scope = conversation.starting,
  })
end

---Shuts the gate, and notes the processes that are to be kept: those that there are before any task.
---@param conversation hh.Conversation
function Conversations:ready(conversation)
  local starting = conversation.starting
  conversation.starting = nil
  if not starting then
    return
  end
  starting:cancel()
  conversation.spared = reaper.list(conversation)
  if not conversation.spared then
    self:close(conversation, "its processes could not be listed", true)
  end
end

---A task begins.
---@param conversation hh.Conversation
function Conversations:resume(conversation)
  conversation.busy = true
  if conversation.audit then
    conversation.audit:cancel()
  end
end

---A task is over: kills what it left, or else ends the conversation.
---@param conversation hh.Conversation
---@return string[] commands that were killed
function Conversations:sweep(conversation)
  local killed = reaper.sweep(conversation)
  if not killed then
    self:close(conversation, "what its task left running could not be ended", true)
  elseif conversation.account.uid then
    conversation.audit = conversation.scope:spawn(function()
      fiber.sleep(AUDIT_SECONDS)
      if (reaper.count(conversation) or 0) > #conversation.spared then
        self:close(conversation, "the engine saw more processes than its own", true)
      end
    end)
  end
  conversation.busy = false
  self:retire_if_stale(conversation)
  return tables.filter(killed or {}, function(command)
    return not command:find(unattended.RELAY, 1, true)
  end)
end

---@private
---@param conversation hh.Conversation
function Conversations:clean_up(conversation)
  local _ <close> = fiber.defer(function()
    self.held[conversation.agent] = nil
    self.changed:notify()
  end)
  local killed = reaper.kill(conversation)
  conversation.reaped = true -- a task's `done` need not wait for the engine; the next conversation does
  self.changed:notify()
  reaper.confirm(conversation, killed)
end

---Ends a conversation, and all the agent's processes.
---@param conversation hh.Conversation
---@param reason string
---@param failed? boolean nobody asked for it
function Conversations:close(conversation, reason, failed)
  if conversation.ended then
    return
  end
  debug("%s ends: %s", conversation.tag, reason)
  conversation.ended = true
  conversation.scope:cancel()
  if conversation.starting then
    conversation.starting:cancel()
  end
  self.events:emit("closed", conversation, reason, failed)
  conversation.client:deliver({ _lease = "closed", tag = conversation.tag, text = reason })
  if self.broker:current() == conversation.sandbox then
    conversation.sandbox.scope:spawn(self.clean_up, self, conversation)
  else
    self.held[conversation.agent] = nil -- its processes go with the sandbox
    self.changed:notify()
  end
end

---Waits until the helper has killed the processes of each conversation that has ended.
---@param agent? string only this one's
function Conversations:settle(agent)
  for name, ending in pairs(tables.merge(self.held)) do
    while (agent or name) == name and ending.ended and not ending.reaped and self.held[name] == ending do
      self.changed:wait()
    end
  end
end

return Conversations
