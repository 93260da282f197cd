-- A room's sandboxes over time: starting, replacing, restoring and closing. A sandbox in which anyone has done
-- anything is stopped and kept, and only a discard deletes it. A script's room keeps none, unless it has `persist`.
local Mutex = require("hh.async.mutex")
local Starter = require("hh.lifecycle.starter")
local Workspace = require("hh.workspace")
local backup = require("hh.lifecycle.backup")
local identity = require("hh.lifecycle.identity")
local inventory = require("hh.lifecycle.inventory")
local rescue = require("hh.lifecycle.rescue")
local settings = require("hh.lifecycle.settings")
local snapshots = require("hh.sandbox.snapshots")
local storage = require("hh.lifecycle.storage")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local words = require("hh.lifecycle.words")

---@class hh.StopOptions
---@field discard? boolean delete it, with no fetch
---@field confirm? fun(question: string): boolean|string, string? asks before work is deleted

---@class hh.Lifecycle
---@field record hh.Record
---@field private room hh.Room
---@field private broker hh.Broker
---@field private repo hh.Repo
---@field private starter hh.Starter
---@field private unfinished? { backend: string, place?: table } a launch during which hh died
---@field private turn hh.Mutex held while a sandbox is being put away
local Lifecycle = {}
Lifecycle.__index = Lifecycle

---@param room hh.Room
---@param broker hh.Broker
---@param repo hh.Repo
---@param terminals hh.Terminals
---@param record hh.Record
---@return hh.Lifecycle
function Lifecycle.new(room, broker, repo, terminals, record)
  local self = setmetatable({
    room = room,
    broker = broker,
    repo = repo,
    record = record,
    starter = Starter.new(room, broker, repo, record),
    unfinished = record.starting,
    turn = Mutex.new(),
  }, Lifecycle)
  -- Commands and connections mark the sandbox themselves.
  local function touch()
    (broker:current() or {}).touched = true
  end
  terminals.events:on("typed", touch)
  room.events:on("task", touch)
  room.events:on("snapshot", function(event)
    return event.action == "forget" and touch() -- it may have started from that one
  end)
  room.events:on("terminal", function(event)
    return event.action == "open" and event.by and touch()
  end)
  room.events:on("notes", function()
    record:save()
  end)
  broker.events:on("launched", function(sandbox)
    local backend = sandbox.backend
    if record.id and backend.save and not (backend.sleep or backend.save_restarts) then
      sandbox.saves:spawn(backup, record, sandbox, terminals)
    end
  end)
  return self
end

---Removes what a launch left when hh died in the middle of it. Nobody had got in yet.
---@private
function Lifecycle:remove_unfinished()
  local unfinished, record = self.unfinished, self.record
  local backend = unfinished and storage.backend(unfinished)
  if unfinished and backend then
    storage.remove_listed(backend, function(instance)
      -- One that was being filled from its copy would pass for the whole, and then replace that copy.
      local kept = inventory.entry_for(record, unfinished.backend, instance)
      local is_only_a_copy = kept and (kept.snapshot or kept.tar) and not kept.running
      return instance.lock == record:lock_path() and (not kept or is_only_a_copy == true)
    end)
    self.unfinished, record.starting = nil, nil
  end
end

---Stops a sandbox that hh is no longer connected to, if its backend can.
---@private
---@param kept hh.KeptSandbox
---@param backend? hh.Backend
---@return string? problem
function Lifecycle:put_to_sleep(kept, backend)
  backend = backend or storage.backend(kept, self.room.config.sandbox)
  if not (backend and backend.sleep) then
    return nil
  end
  local stopped, problem = backend.sleep(assert(kept.listed))
  kept.running = not stopped or nil
  return not stopped and ("It could not be stopped, so it may still run: %s."):format(problem) or nil
end

