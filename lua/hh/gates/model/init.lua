-- The model gate: inference on one model, and model listing. The key is added here, on the host.
--
-- An agent's own reports come from the sandbox, and often leave out failures and tokens. So the gate counts the
-- tokens, and tells the harness how each call went. It holds back the start of a reply until the model says something:
-- servers report a full context or an overload there, and the call can then still be tried again.
--
-- Slow work here would freeze every terminal. So a short-lived process checks a request over 256 KiB, and a reply is
-- read line by line, pauses each millisecond for other work, and enters the sandbox in batches.
local Held = require("hh.gates.model.held")
local TextCalls = require("hh.gates.model.textcalls")
local failures = require("hh.model.failures")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local http = require("hh.http")
local inspection = require("hh.gates.model.inspection")
local model = require("hh.model")

local LISTING_BYTES, BACKLOG_BYTES = 16 * 1024 * 1024, 64 * 1024
local ALIVE_SECONDS = 20 -- between comments in a stream that waits for a yes, or the agent would give it up

local gate = {}

---By task: the failure that a retry would only meet again, with the request if it holds for that alone.
---@type table<hh.Task, { failure: hh.ModelFailure, body?: string }>
local lasting = setmetatable({}, { __mode = "k" })

---@param stream hh.Stream
---@param status integer
---@param message string
---@param code? string
function gate.refuse(stream, status, message, code)
  local body = frame.encode({ error = { message = "hh: " .. message, type = "hh_gate", code = code } })
  http.respond(stream, status, body, { ["content-type"] = "application/json", connection = "close" })
end

---@param task hh.Task
---@param call hh.ModelCall
---@param request hh.Inspection
---@param stream hh.Stream
---@return hh.ModelFailure?
---@return boolean? started
---@return string? problem with a reply that arrived whole
local function relay(task, call, request, stream)
  local text_calls = request.tools and call.route:find("/chat/completions$") and TextCalls.new(request.tools)
  local function start(content_type)
    local headers = { ["content-type"] = content_type, ["transfer-encoding"] = "chunked", connection = "close" }
    stream:send(http.head(http.status_line(200), headers))
  end
  -- Lines that arrive together leave together. A packet for each would crowd keystrokes out of the link.
  local lines = {}
  local function flush()
    if lines[1] then
      stream:send(http.chunk(table.concat(lines, "\n") .. "\n"))
      lines = {}
    end
  end
  local function send(line)
    stream:drain(BACKLOG_BYTES)
    table.insert(lines, line)
    if #lines == 1 then
      fiber.spawn(flush) -- it runs when this fiber next waits
    end
  end
  local held = task.hold and Held.new()
  local failure, started = model.call(task.profile, call, task.meter, {
    start = function(response)
      start(response.type)
    end,
    line = function(line)
      line = text_calls and text_calls:mend(line) or line
      for one in (line .. "\n"):gmatch("([^\n]*)\n") do
        if not (held and held:keep(one)) then
          send(one)
        end
      end
    end,
    whole = function(json)
      start("application/json")
      json = held and held:release_whole(json, task.hold) or json
      if json ~= "" then -- an empty chunk would end the reply
        stream:send(http.chunk(json))
      end
    end,
  })
  if held and held:has_lines() and not failure then
    local _ <close> = fiber.spawn(function()
      while true do
        fiber.sleep(ALIVE_SECONDS)
        send(": waiting for a yes")
      end
    end)
    send(held:release(task.hold))
  end
  flush()
  return failure, started, text_calls and text_calls.broken and failures.TEXT_CALL or nil
end

---@param task hh.Task
---@param call hh.ModelCall
---@param request hh.Inspection
---@param stream hh.Stream
local function answer(task, call, request, stream)
  local known = lasting[task]
  local failure, started, problem
  if known and (known.body or call.body) == call.body then
    failure = known.failure
  else
    task.allowance:take_turn()
    failure, started, problem = relay(task, call, request, stream)
    if failure then
      task.allowance:refund_turn()
    end
  end
  -- A failure in mid-reply reaches the agent only as a cut stream. Keeping it lets the agent's retry learn the cause.
  if failure and (failure.final or failure.full) then
    lasting[task] = { failure = failure, body = failure.full and call.body or nil }
  end
  -- An agent's program may hide a failure, so its harness is told of it first, from here.
  local seen = task.model
  seen.calls, seen.problem, seen.no_tools =
    seen.calls + 1, failure and failure.text or problem, failure and failure.no_tools
  if not failure then
    stream:send(http.chunk("")) -- a reply that was cut lacks this last chunk
  elseif not started then
    gate.refuse(stream, failure.status, failure.text, failure.full and "context_length_exceeded" or nil)
  end
  stream:drain()
end

---Refuses the request, unless the profile's provider has its route.
---@param profile hh.Profile
---@param routes "inference"|"listing"|nil
---@param route string
---@param stream hh.Stream
---@return boolean?
local function has_route(profile, routes, route, stream)
  local found, provider = pcall(model.provider, profile)
  if not found then -- its file has gone
    return gate.refuse(stream, 502, tostring(provider))
  elseif not (routes and provider[routes][route]) then
    return gate.refuse(stream, 403, "this gate serves only inference and model listing")
  end
  return true
end

---If the agent hangs up, the model need not go on.
---@param stream hh.Stream
---@param work fun()
local function until_hangup(stream, work)
  fiber.race(work, function()
    stream:read()
  end)
end

---@param profile hh.Profile
---@param head hh.HttpRequest
---@param route string
---@param stream hh.Stream
function gate.list(profile, head, route, stream)
  if not has_route(profile, "listing", route, stream) then
    return
  end
  until_hangup(stream, function()
    local response, failure = model.open(profile, { route = route, purpose = "program", headers = head.headers })
    if response then
      local body <close> = response.body
      local listing, problem = body:all(LISTING_BYTES)
      if listing then
        return http.respond(stream, 200, listing, { ["content-type"] = response.type, connection = "close" })
      end
      failure = failures.cut(profile, tostring(problem))
    end
    ---@cast failure -?
    gate.refuse(stream, failure.status, failure.text)
  end)
end

---@param task hh.Task
---@param head hh.HttpRequest
---@param route string
---@param body string
---@param stream hh.Stream
function gate.infer(task, head, route, body, stream)
  if not has_route(task.profile, head.method == "POST" and "inference" or nil, route, stream) then
    return
  end
  local request = inspection.of(body, task.profile.model)
  if request.objection then
    return gate.refuse(stream, 403, request.objection)
  end
  local call = { route = route, purpose = "program", text = task.text, headers = head.headers, tokens = request.tokens }
  call.body = body
  until_hangup(stream, function()
    answer(task, call, request, stream)
  end)
end

return gate
