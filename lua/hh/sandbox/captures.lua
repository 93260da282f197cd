-- What forks are made from. A capture is a sandbox's files at one moment: a base, which the backend keeps and many
-- forks share, and a tar on the host of what differs from that base. Taking one pauses nothing,
-- unless a program keeps changing a file under the reader: then the backend copies the whole sandbox while it is paused.
--
-- Committing a container takes seconds for each 10,000 files, and finding what has changed since takes a fraction of
-- that. A backend with no commit, such as a cluster, gives its image as the base.
local Condition = require("hh.async.condition")
local Incoming = require("hh.async.incoming")
local Mutex = require("hh.async.mutex")
local Sandbox = require("hh.sandbox")
local counts = require("hh.async.counts")
local drafts = require("hh.util.drafts")
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local paths = require("hh.util.paths")
local pipeline = require("hh.async.pipeline")
local process = require("hh.async.process")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

-- Arguments: a folder for lists, the file that dates the base or nothing, and the folders that are sent whole.
-- `walk` writes its results to files, and passes over what vanishes under it, but over no other failure.
local PRELUDE = [[
set -ef
export LC_ALL=C
lists=$1 since=$2 whole=$3 own='-path ./proc'
for path in sys dev etc/hosts etc/hostname etc/resolv.conf run/secrets run/.containerenv .dockerenv \
  opt/hh/helper opt/hh/entered opt/hh/pod opt/hh/fork; do own="$own -o -path ./$path"; done
{ tar --version | grep -q GNU && find . -maxdepth 0 -printf '' && comm -z /dev/null /dev/null; } 2>/dev/null ||
  { echo "the image needs GNU tar, find and coreutils" >&2 && exit 1; }
mkdir -p -m 700 "$lists"
walk() {
  said=$(find ${since:+.} $whole -xdev \( $own \) -prune -o ! -type s "$@" 2>&1) ||
    { [ -n "$said" ] && ! echo "$said" | grep -v 'No such file or directory' >&2; } || exit 1
}
TAR="tar --numeric-owner --acls --xattrs --xattrs-include=security.capability --xattrs-include=user.*"
]]

local MARK = PRELUDE
  .. [[
: >"$since"
walk -type d -fprintf "$lists/marked" '%i %p\0'
sort -z -o "$lists/marked" "$lists/marked"]]

-- Prints the size of a list of every name, that list, and a tar of what has changed. A folder that was moved
-- holds files whose own times did not change, so folders are known by their inodes. If binary files changed while tar
-- ran, it names them and exits with BUSY. Text files are mostly logs, of which any start is a true state.
local BUSY, PACKS = 75, 3
local PACK = PRELUDE
  .. [[
trap 'rm -f "$lists/names" "$lists/folders" "$lists/changed" "$lists/sent"' EXIT
walk -fprintf "$lists/names" '%y%p\0' \( -type d -fprintf "$lists/folders" '%i %p\0' , \
  ${since:+-cnewer "$since"} -fprint0 "$lists/changed" \)
sort -zu -o "$lists/names" "$lists/names"
wc -c <"$lists/names"
cat "$lists/names"
{
  cat "$lists/changed"
  [ -z "$whole" ] || find $whole -xdev ! -type s -print0 || :
  [ "$since" != "$lists/since" ] || sort -z "$lists/folders" | comm -z -13 "$lists/marked" - | cut -z -d ' ' -f 2- |
    own=$own xargs -0r sh -fc 'find "$@" -maxdepth 1 \( $own \) -prune -o ! -type s -print0' sh || :
} 2>/dev/null | sort -zu >"$lists/sent"
$TAR --create --format=posix --sparse --ignore-failed-read --no-recursion --null --files-from="$lists/sent" || [ $? = 1 ]
sent=$lists/sent xargs -0r sh -c 'find "$@" -maxdepth 0 -type f -size +0 -cnewer "$sent" -exec grep -IL "" {} +' sh \
  <"$lists/sent" 2>/dev/null | sed -n '1,5s/^\./busy: /p' | grep . >&2 || exit 0
exit ]]
  .. BUSY

local UNPACK = PRELUDE
  .. [[
mkdir -p . $whole
walk -fprintf "$lists/here" '%y%p\0'
sort -zu -o "$lists/here" "$lists/here"
read -r size
head -c "$size" >"$lists/names"
comm -z -23 "$lists/here" "$lists/names" | cut -z -c 2- | xargs -0r rm -rf --
rm -rf "$lists"
$TAR --extract --same-permissions --delay-directory-restore --warning=no-timestamp
cat >/dev/null]]

