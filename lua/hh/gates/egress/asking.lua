-- Requests that wait for the owner's answer: under /egress ask, or when the policy says "ask".
local Allowlist = require("hh.gates.egress.allowlist")
local address = require("hh.gates.egress.address")
local fiber = require("hh.async.fiber")
local tables = require("hh.util.tables")

local QUESTION_LIMIT = 8
local ANSWER_LIMIT = 1000
local NO_SECONDS = 60 -- how long a no stands, so that a client's retries do not ask again

---@class hh.EgressQuestions
---@field private room hh.Room
---@field private egress hh.Egress
---@field private questions table<string, hh.Fiber> open ones, by target
---@field private answers { target: string, yes: boolean, reason?: string, expires: number }[]
local Asking = {}
Asking.__index = Asking

---@param room hh.Room
---@param egress hh.Egress
---@return hh.EgressQuestions
function Asking.new(room, egress)
  return setmetatable({ room = room, egress = egress, questions = {}, answers = {} }, Asking)
end

---The owner answers the question, or settles it with /egress allow or /egress deny.
---@private
---@param target hh.Target
---@return boolean yes
---@return string? reason for a no
function Asking:await_answer(target)
  local class = target.numeric and address.class(target.host) or "public"
  local warning = class == "public" and "" or (", a %s address"):format(class)
  local listed = self.egress.list:check(target)
  local yes, reason, by_list = fiber.race(function()
    local options = { hook = "egress", host = class ~= "public" }
    local answer, why_not = self.room:ask(("Let the sandbox reach %s%s?"):format(target.text, warning), options)
    return answer, why_not
  end, function()
    while self.egress.list:check(target) == listed do
      self.room.events:wait("allowlist")
    end
    return self.egress.list:check(target) == true, "the owner denied it", true
  end)
  if not by_list then
    local expires = yes and math.huge or fiber.now() + NO_SECONDS
    tables.keep(self.answers, { target = target.text, yes = yes, reason = reason, expires = expires }, ANSWER_LIMIT)
  end
  return yes, reason
end

---Puts a target to the owner, once for all the requests that wait on it.
---@param target hh.Target
---@param may_wait boolean
---@return boolean yes
---@return string? reason for a no
function Asking:ask(target, may_wait)
  for _, answer in ipairs(self.answers) do
    if answer.target == target.text and answer.expires > fiber.now() then
      return answer.yes, answer.reason
    end
  end
  if not may_wait then
    return false, "the owner has not allowed it"
  elseif not self.questions[target.text] and tables.size(self.questions) >= QUESTION_LIMIT then
    return false, ("the owner is being asked about %d hosts already"):format(QUESTION_LIMIT)
  end
  self.questions[target.text] = self.questions[target.text]
    or self.room.scope:spawn(function()
      local yes, reason = self:await_answer(target)
      self.questions[target.text] = nil
      if yes and self.egress.asking and self.egress.list:check(target) == nil then
        self.egress:change(assert(Allowlist.parse(target.text)), true, self.room.owner)
      end
      return yes, reason
    end)
  return self.questions[target.text]:join()
end

return Asking
