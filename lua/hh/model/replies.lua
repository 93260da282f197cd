-- Reads a model's reply, streamed or whole: passes it to a listener, and counts its tokens.
local Usage = require("hh.model.usage")
local failures = require("hh.model.failures")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local options = require("hh.util.options")

local LINE_BYTES, REPLY_BYTES, JSON_BYTES = 4 * 1024 * 1024, 64 * 1024 * 1024, 16 * 1024 * 1024
local HELD_EVENTS, HELD_LINES = 8, 1000 -- of a reply's start, in which its server may yet refuse

---@class hh.ModelEvent
---@field text? string
---@field thinking? string
---@field call? string a piece of a tool call
---@field finished? boolean the reply is whole
---@field stopped_by? string what ended it before the model would have
---@field problem? any the server's error, where it is not in the usual `error` field
---@field input? integer tokens so far
---@field output? integer
---@field mistake? string the provider failed to read it

---Takes a reply. None of it is called for a reply that fails before it has said anything.
---@class hh.ModelListener
---@field start? fun(response: hh.Response)
---@field line fun(line: string, event: hh.ModelEvent)
---@field whole? fun(json: string) without it, a reply that is not a stream is a failure

local replies = {}

---What a piece of a reply means. The server is not trusted to give each field its proper type.
---@param provider hh.Provider
---@param payload string
---@return hh.ModelEvent
local function read_event(provider, payload)
  local data = frame.decode(payload)
  if type(data) ~= "table" then
    return { finished = payload == "[DONE]" }
  elseif data.error or data.object == "error" then
    return { problem = data }
  end
  local ok, event = fiber.try(provider.event, data)
  if not ok then
    return { mistake = event }
  end
  return event or {}
end

---Reads a streamed reply to its end, and closes it. A stream that just stops is a failure. An event
---that the provider cannot read is passed over with a warning, since the rest may be a whole reply.
---@param profile hh.Profile
---@param provider hh.Provider
---@param response hh.Response
---@param on_line fun(line: string, event: hh.ModelEvent) each line, with what it means
---@return hh.ModelFailure?
local function follow(profile, provider, response, on_line)
  local body <close> = response.body
  local is_stream = response.type:find("event-stream", 1, true) ~= nil
  local finished, size, mistake = false, 0, nil
  local give_way = fiber.sharing()
  while size <= REPLY_BYTES do
    give_way()
    local line, problem = body:line(LINE_BYTES)
    if not line then
      if finished then
        return nil
      elseif mistake then
        return mistake
      elseif is_stream or problem then
        return failures.cut(profile, problem or "it stopped before its end")
      end
      return failures.not_a_stream(profile, response.type)
    end
    local field, start = line:match("^(%a+):%s*()")
    local payload = field and line:sub(start)
    local event = field == "data" and read_event(provider, payload)
    if field == "error" then -- llama.cpp's way
      return failures.in_mid_reply(profile, frame.decode(payload) or payload)
    elseif event then
      if event.problem then
        return failures.in_mid_reply(profile, event.problem)
      elseif event.mistake and not mistake then
        mistake = failures.mistake(profile, event.mistake)
        options.warn(mistake.text)
      end
      is_stream = true
      finished = finished or event.finished == true
    end
    size = size + #line + 1
    on_line(line, event or {})
  end
  return failures.too_long(REPLY_BYTES)
end

---Passes a stream on, but holds its start until the model says something. Servers report a full
---context or an overload there, and the call can then still fail as a whole, or be tried again.
---@param profile hh.Profile
---@param provider hh.Provider
---@param response hh.Response
---@param usage hh.Usage
---@param listener hh.ModelListener
---@return hh.ModelFailure?
---@return boolean started
local function pass_stream(profile, provider, response, usage, listener)
  local held, events, started = {}, 0, false
  local function release()
    started = true
    if listener.start then
      listener.start(response)
    end
    for _, entry in ipairs(held) do
      listener.line(entry.line, entry.event)
    end
  end
  local failure = follow(profile, provider, response, function(line, event)
    usage:see(event)
    if started then
      listener.line(line, event)
      return
    end
    table.insert(held, { line = line, event = event })
    events = events + (line:find("^data:") and 1 or 0)
    if event.finished or Usage.size(event) > 0 or events >= HELD_EVENTS or #held >= HELD_LINES then
      release()
    end
  end)
  return failure, started
end

---@param profile hh.Profile
---@param provider hh.Provider
---@param response hh.Response
---@param usage hh.Usage
---@param listener hh.ModelListener
---@return hh.ModelFailure?
---@return boolean started
local function pass_whole(profile, provider, response, usage, listener)
  local body <close> = response.body
  local json, problem = body:all(JSON_BYTES)
  if not json then
    return failures.cut(profile, tostring(problem)), false
  end
  local event = read_event(provider, json)
  if event.problem then
    return failures.in_mid_reply(profile, event.problem), false
  end
  usage:see({ text = json, input = event.input, output = event.output })
  listener.whole(json)
  return nil, true
end

---Reads a reply to its end, and closes it.
---@param profile hh.Profile
---@param provider hh.Provider
---@param response hh.Response
---@param usage hh.Usage
---@param listener hh.ModelListener
---@return hh.ModelFailure?
---@return boolean started the listener has had part of it
function replies.read(profile, provider, response, usage, listener)
  local pass = listener.whole and response.type:find("json", 1, true) and pass_whole or pass_stream
  return pass(profile, provider, response, usage, listener)
end

return replies
