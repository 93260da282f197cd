-- Someone in the room. The owner, and a guest with keys or an invite, may have several connections at once.
local fiber = require("hh.async.fiber")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local BURST, PER_SECOND = 60, 10

---@class hh.Who
---@field name? string not needed for the owner
---@field kind? "human"|"agent"
---@field auth? "password"|"key"|"link"|"local" "local" is this machine's user, and the default
---@field address? string
---@field owner? boolean only a local door, or the owner's link, may say so
---@field watch_only? boolean
---@field browser? boolean this connection is through the browser door
---@field joined? fun(member: hh.Member) tells the door whom it has let in
---@field returning? hh.Member the door knows them for this member, who has not left
---@field client? hh.Client one of theirs that was kept, to be opened again
---@field watches? string|true as a client's
---@field invite? hh.NamedInvite their name's, whose password or link they have shown
---@field quiet? boolean this connection is only for a command
---@field holder? string as a member's, if the door knows it

---@class hh.Member
---@field room hh.Room
---@field name string
---@field kind "human"|"agent"
---@field auth "password"|"key"|"link"|"local"
---@field address? string
---@field proven boolean whoever comes back under this name, in the same way, is the same person
---@field holder string tells people of one name apart: whoever has the same one gets the same home
---@field owner boolean
---@field watch_only? boolean can hold no right, whatever the policy says
---@field quiet? boolean has come only to run commands, so far
---@field expected? boolean stays in the room with no connection, since a door awaits their return
---@field clients table<hh.Client, true>
---@field away table<hh.Client, true> those that have closed, and are kept
---@field commands integer running now
---@field private credit number
---@field private credited number
local Member = {}
Member.__index = Member

Member.CONNECTIONS = 16 -- at once
Member.WATCH_ONLY = "%s came by a link that is only for watching"
Member.RATE = ("%d messages at once, then %d a second"):format(BURST, PER_SECOND)

---The room's password admits someone, but says nothing of who they are.
---@param who hh.Who
---@return boolean
function Member.is_proven(who)
  return who.auth == "key" or who.invite ~= nil
end

---@param room hh.Room
---@param who hh.Who
---@return hh.Member
function Member.new(room, who)
  local is_known = who.auth == "key" or (who.auth or "local") == "local"
  local invite = Member.is_proven(who) and room.invites:get(who.name) -- a name that was given keys since keeps its home
  return setmetatable({
    room = room,
    name = who.name,
    kind = who.kind or "human",
    auth = who.auth or "local",
    address = who.address,
    proven = Member.is_proven(who),
    holder = invite and invite.holder or who.holder or is_known and "" or text.token(12),
    owner = who.name == room.owner,
    watch_only = who.watch_only,
    clients = {},
    away = {},
    commands = 0,
    credit = BURST,
    credited = fiber.now(),
  }, Member)
end

---@param right hh.Right
---@return boolean
function Member:has(right)
  -- One who has left holds nothing, even if the next person of that name does.
  return self.room.members[self.name] == self and self.room.acl:has(self.name, right)
end

---@return hh.Actor
function Member:actor()
  return {
    name = self.name,
    kind = self.kind,
    auth = self.auth,
    proven = self.proven or nil,
    owner = self.owner,
    driver = self:has("drive"),
    sudoer = self:has("sudo"),
    own = not self.owner and self:has("own") or nil,
  }
end

---@return boolean
function Member:has_screen()
  for client in pairs(self.clients) do
    if client.screen then
      return true
    end
  end
  return false
end

---@return integer
function Member:connections()
  return tables.size(self.clients)
end

---Counts one message against the chat rate. Local members are the owner's own programs, and have none.
---@return boolean allowed
function Member:spend()
  local now = fiber.now()
  self.credit = math.min(BURST, self.credit + (now - self.credited) * PER_SECOND)
  self.credited = now
  if self.credit < 1 then
    return self.auth == "local"
  end
  self.credit = self.credit - 1
  return true
end

---@return table<hh.Client, true> its clients, with those that are away
function Member:all_clients()
  return next(self.away) and tables.merge(self.clients, self.away) or self.clients
end

---@param frame table
function Member:deliver(frame)
  for client in pairs(self:all_clients()) do
    client:deliver(frame)
  end
end

---@param level hh.Level
---@param message string
function Member:notice(level, message)
  for client in pairs(self:all_clients()) do
    client:notice(level, message)
  end
end

---Ends all of the member's connections, saying why.
---@param reason string
function Member:remove(reason)
  self.expected = nil
  while next(self.clients) do
    next(self.clients):close(reason)
  end
  self.room:dismiss(self)
end

return Member
