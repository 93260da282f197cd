-- One agent's side of the room: its queue of tasks, its conversation, and the model and harness that it uses.
local Conversation = require("hh.agent.conversation")
local Events = require("hh.async.events")
local Member = require("hh.room.member")
local Memory = require("hh.agent.memory")
local Task = require("hh.agent.task")
local approvals = require("hh.agent.approvals")
local attachments = require("hh.agent.attachments")
local model = require("hh.model")
local modules = require("hh.modules")
local outside = require("hh.agent.outside")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local QUEUE, QUEUE_EACH_GUEST = 32, 8
local SESSION_KEYS = { "harness", "provider", "model", "tools", "context", "max_tokens", "vision" } -- of a profile
local ECHO_BYTES, LATER_LOG_BYTES = 4000, 32 * 1024

---Where a bridge's tasks act, if that is not the room's own sandbox.
---@class hh.TaskSite
---@field hook string which judges them, in place of `task`
---@field marks table fields for all their frames
---@field add fun(self, task: hh.Task) it has been given. This does not wait
---@field enter fun(self, task: hh.Task): string? its turn has come, and it may act; gives a problem if there is no sandbox
---@field sandbox fun(self): hh.Sandbox?
---@field interrupt fun(self, task: hh.Task) someone stops it, perhaps after its agent has ended
---@field leave fun(self, task: hh.Task, done: table) its `done` is about to go out. This does not wait

---@class hh.Bridge
---@field site? hh.TaskSite
---@field steps hh.TaskStep[] the room's work around each task
---@field agents hh.Agents
---@field room hh.Room
---@field client hh.Client
---@field name string
---@field profile? hh.Profile without one, an outside program carries out the tasks
---@field frames hh.Events what such a program has sent, by kind
---@field queue hh.Task[] those that wait only for their turn; the first has it
---@field memory hh.Memory
---@field reports { task?: hh.Report, question?: hh.Report } the latest task's, and a later question's
---@field unusable? boolean the agent's own harness cannot work in this sandbox, so it uses `simple`
---@field lost? string why a conversation that had tasks in it is gone
---@field private conversation? hh.Conversation the latest
local Bridge = {}
Bridge.__index = Bridge

---@param agents hh.Agents
---@param client hh.Client
---@return hh.Bridge
function Bridge.new(agents, client)
  return setmetatable({
    agents = agents,
    room = agents.room,
    client = client,
    name = client.member.name,
    frames = Events.new(),
    queue = {},
    steps = agents.steps,
    memory = Memory.recall(agents.room, client.member.name),
    reports = {},
  }, Bridge)
end

---A second bridge of the same agent, which starts from what this one knows and works beside it.
---@param site hh.TaskSite
---@param steps hh.TaskStep[]
---@param memory? hh.KeptMemory what it knew there before
---@return hh.Bridge
function Bridge:branch(site, steps, memory)
  local other = Bridge.new(self.agents, self.client)
  other.site, other.steps, other.profile, other.memory = site, steps, self.profile, self.memory:branch(memory)
  return other
end

---@return hh.Sandbox? the one in which a task that began now would act
function Bridge:sandbox()
  if self.site then
    return self.site:sandbox()
  end
  return self.agents.broker:current()
end

---@return string of the harness in use
function Bridge:harness_name()
  return self.unusable and "simple" or self.profile.harness
end

---@return hh.Harness?
---@return string? problem
function Bridge:harness()
  if not self.profile then
    return outside.HARNESS
  end
  return modules.find("harness", self:harness_name())
end

---@private
---@return string
function Bridge:describe()
  local profile = assert(self.profile)
  local where = model.provider(profile).respond and "" or " at " .. model.address(profile)
  return ("%s%s, %s harness"):format(profile.model, where, self:harness_name())
end

---An agent's session holds its model and its tools, so it is resumed only while this is the same.
---@return string
function Bridge:session_basis()
  local values = tables.map(SESSION_KEYS, function(key)
    return tostring(tables.at(self.profile, key))
  end)
  return self.memory.id .. " " .. table.concat(values, " ")
end

---Changes to a profile, and tells the room where its words would go.
---@param profile hh.Profile
function Bridge:use(profile)
  self:end_conversation("its model changed")
  self.profile, self.unusable = profile, nil
  local about = model.provider(profile).about
    or ("I use %s. When you address me, your words and the recent chat go there."):format(self:describe())
  local greeting = "%s Ask with /ai %s QUESTION, or give me a task with /ai %s !TASK."
  self.room:say(self.name, greeting:format(about, self.name, self.name), { style = "note" })
  self:warm_up()
end

---@param reason string
function Bridge:end_conversation(reason)
  if self.conversation then
    self.conversation:close(reason)
  end
end

---The conversation for the next task, which may not be ready yet. It does not wait.
---@param sandbox hh.Sandbox
---@param harness hh.Harness
---@return hh.Conversation
function Bridge:conversation_in(sandbox, harness)
  local last = self.conversation
  if last then
    last:close_if_stale(harness)
    if not last.closed then
      return last
    end
    self.lost = last.state and last.remembers and last.closed.reason or self.lost
  end
  self.conversation = Conversation.open(self, sandbox, harness)
  return self.conversation
