-- What the owner is asked about hosts. A request waits for the answer under /egress ask, or when the policy says
-- "ask". An offer comes after a refusal, so nothing waits for that.
local Allowlist = require("hh.gates.egress.allowlist")
local Questions = require("hh.room.questions")
local address = require("hh.gates.egress.address")
local fiber = require("hh.async.fiber")
local sets = require("hh.gates.egress.sets")
local tables = require("hh.util.tables")

local QUESTION_LIMIT = 8
local ANSWER_LIMIT = 1000
local OFFER_LIMIT = 3
local DECLINED_LIMIT = 1000
local NO_SECONDS = 60 -- how long a no stands, so that a client's retries do not ask again

---@class hh.EgressAnswer
---@field yes boolean
---@field reason? string for a no
---@field answered? hh.Answered absent if nobody did, or if a change to the list answered it
---@field by_list? boolean such a change did

---@class hh.EgressQuestions
---@field private room hh.Room
---@field private egress hh.Egress
---@field private questions table<string, hh.Fiber> open ones, by target
---@field private answers { target: string, answer: hh.EgressAnswer, expires: number }[]
---@field private offers table<string, true> open ones, by entry
---@field private declined string[] entries that are not offered again
local Asking = {}
Asking.__index = Asking

---@param room hh.Room
---@param egress hh.Egress
---@return hh.EgressQuestions
function Asking.new(room, egress)
  return setmetatable(
    { room = room, egress = egress, questions = {}, answers = {}, offers = {}, declined = {} },
    Asking
  )
end

---The owner or a moderator answers the question, or /egress allow or /egress deny answers it for them.
---@private
---@param target hh.Target
---@param question string
---@param options hh.AskOptions
---@return hh.EgressAnswer
function Asking:await_answer(target, question, options)
  local list = self.egress.list
  local listed = list:check(target)
  return fiber.race(function()
    local yes, reason, answered = self.room:ask(question, options)
    return { yes = yes, reason = reason, answered = answered }
  end, function()
    while list:check(target) == listed do
      self.room.events:wait("allowlist")
    end
    return { yes = list:check(target) == true, reason = "the owner denied it", by_list = true }
  end)
end

---Under /egress ask, a yes also lists the target.
---@private
---@param target hh.Target
---@param approvals? integer
---@return hh.EgressAnswer
function Asking:ask_owner(target, approvals)
  local egress, class = self.egress, target.numeric and address.class(target.host) or "public"
  local warning = class == "public" and "" or (", a %s address"):format(class)
  local options = { hook = "egress", host = class ~= "public", approvals = approvals }
  local answer = self:await_answer(target, ("Let the sandbox reach %s%s?"):format(target.text, warning), options)
  self.questions[target.text] = nil
  if not answer.by_list then
    local expires = answer.yes and math.huge or fiber.now() + NO_SECONDS
    tables.keep(self.answers, { target = target.text, answer = answer, expires = expires }, ANSWER_LIMIT)
  end
  if answer.yes and answer.answered and egress.asking and egress.list:check(target) == nil then
    egress:change(assert(Allowlist.parse(target.text)), true, answer.answered.by)
  end
  return answer
end

---Puts a target to the owner, once for all the requests that wait on it.
---@param target hh.Target
---@param may_wait boolean
---@param approvals? integer how many people must say yes
---@return boolean yes
---@return string? reason for a no
---@return hh.Answered?
function Asking:ask(target, may_wait, approvals)
  local kept = tables.first(self.answers, function(earlier)
    local answer = earlier.answer
    local stands = not answer.yes or Questions.satisfies(answer.answered and answer.answered.approvers, approvals)
    return stands and earlier.target == target.text and earlier.expires > fiber.now()
  end)
  if kept then
    return kept.answer.yes, kept.answer.reason, kept.answer.answered
  elseif not may_wait then
    return false, "the owner has not allowed it"
  elseif not self.questions[target.text] then
    if tables.size(self.questions) >= QUESTION_LIMIT then
      return false, ("the owner is being asked about %d hosts already"):format(QUESTION_LIMIT)
    end
    self.questions[target.text] = self.room.scope:spawn(self.ask_owner, self, target, approvals)
  end
  local answer = self.questions[target.text]:join()
  if not answer then
    return false, "the room is closing"
  end
  return answer.yes, answer.reason, answer.answered
end

---@private
---@param target hh.Target
---@param entry hh.Entry
function Asking:ask_to_allow(target, entry)
  local name = not entry.port and sets.starting_with(entry.host)
  local set = name and Allowlist.parse("@" .. name)
  local wanted = set and self.egress.list:lacks(set) and set or entry
  local what = wanted.members and Allowlist.describe(wanted) or "it"
  local question = ("The sandbox was refused %s. Allow %s from now on?"):format(entry.text, what)
  local answer = self:await_answer(target, question, { hook = "egress", screens = true })
  self.offers[entry.text] = nil
  if answer.answered and answer.yes then
    local ok, problem = self.egress:change(wanted, true, answer.answered.by)
    if not ok then
      self.room:tell_owner("error", ("%s was not added: %s."):format(entry.text, problem))
    end
  elseif answer.answered then
    tables.keep(self.declined, entry.text, DECLINED_LIMIT)
  end
end

---Offers the owner to allow a host with one key. Only people at a screen are asked.
---@param target hh.Target which was refused, and is not listed
function Asking:offer(target)
  local room, entry = self.room, Allowlist.entry_for(target.host, target.port)
  -- One wrong key must not open this machine or its network, so a private address needs the /egress command.
  local is_inward = target.numeric and address.class(target.host) ~= "public"
  local is_new = not (self.offers[entry.text] or tables.find(self.declined, entry.text))
  if is_inward or not is_new or tables.size(self.offers) >= OFFER_LIMIT or not room:has_screen() then
    return
  end
  if room:permits("egress", nil, { host = target.host, port = target.port, listed = true }) then
    self.offers[entry.text] = true
    room.scope:start(self.ask_to_allow, self, target, entry)
  end
end

return Asking
