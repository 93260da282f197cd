-- The room's agents. Each member that is an agent has a bridge, and this passes on to it what happens in the room.
local Bridge = require("hh.agent.bridge")
local Condition = require("hh.async.condition")
local List = require("hh.agent.list")
local completions = require("hh.agent.completions")
local fiber = require("hh.async.fiber")
local harnesses = require("hh.agent.harnesses")
local model = require("hh.model")
local outside = require("hh.agent.outside")
local profiles = require("hh.model.profiles")
local tables = require("hh.util.tables")

-- Of the room's. Each has a method here, such as `on_join`.
local EVENTS = { "join", "connect", "disconnect", "message", "undone", "policy", "grant", "revoke", "sandbox" }

---@class hh.Agents
---@field room hh.Room
---@field broker hh.Broker
---@field gate hh.Gate
---@field bridges table<string, hh.Bridge> by name
---@field open hh.Task[] those whose `done` is not yet out, oldest first; a new list at each change
---@field conversations hh.Conversation[] each until its processes are confirmed gone; the same
---@field steps hh.TaskStep[]
---@field list hh.TaskList
---@field expecting? boolean the room is opening, and may be about to launch a sandbox
---@field changed hh.Condition for any change to a queue, a task or a conversation
local Agents = {}
Agents.__index = Agents

---@param joined { name: string }
function Agents:on_join(joined)
  local member = self.room.members[joined.name]
  if member and member.kind == "agent" then
    self.bridges[member.name] = Bridge.new(self, assert(next(member.clients)))
  end
  for _, task in ipairs(self.open) do
    if member and member.proven and task.from.proven and task.from.name == member.name then
      task.from = member
    end
  end
end

---@param client hh.Client
function Agents:on_connect(client)
  self.list:repeat_to(client, self.open)
  for _, task in ipairs(self.open) do
    if task.announcer.questions > 0 then
      client:deliver(task.announcer:asking_frame())
    end
  end
end

---In the room's sandbox, and in every fork.
---@private
---@param agent string
---@param reason string
function Agents:end_conversations(agent, reason)
  for _, conversation in ipairs(self.conversations) do
    if conversation.agent == agent then
      conversation:close(reason)
    end
  end
end

---@param client hh.Client
function Agents:on_disconnect(client)
  local bridge = self.bridges[client.member.name]
  if bridge and bridge.client == client then
    self.bridges[bridge.name] = nil
    bridge:close()
    self:end_conversations(bridge.name, "the agent left")
  end
end

---@param message table
function Agents:on_message(message)
  for _, bridge in pairs(self.bridges) do
    bridge.memory:hear(message)
  end
end

---@param undo { agent: string, text: string }
function Agents:on_undone(undo)
  if self.bridges[undo.agent] then
    self.bridges[undo.agent].memory:tell(undo.text)
  end
end

function Agents:on_policy()
  for _, task in ipairs(self.open) do
    local problem = task.conversation and harnesses.cannot_ask(task)
    if problem then
      task:interrupt(problem, true)
    end
  end
end

---@param grant { right: hh.Right, target: string }
function Agents:on_grant(grant)
  self:on_policy() -- a grant with `ask` also has calls judged
  if grant.right == "drive" and self.bridges[grant.target] then
    self.bridges[grant.target]:warm_up()
  end
end

---@param revoke hh.RightEvent
function Agents:on_revoke(revoke)
  if revoke.right == "drive" and self.bridges[revoke.target] then
    self:end_conversations(revoke.target, "its drive was revoked")
    for _, task in ipairs(self:tasks({ agent = revoke.target })) do
      if task.bridge.site and not (revoke.spent and task.result) then -- one may be waiting for its fork, or its check
        task:interrupt("its drive was revoked")
      end
    end
  end
  self.changed:notify()
end

---@param status { state: string }
function Agents:on_sandbox(status)
  for _, bridge in pairs(self.bridges) do
    bridge.unusable = status.state == "ready" and bridge.unusable or nil
    bridge:warm_up()
  end
  self.changed:notify()
