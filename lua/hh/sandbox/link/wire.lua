-- What hh and the helper say to each other.
local frame = require("hh.core.frame")

local MAX_PAYLOAD, SAME_USER = 1024 * 1024, 0xffffffff

-- As in csrc/helper/helper.h. Numbers in payloads are 32-bit, little-endian.
local wire = {
  VERSION = 1,
  PEER_BYTES = 6,
  CHUNK = 64 * 1024, -- the most data in a frame
  WINDOW = 256 * 1024, -- the helper's credit, on a new channel
  HOST_WINDOW = 1024 * 1024, -- ours is wider, since credit is slow to come back through an engine
  LEAST_CREDIT = 64 * 1024, -- that either side gives at once; less would cut data into crumbs

  -- The types of frame.
  HELLO = 1, -- from the helper: its version
  DATA = 2, -- bytes, within the credit given
  END = 3, -- no more bytes in this direction
  CLOSE = 4, -- the channel is over, and its process is killed; from the helper, with a reason
  CREDIT = 5, -- this many more bytes may be sent
  LISTEN = 6, -- to the helper: a port, or 0; then 4 or 16 bytes of address, or none for 127.0.0.1
  CONNECT = 7, -- to the helper: likewise
  OPENED = 8, -- from the helper: the port, or the process id
  ACCEPTED = 9, -- from the helper, on a new channel: the listener's channel
  SPAWN = 10, -- to the helper: see `describe`
  EXITED = 11, -- from the helper: the exit code
  RESIZE = 12, -- to the helper: rows and columns, 16 bits each
  BEAT = 13, -- on channel 0, to the helper, which sends it back: the number 0
  BIND = 14, -- to the helper: as LISTEN, for UDP
  DATAGRAM = 15, -- on such a channel, without credit: the peer's IPv4 address and port, as on a network, and the bytes
}

---@class hh.Launch
---@field argv string[]
---@field env string[] "NAME=value"
---@field cwd string
---@field uid? integer the helper's own by default
---@field gid? integer
---@field groups? integer[] further ones
---@field shared? string a folder to whose files it may do what their owners can
---@field outside? string with `shared`, the one set-uid program that it can start, by `helper outside`
---@field rows? integer with a size, it gets a terminal
---@field cols? integer

---@param launch hh.Launch
---@return string? payload
---@return string? problem
function wire.describe(launch)
  local strings = { launch.cwd, table.unpack(launch.argv) }
  local optional = { table.concat(launch.groups or {}, " "), launch.shared or "", launch.outside or "" }
  for _, more in ipairs({ launch.env, optional }) do
    table.move(more, 1, #more, #strings + 1, strings)
  end
  local all = table.concat(strings, "\0") .. "\0"
  if #all > MAX_PAYLOAD - 24 or select(2, all:gsub("\0", "")) ~= #strings then
    return nil, "a command and its environment must be under 1 MiB, with no NUL byte"
  end
  local uid, gid = launch.uid or SAME_USER, launch.gid or SAME_USER
  return string.pack("<I4I4I4I4I4I4", uid, gid, launch.rows or 0, launch.cols or 0, #launch.argv, #launch.env) .. all
end

---What `hh-helper run` reads before it starts its command.
---@param launch hh.Launch
---@param input? string the whole of the command's stdin; without it, DATA frames follow, up to an END
---@return string
function wire.preamble(launch, input)
  return frame.pack(wire.SPAWN, 0, assert(wire.describe(launch)))
    .. frame.pack(input and wire.DATA or wire.OPENED, 0, input)
end

return wire