---Deletes the current sandbox.
---@private
---@param kept hh.KeptSandbox?
---@return string? problem
function Lifecycle:delete(kept)
  local sandbox = self.broker:current()
  if sandbox then
    sandbox.keep = nil
  end
  self.broker:stop()
  if kept and sandbox and not sandbox.keep then
    kept.running = nil -- the broker has removed it
    if not (kept.snapshot or kept.tar) then
      return select(2, storage.drop(self.record, kept))
    end
  end
  local backend = kept and storage.backend(kept, self.room.config.sandbox)
  local problem = kept and select(2, storage.delete(self.record, kept, backend))
  return problem and ("The sandbox was not deleted: %s."):format(problem)
end

---@private
---@return string? news for the owner
---@return boolean? failed wholly or in part
function Lifecycle:fetch()
  local sandbox, kept = self.broker:current(), self.record:current()
  local news, failed, unfetched = self.repo:parting_fetch(sandbox)
  if sandbox and kept then
    kept.fetched, kept.unfetched = unfetched and Starter.now(), unfetched
    kept.fetched_to = unfetched and identity.repository_mark(self.record.project)
    sandbox.touched = sandbox.touched or failed or news ~= nil -- as after the owner's own `podman exec`
  end
  return news, failed
end

---Stops the current sandbox and keeps it, if there is a reason to. If it cannot be kept, it goes on running.
---@private
---@param aside boolean the room is not to wake it
---@return boolean ok
---@return string? news for the owner
function Lifecycle:put_away(aside)
  local record, sandbox = self.record, self.broker:current()
  if not sandbox then
    self.broker:stop() -- which calls a launch off
  end
  local kept = record:current()
  if not (kept and record.id) or sandbox and not (sandbox.touched or self.room.config.sandbox.persist) then
    local problem = self:delete(kept)
    return not problem, problem
  elseif sandbox then
    Workspace.of(sandbox):save_history()
  end
  local _ <close> = sandbox and not sandbox.backend.sleep and sandbox.saving:lock() or nil -- keeps a backup out
  if sandbox and not sandbox.backend.sleep then
    local copied, problem = storage.copy(record, kept, sandbox)
    if not copied then
      return false, ("The sandbox could not be kept: %s. It is left in place."):format(problem)
    end
    sandbox.keep, kept.running = nil, nil
  end
  self.broker:stop()
  local is_gone = not sandbox and kept.running and storage.is_gone(kept, self.room.config.sandbox)
  local problem = kept.running and self:put_to_sleep(kept, sandbox and sandbox.backend)
  kept.aside, kept.used = aside or nil, sandbox and Starter.now() or kept.used
  record:save()
  return true, table.concat({ is_gone and words.gone(kept) or words.kept(record, kept), problem or nil }, " ")
end

---Fetches, and sets the current sandbox aside.
---@private
---@param is_sure? boolean it goes even if the fetch fails
---@return boolean? ok
---@return string? problem
function Lifecycle:set_aside(is_sure)
  local news, failed = self:fetch()
  if news then
    self.room:tell_owner(failed and "warn" or "info", news)
  end
  local ok, said = false, "The sandbox was not stopped, since its work was not all fetched." ---@type boolean, string?
  if is_sure or self.record.id or not failed then
    ok, said = self:put_away(true)
  end
  if not ok then
    return nil, said .. " /sbx stop discard deletes it all the same."
  elseif said then
    self.room:tell_owner("info", said)
  end
  return true
end

---Launches a sandbox. If the room's own has died or did not wake, a launch on its backend starts that one again.
---@param request hh.LaunchRequest
---@return hh.Sandbox?
---@return string? problem which the room has been told, if the launch was tried
function Lifecycle:launch(request)
  do
    local _ <close> = self.turn:lock()
    self.broker:await_stop()
    if self.broker:is_busy() then
      return self.broker:start(request) -- which says so
    end
    self:remove_unfinished()
  end
  local kept = self.record:current()
  if kept and kept.backend == request.backend then
    return self.starter:wake(kept, request)
  end
  return self.starter:create(request)
end

