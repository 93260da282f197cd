-- The room: who is here, what was said, and who decides. It knows nothing of sandboxes, models or
-- sockets; hh.house makes those, and hands each of them the room.
local Acl = require("hh.room.acl")
local Client = require("hh.room.client")
local Commands = require("hh.room.commands")
local Events = require("hh.async.events")
local Invites = require("hh.room.admission.invites")
local Journal = require("hh.room.journal")
local Member = require("hh.room.member")
local Policy = require("hh.room.policy")
local Questions = require("hh.room.questions")
local Recent = require("hh.room.recent")
local attention = require("hh.room.attention")
local chores = require("hh.async.chores")
local completion = require("hh.room.commands.completion")
local fiber = require("hh.async.fiber")
local join_refusal = require("hh.room.admission.join_refusal")
local requests = require("hh.room.policy.requests")
local tables = require("hh.util.tables")
local throttle = require("hh.core.throttle")
local usercode = require("hh.util.usercode")
local uv = require("luv")

local STYLE_BYTES, CALL_BYTES = 8, 128

---@alias hh.Level "info"|"warn"|"error"
---@alias hh.Asking fun(options: hh.AskOptions): boolean|string, string?, hh.Answered? as `ask` returns
---@alias hh.Route fun(client: hh.Client, frame: table): string? a problem to tell the sender

---@class hh.Room
---@field name string
---@field owner string
---@field config hh.RoomConfig
---@field scope hh.Fiber all the room's work runs under it
---@field events hh.Events those in hh.room.events, and some between hh's own parts
---@field members table<string, hh.Member>
---@field acl hh.Acl
---@field invites hh.Invites
---@field policy hh.Policy
---@field commands hh.Commands
---@field verbs hh.Verbs the house sets it
---@field tools hh.Tools likewise
---@field routes table<string, table<string, hh.Route>> by frame family and kind
---@field status table the latest status frame
---@field closing? boolean
---@field is_hosted? boolean by `hh host`, so its owner comes and goes
---@field recent hh.Recent
---@field history table[] its entries. Those of an earlier opening have its number as `opening`.
---@field journal hh.Journal
---@field questions hh.Questions
---@field member_names string[] in order; a new list at each change
---@field private roster table the frame that lists them
---@field private clients hh.Client[]
local Room = {}
Room.__index = Room
Room.CROWD = 16 -- members, past which work for all of them takes turns

---@param config hh.RoomConfig
---@return hh.Room
function Room.new(config)
  local self = setmetatable({
    name = config.name,
    owner = config.owner,
    config = config,
    scope = fiber.scope(),
    events = Events.new(),
    members = {},
    clients = {},
    policy = Policy.new(),
    commands = Commands.new(),
    status = { _sbx = "status", state = "stopped" },
    recent = Recent.new(),
    routes = { _chat = { say = Client.say }, _room = {}, _sbx = {}, _perm = {}, _ai = {} },
  }, Room)
  self.history, self.journal = self.recent.entries, Journal.new(self)
  self.acl, self.questions = Acl.new(self), Questions.new(self)
  self.invites = Invites.new(self)
  self.members[self.owner] = Member.new(self, { name = self.owner })
  self:send_roster()
  self.routes._room.complete = completion.route
  self.routes._room.ping = function(client)
    client:deliver({ _room = "pong" })
  end
  self.routes._room.hello = function() end -- harmless over any door, so that one client fits all
  attention.watch(self)
  self.scope.on_error = function(trace)
    self:tell_owner("error", usercode.traceback(trace))
    self.events:emit("error", { text = trace })
  end
  return self
end

---Tells everyone how the sandbox stands, and keeps that for newcomers and the policy.
---@param status table a status frame
function Room:set_status(status)
  self.status = status
  self:broadcast(status)
end

---@param frame table
function Room:broadcast(frame)
  for _, client in ipairs(self.clients) do
    client:deliver(frame)
  end
end

---For a door, before it passes on a person's line. In a crowd each is much work, so it waits for its turn.
function Room:await_turn()
  if #self.member_names > Room.CROWD then
    chores.await_turn()
  end
end

---@param frame table a message or a notice
function Room:post(frame)
  local seconds, micros = uv.gettimeofday()
  frame.ts = seconds + micros // 1000 / 1000
  self.recent:add(frame)
  self:broadcast(frame)
  self.events:emit(frame._chat, frame)
end

