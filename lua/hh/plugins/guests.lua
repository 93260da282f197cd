-- Letting people in and keeping them out: /invite and /kick.
local tables = require("hh.util.tables")
local text = require("hh.util.text")

---@param word string? the first after /invite
---@return boolean
local function is_name(word)
  return word ~= nil and word ~= "lan" and not word:find(":")
end

---@param call hh.Call
---@return string?
---@return string? problem
local function invite_name(call)
  local guests, name, renew = call.room.guests, call.args[1]:gsub("^@", ""), call.args[2] == "renew"
  if call.args[2] and not renew or call.args[3] then
    return nil, call.usage
  end
  local is_new = not tables.find(guests:invited(), name)
  local password, refusal = guests:invite(name, renew)
  if not password then
    return nil, ("Cannot invite %s: %s."):format(text.brief(name, 40), refusal)
  end
  local way = guests:directions()
  local link, problem = guests:link("guest", name)
  call.result.password, call.result.url = password, link and link.url
  local lines = { ("These prove the name %s, until /uninvite %s. Give them to nobody else."):format(name, name) }
  if way then
    lines[#lines + 1] = way.command:gsub("NAME", name, 1)
    lines[#lines + 1] = "Password: " .. password
  end
  lines[#lines + 1] = link and "In a browser: " .. link.url or ("There is no link: %s."):format(problem)
  if is_new and call.room.members[name] then
    lines[#lines + 1] = ("Whoever uses them takes over the home and the rights of the %s who is here now."):format(name)
  end
  lines[#lines + 1] = way and way.is_local and "Only this machine can use ssh. /invite lan opens that to the network."
    or nil
  lines[#lines + 1] = link and link.is_local and "Only this machine can open the link. /invite web lan opens that."
    or nil
  return table.concat(lines, "\n")
end

---@param call hh.Call
---@return string?
---@return string? problem
local function invite(call)
  local guests, word = call.room.guests, call.args[1]
  local relay = word ~= "lan" and word or nil
  if is_name(word) then
    return invite_name(call)
  elseif not guests:directions() then
    return nil, "This room has no ssh door. Give it an address to listen on."
  elseif word == "lan" and guests:directions().is_local then
    local ok, problem = guests:open_to_network()
    if not ok then
      return nil, ("The room stays on this machine: %s."):format(problem)
    end
    call.room:notice("warn", ("%s opened the room to the network."):format(call.member.name))
  end
  local way = guests:directions(relay)
  if not way then
    return nil, call.usage
  end
  local lines = { way.command, "or: hh join " .. way.invite, "Host key: " .. way.fingerprint }
  call.result.invite = way.invite
  if call.member.owner and not call.client.browser then
    table.insert(lines, 3, "Password: " .. guests:password())
  end
  if way.others[1] and not relay then
    lines[#lines + 1] = "This machine is also at " .. table.concat(way.others, ", ") .. "."
  elseif way.is_local and not relay then
    lines[#lines + 1] = "Only this machine can connect. /invite lan opens the room to the network."
  end
  return table.concat(lines, "\n")
end

---@param call hh.VerbCall
---@param named string
---@return string?
---@return string? problem
local function kick(call, named)
  local room, name = call.room, named:gsub("^@", "")
  local member = room.members[name]
  if not member then
    return nil,
      ("Nobody here is called %s.%s"):format(text.brief(name, 40), text.suggest(name, tables.keys(room.members)))
  elseif member.owner then
    return nil, "The owner cannot be kicked."
  end
  room:notice("warn", ("%s kicked %s."):format(call.member.name, name))
  room.rights:take(name, "own", call.member.name)
  room.rights:take(name, "drive", call.member.name)
  room.rights:take(name, "sudo", call.member.name)
  member:remove(("%s removed you from the room."):format(call.member.name))
  local can_bar = member.auth == "link" or member.auth ~= "local" and room.guests:directions()
  if can_bar then
    room.guests:bar(member)
  end
  room.agents:cancel({ from = member }, name .. " was kicked")
  if not can_bar then
    return name .. " did not come in by ssh, so nothing bars a return."
  end
  local barred, other_way = name .. "'s keys are barred", "/password makes a new password"
  if member.proven and member.auth ~= "key" then
    barred, other_way = name .. "'s invite is barred until the room closes", ("/uninvite %s ends it"):format(name)
  elseif member.auth == "link" then
    barred = ("No link or password works from %s now, for anyone"):format(member.address)
    other_way = "/invite web revoke ends the links"
  elseif not member.proven then
    barred = ("The password no longer works from %s, for anyone"):format(member.address)
  end
  return ("%s. /unkick %s lifts that, and %s."):format(barred, name, other_way)
end

local LINKS = {
  [""] = { "guest", "Whoever has this link can join. /invite web revoke ends it." },
  watch = { "watch", "Whoever has this link can watch and chat, and can never be granted anything." },
  me = { "owner", "This link makes one browser you, if it opens it within ten minutes." },
}
local PLAIN_HTTP = "Open the browser door to the network? It speaks plain HTTP, so anyone on the way can read "
  .. "the link, the chat and every keystroke, and can use the link."

---@param call hh.Call
---@return boolean? ok
---@return string? problem
local function open_web_to_network(call)
  local yes, reason = call.room:ask(PLAIN_HTTP, { host = true })
  local opened
  if yes then
    opened, reason = call.room.guests:open_to_network("web")
  end
  if not opened then
    return nil, ("The browser door stays on this machine: %s. /invite web lan asks again."):format(reason)
  end
  call.room:notice("warn", ("%s opened the browser door to the network, in plain HTTP."):format(call.member.name))
  return true
end

---@param call hh.Call
---@return string?
---@return string? problem
local function invite_web(call)
  local guests, word = call.room.guests, call.args[1] or ""
  local kind = LINKS[word == "lan" and "" or word]
  if call.args[2] or not (kind or word == "revoke") then
    return nil, call.usage
  elseif word == "revoke" then
    local saved, problem = guests:revoke_links()
    if not saved then
      return nil, ("No link works now, but invited names' will when the room next opens: %s."):format(problem)
    end
    return "No link works now. Guests who are here stay, and /invite web makes a new link."
  elseif word == "me" and not call.member.owner then
    return nil, "Only the owner can have the owner's link."
  end
  local link, problem = guests:link(kind[1])
  if link and not link.on_network and word == "lan" then
    local ok, refusal = open_web_to_network(call)
    if not ok then
      return nil, refusal
    end
    link = guests:link(kind[1])
  end
  if not link then
    return nil, ("There is no link: %s."):format(problem)
  end
  call.result.url = link.url
  local reach = link.is_local and "\nOnly this machine can open it. /invite web lan opens the door to the network."
  return link.url .. "\n" .. kind[2] .. (reach or "")
end

---@param plugin hh.Plugin
return function(plugin)
  plugin:command({
    name = "invite",
    usage = "[NAME [renew]|lan|HOST:PORT]",
    summary = "Show how to join; give a name a password and a link of its own; open the room to the network; or word the invite for a relay.",
    privileged = function(args)
      return args[1] == "lan" or is_name(args[1])
    end,
    complete = function()
      return { "lan" }
    end,
    run = invite,
  })
  plugin:command({
    name = "invite web",
    usage = "[watch|me|lan|revoke]",
    summary = "Give a link for a browser: for guests, for watching only, or for you. Open it to the network, or end it.",
    privileged = true,
    complete = function()
      return { "watch", "me", "lan", "revoke" }
    end,
    run = invite_web,
  })
  plugin:verb("guests.kick", {
    command = "kick",
    summary = "Remove someone, and bar their keys, their invite or their address.",
    browser = true,
    privileged = true,
    args = { "name: string" },
    returns = "outcome?: string -- what now keeps them out",
    run = kick,
  })
end
