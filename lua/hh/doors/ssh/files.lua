-- scp, sftp and git for drivers: the channel is piped to a server in the sandbox, run as the driver's
-- own account.
local fiber = require("hh.async.fiber")
local git = require("hh.workspace.git.service")
local text = require("hh.util.text")

local STDERR_BYTES = 4096
local PACKET_BYTES = 256 * 1024 + 4 -- sftp-server's own limit

-- The requests that may carry a mode (open, setstat, fsetstat and mkdir), up to their attributes' flags.
local WITH_MODE = { [3] = ">I4BI4s4I4", [9] = ">I4BI4s4", [10] = ">I4BI4s4", [14] = ">I4BI4s4" }
local HAS_SIZE, HAS_OWNER, HAS_MODE = 1, 2, 4
local OWNER_WRITES_GROUP_READS, GROUP_WRITES = tonumber("240", 8), tonumber("020", 8)

-- Distributions keep it in different places, and never on PATH.
local SERVER = [[
for folder in /usr/lib/openssh /usr/libexec/openssh /usr/lib/ssh /usr/libexec; do
  [ -x $folder/sftp-server ] && exec $folder/sftp-server -u 002
done
echo 'it has no sftp-server; install openssh-sftp-server there' >&2
exit 127]]

---An upload keeps its mode, commonly 644, which no umask can widen. The shared shell could then
---not edit it, so the members' group may write whatever it may read.
---@param packet string
---@return string
local function share(packet)
  local head = WITH_MODE[packet:byte(5)]
  if not head then
    return packet
  end
  local flags, at = (">I4"):unpack(packet, (select(-1, head:unpack(packet))))
  at = at + (flags & HAS_SIZE ~= 0 and 8 or 0) + (flags & HAS_OWNER ~= 0 and 8 or 0)
  local mode = flags & HAS_MODE ~= 0 and (">I4"):unpack(packet, at) or 0
  if mode & OWNER_WRITES_GROUP_READS ~= OWNER_WRITES_GROUP_READS then
    return packet
  end
  return packet:sub(1, at - 1) .. (">I4"):pack(mode | GROUP_WRITES) .. packet:sub(at + 4)
end

---Passes on the client's requests, whole.
---@param from hh.Stream
---@param to hh.Stream
local function relay(from, to)
  local buffer = ""
  for chunk in from.read, from do
    local at, packets = 1, {}
    buffer = buffer .. chunk
    while at + 3 <= #buffer do
      local size = 4 + (">I4"):unpack(buffer, at)
      if size > PACKET_BYTES then
        return
      elseif at + size - 1 > #buffer then
        break
      end
      local packet = buffer:sub(at, at + size - 1)
      local parsed, shared = pcall(share, packet) -- the server will refuse a malformed one
      packets[#packets + 1], at = parsed and shared or packet, at + size
    end
    buffer = buffer:sub(at)
    if not to:write(table.concat(packets)) then
      return
    end
  end
end

---@param sandbox hh.Sandbox
---@param member hh.Member
---@param stream hh.Stream
---@param request? hh.GitRequest without it, sftp
---@return boolean? ok
---@return string? problem
return function(sandbox, member, stream, request)
  local started, problem
  if request then
    sandbox.touched = true
    started, problem = git.start(sandbox, member.name, request)
  else
    started, problem = sandbox:spawn({ "sh", "-c", SERVER }, { member = member.name })
  end
  local server <close> = started
  if not server then
    return nil, ("Cannot reach the sandbox: %s."):format(problem)
  end
  fiber.spawn(function()
    local pass_on = request and stream.pipe or relay
    pass_on(stream, server.stdin)
    server.stdin:shutdown()
  end)
  local complaint = fiber.spawn(server.stderr.all, server.stderr, STDERR_BYTES)
  server.stdout:pipe(stream)
  stream:drain()
  local code = server:wait()
  if code == 0 then
    return true
  end
  if code and code > 128 then
    return nil, ("The sandbox ended the transfer: its server was killed by signal %d. Try again."):format(code - 128)
  end
  local cause = text.brief(text.last_line(complaint:join() or ""), 200)
  return nil, ("The sandbox ended the transfer%s."):format(cause ~= "" and ": " .. cause or "")
end