---@param from string
---@param message string
---@param marks? { style?: any, task?: any, fork?: any, continues?: any, call?: any } how an agent's message should look
function Room:say(from, message, marks)
  marks = marks or {}
  local style = type(marks.style) == "string" and marks.style or ""
  self:post({
    _chat = "message",
    from = from,
    text = throttle.clean(message),
    style = #style <= STYLE_BYTES and style:match("^%l+$") or nil,
    task = math.tointeger(marks.task),
    try = math.tointeger(marks.fork) and true,
    fork = math.tointeger(marks.fork),
    continues = marks.continues == true or nil,
    call = type(marks.call) == "string" and #marks.call <= CALL_BYTES and throttle.clean(marks.call) or nil,
  })
end

---Tells everyone.
---@param level hh.Level
---@param message string
---@param marks? { task: integer, undone: boolean } what it tells of a task, for screens that show its state
function Room:notice(level, message, marks)
  self:post(tables.merge(marks, { _chat = "notice", level = level, text = throttle.clean(message) }))
end

---The "aside" event lets `hh host` log it, and keep it for an owner who is away.
---@param level hh.Level
---@param message string
function Room:tell_owner(level, message)
  self.members[self.owner]:notice(level, message)
  self.events:emit("aside", { level = level, text = throttle.clean(message) })
end

---Runs a slash command, and waits until it has finished.
---@param line string
---@param client? hh.Client whose it is; the owner's by default
---@return string? reply
---@return string? problem
function Room:command(line, client)
  assert(type(line) == "string" and line:find("^/"), 'a command starts with a slash, as in "/who"')
  client = client or Client.new(self.members[self.owner], function() end)
  local ok, reply = self.commands:run(client, line, {})
  if not ok then
    return nil, reply
  end
  return reply
end

---Asks the owner and waits. No answer in time is a no.
---@param question string
---@param options? hh.AskOptions
---@return boolean|string answer true, or the text of a secret
---@return string? reason for a no
---@return hh.Answered? answered by whom, and with which choice
function Room:ask(question, options)
  return self.questions:ask(question, options)
end

---Whether this member is still here, and would be let answer such a question now.
---@param member hh.Member
---@param question string
---@param options hh.AskOptions
---@return boolean
function Room:may_answer(member, question, options)
  return self.members[member.name] == member and self.questions:may_answer(member, question, options)
end

---Puts a request to the policy, and waits for nobody. The owner is told of a hook that fails.
---@param hook string
---@param member hh.Member? the actor
---@param fields table what the hook also gets
---@return hh.Decision not yet on record
function Room:consult(hook, member, fields)
  local decision = self.policy:decide(hook, requests.new(self, member, fields))
  if decision.broken and not (member and member.owner) then
    self:tell_owner("error", decision.reason --[[@as string]])
  end
  return decision
end

---For a hook that is asked often and cannot say "ask". Nothing goes on record.
---@param hook string
---@param member hh.Member?
---@param fields table
---@return boolean allowed
function Room:permits(hook, member, fields)
  return self:consult(hook, member, fields).verdict == true
end

---Puts a request to the policy. It waits only if the hook says "ask". The room may change meanwhile, so
---after a yes the hook runs again, and can still refuse. Act on the result before any other wait.
---@param hook string
---@param member hh.Member? the actor
---@param fields table what the hook also gets
---@param question? string|hh.Asking for the owner, after "ask"; a function does the asking itself
---@return boolean allowed
---@return string? reason
---@return hh.Decision
function Room:decide(hook, member, fields, question)
  local decision = self.policy:remember(self:consult(hook, member, fields))
  if decision.verdict ~= "ask" then
    self.events:emit("decision", decision)
    return decision.verdict == true, decision.reason, decision
  end
  -- A privileged command may touch the host.
  local options = { hook = hook, asker = member and member.name, host = fields.privileged }
  options.approvals = decision.approvals
  local answer, reason, answered
  if type(question) == "function" then
    answer, reason, answered = question(options)
  else
    answer, reason, answered = self:ask(question or ("Allow %s: %s?"):format(hook, decision.about), options)
  end
  decision.answer = answer == true
  if type(answered) == "table" then
    decision.by, decision.choice, decision.approvers = answered.by, answered.choice, answered.approvers
  end
  self.events:emit("decision", decision)
  if not decision.answer then
    return false, reason, decision
  end
  -- A function that does the asking may give a yes that fewer people are behind.
  local approvers = decision.approvers or {}
  local approval = Questions.satisfies(approvers, decision.approvals) and { approved = true, approvers = approvers }
  local second = self:consult(hook, member, tables.merge(fields, approval or {}))
  if second.verdict and Questions.satisfies(approvers, second.approvals) then
    return true, nil, decision
  elseif second.verdict then
    second.verdict, second.reason = false, ("%d people must say yes"):format(second.approvals)
  end
  self.events:emit("decision", self.policy:remember(second))
  return false, second.reason, second
