-- Rights end with their opening. This keeps those that were given for good, and offers them to the owner at the next.
local tables = require("hh.util.tables")

local ANSWER_SECONDS = 15 * 60

---@class hh.KeptGrant
---@field target string
---@field right "drive"|"sudo"
---@field kind "human"|"agent"
---@field ask? boolean

---@param grant { right: hh.Right, target: string }
---@return string
local function key_of(grant)
  return grant.target .. " " .. grant.right
end

---Only a key or an invite shows that tomorrow's guest of that name is the same person.
---@param room hh.Room
---@param name string
---@return "human"|"agent"|nil
local function lasting_kind(room, name)
  local member = room.members[name]
  if member and member.kind == "agent" then
    return "agent"
  end
  return room:is_reserved(name) and "human" or nil
end

---@param room hh.Room
local function track(room)
  local journal = room.journal
  local function forget(key)
    if journal:kept("grants")[key] and not room.closing then
      journal:keep("grants", key, nil)
    end
  end
  room.events:on("grant", function(grant)
    local kind = lasting_kind(room, grant.target)
    local is_listed = tables.at(room.config, kind == "agent" and "agents" or "members", grant.target, grant.right)
    if kind and grant.right ~= "own" and not (is_listed or grant.seconds or grant.once) then
      journal:keep(
        "grants",
        key_of(grant),
        { target = grant.target, right = grant.right, kind = kind, ask = grant.ask }
      )
    else
      forget(key_of(grant))
    end
  end)
  room.events:on("revoke", function(revoke)
    forget(key_of(revoke))
  end)
  local function forget_both(name)
    forget(name .. " drive")
    forget(name .. " sudo")
  end
  room.events:on("uninvite", forget_both)
  room.events:on("leave", function(member)
    return member.kind == "agent" and forget_both(member.name)
  end)
  room.events:on("panic", function()
    for _, key in ipairs(tables.keys(journal:kept("grants"))) do
      forget(key)
    end
  end)
end

---@param room hh.Room
---@return hh.KeptGrant[] those that could be given again now
local function lapsed(room)
  return tables.filter(tables.values(room.journal:kept("grants")), function(grant)
    return lasting_kind(room, grant.target) == grant.kind and not room.acl:has(grant.target, grant.right)
  end)
end

---@param grant hh.KeptGrant
---@return string
local function describe(grant)
  return ("%s %s%s"):format(grant.target, grant.right, grant.ask and ", with a yes for each call" or "")
end

---@param room hh.Room
---@param grant hh.KeptGrant
local function give(room, grant)
  local owner = room.owner
  local fields = { target = grant.target, right = grant.right, revoke = false }
  local given, reason = room:decide("grant", room.members[owner], fields)
  if given and tables.find(lapsed(room), grant) then -- a /grant or a /panic meanwhile stands
    given, reason = room.acl:give(grant.target, grant.right, { by = owner, ask = grant.ask })
    if given then
      room:notice("info", ("%s gave %s."):format(owner, describe(grant)))
    end
  end
  if not given then
    room:tell_owner("warn", ("%s did not get %s: %s."):format(grant.target, grant.right, reason))
  end
end

---Asks at one of the owner's screens, so that no script or moderator answers.
---@param room hh.Room
---@param client hh.Client
---@return hh.Answered?
local function offer(room, client)
  local grants = lapsed(room)
  if not (grants[1] and client.screen) then
    return nil
  end
  local question = "Give these rights again, as when the room was last open?\n"
    .. table.concat(tables.map(grants, describe), "\n")
  local yes, _, answered = room:ask(question, { client = client, timeout = ANSWER_SECONDS })
  for _, grant in ipairs(answered and grants or {}) do
    if yes then
      give(room, grant)
    elseif tables.find(lapsed(room), grant) then
      room.journal:keep("grants", key_of(grant), nil)
    end
  end
  return answered
end

---@param room hh.Room one that keeps its journal
return function(room)
  track(room)
  local offers, has_agents = {}, false ---@type table<hh.Client, hh.Fiber>, boolean
  local function withdraw(client)
    if offers[client] then
      offers[client]:cancel()
    end
    offers[client] = nil
  end
  local function begin(client)
    if has_agents and client.member.owner then
      offers[client] = room.scope:spawn(function() -- by then its door has said whether it is a screen
        if offer(room, client) then
          for other in pairs(offers) do
            withdraw(other)
          end
        end
      end)
    end
  end
  room.events:on("agents started", function()
    has_agents = true
    for client in pairs(room.members[room.owner].clients) do
      begin(client)
    end
  end)
  room.events:on("connect", begin)
  room.events:on("disconnect", withdraw)
end
