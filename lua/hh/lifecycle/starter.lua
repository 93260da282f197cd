-- Starts a room's sandbox: wakes one that it keeps, or makes a new one, and puts it on the record before anyone gets in.
local Record = require("hh.lifecycle.record")
local Sandbox = require("hh.sandbox")
local Workspace = require("hh.workspace")
local fiber = require("hh.async.fiber")
local identity = require("hh.lifecycle.identity")
local labels = require("hh.sandbox.snapshots.labels")
local ownership = require("hh.sandbox.ownership")
local paths = require("hh.util.paths")
local settings = require("hh.lifecycle.settings")
local snapshots = require("hh.sandbox.snapshots")
local storage = require("hh.lifecycle.storage")
local tables = require("hh.util.tables")
local tar = require("hh.lifecycle.tar")
local text = require("hh.util.text")
local uv = require("luv")

local LIST_SECONDS = 10

---@class hh.Starter
---@field private room hh.Room
---@field private broker hh.Broker
---@field private repo hh.Repo
---@field private record hh.Record
---@field fresh? boolean the next new sandbox takes up no earlier work
local Starter = {}
Starter.__index = Starter

---@param room hh.Room
---@param broker hh.Broker
---@param repo hh.Repo
---@param record hh.Record
---@return hh.Starter
function Starter.new(room, broker, repo, record)
  return setmetatable({ room = room, broker = broker, repo = repo, record = record }, Starter)
end

---@return number seconds since 1970, which order two stops within one second too
function Starter.now()
  local seconds, micros = uv.gettimeofday()
  return seconds + micros // 1000 / 1000
end

---hh-ROOM if that is free, so that a sandbox which hh 0.1.0 left under that name is taken over. The room of a folder
---has a name that nobody chose, so it takes none over. What a script left is only for another script.
---@private
---@param unique? boolean
---@param backend? hh.Backend
---@return string
function Starter:new_name(unique, backend)
  local record, name = self.record, "hh-" .. ownership.handle(self.room.name)
  unique = unique or record.sleeps and not record.named
  for _, other in ipairs(tables.join({ record }, (Record.all()))) do
    for _, kept in ipairs(other.sandboxes) do
      unique = unique or kept.name == name
    end
  end
  if record.id and not unique and backend and backend.instances then
    local all = fiber.timeout(LIST_SECONDS, backend.instances) -- if it is silent, the launch will say so
    unique = tables.find(tables.pluck(all or {}, "lock"), paths.lock(record.name)) ~= nil
  end
  return unique and ("%s-%s"):format(name, text.token(3)) or name
end

---@private
---@param sandbox hh.Sandbox
---@return boolean whether it holds a clone of another project than this room's
function Starter:is_foreign(sandbox)
  local folder = self.room.config.sandbox.repo
  local git_config = folder and sandbox:read(sandbox.workspace .. "/.git/config", Sandbox.AS_ADMIN)
  return identity.is_clone_of(folder, git_config) == false
end

---Gives a sandbox's history its folder, if the room keeps one.
---@private
---@param sandbox hh.Sandbox
---@param name string the sandbox's on the record
---@return hh.Workspace?
function Starter:keep_history(sandbox, name)
  local workspace = self.record.id and self.room.journal.is_kept and Workspace.of(sandbox) or nil
  if workspace and not workspace.history.folder then
    workspace.history:keep_in(storage.history(self.record, name))
  end
  return workspace
end

---Makes a sandbox the room's current one.
---@private
---@param sandbox hh.Sandbox
---@param name string as in its spec
---@param kept hh.KeptSandbox? what the record has of it
---@return string? problem
function Starter:enrol(sandbox, name, kept)
  local record, instance, config = self.record, sandbox.instance, self.room.config.sandbox
  if not kept then
    kept = { name = name, backend = sandbox.kind, network = sandbox.network, used = 0, settings = settings.of(config) }
    table.insert(record.sandboxes, kept)
  end
  for _, other in ipairs(record.sandboxes) do
    other.aside = other ~= kept or nil
  end
  kept.listed, kept.place = instance.name ~= "" and instance.name or sandbox.prefix, sandbox.backend.place
  kept.machine, kept.network, kept.recipe = ownership.machine(), sandbox.network, sandbox.recipe
  kept.notes, kept.running, kept.used, kept.fetched, kept.unfetched = sandbox.notes, true, Starter.now(), nil, nil
  kept.memo, kept.settings.network, kept.lost, record.starting = instance.memo, config.network, nil, nil
  local saved, problem = record:save()
  if not saved then
    return ("the room's record cannot be written: %s"):format(problem)
  end
  sandbox.keep = record.id ~= nil
  self:keep_history(sandbox, kept.name)
end

