-- `room.guests`: the password, the bars on those who were kicked, and the ways to the doors.
local net = require("hh.async.net")
local tables = require("hh.util.tables")

---How to reach the room by ssh.
---@class hh.Directions
---@field host string
---@field port integer
---@field command string for plain ssh
---@field invite string for `hh join`
---@field fingerprint string of the host key
---@field is_local boolean only this machine can connect
---@field others string[] this machine's other addresses at which the door is open

---@param admission hh.Admission
---@param doors { ssh?: hh.SshDoor, web?: hh.WebDoor }
---@return hh.GuestsHandle
return function(admission, doors)
  ---@class hh.GuestsHandle
  local guests = {}

  ---@return string
  function guests:password()
    return admission.password
  end

  ---@param chosen? string without one, hh makes one up
  function guests:set_password(chosen)
    admission:set_password(chosen)
  end

  ---Keeps a member out: by their keys, or else by their address.
  ---@param member hh.Member
  function guests:bar(member)
    admission:bar(member)
  end

  ---@param name string
  ---@return boolean was barred
  function guests:unbar(name)
    return admission:unbar(name)
  end

  ---A password with which this member can log in to move files.
  ---@param member hh.Member
  ---@return string token
  ---@return number seconds for which it holds
  function guests:token(member)
    return admission:issue_token(member), admission.limits.token_seconds
  end

  ---@param relay? string "HOST:PORT" of something that leads to the door
  ---@return hh.Directions? nil if the room has no ssh door, or `relay` is no such address
  function guests:directions(relay)
    local door = doors.ssh
    if not door then
      return nil
    end
    local host, port = net.split(relay or net.join(door.host, door.port))
    if not (host and port and door.is_host(host) and port > 0) then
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
  end

  ---A link for a browser. It opens the browser door, if that is shut.
  ---@param kind hh.LinkKind
  ---@return { url: string, is_local: boolean, on_network: boolean }? link `is_local` if only this machine can open it; `on_network` if the door listens beyond loopback
  ---@return string? problem
  function guests:link(kind)
    local door = doors.web
    if not door then
      return nil, "this room has no browser door"
    end
    local ok, problem = door:open()
    if not ok then
      return nil, problem
    end
    return { url = door:link(kind), is_local = door:is_local() and not door.url, on_network = not door:is_local() }
  end

  ---Ends every link, and sends the owner's browsers away. Guests who are here stay.
  function guests:revoke_links()
    if doors.web and doors.web.port then
      doors.web:revoke()
    end
  end

  ---Has an open door listen on the network.
  ---@param kind? "ssh"|"web" ssh by default
  ---@return boolean? ok
  ---@return string? problem
  function guests:open_to_network(kind)
    local door = doors[kind or "ssh"]
    if not (door and door.port) then
      return nil, ("it has no %s door"):format(kind or "ssh")
    end
    return door:widen()
  end

  return guests
end
