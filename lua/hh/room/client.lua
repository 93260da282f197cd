-- One connection to the room. All that a member does arrives here as a frame, and the room, not
-- the frame, says who sent it.
local Member = require("hh.room.member")
local fiber = require("hh.async.fiber")
local text = require("hh.util.text")
local throttle = require("hh.core.throttle")

local MESSAGE_BYTES = 32 * 1024
local COMMAND_BYTES, COMMANDS_AT_ONCE = 512 * 1024, 32
local FAMILIES = { "_sbx", "_chat", "_room", "_ai", "_perm" }

---@class hh.Client
---@field room hh.Room
---@field member hh.Member
---@field closed boolean
---@field kept? boolean its door expects it back if it closes, and takes its frames meanwhile
---@field watches? string|true the terminal that it starts with; true lets the room choose
---@field screen? boolean a person sits at it, and can be asked whether they meant something
---@field colours? { fg: integer, bg: integer } of its terminal, as 0xrrggbb
---@field browser? boolean it gets no secret, and can do nothing to the host
---@field size? { rows: integer, cols: integer } the terminal size that it would like
---@field drain? fun() waits until the frames for it have left, if they go over a stream
---@field private receiver fun(frame: table)
---@field private complained table<string, number>
local Client = { COMMAND_BYTES = COMMAND_BYTES, COMMANDS_AT_ONCE = COMMANDS_AT_ONCE }
Client.__index = Client

---@param member hh.Member
---@param receiver fun(frame: table)
---@return hh.Client
function Client.new(member, receiver)
  return setmetatable({
    room = member.room,
    member = member,
    receiver = receiver,
    closed = false,
    complained = {},
  }, Client)
end

---From the room to the member.
---@param frame table
function Client:deliver(frame)
  if self.kept or not self.closed then
    fiber.guard(self.receiver, frame)
  end
end

---@param level hh.Level
---@param message string
function Client:notice(level, message)
  self:deliver({ _chat = "notice", level = level, text = throttle.clean(message) })
end

---A warning about something that may repeat quickly, such as keystrokes: at most one a second.
---@param message string
---@param kind? string one of a fixed few; the message, by default
function Client:complain(message, kind)
  kind = kind or message
  if fiber.now() - (self.complained[kind] or -math.huge) >= 1 then
    self.complained[kind] = fiber.now()
    self:notice("warn", message)
  end
end

---@private
---@param id any
---@param ok boolean
---@param message string
---@param result? table
function Client:answer(id, ok, message, result)
  if id ~= nil then
    result = result or {}
    result._chat, result.id, result.ok, result.text = "result", id, ok, throttle.clean(message)
    self:deliver(result)
    return
  end
  local latest = self.room.history[#self.room.history]
  local room_was_told = not ok and latest and latest.text == message
  if message ~= "" and not room_was_told then
    self:notice(ok and "info" or "error", message)
  end
end

---@private
---@param line string
---@param id any
function Client:command(line, id)
  local member = self.member
  if member.commands >= COMMANDS_AT_ONCE and not member.owner then
    return self:answer(id, false, ("You have %d commands running; wait for one to end."):format(COMMANDS_AT_ONCE))
  end
  member.commands = member.commands + 1
  -- It belongs to the room, so that a launch or a save outlives the connection that asked for it.
  self.room.scope:start(function()
    local ok, message, result = false, "The command was interrupted.", {}
    local _ <close> = fiber.defer(function()
      member.commands = member.commands - 1
      self:answer(id, ok, message, result)
    end)
    ok, message = self.room.commands:run(self, line, result)
  end)
end

---@param frame table
---@return string? problem
function Client:say(frame)
  local line, id = frame.text, frame.id
  if id ~= nil and type(id) ~= "string" and (type(id) ~= "number" or math.abs(id) == math.huge) then
    return 'A frame\'s "id" must be a string or a number.'
  elseif type(line) ~= "string" then
    return self:answer(id, false, 'A "say" frame needs a string "text".')
  elseif not self.member:spend() then
    return self:answer(id, false, ("Slow down: the limit is %s. That one was not sent."):format(Member.RATE))
  end
  -- An agent's words come from a model, so they are never a command.
  local human = self.member.kind == "human"
  line = throttle.clean(line)
  local is_command = human and line:find("^/[^/]")
  local limit = is_command and COMMAND_BYTES or MESSAGE_BYTES
  if #line > limit then
    local problem = "That is %s, and the limit is %s. Send it in parts, or as a file."
    return self:answer(id, false, problem:format(text.sizes(#line, limit)))
  elseif is_command then
    return self:command(line, id)
  end
  local blank = not line:find("%S")
  if human and not blank then
    self.room:say(self.member.name, (line:gsub("^//", "/")))
  elseif not human and (not blank or frame.continues == true) then
    self.room:say(self.member.name, line, frame)
  end
  self:answer(id, true, "")
end

---@private
---@param frame table
---@return string? problem
function Client:route(frame)
  for _, family in ipairs(FAMILIES) do
    local kind = frame[family]
    if type(kind) == "string" then
      local route = self.room.routes[family][kind]
      if not route then
        return ('Members cannot send {"%s":"%s"} frames.'):format(family, text.brief(kind, 40))
      end
      return route(self, frame)
    end
  end
  return 'That frame has no type. To chat, send {"_chat":"say","text":"hello"}.'
end

---From the member to the room. It never waits.
---@param frame table
function Client:send(frame)
  if self.closed then
    return
  end
  local problem = self:route(frame)
  if problem then
    self:notice("error", problem)
  end
end

---Leaves the room. With a reason, the connection first gets a "bye" frame, on which its door hangs up.
---@param reason? string
function Client:close(reason)
  if not self.closed then
    if reason then
      self:deliver({ _room = "bye", text = reason, closing = self.room.closing })
      self.kept = nil
    end
    self.closed, self.member.away[self] = true, self.kept
    self.room:leave(self)
  end
end

---Ends the wait for a client that was kept.
function Client:release()
  self.kept = nil
  if self.member.away[self] then
    self.member.away[self] = nil
    self.room.events:emit("released", self)
  end
end

function Client:__close()
  self:close()
end

return Client