---Offers a new sandbox in place of one that an earlier room file made.
---@private
---@param sandbox hh.Sandbox
function Lifecycle:offer_fresh(sandbox)
  local room, kept, config = self.room, assert(self.record:current()), self.room.config.sandbox
  local changed = settings.changed(kept.settings, config)
  if not changed[1] then
    return
  end
  room:tell_owner("warn", words.changed(changed) .. " For a fresh one, type /sbx stop and then /sbx BACKEND.")
  local yes, _, answered = room:ask("Set this sandbox aside, and start a fresh one?", { host = true })
  if self.broker:current() ~= sandbox then
    return
  elseif yes then
    self.starter.fresh = true
    local _, problem = self:stop({})
    return problem and room:tell_owner("error", problem) or self:launch({ backend = config.backend or sandbox.kind })
  elseif answered then -- a no holds until the next change
    kept.settings = settings.of(config)
    self.record:save()
  end
end

---Wakes the room's sandbox, or starts the room file's.
---@param fresh? boolean first set the old one aside
---@return string? problem which the room has been told
function Lifecycle:open(fresh)
  local room, config, kept = self.room, self.room.config.sandbox, self.record:current()
  local network = kept and (kept.settings.network == config.network and kept.network or config.network or "allowlist")
  if kept and not fresh and (network == "open") ~= (kept.network == "open") and kept.backend == config.backend then
    room:tell_owner("warn", words.changed({ "network" }) .. " A sandbox cannot follow that, so this one is new.")
    fresh = true
  end
  self.starter.fresh = fresh
  if kept and fresh then
    if kept.running and not (storage.backend(kept, config) or {}).sleep then
      self:launch({ backend = kept.backend }) -- only a running one can be copied
    end
    self:stop({})
    kept = self.record:current()
  end
  local kind, sandbox, problem = kept and kept.backend or config.backend, nil, nil
  if kind then
    sandbox, problem = self:launch({ backend = kind, network = kept and kind == config.backend and network or nil })
  end
  if kept and sandbox then
    room.scope:spawn(self.offer_fresh, self, sandbox)
  elseif kept then
    room:tell_owner("warn", ("%s is kept. /sbx %s tries again, and /sbx stop sets it aside."):format(kept.name, kind))
  end
  local latest = not (kept or fresh) and self:set_aside_list()[1]
  if latest then
    room:tell_owner("info", ("This room has set aside %s. /sbx restore brings it back."):format(words.title(latest)))
  end
  if self.record.id then
    room.scope:spawn(inventory.mention_space, room)
  end
  return problem
end

---@return hh.KeptSandbox[] newest first
function Lifecycle:set_aside_list()
  local record = self.record
  local all = tables.filter(record.sandboxes, function(kept)
    return kept.aside
  end)
  all = tables.join(all, record.id and rescue.of(record, self.room.config.sandbox.repo) or {})
  table.sort(all, function(a, b)
    return a.used > b.used
  end)
  return all
end

---@private
---@return boolean whether deleting the current sandbox could lose anything
function Lifecycle:holds_work()
  local sandbox = self.broker:current()
  return self.record:current() ~= nil and (not sandbox or sandbox.touched == true)
end

---Sets the sandbox aside, or deletes it, while the room goes on.
---@param options hh.StopOptions
---@return boolean? stopped false if there was none
---@return string? problem
function Lifecycle:stop(options)
  local record, asked_about = self.record, self.record:current()
  local asks = options.confirm and (options.discard or not record.id) and self:holds_work()
  if asks then
    local fetches = not options.discard and self.room.config.sandbox.repo and self.broker:current()
    local stake = fetches and "Its git work is fetched first, and the rest is lost."
      or words.at_stake(record, asked_about)
    local yes, reason = options.confirm("Delete the sandbox? " .. stake)
    if not yes or record:current() ~= asked_about then
      return nil, ("The sandbox was not stopped: %s."):format(reason or "another has taken its place")
    end
  end
  local _ <close> = self.turn:lock()
  if not (self.broker:is_busy() or record:current()) then
    return false
  elseif not options.discard then
    return self:set_aside(not asks)
  end
  local problem = self:delete(record:current())
  return not problem or nil, problem
end

