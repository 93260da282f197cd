-- A room's tries: starting them, giving them follow-ups, and telling everyone how they stand.
local Try = require("hh.tries.try")
local fiber = require("hh.async.fiber")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local words = require("hh.tries.words")

local MOST_KEPT, MOST_AT_ONCE, ECHO_BYTES = 64, 16, 4000
local UPDATE = "The workspace has moved on since you began. Its later work has now been merged into your files, with "
  .. "conflict marks where it clashes with yours. Resolve each clash so that both changes are kept, and check your work."

---@class hh.Tries
---@field room hh.Room
---@field broker hh.Broker
---@field forks hh.Forks
---@field agents hh.Agents
---@field all hh.Try[] oldest first; a new list at each change
---@field private announcing? hh.Fiber
local Tries = {}
Tries.__index = Tries

---@param room hh.Room
---@param forks hh.Forks
---@param agents hh.Agents
---@return hh.Tries
function Tries.new(room, forks, agents)
  local self = setmetatable({ room = room, broker = forks.broker, forks = forks, agents = agents }, Tries)
  self.all = tables.map(forks.all, function(fork)
    agents.list:skip_to(math.max(fork.number, table.unpack(tables.at(fork.kept, "try", "tasks") or {})))
    return tables.at(fork.kept, "try") and not fork.kept.unfinished and Try.new(self, fork.kept.try, fork) or nil
  end)
  room.events:on("fork", function()
    return self.all[1] and self:announce()
  end)
  room.events:on("connect", function(client)
    return self.all[1] and client:deliver(self:frame(client.member))
  end)
  room.events:on("task waits", function(task)
    self:offer_fork(task)
  end)
  return self
end

---@param member hh.Member
---@param try hh.Try
---@return boolean whether it is of an opening that they may know of
function Tries:shows(member, try)
  return member.owner or self.room.journal:shows(member, try.notes.opening)
end

---@param member hh.Member
---@return hh.TryFacts[]
function Tries:list(member)
  return tables.map(self.all, function(try)
    return self:shows(member, try) and try:facts() or nil
  end)
end

---@package
---@param member hh.Member
---@return table
function Tries:frame(member)
  return { _ai = "tries", list = self:list(member) }
end

---Tells everyone how the tries stand, once for all the changes of this moment.
function Tries:announce()
  self.announcing = self.announcing
    or self.room.scope:spawn(function()
      self.announcing = nil
      for _, member in pairs(self.room.members) do
        member:deliver(self:frame(member))
      end
    end)
end

---@param id integer of any of its tasks
---@return hh.Try?
function Tries:of(id)
  return tables.first(self.all, function(try)
    return try.id == id or tables.find(try.notes.tasks, id) ~= nil
  end)
end

---For /diff. A merged try's changes are in the workspace's own history.
---@param id integer
---@return hh.History?
---@return string? problem
---@return table? held to close afterwards
function Tries:history_of(id)
  local try = self:of(id)
  if try and not try.notes.merged then
    return try:history()
  end
end

---@param member hh.Member
---@param id integer
---@return hh.Try?
---@return string? problem
function Tries:find(member, id)
  local try = self:of(id)
  if not (try and self:shows(member, try)) then
    return nil, ("There is no try %d. /try lists them."):format(id)
  end
  return try
end

---@private
---@param from hh.Member
---@param agent string
---@param count integer of tasks
---@return string? problem for which that agent cannot be given them
function Tries:refusal(from, agent, count)
  local bridge = self.agents.bridges[agent]
  if not bridge then
    return ("No agent is called %s."):format(text.brief(agent, 40))
  elseif not bridge.profile then
    return ("%s is an outside program, which works only in the room's own sandbox."):format(agent)
  elseif not bridge.client.member:has("drive") then
    return ("%s does not have drive. /grant %s gives it."):format(agent, agent)
  elseif count > 1 and self.room.acl:grant_of(agent, "drive").once then
    return ("%s's grant is for one task. /grant %s gives one that lasts."):format(agent, agent)
  end
  return bridge:queue_refusal(from, count)
end

