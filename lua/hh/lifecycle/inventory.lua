-- Everything that may hold someone's work on this machine: the rooms' sandboxes, those that no room speaks for, and
-- rescue copies. `hh ls`, `hh clean` and `hh rm` all go by this list.
local Record = require("hh.lifecycle.record")
local fiber = require("hh.async.fiber")
local ownership = require("hh.sandbox.ownership")
local rescue = require("hh.lifecycle.rescue")
local storage = require("hh.lifecycle.storage")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local words = require("hh.lifecycle.words")

local SIZE_SECONDS = 30

local inventory = {}

inventory.MUCH = { bytes = 20 << 30, aside = 10 } -- from either on, the owner is told

---@class hh.Item
---@field room string
---@field state hh.Claim|"asleep"|"set aside"|"try"
---@field backend string
---@field name string
---@field record? hh.Record
---@field kept? hh.KeptSandbox
---@field found? hh.Found what its backend says of it

---@param record hh.Record
---@param kind string a backend's name
---@param instance hh.Listed
---@return hh.KeptSandbox?
function inventory.entry_for(record, kind, instance)
  return tables.first(record:kept(), function(kept)
    return kept.backend == kind and storage.is_instance(kept, instance)
  end)
end

---@param record hh.Record
---@param kept hh.KeptSandbox
---@return string
local function state_of(record, kept)
  if kept.machine ~= ownership.machine() then
    return "elsewhere"
  elseif tables.find(record.forks, kept) then
    return tables.at(kept, "unfinished") and not record:is_open() and "left behind" or "try"
  elseif kept.aside then
    return "set aside"
  end
  return record:is_open() and "open" or record.sleeps and "asleep" or "left behind"
end

---@param found hh.Found[] from a survey of the backends
---@return hh.Item[]
---@return hh.Record[] records also those with no sandbox
---@return string[] problems
function inventory.list(found)
  local records, problems = Record.all()
  local items, spoken_for = {}, {}
  for _, record in ipairs(records) do
    for _, kept in ipairs(record:kept()) do
      local item = { room = record.name, state = state_of(record, kept), record = record, kept = kept }
      item.backend, item.name = kept.backend, kept.listed or kept.name
      item.found = tables.first(found, function(one)
        return inventory.entry_for(record, one.kind, one.instance) == kept
      end)
      spoken_for[item.found or item] = true
      table.insert(items, item)
    end
  end
  for _, one in ipairs(found) do
    if not spoken_for[one] then
      local instance = one.instance
      table.insert(
        items,
        { room = instance.room, state = one.state, backend = one.kind, name = instance.name, found = one }
      )
    end
  end
  for _, copy in ipairs(rescue.all()) do
    table.insert(items, { room = copy.room, state = "set aside", backend = copy.backend, name = copy.tar, kept = copy })
  end
  return items, records, problems
end

---@param item hh.Item
---@return integer? bytes
function inventory.size(item)
  local found = item.found
  if item.kept then
    return (fiber.timeout(SIZE_SECONDS, storage.size, item.record, item.kept))
  elseif found and found.backend.size then
    return (fiber.timeout(SIZE_SECONDS, found.backend.size, found.instance.name))
  end
end

---@param item hh.Item
---@return string
function inventory.title(item)
  local number = tables.at(item.kept, "number")
  local what = item.kept and item.kept.rescued and "rescue copy"
    or item.backend .. (number and (" fork of try %d,"):format(number) or " sandbox")
  return ("the %s %s"):format(what, text.brief(item.name, 4096)) -- whoever shares the engine may have named it
end

---@param item hh.Item
---@return string what it is, and what deleting it would lose
function inventory.describe(item)
  local bytes, kept = inventory.size(item), item.kept
  local facts = tables.join(
    { ("%s in the room %s"):format(item.state == "try" and "kept" or item.state, text.brief(item.room, 200)) },
    { kept and "last used " .. words.date(kept.used) },
    { bytes and text.size(bytes) }
  )
  return ("%s (%s).\n  %s"):format(inventory.title(item), table.concat(facts, ", "), words.at_stake(item.record, kept))
end

---@param item hh.Item
---@return string? the file to hold meanwhile, so that no room opens onto a sandbox that is going
function inventory.lock_path(item)
  return item.record and item.record:lock_path() or item.found and item.found.instance.lock
end

---Deletes an item, unless its room has used it since the list was made. The caller holds its lock.
---@param item hh.Item
---@return boolean? ok
---@return string? problem
local function delete(item)
  local listed, found = item.kept, item.found
  if found and not listed then
    for _, record in ipairs(Record.all()) do
      if inventory.entry_for(record, item.backend, found.instance) then
        return nil, "a room has taken it over meanwhile"
      end
    end
    return found.backend.stop(found.instance)
  elseif not (item.record and listed) then
    return storage.delete(nil, assert(listed))
  end
  local record = Record.read(assert(item.record.id))
  local kept = record
    and tables.first(record:kept(), function(one)
      return one.name == listed.name and one.used == listed.used
    end)
  if not (record and kept) then
    return nil, "its room has used it meanwhile"
  end
  local deleted, problem = storage.delete(record, kept, found and found.backend)
  if deleted and record:is_empty() then
    record:delete()
  end
  return deleted, problem
end

---@param item hh.Item
---@return hh.Litter the same, as something to remove
function inventory.litter(item)
  local function remove()
    return delete(item)
  end
  return { name = inventory.title(item), lock = inventory.lock_path(item), remove = remove }
end

---Tells a room's owner if the sandboxes that are not in use have grown large, or many.
---@param room hh.Room
function inventory.mention_space(room)
  local bytes, aside = 0, 0
  for _, item in ipairs((inventory.list({}))) do
    if item.state ~= "open" and item.state ~= "elsewhere" and not item.kept.place then -- which would need a login
      bytes, aside = bytes + (inventory.size(item) or 0), aside + (item.state == "set aside" and 1 or 0)
    end
  end
  if bytes >= inventory.MUCH.bytes or aside >= inventory.MUCH.aside then
    room:tell_owner("warn", words.space(bytes, aside))
  end
end

return inventory
