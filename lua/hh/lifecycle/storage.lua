-- How a sandbox that does not run is kept, measured and deleted. A backend with `sleep` stops it where it is, which
-- copies nothing. One with `save` makes a snapshot of it. With neither, its workspace becomes a tar.
local backends = require("hh.sandbox.backends")
local fs = require("hh.util.fs")
local ownership = require("hh.sandbox.ownership")
local places = require("hh.sandbox.places")
local rescue = require("hh.lifecycle.rescue")
local snapshots = require("hh.sandbox.snapshots")
local tables = require("hh.util.tables")
local tar = require("hh.lifecycle.tar")
local text = require("hh.util.text")
local uv = require("luv")

local storage = {}

---The backend that reaches a kept sandbox: the room's own, unless that now leads to another place.
---@param kept { backend: string, place?: table }
---@param config? hh.SandboxOptions the room file's
---@return hh.Backend?
---@return string? problem
function storage.backend(kept, config)
  local usual = config and backends.for_room(kept.backend, config)
  if usual and places.key(usual.place) == places.key(kept.place) then
    return usual
  end
  return backends.find(kept.backend, kept.place)
end

---Copies a running sandbox, if its backend cannot stop it. It can then be removed.
---@param record hh.Record
---@param kept hh.KeptSandbox
---@param sandbox hh.Sandbox
---@return boolean? ok
---@return string? problem
function storage.copy(record, kept, sandbox)
  local saved, problem
  if sandbox.backend.save then
    local label = kept.snapshot or ("_" .. text.token(8)) -- which no user can name
    saved, problem = sandbox.backend.save(sandbox.instance, { label = label, format = snapshots.FORMAT })
    kept.snapshot = saved and label or kept.snapshot
  else
    local path = record:path(kept.name .. ".tar")
    saved, problem = tar.pack(sandbox, path)
    kept.tar = saved and path or kept.tar
  end
  if not saved then
    return nil, problem
  end
  return record:save()
end

---@param backend hh.Backend
---@param kept hh.KeptSandbox
---@return hh.Snapshot? its copy, if it has one
---@return string? problem if the backend could not say
function storage.snapshot(backend, kept)
  if not (kept.snapshot and backend.snapshots) then
    return nil
  end
  local all, problem = backend.snapshots()
  return tables.lookup(all or {}, "label", kept.snapshot), problem
end

---A fork that is being made has no `listed` yet. Its name starts with a token, which every backend's name for it keeps.
---@param kept hh.KeptSandbox
---@param instance hh.Listed
---@return boolean
function storage.is_instance(kept, instance)
  local token = not kept.listed and kept.name:match("^hh%-(try%-%x+%-)")
  return instance.name == kept.listed or token and instance.name:find(token, 1, true) ~= nil or false
end

---@param kept hh.KeptSandbox
---@param config hh.SandboxOptions the room file's
---@return boolean whether its backend answers, and does not have it
function storage.is_gone(kept, config)
  local backend = storage.backend(kept, config)
  local all = kept.machine == ownership.machine() and backend and backend.instances and backend.instances() or nil
  return all ~= nil and not tables.first(all, function(instance)
    return storage.is_instance(kept, instance)
  end)
end

---Removes those of a backend's sandboxes that `is_wanted` picks.
---@param backend hh.Backend
---@param is_wanted fun(instance: hh.Listed): boolean
---@return boolean? ok
---@return string? problem
function storage.remove_listed(backend, is_wanted)
  local all, problem = {}, nil ---@type hh.Listed[]?, string?
  if backend.instances then
    all, problem = backend.instances()
  end
  for _, instance in ipairs(tables.filter(all or {}, is_wanted)) do
    local removed, cause = backend.stop(instance)
    problem = not removed and cause or problem
  end
  return all and not problem or nil, problem
end

---Deletes all that there is of a sandbox which is not running, and then takes it off the record.
---@param record hh.Record?
---@param kept hh.KeptSandbox
---@param backend? hh.Backend
---@return boolean? ok
---@return string? problem
function storage.delete(record, kept, backend)
  if not record or kept.rescued then
    rescue.delete(kept)
    return true
  end
  local problem
  if not backend then
    backend, problem = storage.backend(kept)
  end
  if backend and (kept.running or not (kept.snapshot or kept.tar)) then
    problem = select(
      2,
      storage.remove_listed(backend, function(instance)
        return storage.is_instance(kept, instance)
      end)
    )
  end
  if backend and not problem and storage.snapshot(backend, kept) then
    local forgotten, cause = backend.forget(kept.snapshot)
    problem = not forgotten and cause or nil
  end
  if problem then
    return nil, problem
  elseif backend and backend.release_fork and tables.find(record.forks, kept) then
    backend.release_fork(kept.name) -- hh may have died before there was a sandbox to remove
  end
  return storage.drop(record, kept)
end

---@param record hh.Record
---@param name string a kept sandbox's
---@return string the folder of its workspace's history
function storage.history(record, name)
  return record:path(name .. ".history")
end

---Takes a sandbox off the record, with its files there.
---@param record hh.Record
---@param kept hh.KeptSandbox
---@return boolean? ok
---@return string? problem
function storage.drop(record, kept)
  record.sandboxes, record.forks = tables.without(record.sandboxes, kept), tables.without(record.forks, kept)
  for _, ending in ipairs(record.id and { ".tar", ".size", ".history" } or {}) do
    fs.remove(record:path(kept.name .. ending))
  end
  return record:save()
end

---The space that a sandbox takes beside its image. That is slow to find, so it is noted for one that is stopped.
---@param record hh.Record?
---@param kept hh.KeptSandbox
---@return integer? bytes nil if its backend cannot say
local function own_size(record, kept)
  if kept.tar or not record then
    return (uv.fs_stat(assert(kept.tar)) or {}).size
  end
  local file, stamp = record:path(kept.name .. ".size"), tostring(kept.used)
  local noted_at, noted = (fs.read(file) or ""):match("^(%S+) (%d+)$")
  if noted_at == stamp and not kept.running then
    return math.tointeger(tonumber(noted))
  end
  local backend = storage.backend(kept)
  local bytes = backend and (storage.snapshot(backend, kept) or {}).bytes
  bytes = bytes or backend and backend.size and kept.listed and backend.size(kept.listed)
  if bytes and not kept.running and fs.exists(record:path("room.json")) then
    fs.write(file, ("%s %d"):format(stamp, bytes))
  end
  return bytes
end

---The same with its history.
---@param record hh.Record?
---@param kept hh.KeptSandbox
---@return integer? bytes
function storage.size(record, kept)
  local bytes = own_size(record, kept)
  for _, name in ipairs(record and record.id and { "contents", "ledger" } or {}) do
    local stat = uv.fs_stat(storage.history(assert(record), kept.name) .. "/" .. name)
    bytes = bytes and bytes + (stat and stat.size or 0)
  end
  return bytes
end

return storage
