-- Pauses a sandbox that is about to fill its disk, which is the host's. Several may share that disk, so each judges
-- its own part: by the size of the files that it has written in the last minute.
local Sandbox = require("hh.sandbox")
local fiber = require("hh.async.fiber")
local pauses = require("hh.sandbox.pauses")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

local BLAMED_SHARE = 16 -- of what is left
local RESTART_SECONDS = 1 -- after the watcher is killed, as by a lack of memory

local space = {
  RESERVE_BYTES = 2 << 30,
  SEARCH_SECONDS = 1, -- after which it counts as the writer: a fast one fills the reserve in a few
}

-- Prints the kilobytes of the files written lately, and then the largest one's path.
local WRITTEN = [[
find "$@" -xdev -type f -mmin -1 -printf '%k %p\n' 2>/dev/null |
  awk '{ all += $1 } $1 > most { most = $1; path = substr($0, length($1) + 2) } END { printf "%.0f %s", all, path }']]

---@param sandbox hh.Sandbox
---@param folder string
---@param left integer bytes
local function judge(sandbox, folder, left)
  local room, name = sandbox.room, sandbox.fork and ("the fork of try %d"):format(sandbox.fork) or "the sandbox"
  local argv = { "sh", "-c", WRITTEN, "sh", folder, sandbox.workspace }
  local result = sandbox:exec(argv, tables.merge(Sandbox.AS_ADMIN, { timeout = space.SEARCH_SECONDS }))
  local kilobytes, path = (result and result.stdout or ""):match("^(%d+) (.*)")
  local news = ("The disk has only %s left"):format(text.size(left))
  if kilobytes and tonumber(kilobytes) * 1024 < left / BLAMED_SHARE then
    return not sandbox.fork
      and room:tell_owner("warn", news .. ", though the sandbox writes little. `hh clean` may help.")
  end
  local where = path and ", most of all to " .. text.brief(path, 200) or ""
  local outcome = not pauses.pause(sandbox) and "hh could not pause it, so stop that program now."
    or sandbox.fork and "hh has stopped it. /drop deletes it."
    or "hh has paused it. Make room, or have Ctrl-C ready, and /sbx resume lets it run again."
  room:notice("error", ("%s, and %s is writing%s. %s"):format(news, name, where, outcome))
end

---@param sandbox hh.Sandbox
---@param folder string
---@return boolean was_killed
local function follow(sandbox, folder)
  local argv = { sandbox.helper, "space", folder, tostring(space.RESERVE_BYTES) }
  local watcher <close> = sandbox:spawn(argv, Sandbox.AS_ADMIN)
  while watcher do
    local line = watcher.stdout:line(32)
    local left = math.tointeger(tonumber(line or ""))
    if not left then
      return not line and (watcher:wait() or 0) > 128
    end
    judge(sandbox, folder, left)
    sandbox:await_running()
  end
  return false
end

---Runs until it is cancelled. It acts when less than the reserve is left, and again each time that halves.
---@param sandbox hh.Sandbox
---@param folder? string on the disk to watch
function space.watch(sandbox, folder)
  -- A VM and a pod have disks of their own, with a cap.
  while sandbox.backend.pause and follow(sandbox, folder or "/") do
    fiber.sleep(RESTART_SECONDS)
    sandbox:await_running()
  end
end

return space
