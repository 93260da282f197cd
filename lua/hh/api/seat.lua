-- A script's place in a room. It has only frames and verbs, so it is the same for a room in this
-- process, on this machine, or over ssh.
local Condition = require("hh.async.condition")
local Events = require("hh.async.events")
local Terminal = require("hh.api.terminal")
local events = require("hh.room.events")
local fiber = require("hh.async.fiber")
local mirror = require("hh.api.mirror")
local tables = require("hh.util.tables")
local throttle = require("hh.core.throttle")
local view = require("hh.api.verbs.view")

local EVENTS = tables.join(events.SHARED, { "ask", "screen" })

---@class hh.AskEvent
---@field text string
---@field secret boolean
---@field diff? string
---@field choices? hh.Choice[] more ways to say yes; a handler returns the key of one

---@class hh.ScriptSandbox: hh.SandboxHandle
---@field type fun(self: hh.ScriptSandbox, keys: string): boolean?, string?
---@field expect fun(self: hh.ScriptSandbox, pattern: string, seconds?: number): string?, string?
---@field screen fun(self: hh.ScriptSandbox): string?, string?

---@class hh.Seat: hh.SeatVerbs
---@field name string who the script is in the room
---@field acl { owner: string, drivers: string[], sudoers: string[] }
---@field members { name: string, kind: string }[]
---@field status hh.SandboxEvent|{ root?: true } the sandbox's
---@field chat table[] recent messages and notices
---@field send fun(frame: table) sends any frame
---@field sandbox hh.ScriptSandbox
---@field invoke hh.Invoke calls a verb by its name
---@field farewell? string why the seat is closed
---@field scope hh.Fiber
---@field view? table the latest `view` frame
---@field events hh.Events
---@field private changed hh.Condition
---@field private calls integer
---@field private answering integer handlers for "ask"
---@field private leaves_questions boolean someone else may answer them
local Seat = {}
Seat.__index = Seat

---@generic T: hh.Seat
---@param class T
---@param leaves_questions boolean
---@param parent? hh.Fiber
---@return T
function Seat.new(class, leaves_questions, parent)
  return setmetatable({
    chat = {},
    calls = 0,
    answering = 0,
    leaves_questions = leaves_questions,
    events = Events.new(),
    changed = Condition.new(),
    scope = fiber.scope(parent),
  }, class)
end

---Takes a frame from the room.
---@param frame table
function Seat:receive(frame)
  local event = mirror(self, frame)
  if event == "ask" and self.answering == 0 and not self.leaves_questions then
    self.scope:spawn(self.send, { _room = "answer", id = frame.id, yes = false })
  end
  self.events:emit(event, frame)
  self.changed:notify()
end

---Waits until `check` gives something, or the seat closes.
---@param check fun(): any
---@return any
---@return string? problem
function Seat:await(check)
  while true do
    local value = check()
    if value then
      return value
    elseif self.farewell then
      return nil, self.farewell
    end
    self.changed:wait()
  end
end

---Sends a frame, if any, and waits for the next event of that name that `accept` likes.
---@param request table?
---@param event string
---@param accept? fun(frame: table): any
---@param seconds? number
---@return table?
---@return string? problem
function Seat:exchange(request, event, accept, seconds)
  local answer
  local _ <close> = self.events:on(event, function(frame)
    if not answer and (not accept or accept(frame)) then
      answer = frame
    end
  end)
  if request and not self.farewell then
    self.send(request)
  end
  return fiber.timeout(seconds, self.await, self, function()
    return answer
  end)
end

---Sends a line, and waits for its result.
---@private
---@param line string a message or a command
---@return string? reply
---@return string? problem
function Seat:submit(line)
  self.calls = self.calls + 1
  local id = self.calls
  local result, problem = self:exchange({ _chat = "say", text = line, id = id }, "result", function(frame)
    return frame.id == id
  end)
  if not (result and result.ok) then
    return nil, result and result.text or problem
  end
  return result.text
end

---Runs a slash command and waits until it has finished.
---@param line string
---@return string? reply
---@return string? problem
function Seat:command(line)
  if type(line) ~= "string" or not line:find("^/") then
    error('a command starts with a slash, as in "/who"', 2)
  end
  return self:submit(line)
end

---Says something. It is never taken for a command.
---@param message string
---@return boolean? ok
---@return string? problem
function Seat:say(message)
  local result, problem = self:submit((throttle.clean(message):gsub("^/", "//")))
  return result and true, problem
end

