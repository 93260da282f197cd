-- Reads a model's reply, streamed or whole: passes it to a listener, and counts its tokens.
local CallBounds = require("hh.model.call_bounds")
local Usage = require("hh.model.usage")
local failures = require("hh.model.failures")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local options = require("hh.util.options")
local tables = require("hh.util.tables")

local LINE_BYTES, REPLY_BYTES, JSON_BYTES = 4 * 1024 * 1024, 64 * 1024 * 1024, 16 * 1024 * 1024
local HELD_EVENTS, HELD_LINES = 8, 1000 -- of a reply's start, in which its server may yet refuse

---@class hh.ModelEvent
---@field text? string
---@field thinking? string
---@field call? string a piece of a tool call
---@field new_calls? any[] an id for each tool call that begins in it
---@field finished? boolean the reply is whole
---@field stopped_by? string what ended it before the model would have
---@field problem? any the server's error, where it is not in the usual `error` field
---@field input? integer tokens so far
---@field cached? integer of those, read from the provider's cache
---@field cache_write? integer of those, written to it
---@field output? integer
---@field mistake? string the provider failed to read it

---Takes a reply. None of it is called for a reply that fails before it has said anything.
---@class hh.ModelListener
---@field start? fun(response: hh.Response)
---@field line fun(line: string, event: hh.ModelEvent)
---@field whole? fun(json: string) without it, a reply that is not a stream is a failure

---A reply on its way from the server to a listener.
---@class hh.ModelReply
---@field profile hh.Profile
---@field provider hh.Provider
---@field response hh.Response
---@field usage hh.Usage
---@field listener hh.ModelListener
---@field started? boolean the listener has had part of it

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

---Passes a stream's lines on, but holds its start until the model says something. Servers report a full
---context or an overload there, and the call can then still fail as a whole, or be tried again.
---@param reply hh.ModelReply
---@return fun(line: string, event: hh.ModelEvent) takes each line, with what it means
local function holding_start(reply)
  local listener, held, events = reply.listener, {}, 0
  return function(line, event)
    reply.usage:see(event)
    if reply.started then
      return listener.line(line, event)
    end
    table.insert(held, { line = line, event = event })
    events = events + (line:find("^data:") and 1 or 0)
    if event.finished or Usage.size(event) > 0 or events >= HELD_EVENTS or #held >= HELD_LINES then
      reply.started = true
      if listener.start then
        listener.start(reply.response)
      end
      for _, entry in ipairs(held) do
        listener.line(entry.line, entry.event)
      end
    end
  end
end

---A stream that just stops is a failure. An event that the provider cannot read is passed over with a
---warning, since the rest may be a whole reply.
---@param reply hh.ModelReply
---@return hh.ModelFailure?
local function read_stream(reply)
  local profile, response, on_line = reply.profile, reply.response, holding_start(reply)
  local is_stream = response.type:find("event-stream", 1, true) ~= nil
  local finished, size, mistake = false, 0, nil
  local give_way, bounds = fiber.sharing(), CallBounds.new()
  while size <= REPLY_BYTES do
    give_way()
    local line, problem = response.body:line(LINE_BYTES)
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
    local event = field == "data" and read_event(reply.provider, payload)
    if field == "error" then -- llama.cpp's way
      return failures.in_mid_reply(profile, frame.decode(payload) or payload)
    elseif event then
      local excess = bounds:see(event)
      if event.problem then
        return failures.in_mid_reply(profile, event.problem)
      elseif excess then
        return failures.bad_calls(excess)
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

---@param reply hh.ModelReply
---@return hh.ModelFailure?
local function read_whole(reply)
  local json, problem = reply.response.body:all(JSON_BYTES)
  if not json then
    return failures.cut(reply.profile, tostring(problem))
  end
  local event = read_event(reply.provider, json)
  if event.problem then
    return failures.in_mid_reply(reply.profile, event.problem)
  end
  reply.usage:see(tables.merge(event, { text = json }))
  reply.started = true
  reply.listener.whole(json)
end

---Reads a reply to its end.
---@param reply hh.ModelReply
---@return hh.ModelFailure?
function replies.read(reply)
  if reply.listener.whole and reply.response.type:find("json", 1, true) then
    return read_whole(reply)
  end
  return read_stream(reply)
end

return replies
