-- Questions to the owner. They are never logged, and go only to the owner and to the moderators: those
-- whom the policy's `answer` hook lets answer in the owner's place. One may need a yes from several people.
local attention = require("hh.room.attention")
local counts = require("hh.async.counts")
local fiber = require("hh.async.fiber")
local tables = require("hh.util.tables")
local throttle = require("hh.core.throttle")

local MOST_OPEN = 64
local SECONDS, AWAY_SECONDS = 60, 24 * 3600
local NOT_YOURS = "Only the owner answers that question."

---@class hh.Choice
---@field key string one small letter or digit, other than y and n
---@field label string

---@class hh.AskOptions
---@field secret? boolean asks for masked text, not a yes or no
---@field host? boolean a yes acts on the owner's machine, so no moderator may give it in their place
---@field approvals? integer how many different people must say yes; one no is enough
---@field client? hh.Client ask only this connection, and not the owner, whether its member meant something
---@field screens? boolean only people at a screen get it, and no script or frame client
---@field timeout? number
---@field patient? boolean under `hh host`, the time-out counts only once the owner has seen the question
---@field choices? hh.Choice[] more ways to say yes
---@field diff? string a change to show with the question
---@field hook? string the one that said "ask"
---@field asker? string the member whose request it is

---@class hh.Answered
---@field by string who answered last
---@field approvers? string[] all who said yes
---@field choice? string the key of one of the question's choices

---@class hh.OpenQuestion
---@field frame table
---@field options hh.AskOptions
---@field shown table<hh.Member, true> those who have been sent it
---@field wake function
---@field approvers hh.Member[] who have said yes
---@field answer? table the frame that closed it
---@field by? string who sent that

---@class hh.Questions
---@field private room hh.Room
---@field package open hh.OpenQuestion[]
---@field private moderators table<hh.Member, true> those who could answer one, now or earlier
---@field private count integer asked so far
---@field private waiting integer
local Questions = {}
Questions.__index = Questions

---@param room hh.Room
---@return hh.Questions
function Questions.new(room)
  local self = setmetatable({ room = room, open = {}, count = 0, waiting = 0 }, Questions)
  self.moderators = setmetatable({}, { __mode = "k" })
  for _, event in ipairs({ "grant", "revoke", "policy" }) do -- each may make or unmake a moderator
    room.events:on(event, function()
      for _, question in ipairs(tables.join(self.open)) do
        self:show(question)
      end
    end)
  end
  function room.routes._room.answer(client, frame)
    return self:answer(client, frame)
  end
  return self
end

---@param choice hh.Choice
---@return hh.Choice
local function checked(choice)
  local is_free = type(choice.key) == "string" and choice.key:find("^[%l%d]$") and not choice.key:find("[yn]")
  assert(is_free and type(choice.label) == "string", 'a choice is like { key = "a", label = "always" }, and not y or n')
  return { key = choice.key, label = throttle.clean(choice.label) }
end

---Whether these are enough people. A single yes needs no name, since an earlier one may stand for it.
---@param approvers string[]?
---@param needed integer?
---@return boolean
function Questions.satisfies(approvers, needed)
  return (needed or 1) == 1 or #(approvers or {}) >= needed
end

---@param member hh.Member
---@param words string the question
---@param options hh.AskOptions
---@return boolean
function Questions:may_answer(member, words, options)
  if options.client then
    return member == options.client.member
  elseif member.owner then
    return true
  elseif options.secret or member.watch_only or member.kind ~= "human" then
    return false
  elseif options.host and (options.approvals or 1) == 1 then
    return false -- of several approvals, a moderator may give any but the owner's
  end
  local fields = { question = words, hook = options.hook, asker = options.asker }
  local may = self.room:permits("answer", member, fields)
  if may then
    self.moderators[member] = true
  end
  return may
end

---A browser gets no question about a secret or the host, even the owner's.
---@param options hh.AskOptions
---@param client hh.Client
---@return boolean?
local function is_withheld(options, client)
  return client.browser and (options.secret or options.host)
end

---@param options hh.AskOptions
---@param client hh.Client
---@return boolean
local function is_for(options, client)
  return (options.client or client) == client and (client.screen or not options.screens)
