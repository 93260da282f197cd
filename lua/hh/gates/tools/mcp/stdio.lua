-- Carries MCP to a `command` server, which runs in the sandbox as the agent: one message a line.
local Condition = require("hh.async.condition")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local new_place = require("hh.agent.place")
local outcomes = require("hh.agent.outcomes")
local protocol = require("hh.gates.tools.mcp.protocol")
local text = require("hh.util.text")
local turns = require("hh.async.turns")

local BACKLOG_BYTES = 64 * 1024 * 1024
local EXIT_SECONDS = 2

---@class hh.McpStdio: hh.McpTransport
---@field package process? hh.Running
---@field private waiting table<any, table|true> by a request's id: its reply, once that has come
---@field package changed hh.Condition
---@field private life hh.Fiber
local Stdio = {}
Stdio.__index = Stdio

---@param options hh.McpOptions
---@param conversation hh.Conversation
---@param scope hh.Fiber the server ends with it
---@return hh.McpStdio
function Stdio.open(options, conversation, scope)
  local self = setmetatable({ waiting = {}, changed = Condition.new() }, Stdio)
  self.life = scope:start(function()
    local _ <close> = fiber.defer(function()
      self.lost = self.lost or "it was stopped"
      self.changed:notify()
    end)
    self.process, self.lost = new_place(conversation).spawn(options.command, { env = options.env })
    self.changed:notify()
    self.lost = self.lost or self:read(self.process)
  end)
  return self
end

---@private
---@param line string
function Stdio:receive(line)
  for _, message in ipairs(protocol.messages(line)) do
    local reply = protocol.reply_to(message)
    if reply then
      self:notify(reply)
    elseif message.method == nil and self.waiting[message.id] == true then
      self.waiting[message.id] = message
      self.changed:notify()
    end
  end
end

---@package
---@param process hh.Running
---@return string why it ended
function Stdio:read(process)
  local stderr, in_turn = fiber.spawn(outcomes.tail, process.stderr), turns()
  while process.stdin:backlog() < BACKLOG_BYTES do
    local line, _, code = process.stdout:line(protocol.MESSAGE_BYTES)
    if code == "E2BIG" then
      return protocol.TOO_LARGE
    elseif not line then
      local said = text.last_line(fiber.timeout(EXIT_SECONDS, stderr.join, stderr) or "")
      return said == "" and "it ended" or ("it ended (%s)"):format(text.brief(said, 300))
    end
    in_turn(self.receive, self, line)
  end
  return "it does not read its input"
end

---@param message table
function Stdio:notify(message)
  if self.process and not self.lost then
    self.process.stdin:send(frame.encode(message) .. "\n")
  end
end

---@param request table
---@return table? reply
---@return string? problem
function Stdio:exchange(request)
  while not (self.process or self.lost) do
    self.changed:wait()
  end
  local id = request.id
  self.waiting[id] = true
  local _ <close> = fiber.defer(function()
    self.waiting[id] = nil
  end)
  self:notify(request)
  while self.waiting[id] == true and not self.lost do
    self.changed:wait()
  end
  local reply = self.waiting[id]
  if reply == true then
    return nil, self.lost
  end
  return reply --[[@as table]]
end

function Stdio:close()
  self.life:cancel()
end

return Stdio
