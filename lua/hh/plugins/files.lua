-- /files: how a driver moves files with scp, sftp and git.

---@param call hh.Call
---@return string?
---@return string? problem
local function files(call)
  local door, member = call.room.guests:directions(), call.member
  if call.client.browser then
    return "Drivers drop a file on the page to upload it. The Files button uploads and downloads."
  elseif not door then
    return nil, "This room has no ssh door. The owner can use /sbx push and /sbx pull."
  elseif not member:has("drive") then
    return nil, "Only drivers can move files. /drive asks the owner."
  end
  local place = ("%s@%s"):format(member.name, door.host:find(":") and "[" .. door.host .. "]" or door.host)
  local login = "Log in with your key."
  if not member.proven then
    local token, seconds = call.room.guests:token(member)
    call.result.token, login = token, ("Password, for %g minutes: %s"):format(seconds / 60, token)
  end
  return table.concat({
    ("scp -P %d FILE %s:"):format(door.port, place),
    ("sftp -P %d %s"):format(door.port, place),
    ("git clone ssh://%s:%d/workspace"):format(place, door.port),
    login,
  }, "\n")
end

---@param plugin hh.Plugin
return function(plugin)
  plugin:command({
    name = "files",
    summary = "Show how a driver reaches the sandbox with scp, sftp and git.",
    run = files,
  })
end