---Has the broker start a sandbox. One that is on no record when hh dies was never used, and is removed next time.
---@private
---@param request hh.LaunchRequest
---@return hh.Sandbox?
---@return string? problem
function Starter:start(request)
  local record, plan = self.record, self.broker:plan(request)
  if not plan or self.broker:is_busy() then
    return self.broker:start(request) -- which says why not
  end
  record.starting = { backend = plan.kind, place = plan.backend.place }
  record:save()
  local _ <close> = fiber.defer(function()
    if record.starting and not self.broker:is_busy() then
      record.starting = nil
      record:save()
    end
  end)
  return self.broker:start(tables.merge(request, { lock = record:lock_path(), may_sleep = record.id ~= nil }))
end

---@private
---@param kind string a backend's name
---@param problem string
---@return nil
---@return string problem which the room has been told
function Starter:refuse(kind, problem)
  problem = "Cannot start the sandbox: " .. problem
  self.broker:announce_failure(kind, problem)
  return nil, problem
end

---Adds the room file's image to a request that names neither an image nor another backend.
---@private
---@param request hh.LaunchRequest
---@return hh.LaunchRequest
---@return boolean whether it is the room file's sandbox
function Starter:as_room_file(request)
  local wanted = self.room.config.sandbox
  if request.image or (wanted.backend or request.backend) ~= request.backend then
    return request, false
  end
  return tables.merge(request, { image = wanted.image, build = wanted.build }), true
end

---The snapshot in which a `persist` room's work may be: the one that it names, or else hh 0.1.0's, of the room's name.
---@private
---@return string? label
function Starter:persist_label()
  local persist = self.room.config.sandbox.persist
  if persist == true and not self.record.sandboxes[1] then
    return ownership.handle(self.room.name, snapshots.LABEL)
  end
  return type(persist) == "string" and persist or nil
end

---The snapshot that the room file's sandbox starts from: its own saved work, else the one that it names.
---@private
---@param backend hh.Backend
---@param kind string
---@param saved string? the label of that work
---@return hh.Snapshot?
---@return string? problem
function Starter:starting_point(backend, kind, saved)
  local wanted = self.room.config.sandbox
  if not backend.save then
    local needs_one = wanted.snapshot or type(wanted.persist) == "string"
    return nil, needs_one and ("the %s backend has no snapshots, and the room file names one."):format(kind) or nil
  elseif backend.check then
    local usable, problem = backend.check(self.broker.context)
    if not usable then
      return nil, problem
    end
  end
  for _, label in ipairs(tables.join({ saved }, { wanted.snapshot })) do
    local found, absent, certain = snapshots.holders(self.broker, label, kind)
    if found[1] then
      return tables.merge(found[1], { optional = true }), snapshots.too_new(found[1])
    elseif label == wanted.snapshot or not certain then -- to start afresh then would pass the saved work over
      return nil, absent
    end
  end
end

---Starts a new sandbox.
---@param asked hh.LaunchRequest
---@return hh.Sandbox?
---@return string? problem which the room has been told, if the launch was tried
function Starter:create(asked)
  local fresh, plan = self.fresh, self.broker:plan(asked)
  local request, is_room_files = self:as_room_file(asked)
  local saved = not fresh and self:persist_label() or nil
  if plan and is_room_files and not asked.snapshot and (saved or self.room.config.sandbox.snapshot) then
    local snapshot, problem = self:starting_point(plan.backend, plan.kind, saved)
    if problem then
      return self:refuse(plan.kind, problem)
    end
    request.snapshot, request.resume = snapshot, snapshot and snapshot.label == saved
  end
  local foreign ---@type "sandbox"|"snapshot"|nil
  request = tables.merge(request, { name = self:new_name(fresh or asked.snapshot ~= nil, plan and plan.backend) })
  function request.accept(sandbox)
    local has_past = sandbox.instance.resumed or request.resume
    if has_past and not asked.snapshot and self:is_foreign(sandbox) then
      foreign = sandbox.instance.resumed and "sandbox" or "snapshot"
      return "what was left under this room's name is another project's. It stays as it is, and this room gets a new one."
    end
    sandbox.touched = has_past or nil
    return self:enrol(sandbox, request.name)
  end
  local sandbox, problem = self:start(request)
  if foreign then
    if foreign == "snapshot" then -- or the close would save over it
      labels.step_aside(asked.backend, request.snapshot.key, self.room.config.project)
    end
    self.fresh = true
    return self:create(asked)
  elseif sandbox then
    self.fresh = nil
    if request.snapshot and not (asked.snapshot or sandbox.instance.resumed) then
      snapshots.record(self.room, "load", request.snapshot)
    end
  end
  return sandbox, problem
end

