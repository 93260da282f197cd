-- A room's verbs. Each is declared once, and is then a Lua call, a remote call and, if it says so, a slash command.
local Client = require("hh.room.client")
local Commands = require("hh.room.commands")
local Member = require("hh.room.member")
local Policy = require("hh.room.policy")
local arguments = require("hh.api.verbs.arguments")
local counts = require("hh.async.counts")
local options = require("hh.util.options")
local schema = require("hh.util.schema")
local tables = require("hh.util.tables")
local view = require("hh.api.verbs.view")

---docs/plugins.md describes these fields.
---@class hh.Verb: hh.CommandTraits
---@field args? string[] each "NAME: TYPE -- words"
---@field options? string[] the keys of its last argument, where the type does not list them
---@field returns? string|string[] declared as `args` are; a lone optional one is followed by a problem
---@field run? fun(call: hh.VerbCall, ...: any): ...any by default, the method of its group's object
---@field command? string the slash command that it also is
---@field flags? table<string, string> words of the command, each of which sets that option to true
---@field line? string|fun(...: any): string in place of `command`: the line that the policy is to judge
---@field anyone? boolean any member may call it, unjudged
---@field direct? boolean the owner's scripts and plugins skip the policy, `check` and `reply`
---@field hook? string which judges the fields that `check` returns
---@field check? fun(call: hh.VerbCall, ...: any): table|boolean|nil, string?, string? true, or the hook's fields, the question and how a refusal starts; or nil and a problem
---@field reply? fun(call: hh.VerbCall, result: any, problem: any): any, string? tells the room, and words the command's answer
---@field holds? string[] it returns something to close, of which a remote caller also gets these fields
---@field otherwise? table it never returns nil: a failure is this table, with the problem as `text`

---@class hh.DeclaredVerb: hh.Verb
---@field name string
---@field arguments hh.Argument[]
---@field file? string the user's file that declared it

---A direct call has only `room`, `member`, `client`, `by`, `folder` and `notes`.
---@class hh.VerbCall: hh.Call
---@field by? string the caller's name; none for a plugin's direct call
---@field folder? string where a remote script's relative paths start
---@field values table<string, any> the arguments, by name
---@field notes table for `check` and `run` to leave things in

---What a plugin's room has beside its verbs.
---@class hh.RoomFacts
---@field name string
---@field owner string
---@field config hh.RoomConfig
---@field members table<string, hh.Member>
---@field as fun(self, call: hh.Call): hh.RoomHandle the room as whoever made that call may use it

---@alias hh.Caller { client: hh.Client, by?: string, folder?: string }

---@class hh.Verbs
---@field handle hh.RoomHandle what plugins get
---@field complete_task? hh.Complete for any command that starts with a task
---@field private room hh.Room
---@field private plugins hh.Caller
---@field private stacks table<string, hh.DeclaredVerb[]> the last of each name is in force
---@field private running table<hh.Member, integer>
local Verbs = {}
Verbs.__index = Verbs

local STRINGS = schema.list(schema.string)
local FIELDS = tables.merge(Commands.TRAITS, {
  args = STRINGS,
  options = STRINGS,
  returns = schema.either({ table = STRINGS }, schema.string),
  run = schema.callable,
  command = schema.string,
  flags = schema.map(schema.string, schema.string),
  line = schema.type("a string or a function", "string", "function"),
  anyone = schema.boolean,
  direct = schema.boolean,
  hook = schema.choice(Policy.HOOKS),
  check = schema.callable,
  reply = schema.callable,
  holds = STRINGS,
  otherwise = schema.type("a table", "table"),
})

---@param room hh.Room
---@return hh.Verbs
function Verbs.new(room)
  local self = setmetatable({ room = room, stacks = {}, running = counts.new() }, Verbs)
  self.plugins = { client = Client.new(room.members[room.owner], function() end) }
  self.handle = self:view(self.plugins)
  return self
end

---A plugin's view of the room.
---@param caller hh.Caller
---@return hh.RoomHandle
function Verbs:view(caller)
  local handle = tables.pick(self.room, { "name", "owner", "config", "members" })
  function handle.as(_, call)
    return self:view({ client = call.client, by = call.member.name })
  end
  view.attach(handle, self:list(), self:caller(caller))
  return handle --[[@as hh.RoomHandle]]
