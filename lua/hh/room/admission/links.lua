-- The tokens in a room's links: one for guests, one for those who may only watch, and one that lets
-- one browser in as the owner. Each is made when it is first asked for.
local fiber = require("hh.async.fiber")
local log = require("hh.util.log")
local sys = require("hh.core.sys")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local TOKEN_BYTES = 16
local PREFIXES = { guest = "", watch = "watch-", owner = "owner-" } -- the page words its welcome by these

---@alias hh.LinkKind "guest"|"watch"|"owner"

---@class hh.Links
---@field private tokens table<hh.LinkKind, { secret: string, expires: number, ticket?: string }>
local Links = {}
Links.__index = Links

---@return hh.Links
function Links.new()
  return setmetatable({ tokens = {} }, Links)
end

---@param kind hh.LinkKind
---@param seconds number for which the owner's holds; asking again replaces that one
---@return string token
function Links:issue(kind, seconds)
  if kind == "owner" or not self.tokens[kind] then
    local secret = PREFIXES[kind] .. text.token(TOKEN_BYTES)
    log.hide(secret)
    self.tokens[kind] = { secret = secret, expires = kind == "owner" and fiber.now() + seconds or math.huge }
  end
  return self.tokens[kind].secret
end

---Which link a token is from. The owner's then holds only for that browser, whose connection may be cut before it is in.
---@param given string
---@param ticket? string a secret that the browser chose
---@return hh.LinkKind?
function Links:redeem(given, ticket)
  for kind, token in pairs(self.tokens) do
    if sys.same_secret(given, token.secret) and token.expires > fiber.now() then
      if token.ticket and not sys.same_secret(ticket or "", token.ticket) then
        return nil
      elseif kind == "owner" then
        token.ticket, token.expires = ticket, ticket and token.expires or 0
      end
      return kind
    end
  end
end

---@return string[] the tokens that have been issued, and still stand
function Links:secrets()
  return tables.pluck(tables.values(self.tokens), "secret")
end

function Links:revoke()
  self.tokens = {}
end

return Links