---@private
---@param sandbox hh.Sandbox
function Starter:sync(sandbox)
  if self.room.config.sandbox.repo then
    local synced, problem, code = self.repo:sync(sandbox, { progress = self.broker.context.progress })
    if synced and synced.text then
      self.room:tell_owner("info", synced.text)
    elseif not (synced or code) then
      self.room:tell_owner(
        "warn",
        ("The project's new work did not come in: %s. /sbx sync tries again."):format(problem)
      )
    end
  end
end

---Gives the new sandbox the workspace of one that was lost, from its history.
---@private
---@param sandbox hh.Sandbox
---@param kept hh.KeptSandbox
---@param snapshot? hh.Snapshot from which it has started
---@return boolean restored
---@return string? problem
function Starter:restore_workspace(sandbox, kept, snapshot)
  local workspace, remark, problem = self:keep_history(sandbox, kept.name), nil, nil
  if workspace then
    remark, problem = workspace:restore()
  end
  local copy = snapshot and ("its copy of %s"):format(snapshot.created or "an earlier time")
  if remark then
    local words = "%s was lost. This sandbox is new, with the workspace and its commits as hh last saw them. %s %s"
    local rest = copy and ("Its other files are from %s."):format(copy)
      or "What was installed or changed outside the workspace is gone."
    self.room:tell_owner("warn", text.trim(words:format(kept.name, rest, remark)))
  elseif copy and not problem then
    self.room:tell_owner("warn", ("%s was lost. This sandbox is from %s."):format(kept.name, copy))
  end
  return remark ~= nil and remark ~= false, problem and "its workspace could not be brought back: " .. problem
end

---Gives a sandbox that has just started the files of the kept one, if it does not have them already.
---@private
---@param sandbox hh.Sandbox
---@param kept hh.KeptSandbox
---@param snapshot? hh.Snapshot from which it has started
---@return boolean is_back false if nothing is left of them
---@return string? problem
function Starter:refill(sandbox, kept, snapshot)
  local resumed = sandbox.instance.resumed
  local problem = kept.tar and not resumed and tar.unpack(sandbox, kept.tar) or nil
  local is_restored = false
  if kept.lost and not problem then
    is_restored, problem = self:restore_workspace(sandbox, kept, snapshot)
  end
  if problem then
    return false, problem
  elseif resumed and not kept.lost or snapshot or kept.tar or is_restored then
    sandbox.notes, sandbox.touched = kept.notes or {}, true
    return true
  end
  local words = "%s is gone: something other than hh removed it. This sandbox is new."
  self.room:tell_owner("warn", words:format(kept.name))
  kept.settings, sandbox.touched = settings.of(self.room.config.sandbox), nil
  return false
end

---Starts a sandbox that the room keeps, and brings the project's new work in.
---@param kept hh.KeptSandbox
---@param asked? hh.LaunchRequest
---@return hh.Sandbox?
---@return string? problem which the room has been told, if the launch was tried
function Starter:wake(kept, asked)
  local room, record = self.room, self.record
  local backend, problem = storage.backend(kept, room.config.sandbox)
  local snapshot
  if backend then
    snapshot, problem = storage.snapshot(backend, kept)
  end
  problem = problem or snapshot and snapshots.too_new(snapshot)
  if kept.machine and kept.machine ~= ownership.machine() then
    problem = ownership.other_machine(kept.name, kept.machine)
  end
  if problem then
    return self:refuse(kept.backend, problem)
  end
  local request = self:as_room_file(tables.merge({ backend = kept.backend, network = kept.network }, asked))
  request = tables.merge(request, {
    name = kept.rescued and self:new_name(true) or kept.name,
    bound = backend,
    wake = true,
    recipe = not kept.running and kept.recipe or nil,
    memo = kept.memo,
    snapshot = snapshot and tables.merge(snapshot, { optional = true }),
    resume = snapshot ~= nil,
  })
  local is_copy_current = (snapshot or kept.tar) and not kept.running
  function request.on_new() -- on the record, or after a crash from here on the empty sandbox would pass for the old one
    kept.lost = kept.lost or not (is_copy_current or kept.rescued) or nil
    record:save()
  end
  -- After a crash the sync still runs, since it first ends the record of a task that was cut off.
  local comparing <close> = not kept.running and fiber.spawn(self.repo.is_synced, self.repo, kept.notes)
  function request.accept(sandbox)
    local is_back, fault = self:refill(sandbox, kept, snapshot)
    fault = fault or self:enrol(sandbox, request.name, not kept.rescued and kept or nil)
    if is_back and not fault and not (comparing and comparing:join()) then
      self:sync(sandbox)
    end
    return fault
  end
  local news = kept.running and "Taking over %s, which was left behind, with its files." or "Waking %s."
  room:notice("info", news:format(kept.name))
  kept.running = kept.running or backend and backend.sleep and record.id and not kept.rescued or nil
  return self:start(request)
end

return Starter
