-- The names that the owner has invited. Each has a password and a link of its own, which prove that name.
-- They are kept with the room's record, so they outlast an opening.
--
-- Anyone may take a free name, so a home belongs to a member's holder, which their account keeps. An invite stores its
-- own. A page's is a digest of its ticket and name, so it needs no store and never expires.
local fs = require("hh.util.fs")
local log = require("hh.util.log")
local names = require("hh.room.names")
local new_password = require("hh.room.admission.password")
local stored = require("hh.util.stored")
local sys = require("hh.core.sys")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local VERSION = 1
local MOST_NAMES = 256
local PASSWORD_WORDS, TOKEN_BYTES = 6, 16 -- more words than the room's, since it lasts, and other guests may guess
local PREFIX = "as-" -- by which the page knows not to ask for a name

---A renewal makes a new one, so a login that has the old one in hand is refused.
---@class hh.NamedInvite
---@field holder string as a member's
---@field password string
---@field token? string its link's, once one has been asked for

---@class hh.Invites
---@field private room hh.Room
---@field private all table<string, hh.NamedInvite> by name
---@field private path? string
local Invites = {}
Invites.__index = Invites

---@param room hh.Room
---@return hh.Invites
function Invites.new(room)
  return setmetatable({ room = room, all = {} }, Invites)
end

---@param invite any
---@return boolean
local function is_whole(invite)
  local function fits(field, pattern)
    return type(invite[field]) == "string" and invite[field]:find(pattern) ~= nil
  end
  return type(invite) == "table"
    and fits("holder", "^%x*$")
    and fits("password", "^%S+$")
    and (invite.token == nil or fits("token", "^%S+$"))
end

---Reads the invites in that file, and writes each change to it.
---@param path string
---@return string? problem
function Invites:keep_in(path)
  local kept, problem = stored.read(path, VERSION, "invites")
  for name, invite in pairs(kept or {}) do
    problem = problem or not (names.check(name) and is_whole(invite)) and "an invite in it is damaged" or nil
  end
  if not kept or problem then
    return ("Cannot read %s: %s. Mend it, or remove it and invite those names again."):format(path, problem)
  end
  self.all, self.path = kept, path
  tables.map(self:secrets(), log.hide)
end

---@private
---@param changes table<string, hh.NamedInvite|false> they take effect only if they are saved
---@return boolean? ok
---@return string? problem
function Invites:save(changes)
  local all = tables.merge(self.all)
  for name, invite in pairs(changes) do
    all[name] = invite or nil
  end
  if self.path and next(all) then
    local written, problem = stored.write(self.path, VERSION, "invites", all)
    if not written then
      return nil, "cannot save the invites: " .. problem
    end
  elseif self.path then
    fs.remove(self.path)
  end
  self.all = all
  return true
end

---@param name string
---@return hh.NamedInvite? none for a name that the room file has since given to the owner or to an agent
function Invites:get(name)
  return name ~= self.room.owner and not self.room.config.agents[name] and self.all[name] or nil
end

---@return string[]
function Invites:names()
  return tables.keys(self.all)
end

---@return string[] every password and token
function Invites:secrets()
  local secrets = {}
  for _, invite in pairs(self.all) do
    secrets[#secrets + 1] = invite.password
    secrets[#secrets + 1] = invite.token
  end
  return secrets
end

---@private
---@param name string
---@return string? reason why it cannot have an invite
function Invites:refusal(name)
  local room = self.room
  local valid, problem = names.check(name)
  if not valid then
    return problem
  elseif name == room.owner then
    return "that is the owner's name"
  elseif room:has_keys(name) then
    return "the room file lists keys for that name, and they prove it already"
  elseif not self.all[name] and tables.size(self.all) >= MOST_NAMES then
    return ("%d names are invited, which is the limit; /uninvite one"):format(MOST_NAMES)
  end
  local present, others = room.members[name], room:names_in_use()
  if not (room.config.agents[name] or name == "hh" or present and present.auth == "local") then
    others[name] = nil
  end
  return names.clash(name, others)
end

---Invites a name, unless it has an invite. A guest who is here under that name is taken to be the one who is meant,
---so their home goes with it.
---@param name string
---@param renew? boolean replace its password and link
---@return hh.NamedInvite?
---@return string? problem
function Invites:add(name, renew)
  local before, refusal = self.all[name], self:refusal(name)
  if refusal or before and not renew then
    return not refusal and before or nil, refusal
  end
  local holder = (before or self.room.members[name] or { holder = text.token(12) }).holder
  local invite = { holder = holder, password = new_password(PASSWORD_WORDS) }
  log.hide(invite.password)
  local saved, problem = self:save({ [name] = invite })
  return saved and invite or nil, problem
end

---@param name string
---@return boolean? ok
---@return string? problem
function Invites:remove(name)
  return self:save({ [name] = false })
end

---@param name string
---@return string? token for that name's link
---@return string? problem
function Invites:token(name)
  local invite = self.all[name]
  if not invite then
    return nil, "that name has no invite"
  elseif not invite.token then
    invite.token = PREFIX .. text.token(TOKEN_BYTES)
    log.hide(invite.token)
  end
  local saved, problem = self:save({})
  return saved and invite.token or nil, problem
end

---@return boolean whether any has a link
function Invites:have_links()
  return #self:secrets() > tables.size(self.all)
end

---@return boolean? ok
---@return string? problem
function Invites:revoke_links()
  for _, invite in pairs(self.all) do
    invite.token = nil
  end
  return self:save({})
end

---@param token string
---@return string? name whose link it is from
function Invites:redeem(token)
  for name, invite in pairs(self.all) do
    if invite.token and self:get(name) and sys.same_secret(token, invite.token) then
      return name
    end
  end
end

return Invites