end

---@param room hh.Room
---@param broker hh.Broker
---@param gate hh.Gate
---@return hh.Agents
function Agents.new(room, broker, gate)
  local self = setmetatable({
    room = room,
    broker = broker,
    gate = gate,
    bridges = {},
    open = {},
    conversations = {},
    steps = {},
    list = List.new(room),
    changed = Condition.new(),
  }, Agents)
  for _, event in ipairs(EVENTS) do
    room.events:on(event, function(details)
      self["on_" .. event](self, details)
    end)
  end
  for _, event in ipairs({ "down", "fork down" }) do
    broker.events:on(event, function(reason, failed, sandbox)
      for _, conversation in ipairs(self.conversations) do
        if conversation.sandbox == sandbox then
          conversation:close(reason, failed and "failed" or nil)
          if sandbox ~= broker:current() then
            conversation.life:cancel() -- its processes go with the sandbox
          end
        end
      end
    end)
  end
  table.insert(room.commands.completers, completions(self))
  outside.add_routes(room.routes._ai, self.bridges)
  return self
end

---Goes on from the journal, before anyone has joined.
function Agents:restore()
  for _, task in ipairs(self.list:restore()) do
    local said = { _chat = "message", from = task.name, task = task.task, opening = task.opening, style = "failed" }
    self.room:post(tables.merge(said, { text = "■ cut off · hh ended before the task did" }))
  end
end

---@param step hh.TaskStep
function Agents:around(step)
  table.insert(self.steps, step)
end

---Has tasks wait for the room's first launch, which can begin only after the agents have joined.
---@return table to close when that launch is over
function Agents:expect_sandbox()
  self.expecting = true
  return fiber.defer(function()
    self.expecting = nil
    self.changed:notify()
  end)
end

---Returns once the agent has joined. It stays until it is sent away.
---@param name string
---@param options hh.AgentOptions
---@return boolean? ok
---@return string? problem
function Agents:start(name, options)
  local room = self.room
  local profile, problem = profiles.resolve(options, room.config.models)
  if profile and options.fallback and not model.answers(profile) then
    local words = "No model server answers at %s, so %s uses %s until one does."
    room:notice("info", words:format(model.address(profile), name, options.fallback))
    profile, problem = profiles.fallback(profile, options.fallback, room.config.models)
  end
  if not profile then
    return nil, problem
  end
  local client, reason = room:join({ name = name, kind = "agent" }, function() end)
  if not client then
    return nil, reason
  end
  room.events:emit("agent", name, options)
  self:host(client, profile)
  return true
end

---Has the room itself carry out the tasks of an agent that has just joined.
---@param client hh.Client
---@param profile hh.Profile
function Agents:host(client, profile)
  if not client.closed then -- a handler of "join" may have sent it away
    self.bridges[client.member.name]:use(profile)
  end
end

---@param filter? { agent?: string, from?: hh.Member, id?: integer }
---@return hh.Task[] the open ones that match, oldest first
function Agents:tasks(filter)
  return tables.filter(self.open, function(task)
    return not filter
      or task.agent == (filter.agent or task.agent)
        and task.from == (filter.from or task.from)
        and task.id == (filter.id or task.id)
  end)
end

---Cancels tasks, and waits for their `done`.
---@param tasks hh.Task[]
---@param reason string
function Agents:cancel(tasks, reason)
  for _, task in ipairs(tasks) do
    task:interrupt(reason)
  end
  for _, task in ipairs(tasks) do
    task.fiber:ended()
  end
end

---Waits until the processes of each task and conversation that has ended are gone.
function Agents:await_cleanup()
  local tasks = self.open
  for _, conversation in ipairs(self.conversations) do
    conversation:await_killed()
  end
  for _, task in ipairs(tasks) do
    if task.result then
      task.fiber:ended()
    end
  end
end

return Agents
