-- Who holds drive, sudo, and a terminal of their own. The owner holds all. Every grant passes the policy's
-- `hold` hook here; whether the giver may give it is for the caller to ask.
local Member = require("hh.room.member")
local fiber = require("hh.async.fiber")
local requests = require("hh.room.policy.requests")
local tables = require("hh.util.tables")

---@alias hh.Right "drive"|"sudo"|"own"

---@class hh.GrantOptions
---@field by? string who gave it
---@field seconds? number it ends after this long
---@field once? boolean it ends with the agent's next task
---@field ask? boolean each of the agent's tool calls is put to the owner

---@class hh.Grant: hh.GrantOptions
---@field timer? hh.Fiber

---@class hh.Acl
---@field private room hh.Room
---@field private everyone? { by?: string, ends?: number, revoked: table<string, true> } every person gets `own`
---@field private lapsed table<string, { holder: string, by?: string }> by name, the `own` of guests who have left
---@field private held table<hh.Right, table<string, hh.Grant>>
local Acl = {}
Acl.__index = Acl

---@param room hh.Room
---@return hh.Acl
function Acl.new(room)
  local self = setmetatable({ room = room, lapsed = {}, held = { drive = {}, sudo = {}, own = {} } }, Acl)
  room.events:on("join", function(member)
    self:give_own_if_due(member.name)
  end)
  return self
end

---@param name string
---@param right hh.Right
---@return boolean
function Acl:has(name, right)
  return name == self.room.owner or self.held[right][name] ~= nil
end

---@param name string
---@param right hh.Right
---@return hh.Grant?
function Acl:grant_of(name, right)
  return self.held[right][name]
end

---@param right hh.Right
---@return string[] the owner first
function Acl:holders(right)
  return tables.join({ self.room.owner }, tables.keys(self.held[right]))
end

---@return table
function Acl:frame()
  return {
    _perm = "acl",
    owner = self.room.owner,
    drivers = self:holders("drive"),
    sudoers = self:holders("sudo"),
    own = next(self.held.own) and tables.keys(self.held.own),
  }
end

---@private
---@param name string
---@param right hh.Right
---@param grant hh.Grant?
function Acl:set(name, right, grant)
  local old = self.held[right][name]
  if old and old.timer then
    old.timer:cancel()
  end
  self.held[right][name] = grant
  self.room:broadcast(self:frame())
end

---Whether the policy lets this member hold the right. Only a refusal goes on record.
---@param name string
---@param right hh.Right
---@param by? string who would give it
---@return boolean allowed
---@return string? reason
function Acl:may_hold(name, right, by)
  local room = self.room
  if room.members[name] and room.members[name].watch_only then
    return false, Member.WATCH_ONLY:format(name)
  end
  local fields = { target = name, right = right, by = by, actor = requests.actor(room, name) }
  local decision = room:consult("hold", room.members[name], fields)
  if not decision.verdict then
    room.events:emit("decision", room.policy:remember(decision))
  end
  return decision.verdict == true, decision.reason
end

---It never waits, so no other grant can come between the policy's yes and this one.
---@param name string
---@param right hh.Right
---@param options? hh.GrantOptions
---@return boolean given
---@return string? reason
function Acl:give(name, right, options)
  if name == self.room.owner then
    return true
  end
  local grant = tables.merge(options)
  local allowed, reason = self:may_hold(name, right, grant.by)
  if not allowed then
    return false, reason
  end
  if grant.seconds then
    grant.timer = self.room.scope:spawn(function()
      fiber.sleep(grant.seconds)
      self.room:notice("info", ("%s's %s has run out."):format(name, right))
      self:take(name, right)
    end)
  end
  self:set(name, right, grant)
  local terms = tables.pick(grant, { "by", "seconds", "once", "ask" })
  self.room.events:emit("grant", tables.merge(terms, { target = name, right = right }))
  return true
end

---@param name string
---@param right hh.Right
---@param by? string
---@param spent? boolean it was for one task, which is over
---@return boolean had it
function Acl:take(name, right, by, spent)
  local was_kept = right == "own" and by ~= nil and self:keeps_own(name)
  if was_kept then
    self.lapsed[name] = nil
  end
  if not self.held[right][name] then
    return was_kept
  end
  if right == "own" and by and self.everyone then
    self.everyone.revoked[name] = true -- a revoke must outlast a reconnection
  end
  self:set(name, right, nil)
  self.room.events:emit("revoke", { target = name, right = right, by = by, spent = spent })
  return true
end

---Takes the rights of a guest who leaves without having proved their name, which anyone may now take.
---If a ticket shows that they are back, they get their own terminal again, since that is the way to their files.
---@param member hh.Member
function Acl:lapse(member)
  local name = member.name
  local own = self.held.own[name]
  if own and not (own.seconds or self.everyone) and member.auth == "link" then
    self.lapsed[name] = { holder = member.holder, by = own.by }
  end
  for _, right in ipairs({ "own", "drive", "sudo" }) do
    self:take(name, right)
  end
end

---@param name string
---@return boolean whether a guest who has left would get their own terminal again
function Acl:keeps_own(name)
  return self.lapsed[name] ~= nil
end

---Gives `own` to a guest who is back, or to anyone while everyone is to have it.
---@package
---@param name string a member's
function Acl:give_own_if_due(name)
  local everyone, member, lapsed = self.everyone, self.room.members[name], self.lapsed[name]
  if lapsed and member and lapsed.holder == member.holder then
    self.lapsed[name] = nil
    self:give(name, "own", { by = lapsed.by })
    return
  end
  local seconds = everyone and everyone.ends and everyone.ends - fiber.now()
  if everyone and member and member.kind == "human" and not everyone.revoked[name] and (seconds or 1) > 0 then
    self:give(name, "own", { by = everyone.by, seconds = seconds })
  end
end

---Gives `own` to every person whom the policy lets hold it, and to those who come later.
---@param options hh.GrantOptions
function Acl:give_everyone(options)
  self.everyone = { by = options.by, ends = options.seconds and fiber.now() + options.seconds, revoked = {} }
  for _, name in ipairs(tables.keys(self.room.members)) do
    self:give_own_if_due(name)
  end
end

---Takes `own` from all who hold it, and gives it to no latecomer.
---@param by? string
function Acl:take_everyone(by)
  self.everyone, self.lapsed = nil, {}
  for _, name in ipairs(self:holders("own")) do
    self:take(name, "own", by)
  end
end

---Takes every right from everyone but the owner. Each part that holds something by a right ends it on "panic".
---@param by string
function Acl:take_all(by)
  self.room.events:emit("panic", { by = by })
  self:take_everyone(by)
  for _, right in ipairs({ "drive", "sudo" }) do
    for _, name in ipairs(self:holders(right)) do
      self:take(name, right, by)
    end
  end
end

return Acl