---One holder's claim on a capture. Closing the last one deletes the tar.
---@class hh.Capture
---@field await fun(): hh.ForkBase?, string? waits until it has been taken
---@field unpack fun(fork: hh.Sandbox): boolean?, string? brings a sandbox that started from the base up to the capture
---@field close fun()

---@class hh.Taking
---@field holders integer
---@field life? hh.Fiber
---@field base? hh.ForkBase once it has been taken
---@field path? string
---@field is_still? boolean its base is its own, and lacks nothing
---@field problem? string

---@class hh.Captures
---@field private sandbox hh.Sandbox
---@field private progress hh.Progress
---@field private base? hh.ForkBase
---@field private coming? hh.Taking the one whose moment is still ahead, which later callers share
---@field private taken integer how many need the base as it is
---@field private turn hh.Mutex
---@field private changed hh.Condition
local Captures = {}
Captures.__index = Captures

-- Each fork has its own copy of the tar's files. From `renew` bytes on, a new base is cheaper.
Captures.LIMITS = { renew = 12 << 20, bytes = 32 << 30, seconds = 3600 }

---@param sandbox hh.Sandbox whose backend has `fork_base`
---@param progress hh.Progress
---@return hh.Captures
function Captures.new(sandbox, progress)
  local self = { sandbox = sandbox, progress = progress, taken = 0, turn = Mutex.new(), changed = Condition.new() }
  sandbox:at_end(function()
    if sandbox.backend.drop_fork_base then
      local _ <close> = self.turn:lock()
      sandbox.backend.drop_fork_base(sandbox.instance)
    end
  end)
  return setmetatable(self, Captures)
end

---@param sandbox hh.Sandbox
---@return string
local function mark_of(sandbox)
  return sandbox.prefix .. "/fork/since"
end

---@param sandbox hh.Sandbox
---@param script string
---@param base hh.ForkBase
---@return hh.SandboxProcess?
---@return string? problem
local function run(sandbox, script, base)
  local whole = tables.map(base.whole or {}, function(folder)
    return "./" .. folder
  end)
  local argv = { "sh", "-c", script, "sh", sandbox.prefix .. "/fork", base.since or "", table.concat(whole, " ") }
  return sandbox:spawn(
    argv,
    tables.merge(Sandbox.AS_ADMIN, { cwd = not sandbox.backend.accounts and sandbox.prefix or nil })
  )
end

---@private
---@return string? problem
function Captures:renew_base()
  local sandbox = self.sandbox
  local problem
  self.base = nil
  self.base, problem = sandbox.backend.fork_base(sandbox.instance, function()
    self.progress:report("Copying the sandbox for its forks. Later ones reuse this copy.")
    local marking, cause = run(sandbox, MARK, { since = mark_of(sandbox) })
    if marking then
      cause = select(2, process.succeeded(process.collect(marking, {})))
    end
    return not cause and mark_of(sandbox) or nil, cause
  end)
  return not self.base and tostring(problem) or nil
end

---@private
---@param path string
---@param limit integer bytes
---@return string? problem
---@return "too large"|"busy"|nil kind of that problem. A busy capture is whole, and its problem names the files
function Captures:pack(path, limit)
  fs.remove(path) -- what an attempt that was too large left
  local file <close>, problem = Incoming.create(path, fs.PRIVATE_FILE)
  local packer <close>, cause = run(self.sandbox, PACK, assert(self.base))
  if not (file and packer) then
    return problem or cause
  end
  local kind
  local packing = pipeline.watch(packer, {
    skip = function(line)
      return text.fits(line, { "changed as we read it", "removed before we read it", "File shrank", "Warning: Cannot" })
    end,
    explain = function(code, said)
      kind = code == BUSY and "busy" or nil
      local files = kind and table.concat(text.matches(said, "busy: ([^\n]*)"), ", ")
      return files and text.brief(files, 300) or pipeline.first_complaint(code, said)
    end,
  })
  local names = packer.stdout:line(32) or ""
  local room = limit + math.min(tonumber(names) or 0, Captures.LIMITS.bytes)
  problem = file:write(names .. "\n")
  for chunk in packer.stdout.read, packer.stdout do
    room, problem = room - #chunk, problem or file:write(chunk)
    if room < 0 or problem then
      return problem or ("its changed files come to more than %s"):format(text.size(limit)),
        room < 0 and "too large" or nil
    end
  end
  problem = problem or packing:failure()
  return problem, kind