---Asks an agent a question, which never touches the sandbox.
---@param agent string
---@param words string
---@return hh.TaskResult
function Seat:ask(agent, words)
  return self.agents:ask(agent, words)
end

---Puts a request to the policy, and does nothing with the answer.
---@param hook string
---@param fields? table the request's own fields; `actor` is a member's name
---@return hh.Verdict?
---@return string? reason
function Seat:decide(hook, fields)
  return self:verdict(hook, fields)
end

---Calls `handler` for each such event, in a fiber of its own. What an "ask" handler returns is the
---answer: true, false, or a secret's text.
---@param event "screen"
---@param handler function
---@return hh.Closable
---@overload fun(self: hh.Seat, event: "message", handler: fun(event: hh.MessageEvent)): hh.Closable
---@overload fun(self: hh.Seat, event: "notice", handler: fun(event: hh.NoticeEvent)): hh.Closable
---@overload fun(self: hh.Seat, event: "join"|"leave", handler: fun(event: hh.MemberEvent)): hh.Closable
---@overload fun(self: hh.Seat, event: "grant"|"revoke", handler: fun(event: hh.RightEvent)): hh.Closable
---@overload fun(self: hh.Seat, event: "sandbox", handler: fun(event: hh.SandboxEvent)): hh.Closable
---@overload fun(self: hh.Seat, event: "step", handler: fun(event: hh.StepEvent)): hh.Closable
---@overload fun(self: hh.Seat, event: "done", handler: fun(event: hh.DoneEvent)): hh.Closable
---@overload fun(self: hh.Seat, event: "ask", handler: fun(event: hh.AskEvent): boolean|string|nil): hh.Closable
function Seat:on(event, handler)
  events.check(event, EVENTS)
  local counted = event == "ask" and 1 or 0
  self.answering = self.answering + counted
  local subscription = self.events:on(event, function(frame)
    self.scope:spawn(function()
      local answer = handler(frame)
      if event == "ask" and answer ~= nil then
        self.send({
          _room = "answer",
          id = frame.id,
          yes = answer ~= false,
          [frame.choices and "choice" or "text"] = type(answer) == "string" and answer or nil,
        })
      end
    end)
  end)
  local close = subscription.close
  function subscription.close()
    self.answering, counted = self.answering - counted, 0
    close()
  end
  return subscription
end

---Waits for the next such event that `accept` likes.
---@param event string
---@param accept? fun(frame: table): any
---@param seconds? number no limit by default
---@return table?
---@return string? problem
function Seat:wait(event, accept, seconds)
  events.check(event, EVENTS)
  return self:exchange(nil, event, accept, seconds)
end

---Types into the shared shell. "\r" or "\n" is Enter.
---@param keys string
---@return boolean? ok
---@return string? problem
function Seat:type(keys)
  return Terminal.new(self):type(keys)
end

---@return string? text the shared shell's screen
---@return string? problem
function Seat:screen()
  return Terminal.new(self):screen()
end

---Waits until the shared shell's screen matches a Lua pattern.
---@param pattern string
---@param seconds? number 30 by default
---@return string? match or its first capture
---@return string? problem with the screen as it was
function Seat:expect(pattern, seconds)
  return Terminal.new(self):expect(pattern, seconds)
end

---@param name string
---@return hh.ScriptTerminal with `type`, `screen` and `expect`
function Seat:terminal(name)
  if type(name) ~= "string" then
    error('a terminal goes by its name, such as "main"', 2)
  end
  return Terminal.new(self, name)
end

---Leaves the room.
function Seat:close()
  self.scope:close()
end
Seat.__close = Seat.close

---Asks the room for its verbs, and waits until the seat has a method for each.
---@param invoke hh.Invoke
---@param folder? string where this script's relative paths start
function Seat:take_verbs(invoke, folder)
  function self.invoke(...)
    if self.farewell then
      return nil, self.farewell
    end
    return invoke(...)
  end
  self.events:on("verbs", function(frame)
    view.attach(self, frame.list, self.invoke)
  end)
  self.send({ _room = "verbs", folder = folder })
  self:exchange({ _room = "ping" }, "pong")
  for _, name in ipairs(self.sandbox and { "type", "expect", "screen" } or {}) do
    self.sandbox[name] = function(_, ...)
      return self[name](self, ...)
    end
  end
end

---Calls `hang_up` when the seat is closed, or when the fiber that made it ends.
---@param hang_up fun()
function Seat:when_closed(hang_up)
  self.scope:at_end(function()
    hang_up()
    self:receive({ _room = "bye", text = "the room is closed" })
  end)
end

return Seat
