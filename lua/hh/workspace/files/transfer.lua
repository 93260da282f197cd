-- Copies files and folders between the host and a sandbox, as streams. Names follow cp: where the
-- destination is a folder, or ends in a slash, the copy goes into it.
local archive = require("hh.workspace.files.archive")
local drafts = require("hh.util.drafts")
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local paths = require("hh.util.paths")
local pipeline = require("hh.async.pipeline")
local process = require("hh.async.process")
local sanitize_git = require("hh.workspace.files.sanitize_git")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local uv = require("luv")

local PULL_BYTES = 64 << 30
local OWNER_EXECUTES = tonumber("100", 8)
local OTHERS_READ = tonumber("004", 8)
local END_SECONDS = 30 -- from the end of an archive to its sender's

-- Arguments: the destination, the source's name, the draft's, and "folder" or a file's mode, as chmod
-- takes it. It prints where the copy went. By way of a draft, a push that fails replaces nothing, and
-- tar never meets another member's folder, whose mode it would try to set.
local RECEIVE = [[
set -e
case $1 in /*) to=$1 ;; *) to=$PWD/$1 ;; esac
case $to in */ | */.) to=${to%/*}/$2 ;; *) [ ! -d "$to" ] || to=$to/$2 ;; esac
draft=${to%/*}/$3
trap 'rm -rf "$draft"' EXIT
if [ "$4" = folder ]; then
  [ ! -d "$to" ] || draft=$to/$3
  mkdir -p "$draft"
  tar -xof - -C "$draft"
  mkdir -p "$to"
  cp -RPlf "$draft/." "$to"
else
  [ ! -d "$to" ] || { echo "$to is a folder" >&2 && exit 1; }
  mkdir -p "${to%/*}/"
  : >"$draft"
  chmod "$4" "$draft"
  cat >"$draft"
  mv -f "$draft" "$to"
fi
printf %s "${to%/.}"]]

-- With the same arguments, for a push that was cut off: a killed shell runs no trap.
local DISCARD = [[
case $1 in /*) to=$1 ;; *) to=$PWD/$1 ;; esac
rm -rf "$to/$3" "$to/$2/$3" "${to%/*}/$3"]]

local SEND = [[
[ -f "$1" ] || [ -d "$1" ] || { echo "there is no such file or folder" >&2 && exit 1; }
real=$(readlink -f -- "$1") && cd "${real%/*}/" && LC_ALL=C exec tar -cf - "./${real##*/}"]]

local transfer = { MEASURE_AFTER_SECONDS = 1 }

---@alias hh.OnProgress fun(bytes: integer, total?: integer)

---@class hh.TransferOptions
---@field user? string as for `exec`; a push runs as the shared shell's account by default, a pull as root
---@field member? string
---@field plain? boolean a push is one of hh's own jobs, as for `exec`
---@field progress? hh.OnProgress gets the count so far, often, and in a long copy the total
---@field without? string[] paths below a pushed folder that stay behind
---@field only? string[] paths below a pushed folder, which go without the rest of it
---@field into? string where an earlier push with the same arguments put the folder
---@field closed? boolean the copy is for the room's members alone; in a home, for its owner alone
---@field force? boolean a pull may replace a file
---@field limit? integer bytes in a pull

---@param said string a tar's stderr
---@return string? remark on the files that changed while it read them
local function changes_in(said)
  local has_changes = said:find("changed as we read it") or said:find("removed before we read it")
  return has_changes and text.brief((said:gsub("tar: %./", "")), 300)
end

---@param tar hh.Running one that packs
---@return hh.Stage
function transfer.watch_tar(tar)
  return pipeline.watch(tar, {
    explain = function(code, said)
      -- GNU tar exits with 1 when its archive is whole all the same, but other tars do for any error.
      return not (code == 1 and changes_in(said)) and pipeline.first_complaint(code, said) or nil
    end,
  })
end

---@param options hh.TransferOptions
---@return string[] arguments that make tar pack the chosen part of a folder
---@return string names for its stdin
function transfer.select_files(options)
  if options.only then
    return { "--null", "--files-from=-" }, "./" .. table.concat(options.only, "\0./") .. "\0"
  end
  local patterns = tables.map(options.without or {}, function(name)
    return "./" .. name:gsub("/$", ""):gsub("[\\*?[]", "\\%0"):gsub("%s", "[[:space:]]") .. "\n"
  end)
  return { "--anchored", "--exclude-from=-", "." }, table.concat(patterns)
end

---Adds the total to a copy's progress. A copy that is quick is not measured.
---@param progress? hh.OnProgress
---@param measure fun(): string? digits
---@return fun(bytes: integer)?
---@return hh.Fiber? measuring to close
local function with_total(progress, measure)
  if not progress then
    return nil
  end
  local total
  local measuring = fiber.spawn(function()
    fiber.sleep(transfer.MEASURE_AFTER_SECONDS)
    total = math.tointeger(tonumber(measure() or ""))
  end)
  return function(bytes)
    progress(bytes, total)
  end, measuring
end

---@class hh.Pushed
---@field path string where it is now
---@field changed? string says which files changed during the copy

---@param sandbox hh.Sandbox
---@param from string on the host, absolute
---@param to string
---@param options hh.TransferOptions
---@return hh.Pushed?
---@return string? problem
local function push(sandbox, from, to, options)
  local stat = uv.fs_stat(from)
  if not stat or stat.type ~= "directory" and stat.type ~= "file" then
    return nil, "there is no such file or folder"
  elseif not uv.fs_access(from, "R") then
    return nil, "you may not read it"
  end
  local is_folder, place = stat.type == "directory", sandbox:expand(to, options.user)
  -- The members share one group, and each must be able to edit the copy. Others get no more than they had.
  local mode = "u+w,g=u"
  if options.closed or not is_folder and stat.mode & OTHERS_READ == 0 then
    mode = place == to and "u+w,g=u,o=" or "u+w,go="
  end
  local kind = is_folder and "folder" or (stat.mode & OWNER_EXECUTES ~= 0 and "+x," or "") .. mode
  local name = not options.into and from:match("([^/]+)/*$") or "."
  local arguments = { "sh", options.into or place, name == ".." and "." or name, ".hh-push-" .. text.token(6), kind }
  -- A member may not write in the shared shell's home.
  local account = { user = options.user, member = place == to and options.member or nil, timeout = END_SECONDS }
  account.plain = options.plain
  local pushed
  local _ <close> = fiber.defer(function()
    if not pushed then
      sandbox:exec(tables.join({ "sh", "-c", DISCARD }, arguments), account)
    end
  end)
  local receiver <close>, problem = sandbox:spawn(tables.join({ "sh", "-c", RECEIVE }, arguments), account)
  if not receiver then
    return nil, problem
  end
  local selection, names = transfer.select_files(options)
  local tar = tables.join({ "tar", "-c", "--mode=" .. mode, "-C", from }, selection)
  local source = is_folder and tables.join(tar, { "-f", "-" }) or { "cat", from }
  local env = { TAR_OPTIONS = false, LC_ALL = "C" }
  local sender <close>, cause = process.spawn(source, { env = env })
  if not sender then
    return nil, cause
  end
  sender.stdin:send(names)
  sender.stdin:shutdown()
  local progress, _ <close> = with_total(options.progress, function()
    if not is_folder then
      return tostring(stat.size)
    end
    -- For /dev/null, tar reads no file.
    local counted = process.run(tables.join(tar, { "--totals", "-f", "/dev/null" }), { env = env, stdin = names })
    return counted and counted.stderr:match("Total bytes written: (%d+)")
  end)
  local packing = transfer.watch_tar(sender)
  problem = pipeline.carry(packing, pipeline.watch(receiver), progress)
  if problem then
    return nil, problem
  end
  pushed = { path = text.brief(receiver.stdout:all(8192) or to, 4096), changed = changes_in(packing.said) }
  return pushed
end

---Copies into the sandbox, replacing files there.
---@param sandbox hh.Sandbox
---@param from string on the host
---@param to? string absolute, or relative to the workspace, which is the default
---@param options? hh.TransferOptions
---@return hh.Pushed?
---@return string? problem
function transfer.push(sandbox, from, to, options)
  local scope <close> = fiber.spawn(push, sandbox, paths.resolve(from), to or ".", options or {})
  local result, problem = scope:join()
  return result, problem and ("cannot push %s: %s"):format(from, problem)
end

---@param path string
---@param force boolean?
---@param is_folder boolean what would replace it
---@return string? problem
local function obstacle(path, force, is_folder)
  local stat = uv.fs_lstat(path)
  if stat and (stat.type == "directory" or is_folder) then
    return path .. " exists; move it away, or name another place"
  elseif stat and not force then
    return path .. " exists; name another place, or replace it with --force"
  end
end

---@class hh.Pulled: hh.Unpacked
---@field sanitized? integer git repositories whose hooks and config were renamed
---@field path string where it is now
---@field changed? string says which files changed during the copy

---Unpacks beside the destination, and moves the copy into place only once it is whole.
---@param sandbox hh.Sandbox
---@param from string
---@param path string
---@param options hh.TransferOptions
---@return hh.Pulled?
---@return string? problem
local function pull(sandbox, from, path, options)
  local problem = obstacle(path, options.force, false)
  if problem then
    return nil, problem
  elseif ((uv.fs_realpath(paths.parent(path)) or paths.parent(path)) .. "/"):find("/%.git/") then
    return nil, "git would trust what lands in a .git folder; name another place"
  end
  local draft <close> = drafts.claim(paths.parent(path) .. "/.hh-pull-")
  local staging, cause = fs.mkdir(draft.path)
  if not staging then
    return nil, cause
  end
  local account = { user = options.user or "root", member = options.member, plain = true }
  local sender <close>, failure = sandbox:spawn({ "sh", "-c", SEND, "sh", from }, account)
  if not sender then
    return nil, failure
  end
  local packing = transfer.watch_tar(sender)
  local progress, _ <close> = with_total(options.progress, function()
    local counted = sandbox:exec({ "du", "-sbD", "--", from }, account)
    return counted and counted.stdout:match("^%d+")
  end)
  local result, fault = archive.unpack(sender.stdout, staging, options.limit or PULL_BYTES, progress)
  if result or fault == archive.CUT_SHORT then
    -- Its own words say more, and it may have failed to read a part.
    local said, late = fiber.timeout(END_SECONDS, packing.failure, packing)
    fault = said or late or fault
  end
  local names = fs.list(staging)
  if fault or #names ~= 1 then
    return nil, fault or "the sandbox sent something else"
  end
  local copy = staging .. "/" .. names[1]
  local repositories, unsafe = sanitize_git(staging)
  problem = unsafe
    or obstacle(path, options.force, assert(uv.fs_lstat(copy)).type == "directory")
    or select(2, uv.fs_rename(copy, path))
  if problem then
    return nil, problem
  end
  local sanitized = repositories ~= 0 and repositories or nil
  return tables.merge(result, { path = path, changed = changes_in(packing.said), sanitized = sanitized })
end

---Copies out of the sandbox. Nothing lands outside the destination, whatever the sandbox sends.
---@param sandbox hh.Sandbox
---@param from string absolute, or relative to the workspace
---@param to? string on the host; the current folder by default
---@param options? hh.TransferOptions
---@return hh.Pulled?
---@return string? problem
function transfer.pull(sandbox, from, to, options)
  options = options or {}
  local source = sandbox:expand(from, options.user)
  -- The copy's name comes from the caller, never from the archive.
  local parts = paths.names(paths.resolve(source:gsub("^~", "./~"), sandbox.workspace))
  if not parts[1] then
    return nil, "cannot pull the whole sandbox; save a snapshot instead"
  end
  local path = paths.resolve(to or "./")
  if path:find("/$") or (uv.fs_stat(path) or {}).type == "directory" then
    path = path:gsub("/%.?$", "") .. "/" .. parts[#parts]
  end
  local scope <close> = fiber.spawn(pull, sandbox, source, path, options)
  local result, problem = scope:join()
  return result, problem and ("cannot pull %s: %s"):format(from, problem)
end

return transfer
