-- The slash commands: their registry, their grammar, and running one past the policy.
local fiber = require("hh.async.fiber")
local lpeg = require("lpeg")
local schema = require("hh.util.schema")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local throttle = require("hh.core.throttle")
local usercode = require("hh.util.usercode")

---@class hh.Call
---@field room hh.RoomHandle
---@field member hh.Member who typed it
---@field client hh.Client the connection that it came from
---@field args string[] the words after the command's name; quotes keep words together
---@field text string the same, as typed
---@field usage string "Usage: …"
---@field result table extra fields for the result frame

---Gives words for Tab after those arguments, and what some of them mean.
---@alias hh.Complete fun(member: hh.Member, args: string[]): string[], table<string, string>?

---What a command and a verb both say of themselves.
---@class hh.CommandTraits
---@field usage? string its arguments, such as "NAME [TIME]"
---@field summary? string
---@field privileged? boolean|fun(args: string[]): boolean by default such a command is the owner's alone
---@field secret? boolean the policy, its record and the owner's prompt do not get the arguments
---@field browser? boolean whether it works in a browser; by default, unless it is privileged or secret
---@field complete? hh.Complete

---@class hh.Command: hh.CommandTraits
---@field name? string "grant", or with a subcommand "sbx stop"
---@field room? hh.RoomHandle what `run` gets as `call.room`; set by the plugin that adds it
---@field file? string the user's file that it came from; set likewise
---@field verb? hh.Verb of which it is the typed form
---@field run fun(call: hh.Call): string|number|boolean|nil, string? a reply for the caller, or nil and a problem

---@class hh.Commands
---@field completers hh.Completer[]
---@field private stacks table<string, hh.Command[]> the last of each name is in force
local Commands = {}
Commands.__index = Commands

-- A misspelt `privileged` would open a command to everyone.
Commands.TRAITS = {
  usage = schema.string,
  summary = schema.string,
  privileged = schema.type("true, false or a function", "boolean", "function"),
  secret = schema.boolean,
  browser = schema.boolean,
  complete = schema.callable,
}

local space = lpeg.S(" \t\r\n")
---@param mark string
---@return any
local function quoted(mark)
  return mark * lpeg.C((1 - lpeg.P(mark)) ^ 0) * mark * #(space + -1)
end
local WORD = space ^ 0 * (quoted('"') + quoted("'") + lpeg.C((1 - space) ^ 1))
local MOST_WORDS = 64 -- a task's prose is taken from `text`, not from these

-- No policy, however broken, keeps the owner from seeing why, mending it, or taking rights back.
local OWNERS_ALWAYS = { "why", "reload", "revoke", "unsudo", "panic", "quit", "detach" }

-- What a newcomer needs, in the order that they need it.
local ESSENTIAL = { "invite", "grant", "revoke", "ai", "diff", "undo", "term", "egress allow", "sbx fetch", "detach" }

---@param line string
---@return string[]
function Commands.split(line)
  return lpeg.match(lpeg.Ct(WORD ^ -MOST_WORDS), line)
end

