-- The secrets that hh knows of, and their removal from whatever is recorded.
local apis = require("hh.gates.apis.settings")
local masking = require("hh.util.masking")
local tables = require("hh.util.tables")
local uv = require("luv")

local SHORTEST = 4 -- masking anything shorter would mangle ordinary text, and so give it away
local SHORTEST_GUESS = 8 -- of a variable that is taken for a secret by its name alone
local TOKEN_LIMIT = 64 -- older ones have expired with their conversations

---@class hh.Secrets
---@field private admission hh.Admission
---@field private lasting string[]
---@field private known table<string, true> the same
---@field package tokens string[]
local Secrets = {}
Secrets.__index = Secrets

---@param name string a variable's
---@return boolean
local function sounds_secret(name)
  local last = name:upper():match("[^_]*$")
  return tables.find({ "KEY", "TOKEN", "SECRET", "PASSWORD" }, last) ~= nil
end

---@param room hh.Room
---@param admission hh.Admission
---@return hh.Secrets
function Secrets.new(room, admission)
  local self = setmetatable({ admission = admission, lasting = {}, known = {}, tokens = {} }, Secrets)
  for _, variables in ipairs({ uv.os_environ(), room.config.sandbox.env }) do
    for name, value in pairs(variables) do
      self:add(sounds_secret(name) and #value >= SHORTEST_GUESS and value or nil)
    end
  end
  for _, agent in pairs(room.config.agents) do
    self:add(agent.key_env and os.getenv(agent.key_env))
  end
  for _, group in pairs({ room.config.sandbox.apis, room.config.mcp }) do
    for _, api in pairs(group) do
      for _, secret in ipairs(apis.secrets(api)) do
        self:add(secret)
      end
    end
  end
  room.events:on("conversation", function(conversation)
    self:add(conversation.profile.key)
    tables.keep(self.tokens, conversation.token, TOKEN_LIMIT)
  end)
  return self
end

---@param secret string?
function Secrets:add(secret)
  if secret and #secret >= SHORTEST and not self.known[secret] then
    self.known[secret] = true
    table.insert(self.lasting, secret)
  end
end

---@private
---@return string[]
function Secrets:all()
  for _, secret in ipairs(self.admission:secrets()) do
    self:add(secret)
  end
  return tables.join(self.lasting, self.tokens)
end

---@param bytes string
---@return string
function Secrets:mask(bytes)
  local secrets = self:all()
  return masking.cut(masking.whole(bytes, secrets), secrets, SHORTEST)
end

---Masks output that comes in pieces, as typing does.
---@param bytes string
---@return string masked
---@return string held its end, if that may be the start of a secret; it goes before the next piece
function Secrets:mask_piece(bytes)
  return masking.piece(bytes, self:all())
end

return Secrets
