-- The frames that a bridge sends about one of its jobs.
local Meter = require("hh.agent.meter")
local approvals = require("hh.agent.approvals")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local throttle = require("hh.core.throttle")

local ARGUMENT_BYTES = 16 * 1024 -- more would go to every member, for each file that an agent writes
local PERMITS_AT_ONCE = 64
local STATUSES = { "ok", "advised", "failed", "cancelled", "max_turns" }
local EVENT_FIELDS = {
  text = "string",
  tool = "string",
  call = "string",
  code = "number",
  failed = "boolean",
  steps = "number",
  seconds = "number",
  tokens = "number",
  status = "string",
}

---@param value any
---@return any a copy that is safe on a screen
local function cleaned(value)
  if type(value) ~= "table" then
    return type(value) == "string" and throttle.clean(value) or value
  end
  local copy = setmetatable({}, getmetatable(value))
  for key, item in pairs(value) do
    copy[cleaned(key)] = cleaned(item)
  end
  return copy
end

---@param job hh.Job
---@param given table
---@return table event for the room
local function event_of(job, given)
  local event = { _ai = "event", name = job.agent, task = job.id, kind = text.brief(tostring(given.kind), 20) }
  for field, wanted in pairs(EVENT_FIELDS) do
    local value = given[field]
    if type(value) == wanted and value ~= math.huge and value ~= -math.huge then
      event[field] = cleaned(value)
    end
  end
  local encodable, arguments = pcall(frame.encode, given.arguments)
  if type(given.arguments) == "table" and encodable and #arguments <= ARGUMENT_BYTES then
    event.arguments = cleaned(given.arguments)
  end
  event.from = event.kind == "start" and job.from.name or nil
  return event
end

---@param room hh.Room
---@param jobs hh.Jobs
return function(room, jobs)
  ---@param family "_ai"|"_lease"
  ---@param kind string
  ---@param handler fun(job: hh.Job, frame: table): string?
  local function about_own(family, kind, handler)
    room.routes[family][kind] = function(client, given)
      if client.member.kind ~= "agent" then
        return ('Only an agent sends "%s" frames, and only about its own tasks.'):format(family)
      end
      local job = jobs:job_of(client, given.task)
      return job and handler(job, given)
    end
  end

  about_own("_ai", "event", function(job, given)
    local event = event_of(job, given)
    job.started = job.started or fiber.now()
    room:broadcast(event)
    room.events:emit("step", event)
  end)

  about_own("_ai", "done", function(job, given)
    jobs:finish(job, tables.find(STATUSES, given.status) and given.status or "failed", tostring(given.text or ""))
  end)

  about_own("_ai", "confirm", function(job, given)
    job.scope:spawn(function()
      local yes, reason = job.meter:ask(("%s asks: %s"):format(job.agent, tostring(given.text)))
      job.client:deliver({ _ai = "confirmed", task = job.id, yes = yes, text = not yes and reason or nil })
    end)
  end)

  about_own("_lease", "permit", function(job, given)
    local function answer(yes, reason, asked)
      job.client:deliver({ _lease = "permitted", id = given.id, yes = yes, text = reason, asked = asked })
    end
    if not job.lease or job.permits >= PERMITS_AT_ONCE then
      return answer(false, job.lease and "too many calls are waiting" or "the task has no lease")
    end
    job.permits = job.permits + 1
    job.lease.scope:start(function()
      answer(approvals.judge(job.lease, tables.typed(given, "table", "call") or {}))
      job.permits = job.permits - 1
    end)
  end)

  room.routes._lease.request = function(client, given)
    return jobs:request_lease(client, given)
  end
  Meter.serve(room.routes._lease, function(client, id)
    return jobs:job_of(client, id)
  end)
end