end

---@param client hh.Client
---@param options hh.AskOptions
---@param frame table
local function deliver(client, options, frame)
  client:deliver(frame)
  if frame._room == "ask" and not options.client then -- or else they have just asked for it
    client:deliver(attention.to_question(frame))
  end
end

---@param member hh.Member
---@param options hh.AskOptions
---@param frame table
local function send(member, options, frame)
  for client in pairs(member.clients) do
    if is_for(options, client) and not is_withheld(options, client) then
      deliver(client, options, frame)
    elseif is_for(options, client) and frame._room == "ask" then
      client:notice("warn", "A question about a secret or the host is waiting. Answer it in a terminal.")
    end
  end
end

---@package
---@param question hh.OpenQuestion
---@param member hh.Member
---@return boolean whether they may answer it, and have not yet
function Questions:awaits(question, member)
  return not tables.lookup(question.approvers, "name", member.name)
    and self:may_answer(member, question.frame.text, question.options)
end

---Sends a question to those who may answer it, and withdraws it from those who no longer may.
---@package
---@param question hh.OpenQuestion
function Questions:show(question)
  for _, member in pairs(tables.merge(self.room.members)) do
    local may, has = self:awaits(question, member), question.shown[member]
    if not tables.find(self.open, question) then
      return -- an earlier member has answered it at once
    elseif may and not has then
      question.shown[member] = true
      send(member, question.options, question.frame)
    elseif has and not may then
      question.shown[member] = nil
      send(member, question.options, { _room = "settled", id = question.frame.id })
    end
  end
end

---@param frame table the question
---@param answer table
---@return boolean|string false for a no
local function answer_value(frame, answer)
  if answer.yes == false then
    return false
  elseif frame.secret then
    return type(answer.text) == "string" and answer.text
  end
  return answer.yes == true or answer.choice ~= nil
end

---Closes a question once the owner has seen it, has let its time pass, and is still at a screen.
---@package
---@param question hh.OpenQuestion
function Questions:expire_if_ignored(question)
  local room = self.room
  local owner = room.members[room.owner]
  repeat
    room.events:wait("seen", function(member)
      return member == owner
    end)
    fiber.sleep(question.options.timeout or SECONDS)
  until owner:has_screen()
  question.wake()
end

---@param words string
---@param options? hh.AskOptions
---@return boolean|string answer true or a secret's text; false for a no
---@return string? reason for a no
---@return hh.Answered? answered absent if nobody did
function Questions:ask(words, options)
  options = options or {}
  if self.waiting >= MOST_OPEN then
    return false, ("the owner has %d questions open; try again later"):format(MOST_OPEN)
  end
  self.count = self.count + 1
  local _ <close> = counts.hold(self, "waiting")
  local frame = {
    _room = "ask",
    id = self.count,
    text = throttle.clean(words),
    secret = options.secret == true,
    choices = options.choices and options.choices[1] and tables.map(options.choices, checked),
    diff = options.diff and throttle.clean(options.diff),
    approvals = not (options.secret or options.client) and (options.approvals or 1) > 1 and options.approvals or nil,
  }
  local question = { frame = frame, options = options, shown = {}, approvers = {} }
  local is_patient = options.patient and self.room.is_hosted
  local _ <close> = is_patient and fiber.spawn(self.expire_if_ignored, self, question)
  local answer, by = fiber.timeout(is_patient and AWAY_SECONDS or options.timeout or SECONDS, fiber.wait, function(wake)
    question.wake = wake
    table.insert(self.open, question)
    self:emit("ask", question, { approvals = frame.approvals or 1 })
    self:show(question)
    return function()
      table.remove(self.open, tables.find(self.open, question))
      for member in pairs(question.shown) do
        send(member, options, { _room = "settled", id = frame.id, by = question.by })
      end
      local given = question.answer
      self:emit("answered", question, {
        yes = given ~= nil and answer_value(frame, given) ~= false,
        by = question.by,
        choice = given and given.choice,
        approvers = tables.pluck(question.approvers, "name"),
      })
    end
  end)
  if not answer and frame.approvals then
    local count = #question.approvers
    return false, ("%d people must say yes, and %d did in time"):format(frame.approvals, count)
  elseif not answer then
    return false, (options.client and "you" or "the owner") .. " did not answer in time"
  end
  local meant = answer_value(frame, answer)
  if not meant then
    local who = options.client and "you" or by == self.room.owner and "the owner" or by
    return false, who .. " said no", { by = by }
  end
  return meant, nil, { by = by, choice = answer.choice, approvers = tables.pluck(question.approvers, "name") }