---Starts a try for each agent, `count` times, and does not wait.
---@param from hh.Member
---@param agents string[]
---@param count integer
---@param task string
---@return integer[]? ids
---@return string? problem
function Tries:start(from, agents, count, task)
  local total, each = #agents * count, {}
  local problem = self.room.status.state ~= "starting" and self.forks:refusal()
  if problem then
    return nil, ("There can be no try: %s."):format(problem)
  elseif total < 1 or total > MOST_AT_ONCE then
    return nil, ("One /try starts from 1 to %d tries."):format(MOST_AT_ONCE)
  elseif #self.all + total > MOST_KEPT then
    return nil, ("A room keeps %d tries at most, and has %d. /drop some."):format(MOST_KEPT, #self.all)
  end
  for _, agent in ipairs(agents) do
    each[agent] = (each[agent] or 0) + count
    problem = problem or self:refusal(from, agent, each[agent])
  end
  if problem then
    return nil, problem
  end
  local room, ids = self.room, {}
  local named = table.concat(agents, " ") .. (count > 1 and " x" .. count or "")
  room:say(from.name, ("/try %s !%s"):format(named, text.shorten(task, ECHO_BYTES)))
  for index = 0, total - 1 do
    local agent = agents[index // count + 1]
    local try = Try.new(self, { agent = agent, from = from.name, group = ids[1], opening = room.journal.opening })
    table.insert(ids, self:give(try, from, task).id)
    self.all = tables.join(self.all, { try })
  end
  if total > self.forks.limit then
    room:notice("info", ("%d run at once, and the rest wait."):format(self.forks.limit))
  end
  return ids
end

---@private
---@param try hh.Try
---@param from hh.Member
---@param task string
---@return hh.Task
function Tries:give(try, from, task)
  local main, notes = self.agents.bridges[try.notes.agent], try.notes
  if not (try.bridge and try.bridge.client == main.client) then
    try.bridge = main:branch(try, tables.join(self.agents.steps, { try }), notes.memory)
  end
  self:announce()
  return try.bridge:begin(from, task, "task")
end

---Gives a try's agent more to do, in the same fork.
---@param from hh.Member
---@param id integer
---@param task? string without it, the agent brings the try up to date with the workspace
---@return integer? id of the new task
---@return string? problem
function Tries:follow_up(from, id, task)
  local try, problem = self:find(from, id)
  problem = problem
    or try and (try.busy and ("Try %d is %s."):format(id, try.busy) or self:refusal(from, try.notes.agent, 1))
    or try and not task and try:undone_refusal()
    or nil
  if problem or not try then
    return nil, problem
  end
  self.room:say(from.name, ("/try %d %s"):format(try.id, task and "!" .. text.shorten(task, ECHO_BYTES) or "update"))
  local given = self:give(try, from, task or UPDATE)
  try.behind[given] = not task or nil
  return given.id
end

---@package
---@param task hh.Task which has to wait for its agent, or for the workspace
function Tries:offer_fork(task)
  if
    task.kind == "task"
    and not (task.bridge.site or task.is_plan or self.forks:refusal() or self:refusal(task.from, task.agent, 1))
  then
    local command = "/try " .. task.id
    task.from:deliver({
      _chat = "notice",
      level = "info",
      text = ("Task %d has to wait. %s runs it now, in a fork."):format(task.id, command),
      actions = { { key = "f", label = "run it in a fork", command = command } },
    })
  end
end

---Makes a try of a task that has not begun to act.
---@param member hh.Member
---@param id integer
---@return integer[]? ids
---@return string? problem
function Tries:move(member, id)
  local task = self.agents:tasks({ id = id, from = not member.owner and member or nil })[1]
  if not task or task.kind ~= "task" or task.bridge.site or task.is_plan or task.conversation or task.result then
    return nil, ("You have no task %d that is waiting. To give a try more to do: /try %d !TEXT"):format(id, id)
  end
  local ids, problem = self:start(task.from, { task.agent }, 1, task.text)
  if ids then
    task:interrupt(("it goes on as try %d"):format(ids[1]))
  end
  return ids, problem
end

---One of a try's tasks has ended. Once its whole group has, the room gets their table.
---@param try hh.Try
function Tries:ended(try)
  try:changed()
  self.room.scope:spawn(function() -- after the task's `done`
    -- All get the table, and a new guest is to see nothing from an earlier opening.
    local is_earlier = try.notes.opening ~= self.room.journal.opening
    local group = tables.filter(self.all, function(other)
      return other == try or other.notes.group == try.notes.group and not is_earlier
    end)
    if tables.first(group, Try.is_at_work) then
      return
    end
    local facts, is_news = tables.map(group, Try.facts), false
    for index, one in ipairs(group) do
      is_news, one.reported = is_news or one.reported ~= facts[index].task and not one.busy, facts[index].task
    end
    local begun = tables.filter(group, Try.has_begun)
    if is_news and begun[1] and not self.room.closing then
      facts = is_earlier and { tables.merge(facts[1], { text = "", from = "" }) } or facts
      self.room:notice("info", words.table(facts) .. "\n" .. words.next_steps(facts), { tries = facts })
    end
    self:discard(tables.except(group, begun))
  end)
end

---Deletes tries that ended before they had a fork, and so hold no work. A screen folds a try's steps away, and these go
---with them, so the room is told each cause.
---@private
---@param unbegun hh.Try[]
function Tries:discard(unbegun)
  local told = {}
  for _, try in ipairs(unbegun) do
    if not (try.busy or try:is_at_work()) then
      if try.outcome and not (told[try.outcome] or self.room.closing) then
        told[try.outcome] = true
        self.room:notice("warn", ("Try %d did not begin. %s"):format(try.id, try.outcome))
      end
      try:delete("it has no fork")
    end
  end
end

---@param member hh.Member
---@param id integer
---@return boolean? ok
---@return string? problem
function Tries:drop(member, id)
  local try, problem = self:find(member, id)
  if not try then
    return nil, problem
  end
  local others = tables.first(try:open_tasks(), function(task)
    return task.from ~= member and not member.owner
  end)
  if not member:has("drive") then
    return nil, "Dropping a try is for drivers. /drive asks the owner."
  elseif try.busy or others then
    return nil, ("Try %d is %s."):format(try.id, try.busy or "at work on someone else's task")
  end
  local deleted, cause = try:delete(member.name .. " dropped the try")
  return deleted, not deleted and ("Try %d was not deleted: %s."):format(try.id, cause) or nil
end

---@param try hh.Try which has been deleted
function Tries:forget(try)
  self.all = tables.without(self.all, try)
  self:announce()
end

---A script's room keeps no try.
function Tries:close()
  fiber.map(not self.forks.record.id and self.all or {}, function(try)
    return try:delete("the room closed") or true
  end)
  self.forks:close()
end

return Tries
