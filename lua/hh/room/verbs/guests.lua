-- `room.guests`: the password, invited names, the bars on those who were kicked, and the ways to the doors.
local net = require("hh.async.net")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local PASSWORD_BYTES = 256

---How to reach the room by ssh.
---@class hh.Directions
---@field host string
---@field port integer
---@field command string for plain ssh
---@field invite string for `hh join`
---@field fingerprint string of the host key
---@field is_local boolean only this machine can connect
---@field others string[] this machine's other addresses at which the door is open

---@class hh.BrowserLink
---@field url string
---@field is_local boolean only this machine can open it
---@field on_network boolean the door listens beyond loopback

---@param house hh.House
return function(house)
  local admission, doors = house.admission, house.doors
  local room, invites = house.room, house.room.invites
  local verb = room.verbs:group("guests", admission)

  ---Sends away whoever came with an invite that no longer holds.
  ---@param name string
  ---@param reason string
  local function send_away(name, reason)
    local member = room.members[name]
    if member and member.proven then
      member:remove(reason)
    end
    local tasks = tables.filter(house.agents:tasks(), function(task)
      return task.from.proven and task.from.name == name
    end)
    house.agents:cancel(tasks, name .. "'s invite has ended")
  end

  verb("password", {
    returns = "password: string",
    run = function()
      return admission.password
    end,
  })
  verb("set_password", {
    command = "password",
    usage = "[NEW]",
    summary = "Change the room's password, to a generated one or to yours.",
    privileged = true,
    secret = true,
    direct = true,
    args = { "chosen?: text" },
    check = function(_, chosen)
      if not doors.ssh then
        return nil, "This room has no ssh door. Give it an address to listen on."
      end
      local fits = not chosen or #chosen <= PASSWORD_BYTES and not chosen:find("%c")
      return fits, ("A password is one line of at most %d bytes."):format(PASSWORD_BYTES)
    end,
    reply = function(call)
      local now = call.values.chosen and "changed" or "now " .. admission.password
      return ("The password is %s. Those who are here stay."):format(now)
    end,
  })
  verb("invite", {
    summary = "The password that proves a name, which is made if it has none. It lasts until `uninvite`.",
    args = { "name: string", "renew?: boolean -- replace it and the link, and send away whoever used them" },
    returns = "password?: string",
    run = function(_, name, renew)
      local invite, problem = invites:add(name, renew)
      if invite and renew then
        send_away(name, "Your invite has been replaced. Ask the owner for the new one.")
      end
      return invite and invite.password, problem
    end,
  })
  verb("invited", {
    returns = "names: string[]",
    run = function()
      return invites:names()
    end,
  })
  verb("uninvite", {
    command = "uninvite",
    summary = "End a name's invite, and its holder's rights and connections. Anyone may then take the name.",
    privileged = true,
    browser = true,
    args = { "name: string" },
    returns = "ok?: boolean",
    complete = function()
      return invites:names()
    end,
    run = function(_, name)
      if not tables.find(invites:names(), name) then
        local others = invites:names()[1] and " These have: " .. text.list(invites:names()) .. "." or ""
        return nil, ("%s has no invite.%s"):format(text.brief(name, 40), others)
      end
      local removed, problem = invites:remove(name)
      if not removed then
        return nil, ("The invite stays: %s."):format(problem)
      end
      local member = room.members[name]
      if not room:has_keys(name) and not room.config.agents[name] and (not member or member.proven) then
        for _, right in ipairs({ "own", "drive", "sudo" }) do
          room.acl:take(name, right)
        end
        room.journal:keep("members", name, nil)
        room.events:emit("uninvite", name)
        send_away(name, "Your invite has been revoked.")
      end
      return house:await_rights()
    end,
    reply = function(call, ok, problem)
      return ok and ("%s's password and link no longer work."):format(call.values.name), problem
    end,
  })
  verb(
    "bar",
    { summary = "Keeps a member out: by their keys or invite, or else by address.", args = { "member: hh.Member" } }
  )
  verb("unbar", {
    command = "unkick",
    summary = "Lift the bar on someone who was kicked.",
    privileged = true,
    browser = true,
    direct = true,
    args = { "name: string" },
    returns = "was_barred: boolean",
    reply = function(call, was_barred)
      local name = text.brief(call.values.name, 40)
      return was_barred and name .. " may come back.", ("Nobody called %s is barred."):format(name)
    end,
  })
  verb("token", {
    summary = "A password with which this member can log in to move files and run commands.",
    args = { "member: hh.Member" },
    returns = { "token: string", "seconds: number -- for which it holds" },
    run = function(_, member)
      return admission:issue_token(member), admission.limits.token_seconds
    end,
  })
  verb("directions", {
    args = { 'relay?: string -- "HOST:PORT" of something that leads to the door' },
    returns = "way: hh.Directions|nil -- none if the room has no ssh door, or `relay` is no such address",
    line = function(relay)
      return "/invite " .. (relay or "")
    end,
    direct = true,
    run = function(_, relay)
      local door = doors.ssh
      local host, port = net.split(relay or door and net.join(door.host, door.port) or "")
      if not (door and host and port and door.is_host(host) and port > 0) then
        return nil
      end
      local command, invite = door:directions(host, port)
      return {
        host = host,
        port = port,
        command = command,
        invite = invite,
        fingerprint = door.fingerprint,
        is_local = door:is_local(),
        others = tables.without(net.is_everywhere(door.address) and net.own_addresses() or {}, door.host),
      }
    end,
  })
  verb("link", {
    summary = "A link for a browser. It opens the browser door, if that is shut.",
    args = { 'kind: "guest"|"watch"|"owner"', "name?: string -- an invited one, whose own link it is" },
    returns = "link?: hh.BrowserLink -- has `url`, `is_local` and `on_network`",
    run = function(_, kind, name)
      local door = doors.web
      if not door then
        return nil, "this room has no browser door"
      end
      local ok, problem = door:open()
      local token
      if ok and name then
        token, problem = invites:token(name)
        ok = token ~= nil or nil
      end
      local is_local = ok and door:is_local()
      return ok and { url = door:link(kind, token), is_local = is_local and not door.url, on_network = not is_local },
        problem
    end,
  })
  verb("revoke_links", {
    summary = "Ends every link, and sends the owner's browsers away. Guests who are here stay.",
    returns = "ok?: boolean",
    run = function()
      if doors.web and doors.web.port then
        doors.web:revoke()
      end
      return invites:revoke_links()
    end,
  })
  verb("open_to_network", {
    summary = "Has an open door listen on the network.",
    args = { 'kind?: "ssh"|"web" -- ssh by default' },
    returns = "ok?: boolean",
    run = function(_, kind)
      local door = doors[kind or "ssh"]
      if not (door and door.port) then
        return nil, ("it has no %s door"):format(kind or "ssh")
      end
      return door:widen()
    end,
  })
end
