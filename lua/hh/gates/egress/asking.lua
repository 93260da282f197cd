-- Requests that wait for the owner's answer: under /egress ask, or when the policy says "ask".
local Allowlist = require("hh.gates.egress.allowlist")
local Questions = require("hh.room.questions")
local address = require("hh.gates.egress.address")
local fiber = require("hh.async.fiber")
local tables = require("hh.util.tables")

local QUESTION_LIMIT = 8
local ANSWER_LIMIT = 1000
local NO_SECONDS = 60 -- how long a no stands, so that a client's retries do not ask again

---@class hh.EgressAnswer
---@field yes boolean
---@field reason? string for a no
---@field answered? hh.Answered absent if nobody did, or if a change to the list answered it

---@class hh.EgressQuestions
---@field private room hh.Room
---@field private egress hh.Egress
---@field private questions table<string, hh.Fiber> open ones, by target
---@field private answers { target: string, answer: hh.EgressAnswer, expires: number }[]
local Asking = {}
Asking.__index = Asking

---@param room hh.Room
---@param egress hh.Egress
---@return hh.EgressQuestions
function Asking.new(room, egress)
  return setmetatable({ room = room, egress = egress, questions = {}, answers = {} }, Asking)
end

---The owner or a moderator answers the question, or /egress allow or /egress deny answers it for them.
---@private
---@param target hh.Target
---@param approvals? integer
---@return hh.EgressAnswer
function Asking:await_answer(target, approvals)
  local class = target.numeric and address.class(target.host) or "public"
  local warning = class == "public" and "" or (", a %s address"):format(class)
  local list = self.egress.list
  local listed = list:check(target)
  return fiber.race(function()
    local options = { hook = "egress", host = class ~= "public", approvals = approvals }
    local yes, reason, answered = self.room:ask(("Let the sandbox reach %s%s?"):format(target.text, warning), options)
    local answer = { yes = yes, reason = reason, answered = answered }
    local expires = yes and math.huge or fiber.now() + NO_SECONDS
    tables.keep(self.answers, { target = target.text, answer = answer, expires = expires }, ANSWER_LIMIT)
    return answer
  end, function()
    while list:check(target) == listed do
      self.room.events:wait("allowlist")
    end
    return { yes = list:check(target) == true, reason = "the owner denied it" }
  end)
end

---Under /egress ask, a yes also lists the target.
---@private
---@param target hh.Target
---@param approvals? integer
---@return hh.EgressAnswer
function Asking:put(target, approvals)
  local answer, egress = self:await_answer(target, approvals), self.egress
  self.questions[target.text] = nil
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
    self.questions[target.text] = self.room.scope:spawn(self.put, self, target, approvals)
  end
  local answer = self.questions[target.text]:join()
  if not answer then
    return false, "the room is closing"
  end
  return answer.yes, answer.reason, answer.answered
end

return Asking
