-- Whether someone can join under the name that they ask for. The policy is asked only after this.
local Member = require("hh.room.member")
local names = require("hh.room.names")

---Whether the name is someone else's, or could be mistaken for it.
---@param room hh.Room
---@param who hh.Who
---@return string? problem
local function name_clash(room, who)
  local config, taken = room.config, room:names_in_use()
  local is_listed = who.invite or config.members[who.name] or (who.kind == "agent" and config.agents[who.name])
  if is_listed and not room.members[who.name] then
    taken[who.name] = nil -- it was being kept for them
  end
  return names.clash(who.name, taken)
end

---@param room hh.Room
---@param who hh.Who
---@return string? reason why they lack the proof that their name needs
local function missing_proof(room, who)
  if room:has_keys(who.name) then
    local is_proof = who.auth == "local" or who.auth == "key"
    return not is_proof and ("the name %s needs its key; use that, or pick another name"):format(who.name) or nil
  elseif who.invite ~= room.invites:get(who.name) then
    local needs = "the name %s needs the password or link of its own invite; use that, or pick another name"
    return who.invite and "your invite has been revoked" or needs:format(who.name)
  end
end

---@param room hh.Room
---@param who hh.Who
---@return string? reason why they cannot
return function(room, who)
  local valid, problem = names.check(who.name)
  if not valid then
    return problem
  elseif who.owner then
    return nil
  end
  local present = room.members[who.name]
  local is_back = present and present == who.returning
  local refusal = not is_back and missing_proof(room, who)
  if refusal then
    return refusal
  elseif
    is_back or present and Member.is_proven(who) and room:is_reserved(who.name) and (present.owner or present.proven)
  then
    local connections = present:connections()
    return connections >= Member.CONNECTIONS and ("%s already has %d connections"):format(who.name, connections) or nil
  end
  local clash = name_clash(room, who)
  if clash then
    return clash
  elseif #room.member_names >= room.config.capacity then
    return ("the room is full (%d members); try again later"):format(room.config.capacity)
  end
end
