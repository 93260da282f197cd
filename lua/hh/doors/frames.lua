-- The frame protocol over any stream: one JSON object a line.
local Outbox = require("hh.doors.outbox")
local feed = require("hh.terminal.feed")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local turns = require("hh.async.turns")

local FRAME_BYTES = 1024 * 1024
local BACKLOG_BYTES = 8 * 1024 * 1024
local FAREWELL_SECONDS = 1

local frames = {}

-- The largest frame that a room sends: a repaint of the largest screen, with every cell in its own colours.
frames.FROM_ROOM_BYTES = 32 * 1024 * 1024

---@param stream hh.Stream
---@param value table
function frames.send(stream, value)
  stream:send(frame.encode(value) .. "\n")
end

---An iterator over a stream's frames. A bad line gives false and the cause.
---@param stream hh.Stream
---@param limit? integer bytes in a frame
---@return fun(): table|false|nil, string?
function frames.reader(stream, limit)
  local decoder, ended = frame.lines(limit or FRAME_BYTES), false
  return function()
    while true do
      local value, problem = decoder:next()
      if value ~= nil or ended then
        return value, problem
      end
      local chunk = stream:read()
      ended = not chunk
      decoder:feed(chunk or "\n")
    end
  end
end

---Says why a connection ends, and gives the words a moment to leave.
---@param stream hh.Stream
---@param reason string
---@param retry? true the cause will pass
function frames.refuse(stream, reason, retry)
  frames.send(stream, { _chat = "notice", level = "error", text = reason })
  frames.send(stream, { _room = "bye", text = reason, retry = retry })
  fiber.shield(fiber.timeout, FAREWELL_SECONDS, stream.drain, stream)
end

---Joins the room and carries frames until either side ends. The caller closes the stream.
---@param stream hh.Stream
---@param house hh.House
---@param who hh.Who
---@param joined? fun(client: hh.Client) called before any of its frames is read
---@param page? hh.WebPage stands between the stream and the client
---@return boolean? ok
---@return string? reason why joining was refused, which the other side has been told
function frames.serve(stream, house, who, joined, page)
  local scope <close> = fiber.scope()
  local outbox = Outbox.new(stream, scope, not who.browser)
  local function out(value)
    if stream:backlog() > BACKLOG_BYTES then
      return scope:cancel() -- chat cannot skip ahead as the screen does
    end
    outbox:send(value)
    if value._room == "bye" then
      scope:cancel()
    end
  end
  local client <close>, reason = (page or house.room):join(who, out)
  if not client then
    frames.refuse(stream, ("You cannot join: %s."):format(reason))
    return nil, reason
  end
  function client.drain()
    stream:drain()
  end
  if joined then
    joined(client)
  end
  local _ <close> = fiber.defer(function()
    outbox:flush()
    fiber.timeout(FAREWELL_SECONDS, stream.drain, stream)
  end)
  if client.member.kind == "human" then
    scope:spawn(feed, house.views, client, stream)
  end
  scope:spawn(function()
    local in_turn, sender = turns(), page or client
    for value, problem in frames.reader(stream) do
      if value then
        if value._chat == "say" and client.member.kind == "human" then
          house.room:await_turn()
        end
        in_turn(sender.send, sender, value)
      else
        local words = ("That line was dropped: %s. Send one JSON object a line."):format(problem)
        in_turn(client.notice, client, "error", words)
      end
    end
    -- `echo … | ssh … frames` has stopped writing, but still wants its commands' results.
    while not page and client.member.commands > 0 and stream:drain() do
      fiber.sleep(0.05)
    end
    scope:cancel()
  end)
  scope:ended()
  return true
end

return frames
