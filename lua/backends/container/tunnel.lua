-- One ssh login that brings another machine's socket to this one. Left to themselves, the engines log in anew
-- for each command, and sshd drops some logins once ten are under way. Forwarded connections have no such limit.
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local LOGIN_SECONDS, TRIES, LINE_BYTES = 60, 6, 65536
local GREETING = "hh is here"

-- ssh takes the first value of each option, so a room's `ssh_flags` beat these, and these beat ~/.ssh/config.
local SETTINGS = {
  "BatchMode=yes",
  "ConnectTimeout=20",
  "ServerAliveInterval=15",
  "ControlPath=none", -- a shared master would keep the socket after hh has gone
  "ForwardAgent=no",
  "ForwardX11=no",
  "RemoteCommand=none",
  "RequestTTY=no",
  "StreamLocalBindMask=0177",
  "StreamLocalBindUnlink=yes",
  "LogLevel=ERROR", -- nobody reads its stderr once it is up
}
local THEN_UNLINK = '"$@"; code=$?; rm -f "$0"; exit $code'

local tunnel = {}

---@class hh.SshAddress
---@field login string [USER@]HOST
---@field port? string
---@field path? string the socket there

---@param url string
---@return hh.SshAddress? unless it is not ssh://[USER@]HOST[:PORT][/SOCKET]
function tunnel.parse(url)
  local authority, path = url:match("^ssh://([^/]+)([^:?%c]*)$")
  if not authority then
    return nil
  end
  local login, port = authority:match("^(.+):(%d+)$")
  login = login or authority
  local user, host = login:match("^([%w_][%w_.@-]*@)(.+)$")
  host = (host or login):match("^[%w_][%w_.-]*$") or (host or login):match("^%[([%x:.]+)%]$")
  return host and { login = (user or "") .. host, port = port, path = path:match("^/.+") }
end

---@param argv string[]
---@return hh.Process?
---@return string? problem
local function log_in(argv)
  local ssh, problem = process.spawn(argv)
  if not ssh then
    return nil, problem
  end
  local line
  local _ <close> = fiber.defer(function()
    if line ~= GREETING then
      ssh:close()
    end
  end)
  ssh.stdin:send("\n" .. GREETING .. "\n")
  repeat -- past whatever the account's start-up files print
    line = ssh.stdout:line(LINE_BYTES)
  until line == GREETING or not line
  if not line then
    return nil, text.trim(ssh.stderr:all(LINE_BYTES) or "ssh ended")
  end
  return ssh
end

---The login runs `cat` on a pipe from this process, so it ends when hh does, however that comes about.
---@param address hh.SshAddress with a path
---@param socket string where it is to appear here
---@param flags string[] for ssh
---@return hh.Process? ssh
---@return string? problem
function tunnel.open(address, socket, flags)
  fs.mkdir(paths.parent(socket))
  local argv =
    tables.join({ "sh", "-c", THEN_UNLINK, socket, "ssh" }, flags, address.port and { "-p", address.port } or {})
  for _, setting in ipairs(SETTINGS) do
    argv = tables.join(argv, { "-o", setting })
  end
  argv = tables.join(argv, { "-L", socket .. ":" .. address.path, "--", address.login, "cat" })
  local ssh, problem
  for try = 1, TRIES do
    ssh, problem = fiber.timeout(LOGIN_SECONDS, log_in, argv)
    if ssh or try == TRIES or not tostring(problem):find("exchange_identification") then
      break
    end
    fiber.sleep(math.random() * try) -- sshd dropped it unseen, among too many at once
  end
  if not ssh then
    local advice = "ssh cannot log in to %s: %s. It must work with no question: load your key into ssh-agent, and "
      .. "run `ssh %s` once to accept the host's."
    local command = (address.port and "-p " .. address.port .. " " or "") .. address.login
    return nil, advice:format(address.login, text.brief(tostring(problem), 300):gsub("%.$", ""), command)
  elseif not fs.exists(socket) then
    ssh:close()
    return nil, ("ssh could not make the socket %s. Set XDG_STATE_HOME to a short path with no colon."):format(socket)
  end
  return ssh
end

return tunnel
