-- Snapshots across backends: saving, finding and deleting them. The backends hold the data.
local Progress = require("hh.sandbox.progress")
local drafts = require("hh.util.drafts")
local fiber = require("hh.async.fiber")
local fs = require("hh.util.fs")
local labels = require("hh.sandbox.snapshots.labels")
local modules = require("hh.modules")
local paths = require("hh.util.paths")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local uv = require("luv")

local LABEL_BYTES = 40

local snapshots = {}

---Raise this when an older hh could no longer load what this one saves.
snapshots.FORMAT = 1
snapshots.LABEL = "^%w[%w_-]*$"

---@class hh.SnapshotOptions
---@field by? string who asked, for the record
---@field tar? string also write the snapshot here
---@field backend? string look only in this one
---@field network? hh.Network
---@field ask? fun(question: string): boolean|string, string? without it, nothing needs confirming

---@return string
function snapshots.default_label()
  return tostring(os.date("%Y%m%d-%H%M%S"))
end

---@param label string
---@return string? problem
local function bad_label(label)
  if #label > LABEL_BYTES or not label:find(snapshots.LABEL) then
    return ("%q is no label: use up to %d letters, digits, hyphens or underscores."):format(
      text.brief(label, 60),
      LABEL_BYTES
    )
  end
end

---@param snapshot hh.Snapshot
---@return string? problem
function snapshots.too_new(snapshot)
  if snapshot.format > snapshots.FORMAT then
    return ("%s was saved by a later hh, in format %d; this one reads up to %d. Update hh to load it."):format(
      snapshot.label,
      snapshot.format,
      snapshots.FORMAT
    )
  end
end

---@param room hh.Room
---@param action "save"|"load"|"forget"
---@param snapshot hh.Snapshot|{ label: string, backend: string }
---@param by? string
function snapshots.record(room, action, snapshot, by)
  room.events:emit("snapshot", { action = action, label = snapshot.label, backend = snapshot.backend, by = by })
end

---A backend's snapshot as a project sees it. A room with no project sees all that users have saved.
---@param snapshot hh.Snapshot
---@param kind string
---@param project string?
---@return hh.Snapshot?
local function seen_from(snapshot, kind, project)
  local note = project and labels.read(kind, snapshot.label) or {}
  local is_ours = not project
    or note.project == project
    or not note.project and labels.key(kind, snapshot.label, project) == snapshot.label
  if is_ours and snapshot.label:find(snapshots.LABEL) then
    return tables.merge(snapshot, { backend = kind, key = snapshot.label, label = note.label })
  end
end

---@param broker hh.Broker
---@param only? string one backend's name
---@return hh.Snapshot[] by backend, then by label
---@return string[] problems with the backends that could not be asked
function snapshots.list(broker, only)
  local problems = {}
  local lists = fiber.map(only and { only } or modules.names("backends"), function(kind)
    local backend, problem = broker:backend(kind)
    local found
    if backend and backend.snapshots then
      found, problem = backend.snapshots()
    end
    if problem and not found then
      table.insert(problems, ("Could not ask %s: %s."):format(kind, problem:gsub("[.?]$", "")))
    end
    found = tables.map(found or {}, function(snapshot)
      return seen_from(snapshot, kind, broker.project)
    end)
    table.sort(found, function(a, b)
      return a.label < b.label
    end)
    return found
  end)
  return tables.join(table.unpack(lists)), problems
end

---@param broker hh.Broker
---@param label string
---@param only? string
---@return hh.Snapshot[] one for each backend that holds the label
---@return string why there is none
---@return boolean certain every backend answered
function snapshots.holders(broker, label, only)
  local all, problems = snapshots.list(broker, only)
  local found = tables.filter(all, function(snapshot)
    return snapshot.label == label
  end)
  if only and problems[1] then
    return found, problems[1], false
  end
  local absent = ("There is no snapshot %q%s.%s /sbx snaps lists them."):format(
    text.brief(label, 60),
    only and " in " .. only or "",
    text.suggest(label, tables.pluck(all, "label"))
  )
  return found, table.concat(tables.join({ absent }, problems), " "), not problems[1]
end

---Writes a tar, which replaces the file at `path` only once it is whole.
---@param backend hh.Backend
---@param label string
---@param path string
---@return boolean? ok
---@return string? problem
local function export(backend, label, path)
  local claim <close> = drafts.claim(paths.resolve(path) .. ".part-")
  local draft = claim.path
  local ok, problem = fs.write(draft, "")
  if ok then
    ok, problem = backend.export(label, draft)
  end
  if ok then
    uv.fs_chmod(draft, fs.PRIVATE_FILE)
    ok, problem = uv.fs_rename(draft, path)
  end
  return ok, problem
end

