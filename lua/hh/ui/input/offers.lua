-- One-key offers: a notice's `actions`, each taken by Alt and its key while the input line is empty.
local tables = require("hh.util.tables")

local FRESH_SECONDS = 600 -- an older notice, which comes with the room's history, offers nothing

---@class hh.ui.Offers
---@field private session hh.ui.Session
---@field private open table<string, { actions: table[], hint: hh.ui.Entry, command: string }> by the key's name
---@field private last? string the key pressed before
local Offers = {}
Offers.__index = Offers

---@param session hh.ui.Session
---@return hh.ui.Offers
function Offers.new(session)
  return setmetatable({ session = session, open = {} }, Offers)
end

---@private
---@param name string a key's
function Offers:withdraw(name)
  local offer = self.open[name]
  for _, action in ipairs(offer and offer.actions or {}) do
    self.open["alt-" .. action.key] = nil
  end
  self.session.chat:remove(offer and offer.hint)
end

---@param notice table it takes the place of any earlier offer with one of its keys
function Offers:add(notice)
  if os.time() - (notice.ts or os.time()) > FRESH_SECONDS then
    return
  end
  local keys = tables.map(notice.actions, function(action)
    self:withdraw("alt-" .. action.key)
    return ("Alt-%s %s"):format(action.key:upper(), action.label)
  end)
  local hint = { style = "tool", text = table.concat(keys, " · ") }
  for _, action in ipairs(notice.actions) do
    self.open["alt-" .. action.key] = { actions = notice.actions, hint = hint, command = action.command }
  end
  self.session.chat:add(hint)
end

---@param name string a key's
---@return boolean taken
function Offers:press(name)
  local offer, is_repeat = self.open[name], self.last == name
  self.last = name
  -- Alt-D deletes words too. Held until the line is empty, it must not go on to take an offer.
  if not offer or is_repeat or not self.session.editor:empty() then
    return false
  end
  self:withdraw(name)
  self.last = nil
  self.session:say(offer.command)
  return true
end

return Offers