end

---@return boolean whether anyone sits at a screen
function Room:has_screen()
  for _, member in pairs(self.members) do
    if member:has_screen() then
      return true
    end
  end
  return false
end

---Tells everyone who is here now.
---@package
function Room:send_roster()
  self.member_names = tables.keys(self.members)
  local members = tables.map(self.member_names, function(name)
    return { name = name, kind = self.members[name].kind }
  end)
  self.roster = { _room = "roster", members = members }
  self:broadcast(self.roster)
end

---@private
---@param client hh.Client
function Room:welcome(client)
  client:deliver(self.roster)
  client:deliver(self.acl:frame())
  client:deliver(self.status)
  for _, frame in ipairs(self.history) do
    if self.journal:shows(client.member, frame.opening) then
      client:deliver(frame)
    end
  end
  client:deliver({ _room = "welcome", room = self.name, name = client.member.name, version = 1 })
  self.questions:repeat_to(client)
end

---@param name string
---@return boolean whether the room file lists keys for it
function Room:has_keys(name)
  return tables.at(self.config.members, name, "keys", 1) ~= nil
end

---@param name string
---@return boolean whether it can be taken only with a key, or with its invite
function Room:is_reserved(name)
  return self:has_keys(name) or self.invites:get(name) ~= nil
end

---@return table<string, any> the names of those who are here, and those that are kept for someone
function Room:names_in_use()
  local invited = tables.set(self.invites:names())
  return tables.merge(self.config.members, self.config.agents, self.members, invited, { hh = true })
end

---Lets someone in. It waits if the policy puts that to the owner.
---@param who hh.Who
---@param receiver fun(frame: table) gets the room's frames; it must not wait, send or change them
---@return hh.Client?
---@return string? reason
function Room:join(who, receiver)
  who = tables.merge({ auth = "local" }, who)
  if who.owner then
    who.name = self.owner
  end
  local present = self.members[who.name]
  if present and not present.proven and who.invite and who.invite == self.invites:get(who.name) then
    present.proven = true -- the owner invited this very guest, so their rights and their shell stay
    present:remove("Your invite has been used, and from now on only it lets you in. Join again with it.")
  end
  local reason = join_refusal(self, who)
  -- The owner is never locked out of the room whose policy they must mend.
  if not reason and not who.owner and not who.returning then
    -- A link, like a password, can be passed on. So a hook that refuses "password" must refuse a link too.
    local fields = { address = who.address, auth = who.auth == "link" and "password" or who.auth }
    local question = ("Let %s in, from %s?"):format(who.name, who.address or "this machine")
    local allowed, refusal = self:decide("join", self.members[who.name] or Member.new(self, who), fields, question)
    if not allowed then
      return nil, refusal
    end
    reason = join_refusal(self, who) -- the name may have gone meanwhile
  end
  if reason then
    return nil, reason
  end

  local is_new = not self.members[who.name]
  local member = self.members[who.name] or Member.new(self, who)
  local client = who.client or Client.new(member, receiver)
  client.closed, client.browser, client.watches = false, who.browser, who.watches
  member.quiet = (is_new or member.quiet) and who.quiet or nil
  if is_new then
    self.members[who.name] = member
    self:send_roster()
  end
  member.clients[client], member.away[client] = true, nil
  self.clients = tables.join(self.clients, { client })
  if who.joined then
    who.joined(member)
  end
  self:welcome(client)
  self.events:emit("connect", client)
  if is_new then
    local joined = { name = member.name, kind = member.kind, auth = member.auth, address = member.address }
    self.events:emit("join", tables.merge(joined, { quiet = member.quiet }))
  end
  return client
end

---Called by a client that has closed.
---@param client hh.Client
function Room:leave(client)
  local member = client.member
  member.clients[client] = nil
  self.clients = tables.without(self.clients, client)
  self.events:emit("disconnect", client)
  self:dismiss(member)
end

---Takes a member off the roster, if nothing keeps them here.
---@param member hh.Member
function Room:dismiss(member)
  if member.owner or member.expected or next(member.clients) or self.members[member.name] ~= member then
    return
  end
  if not member.proven then
    self.acl:lapse(member)
  end
  self.members[member.name] = nil
  self:send_roster()
  self.events:emit("leave", { name = member.name, kind = member.kind })
end

---Sends everyone away and ends the room's work.
function Room:close()
  self.closing = true
  for _, client in ipairs(self.clients) do
    client:close("The room has closed.")
  end
  self.scope:close()
  self.journal:close()
end
Room.__close = Room.close

return Room
