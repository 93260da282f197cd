-- Who may come in, by whichever door: the password, listed keys, invites, links, tokens for files, bars, and the
-- limits on guessing and on logins under way. Whether a name may then join is the room's business.
local Links = require("hh.room.admission.links")
local counts = require("hh.async.counts")
local fiber = require("hh.async.fiber")
local log = require("hh.util.log")
local new_password = require("hh.room.admission.password")
local sys = require("hh.core.sys")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local BARRED = "The owner has barred you from this room."

---A whole class may come through one address, such as a bastion's.
---@class hh.AdmissionLimits
local LIMITS = {
  waiting = 512, -- connections not yet logged in
  waiting_each = 256, -- of those, from one address
  failures = 20, -- different wrong passwords from one address, in
  failure_seconds = 60,
  token_seconds = 600,
}

---One try at logging in. With neither a key nor a password, it only asks whether to go on.
---@class hh.Attempt
---@field name string
---@field address string
---@field password? string
---@field key? string the base64 of a public key, which the door has seen proven or offered

---@class hh.Guest: hh.Who
---@field name string
---@field key? string the one that they proved
---@field member? hh.Member set by a login with that member's token, which is not good for the chat

---@class hh.Admission
---@field password string change it with `set_password`
---@field links hh.Links
---@field limits hh.AdmissionLimits
---@field private room hh.Room
---@field private barred table<string, string> by key, invite or address, the name that was kicked
---@field private failures table<string, string[]> by address, the digests of its wrong passwords in this period
---@field private period_end number
---@field private tokens table<hh.Member, { secret: string, expires: number }>
---@field private waiting table<string, integer> by address, with the sum under "all"
local Admission = {}
Admission.__index = Admission

---@param room hh.Room
---@return hh.Admission
function Admission.new(room)
  local self = setmetatable({
    room = room,
    limits = tables.merge(LIMITS),
    links = Links.new(),
    barred = {},
    failures = {},
    period_end = 0,
    tokens = setmetatable({}, { __mode = "k" }),
    waiting = counts.new(),
  }, Admission)
  self:set_password(os.getenv("HH_PASSWORD"))
  return self
end

---@param chosen? string without one, hh makes one up
function Admission:set_password(chosen)
  self.password = chosen and chosen ~= "" and chosen or new_password()
  log.hide(self.password)
end

---Comparing digests hides the secret's length too.
---@param given string
---@param secret string
---@return boolean
local function matches(given, secret)
  return sys.same_secret(sys.sha256(given), sys.sha256(secret))
end

---@param name string
---@return string[] the base64 of each key that the room file lists for that name
function Admission:keys_of(name)
  local listed = self.room.config.members[name]
  return tables.map(listed and listed.keys or {}, function(line)
    return line:match("%s(AAAA[%w+/]+=*)")
  end)
end

---@param name string
---@return string what stands for its invite among the bars
local function invite_mark(name)
  return "invite " .. name
end

---Keeps a member out: by their keys or their invite, or else by their address, for logins with the password.
---@param member hh.Member
function Admission:bar(member)
  local marks = tables.join(
    member.proven and self:keys_of(member.name) or { member.address },
    { self.room.invites:get(member.name) and invite_mark(member.name) }
  )
  for _, mark in ipairs(marks) do
    self.barred[mark] = member.name
  end
end

---@param name string
---@return boolean was barred
function Admission:unbar(name)
  local found = false
  for mark, kicked in pairs(self.barred) do
    if kicked == name then
      self.barred[mark], found = nil, true
    end
  end
  return found
end

---A door asks again before it lets a guest in, since a login can be held open from before a kick.
---@param guest hh.Guest
---@return string?
function Admission:refusal(guest)
  local exempt = guest.member or guest.key and guest.name == self.room.owner
  local mark = guest.key or guest.invite and invite_mark(guest.name) or guest.address
  return not exempt and self.barred[mark] and BARRED or nil
end

---@private
---@param guest hh.Guest
---@return hh.Guest? guest
---@return string? refusal
function Admission:unless_barred(guest)
  local refusal = self:refusal(guest)
  return not refusal and guest or nil, refusal
end

