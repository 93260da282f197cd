-- The verbs of `room.sandbox` that save snapshots, list them and delete them.
local paths = require("hh.util.paths")
local snapshots = require("hh.sandbox.snapshots")
local tables = require("hh.util.tables")
local text = require("hh.util.text")

---Asks a person at a screen before a save replaces a snapshot.
---@param call hh.VerbCall
---@param label? string
---@return boolean? yes
---@return string? problem
local function may_save(call, label)
  local sandbox = call.room.sandbox:facts()
  if not sandbox then
    return nil, "No sandbox is running."
  end
  local found = label and call.client.screen and call.room.sandbox:snapshots(sandbox.backend) or {}
  local earlier = found[tables.find(tables.pluck(found, "label"), label)]
  if not earlier then
    return true
  end
  local question = ("Replace the snapshot %s, saved %s?"):format(label, earlier.date)
  local yes, reason = call.room:ask(question, { client = call.client })
  return yes == true, ("Nothing was saved: %s."):format(reason)
end

---@param house hh.House
return function(house)
  local verb = house.room.verbs:group("sandbox")

  verb("save", {
    command = "sbx save",
    summary = "Save the sandbox's files as a snapshot; --local also writes a portable tar.",
    privileged = true,
    direct = true,
    args = {
      "label?: string -- the date and time by default. It replaces any snapshot with that label",
      "given?: { tar?: string|true, by?: string } -- also write it to this file on the host, or to the data folder",
    },
    flags = { ["--local"] = "tar" },
    returns = { "label?: string", "problem?: string -- or after a success, the path of a tar in the data folder" },
    check = may_save,
    run = function(call, label, given)
      given, label = given or {}, label or snapshots.default_label()
      local own_tar = given.tar == true and paths.data("snapshots", label .. ".tar") or nil
      local tar = own_tar or given.tar and paths.resolve(given.tar, call.folder) or nil
      local saved, problem = house.broker:with(snapshots.save, label, { by = given.by or call.by, tar = tar })
      return saved, saved and own_tar or problem
    end,
    reply = function(call, label, detail)
      if not label then
        return nil, detail
      end
      call.room:notice("info", ("%s saved the sandbox. /sbx load %s brings it back."):format(call.by, label))
      return call.values.given.tar and "Its tar is " .. detail
    end,
  })
  verb("snapshots", {
    command = "sbx snaps",
    summary = "List the snapshots of every backend, or of one.",
    privileged = true,
    direct = true,
    args = { "backend?: string" },
    returns = {
      "snapshots: { label: string, backend: string, date: string, bytes?: integer }[]",
      "problems: string[] -- with the backends that could not be asked",
    },
    run = function(_, backend)
      local found, problems = snapshots.list(house.broker, backend)
      local function describe(one)
        return { label = one.label, backend = one.backend, date = snapshots.date(one), bytes = one.bytes }
      end
      return tables.map(found, describe), problems
    end,
    reply = function(_, found, problems)
      local rows = tables.map(found, function(snapshot)
        local size = snapshot.bytes and "  " .. text.size(snapshot.bytes) or ""
        return ("%-20s %-9s  %s%s"):format(snapshot.label, snapshot.backend, snapshot.date, size)
      end)
      rows[1] = rows[1] or "There is no snapshot yet. /sbx save makes one."
      return table.concat(tables.join(rows, problems), "\n")
    end,
  })
  verb("forget", {
    summary = "Deletes a snapshot.",
    args = { "label: string", "given?: { backend?: string, by?: string }" },
    returns = "backend?: string -- that held it",
    run = function(call, label, given)
      local snapshot, problem = snapshots.forget(house.broker, label, { backend = given and given.backend })
      if snapshot then
        snapshots.record(house.room, "forget", snapshot, given and given.by or call.by)
      end
      return snapshot and snapshot.backend, problem
    end,
  })
end
