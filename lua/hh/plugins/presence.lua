-- Comings and goings: announces them, greets newcomers, and gives the rights in the room file.
local tables = require("hh.util.tables")

local CROWD = 16 -- members
local GATHER_SECONDS = 1
local NAMES_SHOWN = 8

---@param names string[]
---@return string such as "ann", "ann, ben and cat" or "ann, ben, … and 5 more"
local function in_words(names)
  if #names == 1 then
    return names[1]
  elseif #names > NAMES_SHOWN + 1 then
    return ("%s and %d more"):format(table.concat(names, ", ", 1, NAMES_SHOWN), #names - NAMES_SHOWN)
  end
  return ("%s and %s"):format(table.concat(names, ", ", 1, #names - 1), names[#names])
end

---Makes a function that announces a name. In a crowd, those that closely follow one share a line.
---@param plugin hh.Plugin
---@param verb string
---@return fun(name: string)
local function announcer(plugin, verb)
  local room, gathered = plugin.room, nil ---@type hh.RoomHandle, string[]?
  ---@param names string[]
  local function announce(names)
    room:notice("info", ("%s %s."):format(in_words(names), verb))
    if tables.size(room.members) > CROWD then
      gathered = {}
      plugin:after(GATHER_SECONDS, function()
        local later = gathered or {}
        gathered = nil
        if later[1] then
          announce(later)
        end
      end)
    end
  end
  return function(name)
    if gathered then
      table.insert(gathered, name)
    else
      announce({ name })
    end
  end
end

---@param room hh.RoomHandle
---@param name string
---@param right hh.Right
local function give_listed(room, name, right)
  local given, reason = room.rights:give(name, right, { by = room.owner })
  if not given then
    room:notice("warn", ("The room file gives %s %s, but the policy refuses: %s."):format(name, right, reason))
  end
end

---@param plugin hh.Plugin
return function(plugin)
  local room, revoked = plugin.room, { drive = {}, sudo = {} }
  local joined, left = announcer(plugin, "joined"), announcer(plugin, "left")
  local unannounced = {} -- by name; a loop of ssh commands would fill the chat with their comings and goings

  plugin:on("join", function(member)
    unannounced[member.name] = member.quiet
    if member.kind == "human" and not member.quiet then
      joined(member.name)
    end
    -- A revoke must outlast a reconnection.
    local listed = (member.kind == "agent" and room.config.agents or room.config.members)[member.name]
    for right, names in pairs(revoked) do
      if listed and listed[right] and not names[member.name] then
        give_listed(room, member.name, right)
      end
    end
  end)

  plugin:on("revoke", function(revoke)
    local is_listed = room.config.agents[revoke.target] or room.config.members[revoke.target]
    if revoke.by and revoked[revoke.right] and is_listed then
      revoked[revoke.right][revoke.target] = true
    end
  end)

  plugin:on("panic", function()
    for name in pairs(tables.merge(room.config.agents, room.config.members)) do
      revoked.drive[name], revoked.sudo[name] = true, true
    end
  end)

  plugin:on("connect", function(client)
    local name = client.member.name
    if unannounced[name] and not client.member.quiet then
      unannounced[name] = nil
      joined(name)
    end
    if room.config.greeting and client.member.kind == "human" then
      client:notice("info", room.config.greeting)
    end
  end)

  plugin:on("leave", function(member)
    if not unannounced[member.name] then
      left(member.name)
    end
    unannounced[member.name] = nil
  end)
end
