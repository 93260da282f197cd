-- Rescue copies: a workspace as a tar in the data folder, with a note beside it. The tar comes from the
-- sandbox, so only a sandbox ever unpacks it.
local Sandbox = require("hh.sandbox")
local download = require("hh.workspace.files.download")
local drafts = require("hh.util.drafts")
local fiber = require("hh.async.fiber")
local frame = require("hh.core.frame")
local fs = require("hh.util.fs")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local transfer = require("hh.workspace.files.transfer")
local uv = require("luv")

local VERSION = 1
local DAY = 24 * 60 * 60

-- Each takes the name of a draft in the workspace. Only CLEAR runs as root, so a copy can bring back
-- nothing that the shared shell's account could not have made.
local UNPACK = 'mkdir "$1" && tar -xof - -C "$1" && chmod -R u+rwX,g=u "$1"'
local CLEAR = 'find . -mindepth 1 -maxdepth 1 ! -name "$1" -exec rm -rf {} +'
local MOVE_IN = [[find "$1" -mindepth 1 -maxdepth 1 -exec sh -c 'mv -f "$@" .' sh {} +]]

local rescue = {}

rescue.LIMITS = { copies = 5, days = 14, bytes = 4 << 30, total_bytes = 16 << 30, seconds = 600 }

---@class hh.RescueNote
---@field version integer
---@field time number in seconds since 1970
---@field backend string
---@field network hh.Network
---@field restored? boolean

---@class hh.Rescued
---@field room string
---@field path string of the tar
---@field bytes integer
---@field note hh.RescueNote

---@param path string a tar's
---@return string
local function note_path(path)
  return (path:gsub("%.tar$", ".json"))
end

---@param rooms string[]
---@return hh.Rescued[] newest first
local function list(rooms)
  local copies = {}
  for _, room in ipairs(rooms) do
    for _, name in ipairs(fs.list(paths.data("rescue", room), "^.+%.tar$")) do
      local path = paths.data("rescue", room, name)
      local note, stat = frame.decode(fs.read(note_path(path)) or ""), uv.fs_stat(path)
      if stat and type(note) == "table" and note.version == VERSION and type(note.time) == "number" then
        table.insert(copies, { room = room, path = path, bytes = stat.size, note = note })
      end
    end
  end
  table.sort(copies, function(a, b)
    return a.note.time > b.note.time
  end)
  return copies
end

---@param room string its name
---@return hh.Rescued?
function rescue.latest(room)
  return list({ room })[1]
end

---Deletes the copies, of any room, that are too old, too many or too large together.
function rescue.prune()
  local limits, counts, total = rescue.LIMITS, {}, 0
  for _, copy in ipairs(list(fs.list(paths.data("rescue")))) do
    local count = (counts[copy.room] or 0) + 1
    local is_old = os.time() - copy.note.time > limits.days * DAY
    if is_old or count > limits.copies or total + copy.bytes > limits.total_bytes then
      fs.remove(copy.path)
      fs.remove(note_path(copy.path))
      uv.fs_rmdir(paths.parent(copy.path))
    else
      counts[copy.room], total = count, total + copy.bytes
    end
  end
end

---@param copy hh.Rescued
---@return string such as "2026-06-07 14:05, 12 KiB"
function rescue.describe(copy)
  return ("%s, %s"):format(os.date("%F %H:%M", math.floor(copy.note.time)), text.size(copy.bytes))
end

---@param sandbox hh.Sandbox
---@param path string gets the workspace
---@return integer? bytes
---@return string? problem
local function pack(sandbox, path)
  local options = tables.merge(Sandbox.AS_ADMIN, { cwd = sandbox.workspace })
  local sender <close>, problem = sandbox:spawn({ "tar", "-cf", "-", "." }, options)
  if not sender then
    return nil, problem
  end
  return download(sender, path, rescue.LIMITS.bytes)
end

---@param sandbox hh.Sandbox
---@return hh.Rescued?
---@return string? problem
function rescue.keep(sandbox)
  local room = sandbox.room.name
  local folder, problem = fs.mkdir(paths.data("rescue", room))
  if not folder then
    return nil, problem
  end
  local draft <close> = drafts.claim(folder .. "/.draft-")
  local bytes, cause = fiber.timeout(rescue.LIMITS.seconds, pack, sandbox, draft.path)
  if not bytes then
    return nil, cause
  end
  local seconds, micros = uv.gettimeofday()
  local path = ("%s/%s-%s.tar"):format(folder, os.date("%Y%m%d-%H%M%S"), text.token(2))
  local note = { version = VERSION, time = seconds + micros / 1e6, backend = sandbox.kind, network = sandbox.network }
  local kept, fault = fs.write(note_path(path), frame.encode(note))
  if kept then
    kept, fault = uv.fs_rename(draft.path, path)
  end
  if not kept then
    return nil, fault
  end
  return { room = room, path = path, bytes = bytes, note = note }
end

---@param sandbox hh.Sandbox
---@param path string a tar's
---@param draft string
---@return string? problem
local function upload(sandbox, path, draft)
  local receiver <close>, problem = sandbox:spawn({ "sh", "-c", UNPACK, "sh", draft }, { plain = true })
  if not receiver then
    return problem
  end
  local reader <close> = assert(process.spawn({ "cat", "--", path }))
  local read, received = transfer.outcome(reader), transfer.outcome(receiver)
  reader.stdout:pipe(receiver.stdin)
  receiver.stdin:shutdown()
  reader.stdout:all(1 << 20) -- tar need not read the padding at the end
  return received() or (read())
end

---Makes the workspace what the copy holds. Nothing is replaced until the whole copy has been unpacked.
---@param sandbox hh.Sandbox
---@param copy hh.Rescued
---@return boolean? ok
---@return string? problem
function rescue.restore(sandbox, copy)
  local draft, seconds = ".hh-restore-" .. text.token(6), rescue.LIMITS.seconds
  local as_root = tables.merge(Sandbox.AS_ADMIN, { cwd = sandbox.workspace, timeout = seconds })
  local _ <close> = fiber.defer(function()
    sandbox:exec({ "rm", "-rf", draft }, as_root)
  end)
  local problem, late = fiber.timeout(seconds, upload, sandbox, copy.path, draft)
  if problem or late then
    return nil, problem or late
  end
  local done, cause = process.succeeded(sandbox:exec({ "sh", "-c", CLEAR, "sh", draft }, as_root))
  if done then
    local as_shared = { plain = true, timeout = seconds }
    done, cause = process.succeeded(sandbox:exec({ "sh", "-c", MOVE_IN, "sh", draft }, as_shared))
  end
  if not done then
    return nil, cause
  end
  fs.write(note_path(copy.path), frame.encode(tables.merge(copy.note, { restored = true })))
  return true
end

return rescue
