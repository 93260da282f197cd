-- An agent that is an outside program. The room queues, authorizes and checkpoints its tasks like any other's, and
-- the program carries them out through `_ai` frames.
local fiber = require("hh.async.fiber")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local STATUSES = { "ok", "advised", "failed", "cancelled", "max_turns" }
local CANCEL_SECONDS, QUERY_SECONDS = 2, 15

local outside = {}

---It keeps no program in the sandbox, and asks before no call.
---@type any
outside.HARNESS = {}

---Sends the program a frame, and waits for the one of that kind which has the same `key`.
---@param bridge hh.Bridge
---@param request table
---@param kind string
---@param key string
---@return table
local function exchange(bridge, request, kind, key)
  fiber.spawn(bridge.client.deliver, bridge.client, request)
  return bridge.frames:wait(kind, function(frame)
    return frame[key] == request[key]
  end)
end

---@param bridge hh.Bridge
---@param fields { about: string, task?: integer, text?: string }
---@return string? answer
---@return string? problem
function outside.query(bridge, fields)
  local request = tables.merge(fields, { _ai = "query", id = text.token(4) })
  local reply = fiber.timeout(QUERY_SECONDS, exchange, bridge, request, "reply", "id")
  if not (reply and reply.ok) then
    return nil, reply and tostring(reply.text) or bridge.name .. " does not answer."
  end
  return tostring(reply.text)
end

---@param task hh.Task
---@param refusal? string why a task may not act
---@return hh.TaskStatus
---@return string text
function outside.run(task, refusal)
  local bridge, done = task.bridge, nil
  function task.steer(words)
    return (select(2, outside.query(bridge, { about = "steer", task = task.id, text = words })))
  end
  local _ <close> = fiber.defer(function()
    if not (done or bridge.client.closed) then
      local cancel = { _ai = "cancel", task = task.id, text = task.result and task.result.reason }
      fiber.timeout(CANCEL_SECONDS, exchange, bridge, cancel, "done", "task")
    end
  end)
  local request = { _ai = task.kind, task = task.id, from = task.from.name, text = task.text, refusal = refusal }
  done = exchange(bridge, request, "done", "task")
  return tables.find(STATUSES, done.status) and done.status or "failed", tostring(done.text or "")
end

---@param routes table<string, hh.Route> the room's, for `_ai` frames
---@param bridges table<string, hh.Bridge>
function outside.add_routes(routes, bridges)
  for _, kind in ipairs({ "event", "confirm", "done", "reply" }) do
    routes[kind] = function(client, frame)
      local bridge = bridges[client.member.name]
      if not bridge or bridge.profile then
        return 'Only an agent sends "_ai" frames, and only about its own tasks.'
      end
      local task = bridge.queue[1]
      local is_own = task and task.id == frame.task
      if kind == "event" and is_own then
        task.announcer:emit(frame)
      elseif kind == "confirm" and is_own and not task.result then
        task.scope:spawn(function()
          local yes, reason = task:ask(("%s asks: %s"):format(task.agent, tostring(frame.text)))
          client:deliver({ _ai = "confirmed", task = task.id, yes = yes, text = not yes and reason or nil })
        end)
      end
      bridge.frames:emit(kind, frame)
    end
  end
end

return outside
