-- /files: how a driver reaches the sandbox with scp, git and their own editor.

local EDITORS_HOSTS = [[
An editor downloads its server in the sandbox, and so needs these hosts:
VS Code: update.code.visualstudio.com, vscode.download.prss.microsoft.com, and its marketplace
Zed: zed.dev, github.com, release-assets.githubusercontent.com
%s allows them with /egress allow @vscode, or @zed.]]

---@param call hh.Call
---@return string?
---@return string? problem
local function files(call)
  local room, member = call.room, call.member
  local door = room.guests:directions()
  if call.client.browser then
    return "Drivers drop a file on the page to upload it. The Files button uploads and downloads."
  elseif not door then
    return nil, "This room has no ssh door. The owner can use /sbx push and /sbx pull."
  elseif not member:has("drive") then
    return nil, "Only drivers can move files. /drive asks the owner."
  end
  local place = ("%s@%s"):format(member.name, door.host:find(":") and "[" .. door.host .. "]" or door.host)
  local login = member.auth == "key" and "Log in with your key." or "Log in with your invite's password."
  if not member.proven then
    local token, seconds = room.guests:token(member)
    call.result.token, login = token, ("Password, for %g minutes: %s"):format(seconds / 60, token)
  end
  local block = "Host hh-%s\n  HostName %s\n  Port %d\n  User %s"
  call.result.config = block:format(room.name, door.host, door.port, member.name)
  local network = (room.sandbox:facts() or {}).network
  return table.concat({
    ("scp -P %d FILE %s:"):format(door.port, place),
    ("sftp -P %d %s"):format(door.port, place),
    ("git clone ssh://%s:%d/workspace"):format(place, door.port),
    "For rsync and your own editor, put this in ~/.ssh/config:",
    call.result.config,
    login,
    network == "allowlist" and EDITORS_HOSTS:format(room.owner)
      or network == "none" and "The sandbox has no network, so an editor cannot download its server there."
      or nil,
  }, "\n")
end

---@param plugin hh.Plugin
return function(plugin)
  plugin:command({
    name = "files",
    summary = "Show how a driver reaches the sandbox with scp, git and their own editor.",
    run = files,
  })
end