---Replaces the running sandbox, if any, with a snapshot. Every check comes before the stop.
---@param source string a label, or the path of a tar
---@param options hh.SnapshotOptions
---@return boolean? ok
---@return string? problem
function Lifecycle:load(source, options)
  local room, record = self.room, self.record
  local usual = record:current() or room.config.sandbox
  local snapshot, problem = snapshots.find(self.broker, usual.backend, source, options)
  if not snapshot then
    return nil, problem
  end
  local kind, replaced = assert(snapshot.backend), record:current()
  local network = options.network or replaced and replaced.backend == kind and replaced.network or nil
  local request = { backend = kind, network = network, snapshot = snapshot, resume = true }
  local ok, cause = self.broker:plan(request) ---@type any, string?
  if ok and options.ask and replaced and not record.id then
    ok, cause =
      options.ask(("Delete the current sandbox, with all that is not saved, and load %s?"):format(snapshot.label))
    cause = ("Nothing was loaded: %s."):format(cause)
  end
  if ok then
    local _ <close> = self.turn:lock()
    if record.id then
      ok, cause = self:set_aside()
    else
      ok, cause = self:put_away(true)
    end
  end
  if ok then
    ok, cause = self.starter:create(request)
  end
  if not ok then
    return nil, cause
  end
  snapshots.record(room, "load", snapshot, options.by)
  return true
end

---Brings back a sandbox that was set aside, and sets the current one aside in its place.
---@param name? string the latest by default
---@return string? which
---@return string? problem
function Lifecycle:restore(name)
  local kept
  do
    local _ <close> = self.turn:lock()
    kept = tables.first(self:set_aside_list(), function(one)
      return one.name == (name or one.name)
    end)
    if not kept then
      local which = name and (" %q. /sbx restore list names them"):format(text.brief(name, 80)) or ""
      return nil, ("This room has set aside no sandbox%s. /sbx snaps lists the snapshots."):format(which)
    end
    local ok, problem = self:set_aside()
    if not ok then
      return nil, problem
    end
  end
  local title = words.title(kept)
  local sandbox, problem = self.starter:wake(kept)
  return sandbox and title, problem
end

---Fetches, and then deletes the current sandbox or puts it away.
---@private
---@param discard? boolean|"fetched"
---@return string[] said for the owner
---@return boolean ok it was kept or deleted, as asked
---@return boolean? failed the fetch, wholly or in part
function Lifecycle:close_current(discard)
  local config, sandbox, kept = self.room.config.sandbox, self.broker:current(), self.record:current()
  local news, failed = self:fetch()
  local said = { news }
  if discard == true or discard == "fetched" and sandbox and kept and kept.fetched and not failed then
    local problem = self:delete(kept)
    return tables.join(said, { problem }), not problem, failed
  end
  local saved, unsaved = true, nil ---@type any, string?
  if sandbox and type(config.persist) == "string" then
    saved, unsaved = snapshots.save(sandbox, config.persist --[[@as string]], {})
  elseif not sandbox and config.repo and kept and not kept.fetched then
    said = { "Nothing was fetched, since the sandbox was not running." }
  end
  local is_away, fate = self:put_away(not self.record.sleeps)
  return tables.join(said, { unsaved }, { fate }), saved ~= nil and is_away, failed
end

---Puts the sandbox away as the room closes, and tells the owner what became of the work.
---@param discard? boolean|"fetched" delete it; or do so if all its git work is fetched
---@return string? outcome what the owner was told
---@return boolean is_bad
function Lifecycle:close(discard)
  local _ <close> = self.turn:lock()
  local room, record, sandbox = self.room, self.record, self.broker:current()
  if sandbox and record.id then
    local _ <close> = sandbox.saving:lock() -- a save that is under way ends first
  end
  local kept = record:current()
  local said, ok, failed = self:close_current(discard)
  self.broker:stop()
  self:remove_unfinished()
  for _, other in ipairs(record.sandboxes) do
    if not record.id then
      storage.delete(record, other, (storage.backend(other, room.config.sandbox)))
    elseif other.running and other ~= kept then
      self:put_to_sleep(other)
    end
  end
  record:save()
  if record.id and record:is_empty() then
    record:delete()
  end
  local outcome = table.concat(said, "\n")
  if said[1] then
    room.members[room.owner]:deliver({ _room = "outcome", ok = ok, text = outcome })
  end
  return said[1] and outcome, failed or not ok
end

return Lifecycle
