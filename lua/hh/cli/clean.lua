-- `hh clean`: removes what crashes and upgrades left, and with a yes the sandboxes that no room would wake. Snapshots
-- stay, and so do rooms that are asleep and all that an open room uses.
local Lock = require("hh.util.lock")
local confirm = require("hh.cli.shared.confirm")
local control = require("hh.doors.control")
local drafts = require("hh.util.drafts")
local fs = require("hh.util.fs")
local inventory = require("hh.lifecycle.inventory")
local modules = require("hh.modules")
local ownership = require("hh.sandbox.ownership")
local paths = require("hh.util.paths")
local provision = require("hh.sandbox.image.provision")
local remove = require("hh.cli.shared.remove")
local tables = require("hh.util.tables")
local uv = require("luv")

---@return hh.Litter[]
local function sockets()
  return tables.map(fs.list(paths.runtime(), "^(.+)%.sock$"), function(room)
    return {
      name = "the socket " .. control.socket(room),
      lock = paths.lock(room),
      remove = function()
        return uv.fs_unlink(control.socket(room))
      end,
    }
  end)
end

---@param item hh.Item
---@param options table the command's
---@return hh.Litter? litter if it may go
local function sandbox(item, options)
  local name, lock = inventory.title(item), inventory.lock_path(item)
  local why_not = item.state == "elsewhere" and "which belongs to another machine"
    or item.state == "set aside" and lock and Lock.held(lock) and "whose room is open"
  if not why_not and item.state ~= "set aside" and item.state ~= "left behind" then
    return nil
  elseif not (why_not or options.yes or options.dry_run) then
    why_not = not confirm.is_possible() and "which may hold work. `hh clean --yes` deletes it"
      or not confirm.ask(("Found %s Delete it?"):format(inventory.describe(item))) and "as you said"
  end
  if why_not then
    return print(("Kept %s, %s"):format(name, why_not))
  end
  return inventory.litter(item)
end

---@type hh.Subcommand
return {
  summary = "Remove outdated images and unfinished files; with a yes, sandboxes that were set aside or left behind.",

  define = function(command)
    command:argument("backends", "Look only at these."):args("*")
    command:flag("--yes", "Delete such sandboxes without asking, with the work in them.")
    command:flag("--dry-run", "Only say what would go.")
  end,

  run = function(options)
    local recipe, problem = provision.recipe()
    if not recipe then
      return nil, problem
    end
    local outcomes, seen = {}, {}
    ---@param litter hh.Litter[]
    local function sweep(litter)
      for _, item in ipairs(litter) do
        if not (options.dry_run and seen[item.name]) then -- two sets of options may lead to one place
          seen[item.name] = true
          outcomes[remove(item, options.dry_run)] = true
        end
      end
    end

    local named = #options.backends > 0
    local found, unreachable, visits = ownership.survey(named and options.backends or modules.names("backends"))
    for _, item in ipairs((inventory.list(found))) do
      if not named or tables.find(options.backends, item.backend) then
        local litter = sandbox(item, options)
        local outcome = litter and remove(litter, options.dry_run)
        if outcome == "in use" then
          print(("Kept %s, whose room has opened meanwhile"):format(inventory.title(item)))
        elseif outcome then
          outcomes[outcome] = true
        end
      end
    end
    for _, visit in ipairs(visits) do
      if visit.instances and visit.backend.litter then
        local left, reason = visit.backend.litter(recipe.digest)
        sweep(left or {})
        unreachable[#unreachable + 1] = reason
      end
      if visit.file and visit.instances and not visit.instances[1] and not options.dry_run then
        fs.remove(visit.file)
      end
    end
    for _, reason in ipairs(unreachable) do
      io.stderr:write("hh: passed over ", reason, "\n")
    end
    sweep(drafts.list())
    sweep(sockets())
    if not (outcomes.removed or outcomes.failed) then
      print("There is nothing to remove.")
    end
    return (outcomes.failed or named and unreachable[1]) and 1 or 0
  end,
}