end

---Tells plugins, unless it is about a secret.
---@package
---@param event "ask"|"answered"
---@param question hh.OpenQuestion
---@param fields table
function Questions:emit(event, question, fields)
  local frame, options = question.frame, question.options
  if not frame.secret then
    local about = { id = frame.id, text = frame.text, hook = options.hook, asker = options.asker }
    self.room.events:emit(event, tables.merge(about, fields))
  end
end

---Counts a yes. That of someone who has since lost the right to answer no longer counts.
---@private
---@param question hh.OpenQuestion
---@param member hh.Member
---@return string? missing what it still needs, if it stays open
function Questions:approve(question, member)
  question.approvers = tables.filter(question.approvers, function(earlier)
    return self:may_answer(earlier, question.frame.text, question.options)
  end)
  table.insert(question.approvers, member)
  local needed = question.frame.approvals
  if needed and #question.approvers < needed then
    return ("%d more must"):format(needed - #question.approvers)
  elseif needed and question.options.host and not tables.lookup(question.approvers, "name", self.room.owner) then
    return self.room.owner .. " must too"
  end
end

---Tells everyone, but without the question's words, which are not for all to read.
---@private
---@param question hh.OpenQuestion
---@param who string
---@param yes boolean|string
---@param missing? string
function Questions:announce(question, who, yes, missing)
  local hook, asker = question.options.hook, question.options.asker
  local request = hook and ("%s %s request"):format(asker and asker .. "'s" or "the sandbox's", hook) or "a question"
  who = question.frame.approvals and who or ("%s, answering for %s,"):format(who, self.room.owner)
  local words = ("%s said %s to %s"):format(who, yes and "yes" or "no", request)
  self.room:notice("info", words .. (missing and "; " .. missing or "") .. ".")
end

---@param client hh.Client
---@param answer table
---@return string? problem
function Questions:answer(client, answer)
  local member = client.member
  local question = tables.first(self.open, function(open)
    return open.frame.id == answer.id and not open.by
  end)
  if not question then
    local was_asked = member.owner or self.moderators[member]
    return was_asked and "That question is no longer open." or NOT_YOURS
  elseif tables.lookup(question.approvers, "name", member.name) then
    return "You have said yes already. It waits for someone else's."
  elseif not self:awaits(question, member) then
    self:show(question)
    return NOT_YOURS
  elseif is_withheld(question.options, client) then
    return "A browser cannot answer a question about a secret or the host."
  elseif answer.choice ~= nil and not tables.lookup(question.frame.choices or {}, "key", answer.choice) then
    return 'That question has no such "choice". It is still open.'
  end
  local yes = answer_value(question.frame, answer)
  local missing = yes and self:approve(question, member) or nil
  if not missing then
    question.answer, question.by = answer, member.name
  end
  if question.frame.approvals or not (member.owner or question.options.client) then
    self:announce(question, member.name, yes, missing)
  end
  if missing then
    self:show(question)
  else
    question.wake(answer, member.name)
  end
end

---@return string[] the start of each open question for the owner
function Questions:summaries()
  return tables.map(self.open, function(question)
    return not question.options.client and attention.to_question(question.frame).text or nil
  end)
end

---Shows a new connection what is still open, if it may answer.
---@param client hh.Client
function Questions:repeat_to(client)
  for _, question in ipairs(tables.join(self.open)) do
    local options = question.options
    local reaches = is_for(options, client) and not is_withheld(options, client)
    if reaches and self:awaits(question, client.member) then
      question.shown[client.member] = true
      deliver(client, options, question.frame)
    end
  end
end

return Questions