---@param line string
---@return string all that follows its first word
function Commands.after_word(line)
  return line:sub(lpeg.match(WORD / 0, line) or #line + 1)
end

---@param words string[]
---@return string? line that `split` reads as just these, if there is one
function Commands.join(words)
  local line = table.concat(
    tables.map(words, function(word)
      return word:find("^[^%s\"']%S*$") and word or '"' .. word .. '"'
    end),
    " "
  )
  local again = Commands.split(throttle.clean(line))
  return #again == #words and table.concat(again, "\0") == table.concat(words, "\0") and line or nil
end

---@return hh.Commands
function Commands.new()
  return setmetatable({ stacks = {}, completers = {} }, Commands)
end

---@param command hh.Command
---@return string? problem that keeps it from being added
function Commands.fault(command)
  local name = type(command.name) == "string" and command.name or ""
  if not (name:find("^%l[%l%d-]*$") or name:find("^%l[%l%d-]* [%l%d-]+$")) then
    return 'a command needs a `name` of one or two lower-case words, such as "roll" or "sbx top"'
  elseif type(command.run) ~= "function" then
    return ("the command %s needs a function `run`"):format(name)
  end
end

---Adds a command, hiding any of the same name until it is removed.
---@param command hh.Command
---@return fun() remove
function Commands:add(command)
  local name = command.name --[[@as string]]
  self.stacks[name] = tables.join(self.stacks[name] or {}, { command })
  return function()
    local rest = tables.without(self.stacks[name], command)
    self.stacks[name] = rest[1] and rest
  end
end

---@param name string
---@return hh.Command?
function Commands:get(name)
  local stack = self.stacks[name]
  return stack and stack[#stack]
end

---@param command hh.Command
---@param file? string a user's; none for hh's own
---@return boolean whether it came from there, and hides no other
function Commands:is_from(command, file)
  return command.file == file and #self.stacks[command.name] == 1
end

---@return hh.Command[] by name
function Commands:list()
  return tables.map(tables.keys(self.stacks), function(name)
    return self:get(name)
  end)
end

---@return hh.Command[] those that help shows first
function Commands:essential()
  return tables.map(ESSENTIAL, function(name)
    return self:get(name)
  end)
end

---@param name string a command's first word
---@return string[]
function Commands:subcommands(name)
  return tables.map(tables.keys(self.stacks), function(full)
    local first, second = full:match("^(%S+) (.+)$")
    return first == name and second or nil
  end)
end

---@param command hh.Command
---@return string such as "/grant NAME"
function Commands.synopsis(command)
  return "/" .. command.name .. (command.usage and " " .. command.usage or "")
end

---A line, read as a command.
---@class hh.Invocation
---@field command hh.Command
---@field line string
---@field name string its first word
---@field rest string all that follows, with any subcommand
---@field subcommand? string
---@field args string[]
---@field text string

---@param line string starts with the slash
---@return hh.Invocation?
---@return string? problem
function Commands:parse(line)
  local name, rest = line:match("^/(%S*)%s*(.*)$")
  name = name:lower()
  local second, after = rest:match("^(%S*)%s*(.*)$")
  local typed = { line = line, name = name, rest = rest, args = Commands.split(rest), text = rest }
  typed.command = self:get(name .. " " .. second)
  if typed.command then
    typed.subcommand, typed.text = second, after
    table.remove(typed.args, 1)
  else
    typed.command = self:get(name)
  end
  if not typed.command then
    local hint = text.suggest(name, tables.keys(self.stacks), "/")
    local problem = "There is no command /%s.%s /help lists them, and // starts a message with a slash."
    return nil, problem:format(name:sub(1, 40), hint)
  end
  return typed
end

---@param client hh.Client
---@param typed hh.Invocation
---@return boolean allowed
---@return string? reason
local function permitted(client, typed)
  local member, command = client.member, typed.command
  local privileged = command.privileged
  if type(privileged) == "function" then
    privileged = privileged(typed.args)
  end
  local for_browsers = command.browser or command.browser == nil and not (privileged or command.secret)
  if client.browser and not for_browsers then
    return false, "it can touch the host or a secret, so it works only in a terminal"
  elseif member.owner and tables.find(OWNERS_ALWAYS, command.name) then
    return true
  end
  local line, rest = typed.line, typed.rest
  if command.secret then
    line, rest = "/" .. command.name, typed.subcommand or ""
  end
  local request = { name = typed.name, args = Commands.split(rest), text = rest, privileged = not not privileged }
  local question = ("Let %s run %s?"):format(member.name, text.brief(line, 1000))
  local allowed, reason = member.room:decide("command", member, request, question)
  return allowed, reason
end

---What to tell the caller of a command that raised. Only the owner sees the traceback.
---@param client hh.Client
---@param command hh.Command
---@param trace string
---@return string
local function report_crash(client, command, trace)
  if client.member.owner and client.member.clients[client] then
    return ("/%s failed: %s"):format(command.name, usercode.traceback(trace))
  end
  client.room:tell_owner("error", usercode.traceback(trace))
  return ("/%s failed with an error, which the owner can see."):format(command.name)
end

---@param client hh.Client
---@param line string starts with the slash
---@param result table
---@param instead? fun(call: hh.Call, command: hh.Command): any, string? runs in the command's place, once that is allowed
---@return boolean ok
---@return string text
function Commands:run(client, line, result, instead)
  local typed, unknown = self:parse(line)
  if not typed then
    return false, unknown --[[@as string]]
  end
  local command = typed.command
  local allowed, reason = permitted(client, typed)
  if not allowed then
    return false, ("/%s was refused: %s."):format(command.name, reason)
  end

  local call = {
    room = command.room,
    member = client.member,
    client = client,
    args = typed.args,
    text = typed.text,
    usage = "Usage: " .. Commands.synopsis(command),
    result = result,
  }
  local ok, reply, problem = fiber.try(instead or command.run, call, instead and command)
  if not ok then
    return false, report_crash(client, command, problem)
  elseif reply == false or (reply == nil and problem) then
    return false, tostring(problem or "That did not work.")
  elseif type(reply) == "string" or type(reply) == "number" then
    return true, tostring(reply)
  end
  return true, ""
end

return Commands
