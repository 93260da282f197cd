-- Plans: an agent reads and proposes in a fork that is thrown away, and carries the plan out once people have had
-- their say. Where no fork isolates it, it plans in the room's sandbox, and each call but a read needs a yes.
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local ECHO_BYTES, PLAN_BYTES, COMMENT_BYTES, MOST_COMMENTS = 4000, 24 * 1024, 1000, 20
local ASK = "Do not carry this out yet. Read what you need, and answer with a plan for it, in numbered steps. "
  .. "Change nothing.\n\n"
local GO = "Carry out your plan for this request: %s\n\nYour plan:\n%s%s"
local COMMENTS = "\n\nPeople's comments on it, which come first where they differ:\n"

---@class hh.Plan
---@field from hh.Member
---@field request string
---@field text? string once the agent has answered
---@field comments string[] what drivers have said since

---The fork of one plan.
---@class hh.PlanSite: hh.TaskSite
---@field forks hh.Forks
---@field fork hh.Fork
---@field hold? hh.ForkHold
local Site = { hook = "try", marks = {}, interrupt = function() end }
Site.__index = Site

---@param task hh.Task
function Site:add(task)
  self.fork = self.forks:add(task.id)
end

---@return string? problem
function Site:enter()
  local problem
  self.hold, problem = self.fork:hold()
  return problem and ("It has no fork: %s."):format(problem)
end

---@return hh.Sandbox?
function Site:sandbox()
  return self.fork.sandbox
end

function Site:leave()
  self.forks.room.scope:spawn(self.fork.delete, self.fork)
end

---@class hh.Plans
---@field private room hh.Room
---@field private forks hh.Forks
---@field private agents hh.Agents
---@field package latest table<string, hh.Plan> by agent
local Plans = {}
Plans.__index = Plans

---@param room hh.Room
---@param forks hh.Forks
---@param agents hh.Agents
---@return hh.Plans
function Plans.new(room, forks, agents)
  local self = setmetatable({ room = room, forks = forks, agents = agents, latest = {} }, Plans)
  room.events:on("message", function(said)
    -- A watcher's words would steer an agent that has drive.
    local member = next(self.latest) and room.members[said.from]
    local counts = member and member.kind == "human" and member:has("drive") and not said.text:find("^/")
    for _, plan in pairs(counts and self.latest or {}) do
      tables.keep(plan.comments, ("%s: %s"):format(said.from, text.brief(said.text, COMMENT_BYTES)), MOST_COMMENTS)
    end
  end)
  room.events:on("leave", function(left)
    self.latest[left.name] = nil
  end)
  return self
end

---@param from hh.Member
---@param agent string
---@param request string
---@return integer? id
---@return string? problem
function Plans:plan(from, agent, request)
  local room, bridge = self.room, self.agents.bridges[agent]
  if not (bridge and bridge.profile) then
    return nil, bridge and ("%s is an outside program, which cannot plan."):format(agent) or "There is no such agent."
  elseif not bridge.client.member:has("drive") then
    return nil, ("%s needs drive to read the workspace. /grant %s gives it."):format(agent, agent)
  elseif bridge:queue_refusal(from, 1) then
    return nil, bridge:queue_refusal(from, 1)
  elseif not self.forks:refusal() and assert(self.forks.broker:current()).backend.isolation ~= "none" then
    bridge = bridge:branch(setmetatable({ forks = self.forks }, Site), {})
  end
  room:say(from.name, ("/ai plan %s %s"):format(agent, text.shorten(request, ECHO_BYTES)))
  local task = bridge:begin(from, ASK .. request, "task")
  task.is_plan = true
  room.scope:spawn(function()
    task.fiber:ended()
    local result = assert(task.result)
    if result.status == "ok" and room.members[agent] then
      self.latest[agent] =
        { from = from, request = request, text = text.shorten(result.text, PLAN_BYTES), comments = {} }
      local command = "/ai go " .. agent
      local said = ("Drivers may comment on %s's plan in chat. %s carries it out."):format(agent, command)
      room:notice("info", said, { actions = { { key = "g", label = "carry it out", command = command } } })
    end
  end)
  return task.id
end

---Gives the agent its latest plan as a task, once.
---@param from hh.Member
---@param agent string
---@return integer? id
---@return string? problem
function Plans:go(from, agent)
  local plan, bridge = self.latest[agent], self.agents.bridges[agent]
  local problem = not (plan and bridge) and ("%s has no plan. /ai plan %s TEXT asks for one."):format(agent, agent)
    or bridge:queue_refusal(from, 1)
  if problem then
    return nil, problem
  end
  self.room:say(from.name, "/ai go " .. agent)
  local comments = plan.comments[1] and COMMENTS .. table.concat(plan.comments, "\n") or ""
  local task = bridge:begin(from, GO:format(plan.request, plan.text, comments), "task")
  task.own_words, self.latest[agent] = plan.from == from and plan.request or "", nil
  self.room.scope:spawn(function()
    task.fiber:ended()
    self.latest[agent] = self.latest[agent] or not task.acting and plan or nil -- it was refused, so the plan stands
  end)
  return task.id
end

return Plans