end

---The owner, at the control socket or in this process, can do to the machine all that a verb could.
---@param client hh.Client
---@return boolean
function Verbs.trusts(client)
  return client.member.owner and not client.browser
end

---@param name string
---@return hh.DeclaredVerb?
function Verbs:get(name)
  local stack = self.stacks[name] or {}
  return stack[#stack]
end

---@return hh.ListedVerb[] by name
function Verbs:list()
  return tables.map(tables.keys(self.stacks), function(name)
    local verb = self:get(name)
    return verb and view.describe(verb)
  end)
end

---All that follows the `command` hook's yes, whether the verb was typed or called.
---@private
---@param verb hh.DeclaredVerb
---@param call hh.VerbCall
---@param values any[]
---@return table results of `run`, packed
---@return any reply
---@return string? problem
function Verbs:perform(verb, call, values)
  call.by, call.notes, call.values = call.member.name, {}, {}
  for index, argument in ipairs(verb.arguments) do
    call.values[argument.name] = values[index]
  end
  if verb.check then
    local fields, words, refusal = verb.check(call, table.unpack(values, 1, #verb.arguments))
    if verb.hook and type(fields) == "table" then
      fields, words = self.room:decide(verb.hook, call.member, fields, words)
      words = ("%s: %s."):format(refusal or "Refused", words)
    end
    if not fields then
      words = words or "That was refused."
      return table.pack(nil, words), nil, words
    end
  end
  local results = table.pack(verb.run(call, table.unpack(values, 1, #verb.arguments)))
  if verb.reply then
    return results, verb.reply(call, results[1], results[2])
  end
  return results, results[1], results[2]
end

---@private
---@param verb hh.DeclaredVerb
---@return hh.Command
function Verbs:command_for(verb)
  local usage, choices = arguments.synopsis(verb)
  return tables.merge(verb, {
    name = verb.command,
    verb = verb,
    room = self.handle,
    usage = verb.usage or usage,
    complete = function(member, args)
      local complete = verb.complete or not args[1] and arguments.starts_with_task(verb) and self.complete_task
      if not complete then
        return choices
      end
      local words, meanings = complete(member, args)
      return tables.join(choices, words or {}), meanings
    end,
    run = function(call)
      call.by = call.member.name
      local values, problem = arguments.read(verb, call)
      if not values then
        local others = table.concat(self.room.commands:subcommands(verb.command), ", ")
        return nil,
          others == "" and problem or ("%s. It also has: %s."):format(tostring(problem):gsub("%.$", ""), others)
      end
      return select(2, self:perform(verb, call, values))
    end,
  })
end

---Runs a member's call as their command would run: within their limits, past the policy, and to its end.
---@private
---@param verb hh.DeclaredVerb
---@param client hh.Client
---@param values any[]
---@return any ...
function Verbs:judge(verb, client, values)
  local room, member, line = self.room, client.member, verb.line or arguments.write(verb, values)
  if type(line) == "function" then
    line = line(table.unpack(values, 1, #verb.arguments))
  end
  if type(line) ~= "string" or #line > Client.COMMAND_BYTES then
    return nil, ("The policy cannot be shown that: it could not be typed as /%s."):format(verb.command or "a command")
  elseif not member:spend() or not member.owner and self.running[member] >= Client.COMMANDS_AT_ONCE then
    return nil, ("Slow down: the limit is %s, with %d running."):format(Member.RATE, Client.COMMANDS_AT_ONCE)
  end
  local results
  local function perform(call, command)
    -- Whoever replaced the command may have made it stricter, and the verb must not be a way round that.
    local is_original = command.verb == verb or verb.line and room.commands:is_from(command, verb.file)
    if not (is_original or Verbs.trusts(client)) then
      return nil, ("A plugin has replaced /%s here, so use that command."):format(command.name)
    end
    results = self:perform(verb, call, values)
  end
  local running = room.scope:start(function()
    local _ <close> = counts.hold(self.running, member)
    return select(2, room.commands:run(client, line, {}, perform))
  end)
  local problem = running:join() or "the room is closed"
  if not results then
    return nil, problem
  end
  return table.unpack(results, 1, results.n)
end

---@param caller hh.Caller
---@return hh.Invoke
function Verbs:caller(caller)
  local client = caller.client
  return function(name, ...)
    local verb, values = self:get(name), { ... }
    local call = tables.merge(caller, { room = self.handle, member = client.member, notes = {} })
    if not verb then
      error(("%sthis room has no verb %s"):format(options.caller(), tostring(name)), 0)
    end
    local is_judged = verb.command or verb.line
    if Verbs.trusts(client) and (verb.direct or not is_judged) then
      arguments.fill(verb.arguments, call, values)
      return verb.run(call, table.unpack(values, 1, #verb.arguments))
    elseif not (is_judged or verb.anyone) or client.member.kind ~= "human" then
      return nil, ("Only the owner's scripts and plugins may call %s."):format(name)
    end
    local refusal = arguments.restrict(verb, call, values)
    if refusal then
      return nil, refusal
    elseif is_judged then
      return self:judge(verb, client, values)
    end
    return verb.run(call, table.unpack(values, 1, #verb.arguments))
  end
end

---Why a declaration cannot work, or would be less guarded than it looks.
---@private
---@param name string
---@param verb hh.Verb
---@return string?
function Verbs:check_declaration(name, verb)
  local group = tostring(name):match("^(%l[%l%d_]*)%.%l[%l%d_]*$")
  local taken = self.handle[group or name]
  if not (group or tostring(name):find("^%l[%l%d_]*$")) then
    return 'a verb needs a lower-case name, such as "roll" or "dice.roll"'
  elseif taken and (type(taken) ~= (group and "table" or "function") or group == "config" or group == "members") then
    return ("room.%s is something else already"):format(group or name)
  end
  local problem = schema.check(schema.record(FIELDS), verb, "the verb " .. name)
  local is_judged = not problem and (verb.command or verb.line)
  local lack = problem
    or not verb.run and "a function `run`"
    or verb.hook and not verb.check and "a `check`, which gives its hook the request"
    or (verb.check or verb.reply) and not is_judged and "a `command` or a `line`"
    or verb.anyone and is_judged and "to be either for `anyone` or judged"
    or (verb.privileged or verb.secret) and not verb.command and "a `command` to be privileged or secret"
  return problem
    or lack and ("the verb %s needs %s"):format(name, lack)
    or verb.command and Commands.fault({ name = verb.command, run = verb.run })
end

---Adds a verb, hiding any of the same name until it is removed.
---@param name string such as "undo" or "rights.give"
---@param declared hh.Verb
---@param file? string the user's file that declares it
---@return fun() remove
function Verbs:add(name, declared, file)
  local problem = self:check_declaration(name, declared)
  if problem then
    error(options.caller() .. problem, 0)
  end
  local verb = tables.merge(declared, { name = name, file = file }) --[[@as hh.DeclaredVerb]]
  verb.arguments = tables.map(declared.args or {}, arguments.declare)
  local last = verb.arguments[#verb.arguments]
  verb.options = verb.options or last and last.fields and tables.keys(last.fields)
  local remove_command = verb.command and self.room.commands:add(self:command_for(verb))
  self.stacks[name] = tables.join(self.stacks[name] or {}, { verb })
  view.attach(self.handle, { view.describe(verb) }, self:caller(self.plugins))
  self.room.events:emit("verb", verb)
  return function()
    self.stacks[name] = tables.without(self.stacks[name], verb)
    if remove_command then
      remove_command()
    end
  end
end

---For a feature's own verbs.
---@param group? string
---@param object? table a verb with no `run` calls its method of the same name
---@return fun(name: string, ...: hh.Verb) declare several tables are merged
function Verbs:group(group, object)
  return function(name, ...)
    local function method(_, ...)
      return tables.at(object, name)(object, ...)
    end
    self:add(group and group .. "." .. name or name, tables.merge({ run = object and method }, ...))
  end
end

return Verbs