---@param sandbox hh.Sandbox
---@param label? string the date and time by default
---@param options hh.SnapshotOptions
---@return string? label
---@return string? problem
function snapshots.save(sandbox, label, options)
  label = label or snapshots.default_label()
  local room, backend = sandbox.room, sandbox.backend
  if not backend.save or options.tar and not backend.export then
    return nil,
      ("The %s backend has no %s. /sbx pull copies files out."):format(
        sandbox.kind,
        backend.save and "portable snapshots" or "snapshots"
      )
  elseif bad_label(label) then
    return nil, bad_label(label)
  end
  local key, taken = labels.key(sandbox.kind, label, room.config.project)
  if not key then
    return nil, taken
  end
  local saving <close> = sandbox.saves:spawn(function()
    local _ <close> = sandbox.saving:lock()
    room:notice("info", ("Saving %s…%s"):format(label, backend.save_restarts and " That restarts the sandbox." or ""))
    local _ <close> = Progress.new(room):watch("Saving " .. label)
    local link = sandbox.link
    sandbox.restarting = backend.save_restarts
    local ok, problem = backend.save(sandbox.instance, { label = key, format = snapshots.FORMAT })
    sandbox.restarting = sandbox.restarting and link.problem ~= nil
    if ok then
      return labels.write(sandbox.kind, key, { project = room.config.project, label = label })
    end
    return ok, problem
  end)
  local saved, problem, code = saving:join()
  local restart <close> = sandbox.saves:spawn(function()
    if sandbox.restarting then
      sandbox.restarted:wait()
    end
  end)
  restart:ended()
  if not saved then
    return nil,
      ("%s was not saved: %s. Any earlier snapshot of that label is intact."):format(
        label,
        code == "ECANCELED" and "the sandbox was stopped" or problem
      )
  end
  snapshots.record(room, "save", { label = label, backend = sandbox.kind }, options.by)
  if options.tar then
    local _ <close> = Progress.new(room):watch("Writing the tar of " .. label)
    saved, problem = export(backend, key, options.tar)
  end
  if not saved then
    return nil, ("%s is saved, but its tar was not written: %s."):format(label, problem)
  end
  return label
end

---Finds a label among the backends, and has the owner choose if several hold it.
---@param broker hh.Broker
---@param usual string?
---@param label string
---@param options hh.SnapshotOptions
---@return hh.Snapshot?
---@return string? problem
local function choose(broker, usual, label, options)
  local found, absent = snapshots.holders(broker, label, options.backend)
  if #found <= 1 then
    return found[1], absent
  end
  local kinds = table.concat(tables.pluck(found, "backend"), " and ")
  for _, snapshot in ipairs(found) do
    local question = ("%s each hold %s. Load the one in %s, saved %s?"):format(
      kinds,
      label,
      snapshot.backend,
      snapshots.date(snapshot)
    )
    if options.ask and options.ask(question) or not options.ask and snapshot.backend == usual then
      return snapshot
    end
  end
  return nil, ("%s each hold %s, and none was chosen. Name the backend."):format(kinds, label)
end

---@param snapshot hh.Snapshot
---@return string such as "2026-06-07 14:05 UTC"
function snapshots.date(snapshot)
  local day, time = (snapshot.created or ""):match("^([%d-]+)T(%d+:%d+)")
  return day and ("%s %s%s"):format(day, time, snapshot.created:find("Z$") and " UTC" or "") or "at an unknown time"
end

---Checks a tar and hands it to a backend.
---@param broker hh.Broker
---@param usual string?
---@param path string
---@param options hh.SnapshotOptions
---@return hh.Snapshot?
---@return string? problem
local function import(broker, usual, path, options)
  local usual_imports = (usual and broker:backend(usual) or {}).import
  local kind = options.backend or usual_imports and usual or "podman"
  local backend, problem = broker:backend(kind)
  if not backend then
    return nil, problem
  elseif not backend.import then
    return nil, ("The %s backend cannot load a tar. Name podman or docker."):format(kind)
  end
  local snapshot, cause = backend.examine(path)
  if not snapshot or bad_label(snapshot.label) then
    return nil, ("%s is not a snapshot from /sbx save --local: %s."):format(path, cause or "its label is not valid")
  elseif snapshots.too_new(snapshot) then
    return nil, snapshots.too_new(snapshot)
  end
  local ok, failure = true, nil ---@type any, string?
  if backend.check then
    ok, failure = backend.check(broker.context)
  end
  local earlier = tables.first(ok and backend.snapshots() or {}, function(one)
    return one.label == snapshot.label and one.created ~= snapshot.created
  end)
  local owner = earlier and labels.read(kind, earlier.label).project
  if owner and owner ~= broker.project then
    ok, failure = nil, ("it would replace the snapshot %s of the project %s"):format(snapshot.label, owner)
  elseif earlier and options.ask then
    ok, failure = options.ask(
      ("Replace %s's snapshot %s, saved %s, with this tar's?"):format(kind, earlier.label, snapshots.date(earlier))
    )
  end
  if ok then
    local _ <close> = broker.progress:watch("Reading the tar of " .. snapshot.label)
    ok, failure = backend.import(path, snapshot.label)
  end
  if not ok then
    return nil, ("%s was not loaded: %s."):format(path, tostring(failure):gsub("%.$", ""))
  end
  snapshot.backend = kind
  return snapshot
end

---The snapshot that a label or a tar stands for, once it is known to be one that this hh can load.
---@param broker hh.Broker
---@param usual string? the backend that the room uses, or would
---@param source string a label, or the path of a tar
---@param options hh.SnapshotOptions
---@return hh.Snapshot?
---@return string? problem
function snapshots.find(broker, usual, source, options)
  local snapshot, problem
  if source:find("[/.]") then
    snapshot, problem = import(broker, usual, paths.resolve(source), options)
  else
    snapshot, problem = choose(broker, usual, source, options)
  end
  problem = snapshot and snapshots.too_new(snapshot) or not snapshot and problem or nil
  return not problem and snapshot or nil, problem
end

---Deletes a snapshot.
---@param broker hh.Broker
---@param label string
---@param options hh.SnapshotOptions
---@return hh.Snapshot?
---@return string? problem
function snapshots.forget(broker, label, options)
  local found, absent = snapshots.holders(broker, label, options.backend)
  if not found[1] then
    return nil, absent
  elseif found[2] then
    return nil, ("Several backends hold %s. Name one, as in /sbx forget %s %s."):format(label, label, found[1].backend)
  end
  local ok, problem = assert(broker:backend(found[1].backend)).forget(found[1].key)
  if not ok then
    return nil, ("%s was not deleted: %s."):format(label, problem)
  end
  labels.write(found[1].backend, found[1].key, nil)
  return found[1]
end

return snapshots