end

---Starts the agent's program as soon as it may act, so that its first task need not wait for that.
function Bridge:warm_up()
  local sandbox, has_one = self:sandbox(), self.conversation and not self.conversation.closed
  local harness = sandbox and not (has_one or sandbox.paused) and self.client.member:has("drive") and self:harness()
  if sandbox and harness and harness.open then
    self:conversation_in(sandbox, harness)
  end
end

---@return { name: string, description?: string }[] those of its program, once that runs
function Bridge:commands()
  local last = self.conversation
  return last and last.state and last.harness.commands and last.harness.commands(last.state) or {}
end

---@param from hh.Member
---@param count integer
---@return string? problem if the agent has no room for so many more tasks of theirs
function Bridge:queue_refusal(from, count)
  local name = self.name
  local all, own = #self.agents:tasks({ agent = name }), #self.agents:tasks({ agent = name, from = from })
  if all + count > QUEUE or own + count > QUEUE_EACH_GUEST and not from.owner then
    return ("%s's queue is full (%d in all, %d for each guest). Wait, or /ai cancel."):format(
      name,
      QUEUE,
      QUEUE_EACH_GUEST
    )
  end
end

---@param from hh.Member
---@param words string
---@param kind "task"|"question"
---@return hh.Task task which begins when the caller next waits
function Bridge:begin(from, words, kind)
  local task = Task.start(self, from, words, kind)
  self.room.events:emit("task", { task = task.id, name = self.name, from = from.name, text = words, kind = kind })
  return task
end

---@param from hh.Member
---@param words string
---@param kind "task"|"question"
---@return integer? id
---@return string? problem
function Bridge:submit(from, words, kind)
  local room, name = self.room, self.name
  local full = self:queue_refusal(from, 1)
  if full then
    return nil, full
  end
  local ahead = #tables.filter(self.agents.open, function(task)
    return task.bridge == self
  end)
  room:say(from.name, ("/ai %s %s%s"):format(name, kind == "task" and "!" or "", text.shorten(words, ECHO_BYTES)))
  local task = self:begin(from, words, kind)
  if ahead > 0 then
    room:notice("info", ("%s's %s waits: %s has %d before it."):format(from.name, kind, name, ahead))
  end
  return task.id
end

---Adds to the task that is running. The policy is asked as for a new task.
---@param from hh.Member
---@param words string
---@return boolean? ok
---@return string? problem
function Bridge:steer(from, words)
  local name, task = self.name, self.queue[1]
  if from.watch_only then
    return nil, ("Refused: %s."):format(Member.WATCH_ONLY:format(from.name))
  elseif not (task and task.acting) or task.result then
    local is_coming = self.agents:tasks({ agent = name })[1] and not (task and task.result)
    local why = is_coming and "has not begun to act. Try again when it has" or "is not running a task"
    return nil, ("%s %s. /ai %s !TASK gives it a new one."):format(name, why, name)
  end
  local question = ("Let %s add this to %s's task?\n%s"):format(from.name, name, words)
  local allowed, reason = self.room:decide("task", from, { agent = name, text = words, steer = true }, question)
  if allowed then
    reason = self.memory:share_with(from, name, function(asked)
      return self.room:ask(asked)
    end)
    allowed = not reason
  end
  local attached = allowed and task.report and attachments.read(task, from, words, false).text or ""
  if not allowed or task.result then
    return nil, allowed and "The task has ended meanwhile." or ("Refused: %s."):format(reason)
  elseif not task.steer then
    return nil, ("%s's harness takes nothing more during a task. Give it a follow-up instead."):format(name)
  end
  approvals.join(task, from)
  local problem = task.steer(words .. attached)
  if problem then
    return nil, problem
  end
  self.room:say(from.name, ("/ai steer %s %s"):format(name, text.shorten(words, ECHO_BYTES)))
  return true
end

---@private
---@return string the last task's, and a later question's
function Bridge:log()
  local last, later = self.reports.task, self.reports.question
  if last and later then
    return ("%s\n\n[a later question]\n%s"):format(last:log(), text.shorten(later:log(), LATER_LOG_BYTES))
  end
  last = last or later
  return last and last:log() or self.name .. " has done nothing since the room opened."
end

---@private
---@return string
function Bridge:reset()
  self:end_conversation("it was reset")
  self.memory:forget()
  self.conversation, self.lost = nil, nil
  self:warm_up()
  return "Done."
end

---@param about "profile"|"log"|"models"|"reset"
---@return string? answer
---@return string? problem
function Bridge:query(about)
  if not self.profile then
    return outside.query(self, { about = about })
  elseif about == "models" then
    return model.listing(self.profile)
  end
  return (({ log = self.log, reset = self.reset })[about] or self.describe)(self)
end

---The agent has left.
function Bridge:close()
  for _, task in ipairs(self.agents:tasks({ agent = self.name })) do
    task:stop("cancelled", self.name .. " left the room.")
  end
  self:end_conversation("the agent left")
  if not self.room.closing then
    self.memory:forget()
  end
end

return Bridge
