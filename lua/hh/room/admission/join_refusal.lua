-- Whether someone can join under the name that they ask for. The policy is asked only after this.
local Member = require("hh.room.member")
local names = require("hh.room.names")
local tables = require("hh.util.tables")

---Whether the name is someone else's, or could be mistaken for it.
---@param room hh.Room
---@param who hh.Who
---@return string? problem
local function name_clash(room, who)
  local config = room.config
  local is_listed = config.members[who.name] or (who.kind == "agent" and config.agents[who.name])
  local taken = tables.merge(config.members, config.agents, room.members, { hh = true })
  if is_listed and not room.members[who.name] then
    taken[who.name] = nil -- it was being kept for them
  end
  local shape = names.shape(who.name)
  for other in pairs(taken) do
    if names.shape(other) == shape then
      local how = other == who.name and "is taken" or "looks too much like " .. other
      return ("the name %s %s; pick another"):format(who.name, how)
    end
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
  local present, listed = room.members[who.name], room.config.members[who.name]
  local has_keys = listed and listed.keys and listed.keys[1]
  if has_keys and who.auth ~= "local" and not Member.is_proven(who) then
    return ("the name %s needs its key; use that, or pick another name"):format(who.name)
  end
  local is_same_person = has_keys and Member.is_proven(who) and present and (present.owner or present.proven)
  if is_same_person or present and present == who.returning then
    local connections = present:connections()
    if connections >= Member.CONNECTIONS then
      return ("%s already has %d connections"):format(who.name, connections)
    end
    return nil
  end
  local clash = name_clash(room, who)
  if clash then
    return clash
  elseif #room.member_names >= room.config.capacity then
    return ("the room is full (%d members); try again later"):format(room.config.capacity)
  end
end
