-- What proves a member to the previews. A link's *pass* becomes a cookie. A *key* is for the calls that one preview's
-- scripts make to another, which have no cookies; since those scripts can read it, it opens only their own sandbox's.
local log = require("hh.util.log")
local sys = require("hh.core.sys")
local text = require("hh.util.text")

local SECRET_BYTES = 16

---@class hh.Passes
---@field private issued table<hh.Member, table<string, string>> secrets, by what they are for
---@field private holders table<string, hh.Member> by a digest, so that a look-up's time tells nothing
local Passes = {}
Passes.__index = Passes

---@return hh.Passes
function Passes.new()
  return setmetatable({ issued = {}, holders = {} }, Passes)
end

---@param share? hh.Share
---@return string
local function purpose_of(share)
  return share and ("key %d:"):format(share.try or 0) or "pass:"
end

---@param member hh.Member
---@param share? hh.Share for a key to it; without one, the member's pass
---@return string secret
function Passes:get(member, share)
  local issued, purpose = self.issued[member] or {}, purpose_of(share)
  if not issued[purpose] then
    local secret = text.token(SECRET_BYTES)
    self.issued[member], issued[purpose], self.holders[sys.sha256(purpose .. secret)] = issued, secret, member
    log.hide(secret)
  end
  return issued[purpose]
end

---@param secret string
---@param share? hh.Share as for `get`
---@return hh.Member?
function Passes:holder(secret, share)
  return self.holders[sys.sha256(purpose_of(share) .. secret)]
end

---@param name string
function Passes:revoke(name)
  for digest, member in pairs(self.holders) do
    if member.name == name then
      self.holders[digest], self.issued[member] = nil, nil
    end
  end
end

return Passes