---A short-lived password with which this member, while they stay, can log in to move files and run commands.
---@param member hh.Member
---@return string
function Admission:issue_token(member)
  self.tokens[member] = { secret = text.token(8), expires = fiber.now() + self.limits.token_seconds }
  return self.tokens[member].secret
end

---@private
---@param member hh.Member?
---@return string?
function Admission:token_of(member)
  local token = self.tokens[member]
  return token and token.expires > fiber.now() and token.secret or nil
end

---@private
---@param address string
---@return string[] digests of its wrong passwords in this period
function Admission:failures_of(address)
  if fiber.now() >= self.period_end then
    self.failures, self.period_end = {}, fiber.now() + self.limits.failure_seconds
  end
  return self.failures[address] or {}
end

---The typing mistakes of a class behind one address must not lock it out. So a repeated guess counts once, since it
---tells an attacker nothing new, and each login takes one off the count, since only someone with the password logs in.
---@private
---@param address string
---@param password string
---@return boolean right
function Admission:try_password(address, password)
  local failures, digest = self:failures_of(address), sys.sha256(password)
  local right = matches(password, self.password) and not self.barred[address]
  if right then
    table.remove(failures, 1)
  elseif not tables.find(failures, digest) then
    self.failures[address] = tables.join(failures, { digest })
  end
  return right
end

---@param attempt hh.Attempt
---@return hh.Guest? guest
---@return string? refusal after which the door hangs up; with neither, another attempt may follow
function Admission:judge(attempt)
  local name, address, password, key = attempt.name, attempt.address, attempt.password, attempt.key
  local own_keys, member = self:keys_of(name), self.room.members[name]
  local token, invite = self:token_of(member), self.room.invites:get(name)
  if key and tables.find(own_keys, key) then
    return self:unless_barred({ name = name, kind = "human", auth = "key", address = address, key = key })
  elseif own_keys[1] and not password then
    return -- its next key may be the one, whatever others at its address have done
  elseif #self:failures_of(address) >= self.limits.failures then
    local words = "Too many wrong passwords from %s. Try again in %d s, or ask the owner for a browser link."
    return nil, words:format(address, math.ceil(self.period_end - fiber.now()))
  elseif password and token and matches(password, token) then
    return { name = name, kind = "human", auth = "password", address = address, member = member }
  elseif invite and self.barred[invite_mark(name)] then
    return nil, BARRED
  elseif password and invite and matches(password, invite.password) then
    return { name = name, kind = "human", auth = "password", address = address, invite = invite }
  elseif self.barred[address] and not (token or invite) then
    return nil, BARRED
  elseif password and self:try_password(address, password) then
    return { name = name, kind = "human", auth = "password", address = address }
  end
end

---A token is too long to guess, so wrong ones are not counted, and nobody can lock a right one out.
---@param attempt { name: string, address: string, token: string, ticket?: string }
---@return hh.Who? who
---@return string? refusal
function Admission:judge_link(attempt)
  local address, kind = attempt.address, self.links:redeem(attempt.token, attempt.ticket)
  local name = self.room.invites:redeem(attempt.token)
  if name then
    local invite = self.room.invites:get(name)
    return self:unless_barred({ name = name, kind = "human", auth = "link", address = address, invite = invite })
  elseif not kind then
    return nil, "This link does not work. It may be cut short, used up or revoked. Ask the owner for a new one."
  elseif kind == "owner" then
    return { owner = true, auth = "link", address = address }
  elseif self.barred[address] then
    return nil, BARRED
  end
  return { name = attempt.name, kind = "human", auth = "link", address = address, watch_only = kind == "watch" or nil }
end

---@return string[] all that lets someone in, but for the short-lived tokens
function Admission:secrets()
  return tables.join({ self.password }, self.links:secrets(), self.room.invites:secrets())
end

---@param address string
---@return string? refusal if too many are logging in for one more to start
function Admission:crowded(address)
  if self.waiting.all >= self.limits.waiting or self.waiting[address] >= self.limits.waiting_each then
    return "Too many others are logging in to this room. Try again in a moment."
  end
end

---Counts a connection as logging in, until the result is closed.
---@param address string
---@return table
function Admission:count(address)
  return counts.hold(self.waiting, address, "all")
end

return Admission
