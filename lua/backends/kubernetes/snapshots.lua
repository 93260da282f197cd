-- Snapshots of a pod. A pod has no commit, so each is a tar on this machine of what differs from the pod's
-- image, with a note that names that image.
local Pod = require("backends.kubernetes.pod")
local claim_draft = require("hh.backend").claim_draft
local download = require("hh.backend").download
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local json = require("hh.util.json")
local manifest = require("backends.kubernetes.manifest")
local paths = require("hh.util.paths")
local process = require("hh.async.process")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local trouble = require("backends.kubernetes.trouble")
local uv = require("luv")

-- kubectl may end well although its stream was cut, so both scripts end by printing their argument.
-- When kubectl has gone, tar would wait for ever to write, so the end of stdin ends it. Until then the script stays,
-- since a command's end can cut its stream before kubectl has read all.
-- GNU tar exits with 1 if a file changed while it was read.
local PACK = [[
exec 3<&0
{ cat <&3; kill -KILL -$$; } >/dev/null 2>&1 &
cd / && tar --version | grep -q GNU && find . -maxdepth 0 -cnewer . >/dev/null ||
  { echo "it needs GNU tar and find" >&2; exit 1; }
{
  find . -xdev -mindepth 1 \( -path ./opt/hh -o -path ./workspace -o -path ./home -o -path ./proc -o -path ./sys \
    -o -path ./dev -o -path ./etc/hosts -o -path ./etc/hostname -o -path ./etc/resolv.conf \) -prune \
    -o ! -type s -cnewer opt/hh/entered -print0
  find ./workspace ./home -xdev ! -type s -print0
} | tar --create --numeric-owner --sparse --ignore-failed-read --no-recursion --null --files-from=-
[ $? -le 1 ] && printf %s "$1" && wait]]
-- kubectl hangs if a command leaves its input unread.
local UNPACK = [[
trap 'cat >/dev/null' EXIT
find /workspace /home -xdev -mindepth 1 -delete && tar --extract --numeric-owner --directory=/ && printf %s "$1"]]

local snapshots = {}

snapshots.LIMITS = { bytes = 32 << 30, seconds = 3600 }

---@class hh.PodSnapshot: hh.Snapshot
---@field tar string its file's name
---@field image string

---@param name? string
---@return string
local function path_of(name)
  return paths.data("kubernetes", "snapshots", name)
end

---@param label string
---@return hh.PodSnapshot?
function snapshots.read(label)
  local note = json.decode(fs.read(path_of(label .. ".json")) or "")
  return type(note) == "table" and tables.merge(note, { label = label }) or nil
end

---@return hh.Snapshot[]
function snapshots.list()
  return tables.map(fs.list(path_of(), "^(.+)%.json$"), snapshots.read)
end

---@param label string
---@return boolean? ok
---@return string? problem
function snapshots.forget(label)
  local note = snapshots.read(label)
  local ok, problem = uv.fs_unlink(path_of(label .. ".json"))
  if ok and note then
    fs.remove(path_of(note.tar))
  end
  return ok, problem
end

---@param pod hh.Pod
---@return string its image by digest where a registry gave it, since a tag may move on
function snapshots.exact_image(pod)
  local named, pulled = pod.found.spec.containers[1].image, trouble.status(pod.found, manifest.SANDBOX).imageID or ""
  local repository, digest = named:gsub("@.*", ""):gsub(":[^/]*$", ""), pulled:match("@sha256:%x+$")
  local is_same = digest and pulled:find(repository .. digest, 1, true) and not named:find("^localhost/")
  return is_same and repository .. digest or named
end

---@param pod hh.Pod
---@param path string
---@return integer? bytes
---@return string? problem
local function pack(pod, path)
  local mark = text.token(8)
  local packer <close> = assert(process.spawn(Pod.command(pod.cluster, pod.name, { "sh", "-c", PACK, "sh", mark })))
  return download(packer, path, snapshots.LIMITS.bytes, mark)
end

---@param instance hh.PodInstance
---@param snapshot hh.Snapshot
---@return boolean? ok
---@return string? problem
function snapshots.save(instance, snapshot)
  local ok, problem = fs.mkdir(path_of()) ---@type any, string?
  if not ok then
    return nil, problem
  end
  local draft <close> = claim_draft(path_of(".draft-"))
  local bytes, cause = fiber.timeout(snapshots.LIMITS.seconds, pack, instance.pod, draft.path)
  if not bytes then
    return nil, cause
  end
  local earlier = snapshots.read(snapshot.label)
  local note = { format = snapshot.format, created = os.date("!%Y-%m-%dT%H:%M:%SZ"), bytes = bytes }
  note.tar, note.image = ("%s.%s.tar"):format(snapshot.label, text.token(4)), snapshots.exact_image(instance.pod)
  ok, problem = uv.fs_rename(draft.path, path_of(note.tar))
  if ok then
    ok, problem = fs.write(path_of(snapshot.label .. ".json"), json.encode(note))
  end
  local unused = not ok and note or earlier
  if unused then
    fs.remove(path_of(unused.tar))
  end
  return ok, problem
end

---Unpacks a snapshot in a new pod, and then takes away the pod's mark of being half loaded.
---@param pod hh.Pod
---@param note hh.PodSnapshot
---@return boolean? ok
---@return string? problem
function snapshots.load(pod, note)
  local mark, tar = text.token(8), path_of(note.tar)
  if (uv.fs_stat(tar) or {}).size ~= note.bytes then
    return nil, ("the snapshot %s is damaged: %s is missing, or has another size"):format(note.label, tar)
  end
  local said, problem = pod:run({ "sh", "-c", UNPACK, "sh", mark }, { input = tar, timeout = snapshots.LIMITS.seconds })
  local ok
  if said == mark then
    ok, problem = pod.cluster:run({ "annotate", "pod", pod.name, "hh/loading-" })
  end
  if not ok then
    return nil, ("the snapshot %s did not reach the pod: %s"):format(note.label, problem or "the copy was cut short")
  end
  return true
end

return snapshots