end

---Has the backend copy the whole sandbox while that is paused. The copy lasts as long as the capture.
---@private
---@param taking hh.Taking
---@param files string those that are being written
---@return hh.ForkBase?
function Captures:take_still(taking, files)
  local sandbox, backend = self.sandbox, self.sandbox.backend
  local _ <close> = sandbox.saving:lock() -- so that this pause is not taken for one from outside
  local _ <close> = fiber.defer(function()
    return not sandbox.paused and backend.resume(sandbox.instance.name)
  end)
  if fiber.shield(backend.pause, sandbox.instance.name) then
    self.progress:report(("Pausing the sandbox to copy it, since a program keeps writing %s."):format(files))
    local name = "hh-still-" .. text.token(8)
    taking.life:at_end(function()
      backend.release_fork(name)
    end)
    return (backend.still_base(sandbox.instance, name))
  end
end

---@private
---@param taking hh.Taking
---@return string? problem
function Captures:take_now(taking)
  local _ <close> = self.turn:lock()
  local _ <close> = self.progress:watch("Copying the sandbox for a fork")
  local may_renew = self.base and self.base.since == mark_of(self.sandbox) and self.taken == 0
  local problem, kind = not self.base and self:renew_base() or nil, nil ---@type string?, string?
  self.coming = self.coming ~= taking and self.coming or nil
  if not problem then
    problem, kind = self:pack(taking.path, may_renew and Captures.LIMITS.renew or Captures.LIMITS.bytes)
  end
  if kind == "too large" and may_renew then
    problem, kind = self:renew_base(), nil
    if not problem then
      problem, kind = self:pack(taking.path, Captures.LIMITS.bytes)
    end
  end
  local can_pause, still = self.sandbox.backend.still_base ~= nil, nil
  for _ = 2, can_pause and PACKS or 0 do
    if kind == "busy" then
      problem, kind = self:pack(taking.path, Captures.LIMITS.bytes)
    end
  end
  if kind == "busy" then
    still = can_pause and self:take_still(taking, problem --[[@as string]]) or nil
    if not still then
      local warning = "hh could not copy this sandbox at rest, so the fork may have a half-written %s. If that matters, "
        .. "stop the program that writes there, and try again."
      self.sandbox.room:notice("warn", warning:format(problem))
    end
    problem = nil
  end
  taking.base, taking.is_still = still or not problem and self.base or nil, still ~= nil
  return problem
end

---@private
---@param taking hh.Taking
function Captures:live(taking)
  local _ <close> = fiber.defer(function()
    self.coming = self.coming ~= taking and self.coming or nil
    taking.base, taking.problem = nil, taking.problem or "the room's sandbox was stopped"
    self.changed:notify()
  end)
  local folder, problem = fs.mkdir(paths.state("captures"))
  if folder then
    local draft <close> = drafts.claim(folder .. "/")
    taking.path = draft.path
    local said, late = fiber.timeout(Captures.LIMITS.seconds, self.take_now, self, taking)
    problem = said or late
    if not problem then
      local _ <close> = counts.hold(self, "taken")
      self.changed:notify()
      fiber.forever()
    end
  end
  taking.problem = problem
end

---@param taking hh.Taking
---@param fork hh.Sandbox
---@return boolean? ok
---@return string? problem
local function unpack(taking, fork)
  if not taking.base then
    return nil, taking.problem
  elseif taking.is_still then
    return true
  end
  local writer <close>, problem = run(fork, UNPACK, taking.base)
  if writer then
    problem = pipeline.send_file(taking.path, writer)
  end
  return not problem or nil, problem
end

---Begins a capture, and does not wait. Those who ask before its moment get the same one.
---@return hh.Capture
function Captures:take()
  local taking = self.coming
  if not taking or taking.life.cancelled then
    taking = { holders = 0 }
    self.coming, taking.life = taking, self.sandbox.scope:spawn(self.live, self, taking)
  end
  local held, capture = counts.hold(taking, "holders"), {}
  function capture.await()
    while not (taking.base or taking.problem) do
      self.changed:wait()
    end
    return taking.base, taking.problem
  end
  function capture.unpack(fork)
    return fiber.timeout(Captures.LIMITS.seconds, unpack, taking, fork)
  end
  function capture.close()
    held.close()
    if taking.holders == 0 then
      taking.life:cancel()
    end
  end
  return (setmetatable(capture, { __close = capture.close }))
end

return Captures
