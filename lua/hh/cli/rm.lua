-- `hh rm`: deletes a closed room, with every sandbox that it keeps.
local Lock = require("hh.util.lock")
local Record = require("hh.lifecycle.record")
local confirm = require("hh.cli.shared.confirm")
local fs = require("hh.util.fs")
local inventory = require("hh.lifecycle.inventory")
local modules = require("hh.modules")
local output = require("hh.cli.host.output")
local ownership = require("hh.sandbox.ownership")
local paths = require("hh.util.paths")
local remove = require("hh.cli.shared.remove")
local tables = require("hh.util.tables")
local text = require("hh.util.text")
local uv = require("luv")
local words = require("hh.lifecycle.words")

---@param word string a room's name, its project's folder, or its record's
---@return hh.Record? nil without a problem if no record has it
---@return string? problem
local function find_record(word)
  local records, folder = Record.all(), word:find("^[./~]") and (uv.fs_realpath(word) or paths.resolve(word))
  local found = tables.filter(records, function(record)
    return record.name == word or record.id == word or folder and record.project == folder
  end)
  if not found[2] then
    return found[1]
  end
  local lines = tables.map(found, function(record)
    local where = record.project and record.project .. (record.file and ", " .. record.file or "") or "no project"
    return ("\n  hh rm %s    # %s"):format(record.id, where)
  end)
  return nil, ("several rooms go by %s. Choose one:%s"):format(word, table.concat(lines))
end

---Says what would be lost, and whose it is: the name may be that of another project's folder.
---@param name string
---@param record hh.Record?
---@param items hh.Item[]
---@return string? refusal
local function ask(name, record, items)
  for _, item in ipairs(items) do
    print("This deletes " .. inventory.describe(item))
  end
  local belongings = record and words.belongings(record)
  if belongings then
    print(belongings)
  end
  local whose = record and record.project and " of " .. record.project or ""
  if not confirm.is_possible() then
    return "nothing was deleted, since there is no terminal to ask on. Add --yes."
  elseif not confirm.ask(("Delete the room %s%s?"):format(name, whose)) then
    return "nothing was deleted."
  end
end

---@type hh.Subcommand
return {
  summary = "Delete a closed room, with every sandbox that it keeps.",

  define = function(command)
    command:argument("room", "Its name, or its project's folder, such as ./app.")
    command:flag("--yes", "Do not ask.")
  end,

  run = function(options)
    local record, problem = find_record(options.room)
    if problem then
      return nil, problem
    end
    local name = record and record.name or options.room
    local items = tables.filter(inventory.list((ownership.survey(modules.names("backends")))), function(item)
      if record then
        return item.record and item.record.id == record.id or inventory.lock_path(item) == record:lock_path()
      end
      return item.room == name and not item.record
    end)
    local lock <close>, _, code = Lock.take(record and record:lock_path() or paths.lock((name:gsub("/", "-"))))
    local elsewhere = tables.lookup(items, "state", "elsewhere")
    if code == "EAGAIN" then
      return nil, ("the room %s is open. `hh stop %s` closes it."):format(name, name)
    elseif not (record or items[1]) then
      return nil, ("there is no room %q. `hh ls` lists them."):format(text.brief(name, 200))
    elseif elsewhere then
      return nil, ("%s belongs to another machine. Delete the room there."):format(inventory.title(elsewhere))
    end
    local refusal = not options.yes and ask(name, record, items)
    if refusal then
      return nil, refusal
    end
    local is_whole = true
    for _, item in ipairs(items) do
      local litter = inventory.litter(item)
      litter.lock = not (lock and litter.lock == lock.path) and litter.lock or nil -- that one is held already
      local outcome = remove(litter)
      if outcome == "in use" then
        print(("Could not remove %s: its room has opened meanwhile"):format(litter.name))
      end
      is_whole = is_whole and outcome == "removed"
    end
    if not is_whole then
      return 1
    elseif record then
      record:delete()
    end
    if not Lock.held(paths.lock(name)) then
      fs.remove(output.log_path(name))
    end
    print(("The room %s is deleted. Snapshots that you saved stay."):format(name))
    return 0
  end,
}
